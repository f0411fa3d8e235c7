"""The cluster variables of ``groups``, which has several columns for multi-way clustering."""

from typing import Any, NamedTuple

import numpy as np

from howsparse._types import Indices
from howsparse.data._arguments import read_columns
from howsparse.storage import Column

_MIN_PRIMARY_CLUSTERS = 8
"""Fewer clusters give too few distinct replicates of a wild cluster bootstrap."""


class Grouping(NamedTuple):
    """One column of ``groups``."""

    name: str
    codes: Indices
    """The cluster of each row, from 0 to ``cluster_count`` − 1."""

    @property
    def cluster_count(self) -> int:
        """The number of distinct clusters."""
        return int(self.codes.max()) + 1


def convert_label_list(labels: Any) -> Any:
    """A list or tuple as a vector of objects, so that a tuple in it stays one label."""
    return np.fromiter(labels, object) if isinstance(labels, list | tuple) else labels


def read_group_columns(groups: Any) -> list[Column]:
    """The columns of a vector of labels, or of a frame, a matrix or a dict of such vectors."""
    if isinstance(groups, dict):
        groups = {name: convert_label_list(labels) for name, labels in groups.items()}
    return read_columns("groups", convert_label_list(groups))


def build_groupings(columns: list[Column]) -> tuple[Grouping, ...]:
    """A grouping for each of ``columns``, by ascending number of clusters."""
    groupings = [
        Grouping("group" if column.label is None else str(column.label), column.to_codes())
        for column in columns
    ]
    return tuple(sorted(groupings, key=lambda grouping: (grouping.cluster_count, grouping.name)))


def select_primary_codes(groupings: tuple[Grouping, ...]) -> Indices | None:
    """The codes of the coarsest grouping that has enough clusters, or else of the finest."""
    usable = [item for item in groupings if item.cluster_count >= _MIN_PRIMARY_CLUSTERS]
    return next((grouping.codes for grouping in [*usable, *groupings[-1:]]), None)
