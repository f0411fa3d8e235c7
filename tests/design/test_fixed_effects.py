"""Crossed fixed effects, against least squares on their dense indicators."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import assert_has_power, assert_holds_level

from howsparse import InfeasibleError, sparsity_test
from howsparse.data import Layout, _covariates, prepare_problem
from howsparse.design import FixedEffects, _crossed_effects, _fixed_effects
from howsparse.search import scale_rows

ROW_COUNT = 240


def simulate_factors(count, seed=0):
    """The first two factors form three connected components, and one row is fitted exactly."""
    rng = np.random.default_rng(seed)
    component = np.arange(ROW_COUNT) % 3
    factors = [rng.integers(size, size=ROW_COUNT) * 3 + component for size in (14, 8)]
    factors[1][0] = 24
    factors.append(rng.integers(12, size=ROW_COUNT))
    return [np.unique(codes, return_inverse=True)[1] for codes in factors[:count]], rng


def build_projection(factors, scale):
    indicators = np.hstack([np.eye(codes.max() + 1)[codes] for codes in factors]) * scale[:, None]
    return indicators @ np.linalg.pinv(indicators, rtol=1e-9)


@pytest.mark.parametrize("factor_count", [2, 3])
@pytest.mark.parametrize("is_iterative", [False, True])
def test_projection_rank_and_leverage_match_dense_indicators(
    factor_count, is_iterative, monkeypatch
):
    if is_iterative:
        monkeypatch.setattr(_crossed_effects, "_MAX_FACTORISED_LEVELS", 0)
    factors, rng = simulate_factors(factor_count)
    scale, values = rng.uniform(0.3, 2, ROW_COUNT), rng.standard_normal((ROW_COUNT, 40))
    effects, projection = FixedEffects.from_codes(factors, scale), build_projection(factors, scale)
    expected = values - projection @ values
    assert_allclose(effects.project(values), expected, atol=1e-9)
    assert_allclose(effects.project(expected[:, 0]), expected[:, 0], atol=1e-9)
    assert_allclose(single := effects.project(values.astype(np.float32)), expected, atol=1e-4)
    assert single.dtype == np.float32
    assert_allclose(effects.project(projection @ values), 0, atol=1e-9)
    assert effects.rank == round(np.trace(projection))
    assert_allclose(effects.leverage, projection.diagonal(), atol=0.08 if is_iterative else 1e-9)
    assert effects.leverage[0] == pytest.approx(1)


def test_demeaned_diagonal_is_exact_for_one_factor_and_close_for_two():
    factors, rng = simulate_factors(2)
    diagonal, ones = rng.uniform(0.5, 2, ROW_COUNT), np.ones(ROW_COUNT)
    for count, tolerance in [(1, 1e-12), (2, 0.1)]:
        effects = FixedEffects.from_codes(factors[:count], ones)
        squares = (np.eye(ROW_COUNT) - build_projection(factors[:count], ones)) ** 2
        assert_allclose(effects.demean_diagonal(ones), squares @ ones, atol=1e-9)
        assert_allclose(
            effects.demean_diagonal(diagonal)[1:], (squares @ diagonal)[1:], atol=tolerance
        )


def test_a_factor_that_the_primary_one_nests_is_not_crossed():
    codes = np.arange(40) // 2
    assert not FixedEffects.from_codes([codes, codes // 3], np.ones(40)).is_crossed


def test_failure_to_converge_raises(monkeypatch):
    monkeypatch.setattr(_crossed_effects, "_MAX_FACTORISED_LEVELS", 0)
    monkeypatch.setattr(_crossed_effects, "_MAX_ITERATIONS", 2)
    factors, rng = simulate_factors(2)
    with pytest.raises(InfeasibleError, match="did not converge in 2 iterations"):
        FixedEffects.from_codes(factors, np.ones(ROW_COUNT)).project(rng.random(ROW_COUNT))


def multiply_matrix(matrix, values):
    return matrix.astype(values.dtype) @ values


@pytest.mark.parametrize("mixing", ["diagonal", "within", "within, too large", "across"])
def test_transformed_rows_match_expanded_covariates(mixing, monkeypatch):
    monkeypatch.setattr(_covariates, "_MAX_EXPANDED_LEVELS", 10)
    if mixing == "within, too large":
        monkeypatch.setattr(_fixed_effects, "_MAX_EXPANSION_WORK", 0)
    (unit, period), rng = simulate_factors(2)
    X, y, scale = rng.normal(size=(ROW_COUNT, 5)), *rng.uniform(1, 2, (2, ROW_COUNT))
    covariates = {"period": period.astype(str), "unit": unit.astype(str), "age": X[:, 0] ** 2}
    links = np.eye(ROW_COUNT, k=-1) if mixing == "across" else np.tril(unit[:, None] == unit, -1)
    row_map = partial(multiply_matrix, np.diag(scale) - 0.1 * links)
    if mixing == "diagonal":
        row_map = partial(scale_rows, scale)
    absorbed, expanded = (
        prepare_problem(X, y, covariates=covariates, layout=Layout(absorb=absorb)).transform_rows(
            row_map
        )
        for absorb in (True, False)
    )
    effects = absorbed.design.fixed_effects
    assert (effects and effects.is_crossed) == {"diagonal": True, "within": False}.get(mixing)
    assert absorbed.df == expanded.df
    assert_allclose(absorbed.y, expanded.y, atol=1e-10)
    assert_allclose(
        absorbed.design.combine(np.eye(5)), expanded.design.combine(np.eye(5)), atol=1e-6
    )


def test_level_and_power_hold_under_crossed_effects_and_heteroskedasticity(monkeypatch):
    monkeypatch.setattr(_covariates, "_MAX_EXPANDED_LEVELS", 10)

    def is_rejected(effect, seed):
        (unit, period), rng = simulate_factors(2, seed)
        X = rng.normal(size=(ROW_COUNT, 12)) + rng.normal(size=(25, 12))[period]
        errors = rng.normal(size=ROW_COUNT) * np.exp(rng.normal(size=25) / 2)[period]
        y = effect * X[:, 0] + 3 * rng.normal(size=42)[unit] + period + errors
        covariates = {"unit": unit.astype(str), "period": period.astype(str)}
        return (
            sparsity_test(X, y, 0, covariates=covariates, model="linear", rng=seed).pvalue <= 0.05
        )

    assert_holds_level(partial(is_rejected, 0))
    assert_has_power(partial(is_rejected, 0.6))
