"""The subset search alone: warm starts, cancelling effects, and variables of many columns."""

from itertools import combinations

import numpy as np
import pytest
from scipy import sparse

from howsparse.data import prepare_problem
from howsparse.search import Regression, SubsetSearch, SupportFit, _working_set
from howsparse.storage import _matrix


def run_search(problem, k, scale=None, near=None):
    search = SubsetSearch(Regression(problem.design, problem.y, scale), problem.df, near)
    search.run_restarts(k)
    return search


def make_cancelling_columns(rng, n, p, size):
    """Return X, the small difference between a total and its parts, and their indices."""
    X, remainder = rng.standard_normal((n, p)), rng.standard_normal(n)
    X[:, 0] = X[:, 1:size].sum(axis=1) + 0.05 * remainder
    X[:, 20:40] += remainder[:, None]
    order = rng.permutation(p)
    return X[:, order], remainder, set(np.flatnonzero(order < size))


def apply_quasi_difference(values):
    return np.concatenate([values[:1], values[1:] - values[:-1] / 2])


@pytest.mark.parametrize("p", [100, 600, 2000])
@pytest.mark.parametrize("change", ["weights", "response", "transformed"])
def test_a_warm_start_finds_the_support_of_another_response(change, p):
    rng = np.random.default_rng(p)
    X, remainder, truth = make_cancelling_columns(rng, 200, p, 3)
    y = 2 * remainder + rng.standard_normal(200)
    first = run_search(problem := prepare_problem(X, rng.standard_normal(200)), 3)
    assert set(first.get_support(3)) != truth
    target = problem.design.adjust(y)
    regression = {
        "weights": Regression(problem.design, target, rng.uniform(0.3, 1, 200)),
        "response": Regression(problem.design, target),
        "transformed": Regression(
            transformed := problem.design.transform_rows(apply_quasi_difference),
            transformed.adjust(y),
        ),
    }[change]
    search = SubsetSearch(regression, problem.df, near=first)
    search.run_restarts(3)
    assert set(search.get_support(3)) == truth
    assert search.fit(3).rss == pytest.approx(search.rss[3])
    assert len(search.working_set.index) < 400


@pytest.mark.parametrize(("n", "p"), [(150, 3000), (2100, 1100)])
@pytest.mark.parametrize("size", [2, 3, 6])
def test_effects_that_cancel_are_found_in_a_wide_design(size, n, p):
    rng = np.random.default_rng(size)
    X, remainder, truth = make_cancelling_columns(rng, n, p, size)
    search = run_search(prepare_problem(X, 2 * remainder + rng.standard_normal(n)), size)
    assert set(search.get_support(size)) == truth


@pytest.fixture
def hashed_pairs(monkeypatch):
    """Treat any X as too wide to compare all pairs of columns without evidence of proxies."""
    monkeypatch.setattr(_working_set, "_ALL_PAIRS_COLUMNS", 0)
    monkeypatch.setattr(_working_set, "_ALL_PAIRS_COLUMNS_PER_ROW", 0)


@pytest.mark.usefixtures("hashed_pairs")
@pytest.mark.parametrize(("proxy_count", "loading"), [(20, 1), (30, 0.2), (100, 0.12)])
def test_proxies_trigger_the_comparison_of_all_pairs(proxy_count, loading):
    rng = np.random.default_rng(0)
    X, remainder = rng.standard_normal((300, 2000)), rng.standard_normal(300)
    X[:, 0] = X[:, 1:6].sum(axis=1) + 0.05 * remainder
    X[:, 20 : 20 + proxy_count] += loading * remainder[:, None]
    search = run_search(prepare_problem(X, 10 * remainder + rng.standard_normal(300)), 6)
    assert search.working_set.has_all_pairs
    assert search.get_support(6).tolist() == list(range(6))


@pytest.mark.usefixtures("hashed_pairs")
@pytest.mark.parametrize("sign", [1, -1])
def test_hashing_finds_a_cancelling_pair_that_has_no_proxies(sign):
    rng = np.random.default_rng(1)
    X = rng.standard_normal((100, 3000))
    y = X[:, 7] + X[:, 8] + X[:, 9] + 0.5 * rng.standard_normal(100)
    X[:, 2000], X[:, 7] = sign * X[:, 1000] + 0.1 * X[:, 7], rng.standard_normal(100)
    search = run_search(prepare_problem(X, y), 4)
    assert not search.working_set.has_all_pairs
    assert search.get_support(4).tolist() == [8, 9, 1000, 2000]


