import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_has_power, assert_holds_level

from howsparse import InputError, sparsity_bound_from_zscores, sparsity_test_from_zscores

METHODS = ["combined", "threshold", "fourier", "intermediate"]


def simulate_zscores(p, count, mean, seed):
    z = np.random.default_rng(seed).standard_normal(p)
    z[:count] += mean
    return z


def bind_rejection(method, p, count, mean, k0):
    return lambda seed: (
        sparsity_test_from_zscores(simulate_zscores(p, count, mean, seed), k0, method=method).pvalue
        <= 0.05
    )


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("p", "count", "mean"), [(5, 0, 0), (400, 0, 0), (400, 4, 3), (400, 100, 5), (400, 200, 30)]
)
def test_level(method, p, count, mean):
    assert_holds_level(bind_rejection(method, p, count, mean, count))


@pytest.mark.parametrize(
    ("method", "count", "mean", "k0"),
    [
        ("threshold", 6, 6, 4),
        ("fourier", 300, 1.2, 4),
        ("intermediate", 400, 4, 200),
        ("combined", 6, 6, 4),
        ("combined", 300, 1.2, 4),
    ],
)
def test_power(method, count, mean, k0):
    assert_has_power(bind_rejection(method, 2000, count, mean, k0))


def test_many_small_means_among_a_million():
    bounds = [
        sparsity_bound_from_zscores(simulate_zscores(10**6, 10**4, 2.5, s)).lower for s in range(7)
    ]
    assert 7200 <= np.median(bounds) <= 10**4


def test_a_few_large_means_among_a_million():
    results = [
        sparsity_bound_from_zscores(simulate_zscores(10**6, 12, 8, seed)) for seed in range(5)
    ]
    assert np.median([result.lower for result in results]) == 12
    assert set(results[0].witness) <= set(range(12))


@pytest.mark.parametrize("mean", [3, 4.5, 6, 15, 100])
def test_coverage_when_means_are_many_and_large(mean):
    def exceeds_count(seed):
        lower = sparsity_bound_from_zscores(simulate_zscores(4000, 2000, mean, seed)).lower
        assert lower > 1500
        return lower > 2000

    assert_holds_level(exceeds_count)


def test_threshold_is_holms_procedure():
    z = np.array([0.3, -5.0, 2.9, 4.0, -1.0, 0.1])
    holm = np.maximum.accumulate(2 * stats.norm.sf([5, 4, 2.9, 1]) * [6, 5, 4, 3])
    result = sparsity_test_from_zscores(z, 3, method="threshold")
    np.testing.assert_allclose(result.pvalues, holm)
    assert (result.statistic, result.witness) == (1.0, (1, 2, 3))


@given(
    st.sampled_from(METHODS),
    st.integers(1, 3000),
    st.floats(0, 1),
    st.floats(0, 9),
    st.sampled_from([0.5, 0.9, 0.99]),
)
def test_tests_and_bounds_agree(method, p, share, mean, confidence):
    z = simulate_zscores(p, int(share * p), mean, p)
    bound = sparsity_bound_from_zscores(z, method=method, confidence_level=confidence)
    assert len(bound.pvalues) == bound.lower + 1
    assert np.all(np.diff(bound.pvalues) >= 0)
    for k0 in {0, max(bound.lower - 1, 0), bound.lower, bound.lower + 70}:
        test = sparsity_test_from_zscores(-z[::-1], k0, method=method)
        assert (test.pvalue <= 1 - confidence) == (bound.lower > k0)
        assert len(test.witness) <= k0
        if k0 <= bound.lower:
            assert test.pvalue == pytest.approx(bound.pvalues[k0], rel=1e-6)


def test_combined_shows_its_parts():
    result = sparsity_test_from_zscores(simulate_zscores(2000, 600, 3, 0), 200)
    assert [part.name for part in result.parts] == METHODS[1:]
    assert min(part.pvalue for part in result.parts) <= result.pvalue < 1e-6
    assert json.loads(result.to_json())["pvalue"] == result.pvalue
    assert "200" in result.summary()


def test_an_empty_grid_gives_one_with_the_reason():
    result = sparsity_test_from_zscores(simulate_zscores(10**4, 20, 9, 0), 3, method="intermediate")
    assert result.pvalue == 1
    assert "empty grid for counts below 400" in result.notes[0]


def test_a_count_of_all_scores_is_never_rejected():
    result = sparsity_test_from_zscores([50, -60, 1e300], 7)
    assert result.pvalue == 1
    assert "There are 3 z-scores" in result.notes[0]
    assert sparsity_bound_from_zscores([50, -60, 1e300]).lower == 3


def test_columns_of_any_kind_are_taken_and_left_unchanged():
    z = np.array([0.5, -9.0, 0.1])
    assert sparsity_bound_from_zscores(pd.Series(z, index=list("abc"))).witness == ("b",)
    for same in (z[:, None], z.astype(np.float32), list(z), pl.Series(z), [0, -9, 0]):
        assert sparsity_bound_from_zscores(same).witness == (1,)
    assert z[1] == -9


@pytest.mark.parametrize(
    ("z", "message"),
    [
        ([1.0, np.nan], "missing or infinite at position 1"),
        ([np.inf, 1.0], "missing or infinite at position 0"),
        (np.ma.array([1.0, 2.0], mask=[0, 1]), "missing or infinite at position 1"),
        ([], "one non-empty column"),
        (2.0, "one non-empty column"),
        (np.ones((3, 2)), r"got shape \(3, 2\)"),
        ([1j, 2], "real numbers"),
        (["a", "b"], "real numbers"),
        (np.linspace(0.01, 1, 100), "as p-values do"),
    ],
)
def test_invalid_scores(z, message):
    with pytest.raises(InputError, match=message):
        sparsity_bound_from_zscores(z)


def test_invalid_options():
    with pytest.raises(InputError, match="method must be one of 'combined'"):
        sparsity_test_from_zscores([1.0], 0, method="chi2")
    with pytest.raises(InputError, match="k0 must be an integer"):
        sparsity_test_from_zscores([1.0], -1)
    with pytest.raises(InputError, match="confidence_level must lie"):
        sparsity_bound_from_zscores([1.0], confidence_level=95)
