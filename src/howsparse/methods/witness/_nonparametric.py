"""Boosted null models, as a step of the default test.

They are used only where a screen rejects the linear model. A rejection must then also stand against
them, and a parametric null model must also pass the test of the other features' nonlinear terms.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np

from howsparse._types import Indices
from howsparse.covariance import infer_row_order
from howsparse.covariance.bootstrap import Clusters, GroupClusters
from howsparse.data import Problem
from howsparse.methods.nonparametric import (
    BoostedSearch,
    BoostedWitness,
    ErrorStructure,
    FeatureTable,
    Nonlinearity,
    SupportTest,
    has_enough_rows,
    screen_nonlinearity,
)
from howsparse.methods.sequence import CountResult, Settings
from howsparse.methods.witness._candidates import Candidates, Scope
from howsparse.methods.witness._error_structures import ErrorStructures
from howsparse.methods.witness._null_model import NEGLIGIBLE_PVALUE, PLAUSIBLE_PVALUE
from howsparse.models import BoostedTerm, FlexibleModel
from howsparse.results import Part
from howsparse.search import find_independent_columns

# A GLS transform leaves the residuals of trees correlated over a few adjacent rows.
_ROWS_PER_BLOCK = 8
# Spline terms beat trees on smooth functions of a few features and rows. Beyond this product of
# the two counts, or where the trees leave overwhelming evidence, they only cost time.
_MAX_SPLINE_ENTRIES, _MIN_SPLINE_PVALUE = 20_000, 1e-12
_USUAL_LEVEL = 0.05
_NONLINEAR_WEIGHT = 0.1  # The proportion of a parametric model's level for the nonlinear terms.


class BoostedNullModels:
    """The boosted null models of one problem, under each of its error structures."""

    def __init__(
        self, table: FeatureTable, nonlinearity: Nonlinearity, structures: ErrorStructures
    ) -> None:
        self._table, self._nonlinearity, self._structures = table, nonlinearity, structures
        self._witnesses: dict[frozenset[int], SupportTest] = {}

    @classmethod
    def screen_problem(
        cls, problem: Problem, settings: Settings, structures: ErrorStructures
    ) -> Self | None:
        """Return None if a model is declared, the rows are too few, or the mean seems linear."""
        if settings.model is not None or not has_enough_rows(problem):
            return None
        first, table = structures.first, FeatureTable(problem, structures.variance_scale)
        first.search.run_greedy_search(1)
        # The null scores of an outcome are nonlinear even where its likelihood model is true.
        flexible = first.means[-1]
        if isinstance(flexible, FlexibleModel) and not flexible.detect_nonlinearity(first.search):
            return None
        fit = first.search.fit(first.search.selected_size)
        selected = problem.design.variables[fit.support[np.argsort(-np.abs(fit.coef))]]
        # Clusters would cost power here, and a false alarm only costs time.
        structure = ErrorStructure(first.problem.design, Clusters(table.row_count))
        variables = list(dict.fromkeys(selected.tolist()))
        nonlinearity = screen_nonlinearity(table, variables, structure)
        return None if nonlinearity is None else cls(table, nonlinearity, structures)

    @cached_property
    def _search(self) -> BoostedSearch:
        all_candidates = [self._structures.first, *self._structures.detected]
        structures = [self._build_structure(candidates) for candidates in all_candidates]
        return BoostedSearch(self._table, self._nonlinearity, structures)

    def maximise_pvalue(
        self, k: int, test_parametric: Callable[[int, Scope], CountResult]
    ) -> CountResult:
        """Return the result of largest p-value among the boosted and the parametric null models."""
        if not k and not self._table.covariates:
            return self._add_nonlinear_part(test_parametric(k, "all"))
        test = self._search.find_best_test(k)
        pvalue = test.pvalue
        # A parametric witness says more about the effects, so it is preferred at the same count.
        if test.pvalue <= PLAUSIBLE_PVALUE or len(test.support) == k:
            is_small = k * self._table.row_count <= _MAX_SPLINE_ENTRIES
            needs_splines = is_small and test.pvalue > _MIN_SPLINE_PVALUE
            result = test_parametric(k, "best fits" if needs_splines else "first")
            result = self._add_nonlinear_part(replace(result, certified=False), test.pvalue)
            # With other features than the trees', it is likely to hold proxies of their effect.
            is_preferred = test.pvalue <= _USUAL_LEVEL or self._list_variables(
                result.support
            ) == list(test.support)
            if is_preferred and result.pvalue > min(test.pvalue, PLAUSIBLE_PVALUE):
                return result
            pvalue = max(pvalue, result.pvalue)
            if len(test.support) > k:
                return replace(self._build_result(test), support=result.support)
        result = replace(self._build_result(test), pvalue=pvalue)
        self._witnesses[frozenset(result.support.tolist())] = test
        return result

    def find_witness(self, support: Indices) -> BoostedWitness | None:
        """Describe the boosted null model of the columns ``support``, if it gave a result."""
        test = self._witnesses.get(frozenset(support.tolist()))
        if test is None:
            return None
        return BoostedWitness.from_test(
            test, self._search.list_unrejected_supports(len(test.support))
        )

    def _build_result(self, test: SupportTest) -> CountResult:
        """Return the result of a boosted null model."""
        design, parts = self._table.design, test.decisive.parts
        columns = design.get_variable_columns(np.array(test.support, np.intp))
        if len(columns) > len(test.support):
            columns = columns[find_independent_columns(design.read_columns(columns))]
        statistic = min(parts, key=lambda part: part.pvalue).statistic
        return CountResult(
            test.pvalue,
            statistic,
            columns,
            parts,
            nonlinear_terms=(BoostedTerm(),),
            decided_by_dependence=test.first_pvalue <= _USUAL_LEVEL < test.pvalue,
        )

    def _add_nonlinear_part(self, result: CountResult, floor: float = 0.0) -> CountResult:
        """Combine a parametric ``result`` with the test of nonlinear terms outside its support.

        That test is skipped where the p-value is below ``floor``, that of another null model.
        """
        outcome = self._table.problem.outcome
        # The residuals of censored times also depend on the features that predict the censoring.
        if outcome is not None and outcome.event is not None:
            return result
        result = replace(result, pvalue=min(result.pvalue / (1 - _NONLINEAR_WEIGHT), 1.0))
        # A saturated fit has no parts, and cannot be rejected.
        if result.pvalue < max(min(floor, PLAUSIBLE_PVALUE), NEGLIGIBLE_PVALUE) or not result.parts:
            return result
        # XXᵀ allows for dependence only in linear scores, and nonlinear ones remain inflated.
        if self._structures.has_background:
            return result
        test = self._search.test_support(self._list_variables(result.support))
        part = Part("nonlinear", test.decisive.parts[-1].statistic, min(test.nonlinear_pvalue, 1.0))
        result = replace(result, parts=(*result.parts, part))
        if (pvalue := part.pvalue / _NONLINEAR_WEIGHT) >= result.pvalue:
            return result
        return replace(result, pvalue=pvalue, statistic=part.statistic)

    def _list_variables(self, support: Indices) -> list[int]:
        return np.unique(self._table.design.variables[support]).tolist()

    def _build_structure(self, candidates: Candidates) -> ErrorStructure:
        design, clusters = candidates.problem.design, candidates.distribution.clusters
        if not isinstance(clusters, GroupClusters):
            blocks = infer_row_order(candidates.problem).ranks // _ROWS_PER_BLOCK
            clusters = GroupClusters(blocks) if design.is_transformed else Clusters(len(blocks))
        return ErrorStructure(design, clusters)
