"""Selecting the features of each file, and concatenating them."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Floats, Indices, Label
from howsparse.data import Role, check_spellings, group_by_role, holds_unique_labels, rank_dates
from howsparse.files._lookup import check_unique_names
from howsparse.files._notes import ReadingDetail
from howsparse.files._plink import find_pedigree_columns
from howsparse.files._sources import Source
from howsparse.files._stored import concatenate_as_dask
from howsparse.files._table import Table
from howsparse.files._wording import quote_text
from howsparse.genetics import Variants
from howsparse.storage import FrameStore, Matrix

type _Selection = dict[Source, Indices]

_MIN_ID_ROWS = 12
"""Fewer integers may be unique and of one length by chance."""


class Genotypes(Matrix):
    """Features with the positions and sexes that an opened .bed file has as attributes."""

    def __init__(self, matrix: Matrix, variants: Variants, sex: Floats | None) -> None:
        super().__init__(matrix)
        self.chromosome, self.bp_position, self.sex = variants.chromosome, variants.position, sex
        self.allele_1, self.allele_2 = variants.counted, variants.other


def select_file_features(
    source: Source, assigned: Collection[int], requested: Sequence[int] | None, check_codes: bool
) -> Indices:
    """The ``requested`` columns, or else all numbers and categories that are not ``assigned``.

    ``source.schema`` is narrowed to the roles that were applied.
    """
    table, details = source.table, source.details
    is_feature = np.full(len(table.names), requested is None)
    is_feature[list(requested or ())] = True
    is_feature[[*assigned, *(() if table.samples else source.id_columns)]] = False
    schema = {j: role for j, role in source.schema.items() if not table.samples and is_feature[j]}
    if requested is not None:
        schema = {j: _resolve_requested_role(table, j, role) for j, role in schema.items()}
    elif pedigree := [j for j in find_pedigree_columns(table) if is_feature[j]]:
        details.append(ReadingDetail("pedigree", names=tuple(table.names[j] for j in pedigree)))
        is_feature[pedigree], schema = False, {j: schema[j] for j in schema if j not in pedigree}
    source.schema = schema = {j: r for j, r in schema.items() if r not in ("number", "mixed")}
    for role in dict.fromkeys(schema.values()):
        names = tuple(table.names[j] for j in schema if schema[j] == role)
        details.append(ReadingDetail(role, names=names))
    is_feature[list(schema)] = False
    if requested is None and is_feature[0] and not source.keys and _may_hold_ids(table):
        details.append(ReadingDetail("possible id", names=(table.names[0],)))
    table.check_numbers(numeric := np.flatnonzero(is_feature))
    if check_codes:
        table.check_missing_codes(numeric)
    for j in (j for j in schema if schema[j] == "category"):
        check_spellings(table.frame.get_column(j), table.locate_entry, j)
        is_feature[j] = True
    check_unique_names(table, (columns := np.flatnonzero(is_feature)).tolist())
    details.insert(0, ReadingDetail("features", len(columns)))
    return columns


def concatenate_features(files: _Selection, as_chunks: bool, plink_codes: bool) -> Matrix:
    """One matrix of the selected columns of each file, on the rows of the first."""
    first, used = next(iter(files)), {s: columns for s, columns in files.items() if len(columns)}
    if not used:
        raise InputError(f"No column of numbers is left as a feature. Read {first.build_note()}")
    parts = [_build_matrix(source, columns) for source, columns in used.items()]
    if as_chunks:
        parts = [concatenate_as_dask(parts, [source.table for source in used])]
    ids = [[key.values[i] for i in first.rows.tolist()] for key in first.keys if not key.is_index]
    # Without IDs the rows are named by their lines, which messages then give.
    lines = None if first.table.is_matrix else map(first.table.locate_row, first.rows.tolist())
    matrix = Matrix(
        *parts,
        feature_names=_collect_feature_names(used),
        row_names=next((list(map(str, x)) for x in ids if isinstance(x[0], str)), lines),
        row_ids=zip(*ids, strict=True) if ids else None,
    )
    roles = [(s, j, role) for s in files for j, role in s.schema.items() if role != "category"]
    dates = [(source, j) for source, j, role in roles if role == "date"]
    matrix.row_dates = [rank_dates(source.table.read_column(j))[source.rows] for source, j in dates]
    matrix.notes = group_by_role((r, s.table.names[j]) for s, j, r in roles if j not in s.row_names)
    store = matrix.views[0].store
    store.holds_genotypes = any(source.table.variants for source in used)
    store.plink_codes = plink_codes and store.holds_genotypes
    return matrix


def _resolve_requested_role(table: Table, index: int, role: Role) -> Role:
    """A column that is named as a feature holds numbers, or categories if its text repeats."""
    column = table.read_column(index)
    if not column.categorical or role == "mixed":
        return "number"
    if role == "constant" or holds_unique_labels(column):
        raise InputError(
            f"features= names {quote_text(table.names[index])} of {table.source}, whose text is "
            "no category: its values do not repeat, or are all one. Leave it out."
        )
    return "category"


def _may_hold_ids(table: Table) -> bool:
    """Whether the first column looks like IDs. So can prices, so the caller must decide."""
    if table.is_matrix or table.n_rows < _MIN_ID_ROWS or not np.all(table.values[:, 0] >= 1000):
        return False
    digit_counts = set(np.floor(np.log10(table.values[:, 0])))
    return len(digit_counts) == 1 and holds_unique_labels(table.read_column(0))


def _build_matrix(source: Source, columns: Indices) -> Matrix:
    table, rows, values = source.table, source.rows, source.table.values
    if categories := sorted(j for j, role in source.schema.items() if role == "category"):
        # Declared, so that their role is not inferred a second time.
        typed = [replace(table.frame.get_column(j), declared=True) for j in categories]
        names = [table.names[j] for j in categories]
        frame = FrameStore(values[:, categories], names, dict(enumerate(typed)))
        indices = columns.copy()
        indices[np.isin(columns, categories)] = len(table.names) + np.arange(len(categories))
        return Matrix(values, frame, rows=rows, columns=indices)
    if not table.is_matrix and columns[-1] - columns[0] == len(columns) - 1:
        # A slice is a view, which saves a copy on every pass.
        return Matrix(values[:, columns[0] : columns[-1] + 1], rows=rows)
    return Matrix(values, rows=rows, columns=None if len(columns) == len(table.names) else columns)


def _collect_feature_names(files: _Selection) -> list[Label]:
    source_by_name, start = dict[Label, str](), 0
    for table, columns in ((source.table, columns.tolist()) for source, columns in files.items()):
        names = [table.names[j] or f"column {j + 1}" if table.named else start + j for j in columns]
        start += len(table.names)
        for name in filter(source_by_name.__contains__, names):
            raise InputError(
                f"The feature {quote_text(str(name))} is in both {source_by_name[name]} and "
                f"{table.source}. Several files must hold different features of the same samples."
            )
        source_by_name |= dict.fromkeys(names, table.source)
    return list(source_by_name)
