"""The mapping from the columns that are analysed to the columns and names of the caller's X."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from howsparse._types import Indices, Label
from howsparse.design import Design
from howsparse.storage import factorise_keys


class InputFeatures(NamedTuple):
    """Features as the caller knows them, with one entry for each."""

    variables: Indices
    """The variable that represents each. A duplicate shares that of its original."""
    labels: tuple[Label, ...]
    columns: tuple[int, ...]
    """The index of each in the caller's X: its first column, if it has several."""


@dataclass(frozen=True, eq=False)
class ColumnMap:
    """For each column of a matrix or a design, its input column and its variable.

    An *input column* is a column of the caller's X. Recoding expands a categorical one into several
    columns and drops others. A *variable* is a set of columns that counts as one feature. Selecting
    columns never renumbers the input columns, so a result needs no further mapping.

    Examples
    --------
    >>> columns = ColumnMap.from_labels(["a", "b", "c"]).select_columns(np.array([0, 1, 1, 2]))
    >>> columns.find_columns(np.array([1])), columns.get_variable_labels(np.array([1, 2, 3]))
    (array([1, 2]), ['b', 'c'])
    """

    origins: Indices
    """The input column of each column, in ascending order. From ``n_inputs`` on, they are
    reference levels that were added."""
    variables: Indices
    """The variable of each column, as an index into ``variable_labels``."""
    variable_labels: Sequence[Label]
    input_labels: Sequence[Label] | Mapping[int, Label]
    """The name of each input column, or its index where X has no names. See `compact`."""
    n_inputs: int
    duplicates: Indices = field(default_factory=lambda: np.empty((0, 2), np.intp))
    """Shape (c, 2): an input column dropped as a duplicate, and its original's variable."""

    @classmethod
    def from_labels(
        cls, labels: Sequence[Label], groups: tuple[Indices, Sequence[Label]] | None = None
    ) -> Self:
        """The identity map. ``groups`` holds each column's variable and the variables' labels."""
        origins = np.arange(len(labels))
        variables, variable_labels = groups or (origins, labels)
        return cls(origins, variables, variable_labels, labels, len(labels))

    def __len__(self) -> int:
        return len(self.origins)

    def select_columns(self, columns: Indices) -> Self:
        """The map of the ascending ``columns``. Repeating one expands it into several."""
        return replace(self, origins=self.origins[columns], variables=self.variables[columns])

    def append_variables(self, labels: Sequence[Label]) -> Self:
        """The map with one further column and variable for each of ``labels``."""
        offsets = np.arange(len(labels))
        return replace(
            self,
            origins=np.r_[self.origins, self.n_inputs + offsets],
            variables=np.r_[self.variables, len(self.variable_labels) + offsets],
            variable_labels=[*self.variable_labels, *labels],
        )

    def compact(self) -> Self:
        """The same map with only the labels of its own columns, which is cheap to serialise."""
        codes, variables = np.unique(self.variables, return_inverse=True)
        return replace(
            self,
            variables=variables,
            variable_labels=[self.variable_labels[code] for code in codes.tolist()],
            input_labels={origin: self.input_labels[origin] for origin in self.origins.tolist()},
        )

    def restrict_to_design(self, design: Design) -> Self:
        """The map of a design that was built on these columns, with its variables' numbering."""
        kept = self.variables[design.kept]
        codes = kept[factorise_keys(kept)[1]]
        # A duplicate within a variable that remains is no further feature.
        is_dropped = ~np.isin(self.variables[design.duplicates[:, 0]], codes)
        duplicates, originals = design.duplicates[is_dropped].T
        return replace(
            self,
            origins=self.origins[design.kept],
            variables=design.variables,
            variable_labels=[self.variable_labels[code] for code in codes.tolist()],
            duplicates=np.column_stack(
                [
                    self.origins[duplicates],
                    design.variables[np.searchsorted(design.kept, originals)],
                ]
            ),
        )

    def find_columns(self, input_columns: Indices) -> Indices:
        """The ascending columns that come from ``input_columns``."""
        unique = np.unique(input_columns)
        stops = np.searchsorted(self.origins, unique, "right")
        widths = stops - np.searchsorted(self.origins, unique)
        return np.repeat(stops - np.cumsum(widths), widths) + np.arange(widths.sum())

    def complete_variables(self, columns: Indices) -> Indices:
        """The ascending columns of every variable that has one of ``columns``."""
        if self.n_variables == len(self):
            return np.unique(columns)
        return np.flatnonzero(np.isin(self.variables, self.variables[columns]))

    def count_variables(self, columns: Indices) -> int:
        """The number of variables that have one of ``columns``."""
        return len(np.unique(self.variables[columns]))

    def get_variable_labels(self, columns: Indices) -> list[Label]:
        """The labels of the variables that have one of ``columns``, in the order of their codes."""
        return [self.variable_labels[code] for code in np.unique(self.variables[columns]).tolist()]

    def get_input_labels(self, columns: Indices) -> list[Label]:
        """The label of the input column of each of ``columns``."""
        return [self.input_labels[origin] for origin in self.origins[columns].tolist()]

    def expand_duplicates(self, variables: Indices) -> InputFeatures:
        """Each of a design's ``variables``, followed by the duplicates that it represents."""
        labels, columns = [], []
        for variable in variables.tolist():
            duplicates = self._duplicates_by_variable.get(variable, [])
            labels += [self.variable_labels[variable], *(self.input_labels[j] for j in duplicates)]
            columns += [int(self._first_origins[variable]), *duplicates]
        repeated = np.repeat(variables, self.multiplicities[variables])
        return InputFeatures(repeated, tuple(labels), tuple(columns))

    def list_input_columns(self) -> tuple[Indices, Indices]:
        """The ascending input columns of a design's variables and duplicates, and their codes."""
        columns = np.r_[self._first_origins, self.duplicates[:, 0]]
        order = np.argsort(columns)
        return columns[order], np.r_[np.arange(self.n_variables), self.duplicates[:, 1]][order]

    @cached_property
    def widths(self) -> Indices:
        """The number of columns of each variable."""
        return np.bincount(self.variables, minlength=len(self.variable_labels))

    @cached_property
    def n_variables(self) -> int:
        """The number of variables that have a column."""
        return int(np.count_nonzero(self.widths))

    @cached_property
    def multiplicities(self) -> Indices:
        """For each variable, 1 plus the number of duplicates that it represents."""
        return 1 + np.bincount(self.duplicates[:, 1], minlength=len(self.variable_labels))

    @cached_property
    def _first_origins(self) -> Indices:
        return self.origins[np.unique(self.variables, return_index=True)[1]]

    @cached_property
    def _duplicates_by_variable(self) -> dict[int, list[int]]:
        by_variable: dict[int, list[int]] = {}
        for column, variable in self.duplicates.tolist():
            by_variable.setdefault(variable, []).append(column)
        return by_variable
