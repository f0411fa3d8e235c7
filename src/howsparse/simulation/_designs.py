"""Distributions of the rows of X."""

from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, Literal, get_args

import numpy as np
from numpy.random import Generator

from howsparse._checks import check_choice
from howsparse._errors import InputError
from howsparse._types import Floats
from howsparse.simulation._dependence import Panel, RowDependence

DesignName = Literal[
    "independent",
    "autoregressive",
    "equicorrelated",
    "block",
    "factor",
    "heavy_tailed",
    "genotype",
    "rare_binary",
]
DESIGNS: tuple[str, ...] = get_args(DesignName)
DesignSampler = Callable[[Generator, Panel, RowDependence], Floats]

BLOCK_SIZE = 20
N_FACTORS = 5
TYPICAL_VARIANCES = {"genotype": 0.365, "rare_binary": 0.019}
"""Means of 2f(1−f) and f(1−f) over the frequencies drawn below. Other families have variance 1."""


def build_named_sampler(name: str, n_features: int, correlation: object) -> DesignSampler:
    """Return the sampler of a built-in design."""
    check_choice("design", name, DESIGNS)
    if name in _UNCORRELATED:
        if correlation is not None:
            raise InputError(
                f"design={name!r} has independent columns, so correlation={correlation!r} cannot "
                f"apply. Leave it out, or choose one of {', '.join(map(repr, _CORRELATED))}."
            )
        return partial(_UNCORRELATED[name], p=n_features)
    sampler, default = _CORRELATED[name]
    if correlation is None:
        return partial(sampler, p=n_features, correlation=default)
    if not (isinstance(correlation, Real) and 0 <= float(correlation) < 1):
        raise InputError(f"correlation must be at least 0 and below 1; got {correlation!r}.")
    return partial(sampler, p=n_features, correlation=float(correlation))


def build_gaussian_sampler(covariance: Floats) -> DesignSampler:
    """Return a sampler of normal rows with ``covariance``, which may be singular."""
    if covariance.shape != (len(covariance),) * 2:
        raise InputError(f"covariance must be a square matrix; got shape {covariance.shape}.")
    if not np.allclose(covariance, covariance.T, atol=1e-6 * np.abs(covariance).max()):
        raise InputError("covariance must be symmetric; it differs from its transpose.")
    variances, directions = np.linalg.eigh(covariance)
    if variances[0] < -1e-6 * variances[-1]:
        raise InputError(
            f"covariance must be positive semi-definite; it has the eigenvalue {variances[0]:.3g}."
        )
    # The symmetric root is unique, so X does not depend on LAPACK's choice of eigenvectors.
    return partial(
        _sample_dependent_rows,
        _sample_correlated,
        root=(directions * np.sqrt(variances.clip(0))) @ directions.T,
    )


def _sample_dependent_rows(
    distribution: Callable[..., Floats],
    rng: Generator,
    panel: Panel,
    dependence: RowDependence,
    **shape: Any,
) -> Floats:
    """Filter continuous rows directly. Discrete designs filter their latent normals instead."""
    return dependence.sample_rows(panel, partial(distribution, rng, **shape))


def _sample_correlated(rng: Generator, n: int, root: Floats) -> Floats:
    return rng.standard_normal((n, len(root))) @ root


def _sample_independent(rng: Generator, n: int, p: int) -> Floats:
    return rng.standard_normal((n, p))


def _sample_heavy_tailed(rng: Generator, n: int, p: int) -> Floats:
    return rng.standard_t(3, (n, p)) / np.sqrt(3)


def _sample_rare_binary(rng: Generator, panel: Panel, dependence: RowDependence, p: int) -> Floats:
    from scipy.special import ndtri

    frequency = np.exp(rng.uniform(np.log(0.005), np.log(0.05), p))
    latent = dependence.sample_rows(panel, lambda n: ndtri(rng.random((n, p))))
    return (latent < ndtri(frequency)).astype(float)


def _sample_autoregressive(rng: Generator, n: int, p: int, correlation: float) -> Floats:
    columns = rng.standard_normal((p, n))
    columns[1:] *= np.sqrt(1 - correlation**2)
    for j in range(1, p):
        columns[j] += correlation * columns[j - 1]
    return np.ascontiguousarray(columns.T)


def _add_idiosyncratic_noise(rng: Generator, shared: Floats, proportion: float) -> Floats:
    return np.sqrt(proportion) * shared + np.sqrt(1 - proportion) * rng.standard_normal(
        shared.shape
    )


def _sample_blocks(
    rng: Generator, n: int, p: int, correlation: float, size: int = BLOCK_SIZE
) -> Floats:
    block = np.arange(p) // size
    return _add_idiosyncratic_noise(
        rng, rng.standard_normal((n, block[-1] + 1))[:, block], correlation
    )


def _sample_equicorrelated(rng: Generator, n: int, p: int, correlation: float) -> Floats:
    return _sample_blocks(rng, n, p, correlation, size=p)


def _sample_factor_model(rng: Generator, n: int, p: int, correlation: float) -> Floats:
    loadings = rng.standard_normal((N_FACTORS, p))
    loadings /= np.linalg.norm(loadings, axis=0)
    return _add_idiosyncratic_noise(
        rng, rng.standard_normal((n, N_FACTORS)) @ loadings, correlation
    )


def _sample_genotypes(
    rng: Generator, panel: Panel, dependence: RowDependence, p: int, correlation: float
) -> Floats:
    """Counts of a minor allele on two haplotypes, each a thresholded autoregression."""
    from scipy.special import ndtri

    def sample_haplotype_pairs(n: int) -> Floats:
        return _sample_autoregressive(rng, 2 * n, p, correlation).reshape(2, n, p).swapaxes(0, 1)

    haplotypes = dependence.sample_rows(panel, sample_haplotype_pairs) < ndtri(
        rng.uniform(0.05, 0.5, p)
    )
    return haplotypes.sum(axis=1, dtype=float)


_UNCORRELATED: dict[str, Callable[..., Floats]] = {
    "independent": partial(_sample_dependent_rows, _sample_independent),
    "heavy_tailed": partial(_sample_dependent_rows, _sample_heavy_tailed),
    "rare_binary": _sample_rare_binary,
}
_CORRELATED: dict[str, tuple[Callable[..., Floats], float]] = {
    "autoregressive": (partial(_sample_dependent_rows, _sample_autoregressive), 0.5),
    "equicorrelated": (partial(_sample_dependent_rows, _sample_equicorrelated), 0.5),
    "block": (partial(_sample_dependent_rows, _sample_blocks), 0.9),
    "factor": (partial(_sample_dependent_rows, _sample_factor_model), 0.5),
    "genotype": (_sample_genotypes, 0.95),
}
