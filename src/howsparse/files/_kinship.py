"""Relationship matrices, as GCTA and PLINK write them or as a square table."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from howsparse._errors import InputError
from howsparse._wording import format_count
from howsparse.files._bytes import Location
from howsparse.files._format import Format
from howsparse.files._open import open_table
from howsparse.files._square import read_square
from howsparse.files._table import Table
from howsparse.files._text import read_text
from howsparse.files._typed import convert_frame
from howsparse.storage import Matrix, check_memory

_WITH_ID_FILE = re.compile(r"(.*\.(grm|rel))(\.(bin|gz|zst|sp|id|N\.bin))?")
_SUFFIXES = (
    *(".grm.bin", ".rel", ".rel.bin", ".grm", ".grm.gz", ".rel.gz", ".rel.zst", ".grm.zst"),
    ".grm.sp",
)


def read_kinship(path: Location, *, format: Format | None = None) -> Matrix:
    """Read a relationship matrix, to pass as ``kinship``.

    Parameters
    ----------
    path : path
        GCTA's .grm.bin or .grm.sp, or PLINK's .rel (square or triangle, text or binary), with
        its .id file, or their prefix. Or a square matrix in any format that `read_data` takes.
    format : Format, optional

    Returns
    -------
    Matrix
        Its ``row_names`` are the samples' IDs, by which a test joins it to labelled rows. Where
        IDs repeat among families, give the path to `read_data`, which joins by FID and IID.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     _ = pathlib.Path(directory, "k.rel").write_text("1\\n0.5\\t1\\n")
    ...     _ = pathlib.Path(directory, "k.rel.id").write_text("f\\tann\\nf\\tbob\\n")
    ...     kinship = read_kinship(pathlib.Path(directory, "k.rel"))
    >>> kinship.row_names, np.asarray(kinship).tolist()
    (['ann', 'bob'], [[1.0, 0.5], [0.5, 1.0]])
    """
    table = open_kinship(path, format or Format())
    ids = table.samples.read_labels(len(table.samples.names) - 1) if table.samples else None
    return Matrix(table.values, feature_names=ids, row_names=ids)


def list_kinship_files(location: Location) -> list[Path]:
    """The matrix and its file of IDs, where a path or a prefix stands for such a pair."""
    name = os.path.expanduser(location)
    match = _WITH_ID_FILE.fullmatch(name)
    is_matrix = os.path.isfile(name) and not name.endswith((".id", ".N.bin"))
    prefix = match[1][:-4] if match else name
    suffixes = [suffix for suffix in _SUFFIXES if not match or match[2] in suffix]
    for path in [name] if is_matrix else [prefix + suffix for suffix in suffixes]:
        if (found := _WITH_ID_FILE.fullmatch(path)) and os.path.isfile(path):
            return [Path(path), Path(f"{found[1]}.id")]
    saige_ids = Path(f"{name}.sampleIDs.txt")
    return [Path(name), saige_ids] if saige_ids.is_file() else []


def open_kinship(location: Location, options: Format, known_ids: Collection[str] = ()) -> Table:
    """The matrix, dense or sparse, with any IDs. ``known_ids`` are the IDs of the data."""
    files = list_kinship_files(location)
    source, ids = (str(files[0]), _read_ids(files[1])) if files else (str(location), {})
    if files and _WITH_ID_FILE.fullmatch(source):
        values = _read_entries(files[0], len(ids["IID"]))
    elif hasattr(values := (table := open_table(location, options)).values, "tocsr"):
        if set(values.shape) != {len(ids["IID"]) if ids else table.n_rows}:
            raise InputError(
                f"{source} has shape {values.shape}, not a row and a column for each sample."
            )
    else:
        values, names = read_square(table, "kinship", known_ids)
        ids = ids or ({} if names is None else {"ID": names})
    samples = convert_frame(pl.DataFrame(ids), source, Format()) if ids else None
    return Table(
        source=source,
        names=[""] * values.shape[0],
        values=_complete_triangle(values),
        named=False,
        samples=samples and replace(samples, index_columns=frozenset(range(len(ids)))),
    )


def _complete_triangle(values: Any) -> Any:
    """The symmetric matrix, if only one triangle is filled."""
    if isinstance(values, np.ndarray):
        return values if np.triu(values, 1).any() else values + np.tril(values, -1).T
    from scipy.sparse import csr_array, tril, triu

    upper, lower = triu(values, 1), tril(values, -1)
    return csr_array(
        values if upper.count_nonzero() and lower.count_nonzero() else values + upper.T + lower.T
    )


def _read_ids(path: Path) -> dict[str, list[str]]:
    if not path.is_file():
        raise InputError(f"{path} does not exist. It lists the samples of the kinship matrix.")
    lines = read_text(path).splitlines()
    rows = [line.split() for line in lines if line.strip() and not line.startswith("#")]
    if len({len(row) for row in rows}) != 1:
        raise InputError(f"{path} must have an FID and an IID, or an IID alone, on each line.")
    names = ["IID"] if len(rows[0]) == 1 or lines[0].startswith("#IID") else ["FID", "IID"]
    return {name: [row[j] for row in rows] for j, name in enumerate(names)}


def _read_entries(path: Path, size: int) -> Any:
    """A list of pairs, the square or its lower triangle. The size tells which, and its type."""
    samples, triangle_size = (
        f"the {format_count(size, 'sample')} in its .id file",
        size * (size + 1) // 2,
    )
    if path.suffix != ".sp":
        check_memory(24 * size**2, f"The kinship matrix {path}, of {samples},")
    if path.suffix == ".bin":
        is_single = path.stat().st_size in (4 * triangle_size, 4 * size**2)
        entries = np.fromfile(path, "<f4" if is_single else "<f8")
    else:
        text = read_text(path)
        try:
            entries = np.fromstring(text, sep=" ")
        except ValueError, DeprecationWarning:
            raise InputError(f"{path} must hold numbers only.") from None
    if path.suffix == ".sp":
        from scipy.sparse import coo_array

        indices = np.delete(entries, np.s_[2::3])
        if len(entries) % 3 or not np.isin(indices, np.arange(size)).all():
            raise InputError(
                f"Each line of {path} must have two indices from 0 into {samples}, and a value."
            )
        return coo_array((entries[2::3], indices.astype(np.intp).reshape(-1, 2).T), (size, size))
    if ".grm" in path.suffixes[-2:] and path.suffix != ".bin":
        entries = entries[3::4]  # Each line has two indices, a count and the value.
    if len(entries) == size**2:
        return entries.reshape(size, size).astype(float)
    if len(entries) != triangle_size:
        raise InputError(
            f"{path} holds neither the square nor the triangle of {samples}. The two do not "
            "belong together, or one is truncated."
        )
    values = np.zeros((size, size))
    values[np.tri(size, dtype=bool)] = entries
    return values
