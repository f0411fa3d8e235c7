"""A regression on unit-norm columns, stored as the original X with centring and scaling."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Floats, Indices
from howsparse.design import SINGLE_PRECISION, compute_reciprocal

ArrayOrSparse = Any
"""A two-dimensional NumPy array, or a SciPy sparse matrix or array."""

# A residual with a smaller fraction of the column's sum of squares is rounding error.
_MIN_RESIDUAL_FRACTION = SINGLE_PRECISION**2


def _to_dense(matrix: ArrayOrSparse) -> Floats:
    """Convert a small matrix to an array."""
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()


@dataclass(frozen=True)
class Columns:
    """T = (X − basis·loadingsᵀ)·diag(scale), where loadings = Xᵀ·basis. T is never formed."""

    X: ArrayOrSparse
    basis: Floats
    """Orthonormal directions that are projected out: the intercept, and chosen columns."""
    loadings: Floats
    scale: Floats
    """One over the norm of each projected column, or 0 where nothing is left of it."""

    def correlate(self, vectors: Floats) -> Floats:
        """TᵀV, for V orthogonal to the basis."""
        return ((vectors.T.astype(self.X.dtype, copy=False) @ self.X) * self.scale).T

    def combine(self, coef: Floats) -> Floats:
        """Tb."""
        weights = coef * self.scale
        return self.X @ weights - self.basis @ (weights @ self.loadings)

    def select_columns(self, index: Indices) -> Columns:
        """Select a few columns, in float64."""
        chosen, loadings = self.X[:, index].astype(float, copy=False), self.loadings[index]
        if isinstance(chosen, np.ndarray) and loadings.size:
            # Projecting first avoids cancellation in products of columns with large means.
            chosen -= (loadings @ self.basis.T).T
            loadings = np.zeros_like(loadings)
        return Columns(chosen, self.basis, loadings, self.scale[index])

    def compute_cross_products(self, other: Columns) -> Floats:
        """The products of these columns with others."""
        products = _to_dense(self.X.T @ other.X)
        if np.count_nonzero(self.loadings):
            products -= self.loadings @ other.loadings.T
        products *= self.scale[:, None]
        products *= other.scale
        return products


@dataclass(frozen=True)
class Standardised:
    """Columns T of norm 1, a response with the same directions projected out, and Tᵀy."""

    columns: Columns
    y: Floats
    scores: Floats
    x_mean: Floats
    y_mean: float

    @property
    def n_features(self) -> int:
        return len(self.scores)

    @property
    def df(self) -> int:
        """Rows, less the directions projected out."""
        return len(self.y) - self.columns.basis.shape[1]

    def residualise_on(self, support: Indices) -> Self:
        """Project the columns ``support`` out of the other columns and of y."""
        if not len(support):
            return self
        old = self.columns
        chosen = old.select_columns(support)
        values = (_to_dense(chosen.X) - chosen.basis @ chosen.loadings.T) * chosen.scale
        directions, sizes, _ = np.linalg.svd(values, full_matrices=False)
        directions = directions[:, sizes**2 > _MIN_RESIDUAL_FRACTION]
        fractions = 1 - np.square(old.correlate(directions)).sum(axis=1)
        # One minus a sum of squares is only as accurate as the products in X's own precision.
        fractions[fractions < 1e3 * np.finfo(old.X.dtype).eps] = 0
        columns = Columns(
            old.X,
            np.hstack([old.basis, directions]),
            np.hstack([old.loadings, old.X.T @ directions]),
            old.scale * compute_reciprocal(np.sqrt(fractions)),
        )
        y = self.y - directions @ (self.y @ directions)
        return replace(self, columns=columns, y=y, scores=columns.correlate(y))


def validate_arrays(X: ArrayOrSparse, y: Floats) -> tuple[ArrayOrSparse, Floats]:
    """Validate X and y, and convert X to contiguous floats or CSC, copying only if needed."""
    is_sparse = hasattr(X, "tocsc")
    X, y = X.tocsc() if is_sparse else np.asarray(X), np.asarray(y, dtype=float)
    if X.ndim != 2 or y.shape != X.shape[:1] or 0 in X.shape:
        raise InputError(
            "X must have shape (n_samples, n_features) and y shape (n_samples,), neither empty; "
            f"got {X.shape} and {y.shape}."
        )
    if not np.isfinite(y).all():
        raise InputError("y contains NaN or infinity. Drop those rows first.")
    if is_sparse:
        return X.astype(float, copy=False), y
    if X.dtype not in (np.float32, np.float64):
        X = X.astype(float)
    return X if X.flags.forc else np.ascontiguousarray(X), y


def standardise_regression(X: ArrayOrSparse, y: Floats, fit_intercept: bool) -> Standardised:
    """Find each column's centre, norm and product with y, in one pass over X."""
    X, y = validate_arrays(X, y)
    n = len(y)
    # Subtracting the first row makes a constant exactly zero, and avoids cancellation.
    y_mean = float(y[0] + (y - y[0]).mean()) if fit_intercept else 0.0
    y = y - y_mean
    shift, (sums, squares, products) = _compute_moments(X, y, fit_intercept)
    if not np.isfinite(squares).all():
        raise InputError(
            f"X contains NaN, infinity or a value too large to square, first in column "
            f"{np.isfinite(squares).argmin()}. Drop or fill those entries first."
        )
    offset = sums * (fit_intercept / n)
    spread = squares - offset * sums
    x_mean = shift + offset
    # A column may also be constant but for the last digits of its values.
    rounding = n * np.square(4 * np.finfo(X.dtype).eps * x_mean)
    spread[spread <= _MIN_RESIDUAL_FRACTION * squares + rounding] = 0
    basis = np.full((n, int(fit_intercept)), n**-0.5)
    loadings = x_mean[:, None] * np.full(int(fit_intercept), n**0.5)
    columns = Columns(X, basis, loadings, compute_reciprocal(np.sqrt(spread)))
    return Standardised(columns, y, products * columns.scale, x_mean, y_mean)


def _compute_moments(
    X: ArrayOrSparse, y: Floats, from_first_row: bool
) -> tuple[Floats, tuple[Floats, ...]]:
    """Compute a shift for each column, and the sums of d, d² and dy for d = x − shift."""
    from howsparse.solvers import _kernels

    shift = np.zeros(X.shape[1])
    if not isinstance(X, np.ndarray):
        ones = np.ones(len(y))
        return shift, (ones @ X, ones @ X.multiply(X), y @ X)
    if from_first_row:
        shift[:] = X[0]
    if X.flags.c_contiguous:
        return shift, _kernels.compute_moments_by_row(X, shift, y)
    return shift, _kernels.compute_moments_by_column(X.T, shift, y)
