"""The indicators of a categorical feature, stored as one code for each row."""

import numpy as np

from howsparse._types import Indices
from howsparse.storage._entries import Entries, Selection
from howsparse.storage._stores import Store


class IndicatorStore(Store):
    """One column for each level, read as sparse blocks. The code −1 reads as a row of NaN.

    Examples
    --------
    >>> IndicatorStore(np.array([1, -1, 0]), 2).fetch(slice(None), np.array([0, 1]))
    array([[ 0.,  1.],
           [nan, nan],
           [ 1.,  0.]], dtype=float32)
    """

    in_memory = True

    def __init__(self, codes: Indices, level_count: int) -> None:
        super().__init__(np.broadcast_to(np.float32(0), (len(codes), level_count)))
        self.source = codes

    def read(self, rows: Selection, columns: Selection) -> Entries:
        from scipy.sparse import csc_array

        codes, levels = self.source[rows], np.arange(self.shape[1])[columns]
        observed, missing = np.flatnonzero(codes >= 0), np.flatnonzero(codes < 0)
        ones = np.ones(len(observed), np.float32)
        entries = csc_array((ones, (observed, codes[observed])), (len(codes), self.shape[1]))
        entries = entries[:, levels]
        if len(missing):
            indices = np.tile(missing, len(levels))
            starts = np.arange(len(levels) + 1) * len(missing)
            values = np.full(len(indices), np.nan, np.float32)
            entries += csc_array((values, indices, starts), entries.shape)
        return entries

    def fetch(self, rows: Selection, columns: Indices) -> np.ndarray:
        codes = self.source[rows]
        values = (columns[:, None] == codes).astype(np.float32).T
        values[codes < 0] = np.nan
        return values

    def get_block_width(self, n_rows: int) -> int:
        return super().get_block_width(8 * self._count_entries() // max(self.shape[1], 1))

    def estimate_cache_bytes(self, n_rows: int, n_columns: int) -> int:
        return 12 * self._count_entries()

    def _count_entries(self) -> int:
        return self.shape[0] + int(np.count_nonzero(self.source < 0)) * (self.shape[1] - 1)
