"""The notes of the paper's tests."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class UnconvergedSubsetSearch(Record):
    """The restarts of the best-subset search were still lowering the RSS when they stopped."""


@dataclass(frozen=True)
class UnreliableSubsetSearch(Record):
    """There are too few rows for a best-subset search of ``feature_count`` features or more."""

    feature_count: int


@dataclass(frozen=True)
class UnconvergedSolver(Record):
    """A solver reached its iteration limit."""


@dataclass(frozen=True)
class UnusedSigma(Record):
    """``sigma`` was given to a method that estimates the scale itself."""


@dataclass(frozen=True)
class PrintedRuleLevel(Record):
    """A printed decision rule reports ``level`` as its p-value when it rejects."""

    level: float
