"""A regression of y on a support by gradient boosting.

The trees only choose partitions of the rows. The response and every tested vector are then
residualised on the same partitions by backfitting, so the bias of a score is the product of two
approximation errors: that of y and that of the tested vector.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from howsparse._random import spawn_stream
from howsparse._types import Floats, Indices, Mask
from howsparse.methods.nonparametric._backfitting import Cells, Residualiser
from howsparse.methods.nonparametric._table import (
    Feature,
    FeatureTable,
    build_bounded_basis,
    concatenate_columns,
)
from howsparse.models import is_discrete, solve_least_squares

_LEARNING_RATE, _MAX_TREES, _EARLY_STOPPING_ROUNDS = 0.25, 64, 6
# The trees go on to this multiple of the number that predicts best, since bias breaks the level and
# variance only costs some power.
_UNDERSMOOTHING = 1.8
# Early stopping is premature where the noise is large. With few inputs, more trees overfit little.
_MIN_TREES_TIMES_INPUTS, _MIN_INPUT_COUNT = 72, 2
# More trees of a tested vector would absorb the effects of features that the support predicts well.
_MAX_ADDED_TREES, _ADDED_TREES_PER_GAIN = 18, 1.5
_GAIN_TREE_COUNT, _MAX_GAIN_ROWS = 16, 4000  # Enough to rank the strongest features.
_MAX_TARGET_Z = 4.0  # Targets are winsorised there, so that few splits are spent on outliers.
_LEAVES_PER_CUBE_ROOT, _MAX_LEAVES = 1.1, 64  # Of the number of rows, so that the bias vanishes.
_MIN_LEAF_ROWS = 10
_LINEAR_STEPS = (1.0, 1.0)  # Passes for the linear fit with categories. The trees correct the rest.
_MAX_IMPUTATION_BIAS = 0.5  # Of a score, in standard errors.
_FOLD_COUNT = 5  # One fold is held out for early stopping.


@dataclass(frozen=True, eq=False)
class TreeFit:
    """The fit of ``response`` on the variables ``support``, in the caller's units."""

    table: FeatureTable
    support: tuple[int, ...]
    response: Floats
    residual: Floats
    residualiser: Residualiser
    missing_scale: Floats
    """Row scales that limit the bias from missing values in the support."""
    df_ratio: float
    """The proportion of the error variance that remains in the residual."""

    @cached_property
    def fitted_basis(self) -> Floats:
        """Bounded functions of the fitted values."""
        return build_bounded_basis((self.response - self.residual)[:, None])


