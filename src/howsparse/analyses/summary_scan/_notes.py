"""Typed notes of a scan from summary statistics."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class ConditionedOnLeadsNote(Record):
    """The region was tested given these variants outside it."""

    leads: tuple[str, ...]


@dataclass(frozen=True)
class MissingLeadNote(Record):
    """This significant variant has no LD in the panel, and none that has is as significant."""

    variant: str
    z: float


@dataclass(frozen=True)
class GenomeBuildNote(Record):
    """The study's positions differ from the panel's, which the scan uses."""


@dataclass(frozen=True)
class NoSignificantVariantNote(Record):
    """No variant reaches the threshold, so the scan is by window."""

    pvalue_threshold: float
