"""Files that are read a block at a time, here or by the workers of a cluster."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from howsparse._errors import InputError, import_extra
from howsparse._types import Indices
from howsparse.files._table import Table
from howsparse.files._wording import list_names
from howsparse.storage import Entries, Matrix, Selection, Store, open_store

_CHUNK_ENTRIES = 2**24


class _File(Store):
    """Opened anew for each read, so that it can be sent to a worker and shared by threads."""

    dtype: Any = np.float32

    def __init__(self, path: str | Path, shape: tuple[int, int], kept: Indices) -> None:
        # The workers of a cluster have other working directories.
        self.path, self.file_shape, self.kept = str(Path(path).resolve()), shape, kept
        self.shape, self.feature_names = (shape[0], len(kept)), range(len(kept))


class BedFile(_File):
    """Counts of allele 1."""

    def read(self, rows: Selection, columns: Selection) -> Entries:
        open_bed = import_extra("bed_reader", "plink").open_bed
        bed = open_bed(Path(self.path), iid_count=self.file_shape[0], sid_count=self.file_shape[1])
        # The reader's own thread pool would obey neither n_jobs nor threadpoolctl.
        return bed.read((rows, self.kept[columns]), dtype="float32", order="F", num_threads=1)


class PgenFile(_File):
    """Dosages of the alleles other than the reference."""

    def __init__(
        self, path: Path, shape: tuple[int, int], kept: Indices, allele_counts: Indices
    ) -> None:
        super().__init__(path, shape, kept)
        # pgenlib cannot decode a multi-allelic variant without these.
        offsets = np.cumulative_sum(allele_counts, dtype=np.uintp, include_initial=True)
        self.offsets = offsets if allele_counts.max() > 2 else None

    def read(self, rows: Selection, columns: Selection) -> Entries:
        open_pgen = import_extra("pgenlib", "pgen").PgenReader
        variants = self.kept[columns].astype(np.uint32)
        values = np.empty((len(variants), self.shape[0]), np.float32)
        try:
            with open_pgen(
                self.path.encode(), *self.file_shape, allele_idx_offsets=self.offsets
            ) as reader:
                reader.read_dosages_list(variants, values, allele_idx=0)
        except RuntimeError as error:
            raise InputError(
                f"{self.path} is damaged, or does not belong with its .pvar and .psam: {error}"
            ) from None
        values[values < 0] = np.nan
        return np.subtract(2, values, out=values).T[rows]


class _MappedFile(_File):
    def __init__(self, array: np.memmap) -> None:
        super().__init__(str(array.filename), array.shape, np.arange(array.shape[1]))
        self.dtype, self.offset = array.dtype, array.offset
        self.order: Any = "C" if array.flags.c_contiguous else "F"

    def read(self, rows: Selection, columns: Selection) -> Entries:
        values = np.memmap(self.path, self.dtype, "r", self.offset, self.shape, self.order)
        return np.array(values[:, columns][rows])


def concatenate_as_dask(parts: Sequence[Matrix], tables: Sequence[Table]) -> Matrix:
    """The matrices, each a selection from its table, as one Dask array."""
    arrays = []
    for part, table in zip(parts, tables, strict=True):
        if categories := [str(part.feature_names[j]) for j in part.non_numeric]:
            raise InputError(
                f"A cluster takes only numbers as features, but {table.source} has categories in "
                f"{list_names(categories)}. Name them in covariates= or drop=, or work locally."
            )
        (view,) = part.views
        array = convert_to_dask(table.values if table.is_matrix else view.store.source)
        array = array if view.columns is None else array[:, view.columns]
        if len(parts) == 1:
            return Matrix(array, rows=view.rows)
        arrays.append(array if view.rows is None else array[view.rows])
    return Matrix(import_extra("dask.array", "dask").hstack(arrays))


def convert_to_dask(values: Any) -> Any:
    """The values of a table as a Dask array, whose workers read the files themselves."""
    array = import_extra("dask.array", "dask")
    n_rows, n_columns = values.shape
    chunks = (n_rows, max(1, min(_CHUNK_ENTRIES // n_rows, n_columns)))
    if isinstance(values, np.memmap) and values.filename is not None:
        values = _MappedFile(values)
    if hasattr(values, "toarray"):
        return array.from_array(values, chunks=chunks).map_blocks(
            lambda block: block.toarray(), dtype=values.dtype, meta=np.empty((0, 0))
        )
    if not isinstance(values, _File) and not hasattr(values, "oindex"):
        return array.asarray(values, chunks=chunks)
    return array.map_blocks(
        partial(_read_block, open_store(values)),
        chunks=array.core.normalize_chunks(getattr(values, "chunks", chunks), values.shape),
        dtype=values.dtype,
        meta=np.empty((0, 0), values.dtype),
    )


def _read_block(store: Store, block_info: Any) -> Any:
    return store.read(*(slice(*edges) for edges in block_info[None]["array-location"]))
