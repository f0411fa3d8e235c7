"""A subset of the rows as a separate regression, and least squares on a few of its columns."""

from dataclasses import dataclass

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.data import Problem

# Norms come from float32 products, which cannot resolve a smaller squared norm.
_MIN_SQUARED_NORM = 1e-4
# For columns of norm about 1, smaller singular values are rounding error.
_MIN_SINGULAR_VALUE = 1e-7
# A residual with this relative norm is rounding error.
EXACT_FIT = 1e-9
# A coefficient is estimable if its unit vector lies in the row space, up to this tolerance.
_ROW_SPACE_ROUNDING = 1e-8


class Subsample:
    """A subset of a problem's rows, with the covariates refitted on that subset.

    Residualising on all rows makes the rows dependent. Residualising again within a subsample
    equals residualising its raw rows, so disjoint subsamples are independent. X is not copied:
    vectors are padded with zeros instead.
    """

    def __init__(self, problem: Problem, rows: Indices) -> None:
        self._design, self._rows = problem.design, rows
        self._basis = compute_basis(problem.design.basis[rows])
        self.df = len(rows) - self._basis.shape[1]
        self.y = self.residualise_vectors(problem.y[rows])
        self.rounding = EXACT_FIT * float(np.linalg.norm(problem.y))
        """The norm below which a residual is treated as zero."""

        member, basis = self._pad_rows(np.ones(len(rows))), self._pad_rows(self._basis)
        blocks = problem.design.map_blocks(
            lambda block, _: (
                block.correlate_squares(member) - np.square(block.correlate(basis)).sum(axis=1)
            )
        )
        squares = np.concatenate(list(blocks)).astype(float)
        self.varying = squares > _MIN_SQUARED_NORM
        self.scale = self.varying / np.sqrt(np.maximum(squares, _MIN_SQUARED_NORM))
        """The factor that normalises each column on these rows, or 0 for a constant column."""
        self.n_features = int(self.varying.sum())

    def residualise_vectors(self, vectors: Floats) -> Floats:
        """Project the intercept and the covariates out of ``vectors``."""
        return remove_projection(self._basis, vectors)

    def compute_norm(self, residual: Floats) -> float:
        """Return the norm of ``residual``, with the rounding error as a floor."""
        return max(float(np.linalg.norm(residual)), self.rounding)

    def read_columns(self, index: Indices) -> Floats:
        """Return columns in the units of the design, which all subsamples share."""
        return self.residualise_vectors(self._design.read_columns(index)[self._rows])

    def read_unit_columns(self, index: Indices) -> Floats:
        """Return columns of T, which is X on these rows with columns of norm 1."""
        columns = self.read_columns(index) * self.varying[index]
        return columns / np.maximum(np.linalg.norm(columns, axis=0), _MIN_SINGULAR_VALUE)

    def correlate_columns(self, vectors: Floats) -> Floats:
        """Return TᵀV, for residualised vectors V."""
        # The caller's units may lie outside the range of float32.
        size = float(np.abs(vectors).max(initial=0)) or 1.0
        products = self._design.correlate(self._pad_rows(vectors / size))
        return (products.T * (self.scale * size)).T

    def combine_columns(self, coefficients: Floats) -> Floats:
        """TC."""
        return self.residualise_vectors(
            self._design.combine((coefficients.T * self.scale).T)[self._rows]
        )

    def _pad_rows(self, vectors: Floats) -> Floats:
        padded = np.zeros((self._design.n_samples, *vectors.shape[1:]))
        padded[self._rows] = vectors
        return padded


def compute_basis(columns: Floats) -> Floats:
    """An orthonormal basis for columns of norm at most about 1."""
    directions, sizes, _ = np.linalg.svd(columns, full_matrices=False)
    return directions[:, sizes > _MIN_SINGULAR_VALUE]


def remove_projection(basis: Floats, vectors: Floats) -> Floats:
    """Remove the span of an orthonormal ``basis`` from ``vectors``."""
    return vectors - basis @ (basis.T @ vectors)


@dataclass(frozen=True)
class LeastSquares:
    """An ordinary least-squares fit, whose columns may be collinear."""

    coef: Floats
    tvalues: Floats
    """Zero for a coefficient that is not estimable."""
    basis: Floats
    residual: Floats
    sigma: float
    df: int


def fit_least_squares(
    rows: Subsample, support: Indices, target: Floats | None = None
) -> LeastSquares:
    """Regress y, or the residualised vector ``target``, on the columns ``support``."""
    target = rows.y if target is None else target
    directions, sizes, loadings = np.linalg.svd(rows.read_columns(support), full_matrices=False)
    kept = sizes > _MIN_SINGULAR_VALUE
    basis, inverse = directions[:, kept], loadings[kept].T / sizes[kept]
    coef, residual = inverse @ (target @ basis), remove_projection(basis, target)
    df = rows.df - basis.shape[1]
    sigma = rows.compute_norm(residual) / max(df, 1) ** 0.5
    determined = (np.square(loadings[kept]).sum(axis=0) > 1 - _ROW_SPACE_ROUNDING) & (df > 0)
    errors = sigma * np.linalg.norm(inverse, axis=1)
    tvalues = np.divide(coef, errors, out=np.zeros(len(coef)), where=determined)
    return LeastSquares(coef, tvalues, basis, residual, sigma, df)
