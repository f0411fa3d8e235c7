"""The interface of covariance models, and their restricted likelihood (REML)."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._terms import DependenceTerm, RandomEffectTerm


class Covariance(ABC):
    """A fitted covariance Σ of the rows. Calling it applies a GLS transform W, with WΣWᵀ = I."""

    terms: tuple[DependenceTerm, ...]
    """Its components, with their estimates."""
    log_determinant: float
    n_parameters: int = 1
    cluster_codes: Indices | None = None
    """The cluster of each row, for a random intercept."""
    correlation_length: int = 0
    """The number of consecutive rows in time whose errors are correlated."""

    @abstractmethod
    def __call__(self, values: Floats, /) -> Floats:
        """Transform ``values`` of shape (n,) or (n, b), keeping their dtype."""

    @abstractmethod
    def apply_inverse(self, values: Floats) -> Floats:
        """Apply W⁻¹, which gives independent variates the covariance Σ."""

    def compute_aic(self, data: Floats) -> float:
        """Compute Akaike's criterion for the regression of the last column on the others."""
        transformed = self(data)
        gram = transformed.T @ transformed
        deviance = compute_reml_deviance(gram, self.log_determinant, len(data))
        return float(deviance) + 2 * self.n_parameters


class CovarianceFamily(ABC):
    """A parametric family of covariances."""

    @abstractmethod
    def fit(self, data: Floats) -> Covariance:
        """Fit the errors of the regression of the last column of ``data`` on the others."""


class Product(Covariance):
    """Covariances that were each fitted after the GLS transforms of the earlier ones."""

    def __init__(self, factors: tuple[Covariance, ...] = ()) -> None:
        self.factors = factors
        self.log_determinant = sum(factor.log_determinant for factor in factors)
        self.n_parameters = sum(factor.n_parameters for factor in factors)
        codes = (factor.cluster_codes for factor in factors if factor.cluster_codes is not None)
        self.cluster_codes = next(codes, None)
        self.correlation_length = max((factor.correlation_length for factor in factors), default=0)
        self.terms = _combine_terms(factors)

    def __call__(self, values: Floats, /) -> Floats:
        for factor in self.factors:
            values = factor(values)
        return values

    def apply_inverse(self, values: Floats) -> Floats:
        for factor in reversed(self.factors):
            values = factor.apply_inverse(values)
        return values


def _combine_terms(factors: tuple[Covariance, ...]) -> tuple[DependenceTerm, ...]:
    """Merge terms of one kind, and give each random effect's proportion of the total variance.

    (I + τ₁K₁)(I + τ₂K₂) is about I + τ₁K₁ + τ₂K₂, so effect i has the proportion τᵢ / (1 + Στ).
    """
    terms: dict[DependenceTerm, DependenceTerm] = {}
    ratios: dict[RandomEffectTerm, float] = {}
    for factor in factors:
        effects = [term for term in factor.terms if isinstance(term, RandomEffectTerm)]
        independent_proportion = 1 - sum(term.variance_proportion or 0 for term in effects)
        for term in factor.terms:
            terms.setdefault(term.drop_estimates(), term)
        for effect in effects:
            ratio = (effect.variance_proportion or 0) / independent_proportion
            ratios[effect.drop_estimates()] = ratios.get(effect.drop_estimates(), 0) + ratio
    total = 1 + sum(ratios.values())
    for kind, ratio in ratios.items():
        terms[kind] = replace(kind, variance_proportion=ratio / total)
    return tuple(terms.values())


class TriangularFilter(Covariance):
    """Replaces each row by its standardised error of prediction from earlier rows.

    ``matrix`` is sparse, and lower triangular once its rows and columns follow ``order``.
    """

    def __init__(self, matrix: Any, order: Indices, term: DependenceTerm) -> None:
        self._matrix, self._order, self.terms = matrix, order, (term,)
        self.log_determinant = -2 * float(np.log(matrix.diagonal()).sum())

    def __call__(self, values: Floats, /) -> Floats:
        return self._matrix.astype(values.dtype, copy=False) @ values

    def apply_inverse(self, values: Floats) -> Floats:
        from scipy.sparse.linalg import spsolve_triangular

        order, solution = self._order, np.empty_like(values)
        triangle = self._matrix[order][:, order]
        solution[order] = spsolve_triangular(triangle, values[order].astype(float))
        return solution


def compute_reml_deviance(gram: Floats, log_determinant: Floats | float, row_count: int) -> Floats:
    """Compute −2 log of the restricted likelihood from the Gram matrix of W·[terms, y]."""
    size = gram.shape[-1]
    # The ridge keeps the factorisation from failing on a fit that is exact up to rounding.
    roots = np.linalg.cholesky(gram + 1e-12 * gram * np.eye(size)).diagonal(axis1=-2, axis2=-1)
    logs = 2 * np.log(roots)
    return log_determinant + logs[..., :-1].sum(axis=-1) + (row_count - size + 1) * logs[..., -1]


def compute_residual(data: Floats, transformed: Floats | None = None) -> Floats:
    """Compute the residual of the last column, with coefficients from ``transformed`` if given."""
    gram = data.T @ data if transformed is None else transformed.T @ transformed
    return data[:, -1] - data[:, :-1] @ np.linalg.solve(gram[:-1, :-1], gram[:-1, -1])
