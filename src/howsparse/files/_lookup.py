"""From the names that a user types to columns."""

from collections import Counter
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import NamedTuple

from howsparse._errors import InputError
from howsparse.data import normalise_text
from howsparse.files._notes import ReadingDetail
from howsparse.files._table import Table
from howsparse.files._wording import list_names, quote_text

Names = str | int | Sequence[str | int] | None


class ColumnRef(NamedTuple):
    """A column of a table."""

    table: Table
    column: int

    @property
    def name(self) -> str:
        return self.table.names[self.column]


def to_list(names: Names) -> list[str]:
    """One name or several."""
    if names is None:
        return []
    return [str(names)] if isinstance(names, str | int) else [str(name) for name in names]


def find_column(table: Table, name: str) -> list[int]:
    """The column of this name, in any letter case if none has it exactly."""
    name = normalise_text(name)
    if name in table.names:
        return [j for j, other in enumerate(table.names) if other == name]
    folded = name.casefold()
    return [j for j, other in enumerate(table.names) if other.casefold() == folded]


def find_columns(tables: Sequence[Table], names: Names, parameter: str) -> list[ColumnRef]:
    """The columns that names, comma-separated lists or patterns such as "PC*" stand for."""
    found = [ref for name in to_list(names) for ref in _resolve_name(tables, name, parameter)]
    return list(dict.fromkeys(found))


def _resolve_name(tables: Sequence[Table], name: str, parameter: str) -> list[ColumnRef]:
    # A repeated name, or the ID of a variant that is listed twice, stands for all its columns.
    for table in tables if parameter == "drop" else ():
        ids = table.names if table.variants is None else table.variants.ids
        if len(refs := [ColumnRef(table, j) for j, other in enumerate(ids) if other == name]) > 1:
            return refs
    for table in [table for table in tables if normalise_text(name) in table.names] or tables:
        if len(columns := find_column(table, name)) > 1:
            raise _build_duplicate_error(table, columns)
        if columns:
            return [ColumnRef(table, columns[0])]
    if "," in name:
        return find_columns(tables, [part for part in name.split(",") if part.strip()], parameter)
    refs = [ColumnRef(t, j) for t in tables for j, x in enumerate(t.names) if fnmatchcase(x, name)]
    if not refs:
        raise InputError(f"{parameter}= names {quote_text(name)}, {_explain_absence(tables, name)}")
    # "PC*" means the components in the covariate file, and not also the gene PCNA.
    return [ref for ref in refs if ref.table is refs[0].table or parameter in ("drop", "features")]


def _explain_absence(tables: Sequence[Table], name: str) -> str:
    sources = " or ".join(list(dict.fromkeys(table.source for table in tables))[:3])
    message = f"which is no column of {sources}."
    names = [other for table in tables for other in table.names if other]
    if any(not table.is_matrix and name in table.read_labels(0) for table in tables):
        return f"{message} A row has that name: pass transpose=True if the features are in rows."
    if not any(table.named for table in tables):
        return f"{message} No header was found, so the columns are numbered from 0."
    close = get_close_matches(name, names[:20_000], 3, 0.7)
    known = f"Similar names are {list_names(close)}." if close else f"It has {list_names(names)}."
    notes = [note for table in tables for note in table.notes if isinstance(note, ReadingDetail)]
    hints = [f"Its {note}." for note in notes if note.kind == "encoding"]
    return " ".join([message, known, *hints[:1]])


def check_unique_names(table: Table, columns: Sequence[int]) -> None:
    """Raise for a name that two of these columns share."""
    for name, count in Counter(table.names[j] for j in columns).items():
        if count > 1 and name:
            raise _build_duplicate_error(table, [j for j in columns if table.names[j] == name])


def _build_duplicate_error(table: Table, columns: Sequence[int]) -> InputError:
    first, second = (j + 1 for j in columns[:2])
    names = " and ".join(dict.fromkeys(quote_text(table.names[j]) for j in columns[:2]))
    unit = "rows" if table.is_transposed else "columns"
    return InputError(
        f"{table.source}: {unit} {first} and {second} repeat one name, {names}. Rename one, or "
        "leave both out with drop=."
    )