def test_search_is_invariant_to_storage(tmp_path, monkeypatch):
    array = pytest.importorskip("dask.array")
    monkeypatch.setattr(_matrix, "_MAX_SMALL_ENTRIES", 0)
    rng = np.random.default_rng(0)
    X, remainder, truth = make_cancelling_columns(rng, 150, 1500, 5)
    y = 2 * remainder + rng.standard_normal(150)
    np.save(tmp_path / "X.npy", X)
    expected = run_search(prepare_problem(X, y), 6)
    assert set(expected.get_support(5)) == truth
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    for stored in (sparse.csr_array(X), mapped, array.from_array(X, chunks=(50, 400))):
        search = run_search(prepare_problem(stored, y), 6)
        assert search.working_set.index.tolist() == expected.working_set.index.tolist()
        np.testing.assert_allclose(search.rss, expected.rss)


@pytest.mark.parametrize("kind", ["factors", "ties", "wide ties", "grouped"])
def test_search_is_invariant_to_column_order_and_memory_layout(kind):
    rng, groups = np.random.default_rng(0), None
    if kind == "factors":
        X = rng.normal(size=(50, 5)) @ rng.normal(size=(5, 1500)) + rng.normal(size=(50, 1500))
    elif kind == "grouped":
        X = np.hstack([make_indicators(rng, 80, 3) for _ in range(20)])
        X, groups = np.column_stack([X, X[:, 4]]), np.arange(61) // 3
    else:
        X = (rng.random((100, 300 if kind == "ties" else 1500)) < 0.04).astype(float)
    y = (X[:, :10].sum(axis=1) + rng.random(len(X)) > np.median(X[:, :10].sum(axis=1)) + 0.9) * 1.0

    def compute_residuals(order, layout):
        labels = None if groups is None else groups[order]
        problem = prepare_problem(np.asarray(X[:, order], order=layout), y, feature_groups=labels)
        search = run_search(problem, 6)
        return problem.design.n_variables, np.array([search.fit(k).residual for k in range(7)])

    count, expected = compute_residuals(np.arange(X.shape[1]), "C")
    actual = compute_residuals(np.arange(X.shape[1])[::-1], "F")
    assert actual[0] == count
    np.testing.assert_allclose(actual[1], expected, atol=1e-9)


def make_indicators(rng, n, levels):
    return np.eye(levels)[rng.permutation(np.arange(n) % levels)]


def prepare_grouped_problem(blocks, y):
    """Each block is one variable. Their columns are interleaved, but first appear in order."""
    codes = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    order = np.argsort(np.concatenate([np.arange(b.shape[1]) for b in blocks]), kind="stable")
    return prepare_problem(np.hstack(blocks)[:, order], y, feature_groups=codes[order])


def list_candidate_variables(problem, k):
    """The variables of the best support, and then of each alternative."""
    search = run_search(problem, k)
    supports = [search.get_support(k), *search.get_alternative_supports(k)]
    return [set(problem.design.variables[support].tolist()) for support in supports]


