"""Which features outside a set are covariates. The others form a polygenic random effect."""

from dataclasses import dataclass, replace

import numpy as np

from howsparse._types import Indices, Mask
from howsparse.analyses.among._polygenic import PolygenicEffect
from howsparse.analyses.among._stepwise import (
    ROWS_PER_COVARIATE,
    StepwiseSelector,
    fit_polygenic_covariance,
    select_by_alternation,
    stack_fixed_effects,
)
from howsparse.data import Response
from howsparse.design import Design
from howsparse.search import compute_ric_penalty

_EVENTS_PER_COVARIATE = 10  # A logistic fit with fewer is biased, or has complete separation.
MAX_COVARIATES = 1000  # Projecting out more would cost more than the test.


@dataclass(frozen=True, eq=False)
class NuisanceModel:
    """How the features outside a set enter every null model."""

    feature_count: int
    covariates: Indices
    """Columns of the analysis sample."""
    polygenic: PolygenicEffect | None = None
    assumption: str | None = None
    """A clause for `MethodSummary.assumptions`. None where all are covariates."""


def can_fit_all(column_count: int, response: Response) -> bool:
    """Whether ``column_count`` columns can all be covariates, which needs no assumption."""
    limit = min(response.sample.df // ROWS_PER_COVARIATE, MAX_COVARIATES)
    values, counts = np.unique(response.raw_y, return_counts=True)
    if response.outcome is not None:
        limit = min(limit, response.outcome.effective_count // _EVENTS_PER_COVARIATE)
    elif len(values) == 2:
        limit = min(limit, int(counts.min()) // _EVENTS_PER_COVARIATE)
    return bool(column_count <= limit)


def list_working_responses(response: Response) -> list[Response]:
    """Numeric responses for selection: with classes, one for each, as a feature may act on any."""
    if response.outcome is None:
        return [response]
    return [replace(response, raw_y=y, outcome=None) for y in response.outcome.null_scores.T]


def select_nuisance_columns(
    response: Response,
    design: Design,
    inside: Indices,
    polygenic: PolygenicEffect | None,
    outside_count: int,
    *,
    candidates: Indices | None = None,
    strong: Indices | None = None,
    leads: Indices | None = None,
) -> Indices:
    """Select the columns outside a set that must be covariates.

    Parameters
    ----------
    design
        The ungrouped design of ``response.sample``. All indices are columns of that sample.
    inside
        The set.
    outside_count
        The number of columns outside the set, which determines the RIC penalty.
    candidates
        The columns that may be selected; by default all.
    strong
        The result of `select_strong_columns`, where it is known.
    leads
        Columns of the set that no column outside can replace.
    """
    candidates = np.arange(len(response.sample.columns)) if candidates is None else candidates
    outside, effect = np.setdiff1d(candidates, inside), polygenic.effect if polygenic else None
    df, penalty = response.sample.df, compute_ric_penalty(outside_count)
    masks = _mask_design_columns(design, inside), _mask_design_columns(design, outside)
    fixed = inside[:0] if leads is None else np.flatnonzero(_mask_design_columns(design, leads))
    selected = []
    for working in list_working_responses(response):
        y = working.adjust_to_design(design)
        if strong is None:
            allowed = _mask_design_columns(design, candidates)
            selector, start = select_by_alternation(design, y, df, effect, penalty, allowed)
        else:
            start = np.flatnonzero(_mask_design_columns(design, strong))
            covariance = fit_polygenic_covariance(design, y, effect, start)
            selector = StepwiseSelector(design, y, df, covariance, penalty)
        selected.append(selector.select_covariates(*masks, start, fixed))
    columns = design.kept[np.unique(np.concatenate(selected))]
    # The column that represents a duplicate outside the set may itself be inside.
    duplicates, originals = design.duplicates[np.isin(design.duplicates[:, 0], outside)].T
    for index in np.flatnonzero(~np.isin(columns, outside)):
        columns[index] = duplicates[np.argmax(originals == columns[index])]
    return np.sort(columns)


def select_strong_columns(
    response: Response, design: Design, polygenic: PolygenicEffect
) -> Indices:
    """The sample's columns that are selected at the RIC threshold, with their duplicates."""
    df, penalty = response.sample.df, compute_ric_penalty(design.n_features)
    allowed = np.ones(design.n_features, bool)
    ys = (working.adjust_to_design(design) for working in list_working_responses(response))
    supports = [
        select_by_alternation(design, y, df, polygenic.effect, penalty, allowed) for y in ys
    ]
    columns = design.kept[np.concatenate([support for _, support in supports])]
    return np.union1d(columns, design.duplicates[np.isin(design.duplicates[:, 1], columns), 0])


def fix_polygenic_variance(
    response: Response, strong: Indices, polygenic: PolygenicEffect
) -> PolygenicEffect:
    """Fit the variance once, with ``strong`` as fixed effects, for all tests of ``response``."""
    # A design needs a column, even where none is a fixed effect.
    design = response.sample.select_columns(np.union1d(strong, [0])).build_ungrouped_design()
    support = np.flatnonzero(np.isin(np.union1d(strong, [0])[design.kept], strong))
    data = stack_fixed_effects(design, design.adjust(response.raw_y), support)
    ratio = polygenic.effect.estimate_ratio(data)
    return replace(polygenic, effect=replace(polygenic.effect, fixed_ratio=ratio))


def _mask_design_columns(design: Design, columns: Indices) -> Mask:
    """Which columns of ``design`` represent one of the sample's ``columns``."""
    duplicates, originals = design.duplicates.T
    return np.isin(design.kept, np.r_[columns, originals[np.isin(duplicates, columns)]])
