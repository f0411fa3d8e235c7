import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios.genotypes import Population, draw_distinct_causes
from scipy import sparse
from scipy.stats import linregress, zscore
from support import assert_has_power, assert_holds_level

from howsparse.data import prepare_problem
from howsparse.design import Design
from howsparse.methods.credible_sets import compute_credible_sets
from howsparse.search import Regression, SubsetSearch, SupportFit


def find_sets(X, y, k, **options):
    problem = prepare_problem(X, y, **options)
    search = SubsetSearch(Regression(problem.design, problem.y), problem.df)
    search.run_restarts(k)
    return compute_credible_sets(problem, search.fit(k))


def compute_sets(problem, support, scale=None):
    fit = SupportFit(Regression(problem.design, problem.y, scale), np.array(support))
    return compute_credible_sets(problem, fit)


def simulate_proxies(seed=0, n=200, p=30):
    """Columns 0 and 10 matter, and 1 to 4 are proxies of the first."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    X[:, 1:5] = X[:, :1] + 0.1 * X[:, 1:5]
    return X, X[:, 0] + 0.6 * X[:, 10] + rng.standard_normal(n)


def compute_rss(y, *columns):
    terms = np.column_stack([np.ones(len(y)), *columns])
    return np.sum((y - terms @ np.linalg.lstsq(terms, y)[0]) ** 2)


def check_locus_coverage(seed):
    rng = np.random.default_rng(seed)
    X = Population(60, rng).draw_genotypes(300, rng)
    causes = draw_distinct_causes(np.corrcoef(X.T), 2, rng)
    y = zscore(X[:, causes]) @ [0.4, -0.35] + rng.standard_normal(300)
    return [not set(signal).isdisjoint(causes) for signal in find_sets(X, y, 2)[0]]


def test_sets_have_95_percent_coverage():
    assert_holds_level(lambda seed: ~np.array(check_locus_coverage(seed) or [False]))


def test_both_causes_are_located():
    assert_has_power(lambda seed: sum(check_locus_coverage(seed)) == 2, 0.7)


def test_sets_have_coverage_under_heteroskedasticity():
    def is_cause_missed(seed):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((400, 1)) + 0.25 * rng.standard_normal((400, 8))
        y = 0.8 * X[:, 0] + np.abs(X[:, 0]) ** 1.5 * rng.standard_normal(400)
        return all(0 not in signal for signal in find_sets(X, y, 1)[0])

    assert_holds_level(is_cause_missed)


def test_statistics_match_explicit_regressions():
    X, y = simulate_proxies()
    (first, second), proxies = compute_sets(prepare_problem(X, y), [0, 10])
    assert set(first) <= {0, 1, 2, 3, 4}
    assert len(first) > 1
    assert (second.features, second.correlations) == ((10,), (1.0,))
    assert proxies == (tuple(j for j in first if j != 0), ())
    fits = np.array([compute_rss(y, X[:, j], X[:, 10]) for j in first])
    assert (np.diff(fits) > 0).all()
    odds = np.divide(first.probabilities, first.probabilities[0])
    np.testing.assert_allclose(odds, (fits / fits[0]) ** (-197 / 2), rtol=0.05)
    assert 0.95 <= sum(first.probabilities) <= 1 + 1e-6
    expected = np.corrcoef(X.T)[first.lead, list(first)]
    np.testing.assert_allclose(first.correlations, expected, atol=1e-5)
    marginal = [linregress(x, y) for x in X.T]
    expected = [abs(fit.slope / fit.stderr) for fit in marginal]
    np.testing.assert_allclose(first.landscape.z, expected, atol=1e-3)


def test_the_lead_is_the_best_feature_even_where_the_fit_has_another():
    X, y = simulate_proxies()
    problem, best = prepare_problem(X, y), find_sets(X, y, 2)[0][0]
    other = compute_sets(problem, [best.features[1], 10])[0][0]
    assert other.features == best.features
    np.testing.assert_allclose(other.correlations, best.correlations, atol=1e-5)


def test_every_duplicate_column_is_listed_with_its_name_and_column():
    X, y = simulate_proxies()
    frame = pd.DataFrame(np.c_[np.ones(200), X, np.outer(X[:, 10], np.arange(-20, 20) + 0.5)])
    (_, second), proxies = find_sets(frame.add_prefix("v"), y, 2)
    assert second.columns == (11, *range(31, 71))
    assert second.features == tuple(f"v{j}" for j in second.columns)
    assert proxies[1] == second.features[1:]
    np.testing.assert_allclose(second.probabilities, 1 / 41, rtol=1e-3)
    assert second.landscape.columns.tolist() == list(range(1, 71))


def test_a_member_that_many_unrelated_features_could_replace_gets_no_set():
    X, y = simulate_proxies(p=500)
    signals, proxies = find_sets(X, y, 3)
    assert (len(signals), len(proxies)) == (2, 3)


def test_an_empty_fit_has_no_sets():
    assert find_sets(*simulate_proxies(), 0) == ((), ())


def test_very_large_effects_give_singleton_sets():
    X, y = simulate_proxies()
    assert [signal.features for signal in find_sets(X, y + 1e5 * X[:, 0], 2)[0]] == [(0,), (10,)]


def test_multi_column_variables_are_compared_jointly():
    rng = np.random.default_rng(3)
    level = rng.integers(4, size=300)
    relabelled = np.where(np.arange(300) < 1, 0, (level + 1) % 4)
    factors = [np.eye(4)[codes] for codes in (level, relabelled, rng.integers(4, size=300))]
    X = np.hstack([*factors, rng.standard_normal((300, 5))])
    y = np.array([0, 1, -0.5, 0.6])[level] + X[:, 12] + rng.standard_normal(300)
    groups = [*np.repeat(["site", "recoded", "other"], 4), *"abcde"]
    (single, factor), proxies = compute_sets(
        prepare_problem(X, y, feature_groups=groups), [0, 1, 2, 12]
    )
    assert (single.features, set(factor)) == (("a",), {"site", "recoded"})
    assert proxies == (("recoded",), ())
    assert sorted(factor.columns) == [0, 4]
    probabilities = dict(zip(factor, factor.probabilities, strict=True))
    ratio = compute_rss(y, factors[1], X[:, 12]) / compute_rss(y, factors[0], X[:, 12])
    assert probabilities["recoded"] / probabilities["site"] == pytest.approx(
        ratio ** (-295 / 2), rel=0.1
    )


def test_a_weighted_regression_gives_the_sets_of_weighted_rows():
    X, y = simulate_proxies()
    weights = np.random.default_rng(1).uniform(0.5, 2, 200)
    expected = compute_sets(prepare_problem(X, y, sample_weight=weights), [0, 10])[0]
    for actual, reference in zip(
        compute_sets(prepare_problem(X, y), [0, 10], np.sqrt(weights))[0], expected, strict=True
    ):
        assert actual.features == reference.features
        np.testing.assert_allclose(actual.probabilities, reference.probabilities, atol=1e-3)
        np.testing.assert_allclose(actual.correlations, reference.correlations, atol=1e-4)
        np.testing.assert_allclose(actual.landscape.z, reference.landscape.z, atol=1e-3)


def test_x_is_read_once(monkeypatch):
    X, y = simulate_proxies()
    problem, passes, read = prepare_problem(sparse.csc_array(X), y), [], Design.map_blocks
    monkeypatch.setattr(Design, "map_blocks", lambda *args: passes.append(1) or read(*args))
    signals = compute_sets(problem, [0, 10])[0]
    assert len(passes) == 1
    assert [signal.features for signal in signals] == [s.features for s in find_sets(X, y, 2)[0]]


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.permutations(range(30)), st.floats(1e-3, 1e3))
def test_order_and_units_change_no_set(seed, order, unit):
    X, y = simulate_proxies(seed)
    permuted = find_sets(X[:, order] * -unit, y / unit + 5, 2)[0]
    expected = [set(signal) for signal in find_sets(X, y, 2)[0]]
    assert [{order[j] for j in signal} for signal in permuted] == expected


def test_a_set_that_rests_on_one_row_is_not_reported():
    X, y = simulate_proxies()
    X[:, 20] = np.arange(200) == 7
    signals = compute_sets(prepare_problem(X, y + 30 * X[:, 20]), [0, 10, 20])[0]
    assert len(signals) == 2
    assert all(20 not in signal for signal in signals)


def test_a_feature_that_could_replace_two_members_leads_one_set():
    rng = np.random.default_rng(0)
    cause = rng.standard_normal(400)
    X = np.column_stack([cause, cause[:, None] + 0.7 * rng.standard_normal((400, 2))])
    signals = compute_sets(prepare_problem(X, 2 * cause + rng.standard_normal(400)), [1, 2])[0]
    assert [signal.lead for signal in signals] == [0]
