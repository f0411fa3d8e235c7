"""The keywords for dependent rows, models and groups of columns, together and in every storage."""

import inspect

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scenarios.misspecified import add_missing_values, sample_families, sample_panel, sample_series
from scipy import sparse

from howsparse import (
    InputError,
    _progress,
    simulate,
    sparsity_bound,
    sparsity_bound_many,
    sparsity_test,
)
from howsparse.covariance.bootstrap import build_error_distribution
from howsparse.data import Layout, prepare_problem
from howsparse.methods.sequence import make_settings
from howsparse.methods.witness._null_model import NullModel, NullModelTest, start_test
from howsparse.models import Linear

X, Y, _ = sample_panel(24, 5, 30, np.random.default_rng(0), False)
UNIT, PERIOD = np.divmod(np.arange(120), 5)
DEPENDENCE = {
    "detected": {},
    "groups": {"groups": UNIT},
    "time": {"time": PERIOD, "groups": UNIT},
    "kinship": {"kinship": 1.0 * (UNIT[:, None] == UNIT)},
}


@pytest.mark.parametrize("dependence", DEPENDENCE)
@pytest.mark.parametrize("response", ["number", "yes/no", "gappy count"])
def test_dependence_combines_with_covariates_weights_and_any_response(dependence, response):
    rng = np.random.default_rng(1)
    counts = rng.poisson(np.exp(Y / Y.std()))
    y = {"number": Y, "yes/no": Y > 0, "gappy count": counts}[response]
    features = np.where(rng.random(X.shape) < 0.1, np.nan, X) if "gappy" in response else X
    others = {"covariates": rng.normal(size=120), "sample_weight": rng.uniform(1, 2, 120)}
    assert sparsity_bound(features, y, **DEPENDENCE[dependence], **others).lower in (1, 2)


@pytest.mark.parametrize("dependence", DEPENDENCE)
@pytest.mark.parametrize("store", [sparse.csc_array, lambda X: da.from_array(X, (-1, 8))])
def test_storage_changes_no_pvalue_of_dependent_rows(dependence, store):
    expected = sparsity_bound(X, Y, **DEPENDENCE[dependence])
    found = sparsity_bound(store(X), Y, **DEPENDENCE[dependence])
    assert found.dependence == expected.dependence != ()
    np.testing.assert_allclose(found.pvalues, expected.pvalues, atol=0.005)


@given(st.integers(0, 10_000))
def test_rows_with_a_time_may_come_in_any_order(seed):
    rng = np.random.default_rng(seed)
    X, y, _ = sample_series(80, 10, [0.8], [0.7], rng, False)
    order, dates = rng.permutation(80), pd.date_range("2020-01-01", periods=80)
    in_order = sparsity_test(X, y, 1, time=dates)
    shuffled = sparsity_test(X[order], y[order], 1, time=dates[order])
    assert (shuffled.dependence, shuffled.witness) == (in_order.dependence, in_order.witness)


def test_the_scale_of_a_kinship_changes_nothing():
    X, y, options = sample_families(np.random.default_rng(0), False, n=120)
    first, second = (sparsity_bound(X, y, kinship=c * options["kinship"]) for c in (1, 1e3))
    np.testing.assert_allclose(first.pvalues, second.pvalues, rtol=0.01)


@pytest.mark.parametrize("noise", ["robust", "gaussian"])
def test_absorbed_effects_give_the_statistics_of_expanded_ones(noise):
    X, y, options = sample_panel(110, 3, 12, np.random.default_rng(0), False, declare="effects")
    tests = []
    for absorb in (True, False):
        linear = Linear(problem := prepare_problem(X, y, layout=Layout(absorb), **options))
        assert (problem.design.fixed_effects is not None) == absorb
        distribution = build_error_distribution(
            problem, (settings := make_settings(noise=noise)).error_model, settings.seed
        )
        tests.append(start_test(NullModel(linear.fit(np.arange(2)), linear, distribution)))
    np.testing.assert_allclose(tests[0].observed, tests[1].observed, rtol=0.03, atol=1e-3)
    assert tests[0].pvalue == pytest.approx(tests[1].pvalue, abs=0.05)


