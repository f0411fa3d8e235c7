"""The notes on a scan and on its regions."""

from dataclasses import dataclass

from howsparse._records import Record
from howsparse._types import Label


@dataclass(frozen=True)
class MergedWindowsNote(Record):
    """Adjacent windows form one locus, because the proxies of its leads span them."""

    window_count: int


@dataclass(frozen=True)
class ExplainedByNeighboursNote(Record):
    """A region is associated with y, but much less so given features outside it."""

    neighbours: tuple[Label, ...]
    """Those covariates, the most strongly associated first."""


@dataclass(frozen=True)
class UnpairedResponsesNote(Record):
    """Responses of a cis scan that no region is named after."""

    labels: tuple[Label, ...]


@dataclass(frozen=True)
class TermInRegions(Record):
    """The number of regions whose null models had a term."""

    term: Record | None
    """A dependence term, or None for any nonlinear term."""
    region_count: int
