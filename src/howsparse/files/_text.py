"""Splitting delimited text into rows and fields."""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from pathlib import Path

from howsparse._errors import InputError
from howsparse.files._bytes import Location, decode_text, decompress_file, translate_errors
from howsparse.files._detect import check_is_text
from howsparse.files._format import SEPARATORS, Format
from howsparse.files._grid import Grid
from howsparse.files._notes import ReadingDetail
from howsparse.files._numbers import DELIMITER, is_number_like
from howsparse.files._table import Table

_SAMPLE_CHARACTERS = 100_000
_MARKUP = re.compile(r'```|"?![A-Za-z]+_|\^[A-Z]+ =')


def parse_text(content: bytes, source: str, options: Format, names: Sequence[str]) -> Table:
    """The table in a file of delimited text. ``names`` are expected in its header."""
    if options.encoding is None:
        check_is_text(content, source)
    text, encoding = decode_text(content, source, options.encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = text.split("\n")
    # DOS programs end a file with Ctrl-Z.
    lines[-1] = lines[-1].rstrip("\x1a")
    declared = re.fullmatch(r'"?sep=(.)"?[,;\t ]*', lines[0], re.IGNORECASE)
    lines[0] = "" if declared else lines[0]
    _strip_comments(lines, options.header_row)
    given = options.separator or (declared[1] if declared else _detect_separator(lines))
    separator = SEPARATORS.get(given, given.replace(r"\t", "\t"))
    if separator == " ":
        lines = _collapse_spaces(lines)
    delimiter = DELIMITER if '"' in text else separator
    rows = list(_parse_quotes(lines, separator, source)) if '"' in text else lines
    name = {mark: name for name, mark in SEPARATORS.items()}.get(separator, repr(separator))
    table = Grid(source, rows, delimiter, options, separator != ";").find_table(names)
    if any(delimiter in row for row in rows):
        table.notes.insert(0, ReadingDetail("separator", value=name))
    if options.encoding is None and not encoding.startswith(("ascii", "utf")):
        table.notes.append(ReadingDetail("encoding", value=encoding))
    return table


def read_text(location: Location, encoding: str | None = None) -> str:
    """The decompressed and decoded content of a text file."""
    with translate_errors(location):
        content = decompress_file(Path(location).expanduser().read_bytes(), str(location))
    if encoding is None:
        check_is_text(content, str(location))
    return decode_text(content, str(location), encoding)[0]


def _strip_comments(lines: list[str], header_row: int | None) -> None:
    """Blank code fences, GEO's lines of metadata, and the comments above the table.

    The last comment stays, without its "#": NumPy and PLINK write their headers so.
    """
    lines[:] = ["" if _MARKUP.match(line) else line for line in lines]
    top = next((i for i, line in enumerate(lines) if line and line[0] != "#"), len(lines))
    comments = [i for i in range(top) if lines[i]]
    for index in comments:
        is_header = index == comments[-1] or index + 1 == header_row
        lines[index] = lines[index].lstrip("#").lstrip(" ") if is_header else ""


def _detect_separator(lines: Sequence[str]) -> str:
    """Sniff the middle of the table, among the separators that yield numbers."""
    nonblank = [line for line in lines if line.lstrip(" \t,;|")] or [""]
    middle = len(nonblank) // 2
    radius = min(len(nonblank) // 4, 5, _SAMPLE_CHARACTERS // (len(nonblank[middle]) + 1))
    rows = [re.sub('"[^"]*"', "0", row) for row in nonblank[middle - radius : middle + radius + 1]]
    header = [line for line in nonblank[: min(middle, 50)] if not is_number_like(line[:99])][-1:]
    is_ragged = not all("," in row for row in header + rows)
    if is_ragged and all(is_number_like(row[:99]) for row in rows):
        return "\t"  # One column, whose commas are decimal marks.
    rates = {}  # The proportion of numbers among the fields that each separator gives.
    for mark in SEPARATORS.values():
        fields = [x[:99] for row in rows if mark in row for x in row.split(mark, 99)[:99] if x]
        rates[mark] = sum(map(is_number_like, fields)) / len(fields) if fields else -1
    if rates["\t"] > 0.5 and len({row.count("\t") for row in rows}) == 1:
        rates[" "] = -1  # The spaces pad tab-separated fields.
    sniffer = csv.Sniffer()
    sniffer.preferred = sorted(rates, key=lambda mark: -rates[mark])
    candidates = [mark for mark in rates if rates[mark] >= max(rates.values()) / 2]
    try:
        return sniffer.sniff("\n".join(rows), "".join(candidates) or "\t").delimiter
    except csv.Error:
        return sniffer.preferred[0]  # Rows differ in length, which `find_table` will report.


def _collapse_spaces(lines: list[str]) -> list[str]:
    """Take a run of spaces and tabs for one separator, unless it encloses an empty field."""
    collapsed = [" ".join(s.split()) if "  " in s or "\t" in s else s.strip(" ") for s in lines]
    before, after = ({line.count(" ") for line in each[1:] if line} for each in (lines, collapsed))
    has_empty_fields = len(after) > 1 and len(before) == 1
    return lines if has_empty_fields and not any("\t" in line for line in lines) else collapsed


def _parse_quotes(lines: list[str], separator: str, source: str) -> Iterator[str]:
    """One row for each line. A line that continues a quoted field gives an empty row."""
    pending = enumerate(lines, 1)
    for number, line in pending:
        # Usually only the row name is quoted, and the rest of a wide line need not be parsed.
        end = line.find(separator, line.rfind('"') + 1) if line.count('"') % 2 == 0 else -1
        head, tail = (line, "") if end < 0 else (line[:end], line[end:])
        following = chain([head + "\n"], (continuation + "\n" for _, continuation in pending), [""])
        reader = csv.reader(following, delimiter=separator, skipinitialspace=separator != " ")
        row = None
        with suppress(csv.Error):
            row = DELIMITER.join(next(reader)) + tail.replace(separator, DELIMITER)
        if row is None or number + reader.line_num > len(lines) + 1:
            raise InputError(f"{source}, line {number}: a quotation mark is never closed.")
        # A lone "" is how pandas writes a missing value in a file of one column.
        yield from ["NA" if line == '""' else row] + [""] * (reader.line_num - 1)
