"""Excel and OpenDocument workbooks."""

from collections.abc import Sequence
from typing import Any

import fastexcel
import numpy as np

from howsparse._errors import InputError
from howsparse.files._bytes import translate_errors
from howsparse.files._format import Format
from howsparse.files._grid import Grid
from howsparse.files._lookup import find_column
from howsparse.files._numbers import DELIMITER, Rows, parse_rows
from howsparse.files._table import Table
from howsparse.files._wording import list_names, quote_text


def read_workbook(content: bytes, source: str, options: Format, names: Sequence[str]) -> Table:
    """The sheet that ``options`` names, or else the only one with data, or with these ``names``."""
    with translate_errors(source):
        book = fastexcel.read_excel(content)
    sheets = book.sheet_names
    if options.sheet is not None or len(sheets) == 1:
        known = {str(number): name for number, name in enumerate(sheets, 1)}
        known |= {name.strip().casefold(): name for name in sheets}
        if not (sheet := known.get((options.sheet or "1").strip().casefold(), "")):
            raise InputError(f"{source} has no sheet {options.sheet!r}, only {list_names(sheets)}.")
        return _read_sheet(book, sheet, source, options).find_table(names)
    tables, errors = {}, []
    for sheet in (sheet for sheet in sheets if book.load_sheet(sheet).height > 1):
        try:
            table = _read_sheet(book, sheet, source, options).find_table(names)
        except InputError as error:
            errors.append(error)
            continue
        if table.n_rows > 2 and np.isfinite(table.values).any():
            tables[sheet] = table
    matches = [s for s in tables if any(find_column(tables[s], name) for name in names)]
    if errors and not matches:
        raise errors[0]
    if len(candidates := matches or list(tables)) != 1:
        raise InputError(
            f"{source} has {'tables' if candidates else 'no table'} of numbers on the sheets "
            f"{list_names(candidates or sheets, 10)}. Choose one with sheet=."
        )
    return tables[candidates[0]]


def _read_sheet(book: Any, sheet: str, source: str, options: Format) -> Grid:
    """Numeric cells keep their values, and only cells of text are parsed."""
    source = source if len(book.sheet_names) == 1 else f"{source}, sheet {quote_text(sheet)}"
    with translate_errors(source):
        texts, numbers, booleans = (
            book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype).to_polars()
            for dtype in ("string", "float", "boolean")
        )
    if texts.is_empty():
        raise InputError(f"{source} is empty.")
    fields, values = texts.fill_null("").to_numpy(), numbers.to_numpy()
    # Only numeric cells convert to booleans, which tells them from text such as "1.234".
    is_numeric = ~np.isnan(values) & ~np.isnan(booleans.cast(float).to_numpy())
    untyped = Rows(list(map(DELIMITER.join, np.where(is_numeric, "", fields))), texts.width)
    parsed = parse_rows(untyped, options, source, prefers_point=False)
    np.copyto(parsed.values, values, where=is_numeric & ~np.isin(values, options.missing_codes))
    return Grid(source, list(map(DELIMITER.join, fields)), DELIMITER, options, parsed=parsed)
