"""The null models that are tested at each count under one error structure, and their order."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from typing import Literal

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance import has_lag_of_y, has_predetermined_terms, infer_row_order, is_ordered
from howsparse.covariance.bootstrap import ErrorDistribution
from howsparse.data import Problem
from howsparse.methods.sequence import Settings
from howsparse.methods.witness._bounds import LookAhead
from howsparse.methods.witness._exhaustive import CERTIFIED_LEVEL, is_enumerable, screen_supports
from howsparse.methods.witness._notes import SearchLimit
from howsparse.methods.witness._null_model import (
    NullModel,
    NullModelTest,
    find_largest_pvalue,
    start_test,
)
from howsparse.methods.witness._reweighting import run_resistant_searches
from howsparse.methods.witness._swaps import find_best_swap
from howsparse.models import (
    Imputer,
    MeanModel,
    SplineModel,
    build_mean_models,
    find_best_supports,
)
from howsparse.search import SubsetSearch, SupportFit, find_largest

_MAX_SWAPS = 4  # A weak effect among correlated features takes one swap, and few have several.
_MIN_RELEVANT_PVALUE = 0.01  # Below it, the choice of a swap changes no decision at a usual level.
# Below this Lyapunov ratio, each score is nearly normal whatever the skewness of the errors.
_MAX_NORMAL_LYAPUNOV_RATIO = 0.1
_TOP_COLUMN_COUNT = 4  # More than one, since the largest score may fall when it is studentised.

type Scope = Literal["first", "best fits", "all"]
"""Which null models to test: the first model's best fit, each model's, or alternatives too."""


class Candidates:
    """The null models of one problem with k = 0, 1, 2, ... features."""

    def __init__(
        self,
        problem: Problem,
        search: SubsetSearch,
        distribution: ErrorDistribution,
        settings: Settings,
        imputer: Imputer,
    ) -> None:
        self.problem, self.search, self.distribution = problem, search, distribution
        self._settings, self._imputer = settings, imputer
        self.means = build_mean_models(problem, settings.model, settings.error_model, imputer)
        self.linear = self.means[0] if self.means[0].is_linear else None
        self._look_ahead = LookAhead(problem, search)
        self._extended_supports: dict[int, Indices] = {}

    def replace_problem(
        self, problem: Problem, search: SubsetSearch, distribution: ErrorDistribution
    ) -> Candidates:
        """Return the same mean models under another error structure."""
        return Candidates(problem, search, distribution, self._settings, self._imputer)

    def is_enumerable(self, k: int) -> bool:
        """Whether every support of size k can be tested in the linear model."""
        return self.linear is not None and is_enumerable(self.problem, self.distribution, k)

    def get_support(self, k: int) -> Indices:
        """Return the columns of the best linear fit with k features."""
        return self.search.get_support(min(k, self.search.size))

    def select_nonlinear_terms(self) -> Floats | None:
        """Return the terms selected at the RIC threshold, if any of them is nonlinear."""
        mean = self.means[-1]
        return mean.search.select_terms(self.search) if isinstance(mean, SplineModel) else None

    def test_best_fits(self, k: int, is_decisive: bool) -> Iterator[NullModelTest]:
        """Test the best fits of each mean model, or only of the first unless ``is_decisive``."""
        (self.search.run_restarts if is_decisive else self.search.run_greedy_search)(k)
        for mean in self.means if is_decisive else self.means[:1]:
            for mean_fit in mean.find_best_fits(k, self.search):
                distribution = self.distribution
                if not mean_fit.is_unweighted:
                    distribution = distribution.allow_heteroskedasticity()
                yield self._start_test(NullModel(mean_fit, mean, distribution))

    def test_alternatives(
        self, k: int, previous: Sequence[NullModelTest], is_exhaustive: bool
    ) -> Iterator[NullModelTest]:
        """Test other supports and error distributions, given the ``previous`` tests."""
        tests = list(previous)
        if k and self.linear is not None:
            for support in self._generate_linear_supports(k, previous, is_exhaustive):
                tests.append(self._test_support(self.linear, support))
                yield tests[-1]
        for mean in self.means:
            own_tests = [test for test in tests if test.null_model.mean is mean]
            if own_tests and not (mean.is_linear and is_exhaustive):
                for test in self._test_swaps(max(own_tests, key=lambda test: test.pvalue)):
                    tests.append(test)
                    yield test
        for null_model in self._vary_distributions(tuple(tests)):
            tests.append(self._start_test(null_model))
            yield tests[-1]
        self._extend_best_support(k, tests)
        has_converged = is_exhaustive or self.search.has_converged(k)
        if not has_converged and not find_largest_pvalue(tests).is_plausible:
            yield start_test(tests[0].null_model.mark_saturated(SearchLimit(k)))

    def _extend_best_support(self, k: int, tests: Sequence[NullModelTest]) -> None:
        """The support of largest p-value, plus a column, may pass where the best fit does not."""
        design = self.problem.design
        linear = [test for test in tests if test.has_replicates and test.null_model.mean.is_linear]
        if linear and design.n_variables == design.n_features:
            fit = max(linear, key=lambda test: test.pvalue).fit
            self._extended_supports[k + 1] = np.r_[fit.support, np.argmax(fit.partials.gains)]

    def _test_support(self, mean: MeanModel, support: Indices) -> NullModelTest:
        return self._start_test(NullModel(mean.fit(support), mean, self.distribution))

    def _start_test(self, null_model: NullModel) -> NullModelTest:
        """Start a test with the top-scoring columns and the better fits that the search knows."""
        fit, working_set = null_model.fit, self.search.working_set
        scores = working_set.correlate(fit.regression.apply_scale(fit.residual))
        top_index = working_set.index[find_largest(np.abs(scores), _TOP_COLUMN_COUNT)]
        if null_model.mean_fit.top_index is not None:
            top_index = null_model.mean_fit.top_index
        # The recorded fits bound the attainable RSS only in the search's own regression.
        look_ahead = self._look_ahead if null_model.mean_fit.is_unweighted else None
        return start_test(null_model, look_ahead, top_index)

    def _generate_linear_supports(
        self, k: int, previous: Sequence[NullModelTest], is_exhaustive: bool
    ) -> Iterator[Indices]:
        supports: Iterable[Indices]
        if is_exhaustive:
            level = max(CERTIFIED_LEVEL, *(test.pvalue for test in previous))
            supports = screen_supports(previous[0], self._look_ahead, level)
        else:
            supports = self._generate_heuristic_supports(k)
        seen = [set(test.fit.support) for test in previous if test.null_model.mean.is_linear]
        for support in supports:
            if set(support) not in seen:
                seen.append(set(support))
                yield support

    def _generate_heuristic_supports(self, k: int) -> Iterator[Indices]:
        yield from self.search.get_alternative_supports(k)
        if k in self._extended_supports:
            yield self._extended_supports.pop(k)
        if self.distribution.is_robust:
            yield from find_best_supports(self._resistant_searches, k)

    def _test_swaps(self, test: NullModelTest) -> Iterator[NullModelTest]:
        """Swap to lower the statistics, among fits at most √p times less likely than this one."""
        max_rss = test.fit.rss * self.problem.design.n_features ** (1 / test.null_model.df)
        mean, seen = test.null_model.mean, [set(test.fit.support)]
        can_swap = test.has_replicates and len(test.fit.support) > 0 and test.fit.is_plain
        can_swap = can_swap and not test.null_model.mean_fit.further_components
        for _ in range(_MAX_SWAPS if can_swap else 0):
            # Near the usual levels, few replicates would make the swaps depend on the seed.
            if not test.is_final and test.pvalue_upper_limit > _MIN_RELEVANT_PVALUE:
                test.add_replicates()
            support = find_best_swap(test, max_rss)
            if support is None or set(support) in seen:
                return
            seen.append(set(support))
            yield (swapped := self._test_support(mean, support))
            if not swapped.has_replicates or swapped.pvalue_upper_limit < test.pvalue:
                return
            test = swapped

    def _vary_distributions(self, tests: Sequence[NullModelTest]) -> Iterator[NullModel]:
        """Yield the best and the first fit under the distributions that their residuals suggest."""
        best = find_largest_pvalue(tests)
        for test in dict.fromkeys([] if best.is_plausible else [best, tests[0]]):
            model = test.null_model
            if test.has_replicates and "many" in test.names and self._is_predetermined(test.fit):
                model = model.replace_distribution(model.distribution.allow_predetermined_terms())
                yield model
            clusters, errors = model.distribution.clusters, model.fitted_errors.errors
            if clusters is None or model.mean.models_variance:
                continue
            ratio = clusters.compute_lyapunov_ratio(test.top_columns, errors)
            if ratio > _MAX_NORMAL_LYAPUNOV_RATIO:
                alternatives = model.distribution.list_alternatives(model.fitted_errors)
                yield from map(model.replace_distribution, alternatives)

    def _is_predetermined(self, fit: SupportFit) -> bool:
        """Whether a term of the fit depends on earlier errors."""
        if self._settings.error_model.is_independent:
            return False
        if has_lag_of_y(self.problem, fit.support):
            return True
        return (
            has_predetermined_terms(fit.basis, fit.residual, infer_row_order(self.problem))
            and self._is_ordered
        )

    @cached_property
    def _is_ordered(self) -> bool:
        return self.problem.time is not None or is_ordered(self.problem, self.search)

    @cached_property
    def _resistant_searches(self) -> list[SubsetSearch]:
        return list(run_resistant_searches(self.problem, self.search))
