"""VCF and BCF files."""

import errno
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howsparse._errors import InputError, import_extra
from howsparse._wording import format_count
from howsparse.files._bytes import (
    Location,
    is_gzip,
    iter_decompressed,
    iter_line_blocks,
    translate_errors,
)
from howsparse.files._format import Format
from howsparse.files._plink import build_genotype_table
from howsparse.files._table import Table
from howsparse.files._typed import convert_frame
from howsparse.genetics import Variants

_LEADING_PHASE = re.compile(rb"\t[|/](?=[\d.])")
_MISSING_ALLELE, _NO_ALLELE = -1, -2
"""htslib's codes for "." and for the padding of a call of lower ploidy."""


def open_vcf(location: Location) -> Any:
    """A ``cyvcf2.VCF`` for a file that was checked for truncation and expansion."""
    cyvcf2, path = import_extra("cyvcf2", "vcf"), Path(location).expanduser().resolve()
    cyvcf2.cyvcf2.set_htslib_log_level(0)
    # Opened by descriptor, since xopen would trust a suffix over the content.
    with (
        translate_errors(location),
        path.open("rb") as named,
        open(named.fileno(), "rb", closefd=False) as file,
    ):
        signature = file.peek()[:16]
        head = next(iter_decompressed(file, str(location)))
        # htslib reads no compression but gzip, and not the leading phase marks of VCF 4.4.
        has_marks = re.match(rb"##fileformat=VCFv4\.[4-9]", head)
        for _ in iter_decompressed(file, str(location)):
            pass  # Checks the expansion first, since a line of any length would be buffered.
        if not has_marks and (is_gzip(signature) or head.startswith(signature)):
            return cyvcf2.VCF(str(path))
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory:
            with (
                _report_full_disk(location),
                (copy := Path(directory, "copy")).open("wb") as output,
            ):
                for lines in iter_line_blocks(file, str(location)):
                    output.write(_LEADING_PHASE.sub(b"\t", lines) if has_marks else lines)
            return cyvcf2.VCF(str(copy))


def read_vcf(path: Path, source: str, options: Format) -> Table:
    """Dosages, read sequentially into a temporary file that allows reading in blocks."""
    reader, variants = open_vcf(path), list[tuple[Any, ...]]()
    with translate_errors(source), _report_full_disk(source), tempfile.TemporaryFile() as file:
        for record in reader if reader.samples else ():
            if not {"GT", "DS"} & set(record.FORMAT):
                raise InputError(
                    f"{source} has neither GT nor DS at {record.CHROM}:{record.POS}, after "
                    f"{format_count(len(variants), 'variant')}, so it holds no genotypes there."
                )
            file.write(_compute_dosages(record).astype(np.float32))
            counted = ",".join(record.ALT) or "."
            variants.append((record.ID or ".", record.CHROM, record.POS, counted, record.REF))
        if not variants:
            raise InputError(f"{source} holds no genotypes.")
        file.flush()
        values = np.memmap(
            file, np.float32, "r", shape=(len(reader.samples), len(variants)), order="F"
        )
    samples = convert_frame(pl.DataFrame({"IID": reader.samples}), source, Format())
    return build_genotype_table(
        source, values, Variants.from_columns(*zip(*variants, strict=True)), samples
    )


@contextmanager
def _report_full_disk(source: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"The temporary directory {tempfile.gettempdir()} has no space for a copy of {source} "
            f"({error.strerror}). Set TMPDIR to one with 4 bytes free for each genotype."
        ) from None


def _compute_dosages(record: Any) -> np.ndarray:
    """Copies of any allele but the reference. A haploid call counts twice, as in PLINK's files."""
    if "DS" in record.FORMAT:
        values = record.format("DS")
        # A missing Integer is the smallest int32.
        dosages = np.where(values < -1e9, np.nan, values).sum(axis=1)
        if "GT" not in record.FORMAT:
            return dosages
    alleles = record.genotype.array()[:, :-1]  # The last column holds the phase.
    is_missing = (alleles == _MISSING_ALLELE).any(axis=1)
    # A lone "." is a call of unknown ploidy.
    is_haploid = ((alleles != _NO_ALLELE).sum(axis=1) == 1) & ~is_missing
    counts = np.where(is_missing, np.nan, (alleles > 0).sum(axis=1))
    if "DS" in record.FORMAT:
        counts = np.where(np.isnan(dosages), counts, dosages)
        # Some programs already give haploid dosages on the scale of 0 to 2.
        is_haploid &= not np.any(counts[is_haploid] > 1)
    return np.where(is_haploid, 2 * counts, counts)
