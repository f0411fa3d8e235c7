"""Selection of the rows that are analysed, with a note for each reason to drop some."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from howsparse._errors import InfeasibleError, InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Mask
from howsparse.data._covariates import find_invalid_rows
from howsparse.data._duplicate_rows import find_duplicate_rows
from howsparse.data._notes import (
    DroppedRows,
    DuplicateRows,
    IncompleteRows,
    InfluentialRows,
    MissingCodeRows,
    MissingValueRows,
    ZeroWeightRows,
)
from howsparse.data._response import ResponseParser
from howsparse.design import JITTER
from howsparse.storage import (
    Column,
    Entries,
    Matrix,
    build_invalid_entry_error,
    find_missing,
    find_missing_codes,
)

MIN_DF = 3
"""With fewer degrees of freedom, the residual of a fit on one feature has no direction to test."""

_MAX_MAGNITUDE = 1e100
"""Beyond this magnitude or its reciprocal, sums of squares may overflow or underflow."""
_MAX_EXAMPLES = 5


@dataclass(frozen=True, eq=False)
class RowSelection:
    """The rows that are used for one response, and its values on them."""

    rows: Indices
    y: Floats
    notes: tuple[Record, ...]


@dataclass(frozen=True, eq=False)
class Dataset:
    """All arguments but the response, with their rows aligned."""

    matrix: Matrix
    covariates: list[Column]
    groups: list[Column]
    coordinates: list[Column]
    weights: Column | None
    time: Column | None
    event: Column | None
    offset: Column | None
    missing: str | None
    model: str | None
    influential_rows: tuple[int, ...] = ()

    @cached_property
    def parser(self) -> ResponseParser:
        """Decides whether a response holds numbers, classes or censored times."""
        return ResponseParser(self.model, self.event, self.offset, self.matrix.describe_row)

    def select_rows(self, response: Column) -> RowSelection:
        """Drop the rows that cannot be used with ``response``."""
        y, notes = self.parser.encode_values(response)
        is_used = np.ones(len(y), bool)

        def drop_rows(is_dropped: Mask, create_note: Callable[[int], DroppedRows]) -> None:
            if row_count := int(np.count_nonzero(is_used & is_dropped)):
                notes.append(create_note(row_count))
                is_used[is_dropped] = False

        drop_rows(np.isnan(y), partial(MissingValueRows, argument=response.title))
        has_plink_codes = self.matrix.plink_codes and not response.categorical
        for code in find_missing_codes(y, is_response=True) if has_plink_codes else ():
            drop_rows(y == code, partial(MissingCodeRows, response=response.title, code=code))
        if self.weights is not None:
            drop_rows(self.weights.to_numbers() == 0, ZeroWeightRows)
        if self.missing == "drop":
            drop_rows(self._is_incomplete, IncompleteRows)
        elif self.missing is None:
            for column in (*self.covariates, *self._required_columns):
                drop_rows(column.missing, partial(MissingValueRows, argument=column.title))
        self._check_values(response, y, is_used)

        rows = np.flatnonzero(is_used)
        check_row_count(len(rows), 0, notes)
        _check_variation(response, y[rows])
        pairs = rows[find_duplicate_rows(Matrix(self.matrix, rows=rows), y[rows])]
        describe_row = self.matrix.describe_row
        examples = tuple((describe_row(i), describe_row(j)) for i, j in pairs[:_MAX_EXAMPLES])
        drop_rows(
            np.isin(np.arange(len(y)), pairs[:, 0]),
            partial(DuplicateRows, response=response.title, examples=examples),
        )
        drop_rows(np.isin(np.arange(len(y)), self.influential_rows), InfluentialRows)
        return RowSelection(np.flatnonzero(is_used), y[is_used], tuple(notes))

    @property
    def _required_columns(self) -> list[Column]:
        """The arguments whose missing values cannot be imputed."""
        columns = (
            *self.groups,
            self.weights,
            self.time,
            *self.coordinates,
            self.event,
            self.offset,
        )
        return [column for column in columns if column is not None]

    @cached_property
    def _is_incomplete(self) -> Mask:
        is_incomplete = np.zeros(self.matrix.shape[0], bool)
        for in_block in self.matrix.map_blocks(_flag_incomplete_rows):
            is_incomplete |= in_block
        for column in (*self.covariates, *self.coordinates):
            is_incomplete |= find_invalid_rows(column)
        for column in self._required_columns:
            is_incomplete |= column.missing
        return is_incomplete

    def _check_values(self, response: Column, y: Floats, is_used: Mask) -> None:
        describe_row = self.matrix.describe_row
        for column in self._required_columns:
            for row in np.flatnonzero(is_used & column.missing)[:1]:
                raise InputError(
                    f'{column.title} is missing in {describe_row(row)}. Pass missing="drop" to '
                    "drop such rows."
                )
        numeric = [(response, y), *((column, column.to_numbers()) for column in self.coordinates)]
        for column, values in numeric:
            for row in np.flatnonzero(is_used & ~(np.abs(values) < _MAX_MAGNITUDE))[:1]:
                raise InputError(
                    f"{column.title} is {values[row]:g} in {describe_row(row)}, which is too large "
                    "to use. Set it to NaN to drop the row."
                )
        for index, column in enumerate(() if self.missing == "mean" else self.covariates):
            for row in np.flatnonzero(is_used & find_invalid_rows(column))[:1]:
                label = index if column.label is None else column.label
                value = np.nan if column.missing[row] else float(column.values[row])
                raise build_invalid_entry_error(
                    "covariates", f"{describe_row(row)}, column {label!r}", value
                )
        if self.weights is not None:
            weights = self.weights.to_numbers()
            for row in np.flatnonzero(is_used & ((weights < 0) | np.isinf(weights)))[:1]:
                raise InputError(
                    f"sample_weight must be finite and not negative; got {weights[row]:g} in "
                    f"{describe_row(row)}."
                )


def check_row_count(n_rows: int, n_fitted: int, notes: Sequence[Record]) -> None:
    """Raise unless `MIN_DF` degrees of freedom remain after ``n_fitted`` parameters."""
    if n_rows - n_fitted < MIN_DF:
        fitted = f", of which the intercept and covariates use up {n_fitted}" if n_fitted else ""
        message = f"Too few rows to test anything: {n_rows}{fitted}. At least {MIN_DF} must remain."
        raise InfeasibleError(" ".join([message, *map(str, notes)]))


def _check_variation(response: Column, y: Floats) -> None:
    if np.ptp(y) <= JITTER * np.abs(y).max():
        raise InputError(
            f"{response.title} is constant ({y[0]:g} in every row used), so there is nothing "
            "to explain."
        )
    if np.ptp(y) < 1 / _MAX_MAGNITUDE:
        raise InputError(f"{response.title} is too small to square. Give it in smaller units.")


def _flag_incomplete_rows(entries: Entries) -> Mask:
    if isinstance(entries, np.ndarray):
        return np.count_nonzero(np.isfinite(entries), axis=1) < entries.shape[1]
    return np.bincount(find_missing(entries)[0], minlength=entries.shape[0]) > 0
