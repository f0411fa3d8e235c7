"""Counting within a set of features."""

import numpy as np
import pandas as pd
import pytest
from scenarios.regions import AMONG_SCENARIOS, draw_autoregressive, scale_effect
from support import assert_has_power, assert_holds_level

import howsparse
from howsparse import InputError, sparsity_bound, sparsity_test
from howsparse.analyses.among import _polygenic, _stepwise, _terms
from howsparse.data import read_response
from howsparse.search import run_forward_selection


@pytest.fixture(scope="module")
def data():
    """Effects at 20 and 45 in the set 10 to 59, at 60 next to it, and at 150."""
    rng = np.random.default_rng(3)
    X = draw_autoregressive(rng, 150, 200, 0.8)
    return X, X[:, [20, 45, 60, 150]].sum(axis=1) + rng.standard_normal(150)


def run_test(seed, member_z):
    """A set of 8, between two effects of 3 standard errors that correlate with its ends."""
    rng = np.random.default_rng(seed)
    X = draw_autoregressive(rng, 90, 48, 0.8)
    y = sum(scale_effect(X[:, j], z) for j, z in [(19, 3), (24, member_z), (28, 3)])
    y += rng.standard_normal(90)
    return sparsity_test(X, y, 0, among=range(20, 28), noise="robust").pvalue <= 0.05


def test_weak_neighbours_are_not_counted_and_a_member_is():
    assert_holds_level(lambda seed: run_test(seed, 0))
    assert_has_power(lambda seed: run_test(seed, 7), 0.7)


def test_two_effects_that_cancel_enter_together():
    rng = np.random.default_rng(0)
    X = draw_autoregressive(rng, 300, 12, 0.99)
    data = np.column_stack([X, scale_effect(X[:, 4] - X[:, 5], 8) + rng.standard_normal(300)])
    gram = data.T @ data
    assert not len(run_forward_selection(gram, 300, 12.0, 12))
    assert _stepwise.find_best_pair(gram, 300, 24.0).tolist() == [4, 5]
    assert not len(_stepwise.find_best_pair(gram, 300, 200.0))


def test_a_covariate_gets_nonlinear_terms_and_is_imputed():
    rng = np.random.default_rng(0)
    X = draw_autoregressive(rng, 300, 6, 0.95)
    y, is_missing = 3 * X[:, 2] ** 2 + rng.standard_normal(300), np.arange(300) % 10 == 0
    inside, covariates = np.array([0, 1, 3, 4]), np.array([2])
    terms = _terms.build_covariate_terms(
        read_response(X, y), inside, covariates, allow_nonlinear=True
    )
    assert np.linalg.lstsq(np.c_[np.ones(300), terms], y)[1] < 1.2 * 300
    incomplete = np.where(np.outer(is_missing, np.arange(6) == 2), np.nan, X)
    terms = _terms.build_covariate_terms(
        read_response(incomplete, y), inside, covariates, allow_nonlinear=False
    )
    assert np.mean((terms[is_missing, 0] - X[is_missing, 2]) ** 2) < 0.15


def test_all_ways_to_name_a_set_agree(data):
    X, y = data
    frame, mask = pd.DataFrame(X).add_prefix("v"), np.isin(np.arange(200), range(10, 60))
    expected = sparsity_bound(X, y, among=range(10, 60))
    assert expected.witness == (20, 45)
    assert sorted(signal.columns[0] for signal in expected.signals) == [20, 45]
    assert expected.data.n_features == 50
    assert "small and random" in expected.method.assumptions[-1]
    assert "150 other features" in expected.data.notes[-1]
    shuffled = pd.Series(mask, frame.columns).iloc[::-1]
    for among in (slice(10, 60), mask, shuffled, frame.columns[10:60], set(range(10, 60))):
        actual = sparsity_bound(frame, y, among=among)
        assert actual.witness == ("v20", "v45")
        np.testing.assert_allclose(actual.pvalues, expected.pvalues, rtol=0.02)
    many = howsparse.sparsity_bound_many(X, {"a": y, "b": X[:, 100] + y / 20}, among=mask)
    assert many["a"].pvalues.tolist() == expected.pvalues.tolist()


