"""Typed records of what an analysis found. Logic reads their fields, and `report` words them."""

from collections.abc import Iterable
from dataclasses import field
from typing import Any

TEXT_ATTRIBUTE = "text_attribute"
"""The metadata key under which a field of records names the public attribute with their text."""


class Record:
    """Base of notes, nonlinear terms and dependence terms. Subclasses are frozen dataclasses."""

    def __str__(self) -> str:
        from howsparse import report

        return report.render_with_advice(self)


def declare_records(text_attribute: str) -> Any:
    """A dataclass field of records, which JSON gives as strings under ``text_attribute``."""
    return field(default=(), repr=False, metadata={TEXT_ATTRIBUTE: text_attribute})


def render_records(records: Iterable[Record]) -> tuple[str, ...]:
    """The text of each record, without duplicates."""
    return tuple(dict.fromkeys(map(str, records)))
