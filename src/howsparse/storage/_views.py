"""A selection of a store's rows and columns, and its partition into blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from howsparse._types import Indices
from howsparse.storage._entries import Entries, Selection
from howsparse.storage._memory import split_range
from howsparse.storage._stores import Store


@dataclass(frozen=True, eq=False)
class StoreView:
    """Selected rows and columns of a store. None selects the whole axis."""

    store: Store
    rows: Indices | None = None
    columns: Indices | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return (
            self.store.shape[0] if self.rows is None else len(self.rows),
            self.store.shape[1] if self.columns is None else len(self.columns),
        )

    def select_rows(self, rows: Indices) -> Self:
        return replace(self, rows=rows if self.rows is None else self.rows[rows])

    def select_columns(self, columns: Indices) -> Self:
        return replace(self, columns=columns if self.columns is None else self.columns[columns])

    def read(self, rows: slice, columns: slice) -> Entries:
        """Read a block of entries, for `Store.run`."""
        return self.store.read(
            _resolve_selection(self.rows, rows), _resolve_selection(self.columns, columns)
        )

    def fetch(self, rows: slice, columns: Indices) -> np.ndarray:
        """Read columns into a new NumPy array in this process."""
        located = columns if self.columns is None else self.columns[columns]
        return self.store.fetch(_resolve_selection(self.rows, rows), located)

    def list_panels(self) -> Iterator[tuple[slice, list[slice]]]:
        """Yield chunk-aligned column ranges that are read at once, each with its blocks."""
        n_rows, n_columns = self.shape
        block_width, chunk_width = self.store.get_block_width(n_rows), self.store.chunk_width
        if chunk_width <= block_width:
            width = block_width - block_width % chunk_width
        else:
            width = min(chunk_width, max(self.store.panel_entries // max(n_rows, 1), block_width))
        for panel in split_range(0, n_columns, width):
            yield panel, split_range(0, panel.stop - panel.start, block_width)


def _resolve_selection(positions: Indices | None, part: slice) -> Selection:
    """Map a slice of ``positions`` to store indices: a slice if possible, which is faster."""
    if positions is None:
        return part
    chosen = positions[part]
    if len(chosen) and (np.diff(chosen) == 1).all():
        return slice(int(chosen[0]), int(chosen[-1]) + 1)
    return chosen
