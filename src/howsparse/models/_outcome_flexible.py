"""A likelihood model with nonlinear terms, and without proportional odds or hazards.

A term enters only on the evidence of a score test. Without any, the model equals the linear
predictor's, and is not tested a second time.
"""

from collections.abc import Iterator

import numpy as np

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Mask
from howsparse.covariance import ErrorModel
from howsparse.data import Problem
from howsparse.models._base import MeanFit, MeanModel, residualise_terms
from howsparse.models._imputation import Imputer
from howsparse.models._outcome_expansion import LINK, Expansion, TermSelector, list_feature_owners
from howsparse.models._outcome_model import LikelihoodModel, build_family
from howsparse.models._outcome_search import eliminate_variables
from howsparse.models._records import InteractionTerm, LinkTerm, SplineTerm
from howsparse.models._terms import (
    Terms,
)
from howsparse.search import (
    SubsetSearch,
    compute_ric_penalty,
    find_independent_columns,
    find_largest,
)

_MAX_QUADRATIC_CANDIDATES = 6  # Features that may act through their squares alone.
_MAX_SELECTED_SIZE = 16  # Further effects are too weak to be mistaken for nonlinearity.
_QUADRATIC_MARGIN = 6.0  # Above the RIC penalty. Some square exceeds it in 1% of linear fits.
_OVERSHOOT = 2  # Proxies of a nonlinear effect push about this many true features out.


