"""Records of how each file was read."""

from dataclasses import dataclass
from typing import Literal

from howsparse._records import Record
from howsparse.data import Role

# fmt: off
type DetailKind = Literal[
    "rows", "features", "separator", "encoding", "decimal comma", "no header", "plink names",
    "title", "caption", "codes", "footnote", "summary", "totals", "transposed", "annotations",
    "layer", "nonresponse", "haploid", "multiallelic", "negative position", "pedigree",
    "possible id", "role", "levels", "plink code", "joined", "unmatched",
    "positional", "absent", "incomplete", "groups", "unknown features",
]
# fmt: on


@dataclass(frozen=True)
class ReadingDetail(Record):
    """One decision of a reader. Which of the other fields apply depends on ``kind``."""

    kind: DetailKind | Role
    count: int = 0
    names: tuple[str, ...] = ()
    value: str = ""


@dataclass(frozen=True)
class FileNote(Record):
    """All records on one file, which are rendered as the clauses of one line."""

    source: str
    details: tuple[Record, ...]
