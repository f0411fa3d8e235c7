"""Fields of text to numbers, in the ways that spreadsheets and statistics programs spell them."""

import re
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import polars as pl

from howsparse._errors import InputError
from howsparse._types import Floats, Mask
from howsparse.data import MISSING_LABELS, holds_option_lists
from howsparse.files._format import Format

DELIMITER = "\x1f"
"""Joins the fields of a row if the file has no separator, or one that also occurs in fields."""

# Small enough for the strings of a block to stay in the processor's cache.
_BLOCK_FIELDS = 50_000

_MISSING = sorted(
    MISSING_LABELS
    | {"none", "missing", "n.a.", "n.a", "-", "--", "–", "—", "?", "..", ":", "<undefined>", r"\n"}
)
# #DIV/0!, #NAME? and #N/A in any language, but not the #### of a column that was too narrow.
_SPREADSHEET_ERROR = r"^#([^\d#]+0?[!?]|n/?[a-z]|н/д)$"
_TRUE = ["true", "yes", "wahr", "vrai", "verdadero", "vero", "verdadeiro", "waar", "истина"]
_FALSE = ["false", "no", "falsch", "faux", "falso", "onwaar", "ложь"]
_BOOLEANS = dict.fromkeys(_TRUE, "1") | dict.fromkeys(_FALSE, "0")

_DECORATION = r"[\s()+\-−–%$€£¥₹]*"
_GROUPED = r"[1-9]\d{0,2}(([, '’]\d{3})+|(,\d{2})+,\d{3})"
_WITH_POINT = rf"^{_DECORATION}(({_GROUPED}|\d*)\.\d+|[1-9]\d{{0,2}}(,\d{{3}}){{2,}}){_DECORATION}$"
_AMBIGUOUS = rf"^{_DECORATION}[1-9]\d{{0,2}}[.,]\d{{3}}{_DECORATION}$"
_SWAP_MARKS = str.maketrans(".,", ",.")


