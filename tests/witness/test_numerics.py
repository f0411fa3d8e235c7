"""The fast forms of the statistics, against their definitions in dense matrices."""

import numpy as np
import pytest
from scipy.linalg import fractional_matrix_power
from scipy.optimize import root
from scipy.special import expit
from scipy.stats import beta

from howsparse import simulate
from howsparse.covariance.bootstrap import (
    BATCH_SIZE,
    Replicates,
    bound_log_beta_tail,
    build_error_distribution,
    build_shifts,
)
from howsparse.covariance.bootstrap._replicates import split_strata
from howsparse.covariance.bootstrap._two_point import build_multipliers
from howsparse.data import prepare_problem
from howsparse.methods.sequence import make_settings
from howsparse.methods.witness import _kernel
from howsparse.methods.witness._dense import DenseForm
from howsparse.methods.witness._null_model import NullModel, start_test
from howsparse.methods.witness._scoring import summarise_scores
from howsparse.models import Imputer, Linear, MeanFit
from howsparse.models._outcome_model import build_glms
from howsparse.search import Regression, SupportFit

SUPPORT = np.array([1, 4, 7])
GROUPS = np.repeat(np.arange(16), [2, 3] * 8)[np.random.default_rng(0).permutation(40)]


def build_null_model(p, groups=None, scale=None, **options):
    data = simulate(40, p, effects=[5] * 3, design="factor", noise_law="heavy", rng=p)
    problem = prepare_problem(data.X, data.y, groups=groups)
    fit = SupportFit(Regression(problem.design, problem.y, scale), SUPPORT)
    X = problem.design.read_columns(np.arange(p))
    row_scale = np.ones(40) if scale is None else scale
    terms = np.column_stack([np.ones(40), X[:, SUPPORT]]) * row_scale[:, None]
    maker = np.eye(40) - terms @ np.linalg.pinv(terms)
    noise = build_error_distribution(
        problem, (settings := make_settings(**options)).error_model, settings.seed
    )
    return NullModel(MeanFit(fit), Linear(problem), noise), fit, X, maker, row_scale


@pytest.mark.parametrize("p", [12, 90])
def test_gaussian_statistics_match_their_definitions(p):
    null_model, fit, X, maker, _ = build_null_model(p, sigma=2.0)
    r, others = maker @ fit.regression.y, np.delete(maker @ X, SUPPORT, axis=1)
    squares = (r @ others) ** 2 / np.square(others).sum(axis=0) / (r @ r / 36)
    ridge = 0.05 * p / min(40, p)
    metric = ridge * np.linalg.inv(X @ X.T + ridge * np.eye(40))
    terms = X[:, SUPPORT]
    refitted = r - terms @ np.linalg.solve(terms.T @ metric @ terms, terms.T @ metric @ r)
    few, _, many, rss = start_test(null_model).observed
    assert few == pytest.approx(squares.max(), rel=1e-4)
    assert many == pytest.approx(1 - refitted @ metric @ refitted / (r @ r), rel=1e-3)
    assert rss == pytest.approx(r @ r / 4)


@pytest.mark.parametrize("groups", [None, GROUPS], ids=["rows", "groups"])
@pytest.mark.parametrize("scale", [None, np.linspace(0.3, 1, 40)], ids=["plain", "weighted"])
def test_score_variances_are_hc2_and_cr2(groups, scale):
    null_model, fit, X, maker, row_scale = build_null_model(90, groups, scale)
    codes = np.arange(40) if groups is None else groups
    same = codes[:, None] == codes
    errors = fractional_matrix_power(maker * same, -0.5).real @ fit.residual
    outside = maker @ (X * row_scale[:, None])
    expected = np.diag(outside.T @ (np.outer(errors, errors) * same) @ outside)
    np.testing.assert_allclose(
        null_model.distribution.clusters.inflate_residuals(fit.basis, fit.leverage, fit.residual),
        errors,
        atol=1e-9,
    )
    variances = null_model.distribution.clusters.prepare_score_variances(fit, errors)
    (found,) = fit.regression.design.map_blocks(
        lambda b, _: variances.evaluate(b, fit.partials.loadings, b.correlate(variances.vectors))
    )
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("p", "groups", "max_side"),
    [(12, None, 100), (90, None, 100), (12, GROUPS, 100), (90, GROUPS, 100), (90, None, 5)],
)
def test_the_dense_form_ignores_the_covariance_within_units(p, groups, max_side, monkeypatch):
    monkeypatch.setattr(_kernel, "_MAX_SIDE", max_side)
    null_model, fit, X, maker, _ = build_null_model(p, groups)
    codes = np.arange(40) if groups is None else groups
    first, second = np.nonzero(codes[:, None] == codes)
    probes = (maker[:, first] + maker[:, second]).astype(np.float32)
    kernel = _kernel.get_kernel(fit.regression.design, null_model.distribution.clusters)
    replicates = [Replicates(probes, [slice(None)], fit)]
    squares, with_gram = np.square(X.T @ probes).sum(axis=0), X @ (X.T @ fit.basis)
    centred = DenseForm(kernel, fit, null_model.distribution.clusters, with_gram)(
        replicates, squares
    )
    uncentred = DenseForm(kernel, fit, None, with_gram)(replicates, squares)
    assert np.abs(centred).max() < 0.002 * np.abs(uncentred).max()


@pytest.mark.parametrize("skewness", [0, 0.5])
def test_multipliers_have_mean_zero_and_variance_one(skewness):
    replicates = build_multipliers(np.arange(256, dtype=np.uint8), skewness)
    assert [np.mean(replicates**k) for k in (1, 2, 3)] == pytest.approx([0, 1, skewness], abs=0.01)


