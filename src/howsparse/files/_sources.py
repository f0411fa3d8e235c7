"""The files of one analysis, with their rows matched."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices
from howsparse.files import _identifiers
from howsparse.files._format import Format
from howsparse.files._identifiers import choose_keys, find_spare_keys, match_rows
from howsparse.files._lookup import Names, find_column, find_columns
from howsparse.files._notes import FileNote, ReadingDetail
from howsparse.files._open import Location, open_table
from howsparse.files._plink import assign_plink_names, is_plink
from howsparse.files._table import Table
from howsparse.files._transpose import transpose_table


class Source:
    """One file of an analysis. ``schema``, ``row_names`` and ``keys`` refer to ``tables[0]``."""

    def __init__(self, table: Table, target_names: Sequence[str] = ()) -> None:
        self.table, self.tables = table, [t for t in (table.samples, table) if t]
        self.rows: Indices = np.arange(table.n_rows)
        """For each sample its row in this file, or -1."""
        self.schema = _identifiers.infer_table_schema(self.tables[0], target_names)
        self.row_names = _identifiers.find_row_names(self.tables[0], self.schema)
        self.keys = _identifiers.find_keys(self.tables[0], self.row_names)
        self.id_columns: list[int] = []
        """The columns that the caller named as IDs."""
        self.details: list[ReadingDetail] = []
        self._targets = [j for name in target_names for j in find_column(self.tables[0], name)]

    @property
    def sample_ids(self) -> set[str]:
        keys = [key for key in self.keys if not key.counts_rows]
        return {label for key in keys for label in key.values if isinstance(label, str)}

    def join_to(self, first: Source, *, by_position: bool) -> None:
        """Set ``rows`` to the match of each row of the first file."""
        keys = None if by_position else choose_keys(first.list_keys(), self.list_keys())
        self.rows = match_rows(first.table, self.table, keys)
        key_name = keys[1].name if keys else ""
        self.details.append(ReadingDetail("joined" if keys else "positional", value=key_name))
        if unmatched_count := self.table.n_rows - int(np.count_nonzero(self.rows >= 0)):
            self.details.append(ReadingDetail("unmatched", unmatched_count))
        for side, key in zip((first, self), keys or (), strict=False):
            if key.spare_column is not None:
                side.schema[key.spare_column] = "id"
                side.row_names.append(key.spare_column)
                side.keys.append(replace(key, spare_column=None, is_index=key.counts_rows))

    def list_keys(self) -> list[_identifiers.Key]:
        """The named key, or else the recognised keys and the columns that could be keys."""
        excluded = self.row_names + self._targets
        return self.keys + ([] if self.id_columns else find_spare_keys(self.tables[0], excluded))

    def build_note(self) -> FileNote:
        """What was read from this file."""
        details = (ReadingDetail("rows", self.table.n_rows), *self.details, *self.table.notes)
        return FileNote(self.table.source, details)


def open_sources(
    paths: Sequence[Location],
    other_paths: dict[Location, str],
    ids: Names,
    targets: list[str],
    by_position: bool,
    options: Format,
) -> list[Source]:
    """The files of features and then the others, each matched to the rows of the first.

    ``other_paths`` maps each other file to the stem of PLINK's names for its columns.
    """
    if not paths:
        raise InputError("No data file was given.")
    targets = [part for name in targets for part in {name, *name.split(",")}]
    read = partial(open_table, expected_names=targets)
    others = [read(path, options.reset_layout()) for path in other_paths]
    labelled = others[:1] if options.transpose else []
    known = [table.read_labels(j) for table in labelled for j in _identifiers.find_row_names(table)]
    sources = [Source(read(p, options, genotypes=True, sample_ids=known), targets) for p in paths]
    for (path, stem), table in zip(other_paths.items(), others, strict=True):
        if _has_samples_in_columns(table, sources[0]):
            # Read again, since a row that looked like codes or totals is now a variable.
            layout = replace(options.reset_layout(), transpose=True)
            table = transpose_table(table) if str(path) == "-" else open_table(path, layout)
        table = assign_plink_names(table, stem) if is_plink(sources[0].table) else table
        sources.append(Source(table, targets))

    names = {ref.name: None for ref in find_columns([s.tables[0] for s in sources], ids, "ids")}
    for source in sources:
        source.id_columns = [j for name in names for j in find_column(source.tables[0], name)[:1]]
        if source.id_columns:
            source.keys = [_identifiers.build_key(source.tables[0], *source.id_columns, is_id=True)]
    for source in sources[1:]:
        source.join_to(sources[0], by_position=by_position)
    is_complete = np.all([source.rows >= 0 for source in sources[: len(paths)]], axis=0)
    if not is_complete.any():
        raise InputError("No sample is in all the files of features.")
    if not is_complete.all():
        sources[0].details.append(ReadingDetail("incomplete", int(np.sum(~is_complete))))
    for source in sources:
        source.rows = source.rows[is_complete]
    return sources


def _has_samples_in_columns(table: Table, first: Source) -> bool:
    ids = first.sample_ids if table.named and not table.is_matrix else set()
    count = len(ids.intersection(table.names))
    is_plausible = count > 2 and 2 * count > min(len(table.names), first.table.n_rows, 10)
    return is_plausible and count > len(ids.intersection(table.read_labels(0)))
