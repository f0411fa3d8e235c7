"""The role of each column of a table. Data frames and files share these rules."""

import re
from collections import Counter
from collections.abc import Collection, Hashable
from typing import Literal

import numpy as np

from howsparse._types import Floats, Indices, Label
from howsparse.data._entries import holds_measurements, normalise_labels
from howsparse.data._time import is_datetime, parse_dates
from howsparse.storage import Column, FrameStore

type Role = Literal[
    "number", "category", "mixed", "id", "row number", "date", "text", "constant", "empty"
]
"""Numbers and categories are features. "mixed" is numbers as or among text, or nested values."""

# What pandas, R and readr call an unnamed index, also after it was read and saved again.
_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d)?|__index_level_\d__")
_INDEX = re.compile(
    r"(?i:|#|(?-i:X(\.\d)?)|\.\.\.1|unnamed: \d(\.\d)?(_level_\d)?|index|level_\d"
    rf"|row[ ._]?(names?|nr|num(ber)?)?|rn|obs)|{_SAVED_INDEX.pattern}"
)
# IDS is a gene, and any suffix "id" would match "lipid".
_ID = re.compile(
    r"(?i:#?[fi]?id|id_[12]|eid|(.+[ ._-]|sample|subject|patient|row|case|gene|probe)ids?)"
    r"|ids|I[Dd]s|.*[a-z]I[Dd]"
)
_ENTITY = re.compile(
    r"(?i:(sample|subject|patient|participant|individual|animal|accession|observation|name|gene"
    r"|probe|snp|feature|variable|parcel|no|nr)s?\.?([ ._]?(name|no|nr|number|code)s?)?"
    r"|(u?subj|pat|pt|p|u|hh|person|resp|respondent|firm|user)(id|no)|seqn|(bar)?code|.+nummer)"
)
_TIME = re.compile(
    r"(?i:t|(.*[ ._-])?(time|trend|period|wave|year|quarter|month|week|day|hour)s?([ ._-].*)?)"
)
_DATE = re.compile(r"(?i:(?<![a-z])(date|datum|fecha|datetime|timestamp|dob)(?![a-z]))|[a-z]Date\b")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:.*)?")
_SERIAL_DATE_RANGES = ((1e4, 6e4), (1.9e7, 2.1e7), (1e8, 4e12))
"""Days since 1900, 1960 or 1970; YYYYMMDD; seconds or milliseconds since 1960 or 1970."""
_MIN_COUNTER_LENGTH, _MIN_SERIAL_LENGTH = 6, 12
"""Fewer integers may increase by chance: in steps of one, and in small steps."""


def infer_schema(frame: FrameStore, columns: Indices) -> dict[int, Role]:
    """The role of each of ``columns`` that is not a plain numeric feature, by column index."""
    if frame.shape[0] == 0:
        return {}
    schema: dict[int, Role] = {}
    for index in columns[_screen_columns(frame)[columns]].tolist():
        if (role := _infer_role(frame.get_column(index))) != "number":
            schema[index] = role
    # The first column after any row names labels the rows, whatever it is called.
    is_skipped = np.isin(columns, [j for j in schema if schema[j] in ("id", "row number", "empty")])
    for index in columns[~is_skipped][:1].tolist():
        column = frame.get_column(index)
        if schema.get(index) == "text" and holds_unique_labels(column):
            schema[index] = "id"
        elif index not in schema and _holds_serial_numbers(column):
            schema[index] = "row number"
    return dict(sorted(schema.items()))


def holds_unique_labels(column: Column) -> bool:
    """Whether a column holds text or integers, none of them twice."""
    present = column.values[~column.missing]
    if not column.categorical and has_fractions(present := present.astype(np.float64)):
        return False
    # Long IDs lose their last digits in float64, and then only seem to repeat.
    is_long = not column.categorical and np.all(present > 2**53)
    return len(present) > 0 and bool(is_long or len(set(present.tolist())) == len(present))


def has_fractions(values: Floats) -> bool:
    """Whether any finite value is not an integer."""
    return bool(np.any(values > np.floor(values)))


def is_id_name(name: Label | None) -> bool:
    """Whether a column of this name would identify samples, and not merely count rows."""
    return _matches_any(name, (_ID, _ENTITY))


