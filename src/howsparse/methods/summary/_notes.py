"""Typed notes of the tests from summary statistics."""

from dataclasses import dataclass

from howsparse._records import Record
from howsparse._types import Label


@dataclass(frozen=True)
class UndeclaredMismatchNote(Record):
    """``corr`` and ``z`` cannot be from the same rows, and no ``n_reference`` was given."""


@dataclass(frozen=True)
class ExcessMismatchNote(Record):
    """``corr`` and ``z`` differ by more than the sampling error of the declared panel."""

    n_reference: int
    correlation_error: float


@dataclass(frozen=True)
class OutlierNote(Record):
    """The z-scores of these features contradict those of correlated features."""

    features: tuple[Label, ...]


@dataclass(frozen=True)
class SignErrorNote(Record):
    """The z-scores of these features have the opposite of the expected sign."""

    features: tuple[Label, ...]
    affects_all: bool
    """Whether the test therefore allows either sign for every feature."""


@dataclass(frozen=True)
class PanelWeightsNote(Record):
    """The fitted weight of each reference panel."""

    weights: tuple[tuple[Label, float], ...]
