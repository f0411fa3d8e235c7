"""The thresholded square-root Lasso, and its iteration over blocks of rows."""

import math
from dataclasses import replace

import numpy as np

from howsparse._checks import check_count, check_positive
from howsparse._errors import InfeasibleError
from howsparse._solver_defaults import MAX_ITER, TOLERANCE, compute_log_features
from howsparse._types import Floats, Indices
from howsparse.solvers._columns import (
    ArrayOrSparse,
    Standardised,
    standardise_regression,
    validate_arrays,
)
from howsparse.solvers._fit import Fit, fit_least_squares
from howsparse.solvers._penalised import solve_sqrt_lasso

# With shorter blocks, a step finds only a handful of equal effects, however large they are.
_ROWS_PER_LOG_FEATURE = 20


def thresholded_sqrt_lasso(
    X: ArrayOrSparse,
    y: Floats,
    penalty: float | None = None,
    *,
    threshold_constant: float = 0.25,
    fit_intercept: bool = False,
) -> Fit:
    """Least squares on the columns to which the square-root Lasso gives large coefficients.

    This is `iterated_sqrt_lasso` with a single block, and takes the same parameters.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((100, 300))
    >>> thresholded_sqrt_lasso(X, 2 * X[:, 3] - X[:, 7] + rng.standard_normal(100)).support
    array([3, 7])
    """
    return iterated_sqrt_lasso(
        X,
        y,
        penalty,
        threshold_constant=threshold_constant,
        n_blocks=1,
        fit_intercept=fit_intercept,
    )


def iterated_sqrt_lasso(
    X: ArrayOrSparse,
    y: Floats,
    penalty: float | None = None,
    *,
    threshold_constant: float = 0.25,
    n_blocks: int | None = None,
    split_rows: bool = True,
    fit_intercept: bool = False,
) -> Fit:
    """Select columns block by block of rows, then fit them by least squares on all rows.

    In each block, the columns selected so far are projected out and the square-root Lasso is
    fitted to what is left. A column joins if its coefficient, on the scale of norm 1, is at least
    (4/3)·σ̂·√(c·log(p/δ)), with δ = 1/p². Here σ̂ comes from a least-squares refit, since the
    Lasso's own estimate, which the paper uses, can be several times too large.

    Parameters
    ----------
    X : array or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    penalty : float, optional
        λ in each block. The default is √(log p / m), for a block with m degrees of freedom.
    threshold_constant : float
        c, which the paper calls c_SL and leaves open.
    n_blocks : int, optional
        Row i goes to block i mod ``n_blocks``. The default is the paper's ⌊log₂ n⌋ + 1, or as
        many as leave each block 20·log p rows if that is fewer.
    split_rows : bool
        The paper's proof needs new rows at each step. If False, every block has all the rows,
        which finds much smaller effects, and the steps end as soon as one adds nothing.
    fit_intercept : bool

    Returns
    -------
    Fit
        Its ``penalty`` is that of the first block, and ``n_iter`` adds up all blocks.

    References
    ----------
    Carpentier and Verzelen, arXiv 1901.08802, Algorithm 1.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.standard_normal((600, 300))
    >>> iterated_sqrt_lasso(X, 2 * X[:, 3] - X[:, 7] + rng.standard_normal(600)).support
    array([3, 7])
    """
    X, y = validate_arrays(X, y)
    full = standardise_regression(X, y, fit_intercept)
    constant = check_positive("threshold_constant", threshold_constant)
    threshold = 4 / 3 * math.sqrt(constant * 3 * compute_log_features(full.n_features))
    n_blocks = _count_blocks(n_blocks, split_rows, *X.shape)
    split = split_rows and n_blocks > 1

    support = np.empty(0, dtype=np.intp)
    fits = []
    for first in range(n_blocks):
        rows = slice(first, None, n_blocks)
        block = standardise_regression(X[rows], y[rows], fit_intercept) if split else full
        fit, found = _select_in_block(block, support, penalty, threshold)
        support = np.union1d(support, found)
        fits.append(fit)
        if not split and not len(found):
            break
    return replace(
        fit_least_squares(full, support),
        penalty=fits[0].penalty,
        converged=all(fit.converged for fit in fits),
        n_iter=sum(fit.n_iter for fit in fits),
    )


def _count_blocks(n_blocks: int | None, split_rows: bool, n_samples: int, n_features: int) -> int:
    if n_blocks is None:
        affordable = int(n_samples / (_ROWS_PER_LOG_FEATURE * compute_log_features(n_features)))
        most = n_samples.bit_length()
        return max(1, min(most, affordable)) if split_rows else most
    count = check_count("n_blocks", n_blocks, 1)
    if split_rows and count > max(1, n_samples // 2):
        raise InfeasibleError(
            f"n_blocks={count} leaves fewer than 2 of the {n_samples} rows in a block. "
            "Use fewer blocks, or leave n_blocks out."
        )
    return count


def _select_in_block(
    block: Standardised, known: Indices, penalty: float | None, threshold: float
) -> tuple[Fit, Indices]:
    """Fit the square-root Lasso given the columns ``known``; return it and the new columns."""
    left = block.residualise_on(known)
    if penalty is None:
        # The threshold guards against noise, so the penalty can be lighter than on its own.
        penalty = math.sqrt(compute_log_features(left.n_features) / max(left.df, 1))
    fit = solve_sqrt_lasso(left, penalty, TOLERANCE, MAX_ITER)
    support = fit.support
    # Once the known columns explain y exactly, what is left is rounding, and no evidence.
    sigma = max(fit_least_squares(left, support).sigma, 1e-8 * float(np.linalg.norm(block.y)))
    sizes = np.abs(fit.coef[support]) / left.columns.scale[support]
    return fit, support[sizes >= threshold * sigma]
