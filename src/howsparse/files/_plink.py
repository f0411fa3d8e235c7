"""PLINK's file sets, and the conventions of its text files."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howsparse._errors import InputError, import_extra
from howsparse._records import Record
from howsparse._types import Indices
from howsparse._wording import format_count
from howsparse.data import has_fractions
from howsparse.files._bytes import decode_text, iter_line_blocks, translate_errors
from howsparse.files._detect import detect_file_format
from howsparse.files._format import Format
from howsparse.files._grid import Grid
from howsparse.files._notes import ReadingDetail
from howsparse.files._stored import BedFile, PgenFile
from howsparse.files._table import Table
from howsparse.files._text import read_text
from howsparse.genetics import Variants
from howsparse.storage import Store

_FILE_SETS = ((".bed", ".bim", ".fam"), (".pgen", ".pvar", ".psam"))
_ALTERNATIVE_SUFFIXES = {".pvar": (".pvar.zst", ".bim"), ".psam": (".fam",)}
_PEDIGREE_COLUMNS = ["FID", "IID", "PAT", "MAT", "SEX", "PHENOTYPE"]
_VARIANT_COLUMNS = {
    "id": "ID",
    "chromosome": "#CHROM",
    "position": "POS",
    "counted": "ALT",
    "other": "REF",
}
_NON_AUTOSOMES = {"X", "Y", "XY", "M", "MT"}
_BED_HEADER_BYTES = 3


def find_file_set(path: Path) -> list[Path]:
    """The files of genotypes, variants and samples for a path or a prefix, if it has any."""
    for suffixes in _FILE_SETS:
        is_member = path.suffix in suffixes
        prefix = path.with_suffix("") if is_member else path
        choices = [
            [Path(f"{prefix}{s}") for s in (suffix, *_ALTERNATIVE_SUFFIXES.get(suffix, ()))]
            for suffix in suffixes
        ]
        files = [next(filter(Path.exists, paths), paths[0]) for paths in choices]
        if path.suffix == ".bed" and path.is_file() and not files[1].exists():
            # eQTL tools write molecular phenotypes as a BED file of text.
            return files if detect_file_format(path) == "bed" else []
        if is_member or (not path.exists() and files[0].exists()):
            return files
    return []


def read_file_set(files: list[Path], options: Format) -> Table:
    """Genotypes, which stay on disk, with their variants and samples."""
    for file in (file for file in files if not file.is_file()):
        suffixes = ", ".join(member.suffix for member in files)
        raise InputError(f"{file} does not exist. A PLINK file set has three files: {suffixes}.")
    samples, frame = (
        read_samples(files[2], options),
        pl.concat(iter_variant_frames(files[1], options)),
    )
    allele_counts = frame["counted"].str.count_matches(",").to_numpy() + 2
    store = open_genotype_store(files, samples.n_rows, frame["position"].to_numpy(), allele_counts)
    variants = Variants.from_columns(*(c.to_numpy() for c in frame.filter(pl.col("position") >= 0)))
    table = build_genotype_table(str(files[0]), store, variants, samples)
    if len(variants) < len(frame):
        table.notes.append(ReadingDetail("negative position", len(frame) - len(variants)))
    return table


def open_genotype_store(
    files: list[Path], sample_count: int, positions: Indices, allele_counts: Indices
) -> Store:
    """The .bed or .pgen file, without the variants at negative positions, which PLINK ignores."""
    path, shape, kept = files[0], (sample_count, len(positions)), np.flatnonzero(positions >= 0)
    if len(kept) == 0:
        raise InputError(f"{files[1]} lists no variant.")
    if path.suffix == ".pgen":
        store = PgenFile(path, shape, kept, allele_counts)
        store.read(slice(None), slice(-1, None))  # The last variant reveals a truncated file.
        return store
    if detect_file_format(path) != "bed":
        raise InputError(f"{path} is no variant-major .bed. Write it again with plink --make-bed.")
    expected_size = _BED_HEADER_BYTES + shape[1] * -(-sample_count // 4)
    if path.stat().st_size != expected_size:
        raise InputError(
            f"{path} has {path.stat().st_size:,} bytes, but {format_count(sample_count, 'sample')} "
            f"and {format_count(shape[1], 'variant')} take {expected_size:,}. The three files do "
            "not belong together, or one is truncated."
        )
    import_extra("bed_reader", "plink")
    return BedFile(path, shape, kept)


def read_samples(path: Path, options: Format) -> Table:
    """A .fam or .psam file."""
    lines = [" ".join(line.split()) for line in read_text(path, options.encoding).splitlines()]
    header = next((i for i, line in enumerate(lines, 1) if re.match("#[FI]ID", line)), 0)
    rows = [
        x.removeprefix("#") if i == header or x[:1] != "#" else "" for i, x in enumerate(lines, 1)
    ]
    table = Grid(str(path), rows, " ", Format(header_row=header, na=options.na)).find_table(
        is_strict=True
    )
    if not header and len(table.names) < len(_PEDIGREE_COLUMNS) - 1:
        raise InputError(
            f"{path} has {format_count(len(table.names), 'column')}; a .fam file has 6."
        )
    default_names = _PEDIGREE_COLUMNS + [f"PHENO{j + 2}" for j in range(len(table.names))]
    names = table.names if header else default_names[: len(table.names)]
    return replace(table, names=names, named=True, notes=[])


def build_genotype_table(source: str, values: Any, variants: Variants, samples: Table) -> Table:
    """The table for genotypes of any format."""
    notes: list[Record] = []
    if count := sum(name.upper() in _NON_AUTOSOMES for name in variants.chromosome):
        notes.append(ReadingDetail("haploid", count))
    if count := sum("," in alleles for alleles in variants.counted):
        notes.append(ReadingDetail("multiallelic", count))
    names = variants.names()
    return Table(
        source=source, names=names, values=values, samples=samples, variants=variants, notes=notes
    )


def assign_plink_names(table: Table, stem: str) -> Table:
    """Name the columns of a phenotype or covariate file without a header, as PLINK does."""
    if table.named or len(table.names) < 3 or table.is_matrix:
        return table
    # An ID such as 10E1 parses as a number, but never as a fraction.
    ids = ["FID", "IID"][sum(has_fractions(table.read_raw_numbers(j)) for j in (0, 1)) :]
    if not ids:
        return table
    stem = "PC" if table.source.endswith(".eigenvec") else stem
    names = (*ids, *(f"{stem}{j + 1}" for j in range(len(table.names) - len(ids))))
    notes = [note for note in table.notes if note != ReadingDetail("no header")]
    return replace(
        table, names=names, named=True, notes=[*notes, ReadingDetail("plink names", names=names)]
    )


def is_plink(table: Table) -> bool:
    """Whether a table follows PLINK's conventions."""
    return "IID" in (table.samples or table).names[:2] or ".traw" in table.source


