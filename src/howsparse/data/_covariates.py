"""From the intercept and covariates to an orthonormal basis of what they span."""

from dataclasses import dataclass, replace

import numpy as np

from howsparse._errors import InfeasibleError, InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices
from howsparse.data._time import convert_times, is_datetime
from howsparse.design import Adjustment, FixedEffects
from howsparse.storage import Column, check_memory, fill_with_means

_RANK_TOLERANCE = 1e-10
"""Small, since a spurious direction costs one degree of freedom but a lost one leaves signal."""
_MAX_EXPANDED_LEVELS = 100
"""Beyond this many categories, projecting on their indicators costs more than the test."""
_MAX_DATES = 100
_MIN_ROWS_PER_DATE = 20
"""More dates than ``_MAX_DATES``, with fewer rows each, are days of a calendar and no batches."""


@dataclass(frozen=True)
class GroupCodeCovariate(Record):
    """A numeric covariate that equals ``groups``, and is treated as categorical."""

    title: str


@dataclass(frozen=True)
class TrendCovariate(Record):
    """A date covariate that is treated as a linear trend."""

    title: str


def resolve_covariates(
    covariates: list[Column], groups: Column | None
) -> tuple[list[Column], list[Record]]:
    """Resolve each covariate's type, with a note where it differs from the dtype."""
    columns: list[Column] = []
    notes: list[Record] = []
    for column in covariates:
        if groups is not None and _is_group_code(column, groups):
            notes.append(GroupCodeCovariate(column.title))
            column = replace(column, categorical=True, declared=True)
        elif not column.declared and is_datetime(column) and _is_calendar(column):
            notes.append(TrendCovariate(column.title))
            column = convert_times(column)
        columns.append(column)
    return columns, notes


def _is_group_code(column: Column, groups: Column) -> bool:
    if column.categorical:
        return False
    numbers = column.to_numbers()
    try:
        is_same = np.array_equal(numbers, groups.values.astype(np.float64))
    except TypeError, ValueError:
        return False
    # Two levels give the same fit either way, and groups of one row would leave nothing.
    return is_same and not (numbers % 1).any() and 2 < len(np.unique(numbers)) <= len(numbers) / 2


def _is_calendar(column: Column) -> bool:
    sizes = np.bincount(column.to_codes()[~column.missing], minlength=1)
    is_panel = sizes.min() == sizes.max()
    is_irregular = len(sizes) > _MAX_DATES and sizes.mean() < _MIN_ROWS_PER_DATE and not is_panel
    return bool(is_irregular or sizes.mean() < 2)


def absorb_large_factors(
    covariates: list[Column], row_scale: Floats
) -> tuple[FixedEffects | None, list[Column]]:
    """Absorb the covariates that have too many levels to expand, and return the others."""
    # An imputed level is a mixture of the others, and so no group.
    codes = {c: _encode_levels(c) for c in covariates if c.categorical and not c.missing.any()}
    large = [column for column in codes if codes[column].max() >= _MAX_EXPANDED_LEVELS]
    if not large:
        return None, covariates
    # Ties go by the codes, so that the order of the covariates does not choose the primary factor.
    factors = sorted((codes[column] for column in large), key=lambda c: (-c.max(), c.tobytes()))
    return FixedEffects.from_codes(factors, row_scale), [c for c in covariates if c not in large]


def build_covariate_basis(
    covariates: list[Column], row_scale: Floats, fit_intercept: bool, absorbed: FixedEffects | None
) -> tuple[Floats, int]:
    """Build the basis on weighted rows, and count the imputed covariate entries."""
    intercept = (row_scale / np.linalg.norm(row_scale))[:, None]
    intercept = intercept[:, : int(fit_intercept and absorbed is None)]
    if not covariates:
        return intercept, 0
    table = np.hstack([_expand_column(column) for column in covariates])
    adjustment = Adjustment(intercept, row_scale, absorbed)
    with np.errstate(all="ignore"):
        residuals = adjustment.fit(fill_with_means(table, infinite=True)[0])
        norms = adjustment.compute_norms(residuals)
    if not np.isfinite(norms).all():
        raise InputError("The covariates hold values too large to square. Rescale them.")
    basis = adjustment.extend_basis(residuals.values, norms, _RANK_TOLERANCE)
    return basis, sum(int(find_invalid_rows(column).sum()) for column in covariates)


def find_invalid_rows(column: Column) -> np.ndarray:
    """Find the rows in which a covariate is missing or infinite."""
    return column.missing if column.categorical else ~np.isfinite(column.to_numbers())


def _expand_column(column: Column) -> Floats:
    """Return a numeric column, or one indicator for each level, with NaN where missing."""
    if not column.categorical:
        return column.to_numbers()[:, None]
    codes = _encode_levels(column)
    n_levels = int(codes.max()) + 1
    check_memory(40 * len(codes) * n_levels, f"{column.title}, with {n_levels:,} categories,")
    indicators = (codes[:, None] == np.arange(n_levels)).astype(np.float64)
    indicators[column.missing] = np.nan
    return indicators


def _encode_levels(column: Column) -> Indices:
    """Encode a categorical covariate, raising if it looks like an ID or a measurement."""
    if column.values.dtype == object and not column.declared:
        entries = column.values[~column.missing]
        if any(isinstance(entry, float) and not entry.is_integer() for entry in entries):
            column.to_numbers(" It mixes measurements with text: use NaN for missing values.")
    codes = column.to_codes()
    n_rows, n_levels = len(codes), int(codes.max()) + 1
    if n_levels >= n_rows - 1:
        raise InfeasibleError(
            f"{column.title} has {n_levels:,} categories in {n_rows:,} rows, which leaves nothing "
            "to test. Leave it out if it is an ID, or convert it to numbers if it is a measurement."
        )
    return codes
