"""The maximum-likelihood fits and their residuals, against statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
from statsmodels.miscmodels.ordinal_model import OrderedModel

from howsparse import simulate, sparsity_test
from howsparse.covariance import ErrorModel
from howsparse.data import Layout, prepare_problem
from howsparse.models import Imputer, build_mean_models

SUPPORT = np.arange(3)
COEF = [1, -0.7, 0.5, 0, 0]
OFFSET = np.random.default_rng(0).normal(size=300) / 2


def build_model(X, y, model=None, **options):
    problem = prepare_problem(X, y, layout=Layout(model=model), **options)
    return build_mean_models(problem, model, ErrorModel(), Imputer(problem))[0]


def compute_scores(model):
    """The score residuals that reach the test, one row for each, up to a positive factor."""
    fit = model.fit(SUPPORT)
    fits = [fit.least_squares, *fit.further_components]
    return normalise_rows([own.regression.apply_scale(own.residual) for own in fits])


def normalise_rows(values):
    return np.atleast_2d(values) / np.linalg.norm(np.atleast_2d(values), axis=1, keepdims=True)


def test_multinomial_fit_matches_statsmodels():
    data = simulate(300, coef=COEF, model="multinomial", classes=4)
    codes = np.unique(data.y, return_inverse=True)[1]
    expected = sm.MNLogit(codes, sm.add_constant(data.X[:, [0, 1, 2, 4]])).fit(disp=0)
    model = build_model(data.X[:, :4], data.y, covariates=data.X[:, 4])
    assert model.fitter.fit_support(SUPPORT).loss == pytest.approx(-expected.llf)
    residuals = normalise_rows((np.eye(4)[codes] - expected.predict()).T)
    cosines = compute_scores(model) @ residuals.T
    np.testing.assert_allclose(cosines.max(axis=0), 1, atol=1e-7)


def test_ordinal_fit_matches_statsmodels():
    data = simulate(300, coef=COEF, model="ordinal", classes=[4, 1, 3, 2])
    reference = OrderedModel(data.y.to_physical().to_numpy(), data.X[:, :3], OFFSET, distr="logit")
    expected = reference.fit(method="bfgs", gtol=1e-8, disp=0)
    model = build_model(data.X, data.y, offset=OFFSET)
    np.testing.assert_allclose(model.estimate_coefficients(SUPPORT), expected.params[:3], atol=1e-4)
    scores = reference.score_obs(expected.params)[:, 0] / data.X[:, 0]
    np.testing.assert_allclose(compute_scores(model), normalise_rows(scores), atol=1e-4)


@pytest.mark.parametrize("resolution", [1e-9, 0.5], ids=["distinct", "tied"])
def test_cox_fit_matches_statsmodels(resolution):
    data = simulate(300, coef=COEF, model="cox")
    times = np.ceil(data.y / resolution)
    expected = sm.PHReg(times, data.X[:, :3], data.event, offset=OFFSET, ties="breslow").fit()
    model = build_model(data.X, times, event=data.event, offset=OFFSET)
    np.testing.assert_allclose(model.estimate_coefficients(SUPPORT), expected.params, atol=1e-4)
    risks = np.exp(data.X[:, :3] @ expected.params + OFFSET)
    is_at_risk = times[:, None] >= times
    martingale = data.event - risks * (is_at_risk @ (data.event / (risks @ is_at_risk)))
    np.testing.assert_allclose(compute_scores(model), normalise_rows(martingale), atol=1e-4)


@pytest.mark.parametrize("declared", ["poisson", "logistic", None])
def test_fits_with_an_offset_match_statsmodels(declared):
    X, rng = simulate(300, 5).X, np.random.default_rng(1)
    y = rng.poisson(np.exp(X @ COEF + OFFSET) * rng.gamma(2, 0.5, 300))
    y = np.minimum(y, 1) if declared == "logistic" else y
    reference = {"poisson": sm.Poisson, "logistic": sm.Logit, None: sm.NegativeBinomial}[declared]
    expected = reference(y, sm.add_constant(X[:, :3]), offset=OFFSET).fit(disp=0, maxiter=200)
    actual = build_model(X, y, declared, offset=OFFSET).estimate_coefficients(SUPPORT)
    np.testing.assert_allclose(actual, expected.params[1:4], atol=2e-3)


@pytest.mark.parametrize("name", ["multinomial", "ordinal", "cox"])
def test_an_integer_weight_equals_repeating_the_row(name):
    data, weights = simulate(120, coef=COEF, model=name), np.arange(120) % 3 + 1
    rows = np.repeat(np.arange(120), weights)
    # The jitter keeps the repeated rows from being dropped as duplicates.
    X = data.X[rows] + 1e-7 * np.random.default_rng(0).normal(size=(len(rows), 5))
    events = None if data.event is None else data.event[rows]
    weighted = build_model(data.X, data.y, event=data.event, sample_weight=weights)
    repeated = build_model(X, data.y[rows], event=events)
    expected = repeated.fitter.fit_support(SUPPORT).loss
    assert weighted.fitter.fit_support(SUPPORT).loss == pytest.approx(expected)


def test_the_result_has_log_hazard_ratios_and_a_pseudo_r2():
    data = simulate(300, coef=COEF, model="cox")
    expected = sm.PHReg(data.y, data.X[:, :3], data.event).fit()
    fit = sparsity_test(data.X, data.y, 3, event=data.event, model="cox").fit
    deviance = 2 * (expected.llf - expected.model.loglike(np.zeros(3)))
    np.testing.assert_allclose(fit.coef, expected.params, atol=1e-4)
    assert fit.variance_explained == pytest.approx(1 - np.exp(-deviance / 300))
    assert fit.shares.sum() == pytest.approx(fit.variance_explained)
