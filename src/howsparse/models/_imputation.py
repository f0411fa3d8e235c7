"""Regression imputation of missing values in the features of a support.

Mean imputation leaves part of a feature's effect in the residual, where correlated features explain
it and are counted. So the missing values of the support are predicted from the other features. The
prediction error adds to the noise, and those rows are downweighted in proportion to the effect.
Missing values outside the support cause no bias.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.data import Problem
from howsparse.models._base import (
    MeanFit,
    MeanModel,
    fit_terms,
    residualise_terms,
    solve_least_squares,
)
from howsparse.search import (
    Regression,
    SubsetSearch,
    find_largest,
    run_forward_selection,
)
from howsparse.solvers import best_subset

_MAX_NEGLIGIBLE_BIAS = (
    0.4  # Of a score, in standard errors. A smaller bias leaves the level intact.
)
# Later passes find the predictors that are useful only jointly with the first ones.
_PASS_COUNT, _PREDICTORS_PER_PASS = 3, 12
_ENTRY_Z2 = 6.0  # Lenient: an unnecessary predictor costs little, and an omitted one causes bias.
_ROWS_PER_PREDICTOR = 5  # With fewer, the prediction is mostly noise.
_MAX_NULL_Z = 3.5  # The largest z of a correlation that is not significant among many columns.
_CORRELATES_PER_FEATURE = 4  # Any of these closest correlates may be the true feature.
_MAX_SWAP_CANDIDATES = 12  # For weaker features, a proxy fits as well as the feature itself.
_MIN_GAIN_RATIO = 0.6  # A column with a smaller gain, relative to a member's, cannot replace it.


class _Imputation(NamedTuple):
    values: Floats
    error_variance: float
    max_z: float
    """The largest z-score of the prediction errors with any column, on the observed rows."""


class Imputer:
    """The raw columns of a problem, with regression imputation where mean imputation is biased."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.design = problem, problem.design
        self._imputations: dict[int, _Imputation] = {}
        self.correlates: dict[int, Indices] = {}

    def read_columns(self, index: Indices) -> Floats:
        """Read raw columns. Missing values that were not imputed by regression hold the mean."""
        values = self.design.read_raw_columns(index)
        for position, column in enumerate(index.tolist()):
            if column in self._imputations:
                values[:, position] = self._imputations[column].values
        return values

    def impute_influential(self, search: SubsetSearch, k: int) -> Indices:
        """Impute and return the columns whose missing values may bias the test of count k."""
        if not k or not self.design.missing_counts.any():
            return np.empty(0, np.intp)
        fit, working_set = search.fit(min(k, search.size)), search.working_set
        # The gain of each column in place of each member, extrapolated to no missing values.
        unique_parts = np.linalg.inv(fit.triangle).T
        unique_parts /= np.linalg.norm(unique_parts, axis=0)
        loadings, effects = working_set.correlate(fit.directions), fit.coordinates @ unique_parts
        overlaps = loadings @ unique_parts
        missing_rates = self.design.missing_counts[working_set.index] / len(fit.residual)
        norms = np.maximum(1 - np.square(loadings).sum(axis=1), 0)[:, None] + overlaps**2 + 1e-9
        gains = (working_set.correlate(fit.residual)[:, None] + effects * overlaps) ** 2 / norms
        gains = gains / (1 - missing_rates[:, None])
        gain_ratios = (gains / (effects**2 + 1e-300)).max(axis=1)
        # The bias is largest for a duplicate of the feature: its z-score times the missing rate.
        variance = search.rss[min(max(search.selected_size, k), search.size)] / self.problem.df
        z = np.sqrt(gains.max(axis=1) / variance)
        z[working_set.find_positions(fit.support)] = np.abs(fit.coef) / variance**0.5
        is_member = np.isin(working_set.index, fit.support)
        is_biased = missing_rates * z > _MAX_NEGLIGIBLE_BIAS
        candidates = np.flatnonzero(is_biased & ~is_member & (gain_ratios > _MIN_GAIN_RATIO))
        candidates = candidates[find_largest(gain_ratios[candidates], _MAX_SWAP_CANDIDATES)]
        index = working_set.index[np.r_[np.flatnonzero(is_biased & is_member), candidates]]
        self.impute_columns(index)
        return index

    def impute_columns(self, index: Indices) -> None:
        """Regress each incomplete column on a few others. Multi-column features are skipped."""
        design = self.design
        is_single = np.bincount(design.variables)[design.variables[index]] == 1
        index = index[is_single & (design.missing_counts[index] > 0)]
        index = np.setdiff1d(index, list(self._imputations)).astype(np.intp)
        if not len(index):
            return
        values, is_observed = design.read_raw_columns(index), ~design.get_missing_mask(index)
        errors, predictors = (values - values.mean(axis=0)) * is_observed, [index[:0]] * len(index)
        threshold = max(_MAX_NULL_Z, np.sqrt(2 * np.log(design.n_features)))
        for pass_index in range(_PASS_COUNT + 1):
            vectors = design.adjust(errors)
            z = np.abs(design.correlate(vectors / (np.linalg.norm(vectors, axis=0) + 1e-300)))
            z *= np.sqrt(design.n_samples)
            z[index, np.arange(len(index))] = 0
            active = np.flatnonzero(z.max(axis=0) > (threshold if pass_index else -1))
            for column, max_z in zip(index.tolist(), z.max(axis=0), strict=True):
                if column in self._imputations:
                    self._imputations[column] = self._imputations[column]._replace(max_z=max_z)
            if pass_index == _PASS_COUNT or not len(active):
                return
            for i in active.tolist():
                column, best = int(index[i]), find_largest(z[:, i], _PREDICTORS_PER_PASS)
                correlates = best[z[best, i] > threshold][:_CORRELATES_PER_FEATURE]
                self.correlates.setdefault(column, correlates)
                candidates = np.setdiff1d(np.r_[predictors[i], best], [column])
                fitted, kept = self._predict_column(values[:, i], is_observed[:, i], candidates)
                predictors[i] = candidates[kept]
                errors[:, i] = (values[:, i] - fitted) * is_observed[:, i]
                df = max(int(is_observed[:, i].sum()) - 2 * len(kept) - 1, 1)
                imputed = np.where(is_observed[:, i], values[:, i], fitted)
                variance = float(errors[:, i] @ errors[:, i] / df)
                self._imputations[column] = _Imputation(imputed, variance, threshold)

    def _predict_column(
        self, values: Floats, is_observed: Mask, candidates: Indices
    ) -> tuple[Floats, Indices]:
        """Run forward selection on the observed rows. Return the predictions and the steps."""
        row_count = int(is_observed.sum())
        fixed = self.design.raw_basis
        fixed = fixed if fixed.shape[1] * _ROWS_PER_PREDICTOR < row_count else fixed[:, :0]
        terms = np.column_stack([self.design.read_raw_columns(candidates), values])
        terms -= terms[is_observed].mean(axis=0)
        fixed = np.column_stack([np.ones(len(values)), fixed])
        terms -= fixed @ np.linalg.lstsq(fixed[is_observed], terms[is_observed], 1e-8)[0]
        observed = terms[is_observed]
        kept = run_forward_selection(
            observed.T @ observed, row_count, _ENTRY_Z2, row_count // _ROWS_PER_PREDICTOR
        )
        slopes = solve_least_squares(observed[:, kept], observed[:, -1])
        return values - terms[:, -1] + terms[:, kept] @ slopes, kept

    def compute_row_scale(
        self,
        support: Indices,
        slopes: Floats,
        precision: Floats | float,
        is_nonlinear: Mask | None = None,
    ) -> Floats:
        """Return row scales under which imputation biases no score by over half a standard error.

        ``precision`` is the reciprocal of the error variance, in the units of ``slopes``. A column
        with ``is_nonlinear`` counts as mean-imputed, since a function of a prediction is biased.
        """
        design, added_variance = self.design, np.zeros(self.design.n_samples)
        missing_mask, values = design.get_missing_mask(support), design.read_raw_columns(support)
        for variable in np.unique(design.variables[support][design.missing_counts[support] > 0]):
            is_column = design.variables[support] == variable
            is_missing, first = missing_mask[:, is_column].any(axis=1), int(is_column.argmax())
            observed_count = max(len(is_missing) - int(is_missing.sum()), 1)
            imputation = self._imputations.get(int(support[first]))
            if imputation is None or (is_nonlinear is not None and is_nonlinear[first]):
                effect = values[:, is_column] @ slopes[is_column]
                variance = np.var(effect) * len(is_missing) / observed_count
                z = np.sqrt(observed_count)
            else:
                variance = slopes[first] ** 2 * imputation.error_variance
                z = max(imputation.max_z, _MAX_NULL_Z)
            inflation = 1 + (z * is_missing.sum() / observed_count) ** 2
            added_variance += is_missing * variance * inflation
        return (1 + added_variance * precision * design.row_scale**2) ** -0.5

    def build_regression(self, problem: Problem, support: Indices) -> Regression:
        """Return the regression of ``problem``, weighted for the missing values of ``support``."""
        regression = Regression(problem.design, problem.y)
        if not self.design.missing_counts[support].any():
            return regression
        columns = residualise_terms(regression, self.read_columns(support))
        scale: Floats = np.ones(len(problem.y))
        # The second iteration estimates the error variance mostly from the complete rows.
        for _ in range(2):
            slopes = solve_least_squares(columns * scale[:, None], problem.y * scale)
            squares = (problem.y - columns @ slopes) ** 2
            precision = float(scale @ scale) / (float(scale**2 @ squares) + 1e-300)
            scale = self.compute_row_scale(support, slopes, precision)
        return Regression.from_row_scale(problem.design, problem.y, scale / scale.max())


