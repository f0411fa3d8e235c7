"""The columns of a working set and their Gram matrix, in dense and sparse batches."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design import compute_reciprocal
from howsparse.search._collinear_sets import SET_SIZE
from howsparse.search._fit import Regression
from howsparse.search._kernels import find_dependences
from howsparse.storage import split_dense_columns, split_range

_MAX_DOUBLE_ENTRIES = 15_000_000  # 120 MB in float64.
_BAND_ROWS = 2048  # A band of a few hundred columns stays in the processor's cache.
_MAX_DENSITY = 1 / 16  # Denser columns make faster products as arrays.
_MIN_SPARSE_ENTRIES = 500_000  # Smaller batches make faster products as arrays.


class Batch(ABC):
    """Unit-norm columns that are orthogonal to the covariates. Products are in float64."""

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    @abstractmethod
    def correlate(self, vectors: Floats) -> Floats:
        """Compute the products of the columns with ``vectors``."""

    @abstractmethod
    def read_band(self, rows: slice) -> Floats:
        """Return the transpose of a range of rows."""

    @abstractmethod
    def read_rows(self, rows: Indices) -> Floats:
        """Return the transpose of some rows."""

    @abstractmethod
    def multiply_batch(self, other: Batch) -> Floats:
        """Compute the products of the columns with those of ``other``."""


@dataclass(frozen=True, eq=False)
class DenseBatch(Batch):
    """The transpose of the columns, in float64."""

    transpose: Floats

    @property
    def width(self) -> int:
        return len(self.transpose)

    def correlate(self, vectors: Floats) -> Floats:
        return self.transpose @ vectors

    def read_band(self, rows: slice) -> Floats:
        return self.transpose[:, rows]

    def read_rows(self, rows: Indices) -> Floats:
        return self.transpose[:, rows]

    def multiply_batch(self, other: Batch) -> Floats:
        if isinstance(other, DenseBatch):
            return self.transpose @ other.transpose.T
        return other.correlate(self.transpose.T).T


@dataclass(frozen=True, eq=False)
class BandedBatch(Batch):
    """The columns of a tall X, which are kept compact and converted to float64 band by band."""

    read_transpose: Callable[[slice], Floats]
    row_count: int

    @cached_property
    def width(self) -> int:
        return len(self.read_transpose(slice(0, 1)))

    def weight_rows(self, regression: Regression) -> BandedBatch:
        """Return the columns with the row scale of ``regression``, residualised and normalised."""
        if (scale := regression.scale) is None:
            return self
        basis = regression.fixed
        loadings, squares = self.correlate(basis * scale[:, None]), np.zeros(self.width)
        for rows in self._list_bands():
            squares += np.square(self.read_band(rows)) @ scale[rows] ** 2
        squares -= np.square(loadings).sum(axis=1)
        factors = compute_reciprocal(np.sqrt(np.maximum(squares, 0)))[:, None]

        def read_transpose(rows: slice) -> Floats:
            return (self.read_band(rows) * scale[rows] - loadings @ basis[rows].T) * factors

        return BandedBatch(read_transpose, self.row_count)

    def _list_bands(self) -> list[slice]:
        return split_range(0, self.row_count, _BAND_ROWS)

    def correlate(self, vectors: Floats) -> Floats:
        return sum(
            (self.read_band(rows) @ vectors[rows] for rows in self._list_bands()), np.zeros(1)
        )

    def read_band(self, rows: slice) -> Floats:
        return self.read_transpose(rows).astype(float, copy=False)

    def read_rows(self, rows: Indices) -> Floats:
        transpose = np.empty((self.width, len(rows)))
        for band in self._list_bands():
            if (is_own := (rows >= band.start) & (rows < band.stop)).any():
                transpose[:, is_own] = self.read_transpose(band)[:, rows[is_own] - band.start]
        return transpose

    def multiply_batch(self, other: Batch) -> Floats:
        products = np.zeros((self.width, other.width))
        for rows in self._list_bands():
            band = self.read_band(rows)
            products += band @ (band if other is self else other.read_band(rows)).T
        return products


@dataclass(frozen=True, eq=False)
class SparseBatch(Batch):
    """The columns A − QL, with A sparse and L = QᵀA. For indicators, products are group sums."""

    entries: Any
    basis: Floats
    loadings: Floats

    @classmethod
    def from_entries(cls, entries: Any, regression: Regression) -> Self:
        """Weight, residualise and normalise the CSC array ``entries``."""
        entries = entries.astype(np.float64)
        if regression.scale is not None:
            entries.data *= regression.scale[entries.indices]
        loadings = regression.fixed.T @ entries
        squares = entries.power(2).sum(axis=0) - np.square(loadings).sum(axis=0)
        scales = compute_reciprocal(np.sqrt(np.maximum(squares, 0)))
        entries.data *= np.repeat(scales, np.diff(entries.indptr))
        return cls(entries, regression.fixed, loadings * scales)

    @property
    def width(self) -> int:
        return self.loadings.shape[1]

    def correlate(self, vectors: Floats) -> Floats:
        return self.entries.T @ vectors - self.loadings.T @ (self.basis.T @ vectors)

    def read_band(self, rows: slice) -> Floats:
        return self.read_rows(np.arange(rows.start, rows.stop))

    def read_rows(self, rows: Indices) -> Floats:
        return (self.entries[rows].toarray() - self.basis[rows] @ self.loadings).T

    def multiply_batch(self, other: Batch) -> Floats:
        if isinstance(other, SparseBatch):
            return (self.entries.T @ other.entries).toarray() - self.loadings.T @ other.loadings
        return other.multiply_batch(self).T


@dataclass(frozen=True, eq=False)
class LoadedColumns:
    """The part of a working set that is independent of the response."""

    index: Indices
    batches: tuple[Batch, ...]
    gram: Floats
    null_r2: float

    @cached_property
    def dependences(self) -> Indices:
        """Rows of positions, padded with −1, of which the rest explain the first."""
        sets = find_dependences(self.gram, self.null_r2, SET_SIZE)
        return sets[sets[:, 1] >= 0]

    def append_batch(self, index: Indices, batch: Batch) -> Self:
        """Return the columns with ``batch``, the columns ``index`` of the design, at the end."""
        gram = batch.multiply_batch(batch)
        if self.batches:
            cross = np.vstack([old.multiply_batch(batch) for old in self.batches])
            gram = np.block([[self.gram, cross], [cross.T, gram]])
        index = np.concatenate([self.index, index])
        return type(self)(index, (*self.batches, batch), np.ascontiguousarray(gram), self.null_r2)

    def correlate(self, vectors: Floats) -> Floats:
        """Compute the products of the columns with ``vectors``."""
        parts = [batch.correlate(vectors) for batch in self.batches]
        return np.concatenate([np.empty((0, *vectors.shape[1:])), *parts])

    def copy_exact_columns(self, positions: Indices, transpose: Floats) -> Indices:
        """Copy the columns held in float64 to the rows of ``transpose``; return the other rows."""
        is_missing, start = np.ones(len(positions), bool), 0
        for batch in self.batches:
            if isinstance(batch, DenseBatch):
                is_own = (positions >= start) & (positions < start + batch.width)
                transpose[is_own] = batch.transpose[positions[is_own] - start]
                is_missing &= ~is_own
            start += batch.width
        return np.flatnonzero(is_missing)


def select_sparse_columns(regression: Regression, index: Indices) -> tuple[Indices, Any]:
    """Of ``index``, select the columns to keep sparse, and return their entries."""
    design, ascending, selected, parts = regression.design, np.sort(index), [index[:0]], []
    for entries, part in design.list_sparse_blocks():
        own = ascending[(ascending >= part.start) & (ascending < part.stop)]
        own = own[np.diff(entries.indptr)[own - part.start] <= _MAX_DENSITY * design.n_samples]
        selected.append(own)
        parts.append(entries[:, own - part.start])
    sparse_index = np.concatenate(selected)
    if len(sparse_index) * design.n_samples < _MIN_SPARSE_ENTRIES:
        return index[:0], None
    from scipy import sparse

    index = index[np.isin(index, sparse_index)]
    return index, sparse.hstack(parts, format="csc")[:, np.searchsorted(sparse_index, index)]


def load_dense_batch(
    regression: Regression, index: Indices, read_columns: Callable[[Indices], Floats]
) -> Batch:
    """Load the columns ``index``, given a function that reads unweighted columns in float64."""
    design, n = regression.design, regression.design.n_samples
    if n * len(index) <= _MAX_DOUBLE_ENTRIES:
        transpose = regression.residualise_vectors(read_columns(index)).T
        if regression.scale is not None:
            transpose *= compute_reciprocal(np.sqrt(np.vecdot(transpose, transpose)))[:, None]
        return DenseBatch(transpose)
    if (read_transpose := design.create_band_reader(index)) is not None:
        return BandedBatch(read_transpose, n).weight_rows(regression)
    # The Gram matrix is exact for the rounded columns, so an exact fit stays exact to about 1e-15.
    rounded = np.empty((len(index), n), np.float32)
    for run in split_dense_columns(n, len(index)):
        rounded[run] = read_columns(index[run]).T
    return BandedBatch(lambda rows: rounded[:, rows], n).weight_rows(regression)
