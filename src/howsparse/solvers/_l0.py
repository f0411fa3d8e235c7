"""Best subsets of a given size, and l0-penalised selection.

These run the steps of the subset search on a working set of columns from X. The sparsity test's
search adds restarts, which take ten to a hundred times as long.
"""

import math
from dataclasses import dataclass

import numpy as np

from howsparse._checks import check_count, check_positive
from howsparse._errors import InputError
from howsparse._solver_defaults import compute_log_features
from howsparse._types import Floats, Indices
from howsparse.solvers._active_columns import ActiveColumns
from howsparse.solvers._columns import ArrayOrSparse, Standardised, standardise_regression
from howsparse.solvers._fit import Fit, fit_least_squares

# Every support is tried where there are no more columns, and partial supports, than these.
_EXHAUSTIVE_COLUMNS, _EXHAUSTIVE_STEPS = 256, 2**16


@dataclass(frozen=True)
class SubsetFit(Fit):
    """Least squares on the best support found."""

    exact: bool = False
    """Whether the search was exhaustive, so that no better support exists."""


def best_subset(
    X: ArrayOrSparse, y: Floats, n_nonzero: int | None = None, *, fit_intercept: bool = False
) -> SubsetFit:
    """Least squares on the ``n_nonzero`` columns that leave the least RSS.

    Small problems are solved by trying every support, and others by forward steps, swaps and
    elimination.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    n_nonzero : int, optional
        Fewer columns are kept if they fit y exactly, or if X has no more independent ones. By
        default the size minimises the extended Bayesian information criterion,
        n·log RSS + k·(log n + 2·log p).
    fit_intercept : bool

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 30))
    >>> fit = best_subset(X, 2 * X[:, 3] - X[:, 7] + rng.standard_normal(100), 2)
    >>> fit.support, fit.exact
    (array([3, 7]), True)
    """
    regression = standardise_regression(X, y, fit_intercept)
    n, p = len(regression.y), regression.n_features
    if n_nonzero is None:
        return _select_support(
            regression,
            _compute_max_size(regression),
            (math.log(n) + 2 * compute_log_features(p)) / n,
        )
    size = check_count("n_nonzero", n_nonzero)
    if size > p:
        raise InputError(f"n_nonzero must be at most n_features={p}; got {size}.")
    return _select_support(regression, size, 0.0)


def l0_selection(
    X: ArrayOrSparse,
    y: Floats,
    *,
    cost: float = 2.0,
    max_size: int | None = None,
    fit_intercept: bool = False,
) -> SubsetFit:
    """Least squares on the support S that minimises RSS(S)·exp(c·k·log p / n), for its size k.

    The paper has 1 + c·k·log p / n in place of the exponential. That needs a cap on k so
    tight that it is often zero.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    cost : float
        c. A column enters at a squared t statistic of about c·log p.
    max_size : int, optional
        The cap on k. The default is n / log p, and at most half the degrees of freedom.
    fit_intercept : bool

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 300))
    >>> fit = l0_selection(X, 2 * X[:, 3] - X[:, 7] + rng.standard_normal(100), cost=3)
    >>> fit.support, fit.exact
    (array([3, 7]), False)
    """
    regression = standardise_regression(X, y, fit_intercept)
    penalty = (
        check_positive("cost", cost)
        * compute_log_features(regression.n_features)
        / len(regression.y)
    )
    cap = _compute_max_size(regression) if max_size is None else check_count("max_size", max_size)
    return _select_support(regression, cap, penalty)


def _compute_max_size(regression: Standardised) -> int:
    """Compute the size above which the best of many noise columns would exceed the penalty."""
    return min(
        int(len(regression.y) / compute_log_features(regression.n_features)), regression.df // 2
    )


