"""Compiled loops of the penalised solvers."""

import math

import numpy as np

from howsparse._compile import compiled_with_nan
from howsparse._types import Floats

Moments = tuple[Floats, Floats, Floats]

# Where plain sweeps do not finish, the columns are correlated and overshooting each minimum
# (successive over-relaxation) converges sooner.
_PLAIN_SWEEPS, _RELAXATION = 6, 1.7


@compiled_with_nan
def compute_moments_by_row(X: Floats, shift: Floats, y: Floats) -> Moments:
    """Σd, Σd² and Σdy for each column d of X − shift, in one pass over a C-ordered X."""
    n, p = X.shape
    sums, squares, products = np.zeros(p), np.zeros(p), np.zeros(p)
    # Four rows at a time, or storing the sums would take longer than reading X.
    for i in range(0, n - 3, 4):
        y0, y1, y2, y3 = y[i], y[i + 1], y[i + 2], y[i + 3]
        for j in range(p):
            d0, d1 = X[i, j] - shift[j], X[i + 1, j] - shift[j]
            d2, d3 = X[i + 2, j] - shift[j], X[i + 3, j] - shift[j]
            sums[j] += d0 + d1 + d2 + d3
            squares[j] += d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
            products[j] += d0 * y0 + d1 * y1 + d2 * y2 + d3 * y3
    for i in range(n - n % 4, n):
        for j in range(p):
            d = X[i, j] - shift[j]
            sums[j] += d
            squares[j] += d * d
            products[j] += d * y[i]
    return sums, squares, products


@compiled_with_nan
def compute_moments_by_column(columns: Floats, shift: Floats, y: Floats) -> Moments:
    """The same moments, from the transpose of a Fortran-ordered X."""
    p = len(columns)
    sums, squares, products = np.empty(p), np.empty(p), np.empty(p)
    for j in range(p):
        column, origin = columns[j], shift[j]
        total = square = product = 0.0
        for i in range(len(column)):
            value = column[i] - origin
            total += value
            square += value * value
            product += value * y[i]
        sums[j], squares[j], products[j] = total, square, product
    return sums, squares, products


@compiled_with_nan
def _apply_threshold(size: float, level: float, pieces: Floats) -> float:
    """The t ≥ 0 that minimises ½(t − size)² + P(t)."""
    shrunk = 0.0
    for piece in range(pieces.shape[1]):
        shrunk = (size - level * pieces[2, piece]) / (1 - pieces[3, piece])
        if shrunk <= level * pieces[1, piece]:
            break
    return max(shrunk, 0.0)


@compiled_with_nan
def _find_piece(size: float, level: float, pieces: Floats) -> int:
    """The piece of the penalty on which a coefficient of this size lies."""
    piece = 0
    while size > level * pieces[1, piece]:
        piece += 1
    return piece


@compiled_with_nan
def _overrelax_step(value: float, step: float, level: float, pieces: Floats) -> float:
    """Over-relax a step if it stays on one quadratic piece, and so lowers the objective."""
    end = value + _RELAXATION * step
    if end * value > 0 and _find_piece(abs(end), level, pieces) == _find_piece(
        abs(value), level, pieces
    ):
        return _RELAXATION * step
    return step


@compiled_with_nan
def compute_kkt_violation(coef: Floats, scores: Floats, level: float, pieces: Floats) -> float:
    """Compute the distance of the scores Tᵀ(y − Tb) from the subdifferential, over ``level``."""
    worst = 0.0
    for j in range(len(coef)):
        size = abs(coef[j])
        piece = _find_piece(size, level, pieces)
        slope = level * pieces[2, piece] - pieces[3, piece] * size
        violation = (
            abs(math.copysign(slope, coef[j]) - scores[j]) if size else abs(scores[j]) - slope
        )
        worst = max(worst, violation)
    return worst / level


@compiled_with_nan
def run_sweeps(
    gram: Floats,
    coef: Floats,
    scores: Floats,
    rss: float,
    pieces: Floats,
    floor: float,
    ratio: float,
    tolerance: float,
    max_sweeps: int,
) -> tuple[float, bool]:
    """Cyclic coordinate descent, in place, at the level max(floor, ratio·√rss).

    Returns the new RSS, and whether the optimality conditions hold to the tolerance.
    """
    for done in range(max_sweeps):
        level = max(floor, ratio * math.sqrt(max(rss, 0.0)))
        if compute_kkt_violation(coef, scores, level, pieces) <= tolerance:
            return rss, True
        for j in range(len(coef)):
            target = coef[j] + scores[j]
            if coef[j] == 0 and abs(target) <= level:
                continue
            step = math.copysign(_apply_threshold(abs(target), level, pieces), target) - coef[j]
            if done >= _PLAIN_SWEEPS:
                step = _overrelax_step(coef[j], step, level, pieces)
            coef[j] += step
            rss += step * (step - 2 * scores[j])
            row = gram[j]
            for i in range(len(scores)):
                scores[i] -= step * row[i]
    return rss, False


@compiled_with_nan
def _solve_cholesky(factor: Floats, right: Floats, size: int, solution: Floats) -> None:
    """Solve RᵀRx = right, for R the leading upper triangle of ``factor``."""
    for i in range(size):
        solution[i] = right[i]
    for i in range(size):
        solution[i] /= factor[i, i]
        value, row, rest = solution[i], factor[i, i + 1 : size], solution[i + 1 : size]
        for j in range(len(row)):
            rest[j] -= value * row[j]
    for i in range(size - 1, -1, -1):
        value, row, rest = solution[i], factor[i, i + 1 : size], solution[i + 1 : size]
        for j in range(len(row)):
            value -= row[j] * rest[j]
        solution[i] = value / factor[i, i]


@compiled_with_nan
def _delete_cholesky_column(factor: Floats, column: int, size: int) -> None:
    """Take one variable out of a Cholesky factor, by Givens rotations."""
    for i in range(size):
        row = factor[i, max(column, i - 1) : size]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    for i in range(column, size - 1):
        upper, lower = factor[i, i : size - 1], factor[i + 1, i : size - 1]
        length = math.hypot(upper[0], lower[0])
        cos, sin = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cos * upper[j] + sin * lower[j], cos * lower[j] - sin * upper[j]


@compiled_with_nan
def descend_in_box(
    factor: Floats, descent: Floats, point: Floats, low: Floats, high: Floats
) -> None:
    """Minimise the quadratic with Hessian RᵀR and gradient −``descent`` within a box, in place.

    A coordinate that reaches a bound is fixed, and the Newton step is repeated on the rest.
    ``factor`` holds R; it and ``descent`` are overwritten.
    """
    free = np.arange(len(point))
    step = np.empty(len(point))
    for size in range(len(point), 0, -1):
        _solve_cholesky(factor, descent, size, step)
        fraction, blocked, stop = 1.0, -1, 0.0
        for i in range(size):
            bound = high[free[i]] if step[i] > 0 else low[free[i]]
            distance = abs(bound - point[free[i]])
            if distance < fraction * abs(step[i]):
                fraction, blocked, stop = distance / abs(step[i]), i, bound
        for i in range(size):
            point[free[i]] += fraction * step[i]
            descent[i] *= 1 - fraction
        if blocked < 0:
            return
        point[free[blocked]] = stop
        for i in range(blocked, size - 1):
            free[i], descent[i] = free[i + 1], descent[i + 1]
        _delete_cholesky_column(factor, blocked, size)
