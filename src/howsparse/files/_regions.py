"""Sets of features, from command-line arguments, BED files and two-column tables."""

import fnmatch
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Label, Mask
from howsparse.files._feature_groups import order_group_columns
from howsparse.files._format import Format
from howsparse.files._lookup import Names, to_list
from howsparse.files._notes import FileNote, ReadingDetail
from howsparse.files._open import Location, open_table
from howsparse.files._text import read_text
from howsparse.files._wording import list_names, quote_text
from howsparse.genetics import Genome, Interval, Variants
from howsparse.storage import deduplicate_names, normalise_chromosome


def read_regions(path: Location, *, flank: int = 0) -> dict[str, Interval]:
    """Read regions from a BED file, for `sparsity_scan`.

    Parameters
    ----------
    path : path
        A text file, optionally compressed. Each line has a chromosome, a 0-based start, an end and
        an optional name. Comments, track lines and a header are skipped, as are further columns.
    flank : int, default 0
        Base pairs to add on each side, as for the cis window of a gene.

    Returns
    -------
    dict of str to Interval
        In the file's order, 1-based. A duplicate name gets "#2", "#3" and so on.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "genes.bed")
    ...     _ = path.write_text("chr2 999 5000 LCT")
    ...     read_regions(path, flank=500)
    {'LCT': Interval(chromosome='2', start=500, end=5500)}
    """
    names, intervals, may_be_header = [], [], True
    for line_number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip() or re.match(r"#|(track|browser)\s", line):
            continue
        fields = [field.strip().strip('"') for field in line.split("\t" if "\t" in line else None)]
        is_first, may_be_header = may_be_header, False
        if is_first and len(fields) > 2 and not re.search(r"^\d", fields[1]):
            continue
        start, end = _parse_endpoints(fields, f"{path}, line {line_number}")
        chromosome = normalise_chromosome(fields[0])
        has_name = len(fields) > 3 and fields[3] not in ("", ".")
        names.append(fields[3] if has_name else f"{chromosome}:{start + 1}-{end}")
        intervals.append(Interval(chromosome, max(start + 1 - flank, 1), end + flank))
    if not names:
        raise InputError(f"{path} lists no region.")
    return dict(zip(deduplicate_names(names), intervals, strict=True))


def read_sets(path: Location, features: Sequence[Label]) -> tuple[dict[str, list[Label]], str]:
    """The sets in a table of two columns, which may overlap, and a note on what was read."""
    table = open_table(path, Format(header_row=0))
    known = {str(name): name for name in features}
    names, labels = order_group_columns(table, known, "sets=", "set")
    sets: dict[str, list[Label]] = {}
    for row, (name, label) in enumerate(zip(names, labels, strict=True)):
        # A header names no feature. A later set without known features is kept, and reported.
        if row or name in known:
            sets.setdefault(label, []).extend([known[name]] if name in known else [])
    details = [ReadingDetail("groups", len(sets))]
    if unknown := tuple(name for name in names[1:] if name not in known):
        details.append(ReadingDetail("unknown features", names=unknown))
    return sets, str(FileNote(table.source, tuple(details)))


def _parse_endpoints(fields: Sequence[str], location: str) -> tuple[int, int]:
    # R writes 100000 as 1e+05.
    if len(fields) < 3 or not all(re.fullmatch(r"\d+(\.\d+)?(e\+?\d+)?", c) for c in fields[1:3]):
        raise InputError(
            f"{location}: a BED file has a chromosome, a start and an end, separated by tabs or "
            f"spaces; got {list_names(fields, 4)}."
        )
    start, end = float(fields[1]), float(fields[2])
    if start % 1 or end % 1 or end < start:
        raise InputError(
            f"{location}: expected integers with start <= end; got {fields[1]} to {fields[2]}."
        )
    return int(start), int(end)


def select_features(
    entries: Names,
    features: Sequence[Label],
    groups: Mapping[Any, str] | None,
    variants: Variants | None,
) -> Mask:
    """The mask of ``entries``: names, lists, patterns, groups, intervals or files of those."""
    indices: dict[str, list[int]] = {}
    for index, name in enumerate(features):
        indices.setdefault(str(name), []).append(index)
    feature_names = set(indices)
    for name, group in (groups or {}).items():
        if group not in feature_names:
            indices.setdefault(group, []).extend(indices[str(name)])
    genome = variants and Genome(len(variants), variants.chromosome, variants.position)

    def find_columns(entry: str, allow_file: bool = False) -> list[int]:
        if entry in indices:
            return indices[entry]
        if genome and (interval := Interval.parse(entry)):
            return genome.find_interval_columns(interval).tolist()
        if genome and normalise_chromosome(entry) in genome.names:
            return genome.find_chromosome_columns(normalise_chromosome(entry)).tolist()
        if allow_file and os.path.isfile(entry):
            return [
                j
                for line in read_text(entry).splitlines()
                if line.strip()
                for j in find_columns(line.strip())
            ]
        if "," in entry:
            return [
                j for part in entry.split(",") if part.strip() for j in find_columns(part.strip())
            ]
        if matches := [j for name in fnmatch.filter(indices, entry) for j in indices[name]]:
            return matches
        raise InputError(
            f"among names {quote_text(entry)}, which is no feature, group, file or, for genotypes, "
            f"interval such as 2:1000-5000. The features are {list_names(list(indices), 5)}."
        )

    selected = [j for entry in to_list(entries) for j in find_columns(entry, allow_file=True)]
    return np.isin(np.arange(len(features)), selected)
