"""The band holds the true curve, and is short enough to be of use."""

import numpy as np
import pytest
from scenarios.curve import Case
from support import assert_holds_level

from howsparse import sparsity_curve


@pytest.mark.parametrize(
    "case",
    [
        Case(200, 12, "1/j", "exponential", "correlated", counts=(2,)),
        Case(200, 12, "1/j", "heteroskedastic", "unequal row norms", "covariates", counts=(2,)),
        Case(400, 12, "all tied", counts=(5,)),
        Case(80, 120, "1/j", "exponential", counts=(2,)),
        Case(150, 8, "3 effects", "serial", "persistent", counts=(3,)),
        Case(240, 10, "1/j", "grouped", "grouped", "groups", counts=(2,)),
        Case(520, 8, "1/j", "serial", "persistent", "fixed effects", counts=(2,)),
        Case(500, 8, "3 effects", "normal", "correlated", "5% missing", counts=(0,)),
    ],
    ids=str,
)
def test_the_band_covers(case):
    assert_holds_level(lambda seed: case.simulate_misses(seed)[:2].any(axis=0))


def test_the_band_covers_where_x_is_too_large_to_decompose(monkeypatch):
    monkeypatch.setattr("howsparse.analyses.curve._smoothers._MAX_DECOMPOSED", 100)
    case = Case(250, 200, "1/j", "exponential", "correlated", "robust", counts=(2,))
    assert case.simulate_misses(0)[2] < 0.3
    assert_holds_level(lambda seed: case.simulate_misses(seed)[:2].any(axis=0))


def test_the_band_is_as_short_as_theory_allows():
    """At k = 0, the variance of R² is about 4R²(1 − R²)²(1 − R²/2)/n for a fixed design."""
    widths = [Case(2000, 20, "1/j", counts=(0,)).simulate_misses(seed)[2] for seed in range(5)]
    assert np.mean(widths) == pytest.approx(2 * 1.96 * np.sqrt(0.375 / 2000), rel=0.12)


def test_a_few_features_are_shown_to_be_enough_for_effects_that_decay():
    X, y, _, truth = Case(8000, 40, "1/j²", counts=tuple(range(6))).sample(np.random.default_rng(0))
    curve = sparsity_curve(X, y, max_k=8)
    fewest, most = curve.needed(0.01)
    assert fewest <= np.count_nonzero(truth >= 0.01) <= most <= 4 < curve.bound.lower


def test_equal_effects_are_shown_to_need_most_features():
    X, y, *_ = Case(3000, 24, "all tied").sample(np.random.default_rng(0))
    fewest, most = sparsity_curve(X, y).needed(0.01)
    assert 20 < fewest <= most == 24


def test_rows_that_say_nothing_give_a_wide_band():
    rng = np.random.default_rng(0)
    curve = sparsity_curve(rng.standard_normal((40, 2000)), rng.standard_normal(40), max_k=3)
    assert curve.low[0] == 0
    assert curve.high[0] > 0.95
    assert curve.needed(0.1) == (0, None)