def find_pedigree_columns(table: Table) -> list[int]:
    """The leading columns of a .raw export or a .fam file, which are no features."""
    is_pedigree = "IID" in table.names[:2] and "PAT" in table.names[:4]
    names = (*_PEDIGREE_COLUMNS, "SID") if is_pedigree else ()
    return [j for j, name in enumerate(table.names[:7]) if name in names]


def iter_variant_frames(path: Path, options: Format) -> Iterator[pl.DataFrame]:
    """The variants of a .pvar or .bim file in blocks, with the keys of ``_VARIANT_COLUMNS``."""
    names, line_count = list[str](), 0
    with translate_errors(path), path.open("rb") as file:
        for block in iter_line_blocks(file, str(path)):
            text = decode_text(block, str(path), options.encoding)[0]
            lines = pl.Series([text]).str.split("\n")[0]
            rows = lines.str.extract_all(r"\S+")
            names = next(map(list, rows.filter(lines.str.starts_with("#CHROM"))), names)
            indices = (~lines.str.contains(r"^\s*(#|$)")).arg_true()
            rows = rows.gather(indices)
            # A .bim file may lack the column of centimorgans.
            default = [
                "#CHROM",
                "ID",
                *["CM"] * (rows.list.len().first() != 5),
                "POS",
                "ALT",
                "REF",
            ]
            fields = names or default
            for name in set(_VARIANT_COLUMNS.values()).difference(fields):
                raise InputError(f"{path} has no column {name}.")
            frame = pl.DataFrame(
                {
                    k: rows.list.get(fields.index(v), null_on_oob=True)
                    for k, v in _VARIANT_COLUMNS.items()
                }
            ).with_columns(pl.col("position").cast(float, strict=False).cast(int, strict=False))
            for row in (row for column in frame for row in column.is_null().arg_true()):
                raise InputError(
                    f"{path}, line {line_count + indices[row] + 1} must have the fields "
                    f"{' '.join(fields)}, with a numeric POS."
                )
            line_count += len(lines) - 1
            yield frame
