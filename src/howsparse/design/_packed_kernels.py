"""Compiled loops that pack and unpack allele counts. A byte holds one row of four columns."""

import numpy as np

from howsparse._compile import compiled_in_place, compiled_with_nan
from howsparse._types import Floats, Indices

MISSING_CODE = 3


@compiled_with_nan
def pack_columns(
    columns: Floats, codes: np.ndarray, sums: Indices, missing_counts: Indices
) -> bool:
    """Add the rows of ``columns`` to zeroed ``codes``; return whether all are 0, 1, 2 or NaN."""
    for j in range(len(columns)):
        column, target, shift = columns[j], codes[j >> 2], 2 * (j & 3)
        total = missing_count = valid_count = np.int32(0)
        for i in range(len(column)):
            value = column[i]
            is_missing = np.int32(value != value)
            count = np.int32(np.int32(value == 1) + 2 * np.int32(value == 2))
            target[i] |= np.uint8((count + MISSING_CODE * is_missing) << shift)
            total = np.int32(total + count)
            missing_count = np.int32(missing_count + is_missing)
            valid_count = np.int32(valid_count + np.int32((value == 0) | (count > 0)))
        if valid_count + missing_count < len(column):
            return False
        sums[j], missing_counts[j] = total, missing_count
    return True


@compiled_in_place
def unpack_columns(
    codes: np.ndarray, slots: Indices, values: Floats, row_scale: Floats, start: int, out: Floats
) -> None:
    """Write ``values[j, code]·row_scale`` to row j of ``out``, for the rows of X from ``start``."""
    scale = row_scale[start:]
    for j in range(len(slots)):
        source, target = codes[slots[j] >> 2, start:], out[j]
        low, high = np.uint8(1 << 2 * (slots[j] & 3)), np.uint8(2 << 2 * (slots[j] & 3))
        zero, one, two, missing = values[j, 0], values[j, 1], values[j, 2], values[j, 3]
        for i in range(len(target)):
            is_odd = np.uint8(source[i] & low) != 0
            small, large = one if is_odd else zero, missing if is_odd else two
            target[i] = (large if np.uint8(source[i] & high) != 0 else small) * scale[i]
