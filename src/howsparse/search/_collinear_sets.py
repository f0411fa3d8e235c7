"""Small sets of nearly collinear columns in a wide X, whose effects may cancel and show no score.

One pass projects each column on random vectors. The signs of the projections give each column's
nearest neighbours. The projections preserve linear relations, so each column is then regressed on
its neighbours without a further pass.
"""

import math
from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from howsparse._compile import compiled_in_place, inner
from howsparse._types import Floats, Indices
from howsparse.design import Block, Design, compute_reciprocal
from howsparse.search._kernels import compute_set_gains
from howsparse.search._neighbours import (
    ALL_PAIRS_BITS,
    HASHED_BITS,
    NEIGHBOUR_COUNT,
    find_all_neighbours,
    find_hashed_neighbours,
)
from howsparse.search._ranking import find_largest
from howsparse.storage import split_range

SET_SIZE = 8  # Six columns that cancel, and two that enter by chance.
_DIMENSIONS = 128  # Projections kept as floats. They give a residual variance to about 12%.
_FOLDED_ROWS = 1024  # Over twice as many rows are first summed into these, with random signs.
_MIN_STEP = 10  # The largest χ² among so many unrelated neighbours.
_MIN_RESOLVED_FRACTION = 1e-4  # Below this residual variance, float32 cannot choose a step.
_MAX_RESIDUAL_FRACTION = 0.5  # Above this residual variance, the effects have marginal scores.
_RESCANS = 4  # Each finds one more part of a total, of which the signs found at least one.
_RESCAN_BATCH = 64  # The products of so many sets take half the memory of the sketch.
_HASHED_RESCAN_COUNT = 8  # Hashing finds few pairs, among which the real ones rank first.
_GRAM_BATCH = 256  # The projections of so many sets stay in the processor's cache.


class CollinearSets(NamedTuple):
    """Sets of columns of one design."""

    members: Indices
    """One row for each set, padded with −1."""
    grams: Floats
    norms: Floats
    """Of all columns, in the design on which the sets were found."""
    has_all_pairs: bool
    """False if the neighbours came from hashing, which misses moderately correlated pairs."""

    def find_best_members(self, design: Design, scores: Floats, count: int) -> Indices:
        """Find the members of the ``count`` sets that explain most beyond their best column.

        Collinearity survives any linear map of the rows, so ``design`` may be a transformed one.
        """
        own = np.where(self.members < 0, 0, (scores * design.norms / self.norms)[self.members])
        joint = compute_set_gains(self.grams, own)[:, -1]
        members = self.members[find_largest(joint - np.square(own).max(axis=1), count)]
        return members[members >= 0]


def find_collinear_sets(
    design: Design, vector: Floats, *, all_pairs: bool
) -> tuple[CollinearSets, Floats]:
    """Find the sets, and compute Xᵀ``vector`` in the same pass."""
    fold, probes = _draw_probes(design.n_samples, ALL_PAIRS_BITS if all_pairs else HASHED_BITS)
    parts = design.map_blocks(partial(_project_block, fold, probes, vector))
    signs, sketch, scores = map(np.concatenate, zip(*parts, strict=True))
    order = design.canonical_order
    signs, sketch = signs.take(order, axis=0), sketch.take(order, axis=0)
    min_step = _MIN_STEP / min(design.n_samples, _DIMENSIONS)
    if all_pairs:
        columns, count = np.arange(len(sketch)), 64 + 2 * math.isqrt(len(sketch))
        members = _find_sets(
            _shrink_factors(sketch), columns, find_all_neighbours(signs), min_step, count
        )
    else:
        members = _find_sets(sketch, *find_hashed_neighbours(signs), min_step, _HASHED_RESCAN_COUNT)
    grams = _compute_set_grams(sketch, members)
    sets = CollinearSets(np.where(members < 0, -1, order[members]), grams, design.norms, all_pairs)
    return sets, scores.astype(float)


def _draw_probes(row_count: int, probe_count: int) -> tuple[Any, Floats]:
    """Draw a sparse matrix that folds the rows, if they are many, and the vectors to project on."""
    rng, fold = np.random.default_rng(0), None
    if row_count > 2 * _FOLDED_ROWS:
        from scipy import sparse

        rows, signs = np.arange(row_count), rng.choice(np.array([-1, 1], np.float32), row_count)
        fold, row_count = sparse.csc_array((signs, (rows, rows % _FOLDED_ROWS))), _FOLDED_ROWS
    probes = rng.standard_normal((row_count, probe_count), np.float32)
    # Orthogonal vectors distort less, and not at all where they span the rows.
    kept = min(row_count, _DIMENSIONS)
    probes[:, :kept] = np.linalg.qr(probes[:, :kept])[0] * math.sqrt(row_count / kept)
    return fold, probes


def _project_block(
    fold: Any, probes: Floats, vector: Floats, block: Block, _: slice
) -> tuple[Indices, Floats, Floats]:
    products = block.correlate(probes) if fold is None else block.correlate(fold) @ probes
    signs = np.packbits(products > 0, axis=1).view(np.uint64)
    sketch = np.ascontiguousarray(products[:, :_DIMENSIONS])
    sketch[:, len(probes) :] = 0
    return signs, sketch, block.correlate(vector)


