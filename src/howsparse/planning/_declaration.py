"""The groups and times that the simulated noise and the test share."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse.planning._notes import GroupedNoise, SerialNoise
from howsparse.simulation import Panel, RowStructure

STRUCTURE_OPTIONS = ("groups", "time")


def inherit_test_structure(
    options: Mapping[str, Any], data_options: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the simulation's options, with dependent noise using the test's groups and time."""
    given = {name for name, value in options.items() if value is not None}
    if "group_size" in given:
        given.add("groups")
    inherits = {
        "groups": options.get("autocorrelation") or options.get("group_correlation"),
        "time": options.get("autocorrelation"),
    }
    inherited = dict(options)
    for name in STRUCTURE_OPTIONS:
        if data_options.get(name) is None:
            continue
        if name in given:
            raise InputError(
                f"The test is given {name} already, and dependent noise follows the test's. "
                "Leave out the simulation's."
            )
        if inherits[name]:
            inherited[name] = data_options[name]
    return inherited


@dataclass(frozen=True, eq=False)
class Declaration:
    """A row structure, and whether it is declared to the test."""

    structure: RowStructure
    declare: bool
    data_options: Mapping[str, Any]

    def __post_init__(self) -> None:
        structure = self.structure
        if self.declare and not structure:
            raise InputError(
                "declare has nothing to tell the test. Give an autocorrelation, or groups."
            )
        if structure and not (self.declare or structure.noise or structure.features):
            raise InputError(
                "The simulated groups change nothing without a group_correlation. To give groups "
                "to the test alone, pass test_options={'groups': ...} or declare them."
            )

    def get_added_keywords(self, panel: Panel) -> dict[str, Any]:
        """Return the keywords that are passed to the test in addition to ``test_options``."""
        declared = self.structure.get_test_keywords(panel) if self.declare else {}
        return {name: value for name, value in declared.items() if not self.is_given(name)}

    def is_given(self, name: str) -> bool:
        """Whether ``test_options`` contains ``name``."""
        return self.data_options.get(name) is not None

    @property
    def notes(self) -> tuple[Record, ...]:
        """The simulated dependence, and whether each part was declared."""
        noise = self.structure.noise
        notes: list[Record] = []
        if self.structure.is_serial:
            notes.append(SerialNoise(noise.autocorrelation, self.declare or self.is_given("time")))
        if self.structure.is_grouped:
            is_declared = self.declare or self.is_given("groups")
            notes.append(GroupedNoise(noise.group_correlation, is_declared))
        return tuple(notes)
