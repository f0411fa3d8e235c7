"""Resolution of labels, indices, slices and masks into columns."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from numbers import Integral
from typing import Any, cast

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices, Label
from howsparse._wording import abridge_items
from howsparse.data._features import Features


class ColumnSelector:
    """Resolves sets of features, with one index of their labels for all."""

    def __init__(self, features: Features) -> None:
        self._columns = columns = features.columns
        self._names = cast("Sequence[Label]", columns.input_labels)

    def find_columns(self, selection: Any, argument: str) -> Indices:
        """The ascending recoded columns for labels, indices, a slice or a mask."""
        return self.find_recoded_columns(self.find_input_columns(selection, argument), argument)

    def has_label(self, label: Label) -> bool:
        """Whether a feature or a group has this name."""
        return label in self._columns_by_label

    def find_recoded_columns(self, input_columns: Indices, argument: str) -> Indices:
        """The ascending recoded columns that come from ``input_columns``."""
        columns = self._columns.find_columns(input_columns)
        if not len(columns):
            raise InputError(f"{argument} holds no feature.")
        codes, counts = np.unique(self._columns.variables[columns], return_counts=True)
        for code in codes[counts < self._columns.widths[codes]][:1].tolist():
            raise InputError(
                f"{argument} holds only some columns of the feature group "
                f"{self._columns.variable_labels[code]!r}. A group counts once, so name it whole."
            )
        return columns

    def find_input_columns(self, selection: Any, argument: str) -> Indices:
        """The input columns for labels, indices, a slice or a mask."""
        n_columns = len(self._names)
        if isinstance(selection, slice):
            if not all(
                isinstance(end, Integral | None) for end in (selection.start, selection.stop)
            ):
                raise InputError(
                    f"A slice for {argument} must be one of positions; got {selection}."
                )
            return np.arange(*selection.indices(n_columns))
        if isinstance(selection, Mapping):
            raise InputError(f"{argument} must be one set of features; got a mapping.")
        is_scalar = isinstance(selection, str) or not isinstance(selection, Iterable)
        items = (
            [selection]
            if is_scalar
            else selection.tolist()
            if hasattr(selection, "tolist")
            else [*selection]
        )
        kinds = set(map(type, items))
        if kinds and kinds <= {bool, np.bool_}:
            if len(items) != n_columns:
                raise InputError(
                    f"A mask for {argument} needs an entry for each of the {n_columns:,} columns "
                    f"of X; got {len(items):,}."
                )
            # A pandas mask may list the columns in another order.
            if not (hasattr(selection, "iloc") and set(selection.index) == set(self._names)):
                return np.flatnonzero(items)
            return self._find_labels(list(selection.index[np.array(items)]), argument)
        if not all(issubclass(kind, Integral) for kind in kinds):
            return self._find_labels(items, argument)
        if len(items) == n_columns > 2 and set(items) <= {0, 1}:
            raise InputError(f"{argument} holds only 0 and 1. Pass a mask as True and False.")
        if self._has_integer_labels and not isinstance(selection, range):
            return self._find_labels(items, argument)
        positions = np.array(items, np.intp)
        for position in positions[(positions < 0) | (positions >= n_columns)][:1]:
            raise InputError(
                f"{argument} must hold positions from 0 to {n_columns - 1:,}; got {position}."
            )
        return positions

    def _find_labels(self, labels: list[Any], argument: str) -> Indices:
        try:
            unknown = [label for label in labels if label not in self._columns_by_label]
        except TypeError:
            raise InputError(f"{argument} must be one flat list of features.") from None
        if unknown:
            raise InputError(
                f"{argument} names what is no feature of X: {abridge_items(unknown, 5, repr)}. Its "
                f"columns are {abridge_items(self._names, 3, repr)}."
            )
        return np.array([j for label in labels for j in self._columns_by_label[label]], np.intp)

    @cached_property
    def _has_integer_labels(self) -> bool:
        """Integers are then labels, as in pandas. A range always holds indices."""
        names = self._names
        return not isinstance(names, range) and all(isinstance(name, Integral) for name in names)

    @cached_property
    def _columns_by_label(self) -> dict[Label, list[int]]:
        """The input columns of each label. A column's name takes precedence over a group's."""
        column_map = self._columns
        columns: defaultdict[Label, list[int]] = defaultdict(list)
        groups: defaultdict[Label, list[int]] = defaultdict(list)
        for index, name in enumerate(self._names):
            columns[name].append(index)
        if column_map.variable_labels != self._names:
            for origin, code in zip(column_map.origins, column_map.variables, strict=True):
                groups[column_map.variable_labels[code]].append(int(origin))
        return {**groups, **columns}
