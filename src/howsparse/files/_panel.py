"""Reference panels: genotypes that stay on disk, with a compact table of their variants."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._wording import format_count
from howsparse.files._bytes import Location
from howsparse.files._detect import detect_file_format
from howsparse.files._format import Format
from howsparse.files._open import expand_patterns, open_table
from howsparse.files._plink import (
    find_file_set,
    iter_variant_frames,
    open_genotype_store,
    read_samples,
)
from howsparse.genetics import Panel, PanelGenotypes, VariantTable
from howsparse.methods.summary import MIN_SAMPLE_SIZE


def read_panel(path: Location, *, format: Format | None = None) -> Panel:
    """Open the genotypes of a reference panel. Only their list of variants is held in memory.

    Parameters
    ----------
    path : path
        A PLINK file set or a VCF file. A pattern such as "chr*.bed" stands for several files with
        the same samples.
    format : Format, optional

    Returns
    -------
    Panel
        For `howsparse.sparsity_scan_from_summary`.
    """
    reader = _PanelReader(format or Format())
    frames = (frame for each in expand_patterns(path) for frame in reader.read_file(each))
    table = VariantTable(frames)
    if len(sizes := sorted({store.shape[0] for store in reader.stores})) > 1:
        raise InputError(
            f"The files of {path} must have the same samples, but one has {sizes[0]:,} and another "
            f"{sizes[-1]:,}."
        )
    if sizes[0] < MIN_SAMPLE_SIZE:
        raise InputError(f"{path} has {format_count(sizes[0], 'sample')}, too few to estimate LD.")
    genotypes = PanelGenotypes(reader.stores)
    return Panel(str(path), table, genotypes, reader.has_reference_alleles, tuple(reader.notes))


def is_genotype_file(path: Location) -> bool:
    """Whether a path or pattern names a PLINK file set or a VCF file."""
    first = Path(expand_patterns(path)[0]).expanduser()
    return bool(find_file_set(first)) or detect_file_format(first) == "vcf"


@dataclass
class _PanelReader:
    """Collects the stores of the files whose variants it yields."""

    options: Format
    stores: list[Any] = field(default_factory=list)
    notes: list[Record] = field(default_factory=list)
    has_reference_alleles: bool = True

    def read_file(self, path: Location) -> Iterator[pl.DataFrame]:
        files = find_file_set(Path(path).expanduser())
        if files and all(map(Path.is_file, files)):
            yield from self._read_file_set(files)
            return
        table = open_table(path, self.options, genotypes=True)
        if (variants := table.variants) is None:
            raise InputError(
                f"{table.source} holds no genotypes. A reference panel is a PLINK file set or a "
                "VCF file."
            )
        self.stores.append(table.values)
        self.notes += table.notes
        yield pl.DataFrame(
            {
                "id": variants.ids.tolist(),
                "chromosome": variants.chromosome.tolist(),
                "position": variants.position,
                "counted": variants.counted.tolist(),
                "other": variants.other.tolist(),
            }
        )

    def _read_file_set(self, files: list[Path]) -> Iterator[pl.DataFrame]:
        positions, allele_counts = [np.empty(0, np.int64)], [np.empty(0, np.uint16)]
        for frame in iter_variant_frames(files[1], self.options):
            positions.append(frame["position"].to_numpy())
            counts = frame["counted"].str.count_matches(",", literal=True) + 2
            allele_counts.append(counts.cast(pl.UInt16).to_numpy())
            chromosome = pl.col("chromosome").str.replace("(?i)^chr", "")
            yield frame.filter(pl.col("position") >= 0).with_columns(chromosome)
        sample_count = read_samples(files[2], self.options).n_rows
        arrays: list[Any] = [np.concatenate(positions), np.concatenate(allele_counts)]
        self.stores.append(open_genotype_store(files, sample_count, *arrays))
        self.has_reference_alleles &= files[1].suffix != ".bim"
