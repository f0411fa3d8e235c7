"""What the curve takes, and what holds of every result."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from howsparse import (
    InfeasibleError,
    InputError,
    sparsity_bound,
    sparsity_curve,
    sparsity_curve_from_summary,
)
from howsparse.analyses.curve._optimism import estimate_optimism

TALL, WIDE = (300, 12), (80, 120)


def sample_table(shape, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal(shape)
    return X, X[:, :3] @ [2, -1.2, 0.8] + noise * rng.standard_normal(len(X))


def stack_band(curve):
    return np.array([curve.low, curve.estimate, curve.high])


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.sampled_from([TALL, WIDE, (30, 25)]), st.integers(0, 99), st.floats(-6, 6))
def test_the_ends_are_ordered_never_rise_and_ignore_units(shape, seed, power):
    X, y = sample_table(shape, seed)
    shares = stack_band(sparsity_curve(X, y, max_k=6))
    assert shares.shape == (3, 7)
    assert 0 <= shares.min() < shares.max() <= 1
    assert (np.diff(shares, axis=0) >= 0).all()
    assert (np.diff(shares, axis=1) <= 0).all()
    other = sparsity_curve(X * 10**power + 5 * 10**power, 3 - y / 10**power, max_k=6)
    np.testing.assert_allclose(stack_band(other), shares, atol=0.03)


def test_the_estimate_at_zero_is_the_adjusted_r_squared():
    X, y = sample_table(TALL)
    rss = np.linalg.lstsq(X - X.mean(axis=0), y - y.mean())[1][0]
    adjusted = 1 - rss / (300 - 13) / y.var(ddof=1)
    assert sparsity_curve(X, y).estimate[0] == pytest.approx(adjusted, abs=0.001)


def test_the_optimism_of_ties_is_that_of_the_largest_normal():
    rng, effect = np.random.default_rng(0), 30
    found = [
        estimate_optimism(
            np.eye(10), effect + rng.standard_normal(10), rng.standard_normal((10, 20)), 1
        )[1]
        for _ in range(60)
    ]
    assert np.mean(found) == pytest.approx(2 * effect * 1.539, rel=0.1)


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_without_noise_the_curve_is_the_exact_one(shape):
    X, y = sample_table(shape, noise=0)
    curve = sparsity_curve(X, y, max_k=5)
    left = np.linalg.lstsq(X[:, :2] - X[:, :2].mean(axis=0), y - y.mean())[1][0] / len(y) / y.var()
    np.testing.assert_allclose(
        stack_band(curve).T, np.outer([1, 1, 1], stack_band(curve)[1]).T, atol=1e-4
    )
    np.testing.assert_allclose(curve.estimate[[0, 2, 3, 5]], [1, left, 0, 0], atol=1e-4)


def test_the_assumption_on_small_effects_is_named_only_where_it_is_used():
    def is_named(shape, **options):
        curve = sparsity_curve(*sample_table(shape), max_k=2, **options)
        return "too small to name" in str(curve)

    assert [is_named(TALL), is_named(WIDE), is_named(WIDE, sigma=1.0)] == [False, True, False]


def test_the_curve_carries_the_bound():
    X, y = sample_table(WIDE)
    curve = sparsity_curve(X, y, confidence_level=0.9, rng=3)
    np.testing.assert_array_equal(
        curve.bound.pvalues, sparsity_bound(X, y, confidence_level=0.9, rng=3).pvalues
    )


def test_needed_is_a_pair_that_prints_as_a_sentence():
    curve = sparsity_curve(*sample_table(TALL))
    needed = curve.needed(0.03)
    assert (needed.fewest, needed.most) == tuple(needed) == (3, 3)
    assert "a linear fit needs 3 features to leave under 3% of the variance of y" in str(needed)
    assert str(pickle.loads(pickle.dumps(needed))) == str(needed)
    assert "a linear fit on all features explains under 99%" in str(curve.needed(0.99))
    short = sparsity_curve(*sample_table(TALL), max_k=1).needed(0.03)
    assert short == (2, None)
    assert "at least 2 features" in str(short)


def test_a_count_beyond_the_features_leaves_nothing():
    curve = sparsity_curve(*sample_table(TALL), max_k=20)
    assert curve.high[11] > 0
    assert curve.high[12:].tolist() == [0] * 9


def test_covariates_are_not_part_of_the_variance():
    X, y = sample_table(TALL)
    curve = sparsity_curve(X[:, 1:], y, covariates=X[:, 0])
    assert curve.low[0] < 2.08 / 3.08 < curve.high[0] < 0.8
    assert "the variance that the covariates leave in y" in str(curve.needed())


def test_a_group_of_columns_counts_once():
    X, y = sample_table(TALL)
    curve = sparsity_curve(X, y, feature_groups=[0, 0, 0, *range(1, 10)])
    assert curve.needed(0.03) == (1, 1)
    assert curve.max_k == 10


@pytest.mark.parametrize("shape", [TALL, WIDE])
def test_storage_does_not_change_the_curve(shape, tmp_path):
    X, y = sample_table(shape)
    X[np.abs(X) < 1] = 0
    np.save(tmp_path / "X.npy", X)
    expected = stack_band(sparsity_curve(X, y, max_k=4))
    for stored in (sparse.csc_array(X), np.load(tmp_path / "X.npy", mmap_mode="r")):
        np.testing.assert_allclose(
            stack_band(sparsity_curve(stored, y, max_k=4)), expected, atol=0.02
        )


def test_absorbed_effects_give_the_curve_of_their_indicators_and_the_usual_bound():
    X, y = sample_table((480, 12))
    units = np.arange(480) // 4
    y += np.random.default_rng(1).normal(0, 3, 120)[units]
    absorbed = sparsity_curve(X, y, covariates=units.astype(str), noise="robust")
    expanded = sparsity_curve(X, y, covariates=np.eye(120)[units, 1:], noise="robust")
    np.testing.assert_allclose(stack_band(absorbed), stack_band(expanded), atol=1e-4)
    bound = sparsity_bound(X, y, covariates=units.astype(str), noise="robust")
    np.testing.assert_array_equal(absorbed.bound.pvalues, bound.pvalues)


def test_fixed_effects_too_many_to_expand_are_refused_at_once(monkeypatch):
    monkeypatch.setattr("howsparse.analyses.curve._run._MAX_EXPANSION", 1e6)
    X = sparse.random_array((800, 600), density=0.01, rng=0)
    y = np.random.default_rng(0).standard_normal(800)
    with pytest.raises(InfeasibleError, match="a covariate of 200 categories"):
        sparsity_curve(X, y, covariates=(np.arange(800) // 4).astype(str))


def test_missing_values_in_few_rows_cost_those_rows_and_others_widen_the_band():
    X, y = sample_table(TALL)
    whole = sparsity_curve(X, y)
    X[:90, 0] = np.nan
    curve = sparsity_curve(X, y)
    np.testing.assert_array_equal(stack_band(curve), stack_band(sparsity_curve(X[90:], y[90:])))
    assert "only the 210 rows without a missing value" in str(curve)
    X[:200, 0] = np.nan
    curve = sparsity_curve(X, y)
    assert (curve.low <= whole.estimate).all()
    assert (whole.estimate <= curve.high).all()
    assert "column 0 has the most, in 66.7%" in str(curve)
    assert "missing completely at random" in str(curve)


def compute_summaries(X, y):
    with_y = np.corrcoef(X.T, y)[-1, :-1]
    return np.corrcoef(X.T), with_y * np.sqrt((len(y) - 2) / (1 - with_y**2)), len(y)


@pytest.mark.parametrize("shape", [TALL, (200, 150), WIDE])
def test_summaries_give_the_curve_of_their_rows(shape):
    X, y = sample_table(shape)
    from_rows = sparsity_curve(X, y, max_k=4, noise="gaussian")
    from_summaries = sparsity_curve_from_summary(*compute_summaries(X, y), max_k=4)
    np.testing.assert_allclose(stack_band(from_summaries), stack_band(from_rows), atol=0.02)


def test_what_cannot_be_done_is_refused_with_the_reason():
    X, y = sample_table(TALL)
    with pytest.raises(InfeasibleError, match="reference panel"):
        sparsity_curve_from_summary(*compute_summaries(X, y), n_reference=500)
    with pytest.raises(InfeasibleError, match="needs 10 rows"):
        sparsity_curve(X[:9, :2], y[:9])
    with pytest.raises(InputError, match="max_k must be an integer"):
        sparsity_curve(X, y, max_k=-1)
    with pytest.raises(InputError, match="tolerance must lie strictly between 0 and 1"):
        sparsity_curve(X, y).needed(5)
