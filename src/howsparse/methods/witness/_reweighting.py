"""Outlier-resistant subset searches, for supports that least squares would not select.

A column that fits only one outlier can enter the support, and displace a true feature.
"""

import math
from collections.abc import Iterator

import numpy as np

from howsparse._types import Floats
from howsparse.covariance.bootstrap import (
    compute_huber_residuals,
    compute_huber_weights,
    estimate_robust_scale,
)
from howsparse.data import Problem
from howsparse.search import Regression, SubsetSearch

_ROUND_COUNT = 2  # The weights of the second round come from a fit that outliers did not select.
_MAX_NORM_RATIO = 3.0  # Rows of normal features stay within this times the median squared norm.
_MIN_EXCESS_LEVERAGE = 0.1  # With less, only a row with an outlying residual can select a column.
# Weights that change by less than the first, or stay above the second, give the same search.
_WEIGHT_TOLERANCE, _MIN_NEUTRAL_WEIGHT = 0.3, 0.5


def run_resistant_searches(problem: Problem, unweighted: SubsetSearch) -> Iterator[SubsetSearch]:
    """Yield searches that downweight outliers and high-leverage rows, if there are any."""
    for scale in _generate_initial_scales(problem, unweighted):
        for _ in range(_ROUND_COUNT):
            regression = Regression.from_row_scale(problem.design, problem.y, scale)
            search = SubsetSearch(regression, problem.df, near=unweighted)
            search.run_restarts(1)
            yield search
            previous = scale
            scale = compute_huber_weights(search.fit(search.selected_size).residual / scale)
            has_converged = np.abs(scale - previous).max() < _WEIGHT_TOLERANCE
            if has_converged or scale.min() > _MIN_NEUTRAL_WEIGHT:
                break


def _generate_initial_scales(problem: Problem, unweighted: SubsetSearch) -> Iterator[Floats]:
    # An outlier is masked once a column fits it, so smaller supports on the path are checked too.
    selected_size = unweighted.selected_size
    scale, has_outliers = np.ones(len(problem.y)), False
    for size in np.unique(np.linspace(0, selected_size, 6).round().astype(int)):
        fit = unweighted.fit(size)
        errors = compute_huber_residuals(fit.basis, fit.residual)
        if _has_influential_outliers(unweighted, errors):
            scale, has_outliers = np.minimum(scale, compute_huber_weights(errors)), True
    if has_outliers:
        yield scale
    # A column that fits only one row gives that row a high leverage.
    leverage = unweighted.fit(min(selected_size + 1, unweighted.size)).leverage
    if leverage.max() < _MIN_EXCESS_LEVERAGE + _MAX_NORM_RATIO * leverage.mean():
        return
    squared_norms = problem.design.sum_row_squares().astype(float)
    median = np.median(squared_norms)
    if squared_norms.max() > _MAX_NORM_RATIO * median > 0:
        yield median / np.maximum(squared_norms, median)


def _has_influential_outliers(search: SubsetSearch, errors: Floats) -> bool:
    """Whether outliers alone would double the variance of some column's score."""
    scale = max(estimate_robust_scale(errors)[0], 1e-9 * np.abs(errors).max(), 1e-300)
    squares = (errors / scale) ** 2
    outliers = np.flatnonzero(squares > 2 * math.log(len(errors)) + 6)
    return bool(np.any(np.square(search.working_set.read_rows(outliers)) @ squares[outliers] > 1))
