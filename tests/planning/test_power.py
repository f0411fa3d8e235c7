import json

import joblib
import numpy as np
import pytest
from scipy import sparse, stats
from support import assert_rate_near

from howsparse import InfeasibleError, InputError, sparsity_test
from howsparse.planning import check_level, power, power_curve, sample_size
from howsparse.simulation import EqualEnergy, simulate

RSS_TEST = {"method": "infimum", "sigma": 1.0}
"""At k0 = 0 this is the χ² test of the sum of squares, whose power has a closed form."""


def compute_exact_power(n, signal):
    return stats.chi2.sf(stats.chi2.isf(0.05, n - 1) / (1 + signal), n - 1)


def test_power_matches_a_closed_form():
    result = power([0.4, 0.3], 80, k0=0, n_features=5, test_options=RSS_TEST, n_draws=300)
    assert (
        stats.binomtest(round(result.power * 300), 300, compute_exact_power(80, 0.25)).pvalue
        > 0.001
    )
    exact = stats.binomtest(round(result.power * 300), 300).proportion_ci()
    assert result.interval == pytest.approx(tuple(exact))
    assert result.standard_error == pytest.approx((exact.high - exact.low) / 4, rel=0.1)
    assert result.signal == pytest.approx(0.25)
    assert result.rate.setting == "independent"


def test_power_on_a_fixed_design_matches_a_closed_form():
    X = 3 * simulate(50, 5).X
    result = power([0.2], X=X, k0=0, test_options=RSS_TEST, n_draws=300)
    shift = 50 * np.var(0.2 * X[:, 0])
    expected = stats.ncx2.sf(stats.chi2.isf(0.05, 49), 49, shift)
    assert stats.binomtest(round(result.power * 300), 300, expected).pvalue > 0.001
    assert result.signal == pytest.approx(shift / 50, rel=1e-5)


def test_sample_size_matches_a_closed_form(tmp_path):
    calls = []
    size = sample_size(
        [0.4, 0.4], k0=0, test_options=RSS_TEST, progress=lambda *call: calls.append(call)
    )
    assert 0.75 < compute_exact_power(size.n_samples, 0.32) < 0.85
    assert size.interval[0] < size.n_samples < size.interval[1]
    assert size.fitted_power(size.n_samples) == pytest.approx(0.8)
    assert calls == sorted(calls)
    assert calls[-1] == (800, 800)
    # The upper rate at p = 2 and k0 = 0 is 2·log(2)/n, which falls to 0.32 at n = 4.3.
    assert size.curve.rate_n_samples == 5
    assert str(size).startswith(f"{size.n_samples} rows give 80% power")
    assert json.loads(size.to_json())["n_samples"] == size.n_samples
    size.save_plot(tmp_path / "power.png")
    assert (tmp_path / "power.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match="ending must be one of"):
        size.save_plot(tmp_path / "power.txt")


def test_the_advised_size_has_its_power_with_the_default_test():
    coef, rng = np.r_[1.0, 0.5, np.zeros(2)], np.random.default_rng(5)
    n = sample_size(coef, k0=1, n_draws=120).n_samples

    def is_rejected(_):
        X = rng.standard_normal((n, 4))
        return sparsity_test(X, X @ coef + rng.standard_normal(n), 1).pvalue <= 0.05

    assert_rate_near(is_rejected, 0.8, within=0.15)


def run_small_plans(**options):
    common = {"X": simulate(50, 8).X, "k0": 1, "n_draws": 24, "rng": 3, **options}
    curve = power_curve([1, 0.6], [50, 30], **common)
    check = check_level(effect_sizes=[9], noise_law="heavy", level=0.5, **common)
    return curve.to_dict(), check.to_dict()


def test_workers_change_nothing():
    # A new process takes seconds to load the default test's kernels. Dask's threads run that test.
    quick = {"test_options": {"method": "ols"}}
    alone = run_small_plans(**quick)
    assert [point["n_samples"] for point in alone[0]["points"]] == [30, 50]
    assert any(0 < point["power"] < 1 for point in alone[0]["points"])
    assert 0 < alone[1]["rate"] < 1
    assert run_small_plans(n_jobs=2, **quick) == alone


def test_a_dask_cluster_changes_nothing():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=False,
            host="tcp://127.0.0.1",
            protocol="tcp://",
            dashboard_address="127.0.0.1:0",
        ) as cluster,
        distributed.Client(cluster),
        joblib.parallel_config(backend="dask"),
    ):
        remote = run_small_plans(n_draws=12)
        assert sum(worker.state.executed_count for worker in cluster.workers.values()) > 0
    assert remote == run_small_plans(n_draws=12)


def test_sparse_storage_changes_nothing():
    X = simulate(60, 10, design="genotype").X
    dense, other = (power([1, 0.6], X=form, k0=1, n_draws=10) for form in (X, sparse.csr_array(X)))
    assert other.power == dense.power
    assert other.signal == pytest.approx(dense.signal, rel=1e-4)


def test_each_limitation_is_noted():
    assert "null is true" in str(power([1], 30, k0=1, n_features=5, n_draws=1))
    assert "repeat them" in str(power([1], 45, k0=0, X=simulate(30, 5).X, n_draws=1))
    few, _ = power_curve([1], [2, 30], k0=0, n_features=5, n_draws=4).points
    assert few.power == 0
    assert "infeasible in 2 of 2 replicates" in few.notes[0]


def test_signal_of_effects_and_priors():
    assert power(None, 50, k0=1, effects=[3, 9, 4], n_features=9, n_draws=1).signal == 0.5
    prior = EqualEnergy(2, 2)
    hard = power(prior, 30, k0=2, n_features=9, n_draws=1)
    assert hard.signal == pytest.approx(prior.compute_energy(30, 9) / 2)


def test_unreachable_power_raises():
    with pytest.raises(InfeasibleError, match=r"below 0\.8 up to max_samples = 40 rows"):
        sample_size([0.01] * 5, k0=0, max_samples=40, test_options=RSS_TEST)
    with pytest.raises(InfeasibleError, match="rows"):
        power([1], 2, k0=0, n_features=5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"k0": 2}, "the null is true"),
        ({"power": 0.04}, "power must be above the level"),
        ({"n_draws": 10}, "n_draws must be an integer of at least 50"),
        ({"n_jobs": 0}, "n_jobs must be a number of workers"),
        ({"method": "ustat"}, "pass test_options={'method': ...}"),
        ({"test_options": {"k0": 1}}, "test_options has the key 'k0'"),
        ({"test_options": {"method": "best"}}, "method must be one of"),
        ({"test_options": {"groups": [1, 2]}}, "groups must match given rows"),
        ({"test_options": {"sample_weight": [1, 2]}}, "no sample_weight"),
        ({"test_options": {"feature_groups": [0, 0, 1]}}, "cannot count feature_groups"),
        ({"coef": None, "effects": [5, 5], "n_features": 9}, "needs coef as a vector"),
    ],
)
def test_invalid_plans_raise_input_errors(options, message):
    with pytest.raises(InputError, match=message):
        sample_size(**{"coef": [1, 1, 0], "k0": 1, **options})
