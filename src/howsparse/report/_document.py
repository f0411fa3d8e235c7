"""The blocks of a document, independent of its output format, and formatters for values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from howsparse._types import Label
from howsparse._wording import abridge_items

MIN_PVALUE = 1e-300
"""Smaller p-values are near the underflow limit, and are shown as this bound."""
_MAX_NAME_LENGTH = 60  # Two then fit on a line. Frames and JSON have names in full.
_MAX_NOTE_LENGTH = 1000  # No note is this long but through the names in it.
_ELLIPSIS = "..."
_LONG_WORD = re.compile(rf"\S{{{3 * _MAX_NAME_LENGTH},}}")
_WHOLE_WORDS = re.compile(r".*[^\W_](?=[\W_])", re.DOTALL)
"""The longest prefix that ends a word. An underscore separates words too."""


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header."""

    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    numeric: Sequence[int] = ()
    """The columns to align on the right."""


def build_table(
    header: Sequence[str], rows: Sequence[Sequence[str]], numeric: Sequence[int]
) -> Table:
    """A table without the columns in which every entry is empty."""
    kept = [j for j in range(len(header)) if any(row[j] for row in rows)]
    header, *rows = ([row[j] for j in kept] for row in [header, *rows])
    return Table(header, rows, [index for index, j in enumerate(kept) if j in numeric])


@dataclass(frozen=True)
class Bullets:
    """A list under a lead-in."""

    lead: str
    entries: Sequence[str]


Block = str | Table | Bullets


@dataclass(frozen=True)
class Section:
    """Blocks under a title, which may be empty."""

    title: str
    blocks: Sequence[Block]


def format_level(level: float) -> str:
    """A level that the caller chose, unrounded."""
    return f"{100 * level:.10g}%"


def format_proportion(proportion: float) -> str:
    """An estimated proportion, as a percentage with one decimal."""
    return f"{proportion:.1%}"


def format_pvalue(pvalue: float, level: float) -> str:
    """Two digits, or as many as it takes to stay on the same side of the level."""
    if pvalue < MIN_PVALUE:
        return f"< {MIN_PVALUE:g}"
    texts = (f"{pvalue:.{digits}g}" for digits in range(2, 18))
    side = (pvalue < level, pvalue > level)
    return next(text for text in texts if (float(text) < level, float(text) > level) == side)


def format_pvalue_clause(pvalue: float, level: float) -> str:
    """A p-value for use in a sentence."""
    text = format_pvalue(pvalue, level)
    return f"p {text}" if text.startswith("<") else f"p = {text}"


def format_label(label: object) -> str:
    """A label as text of a length that suits a line."""
    return shorten_text(str(label), _MAX_NAME_LENGTH)


def format_labels(labels: Sequence[Label], limit: int) -> str:
    """Features by name, or by index where they have no names."""
    if all(isinstance(label, int) for label in labels[:limit]):
        return f"{'column' if len(labels) == 1 else 'columns'} {abridge_items(labels, limit)}"
    return abridge_items(labels, limit, format_label)


def join_phrases(texts: Sequence[str], limit: int) -> str:
    """A list of phrases that may each hold two names."""
    return abridge_items(texts, limit, lambda text: shorten_text(text, 3 * _MAX_NAME_LENGTH))


def format_note(text: str) -> str:
    """A few sentences that may hold names."""
    abridged = _LONG_WORD.sub(lambda match: format_label(match[0]), text)
    return shorten_text(abridged, _MAX_NOTE_LENGTH)


def shorten_text(text: str, length: int) -> str:
    """At most ``length`` characters, with whole words elided from the middle.

    Long names tend to differ at one end or the other. Only a word that is longer than half of
    ``length`` is split.
    """
    if len(text) <= length:
        return text
    head_length, tail_length = length // 2 - len(_ELLIPSIS), length // 2
    head = _WHOLE_WORDS.match(text, endpos=head_length + 1)
    tail = _WHOLE_WORDS.match(text[: -tail_length - 2 : -1])
    return _ELLIPSIS.join(
        [head[0] if head else text[:head_length], tail[0][::-1] if tail else text[-tail_length:]]
    )
