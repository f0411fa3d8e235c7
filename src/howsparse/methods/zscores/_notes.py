"""The notes of the tests on z-scores."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class EmptyIntermediateGrid(Record):
    """The intermediate test has no grid for counts below ``first_count``."""

    first_count: int


@dataclass(frozen=True)
class CountExceedsScores(Record):
    """The tested count is at least the number of z-scores."""

    score_count: int
