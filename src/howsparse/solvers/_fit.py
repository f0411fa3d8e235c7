"""The result type of the solvers, and least squares on a given support."""

import math
from dataclasses import dataclass

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.solvers._columns import ArrayOrSparse, Standardised, standardise_regression


@dataclass(frozen=True)
class Fit:
    """A fitted linear model, in the units of the caller's X and y."""

    coef: Floats
    intercept: float
    sigma: float
    """The noise level: √(RSS/n) for a penalised fit, √(RSS/(n − rank)) for least squares."""
    objective: float
    """The value of what was minimised. For least squares, the RSS."""
    penalty: float = 0.0
    converged: bool = True
    """Whether the optimality conditions were found to hold on every column."""
    n_iter: int = 0
    """Rounds of the working-set loop. Each reads X at most once."""

    @property
    def support(self) -> Indices:
        """The columns with non-zero coefficients, in rising order."""
        return np.flatnonzero(self.coef)


def unscale_coefficients(
    regression: Standardised, support: Indices, values: Floats
) -> tuple[Floats, float]:
    """Convert coefficients of unit-norm columns to the original units, with the intercept."""
    coef = np.zeros(regression.n_features)
    coef[support] = values * regression.columns.scale[support]
    return coef, regression.y_mean - float(regression.x_mean[support] @ coef[support])


def solve_gram(gram: Floats, scores: Floats) -> tuple[Floats, int]:
    """The least-norm solution of normal equations, and their rank."""
    from scipy.linalg import lstsq

    step, _, rank, _ = lstsq(gram, scores, cond=1e-13, check_finite=False, lapack_driver="gelsy")
    return step, int(rank)


def fit_least_squares(regression: Standardised, support: Indices) -> Fit:
    """The fit on the columns ``support``; of least norm, if they are dependent."""
    values, rank, residual = np.zeros(len(support)), 0, regression.y
    if len(support):
        chosen = regression.columns.select_columns(support)
        gram = chosen.compute_cross_products(chosen)
        # One step of iterative refinement recovers the digits that the normal equations lose.
        for _ in range(2):
            step, rank = solve_gram(gram, chosen.correlate(residual))
            values += step
            residual = regression.y - chosen.combine(values)
    rss = float(residual @ residual)
    sigma = math.sqrt(rss / max(regression.df - rank, 1))
    return Fit(*unscale_coefficients(regression, support, values), sigma, rss)


def refit(X: ArrayOrSparse, y: Floats, support: Indices, *, fit_intercept: bool = False) -> Fit:
    """Least squares on chosen columns, which undoes a penalty's shrinkage.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    support : array of int
        The columns to fit. All others get a coefficient of zero.
    fit_intercept : bool

    Examples
    --------
    >>> X = np.random.default_rng(0).standard_normal((20, 4))
    >>> refit(X, 2 * X[:, 1] - X[:, 3], [1, 3]).coef.round(6)
    array([ 0.,  2.,  0., -1.])
    """
    return fit_least_squares(
        standardise_regression(X, y, fit_intercept), np.asarray(support, dtype=np.intp)
    )
