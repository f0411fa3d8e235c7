"""The priors behind the lower bounds of Carpentier and Verzelen (2021), arXiv 1901.08802.

They are meant for independent standard normal features and unit noise.
"""

import math
from dataclasses import KW_ONLY, dataclass

import numpy as np
from numpy.random import Generator

from howsparse._checks import check_count, check_positive
from howsparse._errors import InputError
from howsparse._types import Floats


def compute_energy_scale(k: int, n: int, p: int) -> float:
    """Return (k/n)·log(1 + √p/k), the squared norm below which k effects are undetectable."""
    return k / n * math.log1p(math.sqrt(p) / k) if k else 0.0


@dataclass(frozen=True)
class _PriorPair:
    """Least favourable priors for "at most k0" and for up to ``n_extra`` further effects."""

    k0: int
    n_extra: int
    _: KW_ONLY
    alternative: bool = True
    scale: float = 1.0

    def __post_init__(self) -> None:
        for name in ("k0", "n_extra"):
            object.__setattr__(self, name, check_count(name, getattr(self, name), 1))
        check_positive("scale", self.scale)
        if self.n_extra > self.k0:
            raise InputError(f"n_extra must be at most k0 = {self.k0}; got {self.n_extra}.")

    def _check_feature_count(self, p: int) -> None:
        if self.k0 + self.n_extra > p:
            raise InputError(
                f"n_features must be at least k0 + n_extra = {self.k0 + self.n_extra}; got {p}."
            )


class EqualEnergy(_PriorPair):
    """k0, or k0 + n_extra, effects of equal size and one total energy (Lemma 17).

    Either way the data are close to pure noise of a larger variance.

    Parameters
    ----------
    k0, n_extra : int
        The count under the null, and the further effects under the alternative (at most k0).
    alternative : bool, default True
        False draws from the null.
    scale : float, default 1
        Multiplies the coefficients. At 1 no test can succeed; raise it to trace a power curve.

    Examples
    --------
    >>> from howsparse.simulation import EqualEnergy, simulate
    >>> len(simulate(100, 400, coef=EqualEnergy(k0=5, n_extra=3)).support)
    8
    """

    def compute_energy(self, n: int, p: int) -> float:
        """The squared norm of the coefficients at ``scale=1``, for n rows and p features."""
        k0, energy = self.k0, compute_energy_scale(self.k0, n, p) / 2
        if all(k * (math.log(math.sqrt(p) / k) - 1.5) >= n for k in (k0, k0 + self.n_extra)):
            exponent = (k0 * math.log(p / (2 * math.e * k0)) - 2 * math.log(4 * k0)) / n
            return max(energy, math.expm1(exponent))
        return energy

    def sample_coefficients(self, n: int, p: int, rng: Generator) -> Floats:
        """One vector of p coefficients."""
        self._check_feature_count(p)
        count = self.k0 + (self.n_extra if self.alternative else 0)
        size = self.scale * math.sqrt(self.compute_energy(n, p) / count)
        coef = np.zeros(p)
        coef[rng.choice(p, count, replace=False)] = rng.choice([-size, size], count)
        return coef


class MatchedMoments(_PriorPair):
    """Many tiny effects, from two distributions with 4·log p matching moments (Lemmas 18, 19).

    About k0 − n_extra/2 coefficients are non-zero under the null, and k0 + n_extra/2 under the
    alternative. A sample whose count falls outside its hypothesis is repeated. The lemmas need
    k0 ≤ n and n_extra ≥ max(k0^(2/3), p^(1/4)).

    Parameters
    ----------
    k0, n_extra : int
        The count under the null, and the most further effects under the alternative (at most k0).
    alternative : bool, default True
        False draws from the null.
    scale : float, default 1
        Multiplies the paper's largest size, √(log p / n)/(10e), at which no test can succeed.

    Examples
    --------
    >>> from howsparse.simulation import MatchedMoments, simulate
    >>> null = MatchedMoments(k0=60, n_extra=30, alternative=False)
    >>> len(simulate(100, 400, coef=null).support) <= 60
    True
    """

    def compute_measure(self, p: int) -> tuple[Floats, Floats]:
        """Return the magnitudes in (0, 1] that a coefficient can take, and their probabilities."""
        upper_count = self.k0 + self.n_extra / 2
        ratio = (self.k0 - self.n_extra / 2) / upper_count
        degree = 2 * math.ceil(2 * math.log(p))
        min_magnitude = math.tanh(math.acosh((1 + ratio) / (1 - ratio)) / degree)
        # Lagrange weights that extrapolate to 0 from Chebyshev's extrema on [least², 1] annul
        # every power of t² up to the degree, so their positive and negative parts share moments.
        angles = np.linspace(0, np.pi, degree // 2 + 1)
        nodes = (1 + min_magnitude**2) / 2 - (1 - min_magnitude**2) / 2 * np.cos(angles)
        others = [np.delete(nodes, j) for j in range(len(nodes))]
        weights = (1 - ratio) * np.prod(others / (others - nodes[:, None]), axis=1)
        selected = (weights > 0) == self.alternative
        return np.sqrt(nodes[selected]), np.abs(weights[selected]) * upper_count / p

    def sample_coefficients(self, n: int, p: int, rng: Generator) -> Floats:
        """One vector of p coefficients."""
        self._check_feature_count(p)
        magnitudes, probabilities = self.compute_measure(p)
        allowed = range(self.k0 + 1)
        if self.alternative:
            allowed = range(self.k0 + 1, self.k0 + self.n_extra + 1)
        while (count := int(rng.binomial(p, probabilities.sum()))) not in allowed:
            pass
        largest = self.scale * math.sqrt(math.log(p) / n) / (10 * math.e)
        sizes = largest * rng.choice(magnitudes, count, p=probabilities / probabilities.sum())
        coef = np.zeros(p)
        coef[rng.choice(p, count, replace=False)] = sizes * rng.choice([-1.0, 1.0], count)
        return coef


@dataclass(frozen=True)
class Unidentifiable:
    """n standard normal effects on n rows, which hide one more effect (Proposition 1).

    It needs ``n_features = n_samples + 1``. However small ``sigma`` is, no test of "at most n"
    can succeed.

    Parameters
    ----------
    last : float, default 0
        The last coefficient: 0 under the null, and tiny under the alternative.

    Examples
    --------
    >>> from howsparse.simulation import Unidentifiable, simulate
    >>> len(simulate(20, 21, coef=Unidentifiable(last=1e-3), sigma=1e-9).support)
    21
    """

    last: float = 0.0

    def sample_coefficients(self, n: int, p: int, rng: Generator) -> Floats:
        """One vector of p coefficients."""
        if p != n + 1:
            raise InputError(f"Unidentifiable needs n_features = n_samples + 1 = {n + 1}; got {p}.")
        return np.append(rng.standard_normal(n), self.last)


Prior = EqualEnergy | MatchedMoments | Unidentifiable
