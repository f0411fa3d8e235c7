"""Stochastic root finding for an increasing power curve, by adaptive probit regression.

The probit of power is modelled as linear in log x. A grid posterior over the root and the slope
chooses the next design points. Most replicates then fall near the root, so the estimate is
insensitive to misspecification elsewhere. The interval also allows for an upper asymptote just
above the target, where the curve is flatter than the probit model implies.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle
from typing import Any

import numpy as np

from howsparse._types import Floats

RejectionCounter = Callable[[Sequence[float], int], Sequence[int]]
"""Maps design points and a replicate count to the number of rejections at each point."""

MIN_REPLICATES = 50
"""Enough for a few bracketing steps."""
BRACKETING_REPLICATES = 10
"""Replicates per bracketing step, which is one task. Later rounds correct a wrong bracket."""
ROUND_REPLICATES = 20
"""Replicates at each of a round's two points. Small rounds keep the design adaptive."""
GRID_RATIO = 2 ** (1 / 8)
"""Design points are powers of this ratio, so that rounds pool their replicates."""
PROBIT_OFFSETS = ((0.3, -0.6), (0.2, -0.2), (0.1, -0.1), (0.3, -0.2), (0.0, 0.0))
"""The design points of successive rounds, in probits from the target. They identify the slope."""
SLOPES = np.geomspace(0.1, 20, 32)[:, None]
"""Slopes of the probit against log x. A z test has about 1.2 at a power of 80%."""
RESOLUTION = 0.01
"""The grid step in log x, which is below the Monte Carlo error."""
ASYMPTOTES = (1, 1, 0.75, 0.5, 0.25, 0.125)
"""Upper asymptotes, as fractions of the distance from the target to 1. The value 1 has twice the
prior weight."""


@dataclass(frozen=True)
class Crossing:
    """The point at which power reaches the target."""

    point: float
    interval: tuple[float, float]
    slope: float


def evaluate_probit_curve(x: Any, crossing: Any, slope: Any, target: Any) -> Floats:
    """Return the power at x, on the probit curve that equals ``target`` at ``crossing``."""
    from scipy.special import ndtr, ndtri

    return ndtr(ndtri(target) + slope * np.log(np.divide(x, crossing)))


def find_crossing(
    count_rejections: RejectionCounter,
    start: float,
    limits: tuple[float, float],
    target: float,
    n_draws: int,
    round_point: Callable[[float], float] = float,
) -> Crossing | None:
    """Search within ``limits``. Return None if power is below ``target`` at the upper limit."""
    low, high = limits
    posterior = _Posterior(np.arange(math.log(low / 2), math.log(high * 4), RESOLUTION), target)
    evaluated: list[float] = []
    rejection_counts: Counter[float] = Counter()
    replicate_counts: Counter[float] = Counter()
    remaining = n_draws

    def evaluate_points(targets: Sequence[float], replicate_count: int) -> float:
        nonlocal remaining
        on_grid = (GRID_RATIO ** round(math.log(x, GRID_RATIO)) for x in targets)
        points = [round_point(min(max(x, low), high)) for x in on_grid]
        rejections = count_rejections(points, replicate_count)
        for point, count in zip(points, rejections, strict=True):
            posterior.add_observations(point, count, replicate_count)
            rejection_counts[point] += count
            replicate_counts[point] += replicate_count
        evaluated.extend(points)
        remaining -= replicate_count * len(points)
        return rejections[0] / replicate_count

    # Bracket the target by halving or doubling.
    point = min(max(start, low), high)
    started_above = above = evaluate_points([point], BRACKETING_REPLICATES) >= target
    while above == started_above and (evaluated[-1] > low if above else evaluated[-1] < high):
        point *= 0.5 if above else 2
        above = evaluate_points([point], BRACKETING_REPLICATES) >= target

    for offsets in cycle(PROBIT_OFFSETS):
        fit = posterior.estimate_crossing()
        if remaining < 2 or (high in evaluated and fit.interval[0] > high):
            break
        targets = [fit.point * math.exp(offset / fit.slope) for offset in offsets]
        evaluate_points(
            np.clip(targets, min(evaluated) / 2, max(evaluated) * 2).tolist(),
            min(ROUND_REPLICATES, remaining // 2),
        )
    if fit.point > high:
        return None
    # A grid of six interval widths on each side contains the wider interval, at about eight points
    # per width.
    span = 6 * math.log(fit.interval[1] / fit.interval[0])
    with_asymptote = _Posterior(
        math.log(fit.point) + np.linspace(-span, span, 100), target, ASYMPTOTES
    )
    for point, replicate_count in replicate_counts.items():
        with_asymptote.add_observations(point, rejection_counts[point], replicate_count)
    first, last = with_asymptote.estimate_crossing().interval
    interval = max(min(first, fit.point), low), max(last, fit.point, low)
    return Crossing(max(fit.point, low), interval, fit.slope)


class _Posterior:
    """A grid posterior, with axes for the asymptote, the slope and the crossing."""

    def __init__(
        self, log_crossings: Floats, target: float, asymptotes: Sequence[float] = (1,)
    ) -> None:
        self._target = target
        self._crossings = np.exp(log_crossings)
        self._asymptotes = 1 - (1 - target) * (1 - np.reshape(asymptotes, (-1, 1, 1)))
        prior = -0.5 * np.log(SLOPES / 2) ** 2
        self._log_density = np.tile(prior, (len(asymptotes), 1, len(log_crossings)))

    def add_observations(self, point: float, rejections: int, replicate_count: int) -> None:
        # Far from the crossing, power may have asymptotes inside (0, 1). Clipping limits the
        # influence of such points.
        floor, ceiling = self._target / 16, 1 - (1 - self._target) / 5
        fraction = evaluate_probit_curve(
            point, self._crossings, SLOPES, self._target / self._asymptotes
        )
        power = (self._asymptotes * fraction).clip(floor, ceiling)
        self._log_density += rejections * np.log(power) + (replicate_count - rejections) * np.log1p(
            -power
        )

    def estimate_crossing(self) -> Crossing:
        mass = np.exp(self._log_density - self._log_density.max()).sum(axis=0)
        mass /= mass.sum()
        marginal = mass.sum(axis=0)
        below = marginal.cumsum() - marginal / 2
        first, middle, last = np.interp([0.025, 0.5, 0.975], below, self._crossings)
        slope = math.exp(mass.sum(axis=1) @ np.log(SLOPES[:, 0]))
        return Crossing(float(middle), (float(first), float(last)), slope)
