"""Truncated power bases, from which all nonlinear terms are built."""

import numpy as np
from numpy.typing import ArrayLike

from howsparse._types import Floats


def compute_truncated_powers(x: Floats, knots: Floats, degree: int) -> Floats:
    """Return (x − knot)₊ ** degree, broadcast: a step for degree 0, and a hinge for degree 1."""
    if degree == 0:
        return (x > knots).astype(float)
    return np.maximum(x - knots, 0) ** degree


def build_spline_basis(
    x: Floats, knot_quantiles: ArrayLike = (), *, degree: int = 2, knot_degree: int = 1
) -> Floats:
    """Return the nonlinear basis functions of the vector ``x``, one in each row.

    The rows are x², ..., x ** degree, and then one truncated power of ``knot_degree`` for a knot
    at each of the ``knot_quantiles`` of ``x``. The constant and ``x`` itself are not included.

    Examples
    --------
    >>> build_spline_basis(np.array([-1.0, 0.0, 2.0]), [0.5])
    array([[1., 0., 4.],
           [0., 0., 2.]])
    """
    knots = np.quantile(x, np.asarray(knot_quantiles, float))
    powers = [x**exponent for exponent in range(2, degree + 1)]
    return np.vstack([*powers, compute_truncated_powers(x, knots[:, None], knot_degree)])
