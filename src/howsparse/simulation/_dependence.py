"""Serial and within-group dependence between rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
from numpy.random import Generator

from howsparse._errors import InputError
from howsparse._types import Floats, Indices


@dataclass(frozen=True, eq=False)
class Panel:
    """The group and the time of each row."""

    groups: Indices | None
    """Codes 0 .. G−1, or None where the rows form one series."""
    time: Any
    """Numbers that order the rows within each group."""

    @classmethod
    def from_row_count(cls, n: int, group_size: int | None = None) -> Panel:
        """Return consecutive groups of ``group_size`` rows. The last group may be smaller."""
        if group_size is None:
            return cls(None, np.arange(n))
        return cls(*np.divmod(np.arange(n), group_size))

    @property
    def n_groups(self) -> int:
        """Zero where the rows form one series."""
        return 0 if self.groups is None else int(self.groups.max()) + 1

    @cached_property
    def order(self) -> Indices:
        """Row indices, sorted by group and then by time."""
        return np.lexsort((self.time,) if self.groups is None else (self.time, self.groups))

    def resample_rows(self, n: int, rng: Generator) -> tuple[Indices, Panel]:
        """Return row indices and a panel for sample size n: a circular block, or whole groups.

        Sampling individual rows would thin the series and shrink the groups, which weakens
        dependence.
        """
        row_count = len(self.time)
        if self.groups is None:
            return np.resize(np.roll(self.order, rng.integers(row_count)), n), Panel.from_row_count(
                n
            )
        shuffled = np.lexsort((self.time, rng.permutation(self.n_groups)[self.groups]))
        copy, rows = np.divmod(
            np.sort(np.resize(shuffled, n) + np.arange(n) // row_count * row_count), row_count
        )
        groups = np.unique(self.groups[rows] + copy * self.n_groups, return_inverse=True)[1]
        return rows, Panel(groups, self.time[rows])


@dataclass(frozen=True)
class RowDependence:
    """A random intercept for each group plus an AR(1) series within it, of total variance 1."""

    autocorrelation: float = 0.0
    group_correlation: float = 0.0
    """The random intercept's proportion of the variance."""

    @classmethod
    def from_keywords(
        cls, autocorrelation: Any, group_correlation: Any, prefix: str = ""
    ) -> RowDependence:
        """Validate the keywords, whose names in error messages start with ``prefix``."""
        if not (isinstance(autocorrelation, Real) and abs(float(autocorrelation)) < 1):
            raise InputError(
                f"{prefix}autocorrelation must be above -1 and below 1; got {autocorrelation!r}."
            )
        if not (isinstance(group_correlation, Real) and 0 <= float(group_correlation) < 1):
            raise InputError(
                f"{prefix}group_correlation must be at least 0 and below 1; "
                f"got {group_correlation!r}."
            )
        return cls(float(autocorrelation), float(group_correlation))

    def __bool__(self) -> bool:
        return bool(self.autocorrelation or self.group_correlation)

    def sample_rows(self, panel: Panel, sample_independent: Callable[[int], Floats]) -> Floats:
        """Sample dependent rows. ``sample_independent(m)`` returns m independent rows of mean 0.

        They serve as innovations and as random intercepts, so each row keeps their covariance, and
        normal rows stay normal.
        """
        n, proportion = len(panel.time), self.group_correlation
        values = sample_independent(n + panel.n_groups if proportion else n)
        series = self._filter_innovations(values[:n], panel) if self.autocorrelation else values[:n]
        if not proportion:
            return series
        return math.sqrt(1 - proportion) * series + math.sqrt(proportion) * values[n:][panel.groups]

    def _filter_innovations(self, innovations: Floats, panel: Panel) -> Floats:
        """Solve eₜ − ρ·eₜ₋₁ = √(1 − ρ²)·uₜ, with ρ = 0 in the first row of each group."""
        from scipy.linalg import solve_banded

        n = len(innovations)
        lag_coefficients = np.append(0.0, np.full(n - 1, self.autocorrelation))
        if panel.groups is not None:
            lag_coefficients[1:] *= np.diff(panel.groups[panel.order]) == 0
        scaled = innovations.reshape(n, -1) * np.sqrt(1 - lag_coefficients**2)[:, None]
        series = np.empty_like(scaled)
        series[panel.order] = solve_banded(
            (1, 0), [np.ones(n), -np.roll(lag_coefficients, -1)], scaled
        )
        return series.reshape(innovations.shape)
