"""Compiled steps of the subset search, on a Gram matrix G and c = Xᵀy with ‖y‖ = 1.

A fit on a support S is kept in swept form, so that adding or dropping a column, or scanning all
swaps, costs |S| times the size of the working set, whatever the number of rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from howsparse._compile import compiled_in_place, inlined, inner
from howsparse._types import Floats, Indices, Mask

COLLINEAR = 1e-9
"""A column may enter only if this much of its squared norm lies outside the support."""
ROUNDING = 1e-14
"""Rounding error of an RSS that is computed from G, for each unit of ‖coef‖²."""
SWAP_GAIN = 1e-6
"""The fraction of the RSS that a swap must remove, so that rounding cannot cause a cycle."""
_LARGE_SUPPORT = (
    64  # Past this size, swaps of one noise column for another would take most of the time.
)
_INDEX_MASK = 2**20 - 1  # More columns than any Gram matrix in memory has.
_EXCLUDED = 1e30  # A norm threshold that excludes a column.
_IMPROVEMENT_RATIO = 1 - 1e-7  # Smaller gains may be rounding, which differs between storages.


class _Fit(NamedTuple):
    support: Indices
    slopes: Floats  # (G_SS)⁻¹ G_S·
    inverse: Floats  # (G_SS)⁻¹
    coef: Floats
    norms: Floats  # squared norm of each column, less its projection on S
    scores: Floats  # inner product of each column with the residual
    floor: Floats  # minimum norm for entry; `_EXCLUDED` for members and banned columns


def _start_fit(gram: Floats, scores: Floats, support: Indices, capacity: int) -> tuple[_Fit, int]:
    """Allocate a fit of up to ``capacity`` columns, and add the independent ones of ``support``."""
    m = len(scores)
    fit = _Fit(
        np.empty(capacity, np.int64),
        np.empty((capacity, m)),
        np.empty((capacity, capacity)),
        np.empty(capacity),
        gram.diagonal().copy(),
        scores.copy(),
        np.full(m, COLLINEAR),
    )
    return fit, _add_columns(gram, fit, np.ascontiguousarray(support, np.int64))


@compiled_in_place
def _add_columns(gram: Floats, fit: _Fit, support: Indices) -> int:
    size: Any = np.int64(0)  # Here and below, a literal would compile each step a second time.
    for j in support:
        if size < len(fit.support) and fit.norms[j] > fit.floor[j]:
            size = _add_column(gram, fit, size, j)
    return size


@inner
def _subtract_multiple(target: Floats, factor: float, source: Floats) -> None:
    for t in range(len(target)):
        target[t] -= factor * source[t]


@inner
def _add_column(gram: Floats, fit: _Fit, size: int, j: int) -> int:
    support, slopes, inverse, coef, norms, scores, floor = fit
    row = slopes[size]
    for t in range(len(row)):
        row[t] = gram[j, t]
    for a in range(size):
        _subtract_multiple(row, gram[j, support[a]], slopes[a])
    precision = 1 / norms[j]
    step = scores[j] * precision
    for t in range(len(row)):
        overlap = row[t]
        norms[t] -= overlap * overlap * precision
        scores[t] -= overlap * step
        row[t] = overlap * precision
    for a in range(size):
        slope = slopes[a, j]
        inverse[a, size] = inverse[size, a] = -slope * precision
        coef[a] -= slope * step
        _subtract_multiple(slopes[a], slope, row)
    for a in range(size):
        _subtract_multiple(inverse[a, :size], -inverse[a, size] / precision, inverse[size])
    support[size], coef[size], inverse[size, size], floor[j] = j, step, precision, _EXCLUDED
    return size + 1


@inner
def _drop_column(fit: _Fit, size: int, i: int) -> int:
    support, slopes, inverse, coef, norms, scores, floor = fit
    row, norm, last = slopes[i], 1 / inverse[i, i], size - 1
    step = coef[i] * norm
    for t in range(len(row)):
        norms[t] += row[t] * row[t] * norm
        scores[t] += row[t] * step
    for a in range(size):
        if a != i:
            factor = inverse[a, i] * norm
            coef[a] -= factor * coef[i]
            _subtract_multiple(slopes[a], factor, row)
            _subtract_multiple(inverse[a, :size], factor, inverse[i])
    floor[support[i]] = COLLINEAR
    support[i], coef[i] = support[last], coef[last]
    for t in range(len(row)):
        row[t] = slopes[last, t]
    for a in range(last):
        inverse[i, a] = inverse[a, i] = inverse[last, a]
    inverse[i, i] = inverse[last, last]
    return last


@inner
def _find_best_addition(
    fit: _Fit, row: Floats, norm: float, step: float, threshold: float
) -> tuple[int, float]:
    """Find the column that lowers the RSS most, by over ``threshold``, with ``row`` added back."""
    norms, scores, floor = fit.norms, fit.scores, fit.floor
    # Counting is vectorised, and most scans find nothing.
    passing = 0
    for t in range(len(row)):
        score, free = scores[t] + step * row[t], norms[t] + norm * row[t] * row[t]
        passing += (score * score > threshold * free) & (free > floor[t])
    if not passing:
        return -1, threshold
    # Positive floats sort as their bit patterns. With the index in the low bits, argmax vectorises.
    top: Any = 0
    for t in range(len(row)):
        score, free = scores[t] + step * row[t], norms[t] + norm * row[t] * row[t]
        bits = np.float64(score * score / max(free, COLLINEAR)).view(np.int64)
        top = max(top, ((bits | _INDEX_MASK) - t) * (free > floor[t]))
    if not top:
        return -1, threshold
    t = _INDEX_MASK - (top & _INDEX_MASK)
    return t, (scores[t] + step * row[t]) ** 2 / (norms[t] + norm * row[t] * row[t])


@inner
def _compute_rss(scores: Floats, fit: _Fit, size: int) -> float:
    rss = 1.0
    for a in range(size):
        rss -= fit.coef[a] * scores[fit.support[a]]
    return rss


@inner
def _update_best(
    gram: Floats, scores: Floats, fit: _Fit, size: int, best_rss: Floats, best: Indices
) -> None:
    """Store the support if it is the best of its size."""
    if _compute_rss(scores, fit, size) >= best_rss[size] * _IMPROVEMENT_RATIO:
        return
    # The RSS at these coefficients is an upper bound, despite accumulated rounding error.
    rss = 1 + ROUNDING
    for a in range(size):
        slope = ROUNDING * fit.coef[a] - 2 * scores[fit.support[a]]
        for b in range(size):
            slope += gram[fit.support[a], fit.support[b]] * fit.coef[b]
        rss += fit.coef[a] * slope
    if rss < best_rss[size] * _IMPROVEMENT_RATIO:
        best_rss[size] = rss
        for a in range(size):
            best[size, a] = fit.support[a]


@inlined
def _run_swaps(gram: Floats, scores: Floats, fit: _Fit, size: int, swap_tolerance: float) -> None:
    """Apply the best swap until none lowers the RSS."""
    fraction = swap_tolerance if size > _LARGE_SUPPORT else SWAP_GAIN
    for _ in range(2 * size + 4):
        leaving: Any = np.int64(-1)
        entering = leaving
        margin = fraction * abs(_compute_rss(scores, fit, size)) + ROUNDING
        for i in range(size):
            norm = 1 / fit.inverse[i, i]
            loss = fit.coef[i] * fit.coef[i] * norm
            j, gain = _find_best_addition(
                fit, fit.slopes[i], norm, fit.coef[i] * norm, loss + margin
            )
            if j >= 0:
                leaving, entering, margin = i, j, gain - loss
        if entering < 0:
            return
        _add_column(gram, fit, _drop_column(fit, size, leaving), entering)


@inner
def _find_weakest_member(fit: _Fit, size: int) -> int:
    weakest = 0
    for i in range(1, size):
        if (
            fit.coef[i] * fit.coef[i] * fit.inverse[weakest, weakest]
            < fit.coef[weakest] * fit.coef[weakest] * fit.inverse[i, i]
        ):
            weakest = i
    return weakest


def run_stepwise(
    gram: Floats,
    scores: Floats,
    start: Indices,
    banned: Mask,
    top: int,
    low: int,
    swap_tolerance: float,
    best_rss: Floats,
    best: Indices,
) -> Indices:
    """Step forward from ``start`` to size ``top``, unban all columns, and eliminate to ``low``.

    Row k of ``best`` receives any support of size k that beats ``best_rss[k]``. Returns the
    oversized support from the forward steps. A swap in a large support must remove the fraction
    ``swap_tolerance`` of the RSS.
    """
    fit, size = _start_fit(gram, scores, start, top)
    fit.floor[banned] = _EXCLUDED
    oversized = np.empty(top, np.int64)
    size = _run_steps(
        gram, scores, fit, size, banned, low, swap_tolerance, best_rss, best, oversized
    )
    return oversized[:size]


@compiled_in_place
def _run_steps(
    gram: Floats,
    scores: Floats,
    fit: _Fit,
    size: int,
    banned: Mask,
    low: int,
    swap_tolerance: float,
    best_rss: Floats,
    best: Indices,
    oversized: Indices,
) -> int:
    while size < len(oversized):
        _update_best(gram, scores, fit, size, best_rss, best)
        j, _ = _find_best_addition(fit, scores, 0.0, 0.0, ROUNDING**2)
        if j < 0:
            break
        size = _add_column(gram, fit, size, j)
    reached_size, has_ban = size, True
    while size > 0:
        _run_swaps(gram, scores, fit, size, swap_tolerance)
        if has_ban:
            for a in range(size):
                oversized[a] = fit.support[a]
            for j in range(len(banned)):
                if banned[j]:
                    fit.floor[j] = COLLINEAR
            has_ban = False
            continue
        _update_best(gram, scores, fit, size, best_rss, best)
        # Continue below ``low`` while elimination improves the stored supports.
        if size <= low and not _is_drop_improving(scores, fit, size, best_rss):
            break
        size = _drop_column(fit, size, _find_weakest_member(fit, size))
    return reached_size


@inlined
def _is_drop_improving(scores: Floats, fit: _Fit, size: int, best_rss: Floats) -> bool:
    """Whether dropping the weakest column would beat the best support of that size."""
    i = _find_weakest_member(fit, size)
    rss = _compute_rss(scores, fit, size) + fit.coef[i] * fit.coef[i] / fit.inverse[i, i]
    return rss < best_rss[size - 1] * _IMPROVEMENT_RATIO


def find_best_partners(gram: Floats, scores: Floats, support: Indices) -> tuple[Indices, Floats]:
    """For each column, find the earlier one with which it lowers the RSS most, and that gain."""
    fit, size = _start_fit(gram, scores, support, len(support))
    partners, gains = np.zeros(len(scores), np.int64), np.zeros(len(scores))
    _scan_pairs(gram, fit, size, np.empty(len(scores)), partners, gains)
    return partners, gains


@compiled_in_place
def _scan_pairs(
    gram: Floats, fit: _Fit, size: int, overlaps: Floats, partners: Indices, gains: Floats
) -> None:
    for j in range(len(gram)):
        if fit.norms[j] > fit.floor[j]:
            row = overlaps[:j]
            for t in range(j):
                row[t] = gram[j, t]
            for a in range(size):
                _subtract_multiple(row, gram[j, fit.support[a]], fit.slopes[a])
            step = fit.scores[j] / fit.norms[j]
            partner, gain = _find_best_addition(fit, row, -1 / fit.norms[j], -step, 0.0)
            if partner >= 0:
                partners[j], gains[j] = partner, gain + step * fit.scores[j]


def enumerate_supports(
    gram: Floats, scores: Floats, top: int, best_rss: Floats, best: Indices
) -> None:
    """Evaluate every support of up to ``top`` columns, depth first."""
    fit, size = _start_fit(gram, scores, np.empty(0, np.int64), top)
    _search_depth_first(gram, scores, fit, size, best_rss, best)


@compiled_in_place
def _search_depth_first(
    gram: Floats, scores: Floats, fit: _Fit, size: int, best_rss: Floats, best: Indices
) -> None:
    top, j = len(fit.support), size
    while True:
        if size == top - 1:
            threshold = max(_compute_rss(scores, fit, size) - best_rss[top], 0.0)
            last, _ = _find_best_addition(fit, scores, 0.0, 0.0, threshold)
            if last >= 0:
                _update_best(gram, scores, fit, _add_column(gram, fit, size, last), best_rss, best)
                _drop_column(fit, top, size)
        if size < top - 1 and j < len(scores):
            if fit.norms[j] > fit.floor[j]:
                size = _add_column(gram, fit, size, j)
                _update_best(gram, scores, fit, size, best_rss, best)
            j += 1
        elif size == 0:
            return
        else:
            j = fit.support[size - 1] + 1
            size = _drop_column(fit, size, size - 1)
            if size == 0:
                # Reinitialising stops rounding errors from accumulating.
                for t in range(len(scores)):
                    fit.norms[t], fit.scores[t] = gram[t, t], scores[t]


def find_dependences(gram: Floats, null_r2: float, max_size: int) -> Indices:
    """Find, in row j, column j and its forward-selected predictors, padded with −1.

    A step must remove the fraction ``null_r2`` of the column's residual sum of squares.
    """
    m = len(gram)
    sets = np.full((m, max_size), -1)
    directions, norms, scores = np.empty((max_size, m)), np.empty(m), np.empty(m)
    fit = _Fit(
        np.empty(0, np.int64), directions, directions, norms, norms, scores, np.full(m, COLLINEAR)
    )
    _regress_columns(gram, fit, null_r2, sets)
    return sets


@compiled_in_place
def _regress_columns(gram: Floats, fit: _Fit, null_r2: float, sets: Indices) -> None:
    directions, norms, scores = fit.slopes, fit.norms, fit.scores
    m, max_size = sets.shape
    for j in range(m):
        sets[j, 0], left, fit.floor[j] = j, 1.0, _EXCLUDED
        for t in range(m):
            norms[t], scores[t] = 1.0, gram[j, t]
        for size in range(max_size - 1):
            best, gain = _find_best_addition(fit, scores, 0.0, 0.0, null_r2 * left)
            if best < 0 or left - gain < 100 * COLLINEAR:
                break
            sets[j, size + 1], left, row = best, left - gain, directions[size]
            for t in range(m):
                row[t] = gram[best, t]
            for a in range(size):
                _subtract_multiple(row, directions[a, best], directions[a])
            scale = 1 / math.sqrt(norms[best])
            step = scores[best] * scale
            for t in range(m):
                row[t] *= scale
                norms[t] -= row[t] * row[t]
                scores[t] -= step * row[t]
        fit.floor[j] = COLLINEAR


def residualise_sets(
    gram: Floats, scores: Floats, support: Indices, sets: Indices
) -> tuple[Floats, Floats]:
    """Compute each set's lower partial Gram matrix given ``support``, and its scores over √RSS."""
    fit, size = _start_fit(gram, scores, support, len(support))
    members, is_member = fit.support[:size], sets >= 0
    length = math.sqrt(max(1 - float(fit.coef[:size] @ scores[members]), ROUNDING))
    grams = gram[sets[:, :, None], sets[:, None]]
    grams -= gram[members].T[sets] @ fit.slopes[:size].T[sets].mT
    return grams * is_member[:, :, None], fit.scores[sets] * is_member / length


