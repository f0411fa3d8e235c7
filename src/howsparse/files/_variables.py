"""Responses, covariates and the other columns that the caller gives a role."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from howsparse._errors import InputError
from howsparse._types import Floats, Indices, Mask
from howsparse.data import check_spellings, holds_categories, parse_dates
from howsparse.files._lookup import ColumnRef
from howsparse.files._notes import ReadingDetail
from howsparse.files._plink import is_plink
from howsparse.files._sources import Source
from howsparse.files._table import Table, format_label
from howsparse.storage import find_missing_codes


class VariableReader:
    """Reads columns in the order of the samples. ``check_codes`` is off where ``na`` is given."""

    def __init__(self, sources: Sequence[Source], *, check_codes: bool) -> None:
        self._sources = {table: source for source in sources for table in source.tables}
        self._check_codes = check_codes
        self._has_plink_codes = check_codes and any(is_plink(source.table) for source in sources)
        self.is_unmatched = np.zeros(len(sources[0].rows), bool)
        """The samples that have no row in a file from which something was read."""

    def read_response(self, ref: ColumnRef) -> Any:
        """Numbers, labelled codes too; text; or a polars Enum for ordered categories."""
        column = ref.table.read_column(ref.column)
        if column.missing.all():
            advice = "If the response is in another file, pass target_file=."
            raise InputError(f"{column.title} is missing in every row. {advice}")
        has_codes = column.declared and not ref.table.find_text_columns()[ref.column]
        if has_codes or not holds_categories(column):
            return self.read_numbers(ref, is_response=True)
        labels, levels = self.read_categories(ref), map(format_label, column.ordered_levels or ())
        return pl.Series(list(labels), dtype=pl.Enum(levels)) if column.ordered_levels else labels

    def read_covariate(self, ref: ColumnRef, is_categorical: bool) -> Any:
        """Numbers, dates or text."""
        column = ref.table.read_column(ref.column)
        is_declared = is_categorical or column.declared
        if column.categorical and not is_declared and (dates := parse_dates(column)):
            return self._align_values(ref.table, dates.values, dates.missing)
        is_categorical = is_declared or holds_categories(column)
        return self.read_categories(ref) if is_categorical else self.read_numbers(ref)

    def read_numbers(self, ref: ColumnRef, *, is_response: bool = False) -> Floats:
        """Numbers, with NaN where they are missing."""
        values = ref.table.read_numbers(ref.column)
        if self._check_codes:
            ref.table.check_missing_codes(np.array([ref.column]))
        return self._align_values(ref.table, values, self._find_plink_codes(ref, is_response))

    def read_categories(self, ref: ColumnRef) -> Any:
        """Text, with None where it is missing."""
        column = ref.table.read_column(ref.column, as_labels=True)
        labels = np.array(list(map(format_label, column.values)), object)
        missing = column.missing | (labels == "") | self._find_plink_codes(ref)
        missing |= self._has_plink_codes & (labels == "NONE")  # PLINK 2's missing category.
        column = replace(column, values=labels, missing=missing)
        check_spellings(column, ref.table.locate_entry, ref.column)
        if (count := len(set(labels[~missing]))) < len(labels):
            self._sources[ref.table].details.append(ReadingDetail("levels", count, (ref.name,)))
        return self._align_values(ref.table, labels, missing)

    def read_times(self, ref: ColumnRef) -> Any:
        """Dates or numbers."""
        column = ref.table.read_column(ref.column)
        if dates := parse_dates(column, require_order=True):
            return self._align_values(ref.table, dates.values, dates.missing)
        if ref.table.find_text_columns()[ref.column]:
            column.to_numbers(" Dates must all have one format, such as 2024-01-31.")
        return self.read_numbers(ref)

    def get_rows(self, source: Source) -> Indices:
        """Each sample's row in a file. The samples that it lacks become unmatched."""
        if (is_absent := source.rows < 0).any():
            source.details.append(ReadingDetail("absent", int(is_absent.sum())))
        self.is_unmatched |= is_absent
        return source.rows

    def _find_plink_codes(self, ref: ColumnRef, is_response: bool = False) -> Mask:
        values, is_sex = ref.table.read_raw_numbers(ref.column), ref.name.upper() == "SEX"
        codes = find_missing_codes(values, is_response=is_response, is_sex=is_sex)
        for code in (codes := codes if self._has_plink_codes else []):
            detail = ReadingDetail("plink code", int(sum(values == code)), (ref.name,), str(code))
            self._sources[ref.table].details.append(detail)
        return np.isin(values, codes)

    def _align_values(self, table: Table, values: np.ndarray, missing: Mask) -> Any:
        rows = self.get_rows(self._sources[table])
        aligned = values[rows]
        aligned[missing[rows] | (rows < 0)] = None  # NumPy casts None to NaN and to NaT.
        return aligned
