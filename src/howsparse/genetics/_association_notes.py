"""Records of how summary statistics were read."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class ScoreSource(Record):
    """The columns that give the z-scores."""

    score: str | None = None
    effect: str | None = None
    """With ``standard_error`` it gives their ratio, and otherwise only the sign."""
    standard_error: str | None = None
    pvalue: str | None = None
    """It gives the absolute value: alone, or where it is more precise than the others."""
    is_odds_ratio: bool = False


@dataclass(frozen=True)
class ScoreCountNote(Record):
    """How many z-scores were read, and from where."""

    count: int
    source: ScoreSource | None = None
    rejected: ScoreSource | None = None
    """Columns that disagree with ``source`` and with the p-values."""


@dataclass(frozen=True)
class UnscoredRowsNote(Record):
    """Rows that test a covariate or lack a z-score were left out."""

    count: int


@dataclass(frozen=True)
class NonAdditiveModelNote(Record):
    """The z-scores test a genetic model other than the additive one."""

    model: str


@dataclass(frozen=True)
class SampleSizeNote(Record):
    """The columns of sample sizes, with their median and range."""

    columns: tuple[str, ...]
    median: int
    smallest: int
    largest: int


@dataclass(frozen=True)
class InfoNote(Record):
    """The column of imputation quality."""

    column: str


@dataclass(frozen=True)
class MatrixNote(Record):
    """A matrix of correlations, and how it was matched to the z-scores."""

    size: int
    is_matched_by_name: bool
    dropped_count: int
    """The features without correlations."""
