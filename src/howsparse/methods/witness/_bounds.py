"""Bounds on p-values that need no null replicates. Leading axes are separate supports."""

import math

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance.bootstrap import (
    ErrorDistribution,
    bound_log_beta_tail,
    estimate_entropy_scale,
    measure_non_normality,
)
from howsparse.data import Problem
from howsparse.search import SubsetSearch

# The look-ahead's p-values are tiny where it has power, so it needs little of the level.
_LOOK_AHEAD_WEIGHT = 0.04
_MIN_LOG_PVALUE = -690.0  # Keeps a p-value above zero in double precision.
_MIN_ERROR = 0.1  # In standard deviations. One residual near zero must not dominate a mean of logs.
# A continuous response has a larger proportion of distinct values, even if rounded.
_MAX_DISTINCT_RATIO = 0.9


def combine_pvalues(simulated: Floats | float, look_ahead: Floats) -> Floats:
    """One p-value from those of the replicates and of the look-ahead, by Bonferroni's rule."""
    both = np.minimum(simulated / (1 - _LOOK_AHEAD_WEIGHT), look_ahead / _LOOK_AHEAD_WEIGHT)
    return np.minimum(both, 1.0)


def bound_combined_pvalue(score: Floats, look_ahead: Floats, n_statistics: int) -> Floats:
    """An upper bound on the p-value that replicates of all the statistics would give."""
    return combine_pvalues(score * n_statistics, look_ahead)


def bound_score_pvalue(
    peak: Floats, n_features: int, df: int, distribution: ErrorDistribution
) -> Floats:
    """Bonferroni's bound on the probability that the largest z² reaches ``peak``."""
    log_tail = distribution.bound_log_tail(np.maximum(peak, 1e-9), df)
    return np.exp(np.clip(log_tail + math.log(n_features), _MIN_LOG_PVALUE, 0))


class LookAhead:
    """The evidence against a support that comes from any much better fit on record.

    If S is true and the errors are Gaussian, RSS(S ∪ T)/RSS(S) follows Beta((df − m)/2, m/2) for
    each T that adds m columns, and RSS(S ∪ T) ≤ RSS(T). A union bound covers the choice of T.
    """

    def __init__(self, problem: Problem, search: SubsetSearch) -> None:
        self._search, self._variables = search, problem.design.variables
        self._rss_floor = _compute_rss_floor(problem)
        self._rss: Floats = np.empty(0)

    def _refresh_supports(self) -> None:
        if np.array_equal(rss := np.maximum(self._search.rss, self._rss_floor), self._rss):
            return
        self._rss = rss
        supports = [self._search.get_support(size) for size in range(len(rss))]
        self._columns = _Membership(supports)
        self._features = _Membership([np.unique(self._variables[some]) for some in supports])
        # Sets of m features share the weight 1/(m(m + 1)), and these weights sum to 1.
        counts = np.arange(1, len(supports) + 1)
        log_choices = np.cumsum(np.log(np.maximum(self._variables.max() + 2 - counts, 1) / counts))
        self._log_penalty = np.r_[0, log_choices + np.log(counts * (counts + 1))]

    def __call__(
        self, support: Indices, rss: Floats, df: int, errors: Floats | None
    ) -> tuple[Floats, Floats]:
        """The proportion of the RSS that the most telling fit removes, and the bound.

        With ``errors``, they need not be Gaussian: the RSS is replaced by that of Gaussian noise as
        easy to fit, the m fitted directions may still reach as far as the true RSS, and two
        standard errors of the estimated scale are held back.
        """
        self._refresh_supports()
        added, features = self._columns.count_outside(support), self._variables[support]
        rss = effective = np.asarray(rss)[..., None]
        log_bound = self._log_penalty[
            self._features.count_outside(np.unique(features) if features.ndim == 1 else features)
        ]
        if errors is not None:
            n = errors.shape[-1]
            scale = estimate_entropy_scale(errors, _MIN_ERROR * math.sqrt(self._rss.min() / n))
            easiest = n * (scale[..., None] * math.exp(-2 / math.sqrt(n))) ** 2
            effective = (
                rss * np.minimum(easiest / rss, 1) ** measure_non_normality(errors)[..., None]
            )
            log_bound = log_bound + added / 2 * np.log(rss / effective)
        log_bound = log_bound + bound_log_beta_tail(self._rss / effective, df, added)
        proportion = 1 - self._rss[np.argmin(log_bound, axis=-1)] / rss[..., 0]
        return np.maximum(proportion, 0), np.exp(
            np.clip(log_bound.min(axis=-1), _MIN_LOG_PVALUE, 0)
        )


class _Membership:
    """A family of sets of integers."""

    def __init__(self, sets: list[Indices]) -> None:
        self._sizes = np.array([len(some) for some in sets])
        self._numbers, indices = np.unique(np.concatenate([[-1], *sets]), return_inverse=True)
        self._members = np.zeros((len(self._numbers), len(sets)), np.int32)
        self._members[indices[1:], np.repeat(np.arange(len(sets)), self._sizes)] = 1

    def count_outside(self, others: Indices) -> Indices:
        """How many members of each set are not among ``others``."""
        found = np.searchsorted(self._numbers[:-1], others)
        found[self._numbers[found] != others] = 0
        return self._sizes - self._members[found].sum(axis=-2)


def _compute_rss_floor(problem: Problem) -> float:
    """A response with few distinct values can be fitted exactly by chance.

    A fit closer than the step between those values therefore counts as no closer than that.
    """
    distinct = np.unique(problem.raw_y)
    if len(distinct) > _MAX_DISTINCT_RATIO * len(problem.raw_y):
        return 0.0
    return float(np.median(np.diff(distinct)) ** 2 / 12 * np.sum(problem.design.row_scale**2))
