"""The keywords that all tests and bounds on rows share, declared and validated once."""

import inspect
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from difflib import get_close_matches
from functools import wraps
from numbers import Integral
from typing import Any, Literal, NamedTuple, cast

from howsparse._checks import (
    check_count,
    check_progress,
)
from howsparse._errors import InputError
from howsparse._types import Seed
from howsparse.covariance import Noise
from howsparse.data import DataOptions
from howsparse.methods.sequence import Progress, Settings, make_settings
from howsparse.models import Model
from howsparse.results import MethodName

Selector = Literal["mcp", "scad", "l0", "iterated"]


class Options(DataOptions, total=False):
    """The keywords of the tests, the bounds, the curve and the scan. All are optional.

    A function that cannot honour a keyword raises an error with the reason.

    Attributes
    ----------
    covariates : array, data frame or dict of columns
        Always in the model and never counted. Categorical columns become indicators, or are
        absorbed as fixed effects.
    n_covariates_removed : int
        The number of covariates, besides the intercept, that were regressed out of X and y
        beforehand. They reduce the degrees of freedom.
    fit_intercept : bool, default True
        Whether a constant is among the covariates.
    groups : array of shape (n_samples,), or a data frame or dict of such columns
        Labels of clusters within which the errors may be dependent, such as batches or families.
        Several columns give multi-way clustering. A list of tuples is one label for each row.
    time : array of shape (n_samples,)
        The rows' order in time, within ``groups`` if those are given. By default a date index, or
        else the order of the rows, is checked for autocorrelation.
    coordinates : array or data frame of shape (n_samples, n_dimensions)
        The spatial position of each row. The errors may be correlated between nearby rows.
    kinship : array, sparse matrix or data frame of shape (n_samples, n_samples)
        A matrix to which the covariance of a random effect is proportional.
    sample_weight : array of shape (n_samples,)
        Precision weights: the inverse of each row's error variance, up to a factor.
    event : array of shape (n_samples,)
        Declares y a right-censored time, which is observed where ``event`` is true.
    offset : array of shape (n_samples,)
        A known term of the linear predictor, such as the logarithm of an exposure.
    feature_groups : array of shape (n_features,), or a dict or series by column name
        Columns with one label count as one feature, as the levels of a categorical column do.
    among : labels, indices, a range, a slice or a mask
        Count only these features, conditionally on the others. Those are covariates where they are
        few, and otherwise a few selected covariates plus a polygenic random effect.
        Labels may be those of feature groups. Integers are labels only where all columns are
        named by integers. The curve, the scan, the planners and the paper's methods reject it.
    missing : {"error", "drop", "mean"}
        By default missing values of X are imputed, the test allows for the imputation error, and
        rows with any other missing value are dropped.
    noise : {"robust", "gaussian"}
        By default the errors may be heteroskedastic, with any dependence that is detected.
        "robust" declares independent rows, and "gaussian" homoskedastic normal errors too.
    background : bool
        Count only the effects that stand out from a dense random effect of all features, fitted by
        REML. That covers dependence between rows without knowledge of its structure, and has no
        power against many small effects. By default it is used only where the data call for it.
    sigma : float
        The standard deviation of the errors, where it is known. It declares them Gaussian.
    model : {"linear", "logistic", "poisson", "multinomial", "ordinal", "cox"}
        Declares one model. By default the null includes nonlinear terms, interactions and links.
    method : str, default "witness"
        Or one of the paper's tests: "threshold", "chi2", "fourier", "intermediate",
        "independent", "infimum", "ustat", "refit", "general", "ols" or "debiased".
    selector : {"mcp", "scad", "l0", "iterated"}
        How "refit" and "general" select features; "mcp" by default.
    n_splits : int
        How many random splits of the rows a test of the paper merges.
    constants : mapping
        Runs a test of the paper as printed, with these constants in place of a calibration.
    rng : int or numpy.random.Generator
        Seeds the bootstrap replicates and the splits. By default the seed is 0. Another number of
        threads changes rounding, which can move a p-value by one replicate.
    n_jobs : int
        The maximum number of threads. By default, or with -1, the current limits are kept.
    progress : callable
        Is called with each count k before "at most k" is tested, and again during a long one.
    """

    among: Any
    noise: Noise | None
    background: bool | None
    sigma: float | None
    model: Model | None
    method: MethodName
    selector: Selector | None
    n_splits: int | None
    constants: Mapping[str, float] | None
    rng: Seed
    n_jobs: int | None
    progress: Progress


