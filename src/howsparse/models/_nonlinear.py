"""A mean with spline terms, interactions and a spline link.

Terms enter by forward selection, and only if a score test on the residual is significant. Otherwise
the null model is the linear one, and no power is lost.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from howsparse._records import Record
from howsparse._types import Floats, Indices, Mask
from howsparse.data import Problem
from howsparse.models._base import (
    MeanFit,
    MeanModel,
    fit_terms,
    residualise_terms,
    solve_least_squares,
)
from howsparse.models._imputation import Imputer
from howsparse.models._link import fit_link
from howsparse.models._nonlinear_search import SplineSearch
from howsparse.models._records import ExactFit, InteractionTerm, LinkTerm, SplineTerm
from howsparse.models._terms import (
    Terms,
    build_linear_terms,
    build_spline_terms,
    select_interaction_terms,
)
from howsparse.search import (
    Regression,
    SubsetSearch,
    SupportFit,
    find_largest,
    run_forward_selection,
)
from howsparse.storage import split_dense_columns

# The first term needs the z² that the largest of 16 reaches in 4% of linear data sets, and more
# among more terms. Weaker nonlinearity biases no score by much. Later terms have a lower threshold.
_FIRST_TERM_Z2, _REFERENCE_TERM_COUNT, _LATER_TERM_Z2 = 9.0, 16, 4.0
_LENIENT_TERM_COUNT, _MAX_TERMS = 10, 40  # Beyond the first number, the first threshold applies.
_ROWS_PER_TERM = 4  # Leaves three quarters of the degrees of freedom for the test.
_MAX_SCREENED_FEATURES = 64  # The nonlinearity of weaker features is too small to bias a score.
_MAX_SPLINE_FEATURES = 8  # The features with the largest scores get the full set of knots.
_MAX_INTERACTIONS = 24  # Those with the largest marginal scores are fitted exactly.
# Covariates may have nonlinear terms too. Many of them would raise the threshold for the features.
_MAX_BASIS_COVARIATES, _MAX_NUMERIC_COVARIATES = 7, 16
_EXACT_RSS = 1e-13  # Relative to the variance of y: the rounding error of float32.
_MIN_DF = 12  # With fewer, a nonlinear term cannot be distinguished from noise.


@dataclass(frozen=True, eq=False)
class _IndexModel:
    """y ≈ link(Σ terms), on weighted rows."""

    regression: Regression
    terms: Terms
    spline: Floats | None = None
    """A basis of the link at each row's index, and the link's derivatives by the covariates."""
    slope: Floats | float = 1.0

    def build_raw_terms(self) -> tuple[Floats, list[list[int]]]:
        """Return the Jacobian of the mean, and the features on which each column depends."""
        values = self.terms.values * self.slope
        values = values if self.spline is None else np.vstack([values, self.spline])
        owners = [[feature for feature in term if feature >= 0] for term in self.terms.owners]
        return values.T, owners + [[]] * (len(values) - len(owners))


class SplineModel(MeanModel):
    """The mean is a link function of a sum of spline and interaction terms."""

    name = "spline"

    def __init__(self, problem: Problem, imputer: Imputer) -> None:
        super().__init__(problem)
        self._imputer, self.search = imputer, SplineSearch(problem, imputer)
        # Covariates have negative indices, which sets them apart from the features.
        covariates = read_covariate_columns(imputer.problem)
        self._covariates = build_linear_terms(covariates, range(-covariates.shape[1], 0))

    def find_best_fits(self, k: int, search: SubsetSearch) -> Iterator[MeanFit]:
        if k > search.size or self.problem.df - len(support := search.get_support(k)) < _MIN_DF:
            return
        self._imputer.impute_influential(search, k)
        is_complete = not self.problem.design.missing_counts[support].any()
        result = self.fit(support, search.fit(k) if is_complete else None)
        if result.nonlinear_terms:
            yield result
        has_link = any(isinstance(term, LinkTerm) for term in result.nonlinear_terms)
        for candidate in self.search.find_supports(k, search, has_link):
            if set(candidate) != set(support) and (result := self.fit(candidate)).nonlinear_terms:
                yield result

    def fit(self, support: Indices, linear_fit: SupportFit | None = None) -> MeanFit:
        """``linear_fit`` is the fit without nonlinear terms, if the caller has computed it."""
        variables, imputer = self.problem.design.variables[support], self._imputer
        linear_terms = build_linear_terms(imputer.read_columns(support), variables.tolist())
        model = _IndexModel(imputer.build_regression(self.problem, support), linear_terms)
        is_complete = not imputer.design.missing_counts[support].any()
        linear_fit = linear_fit or _fit_index_model(model, support)
        is_exact = linear_fit.rss <= _EXACT_RSS * (self.problem.y @ self.problem.y)
        if is_exact or not (models := self._select_models(model, linear_fit)):
            return MeanFit(linear_fit, is_unweighted=is_complete)
        fit, model = min(
            ((_fit_index_model(model, support), model) for model in models),
            key=lambda pair: self._compute_penalised_deviance(pair[0]),
        )
        if not is_complete:
            owners = model.terms.owners[len(linear_terms) :]
            is_nonlinear = np.isin(variables, [feature for term in owners for feature in term])
            fit = self._downweight_missing(model, fit, is_nonlinear | (model.spline is not None))
        terms = self._list_nonlinear_terms(model, len(linear_terms))
        is_exact = fit.rss <= _EXACT_RSS * (fit.coordinates @ fit.coordinates)
        saturation = ExactFit(len(support), terms) if is_exact else None
        return MeanFit(fit, terms, saturation, is_complete, raw_terms=model.build_raw_terms())

    def _select_models(self, model: _IndexModel, linear_fit: SupportFit) -> list[_IndexModel]:
        """Return a model without a link and one with a link, each only if it is significant."""
        linear_terms = model.terms
        if _MAX_SCREENED_FEATURES < len(linear_terms) == len(linear_fit.coef):
            strongest = find_largest(np.abs(linear_fit.coef), _MAX_SCREENED_FEATURES)
            linear_terms = linear_terms[strongest]
        additive = self._add_nonlinear_terms(model, linear_fit, linear_terms)
        models = [additive] if additive else []
        # With a single feature, a link is one more spline in that feature.
        if len(linear_terms) + len(self._covariates) < 2:
            return models
        if linked := self._add_link(model, linear_fit, additive):
            linked_fit = _fit_index_model(linked, linear_fit.support)
            extended = self._add_nonlinear_terms(linked, linked_fit, linear_terms) or linked
            has_terms = len(extended.terms) > len(model.terms)
            models.append(self._refit_link(extended) if has_terms else extended)
        return models

    def _compute_penalised_deviance(self, fit: SupportFit) -> float:
        return self.problem.df * math.log(fit.rss + 1e-300) + _LATER_TERM_Z2 * len(fit.triangle)

    def _add_nonlinear_terms(
        self, model: _IndexModel, fit: SupportFit, linear_terms: Terms
    ) -> _IndexModel | None:
        """Add the significant spline and interaction terms. Return None if there are none."""
        linear_terms = Terms.concatenate([linear_terms, self._covariates])
        residual = fit.regression.apply_scale(fit.residual) * model.slope
        interactions = select_interaction_terms(residual, _MAX_INTERACTIONS, linear_terms)
        coarse = Terms.concatenate([build_spline_terms(linear_terms, True), interactions])
        z2 = self._compute_z2(fit, coarse.values * model.slope)
        term_count = len(coarse) + max(math.comb(len(linear_terms), 2) - _MAX_INTERACTIONS, 0)
        threshold = _FIRST_TERM_Z2 + 2 * math.log(max(term_count / _REFERENCE_TERM_COUNT, 1))
        if z2.max(initial=0) <= threshold:
            return None
        later_threshold = threshold - _FIRST_TERM_Z2 + _LATER_TERM_Z2
        screened = coarse[find_largest(z2, int(np.sum(z2 > later_threshold)))]
        features = list(dict.fromkeys(feature for term in screened.owners for feature in term))
        is_leading = [term[0] in features[:_MAX_SPLINE_FEATURES] for term in linear_terms.owners]
        leading = linear_terms[np.flatnonzero(is_leading)]
        candidates = Terms.concatenate([screened, build_spline_terms(leading, False)])
        model, selected = self._select_terms(model, fit, candidates, threshold, later_threshold)
        # A selected term may itself interact with a further feature.
        fit = _fit_index_model(model, fit.support)
        residual = fit.regression.apply_scale(fit.residual) * model.slope
        factors = Terms.concatenate([selected, build_spline_terms(leading, True)])
        candidates = select_interaction_terms(residual, _MAX_INTERACTIONS, factors, linear_terms)
        return self._select_terms(model, fit, candidates, threshold + _LATER_TERM_Z2, threshold)[0]

    def _compute_z2(self, fit: SupportFit, values: Floats) -> Floats:
        """Return the squared t statistic of each row of ``values``, added to ``fit`` alone."""
        squared_norms, partial_norms, squares = np.empty((3, len(values)))
        for batch in split_dense_columns(values.shape[1], len(values)):
            columns = residualise_terms(fit.regression, values[batch].T)
            squared_norms[batch] = np.einsum("ij,ij->j", columns, columns)
            squares[batch] = (fit.residual @ columns) ** 2
            partial_norms[batch] = squared_norms[batch] - np.square(fit.basis.T @ columns).sum(0)
        gains = squares / np.maximum(partial_norms, 1e-8 * squared_norms + 1e-300)
        df = self.problem.df - len(fit.triangle)
        return gains * df / np.maximum(fit.rss - gains, _EXACT_RSS * fit.rss + 1e-300)

    def _select_terms(
        self,
        model: _IndexModel,
        fit: SupportFit,
        candidates: Terms,
        first_threshold: float,
        later_threshold: float,
    ) -> tuple[_IndexModel, Terms]:
        """Run forward selection on ``candidates``. Return the new model and the selected terms."""
        df = self.problem.df - len(fit.triangle)
        steps = np.arange(min(_MAX_TERMS, df // _ROWS_PER_TERM))
        is_lenient = (steps > 0) & (steps < _LENIENT_TERM_COUNT)
        thresholds = np.where(is_lenient, later_threshold, first_threshold)
        columns = residualise_terms(fit.regression, (candidates.values * model.slope).T)
        data = np.column_stack([fit.project(columns), fit.residual])
        data[:, :-1] *= np.square(data[:, :-1]).sum(axis=0) > 1e-8 * np.square(columns).sum(axis=0)
        selected = candidates[run_forward_selection(data.T @ data, df, thresholds, len(steps))]
        return replace(model, terms=Terms.concatenate([model.terms, selected])), selected

    def _compute_index(self, model: _IndexModel) -> Floats:
        """Return the fitted sum of the terms and the covariates, in the units of y."""
        regression, design = model.regression, self._imputer.design
        slopes = solve_least_squares(
            residualise_terms(regression, model.terms.values.T),
            regression.residualise_vectors(regression.y),
        )
        partial_residual = self.problem.raw_y - slopes @ model.terms.values
        return self.problem.raw_y - design.adjust(partial_residual) / design.row_scale

    def _add_link(
        self, model: _IndexModel, fit: SupportFit, additive: _IndexModel | None
    ) -> _IndexModel | None:
        """Add a link to the first of the two models whose RESET test is significant."""
        if self._is_reset_significant(model, fit):
            return self._refit_link(model)
        if additive and self._is_reset_significant(
            additive, _fit_index_model(additive, fit.support)
        ):
            return self._refit_link(additive)
        return None

    def _is_reset_significant(self, model: _IndexModel, fit: SupportFit) -> bool:
        """Whether the residual correlates with nonlinear functions of the fitted values."""
        index = build_linear_terms(self._compute_index(model)[:, None], [0])
        values = np.vstack([build_spline_terms(index, True).values, index.values**3])
        return bool(self._compute_z2(fit, values).max() > _FIRST_TERM_Z2)

    def _refit_link(self, model: _IndexModel) -> _IndexModel:
        terms = np.vstack([model.terms.values, self._covariates.values])
        index = self._compute_index(model) if model.spline is None else model.spline[0]
        spline, slope = fit_link(model.regression, terms, index)
        spline = np.vstack([spline, self._covariates.values * slope])
        return replace(model, spline=spline, slope=slope)

    def _downweight_missing(
        self, model: _IndexModel, fit: SupportFit, is_nonlinear: Mask
    ) -> SupportFit:
        """Refit with lower weights, since a slope understates the size of a nonlinear effect."""
        support, design = fit.support, self._imputer.design
        scales = design.read_raw_columns(support).std(axis=0)
        columns = residualise_terms(
            Regression(self.problem.design, self.problem.y), self._imputer.read_columns(support)
        )
        slopes = np.abs(solve_least_squares(columns, self.problem.y))
        explained_variance = fit.coordinates @ fit.coordinates / np.sum(design.row_scale**2)
        mean_effect = np.sqrt(explained_variance / len(support))
        slopes = np.where(is_nonlinear, np.maximum(slopes, mean_effect / scales), 0)
        precision = len(fit.residual) / fit.rss
        scale = self._imputer.compute_row_scale(support, slopes, precision, is_nonlinear)
        regression = Regression.from_row_scale(
            model.regression.design, model.regression.y, model.regression.apply_scale(scale)
        )
        return _fit_index_model(replace(model, regression=regression), support)

    def _list_nonlinear_terms(self, model: _IndexModel, linear_count: int) -> tuple[Record, ...]:
        labels = self.problem.variable_labels
        records: list[Record] = [] if model.spline is None else [LinkTerm()]
        for features in model.terms.owners[linear_count:]:
            names = tuple(labels[feature] if feature >= 0 else None for feature in features)
            records.append(SplineTerm(names[0]) if len(names) == 1 else InteractionTerm(names))
        return tuple(dict.fromkeys(records))


def _fit_index_model(model: _IndexModel, support: Indices) -> SupportFit:
    return fit_terms(model.regression, support, *model.build_raw_terms())


def read_covariate_columns(problem: Problem) -> Floats:
    """Return the covariates that may act nonlinearly: the numeric ones, or all if they are few."""
    numeric = [values for values in problem.numeric_covariates if np.isfinite(values).all()]
    columns = problem.design.raw_basis
    if not len(numeric) + 1 < columns.shape[1] <= _MAX_BASIS_COVARIATES:
        columns = np.column_stack([columns[:, :0], *numeric[:_MAX_NUMERIC_COVARIATES]])
    return columns[:, np.ptp(columns, axis=0) > 1e-9 * np.abs(columns).max(axis=0, initial=0)]
