"""Allele counts at two bits an entry, so that a genotype file is read only once."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design._blocks import Block, DenseBlock
from howsparse.design._packed_kernels import pack_columns, unpack_columns
from howsparse.storage import split_dense_columns, split_range

_BAND_ENTRIES = 2**19  # An unpacked band of rows stays in the processor's cache.
_MIN_BAND_ROWS = 256  # Shorter inner dimensions make inefficient matrix products.
_CHECKED_ROWS = 8  # Nearly all other data are recognised in these, without a copy of the block.


class PackedCounts(NamedTuple):
    """The codes of a block, with each column's sum and number of missing entries."""

    codes: np.ndarray
    sums: Indices
    missing_counts: Indices


def pack_counts(entries: np.ndarray) -> PackedCounts | None:
    """Pack a block, or return None if it has entries other than 0, 1, 2 and NaN."""
    first_rows = entries[:_CHECKED_ROWS]
    if not (np.isin(first_rows, (0, 1, 2)) | (first_rows != first_rows)).all():
        return None
    row_count, width = entries.shape
    codes = np.zeros((-(-width // 4), row_count), np.uint8)
    packed = PackedCounts(codes, np.zeros(width, np.int64), np.zeros(width, np.int64))
    columns = np.ascontiguousarray(entries.T, np.result_type(entries, np.float32))
    return packed if pack_columns(columns, *packed) else None


@dataclass(frozen=True, eq=False)
class PackedColumns:
    """The matrix A with entries ``values[j, code]·row_scale[i]``, in the dtype of ``values``."""

    codes: np.ndarray
    slots: Indices
    """The index of each column in ``codes``, of which each row holds four."""
    values: Floats
    row_scale: Floats

    def list_bands(self, width: int | None = None) -> list[slice]:
        """List the bands of rows in which ``width`` columns, or all, are unpacked."""
        height = max(_BAND_ENTRIES // (width or len(self.slots)), _MIN_BAND_ROWS)
        return split_range(0, len(self.row_scale), height)

    def unpack_transpose(self, rows: slice, part: slice = slice(None)) -> Floats:
        """Return the transpose of ``A[rows, part]`` as a new array."""
        slots = self.slots[part]
        out = np.empty((len(slots), rows.stop - rows.start), self.values.dtype)
        unpack_columns(self.codes, slots, self.values[part], self.row_scale, rows.start, out)
        return out


@dataclass(frozen=True, eq=False)
class PackedBlock(Block):
    """B = A − QL, with A packed, Q the basis of the covariates and L = QᵀA, all in float32."""

    columns: PackedColumns
    basis: Floats
    loadings: Floats

    @property
    def width(self) -> int:
        return len(self.columns.slots)

    def append_columns(self, other: Self) -> Self:
        """Return the block with the columns of ``other`` at its end."""
        left, right = self.columns, other.columns
        columns = PackedColumns(
            np.vstack([left.codes, right.codes]),
            np.concatenate([left.slots, right.slots + 4 * len(left.codes)]),
            np.vstack([left.values, right.values]),
            left.row_scale,
        )
        return type(self)(columns, self.basis, np.hstack([self.loadings, other.loadings]))

    def select_columns(self, index: Indices) -> Self:
        old = self.columns
        columns = replace(old, slots=old.slots[index], values=old.values[index])
        return type(self)(columns, self.basis, self.loadings[:, index])

    def _select_rows(self, rows: slice | Indices) -> Self:
        old = self.columns
        codes = np.ascontiguousarray(old.codes[:, rows])
        columns = replace(old, codes=codes, row_scale=old.row_scale[rows])
        return type(self)(columns, self.basis[rows], self.loadings)

    def _unpack_block(self, rows: slice, part: slice = slice(None)) -> DenseBlock:
        transpose = self.columns.unpack_transpose(rows, part)
        transpose -= np.dot(self.loadings[:, part].T, self.basis[rows].T)
        return DenseBlock(transpose.T)

    def read_transpose(self, rows: slice) -> Floats:
        """Return the transpose of a range of rows."""
        return self._unpack_block(rows).values.T

    def _unpack_bands(self) -> Iterator[tuple[slice, DenseBlock]]:
        return ((rows, self._unpack_block(rows)) for rows in self.columns.list_bands())

    def to_dense(self, part: slice) -> Floats:
        return self._unpack_block(slice(0, len(self.basis)), part).values

    def _correlate(self, vectors: Any) -> Floats:
        products = -np.dot(self.loadings.T, self.basis.T @ vectors)
        if isinstance(vectors, np.ndarray):
            for rows in self.columns.list_bands():
                products += self.columns.unpack_transpose(rows) @ vectors[rows]
            return products
        # Sparse vectors may be as many as the rows, so their products are not summed over bands.
        for part in split_dense_columns(len(self.basis), self.width):
            transpose = self.columns.unpack_transpose(slice(0, len(self.basis)), part)
            products[part] += DenseBlock(transpose.T).correlate(vectors)
        return products

    def _correlate_squares(self, vectors: Floats) -> Floats:
        products = np.zeros((self.width, vectors.shape[1]), np.float32)
        for rows, band in self._unpack_bands():
            products += np.square(band.values, out=band.values).T @ vectors[rows]
        return products

    def combine(self, coefficients: Floats) -> Floats:
        coefficients = coefficients.astype(np.float32, copy=False)
        values = self.basis @ -(self.loadings @ coefficients)
        for rows in self.columns.list_bands():
            values[rows] += self.columns.unpack_transpose(rows).T @ coefficients
        return values

    def sum_row_squares(self) -> Floats:
        return np.concatenate([band.sum_row_squares() for _, band in self._unpack_bands()])

    def compute_row_gram(self) -> Floats:
        return DenseBlock(self.to_dense(slice(None))).compute_row_gram()

    def compute_cross_products(self, other: Block) -> Floats:
        if not isinstance(other, PackedBlock):
            return super().compute_cross_products(other)
        products = np.zeros((self.width, other.width), np.float32)
        for rows in self.columns.list_bands(max(self.width, other.width)):
            products += self._unpack_block(rows).compute_cross_products(other._unpack_block(rows))
        return products
