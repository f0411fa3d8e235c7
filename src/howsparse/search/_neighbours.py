"""Nearest neighbours of columns, up to sign, from the signs of random projections (SimHash)."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from howsparse._compile import compiled_in_place, define_intrinsic
from howsparse._progress import add_heartbeats
from howsparse._types import Indices

ALL_PAIRS_BITS = 512
"""In so many signs, a total and one of its five parts agree by 6.7 standard errors."""
HASHED_BITS = 128
NEIGHBOUR_COUNT = 16
_CLASSES = 32  # A column keeps its nearest in each class of columns, which needs no branches.
_MIN_THREADED_COLUMNS = 8_000  # Fewer are compared faster than threads can share the work.
_HASH_TABLES = 24  # Among 100,000 columns, a pair with r = 0.95 is then missed once in 1,000.
_WINDOW = 2  # The following columns, in a table's order, with which a column is compared.
_MIN_AGREEMENT = 24  # Signs beyond half of HASHED_BITS, which corresponds to r = 0.55.
_INDEX_MASK = 2**32 - 1


def find_all_neighbours(signs: Indices) -> Indices:
    """Compare all pairs of rows of ``signs``, and list each row's neighbours, the closest last."""
    p = len(signs)
    padded = np.pad(signs, ((0, -p % _CLASSES), (0, 0)))
    by_class = np.ascontiguousarray(padded.reshape(-1, _CLASSES, signs.shape[1]).transpose(1, 2, 0))
    best = np.zeros((_CLASSES, _CLASSES, by_class.shape[2]), np.int64)

    def compare_classes(own: Any, other: Any) -> None:
        _compare_signs(by_class, own, other, best[own, other], best[other, own])

    pairs = np.tril_indices(_CLASSES)
    if p < _MIN_THREADED_COLUMNS:
        list(add_heartbeats(map(compare_classes, *pairs, strict=True)))
    else:
        with ThreadPoolExecutor(_count_blas_threads()) as threads:
            list(add_heartbeats(threads.map(compare_classes, *pairs, buffersize=_CLASSES)))
    keys = np.ascontiguousarray(best.transpose(2, 0, 1)).reshape(-1, _CLASSES)[:p]
    keys.sort(axis=1)
    return np.minimum(keys[:, -NEIGHBOUR_COUNT:] & _INDEX_MASK, p - 1)


def find_hashed_neighbours(signs: Indices) -> tuple[Indices, Indices]:
    """Find highly correlated columns by locality-sensitive hashing, in time p·log p.

    Each table sorts the columns by some of their signs, and compares those that come next to each
    other. Returns the columns that have a neighbour, and their neighbours, padded with themselves.
    """
    rng, index = np.random.default_rng(0), np.arange(len(signs), dtype=np.int64)
    sign_bytes = np.ascontiguousarray(signs.view(np.uint8).T)
    words, pairs = np.ascontiguousarray(signs.T), []
    for _ in add_heartbeats(range(_HASH_TABLES)):
        chosen = sign_bytes[rng.choice(len(sign_bytes), 3, replace=False)].astype(np.int64)
        keys = chosen[0] << 16 | chosen[1] << 8 | chosen[2]
        # A column and its negative get the same key.
        keys = np.minimum(keys, keys ^ (2**24 - 1))
        order = np.sort(keys << 32 | index) & _INDEX_MASK
        low, high = words.take(order, axis=1)
        for step in range(1, _WINDOW + 1):
            flips = np.bitwise_count(low[step:] ^ low[:-step])
            flips += np.bitwise_count(high[step:] ^ high[:-step])
            close = np.flatnonzero(abs(flips.astype(np.int16) - HASHED_BITS // 2) >= _MIN_AGREEMENT)
            pairs += [
                order[close] << 32 | order[close + step],
                order[close + step] << 32 | order[close],
            ]
    unique = np.unique(np.concatenate(pairs))
    own, other = unique >> 32, unique & _INDEX_MASK
    flips = np.bitwise_count(signs[own] ^ signs[other]).sum(axis=1, dtype=np.int64)
    other = other[np.lexsort((-abs(flips - HASHED_BITS // 2), own))]
    columns, starts, rows = np.unique(own, return_index=True, return_inverse=True)
    ranks = np.arange(len(own)) - starts[rows]
    neighbours, kept = np.repeat(columns[:, None], NEIGHBOUR_COUNT, axis=1), ranks < NEIGHBOUR_COUNT
    neighbours[rows[kept], -1 - ranks[kept]] = other[kept]
    return columns, neighbours


def _count_blas_threads() -> int:
    """Count BLAS threads, so that ``n_jobs``, threadpoolctl and joblib also limit this pool."""
    from threadpoolctl import threadpool_info

    pools = (pool for pool in threadpool_info() if pool["user_api"] == "blas")
    return min((pool["num_threads"] for pool in pools), default=1)


def _define_bit_count(context: Any, word: Any) -> Any:
    return word(word), lambda context, builder, signature, values: builder.ctpop(values[0])


_count_bits = define_intrinsic(_define_bit_count)


@compiled_in_place
def _compare_signs(
    signs: Indices, own: int, other: int, own_keys: Indices, other_keys: Indices
) -> None:
    """Update each column's best key in the other class: the similarity, then the column index."""
    left, right = signs[own], signs[other]
    for i in range(len(own_keys)):
        w0, w1, w2, w3 = left[0, i], left[1, i], left[2, i], left[3, i]
        w4, w5, w6, w7 = left[4, i], left[5, i], left[6, i], left[7, i]
        best = own_keys[i]
        column = i * _CLASSES + own
        for j in range(i if own == other else len(other_keys)):
            flips = _count_bits(w0 ^ right[0, j]) + _count_bits(w1 ^ right[1, j])
            flips += _count_bits(w2 ^ right[2, j]) + _count_bits(w3 ^ right[3, j])
            flips += _count_bits(w4 ^ right[4, j]) + _count_bits(w5 ^ right[5, j])
            flips += _count_bits(w6 ^ right[6, j]) + _count_bits(w7 ^ right[7, j])
            similarity = abs(np.int64(flips) - ALL_PAIRS_BITS // 2) << 32
            best = max(best, similarity + j * _CLASSES + other)
            other_keys[j] = max(other_keys[j], similarity + column)
        own_keys[i] = best
