"""The minimum detectable extra signal on the caller's X."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from howsparse._checks import check_count
from howsparse._errors import InfeasibleError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Seed
from howsparse.data import Problem
from howsparse.models import Imputer, LikelihoodModel, build_mean_models, is_discrete
from howsparse.planning._crossing import MIN_REPLICATES, find_crossing
from howsparse.planning._notes import ContinuousApproximation
from howsparse.planning._own_design import FixedDesign, prepare_fixed_design
from howsparse.planning._power import check_target_power
from howsparse.planning._response import estimate_response_model
from howsparse.planning._results import DetectableSignal, ExtraSignal
from howsparse.planning._trials import Progress, Trials, run_test_without_fit
from howsparse.simulation import ResponseModel, spawn_simulation_stream

MAX_SIGNAL = 1000.0
"""The upper limit of the search, as a multiple of the noise variance."""
NOISE_REPLICATES = 200
"""The Monte Carlo error is then at most a tenth of the sampling error of the noise level."""


def detectable_signal(
    X: Any,
    y: Any,
    k0: int,
    *,
    power: float = 0.8,
    level: float = 0.05,
    n_draws: int = 600,
    test_options: Mapping[str, Any] | None = None,
    declare: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    **dependence: Any,
) -> DetectableSignal:
    """For a test that did not reject, the smallest extra signal that it would have detected.

    Responses are simulated on X from the witness's fit, Gaussian noise as large as its residuals,
    and extra effects of one size on random columns: one effect (sparse), or one on half of the
    other columns (dense). A fitted effect below that size is raised to it, so that the extra
    effects are exactly what lies beyond the k0 largest. With classes, censored times, an
    offset or a declared GLM, the responses follow that model instead, with the class proportions,
    censoring or mean count of y.

    Parameters
    ----------
    X, y, k0
        As in `sparsity_test`.
    power : float, default 0.8
        The target probability of rejection.
    n_draws : int, default 600
        Simulated responses in all.
    level, test_options, declare, rng, n_jobs, progress
        As in `power`. ``test_options`` takes the covariates, groups and weights too.
    **dependence
        ``autocorrelation``, ``group_correlation``, ``group_size``, ``groups`` and ``time``, as in
        `simulate`. Without them the noise is independent between rows.

    Returns
    -------
    DetectableSignal
        ``sparse`` and ``dense`` each have a ``size`` in standard errors, with its ``interval``.

    Raises
    ------
    InfeasibleError
        Where the test rejects, or could never reject k0.

    Examples
    --------
    >>> from howsparse.planning import detectable_signal
    >>> from howsparse.simulation import simulate
    >>> data = simulate(60, 8)
    >>> 2 < detectable_signal(data.X, data.y, 0, n_draws=100).sparse.size < 7
    True
    """
    trials = Trials(k0, level, n_draws, test_options, rng, n_jobs, progress)
    k0, target = trials.k0, check_target_power(power, trials.level)
    check_count("n_draws", n_draws, 2 * MIN_REPLICATES)
    fixed_design = prepare_fixed_design(X, y, dependence, declare, trials, trials.settings.model)
    problem = fixed_design.problem
    response = estimate_response_model(problem, trials.settings.model)
    fixed_design = fixed_design.replace_response(response)
    test = run_test_without_fit(problem, k0, trials.settings)
    if test.pvalue <= trials.level:
        raise InfeasibleError(
            f'"At most {k0}" is rejected (p = {test.pvalue:.2g}), so extra signal was detected. '
            "Ask about a k0 that is not rejected, such as the lower bound."
        )
    chosen = set(test.witness)
    witness = np.flatnonzero([label in chosen for label in problem.labels])
    if response:
        sigma, fitted = response.noise_scale, _fit_likelihood(problem, witness, trials, response)
    else:
        sigma, fitted = _fit_least_squares(fixed_design, witness, trials)
    n, p = problem.design.n_samples, problem.design.n_features

    def find_smallest_signal(n_effects: int, guess: float) -> ExtraSignal:
        source = partial(
            _generate_alternatives, fixed_design, sigma, witness, fitted, k0 + n_effects
        )

        def count_rejections(sizes: Sequence[float], replicate_count: int) -> list[int]:
            tallies = trials.run_sources([partial(source, size) for size in sizes], replicate_count)
            return [tally.rejections for tally in tallies]

        limits = (guess / 100, math.sqrt(MAX_SIGNAL * n / n_effects))
        crossing = find_crossing(
            count_rejections, guess, limits, target, trials.divide_replicates(2)
        )
        size, interval = (
            (crossing.point, crossing.interval) if crossing else (math.inf, (math.inf,) * 2)
        )
        coef = size * sigma / math.sqrt(n)
        return ExtraSignal(n_effects, size, interval, coef, n_effects * size**2 / n)

    sparse = find_smallest_signal(1, guess=2 + math.sqrt(2 * math.log(p)))
    half = max((p - k0) // 2, 1)
    dense = find_smallest_signal(half, guess=math.sqrt(6 * math.sqrt(p) / half))
    trials.finish_run()
    return DetectableSignal(
        sparse=sparse,
        dense=dense,
        power=target,
        sigma=sigma,
        pvalue=test.pvalue,
        **trials.build_result_fields(
            trials.total,
            *fixed_design.notes,
            *([] if response else _list_discreteness_notes(problem)),
        ),
    )


def _fit_least_squares(
    fixed_design: FixedDesign, witness: Indices, trials: Trials
) -> tuple[float, Floats]:
    """Return the noise level, and the witness's effects in standard errors."""
    problem = fixed_design.problem
    columns = problem.design.read_columns(witness)
    fitted = np.linalg.lstsq(columns, problem.y)[0]
    residual_norm = float(np.linalg.norm(problem.y - columns @ fitted))
    variance_ratio = _estimate_variance_ratio(fixed_design, spawn_simulation_stream(trials.seed))
    df = (problem.df - len(witness)) * variance_ratio
    sigma = trials.settings.error_model.sigma or residual_norm / math.sqrt(df)
    if sigma < 1e-10 * np.linalg.norm(problem.y):
        raise InfeasibleError("The witness fits y exactly. Without noise, any effect is detected.")
    return sigma, fitted / sigma


