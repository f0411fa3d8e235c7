"""Preprocessed data, and dependence between rows that is not serial.

Each scenario samples a true null, or the same data with one further effect.
"""

from functools import partial

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import howsparse
from scenarios.misspecified import Scenario, sample_autoregression, sample_panel, standardise


def add_effects(X, errors, extra, z=18, extra_z=11):
    """Two effects of ``z`` naive standard errors, and with ``extra`` a third of ``extra_z``."""
    slopes = np.array([z, -z, extra * extra_z]) / np.linalg.norm(X[:, :3], axis=0)
    return X[:, :3] @ slopes * errors.std() + errors


def sample_residualised(n, p, covariate_count, rng, extra, declared=False):
    """Covariates were regressed out, and the values were rounded to two decimals."""
    X = rng.standard_normal((n, p))
    data = np.column_stack([X, add_effects(X, rng.standard_normal(n), extra)])
    covariates = np.column_stack([np.ones(n), rng.standard_normal((n, covariate_count))])
    data = (data - covariates @ np.linalg.lstsq(covariates, data)[0]).round(2)
    return data[:, :-1], data[:, -1], {"n_covariates_removed": covariate_count} if declared else {}


def sample_demeaned(rng, extra, unit_count=120, period_count=3, p=90):
    """A shuffled panel after the within transformation."""
    data = rng.standard_normal((unit_count, period_count, p + 1))
    data = rng.permutation((data - data.mean(axis=1, keepdims=True)).reshape(-1, p + 1))
    return data[:, :-1], add_effects(data[:, :-1], data[:, -1], extra), {}


def sample_cells(rng, extra, donor_count=60, p=60, declared=False):
    """Each row is a cell, with one y for each donor. Declared donors have a binary y."""
    profiles = rng.standard_normal((donor_count, p))
    y = 4 * extra * profiles[:, 0] + rng.standard_normal(donor_count)
    donors = rng.permutation(np.repeat(np.arange(donor_count), rng.integers(3, 12, donor_count)))
    X = 0.7 * profiles[donors] + rng.standard_normal((len(donors), p))
    return (X, y[donors] > 0, {"groups": donors}) if declared else (X, y[donors], {})


def sample_screened(rng, extra, n=150, p=2000, kept_count=80):
    X = rng.standard_normal((n, p))
    y = add_effects(X, rng.standard_normal(n), extra, extra_z=14)
    kept = np.argsort(-np.abs(standardise(y) @ standardise(X)))[:kept_count]
    return X[:, np.union1d([0, 1, 2], kept)], y, {}


def sample_spatial(p, rng, extra, declared=False, smooth=False, n=400):
    coordinates = rng.random((n, 2)) * [30, 20]
    distances = cdist(coordinates, coordinates) / 5
    correlations = np.exp(-(distances**2) if smooth else -distances)
    data = np.linalg.cholesky(correlations + 0.2 * np.eye(n)) @ rng.standard_normal((n, p + 1))
    y = add_effects(data[:, :-1], data[:, -1], extra, z=30, extra_z=18)
    return data[:, :-1], y, {"coordinates": coordinates} if declared else {}


def sample_crossed(counts, rng, extra, p=15, n=600):
    """Two crossed and unbalanced groupings, each with an effect on X and on y."""
    groups = {name: rng.integers(count, size=n) for name, count in counts.items()}
    data = rng.standard_normal((n, p + 1))
    for name, codes in groups.items():
        data += rng.standard_normal((counts[name], p + 1))[codes]
    return data[:, :-1], add_effects(data[:, :-1], data[:, -1], extra), {"groups": groups}


def sample_common_shocks(unit_count, period_count, rng, extra, p=20, factor_count=2):
    """Autocorrelated shocks with loadings that X and the errors share, and 10% of rows missing."""
    units, periods = np.nonzero(rng.random((unit_count, period_count)) < 0.9)
    loadings = rng.standard_normal((unit_count, factor_count))
    shocks = 0.7 * sample_autoregression(rng, (period_count, factor_count, p + 1), [0.5])
    data = np.einsum("if,ifj->ij", loadings[units], shocks[periods])
    data += rng.standard_normal(data.shape)
    y = add_effects(data[:, :-1], data[:, -1], extra, z=25, extra_z=14)
    return data[:, :-1], y, {"groups": units, "time": periods}


def sample_cross_sections(rng, extra, period_count=80, size=5, p=15):
    """Repeated cross-sections, whose period effects are autocorrelated."""
    periods = rng.permutation(np.repeat(np.arange(period_count), size))
    data = sample_autoregression(rng, (period_count, p + 1), [0.8])[periods]
    data += 0.5 * rng.standard_normal(data.shape)
    return data[:, :-1], add_effects(data[:, :-1], data[:, -1], extra), {"time": periods}


def sample_pedigree(rng, extra, n=400, p=40):
    """A sparse kinship with one connected component: each row shares ancestors with the next."""
    root = sparse.diags_array([0.5] * 4, offsets=range(4), shape=(n, n + 3)).tocsr()
    data = root @ rng.standard_normal((n + 3, p + 1)) + 0.5 * rng.standard_normal((n, p + 1))
    return data[:, :-1], add_effects(data[:, :-1], data[:, -1], extra), {"kinship": root @ root.T}


def sample_polygenic(rng, extra, n=250, p=300):
    """Two effects that stand out from a small effect of every feature."""
    X = standardise(rng.standard_normal((n, p)))
    errors = X @ rng.standard_normal(p) / np.sqrt(p) + rng.standard_normal(n)
    return X, add_effects(X, errors, extra), {"background": True}


def sample_dense(design, rng, extra, n=200, p=300):
    """Independent rows, where the further effect is a small one of every feature."""
    X = standardise(howsparse.simulate(n, p, design=design, rng=rng).X)
    dense = 1.6 * extra * standardise(X @ rng.standard_normal(p))
    return X, add_effects(X, rng.standard_normal(n), False) + dense, {}


SCENARIOS = {
    scenario.label: scenario
    for scenario in (
        Scenario("residualised, wide", 2, partial(sample_residualised, 90, 400, 20)),
        Scenario(
            "residualised, declared", 2, partial(sample_residualised, 200, 60, 50, declared=True)
        ),
        Scenario("demeaned and shuffled", 2, sample_demeaned),
        Scenario("cells of donors", 0, sample_cells),
        Scenario("cells, binary y, groups", 0, partial(sample_cells, declared=True)),
        Scenario("screened", 2, sample_screened),
        Scenario("spatial, undeclared", 2, partial(sample_spatial, 50)),
        Scenario("few large batches", 2, partial(sample_panel, 5, 60, 60, order="random")),
        Scenario("coordinates", 2, partial(sample_spatial, 12, declared=True)),
        Scenario(
            "coordinates, smooth field", 2, partial(sample_spatial, 12, declared=True, smooth=True)
        ),
        Scenario("two-way groups", 2, partial(sample_crossed, {"firm": 40, "market": 30})),
        Scenario(
            "two-way groups, one coarse", 2, partial(sample_crossed, {"firm": 60, "year": 10})
        ),
        Scenario("common shocks, 8 periods", 2, partial(sample_common_shocks, 80, 8)),
        Scenario("common shocks, 40 periods", 2, partial(sample_common_shocks, 25, 40)),
        Scenario("repeated cross-sections", 2, sample_cross_sections),
        Scenario("sparse kinship", 2, sample_pedigree),
        Scenario("background", 2, sample_polygenic),
        Scenario("dense effects, independent X", 2, partial(sample_dense, "independent")),
        Scenario("dense effects, factors", 2, partial(sample_dense, "factor")),
    )
}
