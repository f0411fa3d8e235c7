"""Weighting the rows, projecting the covariates out and scaling, for dense columns."""

from dataclasses import dataclass

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design._fixed_effects import FixedEffects
from howsparse.design._scaling import Scaling, compute_reciprocal
from howsparse.storage import TILE_ENTRIES, fill_missing, split_range, split_tiles, take

JITTER = 64 * np.finfo(np.float64).eps
"""Values this close, relative to their size, are one number computed in different ways."""
SINGLE_PRECISION = 1e-6
"""Vectors this close, relative to their spread, may be one vector rounded to float32."""
_MIN_STRIP = 32  # Narrower strips make inefficient matrix products.


@dataclass(frozen=True, eq=False)
class Residuals:
    """Columns less their fit on the intercept and covariates, with weighted rows."""

    values: Floats
    offsets: Floats
    loadings: Floats
    explained: Floats
    """The sum of squares of each centred column that the covariates explain."""


class Adjustment:
    """The map from a column x to (I − QQᵀ)Sx, for row scales S and an orthonormal basis Q.

    Where Q holds the intercept, the mean is taken off first, so that offsets cost no accuracy.
    Absorbed groups count as further columns of Q, orthogonal to the basis.
    """

    def __init__(
        self, basis: Floats, row_scale: Floats, absorbed: FixedEffects | None = None
    ) -> None:
        self.basis, self.row_scale, self.absorbed = basis, row_scale, absorbed
        self._total_weight = float(row_scale @ row_scale)
        self._mean_weights = row_scale**2 / self._total_weight
        self._weighted = bool((row_scale != 1).any())
        outside = remove_projection(basis, row_scale)
        has_intercept = bool(outside @ outside <= 1e-20 * self._total_weight)
        self.is_centred = has_intercept or absorbed is not None
        self.directions = basis[:, :0] if has_intercept and basis.shape[1] == 1 else basis
        """The part of the basis to project out after centring."""

    def fit(self, entries: np.ndarray) -> Residuals:
        """Adjust columns in double precision."""
        if self.is_centred:
            # Subtracting the first entry makes a constant column exactly zero.
            offsets = entries[0].astype(np.float64)
            values = _subtract_row(entries, offsets)
            means = self._mean_weights @ values
            values -= means
            offsets += means
        else:
            offsets, values = np.zeros(entries.shape[1]), entries.astype(np.float64)
        if self._weighted:
            values *= self.row_scale[:, None]
        loadings = self.directions.T @ values
        subtract_product(values, self.directions, loadings)
        explained = np.einsum("ij,ij->j", loadings, loadings)
        if self.absorbed is not None:
            before, values = np.einsum("ij,ij->j", values, values), self.absorbed.project(values)
            explained += np.maximum(before - np.einsum("ij,ij->j", values, values), 0)
        return Residuals(values, offsets, loadings, explained)

    def compute_norms(self, residuals: Residuals) -> Floats:
        """Compute the norm of each column, or 0 where the residual is rounding error."""
        squares = np.einsum("ij,ij->j", residuals.values, residuals.values)
        rounding = self._total_weight * (JITTER * residuals.offsets) ** 2
        return np.sqrt(squares) * (squares > rounding + SINGLE_PRECISION**2 * residuals.explained)

    def build_scaling(
        self, fills: Floats, offsets: Floats, loadings: Floats, norms: Floats
    ) -> Scaling:
        """Build the scaling of columns from the ``loadings`` of S(x − offset) on all of Q."""
        if self.directions.shape[1] < self.basis.shape[1]:
            means = loadings[0] * (self.row_scale @ self.basis[:, 0]) / self._total_weight
            offsets, loadings = offsets + means, loadings[:0]
        return Scaling(fills, offsets, loadings, norms)

    def extend_basis(self, values: Floats, norms: Floats, tolerance: float) -> Floats:
        """Extend the basis by adjusted columns, dropping singular values below ``tolerance``."""
        directions, sizes, _ = np.linalg.svd(
            values * compute_reciprocal(norms), full_matrices=False
        )
        directions = directions[:, sizes > tolerance]
        if self.absorbed is not None:
            directions[:] = self.absorbed.project(directions)
        return np.linalg.qr(np.hstack([self.basis, directions]))[0]

    def standardise(
        self, entries: np.ndarray, columns: Indices, scaling: Scaling, rows: slice = slice(None)
    ) -> Floats:
        """Standardise ``columns`` of a block that holds ``rows`` of X, in float32.

        Fixed effects can be absorbed only if the block has all rows.
        """
        standardised = allocate_columns(entries, len(columns))
        # Readers of genotypes give their blocks in this form, and are read on every pass.
        is_compiled = (
            entries.dtype == np.float32 and entries.flags.f_contiguous and self.absorbed is None
        )
        fill = self._standardise_tile_compiled if is_compiled else self._standardise_tile
        for tile in split_tiles(*standardised.shape):
            fill(standardised[:, tile], entries, columns[tile], scaling.select(tile), rows)
        return standardised

    def _standardise_tile(
        self, target: Floats, entries: np.ndarray, index: Indices, own: Scaling, rows: slice
    ) -> None:
        chosen = entries[:, index[0] : index[-1] + 1]
        if chosen.shape[1] > len(index):
            chosen = take(chosen, index - index[0], axis=1)
        values = _subtract_row(fill_missing(chosen, own.fills), own.offsets)
        if self._weighted:
            values *= self.row_scale[rows, None]
        subtract_product(values, self.directions[rows], own.loadings)
        if self.absorbed is not None:
            values = self.absorbed.project(values)
        write_normalised(target, values, own.norms)

    def _standardise_tile_compiled(
        self, target: Floats, entries: np.ndarray, index: Indices, own: Scaling, rows: slice
    ) -> None:
        from howsparse.design._compiled import standardise_columns

        fitted = np.empty((0, 0))
        if len(own.loadings):
            fitted = np.dot(own.loadings.T, self.directions[rows].T)
        scale, factors = self.row_scale[rows], compute_reciprocal(own.norms)
        standardise_columns(
            entries.T, index, own.fills, own.offsets, scale, fitted, factors, target.T
        )


