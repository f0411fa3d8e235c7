"""Simulated responses on a design that is prepared once."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from howsparse._errors import InfeasibleError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Mask
from howsparse.data import Layout, Outcome, Problem, read_response
from howsparse.planning._declaration import STRUCTURE_OPTIONS, Declaration, inherit_test_structure
from howsparse.planning._response import list_response_notes
from howsparse.planning._trials import Trials
from howsparse.simulation import (
    Panel,
    ResponseModel,
    RowDependence,
    build_row_structure,
    sample_noise,
)
from howsparse.storage import Matrix

MAX_READ_COLUMNS = 256
"""Up to this many columns are read in float64. More are combined in one float32 pass over X."""


@dataclass(frozen=True, eq=False)
class FixedDesign:
    """The caller's problem, and the dependence of the noise to simulate on it."""

    problem: Problem
    panel: Panel
    dependence: RowDependence
    notes: tuple[Record, ...]
    rows: Indices
    """The caller's rows that the problem uses."""
    response: ResponseModel | None = None
    """The model of the simulated y. None means linear."""

    def replace_response(self, response: ResponseModel | None) -> Self:
        """Return the same design with another model of the simulated y."""
        return replace(self, response=response, notes=(*list_response_notes(response), *self.notes))

    def sample_errors(self, noise_law: str, rng: Generator) -> Floats:
        """Sample errors of average variance 1."""
        return sample_noise(
            noise_law, self.panel, self.dependence, lambda: self.problem.design, rng
        )

    def simulate_problem(
        self, sigma: float, columns: Indices, sizes: Floats, noise_law: str, rng: Generator
    ) -> Callable[[], Problem]:
        """Sample a y with effects of ``sizes`` standard errors, and return its problem's builder.

        With a response model, ``sizes`` has a column for each linear predictor.
        """
        design, noise = self.problem.design, self.sample_errors(noise_law, rng)
        if len(columns) <= MAX_READ_COLUMNS:
            signal: Floats = design.read_columns(columns) @ sizes
        else:
            coefficients = np.zeros((design.n_features, *sizes.shape[1:]))
            coefficients[columns] = sizes
            signal = design.combine(coefficients)
        if self.response is None:
            return partial(self._build_problem, (noise + signal) * sigma / design.row_scale, None)
        predictors = sigma * signal / design.row_scale[:, None]
        return partial(self._build_problem, *self.response.sample_response(predictors, noise, rng))

    def _build_problem(self, values: Floats, event: Mask | None) -> Problem:
        response, outcome = self.response, None
        if np.ptp(values) == 0 or (event is not None and not event.any()):
            raise InfeasibleError("The simulated y is constant, or has no events.")
        if response and response.name in ("multinomial", "ordinal"):
            outcome = Outcome(response.name, np.unique(values, return_inverse=True)[1] * 1.0)
        elif response and response.name == "cox":
            outcome = Outcome("cox", values, event)
        elif response and response.row_offsets is not None:
            outcome = Outcome("poisson", values, offset=response.row_offsets)
        raw_y = values if outcome is None else outcome.null_scores[:, 0]
        y = self.problem.design.adjust(raw_y)
        return replace(self.problem, y=y, raw_y=raw_y, outcome=outcome)


def prepare_fixed_design(
    X: Any,
    y: Any,
    dependence: Mapping[str, Any],
    declare: bool,
    trials: Trials,
    model: str | None = None,
) -> FixedDesign:
    """Validate the caller's data and the dependence keywords of `simulate`.

    ``model`` is the keyword by which y is interpreted.
    """
    structure = build_row_structure(
        has_given_X=True, **inherit_test_structure(dependence, trials.data_options)
    )
    declaration = Declaration(structure, declare, trials.data_options)
    options = structure.add_row_options(trials.data_options, Matrix(X).shape[0])
    response = read_response(X, y, layout=Layout(model=model), **options)
    labelled = response.build_problem()
    panel = structure.build_panel(labelled)
    declared = declaration.get_added_keywords(panel)
    changes: dict[str, Any] = {
        name: declared.get(name) for name in STRUCTURE_OPTIONS if not declaration.is_given(name)
    }
    if not declaration.is_given("groups") and "groups" not in declared:
        changes["groupings"] = ()
    problem = replace(labelled, **changes)
    _check_testable(problem, trials.k0)
    return FixedDesign(problem, panel, structure.noise, declaration.notes, response.sample.rows)


def _check_testable(problem: Problem, k0: int) -> None:
    rank = min(problem.design.n_variables, problem.df)
    if k0 >= rank:
        raise InfeasibleError(
            f'X has rank at most {rank}, so "at most {k0}" is never rejected. Choose a smaller k0.'
        )
