"""The notes of the sparsity curve."""

from dataclasses import dataclass

from howsparse._records import Record
from howsparse._types import Label


@dataclass(frozen=True)
class BandWidened(Record):
    """Missing values were mean-imputed. ``column`` has the most, at ``missing_rate``."""

    column: Label
    missing_rate: float


@dataclass(frozen=True)
class CompleteCases(Record):
    """The curve uses only the ``row_count`` rows without a missing value in X."""

    row_count: int
