"""Blocks of standardised columns, and the products that the statistics need from them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.storage import split_dense_columns, split_tiles, take

type Strata = Sequence[slice | Indices]
"""A partition of the rows."""


class Block(ABC):
    """Adjacent standardised columns B. Products are accurate to single precision."""

    def correlate(self, vectors: Any) -> Floats:
        """BᵀV, as a new C-ordered float32 array, for V of shape (n,) or (n, b), dense or sparse."""
        return np.ascontiguousarray(self._correlate(vectors.astype(np.float32, copy=False)))

    def correlate_strata(self, batches: list[Floats], strata: Strata) -> Iterator[Floats]:
        """For each float32 V, BᵀV over each set of rows, in shape (columns, sets, b)."""
        bands = [self._select_rows(rows) for rows in strata]
        for vectors in batches:
            parts = np.empty((self.width, len(strata), vectors.shape[1]), np.float32)
            for position, (band, rows) in enumerate(zip(bands, strata, strict=True)):
                band._correlate_into(parts[:, position], vectors[rows])
            yield parts

    def _correlate_into(self, products: Floats, vectors: Floats) -> None:
        products[...] = self._correlate(vectors)

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of columns."""

    @abstractmethod
    def _select_rows(self, rows: slice | Indices) -> Self: ...

    def correlate_squares(self, vectors: Floats) -> Floats:
        """(B∘B)ᵀV."""
        matrix = vectors.astype(np.float32, copy=False).reshape(len(vectors), -1)
        products = self._correlate_squares(matrix)
        return products if vectors.ndim == 2 else products[:, 0]

    @abstractmethod
    def combine(self, coefficients: Floats) -> Floats:
        """BC."""

    @abstractmethod
    def sum_row_squares(self) -> Floats:
        """The diagonal of BBᵀ."""

    @abstractmethod
    def compute_row_gram(self) -> Floats:
        """BBᵀ."""

    def compute_cross_products(self, other: Block) -> Floats:
        """Compute BᵀC for another block C of the same design."""
        runs = split_dense_columns(len(other.to_dense(slice(0, 1))), other.width)
        return np.hstack([self.correlate(other.to_dense(run)) for run in runs])

    @abstractmethod
    def select_columns(self, index: Indices) -> Self:
        """Select some columns, as a new block."""

    @abstractmethod
    def to_dense(self, part: slice) -> Floats:
        """Return columns as a float32 array, which may be a view and is read-only."""

    @abstractmethod
    def _correlate(self, vectors: Any) -> Floats: ...

    @abstractmethod
    def _correlate_squares(self, vectors: Floats) -> Floats: ...


@dataclass(frozen=True, eq=False)
class DenseBlock(Block):
    """B itself, in float32, in the memory order that it was read in."""

    values: Floats

    @property
    def width(self) -> int:
        return self.values.shape[1]

    def _select_rows(self, rows: slice | Indices) -> Self:
        return type(self)(take(self.values, rows, axis=0))

    def _correlate_into(self, products: Floats, vectors: Floats) -> None:
        np.matmul(self.values.T, vectors, out=products)

    def _correlate(self, vectors: Any) -> Floats:
        if isinstance(vectors, np.ndarray):
            return self.values.T @ vectors
        return (vectors.T @ self.values).T

    def _correlate_squares(self, vectors: Floats) -> Floats:
        # Tiles as wide as V keep the product efficient, since V is read again for each.
        parts = split_tiles(len(vectors), self.values.shape[1], min_width=max(64, vectors.shape[1]))
        return np.concatenate([np.square(self.values[:, part]).T @ vectors for part in parts])

    def combine(self, coefficients: Floats) -> Floats:
        return self.values @ coefficients.astype(np.float32, copy=False)

    def sum_row_squares(self) -> Floats:
        return np.einsum("ij,ij->i", self.values, self.values)

    def compute_row_gram(self) -> Floats:
        # NumPy sees that both factors are one array, and computes only a triangle.
        return self.values @ self.values.T

    def compute_cross_products(self, other: Block) -> Floats:
        if isinstance(other, DenseBlock):
            return self.values.T @ other.values
        return other.correlate(self.values).T

    def select_columns(self, index: Indices) -> Self:
        return type(self)(take(self.values, index, axis=1))

    def to_dense(self, part: slice) -> Floats:
        return self.values[:, part]


@dataclass(frozen=True, eq=False)
class SparseBlock(Block):
    """B = A − QL, with A sparse, Q the basis of the covariates and L = QᵀA, all in float32."""

    entries: Any
    basis: Floats
    loadings: Floats

    @property
    def width(self) -> int:
        return self.loadings.shape[1]

    def _select_rows(self, rows: slice | Indices) -> Self:
        return type(self)(self.entries[rows], self.basis[rows], self.loadings)

    def _correlate(self, vectors: Any) -> Floats:
        products = self.entries.T @ vectors
        if not isinstance(products, np.ndarray):
            products = products.toarray()
        products -= np.dot(self.loadings.T, self.basis.T @ vectors)
        return products

    def _correlate_squares(self, vectors: Floats) -> Floats:
        products = self._square_entries().T @ vectors
        # (QL)∘(QL) is a sum over pairs of covariates.
        for direction, loading in zip(self.basis.T, self.loadings, strict=True):
            products += np.dot((self.loadings * loading).T, (self.basis.T * direction) @ vectors)
        return products

    def _square_entries(self) -> Any:
        """B∘B − (QL)∘(QL) = A∘(A − 2QL), which is as sparse as A."""
        entries = self.entries
        counts = np.diff(entries.indptr)
        factor = entries.data.copy()
        for direction, loading in zip(self.basis.T, self.loadings, strict=True):
            factor -= direction[entries.indices] * np.repeat(2 * loading, counts)
        factor *= entries.data
        return type(entries)((factor, entries.indices, entries.indptr), shape=entries.shape)

    def combine(self, coefficients: Floats) -> Floats:
        coefficients = coefficients.astype(np.float32, copy=False)
        return self.entries @ coefficients - self.basis @ (self.loadings @ coefficients)

    def sum_row_squares(self) -> Floats:
        fitted = (self.basis @ (self.loadings @ self.loadings.T) * self.basis).sum(axis=1)
        return np.maximum(self._square_entries().sum(axis=1) + fitted, 0)

    def compute_row_gram(self) -> Floats:
        half = self.entries @ self.loadings.T - self.basis @ (self.loadings @ self.loadings.T) / 2
        gram = (self.entries @ self.entries.T).toarray(order="C")
        gram -= np.hstack([half, self.basis]) @ np.hstack([self.basis, half]).T
        return gram

    def compute_cross_products(self, other: Block) -> Floats:
        if not isinstance(other, SparseBlock):
            return super().compute_cross_products(other)
        return (self.entries.T @ other.entries).toarray() - self.loadings.T @ other.loadings

    def select_columns(self, index: Indices) -> Self:
        return type(self)(self.entries[:, index], self.basis, self.loadings[:, index])

    def to_dense(self, part: slice) -> Floats:
        values = self.entries[:, part].toarray(order="F")
        values -= (self.loadings[:, part].T @ self.basis.T).T
        return values
