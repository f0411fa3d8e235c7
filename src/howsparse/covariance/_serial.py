"""Evidence of serial dependence, and the covariance families that describe it."""

from functools import cache, partial

import numpy as np

from howsparse._types import Floats
from howsparse.covariance._autoregression import Autoregression, SeasonalAutoregression
from howsparse.covariance._covariance import CovarianceFamily
from howsparse.covariance._estimation import MIN_DEVIANCE_GAIN, count_selected_features
from howsparse.covariance._order import RowOrder, infer_row_order
from howsparse.covariance._random_effects import build_random_walk
from howsparse.covariance._sketch import compute_row_probes
from howsparse.data import Problem
from howsparse.design import remove_projection
from howsparse.search import SubsetSearch

_Z_THRESHOLD = 3.5  # One of ten independent columns reaches it in 0.5% of tables.
_MAX_EFFECTIVE_ROWS = 10_000  # They reveal an autocorrelation of 0.035, and less is harmless.
_POOLED_LAG_COUNT = 12  # A weak component of low frequency shows only in a sum over several lags.
# Between the autocorrelations at a period and at half of it. Missing rows lower it from about 1.
_MIN_CALENDAR_CONTRAST = 0.5
_PROBE_COUNT = 16  # So many random sums of columns reveal an autocorrelation of 0.1 in 100 rows.
_MIN_SCORE_INFLATION = 0.05  # It raises a level of 5% by about one point.
_MAX_TESTED_FEATURES = 10  # At each end of the coefficients. More would raise the false positives.
# A persistent binary series often switches only once, and one with many values may be a trend.
_MIN_SORTED_CLASSES, _MAX_SORTED_CLASSES = 3, 20
_MIN_ROWS_PER_CLASS = 5


def list_serial_families(
    problem: Problem, search: SubsetSearch, order: RowOrder
) -> list[CovarianceFamily]:
    """List the families for rows in ``order``."""
    is_explained = cache(partial(_has_calendar_feature, problem, search, order))
    families = [Autoregression(order), SeasonalAutoregression(order, is_explained)]
    if order.max_length == len(order.rows):
        families.append(build_random_walk(order.ranks))
    return families


