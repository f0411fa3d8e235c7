"""Leading eigenvectors of XXᵀ: exact, or by subspace iteration and Nyström's approximation."""

from typing import NamedTuple

import numpy as np

from howsparse._types import Floats
from howsparse.design._design import Design
from howsparse.storage import check_memory

_RANK_TOLERANCE = 1e-6
"""Products of X are float32, so a smaller eigenvalue, relative to the largest, is rounding."""
_MIN_SINGLE_SIDE = 512  # Smaller matrices are decomposed in a few hundredths of a second.


class Eigenpairs(NamedTuple):
    """Positive eigenvalues in ascending order, and their orthonormal eigenvectors as columns."""

    values: Floats
    vectors: Floats


def compute_leading_eigenvectors(
    design: Design, rank: int | None = None, *, start: Floats | None = None
) -> Eigenpairs:
    """Compute eigenpairs of XXᵀ.

    Parameters
    ----------
    design : Design
    rank : int, optional
        Approximate at most this many leading eigenpairs, in three passes over X. By default all
        positive eigenpairs are computed exactly, from the smaller Gram matrix.
    start : ndarray of shape (n, b), optional
        Columns that nearly span the leading eigenvectors. They replace the first two passes.

    Examples
    --------
    >>> design = Design(np.eye(3)[:, :2], np.empty((3, 0)), np.ones(3))
    >>> compute_leading_eigenvectors(design).values
    array([1., 1.])
    """
    if start is None and rank is not None:
        start = find_leading_subspace(design, rank)
    if start is not None:
        return decompose_factor(compute_nystrom_factor(start, design.multiply_row_gram(start)))
    if design.n_samples <= design.n_features:
        return _decompose_gram(design.compute_row_gram())
    values, vectors = _decompose_gram(design.compute_column_gram())
    return Eigenpairs(values, design.combine(vectors / np.sqrt(values)).astype(float))


def _decompose_gram(gram: Floats) -> Eigenpairs:
    """Decompose a float32 Gram matrix, a large one in float32, which takes half the time."""
    if len(gram) < _MIN_SINGLE_SIDE:
        return decompose_psd(gram.astype(float))
    # NumPy would convert it to float64.
    from scipy.linalg import eigh

    values, vectors = eigh(gram, driver="evd", check_finite=False)
    is_positive = values > _RANK_TOLERANCE * values[-1]
    return Eigenpairs(values[is_positive].astype(float), vectors[:, is_positive].astype(float))


def find_leading_subspace(design: Design, rank: int) -> Floats:
    """Find orthonormal columns near the leading eigenvectors of XXᵀ, by two power iterations."""
    shape = design.n_samples, min(rank, design.n_features)
    check_memory(40 * shape[0] * shape[1], f"{shape[1]:,} eigenvectors of {shape[0]:,} rows")
    vectors: Floats = np.random.default_rng(0).standard_normal(shape, np.float32)
    for _ in range(2):
        vectors = np.linalg.qr(design.multiply_row_gram(vectors))[0]
    return vectors


def compute_nystrom_factor(probes: Floats, products: Floats) -> Floats:
    """Compute F with FFᵀ ≈ K, exact on the span of ``probes``, from ``products`` = K·probes."""
    values, vectors = decompose_psd(probes.T.astype(float) @ products)
    return products @ (vectors / np.sqrt(values))


def decompose_psd(matrix: Floats, tolerance: float = _RANK_TOLERANCE) -> Eigenpairs:
    """Compute the eigenpairs whose eigenvalue exceeds ``tolerance`` times the largest."""
    values, vectors = np.linalg.eigh(matrix)
    is_positive = values > tolerance * values.max(initial=0)
    return Eigenpairs(values[is_positive], vectors[:, is_positive])


def decompose_factor(factor: Floats, tolerance: float = _RANK_TOLERANCE) -> Eigenpairs:
    """Compute the positive eigenpairs of FFᵀ from FᵀF, for a tall ``factor`` F."""
    values, vectors = decompose_psd(factor.T @ factor, tolerance)
    return Eigenpairs(values, factor @ (vectors / np.sqrt(values)))
