"""Multi-class, ordinal, censored and rate responses: true nulls, or the same with one more effect.

A design gives X and four standardised columns: two with effects, the further one, and one that
predicts only the censoring or the exposure.
"""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit, ndtri

import howsparse
from scenarios.misspecified import Scenario, standardise

TRUE_COUNT = 2


def sample_design(rng, n, p, design="independent", correlation=None):
    """The fourth column is adjacent to the first, so that they share any correlation."""
    X = howsparse.simulate(n, p, design=design, correlation=correlation, rng=rng).X
    return X, standardise(X[:, [0, p // 3, 2 * p // 3, 1]])


def sample_derived(rng, n, p):
    """Six columns are noisy nonlinear functions of the true ones, and so detect a wrong model."""
    X, columns = sample_design(rng, n, p, "autoregressive", 0.5)
    a, b = columns.T[:2]
    derived = np.column_stack([a**2, np.tanh(2 * a), np.exp(a), np.abs(b), b > 1, a * b])
    X[:, -6:] = standardise(derived) + 0.5 * rng.standard_normal((n, 6))
    return X, columns


def sample_incomplete(rng, n, p):
    X, columns = sample_design(rng, n, p, "autoregressive", 0.8)
    return np.where(rng.random(X.shape) < 0.15, np.nan, X), columns


def sample_cancelling(rng, n, p):
    """Only the difference of two nearly collinear columns acts, and 30 others are its proxies."""
    X, columns = sample_design(rng, n, p)
    difference = rng.standard_normal(n)
    X[:, p // 3] = X[:, 0] + 0.1 * difference
    X[:, 2:32] += difference[:, None]
    return X, np.column_stack([difference, 0 * difference, columns[:, 2:]])


def sample_weak_in_block(rng, n, p):
    """The second effect is near the detection limit, and has 19 close proxies."""
    X, columns = sample_design(rng, n, p)
    X[:, p // 3 + 1 : p // 3 + 20] = columns[:, [1]] + 0.5 * rng.standard_normal((n, 19))
    return X, columns * [1, 0.2, 1, 1]


def sample_classes(rng, a, b, c, _, intercepts=(0, -0.3, -0.6, -0.9), scale=1.0, noise=0.0):
    """The further feature separates two classes that the others do not."""
    logits = rng.gumbel(size=(len(a), len(intercepts))) + intercepts + noise
    logits[:, :4] += scale * np.column_stack([2 * a, 1.5 * c, -1.5 * c, 2 * b - a])
    return np.char.add("class ", logits.argmax(axis=1).astype(str)), {}


def sample_nonlinear_classes(rng, a, b, c, d):
    return sample_classes(rng, standardise(np.abs(a)), standardise(np.tanh(a * b + b)), c, d)


def sample_probit_classes(rng, a, b, c, _):
    """Correlated normal utilities, which violate the independence of irrelevant alternatives."""
    utilities = rng.standard_normal((len(a), 4)) * [0.2, 1, 1, 2]
    utilities[:, 1:3] += 2 * rng.standard_normal((len(a), 1))
    utilities += np.column_stack([2 * a, c, -c, 2 * b - a])
    return np.char.add("class ", utilities.argmax(axis=1).astype(str)), {}


def cut_levels(latent, thresholds):
    codes = np.digitize(latent, thresholds)
    return pd.Categorical.from_codes(codes, range(len(thresholds) + 1), ordered=True), {}


def sample_levels(rng, a, b, c, _, thresholds=(0, 1, 4), noise=0.0):
    return cut_levels(2 * a - 2 * b + 1.3 * c + noise + rng.logistic(size=len(a)), thresholds)


def sample_heteroskedastic_levels(rng, a, b, c, _):
    """The first feature also scales the latent noise, so the odds are not proportional."""
    noise = rng.standard_normal(len(a)) * (0.3 + 4 * expit(3 * np.abs(a) - 3))
    return cut_levels(2 * a - b + c + noise, (-1, 0, 0.5, 3))


def censor_times(rng, log_times, d, shift=0.5, resolution=None):
    log_censoring = shift + d + rng.standard_normal(len(d))
    times, limits = np.exp(log_times), np.exp(log_censoring)
    if resolution is not None:
        times, limits = np.ceil(times / resolution), np.ceil(limits / resolution)
    return np.minimum(times, limits), {"event": times <= limits}


def sample_hazards(rng, a, b, c, d, noise=0.0, **censoring):
    return censor_times(rng, a - b + 0.8 * c + noise - rng.gumbel(size=len(a)), d, **censoring)


def sample_accelerated(rng, a, b, c, d):
    return censor_times(rng, 1.5 * a - b + 0.8 * c + ndtri(rng.random(len(a))), d)


def sample_crossing_hazards(rng, a, b, c, d):
    """The first feature changes the Weibull shape, so that its hazard ratio changes sign."""
    noise = -rng.gumbel(size=len(a)) * (0.3 + 1.7 * expit(3 * a))
    return censor_times(rng, 0.3 * a - b + 0.8 * c + noise, d)


def sample_nonlinear_hazards(rng, a, b, c, d):
    return sample_hazards(rng, standardise(np.log1p(a**2)), standardise(np.tanh(a * b + b)), c, d)


def sample_rates(rng, a, b, c, d, dispersion=0.01, noise=0.0):
    """Negative binomial counts, whose exposure depends on the fourth feature."""
    offset = d + rng.standard_normal(len(a)) / 2
    frailty = rng.gamma(1 / dispersion, dispersion, len(a))
    mean = np.exp(offset + (a - b + c) / 2 + noise) * frailty
    return rng.poisson(mean), {"offset": offset}


def sample_nonlinear_rates(rng, a, b, c, d):
    return sample_rates(rng, 2 * np.tanh(a), np.abs(np.tanh(b)) * 3, np.tanh(c), np.tanh(d))


def build_scenario(label, sample_features, sample_response):
    def sample_data(rng, extra):
        X, columns = sample_features(rng)
        y, options = sample_response(rng, *(columns * [1, 1, extra, 1]).T)
        return X, y, options

    return Scenario(label, TRUE_COUNT, sample_data)


def build_clustered_scenario(label, sample_response, noise_shape=()):
    """Sixty groups of ten rows share a random intercept, and half of each feature's variance."""

    def sample_data(rng, extra):
        groups = np.arange(600) // 10
        X = (rng.standard_normal((600, 100)) + rng.standard_normal((60, 100))[groups]) / 2**0.5
        noise = rng.standard_normal((60, *noise_shape))[groups]
        y, options = sample_response(rng, *(X[:, :4] * [1, 1, extra, 1]).T, noise=noise)
        return X, y, {**options, "groups": groups}

    return Scenario(label, TRUE_COUNT, sample_data)


def build_conditional_scenario(label, sample_response):
    """The set holds one true feature and the further one. The others form a random effect."""

    def sample_data(rng, extra):
        X, columns = sample_design(rng, 300, 300, "autoregressive", 0.8)
        y, options = sample_response(rng, *(columns * [1, 1, extra, 1]).T)
        return X, y, {**options, "among": [*range(90, 110), *range(190, 210)]}

    return Scenario(label, 1, sample_data)


def build_common_scenarios(sample_response, noise_shape=()):
    designs = {
        "wide": WIDE,
        "correlated": CORRELATED,
        "missing values": partial(sample_incomplete, n=600, p=100),
        "cancelling effects": partial(sample_cancelling, n=400, p=200),
        "weak effect with proxies": partial(sample_weak_in_block, n=300, p=300),
    }
    scenarios = [build_scenario(label, each, sample_response) for label, each in designs.items()]
    return [
        *scenarios,
        build_clustered_scenario("groups", sample_response, noise_shape),
        build_conditional_scenario("among", sample_response),
    ]


WIDE = partial(sample_design, n=300, p=600)
CORRELATED = partial(sample_design, n=500, p=150, design="autoregressive", correlation=0.9)
SMALL = partial(sample_design, n=120, p=1000)
DERIVED = partial(sample_derived, n=1500, p=30)
GENOTYPES = partial(sample_design, n=1500, p=60, design="genotype")

KINDS = {
    "Multi-class": [
        *build_common_scenarios(sample_classes, (4,)),
        build_scenario("rare class", WIDE, partial(sample_classes, intercepts=(0, 0, 0, 0, -0.8))),
        build_scenario(
            "near separation",
            SMALL,
            partial(sample_classes, scale=3),
        ),
        build_scenario("nonlinear", DERIVED, sample_nonlinear_classes),
        build_scenario("probit", DERIVED, sample_probit_classes),
    ],
    "Ordinal": [
        *build_common_scenarios(sample_levels),
        build_scenario("ten levels", WIDE, partial(sample_levels, thresholds=np.arange(-4, 5))),
        build_scenario("non-proportional odds", DERIVED, sample_heteroskedastic_levels),
    ],
    "Censored": [
        *build_common_scenarios(sample_hazards),
        build_scenario("80% censored", WIDE, partial(sample_hazards, shift=-2.5)),
        build_scenario("tied times", GENOTYPES, partial(sample_hazards, resolution=1)),
        build_scenario("accelerated failure", DERIVED, sample_accelerated),
        build_scenario("crossing hazards", DERIVED, sample_crossing_hazards),
        build_scenario("nonlinear", DERIVED, sample_nonlinear_hazards),
    ],
    "Rates": [
        build_scenario("wide", WIDE, sample_rates),
        build_scenario("overdispersed", WIDE, partial(sample_rates, dispersion=0.5)),
        build_scenario("nonlinear", DERIVED, sample_nonlinear_rates),
    ],
}
