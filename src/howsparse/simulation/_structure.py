"""The validated options for dependence between rows."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from howsparse._checks import check_count
from howsparse._errors import InputError
from howsparse.data import Problem
from howsparse.simulation._dependence import Panel, RowDependence


@dataclass(frozen=True, eq=False)
class RowStructure:
    """How the rows of a simulation depend on each other."""

    noise: RowDependence
    features: RowDependence
    """The dependence of a simulated X."""
    group_size: int | None
    groups: Any
    """Labels for the rows of the caller's X."""
    time: Any
    """Times for the rows of the caller's X."""

    @property
    def is_serial(self) -> bool:
        """Whether the order of the rows matters."""
        return bool(self.noise.autocorrelation or self.features.autocorrelation)

    @property
    def is_grouped(self) -> bool:
        """Whether the rows are grouped, with or without correlation."""
        return self.group_size is not None or self.groups is not None

    def __bool__(self) -> bool:
        return self.is_serial or self.is_grouped

    def add_row_options(self, data_options: Mapping[str, Any], n_rows: int) -> dict[str, Any]:
        """Return ``data_options`` with the groups and times, which `prepare_problem` aligns."""
        groups = self.groups if self.group_size is None else np.arange(n_rows) // self.group_size
        given = {"groups": groups, "time": self.time}
        return {**data_options, **{key: value for key, value in given.items() if value is not None}}

    def build_panel(self, problem: Problem) -> Panel:
        """Return the panel of a problem that was prepared with `add_row_options`."""
        times = (problem.time, problem.index_time, np.arange(problem.design.n_samples))
        return Panel(problem.groups, next(time for time in times if time is not None))

    def get_test_keywords(self, panel: Panel) -> dict[str, Any]:
        """Return the keywords that declare the structure to a test."""
        keywords = {"groups": panel.groups, "time": panel.time if self.is_serial else None}
        return {name: value for name, value in keywords.items() if value is not None}


def build_row_structure(
    *,
    has_given_X: bool,
    autocorrelation: float = 0.0,
    group_correlation: float = 0.0,
    group_size: int | None = None,
    groups: Any = None,
    time: Any = None,
    feature_autocorrelation: float | None = None,
    feature_group_correlation: float | None = None,
) -> RowStructure:
    """Validate the dependence options that ``simulate`` documents."""
    noise = RowDependence.from_keywords(autocorrelation, group_correlation)
    if has_given_X and not (feature_autocorrelation is feature_group_correlation is None):
        raise InputError(
            "feature_autocorrelation and feature_group_correlation shape a simulated design. "
            "Your own X keeps the dependence that it has, so leave them out."
        )
    features = RowDependence.from_keywords(
        autocorrelation if feature_autocorrelation is None else feature_autocorrelation,
        group_correlation if feature_group_correlation is None else feature_group_correlation,
        "feature_",
    )
    if not has_given_X and not (groups is time is None):
        raise InputError(
            "groups and time belong to given rows, so they need your own X. A simulated design "
            "takes group_size, and has its rows in the order of time."
        )
    if time is not None and not noise.autocorrelation:
        raise InputError("time orders serial noise, so it needs an autocorrelation.")
    if group_size is not None:
        group_size = check_count("group_size", group_size, 1)
        if groups is not None:
            raise InputError("Give group_size or groups, not both.")
    structure = RowStructure(noise, features, group_size, groups, time)
    if (noise.group_correlation or features.group_correlation) and not structure.is_grouped:
        raise InputError(
            "A group_correlation needs groups: give group_size, or groups for your own X."
        )
    return structure
