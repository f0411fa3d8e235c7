"""The notes of the sequence over k."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class RankLimit(Record):
    """No count of ``max_rank`` or more can be rejected."""

    max_rank: int


@dataclass(frozen=True)
class EarlyAcceptance(Record):
    """The sequence ended before k0, since ``count`` features already have p = 1."""

    count: int
