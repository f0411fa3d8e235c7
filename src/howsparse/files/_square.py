"""Square matrices with a name for each row: correlations and kinship."""

import re
from collections.abc import Collection

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Floats
from howsparse._wording import format_count
from howsparse.files._table import Table
from howsparse.storage import Matrix


def read_square(
    table: Table, content: str, known: Collection[str] = ()
) -> tuple[Floats, list[str] | None]:
    """The matrix and its names. Of names that differ, those among ``known`` are taken."""
    n_rows, n_columns = table.values.shape
    if n_columns not in (n_rows, n_rows + 1):
        raise InputError(
            f"{table.source} must hold a square matrix of {content}, but has "
            f"{format_count(n_rows, 'row')} and {format_count(n_columns, 'column')}."
        )
    columns = np.arange(n_columns - n_rows, n_columns)
    table.check_numbers(columns)
    matrix = np.asarray(Matrix(table.values, columns=columns), float)
    header = [table.names[j] for j in columns] if table.named else []
    rows = table.read_labels(0) if n_columns > n_rows else []
    if (
        rows
        and rows != header
        and sorted(map(convert_to_r_name, rows)) == sorted(map(convert_to_r_name, header))
    ):
        index = {convert_to_r_name(name): j for j, name in enumerate(header)}
        if len(index) == n_rows:
            matrix, header = matrix[:, [index[convert_to_r_name(name)] for name in rows]], rows
    expected = set(known)
    sides = [names for names in (rows, header) if names and not _are_default_names(names, expected)]
    return matrix, max(sides, key=lambda names: len(expected & set(names)), default=None)


def convert_to_r_name(name: str) -> str:
    """A name as it is after R has read it from a header: 1:500 becomes X1.500."""
    return re.sub(r"^(?![A-Za-z.])", "X", re.sub(r"[^\w.]", ".", name))


def _are_default_names(names: list[str], known: set[str]) -> bool:
    """pandas and R number the rows and columns of a matrix that has no names."""
    return set(names) != known and any(
        names == [f"{prefix}{j + start}" for j in range(len(names))]
        for prefix, start in (("", 0), ("", 1), ("V", 1))
    )