@pytest.mark.parametrize("sign", [1, -1])
def test_the_two_point_distribution_recovers_each_rows_spread_from_either_value(sign):
    spreads = np.repeat(np.linspace(1, 1.3, 50), 4)
    y = sign * spreads * np.tile([-1, -1, -1, 3], 50)
    problem = prepare_problem(np.random.default_rng(0).normal(size=(200, 5)), y)
    fit = SupportFit(Regression(problem.design, problem.y), SUPPORT[:0])
    plain = NullModel(
        MeanFit(fit),
        Linear(problem),
        build_error_distribution(problem, (settings := make_settings()).error_model, settings.seed),
    )
    distributions = [
        plain.replace_distribution(distribution).fitted_errors
        for distribution in plain.distribution.list_alternatives(plain.fitted_errors)
    ]
    (distribution,) = [
        distribution for distribution in distributions if sign * distribution.errors[0] > 0
    ]
    np.testing.assert_allclose(
        distribution.errors, sign * spreads / np.linalg.norm(spreads), rtol=0.01
    )


def test_the_mixture_statistic_follows_its_formula():
    scores = np.random.default_rng(0).normal(size=(100, 7)).astype(np.float32)
    peak, mixture, total = summarise_scores(scores, np.full(100, 0.5, np.float32), 0.05)
    squares = scores.astype(float) ** 2 / 2
    np.testing.assert_allclose(peak, squares.max(axis=0), rtol=1e-6)
    np.testing.assert_allclose(mixture, np.log1p(0.05 * np.exp(0.4 * squares)).sum(0), rtol=0.02)
    np.testing.assert_allclose(total, 2 * squares.sum(axis=0), rtol=1e-5)


@pytest.mark.parametrize("df", [10, 100, 5000])
@pytest.mark.parametrize("added", [1, 2, 7])
def test_the_beta_tail_is_a_close_upper_bound(df, added):
    tails = np.array([1e-3, 1e-10, 1e-60])
    ratios = beta.ppf(tails, (df - added) / 2, added / 2)
    excess = np.exp(bound_log_beta_tail(ratios, df, np.array(added))) / tails
    assert np.all((excess > 1 - 1e-6) & (excess < 1.2))


@pytest.mark.parametrize("name", ["logistic", "Poisson"])
def test_linearised_residuals_solve_the_score_equations(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 9))
    counts = rng.poisson(np.exp(0.5 * X[:, SUPPORT].sum(axis=1)))
    y, link = (counts, np.exp) if name == "Poisson" else (counts > 0, expit)
    terms = np.column_stack([np.ones(300), X[:, SUPPORT]])
    mean = link(terms @ root(lambda coef: terms.T @ (y - link(terms @ coef)), np.zeros(4)).x)
    problem = prepare_problem(X, y)
    (family,) = build_glms(problem, Imputer(problem))
    fit = family.fit(SUPPORT).least_squares
    pearson = (y - mean) / np.sqrt(mean if name == "Poisson" else mean * (1 - mean))
    assert family.name == name
    unit = pearson / np.linalg.norm(pearson)
    np.testing.assert_allclose(fit.residual / np.sqrt(fit.rss), unit, atol=1e-4)


@pytest.mark.parametrize("options", [{}, {"sigma": 2.0}], ids=["robust", "gaussian"])
@pytest.mark.parametrize(("n", "p", "stratum_count"), [(40, 12, 2), (160, 300, 8), (1300, 12, 16)])
def test_replicates_mixed_from_strata_have_the_statistics_of_the_explicit_vectors(
    n, p, stratum_count, options
):
    data = simulate(n, p, effects=[5] * 3, design="factor", noise_law="skewed", rng=p)
    linear = Linear(problem := prepare_problem(data.X, data.y))
    noise = build_error_distribution(
        problem, (settings := make_settings(**options)).error_model, settings.seed
    )
    test = start_test(NullModel(linear.fit(SUPPORT), linear, noise))
    fit = test.fit
    mixed = noise.sample_batch(test.null_model.fitted_errors, fit, 3)
    width = mixed.base.shape[1]
    shifts = build_shifts(stratum_count, width).astype(int)
    vectors = np.vstack(
        [
            mixed.base[rows][:, (np.arange(width) + shifts[:, [index]]).ravel() % width]
            for index, rows in enumerate(mixed.strata)
        ]
    )
    explicit = Replicates(vectors * mixed.scales, [slice(None)], fit)
    explicit.rss = mixed.rss
    found = test.statistics.table(range(3, 4))
    noise.sample_batch = lambda *_: explicit
    assert len(mixed.strata) == stratum_count
    np.testing.assert_allclose(found, test.statistics.table(range(1)), rtol=1e-3, atol=1e-5)


@pytest.mark.parametrize(("stratum_count", "overlap"), [(4, 1), (8, 1), (16, 2)])
def test_two_replicates_share_few_strata(stratum_count, overlap):
    width = BATCH_SIZE // stratum_count
    shifts = build_shifts(stratum_count, width).astype(int)
    sources = ((shifts[:, None] + np.arange(width)[:, None]) % width).reshape(BATCH_SIZE, -1)
    assert np.triu((sources[:, None] == sources).sum(axis=2), 1).max() == overlap


def test_strata_never_split_a_group():
    for codes in (np.repeat(np.arange(60), 5), np.tile(np.arange(60), 5)):
        strata = [codes[rows] for rows in split_strata(codes)]
        assert len(strata) == 8
        assert sum(len(set(some)) for some in strata) == 60
        assert sum(map(len, strata)) == 300
