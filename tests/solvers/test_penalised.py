import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import linprog
from sklearn.linear_model import Lasso
from support import assert_has_power, shared_data

from howsparse import ConvergenceWarning, InputError
from howsparse.solvers import mcp, paper_penalty, scad, sqrt_lasso, universal_penalty
from howsparse.solvers._kernels import run_sweeps
from howsparse.solvers._penalties import Penalty, build_mcp_pieces, build_scad_pieces

SOLVERS = pytest.mark.parametrize("solver", [sqrt_lasso, mcp, scad])


def make_data(seed=0, n=80, p=200, k=4, correlation=0.0, noise=0.5):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, p))
    for j in range(1, p):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    return X, X[:, :k].sum(axis=1) + noise * rng.standard_normal(n)


def compute_penalty_slope(solver, sizes, level):
    if solver is mcp:
        return np.maximum(level - sizes / 3, 0)
    if solver is scad:
        return np.clip((3.7 * level - sizes) / 2.7, 0, level)
    return np.full_like(sizes, level)


def assert_stationary(solver, X, y, fit):
    """Check the optimality conditions of a fit with an intercept, from their definition."""
    centred = X - X.mean(axis=0)
    norms = np.linalg.norm(centred, axis=0)
    residual = y - X @ fit.coef - fit.intercept
    scores = residual @ centred / np.maximum(norms, 1e-100)
    level = fit.penalty * (np.linalg.norm(residual) if solver is sqrt_lasso else 1)
    b = (fit.coef * norms)[fit.support]
    assert fit.converged
    assert len(b) > 0
    assert abs(residual.mean()) < 1e-9 * y.std()
    assert np.abs(scores).max() <= level * (1 + 1e-6)
    expected = np.sign(b) * compute_penalty_slope(solver, np.abs(b), level)
    np.testing.assert_allclose(scores[fit.support], expected, atol=1e-6 * level)


@pytest.mark.parametrize(
    ("n", "p", "delta", "expected"),
    [(100, 1000, 0.05, 0.842959933999), (500, 5000, 0.01, 0.437521446121)],
)
def test_the_papers_penalty_has_its_reference_values(n, p, delta, expected):
    assert paper_penalty(n, p, delta) == pytest.approx(expected, abs=1e-12)


@SOLVERS
@pytest.mark.parametrize("correlation", [0, 0.7, 0.99])
@pytest.mark.parametrize("fraction", [1, 0.5])
@pytest.mark.parametrize("shape", [(81, 600), (300, 40)])
def test_optimality_conditions_hold_on_every_column(solver, correlation, fraction, shape):
    X, y = make_data(1, *shape, correlation=correlation)
    penalty = fraction * (universal_penalty(*shape) if solver is sqrt_lasso else 1.5)
    assert_stationary(solver, X, y, solver(X, y, penalty, fit_intercept=True))


@SOLVERS
@pytest.mark.parametrize("name", ["gasoline", "permeability", "eyedata"])
def test_optimality_conditions_hold_on_real_designs(solver, name):
    data = np.load(shared_data(f"{name}.npz"))
    X, y = data["X"].astype(float), data["y"].astype(float)
    penalty = 0.03 * (1 if solver is sqrt_lasso else y.std() * np.sqrt(len(y)))
    assert_stationary(solver, X, y, solver(X, y, penalty, fit_intercept=True))


def test_square_root_lasso_is_the_lasso_at_the_level_of_its_own_residual():
    X, y = make_data(correlation=0.5)
    X /= np.linalg.norm(X, axis=0)
    fit = sqrt_lasso(X, y, 0.2)
    residual = np.linalg.norm(y - X @ fit.coef)
    lasso = Lasso(0.2 * residual / len(y), fit_intercept=False, tol=1e-12).fit(X, y)
    assert len(fit.support) > 4
    np.testing.assert_allclose(fit.coef, lasso.coef_, atol=1e-5)
    assert fit.objective == pytest.approx(residual + 0.2 * np.abs(lasso.coef_).sum())
    assert fit.sigma == pytest.approx(residual / np.sqrt(len(y)))


@pytest.mark.parametrize(
    ("solver", "coef", "penalties"),
    [
        (mcp, [0, 0.75, -2.25, 5], [0, 0.65625, 1.40625, 1.5]),
        (scad, [0, 0.5, -3.05 / 1.7, 5], [0, 0.5, 3.05 / 1.7 - (1.35 / 1.7) ** 2 / 5.4, 2.35]),
    ],
)
def test_orthonormal_columns_give_the_known_thresholding_rules(solver, coef, penalties):
    X = np.linalg.qr(np.random.default_rng(0).standard_normal((9, 4)))[0]
    y = X @ [0.5, 1.5, -2.5, 5]
    fit = solver(X, y, 1.0)
    np.testing.assert_allclose(fit.coef, coef, atol=1e-9)
    assert fit.objective == pytest.approx(np.sum((y - X @ coef) ** 2) / 2 + sum(penalties))


@SOLVERS
def test_the_fit_is_empty_from_the_largest_score_upward(solver):
    X, y = make_data()
    top = np.abs(y @ X / np.linalg.norm(X, axis=0)).max()
    top /= np.linalg.norm(y) if solver is sqrt_lasso else 1
    assert len(solver(X, y, 1.001 * top).support) == 0
    assert len(solver(X, y, 0.999 * top).support) == 1


def test_a_small_penalty_interpolates_with_the_least_l1_norm():
    X, y = make_data(n=40, p=120)
    X /= np.linalg.norm(X, axis=0)
    least = linprog(np.ones(240), A_eq=np.hstack([X, -X]), b_eq=y).fun
    fit = sqrt_lasso(X, y, 0.01)
    assert fit.converged
    assert fit.objective == pytest.approx(0.01 * least, rel=1e-5)


