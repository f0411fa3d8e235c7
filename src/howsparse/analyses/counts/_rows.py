"""The public tests and bounds on rows of data."""

from collections.abc import Callable
from functools import partial
from typing import Any, Unpack

from howsparse._checks import check_count, check_probability
from howsparse._errors import naming_response
from howsparse._progress import route_progress
from howsparse._types import Label
from howsparse.analyses.counts._plan import create_count_plan
from howsparse.analyses.options import (
    Options,
    accept_options,
    limit_threads,
)
from howsparse.data import read_response, read_responses
from howsparse.methods.sequence import run_bound, run_test
from howsparse.results import SparsityBound, SparsityTest

type Runner[R] = Callable[..., R]


@accept_options
def sparsity_test(X: Any, y: Any, k0: int, **options: Unpack[Options]) -> SparsityTest:
    """Test that at most ``k0`` features of a regression matter.

    The null is that the mean of y depends on at most ``k0`` features, and the alternative that
    more are needed. With ``model="linear"`` that is the paper's null: y = Xθ + noise for some θ
    with at most ``k0`` non-zero entries. The default method searches for a *witness*: a set of at
    most ``k0`` features that leaves only noise. It rejects when it finds none. X is taken as
    fixed, may be correlated, and may have far more columns than rows.

    With ``noise="gaussian"`` the p-value of each set is simulated from its exact null distribution.
    Otherwise it comes from a wild bootstrap, and its level is asymptotic. Both rest
    on the search finding a set as good as the true one, unless the result is ``certified``.

    Parameters
    ----------
    X : array, data frame, sparse matrix, memory map, Zarr or Dask array, or Matrix
        Shape (n_samples, n_features). Constant and duplicate columns are dropped.
    y : array or series of shape (n_samples,)
        Rows where it is missing are dropped.
    k0 : int
        The largest number of features that matter under the null.
    **options
        The keywords of `Options`, such as ``covariates``, ``groups``, ``time`` and ``model``.

    Returns
    -------
    SparsityTest
        With ``pvalue`` and ``witness``. A large p-value is no proof of sparsity.

    Raises
    ------
    InputError
        If the data or an option is malformed.
    InfeasibleError
        If the method cannot be run or trusted on these data.

    See Also
    --------
    sparsity_bound : The first count that this test does not reject.

    References
    ----------
    A. Carpentier and N. Verzelen, "Optimal sparsity testing in linear regression model",
    Bernoulli (2021). arXiv:1901.08802.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((100, 500))
    >>> y = X[:, :3].sum(axis=1) + rng.standard_normal(100)
    >>> sparsity_test(X, y, k0=2).pvalue < 0.001
    True
    >>> test = sparsity_test(X, y, k0=3)
    >>> test.pvalue > 0.05, test.witness
    (True, (0, 1, 2))
    """
    return _analyse_response(X, y, partial(run_test, k0=check_count("k0", k0)), options)


@accept_options
def sparsity_bound(
    X: Any, y: Any, *, confidence_level: float = 0.95, **options: Unpack[Options]
) -> SparsityBound:
    """Give a lower confidence bound on the number of features that matter.

    The bound is the first k, counting up from 0, for which `sparsity_test` does not reject "at
    most k". It can exceed the truth only if the true count is rejected, so it needs no correction
    for multiple testing, and its coverage has the test's assumptions.

    Parameters
    ----------
    X, y, **options
        As in `sparsity_test`.
    confidence_level : float, default 0.95
        The minimum probability that the bound does not exceed the true count.

    Returns
    -------
    SparsityBound
        With ``lower``, and ``pvalues[k]`` for "at most k" from 0 to ``lower``.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((100, 500))
    >>> y = X[:, :3].sum(axis=1) + rng.standard_normal(100)
    >>> sparsity_bound(X, y).lower
    3
    """
    confidence_level = check_probability("confidence_level", confidence_level)
    return _analyse_response(X, y, partial(run_bound, confidence_level=confidence_level), options)


@accept_options
def sparsity_test_many(
    X: Any, Y: Any, k0: int, **options: Unpack[Options]
) -> dict[Label, SparsityTest]:
    """Run `sparsity_test` for each column of Y, sharing the work that depends on X alone.

    Parameters
    ----------
    X, k0, **options
        As in `sparsity_test`.
    Y : array of shape (n_samples, n_responses), data frame or dict of columns

    Returns
    -------
    dict
        For each response's name or index, the result that it would get alone. The p-values
        are not adjusted for the number of responses.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(2)
    >>> X = rng.standard_normal((100, 200))
    >>> tests = sparsity_test_many(X, X[:, :2] + rng.standard_normal((100, 2)), k0=1)
    >>> [test.witness for test in tests.values()]
    [(0,), (1,)]
    """
    return _analyse_responses(X, Y, partial(run_test, k0=check_count("k0", k0)), options)


@accept_options
def sparsity_bound_many(
    X: Any, Y: Any, *, confidence_level: float = 0.95, **options: Unpack[Options]
) -> dict[Label, SparsityBound]:
    """Run `sparsity_bound` for each column of Y, sharing the work that depends on X alone.

    Parameters
    ----------
    X, confidence_level, **options
        As in `sparsity_bound`.
    Y : array of shape (n_samples, n_responses), data frame or dict of columns

    Returns
    -------
    dict
        For each response's name or index, the result that it would get alone. The confidence
        level holds for each bound, not for all at once.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(2)
    >>> X, noise = rng.standard_normal((100, 200)), rng.standard_normal(100)
    >>> Y = {"height": X[:, 0] + noise, "weight": X[:, 0] - X[:, 1] + noise}
    >>> {name: bound.lower for name, bound in sparsity_bound_many(X, Y).items()}
    {'height': 1, 'weight': 2}
    """
    confidence_level = check_probability("confidence_level", confidence_level)
    run = partial(run_bound, confidence_level=confidence_level)
    return _analyse_responses(X, Y, run, options)


def _analyse_response[R](X: Any, y: Any, run: Runner[R], options: Options) -> R:
    plan = create_count_plan(options, X)
    call = plan.call
    with limit_threads(call.n_jobs), route_progress(call.progress):
        response = read_response(X, y, **call.data, layout=plan.layout)
        return run(*plan.build_problem(response), progress=call.progress)


def _analyse_responses[R](X: Any, Y: Any, run: Runner[R], options: Options) -> dict[Label, R]:
    plan, results = create_count_plan(options, X), {}
    call = plan.call
    with limit_threads(call.n_jobs), route_progress(call.progress):
        for name, response in read_responses(X, Y, **call.data, layout=plan.layout):
            with naming_response(name):
                results[name] = run(*plan.build_problem(response), progress=call.progress)
    return results
