"""Least squares on one support in float64, and the partial scores of all other columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design import Design, remove_projection, subtract_product

MIN_SCORED_NORM = 1e-7
"""Columns with a smaller fraction of their squared norm outside the support get no score."""
NEARLY_COLLINEAR_NORM = 1e-3
"""Below this fraction, a partial norm from float32 products is inaccurate."""
_MAX_NEARLY_COLLINEAR = (
    2048  # Such columns are read again in double precision, a block's worth at most.
)


@dataclass(frozen=True, eq=False)
class Regression:
    """y on a design, with each row of both multiplied by ``scale`` where that is given."""

    design: Design
    y: Floats
    scale: Floats | None = None

    @classmethod
    def from_row_scale(cls, design: Design, y: Floats, scale: Floats) -> Self:
        """Absorbed groups have other means under weights, so their design is weighted itself."""
        if design.fixed_effects is None:
            return cls(design, y, scale)
        weighted = design.transform_rows(partial(scale_rows, scale))
        return cls(weighted, weighted.project(scale * y))

    def apply_scale(self, values: Floats) -> Floats:
        """Multiply the rows by the scale."""
        return values if self.scale is None else scale_rows(self.scale, values)

    @cached_property
    def fixed(self) -> Floats:
        """An orthonormal basis of the intercept and covariates."""
        if self.scale is None:
            return self.design.basis
        return np.linalg.qr(self.apply_scale(self.design.basis))[0]

    def residualise_vectors(self, values: Floats) -> Floats:
        """Scale the rows of vectors that are free of the covariates, and keep them so."""
        if self.scale is None:
            return values
        scaled = self.apply_scale(values).astype(float, copy=False)
        subtract_product(scaled, self.fixed, self.fixed.T @ scaled)
        return scaled

    @cached_property
    def squared_norms(self) -> Floats:
        """The squared norms of the row-scaled columns."""
        if self.scale is None:
            return np.ones(self.design.n_features)
        weights = self.scale**2
        blocks = self.design.map_blocks(lambda block, _: block.correlate_squares(weights))
        return np.concatenate(list(blocks)).astype(float)


class SupportFit:
    """The projection of y off the covariates and the columns ``support``.

    ``columns`` optionally gives those columns after `Regression.residualise_vectors`.
    They may also be other terms, each made of the variables in its entry of ``owners``.
    """

    _owners: Sequence[Sequence[int]] | None = None
    _partials: Partials | None = None

    def __init__(
        self,
        regression: Regression,
        support: Indices,
        columns: Floats | None = None,
        owners: Sequence[Sequence[int]] | None = None,
    ) -> None:
        self._owners = owners
        if columns is None:
            columns = regression.residualise_vectors(regression.design.read_columns(support))
        self.regression, self.support = regression, support
        self.directions, self.triangle = _compute_thin_qr(columns)
        self.basis = np.hstack([regression.fixed, self.directions])
        y = regression.residualise_vectors(regression.y)
        self.coordinates = self.directions.T @ y
        # The second projection removes what rounding left of a signal far above the noise.
        self.residual = self.project(y - self.directions @ self.coordinates)
        self.rss = float(self.residual @ self.residual)

    @property
    def is_plain(self) -> bool:
        """Whether the terms are the support's own columns."""
        return self._owners is None

    @property
    def owners(self) -> Sequence[Sequence[int]]:
        """The variables that each term is made of."""
        if self._owners is None:
            return self.regression.design.variables[self.support, None].tolist()
        return self._owners

    def project(self, values: Floats) -> Floats:
        """Remove the covariates and the support from vectors."""
        basis = self.single_basis if values.dtype == np.float32 else self.basis
        values, absorbed = remove_projection(basis, values), self.regression.design.fixed_effects
        return values if absorbed is None else absorbed.project(values)

    @cached_property
    def single_basis(self) -> Floats:
        """The basis in float32."""
        return self.basis.astype(np.float32)

    def residualise_columns(self, index: Indices) -> Floats:
        """Read columns, and project out the covariates and the support."""
        return self.project(self.regression.apply_scale(self.regression.design.read_columns(index)))

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of the projection."""
        absorbed = self.regression.design.fixed_effects
        return np.einsum("ij,ij->i", self.basis, self.basis) + (
            absorbed.leverage if absorbed else 0
        )

    @cached_property
    def coef(self) -> Floats:
        """Coefficients of the standardised columns."""
        return np.linalg.solve(self.triangle, self.coordinates)

    @property
    def partials(self) -> Partials:
        """The partial scores and norms of all columns. The first use takes one pass over X."""
        return self.get_partials()

    def get_partials(self, products: Floats | None = None) -> Partials:
        """Return the cached partials, built on first use from ``products`` if a pass found them."""
        if self._partials is None:
            self._partials = Partials(self, products)
        return self._partials


class Partials:
    """The partial scores and norms of every column, given one fit.

    ``products`` are those of X with the residual of norm 1 and the basis, if a pass has found them.
    """

    def __init__(self, fit: SupportFit, products: Floats | None = None) -> None:
        # The fit keeps its partials. A link back would hold X in memory until the next collection.
        self._regression = regression = fit.regression
        self._triangle, self._coordinates = fit.triangle, fit.coordinates
        length = np.sqrt(fit.rss) or 1.0
        if products is None:
            vectors = np.column_stack([fit.residual / length, fit.basis])
            products = regression.design.correlate(regression.apply_scale(vectors))
        self.loadings = products[:, 1:]
        self.scores = products[:, 0].astype(float) * length
        self.norms = regression.squared_norms - np.einsum("ij,ij->i", self.loadings, self.loadings)
        spanned = self.norms <= NEARLY_COLLINEAR_NORM * regression.squared_norms
        self.norms[spanned] = self.norms[fit.support] = 0
        spanned[fit.support] = False
        self.nearly_collinear = np.flatnonzero(spanned)[:_MAX_NEARLY_COLLINEAR]
        self.nearly_collinear_columns: Floats = np.empty((len(fit.residual), 0))
        if len(self.nearly_collinear):
            self.nearly_collinear_columns = fit.residualise_columns(self.nearly_collinear)
            self.norms[self.nearly_collinear] = np.square(self.nearly_collinear_columns).sum(axis=0)
            self.scores[self.nearly_collinear] = fit.residual @ self.nearly_collinear_columns
        self.scored = self.norms > MIN_SCORED_NORM * regression.squared_norms

    @cached_property
    def gains(self) -> Floats:
        """The reduction in RSS from adding each column."""
        return np.where(self.scored, self.scores**2 / np.where(self.scored, self.norms, 1), 0)

    @cached_property
    def unique_parts(self) -> Floats:
        """Column i: the unit vector that only member i brings, in terms of the fit's directions."""
        parts = np.linalg.inv(self._triangle).T
        return parts / np.linalg.norm(parts, axis=0)

    def _project_loadings(self, coordinates: Floats) -> Floats:
        own = self.loadings[:, self._regression.fixed.shape[1] :]
        return own @ coordinates.astype(np.float32)

    @cached_property
    def shared(self) -> Floats:
        """Shape (p, k): the inner product of each column with each member's unique part."""
        return self._project_loadings(self.unique_parts)

    def compute_correlations(self) -> Floats:
        """Shape (p, k): the correlation of each column with each member."""
        products = self._project_loadings(self._triangle / np.linalg.norm(self._triangle, axis=0))
        return products / np.sqrt(self._regression.squared_norms, dtype=np.float32)[:, None]

    @cached_property
    def swap_costs(self) -> Floats:
        """Shape (p, k): the change in RSS when a column replaces a member."""
        effects = self._coordinates @ self.unique_parts
        shared, norms, scores = self.shared, self.norms[:, None], self.scores[:, None]
        free = norms + shared**2
        # This form has no difference of two huge terms where the effects dwarf the noise.
        rise = effects**2 * norms - scores * (scores + 2 * effects * shared)
        costs = rise / np.maximum(free, MIN_SCORED_NORM)
        costs[(free <= MIN_SCORED_NORM) | (norms <= 0)] = np.inf
        return costs


def find_independent_columns(columns: Floats) -> Indices:
    """Find the columns that are linearly independent of those before them."""
    gram, kept = columns.T @ columns, []
    sizes, factor = gram.diagonal().copy(), np.zeros_like(gram)
    for j in range(len(gram)):
        rest = gram[j] - factor[:j, j] @ factor[:j]
        if rest[j] > MIN_SCORED_NORM * sizes[j]:
            kept.append(j)
            factor[j] = rest / np.sqrt(rest[j])
    return np.array(kept, np.intp)


def scale_rows(scale: Floats, values: Floats) -> Floats:
    """Multiply each row by its scale, in the precision of the values."""
    return (values.T * scale.astype(values.dtype, copy=False)).T


def _compute_thin_qr(columns: Floats) -> tuple[Floats, Floats]:
    """Compute a thin QR factorisation, by the faster Cholesky method where that is accurate."""
    try:
        triangle = np.linalg.cholesky(columns.T @ columns).T
        inverse = np.linalg.inv(triangle)
        if np.abs(inverse).max(initial=0) * np.abs(triangle).max(initial=0) < 30:
            return columns @ inverse, triangle
    except np.linalg.LinAlgError:
        pass
    return np.linalg.qr(columns)
