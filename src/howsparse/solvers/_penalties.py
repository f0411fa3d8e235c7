"""The penalties, all of them quadratic by pieces, and the customary levels for them."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from howsparse._checks import check_count, check_positive, check_probability
from howsparse._errors import InputError
from howsparse._solver_defaults import compute_log_features
from howsparse._types import Floats

LASSO_PIECES = np.array([[0.0], [np.inf], [1.0], [0.0]])


def build_mcp_pieces(concavity: float) -> Floats:
    """P′(t) = (ν − t/a)₊."""
    a = _check_concavity(concavity, 1)
    return np.array([[0, a], [a, np.inf], [1, 0], [1 / a, 0]])


def build_scad_pieces(concavity: float) -> Floats:
    """P′(t) = min(ν, (aν − t)₊/(a − 1))."""
    a = _check_concavity(concavity, 2)
    return np.array([[0, 1, a], [1, a, np.inf], [1, a / (a - 1), 0], [0, 1 / (a - 1), 0]])


def _check_concavity(concavity: float, minimum: int) -> float:
    """At or below the minimum, the problem in a single coefficient is no longer convex."""
    if check_positive("concavity", concavity) <= minimum:
        raise InputError(f"concavity must be above {minimum}; got {concavity!r}.")
    return float(concavity)


class Penalty(NamedTuple):
    """A penalty P of level ν = P′(0) = max(floor, ratio·‖residual‖).

    MCP and SCAD have a fixed level. A Lasso whose level follows the residual is the square-root
    Lasso.
    """

    pieces: Floats
    """Rows start, end, slope, curvature: P′(t) = ν·slope − curvature·t on ν·[start, end]."""
    floor: float
    ratio: float = 0.0

    @property
    def is_concave(self) -> bool:
        return self.pieces.shape[1] > 1

    def compute_level(self, rss: float) -> float:
        return max(self.floor, self.ratio * math.sqrt(max(rss, 0.0)))

    def compute_total(self, coef: Floats) -> float:
        """ΣP(|bⱼ|), for a penalty of fixed level."""
        if not len(coef):
            return 0.0
        level, (start, end, slope, curvature) = self.floor, self.pieces
        spans = np.minimum(np.abs(coef)[:, None], level * end) - level * start
        spans[spans < 0] = 0
        return float(np.vdot(spans, level * (slope - curvature * start) - curvature / 2 * spans))


def universal_penalty(n_samples: int, n_features: int) -> float:
    """The default λ of the square-root Lasso, √(2·log p / n).

    It is about the largest correlation that pure noise has with any of p columns.

    Examples
    --------
    >>> round(universal_penalty(300, 1000), 4)
    0.2146
    """
    n, p = check_count("n_samples", n_samples, 1), check_count("n_features", n_features, 1)
    return math.sqrt(2 * compute_log_features(p) / n)


def paper_penalty(n_samples: int, n_features: int, delta: float = 0.05) -> float:
    """The λ under which Carpentier and Verzelen's guarantees hold, 2·Φ̄⁻¹(δ/(4p))/√n.

    The paper prints the normal quantile under the root, where it no longer exceeds the noise.
    This λ is more than twice the universal one, and often leaves the fit empty.

    Parameters
    ----------
    n_samples, n_features : int
        The shape of the data that are fitted.
    delta : float
        The chance allowed for the fit to fail.

    Examples
    --------
    >>> round(paper_penalty(100, 1000, delta=0.05), 4)
    0.843
    """
    n, p = check_count("n_samples", n_samples, 1), check_count("n_features", n_features, 1)
    return -2 * NormalDist().inv_cdf(check_probability("delta", delta) / (4 * p)) / math.sqrt(n)