class BoostedTrees:
    """Trees that are boosted from the linear fit of ``response`` on the variables ``support``."""

    def __init__(self, table: FeatureTable, response: Floats, support: Sequence[int]) -> None:
        self.table, self.response, self.support = table, response, tuple(support)
        self._features = [*table.get_features(self.support), *table.covariates]
        self.linear_residual = _compute_linear_residual(table, self._features, response)
        self._scale = _compute_rms(table, self.linear_residual)
        inputs = self._build_inputs(self.linear_residual)
        self._cells = Cells.from_inputs(inputs)
        self._inputs = inputs[self._cells.rows]

    def fit(self) -> TreeFit:
        """Grow the trees, and fit the values of their leaves."""
        leaves = _predict_leaves(self._booster, self._inputs)
        return self._fit_leaves(self.support, self.linear_residual, self._cells, leaves)

    def fit_without(self, excluded: Sequence[int], df_ratio: float | None = None) -> TreeFit:
        """Refit the leaves with the variables ``excluded`` held constant, and grow no new trees."""
        support = tuple(variable for variable in self.support if variable not in excluded)
        features = [*self.table.get_features(support), *self.table.covariates]
        residual = _compute_linear_residual(self.table, features, self.response)
        inputs = self._build_inputs(residual, excluded)
        cells = Cells.from_inputs(inputs)
        leaves = _predict_leaves(self._booster, inputs[cells.rows])
        return self._fit_leaves(support, residual, cells, leaves, df_ratio)

    def add_trees(self, fit: TreeFit, target: Floats, unexplained: float) -> TreeFit:
        """Extend a result of `fit` by the leaves of trees of ``target``.

        ``unexplained`` is the proportion of the target's variance that ``fit`` has left.
        """
        import lightgbm

        # The bias of a score grows with the nonlinear part of y, and with the number of rows.
        gain = 1 - self.estimate_error_ratio()
        useful_count = gain * math.sqrt(self.table.row_count) * _ADDED_TREES_PER_GAIN
        useful_count = max(useful_count, _MAX_ADDED_TREES / max(len(self._features), 1))
        tree_count = 1 + int(min(useful_count, _MAX_ADDED_TREES * unexplained))
        dataset = self._build_dataset(target, np.ones(len(target), bool))
        booster = lightgbm.train(self._parameters, dataset, tree_count, keep_training_booster=True)
        leaves = _predict_leaves(booster, self._inputs)
        residualiser = fit.residualiser.add_partitions(leaves)
        residual, df_ratio = (
            residualiser.compute_residual(fit.residual),
            residualiser.estimate_df_ratio(),
        )
        return replace(fit, residual=residual, residualiser=residualiser, df_ratio=df_ratio)

    def compute_split_gains(self) -> Floats:
        """Return each member's total gain in trees of the response itself, with no linear fit."""
        import lightgbm

        is_used = np.arange(self.table.row_count) % -(-self.table.row_count // _MAX_GAIN_ROWS) == 0
        dataset = self._build_dataset(self.response - self.response.mean(), is_used)
        # The linear predictor would take the gain of the features.
        parameters = self._parameters | {
            "feature_contri": [0.0] + [1.0] * (self._inputs.shape[1] - 1)
        }
        booster = lightgbm.train(parameters, dataset, _GAIN_TREE_COUNT, keep_training_booster=True)
        return self._sum_gains(booster)

    def estimate_error_ratio(self) -> float:
        """Return the held-out squared error of the trees, relative to that of the linear fit."""
        is_held_out = self._is_held_out
        prediction = self._booster.predict(self._inputs, num_threads=1)[self._cells.codes]
        weights = self.table.design.row_scale[is_held_out] ** 2
        before = self.linear_residual[is_held_out]
        after = before - prediction[is_held_out] * self._scale
        return min(float(weights @ after**2 / (weights @ before**2 + 1e-300)), 1.0)

    @cached_property
    def _nonlinear_variances(self) -> dict[int, float]:
        """For each incomplete member, the variance that the trees explain through its splits."""
        if all(feature.missing_mask is None for feature in self._features):
            return {}
        gains = self._sum_gains(self._booster)
        explained = (1 - self.estimate_error_ratio()) * self._scale**2
        # An interaction is lost with either of its features, but each has only part of its gain.
        proportions = np.minimum(2 * gains / (gains.sum() + 1e-300), 1)
        return dict(zip(self.support, (explained * proportions).tolist(), strict=True))

    def _sum_gains(self, booster: Any) -> Floats:
        """Return the total gain of the splits on each member."""
        widths = [max(feature.columns.shape[1], 1) for feature in self._features]
        owners = np.repeat(np.arange(len(widths)), widths)
        gains = np.bincount(owners, booster.feature_importance("gain")[1:]).astype(float)
        return gains[: len(self.support)]

    @cached_property
    def _is_held_out(self) -> Mask:
        groups = self.table.problem.groups
        units = np.arange(self.table.row_count) if groups is None else groups
        return spawn_stream(0, 2).permutation(units.max() + 1)[units] % _FOLD_COUNT == 0

    def _fit_leaves(
        self,
        support: tuple[int, ...],
        linear_residual: Floats,
        cells: Cells,
        leaves: Indices,
        df_ratio: float | None = None,
    ) -> TreeFit:
        table = self.table
        features = [*table.get_features(support), *table.covariates]
        partitions = np.vstack([_stack_codes(table, features)[:, cells.rows], leaves])
        columns = _build_smooth_terms(table, features)
        residualiser = Residualiser(table.design, table.weights, columns, cells, partitions)
        # The first pass repeats the steps of the boosting, and the second removes its shrinkage.
        residual = residualiser.compute_residual(linear_residual, (_LEARNING_RATE, 1.0))
        variances = [self._nonlinear_variances.get(member, 0.0) for member in support]
        scale = _compute_missing_scale(table, features, self.response, residual, variances)
        if scale.min() < 1:
            weights = table.weights * scale**2
            residualiser = Residualiser(table.design, weights, columns, cells, partitions)
            residual = residualiser.compute_residual(residual)
        df_ratio = df_ratio or residualiser.estimate_df_ratio()
        return TreeFit(table, support, self.response, residual, residualiser, scale, df_ratio)

    def _build_inputs(self, linear_residual: Floats, excluded: Sequence[int] = ()) -> Floats:
        """The linear predictor is the first input, since trees approximate a link poorly."""
        predictor = (self.response - linear_residual - self.response.mean()) / self._scale
        # Rounding keeps the predictors of equal rows equal.
        columns: list[np.ndarray] = [np.round(predictor[:, None], 3)]
        for position, feature in enumerate(self._features):
            values = feature.columns if feature.codes is None else feature.codes[:, None]
            if feature.codes is None and feature.missing_mask is not None:
                # Below all observed values, one split separates the missing ones.
                values = np.where(feature.missing_mask[:, None], values.min() - 1, values)
            is_excluded = position < len(self.support) and self.support[position] in excluded
            columns.append(np.zeros_like(values) if is_excluded else values)
        return np.hstack(columns, dtype=np.float32)

    @cached_property
    def _booster(self) -> Any:
        import lightgbm

        training = self._build_dataset(self.linear_residual, ~self._is_held_out)
        booster = lightgbm.train(
            self._parameters | {"early_stopping_round": _EARLY_STOPPING_ROUNDS},
            training,
            _MAX_TREES,
            [self._build_dataset(self.linear_residual, self._is_held_out, training)],
            keep_training_booster=True,
        )
        minimum = _MIN_TREES_TIMES_INPUTS // max(len(self._features), _MIN_INPUT_COUNT)
        tree_count = min(max(round(_UNDERSMOOTHING * booster.best_iteration), minimum), _MAX_TREES)
        for _ in range(tree_count - booster.current_iteration()):
            booster.update()
        return booster

    @cached_property
    def _parameters(self) -> dict[str, Any]:
        leaf_count = _LEAVES_PER_CUBE_ROOT * self.table.row_count ** (1 / 3)
        return {
            "learning_rate": _LEARNING_RATE,
            "num_leaves": min(round(leaf_count), _MAX_LEAVES),
            # LightGBM counts cells, and the weight of a cell is its number of rows.
            "min_sum_hessian_in_leaf": _MIN_LEAF_ROWS,
            "min_data_in_leaf": 1,
            "min_data_in_bin": 1,
            # A split on a subset of the levels of a category would mostly fit noise.
            "max_cat_to_onehot": self.table.row_count,
            "feature_pre_filter": False,
            # One thread and one histogram layout make the trees reproducible.
            "num_threads": 1,
            "force_col_wise": True,
            "deterministic": True,
            "verbose": -1,
        }

    def _build_dataset(self, target: Floats, row_mask: Mask, reference: Any = None) -> Any:
        """Return the cell means of the standardised ``target``, on the rows ``row_mask``."""
        import lightgbm

        is_category = [False]
        for feature in self._features:
            is_category += [True] if feature.codes is not None else [False] * len(feature.columns.T)
        weights = self.table.weights * row_mask
        scale = _compute_rms(self.table, target)
        limits = _MAX_TARGET_Z / np.sqrt(np.minimum(self.table.weights, 1))
        totals = self._cells.sum_rows(weights)
        sums = self._cells.sum_rows(weights * np.clip(target / scale, -limits, limits))
        is_used = totals > 0
        return lightgbm.Dataset(
            self._inputs[is_used],
            sums[is_used] / totals[is_used],
            reference,
            totals[is_used],
            categorical_feature=np.flatnonzero(is_category).tolist(),
            params=self._parameters,
        )


def fit_index_models(table: FeatureTable, support: Sequence[int]) -> Iterator[TreeFit]:
    """Fit each response by its linear predictor, and a smooth link if it is discrete."""
    features = [*table.get_features(support), *table.covariates]
    residuals = [_compute_linear_residual(table, features, y) for y in table.responses]
    bases = [
        build_bounded_basis((y - residual)[:, None])
        for y, residual in zip(table.responses, residuals, strict=True)
    ]
    is_discrete_response = table.problem.outcome is not None or is_discrete(table.problem.raw_y)
    df_ratio = (table.problem.df - float(table.widths[list(support)].sum())) / table.row_count
    for response, residual, basis in zip(table.responses, residuals, bases, strict=True):
        # The probability of a class depends on the predictors of the other classes too.
        link = [*bases, *(basis[:, :1] * other for other in bases)]
        scale = _compute_missing_scale(table, features, response, residual)
        # A discrete response needs a link, but with one feature that is a nonlinear term.
        extra = link if is_discrete_response and len(features) > 1 else []
        residualiser = _build_linear_residualiser(table, features, table.weights * scale**2, extra)
        residual = residualiser.compute_residual(residual, _LINEAR_STEPS)
        yield TreeFit(table, tuple(support), response, residual, residualiser, scale, df_ratio)


def _compute_rms(table: FeatureTable, values: Floats) -> float:
    return math.sqrt(table.weights @ values**2 / len(values)) or 1.0


def _predict_leaves(booster: Any, inputs: Floats) -> Indices:
    """Return one row for each tree, with the leaf of each row of ``inputs``."""
    leaves = booster.predict(inputs, num_iteration=-1, pred_leaf=True, num_threads=1)
    return leaves.reshape(len(inputs), -1).T


def _stack_codes(table: FeatureTable, features: Sequence[Feature]) -> Indices:
    codes = [feature.codes for feature in features if feature.codes is not None]
    return np.array(codes, np.int32).reshape(-1, table.row_count)


def _build_linear_residualiser(
    table: FeatureTable, features: Sequence[Feature], weights: Floats, extra: Sequence[Floats] = ()
) -> Residualiser:
    columns = concatenate_columns(table.row_count, [*(own.columns for own in features), *extra])
    codes = _stack_codes(table, features)
    cells = Cells.from_inputs(codes.T)
    return Residualiser(table.design, weights, columns, cells, codes[:, cells.rows])


def _compute_linear_residual(
    table: FeatureTable, features: Sequence[Feature], response: Floats
) -> Floats:
    residualiser = _build_linear_residualiser(table, features, table.weights)
    return residualiser.compute_residual(response, _LINEAR_STEPS)


def _build_smooth_terms(table: FeatureTable, features: Sequence[Feature]) -> Floats:
    """Smooth terms remove the trends within leaves, which y and a tested vector would share."""
    numeric = [feature for feature in features if feature.codes is None]
    parts = [feature.columns for feature in numeric]
    parts += [feature.basis for feature in numeric if feature.basis.shape[1] > 1]
    return concatenate_columns(table.row_count, parts)


def _compute_missing_scale(
    table: FeatureTable,
    features: Sequence[Feature],
    response: Floats,
    residual: Floats,
    nonlinear_variances: Sequence[float] = (),
) -> Floats:
    """Downweight the rows on which a feature is missing, where its proxies explain its effect.

    A weight w on m such rows leaves a bias of w·m·d·ρ/√n standard errors, for an effect of d error
    standard deviations and a proxy of correlation ρ. For the ``nonlinear_variances`` of the first
    features, ρ is unknown and taken to be 1.
    """
    weights = np.ones(table.row_count)
    if all(feature.missing_mask is None for feature in features):
        return weights
    parts = [_build_smooth_terms(table, [feature]) for feature in features]
    coef = solve_least_squares(np.hstack(parts), response - response.mean())
    splits = np.cumsum([part.shape[1] for part in parts])[:-1]
    variances = [*nonlinear_variances, *[0.0] * (len(features) - len(nonlinear_variances))]
    for feature, part, slopes, variance in zip(
        features, parts, np.split(coef, splits), variances, strict=True
    ):
        if (is_missing := feature.missing_mask) is None or is_missing.all():
            continue
        squares = np.square(residual[is_missing])
        noise = float(np.square(residual[~is_missing]).mean()) + 1e-300
        # An effect that the additive fit misses still raises the variance on those rows.
        excess = squares.mean() - 2 * squares.std() / math.sqrt(len(squares)) - noise
        additive = np.var(part[~is_missing] @ slopes) * feature.proxy_correlation**2
        effect = math.sqrt((additive + max(variance, excess)) / noise)
        bias = len(squares) * effect / math.sqrt(table.row_count)
        weight = _MAX_IMPUTATION_BIAS / max(bias, _MAX_IMPUTATION_BIAS)
        weights[is_missing] = np.minimum(weights[is_missing], weight)
    return np.sqrt(weights)
