"""The default test on a set of columns, conditional on the nuisance features."""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices
from howsparse.analyses.among._notes import NuisanceFeaturesNote, SpannedByNuisanceNote
from howsparse.analyses.among._nuisance import NuisanceModel, can_fit_all, select_nuisance_columns
from howsparse.analyses.among._polygenic import PolygenicEffect, RelationshipMatrix
from howsparse.analyses.among._terms import build_covariate_terms
from howsparse.covariance import fit_declared_dependence
from howsparse.data import AnalysisSample, ColumnSelector, Layout, Problem, Response
from howsparse.design import Design
from howsparse.methods.sequence import CountResult, Procedure, Settings
from howsparse.methods.witness import start_witness
from howsparse.search import create_search


def get_conditional_layout(settings: Settings) -> Layout:
    """The layout without absorbed fixed effects, since a polygenic effect mixes all rows."""
    return settings.layout._replace(absorb=False)


def check_default_method(settings: Settings, feature_name: str) -> None:
    """Raise for the paper's methods, which ``feature_name`` does not support."""
    if settings.method != "witness":
        raise InputError(
            f"{feature_name} needs the default method: method={settings.method!r} keeps the "
            "paper's model, which counts every feature. Where the others are few, pass them as "
            "covariates."
        )


class ConditionalTest:
    """The test of ``among``. Responses on the same rows share one polygenic effect."""

    def __init__(self, among: Any, settings: Settings) -> None:
        check_default_method(settings, "among")
        self._among, self._settings = among, settings
        self._shared = WeakKeyDictionary[AnalysisSample, tuple[Design, PolygenicEffect | None]]()

    def build_problem(self, response: Response) -> tuple[Problem, Procedure]:
        """The problem on the set's columns, and the default test on it."""
        inside = ColumnSelector(response.sample.features).find_columns(self._among, "among")
        nuisance = self._build_nuisance_model(response, inside)
        return start_conditional_test(response, inside, nuisance, self._settings)

    def _build_nuisance_model(self, response: Response, inside: Indices) -> NuisanceModel:
        sample = response.sample
        feature_count = sample.summary.n_features - sample.columns.count_variables(inside)
        outside = np.delete(np.arange(len(sample.columns)), inside)
        if can_fit_all(len(outside), response):
            return NuisanceModel(feature_count, outside)
        if sample not in self._shared:
            design, polygenic = sample.build_ungrouped_design(), None
            duplicates, originals = design.duplicates.T
            excluded = np.setdiff1d(inside, originals[np.isin(duplicates, outside)])
            if (
                gram := (matrix := RelationshipMatrix(sample, design)).exclude_columns(excluded)
            ) is not None:
                polygenic = matrix.decompose_gram(gram, sample)
            self._shared[sample] = design, polygenic
        design, polygenic = self._shared[sample]
        if polygenic is None:
            return NuisanceModel(feature_count, outside[:0])
        covariates = select_nuisance_columns(response, design, inside, polygenic, len(outside))
        return NuisanceModel(feature_count, covariates, polygenic, polygenic.format_assumption())


def start_conditional_test(
    response: Response, inside: Indices, nuisance: NuisanceModel, settings: Settings
) -> tuple[Problem, Procedure]:
    """Set the default test up on the columns ``inside``, with ``nuisance`` in every null model."""
    columns = response.sample.columns
    covariates = columns.complete_variables(nuisance.covariates)
    sample, is_spanned = response.sample.select_columns(inside), False
    if len(covariates):
        terms = build_covariate_terms(
            response, inside, covariates, allow_nonlinear=settings.model is None
        )
        adjusted = sample.add_covariates(terms)
        is_spanned = _is_spanned(response.replace_sample(adjusted))
        sample = sample if is_spanned else adjusted
    problem = response.replace_sample(sample).build_problem()
    if nuisance.feature_count:
        labels = tuple(columns.get_variable_labels(covariates))
        note = NuisanceFeaturesNote(nuisance.feature_count, labels if nuisance.assumption else None)
        summary = replace(problem.summary, note_records=(*problem.summary.note_records, note))
        problem = replace(problem, summary=summary)
    if nuisance.polygenic is not None:
        problem, settings = _add_polygenic_effect(problem, nuisance.polygenic, settings)
    procedure = start_witness(problem, settings)
    if is_spanned:
        result = CountResult(1.0, notes=(SpannedByNuisanceNote(),))
        procedure = Procedure(procedure.summary, lambda k: result)
    assumptions = (*procedure.summary.assumptions, *filter(None, [nuisance.assumption]))
    return problem, replace(procedure, summary=replace(procedure.summary, assumptions=assumptions))


def _is_spanned(response: Response) -> bool:
    """Whether the covariates span y, or every column of X."""
    sample = response.sample
    # One column outside the span settles it, which nearly always spares a pass over X.
    design = sample.select_columns(np.arange(1)).build_ungrouped_design()
    if response.is_explained_by_covariates(design):
        return True
    return not (design.n_features or sample.build_ungrouped_design().n_features)


def _add_polygenic_effect(
    problem: Problem, polygenic: PolygenicEffect, settings: Settings
) -> tuple[Problem, Settings]:
    """Declare ``polygenic`` as the kinship, whose variance the test fits by REML."""
    error_model = settings.error_model
    if problem.kinship is not None and error_model.is_independent:
        return problem, settings  # The test raises an error that names this contradiction.
    mixed = replace(problem, kinship=polygenic)
    if not error_model.is_gaussian:
        return mixed, replace(settings, error_model=replace(error_model, is_independent=False))
    # The Gaussian error model takes no kinship, so it receives rows after the GLS transform.
    dependence = fit_declared_dependence(mixed, create_search(problem))
    return replace(dependence.problem, kinship=None) if dependence else problem, settings
