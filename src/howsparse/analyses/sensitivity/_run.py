"""The public sensitivity analysis."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, Unpack

import numpy as np

from howsparse._checks import check_probability
from howsparse._errors import HowsparseError, InputError
from howsparse._progress import route_progress
from howsparse._types import Indices
from howsparse.analyses.counts import CountPlan, create_count_plan
from howsparse.analyses.options import Options, accept_options, limit_threads
from howsparse.analyses.sensitivity._result import CaseName, SensitivityCase, SparsitySensitivity
from howsparse.covariance import ErrorModel
from howsparse.data import DataSummary, Layout, Response, read_response
from howsparse.methods.sequence import Settings, run_bound
from howsparse.results import SparsityBound

_INFLUENTIAL_PROPORTION = 0.01
"""Dropping this proportion of the rows raises standard errors by only half a percent."""
_MIN_RESIDUAL_DF = 1e-12
"""The floor of 1 − leverage, which is 0 in a row that has a coefficient of its own."""


@accept_options
def sparsity_sensitivity(
    X: Any, y: Any, *, confidence_level: float = 0.95, **options: Unpack[Options]
) -> SparsitySensitivity:
    """Give the lower bound under each of several sets of assumptions.

    ============  ===========================================================================
    Case          Assumptions
    ============  ===========================================================================
    linear        A linear predictor (the declared ``model``, if any), and independent rows
    nonlinear     Nonlinear terms, interactions and links, and independent rows
    dependence    The same, with the dependence that is detected. This is the default
    background    The same, with a dense random effect of all features (``background=True``)
    influence     The reference, without the 1% of rows of largest Cook's distance
    ============  ===========================================================================

    Every case keeps the dependence that ``groups``, ``time``, ``coordinates`` or ``kinship``
    declare. The reference is `sparsity_bound` with the given keywords. It is added as the case
    "specified" if it is none of the above.

    Each bound is valid under its own assumptions, so the largest of them is no valid bound. The
    influential rows are selected on y, so that case is a diagnostic without a coverage guarantee.

    Parameters
    ----------
    X, y, confidence_level, **options
        As in `sparsity_bound`, with the default method.

    Returns
    -------
    SparsitySensitivity
        With ``cases``, the reference ``bound``, and ``to_frame()``.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((100, 30))
    >>> y = X[:, :2].sum(axis=1) + rng.standard_normal(100)
    >>> [case.lower for case in sparsity_sensitivity(X, y).cases]
    [2, 2, 2, 2, 2]
    """
    confidence_level = check_probability("confidence_level", confidence_level)
    plan = create_count_plan(options, X)
    call, specified = plan.call, plan.call.settings
    if specified.method != "witness":
        raise InputError(
            f"A sensitivity analysis needs the default method: method={specified.method!r} has "
            "one fixed set of assumptions."
        )

    # A response holds a design as large as X, so only the most recent one is kept.
    @lru_cache(maxsize=1)
    def load_response(layout: Layout, excluded_rows: tuple[int, ...]) -> Response:
        return read_response(X, y, **call.data, layout=layout, influential_rows=excluded_rows)

    def compute_bound(settings: Settings, excluded_rows: tuple[int, ...] = ()) -> SparsityBound:
        varied = CountPlan(call._replace(settings=settings), plan.among, X)
        # A declared model also says whether y holds classes, which is no assumption to vary.
        layout = varied.layout._replace(model=specified.model or settings.model)
        problem, procedure = varied.build_problem(load_response(layout, excluded_rows))
        return run_bound(problem, procedure, confidence_level, call.progress)

    with limit_threads(call.n_jobs), route_progress(call.progress):
        reference = compute_bound(specified)
        sample = load_response(plan.layout, ()).sample
        influential = _find_influential_rows(reference)
        excluded_rows = tuple(sample.rows[influential].tolist())
        input_rows = tuple(sample.get_input_rows(influential).tolist())
        row_names = sample.features.matrix.row_names
        labels = None if row_names is None else tuple(row_names[i] for i in influential.tolist())
        del sample
        cases = [
            SensitivityCase(name, reference, is_reference=True)
            if _is_equivalent(settings, specified)
            else _run_case(name, partial(compute_bound, settings))
            for name, settings in _list_case_settings(specified, reference.data).items()
        ]
        if not any(case.is_reference for case in cases):
            cases.insert(0, SensitivityCase("specified", reference, is_reference=True))
        cases.append(_run_case("influence", partial(compute_bound, specified, excluded_rows)))
    return SparsitySensitivity(tuple(cases), reference, input_rows, labels)


def _list_case_settings(specified: Settings, data: DataSummary) -> dict[CaseName, Settings]:
    """The settings of the cases that use all rows."""
    # noise="robust" would contradict a declared dependence.
    no_detection = (
        ErrorModel(is_detection_enabled=False)
        if data.declares_dependence
        else ErrorModel(is_independent=True)
    )
    default = replace(specified, model=None, error_model=ErrorModel(), background=None)
    nonlinear = replace(default, error_model=no_detection, background=False)
    return {
        "linear": replace(nonlinear, model=specified.model or data.family or "linear"),
        "nonlinear": nonlinear,
        "dependence": default,
        "background": replace(
            default, error_model=ErrorModel(has_background=True), background=True
        ),
    }


def _is_equivalent(first: Settings, second: Settings) -> bool:
    return (first.model, first.error_model) == (second.model, second.error_model)


def _run_case(name: CaseName, compute_bound: Callable[[], SparsityBound]) -> SensitivityCase:
    try:
        return SensitivityCase(name, compute_bound())
    except HowsparseError as error:
        return SensitivityCase(name, None, error=str(error))


def _find_influential_rows(bound: SparsityBound) -> Indices:
    """The rows of the analysis sample with the largest Cook's distance in the witness's fit."""
    fit: Any = bound.fit  # The default method fits every witness on rows of data.
    distances = fit.residuals**2 * fit.leverage / np.maximum(1 - fit.leverage, _MIN_RESIDUAL_DF)
    row_count = math.ceil(_INFLUENTIAL_PROPORTION * len(distances))
    return np.argsort(-distances, kind="stable")[:row_count]
