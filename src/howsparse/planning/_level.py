"""The simulated type I error rate on the caller's X."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from numpy.random import Generator

from howsparse._checks import check_choice
from howsparse._errors import InputError
from howsparse._types import Seed
from howsparse.data import Problem
from howsparse.planning._own_design import FixedDesign, prepare_fixed_design
from howsparse.planning._response import inherit_test_response
from howsparse.planning._results import LevelCheck, NullCase
from howsparse.planning._trials import Progress, Tally, Trials
from howsparse.simulation import (
    NOISE_LAWS,
    RESPONSE_OPTIONS,
    NoiseLaw,
    assign_effects,
    build_response_model,
    check_numbers,
    create_placeholder_response,
)
from howsparse.storage import Matrix

FALSE_ALARM_RATE = 0.01
"""The maximum probability that ``holds`` is False for a test that holds its level."""


def check_level(
    X: Any,
    k0: int,
    *,
    effect_sizes: Sequence[float] = (4, 30),
    noise_law: NoiseLaw | Sequence[NoiseLaw] | None = None,
    level: float = 0.05,
    n_draws: int = 600,
    test_options: Mapping[str, Any] | None = None,
    declare: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    **simulation: Any,
) -> LevelCheck:
    """How often `sparsity_test` rejects a true "at most k0" on your own X.

    Each response has exactly k0 effects, on random columns with random signs. Every effect size
    is tried with every noise law.

    Parameters
    ----------
    X, k0
        As in `sparsity_test`.
    effect_sizes : sequence of float, default (4, 30)
        In standard errors. The defaults are barely visible and very clear.
    noise_law : str or sequence of str, optional
        As in `simulate`. By default Gaussian and, where the test is robust to them, also
        ``"heavy"`` and ``"uneven_leverage"``.
    n_draws : int, default 600
        Simulated responses in all, divided equally among the cases.
    level, test_options, declare, rng, n_jobs, progress
        As in `power`. ``test_options`` takes the covariates, groups and weights too.
    **simulation
        ``autocorrelation``, ``group_correlation``, ``group_size``, ``groups`` and ``time``, as in
        `simulate`; without them the noise is independent between rows. Also its ``model``,
        ``classes``, ``censoring`` and ``offset``, which default to what ``test_options`` implies.

    Returns
    -------
    LevelCheck
        The pooled ``rate`` with its ``interval``, the ``cases``, and ``holds``. The last is False
        for at most 1% of the tests that do hold their level.

    Examples
    --------
    >>> from howsparse.planning import check_level
    >>> from howsparse.simulation import simulate
    >>> check_level(simulate(40, 8).X, k0=1, n_draws=30).holds
    True
    """
    trials = Trials(k0, level, n_draws, test_options, rng, n_jobs, progress)
    settings = trials.settings
    dependence = inherit_test_response(simulation, trials)
    response = build_response_model(*(dependence.pop(name, None) for name in RESPONSE_OPTIONS))
    if response and noise_law not in (None, "gaussian"):
        raise InputError(f"model={response.name!r} has no additive noise. Omit noise_law.")
    if noise_law is None:
        robust = settings.method == "witness" and not (settings.error_model.is_gaussian or response)
        noise_law = ("gaussian", "heavy", "uneven_leverage") if robust else "gaussian"
    noise_laws = [noise_law] if isinstance(noise_law, str) else list(noise_law)
    for name in noise_laws:
        check_choice("noise_law", name, NOISE_LAWS)
    sizes = check_numbers("effect_sizes", effect_sizes, 1).tolist() if trials.k0 else [0.0]
    scenarios = list(product(noise_laws, sizes))
    if not scenarios:
        raise InputError("effect_sizes and noise_law must each hold at least one entry.")
    fixed_design = prepare_fixed_design(
        X, create_placeholder_response(X), dependence, declare, trials
    )
    if response and response.row_offsets is not None:
        if len(response.offset) != Matrix(X).shape[0]:
            raise InputError(
                f"offset must have one entry for each row of X; got {len(response.offset)}."
            )
        response = replace(response, offset=response.offset[fixed_design.rows])
    fixed_design = fixed_design.replace_response(response)
    sigma = response.noise_scale if response else settings.error_model.sigma or 1.0
    nulls = partial(_generate_nulls, fixed_design, sigma, trials.k0)
    tallies = trials.run_sources(
        [partial(nulls, *scenario) for scenario in scenarios],
        trials.divide_replicates(len(scenarios)),
    )
    trials.finish_run()

    def holds_level(tally: Tally) -> bool:
        from scipy.stats import binomtest

        pvalue = binomtest(tally.rejections, tally.replicates, trials.level, "greater").pvalue
        return bool(pvalue > FALSE_ALARM_RATE / (len(scenarios) + 1))

    total = trials.total
    cases = tuple(
        NullCase(noise_law, size, tally.replicates, tally.rate, tally.interval, holds_level(tally))
        for (noise_law, size), tally in zip(scenarios, tallies, strict=True)
    )
    return LevelCheck(
        rate=total.rate,
        interval=total.interval,
        holds=all(map(holds_level, [total, *tallies])),
        cases=cases,
        **trials.build_result_fields(total, *fixed_design.notes),
    )


def _generate_nulls(
    fixed_design: FixedDesign,
    sigma: float,
    k0: int,
    noise_law: str,
    size: float,
    rng: Generator,
    count: int,
) -> Iterator[Callable[[], Problem]]:
    for _ in range(count):
        columns, sizes = assign_effects(fixed_design.problem.design, np.full(k0, size), rng)
        if fixed_design.response:
            sizes = fixed_design.response.assign_predictors(sizes)
        yield fixed_design.simulate_problem(sigma, columns, sizes, noise_law, rng)
