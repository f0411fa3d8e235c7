"""Functions of a z-score whose mean is 1 where the z-score's mean is 0, and near 0 far from it.

Both are integrals of cos(ξwx)·exp(ξ²w²/2) over ξ. For x ~ N(a, 1) that has mean cos(ξwa), so the
noise drops out, and the weight on ξ alone decides how the mean depends on a.
"""

import math
from functools import cache

import numpy as np

from howsparse._types import Floats


def evaluate_fourier_kernel(s: float, x: Floats) -> Floats:
    """The paper's φ(s; x), equation 12, whose weight is the triangle 1 − |ξ|."""
    nodes, weights = _quadrature()
    return _integrate_cosines(weights * (1 - nodes), s, x)


def evaluate_intermediate_kernel(r: float, w: float, x: Floats) -> Floats:
    """The paper's η, equation 15, whose weight is a normal density cut off r deviations out."""
    nodes, weights = _quadrature()
    density = weights * np.exp(-0.5 * (r * nodes) ** 2)
    return _integrate_cosines(
        density * r / (math.sqrt(2 * math.pi) * math.erf(r / math.sqrt(2))), w, x
    )


def _integrate_cosines(weights: Floats, width: float, x: Floats) -> Floats:
    frequencies = width * _quadrature()[0]
    return np.cos(np.multiply.outer(x, frequencies)) @ (2 * weights * np.exp(frequencies**2 / 2))


@cache
def _quadrature() -> tuple[Floats, Floats]:
    """Gauss–Legendre on [0, 1]. It gives twelve digits while width·|x| stays under 150."""
    nodes, weights = np.polynomial.legendre.leggauss(64)
    return (nodes + 1) / 2, weights / 2