def _select_support(regression: Standardised, cap: int, penalty: float) -> SubsetFit:
    """Minimise log RSS + penalty·size, over sizes up to ``cap``."""
    cap = min(cap, regression.n_features, regression.df)
    support: Indices = np.empty(0, dtype=np.intp)
    exact = True
    if cap and regression.y.any():
        search = _Search(regression, cap, penalty)
        search.run_local_search()
        exact = search.run_exhaustive_search()
        support = search.get_support()
    fit = fit_least_squares(regression, support)
    return SubsetFit(fit.coef, fit.intercept, fit.sigma, fit.objective, exact=exact)


class _Search:
    """A subset search on a growing working set."""

    def __init__(self, regression: Standardised, cap: int, penalty: float) -> None:
        from howsparse.search import EXACT_FIT, BestSupports

        self._regression, self._cap, self._penalty = regression, cap, penalty
        self._active, self._min_rss = ActiveColumns(regression), EXACT_FIT
        self._y_norm = math.sqrt(self._active.rss)
        self._supports = BestSupports(regression.n_features, regression.df, regression.df)

    def get_support(self) -> Indices:
        """The columns of X that are best by the criterion."""
        return self._active.members[self._find_best_support(self._penalty)[0]]

    def run_local_search(self) -> None:
        """Add the columns that best fit the residual and search, until the criterion converges."""
        active_columns, df = self._active, self._regression.df
        null_gain = 2 * compute_log_features(self._regression.n_features)
        # Among many effects, none may exceed a high penalty until most others are selected.
        penalty = min(self._penalty, null_gain / df)
        # A round that gains fewer error variances than this is the last. Without a penalty, fitting
        # noise gains some in every round.
        min_gain = 2 if penalty else max(null_gain, self._cap)
        positions, value = self._find_best_support(penalty)
        while active_columns.update_outside_scores(0.0).max() > -np.inf:
            size = min(self._cap, 2 * len(positions) + 8) if self._penalty else self._cap
            self._add_columns(max(active_columns.get_batch_size(0), size + 2))
            # Going past the size and back finds columns that are of use only together.
            top = min(size + size // 8 + 2, len(active_columns.members))
            self._supports.run_stepwise(positions, top, 0 if self._penalty else size)

            before, (positions, value) = value, self._find_best_support(penalty)
            if (before - value) * (df - len(positions)) < min_gain:
                return
            products, coef = self._supports.scores, np.zeros(len(active_columns.members))
            chosen = active_columns.gram[positions][:, positions]
            coef[positions] = np.linalg.solve(chosen, products[positions]) * self._y_norm
            active_columns.set_coefficients(coef)

    def run_exhaustive_search(self) -> bool:
        """Try every support that could be better, if that is cheap; return whether it was done."""
        p, top = self._regression.n_features, self._cap
        if top == 1:
            # The first column added is the one most correlated with y.
            return True
        if p > _EXHAUSTIVE_COLUMNS:
            return False
        if self._penalty and p < self._regression.df:
            # No support fits better than all columns, which bounds the size of the optimum.
            least = fit_least_squares(self._regression, np.arange(p)).objective / self._y_norm**2
            budget = self._find_best_support(self._penalty)[1] - math.log(max(least, self._min_rss))
            top = min(top, int(budget / self._penalty))
        if sum(math.comb(p, size) for size in range(top)) > _EXHAUSTIVE_STEPS:
            return False
        if top > 0:
            self._add_columns(p)
            self._supports.enumerate_supports(top)
        return True

    def _find_best_support(self, penalty: float) -> tuple[Indices, float]:
        """Find the best support, as positions in the working set, and its criterion."""
        rss = np.maximum(self._supports.rss[: self._cap + 1], self._min_rss)
        values = np.log(rss) + penalty * np.arange(len(rss))
        size = int(values.argmin())
        return self._supports.get_support(size), float(values[size])

    def _add_columns(self, count: int) -> None:
        self._active.add_columns(count, above=-1.0)
        scores = self._regression.scores[self._active.members] / self._y_norm
        self._supports.set_columns(self._active.gram, scores)
