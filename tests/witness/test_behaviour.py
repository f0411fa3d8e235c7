"""What users can rely on in the answers of the default test."""

import dataclasses
import gc
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios.hard_nulls import make_decoys
from threadpoolctl import threadpool_info

from howsparse import (
    InfeasibleError,
    InputError,
    simulate,
    sparsity_bound,
    sparsity_bound_many,
    sparsity_test,
    sparsity_test_many,
)
from howsparse.design import Design
from howsparse.search import _subset_search

seeds = st.integers(0, 10_000)


def simulate_graded_effects(seed, n=80, p=120):
    """Effects from plain to undetectable, so that p-values of every size occur."""
    data = simulate(n, p, effects=[12, 7, 5, 3], design="autoregressive", rng=seed)
    return data.X, data.y


def is_within_monte_carlo_error(first, second):
    return abs(first - second) <= 0.01 + 0.25 * max(first, second)


@settings(max_examples=10)
@given(seeds, st.sampled_from([0.8, 0.95, 0.99]))
def test_the_test_rejects_exactly_below_the_bound(seed, confidence_level):
    X, y = simulate_graded_effects(seed)
    bound = sparsity_bound(X, y, confidence_level=confidence_level)
    pvalues = [sparsity_test(X, y, k0).pvalue for k0 in range(bound.lower + 2)]
    assert pvalues[:-1] == list(bound.pvalues)
    assert pvalues == sorted(pvalues)
    assert sum(p <= round(1 - confidence_level, 9) for p in pvalues) == bound.lower


@given(seeds)
def test_units_offsets_and_order_change_nothing(seed):
    X, y = simulate_graded_effects(seed)
    rng = np.random.default_rng(seed)
    rows, columns = rng.permutation(len(y)), rng.permutation(X.shape[1])
    moved = X * rng.choice([-1e-4, 1, 1e5], X.shape[1]) + 3
    before = sparsity_test(X, y, 2)
    after = sparsity_test(moved[rows][:, columns], 7 - 1e3 * y[rows], 2)
    assert is_within_monte_carlo_error(before.pvalue, after.pvalue)


@given(seeds)
def test_effects_of_covariates_change_nothing(seed):
    X, y = simulate_graded_effects(seed)
    covariates = np.random.default_rng(seed).normal(size=(len(y), 2)) + X[:, :2]
    before = sparsity_test(X, y, 2, covariates=covariates)
    after = sparsity_test(X, y + covariates @ [50, -20], 2, covariates=covariates)
    assert after.pvalue == pytest.approx(before.pvalue, rel=0.01)


def test_weights_are_the_same_as_scaled_rows():
    X, y = simulate_graded_effects(3)
    root = np.random.default_rng(0).uniform(0.5, 2, len(y))
    weighted = sparsity_bound(X, y, sample_weight=root**2)
    scaled = sparsity_bound(X * root[:, None], y * root, covariates=root, fit_intercept=False)
    assert weighted.lower > 0
    np.testing.assert_allclose(weighted.pvalues, scaled.pvalues, rtol=0.01)


def test_a_pvalue_near_the_level_barely_depends_on_the_seed():
    tests = ((seed, sparsity_test(*simulate_graded_effects(seed), 2).pvalue) for seed in range(200))
    X, y = simulate_graded_effects(next(seed for seed, pvalue in tests if 0.04 < pvalue < 0.06))
    pvalues = [sparsity_test(X, y, 2, rng=seed).pvalue for seed in range(20)]
    assert 0 < np.std(pvalues) <= 0.005


@pytest.mark.parametrize("effects", [[20], [2] * 300], ids=["sparse", "dense"])
def test_overwhelming_evidence_goes_below_the_resolution_of_the_replicates(effects):
    data = simulate(400, 500, effects=effects, rng=1)
    assert 0 < sparsity_test(data.X, data.y, 0).pvalue < 1e-4


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("last", [2, 2e-5])
def test_an_exact_fit_is_counted_and_said(dtype, last):
    X = simulate(100, 200, rng=1).X.astype(dtype)
    bound = sparsity_bound(X, X[:, :3] @ np.array([2, 2, last], dtype))
    assert (bound.lower, bound.witness, bound.pvalues[-1]) == (3, (0, 1, 2), 1)
    assert "exact" in str(bound)


def test_an_effect_below_the_precision_of_the_gram_matrix_still_counts():
    X = simulate(100, 200, rng=1).X
    assert sparsity_bound(X, X[:, :3] @ [2, 2, 1e-9]).witness == (0, 1, 2)


def test_no_count_at_or_above_the_rank_is_rejected():
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(50, 3))
    X, y = (
        np.column_stack([factors, factors @ [1, -2, 1]]),
        factors @ [9, 9, 9] + rng.normal(size=50),
    )
    for k0, options in ((3, {}), (3, {"sigma": 0.01}), (1000, {})):
        test = sparsity_test(X, y, k0, **options)
        assert test.pvalue == 1
        assert "rank" in str(test)


