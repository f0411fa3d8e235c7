"""The storage backends of X. Each reads a rectangular block of entries."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from os import PathLike
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices, Label
from howsparse.storage._columns import reject_complex, to_array
from howsparse.storage._dask import run_on_chunks
from howsparse.storage._entries import Entries, Selection, fill_masked, is_dense, take, to_dense
from howsparse.storage._memory import BLOCK_COLUMNS, BLOCK_ENTRIES
from howsparse.storage._plink import deduplicate_names, name_variants

Job = tuple[list[Entries], Any]
"""Horizontally adjacent blocks, and an argument for the function that is applied to them."""


class Store(ABC):
    """Base class of storage backends."""

    in_memory = False
    """Whether all entries are in memory already."""
    remote = False
    """Whether the entries must stay on the workers, whatever the size of X."""
    stands_alone = False
    """Whether the store must be the only part of a `Matrix`."""
    chunk_width = 1
    """Reading one column costs as much as reading the aligned run of this many."""
    panel_entries = BLOCK_ENTRIES
    """The maximum number of entries to hold so that each chunk is read only once."""
    holds_genotypes = False
    """Whether the entries are known to be allele counts."""
    plink_codes = False
    """Whether a response for these rows may still hold PLINK's missing-value codes."""
    row_names: Sequence[Label] | None = None

    def __init__(self, source: Any) -> None:
        if len(source.shape) != 2:
            raise InputError(
                "X must have one row for each sample and one column for each feature; got shape "
                f"{tuple(source.shape)}. For a single feature, pass X.reshape(-1, 1)."
            )
        dtype = np.dtype(getattr(source, "dtype", float))
        reject_complex("X", dtype)
        if dtype.kind not in "biuf":
            raise InputError(f"X must hold numbers; got values of type {dtype}.")
        self.source = source
        self.shape: tuple[int, int] = source.shape
        self.feature_names: Sequence[Label] = range(self.shape[1])

    @abstractmethod
    def read(self, rows: Selection, columns: Selection) -> Entries:
        """Read the selected entries. The result may be a view of the source, and is read-only."""

    def fetch(self, rows: Selection, columns: Indices) -> np.ndarray:
        """Read columns into a new NumPy array in this process."""
        return fill_masked(self.read(rows, columns))

    def run[T](self, function: Callable[..., Iterable[T]], jobs: Iterable[Job]) -> Iterator[T]:
        """Yield the items of ``function(*job)`` in order, for jobs on blocks from ``read``."""
        for job in jobs:
            yield from function(*job)
            del job  # Free this block before the next is read.

    def get_block_width(self, n_rows: int) -> int:
        """Return the number of columns in a block."""
        return min(max(BLOCK_ENTRIES // max(n_rows, 1), 8), BLOCK_COLUMNS)

    def estimate_cache_bytes(self, n_rows: int, n_columns: int) -> int:
        """Estimate the memory of the standardised columns."""
        return 4 * n_rows * n_columns


class ArrayStore(Store):
    """A NumPy array, in memory or mapped from a file."""

    def __init__(self, source: np.ndarray) -> None:
        super().__init__(source if hasattr(source, "mask") else np.asarray(source))
        self.in_memory = not _is_mapped(source)

    def read(self, rows: Selection, columns: Selection) -> Entries:
        # Start with the selection that leaves less to copy.
        steps = [
            (_compute_copied_fraction(rows, self.shape[0]), 0, rows),
            (_compute_copied_fraction(columns, self.shape[1]), 1, columns),
        ]
        entries = self.source
        for _, axis, selection in sorted(steps):
            entries = take(entries, selection, axis)
        return entries


class SparseStore(Store):
    """A SciPy sparse matrix or array of any format."""

    in_memory = stands_alone = True

    def __init__(self, source: Any) -> None:
        from scipy.sparse import csc_array

        super().__init__(source)
        self.source = csc_array(source)

    def read(self, rows: Selection, columns: Selection) -> Entries:
        # SciPy sorts and sums entries in place, so work on a copy of the source.
        entries = self.source[:, columns][rows].copy()
        entries.sum_duplicates()
        return entries

    def fetch(self, rows: Selection, columns: Indices) -> np.ndarray:
        return self.read(rows, columns).toarray()

    def get_block_width(self, n_rows: int) -> int:
        # In a product, a stored entry costs about as much as eight dense entries.
        return super().get_block_width(8 * self.source.nnz // max(self.shape[1], 1))

    def estimate_cache_bytes(self, n_rows: int, n_columns: int) -> int:
        return 12 * self.source.nnz


class ZarrStore(Store):
    """A Zarr array."""

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.chunk_width = source.chunks[1]
        self.panel_entries = 2**29 // source.dtype.itemsize

    def read(self, rows: Selection, columns: Selection) -> Entries:
        try:
            return self.source.oindex[rows, columns]
        except MemoryError:
            raise
        except Exception as error:  # Each codec has errors of its own.
            raise InputError(
                f"A chunk of the Zarr array {self.source.store_path} is damaged or cut short: "
                f"{error}. Write or copy the array again."
            ) from error


class BedStore(Store):
    """A PLINK file set, opened by ``bed_reader.open_bed``. Missing genotypes read as NaN."""

    holds_genotypes = plink_codes = True

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        self.feature_names = source.sid.tolist()
        if len({".", *self.feature_names}) <= self.shape[1]:
            position = (source.chromosome, source.bp_position, source.allele_1, source.allele_2)
            self.feature_names = name_variants(source.sid, *position)
        self.row_names = source.iid.tolist()

    def read(self, rows: Selection, columns: Selection) -> Entries:
        # The reader's own thread pool would answer to neither n_jobs nor threadpoolctl.
        return self.source.read((rows, columns), dtype="float32", order="F", num_threads=1)


class DaskStore(Store):
    """A Dask array. ``read`` is lazy, and ``run`` sends the work to the chunks."""

    remote = stands_alone = True

    def __init__(self, source: Any) -> None:
        super().__init__(source)
        if np.isnan(source.shape).any():
            raise InputError(
                f"X is a Dask array of unknown shape {source.shape}. "
                "Call X.compute_chunk_sizes() first."
            )
        if not is_dense(source._meta):
            self.source = source.map_blocks(to_dense, meta=np.empty((0, 0), source.dtype))
        self.chunk_width = source.chunksize[1]
        self.panel_entries = source.chunksize[0] * source.chunksize[1]

    def read(self, rows: Selection, columns: Selection) -> Entries:
        return self.source[:, columns][rows]

    def fetch(self, rows: Selection, columns: Indices) -> np.ndarray:
        # The copy matters on a local scheduler, which may hand back the caller's own chunk.
        job = ([self.read(rows, columns)], None)
        return next(self.run(lambda entries, _: [fill_masked(entries[0]).copy()], [job]))

    def run[T](self, function: Callable[..., Iterable[T]], jobs: Iterable[Job]) -> Iterator[T]:
        return run_on_chunks(function, jobs)


_LIBRARY_STORES: tuple[tuple[str, str, type[Store]], ...] = (
    ("scipy.sparse", "sparray", SparseStore),
    ("scipy.sparse", "spmatrix", SparseStore),
    ("zarr", "Array", ZarrStore),
    ("bed_reader", "open_bed", BedStore),
    ("dask.array", "Array", DaskStore),
)


def open_store(source: Any) -> Store:
    """Create the store for the argument X, without importing any optional library."""
    if isinstance(source, Store):
        return source
    if _is_library_instance(source, "anndata", "AnnData"):
        store = open_store((source.to_memory() if source.isbacked else source).X)
        store.feature_names = deduplicate_names(source.var_names)
        store.row_names = source.obs_names.tolist()
        return store
    for module, name, kind in _LIBRARY_STORES:
        if _is_library_instance(source, module, name):
            return kind(source)
    if isinstance(source, str | PathLike):
        raise InputError(
            f"X must be a matrix; got the path {str(source)!r}. Open the file first, for example "
            "with howsparse.files.read_data or numpy.load(path, mmap_mode='r')."
        )
    if isinstance(source, dict):
        raise InputError("X must be a matrix; got a dict. Make a data frame of it.")
    if isinstance(source, list | tuple) and any(len(getattr(s, "shape", ())) == 2 for s in source):
        raise InputError(
            "X must be one matrix; got a list of them. To set them side by side, pass "
            "howsparse.Matrix(*parts)."
        )
    values = to_array("X", source)
    if values.dtype == object and values.ndim == 2:
        try:
            values = values.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise InputError(f"X must hold real numbers: {error}.") from error
    return ArrayStore(values)


def _is_library_instance(source: Any, module: str, name: str) -> bool:
    return isinstance(source, getattr(sys.modules.get(module), name, ()))


def _compute_copied_fraction(selection: Selection, length: int) -> float:
    """Compute the fraction of an axis that a selection copies."""
    return 0 if isinstance(selection, slice) else len(selection) / max(length, 1)


def _is_mapped(array: Any) -> bool:
    # Copies of a memmap keep its class and views may lose it, so check the buffer's owner.
    while getattr(array, "base", None) is not None:
        array = array.base
    return type(array).__name__ == "mmap"
