"""Predetermined regressors: terms that are correlated with earlier errors, such as a lag of y."""

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._order import RowOrder
from howsparse.data import Problem

_LAG_COUNT = 13  # A year of monthly data, and one more.
_Z_THRESHOLD = 3.5  # For four pairs of a term and a lag. It rises with the log of their number.
_MIN_SHARED_PROPORTION = 0.5  # A lag within series of two rows holds this proportion of y's values.


def has_lag_of_y(problem: Problem, support: Indices) -> bool:
    """Whether a covariate or a column of ``support`` holds y's values, in any row order."""
    values = np.unique(problem.raw_y)
    if len(values) < _MIN_SHARED_PROPORTION * len(problem.raw_y):
        return False
    terms = np.sort(
        np.vstack([problem.design.read_raw_columns(support).T, *problem.numeric_covariates])
    )
    # Either of the two may have been stored in single precision.
    index = np.minimum(np.searchsorted(values, terms - 1e-7 * np.abs(terms)), len(values) - 1)
    is_shared = np.abs(values[index] - terms) <= 1e-7 * np.abs(terms)
    is_distinct = np.diff(terms, prepend=-np.inf) > 0
    shared_counts = np.sum(is_distinct & is_shared, axis=1)
    return bool(np.any(shared_counts >= _MIN_SHARED_PROPORTION * len(values)))


def has_predetermined_terms(
    terms: Floats, residual: Floats, order: RowOrder, correlation_length: int = 0
) -> bool:
    """Whether the innovations of some orthonormal ``terms`` correlate with an earlier residual."""
    length = order.max_length
    lag_count = min(max(_LAG_COUNT, correlation_length + 1), length // 4 + 1, length - 1)
    if not terms.size or lag_count < 1:
        return False
    lagged_terms = order.lag_values(terms, 1)
    innovations = terms - lagged_terms * np.einsum("ij,ij->j", terms, lagged_terms)
    innovations -= innovations.mean(axis=0)
    lagged = np.column_stack([order.lag_values(residual, lag + 1) for lag in range(lag_count)])
    z_squared = (innovations.T @ lagged) ** 2 / (innovations.T**2 @ lagged**2 + 1e-300)
    return bool(z_squared.max() > _Z_THRESHOLD**2 + 2 * np.log(max(z_squared.size / 4, 1)))
