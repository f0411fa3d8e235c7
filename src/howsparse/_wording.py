"""Formatting that error messages and results share."""

from collections.abc import Callable, Sequence
from typing import Any, SupportsInt


def format_count(number: SupportsInt, noun: str) -> str:
    """A number with its noun, such as "1,200 rows"."""
    return f"{int(number):,} {noun}{'' if int(number) == 1 else 's'}"


def abridge_items(items: Sequence[Any], limit: int, format_item: Callable[[Any], str] = str) -> str:
    """The first ``limit`` items, and the number of the others."""
    shown = ", ".join(map(format_item, items[:limit]))
    return f"{shown} and {len(items) - limit:,} more" if len(items) > limit else shown


def escape_control_characters(text: str) -> str:
    """Escape the characters by which a name could break a line or control the terminal."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