def compute_set_gains(grams: Floats, scores: Floats) -> Floats:
    """Compute the sum of squares that the first 1, 2, ... columns of each set explain."""
    width = scores.shape[1]
    gains, factor, effects = np.zeros(scores.shape), np.zeros((width, width)), np.zeros(width)
    _factorise_sets(np.ascontiguousarray(grams), scores, factor, effects, gains)
    return gains


@compiled_in_place
def _factorise_sets(
    grams: Floats, scores: Floats, factor: Floats, effects: Floats, gains: Floats
) -> None:
    for i in range(len(scores)):
        total = 0.0
        for a in range(len(effects)):
            norm, score = grams[i, a, a], scores[i, a]
            for b in range(a if norm > COLLINEAR else 0):
                overlap = grams[i, a, b]
                for c in range(b):
                    overlap -= factor[a, c] * factor[b, c]
                # The diagonal holds reciprocals, and 0 for a column that adds nothing.
                factor[a, b] = overlap * factor[b, b]
                norm -= factor[a, b] * factor[a, b]
                score -= factor[a, b] * effects[b]
            factor[a, a] = 1 / math.sqrt(norm) if norm > COLLINEAR else 0.0
            effects[a] = score * factor[a, a]
            total += effects[a] * effects[a]
            gains[i, a] = total
