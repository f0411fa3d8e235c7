"""The notes of a conditional test."""

from dataclasses import dataclass

from howsparse._records import Record
from howsparse._types import Label


@dataclass(frozen=True)
class NuisanceFeaturesNote(Record):
    """How the features outside the set entered the model."""

    feature_count: int
    selected: tuple[Label, ...] | None
    """Those selected as covariates, or None where all are covariates."""


@dataclass(frozen=True)
class SpannedByNuisanceNote(Record):
    """The nuisance covariates span y or every feature of the set, so p = 1."""
