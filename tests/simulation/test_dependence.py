import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from howsparse import InputError
from howsparse.simulation import DESIGNS, NOISE_LAWS, Panel, RowDependence, simulate

BOTH = {"autocorrelation": 0.6, "group_correlation": 0.3, "group_size": 4}
WITHIN = 0.3 + 0.7 * 0.6 ** np.abs(np.subtract.outer(np.arange(4), np.arange(4)))


def compute_lag_correlation(values):
    return np.corrcoef(values[1:].ravel(), values[:-1].ravel())[0, 1]


@given(st.floats(-0.99, 0.99), st.floats(0, 0.99), st.integers(0, 99))
def test_the_covariance_is_exact_in_any_order_of_the_rows(autocorrelation, share, seed):
    rng = np.random.default_rng(seed)
    groups = np.unique(rng.integers(4, size=12), return_inverse=True)[1]
    time, together = rng.random(12), groups[:, None] == groups
    root = RowDependence(autocorrelation, share).sample_rows(Panel(groups, time), np.eye)
    period = (together & (time[:, None] > time)).sum(axis=1)
    expected = together * (share + (1 - share) * autocorrelation ** abs(period[:, None] - period))
    np.testing.assert_allclose(root @ root.T, expected, atol=1e-12)


@pytest.mark.parametrize("law", NOISE_LAWS)
def test_every_distribution_takes_the_dependence(law):
    data = simulate(80_000, 1, noise_law=law, sigma=2, **BOTH)
    spread = np.abs(data.X[:, 0] - data.X.mean()) ** {"uneven_column": 1, "uneven_leverage": 2}.get(
        law, 0
    )
    evened = data.y / spread * np.sqrt(np.mean(spread**2))
    pairs_of_groups = evened.reshape(-1, 8).T
    np.testing.assert_allclose(np.corrcoef(pairs_of_groups), np.kron(np.eye(2), WITHIN), atol=0.06)
    assert evened.std() == pytest.approx(2, rel=0.08)
    assert law != "skewed" or stats.skew(evened) > 2
    assert (stats.kurtosis(evened) > 2) == (law in ("heavy", "skewed"))


@pytest.mark.parametrize("design", DESIGNS)
def test_every_design_shares_the_dependence_and_keeps_its_columns(design):
    def simulate_features(**options):
        return simulate(4000, 25, design=design, **options).X

    plain, serial = simulate_features(), simulate_features(autocorrelation=0.9)
    assert compute_lag_correlation(serial - serial.mean(axis=0)) > 0.4
    np.testing.assert_array_equal(
        simulate_features(autocorrelation=0.9, feature_autocorrelation=0), plain
    )
    if design in ("genotype", "rare_binary"):
        assert set(serial.ravel()) == set(plain.ravel())
    elif design != "heavy_tailed":
        assert compute_lag_correlation(serial) == pytest.approx(0.9, abs=0.02)
        np.testing.assert_allclose(simulate_features(**BOTH).var(axis=0), 1, atol=0.15)


def test_features_can_be_dependent_alone():
    data = simulate(8000, 4, feature_group_correlation=0.7, group_size=2)
    assert np.corrcoef(data.X[::2].ravel(), data.X[1::2].ravel())[0, 1] == pytest.approx(0.7, 0.03)
    assert abs(compute_lag_correlation(data.y)) < 0.04
    assert data.time is None


def test_a_standard_error_is_that_of_independent_rows():
    data = simulate(60, 5, effects=[7], sigma=2, **BOTH)
    assert np.abs(data.coef) @ data.X.std(axis=0) * np.sqrt(60) / 2 == pytest.approx(7)


def test_noise_follows_the_labels_and_the_dates_of_own_rows():
    rng = np.random.default_rng(0)
    days, labels = rng.permutation(2000), rng.permutation(np.repeat(np.arange(1000), 2))
    X = pd.DataFrame(rng.normal(size=(2000, 2)))
    dated = X.set_axis(pd.Timestamp("2001-01-01") + pd.to_timedelta(days, "D"))
    for options in ({"X": dated}, {"X": X, "time": days}):
        y = simulate(autocorrelation=0.8, **options).y
        assert compute_lag_correlation(y[days.argsort()]) == pytest.approx(0.8, abs=0.05)
    y = simulate(X=X, group_correlation=0.8, groups=labels.astype(str)).y
    assert compute_lag_correlation(y[labels.argsort()].reshape(-1, 2).T) == pytest.approx(
        0.8, abs=0.05
    )


@pytest.mark.parametrize("convert", [np.asarray, sparse.csc_array])
@pytest.mark.parametrize("rows", [12, 69])
def test_other_numbers_of_own_rows_keep_whole_groups_and_blocks_of_time(convert, rows):
    X = convert(np.column_stack([np.arange(30.0), np.arange(30) % 10]))
    grouped = simulate(rows, X=X, group_correlation=0.5, groups=np.arange(30) % 10)
    assert np.bincount(grouped.groups).tolist() == [3] * (rows // 3)
    assert len(set(zip(grouped.groups, grouped.X[:, 1], strict=True))) == rows // 3
    assert set(np.diff(simulate(rows, X=X, autocorrelation=0.5).X[:, 0]) % 30) == {1}


OWN = np.random.default_rng(0).normal(size=(20, 5))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"autocorrelation": 1}, "autocorrelation must be above -1 and below 1; got 1"),
        ({"feature_autocorrelation": "high"}, "feature_autocorrelation must be"),
        ({"group_correlation": -0.1, "group_size": 2}, "group_correlation must be at least 0"),
        ({"group_correlation": 0.5}, "needs groups"),
        ({"group_size": 2.5}, "group_size must be an integer"),
        ({"groups": np.arange(20)}, "need your own X"),
        ({"X": OWN, "feature_autocorrelation": 0.5}, "keeps the dependence that it has"),
        ({"X": OWN, "groups": np.arange(20), "group_size": 2}, "not both"),
        ({"X": OWN, "groups": np.arange(19)}, "groups"),
        ({"X": OWN, "groups": [None] + [1] * 19}, "groups is missing"),
        ({"X": OWN, "time": np.arange(20)}, "needs an autocorrelation"),
    ],
)
def test_invalid_dependence_is_named(options, message):
    with pytest.raises(InputError, match=message):
        simulate(20, 5, **options)
