"""A random projection of X that preserves the inner products of its rows."""

from functools import partial

import numpy as np

from howsparse._types import Floats
from howsparse.design import Block, Design

_SKETCH_WIDTH = 256  # The standard error of a cosine between two rows is then 0.06.
MAX_EXACT_WIDTH = 384  # Up to here, the columns themselves cost little more than their sketch.
_HASH_SIZE = 4
_HASH_FREQUENCY = 30  # Columns with a correlation under 0.995 then get independent weights.


def compute_row_sketch(design: Design) -> Floats:
    """Compute random sums of the columns, or all columns of a narrow X, in float32."""
    width = design.n_features if design.n_features <= MAX_EXACT_WIDTH else _SKETCH_WIDTH
    return _project_columns(design, width)


def compute_row_probes(design: Design, count: int) -> Floats:
    """Compute ``count`` random sums of the columns, or all columns where there are no more."""
    return _project_columns(design, min(count, design.n_features)).astype(float)


def _project_columns(design: Design, width: int) -> Floats:
    def compute_projection() -> Floats:
        # A feature of several columns has the weight of one, or its categories would dominate.
        scale = np.bincount(design.variables)[design.variables, None].astype(np.float32) ** -0.5
        if width == design.n_features:
            return design.combine(np.diagflat(scale))
        rng = np.random.default_rng(0)
        hashes = rng.standard_normal((design.n_samples, _HASH_SIZE), np.float32)
        frequencies = _HASH_FREQUENCY * rng.standard_normal((_HASH_SIZE, width), np.float32)
        sums = design.map_blocks(partial(_project_block, hashes, frequencies, scale))
        return sum(sums, np.zeros(1, np.float32))

    return design.get_cached((_project_columns, width), compute_projection)


def _project_block(
    hashes: Floats, frequencies: Floats, scale: Floats, block: Block, part: slice
) -> Floats:
    """A column's weights are a pseudo-random function of its values, and not of its index."""
    return block.combine(np.sin(block.correlate(hashes) @ frequencies) * scale[part])
