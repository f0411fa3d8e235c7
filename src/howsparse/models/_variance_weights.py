"""Row weights for a response whose variance grows steeply with its mean, such as a log-normal one.

A few rows then hold nearly all the variance, and the wild bootstrap rejects no null model. Weights
that depend on X alone keep every test valid, and restore the power from the other rows.
"""

import math

import numpy as np

from howsparse._types import Floats
from howsparse.covariance.bootstrap import (
    compute_huber_residuals,
    compute_skewness_kurtosis,
    estimate_robust_scale,
)
from howsparse.data import Problem
from howsparse.models._base import solve_least_squares
from howsparse.search import Regression, SubsetSearch

_MAX_NORMAL_SKEWNESS = 1.0  # More, or three times this excess kurtosis, suggests a steep link.
_ROWS_PER_FEATURE = 12  # With fewer, a row's fitted value would depend on its own error.
_MIN_CHI2 = 30.0  # On two degrees of freedom, this has a p-value below 1e-6.
_MIN_SCALE_RATIO = 4.0  # Of the largest error scale to the median. Below it, weights gain little.
_LOG_OFFSET = 0.2  # In robust scales. It limits the influence of the logarithms of tiny residuals.


def is_non_normal(y: Floats) -> bool:
    """Whether y is skewed or heavy-tailed, and has more than two values."""
    skewness, kurtosis = compute_skewness_kurtosis(y)
    return bool(max(abs(skewness), (kurtosis - 3) / 3) > _MAX_NORMAL_SKEWNESS) and not is_binary(y)


def is_binary(y: Floats) -> bool:
    """Whether y has at most two values."""
    return bool(np.all((y == y.min()) | (y == y.max())))


def compute_normal_scores(y: Floats) -> Floats:
    """Return the normal quantiles of the mid-ranks of y."""
    from scipy.special import ndtri

    # scipy.stats.rankdata gives the same ranks, but importing scipy.stats takes half a second.
    ordered = np.sort(y)
    ranks = np.searchsorted(ordered, y) + np.searchsorted(ordered, y, "right")
    return ndtri(ranks / (2 * len(y)))


def estimate_variance_scale(problem: Problem, search: SubsetSearch) -> Floats | None:
    """Return row scales that downweight large fitted variances, or None if there are none."""
    design = problem.design
    if problem.outcome is not None or not is_non_normal(problem.raw_y):
        return None
    search.run_greedy_search(1)
    scores = compute_normal_scores(problem.raw_y)
    rank_search = SubsetSearch(Regression(design, design.adjust(scores)), problem.df, near=search)
    rank_search.run_greedy_search(1)
    fit = rank_search.fit(min(rank_search.selected_size, problem.df // _ROWS_PER_FEATURE))
    index = scores - fit.residual / design.row_scale
    if fit.basis.shape[1] * _ROWS_PER_FEATURE > len(index) or index.std() < 1e-6 * scores.std():
        return None
    errors = compute_huber_residuals(fit.basis, fit.project(problem.y))
    log_errors = np.log(np.abs(errors) + _LOG_OFFSET * estimate_robust_scale(errors) + 1e-150)
    index = (index - np.median(index)) / index.std()
    terms = np.column_stack([np.ones(len(index)), np.maximum(index, 0), np.minimum(index, 0)])
    log_scales = terms @ solve_least_squares(terms, log_errors)
    excess = np.maximum(log_scales - np.median(log_scales), 0)
    is_significant = len(index) * log_scales.var() > _MIN_CHI2 * (log_errors - log_scales).var()
    if not is_significant or excess.max() < math.log(_MIN_SCALE_RATIO):
        return None
    return np.exp(-excess)
