from itertools import combinations

import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import null_space
from scipy.stats import ttest_1samp
from support import assert_has_power, assert_holds_level

from howsparse import InfeasibleError, InputError
from howsparse.solvers import (
    best_subset,
    debias,
    iterated_sqrt_lasso,
    keep_largest,
    l0_selection,
    refit,
    sqrt_lasso,
    thresholded_sqrt_lasso,
)

SELECTORS = pytest.mark.parametrize(
    "selector", [best_subset, l0_selection, thresholded_sqrt_lasso, iterated_sqrt_lasso]
)


def make_data(seed, n, p, effects, common=0.0, noise=1.0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p)) + common * rng.standard_normal((n, 1))
    return X, X[:, : len(effects)] @ effects + noise * rng.standard_normal(n)


def compute_rss(X, y, support):
    chosen = X[:, list(support)]
    return np.sum((y - chosen @ np.linalg.lstsq(chosen, y)[0]) ** 2)


def test_refit_is_least_squares_with_an_intercept():
    X, y = make_data(0, 30, 8, [1, 2])
    expected, (least,), _, _ = np.linalg.lstsq(np.column_stack([X[:, [1, 5]], np.ones(30)]), y)
    fit = refit(X, y, [1, 5], fit_intercept=True)
    np.testing.assert_allclose([*fit.coef[fit.support], fit.intercept], expected)
    assert fit.sigma == pytest.approx(np.sqrt(least / 27))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("size", [1, 2, 4, 9])
def test_small_problems_get_the_best_of_all_supports(seed, size):
    X, y = make_data(seed, 15, 11, [1, -1, 1, -1], common=3)
    best = min(combinations(range(11), size), key=lambda support: compute_rss(X, y, support))
    fit = best_subset(X, y, size)
    assert fit.exact
    assert tuple(fit.support) == best


@pytest.mark.parametrize("seed", range(5))
def test_l0_selection_minimises_its_criterion(seed):
    X, y = make_data(seed, 40, 9, [1, -1, 0.4, -0.3], common=2)
    supports = [support for size in range(10) for support in combinations(range(9), size)]
    best = min(supports, key=lambda s: compute_rss(X, y, s) * np.exp(1.5 * len(s) * np.log(9) / 40))
    fit = l0_selection(X, y, cost=1.5)
    assert fit.exact
    assert tuple(fit.support) == best


def test_a_local_search_is_flagged_and_fits_as_well_as_the_truth():
    def check_recovery(seed):
        X, y = make_data(seed, 100, 600, [1, -1] * 4, common=1)
        fit = best_subset(X, y, 8)
        assert not fit.exact
        assert len(fit.support) == 8
        return fit.objective <= compute_rss(X, y, range(8)) * (1 + 1e-9)

    assert_has_power(check_recovery, 0.9)


def test_the_size_stops_at_zero_the_cap_and_the_rank():
    X, y = make_data(0, 50, 5, [3, 3, 3])
    assert len(best_subset(X, y, 0).support) == 0
    assert len(l0_selection(X, y, max_size=2).support) == 2
    assert len(best_subset(np.hstack([X, X, 0 * X]), y, 8).support) == 5
    with pytest.raises(InputError, match="n_nonzero must be at most n_features=5; got 6"):
        best_subset(X, y, 6)


@SELECTORS
def test_clear_effects_are_selected_with_little_else(selector):
    def check_recovery(seed):
        fit = selector(*make_data(seed, 240, 300, [1] * 4))
        return fit.coef[:4].all() and len(fit.support) <= 5

    assert_has_power(check_recovery)


@pytest.mark.parametrize("selector", [best_subset, thresholded_sqrt_lasso])
def test_noise_alone_rarely_selects_anything(selector):
    assert_holds_level(lambda seed: selector(*make_data(seed, 80, 200, [])).coef.any())


@SELECTORS
def test_an_exact_fit_takes_no_further_columns(selector):
    X, y = make_data(0, 400, 100, [1, 2, 3], noise=0)
    assert selector(X, y + 7, fit_intercept=True).support.tolist() == [0, 1, 2]


@SELECTORS
@pytest.mark.parametrize("store", [sparse.csr_array, np.asfortranarray, np.float32])
def test_units_and_storage_change_nothing(selector, store):
    X, y = make_data(0, 400, 60, [3, 1, 1])
    X, units = np.where(X > 0, X, 0), np.logspace(-6, 6, 60)
    expected = selector(X, y, fit_intercept=True)
    fit = selector(store(X * units), y * 1e-5, fit_intercept=True)
    assert len(expected.support) >= 3
    np.testing.assert_allclose(fit.coef * units * 1e5, expected.coef, atol=1e-5)


def test_the_iteration_follows_the_papers_steps():
    X, y = make_data(3, 240, 50, [30, 30, 5, 5, 1.5, 1.5, 0.6, 0.6])
    selected, sizes = [], []
    for first in range(4):
        block, response = X[first::4], y[first::4]
        complement = null_space(block[:, selected].T) if selected else np.eye(60)
        others = np.setdiff1d(range(50), selected)
        block, response = complement.T @ block[:, others], complement.T @ response
        fit = sqrt_lasso(block, response, 0.45)
        bar = 4 / 3 * refit(block, response, fit.support).sigma * np.sqrt(0.25 * np.log(50**3))
        selected += others[np.abs(fit.coef) * np.linalg.norm(block, axis=0) >= bar].tolist()
        sizes.append(len(selected))
    assert len(set(sizes)) > 1
    assert iterated_sqrt_lasso(X, y, 0.45, n_blocks=4).support.tolist() == sorted(selected)


def test_reusing_rows_finds_effects_too_small_for_a_block():
    X, y = make_data(0, 1000, 100, [0.25] * 5)
    assert len(iterated_sqrt_lasso(X, y).support) < 5
    assert iterated_sqrt_lasso(X, y, split_rows=False).support.tolist() == [0, 1, 2, 3, 4]


def test_too_many_blocks_raise():
    with pytest.raises(InfeasibleError, match="n_blocks=20 leaves fewer than 2 of the 30 rows"):
        iterated_sqrt_lasso(*make_data(0, 30, 5, [1]), n_blocks=20)


@pytest.mark.parametrize(
    ("count", "expected"), [(0, [0, 0, 0, 0]), (2, [2, 0, -3, 0]), (9, [2, 0, -3, -2])]
)
def test_projection_keeps_the_largest_magnitudes(count, expected):
    assert keep_largest(np.array([2.0, 0, -3, -2]), count).tolist() == expected


def test_debiasing_has_the_true_mean_and_the_stated_variance():
    truth, estimate = np.array([1.0, -2, 0]), np.array([0.0, -1, 0.5])
    draws = np.array([debias(*make_data(seed, 20, 3, truth), estimate) for seed in range(2000)])
    error = truth - estimate
    assert ttest_1samp(draws, truth).pvalue.min() > 0.001
    assert (
        ttest_1samp((draws - truth) ** 2, (1 + error @ error + error**2) / 20).pvalue.min() > 0.001
    )
