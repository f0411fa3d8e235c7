"""The paragraph for the methods section of a paper."""

import platform
from collections.abc import Iterable, Iterator

import numpy as np

import howsparse
from howsparse._records import Record
from howsparse._wording import format_count
from howsparse.report import _wording as wording
from howsparse.report._document import (
    format_labels,
    format_level,
    format_note,
    format_pvalue_clause,
    join_phrases,
)
from howsparse.report.records import render_finding
from howsparse.results import COVERAGE, Result, SparsityBound, SparsityTest

_MAX_NAMES = 12


def write_methods_paragraph(result: Result) -> str:
    """The data, the hypothesis and its result, the test, its adjustments, and the software."""
    parts = (
        describe_data,
        _describe_hypothesis,
        describe_test,
        describe_allowances,
        describe_software,
    )
    return " ".join(sentence for part in parts for sentence in part(result))


def join_assumptions(clauses: Iterable[str]) -> str:
    """Clauses in running text."""
    return "; ".join(f"({number}) {clause}" for number, clause in enumerate(clauses, 1))


def render_findings(notes: Iterable[Record]) -> list[str]:
    """The notes without their advice, which is for the user and not for a paper's readers."""
    return list(map(format_note, dict.fromkeys(map(render_finding, notes))))


def describe_data(result: Result) -> Iterator[str]:
    """The sample, the covariates, the declared error structure and what was dropped."""
    data = result.data
    if not data.n_samples:
        yield f"We analysed {format_count(data.n_features, 'z-score')}."
    else:
        source = "summary statistics of " * wording.is_from_summaries(result)
        rows = format_count(data.n_samples, "weighted row" if data.weighted else "row")
        text = f"We analysed {source}{format_count(data.n_features, 'feature')} in {rows}"
        text += ", without an intercept" * (not data.fit_intercept)
        if data.covariates:
            text += f", adjusting for {format_labels(data.covariates, _MAX_NAMES)}"
        text += wording.describe_removed_covariates(data)
        if data.n_groups is not None:
            text += f", with errors clustered in {wording.format_clusters(data)}"
        yield f"{text}."
        if structure := wording.list_declared_structure(data):
            yield f"The error covariance was modelled from {' and '.join(structure)}."
    if dropped := wording.describe_dropped_columns(result, _MAX_NAMES):
        yield f"We dropped {dropped}."
    yield from render_findings(data.note_records)


def _describe_hypothesis(result: Result) -> Iterator[str]:
    level = wording.get_level(result)
    if isinstance(result, SparsityTest):
        claim = wording.format_claim(result, f"at most {result.k0:,}", result.k0)
        claim = claim if result.k0 else wording.format_claim(result, "none", 1)
        evidence = format_pvalue_clause(result.pvalue, level)
        yield f"We tested the hypothesis that {claim} ({evidence})."
    elif isinstance(result, SparsityBound):
        evidence = "; ".join(
            f"{format_pvalue_clause(result.pvalues[k], level)} for k = {k:,}"
            for k in range(max(result.lower - 1, 0), result.lower + 1)
        )
        yield (
            f"For k = 0, 1, 2, …, we tested at the {format_level(level)} level the hypothesis that "
            f"{wording.format_claim(result, 'at most k', 2)}. The first k not rejected was "
            f"{result.lower:,} ({evidence}). It is a {format_level(result.confidence_level)} lower "
            "confidence bound on their number, and needs no correction for multiplicity."
        )


def describe_test(result: Result) -> Iterator[str]:
    """The test, its calibration and its assumptions."""
    method = result.method
    if method.name == "witness":
        yield (
            "The test, which builds on Carpentier and Verzelen (2021), takes the largest p-value "
            "over the null models of at most that many features that a best-subset search finds."
        )
        yield f"{_describe_calibration(result)}, and the level is {method.calibration}."
    else:
        yield (
            f'The test ("{method.name}") follows Carpentier and Verzelen (2021); its level is '
            f"{method.calibration}."
        )
    if method.assumptions:
        yield f"It assumes: {join_assumptions(method.assumptions)}."
    if wording.is_certified(result):
        yield f"{wording.describe_certificate(result).capitalize()}."
    yield from render_findings(result.note_records)


def _describe_calibration(result: Result) -> str:
    subject = "Each null model is tested by the score statistics of the other features"
    if wording.is_from_summaries(result):
        return subject
    if ("noise", "gaussian") in result.method.settings:
        return f"{subject}, against their Monte Carlo distribution under Gaussian errors"
    return f"{subject}, with a wild {'cluster ' * (result.data.n_groups is not None)}bootstrap"


def describe_allowances(result: Result) -> Iterator[str]:
    """The imputation, dependence and nonlinear terms in the null model, and the credible sets."""
    if result.data.n_filled and result.method.name == "witness":
        yield "The test allowed for the imputation error in X."
    if result.dependence:
        yield f"The error model included {join_phrases(result.dependence, _MAX_NAMES)}."
    elif wording.detects_dependence(result):
        yield wording.NO_DEPENDENCE
    if result.decided_by_dependence:
        yield "Without the detected dependence, the best fit of that size was rejected."
    if result.shapes:
        yield f"The selected model included {join_phrases(result.shapes, _MAX_NAMES)}."
    if isinstance(result, SparsityBound) and result.signals:
        sets = f"{format_count(len(result.signals), 'credible set')} at {format_level(COVERAGE)}"
        yield f"Bayes factors for exchanging one feature of the selected model gave {sets}."


def describe_software(result: Result) -> Iterator[str]:
    """The versions and the seed."""
    import scipy

    seed = "" if result.method.seed is None else f" and the random seed {result.method.seed}"
    yield (
        f"The analysis used howsparse {howsparse.__version__} (Python "
        f"{platform.python_version()}, NumPy {np.__version__}, SciPy {scipy.__version__}){seed}."
    )