def test_few_nuisance_features_are_covariates(data):
    X, y = data[0][:, :70], data[1]
    options = {"model": "linear", "noise": "gaussian"}
    actual = sparsity_bound(X, y, among=range(55), **options)
    expected = sparsity_bound(X[:, :55], y, covariates=X[:, 55:], **options)
    np.testing.assert_allclose(actual.pvalues, expected.pvalues, rtol=0.05)
    assert sparsity_bound(X, y, among=range(70)).data.notes == ()


@pytest.mark.parametrize(
    "options",
    [
        {"noise": "gaussian"},
        {"noise": "robust"},
        {"sigma": 1.0},
        {"groups": np.arange(150) // 2},
        {"sample_weight": np.linspace(1, 2, 150), "covariates": np.arange(150) % 7},
        {"kinship": np.kron(np.eye(50), np.ones((3, 3)))},
        {"time": np.arange(150)},
    ],
    ids=lambda options: next(iter(options)),
)
def test_other_keywords_combine_with_among(data, options):
    assert sparsity_bound(*data, among=range(10, 60), **options).witness == (20, 45)


def test_groups_and_categories_count_once(data):
    X, y = data
    frame = pd.DataFrame(X).add_prefix("v")
    frame.insert(0, "town", np.repeat(["a", "b", "c"], 50)[np.argsort(np.argsort(X[:, 190]))])
    y = y + 3 * (frame["town"] == "b")
    groups = {"v20": "pair", "v45": "pair"}
    bound = sparsity_bound(frame, y, among=["town", "pair", "v30"], feature_groups=groups)
    assert set(bound.witness) == {"town", "pair"}
    assert sparsity_bound(frame, y, among=["v189", "v190", "v191"]).lower == 0
    with pytest.raises(InputError, match="only some columns of the feature group 'pair'"):
        sparsity_bound(frame, y, among=["v20"], feature_groups=groups)


@pytest.mark.parametrize("duplicate", [0, 199])
def test_a_duplicate_outside_the_set_absorbs_the_effect(data, duplicate):
    X = data[0].copy()
    X[:, duplicate] = X[:, 20]
    assert sparsity_bound(X, data[1], among=range(10, 60)).witness == (45,)
    alone = sparsity_bound(X, data[1], among=[20])
    assert (alone.lower, alone.pvalues.tolist()) == (0, [1.0])


def test_very_many_rows_get_the_leading_eigenvectors(monkeypatch):
    X, y, _, among = AMONG_SCENARIOS["polygenic effects"](np.random.default_rng(0), True)
    exact = sparsity_bound(X, y, among=among)
    monkeypatch.setattr(_polygenic, "_MAX_EXACT_ROWS", 100)
    monkeypatch.setattr(_polygenic, "_APPROXIMATE_RANK", 120)
    approximate = sparsity_bound(X, y, among=among)
    assert approximate.witness == exact.witness == (250,)
    assert "kinship of rank 120" in approximate.method.assumptions[-1]
    assert "small effects of the other features" in approximate.dependence[0]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"among": []}, "holds no feature"),
        ({"among": [200]}, "positions from 0 to 199; got 200"),
        ({"among": ["v1"]}, "no feature of X: 'v1'"),
        ({"among": [True, False]}, "an entry for each of the 200 columns"),
        ({"among": np.arange(200) % 2}, "as True and False"),
        ({"among": [1], "method": "ols"}, "needs the default method"),
    ],
)
def test_invalid_sets_raise(data, options, message):
    with pytest.raises(InputError, match=message):
        sparsity_bound(*data, **options)


def test_the_curve_and_the_planners_raise_with_a_reason(data):
    with pytest.raises(InputError, match="as covariates"):
        howsparse.sparsity_curve(*data, among=[1])
    with pytest.raises(InputError, match="cannot count among"):
        howsparse.check_level(data[0], 1, test_options={"among": [1]})
