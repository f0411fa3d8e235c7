"""Dense and sparse blocks of raw entries, and their missing values."""

from typing import Any

import numpy as np

from howsparse._types import Floats, Indices

Entries = Any
"""A two-dimensional NumPy array or a SciPy CSC array, of booleans, integers or floats."""
Selection = slice | Indices


def is_dense(entries: Entries) -> bool:
    return isinstance(entries, np.ndarray)


def to_dense(entries: Entries) -> np.ndarray:
    return entries if is_dense(entries) else entries.toarray()


def take(array: np.ndarray, index: Selection, axis: int) -> np.ndarray:
    """Index one axis, reading the array in the order of its memory."""
    if not isinstance(index, slice):
        if array.flags.c_contiguous:
            return array.take(index, axis)
        if array.flags.f_contiguous:
            return array.T.take(index, 1 - axis).T
    return array[:, index] if axis else array[index]


def fill_masked(entries: Entries) -> Entries:
    """Replace masked entries with NaN."""
    if hasattr(entries, "mask"):
        return entries.astype(np.float64).filled(np.nan)
    return entries


def find_missing(entries: Entries) -> tuple[Indices, Indices]:
    """Find the row and column indices of NaN and infinite entries."""
    if is_dense(entries):
        rows, columns = np.nonzero(~np.isfinite(entries))
        return rows, columns
    entries = entries.tocoo()
    is_missing = ~np.isfinite(entries.data)
    return entries.row[is_missing], entries.col[is_missing]


def fill_with_means(entries: Entries, *, infinite: bool) -> tuple[Entries, Floats, Indices]:
    """Return the mean-imputed float64 block, each column's fill value and its missing count.

    The fill value is the mean of the observed entries, or NaN for a complete column. Infinite
    entries are imputed only if ``infinite`` is true.
    """
    n_rows, n_columns = entries.shape
    filled = entries.astype(np.float64)
    stored = filled.ravel("K") if is_dense(entries) else filled.data
    indices = np.flatnonzero(~np.isfinite(stored) if infinite else np.isnan(stored))
    if not is_dense(entries):
        owners = np.searchsorted(filled.indptr, indices, side="right") - 1
    else:
        owners = indices // n_rows if filled.flags.f_contiguous else indices % n_columns
    counts = np.bincount(owners, minlength=n_columns)
    stored[indices] = 0
    fills = np.where(counts > 0, np.ones(n_rows) @ filled / np.maximum(n_rows - counts, 1), np.nan)
    stored[indices] = fills[owners]
    return filled, fills, counts


def fill_missing(entries: Entries, fills: Floats) -> Entries:
    """Impute missing entries with ``fills``, in which NaN marks a complete column."""
    if np.isnan(fills).all():
        return entries
    filled = entries.astype(np.float64)
    if is_dense(entries):
        np.copyto(filled, fills, where=~np.isfinite(entries))
    else:
        spread = np.repeat(fills, np.diff(filled.indptr))
        np.copyto(filled.data, spread, where=~np.isfinite(filled.data))
    return filled
