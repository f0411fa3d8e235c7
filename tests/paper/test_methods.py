"""What every method must do, whatever its statistic."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from howsparse import InfeasibleError, InputError, simulate, solvers, sparsity_bound, sparsity_test
from howsparse.data import prepare_problem
from howsparse.design import Design
from howsparse.methods import start_method
from howsparse.methods.paper import METHODS, check_missing_values
from howsparse.methods.paper._fitting import fit_sqrt_lasso
from howsparse.methods.paper._subsample import Subsample
from howsparse.methods.sequence import make_settings

every_method = pytest.mark.parametrize("method", METHODS)
SPLITTING = sorted(set(METHODS) - {"infimum", "ols", "debiased"})
COUNTING = ["threshold", "independent", "infimum", "refit", "general", "ols", "debiased"]

rng = np.random.default_rng(5)
X = rng.standard_normal((160, 40))
SIGNAL = 2 * X[:, :3].sum(axis=1)
y = SIGNAL + rng.standard_normal(160)


def compute_bound(method, X=X, y=y, sigma=1.0, **options):
    return sparsity_bound(X, y, method=method, sigma=sigma, **options)


def assert_equal_bounds(first, second):
    assert first.lower == second.lower
    np.testing.assert_allclose(
        np.log(first.pvalues + 1e-300), np.log(second.pvalues + 1e-300), 2e-3, 2e-3
    )


@every_method
def test_test_and_bound_agree(method):
    result = compute_bound(method)
    assert result.lower == 3 if method in COUNTING else result.lower <= 3
    for k0 in range(result.lower + 2):
        test = sparsity_test(X, y, k0, method=method, sigma=1)
        assert (test.pvalue <= 0.05) == (result.lower > k0)
        assert len(test.witness) <= k0
        np.testing.assert_array_equal(test.pvalues[: result.lower + 1], result.pvalues[: k0 + 1])


@every_method
def test_results_name_the_witness_and_state_their_assumptions(method):
    frame = pd.DataFrame(X).add_prefix("x")
    result = sparsity_test(frame, y, 3, method=method, sigma=1)
    if method != "intermediate":
        assert result.witness == ("x0", "x1", "x2")
        np.testing.assert_allclose(result.fit.coef, 2, atol=0.3)
    assert "Gaussian" in str(result)
    assert json.loads(result.to_json())["pvalue"] == result.pvalue


@given(st.sampled_from(sorted(METHODS)), st.sampled_from([1e-8, 1.0, 1e8]), st.integers(0, 99))
def test_units_offsets_and_covariate_terms_change_nothing(method, unit, seed):
    rng = np.random.default_rng(seed)
    covariates = rng.standard_normal((160, 2))
    moved = (X + 1e4 + covariates @ rng.standard_normal((2, 40))) * 10 ** rng.uniform(-9, 9, 40)
    shifted = (y + 1e4 + covariates @ [50, -7]) * unit
    assert_equal_bounds(
        compute_bound(method, moved, shifted, unit, covariates=covariates),
        compute_bound(method, covariates=covariates),
    )


@every_method
def test_weights_undo_known_row_scales(method):
    scales = np.random.default_rng(0).uniform(0.3, 3, 160)
    options = {"fit_intercept": False}
    weighted = compute_bound(
        method, X * scales[:, None], y * scales, sample_weight=scales**-2, **options
    )
    assert_equal_bounds(weighted, compute_bound(method, **options))


@every_method
def test_storage_changes_nothing(method, tmp_path):
    thinned = X * (np.abs(X) > 0.5)
    np.save(tmp_path / "X.npy", thinned)
    expected = compute_bound(method, thinned, y - SIGNAL + 2 * thinned[:, 0])
    for stored in (sparse.csr_array(thinned), np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert_equal_bounds(compute_bound(method, stored, y - SIGNAL + 2 * thinned[:, 0]), expected)


@pytest.mark.parametrize("method", ["independent", "general", "debiased"])
def test_only_a_few_columns_of_a_wide_design_are_made_dense(method, monkeypatch):
    data, fetched, fetch = simulate(120, 20000, effects=[20] * 2), set(), Design.read_raw_columns
    monkeypatch.setattr(
        Design, "read_raw_columns", lambda self, index: fetched.update(index) or fetch(self, index)
    )
    assert compute_bound(method, data.X, data.y).lower == 2
    assert 0 < len(fetched) < 4000


@every_method
def test_columns_with_a_single_one_are_supported(method):
    extended = np.hstack([X, np.eye(160)[:, :20]])
    for seed, stored in enumerate([extended, sparse.csc_array(extended)]):
        result = compute_bound(method, stored, rng=seed)
        assert np.isfinite(result.pvalues).all()
        assert result.lower == 3 if method in COUNTING else result.lower <= 3


@pytest.mark.parametrize("method", ["threshold", "fourier", "ustat", "refit", "ols", "debiased"])
def test_rounding_error_is_no_evidence(method):
    lower = compute_bound(method, y=SIGNAL, sigma=None).lower
    assert lower == 3 if method in COUNTING else lower <= 3


@pytest.mark.parametrize("method", ["infimum", "chi2", "ols"])
def test_a_tiny_effect_beside_large_ones_is_counted_once(method):
    faint = SIGNAL + 2e-5 * X[:, 3] + 1e-6 * (y - SIGNAL)
    assert compute_bound(method, y=faint, sigma=1e-6).lower == 4


def test_ols_keeps_rounding_out_of_many_huge_effects():
    data = simulate(300, 100, effects=[1e9] * 70)
    assert (
        compute_bound("ols", data.X, data.y).lower
        == compute_bound("ols", data.X, data.y, None).lower
        == 70
    )


@every_method
def test_one_feature(method):
    assert compute_bound(method, X[:, :1], y - SIGNAL + 2 * X[:, 0]).lower == (
        method != "intermediate"
    )


@pytest.mark.parametrize("method", SPLITTING)
def test_splits_are_reproducible(method):
    def compute_statistic(**options):
        return sparsity_test(X, y, 0, method=method, sigma=1, **options).statistic

    assert compute_statistic() == compute_statistic() != compute_statistic(rng=1)
    assert compute_statistic(n_splits=3, rng=4) == compute_statistic(n_splits=3, rng=4)


@pytest.mark.parametrize(
    ("method", "parts", "shares"),
    [
        ("independent", ["threshold", "chi2", "fourier", "intermediate"], 3),
        ("general", ["refit", "ustat"], 2),
    ],
)
def test_an_aggregate_shows_its_parts(method, parts, shares):
    result = sparsity_test(X, y, 0, method=method, sigma=1)
    assert [part.name for part in result.parts] == parts
    for part in result.parts:
        assert part.pvalue == sparsity_test(X, y, 0, method=part.name, sigma=1).pvalue
    assert result.pvalue == shares * min(part.pvalue for part in result.parts)


def test_a_part_does_not_depend_on_the_other_rows():
    covariates, rows = np.random.default_rng(1).standard_normal((160, 3)), np.arange(0, 160, 2)
    part = Subsample(prepare_problem(X, y, covariates=covariates), rows)
    alone = prepare_problem(X[rows], y[rows], covariates=covariates[rows])
    np.testing.assert_allclose(part.y, alone.y, atol=1e-10)
    np.testing.assert_allclose(
        part.correlate_columns(part.y), alone.design.correlate(alone.y), atol=1e-3
    )
    assert part.df == alone.df


def test_the_lasso_on_a_working_set_is_the_lasso_on_all_columns():
    data = simulate(100, 2000, effects=[12] * 8, design="autoregressive")
    problem = prepare_problem(data.X, data.y)
    pooled = fit_sqrt_lasso(Subsample(problem, np.arange(100)), 0.17)
    whole = solvers.sqrt_lasso(data.X, data.y, 0.17, fit_intercept=True)
    assert sorted(pooled.support) == list(whole.support)
    coef = pooled.coef / problem.design.norms[pooled.support]
    np.testing.assert_allclose(coef, whole.coef[pooled.support], atol=1e-4)


def test_infimum_against_exhaustive_search():
    few = X[:, :8]
    least = min(
        np.linalg.lstsq(np.column_stack([np.ones(160), few[:, pair]]), y)[1][0]
        for pair in combinations(range(8), 2)
    )
    result = sparsity_test(few, y, 2, method="infimum", sigma=2)
    assert result.certified
    assert result.statistic == pytest.approx(least / 160)
    assert result.pvalue == pytest.approx(stats.chi2.sf(least / 4, 157))


def test_ols_against_the_textbook():
    full = np.column_stack([X, np.ones(160)])
    coef, rss = np.linalg.lstsq(full, y)[:2]
    z = np.sort(np.abs(coef / np.sqrt(np.diag(np.linalg.inv(full.T @ full))))[:40])
    t = z[-3] / np.sqrt(rss[0] / 119)
    counted = sparsity_test(X, y, 2, method="ols")
    assert counted.statistic == pytest.approx(t, rel=1e-5)
    assert counted.pvalue == pytest.approx(2 * 38 * stats.t.sf(t, 119), rel=1e-3)
    assert counted.method.calibration == "exact"
    summed = sparsity_test(X, y, 2, method="ols", sigma=1)
    assert summed.statistic == pytest.approx(np.sum(z[:-2] ** 2), rel=1e-5)


@pytest.mark.parametrize(
    ("method", "solver"),
    [("threshold", "sqrt_lasso"), ("debiased", "sqrt_lasso"), ("refit", "mcp")],
)
def test_a_solver_that_stops_early_is_recorded_and_gives_no_evidence(method, solver, monkeypatch):
    solve = getattr(solvers, solver)
    monkeypatch.setattr(solvers, solver, lambda *a, **k: replace(solve(*a, **k), converged=False))
    result = compute_bound(method, sigma=None)
    assert result.lower == 0
    assert "A solver stopped early" in result.notes[0]


def test_counts_beyond_a_reliable_search_are_not_rejected():
    data = simulate(40, 300, effects=[30] * 20)
    result = compute_bound("infimum", data.X, data.y, sigma=1e-3)
    assert result.lower == 4
    assert "too few to search reliably for the best 4 features" in result.notes[0]


def test_an_unused_sigma_is_noted():
    assert "did not use sigma" in compute_bound("ustat").notes[0]
    assert not compute_bound("chi2").notes


@every_method
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"noise": "robust"}, "cannot honour noise='robust'"),
        ({"groups": np.arange(160) // 4}, "cannot honour groups"),
    ],
)
def test_other_error_distributions_raise(method, options, message):
    with pytest.raises(InfeasibleError, match=message):
        compute_bound(method, sigma=None, **options)


@every_method
@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": np.arange(160)}, "cannot honour time"),
        ({"kinship": np.kron(np.eye(40), np.ones((4, 4)))}, "cannot honour kinship"),
        ({"feature_groups": {3: "site", 4: "site"}}, "'site' is one feature of 2 columns"),
    ],
)
def test_data_outside_the_papers_model_raise(method, options, message):
    with pytest.raises(InfeasibleError, match=message):
        start_method(prepare_problem(X, y, **options), make_settings(method, sigma=1))


def test_missing_values_are_imputed_only_on_request():
    gappy = X.copy()
    gappy[[5, 9], [7, 8]] = np.nan
    with pytest.raises(InfeasibleError, match="2 missing values, the first in column 7"):
        check_missing_values(prepare_problem(gappy, y), "ols", None)
    assert compute_bound("ols", gappy, missing="mean").lower == 3


@every_method
def test_too_few_rows_raise(method):
    with pytest.raises(InfeasibleError, match=r"Too few rows for method=.* and there are 9\."):
        compute_bound(method, X[:9], y[:9])


@pytest.mark.parametrize(
    ("method", "options", "error", "message"),
    [
        ("chi2", {"sigma": None}, InfeasibleError, "needs sigma"),
        ("infimum", {"sigma": None}, InfeasibleError, "needs sigma"),
        ("independent", {"sigma": None}, InfeasibleError, "needs sigma"),
        ("ustat", {"selector": "mcp"}, InfeasibleError, "only 'refit' and 'general' do"),
        ("refit", {"selector": "lasso"}, InputError, "selector must be one of 'mcp'"),
        ("ols", {"n_splits": 3}, InfeasibleError, "splits no rows"),
        ("ols", {"X": X[:70], "y": y[:70]}, InfeasibleError, "40 features need at least 80 rows"),
        ("ols", {"X": np.c_[X, X[:, 4] + X[:, 5]]}, InfeasibleError, "linearly independent"),
        ("fourier", {"X": X + X[:, [9]]}, InfeasibleError, "varies .* times as much"),
        ("threshold", {"X": np.c_[X, X[:, 0] + X[::-1, 7]]}, InfeasibleError, "are correlated"),
    ],
)
def test_unsupported_options_raise(method, options, error, message):
    with pytest.raises(error, match=message):
        compute_bound(method, **options)


def test_a_dense_inverse_covariance_raises():
    data = simulate(160, 300, effects=[20] * 3, design="equicorrelated")
    with pytest.raises(InfeasibleError, match="needs a sparse inverse covariance"):
        compute_bound("debiased", data.X, data.y)