def test_a_declared_model_is_the_only_one():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    X = np.column_stack([x, np.exp(x) + rng.normal(size=400), rng.normal(size=(400, 5))])
    counts = rng.poisson(np.exp(1 + x))
    assert sparsity_bound(X, counts).lower == 1
    assert sparsity_bound(X, counts / 10, model="poisson").lower == 1
    assert {sparsity_bound(X, y, model="linear").lower for y in (counts, counts / 10)} == {2}


def test_columns_with_one_label_count_once():
    data = simulate(200, 40, effects=[15] * 4, rng=0)
    labels = np.where(data.coef != 0, "gene", np.arange(40).astype(str))
    bound = sparsity_bound(data.X, data.y, feature_groups=labels)
    assert (bound.lower, bound.witness) == (1, ("gene",))
    assert np.isnan(bound.fit.coef).all()


def test_the_shares_add_up_to_the_variance_explained():
    data = simulate(300, 50, effects=[30, 15, 8], rng=0)
    bound = sparsity_bound(data.X, data.y, model="linear")
    assert bound.fit.shares.sum() == pytest.approx(bound.fit.variance_explained)
    assert list(np.argsort(bound.fit.shares)) == list(np.argsort(np.abs(bound.fit.coef)))


def test_an_empty_column_hides_nothing():
    def sample_chain(rng, extra):
        data = simulate(300, 60, effects=[14] * 4, design="autoregressive", rng=rng)
        return data.X, data.y, {}

    X, y, _ = add_missing_values(sample_chain, 0.05, np.random.default_rng(0), False)
    X = np.column_stack([X, np.r_[1, 2, 4, np.full(297, np.nan)]])
    assert sparsity_bound(X, y).lower == 4


def test_large_counts_take_few_tests_and_agree_with_the_bound(monkeypatch):
    data, sizes = simulate(600, 80, effects=[15] * 60, rng=0), set()
    build_result = NullModelTest.build_result

    def record_size(test, certified):
        sizes.add(len(test.fit.support))
        return build_result(test, certified)

    monkeypatch.setattr(NullModelTest, "build_result", record_size)
    bound = sparsity_bound(data.X, data.y)
    assert bound.lower == 60
    assert len(sizes) < 10
    test = sparsity_test(data.X, data.y, 30)
    assert (test.pvalue, len(test.witness)) == (bound.pvalues[30], 30)


def test_progress_goes_on_within_a_count(monkeypatch):
    monkeypatch.setattr(_progress, "_HEARTBEAT_INTERVAL", 0)
    heard = []
    bound = sparsity_bound(X, Y, progress=heard.append)
    assert heard == sorted(heard)
    assert all(heard.count(k) > 1 for k in range(bound.lower + 1))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": PERIOD, "noise": "robust"}, "time allows dependent rows"),
        ({"kinship": np.eye(120), "sigma": 1}, "kinship allows dependent rows"),
        ({"model": "logistic"}, "needs a response with two values"),
        ({"model": "poisson"}, "needs a response of at least 0"),
        ({"model": "poisson", "noise": "gaussian"}, "has no Gaussian errors"),
        ({"model": "probit"}, "model must be one of 'linear'"),
    ],
)
def test_options_that_cannot_work_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        sparsity_bound(X, Y, **options)


def test_the_shared_keywords_show_in_the_signature_and_a_typo_is_named():
    assert {"time", "kinship", "model"} < inspect.signature(sparsity_test).parameters.keys()
    with pytest.raises(TypeError, match=r"sparsity_bound_many\(\).*Did you mean 'groups'"):
        sparsity_bound_many(X, Y[:, None], group=UNIT)


def test_a_linear_model_counts_the_indicators_as_they_are_coded():
    rng = np.random.default_rng(3)
    level = rng.integers(0, 6, 300)
    indicators = (level[:, None] == np.arange(1, 6)).astype(float)
    y = 4.0 * (level == 0) + rng.normal(size=300)
    assert sparsity_bound(indicators, y).lower == 1
    assert sparsity_bound(indicators, y, model="linear").lower == 5
