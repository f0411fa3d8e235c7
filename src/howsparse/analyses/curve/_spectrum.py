"""The spectrum of X, once the selected features are projected out."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from howsparse._types import Floats
from howsparse.design import Design, remove_projection
from howsparse.storage import check_memory

_ROUNDING = 1e-5
"""Products of unit columns in single precision cannot tell a smaller squared length from zero."""
_CHUNK_ENTRIES = 1_000_000
"""Of a temporary array: 8 MB, so that the leverages take no second copy of X."""


def sum_row_squares(values: Floats) -> Floats:
    """The squared norm of each row."""
    return np.einsum("ij,ij->i", values, values)


class ColumnSpan:
    """The projection on what a tall X adds to ``basis``. It keeps nothing as large as X."""

    def __init__(self, design: Design, basis: Floats) -> None:
        from scipy.linalg import lapack

        width = design.n_features
        check_memory(28 * width**2, f"The sparsity curve of {width:,} features")
        loadings = design.correlate(basis).astype(float)
        gram = design.compute_column_gram() - loadings @ loadings.T
        triangle, order, rank, _ = lapack.dpstrf(gram.T, tol=_ROUNDING, overwrite_a=True)
        # LAPACK holds all pivots but the first against the tolerance.
        self.rank = rank = int(rank) if triangle[0, 0] ** 2 > _ROUNDING else 0
        self._design, self._basis = design, basis
        self._root = np.zeros((width, rank), np.float32)
        if rank:
            self._root[order[:rank] - 1] = np.triu(lapack.dtrtri(triangle[:rank, :rank])[0])

    def project_vectors(self, values: Floats) -> Floats:
        """Project vectors that are free of the basis."""
        return self._combine_columns(self._root @ (self._root.T @ self._design.correlate(values)))

    def compute_leverage(self) -> Floats:
        """The diagonal of the projection."""
        total = np.zeros(self._design.n_samples)
        step = max(_CHUNK_ENTRIES // len(total), 8)
        for start in range(0, self.rank, step):
            total += sum_row_squares(self._combine_columns(self._root[:, start : start + step]))
        return total

    def _combine_columns(self, coefficients: Floats) -> Floats:
        return remove_projection(self._basis, self._design.combine(coefficients))


@dataclass(frozen=True, eq=False)
class Spectrum:
    """The positive eigenvalues of XXᵀ outside ``basis``, in rising order, and their vectors."""

    basis: Floats
    values: Floats
    vectors: Floats

    @classmethod
    def from_design(cls, design: Design, basis: Floats) -> Self:
        """One pass over X, and one decomposition."""
        check_memory(32 * design.n_samples**2, f"The sparsity curve of {design.n_samples:,} rows")
        from scipy.linalg import eigh

        gram, single = design.compute_row_gram(), basis.astype(np.float32)
        floor = _ROUNDING * max(float(np.linalg.norm(gram)) / 10, 1)
        gram = remove_projection(single, remove_projection(single, gram).T)
        values, vectors = eigh(gram, driver="evd", overwrite_a=True, check_finite=False)
        first = np.searchsorted(values, floor)
        return cls(basis, values[first:].astype(float), vectors[:, first:])

    @property
    def rank(self) -> int:
        """The number of directions."""
        return len(self.values)

    @cached_property
    def squares(self) -> Floats:
        """The squared entries of the vectors."""
        return np.square(self.vectors)

    def compute_coordinates(self, values: Floats) -> Floats:
        """Vectors in terms of the directions."""
        return (self.vectors.T @ values.astype(np.float32, copy=False)).astype(float)

    def expand_coordinates(self, coordinates: Floats) -> Floats:
        """The vectors that have these coordinates."""
        return (self.vectors @ coordinates.astype(np.float32)).astype(float)

    def compute_diagonal(self, weights: Floats) -> Floats:
        """The diagonal of the matrix with these eigenvalues, for each column of them."""
        return (self.squares @ weights.astype(np.float32)).astype(float)

    def fix_leading(self, count: int) -> Self:
        """The same, with the largest directions moved into the basis."""
        rest = self.rank - count
        leading = np.linalg.qr(remove_projection(self.basis, self.vectors[:, rest:]))[0]
        basis = np.hstack([self.basis, leading])
        return replace(self, basis=basis, values=self.values[:rest], vectors=self.vectors[:, :rest])