@dataclass(frozen=True)
class Rows:
    """Rows of ``width`` fields, each joined by a delimiter that occurs in no field."""

    lines: Sequence[str]
    width: int
    delimiter: str = DELIMITER

    def list_blocks(self) -> list[slice]:
        """Slices of the rows to parse at once."""
        step = max(1, _BLOCK_FIELDS // self.width)
        return [slice(start, start + step) for start in range(0, len(self.lines), step)]

    def split_fields(self, block: slice, *, swap_marks: bool = False) -> pl.Series:
        """The fields of some rows in one series. ``swap_marks`` exchanges points and commas."""
        text, delimiter = self.delimiter.join(self.lines[block]), self.delimiter
        if swap_marks:
            text, delimiter = text.translate(_SWAP_MARKS), delimiter.translate(_SWAP_MARKS)
        return pl.Series([text]).str.split(delimiter)[0]


class ParsedRows(NamedTuple):
    """The numbers, and the mask of the fields that are neither a number nor missing."""

    values: Floats
    is_text: Mask
    has_decimal_comma: bool


def parse_rows(rows: Rows, options: Format, source: str, prefers_point: bool) -> ParsedRows:
    """With ``prefers_point``, 1.234 is a decimal where no other number shows the decimal mark."""
    decimal_comma = _detect_decimal_comma(rows, options, source, prefers_point)
    width, values = rows.width, np.empty(len(rows.lines) * rows.width)
    is_text = np.zeros(len(values), bool)
    missing = [x.translate(_SWAP_MARKS) if decimal_comma else x for x in options.na]

    def parse_block(block: slice) -> None:
        fields = rows.split_fields(block, swap_marks=decimal_comma)
        numbers, start = fields.cast(pl.Float64, strict=False), block.start * width
        values[start : start + len(fields)] = numbers.to_numpy()
        if numbers.has_nulls():
            formatted = numbers.is_null().arg_true()
            indices = start + formatted.to_numpy().astype(np.intp)
            values[indices], is_text[indices] = _parse_formatted(fields.gather(formatted), missing)

    with ThreadPoolExecutor(pl.thread_pool_size()) as pool:
        list(pool.map(parse_block, rows.list_blocks()))
    for code in options.missing_codes:
        values[values == code] = np.nan
    return ParsedRows(values.reshape(-1, width), is_text.reshape(-1, width), decimal_comma)


def _detect_decimal_comma(rows: Rows, options: Format, source: str, prefers_point: bool) -> bool:
    """Whether the decimal mark is a comma, judged by the numbers that are unambiguous."""
    if options.decimal is not None:
        return options.decimal in ("comma", ",")
    if rows.delimiter == ",":
        return False
    lines = [line for line in rows.lines if "," in line or (not prefers_point and "." in line)]
    # Where only a title has commas, the numbers below it must count too.
    marked = replace(rows, lines=[*lines, *rows.lines[-50:]] if lines else [])
    example = None
    for block in reversed(marked.list_blocks()):
        fields = marked.split_fields(block)
        is_ambiguous = fields.str.contains(_AMBIGUOUS)
        plain = fields.filter(~is_ambiguous)
        points = plain.str.contains(_WITH_POINT).sum()
        swapped = plain.str.replace_many([".", ","], [",", "."])
        has_comma = swapped.str.replace(r"[eE][+-]?\d+$", "").str.contains(_WITH_POINT)
        candidates = plain.filter(has_comma | plain.str.contains(r"^\d\d?(,\d\d?){2,}$"))
        commas = 0 if holds_option_lists(Counter(candidates[:1000])) else has_comma.sum()
        if points != commas:
            return commas > points
        marks = "," if prefers_point else "[.,]"
        ambiguous = fields.filter(is_ambiguous & fields.str.contains(marks))
        if example is None and len(ambiguous):
            example = ambiguous[0].strip()
    if example is not None:
        raise InputError(
            f"{source}: {example!r} has either three decimals or a thousands separator, and no "
            "other number shows which. Pass decimal='point' or decimal='comma'."
        )
    return False


def is_number_like(field: str) -> bool:
    """A rough test, for either decimal mark."""
    pattern = rf"{_DECORATION}[\d.'’\xa0\u202f]*,?\d+\.?([eE][-+]?\d+)?{_DECORATION}"
    return re.fullmatch(pattern, field) is not None


def _parse_formatted(fields: pl.Series, missing: Sequence[str]) -> tuple[Floats, Mask]:
    """Read fields that are not plain numbers. The decimal mark is a point by now."""
    field = pl.col("field")
    frame = pl.DataFrame({"field": fields}).select(field.str.strip_chars())
    numbers = frame["field"].cast(pl.Float64, strict=False)
    if not numbers.has_nulls():
        return numbers.to_numpy(), np.zeros(len(fields), bool)
    undecorated = (
        field.replace(_BOOLEANS)
        .str.replace_many(["−", "–", "\0"], ["-", "-", ""])
        .str.replace_all(r"\s*[%$€£¥₹]\s*", "")
        .str.replace(r"^\(\s*(.+?)\s*\)$", "-${1}")
        .str.replace(r"^(.+)-$", "-${1}")
        .str.replace(r"^-\s+", "-")
        .str.replace(r"^([-+]?\d*\.\d+)d([-+]\d+)$", "${1}e${2}")
    )
    is_grouped = field.str.contains(rf"^[-+]?{_GROUPED}(\.\d*)?$")
    number = pl.when(is_grouped).then(field.str.replace_all("[, '’]", "")).otherwise(field)
    spellings = [*_MISSING, *(word.translate(_SWAP_MARKS) for word in _MISSING)]
    spellings += [word.lower() for word in missing]
    frame = frame.select(field.str.normalize("NFKC").str.to_lowercase())
    is_missing = frame.select(field.is_in(spellings) | field.str.contains(_SPREADSHEET_ERROR))
    numbers = frame.select(undecorated).select(number.cast(pl.Float64, strict=False)).to_series()
    scale = np.where(frame["field"].str.ends_with("%"), 100, 1)
    is_present = ~is_missing.to_series().to_numpy()
    values = np.where(is_present, numbers.to_numpy() / scale, np.nan)
    return values, is_present & numbers.is_null().to_numpy()
