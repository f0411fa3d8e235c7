"""Finding the table among the rows of a text file or a sheet."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import compress
from operator import itemgetter

import numpy as np

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Mask
from howsparse.data import has_fractions, is_label_name, normalise_text
from howsparse.files._format import Format
from howsparse.files._notes import DetailKind, ReadingDetail
from howsparse.files._numbers import ParsedRows, Rows, parse_rows
from howsparse.files._table import Table, number_columns

_SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|sum|mean|average|median|summe|gesamt|mittelwert|moyenne|somme"
    r"|totale|totaal|promedio|итого|合计|合計):?"
)
# These count only below one of the above: alone, SD is as likely South Dakota.
_SECONDARY_SUMMARY = re.compile(r"(s[de]|sem|std?\.? ?(dev)?|var|min|max|n|count)\.?:?")
_CODES = re.compile(r".*:|(t|transform\w*|data|var\w*)?[ ._]?(code|type|unit|form)s?|transform\w*")
_OXFORD_TYPES = re.compile(r"0+[DCPB]+")
"""The second row of an Oxford .sample file, without its separators."""
_MAX_CODE = 20
"""Codes of transformations or of types stay below this."""


class Grid:
    """The non-blank rows of a text file or a sheet, padded or truncated to the modal width.

    ``delimiter`` separates the fields of a row and occurs in none. A sheet passes its cells already
    ``parsed``. For ``prefers_point``, see `parse_rows`.
    """

    def __init__(
        self,
        source: str,
        rows: list[str],
        delimiter: str,
        options: Format,
        prefers_point: bool = True,
        parsed: ParsedRows | None = None,
    ) -> None:
        self.source, self.delimiter, self.options = source, delimiter, options
        self.unit, blank = "row" if parsed else "line", delimiter + " \t\xa0"
        self.line_numbers = [i for i, row in enumerate(rows, 1) if row.lstrip(blank)]
        if not self.line_numbers:
            raise InputError(f"{source} is empty.")
        self.raw_rows = raw_rows = [rows[number - 1] for number in self.line_numbers]
        self.split_row = cache(lambda row: raw_rows[row].split(delimiter))
        self.widths = np.array([row.count(delimiter) + 1 for row in raw_rows])
        counts = Counter(self.widths.tolist())
        # In a short table the lines of a title can outnumber the rows, but hold fewer fields.
        self.width: int = max(counts, key=lambda width: (counts[width] * min(width, 3), width))
        self.rows = list(raw_rows)
        for i in np.flatnonzero(self.widths != self.width).tolist():
            self.rows[i] = delimiter.join((self.split_row(i) + [""] * self.width)[: self.width])
        kept = np.array(self.line_numbers) - 1 if parsed else slice(None)
        padded = Rows(self.rows, self.width, delimiter)
        parsed = parsed or parse_rows(padded, options, source, prefers_point)
        self.values, self.is_text = parsed.values[kept], parsed.is_text[kept]
        self.has_decimal_comma = parsed.has_decimal_comma
        self.is_number: Mask = ~np.isnan(self.values)
        self.is_filled: Mask = self.is_number | self.is_text
        # Judged on the lower half, where no title or header can be, unless that is empty.
        lower = slice(len(self.rows) // 2, None)
        numbers, texts = self.is_number[lower].sum(axis=0), self.is_text[lower].sum(axis=0)
        empty = numbers + texts == 0
        numbers[empty] = self.is_number[1:, empty].sum(axis=0)
        self.is_numeric: Mask = numbers > texts
        self.used_column_count = np.count_nonzero(numbers + texts)

    def find_table(self, expected_names: Sequence[str] = (), *, is_strict: bool = False) -> Table:
        """The table, without the rows above and below it. A strict format has none below."""
        header, start = self._find_header(self.options.header_row, set(expected_names))
        stop, notes = len(self.rows), list[Record]()
        notes += [ReadingDetail("decimal comma")] * self.has_decimal_comma
        notes += [ReadingDetail("no header")] * (header is None)
        if title_count := (start if header is None else header):
            notes.append(ReadingDetail("title", title_count))
        while start < stop - 1 and (kind := self._classify_subheader(start, header)):
            notes.append(ReadingDetail(kind, value=self._locate_row(start)))
            start += 1
        while not is_strict and (kind := self._classify_footer(start, stop - 1)):
            stop -= 1
            notes.append(ReadingDetail(kind, value=self._locate_row(stop)))
        if start == stop:
            raise InputError(f"{self.source} has a header and no rows of data.")
        names = number_columns(self.width) if header is None else self._read_names(header, start)
        self._check_widths(header, len(names), start, stop)
        is_used = self.is_filled[start:stop].any(axis=0)
        is_used[: len(names)] |= np.array(names[: self.width], object) != ""
        kept = np.flatnonzero(is_used)
        selection = (slice(start, stop), slice(None) if is_used.all() else kept)
        names = [names[j] for j in kept.tolist()]
        return Table(
            source=self.source,
            names=names,
            values=self.values[selection],
            read_entries=lambda rows, columns: self._read_fields(start + rows, kept[columns]),
            is_text=self.is_text[selection],
            na=self.options.na,
            locate_row=lambda row: self._locate_row(start + row),
            named=header is not None,
            index_columns=frozenset(range(next((j for j, x in enumerate(names) if x), len(kept)))),
            notes=notes,
        )

    def _locate_row(self, row: int) -> str:
        return f"{self.unit} {self.line_numbers[row]}"

    def _read_fields(self, rows: Indices, columns: Indices) -> np.ndarray:
        """The fields at these rows and columns, as an array of strings."""
        result, mark = np.empty((len(rows), len(columns)), object), self.delimiter
        lines = [self.rows[row] for row in rows.tolist()]
        # Splitting from the nearer end skips the middle of a wide row.
        is_left = 2 * columns < self.width
        for side, split, offset in ((is_left, str.split, 0), (~is_left, str.rsplit, self.width)):
            if indices := (columns[side] - offset).tolist():
                select, limit = itemgetter(*indices), max(map(abs, indices)) + 1
                selected = [select(split(line, mark, limit)) for line in lines]
                result[:, side] = np.array(selected, object).reshape(len(lines), len(indices))
        return result

    def _get_field(self, row: int, column: int) -> str:
        return self.rows[row].split(self.delimiter, column + 1)[column]

    def _find_header(self, header_row: int | None, expected: set[str]) -> tuple[int | None, int]:
        """The row of names, if there is one, and the first row below it."""
        if header_row == 0:
            return None, 0
        if header_row in self.line_numbers:
            return (row := self.line_numbers.index(header_row)), row + 1
        if header_row is not None:
            raise InputError(f"{self.source} has nothing at header_row={header_row}.")
        candidates: list[int] = []
        for row in range(len(self.rows)):
            # A header has most fields filled, unlike a title.
            lacks_corner = self.widths[row] < self.width or not self.is_filled[row, 0]
            is_wide = 2 * self.is_filled[row].sum() + lacks_corner > self.used_column_count
            is_full = is_wide and self._fits_table(row)
            if is_full and not self.is_numeric.any():
                return (None, row) if self._is_sample(row) else (row, row + 1)
            if not self.is_number[row, self.is_numeric].any():
                candidates += [row] if is_wide and self._is_caption(row) else []
            elif is_full or any(map(self._fits_table, candidates)):
                break
        else:
            row = 0
        texts = set(compress(self.split_row(row), self.is_text[row]))
        has_target = not self.options.transpose and not texts.isdisjoint(expected)
        if candidates or has_target or self._holds_numeric_names(row):
            # Titles, group names and units are fewer than the names, or repeat.
            names = {i: set(self.split_row(i)) - {""} for i in candidates or [row]}
            scores = [(self._fits_table(i), len(x & expected), len(x), i) for i, x in names.items()]
            row = max(scores)[-1]
            return row, row + 1
        while row and self.widths[row - 1] == self.width and not self._is_caption(row - 1):
            row -= 1
        return None, row

    def _read_names(self, header: int, start: int) -> list[str]:
        """The names in the header, with an empty one for the row names that R leaves unnamed."""
        names = [normalise_text(name) for name in self.split_row(header)]
        # A last column that is empty only shows that the rows end in a separator.
        last_is_filled = self.is_filled[start:, -1].any()
        if len(names) == self.width - 1 and last_is_filled and self._are_row_names(start):
            return ["", *names]
        while len(names) > self.width and not names[-1]:
            names.pop()
        return names

    def _classify_subheader(self, row: int, header: int | None) -> DetailKind | None:
        """What a row below the header holds, if it is no sample."""
        if header is None or self.options.transpose:
            return None  # In a transposed file, a row of text or of codes is a variable.
        if "IID" in self.split_row(header)[:2]:
            return None  # PLINK's files have no such rows, and often start with small integers.
        if self._is_caption(row) or (self.width > 2 and not self.is_filled[row].any()):
            return "caption"
        if row == header + 1 and _OXFORD_TYPES.fullmatch("".join(self.split_row(row))):
            return "codes"
        numbers = self.values[row, self.is_number[row]]
        if len(numbers) < 2 or has_fractions(numbers) or self._is_sample(row):
            return None
        label = self._get_field(row, 0).strip().lower() if self.is_text[row, 0] else ""
        is_small = 0 < np.ptp(numbers) < _MAX_CODE and np.abs(numbers).max() < _MAX_CODE
        # The probability that a sample has such numbers in all these columns.
        below = np.abs(self.values[row + 1 : row + 51, self.is_number[row]])
        is_unlike = (below > np.floor(below)) | (bool(label and is_small) & (below >= _MAX_CODE))
        probability = np.prod(1 - is_unlike.sum(axis=0) / (len(below) + 1))
        is_outlier = probability < (0.05 if label and is_small else 0.001) and (label or is_small)
        return "codes" if is_outlier or _CODES.fullmatch(label) else None

    def _classify_footer(self, start: int, row: int) -> DetailKind | None:
        """What a last row is, if it is no sample."""
        if row <= start:
            return None
        text_count, transposed = self.is_text[row].sum(), self.options.transpose
        if not self.is_number[row].any() and self.width > 1:
            is_single_text = text_count == 1 and not transposed and not self._is_sample(row)
            is_note = is_single_text or (text_count and self.widths[row] != self.width)
            return "footnote" if is_note else None
        if transposed:
            return None
        is_secondary = self._is_summary(start, row, _SECONDARY_SUMMARY)
        rows = range(max(start + 1, row - 6), row) if is_secondary else [row]
        if any(self._is_summary(start, i, _SUMMARY) for i in rows):
            return "summary"
        columns = np.flatnonzero(self.is_number[row] & self.is_numeric)[-20:]
        is_total = _are_sums(self.values[start:row, columns], self.values[row, columns])
        return "totals" if is_total else None

    def _check_widths(self, header: int | None, name_count: int, start: int, stop: int) -> None:
        """Raise for a row with too few or too many fields. Empty fields at the end are allowed."""
        reference, needed = "most rows have", name_count
        if header is not None:
            reference = f"the header ({self._locate_row(header)}) has"
            has_corner = self.widths[header] >= name_count
            needed = min(name_count, self._count_used_fields(header) + (not has_corner))
        allowed = min(name_count, self.width)
        widths = self.widths[start:stop]
        for row in (start + np.flatnonzero((widths < needed) | (widths > allowed))).tolist():
            if self.widths[row] < needed or self._count_used_fields(row) > allowed:
                raise InputError(
                    f"{self.source}, {self._locate_row(row)} has {self.widths[row]:,} fields, but "
                    f"{reference} {name_count:,}. Correct it, or pass separator= or header_row=."
                )

    def _is_summary(self, start: int, row: int, pattern: re.Pattern[str]) -> bool:
        texts = np.flatnonzero(self.is_text[row]).tolist()
        if len(texts) != 1 or self.width == 1:
            return False
        label = self._get_field(row, texts[0])
        # Among the levels of a category, "average" is a level.
        earlier = (self._get_field(i, texts[0]) for i in range(start, row))
        return pattern.fullmatch(label.strip().lower()) is not None and label not in earlier

    def _count_used_fields(self, row: int) -> int:
        return self.raw_rows[row].rstrip(self.delimiter + " ").count(self.delimiter) + 1

    def _fits_table(self, row: int) -> bool:
        return self._count_used_fields(row) <= self.width <= self.widths[row] + 1

    def _is_caption(self, row: int) -> bool:
        """Whether a row has text, and nothing else, in the columns of numbers."""
        texts, numbers = self.is_text[row, self.is_numeric], self.is_number[row, self.is_numeric]
        return bool(texts.any() and not numbers.any() and not self._is_sample(row))

    def _is_sample(self, row: int) -> bool:
        """Whether a row's labels have the pattern of its neighbours', as "s1" has that of "s2"."""
        columns = np.flatnonzero(self.is_text[row] & ~self.is_numeric)[:5].tolist()
        texts = self.is_text[row, self.is_numeric]
        if not columns or self.widths[row] != self.width or texts.sum() > max(1, len(texts) / 2):
            return False
        rows = range(max(row - 10, 0), min(row + 11, len(self.rows)))
        patterns = ([re.sub(r"\d+", "0", self._get_field(i, j)) for i in rows] for j in columns)
        return all(column.count(column[rows.index(row)]) > 2 for column in patterns)

    def _holds_numeric_names(self, row: int) -> bool:
        """Whether the first row with numbers is a header: wavelengths, say, or numbered genes."""
        fields = [field.strip() for field in self.split_row(row)]
        columns = self.is_numeric & self.is_number[row]
        first, below = self.values[row, columns], self.values[row + 1 : row + 51, columns]
        text_count, is_integer = self.is_text[row, self.is_numeric].sum(), not has_fractions(first)
        is_marked = self.widths[row] == self.width - 1 or (fields[0] and is_label_name(fields[0]))
        if is_marked or text_count > len(first):
            return True
        if self._is_sample(row) or len(np.unique(first)) < len(first):
            return False
        if fields == number_columns(len(fields)):
            return len(fields) > 2 or has_fractions(below)
        # Distinct numbers are names if they are unlike those below. With a hint, less will do.
        is_above = len(first) > 2 and below.size > 0 and not (below >= first.min()).any()
        if text_count or (not fields[0] and self._are_row_names(row + 1)):
            return is_integer or is_above or (len(first) > 2 and _is_sorted(first))
        fractional_count = np.sum(np.sum(below > np.floor(below), axis=0) > 0.7 * len(below))
        is_scale = len(first) >= 10 and _is_sorted(first) and not any(map(_is_sorted, below))
        is_unlike = is_integer and (is_above or int(fractional_count) >= 3)
        return below.size > 0 and (is_scale or is_unlike)

    def _are_row_names(self, start: int) -> bool:
        """Whether the first column holds text, or integers that do not repeat."""
        numbers = self.values[start:, 0][self.is_number[start:, 0]]
        return not has_fractions(numbers) and len(np.unique(numbers)) == len(numbers)


def _is_sorted(row: Floats) -> bool:
    return bool(np.all(row[1:] > row[:-1]) or np.all(row[1:] < row[:-1]))


def _are_sums(above: Floats, last: Floats) -> bool:
    """Whether a row without a known label holds the sums of two or more columns."""
    above = np.nan_to_num(above, posinf=0, neginf=0)
    # Columns that are centred, or almost all zero, match their last entry by themselves.
    is_informative = np.count_nonzero(above, axis=0) >= 4
    rounding = 0.01 * np.abs(above).mean(axis=0)
    matches = np.abs(above.sum(axis=0) - last) <= rounding
    return bool(np.count_nonzero(is_informative & (last != 0)) >= 2 and matches.all())
