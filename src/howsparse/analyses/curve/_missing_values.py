"""The effect of missing values on the curve, which is defined for the complete X.

A feature with a proportion f of mean-imputed entries keeps 1 − f of what it explains. The rest is
attributed to noise or to correlated features.
"""

import numpy as np

from howsparse._types import Floats
from howsparse.analyses.curve._band import Band
from howsparse.analyses.curve._notes import BandWidened
from howsparse.data import Problem

ASSUMPTION = (
    "values of X are missing completely at random, and the effects of incomplete features do not "
    "cancel among correlated ones"
)


def compute_missing_rate(problem: Problem) -> float:
    """The largest proportion of a column's entries that were imputed."""
    return float(problem.design.missing_counts.max() / problem.design.n_samples)


def has_many_missing(problem: Problem) -> bool:
    """Whether allowing for the missing values would add more to the band than the sampling error
    does."""
    return compute_missing_rate(problem) > 1 / np.sqrt(problem.design.n_samples)


def widen_band(band: Band, problem: Problem) -> Band:
    """The band if every feature had lost as much as the one with the most missing values."""
    proportion = compute_missing_rate(problem)
    high = np.minimum(band.high / (1 - proportion), 1)
    # At worst, all that the best k lost has gone to the others.
    low: Floats = np.maximum(band.low - proportion * high[0], 0) / (1 - proportion)
    low[0] = band.low[0]
    return Band(low, band.estimate, high)


def describe_widening(problem: Problem) -> BandWidened:
    """The note that names the column with the most missing values."""
    column = problem.labels[int(problem.design.missing_counts.argmax())]
    return BandWidened(column, compute_missing_rate(problem))
