"""Penalised least squares on a few columns, from their Gram matrix alone.

Coordinate descent finds out which coefficients are non-zero. Where it is slow to finish, as on
correlated columns, Newton steps solve for those coefficients exactly.
"""

import math

import numpy as np

from howsparse._types import Floats
from howsparse.solvers._penalties import Penalty

_MAX_NEWTON_STEPS = 20
_MAX_LEVELS = 20
# Keeps the Hessian definite when columns are dependent. The step then runs along the dependence
# until a coefficient reaches zero.
_DAMPING = 1e-11


class Descent:
    """Lowers the objective, changing ``coef`` and its scores Tᵀ(y − Tb) in place."""

    def __init__(self, gram: Floats, coef: Floats, scores: Floats, rss: float) -> None:
        self._gram, self._coef, self._scores, self._rss = gram, coef, scores, rss

    def minimise_objective(self, penalty: Penalty, tolerance: float) -> None:
        """Iterate toward the optimality conditions, which the caller checks."""
        if not penalty.ratio:
            self._solve_fixed_level(penalty, tolerance)
        elif not self._run_sweeps(penalty, tolerance):
            self._find_level(penalty, tolerance)

    def _solve_fixed_level(self, penalty: Penalty, tolerance: float) -> None:
        """Solve for a penalty of fixed level."""
        for _ in range(_MAX_NEWTON_STEPS):
            if self._run_sweeps(penalty, tolerance):
                return
            self._take_newton_step(penalty)

    def _find_level(self, penalty: Penalty, tolerance: float) -> None:
        """Find the Lasso level ν that equals ratio·‖residual‖.

        Fixed-point iteration can take thousands of steps. But RSS/ν² is increasing and piecewise
        linear in 1/ν², so the secant method quickly solves RSS/ν² = 1/ratio².
        """
        level, low, high = penalty.compute_level(self._rss), 0.0, math.inf
        previous = None
        for _ in range(_MAX_LEVELS):
            self._solve_fixed_level(Penalty(penalty.pieces, level), tolerance / 2)
            target = penalty.compute_level(self._rss)
            if abs(target - level) <= tolerance / 4 * level:
                return
            low, high = (level, high) if target > level else (low, level)
            point = level**-2, self._rss / level**2 - penalty.ratio**-2
            if previous is not None:
                target = _find_secant_root(previous, point)
            target = min(max(target, level / 3, penalty.floor), level * 3)
            previous = point
            level = target if low < target < high else math.sqrt(low * high)

    def _run_sweeps(self, penalty: Penalty, tolerance: float) -> bool:
        from howsparse.solvers._kernels import run_sweeps

        # About as many sweeps as cost one Newton step, whose overhead counts on small problems.
        count = (
            30 + int(np.count_nonzero(self._coef)) // 30 + 300_000 // (len(self._coef) + 30) ** 2
        )
        self._rss, converged = run_sweeps(
            self._gram, self._coef, self._scores, self._rss, *penalty, tolerance / 2, count
        )
        return converged

    def _take_newton_step(self, penalty: Penalty) -> None:
        """Minimise over the non-zero coefficients, each on its own piece of the penalty."""
        from howsparse.solvers._kernels import descend_in_box

        active = self._coef.nonzero()[0]
        if not len(active):
            return
        point, scores, level = self._coef[active], self._scores[active], penalty.floor
        signs, sizes = np.sign(point), np.abs(point)
        start, end, slope, curvature = penalty.pieces[
            :, (level * penalty.pieces[1]).searchsorted(sizes)
        ]
        rows = self._gram[active]
        hessian = rows.take(active, axis=1)
        factor = _compute_cholesky(hessian, _DAMPING - curvature)
        if factor is None:
            # Not convex here. The tangent majorises the penalty, so minimise that instead.
            start, end = np.zeros_like(start), np.full_like(end, np.inf)
            factor = _compute_cholesky(hessian, _DAMPING)
        if factor is None:
            return
        bounds = np.sort([signs * level * start, signs * level * end], axis=0)
        descend_in_box(factor, scores - signs * (level * slope - curvature * sizes), point, *bounds)
        step = point - self._coef[active]
        change = step @ rows
        self._rss += float(step @ (change[active] - 2 * scores))
        self._coef[active] = point
        self._scores -= change


def _find_secant_root(first: tuple[float, float], second: tuple[float, float]) -> float:
    """The ν at which the line through two points (1/ν², excess) crosses zero."""
    (x0, y0), (x1, y1) = first, second
    if (y1 - y0) * (x1 - x0) <= 0:
        return math.inf if y1 > 0 else 0.0
    root = x1 - y1 * (x1 - x0) / (y1 - y0)
    return root**-0.5 if root > 0 else math.inf


def _compute_cholesky(matrix: Floats, diagonal: Floats | float) -> Floats | None:
    """The C-ordered upper factor of matrix + diag(diagonal), if that is positive definite."""
    from scipy.linalg.lapack import dpotrf

    shifted = matrix.copy()
    shifted.flat[:: len(matrix) + 1] += diagonal
    lower, failed = dpotrf(shifted.T, lower=True, overwrite_a=True, clean=False)
    return None if failed else lower.T
