"""Working-set wrappers of the solvers, for subsamples of designs that may not fit in memory."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from howsparse import solvers
from howsparse._solver_defaults import compute_log_features
from howsparse._types import Floats, Indices
from howsparse.methods.paper._subsample import EXACT_FIT, Subsample, fit_least_squares
from howsparse.search import find_largest

SELECTORS = ("mcp", "scad", "l0", "iterated")
# The minimum number of columns that a pass over X adds to the working set, which trades passes for
# memory. Nodewise regressions are sparser and more numerous, so their step is smaller.
_WORKING_SET_STEP = 128
_NODEWISE_WORKING_SET_STEP = 16


class SolverConvergenceError(Exception):
    """A solver reached ``max_iter``, so tests that depend on its fit are invalid."""


@dataclass(frozen=True)
class SparseFit:
    """The non-zero coefficients of a fit, in the units of the design."""

    support: Indices
    coef: Floats

    def compute_residual(self, rows: Subsample) -> Floats:
        """Return the residual on ``rows``, which need not be the training rows."""
        return rows.y - rows.read_columns(self.support) @ self.coef

    def keep_largest(self, count: int) -> SparseFit:
        """Hard-threshold to the ``count`` largest coefficients."""
        kept = np.flatnonzero(solvers.keep_largest(self.coef, count))
        return SparseFit(self.support[kept], self.coef[kept])

    def refit_least_squares(self, rows: Subsample) -> SparseFit:
        """Refit the support by least squares, which removes the shrinkage."""
        return SparseFit(self.support, fit_least_squares(rows, self.support).coef)


def fit_sqrt_lasso(rows: Subsample, penalty: float) -> SparseFit:
    """Fit the square-root Lasso of y."""
    return _fit_on_working_set(rows, partial(solvers.sqrt_lasso, penalty=penalty))


def compute_practical_penalty(rows: Subsample) -> float:
    """Return the λ at which the square-root Lasso selects scores above about σ·√(2·log p).

    Its threshold is λ times the residual norm, which includes the shrinkage bias of every selected
    feature. The universal penalty √(2·log p / m) ignores that bias, and under-selects when there
    are many large effects. Using max(p, m) for p limits false selections when p is small.
    """
    threshold = 2 * math.log(max(rows.n_features, rows.df))
    return (rows.df / threshold + len(select_features(rows, "l0", {}))) ** -0.5


def find_nodewise_predictors(rows: Subsample, feature: int) -> Indices:
    """Return the support of the nodewise regression of ``feature`` on the other columns."""
    penalty = solvers.universal_penalty(rows.df, rows.n_features)
    return _fit_on_working_set(rows, partial(solvers.sqrt_lasso, penalty=penalty), feature).support


def select_features(rows: Subsample, selector: str, constants: Mapping[str, float]) -> Indices:
    """Return the support that ``selector`` chooses."""
    log_p = compute_log_features(rows.n_features)
    if selector in ("mcp", "scad"):
        # The square-root Lasso's own σ̂, which the paper uses, can be several times too large.
        sigma = fit_least_squares(rows, select_features(rows, "l0", {})).sigma
        level = constants.get("c_eta", math.sqrt(2)) * sigma * math.sqrt(log_p)
        return _fit_on_working_set(rows, partial(getattr(solvers, selector), penalty=level)).support

    def run_selector(X: Floats, y: Floats) -> solvers.Fit:
        # These solvers use the log of the working set's size, so rescale to log p.
        ratio = log_p / compute_log_features(X.shape[1])
        if selector == "l0":
            return solvers.l0_selection(X, y, cost=constants.get("c_0", 2.0) * ratio)
        constant = constants.get("c_sl", 0.25) * ratio
        return solvers.iterated_sqrt_lasso(X, y, threshold_constant=constant)

    return _fit_on_working_set(rows, run_selector).support


def _fit_on_working_set(
    rows: Subsample, solve: Callable[[Floats, Floats], solvers.Fit], feature: int | None = None
) -> SparseFit:
    """Regress y or ``feature`` on a working set, grown until it holds the best unselected column.

    If the penalised fit excludes that column, it satisfies the optimality conditions on all of X.
    Only the working set is ever stored densely.
    """
    target, allowed, step = rows.y, rows.varying.copy(), _WORKING_SET_STEP
    if feature is not None:
        target, step = rows.read_unit_columns(np.array([feature]))[:, 0], _NODEWISE_WORKING_SET_STEP
        allowed[feature] = False
    working_set, columns = np.empty(0, np.intp), np.empty((len(target), 0))
    fit, residual = SparseFit(working_set, np.empty(0)), target
    while np.linalg.norm(residual) > EXACT_FIT * np.linalg.norm(target):
        scores = np.where(allowed, np.abs(rows.correlate_columns(residual)), 0)
        scores[fit.support] = 0
        if scores.argmax() in working_set or not scores.any():
            break
        scores[working_set] = 0
        new = find_largest(scores, max(step, len(working_set) // 2))
        new = new[scores[new] > 0]
        working_set, columns = (
            np.append(working_set, new),
            np.hstack([columns, rows.read_columns(new)]),
        )
        solution = solve(columns, target)
        if not solution.converged:
            raise SolverConvergenceError
        fit = SparseFit(working_set[solution.support], solution.coef[solution.support])
        residual = target - columns @ solution.coef
    return fit