def test_a_search_that_does_not_settle_does_not_reject(monkeypatch):
    """Decoys hide the true columns from all but the restarts, which here get one round only."""
    X, sample_response = make_decoys(160, 300, 3, 100, 0.6, sigma=0.3)(
        rng := np.random.default_rng(0)
    )
    y = sample_response(rng) + 0.03 * X[:, :60].sum(axis=1)
    settled = sparsity_bound(X, y)
    assert not settled.notes
    monkeypatch.setattr(_subset_search, "_MAX_ROUNDS", 1)
    bound = sparsity_bound(X, y)
    assert bound.lower < settled.lower
    assert bound.pvalues[-1] == 1
    assert f"The search reached its limit at {bound.lower} features" in " ".join(str(bound).split())


def test_the_witness_fit_is_least_squares():
    X, y = simulate_graded_effects(1)
    X[:, -1] = X[:, (first := sparsity_test(X, y, 1).witness[0])] + 0.01 * X[:, -1]
    test = sparsity_test(X, y, 2)
    terms = np.column_stack([np.ones(len(y)), X[:, test.witness]])
    coef = np.linalg.lstsq(terms, y)[0]
    np.testing.assert_allclose(test.fit.coef, coef[1:])
    np.testing.assert_allclose(test.fit.fitted, terms @ coef)
    assert test.fit.variance_explained == pytest.approx(1 - np.var(y - terms @ coef) / np.var(y))
    pairs = zip(test.witness, test.fit.stand_ins, strict=True)
    assert any({first, X.shape[1] - 1} <= {member, *others} for member, others in pairs)


def test_results_are_frozen():
    bound = sparsity_bound(*simulate_graded_effects(0))
    with pytest.raises(dataclasses.FrozenInstanceError):
        bound.lower = 99
    with pytest.raises(ValueError, match="read-only"):
        bound.pvalues[0] = 1


def test_a_generator_as_rng_is_recorded_as_a_seed():
    X, y = simulate_graded_effects(0)
    first = sparsity_bound(X, y, rng=np.random.default_rng(5))
    assert list(sparsity_bound(X, y, rng=first.method.seed).pvalues) == list(first.pvalues)


def test_many_responses_get_their_own_answers():
    X, _ = simulate_graded_effects(0)
    Y = {f"y{k}": simulate(X=X, effects=[12] * k, rng=k).y for k in range(3)}
    for name, bound in sparsity_bound_many(X, Y).items():
        assert list(bound.pvalues) == list(sparsity_bound(X, Y[name]).pvalues)


def test_large_designs_find_many_small_effects_without_the_ridge_kernel():
    X = simulate(4000, 1100, rng=1).X
    Y = np.column_stack([simulate(X=X, effects=[0.6] * 1100, rng=seed).y for seed in range(5)])
    for test in sparsity_test_many(X, Y, 0).values():
        assert {part.name: part.pvalue for part in test.parts}["many"] < 0.01


def test_a_wide_design_needs_less_memory_than_itself():
    data = simulate(600, 20_000, effects=[15] * 3, rng=1)
    sparsity_bound(*simulate_graded_effects(0, p=1100))
    tracemalloc.start()
    lower = sparsity_bound(data.X, data.y).lower
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lower >= 3
    assert peak < data.X.nbytes


def test_n_jobs_limits_the_threads_during_the_run_only():
    def count_threads():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    sparsity_test(*simulate_graded_effects(0), 0, n_jobs=1)
    before, during = count_threads(), []
    sparsity_test(
        *simulate_graded_effects(0), 0, n_jobs=2, progress=lambda k: during.extend(count_threads())
    )
    assert set(during) == {2}
    assert count_threads() == before


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"k0": 1.5}, InputError, "k0 must be an integer"),
        ({"noise": "normal"}, InputError, "noise must be one of 'robust', 'gaussian'"),
        ({"method": "lasso"}, InputError, "method must be one of 'witness'"),
        ({"sigma": 0}, InputError, "sigma must be a positive"),
        ({"sigma": 1, "noise": "robust"}, InputError, "contradicts"),
        ({"selector": "mcp"}, InputError, "selector belongs to the paper's tests"),
        ({"rng": "seed"}, InputError, "rng must be"),
        ({"n_jobs": 0}, InputError, "n_jobs must be"),
        ({"groups": np.arange(80) // 4, "sigma": 1}, InputError, "groups allows dependent"),
        ({"groups": np.arange(80) // 20}, InfeasibleError, "Too few groups: 4, where"),
    ],
)
def test_bad_options_are_named(options, error, message):
    with pytest.raises(error, match=message):
        sparsity_test(*simulate_graded_effects(0), **{"k0": 1, **options})


def test_the_copy_of_x_is_freed_on_return_and_not_by_a_later_collection():
    def count_designs():
        return sum(type(value) is Design for value in gc.get_objects())

    X, y = simulate_graded_effects(0)
    # Compiling leaves cycles of its own.
    sparsity_bound(X, y)
    gc.collect()
    gc.disable()
    try:
        before = count_designs()
        sparsity_bound(X, y)
        assert count_designs() == before
    finally:
        gc.enable()