def _has_calendar_feature(
    problem: Problem, search: SubsetSearch, order: RowOrder, period: int
) -> bool:
    """Whether a selected discrete feature repeats with ``period``, as the hour of the day does."""
    columns = problem.design.read_raw_columns(search.get_support(search.selected_size))
    is_discrete = [len(np.unique(column)) <= min(period, len(column) // 8) for column in columns.T]
    columns = columns[:, is_discrete] - columns[:, is_discrete].mean(axis=0)
    differences = order.lag_values(columns, period) - order.lag_values(columns, period // 2)
    contrasts = (columns * differences).sum(axis=0) / np.square(columns).sum(axis=0)
    return bool(np.any(contrasts > _MIN_CALENDAR_CONTRAST))


def is_ordered(problem: Problem, search: SubsetSearch) -> bool:
    """Whether the features are autocorrelated along the rows, as in a time series."""
    return any(check_feature_autocorrelation(problem, search, infer_row_order(problem)))


def check_feature_autocorrelation(
    problem: Problem, search: SubsetSearch, order: RowOrder
) -> tuple[bool, bool]:
    """Check whether X as a whole is autocorrelated, and whether it or the fitted features are."""
    if problem.time is None and _is_sorted_by_class(problem):
        return False, False
    # In a table that is sorted by y, the features are autocorrelated only through y.
    ranks = np.searchsorted(np.sort(problem.raw_y), problem.raw_y) / len(problem.y) - 0.5
    controls = np.column_stack([np.vander(ranks, 4), problem.y / np.linalg.norm(problem.y)])
    if problem.outcome is not None:
        controls = np.hstack([controls, problem.design.adjust(problem.outcome.null_scores)])
    fit = search.fit(min(search.selected_size + 2, search.size))
    # Spurious features are among the weakest, and the sort key of the rows may be the strongest.
    by_size = fit.support[np.argsort(np.abs(fit.coef))]
    extremes = np.union1d(by_size[:_MAX_TESTED_FEATURES], by_size[-_MAX_TESTED_FEATURES:])
    fitted = problem.design.read_columns(extremes)
    # Sorting by one feature makes the others autocorrelated only through that one.
    probes = compute_row_probes(problem.design, _PROBE_COUNT)
    is_widespread = _is_autocorrelated(probes, np.hstack([controls, fitted]), order)
    return is_widespread, is_widespread or _is_autocorrelated(fitted, controls, order)


def _is_sorted_by_class(problem: Problem) -> bool:
    """Whether each of a few values of y is one run of rows, which a serial model would absorb."""
    values = problem.raw_y if problem.outcome is None else problem.outcome.values
    run_values = values[np.r_[True, values[1:] != values[:-1]]]
    max_count = min(_MAX_SORTED_CLASSES, len(values) // _MIN_ROWS_PER_CLASS)
    is_few = _MIN_SORTED_CLASSES <= len(run_values) <= max_count
    return is_few and len(np.unique(run_values)) == len(run_values)


def _is_autocorrelated(columns: Floats, controls: Floats, order: RowOrder) -> bool:
    """Whether one of ``columns``, or all together, are autocorrelated given ``controls``."""
    residuals = columns - controls @ np.linalg.lstsq(controls, columns)[0]
    is_varying = np.square(residuals).sum(axis=0) > 1e-6 * np.square(columns).sum(axis=0)
    if not is_varying.any():
        return False
    z = order.compute_autocorrelation_z(residuals[:, is_varying].astype(np.float32))
    z *= min(np.sqrt(_MAX_EFFECTIVE_ROWS / len(residuals)), 1)
    # The columns may be correlated, so their sum is scaled by its own spread over the lags.
    pooled = z.sum(axis=1)
    spread = max(np.sqrt(z.shape[1]), 1.48 * np.median(np.abs(pooled - np.median(pooled))))
    z = np.column_stack([z, pooled / spread])
    first_lags = z[:_POOLED_LAG_COUNT].sum(axis=0) / np.sqrt(min(len(z), _POOLED_LAG_COUNT))
    if max(np.abs(z[0]).max(), first_lags.max()) > _Z_THRESHOLD:
        return True
    return bool(z.max() > np.sqrt(_Z_THRESHOLD**2 + 2 * np.log(len(z))))


def estimate_score_inflation(problem: Problem, search: SubsetSearch, order: RowOrder) -> float:
    """Estimate by what proportion autocorrelation raises the variance of the null scores.

    This is Newey and West's estimator, pooled over the features, and 0 within a standard error.
    """
    fit = search.fit(search.selected_size)
    probes = remove_projection(fit.basis, compute_row_probes(problem.design, _PROBE_COUNT))
    scores = probes * fit.residual[:, None]
    weights = 2 * (1 - np.arange(1, _POOLED_LAG_COUNT + 1) / (_POOLED_LAG_COUNT + 1))
    lagged = sum(weight * order.lag_values(scores, lag) for lag, weight in enumerate(weights, 1))
    products = (scores * lagged).sum(axis=1) / (np.square(scores).sum() + 1e-300)
    threshold = max(float(np.linalg.norm(products)), _MIN_SCORE_INFLATION)
    return float(products.sum()) if products.sum() > threshold else 0.0


def is_serial_within(problem: Problem, search: SubsetSearch) -> bool:
    """Whether residuals within absorbed levels have more autocorrelation than demeaning gives."""
    absorbed = problem.design.fixed_effects
    assert absorbed is not None
    codes, directions = absorbed.codes, absorbed.directions
    order = RowOrder.from_time(infer_row_order(problem).ranks, codes)
    residual = search.fit(count_selected_features(search)).residual
    products = residual * order.lag_values(residual, 1)
    variances = np.bincount(codes, residual**2) / np.maximum(np.bincount(codes) - 1, 1)
    expected = -directions * order.lag_values(directions, 1) * variances[codes]
    excess = np.bincount(codes, products - expected)
    threshold = MIN_DEVIANCE_GAIN * (excess @ excess) + 1e-12 * (products @ products)
    return bool(excess.sum() ** 2 > threshold)
