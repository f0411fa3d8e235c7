"""The file that says which features count once together."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from howsparse._errors import InputError
from howsparse._types import Label
from howsparse.data import MISSING_LABELS
from howsparse.files._bytes import Location
from howsparse.files._format import Format
from howsparse.files._notes import FileNote, ReadingDetail
from howsparse.files._open import open_table
from howsparse.files._table import Table
from howsparse.files._wording import list_names, quote_text


def read_feature_groups(
    path: Location, features: Sequence[Label], options: Format
) -> tuple[dict[Label, str], FileNote]:
    """The group of each feature in a table of two columns. A header names no feature."""
    table = open_table(path, replace(options.reset_layout(), header_row=0))
    known = {str(name): name for name in features}
    names, labels = order_group_columns(table, known, "feature_groups=", "group")
    groups: dict[Label, str] = {}
    for row, (name, label) in enumerate(zip(names, labels, strict=True)):
        is_grouped = name in known and label.lower() not in MISSING_LABELS
        if is_grouped and groups.setdefault(known[name], label) != label:
            raise InputError(
                f"{table.source}, {table.locate_row(row)}: {quote_text(name)} is in the groups "
                f"{list_names([groups[known[name]], label])}. A feature can be in only one."
            )
    if not groups:
        raise InputError(f"{table.source} names no feature; it has {list_names(names, 3)}.")
    details = [ReadingDetail("features", len(groups))]
    details.append(ReadingDetail("groups", len(set(groups.values()))))
    if unknown := tuple(name for name in names[1:] if name not in known):
        details.append(ReadingDetail("unknown features", names=unknown))
    return groups, FileNote(table.source, tuple(details))


def order_group_columns(
    table: Table, features: Collection[str], parameter: str, noun: str
) -> list[list[str]]:
    """The two columns of a table. Files of gene sets have the group first."""
    if len(table.names) != 2:
        found = f"{len(table.names):,} in {table.source}"
        raise InputError(f"{parameter} takes two columns, a feature and its {noun}; got {found}.")
    return sorted(map(table.read_labels, (0, 1)), key=lambda x: -len(set(features) & set(x)))
