"""The keyword ``feature_groups``: the columns that count as one feature."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices, Label
from howsparse._wording import abridge_items
from howsparse.data._arguments import read_column
from howsparse.data._groupings import convert_label_list
from howsparse.storage import factorise_keys


def group_features(feature_groups: Any, names: Sequence[Label]) -> tuple[Indices, Sequence[Label]]:
    """The code of each column's variable, and the variables' labels.

    A column without a label is a variable of its own, under its own name.
    """
    if feature_groups is None:
        return np.arange(len(names)), names
    if hasattr(feature_groups, "iloc") and feature_groups.ndim == 1:
        index = feature_groups.index.tolist()
        if index != list(range(len(names))) or set(index) <= set(names):
            if len(set(index)) < len(index):
                raise InputError("feature_groups lists a column twice. Each has one group.")
            feature_groups = feature_groups.to_dict()
    if isinstance(feature_groups, Mapping):
        feature_groups = _list_group_labels(feature_groups, names)
    column = read_column("feature_groups", convert_label_list(feature_groups))
    if len(column.values) != len(names):
        raise InputError(
            f"feature_groups must have a label for each of the {len(names):,} columns of X; got "
            f"{len(column.values):,}. To label only some, pass a dict from column name to label."
        )
    ungrouped = {names[j] for j in np.flatnonzero(column.missing).tolist()}
    for label in ungrouped.intersection(column.values[~column.missing].tolist()):
        if isinstance(label, str):
            raise InputError(
                f"feature_groups has the label {label!r}, which also names a column in no group. "
                "Give that column the label too, or choose another."
            )
    codes = column.to_codes()
    keys = np.where(column.missing, -1 - np.arange(len(codes)), codes)
    codes, first_columns = factorise_keys(keys)
    group_labels = column.values[first_columns].tolist()
    return codes, [
        names[first] if column.missing[first] else label
        for first, label in zip(first_columns.tolist(), group_labels, strict=True)
    ]


def _list_group_labels(groups: Mapping[Label, Any], names: Sequence[Label]) -> list[Any]:
    if any(isinstance(label, list | set | np.ndarray) for label in groups.values()):
        raise InputError(
            "feature_groups must map each column's name to its group, not a group to its columns."
        )
    known = set(names)
    if unknown := [name for name in groups if name not in known]:
        raise InputError(
            f"feature_groups names what is no column of X: {abridge_items(unknown, 5, repr)}."
        )
    return [groups.get(name) for name in names]
