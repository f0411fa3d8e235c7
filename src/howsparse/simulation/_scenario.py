"""The validated options of a simulation, from which data sets are sampled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.random import Generator

from howsparse._checks import check_choice, check_count, check_positive
from howsparse._errors import InputError
from howsparse._types import Floats, Indices
from howsparse.data import AS_GIVEN, prepare_problem
from howsparse.design import Design
from howsparse.simulation._dependence import Panel
from howsparse.simulation._designs import (
    TYPICAL_VARIANCES,
    DesignSampler,
    build_gaussian_sampler,
    build_named_sampler,
)
from howsparse.simulation._priors import Prior
from howsparse.simulation._response import NOISE_LAWS, assign_effects, check_numbers, sample_noise
from howsparse.simulation._response_model import ResponseModel, build_response_model
from howsparse.simulation._structure import RowStructure, build_row_structure
from howsparse.storage import Matrix

_SIMULATION_KEY = int.from_bytes(b"sim")
_COLUMN_BATCH_SIZE = 256
"""Limits the dense columns in memory, since X may be sparse or on disk."""


def spawn_simulation_stream(seed: int, *key: int) -> Generator:
    """Return a generator for simulated data, independent of a test's streams for the same seed."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(_SIMULATION_KEY, *key)))


def create_placeholder_response(X: Any) -> Floats:
    """Return a y for callers that need only the validated X. It is independent of X."""
    return np.random.default_rng(_SIMULATION_KEY).standard_normal(Matrix(X).shape[0])


@dataclass(frozen=True, eq=False)
class Scenario:
    """A joint distribution of X and y, for any number of rows."""

    sample_design: Callable[[Generator, int], tuple[Floats | Matrix, Panel]]
    n_features: int
    given_row_count: int | None
    """The rows of the caller's X, or None where X is simulated."""
    feature_scales: Floats
    """The standard deviation of each feature; for discrete families, a typical one."""
    coef: Floats | Prior
    effects: Floats | None
    """Effect sizes in standard errors, which replace ``coef``."""
    noise_law: str
    sigma: float
    structure: RowStructure
    response: ResponseModel | None
    """None for the linear model. Otherwise ``sigma`` is its equivalent noise scale."""

    def generate_responses(
        self, X: Floats | Matrix, panel: Panel, rng: Generator
    ) -> Iterator[tuple[Any, Floats, dict[str, Any]]]:
        """Yield an infinite sequence of y, its coefficients and its test keywords, for one X."""
        n, get_design = X.shape[0], cache(partial(_build_design, X))
        coef: Floats
        while True:
            if self.effects is not None:
                design, coef = get_design(), np.zeros(self.n_features)
                columns, sizes = assign_effects(design, self.effects, rng)
                coef[design.kept[columns]] = self.sigma * sizes / design.norms[columns]
            elif isinstance(self.coef, Prior):
                coef = self.coef.sample_coefficients(n, self.n_features, rng)
            else:
                coef = self.coef
            noise = sample_noise(self.noise_law, panel, self.structure.noise, get_design, rng)
            if (response := self.response) is None:
                yield _compute_linear_predictor(X, coef) + self.sigma * noise, coef, {}
                continue
            assigned = response.assign_predictors(coef).T
            predictors = np.column_stack([_compute_linear_predictor(X, own) for own in assigned])
            values, event = response.sample_response(predictors, noise, rng)
            keywords = {"event": event, "offset": response.row_offsets}
            yield response.label_values(values), coef, keywords

    def resolve_row_count(self, n_samples: object) -> int:
        """Return the number of rows to sample, which defaults to that of the caller's X."""
        if n_samples is None and self.given_row_count is None:
            raise InputError("Give n_samples, the number of rows to simulate, or your own X.")
        return check_count("n_samples", self.given_row_count if n_samples is None else n_samples, 1)


