"""Records of the assumptions of a likelihood family that a null model relaxed."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class NonProportionalOdds(Record):
    """The coefficients differ between the levels of an ordinal response."""


@dataclass(frozen=True)
class NonProportionalHazards(Record):
    """Some coefficients of a hazard model vary with time."""
