"""Association results and reference panels of a whole genome, held compactly."""

import io
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from howsparse._records import Record, declare_records, render_records
from howsparse._types import Floats, Indices
from howsparse._wording import format_count
from howsparse.genetics._variants import Variants
from howsparse.storage import Matrix, check_memory, split_dense_columns

if TYPE_CHECKING:
    import polars as pl

_MIN_DEVIATION = 1e-4
"""Allele counts with a smaller standard deviation are constant, up to single precision."""


class VariantTable:
    """A data frame with a row for each variant, stored as compressed chunks.

    It has the columns ``id``, ``chromosome``, ``position``, ``counted`` and ``other``, as
    `Variants` has, and may have more. What is unknown is "." or, for a position, 0.
    """

    def __init__(self, frames: Iterable[pl.DataFrame]) -> None:
        self._chunks: list[bytes] = []
        self._offsets = [0]
        for frame in frames:
            buffer = io.BytesIO()
            frame.write_parquet(buffer, compression="zstd", compression_level=1, statistics=False)
            self._chunks.append(buffer.getvalue())
            self._offsets.append(self._offsets[-1] + len(frame))

    def __len__(self) -> int:
        return self._offsets[-1]

    def iterate_chunks(self, columns: list[str] | None = None) -> Iterator[pl.DataFrame]:
        import polars as pl

        return (pl.read_parquet(chunk, columns=columns) for chunk in self._chunks)

    def read_column(self, name: str) -> Any:
        """One numeric column as an array, with NaN for missing values."""
        return np.concatenate([frame[name].to_numpy() for frame in self.iterate_chunks([name])])

    def read_variants(self, rows: Indices) -> Variants:
        """The given rows, of which there must be at least one."""
        import polars as pl

        chunks = np.searchsorted(self._offsets, rows, "right") - 1
        columns = ["id", "chromosome", "position", "counted", "other"]
        frames = [
            pl.read_parquet(self._chunks[i], columns=columns)[rows[chunks == i] - self._offsets[i]]
            for i in np.unique(chunks).tolist()
        ]
        frame = pl.concat(frames)[np.argsort(np.argsort(chunks, kind="stable"))]
        return Variants.from_columns(*(frame[name].to_numpy() for name in columns))


@dataclass(frozen=True, eq=False, repr=False)
class Associations:
    """The results of an association study, as `howsparse.files.read_associations` returns them."""

    source: str
    table: VariantTable
    """Its further columns are ``z``, ``n_samples``, ``info`` and ``counts_reference``, which tells
    whether the effect allele is the reference allele. All four may be missing."""
    note_records: tuple[Record, ...] = declare_records("notes")

    @property
    def notes(self) -> tuple[str, ...]:
        """What was read: one line for each file."""
        return render_records(self.note_records)

    def __repr__(self) -> str:
        return f"Associations({self.source!r}, {format_count(len(self.table), 'variant')})"


@dataclass(frozen=True, eq=False)
class PanelGenotypes:
    """Genotypes on disk, in one store or in several with the same samples."""

    stores: Sequence[Any]

    @property
    def n_samples(self) -> int:
        return self.stores[0].shape[0]

    def read_standardised(
        self, columns: Indices, signs: Any, dtype: Any = np.float32
    ) -> tuple[Floats, Floats]:
        """A centred row of norm 1 for each variant, times ``signs``, and its standard deviation.

        Missing calls take the mean. A constant variant has zeros.
        """
        n_bytes = np.dtype(dtype).itemsize * len(columns) * self.n_samples
        check_memory(n_bytes, f"The LD of {format_count(len(columns), 'variant')}")
        factor, offset = np.empty((len(columns), self.n_samples), dtype), 0
        deviations = np.empty(len(columns))
        for store in self.stores:
            inside = np.flatnonzero((columns >= offset) & (columns < offset + store.shape[1]))
            for block in (inside[s] for s in split_dense_columns(self.n_samples, len(inside))):
                counts = np.array(Matrix(store).take(columns[block] - offset), dtype).T
                is_missing = np.isnan(counts)
                counts[is_missing] = 0
                called = np.maximum(self.n_samples - is_missing.sum(axis=1), 1)
                counts -= (counts.sum(axis=1, dtype=float) / called).astype(dtype)[:, None]
                counts[is_missing] = 0
                norms = np.sqrt(np.einsum("ij,ij->i", counts, counts, dtype=float))
                norms[norms < _MIN_DEVIATION * np.sqrt(self.n_samples)] = 0
                scales = signs[block] / np.where(norms > 0, norms, np.inf)
                factor[block] = counts * scales.astype(dtype)[:, None]
                deviations[block] = norms / np.sqrt(self.n_samples)
            offset += store.shape[1]
        return factor, deviations


@dataclass(frozen=True, eq=False, repr=False)
class Panel:
    """A reference panel of genotypes, as `howsparse.files.read_panel` returns it."""

    source: str
    table: VariantTable
    genotypes: PanelGenotypes
    has_reference_alleles: bool
    """Whether the other allele is the reference allele. A .bim file does not guarantee that."""
    note_records: tuple[Record, ...] = ()

    def __repr__(self) -> str:
        sizes = (
            format_count(self.genotypes.n_samples, "sample"),
            format_count(len(self.table), "variant"),
        )
        return f"Panel({self.source!r}, {', '.join(sizes)})"
