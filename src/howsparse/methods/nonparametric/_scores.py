"""Score tests of the features outside a tree fit, with sandwich variances."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance.bootstrap import Clusters
from howsparse.design import Design
from howsparse.methods.nonparametric._table import MIN_ROW_COUNT, FeatureTable, concatenate_columns
from howsparse.methods.nonparametric._trees import TreeFit
from howsparse.search import find_largest, scale_rows

MAX_VECTOR_ENTRIES = 16_000_000
"""Rows times tested vectors: 64 MB for each copy."""
_BATCH_ENTRIES = 2_000_000  # A row transform makes several float64 copies of its input.
_MIN_VECTOR_COUNT, _MAX_VECTOR_COUNT = 32, 384
# Only the products and grids with the largest marginal scores are residualised.
_SCREENED_PRODUCT_COUNT, _PRODUCTS_PER_VARIABLE, _SCREENED_GRID_COUNT = 16, 4, 2
_MIN_PRODUCT_ROWS = (
    20.0  # The effective number of rows from which a product's score is near normal.
)
# Below this proportion of its variance, what is left of a vector is mostly approximation error.
_MIN_UNEXPLAINED_RATIO = 0.003
_EXACT_RESIDUAL_RATIO = 1e-10  # Of the variance of y. A smaller residual is rounding error.
FITTED, COVARIATE, CONSTANT = -1, -2, -3
"""In place of a variable: the owners of the factors of a product that are not features."""

type Pair = tuple[int, int]


class ErrorStructure(NamedTuple):
    """A design whose row transform decorrelates the errors, apart from those within a cluster."""

    design: Design
    clusters: Clusters


class Scores(NamedTuple):
    """Statistics that are standard normal under the null hypothesis."""

    z: Floats
    correlation: Floats
    """The sandwich estimate. The diagonal is 0 for a vector that is not tested."""

    def split_columns(self, *widths: int) -> list[Scores]:
        """Return the scores of consecutive sets of vectors of ``widths``, and of the rest."""
        parts = np.split(np.arange(len(self.z)), np.cumsum(widths))
        return [Scores(self.z[index], self.correlation[np.ix_(index, index)]) for index in parts]

    def compute_joint_pvalue(self, index: Indices) -> float:
        """Test Σz² over ``index``, by the χ² approximation that matches three cumulants."""
        from scipy.special import chdtrc

        statistic = float(np.square(self.z[index]).sum())
        if len(index) < 2 or not statistic:
            return float(chdtrc(1, statistic))
        correlation = self.correlation[np.ix_(index, index)]
        square = correlation @ correlation
        first, second, third = np.trace(correlation), np.trace(square), np.sum(square * correlation)
        df = second**3 / third**2
        return float(chdtrc(df, max(df + (statistic - first) * second / third, 0)))


def residualise_vectors(fit: TreeFit, vectors: Floats) -> Floats:
    """Residualise the columns of ``vectors``. Those that the fit nearly spans become zero."""
    residualised = fit.residualiser.residualise(vectors)
    squares = np.einsum("ij,ij->j", residualised, residualised)
    residualised *= squares > _MIN_UNEXPLAINED_RATIO * len(vectors) * vectors.var(axis=0) + 1e-9
    return residualised


def compute_scores(fit: TreeFit, structure: ErrorStructure, vectors: Floats) -> Scores:
    """Studentise the inner products of the residual with the residualised ``vectors``."""
    from scipy.special import ndtri, stdtr

    design, clusters = structure
    if fit.residual.var() <= _EXACT_RESIDUAL_RATIO * fit.response.var() or not vectors.size:
        return Scores(np.zeros(vectors.shape[1]), np.zeros((vectors.shape[1],) * 2))
    residual = design.adjust(fit.residual * fit.missing_scale / np.linalg.norm(fit.residual))
    column, batches, pooled = residual[:, None].astype(np.float32), [], np.empty(vectors.shape[1])
    step = max(_BATCH_ENTRIES // len(vectors), 1)
    for start in range(0, vectors.shape[1], step):
        batch = scale_rows(fit.missing_scale, vectors[:, start : start + step])
        if design.is_transformed:
            batch = design.adjust(batch).astype(np.float32)
        else:
            batch = scale_rows(design.row_scale / design.row_scale.max(), batch)
        batches.append(clusters.sum_clusters(batch * column).astype(np.float32, copy=False))
        pooled[start : start + step] = np.einsum("ij,ij->j", batch, batch) * np.mean(residual**2)
    contributions = np.hstack(batches)
    sums = contributions.sum(axis=0, dtype=float)
    robust = np.einsum("ij,ij->j", contributions, contributions).astype(float)
    count = len(contributions)
    # The pooled variance is a lower limit, since skewed errors make the robust one too small.
    variances = (np.maximum(robust, pooled) - sums**2 / count) * count / (count - 1)
    t = sums / np.sqrt(np.maximum(variances, 1e-30) / max(fit.df_ratio, 1e-3))
    tails = stdtr(count - 1, -np.abs(t))
    z = np.sign(t) * np.where(tails > 1e-300, -ndtri(np.maximum(tails, 1e-300)), np.abs(t))
    contributions /= (np.sqrt(robust) + 1e-30).astype(np.float32)
    return Scores(z, (contributions.T @ contributions).astype(float))


def get_vector_limit(row_count: int) -> int:
    """Return the number of vectors of ``row_count`` entries that one test may hold."""
    return int(np.clip(MAX_VECTOR_ENTRIES // row_count, _MIN_VECTOR_COUNT, _MAX_VECTOR_COUNT))


@dataclass(frozen=True, eq=False)
class TermBlocks[Key]:
    """Terms of several variables. Those of one variable, or of one pair, are tested jointly."""

    vectors: Floats
    positions: dict[Key, Indices]
    """For each block that has terms, their columns in ``vectors``."""

    @classmethod
    def from_blocks(cls, row_count: int, blocks: Mapping[Key, Floats]) -> Self:
        """Concatenate the terms of ``blocks``."""
        stops = np.cumsum([block.shape[1] for block in blocks.values()], dtype=int)
        positions = {
            variable: np.arange(stop - block.shape[1], stop)
            for (variable, block), stop in zip(blocks.items(), stops, strict=True)
            if block.shape[1]
        }
        return cls(concatenate_columns(row_count, blocks.values()), positions)

    def compute_pvalues(self, scores: Scores) -> dict[Key, float]:
        """Return each block's p-value, from the ``scores`` of all vectors."""
        return {
            variable: scores.compute_joint_pvalue(index)
            for variable, index in self.positions.items()
        }


