"""Shocks of each period on which the units of a panel load differently (interactive effects)."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._covariance import (
    Covariance,
    CovarianceFamily,
    Product,
    compute_residual,
)
from howsparse.covariance._random_effects import build_cluster_effect
from howsparse.covariance._terms import EffectSource, RandomEffectTerm

_MAX_FACTOR_COUNT = 4
_RIDGE = 0.01  # Of the mean information in one period, for units with fewer rows than factors.
_TERM = RandomEffectTerm(EffectSource.COMMON_SHOCKS)


@dataclass(frozen=True, eq=False)
class CommonShocks(CovarianceFamily):
    """Each factor is a random effect of the period, times a loading of the unit.

    The loadings are principal components of ``features`` or of the residual. Those of the features
    are precise even with few periods, and they are the ones through which shocks bias a score.
    Those of the residual are fitted to y, so each counts as a parameter.
    """

    units: Indices
    periods: Indices
    features: Floats

    def fit(self, data: Floats) -> Covariance:
        from_residual = self._estimate_loadings(compute_residual(data)[:, None])
        fits = (
            self._fit_factors(data, self._feature_loadings, 1),
            self._fit_factors(data, from_residual, int(self.units.max())),
        )
        return min(fits, key=lambda fit: fit.compute_aic(data))

    @cached_property
    def _feature_loadings(self) -> Floats:
        return self._estimate_loadings(self.features)

    def _fit_factors(self, data: Floats, loadings: Floats, parameter_count: int) -> Covariance:
        """Add one factor after another, while Akaike's criterion falls."""
        factors: list[Covariance] = []
        for loading in loadings:
            effect = build_cluster_effect(_TERM, self.periods, loading[self.units])
            factor = replace(effect, n_parameters=parameter_count).fit(data)
            if factor.compute_aic(data) >= Product().compute_aic(data):
                break
            factors.append(factor)
            data = factor(data)
        return Product(tuple(factors))

    def _estimate_loadings(self, values: Floats) -> Floats:
        """The leading left singular vectors of the units × (periods · columns) matrix, as rows."""
        from scipy.sparse import csr_array
        from scipy.sparse.linalg import svds

        row_count, width = values.shape
        scale = np.abs(values).max()
        # Equal loadings are the random intercept of the periods.
        sums = np.column_stack([np.bincount(self.periods, column) for column in values.T])
        values = values - (sums / np.bincount(self.periods)[:, None])[self.periods]
        columns = (self.periods[:, None] * width + np.arange(width)).ravel()
        matrix = csr_array((values.ravel(), (np.repeat(self.units, width), columns)))
        count = min(_MAX_FACTOR_COUNT, min(matrix.shape) - 2)
        if count < 1 or np.abs(matrix.data).max() < 1e-5 * scale:
            return np.empty((0, matrix.shape[0]))
        _, singular_values, shocks = svds(matrix, count, tol=1e-3, rng=0)
        shocks = shocks[np.argsort(-singular_values)].T
        # In an unbalanced panel, each unit is regressed on the shocks of its own periods only.
        by_period = shocks.reshape(-1, width, count)
        incidence = csr_array((np.ones(row_count), (self.units, self.periods)))
        grams = incidence @ (by_period.mT @ by_period).reshape(len(by_period), -1)
        grams = grams.reshape(-1, count, count) + _RIDGE * np.eye(count) / len(by_period)
        loadings = np.linalg.solve(grams, (matrix @ shocks)[..., None])[..., 0]
        return np.linalg.qr(loadings)[0].T
