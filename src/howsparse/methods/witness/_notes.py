"""The notes of the default test."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class SearchLimit(Record):
    """The restarts for ``size`` features had not converged, so that count is not rejected."""

    size: int


@dataclass(frozen=True)
class ClustersTooLarge(Record):
    """The dense statistic was omitted, as the pairs of rows within clusters are too many."""
