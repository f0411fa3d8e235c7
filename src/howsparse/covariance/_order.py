"""The order of the rows in time, as one or several series."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.data import Problem, has_repeated_values


@dataclass(frozen=True, eq=False)
class RowOrder:
    """The concatenated series, each from its earliest row."""

    rows: Indices
    positions: Indices
    """For each entry of ``rows``, the number of earlier rows in its series."""

    @classmethod
    def from_time(cls, time: Floats | Indices, series: Indices | None = None) -> Self:
        """Sort by ``time`` within ``series``. Tied rows keep their order."""
        series = np.zeros(len(time), int) if series is None else series
        rows = np.lexsort((time, series))
        return cls(rows, np.arange(len(rows)) - np.searchsorted(series[rows], series[rows]))

    @cached_property
    def ranks(self) -> Indices:
        """The index of each row in ``rows``."""
        return np.argsort(self.rows)

    @cached_property
    def max_length(self) -> int:
        """The length of the longest series."""
        return int(self.positions.max()) + 1

    def compute_phases(self, period: int) -> Indices:
        """Compute codes that are equal for rows of one series a multiple of ``period`` apart."""
        series = np.cumsum(self.positions == 0)
        codes = np.unique(series * period + self.positions % period, return_inverse=True)[1]
        return codes[self.ranks]

    def transpose_groups(self, groups: Indices) -> Self:
        """Build series across ``groups``: of each group's first row, of its second, and so on."""
        within = self.from_time(self.ranks, groups)
        return self.from_time(self.ranks, within.positions[within.ranks])

    def lag_values(self, values: Floats, lag: int) -> Floats:
        """Get each row's ``values`` from ``lag`` steps earlier, or 0 before its series starts."""
        earlier = np.roll(self.rows, lag)[self.ranks]
        return (values[earlier].T * (self.positions[self.ranks] >= lag)).T

    def compute_autocorrelation_z(self, values: Floats) -> Floats:
        """Compute self-normalised autocovariances at lags 1 .. n/2 of the concatenated series.

        They are about standard normal for independent rows, with any tails.
        """
        n, ordered = len(values), values[self.rows].T
        length = 1 << int(1.5 * n).bit_length()
        spectra = np.abs(np.fft.rfft(np.array([ordered, ordered**2]), length)) ** 2
        sums, squares = np.fft.irfft(spectra)[..., : n // 2 + 1]
        # A rare feature has few non-zero products at a lag, which underestimates their variance.
        variances = np.maximum(squares[..., 1:], sums[..., :1] ** 2 / n) + 1e-300
        return (sums[..., 1:] / np.sqrt(variances)).T


def infer_row_order(problem: Problem) -> RowOrder:
    """Order by ``time`` within units if it is given, else by a date index, else by position."""
    if problem.time is not None:
        order = RowOrder.from_time(problem.time, units := find_units(problem))
        if np.all((np.diff(problem.time[order.rows]) > 0) | (order.positions[1:] == 0)):
            return order
        # Ties are broken by X, so that the order in which the rows were passed has no influence.
        rows = np.lexsort((problem.design.sum_row_squares(), problem.time))
        return RowOrder.from_time(np.argsort(rows), units)
    # Repeated dates belong to a panel, whose row order keeps each unit's rows adjacent.
    if problem.index_time is not None and not has_repeated_values(problem.index_time):
        return RowOrder.from_time(problem.index_time)
    return RowOrder.from_time(np.arange(len(problem.y)))


def find_units(problem: Problem) -> Indices | None:
    """Find the units of a panel: the intersection of the groupings that ``time`` does not fix."""
    assert problem.time is not None
    units, periods = None, np.unique(problem.time, return_inverse=True)[1]
    for grouping in problem.groupings:
        codes = grouping.codes
        if len(problem.groupings) == 1 or not is_nested(periods, codes):
            units = codes if units is None else intersect_clusters(units, codes)
    return units


def intersect_clusters(first: Indices, second: Indices) -> Indices:
    """Compute codes that are equal where both ``first`` and ``second`` are."""
    return np.unique(first * (int(second.max()) + 1) + second, return_inverse=True)[1]


def is_nested(inner: Indices, outer: Indices) -> bool:
    """Whether each cluster of ``inner`` lies within one cluster of ``outer``."""
    return bool(intersect_clusters(inner, outer).max() == inner.max())
