"""The default test: the largest p-value among the null models of y with k features.

"At most k features matter" says that some null model leaves only noise. The true one has a valid
p-value, so the maximum is valid as well, and testing a further null model can only raise it.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from howsparse._types import Indices
from howsparse.data import Problem
from howsparse.methods.sequence import CountResult, Procedure, Settings
from howsparse.methods.witness._candidates import Candidates, Scope
from howsparse.methods.witness._describe import (
    describe_boosted_witness,
    describe_method,
    describe_witness,
)
from howsparse.methods.witness._error_structures import ErrorStructures
from howsparse.methods.witness._galloping import GallopingSearch
from howsparse.methods.witness._nonparametric import BoostedNullModels
from howsparse.methods.witness._null_model import (
    NEGLIGIBLE_PVALUE,
    PLAUSIBLE_PVALUE,
    NullModelTest,
    find_largest_pvalue,
)
from howsparse.results import WitnessFit

# A bisection ends within a few tests of the final count, and each test holds several numbers for
# every column, so only the latest are retained.
_RETAINED_TEST_COUNT = 5
# The GLS models nest independence, so a structure whose p-value is under this proportion of the
# largest one has nothing to add.
_COMPETITIVE_RATIO = 0.2
_USUAL_LEVEL = 0.05  # At which results are worded.

type TestsByStructure = dict[Candidates, list[NullModelTest]]


def start_witness(problem: Problem, settings: Settings) -> Procedure:
    """Set the default test up on a problem."""
    test = WitnessTest(problem, settings)
    summary = describe_method(problem, settings, test.structures.first)
    return Procedure(summary, test.test_count, test.describe_support, test.structures.first.problem)


class WitnessTest:
    """Tests "at most k" for k = 0, 1, 2, ..."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._problem, self._settings = problem, settings
        self.structures = ErrorStructures(problem, settings)
        self._galloping = GallopingSearch(self.structures.first.search, problem.max_rank)
        self._boosted = BoostedNullModels.screen_problem(problem, settings, self.structures)
        self._results: dict[int, CountResult] = {}
        self._retained = deque[tuple[Candidates, NullModelTest]](maxlen=_RETAINED_TEST_COUNT)
        self._largest_pvalue = 0.0

    def test_count(self, k: int) -> CountResult:
        """The result at ``k``, or that of a larger count whose clear rejection implies it."""
        tested = self._galloping.find_covering_count(k, lambda size: self._get_result(size).pvalue)
        result, structures = self._get_result(tested), self.structures
        self._largest_pvalue = max(self._largest_pvalue, result.pvalue)
        if tested > k:
            result = replace(result, support=structures.first.get_support(k), nonlinear_terms=())
        return replace(
            result,
            notes=(*structures.notes, *result.notes),
            dependence_terms=tuple(structures.dependence_terms),
        )

    def _get_result(self, k: int) -> CountResult:
        if k not in self._results:
            # The p-values are a running maximum, so a plausible count decides all later ones.
            if self._largest_pvalue > PLAUSIBLE_PVALUE:
                self._results[k] = self._maximise_pvalue(k, "first")
            elif self._boosted is None:
                self._results[k] = self._maximise_pvalue(k, "all")
            else:
                self._results[k] = self._boosted.maximise_pvalue(k, self._maximise_pvalue)
        return self._results[k]

    def _maximise_pvalue(self, k: int, scope: Scope) -> CountResult:
        tests = self._test_null_models(k, scope)
        sources = {test: candidates for candidates, own in tests.items() for test in own}
        best = find_largest_pvalue(list(sources))
        if best.has_replicates:
            self._retained.append((sources[best], best))
        # Only the linear model's supports are enumerated, so a rejection under others is no proof.
        is_linear = all(test.null_model.mean.is_linear for test in sources)
        needs_no_proof = k == 0 or best.is_plausible
        result = best.build_result(self.structures.can_certify(k) and (is_linear or needs_no_proof))
        declared_pvalue = max(test.pvalue for test in tests[self.structures.first])
        return replace(result, decided_by_dependence=declared_pvalue <= _USUAL_LEVEL < best.pvalue)

    def _test_null_models(self, k: int, scope: Scope) -> TestsByStructure:
        """Test null models with ``k`` features until one is plausible or none is left."""
        is_decisive = scope != "first"
        tests: TestsByStructure = {}

        # First the best fit of each mean model, under each structure of the errors.
        for candidates in self._list_structures(is_decisive):
            tests[candidates] = _take_until_plausible(candidates.test_best_fits(k, is_decisive))
            if tests[candidates][-1].is_plausible or not is_decisive:
                return tests
        if scope == "best fits":
            return tests

        # Then other supports and error distributions, under the structures that came closest.
        def get_upper_limit(candidates: Candidates) -> float:
            return max(test.pvalue_upper_limit for test in tests[candidates])

        for candidates in sorted(tests, key=get_upper_limit, reverse=True):
            largest = max(map(get_upper_limit, tests))
            is_competitive = get_upper_limit(candidates) > _COMPETITIVE_RATIO * largest
            if is_competitive or largest < NEGLIGIBLE_PVALUE:
                is_exhaustive = self.structures.can_certify(k)
                others = candidates.test_alternatives(k, tuple(tests[candidates]), is_exhaustive)
                tests[candidates] += _take_until_plausible(others)
                if tests[candidates][-1].is_plausible:
                    break
        return tests

    def _list_structures(self, include_detected: bool) -> Iterator[Candidates]:
        """The declared structure, and then the detected ones, which are fitted on first use."""
        yield self.structures.first
        if include_detected:
            yield from self.structures.detected

    def describe_support(self, support: Indices) -> WitnessFit:
        """Least squares on the final witness."""
        if self._boosted is not None and (boosted := self._boosted.find_witness(support)):
            return describe_boosted_witness(
                self._problem, self._settings, support, self.structures.first, boosted
            )
        matches = (
            pair for pair in reversed(self._retained) if set(pair[1].fit.support) == set(support)
        )
        candidates, test = next(matches, (self.structures.first, None))
        return describe_witness(self._problem, self._settings, support, candidates, test)


def _take_until_plausible(tests: Iterable[NullModelTest]) -> list[NullModelTest]:
    taken = []
    for test in tests:
        taken.append(test)
        if test.is_plausible:
            break
    return taken