def allocate_columns(entries: np.ndarray, width: int) -> Floats:
    """Allocate float32 columns in the memory order of ``entries``, to avoid a transposition."""
    return np.empty_like(entries, dtype=np.float32, shape=(len(entries), width))


def remove_projection(basis: Floats, values: Floats) -> Floats:
    """Remove the span of orthonormal columns from vectors."""
    if values.size <= TILE_ENTRIES:
        return values - basis @ (basis.T @ values)
    # A large array gets no temporary of its own size.
    loadings = basis.T @ values
    residuals = values.astype(loadings.dtype)
    subtract_product(residuals, basis, loadings)
    return residuals


def write_normalised(target: Floats, values: Floats, norms: Floats) -> None:
    """Scale columns to norm 1 in place, and copy them to the float32 array ``target``."""
    values *= compute_reciprocal(norms)
    target[...] = values


def _subtract_row(entries: np.ndarray, row: Floats) -> Floats:
    # A cast followed by a subtraction in place beats NumPy's buffered mixed-type loop.
    values = entries.astype(np.float64)
    values -= row
    return values


def subtract_product(values: Floats, left: Floats, right: Floats) -> None:
    """Subtract ``left @ right`` in place, in strips that stay in the processor's cache."""
    if not (len(right) and values.size):
        return
    if values.ndim == 1:
        values -= left @ right
    elif not values.flags.f_contiguous:
        for rows in split_range(0, len(values), TILE_ENTRIES // values.shape[1] + _MIN_STRIP):
            values[rows] -= np.dot(left[rows], right)
    else:
        for rows in split_range(0, len(values), TILE_ENTRIES):
            for part in split_range(0, values.shape[1], TILE_ENTRIES // len(values) + _MIN_STRIP):
                values[rows, part] -= np.dot(right[:, part].T, left[rows].T).T
