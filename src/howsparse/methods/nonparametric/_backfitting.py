"""Weighted backfitting on linear terms and on partitions of the rows."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from howsparse._compile import compiled
from howsparse._random import spawn_stream
from howsparse._types import Floats, Indices
from howsparse.design import Design

_MIN_EIGENVALUE = 1e-10  # Relative to the largest. Smaller ones are due to collinear columns.
_PROBE_COUNT = 4  # Random vectors, which estimate the residual degrees of freedom to a few percent.


@dataclass(frozen=True, eq=False)
class Cells:
    """Sets of rows with equal inputs. Trees and partitions need only one row of each."""

    codes: Indices
    """The cell of each row."""
    rows: Indices
    """One row of each cell."""

    @classmethod
    def from_inputs(cls, inputs: Floats | Indices) -> Self:
        """Group the equal rows of ``inputs``, by a random linear hash."""
        keys = np.zeros(len(inputs))
        # A matrix product may round equal rows differently.
        for column, factor in zip(inputs.T, spawn_stream(0, 0).random(len(inputs.T)), strict=True):
            keys += column * np.float64(factor)
        _, rows, codes = np.unique(keys, return_index=True, return_inverse=True)
        return cls(codes, rows)

    def sum_rows(self, values: Floats) -> Floats:
        """Sum a vector within each cell."""
        return np.bincount(self.codes, values).astype(float)


class Residualiser:
    """Removes the covariates, ``columns`` and the group means of ``partitions`` from vectors.

    Each row of ``partitions`` has the group of each of the ``cells``.
    """

    def __init__(
        self, design: Design, weights: Floats, columns: Floats, cells: Cells, partitions: Indices
    ) -> None:
        self._design, self._weights, self._cells = design, weights, cells
        self._partitions = np.ascontiguousarray(partitions, np.int32)
        columns = self._remove_fixed_effects(np.hstack([design.raw_basis, columns]))
        gram = (columns.T * weights) @ columns
        norms = np.sqrt(gram.diagonal()) + 1e-150
        values, vectors = np.linalg.eigh(gram / np.outer(norms, norms))
        is_kept = values > _MIN_EIGENVALUE * values.max(initial=0)
        self._basis = columns @ (vectors[:, is_kept] / np.sqrt(values[is_kept]) / norms[:, None])

    def add_partitions(self, partitions: Indices) -> Residualiser:
        """Return the operator that also removes the group means of ``partitions``, first."""
        extended = copy(self)
        extended._partitions = np.vstack([partitions, self._partitions], dtype=np.int32)
        return extended

    def residualise(self, vectors: Floats, step: float = 1.0) -> Floats:
        """Run one pass on the columns of ``vectors``, removing ``step`` times each group mean."""
        vectors = self._remove_linear_part(self._remove_fixed_effects(vectors))
        if not len(self._partitions):
            return vectors
        # The linear part is removed first, so float32 suffices for what is left.
        result = np.ascontiguousarray(vectors, np.float32)
        weights, codes = self._weights.astype(np.float32), self._cells.codes
        _subtract_group_means(result, weights, codes, self._partitions, step)
        return self._remove_linear_part(result.astype(vectors.dtype, copy=False))

    def compute_residual(self, response: Floats, steps: Sequence[float] = (1.0,)) -> Floats:
        """Run one pass on the vector ``response`` for each of the ``steps``."""
        residual = response[:, None]
        for step in steps:
            residual = self.residualise(residual, step)
        return residual[:, 0]

    def estimate_df_ratio(self) -> float:
        """Return the proportion of the variance of independent noise that remains in a residual."""
        probes = spawn_stream(0, 1).standard_normal((len(self._weights), _PROBE_COUNT), np.float32)
        remaining = np.sum(self._weights @ np.square(self.residualise(probes)))
        return float(remaining / np.sum(self._weights @ np.square(probes)))

    @cached_property
    def _single_basis(self) -> Floats:
        return self._basis.astype(np.float32)

    def _remove_linear_part(self, vectors: Floats) -> Floats:
        basis = self._single_basis if vectors.dtype == np.float32 else self._basis
        return vectors - basis @ (basis.T @ (vectors * self._weights[:, None].astype(basis.dtype)))

    def _remove_fixed_effects(self, vectors: Floats) -> Floats:
        if self._design.fixed_effects is None:
            return vectors
        scale = self._design.row_scale[:, None].astype(vectors.dtype)
        return self._design.fixed_effects.project(vectors * scale) / scale


@compiled
def _subtract_group_means(
    vectors: Floats, weights: Floats, cells: Indices, partitions: Indices, step: float
) -> None:
    """Subtract, in place, ``step`` times the weighted group means of each partition in turn."""
    width, cell_count = vectors.shape[1], partitions.shape[1]
    # The last column holds the weights, and the others the weighted sums of what is left.
    sums = np.zeros((cell_count, width + 1), np.float32)
    for row in range(len(cells)):
        for column in range(width):
            sums[cells[row], column] += weights[row] * vectors[row, column]
        sums[cells[row], width] += weights[row]
    initial, group_count = sums.copy(), partitions.max() + 1
    means, previous = np.zeros((group_count, width + 1), np.float32), partitions[0]
    # Each loop over the cells subtracts the means of one partition, and sums those of the next.
    for index in range(len(partitions) + 1):
        groups = partitions[min(index, len(partitions) - 1)]
        totals = np.zeros((group_count, width + 1), np.float32)
        for cell in range(cell_count):
            old, new, weight = np.uint32(previous[cell]), np.uint32(groups[cell]), sums[cell, width]
            for column in range(width + 1):
                value = sums[cell, column] - weight * means[old, column]
                sums[cell, column] = value
                totals[new, column] += value
        for group in range(group_count):
            for column in range(width):
                means[group, column] = step * totals[group, column] / (totals[group, width] + 1e-30)
        previous = groups
    for row in range(len(cells)):
        cell = cells[row]
        scale = np.float32(1) / (sums[cell, width] + np.float32(1e-30))
        for column in range(width):
            vectors[row, column] -= (initial[cell, column] - sums[cell, column]) * scale