def _fit_likelihood(
    problem: Problem, witness: Indices, trials: Trials, response: ResponseModel
) -> Floats:
    """Return the witness's effects in standard errors, with a column for each linear predictor."""
    settings = trials.settings
    model = build_mean_models(problem, settings.model, settings.error_model, Imputer(problem))[0]
    assert isinstance(model, LikelihoodModel)
    coef = model.fitter.fit_support(witness).coef[model.fitter.covariates.shape[1] :]
    if response.name == "multinomial":
        coef = np.pad(coef, ((0, 0), (1, 0)))
        coef = coef - np.median(coef, axis=1, keepdims=True)
    return coef * np.linalg.norm(problem.design.row_scale) / response.noise_scale


def _estimate_variance_ratio(fixed_design: FixedDesign, rng: Generator) -> float:
    """Return the residual variance of the dependent noise, relative to that of independent noise.

    Fixed effects absorb a group's random intercept, so the residuals show only the remainder.
    """
    if not fixed_design.dependence:
        return 1.0
    design = fixed_design.problem.design
    noises = (
        design.adjust(fixed_design.sample_errors("gaussian", rng) / design.row_scale)
        for _ in range(NOISE_REPLICATES)
    )
    return sum(float(noise @ noise) for noise in noises) / (
        NOISE_REPLICATES * fixed_design.problem.df
    )


def _list_discreteness_notes(problem: Problem) -> list[Record]:
    return [ContinuousApproximation()] if is_discrete(problem.raw_y) else []


def _generate_alternatives(
    fixed_design: FixedDesign,
    sigma: float,
    witness: Indices,
    fitted: Floats,
    n_nonzero: int,
    size: float,
    rng: Generator,
    count: int,
) -> Iterator[Callable[[], Problem]]:
    others = np.setdiff1d(np.arange(fixed_design.problem.design.n_features), witness)
    response = fixed_design.response
    if response:
        norms = np.linalg.norm(fitted, axis=1, keepdims=True)
        kept = fitted * np.maximum(size / (norms + 1e-300), 1)
    else:
        kept = np.copysign(np.maximum(np.abs(fitted), size), fitted)
    for _ in range(count):
        added = rng.choice(others, n_nonzero - len(witness), replace=False)
        extra = size * rng.choice([-1.0, 1.0], len(added))
        if response:
            extra = rng.permutation(response.assign_predictors(extra), axis=1)
        sizes = np.concatenate([kept, extra])
        yield fixed_design.simulate_problem(
            sigma, np.append(witness, added), sizes, "gaussian", rng
        )
