"""State shared by the tests on one problem: sample splits, initial fits and best subsets."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from howsparse._errors import InfeasibleError
from howsparse._types import Indices
from howsparse.data import Problem
from howsparse.methods.paper._fitting import (
    SELECTORS,
    SparseFit,
    compute_practical_penalty,
    fit_sqrt_lasso,
)
from howsparse.methods.paper._notes import UnconvergedSubsetSearch, UnreliableSubsetSearch
from howsparse.methods.paper._spectrum import check_overall_independence
from howsparse.methods.paper._subsample import Subsample, fit_least_squares
from howsparse.methods.sequence import CountResult, Settings
from howsparse.search import SubsetSearch, create_search

CountTest = Callable[[int], CountResult]
"""Tests "at most k"."""

# Tail probabilities are three-cumulant approximations, which need this many degrees of freedom.
_MIN_DF = 10
# Keys of the random streams.
_SPLITS, _PROBES = 100, 101


@dataclass(frozen=True)
class Subset:
    """The best support found of one size."""

    support: Indices
    rss: float
    exact: bool = True
    """Whether the search was exhaustive."""
    converged: bool = True
    """Whether the restarts converged."""


class Analysis:
    """A problem and its settings, with lazily computed shared results."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self.problem, self.settings = problem, settings
        self._subsets = [Subset(np.empty(0, np.intp), float(problem.y @ problem.y))]

    @property
    def sigma(self) -> float:
        """The known noise level. Only methods that require ``sigma`` read it."""
        return cast(float, self.settings.error_model.sigma)

    @property
    def selector(self) -> str:
        """The selector of the test th."""
        return self.settings.selector or SELECTORS[0]

    @cached_property
    def full_sample(self) -> Subsample:
        """The subsample of all rows."""
        return self.split_rows(1, 0)[0]

    @cached_property
    def inflation(self) -> float:
        """The variance inflation due to weak correlation. Strong correlation raises an error."""
        return check_overall_independence(self.problem, self.full_sample, self.spawn_probe_stream())

    def spawn_probe_stream(self) -> np.random.Generator:
        """Return the generator of the random probes, in the same state on every call."""
        return self.settings.spawn_stream(_PROBES)

    def split_rows(self, count: int, split: int) -> list[Subsample]:
        """Partition the rows at random into ``count`` subsamples of equal size."""
        n_samples = self.problem.design.n_samples
        order = self.settings.spawn_stream(_SPLITS, split).permutation(n_samples)
        parts = [Subsample(self.problem, np.sort(rows)) for rows in np.array_split(order, count)]
        if min(part.df for part in parts) < _MIN_DF:
            fixed = self.problem.design.basis.shape[1]
            where = f" in each of its {count} parts" if count > 1 else ""
            raise InfeasibleError(
                f"Too few rows for method={self.settings.method!r}: it needs {_MIN_DF} rows"
                f"{where} beyond the intercept and covariates, so {count * (_MIN_DF + fixed)} "
                f"in all, and there are {n_samples}. Use the default method, which splits no rows."
            )
        if min(part.n_features for part in parts) == 0:
            raise InfeasibleError(
                f"No feature varies in one of the parts into which method={self.settings.method!r} "
                "splits the rows. Use the default method, which splits no rows."
            )
        return parts

    def compute_selection_penalty(self, k: int) -> float:
        """Return 2k·log(ep/k), the order of the selection bias of k features, in units of σ².

        It also bounds the signal that k effects can carry without being selected.
        """
        return 2 * k * math.log(math.e * self.problem.design.n_features / max(k, 1))

    def find_best_subset(self, k: int) -> Subset:
        """Return the least-RSS support of size k, or a smaller one that fits exactly."""
        while len(self._subsets) <= k:
            size = len(self._subsets)
            self._search.run_restarts(size)
            support = self._search.get_support(min(size, self._search.size))
            fit = fit_least_squares(self.full_sample, support)
            # The search stops at the limit of its precision, so forward steps add tiny effects.
            while len(support) < size and np.linalg.norm(fit.residual) > self.full_sample.rounding:
                support = np.append(
                    support, np.abs(self.full_sample.correlate_columns(fit.residual)).argmax()
                )
                fit = fit_least_squares(self.full_sample, support)
            rss = float(fit.residual @ fit.residual)
            exact, converged = size <= self._search.exhausted, self._search.has_converged(size)
            self._subsets.append(Subset(support, rss, exact, converged))
        return self._subsets[k]

    def limit_to_reliable_search(self, test_count: CountTest) -> CountTest:
        """Wrap a best-subset test so that it returns p = 1 where the search is unreliable."""

        def test_if_reliable(k: int) -> CountResult:
            if self.compute_selection_penalty(k) <= self.problem.df:
                result = test_count(k)
                if self.find_best_subset(k).converged:
                    return result
                return replace(result, pvalue=1.0, notes=(UnconvergedSubsetSearch(),))
            note = UnreliableSubsetSearch(len(self._subsets))
            return CountResult(1.0, support=self._subsets[-1].support, notes=(note,))

        return test_if_reliable

    @cached_property
    def _search(self) -> SubsetSearch:
        return create_search(self.problem)


class Split:
    """One random partition of the rows. Methods without sample splitting use only `analysis`."""

    def __init__(self, analysis: Analysis, number: int) -> None:
        self.analysis, self.number = analysis, number
        self._cache: dict[Callable[..., Any], Any] = {}

    @cached_property
    def halves(self) -> list[Subsample]:
        """The training half and the test half."""
        return self.analysis.split_rows(2, self.number)

    @cached_property
    def first_fit(self) -> SparseFit:
        """The square-root Lasso on the training half, refitted by least squares."""
        train = self.halves[0]
        return fit_sqrt_lasso(train, compute_practical_penalty(train)).refit_least_squares(train)

    def compute_once[T](self, compute: Callable[[Split], T]) -> T:
        """Return ``compute(self)``, memoised for the components of an aggregate test."""
        if compute not in self._cache:
            self._cache[compute] = compute(self)
        return self._cache[compute]