def select_linear_terms(fit: TreeFit) -> tuple[TermBlocks[int], bool]:
    """Return the linear terms outside the support, and whether they are those of all variables.

    If there are too many, those with the largest marginal scores are taken.
    """
    table, limit = fit.table, get_vector_limit(fit.table.row_count)
    outside = variables = np.setdiff1d(np.arange(len(table.widths)), fit.support)
    if table.widths[outside].sum() > limit:
        ranked = table.rank_variables(fit.residual * fit.missing_scale**2)
        ranked = ranked[np.isin(ranked, outside)]
        widths = np.minimum(table.widths[ranked], limit // 4)
        variables = ranked[: 1 + np.searchsorted(np.cumsum(widths), limit)]
    features = zip(variables.tolist(), table.get_features(variables.tolist()), strict=True)
    blocks = {variable: feature.linear_terms for variable, feature in features}
    return TermBlocks.from_blocks(table.row_count, blocks), len(variables) == len(outside)


def build_binned_terms(table: FeatureTable, variables: Sequence[int]) -> TermBlocks[int]:
    """Return the indicators of the quantile bins of the numeric ``variables``."""
    features = zip(variables, table.get_features(variables), strict=True)
    return TermBlocks.from_blocks(table.row_count, {key: feature.bins for key, feature in features})


@dataclass(frozen=True, eq=False)
class ProductTerms:
    """The products of two basis functions that correlate most with the residual of a fit."""

    vectors: Floats
    owners: Indices
    """Of shape (len(vectors.T), 2): the variable of each factor."""
    candidate_count: int
    """The number of products that were screened, which a correction for multiplicity needs."""


def screen_products(
    fit: TreeFit,
    tested: Sequence[int],
    modifiers: Sequence[int],
) -> ProductTerms:
    """Multiply the bases of the variables ``tested`` by each other, and by those of ``modifiers``.

    A constant, the fitted values and the covariates are modifiers too. The products within one
    variable give its nonlinear main effect, up to degree 4.
    """
    table = fit.table
    bases = [feature.basis for feature in table.get_features([*tested, *modifiers])]
    bases += [np.ones((table.row_count, 1), np.float32), fit.fitted_basis]
    bases += [feature.basis for feature in table.covariates]
    labels = [*tested, *modifiers, CONSTANT, FITTED, *[COVARIATE] * len(table.covariates)]
    owners = np.repeat(labels, [basis.shape[1] for basis in bases])
    factors = np.hstack(bases)
    width = sum(basis.shape[1] for basis in bases[: len(tested)])
    column = _standardise_residual(fit)
    squares = np.square(factors)
    sums = (factors[:, :width] * column).T @ factors
    # The mean of the robust and the pooled variance takes one product, and suffices for a ranking.
    variances = (squares[:, :width] * (np.square(column) + 1)).T @ squares
    z2 = np.triu(sums**2 / (variances + 1e-12))
    count = min(_PRODUCTS_PER_VARIABLE * len(tested), _SCREENED_PRODUCT_COUNT)
    left, right = np.unravel_index(find_largest(z2.ravel(), count), z2.shape)
    products = factors[:, left] * factors[:, right]
    squares = np.square(products - products.mean(axis=0))
    row_counts = squares.sum(axis=0) ** 2 / (np.einsum("ij,ij->j", squares, squares) + 1e-30)
    is_kept = (row_counts >= _MIN_PRODUCT_ROWS) & (z2[left, right] > 0)
    return ProductTerms(
        products[:, is_kept],
        np.column_stack([owners[left], owners[right]])[is_kept],
        width * len(owners) - width * (width - 1) // 2,
    )


class GridStatistics(NamedTuple):
    """The marginal χ² of a residual on two-way grids. Row i has the pairs of the i-th variable."""

    labels: list[int]
    bins: list[Floats]
    chi2: Floats
    df: Floats

    @classmethod
    def compute(cls, fit: TreeFit, tested: Sequence[int], modifiers: Sequence[int]) -> Self:
        """Pair each of ``tested`` with each of ``tested``, ``modifiers`` and the covariates."""
        table = fit.table
        features = [*table.get_features([*tested, *modifiers]), *table.covariates]
        bins = [feature.coarse_bins for feature in features]
        widths = [own.shape[1] for own in bins]
        indicators, width = concatenate_columns(table.row_count, bins), sum(widths[: len(tested)])
        column = _standardise_residual(fit)
        sums = (indicators[:, :width] * column).T @ indicators
        variances = (indicators[:, :width] * (np.square(column) + 1) / 2).T @ indicators
        membership = np.repeat(np.eye(len(bins)), widths, axis=0)
        chi2, df = (
            membership[:width, : len(tested)].T @ values @ membership
            for values in (sums**2 / (variances + 1e-12), variances > 0)
        )
        return cls([*tested, *modifiers, *[COVARIATE] * len(table.covariates)], bins, chi2, df)

    @property
    def pair_count(self) -> int:
        """The number of distinct pairs."""
        return self.chi2.size - len(self.chi2) * (len(self.chi2) + 1) // 2

    def find_best_pairs(self, values: Floats, count: int) -> list[tuple[int, int]]:
        """Return the positions of the distinct pairs with the largest ``values``."""
        left, right = np.triu_indices(len(values), 1, len(self.labels))
        return [(left[i], right[i]) for i in find_largest(values[left, right], count)]

    def build_cells(self, pairs: Sequence[tuple[int, int]], row_count: int) -> TermBlocks[Pair]:
        """Return the indicators of the cells of each of ``pairs`` of positions."""
        blocks = {}
        for left, right in pairs:
            cells = (self.bins[left][:, :, None] * self.bins[right][:, None]).reshape(row_count, -1)
            is_frequent = cells.sum(axis=0) >= MIN_ROW_COUNT
            blocks[self.labels[left], self.labels[right]] = cells[:, is_frequent]
        return TermBlocks.from_blocks(row_count, blocks)


def screen_grids(
    fit: TreeFit, tested: Sequence[int], modifiers: Sequence[int]
) -> tuple[TermBlocks[Pair], int]:
    """Return the cells of the best two-way grids, and the number of pairs that were screened."""
    grids = GridStatistics.compute(fit, tested, modifiers)
    # The Wilson–Hilferty transform makes grids of different sizes comparable.
    z = (np.cbrt(grids.chi2 / np.maximum(grids.df, 1)) - 1) * np.sqrt(grids.df)
    pairs = grids.find_best_pairs(z, min(_SCREENED_GRID_COUNT, len(tested)))
    return grids.build_cells(pairs, fit.table.row_count), grids.pair_count


def _standardise_residual(fit: TreeFit) -> Floats:
    """Return the weighted residual as a float32 column of variance 1."""
    residual = fit.residual * fit.table.weights * fit.missing_scale**2
    return (residual / (residual.std() + 1e-300)).astype(np.float32)[:, None]
