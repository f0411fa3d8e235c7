"""The columns that label the rows of a table, and the choice of the keys that join two tables."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices
from howsparse.data import (
    Role,
    RowLabels,
    align_labels,
    holds_unique_labels,
    infer_schema,
    is_id_name,
)
from howsparse.files._table import Table
from howsparse.files._wording import quote_text

_ADVICE = "Name the ID columns with ids=, or pass by_position=True if the rows are in one order."
_MAX_RANK_RATIO = 10
"""Unique integers below this multiple of the row count could be counts or ranks."""


@dataclass(frozen=True, eq=False, kw_only=True)
class Key(RowLabels):
    """Labels by which the rows of a table can be joined."""

    is_family: bool = False
    spare_column: int | None = None
    """The index of the column, if it was not recognised as row names."""


def infer_table_schema(table: Table, excluded_names: Collection[str] = ()) -> dict[int, Role]:
    """The schema of the columns. Those that the format declares row names are never features."""
    if table.is_matrix:
        return {}
    columns = np.flatnonzero([name not in excluded_names for name in table.names])
    schema = infer_schema(table.frame, columns)
    if table.is_transposed:
        # The header has named the samples, and a gene may have any name.
        schema = {j: r for j, r in schema.items() if j in table.frame.non_numeric or r == "empty"}
    schema |= {j: "id" for j in table.index_columns if schema.get(j) not in ("date", "row number")}
    return dict(sorted(schema.items()))


def find_row_names(table: Table, schema: dict[int, Role] | None = None) -> list[int]:
    """The columns that label or count the rows. Unique dates do so only as leading columns."""
    columns: list[int] = []
    for j, role in (infer_table_schema(table) if schema is None else schema).items():
        is_time = role == "date" and j == len(columns) and holds_unique_labels(table.read_column(j))
        if role in ("id", "row number") or j in table.index_columns or is_time:
            columns.append(j)
    return columns


def build_key(table: Table, *columns: int, is_id: bool = False, is_spare: bool = False) -> Key:
    """The key in one column, or in several together."""
    labels, names = list(map(table.read_labels, columns)), [table.names[j] for j in columns]
    is_id = is_id or len(columns) > 1 or is_id_name(names[0]) or table.is_transposed
    numbers = set(map(int, labels[0])) if not is_id and all(map(str.isdecimal, labels[0])) else ()
    return Key(
        source=table.source,
        name=" and ".join(map(quote_text, names)) if any(names) else "row names",
        values=[x if any(x) else "" for x in zip(*labels, strict=True)]
        if labels[1:]
        else labels[0],
        is_index=bool(numbers),
        counts_rows=bool(numbers)
        and min(numbers) <= 1 == len(numbers) - max(numbers) + min(numbers),
        locate_row=table.locate_row,
        is_family=[name.upper() for name in names] == ["FID"],
        spare_column=columns[0] if is_spare else None,
    )


def find_keys(table: Table, row_names: Sequence[int]) -> list[Key]:
    """All keys that the row names give. Family IDs come last."""
    keys = [build_key(table, j) for j in row_names]
    if list(table.names[:2]) == ["FID", "IID"]:
        # Formats with one field for each sample's ID, such as .traw and VCF, concatenate the two.
        ids = list(map("_".join, zip(table.read_labels(0), table.read_labels(1), strict=True)))
        joined = Key(source=table.source, name="FID_IID", values=ids, locate_row=table.locate_row)
        keys = [build_key(table, 0, 1), *keys, joined]
    return sorted(keys, key=lambda key: key.is_family)


def find_spare_keys(table: Table, excluded: Collection[int]) -> list[Key]:
    """The other columns of unique labels, which could hold another file's IDs."""
    indices = range(0 if table.is_matrix or len(table.names) == 1 else len(table.names))
    # Numeric IDs are near one end of a wide table.
    columns = {*indices[:20], *indices[-5:], *list(table.frame.non_numeric if indices else ())[:50]}
    columns -= set(excluded)
    unique = (j for j in sorted(columns) if holds_unique_labels(table.read_column(j)))
    return [build_key(table, j, is_spare=True) for j in unique]


def choose_keys(keys: Sequence[Key], other_keys: Sequence[Key]) -> tuple[Key, Key] | None:
    """The keys by which two files are joined, or fail to be. None pairs the rows by position."""
    pairs = list(product(keys, other_keys))
    recognised = [pair for pair in pairs if all(key.spare_column is None for key in pair)]
    spare = [pair for pair in pairs if pair not in recognised]
    # Where both files have IDs, their row numbers are no alternative.
    id_pairs = [pair for pair in recognised if not any(key.is_index for key in pair)]
    best = max(id_pairs or recognised, key=_score_pair, default=None)
    if best and id_pairs and _count_shared(*best):
        return best
    likely = [p for p in spare if 2 * _count_shared(*p) > min(len(key.values) for key in p) > 2]
    likely = likely or [p for p in spare if p[0].name == p[1].name and not id_pairs]
    fallback = best or next((pair for pair in spare if all(map(_holds_codes, pair))), None)
    return max(likely, key=_score_pair, default=fallback)


def match_rows(table: Table, other: Table, keys: tuple[Key, Key] | None) -> Indices:
    """For each row of ``table`` its row in ``other``, or -1."""
    if keys is None and table.n_rows == other.n_rows:
        return np.arange(table.n_rows)
    if keys is None:
        hint = " Is transpose=True needed?" if len(table.names) == other.n_rows else ""
        raise InputError(
            f"{table.source} has {table.n_rows:,} rows and {other.source} has {other.n_rows:,}, "
            f"and no IDs to join them by. Name an ID column with ids=.{hint}"
        )
    if not _count_shared(*keys) and 2 * len({*keys[1].values} & {*table.names}) > len(table.names):
        raise InputError(
            f"The IDs of {other.source} name the columns of {table.source}, not its rows. Pass "
            "transpose=True if it has a row for each feature."
        )
    is_same = keys[0].name == keys[1].name or keys[0].values == keys[1].values
    # Small integers, such as ranks, can match IDs by chance.
    for key in (key for key in keys if key.spare_column and key.is_index and not is_same):
        if max(int(str(label)) for label in key.values) < _MAX_RANK_RATIO * len(key.values):
            raise InputError(
                f"{key.source}: {key.name} could hold the IDs of the other file. Pass "
                f"ids={key.name} if it does, or by_position=True if the rows are in one order."
            )
    return align_labels(*keys, _ADVICE)


def _holds_codes(key: Key) -> bool:
    """Whether labels are IDs, or words such as "M12" that could be."""
    words = (re.fullmatch(r"(?=.*[^\d.,+-])\S+", str(label)) for label in key.values)
    return not key.is_index and (key.spare_column is None or all(words))


def _count_shared(key: Key, other: Key) -> int:
    return len(set(key.values).intersection(other.values) - {""})


def _score_pair(pair: tuple[Key, Key]) -> tuple[int, ...]:
    (a, b), shared_count = pair, _count_shared(*pair)
    is_individual = not (a.is_family or b.is_family)
    return shared_count > 0, -a.is_index - b.is_index, is_individual, a.name == b.name, shared_count
