"""The caller's X, whatever its storage, with names and a choice of rows and columns."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from functools import partial
from itertools import accumulate, chain, pairwise, repeat
from typing import Any, Self

import numpy as np

from howsparse._errors import InputError
from howsparse._progress import add_heartbeats
from howsparse._records import Record
from howsparse._types import Floats, Indices, Label
from howsparse.storage._columns import is_frame
from howsparse.storage._entries import Entries, fill_masked, to_dense
from howsparse.storage._frames import FrameStore
from howsparse.storage._memory import BLOCK_ENTRIES, check_memory, split_range
from howsparse.storage._stores import ArrayStore, SparseStore, Store, open_store
from howsparse.storage._views import StoreView

_MAX_SMALL_ENTRIES = 2**23
"""A file with no more entries than this is read once, and then treated like an array."""


class Matrix:
    """Arrays or files side by side, with names and a choice of rows and columns, to pass as X.

    Nothing is read or copied until a test runs.

    Parameters
    ----------
    *parts : matrices with the same number of rows
        Anything that is accepted as X: NumPy arrays (memory-mapped too), data frames, Zarr
        arrays, ``bed_reader.open_bed`` objects or other instances of this class. A sparse matrix
        or a Dask array must be the only part.
    feature_names : sequence, optional
        One name for each column used. By default the parts' own names, or else positions.
    rows, columns : sequence of int, optional
        The positions of the rows and columns to use, in the requested order.
    row_names : sequence, optional
        One ID for each row used. Messages give it, and a pandas response is joined on it.
    row_ids : sequence, optional
        For each row used, the unit that it describes, such as a parcel. Two rows that agree in X
        and y are then not duplicates if their units differ.

    Attributes
    ----------
    shape : tuple of int
    feature_names : sequence
    row_names : sequence or None

    Examples
    --------
    >>> import numpy as np
    >>> X = Matrix(np.ones((5, 2)), np.zeros((5, 1)), feature_names=["a", "b", "c"], rows=[4, 0])
    >>> X.shape, X.feature_names
    ((2, 3), ['a', 'b', 'c'])
    """

    def __init__(
        self,
        *parts: Any,
        feature_names: Iterable[Label] | None = None,
        rows: Sequence[int] | Indices | None = None,
        columns: Sequence[int] | Indices | None = None,
        row_names: Iterable[Label] | None = None,
        row_ids: Iterable[Label] | None = None,
    ) -> None:
        opened = [_open_part(part) for part in parts]
        _check_parts(opened)
        self.views: list[StoreView] = []
        for part in opened:
            self.views += part.views if isinstance(part, Matrix) else [StoreView(part)]
        if len(self.views) > 1 and any(view.store.stands_alone for view in self.views):
            raise InputError(
                "A sparse matrix or a Dask array must be the only part of a Matrix. Join the "
                "parts first, with scipy.sparse.hstack or dask.array.hstack."
            )
        self.feature_names: Sequence[Label] = _join_feature_names(opened)
        self.row_names: Sequence[Label] | None = _get_common_row_names(opened)
        matrices = [part for part in opened if isinstance(part, Matrix)]
        known = (part.row_ids for part in matrices)
        self.row_ids: Indices | None = next((ids for ids in known if ids is not None), None)
        self.row_dates: list[Floats] = [dates for part in matrices for dates in part.row_dates]
        self.notes: tuple[Record, ...] = tuple(note for part in matrices for note in part.notes)
        if rows is not None:
            self._select_rows(_check_positions("rows", rows, self.shape[0]))
        if columns is not None:
            self._select_columns(_check_positions("columns", columns, self.shape[1]))
        if row_names is not None:
            self.row_names = _check_names("row_names", row_names, self.shape[0])
        if row_ids is not None:
            ids = np.array(list(map(str, _check_names("row_ids", row_ids, self.shape[0]))))
            self.row_ids = np.unique(ids, return_inverse=True)[1]
        if feature_names is not None:
            self.feature_names = _check_names("feature_names", feature_names, self.shape[1])

    def __repr__(self) -> str:
        return f"<Matrix of {self.shape[0]:,} rows and {self.shape[1]:,} columns>"

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("A Matrix cannot be turned into an array without a copy.")
        check_memory(8 * self.shape[0] * self.shape[1], f"An array of shape {self.shape}")
        return np.asarray(self.take(np.arange(self.shape[1])), dtype)

    def _select_rows(self, rows: Indices) -> None:
        if np.array_equal(rows, np.arange(self.shape[0])):
            return
        self.views = [view.select_rows(rows) for view in self.views]
        if self.row_names is not None:
            self.row_names = [self.row_names[row] for row in rows.tolist()]
        if self.row_ids is not None:
            self.row_ids = self.row_ids[rows]
        self.row_dates = [dates[rows] for dates in self.row_dates]

    def _select_columns(self, columns: Indices) -> None:
        view_indices, indices = self._find_views(columns)
        edges = [0, *np.flatnonzero(np.diff(view_indices)) + 1, len(columns)]
        self.views = [
            self.views[view_indices[start] if stop else 0].select_columns(indices[start:stop])
            for start, stop in pairwise(edges)
        ]
        self.feature_names = [self.feature_names[column] for column in columns.tolist()]

    def _find_views(self, columns: Indices) -> tuple[Indices, Indices]:
        """The view that holds each column, and the column's index in it."""
        starts = np.cumsum([0] + [view.shape[1] for view in self.views])
        view_indices = np.searchsorted(starts, columns, side="right") - 1
        return view_indices, columns - starts[view_indices]

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.views[0].shape[0], len(self.feature_names)

    @property
    def holds_genotypes(self) -> bool:
        """Whether any part is known to count alleles."""
        return any(view.store.holds_genotypes for view in self.views)

    @property
    def non_numeric(self) -> list[int]:
        """The columns of a frame that hold categories, text or dates."""
        found, start = [], 0
        for view in self.views:
            if isinstance(store := view.store, FrameStore):
                own = range(store.shape[1]) if view.columns is None else view.columns.tolist()
                found += [index for index, j in enumerate(own, start) if j in store.non_numeric]
            start += view.shape[1]
        return found

    @property
    def plink_codes(self) -> bool:
        """Whether a response for these rows may still hold PLINK's codes for missing."""
        return any(view.store.plink_codes for view in self.views)

    @property
    def is_sparse(self) -> bool:
        """Whether blocks are read as sparse arrays."""
        return isinstance(self.views[0].store, SparseStore)

    @property
    def is_small(self) -> bool:
        """Whether a dense copy costs too little to avoid."""
        return (
            self.shape[0] * self.shape[1] <= _MAX_SMALL_ENTRIES and not self.views[0].store.remote
        )

    @property
    def cache_bytes(self) -> int | None:
        """The memory for a standardised copy, or None where X is to be read anew on each pass."""
        if self.is_small or all(view.store.in_memory for view in self.views):
            return sum(view.store.estimate_cache_bytes(*view.shape) for view in self.views)
        return None

    def replace_views(self, views: list[StoreView], feature_names: Sequence[Label]) -> Self:
        """A matrix of other columns on the same rows."""
        matrix = copy(self)
        matrix.views = [view for view in views if view.shape[1]] or views[:1]
        matrix.feature_names = feature_names
        return matrix

    def extended(self, values: np.ndarray, names: list[Label]) -> Self:
        """The matrix with appended columns at its end."""
        first, *_ = self.views
        if not first.store.stands_alone:
            views = [*self.views, StoreView(ArrayStore(values))]
        else:
            entries = first.read(slice(None), slice(None))
            library = sys.modules["dask.array" if first.store.remote else "scipy.sparse"]
            appended = values if first.store.remote else library.csc_array(values)
            views = [StoreView(open_store(library.hstack([entries, appended])))]
        return self.replace_views(views, [*self.feature_names, *names])

    def describe_row(self, row: int) -> str:
        """A row as the caller knows it: its position in what they passed, and its name."""
        rows = self.views[0].rows
        text = f"row {row if rows is None else rows[row]}"
        if self.row_names is None or text == f"row {self.row_names[row]}":
            return text
        return f"{text} ({self.row_names[row]!r})"

    def take(self, columns: Indices, rows: slice = slice(None)) -> np.ndarray:
        """Chosen columns, as a new dense array in this process."""
        if len(self.views) == 1 and len(columns):
            return self.views[0].fetch(rows, columns)
        view_indices, indices = self._find_views(columns)
        values = np.empty((len(range(self.shape[0])[rows]), len(columns)), order="F")
        for view_index in set(view_indices.tolist()):
            own = view_indices == view_index
            values[:, own] = self.views[view_index].fetch(rows, indices[own])
        return values

    def to_sparse(self) -> Entries:
        """All entries as a SciPy CSC array. Requires ``is_sparse``."""
        return self.views[0].read(slice(None), slice(None))

    def list_blocks(self) -> list[slice]:
        """The columns of each block of a pass."""
        widths = (
            block.stop - block.start
            for view in self.views
            for _, blocks in view.list_panels()
            for block in blocks
        )
        return [slice(*edges) for edges in pairwise(accumulate(widths, initial=0))]

    def map_blocks[T](
        self, function: Callable[..., T], arguments: Iterable[Any] = ()
    ) -> Iterator[T]:
        """One pass: ``function(entries, *argument)`` for each block of columns, in order."""
        pending = chain(arguments, repeat(()))
        jobs = (
            ([view.read(slice(None), panel)], [(block, next(pending)) for block in blocks])
            for view in self.views
            for panel, blocks in view.list_panels()
        )
        return add_heartbeats(self.views[0].store.run(partial(_apply_to_blocks, function), jobs))

    def map_bands[T](self, function: Callable[[Entries, slice], T]) -> Iterator[T]:
        """One pass over a dense X: ``function(entries, rows)`` for each block of rows, in order."""
        jobs = (
            ([view.read(rows, slice(None)) for view in self.views], rows)
            for rows in split_range(0, self.shape[0], max(BLOCK_ENTRIES // self.shape[1], 1))
        )
        return add_heartbeats(self.views[0].store.run(partial(_apply_to_row_block, function), jobs))


def _open_part(part: Any) -> Matrix | Store:
    if isinstance(part, Matrix):
        return part
    return FrameStore.from_frame(part) if is_frame(part) else open_store(part)


def _apply_to_blocks[T](
    function: Callable[..., T], entries: list[Entries], work: list[tuple[slice, tuple[Any, ...]]]
) -> Iterator[T]:
    (panel,) = entries
    for block, argument in work:
        yield function(fill_masked(panel if len(work) == 1 else panel[:, block]), *argument)


def _apply_to_row_block[T](
    function: Callable[..., T], entries: list[Entries], rows: slice
) -> Iterator[T]:
    yield function(np.hstack([to_dense(fill_masked(part)) for part in entries]), rows)


def _check_parts(parts: list[Matrix | Store]) -> None:
    if len({part.shape[0] for part in parts}) != 1:
        raise InputError(
            "A Matrix needs one or more parts with the same number of rows; got shapes "
            f"{[part.shape for part in parts]}."
        )


def _join_feature_names(parts: list[Matrix | Store]) -> Sequence[Label]:
    if all(isinstance(part.feature_names, range) for part in parts):
        return range(sum(part.shape[1] for part in parts))
    if len(parts) == 1:
        return parts[0].feature_names
    names: list[Label] = []
    for part in parts:
        if isinstance(part.feature_names, range):
            names += range(len(names), len(names) + part.shape[1])
        else:
            names += part.feature_names
    return names


def _get_common_row_names(parts: list[Matrix | Store]) -> Sequence[Label] | None:
    named = [part.row_names for part in parts if part.row_names is not None]
    for names in named[1:]:
        for row, (first, other) in enumerate(zip(named[0], names, strict=True)):
            if first != other:
                raise InputError(
                    f"The parts of a Matrix name row {row} differently: {first!r} and {other!r}. "
                    "Put each part's rows in one order with Matrix(part, rows=...)."
                )
    return named[0] if named else None


def _check_names(argument: str, names: Iterable[Label], count: int) -> list[Label]:
    listed = names.tolist() if hasattr(names, "tolist") else list(names)
    if len(listed) != count:
        raise InputError(f"{argument} must hold {count} names; got {len(listed)}.")
    return listed


def _check_positions(argument: str, given: Sequence[int] | Indices, count: int) -> Indices:
    positions = np.asarray(given)
    is_valid = positions.ndim == 1 and (positions.dtype.kind in "iu" or len(positions) == 0)
    if not is_valid or ((positions < 0) | (positions >= count)).any():
        raise InputError(f"{argument} must be positions from 0 to {count - 1}; got {positions}.")
    return positions.astype(np.intp)