def is_label_name(name: Label | None) -> bool:
    """Whether a column of this name may hold IDs or a saved index."""
    return _matches_any(name, (_ID, _ENTITY, _INDEX))


def _matches_any(name: Label | None, patterns: Collection[re.Pattern[str]]) -> bool:
    return isinstance(name, str) and any(pattern.fullmatch(name) for pattern in patterns)


def _screen_columns(frame: FrameStore) -> np.ndarray:
    """A mask of the columns that may have a role, from a few rows, since a table may be wide."""
    values, names = frame.source, frame.feature_names
    first, last = values[[0, -1]].astype(np.float64)
    is_candidate = (last == first + len(values) - 1) | ((first > 1.9e7) & (first < 2.1e7))
    missing = np.flatnonzero(np.isnan(first) & np.isnan(last))
    is_candidate[missing] = np.isnan(values[:, missing]).all(axis=0)
    for index in np.flatnonzero(~(first > np.floor(first)) | (first >= 1e4)).tolist():
        name = names[index]
        if isinstance(name, str) and (is_label_name(name) or _DATE.search(name)):
            is_candidate[index] = True
    is_candidate[list(frame.non_numeric)] = True
    return is_candidate


def _infer_role(column: Column) -> Role:
    if column.missing.all():
        return "empty"
    if not column.categorical:
        return _infer_numeric_role(column)
    if not column.declared and (is_datetime(column) or parse_dates(column)):
        return "date"
    if not all(issubclass(kind, Hashable) for kind in set(map(type, column.values))):
        return "mixed"
    column = normalise_labels(column)
    counts = Counter(column.values[~column.missing].tolist())
    is_unique = len(counts) == counts.total() > 1
    if column.declared or not counts:
        return "text" if is_unique else "category" if len(counts) > 1 else "constant"
    if all(_ISO_DATE.fullmatch(str(level)) for level in counts):
        return "date"
    # Where most levels occur once, their indicators would fit the rows one by one.
    is_sparse = 2 * len(counts) > counts.total() and len(counts) > 1
    is_id = _matches_any(column.label, [_ID]) and (len(counts) > 2 or column.label == "FID")
    if is_id or (is_sparse and is_label_name(column.label)):
        return "id"
    if holds_measurements(counts):
        return "mixed"
    if is_sparse and (is_unique or len(counts) > 2):
        return "text"
    return "category" if len(counts) > 1 else "constant"


def _infer_numeric_role(column: Column) -> Role:
    name, numbers = column.label, column.values[~column.missing].astype(np.float64)
    if not isinstance(name, str):
        return "number"
    low, high, row_count = numbers.min(), numbers.max(), len(numbers)
    if _DATE.search(name) and any(a <= low and high < b for a, b in _SERIAL_DATE_RANGES):
        return "date"
    if has_fractions(numbers):
        return "number"
    distinct_count = len(np.unique(numbers))
    if _ID.fullmatch(name) and (distinct_count > 2 or name == "FID"):
        return "id"  # It is a label even where it repeats, but "has_id" is binary.
    if distinct_count >= _MIN_COUNTER_LENGTH and parse_dates(column):
        return "date"
    if _TIME.fullmatch(name):
        return "number"
    is_counter = low in (0, 1) and row_count >= _MIN_COUNTER_LENGTH and all(np.diff(numbers) == 1)
    if is_counter or _SAVED_INDEX.fullmatch(name):
        return "row number"
    if _ENTITY.fullmatch(name) and holds_unique_labels(column):
        return "id"
    # Filtered rows keep their numbers, whereas a coordinate X or a price index is large.
    is_index = distinct_count == row_count and low >= 0 and high <= 100 * row_count
    return "row number" if is_index and _INDEX.fullmatch(name) else "number"


def _holds_serial_numbers(column: Column) -> bool:
    numbers = column.to_numbers()
    if not isinstance(column.label, str) or _TIME.fullmatch(column.label):
        return False
    if len(numbers) < _MIN_SERIAL_LENGTH or not np.isfinite(numbers).all():
        return False
    steps = np.diff(numbers)
    return bool(not has_fractions(numbers) and steps.min() > 0 and np.median(steps) <= 2)
