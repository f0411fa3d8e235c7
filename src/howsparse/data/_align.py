"""Matching the rows of arguments or of files by their labels."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Indices, Label
from howsparse._wording import abridge_items
from howsparse.storage import Column, Matrix

_ADVICE = (
    "Give every argument the same labels, or, if their rows are already in one order, pass them "
    "without labels (with .to_numpy()) to pair them by position."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class RowLabels:
    """The labels of the rows of an argument or a file. An empty string matches nothing."""

    source: str
    values: Sequence[Hashable]
    name: str = "the row labels"
    is_index: bool = False
    """Whether they are integers that may be the row numbers of a larger table."""
    counts_rows: bool = False
    """Whether they are row numbers that each table may have been given independently."""
    locate_row: Callable[[int], str] = "row {}".format


@dataclass(frozen=True)
class JoinedRows(Record):
    """Rows were joined by label, and ``unmatched_count`` labels were not in every argument."""

    unmatched_count: int


@dataclass(frozen=True, eq=False)
class Alignment:
    """Rows of X, and the other columns on those rows."""

    rows: Indices
    columns: list[Column]
    notes: tuple[Record, ...] = ()


def align_labels(labels: RowLabels, other: RowLabels, advice: str) -> Indices:
    """For each of ``labels`` its row in ``other``, or -1. Errors end with ``advice``."""
    shared = set(labels.values).intersection(other.values) - {""}
    problem = None if shared else "no label occurs in every argument or file"
    for numbers, selection in ((labels, other), (other, labels)):
        # Joining 1..n to 0..n-1 would pair each row with the next.
        is_subset = len(shared) == len(set(selection.values) - {""})
        is_selection = selection.is_index or len(shared) == len(numbers.values)
        if numbers.counts_rows and not (is_subset and is_selection):
            problem = f"the index of {numbers.source} only counts its rows"
    if problem:
        first, second = (f"{s.name} ({abridge_items(s.values, 3, repr)})" for s in (labels, other))
        raise InputError(
            f"The rows of {labels.source} and {other.source} cannot be matched: {problem}. The "
            f"first has {first}, the second {second}. {advice}"
        )
    for side in (other, labels):
        for label in (x for x, count in Counter(side.values).items() if count > 1 and x in shared):
            rows = [side.locate_row(row) for row, x in enumerate(side.values) if x == label]
            raise InputError(
                f"{side.source} repeats the label {label!r}, at {rows[0]} and {rows[1]}, so it "
                f"cannot be joined by {side.name}. Make the labels unique. {advice}"
            )
    row_by_label = {label: row for row, label in enumerate(other.values) if label != ""}
    return np.array([row_by_label.get(label, -1) for label in labels.values], np.intp)


def align_rows(matrix: Matrix, columns: list[Column]) -> Alignment:
    """Pair rows by position if their labels agree, and otherwise join them by label."""
    # The columns of one frame share their labels, which are then compared only once.
    runs = [list(run) for _, run in groupby(columns, lambda column: column.row_names)]
    named = [("X", matrix.row_names), *((run[0].argument, run[0].row_names) for run in runs)]
    labelled = [(argument, names) for argument, names in named if names is not None]
    differing = [item for item in labelled[1:] if not _are_labels_equal(labelled[0][1], item[1])]
    if not differing:
        for column in columns:
            _check_length(matrix, column)
        return Alignment(np.arange(matrix.shape[0]), columns)

    argument, names = differing[0]
    is_text = isinstance(next(iter(names), None), str)
    if is_text and set(names) <= set(matrix.feature_names) - set(labelled[0][1]):
        raise InputError(
            f"The row labels of {argument} name the columns of X, so X looks transposed: pass X.T."
        )
    for unlabelled in (argument for argument, names in named if names is None):
        raise InputError(
            f"{labelled[0][0]} and {argument} have different row labels, and {unlabelled} has "
            f"none, so its order is unknown. {_ADVICE}"
        )
    first, *others = every = [_build_row_labels(*item) for item in labelled]
    matches = np.array([align_labels(first, other, _ADVICE) for other in others])
    rows = np.flatnonzero((matches >= 0).all(axis=0))
    if len(rows) == 0:
        raise InputError(f"No row label occurs in every argument. {_ADVICE}")
    selections = zip(runs, matches[:, rows], strict=True)
    joined = [column.select_rows(selected) for run, selected in selections for column in run]
    label_count = len(set().union(*(labels.values for labels in every)))
    return Alignment(rows, joined, (JoinedRows(label_count - len(rows)),))


def _build_row_labels(argument: str, names: Sequence[Label]) -> RowLabels:
    # IDs are text in a PLINK file, and often integers in pandas.
    return RowLabels(
        source=argument,
        values=[str(name) if isinstance(name, int) else name for name in names],
        is_index=all(isinstance(name, int | float) for name in names),
        counts_rows=isinstance(names, range),
    )


def _are_labels_equal(first: Sequence[Label], second: Sequence[Label]) -> bool:
    # Two default indexes identify nothing, so unequal lengths are an error of shape.
    if isinstance(first, range) and isinstance(second, range):
        return True
    return first == second or list(map(str, first)) == list(map(str, second))


def _check_length(matrix: Matrix, column: Column) -> None:
    row_count = len(column.values)
    if row_count == matrix.shape[0]:
        return
    if column.argument == "kinship":
        raise InputError(
            f"X has {matrix.shape[0]:,} rows but kinship has {row_count:,}. To pick the samples "
            "from a larger matrix, label the rows of every argument."
        )
    hint = " X looks transposed: pass X.T." if row_count == matrix.shape[1] else ""
    if column.categorical and row_count < matrix.shape[0] / 2 and column.argument == "covariates":
        hint = " If these are names of columns, pass the columns themselves: table[names]."
    raise InputError(
        f"X has shape {matrix.shape} but {column.title} has shape ({row_count},). Both need one "
        f"row for each sample.{hint}"
    )
