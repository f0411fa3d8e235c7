"""The response, covariates, groups and weights as columns, whatever their container."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse.data import _entries
from howsparse.data._time import parse_dates
from howsparse.storage import Column, is_frame, make_column, read_frame_columns, to_array

SENTINEL_ADVICE = "Replace it with NaN if it is one, or pass a NumPy array if it was measured."
_MODEL_VARIABLES = ("y", "Y", "covariates")
"""The arguments whose entries are checked as those of a file are, if they come in a frame."""


def read_columns(argument: str, source: Any) -> list[Column]:
    """The columns of a vector, a matrix, a data frame, a series or a dict of vectors."""
    if isinstance(source, str):
        raise InputError(
            f"{argument} must be the values of a column, not its name: pass table[{source!r}]."
        )
    if isinstance(source, Mapping):
        return [
            replace(read_column(f"{argument}[{label!r}]", values), argument=argument, label=label)
            for label, values in source.items()
        ]
    if is_frame(source):
        columns = read_frame_columns(argument, source)
        is_checked = argument.partition("[")[0] in _MODEL_VARIABLES
        return list(map(_interpret_column, columns)) if is_checked else columns
    array = to_array(argument, source)
    if array.ndim == 1:
        column = make_column(argument, None, array, declared=hasattr(source, "categories"))
        if column.declared and source.ordered:
            column = replace(column, ordered_levels=tuple(source.categories))
        return [column]
    if array.ndim != 2:
        raise InputError(f"{argument} must have one row for each sample; got shape {array.shape}.")
    return [make_column(argument, j, array[:, j]) for j in range(array.shape[1])]


def read_column(argument: str, source: Any, context: str = "") -> Column:
    """The only column of a vector, a series, or a table of shape (n, 1)."""
    columns = read_columns(argument, source)
    if len(columns) != 1:
        shape = (len(columns[0].values) if columns else 0, len(columns))
        raise InputError(f"{argument} must be one column; got shape {shape}.{context}")
    return replace(columns[0], label=None)


def _interpret_column(column: Column) -> Column:
    def locate_entry(row: int, _: int = 0) -> str:
        return f"{column.title}, row {row}"

    if not column.categorical:
        values = column.to_numbers()[:, None]
        _entries.check_sentinels(values, np.arange(1), locate_entry, SENTINEL_ADVICE)
    if not column.categorical or column.declared:
        return column
    if dates := parse_dates(column):
        return dates
    if not _entries.holds_categories(column := _entries.normalise_labels(column)):
        raise _entries.build_text_error(column)
    _entries.check_spellings(column, locate_entry)
    return column