class ImputedLinear(MeanModel):
    """The mean is linear in the complete features, some of whose values are missing."""

    name = "linear"

    def __init__(self, problem: Problem, imputer: Imputer) -> None:
        super().__init__(problem)
        self._imputer = imputer

    def fit(self, support: Indices) -> MeanFit:
        design = self.problem.design
        regression = self._imputer.build_regression(self.problem, support)
        owners = design.variables[support, None].tolist()
        fit = fit_terms(regression, support, self._imputer.read_columns(support), owners)
        return MeanFit(fit, is_unweighted=not design.missing_counts[support].any())

    def find_best_fits(self, k: int, search: SubsetSearch) -> Iterator[MeanFit]:
        if k > search.size or not len(influential := self._imputer.impute_influential(search, k)):
            return
        support = search.get_support(k)
        if np.isin(influential, support).any():
            yield self.fit(support)
        if len(support) == k:
            candidate = self._search_imputed_columns(support, influential, search)
            if set(candidate) != set(support):
                yield self.fit(candidate)

    def _search_imputed_columns(
        self, support: Indices, influential: Indices, search: SubsetSearch
    ) -> Indices:
        """A proxy with fewer missing values can outrank the true feature until both are imputed."""
        imputer, larger = self._imputer, search.get_support(min(len(support) + 2, search.size))
        correlates = [
            imputer.correlates.get(column, support[:0])
            for column in influential[:_MAX_SWAP_CANDIDATES]
        ]
        candidates = np.unique(np.concatenate([support, larger, influential, *correlates]))
        imputer.impute_columns(candidates)
        regression = imputer.build_regression(self.problem, support)
        columns = residualise_terms(regression, imputer.read_columns(candidates))
        y = regression.residualise_vectors(regression.y)
        return candidates[best_subset(columns, y, len(support)).support]
