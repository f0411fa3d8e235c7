"""What every reader returns."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Mask
from howsparse.data import MISSING_LABELS, check_sentinels, normalise_text
from howsparse.files._wording import quote_text
from howsparse.genetics import Variants
from howsparse.storage import Column, FrameStore, Matrix


@dataclass(frozen=True, eq=False)
class Table:
    """The typed columns of one file, or a matrix that may stay on disk."""

    source: str
    """The file, as messages name it."""
    names: Sequence[str]
    values: Any
    """Rows by columns, NaN where an entry is missing or not a number."""
    read_entries: Callable[[Indices, Indices], np.ndarray] | None = None
    """The entries at these rows and columns as the file holds them. None for a matrix."""
    is_text: Mask | None = None
    """For formats without types: the entries that are neither a number nor missing."""
    typed_columns: dict[int, Column] = field(default_factory=dict)
    """The columns to which the format gives a non-numeric type, or value labels."""
    suspect_codes: dict[int, tuple[str, str]] = field(default_factory=dict)
    """By column, a labelled value that lies outside its scale, and the label."""
    na: Sequence[str] = ()
    locate_row: Callable[[int], str] = lambda row: f"row {row + 1}"
    """The location of a row in the file."""
    named: bool = True
    """False where the names are only column indices."""
    index_columns: frozenset[int] = frozenset()
    """The columns that the format declares to be row names."""
    is_transposed: bool = False
    variants: Variants | None = None
    """What each column counts, in a file of genotypes."""
    samples: Table | None = None
    """Annotations of the samples, such as a .fam file, which are never features."""
    notes: list[Record] = field(default_factory=list)

    @property
    def n_rows(self) -> int:
        return self.values.shape[0]

    @property
    def is_matrix(self) -> bool:
        """Whether all columns are numeric by construction, so that they have no roles."""
        return self.read_entries is None

    @cached_property
    def frame(self) -> FrameStore:
        """The columns in the form that a data frame takes. Not for a matrix."""
        indices = np.flatnonzero([] if self.is_text is None else self.is_text.any(axis=0))
        texts = zip(indices.tolist(), self._read_label_columns(indices), strict=True)
        columns = {j: self._build_label_column(j, text) for j, text in texts} | self.typed_columns
        return FrameStore(self.values, self.names, columns)

    def read_column(self, column: int, *, as_labels: bool = False) -> Column:
        """One typed column. With ``as_labels``, it holds text whatever its type."""
        if column in self.typed_columns:
            return self.typed_columns[column]
        if as_labels or (self.is_text is not None and self.is_text[:, column].any()):
            return self._build_label_column(column, self.read_labels(column))
        values = self.read_raw_numbers(column)
        return Column(self.source, self.names[column], values, np.isnan(values), False)

    def read_raw_numbers(self, column: int) -> Floats:
        """A column as a new array, with NaN for text."""
        matrix = Matrix(self.values, columns=[column]) if self.is_matrix else self.values[:, column]
        return np.array(matrix, float).ravel()

    def read_numbers(self, column: int) -> Floats:
        """A column that must hold numbers."""
        self.check_numbers(np.array([column]))
        return self.read_raw_numbers(column)

    def read_labels(self, column: int) -> list[str]:
        """A column as text, with "" where it is empty. 12 and 12.0 are one label."""
        if column in self.typed_columns:
            typed = self.typed_columns[column]
            return np.where(typed.missing, "", list(map(format_label, typed.values))).tolist()
        return self._read_label_columns(np.array([column]))[0]

    def read_sex(self) -> Floats | None:
        """For genotypes, each sample's sex: 1 for male, 2 for female and NaN if unknown."""
        if self.variants is None or self.samples is None or "SEX" not in self.samples.names:
            return None
        codes = {"1": 1, "m": 1, "2": 2, "f": 2}
        labels = self.samples.read_labels(self.samples.names.index("SEX"))
        return np.array([codes.get(label[:1].lower(), np.nan) for label in labels], float)

    def find_text_columns(self) -> Mask:
        """The mask of the columns that hold text and no number."""
        found = np.zeros(len(self.names), bool)
        for j in () if self.is_matrix else self.frame.non_numeric:
            found[j] = np.isnan(self.values[:, j]).all()
        return found

    def check_numbers(self, columns: Indices) -> None:
        """Raise for text or an infinity in these columns, with the location of the first."""
        if self.read_entries is None or len(columns) == 0:
            return
        # A slice is a view, whereas selecting the columns would copy a wide table.
        start, span = columns.min(), np.s_[:, columns.min() : columns.max() + 1]
        is_invalid = np.isinf(self.values[span]) | (self.is_text is not None and self.is_text[span])
        for j in self.typed_columns.keys() & columns.tolist():
            has_no_codes = np.isnan(self.values[:, j]).all()
            is_invalid[:, j - start] = ~self.typed_columns[j].missing & has_no_codes
        if not is_invalid.any(axis=0)[columns - start].any():
            return
        rows, offsets = np.nonzero(is_invalid[:, columns - start])
        row, column = int(rows[0]), int(columns[offsets[0]])
        entries = self.read_entries(rows[:1], np.arange(len(self.names)))[0]
        if [normalise_text(str(entry)) for entry in entries[:20]] == list(self.names[:20]):
            raise InputError(
                f"{self.source}, {self.locate_row(row)} repeats the header. Delete it."
            )
        text = quote_text(str(entries[column]).strip())
        others = f" (nor are {len(rows) - 1:,} more)" if len(rows) > 1 else ""
        advice = f"Correct it (a number has no unit or flag), declare it missing with na={text},"
        if column in self.typed_columns:
            advice = "The file does not give this column a numeric type. Convert it,"
        raise InputError(
            f"{self.locate_entry(row, column)}: {text} is not a finite number{others}. {advice} "
            "or exclude the column with drop=."
        )

    def check_missing_codes(self, columns: Indices) -> None:
        """Raise for a value in these numeric columns that probably stands for a missing one."""
        advice = "Pass na='{code}' if it is one, or na='NA' if it was measured."
        for j in self.suspect_codes.keys() & columns.tolist():
            code, label = self.suspect_codes[j]
            raise InputError(
                f"{self.source}, column {quote_text(self.names[j])}: {code} = {label!r} looks "
                f"like a code for a missing value. {advice.format(code=code)}"
            )
        if not self.is_matrix:
            check_sentinels(self.values, columns, self.locate_entry, advice)

    def locate_entry(self, row: int, column: int) -> str:
        """The location of an entry in the file."""
        return f"{self.source}, {self.locate_row(row)}, column {quote_text(self.names[column])}"

    def _read_label_columns(self, columns: Indices) -> list[list[str]]:
        if self.read_entries is None:
            return [list(map(format_label, self.read_raw_numbers(j).tolist())) for j in columns]
        entries = self.read_entries(np.arange(self.n_rows), columns).T
        labels = [list(map(format_label, column)) for column in entries]
        for own, numbers in zip(labels, self.values[:, columns].T, strict=True):
            # pandas and R write integers as 12.0 and 1e+05. Other digits stay as written.
            for row in np.flatnonzero(np.isfinite(numbers) & (numbers == np.floor(numbers))):
                if own[row].endswith((".0", ",0")) or "e+" in own[row].lower():
                    own[row] = str(int(numbers[row]))
        return labels

    def _build_label_column(self, column: int, labels: list[str]) -> Column:
        markers = MISSING_LABELS | {marker.lower() for marker in self.na}
        missing = np.fromiter(map(cache(lambda label: label.lower() in markers), labels), bool)
        return Column(self.source, self.names[column], np.array(labels, object), missing, True)


def format_label(value: Any) -> str:
    """The text by which a value is matched and shown. A missing value gives ""."""
    if isinstance(value, str):
        return normalise_text(value)
    if value is None or value != value:
        return ""
    if isinstance(value, np.datetime64):
        return str(np.datetime_as_string(value, unit="auto"))
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def number_columns(column_count: int) -> list[str]:
    """Names for columns that have none."""
    return list(map(str, range(column_count)))
