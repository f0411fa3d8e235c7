"""The square-root Lasso, MCP and SCAD."""

import math
import warnings

import numpy as np

from howsparse._checks import check_count, check_positive
from howsparse._errors import ConvergenceWarning
from howsparse._solver_defaults import MAX_ITER, TOLERANCE, compute_log_features
from howsparse._types import Floats
from howsparse.solvers._columns import ArrayOrSparse, Standardised, standardise_regression
from howsparse.solvers._fit import Fit, unscale_coefficients
from howsparse.solvers._penalties import (
    LASSO_PIECES,
    Penalty,
    build_mcp_pieces,
    build_scad_pieces,
    universal_penalty,
)
from howsparse.solvers._working_set import WorkingSet

# The residual norm is at least this fraction of ‖y‖: at zero it has no gradient.
_MIN_RESIDUAL = 1e-7
# The path to the default level falls by the first factor, and ends at this fraction of the best
# level.
_PATH_STEP, _PATH_END = 0.7, 0.4


def sqrt_lasso(
    X: ArrayOrSparse,
    y: Floats,
    penalty: float | None = None,
    *,
    fit_intercept: bool = False,
    tol: float = TOLERANCE,
    max_iter: int = MAX_ITER,
) -> Fit:
    """The square-root Lasso: minimise ‖y − Tb‖₂ + λ‖b‖₁, where T is X with columns of norm 1.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    penalty : float, optional
        λ, which has no units. From 1 upward the fit is empty. The default is √(2·log p / n).
    fit_intercept : bool
        Whether to centre y and the columns first.
    tol : float
        The optimality conditions must hold to this fraction of the penalty's slope at zero.
    max_iter : int
        The most rounds, each at most one pass over X. A `ConvergenceWarning` tells if they
        ran out.

    References
    ----------
    Belloni, Chernozhukov and Wang (2011), Biometrika 98, 791–806.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((100, 300))
    >>> sqrt_lasso(X, 2 * X[:, 3] - X[:, 7] + rng.standard_normal(100)).support
    array([3, 7])
    """
    return solve_sqrt_lasso(standardise_regression(X, y, fit_intercept), penalty, tol, max_iter)


def mcp(
    X: ArrayOrSparse,
    y: Floats,
    penalty: float | None = None,
    *,
    concavity: float = 3.0,
    fit_intercept: bool = False,
    tol: float = TOLERANCE,
    max_iter: int = MAX_ITER,
) -> Fit:
    """A stationary point of ``½‖y − Tb‖² + ΣP(|bⱼ|)``, with P′(t) = (ν − t/a)₊.

    Parameters
    ----------
    X, y, fit_intercept, tol, max_iter
        As for `sqrt_lasso`; T is X with columns of norm 1.
    penalty : float, optional
        ν, in the units of y. The default is σ̂·√(2·log p), with σ̂ estimated from the data.
    concavity : float
        a, above 1. Coefficients beyond aν are not shrunk.

    References
    ----------
    Zhang (2010), Annals of Statistics 38, 894–942.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((100, 300))
    >>> mcp(X, 2 * X[:, 3] - X[:, 7] + rng.standard_normal(100)).support
    array([3, 7])
    """
    pieces = build_mcp_pieces(concavity)
    return _solve_concave(
        standardise_regression(X, y, fit_intercept), pieces, penalty, tol, max_iter
    )


def scad(
    X: ArrayOrSparse,
    y: Floats,
    penalty: float | None = None,
    *,
    concavity: float = 3.7,
    fit_intercept: bool = False,
    tol: float = TOLERANCE,
    max_iter: int = MAX_ITER,
) -> Fit:
    """A stationary point of ``½‖y − Tb‖² + ΣP(|bⱼ|)``, with P′(t) = min(ν, (aν − t)₊/(a − 1)).

    The parameters are those of `mcp`, but the concavity a must be above 2.

    References
    ----------
    Fan and Li (2001), Journal of the American Statistical Association 96, 1348–1360.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((100, 300))
    >>> scad(X, 2 * X[:, 3] - X[:, 7] + rng.standard_normal(100)).support
    array([3, 7])
    """
    pieces = build_scad_pieces(concavity)
    return _solve_concave(
        standardise_regression(X, y, fit_intercept), pieces, penalty, tol, max_iter
    )


def solve_sqrt_lasso(
    regression: Standardised, penalty: float | None, tol: float, max_iter: int
) -> Fit:
    """`sqrt_lasso` on data that are standardised already."""
    if penalty is None:
        penalty = universal_penalty(len(regression.y), regression.n_features)
    ratio = check_positive("penalty", penalty)
    state = WorkingSet(regression)
    floor = ratio * _MIN_RESIDUAL * math.sqrt(state.rss)
    converged = _solve_or_warn(state, Penalty(LASSO_PIECES, floor, ratio), tol, max_iter)
    value = math.sqrt(state.rss) + ratio * float(np.abs(state.get_solution()[1]).sum())
    return _build_fit(regression, state, value, ratio, converged)


def _solve_concave(
    regression: Standardised, pieces: Floats, level: float | None, tol: float, max_iter: int
) -> Fit:
    if level is None:
        state, level = _follow_path(regression)
    else:
        state, level = WorkingSet(regression), check_positive("penalty", level)
    penalty = Penalty(pieces, level)
    converged = _solve_or_warn(state, penalty, tol, max_iter)
    value = state.rss / 2 + penalty.compute_total(state.get_solution()[1])
    return _build_fit(regression, state, value, level, converged)


def _follow_path(regression: Standardised) -> tuple[WorkingSet, float]:
    """The default level σ̂·√(2·log p), and a start for the fit at that level.

    The noise cannot be measured until the signal is fitted, and a square-root Lasso misses signal
    that is spread over many columns. So MCP's level is lowered step by step, and σ̂ comes from the
    least-squares refit that minimises log RSS + 2·k·log p / (n − k).
    """
    state = WorkingSet(regression)
    df, spread = regression.df, math.sqrt(2 * compute_log_features(regression.n_features))
    penalty, min_rss = spread**2, _MIN_RESIDUAL**2 * state.rss
    best_size, best_rss, sigma = 0, state.rss, math.sqrt(state.rss / max(df, 1))
    level = float(np.abs(regression.scores).max())
    while level > _PATH_END * spread * sigma:
        level *= _PATH_STEP
        state.solve(Penalty(build_mcp_pieces(3.0), level), tolerance=0.05, max_rounds=2)
        size = len(state.get_solution()[0])
        # Far past the best size, the path only fits noise.
        if size > min(df // 2, 2 * best_size + 100):
            break
        rss = max(state.compute_refitted_rss(), min_rss)
        if math.log(best_rss / rss) > penalty * (size / (df - size) - best_size / (df - best_size)):
            best_size, best_rss, sigma = size, rss, math.sqrt(rss / (df - size))
    return state, spread * sigma


def _solve_or_warn(state: WorkingSet, penalty: Penalty, tol: float, max_iter: int) -> bool:
    converged = state.solve(
        penalty, check_positive("tol", tol), check_count("max_iter", max_iter, 1)
    )
    if not converged:
        warnings.warn(
            f"The optimality conditions do not hold to tol={tol:g} after max_iter={max_iter} "
            "rounds. Raise max_iter, tol or the penalty.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return converged


def _build_fit(
    regression: Standardised, state: WorkingSet, value: float, penalty: float, converged: bool
) -> Fit:
    coef, intercept = unscale_coefficients(regression, *state.get_solution())
    sigma = math.sqrt(state.rss / len(regression.y))
    return Fit(coef, intercept, sigma, value, penalty, converged, state.n_rounds)
