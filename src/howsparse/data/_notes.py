"""Typed notes on how the caller's data became the analysis sample."""

from dataclasses import dataclass

from howsparse._records import Record
from howsparse._types import Label


@dataclass(frozen=True)
class DroppedRows(Record):
    """Base of the notes on rows that are not in the analysis sample."""

    row_count: int


@dataclass(frozen=True)
class MissingValueRows(DroppedRows):
    """Rows in which one argument is missing."""

    argument: str


@dataclass(frozen=True)
class MissingCodeRows(DroppedRows):
    """Rows in which the response equals a PLINK code for a missing value."""

    response: str
    code: float


@dataclass(frozen=True)
class ZeroWeightRows(DroppedRows):
    """Rows whose ``sample_weight`` is 0."""


@dataclass(frozen=True)
class IncompleteRows(DroppedRows):
    """Rows with a missing or infinite value, under ``missing="drop"``."""


@dataclass(frozen=True)
class DuplicateRows(DroppedRows):
    """Rows that equal an earlier row in X and in the response."""

    response: str
    examples: tuple[tuple[str, str], ...]
    """The descriptions of the first duplicates, each with that of its original."""


@dataclass(frozen=True)
class InfluentialRows(DroppedRows):
    """Rows that a sensitivity analysis drops for their Cook's distance."""


@dataclass(frozen=True)
class BinaryCoding(Record):
    """The two categories of a response, which were coded as 1 and 0."""

    response: str
    event_level: str
    reference_level: str


@dataclass(frozen=True)
class ImputedFeatures(Record):
    """Missing values of X that were imputed by their column's mean."""

    value_count: int


@dataclass(frozen=True)
class ImputedCovariates(Record):
    """Missing values of the covariates that were imputed by their column's mean."""

    value_count: int


@dataclass(frozen=True)
class AddedReferenceLevels(Record):
    """The levels that the caller's mutually exclusive indicators omit, added as features."""

    labels: tuple[Label, ...]
