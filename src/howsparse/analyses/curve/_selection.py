"""The features that are selected at the RIC threshold, and so get fixed effects."""

import math

import numpy as np

from howsparse._types import Floats
from howsparse.covariance.bootstrap import Clusters
from howsparse.data import Problem
from howsparse.search import SubsetSearch, SupportFit, select_by_ric

MAX_LENGTH = 256
"""Searches that the caller did not ask for end here, as their work grows with the cube."""
MAX_RESTART_SIZE = 12
"""Restarts are run up to this size. They cost most beyond it, where one member matters least."""
_MARGIN = 1
"""A selected feature exceeds the RIC threshold by this much in χ².

A larger margin would leave moderate effects to the polygenic model, which they do not suit.
"""
_MARGINAL_EXCESS = 7
"""Noise exceeds the threshold in about one table of seven, but by this much in one of three
hundred."""
_ROBUST_FRACTION = 0.6
"""The robust χ² must still reach this fraction of the threshold.

The whole threshold would drop real features, whose own effects inflate the robust variance.
"""
_ROWS_PER_UNIT = 32
"""A robust χ² cannot pass about a third of the rows, so few rows lower what it must reach."""


def compute_threshold(problem: Problem) -> float:
    """The χ² that a selected feature must reach."""
    return 2 * math.log(problem.design.n_variables) + _MARGIN


def count_selected(search: SubsetSearch, problem: Problem, *, thorough: bool) -> int:
    """The size of the support that is selected at the threshold."""
    goal = 3
    while True:
        search.run_greedy_search(goal)
        search.run_restarts(min(goal, MAX_RESTART_SIZE))
        best = _select_size(search, problem, compute_threshold(problem))
        if best < search.size or goal >= search.size or best == MAX_LENGTH or not thorough:
            return best
        goal = 2 * best


def compute_marginal_gains(
    search: SubsetSearch, problem: Problem, selected_count: int, is_transformed: bool
) -> Floats:
    """For each k up to ``selected_count``, the gain of further features that barely met the
    threshold.

    The gains are in units of the RSS of all selected features. Noise seldom yields two such
    features, but dependence that a fitted covariance misses yields several, and stronger ones.
    """
    usual = compute_threshold(problem)
    clear_count = min(
        _select_size(search, problem, usual + (usual if is_transformed else _MARGINAL_EXCESS)),
        selected_count,
    )
    gains = (
        search.rss[np.maximum(np.arange(selected_count + 1), clear_count)]
        / search.rss[selected_count]
        - 1
    )
    return gains if is_transformed else np.minimum(gains, usual / (problem.df - selected_count))


def _select_size(search: SubsetSearch, problem: Problem, threshold: float) -> int:
    sizes = np.arange(min(search.size, problem.df // 2, MAX_LENGTH) + 1)
    # A variable of several columns also pays for the noise that its further columns fit.
    widths = np.array([len(search.get_support(size)) for size in sizes.tolist()])
    penalties = threshold + 2 * (np.diff(widths) - 1)
    return select_by_ric(search.rss[sizes], problem.df - widths[1:], penalties)


def drop_outlier_fits(fit: SupportFit, problem: Problem) -> SupportFit:
    """Drop the members whose evidence is a few rows, which may be outliers."""
    least = min(_ROBUST_FRACTION * compute_threshold(problem), problem.df / _ROWS_PER_UNIT)
    while len(fit.support) and (is_outlier_fit := _compute_robust_chi2(fit) < least).any():
        fit = SupportFit(fit.regression, fit.support[~is_outlier_fit])
    return fit


def _compute_robust_chi2(fit: SupportFit) -> Floats:
    """Each member's squared score over its sandwich variance, in the fit without it."""
    duals = np.linalg.inv(fit.triangle).T
    duals /= np.linalg.norm(duals, axis=0)
    parts, effects = fit.directions @ duals, fit.coordinates @ duals
    restricted = fit.residual + (parts * effects).T
    variances = Clusters(len(parts)).compute_sandwich_variance(parts.T[..., None], restricted)
    return effects**2 / variances[:, 0]