@SOLVERS
def test_a_response_without_noise_is_recovered(solver):
    fit = solver(*make_data(noise=0))
    assert fit.support.tolist() == [0, 1, 2, 3]
    np.testing.assert_allclose(fit.coef[:4], 1, atol=1e-6)


@SOLVERS
@given(seed=st.integers(0, 1000), unit=st.sampled_from([1e-9, 1.0, 1e12]))
def test_units_offsets_and_order_change_nothing(solver, seed, unit):
    X, y = make_data(seed, n=60, p=50)
    rng = np.random.default_rng(seed)
    units, rows, columns = 10 ** rng.uniform(-8, 8, 50), rng.permutation(60), rng.permutation(50)
    moved = ((X + 1e5) * units)[rows][:, columns]
    fit = solver(moved, (y[rows] - 1e3) * unit, fit_intercept=True)
    expected = solver(X, y, fit_intercept=True).coef[columns]
    np.testing.assert_allclose(fit.coef * units[columns] / unit, expected, atol=1e-5)


@SOLVERS
@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(
    "store",
    [
        np.asfortranarray,
        lambda X: np.repeat(X, 2, axis=1)[:, ::2],
        lambda X: X.astype(np.float32),
        lambda X: X.astype(np.int8),
        sparse.csr_array,
        sparse.csc_matrix,
    ],
)
def test_storage_changes_nothing_and_is_left_unchanged(solver, fit_intercept, store):
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.2, (150, 300)).astype(float)
    y = X[:, :4] @ [2, -2, 2, -2] + rng.standard_normal(150)
    stored = store(X)
    fit, expected = (solver(matrix, y, fit_intercept=fit_intercept) for matrix in (stored, X))
    assert set(expected.support) >= {0, 1, 2, 3}
    np.testing.assert_allclose(fit.coef, expected.coef, atol=1e-5)
    assert fit.intercept == pytest.approx(expected.intercept, abs=1e-5)
    np.testing.assert_array_equal(sparse.csr_array(stored).toarray(), X)


@SOLVERS
def test_constant_and_duplicate_columns_are_handled(solver):
    X, y = make_data()
    wider = np.column_stack([X, np.full(80, 0.1), np.zeros(80), -X[:, 0]])
    penalty = solver(X, y).penalty
    fit = solver(wider, y, penalty, fit_intercept=True)
    assert not fit.coef[200:202].any()
    assert fit.objective == pytest.approx(solver(X, y, penalty, fit_intercept=True).objective)


@SOLVERS
def test_a_constant_response_gives_the_intercept_alone(solver):
    fit = solver(make_data()[0], np.full(80, 0.1), fit_intercept=True)
    assert (len(fit.support), fit.intercept, fit.sigma, fit.converged) == (0, 0.1, 0, True)


@pytest.mark.parametrize("solver", [mcp, scad])
def test_the_default_level_finds_signal_spread_over_many_columns(solver):
    def check_recovery(seed):
        fit = solver(*make_data(seed, n=150, p=400, k=15, noise=1))
        return fit.coef[:15].all() and len(fit.support) <= 18

    assert_has_power(check_recovery)


@SOLVERS
def test_stopping_early_warns_the_caller_and_is_recorded(solver):
    X, y = make_data(correlation=0.9)
    with pytest.warns(ConvergenceWarning, match="after max_iter=1 rounds") as caught:
        fit = solver(X, y, 0.1, max_iter=1)
    assert (fit.converged, fit.n_iter, caught[0].filename) == (False, 1, __file__)


@pytest.mark.parametrize(
    ("solver", "options", "message"),
    [
        (sqrt_lasso, {"penalty": 0}, "penalty must be a positive"),
        (mcp, {"penalty": -1}, "penalty must be a positive"),
        (mcp, {"concavity": 1}, "concavity must be above 1; got 1"),
        (scad, {"concavity": 2}, "concavity must be above 2; got 2"),
        (scad, {"tol": 0}, "tol must be a positive"),
        (sqrt_lasso, {"max_iter": 0}, "max_iter must be an integer of at least 1"),
    ],
)
def test_invalid_options_are_named(solver, options, message):
    with pytest.raises(InputError, match=message):
        solver(*make_data(), **options)


@pytest.mark.parametrize("store", [np.ascontiguousarray, np.asfortranarray, sparse.csr_array])
@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_missing_entry_is_located(store, value):
    X, y = make_data()
    X[5, 17] = value
    with pytest.raises(InputError, match=r"X contains NaN, infinity .* column 17"):
        sqrt_lasso(store(X), y)


def test_an_invalid_response_raises():
    X, y = make_data()
    with pytest.raises(InputError, match=r"got \(80, 200\) and \(79,\)"):
        sqrt_lasso(X, y[1:])
    with pytest.raises(InputError, match="y contains NaN"):
        sqrt_lasso(X, np.r_[np.nan, y[1:]])


@pytest.mark.parametrize(
    "pieces", [build_mcp_pieces(1.05), build_mcp_pieces(3.0), build_scad_pieces(2.05)]
)
def test_more_sweeps_never_raise_the_objective(pieces):
    rng = np.random.default_rng(3)
    X = rng.standard_normal((60, 40)).cumsum(axis=1)
    X /= np.linalg.norm(X, axis=0)
    y, penalty = rng.standard_normal(60), Penalty(pieces, 0.05)
    values = []
    for count in range(60):
        coef = np.zeros(40)
        run_sweeps(X.T @ X, coef, y @ X, y @ y, *penalty, 0.0, count)
        values.append(np.sum((y - X @ coef) ** 2) / 2 + penalty.compute_total(coef))
    assert np.diff(values).max() < 1e-10
    assert values[-1] < values[10]