def _shrink_factors(sketch: Floats) -> Floats:
    """Shrink the directions that many columns share, in which any of them resembles a total."""
    sizes, directions = np.linalg.eigh((sketch.T @ sketch).astype(float))
    # Mapping back makes the result independent of the eigenvectors' signs and order.
    shrink = directions / np.sqrt(np.maximum(sizes, sizes.mean())) @ directions.T
    shrunk = sketch @ shrink.astype(np.float32)
    shrunk *= compute_reciprocal(np.sqrt(np.einsum("ij,ij->i", shrunk, shrunk)))[:, None]
    return shrunk


def _find_sets(
    sketch: Floats, columns: Indices, neighbours: Indices, min_step: float, rescan_count: int
) -> Indices:
    """Regress ``columns`` on their ``neighbours``, and return the sets that explain most of one."""
    squares = np.einsum("ij,ij->i", sketch, sketch)

    def regress_columns(rows: Indices) -> tuple[Indices, Floats]:
        members, fractions = np.full((len(rows), SET_SIZE), -1), np.ones((len(rows), SET_SIZE))
        members[:, 0], workspace = columns[rows], np.empty((SET_SIZE + 2, NEIGHBOUR_COUNT))
        _run_forward_steps(
            sketch, squares, neighbours[rows], min_step, workspace, members, fractions
        )
        return members, fractions

    members, fractions = regress_columns(np.arange(len(columns)))
    # Parts that the signs missed correlate with the residual of their total on the other parts.
    is_open = fractions[:, -1] > _MIN_RESOLVED_FRACTION
    rows = np.union1d(
        find_largest((fractions[:, 1] - fractions[:, -1]) * is_open, rescan_count),
        find_largest((1 - fractions[:, -1]) * is_open, rescan_count),
    )
    for slot in range(_RESCANS):
        if not len(rows):
            break
        neighbours[rows, slot] = np.concatenate(list(_find_next_members(sketch, members[rows])))
        before = fractions[rows, -1]
        members[rows], fractions[rows] = regress_columns(rows)
        rows = rows[fractions[rows, -1] < (1 - 2 * min_step) * before]
    return members[fractions[:, -1] < _MAX_RESIDUAL_FRACTION]


def _compute_set_grams(sketch: Floats, members: Indices) -> Floats:
    """Compute the Gram matrices in float64, since cancelling effects leave a small difference."""
    grams = np.empty((len(members), SET_SIZE, SET_SIZE))
    for batch in split_range(0, len(members), _GRAM_BATCH):
        rows = sketch[members[batch]].astype(float)
        rows[members[batch] < 0] = 0
        np.matmul(rows, rows.mT, out=grams[batch])
    return grams


def _find_next_members(sketch: Floats, members: Indices) -> Iterator[Indices]:
    """For batches of sets, find the column that is closest to the residual of the first member."""
    grams = _compute_set_grams(sketch, members)
    coef = np.linalg.solve(grams[:, 1:, 1:] + 1e-9 * np.eye(SET_SIZE - 1), grams[:, 1:, :1])
    residuals = sketch[members[:, 0]] - (coef.mT.astype(np.float32) @ sketch[members[:, 1:]])[:, 0]
    buffer = np.empty((min(_RESCAN_BATCH, len(members)), len(sketch)), np.float32)
    for batch in split_range(0, len(members), _RESCAN_BATCH):
        own = members[batch, 0]
        products = np.matmul(residuals[batch], sketch.T, out=buffer[: len(own)])
        products[np.arange(len(own)), own] = 0
        yield np.abs(products, out=products).argmax(axis=1)


@inner
def _multiply_rows(sketch: Floats, i: int, j: int) -> np.float32:
    total = np.float32(0)
    for t in range(_DIMENSIONS):
        total += sketch[i, t] * sketch[j, t]
    return total


@compiled_in_place
def _run_forward_steps(
    sketch: Floats,
    squares: Floats,
    neighbours: Indices,
    min_step: float,
    workspace: Floats,
    members: Indices,
    fractions: Floats,
) -> None:
    """Extend each row of ``members`` by forward steps for its first column, among ``neighbours``.

    ``fractions`` receives the relative residual sum of squares after each step.
    """
    norms, scores, count = workspace[SET_SIZE], workspace[SET_SIZE + 1], neighbours.shape[1]
    for i in range(len(members)):
        column = members[i, 0]
        rss = np.float64(squares[column])
        for c in range(count):
            norms[c] = squares[neighbours[i, c]] * (neighbours[i, c] != column)
            scores[c] = _multiply_rows(sketch, column, neighbours[i, c])
        for size in range(1, members.shape[1]):
            best, gain = -1, min_step * rss
            for c in range(count):
                if norms[c] > _MIN_RESOLVED_FRACTION and scores[c] * scores[c] > gain * norms[c]:
                    best, gain = c, scores[c] * scores[c] / norms[c]
            if best < 0 or rss < _MIN_RESOLVED_FRACTION:
                break
            members[i, size], rss = neighbours[i, best], rss - gain
            for later in range(size, members.shape[1]):
                fractions[i, later] = rss / squares[column]
            scale = 1 / math.sqrt(norms[best])
            step = scores[best] * scale
            for c in range(count):
                overlap = np.float64(_multiply_rows(sketch, neighbours[i, best], neighbours[i, c]))
                for a in range(1, size):
                    overlap -= workspace[a, best] * workspace[a, c]
                workspace[size, c] = overlap = overlap * scale
                norms[c] -= overlap * overlap
                scores[c] -= step * overlap
