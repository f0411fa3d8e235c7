"""Sets of features with correlated neighbours, and genomes of related samples."""

from functools import partial

import numpy as np
from scipy.signal import lfilter
from scipy.special import ndtri


def draw_autoregressive(rng, n, p, correlation):
    """Columns of variance 1 whose correlation decays geometrically with their distance."""
    noise = rng.standard_normal((n, p + 100))
    return lfilter([np.sqrt(1 - correlation**2)], [1, -correlation], noise, axis=1)[:, 100:]


def draw_genotypes(rng, n, p, correlation=0.95):
    """Allele counts in LD, as int8."""
    thresholds = ndtri(rng.uniform(0.1, 0.5, p))
    haplotypes = (draw_autoregressive(rng, n, p, correlation) < thresholds for _ in range(2))
    return sum(haplotype.astype(np.int8) for haplotype in haplotypes)


def draw_families(rng, family_count, family_size, chromosome_count, variant_count):
    """Genotypes of full siblings, with one crossover in each meiosis, and their chromosomes."""
    blocks, families = [], np.repeat(np.arange(family_count), family_size)
    for _ in range(chromosome_count):
        thresholds = ndtri(rng.uniform(0.2, 0.5, variant_count))
        latent = draw_autoregressive(rng, 4 * family_count, variant_count, 0.8)
        parents = (latent < thresholds).reshape(2, 2, family_count, variant_count)[:, :, families]
        crossovers = rng.integers(variant_count, size=(2, len(families), 1))
        is_first = (np.arange(variant_count) < crossovers) ^ (rng.random(crossovers.shape) < 0.5)
        blocks.append(np.where(is_first, parents[:, 0], parents[:, 1]).sum(axis=0))
    return np.hstack(blocks), np.repeat(np.arange(1, chromosome_count + 1), variant_count)


def scale_effect(x, z):
    """An effect of x of z standard errors, for errors of variance 1."""
    return z * (x - x.mean()) / np.linalg.norm(x - x.mean())


# Each scenario returns X, y, the true count within the set, and the set. Under the alternative the
# set has one further effect.


def draw_adjacent_effects(z, correlation, size, rng, is_alternative):
    X = draw_autoregressive(rng, 300, 500, correlation)
    y = scale_effect(X[:, 199], z) + scale_effect(X[:, 200 + size], z) + rng.standard_normal(300)
    return X, y + is_alternative * scale_effect(X[:, 200 + size // 2], 6), 0, range(200, 200 + size)


def draw_strong_member(rng, is_alternative):
    X = draw_autoregressive(rng, 300, 500, 0.9)
    y = scale_effect(X[:, 250], 30) + scale_effect(X[:, 199], 4) + rng.standard_normal(300)
    return X, y + is_alternative * scale_effect(X[:, 275], 6), 1, range(200, 300)


def draw_cancelling_effects(rng, is_alternative):
    X = draw_autoregressive(rng, 300, 500, 0.9)
    X[:, 250] += 2 * (X[:, 50] - X[:, 51])
    y = scale_effect(X[:, 50] - X[:, 51], 8) + rng.standard_normal(300)
    return X, y + is_alternative * scale_effect(X[:, 275], 6), 0, range(200, 300)


def draw_nonlinear_neighbour(rng, is_alternative):
    X = np.exp(draw_autoregressive(rng, 300, 500, 0.9) / 2)
    y = scale_effect(X[:, 199] ** 2, 30) + rng.standard_normal(300)
    return X, y + is_alternative * scale_effect(X[:, 250], 6), 0, range(200, 300)


def draw_missing_values(rng, is_alternative):
    X = draw_autoregressive(rng, 300, 500, 0.9)
    y = scale_effect(X[:, 199], 25) + rng.standard_normal(300)
    y += is_alternative * scale_effect(X[:, 250], 7)
    return np.where(rng.random(X.shape) < 0.1, np.nan, X), y, 0, range(200, 300)


def draw_binary_response(rng, is_alternative):
    X = draw_autoregressive(rng, 400, 500, 0.9)
    log_odds = 1.5 * X[:, 199] + 0.5 * X[:, 300] + is_alternative * X[:, 250]
    return X, log_odds + rng.logistic(size=400) > 0, 0, range(200, 300)


def draw_polygenic_effects(rng, is_alternative):
    X = draw_autoregressive(rng, 300, 600, 0.9)
    X += 0.5 * rng.standard_normal((300, 5)) @ rng.random((5, 600))
    effects = rng.standard_normal(600) / 25
    effects[200:300] = 0
    y = X @ effects + rng.standard_normal(300)
    return X, y + is_alternative * scale_effect(X[:, 250], 12), 0, range(200, 300)


def draw_few_nuisance_features(rng, is_alternative):
    X = draw_autoregressive(rng, 200, 80, 0.8)
    y = X[:, :40] @ rng.standard_normal(40) + rng.standard_normal(200)
    return X, y + is_alternative * scale_effect(X[:, 60], 7), 0, range(40, 80)


AMONG_SCENARIOS = {
    **{
        f"neighbours of z = {z}, r = {r}": partial(draw_adjacent_effects, z, r, 100)
        for z, r in [(3, 0.95), (4, 0.95), (4, 0.7), (8, 0.99)]
    },
    "neighbours of z = 3, a set of 5": partial(draw_adjacent_effects, 3, 0.7, 5),
    "a weak neighbour and a strong member": draw_strong_member,
    "two outside that cancel": draw_cancelling_effects,
    "a nonlinear neighbour": draw_nonlinear_neighbour,
    "a neighbour with missing values": draw_missing_values,
    "binary response": draw_binary_response,
    "polygenic effects": draw_polygenic_effects,
    "few nuisance features": draw_few_nuisance_features,
}
