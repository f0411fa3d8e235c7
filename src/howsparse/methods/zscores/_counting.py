"""P-values for "at most k means are non-zero", for many k at once."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.methods.zscores._kernels import evaluate_fourier_kernel, evaluate_intermediate_kernel
from howsparse.methods.zscores._tails import compute_gamma_tail

# Kernels are tabulated at this many points for each unit of |z|. A z-score beyond the cutoff
# counts as exactly one effect, as those of the paper's set J do.
_RESOLUTION = 256
_CUTOFF = 16
_GRID = np.arange(_CUTOFF * _RESOLUTION + 1) / _RESOLUTION

# The kernels depend on k through k/√p, rounded down to 2^(stage/2), so that few are needed.
_STAGES = np.arange(-2, 64)
# The intermediate grid runs from l = 2√p to k/2, so it is empty below k = 4√p.
_FIRST_INTERMEDIATE_STAGE = 4
# Multiples of the paper's s². Its own value is best for the hardest alternatives, and larger
# ones count effects of two or three standard errors more fully.
_FOURIER_MULTIPLIERS = (1.0, 1.4, 2.0)


def find_first_intermediate_count(n_scores: int) -> int:
    """Return 4√p, the smallest k for which the intermediate test has a grid."""
    return int(_compute_stage_starts(n_scores)[_STAGES == _FIRST_INTERMEDIATE_STAGE][0])


def _compute_stage_starts(n_scores: int) -> Indices:
    return np.ceil(math.sqrt(n_scores) * 2.0 ** (_STAGES / 2)).astype(np.int64)


@dataclass(frozen=True, eq=False)
class _KernelTable:
    """One minus a kernel, as a function of |z|, with its first three cumulants."""

    values: Floats
    null: Floats
    worst: Floats
    """The supremum of each cumulant over the z-score's mean."""


def _tabulate_kernel(kernel: Callable[[Floats], Floats]) -> _KernelTable:
    values = 1 - kernel(_GRID)
    values[-1] = 1
    # The moments at every mean are convolutions with the normal density. The function is constant
    # beyond the cutoff, so a circular convolution is exact.
    half = np.append(values, np.ones(len(_GRID) - 1))
    circle = np.concatenate([half, half[-2:0:-1]])
    frequencies = 2 * np.pi * np.fft.rfftfreq(len(circle), 1 / _RESOLUTION)
    powers = np.fft.rfft([circle, circle**2, circle**3])
    mean, second, third = np.fft.irfft(powers * np.exp(-(frequencies**2) / 2))
    cumulants = np.array([mean, second - mean**2, third - 3 * mean * second + 2 * mean**3])
    return _KernelTable(values, cumulants[:, 0].copy(), cumulants.max(axis=1))


@cache
def _tabulate_fourier_kernel(s_squared: float) -> _KernelTable:
    return _tabulate_kernel(partial(evaluate_fourier_kernel, math.sqrt(s_squared)))


@cache
def _list_fourier_tables(stage: int) -> list[_KernelTable]:
    base = 1 + stage * math.log(2) / 2
    squares = {max(1.0, multiplier * base) for multiplier in _FOURIER_MULTIPLIERS}
    return [_tabulate_fourier_kernel(square) for square in sorted(squares)]


