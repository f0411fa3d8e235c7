"""Power and sample size, by simulating the test itself."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from howsparse._checks import check_count, check_probability
from howsparse._errors import InfeasibleError, InputError
from howsparse._types import Seed
from howsparse.planning._crossing import MIN_REPLICATES, find_crossing
from howsparse.planning._results import Power, PowerCurve, SampleSize
from howsparse.planning._study import PlannedStudy
from howsparse.planning._trials import Progress, Trials

MIN_EXTRA_ROWS = 5
"""The smallest sample size in the search is k0 plus this."""


def power(
    coef: Any = None,
    n_samples: int | None = None,
    *,
    k0: int,
    level: float = 0.05,
    n_draws: int = 400,
    test_options: Mapping[str, Any] | None = None,
    declare: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    **simulation: Any,
) -> Power:
    """The probability that `sparsity_test` rejects "at most k0", by simulation.

    Features are independent standard normals and the noise is standard normal, by
    default. A simulated X is resampled for each study; your own stays fixed.

    Parameters
    ----------
    coef : array_like or prior
        The true coefficients, one for each feature, as in `simulate`.
    n_samples : int, optional
        The rows of the study; by default those of your own X.
    k0 : int
        The count under the null.
    level : float, default 0.05
        A study rejects where its p-value is at most this.
    n_draws : int, default 400
        Simulated studies. 400 give a standard error of at most 2.5 points.
    test_options : mapping, optional
        Keywords of `sparsity_test`, such as ``{"method": "chi2", "sigma": 1.0}``. Dependent
        noise follows the ``groups`` and ``time`` among them.
    declare : bool, default False
        Whether the simulated groups and time order are passed to the test.
    rng : int or numpy.random.Generator, optional
        Left out, every call gives the same answer.
    n_jobs : int, optional
        Workers, as in joblib, whose ``parallel_config`` chooses the backend. They change nothing
        in the answer.
    progress : callable, optional
        Is called as ``progress(draws_done, draws_planned)``.
    **simulation
        Keywords of `simulate`: ``n_features``, ``effects``, ``design``, ``correlation``,
        ``covariance``, ``X``, ``noise_law``, ``sigma``, ``model``, ``classes``, ``censoring``,
        ``offset``, and those of dependent rows, such as
        ``autocorrelation``, ``group_correlation`` and ``group_size``. This ``sigma`` and ``model``
        are not passed to the test, but default to those in ``test_options``.

    Returns
    -------
    Power
        With ``power``, its ``standard_error`` and ``interval``, and the paper's ``rate``.

    Examples
    --------
    >>> from howsparse.planning import power
    >>> power([1.5, 1.5], 60, k0=1, n_features=8, n_draws=10).power
    1.0
    """
    trials = Trials(k0, level, n_draws, test_options, rng, n_jobs, progress)
    study = PlannedStudy(coef, simulation, declare, trials)
    study.count_rejections([study.scenario.resolve_row_count(n_samples)], trials.n_draws)
    return study.build_curve().points[0]


def power_curve(
    coef: Any,
    n_samples: Iterable[int],
    *,
    k0: int,
    level: float = 0.05,
    n_draws: int = 600,
    test_options: Mapping[str, Any] | None = None,
    declare: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    **simulation: Any,
) -> PowerCurve:
    """`power` at several numbers of rows.

    Parameters
    ----------
    n_samples : iterable of int
        The numbers of rows.
    n_draws : int, default 600
        Simulated studies in all, divided equally.
    coef, k0, level, test_options, declare, rng, n_jobs, progress, **simulation
        As in `power`.

    Returns
    -------
    PowerCurve
        With one `Power` for each number of rows in ``points``, and ``plot()``.

    Examples
    --------
    >>> from howsparse.planning import power_curve
    >>> few, many = power_curve([0.7], [12, 100], k0=0, n_features=8, n_draws=20).points
    >>> few.power < many.power
    True
    """
    trials = Trials(k0, level, n_draws, test_options, rng, n_jobs, progress)
    study = PlannedStudy(coef, simulation, declare, trials)
    listed = n_samples if isinstance(n_samples, Iterable) else ()
    sizes = sorted({study.scenario.resolve_row_count(n) for n in listed})
    if not sizes:
        raise InputError(f"n_samples must list one or more numbers of rows; got {n_samples!r}.")
    study.count_rejections(sizes, trials.divide_replicates(len(sizes)))
    return study.build_curve()


def sample_size(
    coef: Any,
    *,
    k0: int,
    power: float = 0.8,
    level: float = 0.05,
    max_samples: int = 100_000,
    n_draws: int = 800,
    test_options: Mapping[str, Any] | None = None,
    declare: bool = False,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
    **simulation: Any,
) -> SampleSize:
    """The number of rows at which `sparsity_test` rejects "at most k0" with a given power.

    The test is simulated at numbers of rows that converge to the answer, and a probit curve is
    fitted through them. With your own X, a smaller study takes a random subset of its rows and a
    larger one repeats them; dependent rows are taken as whole groups, or as a block of time.

    Parameters
    ----------
    coef : array_like
        The true coefficients, one for each feature. More than k0 must be non-zero.
    power : float, default 0.8
        The power to reach.
    max_samples : int, default 100,000
        The largest sample size to simulate.
    n_draws : int, default 800
        Simulated studies in all. With 800, the power at the advised size has a standard error of
        about 1.5 points.
    k0, level, test_options, declare, rng, n_jobs, progress, **simulation
        As in `power`.

    Returns
    -------
    SampleSize
        With ``n_samples``, its ``interval``, the ``curve`` and ``plot()``.

    Raises
    ------
    InfeasibleError
        Where ``max_samples`` rows do not reach the power.

    Examples
    --------
    >>> from howsparse.planning import sample_size
    >>> 40 < sample_size([0.5] + [0] * 7, k0=0, n_draws=100).n_samples < 120
    True
    """
    trials = Trials(k0, level, n_draws, test_options, rng, n_jobs, progress)
    study = PlannedStudy(coef, simulation, declare, trials)
    min_row_count = trials.k0 + MIN_EXTRA_ROWS
    target = check_target_power(power, trials.level)
    check_count("n_draws", n_draws, MIN_REPLICATES)
    limits = (min_row_count, check_count("max_samples", max_samples, min_row_count))
    if not study.has_fixed_coef:
        raise InputError(
            "sample_size needs coef as a vector in the units of y. Effects in standard errors and "
            "the hard priors shrink as rows are added."
        )
    if study.compute_signal(min_row_count)[1] is None:
        raise InputError(
            f"coef has no more than k0 = {k0} non-zero entries on features that vary, so the null "
            "is true and no number of rows gives power. Add effects, or lower k0."
        )
    guess = 2 * (study.find_rate_sample_size() or limits[1]) + 2 * min_row_count
    crossing = find_crossing(
        study.count_rejections, guess, limits, target, trials.n_draws, round_point=round
    )
    curve = study.build_curve()
    if crossing is None:
        last = curve.points[-1]
        raise InfeasibleError(
            f"Power stays below {target:g} up to max_samples = {last.n_samples:,} rows, where "
            f"{last.power:.0%} of {last.n_draws} replicates were rejected. Raise max_samples, "
            "or plan for larger effects."
        )
    n = math.ceil(crossing.point)
    return SampleSize(
        n_samples=n,
        interval=(math.floor(crossing.interval[0]), math.ceil(crossing.interval[1])),
        power=target,
        slope=crossing.slope,
        curve=curve,
        **trials.build_result_fields(trials.total, *study.list_notes(n)),
    )


def check_target_power(power: object, level: float) -> float:
    """Validate the target power, which must exceed ``level``."""
    target = check_probability("power", power)
    if target <= level:
        raise InputError(f"power must be above the level, {level:g}; got {target:g}.")
    return target
