import dataclasses

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from howsparse import InputError
from howsparse.simulation import DESIGNS, NOISE_LAWS, simulate

LAGS = np.abs(np.subtract.outer(np.arange(45), np.arange(45)))
SAME_BLOCK = np.equal.outer(np.arange(45) // 20, np.arange(45) // 20)


def simulate_noise(data):
    return data.y - data.X @ data.coef


def test_defaults_are_standard_normal():
    data = simulate(4000, 5, coef=[2, 0, -1])
    assert data.coef.tolist() == [2, 0, -1, 0, 0]
    assert data.support.tolist() == [0, 2]
    assert stats.kstest(data.X.ravel(), "norm").pvalue > 0.001
    assert stats.kstest(simulate_noise(data), "norm").pvalue > 0.001
    with pytest.raises(dataclasses.FrozenInstanceError):
        data.y = None


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, np.eye(45)),
        ({"design": "autoregressive", "correlation": 0.8}, 0.8**LAGS),
        ({"design": "equicorrelated"}, np.where(LAGS, 0.5, 1)),
        ({"design": "block"}, np.where(LAGS, 0.9 * SAME_BLOCK, 1)),
        ({"covariance": (-0.6) ** LAGS}, (-0.6) ** LAGS),
        ({"covariance": np.ones((45, 45))}, np.ones((45, 45))),
    ],
)
def test_normal_designs_have_their_covariance(options, expected):
    X = simulate(10_000, 45, **options).X
    np.testing.assert_allclose(np.cov(X.T), expected, atol=0.06)


def test_five_factors_explain_their_proportion():
    variances = np.linalg.eigvalsh(np.cov(simulate(4000, 100, design="factor").X.T))
    assert variances[-5] > 5 * variances[-6]
    assert variances[-5:].sum() == pytest.approx(50 + 5 * 0.5, rel=0.05)


def test_designs_that_are_not_normal():
    heavy = simulate(2000, 5, design="heavy_tailed").X
    assert stats.kstest(heavy.ravel() * np.sqrt(3), stats.t(3).cdf).pvalue > 0.001
    rare = simulate(5000, 30, design="rare_binary").X
    assert set(rare.ravel()) == {0, 1}
    assert 0.002 < rare.mean(axis=0).min() < rare.mean(axis=0).max() < 0.06
    genotypes = simulate(5000, 30, design="genotype").X
    frequency = genotypes.mean(axis=0) / 2
    np.testing.assert_allclose((genotypes == 2).mean(axis=0), frequency**2, atol=0.015)
    assert np.diag(np.corrcoef(genotypes.T), 1).mean() > 0.5


@pytest.mark.parametrize("law", NOISE_LAWS)
def test_noise_is_centred_and_scaled(law):
    noise = simulate(100_000, 2, noise_law=law, sigma=3).y
    assert abs(noise.mean()) < 0.04
    assert noise.std() == pytest.approx(3, rel=0.08)


def test_noise_has_its_shape():
    draws = {law: simulate(5000, 1, noise_law=law) for law in NOISE_LAWS}
    assert stats.kstest(draws["heavy"].y * np.sqrt(3), stats.t(3).cdf).pvalue > 0.001
    assert stats.skew(draws["skewed"].y) > 3
    for law, power in [("uneven_column", 1), ("uneven_leverage", 2)]:
        spread = np.abs(draws[law].X[:, 0] - draws[law].X.mean()) ** power
        evened = draws[law].y / spread * np.sqrt(np.mean(spread**2))
        assert stats.kstest(evened, "norm").pvalue > 0.001


@given(st.sampled_from(DESIGNS), st.floats(0.01, 100), st.integers(0, 1000))
def test_effects_are_in_standard_errors(design, sigma, seed):
    data = simulate(60, 40, effects=[9, 4, 4], design=design, sigma=sigma, rng=seed)
    sizes = np.abs(data.coef) * data.X.std(axis=0) * np.sqrt(60) / sigma
    np.testing.assert_allclose(np.sort(sizes[data.support]), [4, 4, 9], rtol=1e-5)


def test_a_seed_gives_one_data_set_apart_from_numpys_own_stream():
    first, again, other = (simulate(20, 5, effects=[3], rng=seed) for seed in (None, None, 1))
    np.testing.assert_array_equal(first.y, again.y)
    assert not np.isin(first.X, other.X).any()
    assert not np.isin(other.X, np.random.default_rng(1).standard_normal(200)).any()


@pytest.mark.parametrize("convert", [np.asarray, pd.DataFrame, sparse.csc_array])
def test_own_design_is_kept(convert):
    X = simulate(30, 8).X
    own = convert(X)
    data = simulate(X=own, coef=[1, 2])
    assert data.X is own
    np.testing.assert_allclose(data.y, simulate(X=X, coef=[1, 2]).y)


@pytest.mark.parametrize(("rows", "counts"), [(12, {1}), (70, {2, 3})])
def test_own_rows_are_repeated_as_seldom_as_possible(rows, counts):
    X = simulate(30, 8).X
    values, repeats = np.unique(simulate(rows, X=X).X[:, 0], return_counts=True)
    assert np.isin(values, X[:, 0]).all()
    assert set(repeats) == counts
    assert repeats.sum() == rows


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_samples": None}, "Give n_samples"),
        ({"n_features": None}, "Give n_features"),
        ({"coef": [1], "effects": [1]}, "not both"),
        ({"coef": [1] * 6}, "6 entries, but there are 5 features"),
        ({"coef": [1, np.nan]}, r"coef\[1\] is missing"),
        ({"coef": [1j]}, "real numbers"),
        ({"effects": 3}, "effects must be a sequence"),
        ({"effects": [1] * 6}, "6 effects need as many columns"),
        ({"design": "ar"}, "design must be one of"),
        ({"correlation": 0.5}, "has independent columns"),
        ({"design": "block", "correlation": 1}, "below 1; got 1"),
        ({"design": "block", "X": np.ones((20, 5))}, "only one of"),
        ({"X": np.eye(20, 4)}, "X has 4 columns"),
        ({"covariance": np.ones((5, 4))}, "square"),
        ({"covariance": np.tri(5)}, "symmetric"),
        ({"covariance": 1 - np.eye(5)}, "eigenvalue -1"),
        ({"noise_law": "robust"}, "noise_law must be one of"),
        ({"sigma": 0}, "sigma must be a positive"),
    ],
)
def test_invalid_options_raise_input_errors(options, message):
    with pytest.raises(InputError, match=message):
        simulate(**{"n_samples": 20, "n_features": 5, **options})
