"""Null replicates of a residual, held so that their products with X are cheap.

The rows are cut into R strata, whose errors are independent. A replicate may then take each stratum
from another base replicate, so b base replicates give Rb replicates of the very same distribution,
which overlap little. A product with the base replicates, stratum by stratum,
serves them all.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from howsparse._compile import compiled, inner
from howsparse._types import Floats, Indices
from howsparse.design import DenseBlock, Strata
from howsparse.search import SupportFit

BATCH_SIZE = 512
"""The replicates in a batch. Its scores for a block of columns stay in the processor's cache."""
# Up to this many rows there are at most 8 strata, and then 16. Those halve the product with X,
# which dominates from here on. More would leave too few base replicates for an efficient product.
_MANY_ROWS = 1200
_MIN_STRATUM_ROWS = 16  # A product over fewer rows costs less than mixing its result.


def split_strata(codes: Indices) -> Strata:
    """Sets of rows of about one size, which keep the rows of one code together."""
    n_rows, n_codes = len(codes), int(codes.max()) + 1
    count = 16 if n_rows > _MANY_ROWS else 8
    while count > 1 and min(n_rows // _MIN_STRATUM_ROWS, n_codes // 2) < count:
        count //= 2
    indices = codes * count // n_codes
    if np.all(indices[1:] >= indices[:-1]):
        return [
            slice(*pair) for pair in pairwise(np.searchsorted(indices, range(count + 1)).tolist())
        ]
    return [np.flatnonzero(indices == index) for index in range(count)]


class Batch(NamedTuple):
    """What a pass over X needs of some `Replicates`."""

    base: Floats
    strata: Strata
    coordinates: Floats
    scales: Floats


class Replicates:
    """The residuals, under one fit, of all mixtures of the errors ``base``, times ``scales``."""

    def __init__(self, base: Floats, strata: Strata, fit: SupportFit) -> None:
        self.strata, self._basis = strata, fit.single_basis
        self._membership = np.zeros((len(strata), len(base)), np.float32)
        for index, rows in enumerate(strata):
            self._membership[index, rows] = 1
        self.squares = self._sum_rows(np.square(base))
        """The sum of squares of each replicate's errors."""
        if len(strata) == 1:
            base, self._basis = fit.project(base), self._basis[:, :0]
        elif (fixed_effects := fit.regression.design.fixed_effects) is not None:
            base = fixed_effects.project(base)
        self.base = base
        self.coordinates = mix_strata(self._correlate_strata(self._basis))
        """What is still to be projected out of each replicate, in terms of the fit's basis."""
        self.scales = np.ones(len(self.squares), np.float32)
        self.rss: Floats = np.ones(len(self.squares))
        """In units of sigma², where that is known."""

    def build_batch(self, scaled: Callable[[Floats], Floats]) -> Batch:
        """For products with columns whose rows are still to be scaled."""
        return Batch(scaled(self.base), self.strata, self.coordinates, self.scales)

    def compute_products(self, matrix: Floats) -> Floats:
        """The inner products of some float32 columns with each residual."""
        fitted = (matrix.T @ self._basis) @ self.coordinates
        return (mix_strata(self._correlate_strata(matrix)) - fitted) * self.scales

    def compute_quadratic_form(self, multiply: Callable[[Floats], Floats]) -> Floats:
        """rᵀDr for each residual r, where D is symmetric and stays within the strata."""
        moved, along = multiply(self._basis), self.coordinates
        cross = (self._basis.T @ moved) @ along - 2 * mix_strata(self._correlate_strata(moved))
        whole = self._sum_rows(self.base * multiply(self.base))
        return (whole + np.einsum("ij,ij->j", along, cross)) * self.scales**2

    def _correlate_strata(self, matrix: Floats) -> Floats:
        return next(DenseBlock(matrix).correlate_strata([self.base], self.strata))

    def _sum_rows(self, values: Floats) -> Floats:
        return mix_strata((self._membership @ values)[None])[0]


def build_shifts(stratum_count: int, base_count: int) -> np.ndarray:
    """Replicate (t, i) takes stratum s from base replicate i + shifts[t, s], cyclically.

    The shift is st modulo ``base_count`` − 1. Any two replicates then share one stratum at most
    among 8, and two among 16.
    """
    steps = np.arange(stratum_count, dtype=np.uintp)
    return np.outer(steps, steps) % np.uintp(max(base_count - 1, 1))


def mix_strata(parts: Floats) -> Floats:
    """Sum over the strata: from shape (m, strata, base replicates) to (m, replicates)."""
    row_count, stratum_count, base_count = parts.shape
    mixed = np.empty((row_count, stratum_count * base_count), np.float32)
    scratch = np.empty((stratum_count, 2 * base_count), np.float32)
    _mix_rows(mixed, parts, build_shifts(stratum_count, base_count), scratch)
    return mixed


@compiled
def _mix_rows(mixed: Floats, parts: Floats, shifts: np.ndarray, scratch: Floats) -> None:
    for j in range(len(parts)):
        mix_row(mixed, j, parts, j, shifts, scratch)


@inner
def mix_row(
    mixed: Floats, row: int, parts: Floats, j: int, shifts: np.ndarray, scratch: Floats
) -> None:
    """Mix ``parts[j]`` into ``mixed[row]``. Unsigned indices let the loops vectorise."""
    stratum_count, width = np.uintp(parts.shape[1]), np.uintp(parts.shape[2])
    for s in range(stratum_count):
        for i in range(width):
            scratch[s, i] = scratch[s, width + i] = parts[j, s, i]
    for i in range(stratum_count * width):
        mixed[row, i] = 0
    for t in range(stratum_count):
        start = t * width
        for s in range(parts.shape[1] % 4):
            shift = shifts[t, s]
            for i in range(width):
                mixed[row, start + i] += scratch[s, shift + i]
        for s in range(parts.shape[1] % 4, parts.shape[1], 4):
            a, b, c, d = shifts[t, s], shifts[t, s + 1], shifts[t, s + 2], shifts[t, s + 3]
            for i in range(width):
                pair = scratch[s, a + i] + scratch[s + 1, b + i]
                mixed[row, start + i] += pair + scratch[s + 2, c + i] + scratch[s + 3, d + i]
