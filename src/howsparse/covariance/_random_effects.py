"""Random effects: Σ = I + τ·U diag(s) Uᵀ, for known eigenvectors U and eigenvalues s."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._covariance import Covariance, CovarianceFamily, compute_reml_deviance
from howsparse.covariance._terms import EffectSource, RandomEffectTerm
from howsparse.design import (
    Design,
    Eigenpairs,
    compute_leading_eigenvectors,
    decompose_factor,
    decompose_psd,
)
from howsparse.storage import check_memory

# Variance ratios τ. The likelihood is flat between adjacent values of the second grid, and beyond
# the ends the effect is negligible or equivalent to a fixed effect.
_COARSE_RATIOS = np.geomspace(1e-3, 1e3, 13)
_REFINEMENT = np.geomspace(0.4, 2.5, 9)
_RANK_TOLERANCE = 1e-9  # A smaller relative eigenvalue of a float64 matrix is rounding error.
_RANDOM_WALK_RANK = 48  # The autoregression describes the higher frequencies.
_MIN_BLOCK_WIDTH = 16  # Fewer columns may be a fit with its y, which needs float64.


@dataclass(frozen=True, eq=False)
class RandomEffect(CovarianceFamily):
    """The eigenvalues sum to n, so that the effect has a mean variance of τ."""

    term: RandomEffectTerm
    eigenvectors: Any
    """Of shape (n, m), dense or sparse."""
    eigenvalues: Floats
    cluster_codes: Indices | None = None
    n_parameters: int = 1
    max_ratio: float = np.inf
    """The upper limit of τ."""
    fixed_ratio: float | None = None
    """A τ that many fits share, as the regions of a scan do. They then share W, in float32."""

    def fit(self, data: Floats) -> Covariance:
        return self._fixed_covariance or self.build_covariance(self.estimate_ratio(data))

    @cached_property
    def _fixed_covariance(self) -> Covariance | None:
        return None if self.fixed_ratio is None else _SymmetricRoot(self, self.fixed_ratio)

    def build_covariance(self, ratio: float) -> Covariance:
        """Build the covariance with τ = ``ratio``."""
        return _SymmetricRoot(self, ratio)

    def estimate_ratio(self, data: Floats) -> float:
        """Estimate τ by REML, in the regression of the last column of ``data`` on the others."""
        gram, coordinates = data.T @ data, self.eigenvectors.T @ data

        def compute_deviance(ratio: float) -> float:
            variances = ratio * self.eigenvalues
            shrunk = gram - (coordinates.T * (variances / (1 + variances))) @ coordinates
            return float(compute_reml_deviance(shrunk, np.log1p(variances).sum(), len(data)))

        return find_variance_ratio(compute_deviance, self.max_ratio)


def find_variance_ratio(compute_deviance: Callable[[float], float], max_ratio: float) -> float:
    """Minimise the deviance over τ ≤ ``max_ratio``, on a coarse grid and then a fine one."""
    coarse = min(np.unique(np.minimum(_COARSE_RATIOS, max_ratio)), key=compute_deviance)
    return float(min(np.minimum(coarse * _REFINEMENT, max_ratio), key=compute_deviance))


class _SymmetricRoot(Covariance):
    """W = Σ^(−½), the GLS transform that is closest to the identity."""

    def __init__(self, effect: RandomEffect, ratio: float) -> None:
        self._eigenvectors, self.n_parameters = effect.eigenvectors, effect.n_parameters
        self.cluster_codes, self._is_shared = effect.cluster_codes, effect.fixed_ratio is not None
        self._roots = np.sqrt(1 + ratio * effect.eigenvalues)
        self.log_determinant = 2 * float(np.log(self._roots).sum())
        self.terms = (replace(effect.term, variance_proportion=ratio / (1 + ratio)),)

    def __call__(self, values: Floats, /) -> Floats:
        is_block = values.ndim == 2 and values.shape[1] >= _MIN_BLOCK_WIDTH
        has_high_rank = self.cluster_codes is None and 2 * len(self._roots) >= len(values)
        if is_block and has_high_rank and values.dtype == np.float32:
            return self._dense_matrix @ values
        if self._is_shared and has_high_rank:
            # Few columns take as long as reading the matrix does. The scaling prevents overflow.
            scale = np.abs(values).max(axis=0, initial=np.finfo(values.dtype).tiny)
            return (self._dense_matrix @ (values / scale).astype(np.float32)) * scale
        return self._scale_eigenvectors(values, 1 / self._roots)

    def apply_inverse(self, values: Floats) -> Floats:
        return self._scale_eigenvectors(values, self._roots)

    @cached_property
    def _dense_matrix(self) -> Floats:
        """W in float32, which takes one product where the eigenvectors take two."""
        factor = (self._eigenvectors * np.sqrt(1 - 1 / self._roots)).astype(np.float32)
        return np.eye(len(factor), dtype=np.float32) - factor @ factor.T

    def _scale_eigenvectors(self, values: Floats, factors: Floats) -> Floats:
        eigenvectors = self._eigenvectors.astype(values.dtype, copy=False)
        changes = (eigenvectors.T @ values).T * (factors - 1).astype(values.dtype)
        return values + eigenvectors @ changes.T


@dataclass(frozen=True, eq=False)
class DecomposedKinship:
    """A kinship that is stored as its eigenpairs, on rows weighted by ``row_scale``."""

    effect: RandomEffect
    row_scale: Floats

    def reweight_rows(self, row_scale: Floats) -> RandomEffect:
        """Build the effect on rows that are weighted by ``row_scale``."""
        effect, change = self.effect, row_scale / self.row_scale
        if np.allclose(change, 1):
            return effect
        factor = effect.eigenvectors * np.sqrt(effect.eigenvalues) * change[:, None]
        return build_spectral_effect(effect.term, decompose_factor(factor, _RANK_TOLERANCE))


def build_spectral_effect(term: RandomEffectTerm, eigenpairs: Eigenpairs) -> RandomEffect:
    """Build the effect whose covariance has these ``eigenpairs``, up to a factor."""
    values, vectors = eigenpairs
    return RandomEffect(term, vectors, values * len(vectors) / values.sum())


def build_cluster_effect(term: RandomEffectTerm, codes: Indices, loadings: Floats) -> RandomEffect:
    """Build one effect for each cluster, which enters row i times ``loadings[i]``."""
    from scipy.sparse import csr_array

    sizes, row_count = np.bincount(codes, loadings**2), len(codes)
    entries = loadings / np.sqrt(np.where(sizes > 0, sizes, 1)[codes])
    eigenvectors = csr_array((entries, codes, np.arange(row_count + 1)))
    return RandomEffect(term, eigenvectors, sizes * row_count / sizes.sum(), codes)


def build_kinship_effect(kinship: Floats, row_scale: Floats) -> RandomEffect:
    """Build the effect of a dense ``kinship``. Negative eigenvalues count as zero."""
    eigenpairs = decompose_psd(kinship * np.outer(row_scale, row_scale), _RANK_TOLERANCE)
    return build_spectral_effect(RandomEffectTerm(EffectSource.KINSHIP), eigenpairs)


def build_background_effect(design: Design, source: EffectSource) -> RandomEffect:
    """Build the random effect of all features, whose covariance is XXᵀ."""

    def decompose_design() -> Eigenpairs:
        row_count, column_count = design.n_samples, design.n_features
        check_memory(
            32 * row_count * min(row_count, column_count),
            f"The background of {row_count:,} rows and {column_count:,} columns",
        )
        return compute_leading_eigenvectors(design)

    eigenpairs = design.get_cached(build_background_effect, decompose_design)
    return build_spectral_effect(RandomEffectTerm(source), eigenpairs)


def build_random_walk(steps: Indices) -> RandomEffect:
    """Build a random walk from its leading eigenvectors, which are cosines in ``steps``."""
    step_count = int(steps.max()) + 1
    frequencies = np.arange(1, min(_RANDOM_WALK_RANK, step_count // 2) + 1)
    cosines = np.cos(np.pi / step_count * np.outer(steps + 0.5, frequencies))
    eigenpairs = Eigenpairs(frequencies**-2.0, np.sqrt(2 / step_count) * cosines)
    return build_spectral_effect(RandomEffectTerm(EffectSource.RANDOM_WALK), eigenpairs)
