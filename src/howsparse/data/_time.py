"""Dates and times, from typed values, from text and from YYYYMMDD integers."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta
from numbers import Number
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Floats, Label
from howsparse.storage import Column

_DAY = np.timedelta64(1, "D")
_EPOCH = np.datetime64(0, "us")
_SECONDS_PER_DAY = 86_400
_DATE_PREFIX = re.compile(r"\d{8}|\d+[-/.: ]?[a-z]+\W*\d|\d+[-/.:]\d|([a-z]{3,9}|q\d)[- ]\d", re.I)
_DATE_FORMATS = (
    *(f"%Y{mark}%m{mark}%d" for mark in ("-", "/", ".", "")),
    *(f"{a}{mark}{b}{mark}%Y" for a, b in (("%d", "%m"), ("%m", "%d")) for mark in "/-"),
    *("%d.%m.%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%y", "%d%b%Y", "%d-%b-%Y", "%d-%b-%y"),
    *("%d %B %Y", "%B %d, %Y", "%B %d %Y"),
)
_TIME_FORMATS = (
    *("", " %H:%M", " %I:%M %p", " %I:%M:%S %p"),
    *(f"{t}%H:%M:%S%.f{zone}" for t in " T" for zone in ("", "%#z")),
)
_PERIOD_STARTS = {
    r"^([Qq]\d)[- ](\d{4})$": "${2}${1}",
    **{rf"^(\d{{4}})[-: ]?[Qq]{q}$": f"${{1}}-{3 * q - 2}-1" for q in range(1, 5)},
    r"^(\d{4})[-:/Mm](\d\d?)$": "${1}-${2}-1",
    r"^(\d\d?)/(\d{4})$": "${2}-${1}-1",
    r"^([A-Za-z]{3,9})[- ](\d{4})$": "1 ${1} ${2}",
}
"""Rewrites a quarter or a month as its first day."""
_MIN_YEAR = 1000
"""An earlier year is a two-digit year that was parsed as four digits."""


def parse_dates(column: Column, *, require_order: bool = False) -> Column | None:
    """The column as datetime64 if it holds dates as such, as text or as YYYYMMDD integers.

    With ``require_order``, raise if day and month are ambiguous and the row order depends on it.
    """
    present = column.values[~column.missing]
    if present.dtype.kind == "M":
        return column
    if not column.categorical:
        numbers = present.astype(np.float64)
        is_date = np.all((numbers > 1.9e7) & (numbers < 2.1e7)) and not np.any(numbers % 1)
        present = numbers.astype(np.int64).astype(str) if is_date else present[:0]
    if not (len(present) and isinstance(present[0], str) and _DATE_PREFIX.match(present[0])):
        return None
    candidates = _parse_in_all_formats(list(map(str, present)))
    if require_order and len({np.argsort(c, stable=True).tobytes() for c in candidates}) > 1:
        candidates = list(filter(_is_monotonic, candidates))
        if not candidates:
            raise InputError(
                f"{column.title}: dates such as {str(present[0])!r} may have the day or the month "
                "first, and their order depends on which. Write them as YYYY-MM-DD."
            )
    if not candidates:
        return None
    values = np.full(len(column.values), "NaT", _EPOCH.dtype)
    values[~column.missing] = min(candidates, key=_score_irregularity)
    return replace(column, values=values, categorical=True)


def convert_times(column: Column) -> Column:
    """The column in float64: dates as days since 1970, and periods as their ordinals."""
    column = parse_dates(column, require_order=True) or column
    times, is_present = np.full(len(column.values), np.nan), ~column.missing
    try:
        times[is_present] = _convert_to_days(column.values[is_present])
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{column.title} must hold numbers, dates or periods: {error}. Write all dates in one "
            "format, such as 2024-01-31."
        ) from error
    if np.isinf(times).any():
        raise InputError(f"{column.title} is infinite in row {np.isinf(times).argmax()}.")
    return replace(column, values=times, missing=np.isnan(times), categorical=False)


def rank_dates(column: Column) -> Floats:
    """The rank of each date, and -1 where it is missing. ISO text need not be a valid date."""
    column = parse_dates(column) or column
    ranks, present = np.full(len(column.values), -1.0), column.values[~column.missing]
    keys = _convert_to_days(present) if is_datetime(column) else present
    ranks[~column.missing] = np.unique(keys, return_inverse=True)[1]
    return ranks


def parse_label_times(row_names: Sequence[Label] | None) -> Floats | None:
    """The times of rows whose labels are all dates or periods."""
    if row_names is None or not all(map(_is_date_or_period, row_names)):
        return None
    return _convert_to_days(np.fromiter(row_names, object))


def is_datetime(column: Column) -> bool:
    """Whether every value has a date or period type."""
    present = column.values[~column.missing]
    is_object = present.dtype == object
    return present.dtype.kind == "M" or (is_object and all(map(_is_date_or_period, present)))


def _parse_in_all_formats(texts: list[str]) -> list[np.ndarray]:
    import polars as pl

    series = pl.Series(texts).str.strip_chars()
    for pattern, replacement in _PERIOD_STARTS.items():
        series = series.str.replace(pattern, replacement)
    formats = (day + time for day in _DATE_FORMATS for time in _TIME_FORMATS)
    parsed = (
        series.str.to_datetime(format, strict=False, time_unit="us")
        for format in formats
        if not series[:1].str.to_datetime(format, strict=False).has_nulls()
    )
    return [p.to_numpy() for p in parsed if not p.has_nulls() and (p.dt.year() >= _MIN_YEAR).all()]


def _is_monotonic(dates: np.ndarray) -> bool:
    return bool(np.all(dates[1:] >= dates[:-1]) or np.all(dates[1:] <= dates[:-1]))


def _score_irregularity(dates: np.ndarray) -> tuple[bool, int]:
    # The first days of months, with day and month swapped, would be twelve days of each January.
    return not _is_monotonic(dates), np.diff(np.unique(dates).view("i8")).max(initial=0)


def _is_date_or_period(value: Any) -> bool:
    # NaT differs from itself.
    return (isinstance(value, date) or hasattr(value, "ordinal")) and bool(value == value)


def _convert_to_days(values: np.ndarray) -> Floats:
    if values.dtype == object:
        return np.fromiter(map(_convert_scalar_to_days, values), np.float64, len(values))
    if values.dtype.kind in "MUS":
        return (values.astype(_EPOCH.dtype) - _EPOCH) / _DAY
    return values / _DAY if values.dtype.kind == "m" else values.astype(np.float64)


def _convert_scalar_to_days(value: Any) -> Any:
    if hasattr(value, "ordinal"):
        return value.ordinal
    if isinstance(value, timedelta):
        return value.total_seconds() / _SECONDS_PER_DAY
    if getattr(value, "tzinfo", None) is not None and hasattr(value, "timestamp"):
        return value.timestamp() / _SECONDS_PER_DAY
    return value if isinstance(value, Number) else (np.datetime64(value, "us") - _EPOCH) / _DAY