def build_scenario(
    *,
    n_features: int | None = None,
    coef: Any = None,
    effects: Any = None,
    design: str = "independent",
    correlation: float | None = None,
    covariance: Any = None,
    X: Any = None,
    noise_law: str = "gaussian",
    sigma: float = 1.0,
    model: str | None = None,
    classes: Any = None,
    censoring: float | None = None,
    offset: Any = None,
    allow_missing: bool = False,
    **dependence: Any,
) -> Scenario:
    """Validate the options that ``simulate`` documents.

    With ``allow_missing``, a missing entry of X acts on y as its column's mean would.
    """
    check_choice("noise_law", noise_law, NOISE_LAWS)
    sigma = check_positive("sigma", sigma)
    if response := build_response_model(model, classes, censoring, offset):
        if noise_law != "gaussian" or sigma != 1:
            raise InputError(
                f"model={model!r} has no additive noise, so noise_law and sigma do not apply."
            )
        sigma = response.noise_scale
    structure = build_row_structure(has_given_X=X is not None, **dependence)
    if coef is not None and effects is not None:
        raise InputError("Give coef (in the units of y) or effects (in standard errors), not both.")
    named = not (isinstance(design, str) and design == "independent" and correlation is None)
    if named + (covariance is not None) + (X is not None) > 1:
        raise InputError("Give only one of design (with its correlation), covariance and X.")
    if coef is not None and not isinstance(coef, Prior):
        coef = check_numbers("coef", coef, 1)

    given_row_count = None
    sample_design: Callable[[Generator, int], tuple[Floats | Matrix, Panel]]
    scales: Floats
    if X is not None:
        matrix = Matrix(X)
        given_row_count, width = matrix.shape
        options = structure.add_row_options(
            {"missing": "mean" if allow_missing else "error"}, given_row_count
        )
        problem = prepare_problem(
            matrix, create_placeholder_response(matrix), layout=AS_GIVEN, **options
        )
        if problem.design.n_samples < given_row_count:
            raise InputError(
                f"groups and time must cover all rows of X. {problem.summary.notes[0]}"
            )
        panel = structure.build_panel(problem) if structure else None
        sample_design, scales = partial(_sample_given_rows, matrix, panel), np.zeros(width)
        scales[problem.design.kept] = problem.design.norms / np.sqrt(given_row_count)
    elif covariance is not None:
        covariance = check_numbers("covariance", covariance, 2)
        sample_design = partial(
            _sample_simulated_rows, build_gaussian_sampler(covariance), structure
        )
        width = len(covariance)
        scales = np.sqrt(np.abs(np.diagonal(covariance)))
    else:
        if n_features is None and not isinstance(coef, np.ndarray):
            raise InputError("Give n_features, or coef with one entry for each feature.")
        width = check_count("n_features", len(coef) if n_features is None else n_features, 1)
        sample_design = partial(
            _sample_simulated_rows, build_named_sampler(design, width, correlation), structure
        )
        scales = np.full(width, np.sqrt(TYPICAL_VARIANCES.get(design, 1.0)))
    if n_features is not None and n_features != width:
        source = "covariance" if X is None else "X"
        raise InputError(f"n_features is {n_features}, but {source} has {width} columns.")

    if coef is None:
        coef = np.zeros(width)
    elif isinstance(coef, np.ndarray):
        if len(coef) > width:
            raise InputError(f"coef has {len(coef)} entries, but there are {width} features.")
        coef = np.pad(coef, (0, width - len(coef)))
    effects = None if effects is None else check_numbers("effects", effects, 1)
    return Scenario(
        sample_design,
        width,
        given_row_count,
        scales,
        coef,
        effects,
        noise_law,
        sigma,
        structure,
        response,
    )


def _build_design(X: Floats | Matrix) -> Design:
    return prepare_problem(
        X, create_placeholder_response(X), missing="mean", layout=AS_GIVEN
    ).design


def _sample_simulated_rows(
    sampler: DesignSampler, structure: RowStructure, rng: Generator, n: int
) -> tuple[Floats, Panel]:
    panel = Panel.from_row_count(n, structure.group_size)
    return sampler(rng, panel, structure.features), panel


def _sample_given_rows(
    matrix: Matrix, panel: Panel | None, rng: Generator, n: int
) -> tuple[Matrix, Panel]:
    """Return all rows, a random subset, or complete replicates and a subset."""
    rows: Indices
    if panel is None:
        rows, panel = (
            np.sort(np.resize(rng.permutation(matrix.shape[0]), n)),
            Panel.from_row_count(n),
        )
    elif n == matrix.shape[0]:
        rows = np.arange(n)
    else:
        rows, panel = panel.resample_rows(n, rng)
    return Matrix(matrix, rows=rows), panel


def _compute_linear_predictor(X: Floats | Matrix, coef: Floats) -> Floats:
    if not isinstance(X, Matrix):
        return X @ coef
    support, signal = np.flatnonzero(coef), np.zeros(X.shape[0])
    for start in range(0, len(support), _COLUMN_BATCH_SIZE):
        columns = support[start : start + _COLUMN_BATCH_SIZE]
        entries = np.ma.masked_invalid(X.take(columns).astype(float))
        signal += entries.filled(entries.mean(axis=0).filled(0)) @ coef[columns]
    return signal
