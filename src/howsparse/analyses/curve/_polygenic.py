"""The proportion of the residual that is due to a polygenic random effect.

The residual has a covariance proportional to (1 − h)I + hK, where K is XXᵀ with a mean eigenvalue
of 1. The interval for h inverts the REML likelihood ratio test. Only products of different rows
enter its score, which allows for heteroskedasticity.
"""

from typing import NamedTuple

import numpy as np

from howsparse._types import Floats
from howsparse.analyses.curve._spectrum import Spectrum, sum_row_squares

PROPORTION_GRID = np.r_[0, 1 / (1 + np.exp(-np.linspace(-7, 9, 81)))]
"""Even in log odds, from 0.1% to 99.99%. Steps of 0.2 are finer than any interval for h."""
_LOWER_TAIL_WEIGHT = 1 / 3
"""Of the level. With no small effects the lower end can miss in two ways, while the upper end also
carries a margin for ties that are rare."""
_GLS_LEVEL_FACTOR = 0.1
"""What a fitted covariance misses of the dependence passes for small effects. This further part of
the level was set by simulation, with features and noise that are both serial."""
_MIN_DEVIANCE = 1
"""A deviance below this excludes no proportion, so that data which say nothing give a wide band."""
MIN_ONE_MINUS_LEVERAGE = 0.05
"""A row that the fixed part fits more closely than this says nothing of its own variance."""


class Tails(NamedTuple):
    """The probabilities that the lower end is too high, and that the upper end is too low."""

    lower: float
    upper: float

    @classmethod
    def split_level(cls, level: float, *, is_transformed: bool) -> Tails:
        """The split that makes the two ends miss about equally often."""
        lower = _LOWER_TAIL_WEIGHT * level * (_GLS_LEVEL_FACTOR if is_transformed else 1)
        return cls(lower, (1 - _LOWER_TAIL_WEIGHT) * level)


def estimate_variance_ratios(
    spectrum: Spectrum, residual: Floats, df: int, tails: Tails, *, robust: bool
) -> Floats:
    """Signal over noise for an eigenvalue of 1: the lower end, the estimate and the upper end."""
    from scipy.special import ndtr, ndtri

    score = _Score(spectrum, residual, df, robust)
    likelihood = _integrate_grid(score.values / 2)
    best = int(np.argmax(likelihood))
    inflation = score.compute_inflation(best)
    deviance = 2 * (likelihood[best] - likelihood) / inflation
    # In standard errors, how far each proportion lies from the ends of the range.
    above_zero = _integrate_grid(np.sqrt(score.variances / 4 / inflation))
    distances = np.array([above_zero, above_zero[-1] - above_zero])
    pvalues = ndtr(-_convert_deviance(deviance, distances)).sum(axis=0)
    indices = [
        find_crossing(-ndtri(tails.lower) - np.sqrt(deviance)),
        best,
        len(PROPORTION_GRID)
        - 1
        - find_crossing(np.maximum(pvalues - 2 * tails.upper, _MIN_DEVIANCE - deviance)[::-1]),
    ]
    proportions = np.interp(indices, np.arange(len(PROPORTION_GRID)), PROPORTION_GRID)
    return proportions / (1 - proportions) * df / spectrum.values.sum()


def _integrate_grid(values: Floats) -> Floats:
    """From a proportion of 0 to each proportion, over −log(1 − h), to which the score belongs."""
    from scipy.integrate import cumulative_trapezoid

    return cumulative_trapezoid(values, -np.log1p(-PROPORTION_GRID), initial=0)


def _convert_deviance(deviance: Floats, residual_df: Floats) -> Floats:
    """The normal deviate that gives a deviance, where the estimate can move by ``room`` only."""
    stopped = (deviance + residual_df**2) / np.maximum(2 * residual_df, 1e-12)
    return np.where(deviance <= residual_df**2, np.sqrt(deviance), stopped)


def find_crossing(values: Floats) -> float:
    """Where a sequence first rises to zero, as a fractional position."""
    i = int(np.argmax(values >= 0))
    return i - values[i] / (values[i] - values[i - 1]) if i else 0.0


class _Score:
    """Twice the score at each proportion. Arrays have one column for each proportion."""

    def __init__(self, spectrum: Spectrum, residual: Floats, df: int, robust: bool) -> None:
        self._spectrum, self._robust = spectrum, robust
        values = (spectrum.values * df / spectrum.values.sum())[:, None]
        coordinates = spectrum.compute_coordinates(residual)
        outside, null_df = residual - spectrum.expand_coordinates(coordinates), df - spectrum.rank
        outside *= null_df > 0
        variances = 1 - PROPORTION_GRID + PROPORTION_GRID * values
        transformed = coordinates[:, None] / np.sqrt(variances)
        outside_sum = outside @ outside / (1 - PROPORTION_GRID)
        scale = (np.square(transformed).sum(axis=0) + outside_sum) / df
        self._slopes = slopes = values / variances
        self._centres = centres = slopes.sum(axis=0) / df
        score = (slopes * transformed**2).sum(axis=0) / scale - centres * df
        squares = np.square(slopes - centres).sum(axis=0) + null_df * centres**2
        if robust:
            residual_df = np.maximum(1 - sum_row_squares(spectrum.basis), MIN_ONE_MINUS_LEVERAGE)[
                :, None
            ]
            rows = spectrum.expand_coordinates(transformed) + outside[:, None] / np.sqrt(
                1 - PROPORTION_GRID
            )
            self._row_variances = rows**2 / residual_df / scale
            diagonal = spectrum.compute_diagonal(slopes) - centres * residual_df
            score -= (diagonal * self._row_variances).sum(axis=0) - diagonal.sum(axis=0)
            squares = np.maximum(
                squares - (diagonal**2).sum(axis=0), MIN_ONE_MINUS_LEVERAGE * squares
            )
        self.values, self.variances = score, 2 * squares

    def compute_inflation(self, proportion: int) -> float:
        """The factor by which heteroskedasticity inflates the variance of the score."""
        if not self._robust:
            return 1.0
        vectors, basis = self._spectrum.vectors, self._spectrum.basis.astype(np.float32)
        pairs = (vectors * self._slopes[:, proportion].astype(np.float32)) @ vectors.T
        pairs += np.float32(self._centres[proportion]) * basis @ basis.T
        np.fill_diagonal(np.square(pairs, out=pairs), 0)
        variances = self._row_variances[:, proportion].astype(np.float32)
        return max(float(variances @ pairs @ variances / (pairs.sum() or 1)), 1.0)
