"""Standardising a block in one sweep. Only passes over large files load this, and Numba with it."""

import numpy as np

from howsparse._compile import compiled_exactly
from howsparse._types import Floats, Indices


@compiled_exactly
def standardise_columns(
    lines: Floats,
    chosen: Indices,
    fills: Floats,
    offsets: Floats,
    row_scale: Floats,
    fitted: Floats,
    factors: Floats,
    out: Floats,
) -> None:
    """Each line is a column of X. The steps are those of NumPy's path, and round alike.

    ``fitted`` is the columns' fit on the covariates, and has no lines where there are none.
    """
    for j in range(len(chosen)):
        line, target = lines[chosen[j]], out[j]
        fill, offset, factor = fills[j], offsets[j], factors[j]
        for i in range(len(line)):
            entry = np.float64(line[i])
            value = ((entry if abs(entry) < np.inf else fill) - offset) * row_scale[i]
            if len(fitted):
                value -= fitted[j, i]
            target[i] = value * factor