class FlexibleModel(MeanModel):
    """Splines and products of the features, a link, and the family's own generalisation."""

    models_variance = True

    def __init__(self, base: LikelihoodModel) -> None:
        super().__init__(base.problem)
        self.name, self._base, self._fitter = f"flexible {base.name}", base, base.fitter
        self._selector = TermSelector(base.problem, base.fitter)
        self._selected_support: Indices | None = None
        self._quadratic_variables: Indices | None = None
        self._systems: dict[bytes, tuple[list[tuple[Floats, Floats]], Mask]] = {}

    def fit(self, support: Indices) -> MeanFit:
        support = np.sort(support)
        return self._build_fit(support, self._selector.expand_support(support)) or self._base.fit(
            support
        )

    def find_best_fits(self, k: int, search: SubsetSearch) -> Iterator[MeanFit]:
        if k > search.size:
            return
        support = self._base.search.find_supports(k, search)[0]
        expansion = self._selector.expand_support(support)
        if fit := self._build_fit(support, expansion):
            yield fit
        if k and (len(expansion.terms) or len(self._get_quadratic_variables(search))):
            alternative = self._search_nonlinear(k, support, search)
            if not np.array_equal(alternative, support):
                yield self.fit(alternative)

    def detect_nonlinearity(self, search: SubsetSearch) -> bool:
        """Whether the selected support needs nonlinear terms, or omits a significant square."""
        terms = self._selector.expand_support(self._select_support(search)).terms
        return bool(len(terms) or len(self._get_quadratic_variables(search)))

    def _select_support(self, search: SubsetSearch) -> Indices:
        """Return the largest support whose features each raise the likelihood by the RIC penalty.

        An omitted linear effect would make the likelihood model look nonlinear.
        """
        if self._selected_support is None:
            fitter = self._fitter
            support: Indices = np.empty(0, np.intp)
            penalty = compute_ric_penalty(fitter.design.n_features)
            for k in range(1, min(_MAX_SELECTED_SIZE, search.size) + 1):
                larger = self._base.search.find_supports(k, search)[0]
                if fitter.compute_aic(support) - fitter.compute_aic(larger) < penalty:
                    break
                support = larger
            self._selected_support = support
        return self._selected_support

    def _build_fit(self, support: Indices, expansion: Expansion) -> MeanFit | None:
        """Return None if the expansion and the generalisation both add nothing."""
        terms, residuals = expansion.terms, expansion.residuals
        records = [self._describe_term(owners) for owners in terms.owners]
        if general := self._fitter.family.generalise_fit(expansion.estimate):
            residuals = general.residuals
            records.append(general.term)
        if not records:
            return None
        owners = list_feature_owners(terms)
        unique = tuple(dict.fromkeys(records))
        return self._base.build_fit(support, residuals, unique, terms.values.T, owners)

    def _describe_term(self, owners: tuple[int, ...]) -> Record:
        if owners == (LINK,):
            return LinkTerm()
        labels = tuple(self.problem.variable_labels[own] if own >= 0 else None for own in owners)
        return SplineTerm(labels[0]) if len(labels) == 1 else InteractionTerm(labels)

    def _get_quadratic_variables(self, search: SubsetSearch) -> Indices:
        """Return the variables whose squares are significant beside the selected linear terms."""
        if self._quadratic_variables is not None:
            return self._quadratic_variables
        fitter, design = self._fitter, self._fitter.design
        support = self._select_support(search)
        residuals = fitter.family.compute_residuals(fitter.fit_support(support))
        scores = np.column_stack([residual.scores for residual in residuals])
        scores /= np.linalg.norm(scores, axis=0) + 1e-300
        blocks = design.map_blocks(lambda block, _: block.correlate_squares(scores))
        sizes = np.abs(np.concatenate(list(blocks))).max(axis=1)
        linear = self._selector.read_linear_terms(find_largest(sizes, _MAX_QUADRATIC_CANDIDATES))
        squares = Terms(linear.values**2, linear.owners)
        z2 = np.max([self._selector.score_terms(support, r, squares) for r in residuals], axis=0)
        penalty = compute_ric_penalty(design.n_features * len(residuals))
        is_significant = z2 > penalty + _QUADRATIC_MARGIN
        self._quadratic_variables = np.array(linear.owners, np.intp)[is_significant, 0]
        return self._quadratic_variables

    def _search_nonlinear(self, k: int, support: Indices, search: SubsetSearch) -> Indices:
        """Expand a larger support, and eliminate variables with all their terms down to k."""
        design = self._fitter.design
        larger = self._base.search.find_supports(min(k + _OVERSHOOT, search.size), search)[0]
        variables = np.union1d(
            design.variables[np.r_[support, larger]], self._get_quadratic_variables(search)
        )
        columns = np.sort(design.get_variable_columns(variables))
        columns = columns[find_independent_columns(design.read_columns(columns))]
        # Successive counts often share the larger support, so the latest expansion is kept.
        if (key := columns.tobytes()) not in self._systems:
            self._systems = {key: self._build_systems(columns, variables)}
        kept = variables[eliminate_variables(*self._systems[key], k)]
        return columns[np.isin(design.variables[columns], kept)]

    def _build_systems(
        self, columns: Indices, variables: Indices
    ) -> tuple[list[tuple[Floats, Floats]], Mask]:
        """Return the normal equations of each working response, and each variable's terms."""
        # A link would substitute for the features that it is a function of.
        expansion = self._selector.expand_support(columns, with_link=False)
        terms = Terms.concatenate([self._selector.read_linear_terms(columns), expansion.terms])
        systems: list[tuple[Floats, Floats]] = []
        for residual in expansion.residuals:
            regression = self._fitter.build_working_regression(residual)
            values = residualise_terms(regression, terms.values.T)
            values /= np.linalg.norm(values, axis=0) + 1e-300
            response = regression.residualise_vectors(regression.y) * residual.weights.max() ** 0.5
            systems.append((values.T @ values, values.T @ response[:, None]))
        return systems, np.array([[j in own for own in terms.owners] for j in variables.tolist()])


def build_outcome_models(
    problem: Problem, error_model: ErrorModel, imputer: Imputer, is_declared: bool
) -> list[MeanModel]:
    """Return the likelihood model of the problem's outcome, and by default its flexible version."""
    assert problem.outcome is not None
    family = build_family(problem.outcome, imputer.design, is_declared)
    if error_model.is_gaussian:
        raise InputError(
            f"y follows a {family.name} model, which has no Gaussian errors. Omit noise and sigma."
        )
    if family.has_own_intercept and not problem.summary.fit_intercept:
        raise InputError(
            f"fit_intercept=False does not apply to a {family.name} model, whose baseline is "
            "always estimated. Omit it."
        )
    base = LikelihoodModel(problem, imputer, family)
    return [base] if is_declared else [base, FlexibleModel(base)]
