"""The public sparsity curves."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Unpack

from howsparse._checks import check_count, check_probability
from howsparse._errors import InfeasibleError
from howsparse._types import Label, Seed
from howsparse.analyses.counts import (
    SAME_ROWS,
    accept_summary_options,
    build_summary_problem,
    sparsity_bound_from_summary,
    start_procedure,
)
from howsparse.analyses.curve._result import SparsityCurve
from howsparse.analyses.curve._run import prepare_curve_problem, run_curve
from howsparse.analyses.options import Options, accept_options, limit_threads, split_options
from howsparse.data import prepare_problem
from howsparse.methods.sequence import Progress, make_settings, run_bound


@accept_options
def sparsity_curve(
    X: Any,
    y: Any,
    *,
    max_k: int | None = None,
    confidence_level: float = 0.95,
    **options: Unpack[Options],
) -> SparsityCurve:
    """Estimate, for each k, how much signal is left beyond the best k features.

    For the mean μ = Xθ, the curve at k is the least ‖μ − fit on k features‖², relative to ‖μ‖²
    plus the noise's expected sum of squares, all after the intercept and covariates. Unlike a
    test, it can show that a sparse model is good enough.

    Where the rank of X is at most half the rows, or ``sigma`` is given, the band assumes nothing
    of θ. Otherwise it assumes that the effects too small to name favour no direction of X, and the
    result says so. Its coverage is asymptotic, and holds for each k, not for all at once. Where X
    has missing values, the curve takes the complete rows or widens its band, and says which.

    Parameters
    ----------
    X, y, **options
        As in `sparsity_bound`, which is run too. Those that choose a test affect only the bound.
    max_k : int, optional
        The largest count. Left out, the curve runs on until its lower end is 0, up to 256.
    confidence_level : float, default 0.95
        The coverage of each count's interval, of `SparsityCurve.needed`, and of the bound.

    Returns
    -------
    SparsityCurve
        With ``low[k]``, ``estimate[k]``, ``high[k]``, ``needed(tolerance)`` and ``bound``.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((5000, 30))
    >>> y = X @ (1 / np.arange(1, 31) ** 2) + rng.standard_normal(5000)
    >>> curve = sparsity_curve(X, y)
    >>> curve.needed(0.02)  # doctest: +NORMALIZE_WHITESPACE
    With 95% confidence, a linear fit needs 2 features to leave under 2% of the variance of y
    to the others.
    >>> fewest, most = curve.needed(0.02)
    >>> curve.bound.lower > most
    True
    """
    max_k, confidence_level = _check_arguments(max_k, confidence_level)
    call = split_options(options)
    with limit_threads(call.n_jobs):
        prepare_data = partial(prepare_problem, X, y, **call.data, layout=call.settings.layout)
        problem = prepare_data()
        if problem.outcome is not None:
            raise InfeasibleError(
                "The curve measures the variance of y that a linear fit leaves, which is undefined "
                "for classes, censored times, or a GLM with an offset. Use sparsity_bound."
            )
        for_curve = prepare_curve_problem(problem, prepare_data)
        bound = run_bound(problem, start_procedure(problem, call), confidence_level, call.progress)
        return run_curve(for_curve, call.settings, bound, max_k)


@accept_summary_options
def sparsity_curve_from_summary(
    corr: Any,
    z: Any,
    n_samples: int,
    *,
    max_k: int | None = None,
    confidence_level: float = 0.95,
    n_reference: int | None = None,
    feature_names: Sequence[Label] | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> SparsityCurve:
    """Estimate the signal left beyond the best k features, from correlations and t statistics.

    This is `sparsity_curve` with ``noise="gaussian"``. The summaries must come from the very same
    rows: the error of a reference panel would count as signal, so ``n_reference`` is refused.

    Parameters
    ----------
    corr, z, n_samples, n_reference, feature_names, rng, n_jobs, progress
        As in `sparsity_bound_from_summary`.
    max_k, confidence_level
        As in `sparsity_curve`.

    Returns
    -------
    SparsityCurve

    Examples
    --------
    >>> import numpy as np
    >>> corr = np.array([[1.0, 0.8, 0.0], [0.8, 1.0, 0.0], [0.0, 0.0, 1.0]])
    >>> curve = sparsity_curve_from_summary(corr, [20.0, 16.0, 12.0], 5000)
    >>> tuple(curve.needed(0.01))
    (2, 2)
    """
    max_k, confidence_level = _check_arguments(max_k, confidence_level)
    if n_reference is not None:
        raise InfeasibleError(
            "The sparsity curve needs corr from the same rows as z: a reference panel's errors "
            "would add up to signal. Only tests and bounds allow for a panel."
        )
    settings = make_settings(noise="gaussian", rng=rng)
    with limit_threads(n_jobs):
        problem = build_summary_problem(corr, z, n_samples, feature_names)
        bound = sparsity_bound_from_summary(
            corr,
            z,
            n_samples,
            confidence_level=confidence_level,
            feature_names=feature_names,
            rng=settings.seed,
            progress=progress,
        )
        return run_curve(problem, settings, bound, max_k, (SAME_ROWS,))


def _check_arguments(max_k: int | None, confidence_level: float) -> tuple[int | None, float]:
    max_k = None if max_k is None else check_count("max_k", max_k)
    return max_k, check_probability("confidence_level", confidence_level)
