"""A planned study: a simulated scenario, and the test to run on it."""

import inspect
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.random import Generator

from howsparse._errors import InfeasibleError, InputError
from howsparse._records import Record
from howsparse.data import Layout, Problem, prepare_problem, read_responses
from howsparse.planning._declaration import Declaration, inherit_test_structure
from howsparse.planning._notes import ReplicatedRows
from howsparse.planning._rates import SeparationRate, Setting, separation_rate
from howsparse.planning._response import inherit_test_response, list_response_notes
from howsparse.planning._results import Power, PowerCurve
from howsparse.planning._trials import TEST_OPTIONS, Tally, Trials
from howsparse.simulation import (
    Panel,
    Scenario,
    build_row_structure,
    build_scenario,
    spawn_simulation_stream,
)
from howsparse.storage import check_memory

_SCENARIO_OPTIONS = {
    name
    for make in (build_scenario, build_row_structure)
    for name in inspect.signature(make).parameters
} - {"coef", "allow_missing", "dependence", "has_given_X"}


class PlannedStudy:
    """Accumulates the replicates at each sample size."""

    def __init__(
        self, coef: Any, options: Mapping[str, Any], declare: bool, trials: Trials
    ) -> None:
        for name in sorted(options.keys() - _SCENARIO_OPTIONS):
            if name in TEST_OPTIONS:
                raise InputError(
                    f"{name} is an option of the test: pass test_options={{{name!r}: ...}}."
                )
            raise TypeError(f"Unexpected keyword argument {name!r}.")
        if trials.data_options.get("sample_weight") is not None:
            raise InputError(
                "A planned study has no sample_weight. Multiply the rows of X by the square roots "
                "of the weights instead."
            )
        options = inherit_test_structure(
            inherit_test_response(options, trials), trials.data_options
        )
        known = trials.settings.error_model.sigma
        if known is not None:
            options = {"sigma": known, **options}
        allows_missing = trials.data_options.get("missing") != "error"
        self.scenario = build_scenario(coef=coef, allow_missing=allows_missing, **options)
        self.trials = trials
        self._declaration = Declaration(self.scenario.structure, declare, trials.data_options)
        fixed = isinstance(self.scenario.coef, np.ndarray)
        self.has_fixed_coef = fixed and self.scenario.effects is None
        independent = options.get("design", "independent") == "independent" and all(
            options.get(name) is None for name in ("covariance", "X")
        )
        self._setting: Setting = "independent" if independent and known else "general"
        self._tallies: dict[int, Tally] = {}

    def count_rejections(self, sizes: Sequence[Any], replicate_count: int) -> list[int]:
        """Simulate ``replicate_count`` studies at each sample size, and count the rejections."""
        scenario, options = self.scenario, self.trials.data_options
        for name in ("covariates", "groups", "time", "kinship", "coordinates"):
            if options.get(name) is not None and set(sizes) != {scenario.given_row_count}:
                raise InputError(
                    f"The test's {name} must match given rows, so they need your own X with all "
                    "its rows. For other numbers of rows, leave them out; declare=True tells the "
                    "test of simulated groups and times."
                )
        if scenario.given_row_count is None:
            shape = f"A simulated X of {max(sizes):,} x {scenario.n_features:,}"
            check_memory(16 * max(sizes) * scenario.n_features, shape)
        layout = Layout(model=self.trials.settings.model)
        sources = [
            partial(_generate_problems, scenario, self._declaration, layout, n) for n in sizes
        ]
        tallies = self.trials.run_sources(sources, replicate_count)
        for n, tally in zip(sizes, tallies, strict=True):
            self._tallies[n] = self._tallies.get(n, Tally()) + tally
        return [tally.rejections for tally in tallies]

    def compute_signal(self, n: int) -> tuple[float, SeparationRate | None]:
        """Return the paper's d²/σ² at n rows, and its separation rates."""
        scenario, k0 = self.scenario, self.trials.k0
        if scenario.effects is not None:
            squares = scenario.effects**2 / n
        else:
            coef = scenario.coef
            if not isinstance(coef, np.ndarray):
                coef = coef.sample_coefficients(
                    n, scenario.n_features, spawn_simulation_stream(self.trials.seed)
                )
            squares = (coef * scenario.feature_scales / scenario.sigma) ** 2
        extra = np.sort(squares[squares > 0])[::-1][k0:]
        if not len(extra):
            return 0.0, None
        rate = separation_rate(
            n, max(scenario.n_features, 2), k0, len(extra), setting=self._setting
        )
        return float(extra.sum()), rate

    def find_rate_sample_size(self) -> int | None:
        """Return the smallest n at which a fixed signal reaches the upper rate."""
        if not self.has_fixed_coef:
            return None

        def reaches_rate(n: int) -> bool:
            signal, rate = self.compute_signal(n)
            return rate is not None and signal >= rate.upper

        candidates = range(1, 2**31)
        first = bisect_left(candidates, True, key=reaches_rate)
        return candidates[first] if first < len(candidates) else None

    def build_curve(self) -> PowerCurve:
        """Return the power at every simulated sample size."""
        self.trials.finish_run()
        points = tuple(map(self._build_point, sorted(self._tallies)))
        record = self.trials.build_result_fields(
            self.trials.total, *self.list_notes(points[-1].n_samples)
        )
        return PowerCurve(points=points, rate_n_samples=self.find_rate_sample_size(), **record)

    def list_notes(self, n: int) -> tuple[Record, ...]:
        """Return the notes that qualify a result at n rows."""
        given = self.scenario.given_row_count
        notes = (*list_response_notes(self.scenario.response), *self._declaration.notes)
        if given is None or n <= given:
            return notes
        return (*notes, ReplicatedRows(given))

    def _build_point(self, n: int) -> Power:
        tally, (signal, rate) = self._tallies[n], self.compute_signal(n)
        return Power(
            power=tally.rate,
            standard_error=tally.standard_error,
            interval=tally.interval,
            n_samples=n,
            signal=signal,
            rate=rate,
            **self.trials.build_result_fields(tally, *self.list_notes(n)),
        )


def _generate_problems(
    scenario: Scenario, declaration: Declaration, layout: Layout, n: int, rng: Generator, count: int
) -> Iterator[Callable[[], Problem]]:
    def get_data_options(panel: Panel) -> dict[str, Any]:
        return {
            "layout": layout,
            **declaration.data_options,
            **declaration.get_added_keywords(panel),
        }

    if n == scenario.given_row_count and scenario.response is None:
        # The responses share their rows, and so one design.
        X, panel = scenario.sample_design(rng, n)
        responses = islice(scenario.generate_responses(X, panel, rng), count)
        Y = np.column_stack([y for y, _, _ in responses])
        for _, response in read_responses(X, Y, **get_data_options(panel)):
            yield response.build_problem
        return
    for _ in range(count):
        X, panel = scenario.sample_design(rng, n)
        y, _, keywords = next(scenario.generate_responses(X, panel, rng))
        yield partial(_prepare_replicate, X, y, get_data_options(panel) | keywords)


def _prepare_replicate(X: Any, y: Any, options: dict[str, Any]) -> Problem:
    """A small sample can have a constant y, which is no fault of the caller's arguments."""
    if len(np.unique(np.asarray(y))) < 2:
        raise InfeasibleError("The simulated y is constant.")
    return prepare_problem(X, y, **options)