@pytest.mark.parametrize("seed", range(4))
def test_variables_of_one_width_get_the_least_rss_on_independent_columns(seed):
    rng = np.random.default_rng(seed)
    common = rng.standard_normal(120)
    ranks = np.argsort(np.argsort(common + rng.standard_normal((8, 120))))
    blocks = list(np.eye(4)[ranks // 30])
    y = np.hstack(blocks[:3]) @ rng.standard_normal(12) + rng.standard_normal(120)
    search = run_search(problem := prepare_grouped_problem(blocks, y), 3)
    for k in range(1, 4):
        search.run_restarts(k)
        spans = map(np.hstack, combinations(blocks, k))
        least = min(np.sum((y - X @ np.linalg.lstsq(X, y)[0]) ** 2) for X in spans)
        assert search.rss[k] == pytest.approx(least)
        assert search.fit(k).rss == pytest.approx(least)
        assert np.linalg.matrix_rank(problem.design.read_columns(search.get_support(k))) == 3 * k
        assert len(search.get_support(k)) == 3 * k


@pytest.mark.parametrize("p", [30, 1500])
def test_a_diffuse_effect_beats_narrow_noise_and_a_narrow_effect_beats_wide_noise(p):
    rng = np.random.default_rng(p)
    blocks = [
        make_indicators(rng, 800, 100),
        make_indicators(rng, 800, 150),
        *rng.normal(size=(p, 800, 1)),
    ]
    y = 0.5 * blocks[0] @ rng.standard_normal(100) + 0.3 * blocks[2][:, 0] + rng.normal(size=800)
    problem = prepare_grouped_problem(blocks, y)
    assert list_candidate_variables(problem, 2)[0] == {0, 2}
    assert run_search(problem, 2).selected_size == 2


def test_one_fine_factor_replaces_the_coarse_factors_that_it_nests():
    rng = np.random.default_rng(0)
    fine = make_indicators(rng, 300, 30)
    coarse = [fine @ np.eye(6)[np.arange(30) % 6], fine @ np.eye(5)[np.arange(30) // 6]]
    y = 2 * np.hstack(coarse) @ rng.standard_normal(11) + rng.standard_normal(300)
    problem = prepare_grouped_problem([*coarse, fine, *rng.normal(size=(5, 300, 1))], y)
    assert list_candidate_variables(problem, 1)[0] == {2}
    assert list_candidate_variables(problem, 2)[0] == {0, 1}


def test_a_saturated_variable_is_an_alternative():
    rng = np.random.default_rng(0)
    blocks = [rng.normal(size=(40, 60)), *rng.normal(size=(5, 40, 1))]
    assert list_candidate_variables(
        prepare_grouped_problem(blocks, blocks[1][:, 0] + rng.normal(size=40)), 1
    ) == [{1}, {0}]


@pytest.mark.parametrize("p", [300, 2000])
def test_effects_that_cancel_are_found_beside_a_strong_factor(p):
    rng = np.random.default_rng(p)
    (X, remainder, truth), factor = (
        make_cancelling_columns(rng, 300, p, 4),
        make_indicators(rng, 300, 25),
    )
    y = 2 * remainder + 3 * factor @ rng.standard_normal(25) + rng.standard_normal(300)
    assert list_candidate_variables(prepare_grouped_problem([*X.T[:, :, None], factor], y), 5)[
        0
    ] == truth | {p}


def test_terms_are_found_among_proxies_of_their_sum_beside_a_factor():
    rng = np.random.default_rng(0)
    X, factor = rng.standard_normal((200, 300)), make_indicators(rng, 200, 10)
    total = X[:, :3].sum(axis=1)
    X[:, 3:103] = total[:, None] + 0.6 * X[:, 3:103]
    y = total + factor @ rng.standard_normal(10) + rng.standard_normal(200)
    assert {0, 1, 2, 300} in list_candidate_variables(
        prepare_grouped_problem([*X.T[:, :, None], factor], y), 4
    )


def test_very_many_effects_are_found_where_forward_steps_stall():
    rng = np.random.default_rng(2)
    X, noise = rng.standard_normal((400, 1000)), 0.1 * rng.standard_normal(400)
    y = X[:, :110] @ rng.choice([-1, 1], 110) + noise
    assert run_search(prepare_problem(X, y), 110).get_support(110).tolist() == list(range(110))


@pytest.mark.parametrize("noise", [1, 1e-5])
def test_large_fits_in_any_order_equal_direct_fits(noise):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((200, 150)) + 3 * rng.standard_normal((200, 1))
    y = X[:, :70] @ rng.standard_normal(70) + noise * rng.standard_normal(200)
    search = run_search(prepare_problem(X, y, covariates=rng.standard_normal(200)), 70)
    for fit in [search.fit(k) for k in (*range(48, 71), 60, 60, 61, 50, 70)]:
        plain = SupportFit(fit.regression, fit.support)
        assert sorted(fit.support) == search.get_support(len(fit.support)).tolist()
        np.testing.assert_allclose(fit.residual, plain.residual, atol=1e-7 * noise)
        np.testing.assert_allclose(fit.leverage, plain.leverage)
        np.testing.assert_allclose(fit.coef, plain.coef, atol=1e-9)
        np.testing.assert_allclose(fit.project(plain.basis), 0, atol=1e-9)


def test_clear_effects_take_two_passes_and_a_warm_start_takes_one(monkeypatch):
    rng, passes = np.random.default_rng(0), []
    X = rng.standard_normal((400, 3000))
    problem = prepare_problem(X, X[:, :8].sum(axis=1) + rng.standard_normal(400))
    map_blocks = problem.design.map_blocks
    monkeypatch.setattr(problem.design, "map_blocks", lambda f: passes.append(f) or map_blocks(f))
    search = run_search(problem, 0)
    for k in range(9):
        search.run_restarts(k)
    assert search.fit(8).partials.scored.sum() == 3000 - 8
    assert len(passes) == 2
    assert run_search(problem, 8, near=search).get_support(8).tolist() == list(range(8))
    assert len(passes) == 3
