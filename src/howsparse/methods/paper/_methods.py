"""Running a method's component tests on every split, and combining their results."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial

from howsparse._records import Record
from howsparse.covariance import GAUSSIAN_ERRORS
from howsparse.data import Problem
from howsparse.methods.paper._analysis import Analysis, CountTest, Split
from howsparse.methods.paper._catalogue import SPECIFICATIONS, MethodSpecification
from howsparse.methods.paper._fitting import SolverConvergenceError
from howsparse.methods.paper._notes import PrintedRuleLevel, UnconvergedSolver, UnusedSigma
from howsparse.methods.paper._options import (
    check_options,
    compute_claimed_level,
    summarise_method,
    uses_sigma,
)
from howsparse.methods.sequence import CountResult, Method, Procedure, Settings
from howsparse.methods.witness import describe_witness
from howsparse.results import Part, PartName

_UNCONVERGED_RESULT = CountResult(1.0, notes=(UnconvergedSolver(),))


def _start_method(
    specification: MethodSpecification, problem: Problem, settings: Settings
) -> Procedure:
    analysis = Analysis(problem, settings)
    check_options(analysis, specification)
    tests = specification.tests if settings.constants is None else specification.printed
    splits = [Split(analysis, number) for number in range(settings.n_splits or 1)]
    count_tests = {
        name: [_build_count_test(test, split) for split in splits] for name, test in tests.items()
    }
    level = (
        None
        if settings.constants is None
        else compute_claimed_level(specification, settings.constants)
    )
    notes = _list_method_notes(analysis, specification, level)

    def test_count(k: int) -> CountResult:
        results = {
            name: _merge_splits([_apply_claimed_level(test(k), level) for test in split_tests])
            for name, split_tests in count_tests.items()
        }
        # A printed rule's level already covers all its components. Otherwise the level is divided
        # equally, omitting the intermediate test while its grid is empty.
        has_empty_grid = "intermediate" in results and math.isnan(results["intermediate"].statistic)
        divisor = 1 if level is not None else max(len(results) - has_empty_grid, 1)
        return _combine_results(results, divisor, notes)

    describe = partial(
        describe_witness,
        problem,
        replace(settings, error_model=replace(GAUSSIAN_ERRORS, sigma=settings.error_model.sigma)),
    )
    return Procedure(summarise_method(analysis, specification), test_count, describe)


def _build_count_test(test: Callable[[Split], CountTest], split: Split) -> CountTest:
    try:
        return test(split)
    except SolverConvergenceError:
        return lambda _: _UNCONVERGED_RESULT


def _apply_claimed_level(result: CountResult, level: float | None) -> CountResult:
    return result if level is None else replace(result, pvalue=max(result.pvalue, level))


def _merge_splits(results: Sequence[CountResult]) -> CountResult:
    """Return the result of the median split, with its p-value about doubled.

    Of B p-values, the j-th smallest times B/j is valid under any dependence (Rüger's inequality).
    """
    rank = math.ceil(len(results) / 2)
    median = sorted(results, key=lambda result: result.pvalue)[rank - 1]
    notes = tuple(note for result in results for note in result.notes)
    return replace(median, pvalue=min(median.pvalue * len(results) / rank, 1.0), notes=notes)


def _combine_results(
    results: Mapping[PartName, CountResult], divisor: int, notes: tuple[Record, ...]
) -> CountResult:
    best = min(results.values(), key=lambda result: result.pvalue)
    return CountResult(
        min(divisor * best.pvalue, 1.0),
        float(best.statistic),
        max((result.support for result in results.values()), key=len),
        tuple(
            Part(name, float(result.statistic), result.pvalue) for name, result in results.items()
        ),
        best.certified,
        notes + tuple(note for result in results.values() for note in result.notes),
    )


def _list_method_notes(
    analysis: Analysis, specification: MethodSpecification, level: float | None
) -> tuple[Record, ...]:
    notes: list[Record] = []
    if analysis.settings.error_model.sigma is not None and not uses_sigma(analysis, specification):
        notes.append(UnusedSigma())
    if level is not None:
        notes.append(PrintedRuleLevel(level))
    return tuple(notes)


METHODS: dict[str, Method] = {
    name: partial(_start_method, specification) for name, specification in SPECIFICATIONS.items()
}
