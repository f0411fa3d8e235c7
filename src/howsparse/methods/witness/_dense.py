"""The statistic for many small effects, at one support."""

from functools import partial

import numpy as np

from howsparse._types import Floats
from howsparse.covariance.bootstrap import Clusters, Replicates
from howsparse.methods.witness._calibration import NEGLIGIBLE_SPREAD
from howsparse.methods.witness._kernel import Kernel
from howsparse.search import SupportFit

_CENTRE_STEPS = 20  # Only rows of leverage near 1 need more than a few.
_CENTRE_TOLERANCE = 1e-3  # Relative to the initial bias, which leaves far less than the spread.
_CENTRE_RIDGE = 1e-6
# Of 1 − leverage. A lower floor would spend the steps on the rounding error of saturated rows.
_MIN_PRECONDITIONER = 0.3


class DenseForm:
    """The quadratic form rᵀ(A + U(I − QᵀAQ)⁻¹Uᵀ − D)r of a residual r.

    Q is the basis of the fit, M = I − QQᵀ and U = MAQ. The middle term refits the support in the
    metric I − A, which stops it from absorbing the many effects. D lies on the pattern of the
    clusters and makes the form's mean zero whatever the errors' covariance within them; it is left
    out where there are none. ``with_gram`` is XXᵀQ, where the kernel needs it.
    """

    def __init__(
        self, kernel: Kernel, fit: SupportFit, clusters: Clusters | None, with_gram: Floats | float
    ) -> None:
        self.kernel, self._clusters, basis = kernel, clusters, fit.basis
        scaled, scale = fit.regression.apply_scale, fit.regression.scale
        moved = scaled(kernel.multiply_vectors(scaled(basis), with_gram))
        inner = basis.T @ moved
        values, vectors = np.linalg.eigh(np.eye(len(inner)) - (inner + inner.T) / 2)
        refit = (moved - basis @ inner) @ (vectors / np.sqrt(np.maximum(values, 1e-5)))
        self._refit, self._factor = refit.astype(np.float32), scaled(kernel.factor)
        # The kernel's own diagonal term and D are one matrix on the pattern of the clusters.
        local = kernel.identity * scaled(scaled(np.ones(len(basis))))
        if clusters is not None:
            pattern = kernel.get_pattern(clusters)
            if scale is not None:
                pattern = pattern * clusters.compute_pattern(scale[:, None], scale[:, None])
            target = _project_pattern(clusters, basis, pattern, moved) + clusters.compute_pattern(
                refit, refit
            )
            local = clusters.build_diagonal_pattern(local) - _solve_centring(
                clusters, fit, target, pattern
            )
        self._multiply = partial(
            (clusters or Clusters(0)).multiply_pattern, local.astype(np.float32)
        )

    def __call__(self, replicates: list[Replicates], score_squares: Floats) -> Floats:
        """The form at each residual, given ‖Xᵀr‖²."""
        low_rank, rest = np.hstack([self._compute_terms(batch) for batch in replicates])
        rest += self.kernel.gram * score_squares
        values = rest + self.kernel.sign * low_rank
        if self._clusters is not None and values.std() < NEGLIGIBLE_SPREAD * np.abs(rest).mean():
            return np.zeros_like(values)
        return values

    def _compute_terms(self, batch: Replicates) -> Floats:
        low_rank, refit = (batch.compute_products(matrix) for matrix in (self._factor, self._refit))
        rest = batch.compute_quadratic_form(self._multiply) + np.einsum("ij,ij->j", refit, refit)
        return np.array([np.einsum("ij,ij->j", low_rank, low_rank), rest], float)


def _project_pattern(clusters: Clusters, basis: Floats, pattern: Floats, moved: Floats) -> Floats:
    """The pattern of MBM, from the pattern of a symmetric B and from ``moved`` = BQ."""
    half = basis @ (basis.T @ moved) / 2 - moved
    return pattern + clusters.compute_pattern(basis, half) + clusters.compute_pattern(half, basis)


def _solve_centring(clusters: Clusters, fit: SupportFit, target: Floats, start: Floats) -> Floats:
    """The D whose MDM has the pattern ``target``, by preconditioned conjugate gradients.

    A step costs nk², where a direct solve would cost n³ for each support.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    basis, fixed_effects = fit.single_basis, fit.regression.design.fixed_effects

    def apply_operator(pattern: Floats) -> Floats:
        moved = clusters.multiply_pattern(pattern.astype(np.float32), basis)
        if fixed_effects is not None:
            pattern = clusters.demean_pattern(pattern, fixed_effects)
            moved = fixed_effects.project(moved)
        return _project_pattern(clusters, basis, pattern, moved)

    complement = np.maximum(1 - fit.leverage, _MIN_PRECONDITIONER)[:, None]
    diagonal = clusters.compute_pattern(complement, complement)
    initial = start.astype(float)
    shape = (len(initial), len(initial))
    # The ridge keeps the system solvable where a row is fitted exactly.
    system = LinearOperator(shape, lambda v: apply_operator(v) + _CENTRE_RIDGE * v, dtype=float)
    jacobi = LinearOperator(shape, lambda v: v / diagonal, dtype=float)
    remainder = target - apply_operator(initial)
    correction, _ = cg(system, remainder, rtol=_CENTRE_TOLERANCE, maxiter=_CENTRE_STEPS, M=jacobi)
    return initial + correction
