"""Checks of a table's entries: text among numbers, sentinel values, inconsistent spellings."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices
from howsparse.storage import Column

type Locate = Callable[[int, int], str]
"""Maps a row index and a column index to that entry's location in a message."""

MISSING_LABELS = frozenset({"", "na", "n/a", "#n/a", "<na>", "nan", "null", "."})
"""Missing in any column of a text file. "None" and "-" can be the level of a category."""
_MISSING_MARKS = MISSING_LABELS | {"missing", "?", "-"}
_NUMERAL = re.compile(
    r"(?i)[-−+(]?(?=[.,]?\d)(\d{1,3}([.,' ’]\d{3})+|\d*)([.,]\d+)?(e[-+]?\d+)?\)?"
)
_QUANTITY = re.compile(r"[<>≤≥~$€£] ?[-−]?[\d.,]+|[-−]?\d+([.,]\d+ ?[^\d\s]{0,6}| [^\d\s]{1,6}|%)")
_CLASS_NUMBER = re.compile(r"\d+(\+|[A-Za-z]|-\d+| or .*)")
_OPTION_LIST = re.compile(r"1?\d(,[12]?\d)+")
_SENTINELS = (-999, -9999, -99999)
_MAX_NUMERIC_LEVELS = 10
"""More distinct numbers than this, stored as text, are a measurement and not a scale or a dose."""
_SAMPLED_LEVELS = 2000
"""Enough to classify a column of IDs or of free text."""


def normalise_text(text: str) -> str:
    """Text with single spaces, none at the ends, and composed accents."""
    if text.isascii() and text.isalnum():
        return text
    return unicodedata.normalize("NFC", " ".join(text.replace("\0", "").split()))


def normalise_labels(column: Column) -> Column:
    """The column with its text normalised. Blank text is missing."""
    if column.values.dtype != object:
        return column
    levels = dict.fromkeys(column.values[~column.missing].tolist())
    texts = {level: normalise_text(level) for level in levels if isinstance(level, str)}
    changes = {level: text for level, text in texts.items() if text != level or not text}
    if not changes or column.ordered_levels:
        return column
    values = np.fromiter((changes.get(value, value) for value in column.values), object)
    values[column.missing] = ""
    return replace(column, values=values, missing=values == "")


def holds_option_lists(counts: Counter[str]) -> bool:
    """Whether entries such as "1,3" list the ticked options of a question, and are no decimals."""
    if not all(map(_OPTION_LIST.fullmatch, counts)):
        return False
    lists = [list(map(int, text.split(","))) for text in counts]
    if not all(0 < a < b for options in lists for a, b in pairwise(options)):
        return False
    # A few decimals have increasing digits by chance, and so do 1,5, 2,5 and 3,5.
    is_varied = all(len({options[end] for options in lists}) > 1 for end in (0, -1))
    return any(len(options) > 2 for options in lists) or (is_varied and counts.total() >= 10)


def holds_measurements(counts: Counter[Any]) -> bool:
    """Whether text with these level counts is numeric data, alone or among words."""
    levels = Counter({str(x): counts[x] for x in list(counts)[:_SAMPLED_LEVELS]})
    numerals = [text for text in levels if _NUMERAL.fullmatch(text)]
    words = levels.keys() - numerals
    if holds_option_lists(Counter({text: n for text, n in levels.items() if "," in text})):
        return False
    if any(len(text) > 1 and text.isdigit() and text[0] == "0" for text in numerals):
        return False  # Only codes have leading zeros.
    if numerals and words:
        is_mostly_numerals = 2 * sum(levels[text] for text in numerals) > levels.total()
        if all(text.lower() in _MISSING_MARKS for text in words):
            return True
        if is_mostly_numerals and not all(map(_CLASS_NUMBER.fullmatch, words)):
            return True
    measured_count = len(numerals) + sum(bool(_QUANTITY.fullmatch(text)) for text in words)
    is_continuous = (
        measured_count > _MAX_NUMERIC_LEVELS
        or not all(text.lstrip("-−+").isdigit() for text in numerals)
        or bool(words and len(levels) == levels.total())
    )
    return 2 * measured_count >= len(levels) > 0 and is_continuous


def holds_categories(column: Column) -> bool:
    """Whether a response or covariate is categorical. Integers converted to text declare that."""
    if column.declared or not column.categorical or column.values.dtype.kind == "M":
        return column.declared
    counts = Counter(map(str, column.values[~column.missing]))
    return all(map(str.isdecimal, counts)) or not holds_measurements(counts)


def build_text_error(column: Column) -> InputError:
    """The error for a column of a frame that `holds_measurements`."""
    texts = list(map(str, column.values[~column.missing]))
    example = next((text for text in texts if not _NUMERAL.fullmatch(text)), texts[0])
    return InputError(
        f"{column.title} must hold numbers; got text such as {example!r}. Convert it to numbers, "
        "with NaN for missing values, or give it a categorical type if it holds categories."
    )


def check_sentinels(values: np.ndarray, columns: Indices, locate: Locate, advice: str) -> None:
    """Raise for a -999 far below the rest of its column. ``advice`` may contain "{code}"."""
    if len(columns) == 0 or len(values) == 0:
        return
    # A slice is a view, whereas selecting the columns would copy a wide table.
    start = columns.min()
    minima = np.fmin.reduce(values[:, start : columns.max() + 1], axis=0)[columns - start]
    for index in np.flatnonzero(np.isin(minima, _SENTINELS)):
        entries, code = values[:, columns[index]], int(minima[index])
        if not np.any((entries > code) & (entries < code / 10)):
            raise InputError(
                f"{locate(int(np.argmax(entries == code)), int(columns[index]))}: {code} looks "
                f"like a code for a missing value. {advice.format(code=code)}"
            )


def check_spellings(column: Column, locate: Locate, index: int = 0) -> None:
    """Raise if the levels of an undeclared category differ only in case or a final period."""
    column = normalise_labels(column)
    levels = {} if column.declared else dict.fromkeys(column.values[~column.missing])
    spellings: dict[str, str] = {}
    # Short codes differ in case on purpose, as the genotypes AA, Aa and aa do.
    for level in (str(level) for level in levels if isinstance(level, str) and len(level) > 2):
        folded = unicodedata.normalize("NFKC", level).casefold().rstrip(".")
        if (first := spellings.setdefault(folded, level)) != level:
            row = list(map(str, column.values)).index(level)
            raise InputError(
                f"{locate(row, index)}: the levels {first!r}, {level!r} look like spellings of "
                "one level. Spell them alike, or rename one."
            )