_DEFAULTS = {"fit_intercept": True, "method": "witness"}
_KEYWORD_ALIASES = {
    "alpha": "confidence_level",
    "level": "confidence_level",
    "random_state": "rng",
    "seed": "rng",
    "cluster": "groups",
    "clusters": "groups",
    "controls": "covariates",
    "family": "model",
    "coords": "coordinates",
    "status": "event",
    "exposure": "offset",
}
"""The names of the keywords in other libraries."""


class CallOptions(NamedTuple):
    """The keywords of one call, grouped by their consumer."""

    data: DataOptions
    settings: Settings
    n_jobs: int | None
    progress: Progress


def split_options(options: Options) -> CallOptions:
    """Validate the keywords as far as that needs no data, and group them."""
    remaining: dict[str, Any] = dict(options)
    if remaining.pop("among", None) is not None:
        raise InputError(
            "among is for tests and bounds. The curve has no single variance to decompose while "
            "other features are a random effect, and a scan has its regions. Pass the other "
            "features as covariates, or omit among."
        )
    data = {key: remaining.pop(key) for key in DataOptions.__annotations__ if key in remaining}
    n_jobs, progress = remaining.pop("n_jobs", None), remaining.pop("progress", None)
    check_progress(progress)
    return CallOptions(cast(DataOptions, data), make_settings(**remaining), n_jobs, progress)


def accept_options[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Expand ``**options`` in a function's signature, and suggest a name for a mistyped keyword."""
    signature = inspect.signature(function)
    *own, _ = signature.parameters.values()
    shared = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=_DEFAULTS.get(name))
        for name in Options.__annotations__
        if name not in signature.parameters
    ]
    return _wrap_keyword_check(function, signature.replace(parameters=[*own, *shared]), "")


def reject_row_options[**P, R](reason: str) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """Give a reason for the keywords of `Options` that a function lacks."""
    return lambda function: _wrap_keyword_check(function, inspect.signature(function), reason)


def _wrap_keyword_check[**P, R](
    function: Callable[P, R], signature: inspect.Signature, reason: str
) -> Callable[P, R]:
    known = list(signature.parameters)

    def suggest_keyword(keyword: str) -> str:
        if keyword in Options.__annotations__:
            return f" {reason}"
        canonical = _KEYWORD_ALIASES.get(keyword, keyword)
        if canonical == "confidence_level" and canonical not in known:
            return " A test gives a p-value, which can be compared with any level."
        return "".join(
            f" Did you mean {name!r}?" for name in get_close_matches(canonical, known, 1)
        )

    @wraps(function)
    def call_checked(*args: P.args, **kwargs: P.kwargs) -> R:
        for keyword in sorted(kwargs.keys() - known):
            raise TypeError(
                f"{function.__name__}() got an unexpected keyword argument {keyword!r}."
                + suggest_keyword(keyword)
            )
        return function(*args, **kwargs)

    call_checked.__signature__ = signature  # type: ignore[attr-defined]
    return call_checked


def limit_threads(n_jobs: int | None) -> AbstractContextManager[object]:
    """All parallel work is in matrix products, so the limit is put on the BLAS libraries."""
    if n_jobs is None or (isinstance(n_jobs, Integral) and n_jobs == -1):
        return nullcontext()
    # SciPy brings its own BLAS, and only a library that is loaded can be limited.
    import scipy.linalg  # noqa: F401
    from threadpoolctl import threadpool_limits

    return threadpool_limits(check_count("n_jobs", n_jobs, 1))