@cache
def _list_intermediate_tables(stage: int) -> list[_KernelTable]:
    """For each l = 2ʲ√p up to k/2, the kernel with r² = 2·log(k/l) and w² = log(l/√p)."""
    log2 = math.log(2)
    pairs = [((stage - 2 * j) * log2, j * log2) for j in range(1, stage // 2)]
    return [
        _tabulate_kernel(partial(evaluate_intermediate_kernel, r2**0.5, w2**0.5))
        for r2, w2 in pairs
    ]


class ZScores:
    """Z-scores, of which those with mean zero are independent and standard normal.

    Each test takes ascending counts k and returns their statistics and p-values. ``inflation``
    multiplies the variance of sums over the z-scores, to allow for weak dependence.
    """

    def __init__(self, z: Floats, inflation: float = 1.0) -> None:
        self.magnitudes = np.abs(z)
        self._inflation = inflation
        self._starts = _compute_stage_starts(len(z))

    def find_largest(self, count: int) -> Indices:
        """Return the indices of the ``count`` largest magnitudes, in ascending order."""
        if count >= len(self.magnitudes):
            return np.arange(len(self.magnitudes))
        return np.sort(np.argpartition(-self.magnitudes, count)[:count])

    def run_threshold_test(self, counts: Indices) -> tuple[Floats, Floats]:
        """The (k+1)-th largest |z|. Under the null, one of p − k null z-scores is as large."""
        from scipy.special import ndtr

        statistic = self._descending[np.minimum(counts, len(self.magnitudes))]
        nulls = np.maximum(len(self.magnitudes) - counts, 1)
        return statistic, np.minimum(2 * nulls * ndtr(-statistic), 1.0)

    def run_fourier_test(self, counts: Indices) -> tuple[Floats, Floats]:
        """Σ(1 − φ(s; z)), at the most significant s of a short grid."""
        return self._test_kernel_sums(counts, _list_fourier_tables)

    def run_intermediate_test(self, counts: Indices) -> tuple[Floats, Floats]:
        """Σ(1 − η(z)) at the most significant l of the grid. An empty grid gives NaN and p = 1."""
        return self._test_kernel_sums(counts, _list_intermediate_tables)

    def run_standalone_intermediate_test(self, counts: Indices) -> tuple[Floats, Floats]:
        """Run the intermediate test, replacing a count with an empty grid by the smallest other.

        Rejecting a count rejects all smaller ones. Without the replacement the test could never
        reject, since the reported p-value is the running maximum over counts.
        """
        first = find_first_intermediate_count(len(self.magnitudes))
        statistic, pvalue = self.run_intermediate_test(np.maximum(counts, first))
        return statistic, np.where((counts < first) & (pvalue >= 0.5), 1.0, pvalue)

    @cached_property
    def _descending(self) -> Floats:
        return np.append(np.sort(self.magnitudes)[::-1], 0.0)

    @cached_property
    def _histogram(self) -> Floats:
        """Grid weights whose inner product with a table is the sum of its linear interpolants."""
        position = np.minimum(self.magnitudes, _CUTOFF) * _RESOLUTION
        below = position.astype(np.intp)
        upward = np.bincount(below, position - below, len(_GRID)).astype(float)
        return np.bincount(below, minlength=len(_GRID)) - upward + np.roll(upward, 1)

    def _split_by_stage(self, counts: Indices) -> Iterator[tuple[int, slice]]:
        edges = np.searchsorted(counts, np.minimum(self._starts, len(self.magnitudes)))
        edges[0] = 0
        for i in np.flatnonzero(np.diff(edges)):
            yield int(_STAGES[i]), slice(edges[i], edges[i + 1])

    def _test_kernel_sums(
        self, counts: Indices, list_tables: Callable[[int], list[_KernelTable]]
    ) -> tuple[Floats, Floats]:
        statistic, pvalue = np.full(len(counts), np.nan), np.ones(len(counts))
        for stage, part in self._split_by_stage(counts):
            tables = list_tables(stage)
            if tables:
                sums = np.array([table.values @ self._histogram for table in tables])
                pairs = zip(tables, sums, strict=True)
                tails = np.array([self._compute_tail(*pair, counts[part]) for pair in pairs])
                statistic[part] = sums[tails.argmin(axis=0)]
                pvalue[part] = np.minimum(len(tables) * tails.min(axis=0), 1.0)
        return statistic, pvalue

    def _compute_tail(self, table: _KernelTable, total: float, counts: Indices) -> Floats:
        """Return the tail of a sum of p − k null terms and k least favourable terms."""
        mean, variance, third = (
            len(self.magnitudes) * null + counts * (worst - null)
            for null, worst in zip(table.null, table.worst, strict=True)
        )
        return compute_gamma_tail(
            total - mean, variance * self._inflation, third * self._inflation**2
        )
