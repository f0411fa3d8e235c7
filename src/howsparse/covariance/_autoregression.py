"""Autoregressions, fitted by Burg's method, whose estimates are always stationary."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howsparse._types import Floats
from howsparse.covariance._covariance import (
    Covariance,
    CovarianceFamily,
    Product,
    TriangularFilter,
    compute_residual,
)
from howsparse.covariance._order import RowOrder
from howsparse.covariance._terms import AutoregressionTerm

_MAX_LAG_COUNT = 40  # Overlapping sums of twelve periods need two or three times twelve.
_MIN_ROWS_PER_LAG = 8  # With fewer, Akaike's criterion overfits.
_MAX_LAGS_WITHOUT_GAIN = 14  # The next spike of a yearly pattern in monthly data comes sooner.
_LAG_PENALTY = 3.5  # Near Hannan and Quinn's. At Akaike's 2, spurious lags raised the level to 8%.
_SEASON_MARGIN = 4.0  # Some lag of independent rows then passes for a season in 1% of tables.
_MAX_PARTIAL = 1 - 1e-4  # Keeps the variance of the first row finite.


@dataclass(frozen=True, eq=False)
class Autoregression(CovarianceFamily):
    """One autoregression for all series of ``order``, with a penalised choice of the lag count."""

    order: RowOrder
    period: int = 1
    """The number of table rows between two steps of a series."""

    def fit(self, data: Floats) -> Covariance:
        # Least squares on autocorrelated terms biases the residual's autocorrelation towards 0.
        initial = self.fit_residual(compute_residual(data))
        return self.fit_residual(compute_residual(data, initial(data)))

    def fit_residual(self, residual: Floats) -> Covariance:
        """Fit the filter to a given ``residual``."""
        partials = _estimate_partial_autocorrelations(residual, self.order)
        term = AutoregressionTerm(self.period, len(partials), float(partials[0]))
        covariance = TriangularFilter(_build_filter(partials, self.order), self.order.rows, term)
        covariance.n_parameters = len(partials)
        if self.period == 1:
            first = abs(partials[0])
            covariance.correlation_length = max(len(partials), round((1 + first) / (1 - first)))
        return covariance


@dataclass(frozen=True, eq=False)
class SeasonalAutoregression(CovarianceFamily):
    """An autoregression at the multiples of the lag at which the autocorrelation peaks, if any."""

    order: RowOrder
    is_explained: Callable[[int], bool]
    """Whether a feature repeats with a given period. The seasonal pattern is then its effect."""

    def fit(self, data: Floats) -> Covariance:
        order = self.order
        z = order.compute_autocorrelation_z(compute_residual(data))[: order.max_length // 2]
        if len(z) < 2 or z[1:].max() <= np.sqrt(2 * np.log(len(z)) + _SEASON_MARGIN):
            return Product()
        # A season also shows at every multiple of its period.
        period = 2 + int(np.argmax(z[1:] > 0.7 * z[1:].max()))
        if self.is_explained(period):
            return Product()
        seasons = RowOrder.from_time(order.ranks, order.compute_phases(period))
        return Autoregression(seasons, period).fit(data)


@dataclass(frozen=True, eq=False)
class PeriodAutoregression(CovarianceFamily):
    """An autoregression of the mean errors of the periods, where several rows share one time."""

    indicators: Any
    """Sparse and orthonormal, with one column for each period in order."""

    def fit(self, data: Floats) -> Covariance:
        means = self.indicators.T @ compute_residual(data)
        series = Autoregression(RowOrder.from_time(np.arange(len(means))))
        return _SubspaceFilter(self.indicators, series.fit_residual(means))


class _SubspaceFilter(Covariance):
    """Applies ``inner`` to the coordinates in an orthonormal ``basis``, and leaves the rest."""

    def __init__(self, basis: Any, inner: Covariance) -> None:
        self._basis, self._inner = basis, inner
        self.log_determinant, self.n_parameters = inner.log_determinant, inner.n_parameters
        self.terms = tuple(
            replace(term, is_between_periods=True)
            for term in inner.terms
            if isinstance(term, AutoregressionTerm)
        )

    def __call__(self, values: Floats, /) -> Floats:
        basis = self._basis.astype(values.dtype, copy=False)
        coordinates = basis.T @ values
        return values + basis @ (self._inner(coordinates) - coordinates)

    def apply_inverse(self, values: Floats) -> Floats:
        basis = self._basis.astype(values.dtype, copy=False)
        coordinates = basis.T @ values
        return values + basis @ (self._inner.apply_inverse(coordinates) - coordinates)


def _estimate_partial_autocorrelations(residual: Floats, order: RowOrder) -> Floats:
    """Burg's recursion, up to the lag with the largest penalised likelihood, and at least lag 1."""
    forward = backward = residual[order.rows]
    max_lag = min(_MAX_LAG_COUNT, max(len(residual) // _MIN_ROWS_PER_LAG, 1), order.max_length - 1)
    partials, gain, best_gain, best_lag = [0.0], 0.0, -np.inf, 1
    for lag in range(1, max_lag + 1):
        has_lag = order.positions[lag:] >= lag
        forward, backward = forward[1:] * has_lag, backward[:-1] * has_lag
        energy = float(forward @ forward + backward @ backward) + 1e-300
        partial = min(max(2 * float(forward @ backward) / energy, -_MAX_PARTIAL), _MAX_PARTIAL)
        partials[lag - 1 :] = [partial]
        forward, backward = forward - partial * backward, backward - partial * forward
        gain -= int(np.count_nonzero(has_lag)) * math.log1p(-(partial**2)) + _LAG_PENALTY
        if gain > best_gain:
            best_gain, best_lag = gain, lag
        elif lag >= best_lag + _MAX_LAGS_WITHOUT_GAIN:
            break
    return np.array(partials[:best_lag])


def _build_filter(partials: Floats, order: RowOrder) -> Any:
    """The sparse matrix that maps a stationary series to its standardised innovations."""
    from scipy.sparse import csr_array

    # Row m holds the coefficients for a row with m predecessors, by Levinson's recursion.
    lags = np.arange(len(partials) + 1)
    coefficients = np.zeros((len(lags), len(lags)))
    coefficients[:, 0] = 1
    for m, partial in enumerate(partials, 1):
        previous = coefficients[m - 1, : m + 1]
        coefficients[m, : m + 1] = previous - partial * previous[::-1]
    coefficients /= np.sqrt(np.cumprod(np.r_[1, 1 - partials**2]))[:, None]
    lag_counts = np.minimum(order.positions, len(partials))[order.ranks]
    is_used, starts = lags <= lag_counts[:, None], np.r_[0, np.cumsum(lag_counts + 1)]
    columns = order.rows[(order.ranks[:, None] - lags)[is_used]]
    shape = (len(lag_counts),) * 2
    return csr_array((coefficients[lag_counts][is_used], columns, starts), shape=shape)
