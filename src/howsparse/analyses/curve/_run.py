"""The band under each distribution of the noise that the data allow, and what it assumes."""

from contextlib import suppress
from functools import partial

import numpy as np

from howsparse._errors import InfeasibleError, InputError
from howsparse._records import Record
from howsparse.analyses.curve import _missing_values
from howsparse.analyses.curve._band import Band, Curve
from howsparse.analyses.curve._notes import CompleteCases
from howsparse.analyses.curve._result import SparsityCurve
from howsparse.analyses.curve._selection import MAX_LENGTH
from howsparse.analyses.curve._smoothers import choose_clusters, is_tall
from howsparse.covariance import detect_dependence, fit_declared_dependence
from howsparse.data import Problem
from howsparse.methods.sequence import Settings
from howsparse.results import MethodSummary, SparsityBound
from howsparse.search import create_search

POLYGENIC_ASSUMPTION = (
    "the effects too small to name favour no direction of X (with this many features, nothing "
    "else tells them from noise; the upper end rests on it most)"
)
_SEARCH_ASSUMPTION = (
    "the search found sets that fit about as well as the best (the lower end rests on it)"
)
_MIN_DF = 10
"""With fewer, the noise level is known only to within a factor of three."""
_MAX_EXPANSION = 1e11
"""Rows times squared categories. Expanding that many takes about a minute."""


def prepare_curve_problem(problem: Problem, prepare_again: partial[Problem]) -> Problem:
    """The bound's problem, prepared otherwise where missing values or fixed effects call for it."""
    if _missing_values.has_many_missing(problem):
        # Too few rows may be complete to pose a problem at all.
        with suppress(InfeasibleError, InputError):
            complete = prepare_again(missing="drop")
            if 2 * complete.df >= problem.df:
                problem, prepare_again = complete, partial(prepare_again, missing="drop")
    fixed_effects = problem.design.fixed_effects
    if fixed_effects is None or is_tall(problem):
        return problem
    # The polygenic model needs the fixed effects as columns.
    if problem.design.n_samples * fixed_effects.rank**2 > _MAX_EXPANSION:
        raise InfeasibleError(
            f"With {problem.design.n_features:,} features, the sparsity curve would have to expand "
            f"a covariate of {fixed_effects.rank:,} categories, which takes too long. Use fewer "
            "features or categories; sparsity_bound has no such limit."
        )
    return prepare_again(layout=prepare_again.keywords["layout"]._replace(absorb=False))


def run_curve(
    problem: Problem,
    settings: Settings,
    bound: SparsityBound,
    max_k: int | None,
    assumed: tuple[str, ...] = (),
) -> SparsityCurve:
    """The curve of a problem, at the confidence level of its bound."""
    notes: list[Record] = []
    if problem.design.missing_counts.any():
        notes.append(_missing_values.describe_widening(problem))
    if problem.summary.n_samples < bound.data.n_samples:
        notes.append(CompleteCases(problem.summary.n_samples))
    if problem.df < _MIN_DF:
        raise InfeasibleError(
            f"The sparsity curve needs {_MIN_DF} rows beyond the intercept and covariates to "
            f"measure the noise; there are {problem.df}."
        )
    found, clauses = compute_envelope(problem, settings, bound.confidence_level, max_k)
    for proportions in (found.low, found.estimate, found.high):
        proportions.flags.writeable = False
    given = {
        "max_k": max_k,
        "noise": settings.error_model.noise,
        "sigma": settings.error_model.sigma,
    }
    method = MethodSummary(
        "curve",
        (*clauses, _SEARCH_ASSUMPTION, *assumed),
        "asymptotic",
        tuple((keyword, value) for keyword, value in given.items() if value is not None),
        settings.seed,
    )
    return SparsityCurve(
        low=found.low,
        estimate=found.estimate,
        high=found.high,
        confidence_level=bound.confidence_level,
        bound=bound,
        method=method,
        data=problem.summary,
        note_records=tuple(notes),
    )


def compute_envelope(
    problem: Problem, settings: Settings, confidence_level: float, max_k: int | None
) -> tuple[Band, list[str]]:
    """The band, and clauses that complete "Assumes ..."."""
    search = create_search(problem)
    read = partial(Curve, problem, settings, confidence_level, search)
    declared = fit_declared_dependence(problem, search)
    rows = (declared.problem, declared.search) if declared else (problem, search)
    detected = detect_dependence(*rows) if not settings.error_model.is_independent else None
    found = [dependence for dependence in (declared, detected) if dependence]
    curves, clauses = [read(found)], [_describe_errors(problem, settings)]
    # Dense effects of autocorrelated features resemble dependent errors, so the band covers both.
    if found and curves[0].assumes_small_effects:
        curves.append(read([]))
    elif detected:
        curves.append(read(found[:-1]))
    if detected and detected.has_background:
        curves.reverse()  # The first gives the estimate, and the background absorbs real effects.
    if found:
        clauses[0] += (
            f", apart from {' and '.join(str(term) for one in found for term in one.terms)}"
        )
    if any(curve.assumes_small_effects for curve in curves):
        clauses.append(POLYGENIC_ASSUMPTION)

    longest = min(problem.design.n_variables, MAX_LENGTH) if max_k is None else max_k
    length = max(curve.suggest_length() for curve in curves) if max_k is None else max_k
    while True:
        bands = [curve.compute_band(length) for curve in curves]
        low = np.array([band.low for band in bands]).min(axis=0)
        if low[-1] == 0 or length >= longest:
            high = np.array([band.high for band in bands]).max(axis=0)
            band = Band(low, bands[0].estimate, high)
            break
        length = min(3 * length, longest)
    if problem.design.missing_counts.any():
        return _missing_values.widen_band(band, problem), [*clauses, _missing_values.ASSUMPTION]
    return band, clauses


def _describe_errors(problem: Problem, settings: Settings) -> str:
    if not settings.error_model.is_gaussian:
        if (clusters := choose_clusters(problem, settings)) is not None:
            return f"errors in different groups (of {clusters.max() + 1:,}) are independent"
        return "the errors are independent, with any variances"
    if settings.error_model.sigma is None:
        return "the errors are independent and Gaussian, with one variance"
    sigma = settings.error_model.sigma
    return f"the errors are independent and Gaussian, with standard deviation {sigma:g}"
