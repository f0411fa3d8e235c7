"""Small p-values and effect estimates, against exact tests and statsmodels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scenarios.regions import draw_genotypes
from scipy import stats
from scipy.linalg import hadamard
from scipy.special import expit, softmax

from howsparse import sparsity_bound, sparsity_scan
from howsparse.data import prepare_problem
from howsparse.methods.score_tests import ScoreTest, compute_robust_tests


def test_small_pvalues_are_near_the_exact_ones():
    """On orthogonal columns of ±1, every score has the pooled variance and Bonferroni is sharp."""
    X = hadamard(256)[np.random.default_rng(0).permutation(256), 1:21].astype(float)
    for seed, effect in enumerate([0.33, 0.45]):
        y = effect * X[:, 3] + np.random.default_rng(seed).standard_normal(256)
        exact = 20 * stats.pearsonr(X[:, 3], y).pvalue
        region = sparsity_scan(X, y, {"all": range(20)}, noise="robust")["all"]
        assert exact < region.pvalue == region.bound.pvalues[0] < 1.6 * exact < 1e-3


@pytest.mark.parametrize(("carriers", "cases"), [(38, 17), (12, 6), (5, 5), (1500, 60)])
def test_binary_pvalues_are_near_fishers(carriers, cases):
    x = np.arange(5000) < carriers
    y = np.isin(np.arange(5000), np.r_[:cases, 4900 + cases : 5000])
    exact = stats.fisher_exact(stats.contingency.crosstab(x, y).count).pvalue
    (pvalue,) = ScoreTest(prepare_problem(x[:, None], y)).test_columns(np.array([0])).pvalues
    assert 0.88 < np.log(pvalue) / np.log(exact) < 1.01


def test_a_scan_discovers_a_few_carriers_who_are_all_cases():
    rng = np.random.default_rng(0)
    X, y = (rng.random((1000, 20)) < 0.006).astype(float), rng.random(1000) < 0.02
    region = sparsity_scan(X, y | (X[:, 3] > 0), {"gene": range(20)})["gene"]
    assert (region.lower, region.pvalue < 1e-4) == (1, True)


def test_a_proxy_of_a_covariates_nonlinear_effect_is_no_discovery():
    rng = np.random.default_rng(0)
    age, X = rng.standard_normal(200), rng.standard_normal((200, 5))
    X[:, 0] += age**2
    y = 2 * age**2 + rng.standard_normal(200)
    assert sparsity_scan(X, y, {"gene": range(5)}, covariates=age)["gene"].pvalue > 0.01


@pytest.mark.parametrize("shape", [1.0, 1e4], ids=["skewed", "normal"])
def test_robust_pvalues_hold_their_level_with_noisy_carriers(shape):
    """One column of 30 carriers with three times the noise. The pooled test rejects a third."""
    rng, is_carrier = np.random.default_rng(0), np.arange(200) < 30
    x = stats.zscore(is_carrier)[:, None] / np.sqrt(200)
    Y = (rng.gamma(shape, size=(1500, 200)) - shape) * np.where(is_carrier, 3, 1)
    leverage = np.full(200, 1 / 200)
    pvalues = np.array([compute_robust_tests(x, y - y.mean(), leverage, 199).pvalues for y in Y])
    assert 0 < (pvalues <= 0.01).sum() <= stats.binom.isf(0.001, 1500, 0.01)


@pytest.fixture(scope="module")
def genotypes():
    """Column 11 is column 10 with the opposite allele counted."""
    X = draw_genotypes(np.random.default_rng(1), 600, 40, 0.97).astype(float)
    X[:, 11] = 2 - X[:, 10]
    return X


def test_each_member_has_its_conditional_least_squares_estimate(genotypes):
    sm = pytest.importorskip("statsmodels.api")
    rng = np.random.default_rng(2)
    age = rng.standard_normal(600)
    y = 0.6 * genotypes[:, 10] - genotypes[:, 35] + age + rng.standard_normal(600)
    bound = sparsity_bound(genotypes, y, covariates=age, noise="robust")
    rows = bound.to_frame("signals").filter(signal=2).to_dicts()
    assert {10, 11} <= {row["column"] for row in rows}
    for row in rows:
        model = sm.OLS(y, np.c_[genotypes[:, [row["column"], 35]], age, np.ones(600)])
        pooled, robust = model.fit(), model.fit(cov_type="HC2")
        assert row["effect"] == pytest.approx(pooled.params[0], rel=1e-4)
        assert row["standard_error"] == pytest.approx(max(pooled.bse[0], robust.bse[0]), rel=1e-4)
        assert 0.7 < np.log(row["conditional_pvalue"]) / np.log(pooled.pvalues[0]) <= 1.0001
    factors = bound.to_frame("bayes_factors").filter(signal=2)["log_bayes_factor"].to_numpy()
    assert_allclose(softmax(factors)[list(bound.signals[1])], bound.signals[1].probabilities, 1e-3)
    # Wakefield's approximation, with the squared z-score as the prior variance.
    z2 = bound.signals[1].z ** 2
    assert rows[0]["log_bayes_factor"] == pytest.approx((z2 - 1 - np.log(z2)) / 2, rel=0.1)


def test_a_binary_response_has_log_odds_ratios(genotypes):
    sm = pytest.importorskip("statsmodels.api")
    y = np.random.default_rng(3).random(600) < expit(genotypes[:, 35] - 1.5)
    (signal,) = sparsity_bound(genotypes, y, noise="robust").signals
    expected = sm.Logit(y, np.c_[genotypes[:, signal.lead], np.ones(600)]).fit(disp=False)
    assert signal.effects[0] == pytest.approx(expected.params[0], rel=0.08)
    assert signal.standard_errors[0] == pytest.approx(expected.bse[0], rel=0.08)
