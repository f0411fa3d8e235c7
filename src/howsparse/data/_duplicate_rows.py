"""Detection of duplicate rows, which would be counted as independent observations."""

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.storage import Entries, Matrix, is_dense

_MIN_EXCESS_RATIO = 20
"""Equal rows are duplicates if there are this many times more than chance predicts."""
_LEADING_COLUMN_COUNT = 32
"""This many columns distinguish the rows of most designs."""
_MAX_COINCIDENT_PROPORTION = 0.02
"""Up to this proportion of rows, or one row, units with different IDs may be equal in X and y. More
indicate a table that was numbered after it was concatenated with itself."""


def find_duplicate_rows(matrix: Matrix, y: Floats) -> Indices:
    """Pairs of a row and the earlier row that it equals in X and y, unless chance explains them.

    X is not read if the values of y are distinct, and only until its rows differ wherever y ties.
    """
    no_pairs = np.empty((0, 2), np.intp)
    y_codes = _encode_values(y)
    if _count_pairs(y_codes) == 0:
        return no_pairs
    leading = matrix.take(np.arange(min(_LEADING_COLUMN_COUNT, matrix.shape[1])))
    x_codes = _encode_rows(leading)
    blocks = matrix.map_blocks(_encode_rows)
    while _count_pairs(joint_codes := _combine_codes(x_codes, y_codes)):
        if (block_codes := next(blocks, None)) is None:
            break
        x_codes = _combine_codes(x_codes, block_codes)
    if not _exceeds_chance(x_codes, y_codes, joint_codes, leading):
        return no_pairs
    pairs = _pair_with_originals(joint_codes)
    if matrix.row_ids is not None:
        same_id_pairs = _pair_with_originals(_combine_codes(joint_codes, matrix.row_ids))
        if len(pairs) - len(same_id_pairs) <= max(_MAX_COINCIDENT_PROPORTION * len(y), 1):
            return same_id_pairs
    return pairs


def _pair_with_originals(codes: Indices) -> Indices:
    rows = np.arange(len(codes))
    originals = np.unique(codes, return_index=True)[1][codes]
    return np.column_stack([rows, originals])[rows != originals]


def _exceeds_chance(
    x_codes: Indices, y_codes: Indices, joint_codes: Indices, leading: Floats
) -> bool:
    n_rows, joint_ties = len(joint_codes), _count_pairs(joint_codes)
    x_ties, y_ties = _count_pairs(x_codes) - joint_ties, _count_pairs(y_codes) - joint_ties
    y_counts = np.bincount(y_codes)
    if 4 * len(y_counts) > n_rows and 10 * y_counts.max() <= n_rows:
        other_pairs = n_rows * (n_rows - 1) / 2 - x_ties - joint_ties
        return joint_ties > _MIN_EXCESS_RATIO * (x_ties + 1) * (y_ties + 1) / (other_pairs + 1)
    # A discrete y may be nearly determined by x, so that equal x give equal y. Dropping such rows
    # would bias the mean of y, so ties in x itself must be improbable.
    if x_ties or not joint_ties:
        return False
    counts = np.bincount(joint_codes)
    is_concatenated = len(counts) >= _MIN_EXCESS_RATIO and counts.min() == counts.max()
    n_values = max(len(np.unique(column)) for column in leading.T)
    return bool(is_concatenated or (n_values >= _MIN_EXCESS_RATIO and n_values > 0.9 * len(counts)))


def _encode_rows(entries: Entries) -> Indices:
    """Codes that are equal for equal rows."""
    if not is_dense(entries):
        # A sparse product adds each row's terms in one order, so equal rows give equal sums.
        weights = np.random.default_rng(0).uniform(1, 2, entries.shape[1])
        return _encode_values(entries @ weights)
    rows = np.add(entries, 0, order="C")  # Adding 0 turns −0.0 into 0.0.
    return _encode_values(rows.view(f"V{rows.shape[1] * rows.itemsize}").ravel())


def _encode_values(values: np.ndarray) -> Indices:
    return np.unique(values, return_inverse=True)[1]


def _combine_codes(first: Indices, second: Indices) -> Indices:
    return _encode_values(first * (int(second.max()) + 1) + second)


def _count_pairs(codes: Indices) -> int:
    sizes = np.bincount(codes)
    return int(sizes @ (sizes - 1)) // 2
