"""The sequence of tests from k = 0. Tests and bounds share it, which is why they agree."""

from collections.abc import Callable
from typing import Any

import numpy as np

from howsparse._progress import report_count, route_progress
from howsparse._types import Indices
from howsparse.data import Problem
from howsparse.methods.sequence._notes import EarlyAcceptance, RankLimit
from howsparse.methods.sequence._procedure import CountResult, Procedure
from howsparse.results import SparsityBound, SparsityTest
from howsparse.search import find_independent_columns

Progress = Callable[[int], object] | None


def is_rejected(pvalue: float, confidence_level: float) -> bool:
    """Whether p is at most the level. Rounding makes 1 − 0.9 equal 0.1, as the caller means it."""
    return pvalue <= round(1 - confidence_level, 15)


def run_test(problem: Problem, procedure: Procedure, k0: int, progress: Progress) -> SparsityTest:
    """Test "at most k0"."""
    with route_progress(progress):
        results = _test_in_sequence(problem, procedure, lambda k, p: k == k0)
        fields = _build_fields(problem, procedure, results, results[-1])
    if k0 >= problem.max_rank:
        fields["note_records"] = tuple(
            dict.fromkeys((*fields["note_records"], RankLimit(problem.max_rank)))
        )
    elif len(results) <= k0 and not fields["note_records"]:
        fields["note_records"] = (EarlyAcceptance(len(results) - 1),)
    pvalue = float(fields["pvalues"][-1])
    return SparsityTest(k0=k0, pvalue=pvalue, statistic=results[-1].statistic, **fields)


def run_bound(
    problem: Problem, procedure: Procedure, confidence_level: float, progress: Progress
) -> SparsityBound:
    """Find the first count that is not rejected."""
    with route_progress(progress):
        results = _test_in_sequence(
            problem, procedure, lambda k, p: not is_rejected(p, confidence_level)
        )
        lower = len(results) - 1
        fields = _build_fields(problem, procedure, results, results[max(lower - 1, 0)])
    signals = fields["fit"].signals if fields["fit"] else ()
    return SparsityBound(lower=lower, confidence_level=confidence_level, signals=signals, **fields)


def _test_in_sequence(
    problem: Problem, procedure: Procedure, is_last: Callable[[int, float], bool]
) -> list[CountResult]:
    results: list[CountResult] = []
    largest = 0.0
    while True:
        k = len(results)
        report_count(k)
        if k >= problem.design.n_variables:
            result = CountResult(1.0, support=_find_spanning_columns(problem), certified=True)
        elif k >= problem.df:
            result = CountResult(
                1.0, support=results[-1].support, notes=(RankLimit(problem.max_rank),)
            )
        else:
            result = procedure.test_count(k)
        results.append(result)
        largest = max(largest, result.pvalue)
        if largest >= 1 or is_last(k, largest):
            return results


def _find_spanning_columns(problem: Problem) -> Indices:
    """Every feature, without the columns of a group that its others span."""
    design = problem.design
    if design.n_variables == design.n_features:
        return np.arange(design.n_features)
    return find_independent_columns(design.read_columns(np.arange(design.n_features)))


def _build_fields(
    problem: Problem, procedure: Procedure, results: list[CountResult], decisive: CountResult
) -> dict[str, Any]:
    pvalues = np.minimum(np.maximum.accumulate([result.pvalue for result in results]), 1.0)
    pvalues.flags.writeable = False
    support = np.sort(results[-1].support)
    return {
        "pvalues": pvalues,
        "witness": tuple(
            problem.variable_labels[j] for j in np.unique(problem.design.variables[support])
        ),
        "parts": decisive.parts,
        "method": procedure.summary,
        "data": problem.summary,
        "fit": None if procedure.describe is None else procedure.describe(support),
        "nonlinear_terms": results[-1].nonlinear_terms,
        "dependence_terms": max((result.dependence_terms for result in results), key=len),
        "decided_by_dependence": results[-1].decided_by_dependence,
        "certified": decisive.certified,
        "note_records": tuple(dict.fromkeys(note for result in results for note in result.notes)),
    }
