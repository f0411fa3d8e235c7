"""Two changes that the paper's tests make to a first estimate."""

import numpy as np

from howsparse._checks import check_count
from howsparse._types import Floats


def keep_largest(coef: Floats, count: int) -> Floats:
    """The nearest vector with at most ``count`` non-zero entries. Ties go to the earlier entry.

    Examples
    --------
    >>> keep_largest(np.array([1.0, -3.0, 0.5, 2.0]), 2)
    array([ 0., -3.,  0.,  2.])
    """
    support = np.flatnonzero(coef)
    kept = support[np.argsort(-np.abs(coef[support]), kind="stable")[: check_count("count", count)]]
    projected = np.zeros_like(coef)
    projected[kept] = coef[kept]
    return projected


def debias(X: Floats, y: Floats, coef: Floats) -> Floats:
    """θ̂ + Xᵀ(y − Xθ̂)/n, on rows that played no part in the estimate θ̂.

    It is unbiased where the columns are uncorrelated, with mean 0 and variance 1.

    Parameters
    ----------
    X : array of shape (n_samples, n_features)
    y : array of shape (n_samples,)
    coef : array of shape (n_features,)
        θ̂.

    Examples
    --------
    >>> X = np.array([[1.0, 1.0], [1.0, -1.0]])
    >>> debias(X, X @ [3.0, 1.0], np.array([2.5, 0.0]))
    array([3., 1.])
    """
    support = np.flatnonzero(coef)
    return coef + (y - X[:, support] @ coef[support]) @ X / len(y)
