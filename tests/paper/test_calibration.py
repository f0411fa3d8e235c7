"""Quick checks of level and power. benchmarks/paper_level_power.py has the full ones."""

from functools import cache

import numpy as np
import pytest
from support import assert_has_power, assert_holds_level, assert_rate_near, shared_data

from howsparse import InfeasibleError, simulate, sparsity_bound, sparsity_test
from howsparse.data import prepare_problem
from howsparse.methods.sequence import make_settings
from howsparse.planning._trials import run_test_without_fit

SELECTORS = ["mcp", "scad", "l0", "iterated"]
KNOWN = {"sigma": 1.0}
INDEPENDENT = [("threshold", {}), ("fourier", {}), ("independent", KNOWN)]
GENERAL = [
    ("chi2", KNOWN),
    ("infimum", KNOWN),
    ("ustat", {}),
    ("general", {}),
    ("debiased", {}),
    ("ols", {}),
    ("ols", KNOWN),
    *[("refit", {"selector": selector}) for selector in SELECTORS],
]


def bind_pvalue(sample_problem, k0, method, options):
    def compute_pvalue(seed):
        return run_test_without_fit(
            sample_problem(seed), k0, make_settings(method, rng=seed, **options)
        ).pvalue

    return compute_pvalue


def bind_rejection(*case):
    return lambda seed: bind_pvalue(*case)(seed) <= 0.05


@cache
def build_problem_sampler(n, p, size, count, design="independent"):
    """The methods share their problems, as making one can cost more than testing it."""

    @cache
    def sample_problem(seed):
        data = simulate(n, p, effects=[size] * count, design=design, rng=seed)
        return prepare_problem(data.X, data.y)

    return sample_problem


@pytest.mark.parametrize(("method", "options"), INDEPENDENT + GENERAL, ids=str)
@pytest.mark.parametrize("size", [4, 30], ids=["weak", "strong"])
def test_level(method, options, size):
    design = "independent" if (method, options) in INDEPENDENT else "autoregressive"
    assert_holds_level(
        bind_rejection(build_problem_sampler(80, 30, size, 2, design), 2, method, options)
    )


@pytest.mark.parametrize("size", [4, 30])
def test_level_of_intermediate(size):
    assert_holds_level(
        bind_rejection(build_problem_sampler(400, 36, size, 24), 24, "intermediate", {})
    )


@pytest.mark.parametrize(
    ("method", "options", "design"),
    [
        ("threshold", {}, "independent"),
        ("fourier", {}, "independent"),
        ("chi2", KNOWN, "equicorrelated"),
        ("ustat", {}, "equicorrelated"),
        ("ols", KNOWN, "equicorrelated"),
    ],
    ids=str,
)
def test_pvalues_of_pure_noise_are_neither_too_small_nor_too_large(method, options, design):
    pvalue = cache(bind_pvalue(build_problem_sampler(60, 25, 0, 0, design), 0, method, options))
    assert_holds_level(lambda seed: pvalue(seed) <= 0.05)
    assert_rate_near(lambda seed: pvalue(seed) <= 0.25, 0.25, within=0.125)


@cache
def simulate_with_proxies(seed):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((120, 60))
    X[:, 2:30] += X[:, :2].sum(axis=1, keepdims=True) / 0.6
    return prepare_problem(X, 3 * X[:, :2].sum(axis=1) + rng.standard_normal(120))


@pytest.mark.parametrize(
    ("method", "options"), [("chi2", KNOWN), ("ustat", {}), ("refit", {})], ids=str
)
def test_level_where_the_first_fit_selects_proxies(method, options):
    assert_holds_level(bind_rejection(simulate_with_proxies, 2, method, options))


def test_level_with_covariates_that_drive_every_column():
    def sample_problem(seed):
        rng = np.random.default_rng(seed)
        covariates = rng.standard_normal((100, 20))
        X = rng.standard_normal((100, 60)) + covariates @ rng.standard_normal((20, 60))
        y = 3 * X[:, 0] + covariates.sum(axis=1) + rng.standard_normal(100)
        return prepare_problem(X, y, covariates=covariates)

    assert_holds_level(bind_rejection(sample_problem, 1, "independent", KNOWN))


FEW, MANY = (240, 80, 14, 5), (300, 100, 5, 70)


@pytest.mark.parametrize(
    ("method", "options", "alternative", "k0"),
    [
        *[(method, {}, FEW, 3) for method in ("threshold", "general", "debiased", "ols")],
        *[("refit", {"selector": selector}, FEW, 3) for selector in SELECTORS[:3]],
        ("refit", {"selector": "iterated"}, (1500, 40, 40, 5), 3),
        *[(method, KNOWN, MANY, 3) for method in ("chi2", "infimum", "independent", "ols")],
        *[(method, {}, MANY, 3) for method in ("fourier", "ustat", "general")],
        ("intermediate", {}, (800, 36, 14, 36), 24),
    ],
    ids=lambda value: str(value)[:24],
)
def test_power(method, options, alternative, k0):
    assert_has_power(bind_rejection(build_problem_sampler(*alternative), k0, method, options))


def test_merged_splits_hold_the_level_and_reduce_variance():
    assert_holds_level(
        bind_rejection(build_problem_sampler(60, 30, 20, 1), 1, "threshold", {"n_splits": 4})
    )
    data = simulate(120, 30, effects=[6], rng=0)
    X, y = data.X, data.y

    def compute_spread(**options):
        runs = [sparsity_test(X, y, 0, method="threshold", rng=s, **options) for s in range(12)]
        return np.std([np.log(run.pvalue) for run in runs])

    assert compute_spread(n_splits=9) < compute_spread()


@pytest.mark.parametrize("method", ["threshold", "fourier", "intermediate", "independent"])
def test_riboflavin_raises_by_the_tests_for_independent_columns(method):
    data = np.load(shared_data("riboflavin.npz"))
    with pytest.raises(InfeasibleError, match="needs independent columns"):
        sparsity_bound(data["X"], data["y"], method=method, sigma=0.4)
