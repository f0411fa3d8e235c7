"""Further factors of fixed effects, which are crossed with the one that is removed by demeaning.

With M the demeaning and D the sparse indicators of the further factors, the projection on MD needs
the normal equations of C = DᵀMD, which has one row for each level. A small C is factorised. A large
one is solved by conjugate gradients, which accelerate the method of alternating projections.
"""

from functools import cached_property
from typing import Any

import numpy as np

from howsparse._errors import InfeasibleError
from howsparse._progress import send_heartbeat
from howsparse._types import Floats, Indices
from howsparse.design._scaling import compute_reciprocal
from howsparse.storage import check_memory, split_range

_MAX_FACTORISED_LEVELS = 2048  # Factorising C then takes under a second.
_PIVOT_TOLERANCE = 1e-10  # The columns of D have norm 1, so a smaller pivot is rounding error.
_TOLERANCES = {np.dtype(np.float32): 1e-6, np.dtype(np.float64): 1e-12}
_MAX_ITERATIONS = 20_000  # About the diameter of the graph of levels that can still be solved.
_LEVERAGE_PROBES = 256  # The relative standard error of a leverage is then 9%.
_BATCH_WIDTH = 32  # Vectors that are processed at once.


class CrossedEffects:
    """The projection on what the factors ``crossed`` add to the orthonormal columns ``primary``."""

    def __init__(self, primary: Any, crossed: tuple[Indices, ...], row_scale: Floats) -> None:
        from scipy import sparse

        self._primary = primary
        self._factors = [build_indicators(c, normalise_groups(c, row_scale)) for c in crossed]
        self._indicators = sparse.hstack(self._factors, format="csr")
        self._overlaps = sparse.csr_array(primary.T @ self._indicators)
        self._gram = sparse.csr_array(self._indicators.T @ self._indicators)
        self._is_factorised = self._indicators.shape[1] <= _MAX_FACTORISED_LEVELS

    @cached_property
    def rank(self) -> int:
        """The rank of MD. For two or more factors that are not factorised, an upper bound."""
        if self._is_factorised:
            return len(self._factorisation[0])
        factors = [self._primary, *self._factors]
        return sum(
            factor.shape[1] - max(_count_components(factor, other) for other in factors[:index])
            for index, factor in enumerate(self._factors, 1)
        )

    def compute_fitted(self, demeaned: Floats) -> Floats:
        """Project ``demeaned`` vectors on MD, in their own precision."""
        matrix = demeaned.reshape(len(demeaned), -1)
        fitted = np.empty(matrix.shape, matrix.dtype)
        for batch in split_range(0, matrix.shape[1], _BATCH_WIDTH):
            vectors = np.ascontiguousarray(matrix[:, batch], np.float64)
            products = self._indicators.T @ vectors
            if self._is_factorised:
                root = self._factorisation[1]
                coef = root @ (root.T @ products)
            else:
                squares = np.einsum("ij,ij->j", vectors, vectors)
                coef = self._solve_iteratively(products, _TOLERANCES[matrix.dtype] ** 2 * squares)
            fitted[:, batch] = self._combine_levels(coef)
        return fitted.reshape(demeaned.shape)

    def compute_leverage(self, primary_leverage: Floats) -> Floats:
        """Compute the diagonal of the projection, or estimate it by random projections."""
        fitted_squares = np.zeros(len(primary_leverage))
        if self._is_factorised:
            for batch in split_range(0, self.rank, _BATCH_WIDTH):
                fitted = self._combine_levels(self._factorisation[1][:, batch])
                fitted_squares += np.einsum("ij,ij->i", fitted, fitted)
            return fitted_squares
        rng, residual_squares = np.random.default_rng(0), np.zeros(len(primary_leverage))
        for _ in range(_LEVERAGE_PROBES // _BATCH_WIDTH):
            probes = rng.standard_normal((len(primary_leverage), _BATCH_WIDTH))
            probes = (probes - self._primary @ (self._primary.T @ probes)).astype(np.float32)
            fitted = self.compute_fitted(probes)
            fitted_squares += np.einsum("ij,ij->i", fitted, fitted)
            residual_squares += np.square(probes - fitted).sum(axis=1)
        # The ratio keeps the total leverage at most 1, and at 1 for a row that is fitted exactly.
        proportions = fitted_squares * compute_reciprocal(fitted_squares + residual_squares)
        return (1 - primary_leverage) * proportions

    def expand_indicators(self) -> Floats:
        """Return a maximal set of indicators that are independent after demeaning, as an array."""
        return self._indicators[:, self._factorisation[0]].toarray()

    def _combine_levels(self, coef: Floats) -> Floats:
        """Compute MD·coef."""
        values = self._indicators @ coef
        values -= self._primary @ (self._overlaps @ coef)
        return values

    @cached_property
    def _factorisation(self) -> tuple[Indices, Floats]:
        """The pivots of C, and an R for which MDR has orthonormal columns."""
        from scipy.linalg import lapack

        level_count = self._gram.shape[0]
        check_memory(32 * level_count**2, f"Fixed effects of {level_count:,} levels")
        gram = (self._gram - self._overlaps.T @ self._overlaps).toarray(order="F")
        # LAPACK does not compare the first pivot with the tolerance.
        if gram.diagonal().max() <= _PIVOT_TOLERANCE:
            return np.empty(0, np.intp), np.empty((level_count, 0))
        triangle, order, rank, _ = lapack.dpstrf(gram, tol=_PIVOT_TOLERANCE, overwrite_a=True)
        pivots, root = order[:rank] - 1, np.zeros((level_count, rank))
        root[pivots] = np.triu(lapack.dtrtri(triangle[:rank, :rank])[0])
        return pivots, root

    def _solve_iteratively(self, products: Floats, max_squares: Floats) -> Floats:
        """Solve C·coef = ``products`` by conjugate gradients. SciPy's take one vector at a time."""
        coef, residual, direction = np.zeros_like(products), products, products.copy()
        squares = np.einsum("ij,ij->j", residual, residual)
        for _ in range(_MAX_ITERATIONS):
            if not (is_active := squares > max_squares).any():
                return coef
            send_heartbeat()
            image = self._gram @ direction - self._overlaps.T @ (self._overlaps @ direction)
            steps = (
                is_active * squares * compute_reciprocal(np.einsum("ij,ij->j", direction, image))
            )
            coef += steps * direction
            residual -= steps * image
            previous, squares = squares, np.einsum("ij,ij->j", residual, residual)
            direction = residual + is_active * squares * compute_reciprocal(previous) * direction
        raise InfeasibleError(
            f"The fixed effects did not converge in {_MAX_ITERATIONS:,} iterations, as few rows "
            "connect their levels. Merge rare levels, or drop one of the categorical covariates."
        )


def normalise_groups(codes: Indices, vector: Floats) -> Floats:
    """Scale the part of ``vector`` in each group to norm 1."""
    return vector * compute_reciprocal(np.sqrt(np.bincount(codes, vector**2)))[codes]


def build_indicators(codes: Indices, values: Floats) -> Any:
    """Build the sparse matrix that has ``values[i]`` in row i and column ``codes[i]``."""
    from scipy.sparse import csr_array

    return csr_array((values, codes, np.arange(len(codes) + 1)))


def _count_components(factor: Any, other: Any) -> int:
    """Count the classes of the levels of ``factor`` that levels of ``other`` connect."""
    from scipy import sparse
    from scipy.sparse.csgraph import connected_components

    links = abs(factor).T @ abs(other)
    graph = sparse.block_array([[None, links], [links.T, None]])
    return len(np.unique(connected_components(graph, directed=False)[1][: factor.shape[1]]))
