"""Choosing the reader for a file."""

import os
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace
from glob import glob
from pathlib import Path

from howsparse._errors import InputError
from howsparse.files import _arrays, _plink, _typed, _vcf
from howsparse.files._bytes import Location, check_table_memory, decompress_file, translate_errors
from howsparse.files._detect import detect_file_format, detect_format
from howsparse.files._format import Format
from howsparse.files._table import Table
from howsparse.files._text import parse_text
from howsparse.files._transpose import transpose_table

__all__ = ["Location", "expand_patterns", "list_paths", "open_table"]

_PATH_READERS = {
    "npy": _arrays.read_numpy,
    "npz": _arrays.read_numpy,
    "hdf5": _arrays.read_anndata,
    "vcf": _vcf.read_vcf,
}
"""These open the file themselves, and leave on disk what they can."""


def list_paths(location: Location) -> list[Path]:
    """Every file or directory that reading a location may access."""
    path, _ = _split_sheet(location)
    return [path, *_plink.find_file_set(path)]


def expand_patterns(paths: Location | Sequence[Location]) -> list[Location]:
    """Each input once, although a pattern such as chr* matches all three files of a PLINK set."""
    found: dict[object, Location] = {}
    listed: Sequence[Location] = [paths] if isinstance(paths, str | os.PathLike) else paths
    for path in listed:
        exists = any(file.exists() for file in list_paths(path))
        matches: Sequence[Location] = () if exists else sorted(glob(os.fspath(path)))
        for match in matches or (path,):
            files = list_paths(match)
            found.setdefault(files[1] if len(files) > 1 else os.fspath(match), match)
    return list(found.values())


def open_table(
    location: Location,
    options: Format,
    *,
    genotypes: bool = False,
    expected_names: Sequence[str] = (),
    sample_ids: Sequence[Collection[str]] = (),
) -> Table:
    """Read one file, or standard input for "-".

    With ``genotypes``, a .fam file stands for its file set. The column names ``expected_names``
    help to choose the sheet and the header. ``sample_ids`` are passed to `transpose_table`.
    """
    path, sheet = _split_sheet(location)
    options = options if sheet is None else replace(options, sheet=sheet)
    source = "standard input" if str(path) == "-" else str(path)
    if path.suffix in (".fam", ".psam") and not genotypes:
        return _plink.read_samples(path, options)
    if files := _plink.find_file_set(path):
        return _plink.read_file_set(files, options)
    if path.is_dir():
        return _arrays.read_zarr(path, source, options)
    if read := _PATH_READERS.get(detect_file_format(path)):
        return read(path, source, options)
    with translate_errors(source):
        check_table_memory(path.stat().st_size if path.is_file() else 0, source)
        content = sys.stdin.buffer.read() if str(path) == "-" else path.read_bytes()
    table = _parse_content(decompress_file(content, source), source, options, expected_names)
    return transpose_table(table, sample_ids) if options.transpose else table


def _split_sheet(location: Location) -> tuple[Path, str | None]:
    """Split "book.xlsx::Sheet2"."""
    name, separator, sheet = os.fspath(location).rpartition("::")
    if separator and not os.path.exists(location):
        return Path(name).expanduser(), sheet
    return Path(os.path.expanduser(location)), None


def _parse_content(content: bytes, source: str, options: Format, names: Sequence[str]) -> Table:
    format = detect_format(content)
    if format in _PATH_READERS:
        raise InputError(f"{source} must be a file of its own, not a pipe or in an archive.")
    if format == "workbook":
        from howsparse.files._excel import read_workbook

        return read_workbook(content, source, options, names)
    if options.sheet is not None:
        raise InputError(f"{source} is no workbook, so it has no sheet {options.sheet!r}.")
    if format in ("parquet", "feather"):
        return _typed.read_arrow(format, content, source, options)
    if format in ("dta", "sav", "por", "sas7bdat", "xport"):
        return _typed.read_labelled(format, content, source, options)
    if read := {"arff": _typed.read_arff, "mtx": _arrays.read_matrix_market}.get(format):
        return read(content, source, options)
    return parse_text(content, source, options, names)
