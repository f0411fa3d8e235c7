"""From the columns of X to those that are tested: categories encoded, and labels excluded."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from howsparse._records import Record
from howsparse._types import Indices, Label
from howsparse.data._arguments import SENTINEL_ADVICE
from howsparse.data._column_map import ColumnMap
from howsparse.data._entries import (
    build_text_error,
    check_sentinels,
    check_spellings,
    normalise_labels,
)
from howsparse.data._feature_groups import group_features
from howsparse.data._schema import Role, infer_schema, is_id_name
from howsparse.data._time import rank_dates
from howsparse.storage import (
    ArrayStore,
    Column,
    FrameStore,
    IndicatorStore,
    Matrix,
    StoreView,
    check_memory,
    make_column,
)

# Denser or smaller blocks of indicators make faster products as arrays.
_MAX_SPARSE_DENSITY, _MIN_SPARSE_ENTRIES = 1 / 16, 500_000


@dataclass(frozen=True)
class ExcludedColumns(Record):
    """Columns of a table that are no features because of their role."""

    role: Role
    names: tuple[Label, ...]


@dataclass(frozen=True, eq=False)
class Features:
    """Numeric columns, and their mapping to the columns of X."""

    matrix: Matrix
    columns: ColumnMap
    notes: tuple[Record, ...] = ()


def read_features(matrix: Matrix, feature_groups: Any, *, recode: bool) -> Features:
    """Encode each category as an indicator for every level, and exclude what is no feature."""
    names, notes = matrix.feature_names, matrix.notes
    column_map = ColumnMap.from_labels(names, group_features(feature_groups, names))
    if not any(isinstance(view.store, FrameStore) for view in matrix.views):
        return Features(matrix, column_map, notes)

    views: list[StoreView] = []
    excluded, dates = [], list(matrix.row_dates)
    ids = [] if matrix.row_ids is None else [matrix.row_ids]
    labels = [[name] for name in names]
    offsets = np.cumsum([0, *(view.shape[1] for view in matrix.views)]).tolist()
    for view, offset in zip(matrix.views, offsets, strict=False):
        if not isinstance(frame := view.store, FrameStore):
            views.append(view)
            continue
        columns = np.arange(frame.shape[1]) if view.columns is None else view.columns
        rows = slice(None) if view.rows is None else view.rows
        if is_id_name(frame.index_name):
            row_names = np.fromiter(frame.row_names or (), object)
            ids.append(make_column("X", None, row_names).to_codes()[rows])
        schema = infer_schema(frame, columns) if recode else {}
        _check_entries(frame, columns, schema)
        parts: list[int | Indices] = []
        for index, j in enumerate(columns.tolist() if schema else (), offset):
            if j not in schema:
                parts.append(j)
            elif schema[j] == "category":
                codes, levels = encode_levels(frame.get_column(j))
                labels[index] = [f"{names[index]}={level}" for level in levels]
                parts.append(codes)
            else:
                labels[index] = []
                excluded.append((schema[j], names[index]))
                if schema[j] == "id":
                    ids.append(frame.get_column(j).to_codes()[rows])
                elif schema[j] == "date":
                    dates.append(rank_dates(frame.get_column(j))[rows])
        views += _build_views(frame, parts, view.rows) if schema else [view]

    empty_view = StoreView(ArrayStore(np.empty((matrix.shape[0], 0))))
    recoded = matrix.replace_views(
        views or [empty_view], [label for own in labels for label in own]
    )
    recoded.row_dates = dates
    if ids:
        recoded.row_ids = np.unique(np.column_stack(ids), axis=0, return_inverse=True)[1].ravel()
    origins = np.repeat(np.arange(len(names)), list(map(len, labels)))
    return Features(recoded, column_map.select_columns(origins), notes + group_by_role(excluded))


def group_by_role(columns: Iterable[tuple[Role, Label]]) -> tuple[ExcludedColumns, ...]:
    """One record for each role among these pairs of a role and a column name."""
    names: dict[Role, list[Label]] = {}
    for role, name in columns:
        names.setdefault(role, []).append(name)
    return tuple(ExcludedColumns(role, tuple(own)) for role, own in names.items())


def encode_levels(column: Column) -> tuple[Indices, list[str]]:
    """The code of each row, -1 where it is missing, and the levels in alphabetical order."""
    column = normalise_labels(column)
    codes = column.to_codes()
    distinct, first_rows = np.unique(codes, return_index=True)
    # One missing value turns integer categories into floats.
    levels = column.values[first_rows[distinct >= 0]]
    texts = np.array([f"{x:.15g}" if isinstance(x, float) else str(x) for x in levels])
    order = np.argsort(texts, stable=True)
    return np.append(np.argsort(order), -1)[codes], texts[order].tolist()


def _check_entries(frame: FrameStore, columns: Indices, schema: dict[int, Role]) -> None:
    def locate_entry(row: int, column: int) -> str:
        return f"X column {frame.feature_names[column]!r}, row {row}"

    for index, role in schema.items():
        if role == "mixed":
            raise build_text_error(frame.get_column(index))
        if role == "category":
            check_spellings(normalise_labels(frame.get_column(index)), locate_entry, index)
    numeric = columns[~np.isin(columns, list(schema))]
    check_sentinels(frame.source, numeric, locate_entry, SENTINEL_ADVICE)


def _build_views(
    frame: FrameStore, parts: Sequence[int | Indices], rows: Indices | None
) -> Iterator[StoreView]:
    """Build views of ``parts``, each the index of a numeric column or the codes of a category."""
    for is_sparse, run in groupby(parts, _has_sparse_indicators):
        blocks = []
        for part in run:
            if isinstance(part, int):
                blocks.append(frame.source[:, part])
                continue
            store = IndicatorStore(part, int(part.max()) + 1)
            if is_sparse:
                yield StoreView(store, rows)
                continue
            check_memory(16 * len(part) * store.shape[1], f"A feature of {store.shape[1]:,} levels")
            blocks.append(store.fetch(slice(None), np.arange(store.shape[1])).T)
        if blocks:
            yield StoreView(ArrayStore(np.vstack(blocks).T), rows)


def _has_sparse_indicators(part: int | Indices) -> bool:
    if isinstance(part, int):
        return False
    level_count = int(part.max()) + 1
    # A row with a missing level has an imputed entry in every indicator.
    density = 1 / max(level_count, 1) + float(np.mean(part < 0))
    return density <= _MAX_SPARSE_DENSITY and level_count * len(part) >= _MIN_SPARSE_ENTRIES
