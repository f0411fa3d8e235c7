"""A random effect with a sparse kinship K, computed by products with K alone.

Every function of K is a Chebyshev series, so time and memory are linear in its non-zero entries,
whatever the size of its connected components.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.polynomial import chebyshev

from howsparse._types import Floats
from howsparse.covariance._covariance import Covariance, CovarianceFamily, compute_reml_deviance
from howsparse.covariance._random_effects import find_variance_ratio
from howsparse.covariance._terms import EffectSource, RandomEffectTerm
from howsparse.data import estimate_spectral_bounds

_MAX_RATIO = 30.0  # A heritability of 97%. The degree of the series grows with its square root.
_DEGREE_FACTOR = 6  # Times the root of the condition number, for a relative error near exp(−12).
_PROBE_COUNT = 16  # Their error in the log determinant is under a quarter of the score's spread.


class SparseKinship(CovarianceFamily):
    """Σ = I + τK, where K is shifted to be positive semidefinite and has a mean diagonal of 1."""

    def __init__(self, kinship: Any, row_scale: Floats) -> None:
        from scipy.sparse import csr_array, eye_array

        row_count = len(row_scale)
        weighted = csr_array(kinship * row_scale * row_scale[:, None])
        smallest, largest = estimate_spectral_bounds(weighted)
        # Thresholding a kinship leaves negative eigenvalues. A shift only reparametrises τ.
        shift = max(-smallest, 0)
        self._largest = (largest + shift) / (weighted.diagonal().mean() + shift)
        identity = eye_array(row_count, format="csr")
        self._operator = 2 / (largest + shift) * (weighted + shift * identity) - identity
        """K with its spectrum mapped into [−1, 1]."""
        self._degree = self._get_degree(_MAX_RATIO)
        nodes = chebyshev.chebpts1(self._degree + 1)
        self._eigenvalues = self._largest * (nodes + 1) / 2
        self._quadrature = np.linalg.inv(chebyshev.chebvander(nodes, self._degree)).T
        """From the moments vᵀTₖ(K)v to weights w with vᵀf(K)v = Σ wⱼ·f(eigenvalues[j])."""
        self._multiplicities = self._quadrature @ self._estimate_traces()

    def _get_degree(self, ratio: float) -> int:
        return math.ceil(_DEGREE_FACTOR * math.sqrt(1 + ratio * self._largest))

    def _estimate_traces(self) -> Floats:
        """Hutchinson's estimate of each tr Tₖ(K). The first three, which matter most, are exact."""
        operator, row_count = self._operator, self._operator.shape[0]
        probes = np.sign(np.random.default_rng(0).standard_normal((row_count, _PROBE_COUNT)))
        images = _iterate_chebyshev(operator, probes, self._degree)
        traces = np.array([np.vdot(probes, image) for image in images]) / _PROBE_COUNT
        traces[1:3] = operator.trace(), 2 * np.square(operator.data).sum() - row_count
        return traces

    def fit(self, data: Floats) -> Covariance:
        moments = [data.T @ t for t in _iterate_chebyshev(self._operator, data, self._degree)]
        weights = np.tensordot(self._quadrature, np.array(moments), 1)

        def compute_log_determinant(ratio: float) -> float:
            return float(self._multiplicities @ np.log1p(ratio * self._eigenvalues))

        def compute_deviance(ratio: float) -> float:
            gram = np.tensordot(1 / (1 + ratio * self._eigenvalues), weights, 1)
            return float(compute_reml_deviance(gram, compute_log_determinant(ratio), len(data)))

        ratio = find_variance_ratio(compute_deviance, _MAX_RATIO)
        root = _ChebyshevRoot(self._operator, ratio * self._largest, self._get_degree(ratio))
        root.log_determinant = compute_log_determinant(ratio)
        proportion = ratio / (1 + ratio)
        root.terms = (RandomEffectTerm(EffectSource.KINSHIP, variance_proportion=proportion),)
        return root


class _ChebyshevRoot(Covariance):
    """W = Σ^(−½), where Σ has the eigenvalues 1 to 1 + ``spread``."""

    def __init__(self, operator: Any, spread: float, degree: int) -> None:
        self._operator, self._spread, self._degree = operator, spread, degree

    def __call__(self, values: Floats, /) -> Floats:
        return self._apply_power(values, -0.5)

    def apply_inverse(self, values: Floats) -> Floats:
        return self._apply_power(values, 0.5)

    def _apply_power(self, values: Floats, exponent: float) -> Floats:
        nodes = chebyshev.chebpts1(self._degree + 1)
        powers = (1 + self._spread * (nodes + 1) / 2) ** exponent
        coefficients = chebyshev.chebfit(nodes, powers, self._degree)
        operator, total = self._operator.astype(values.dtype), np.zeros_like(values)
        images = _iterate_chebyshev(operator, values, self._degree)
        for coefficient, image in zip(coefficients.tolist(), images, strict=True):
            total += coefficient * image
        return total


def _iterate_chebyshev(operator: Any, values: Floats, degree: int) -> Iterator[Floats]:
    """Yield Tₖ(operator)·values for k = 0 .. ``degree``."""
    previous, current = values, operator @ values
    yield previous
    for _ in range(degree):
        yield current
        previous, current = current, 2 * (operator @ current) - previous
