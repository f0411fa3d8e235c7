"""Running a test on simulated problems, with results that do not depend on the worker count."""

import inspect
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from numpy.random import Generator

from howsparse._checks import (
    check_count,
    check_probability,
    check_progress,
    check_workers,
    resolve_seed,
)
from howsparse._errors import InfeasibleError, InputError
from howsparse._records import Record
from howsparse._types import Seed
from howsparse.analyses.options import limit_threads
from howsparse.data import DataOptions, Problem
from howsparse.methods import start_method
from howsparse.methods.sequence import Settings, make_settings, run_test
from howsparse.planning._notes import InfeasibleReplicates
from howsparse.results import SparsityTest
from howsparse.simulation import spawn_simulation_stream

ProblemSource = Callable[[Generator, int], Iterable[Callable[[], Problem]]]
"""Generates the builders of a given number of problems. It must be picklable."""
Progress = Callable[[int, int], object] | None

TASK_REPLICATES = 10
"""Replicates per random stream. It is fixed, so that ``n_jobs`` cannot change the result."""

DATA_OPTIONS = frozenset(DataOptions.__annotations__)
TEST_OPTIONS = DATA_OPTIONS | frozenset(inspect.signature(make_settings).parameters) - {"rng"}


@dataclass(frozen=True)
class Tally:
    """Counts of replicates by outcome. In a failure, the test was infeasible."""

    replicates: int = 0
    rejections: int = 0
    failures: int = 0
    reason: str = ""
    """The error message of the last failure."""

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.replicates + other.replicates,
            self.rejections + other.rejections,
            self.failures + other.failures,
            other.reason or self.reason,
        )

    @property
    def rate(self) -> float:
        """The rejection rate."""
        return self.rejections / self.replicates

    @property
    def standard_error(self) -> float:
        """The binomial standard error of `rate`."""
        return math.sqrt(self.rate * (1 - self.rate) / self.replicates)

    @property
    def interval(self) -> tuple[float, float]:
        """The 95% Clopper–Pearson interval of `rate`."""
        from scipy.stats import binomtest

        low, high = binomtest(self.rejections, self.replicates).proportion_ci(method="exact")
        return float(low), float(high)


class Trials:
    """One test, run on successive batches of simulated problems."""

    def __init__(
        self,
        k0: int,
        level: float,
        n_draws: int,
        test_options: Mapping[str, Any] | None,
        rng: Seed,
        n_jobs: int | None,
        progress: Progress,
    ) -> None:
        self.k0, self.level = check_count("k0", k0), check_probability("level", level)
        self.n_draws, self.seed = check_count("n_draws", n_draws, 1), resolve_seed(rng)
        check_workers(n_jobs)
        check_progress(progress)
        options = dict(test_options or {})
        if options.pop("among", None) is not None:
            raise InputError(
                "Simulated effects go to any column, so a plan cannot count among a set. Plan on "
                "the set's columns alone, with the others as covariates where they are few."
            )
        if unknown := sorted(options.keys() - TEST_OPTIONS):
            raise InputError(
                f"test_options has the key {unknown[0]!r}; it takes "
                f"{', '.join(sorted(TEST_OPTIONS))}."
            )
        self.data_options = {key: options.pop(key) for key in DATA_OPTIONS & options.keys()}
        if self.data_options.get("feature_groups") is not None:
            raise InputError(
                "Simulated effects go to single columns, so a plan cannot count feature_groups. "
                "Leave them out."
            )
        if self.data_options.get("n_covariates_removed"):
            raise InputError(
                "Simulated responses are not residualised, so a plan cannot honour "
                "n_covariates_removed. Pass the original X, and the covariates in test_options."
            )
        self.settings = make_settings(**options, rng=self.seed)
        self.total = Tally()
        self._n_jobs, self._progress, self._tasks_started = n_jobs, progress, 0

    def run_sources(self, sources: Sequence[ProblemSource], replicate_count: int) -> list[Tally]:
        """Test ``replicate_count`` problems from each source."""
        from joblib import Parallel, delayed

        tasks = [
            (index, min(TASK_REPLICATES, replicate_count - done))
            for index in range(len(sources))
            for done in range(0, replicate_count, TASK_REPLICATES)
        ]
        test = self.k0, self.level, self.settings, self.data_options.get("missing")
        calls = [
            delayed(_run_task)(sources[index], count, key, *test)
            for key, (index, count) in enumerate(tasks, self._tasks_started)
        ]
        self._tasks_started += len(tasks)
        tallies = [Tally()] * len(sources)
        # Threaded workers overwrite each other's thread limits, so the caller's is restored here.
        with limit_threads(1):
            outcomes = Parallel(self._n_jobs, return_as="generator")(calls)
            for (index, _), tally in zip(tasks, outcomes, strict=True):
                tallies[index] += tally
                self.total += tally
                if self._progress is not None:
                    self._progress(self.total.replicates, max(self.n_draws, self.total.replicates))
        return tallies

    def divide_replicates(self, parts: int) -> int:
        """Return the replicates per part, and round ``n_draws`` up to a multiple of ``parts``."""
        each = -(-self.n_draws // parts)
        self.n_draws = each * parts
        return each

    def finish_run(self) -> None:
        """Complete the progress report, and raise if the test was infeasible in every replicate."""
        if self._progress is not None and self.total.replicates < self.n_draws:
            self._progress(self.total.replicates, self.total.replicates)
        if self.total.failures == self.total.replicates:
            raise InfeasibleError(self.total.reason)

    def build_result_fields(self, tally: Tally, *notes: Record) -> dict[str, Any]:
        """Return the fields of `Simulated`."""
        if tally.failures:
            notes += (InfeasibleReplicates(tally.failures, tally.replicates, tally.reason),)
        return {
            "k0": self.k0,
            "method": self.settings.method,
            "level": self.level,
            "n_draws": tally.replicates,
            "seed": self.seed,
            "note_records": notes,
        }


def run_test_without_fit(problem: Problem, k0: int, settings: Settings) -> SparsityTest:
    """Run the test without computing its `WitnessFit`."""
    return run_test(problem, replace(start_method(problem, settings), describe=None), k0, None)


def _run_task(
    source: ProblemSource,
    count: int,
    key: int,
    k0: int,
    level: float,
    settings: Settings,
    missing: str | None,
) -> Tally:
    from howsparse.methods.paper import check_missing_values

    rng, tally = spawn_simulation_stream(settings.seed, key), Tally()
    settings = replace(settings, seed=resolve_seed(rng))
    # Rounding errors in BLAS depend on the thread count.
    with limit_threads(1):
        for build_problem in source(rng, count):
            try:
                problem = build_problem()
                check_missing_values(problem, settings.method, missing)
                tally += Tally(1, int(run_test_without_fit(problem, k0, settings).pvalue <= level))
            except InfeasibleError as error:
                tally += Tally(1, 0, 1, str(error))
    return tally
