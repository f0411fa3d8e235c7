import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from howsparse import InputError
from howsparse.planning import property_s, separation_rate

N, P = 10**4, 10**6
LOG_P = math.log(P)


@pytest.mark.parametrize(
    ("setting", "k0", "extra", "regime", "lower", "upper"),
    [
        ("independent", 5, 2, "sparse", 2e-4 * math.log(501), 2e-4 * LOG_P),
        ("independent", 5, 900, "dense", 0.01 + 5e-4 * math.log(201), 0.01 + 5e-4 * LOG_P),
        ("independent", 0, None, "dense", 0.01, 0.01),
        ("independent", 2000, 5, "sparse", 5e-4 * math.log(21) ** 2 / LOG_P, 5e-4 * LOG_P),
        ("independent", 2000, 2000, "large null", 0.2 * math.log(2) ** 2 / LOG_P, 0.2 / LOG_P),
        ("general", 5, 2, "sparse", 2e-4 * math.log(501) * 501**2e-4, 2e-4 * LOG_P),
        ("general", 5, 1000, "dense", 0.1 * math.log(2) * 2**0.1, 0.1 + 5e-4 * LOG_P),
        ("general", N, 1, "impossible", math.inf, math.inf),
    ],
)
def test_each_regime_has_the_papers_rates(setting, k0, extra, regime, lower, upper):
    rate = separation_rate(N, P, k0, extra, setting=setting)
    assert rate.regime == regime
    assert (rate.lower, rate.upper) == pytest.approx((lower, upper))
    assert f"Regime: {regime}" in str(rate)


def test_few_features_replace_the_root_n_rate():
    rate = separation_rate(N, 400, 2)
    assert rate.upper == pytest.approx((20 + 2 * math.log(400)) / N)
    assert "twice as many features" in rate.notes[0]


def test_rates_explode_in_very_high_dimension():
    rate = separation_rate(50, 10**8, 40, 10)
    assert rate.lower == pytest.approx(0.2 * math.log(250) * 251**0.8)
    assert rate.notes == ("The upper rate is proved only under condition A.",)
    hopeless = separation_rate(50, 10**12, 1, setting="general")
    assert hopeless.regime == "unknown"
    assert json.loads(hopeless.to_json())["upper"] is None


def test_conditions():
    conditions = separation_rate(1000, 5000, 5, level=0.01).conditions
    assert [(c.name, round(c.rows_needed), c.holds) for c in conditions] == [
        ("A", 238, True),
        ("B", 207, True),
        ("Bpoly", 3280, False),
    ]


@given(st.integers(200, 10**4), st.integers(0, 8), st.integers(1, 300), st.integers(2, 20))
def test_more_rows_and_fewer_alternatives_never_need_more_signal(n, k0, extra, ratio):
    for setting in ("independent", "general"):
        rate = separation_rate(n, ratio * n, k0, extra, setting=setting)
        longer = separation_rate(2 * n, ratio * n, k0, extra, setting=setting)
        wider = separation_rate(n, ratio * n, k0, setting=setting)
        assert longer.upper < rate.upper <= wider.upper
        assert longer.lower < rate.lower <= wider.lower


@pytest.mark.parametrize(
    ("arguments", "message"),
    [((100, 50, 50), "k0 must be below n_features"), ((100, 50, 5, 46), "at most .* = 45")],
)
def test_a_rate_needs_an_alternative(arguments, message):
    with pytest.raises(InputError, match=message):
        separation_rate(*arguments)


def test_property_s_tolerates_only_small_effects():
    coef = np.r_[3.0, 0.5, 0.1, np.zeros(97)]
    check = property_s([0, 1], coef, 100)
    assert (check.holds, check.n_small) == (True, 1)
    assert (check.missed, check.max_missed) == pytest.approx((0.01, math.log(100) / 100))
    assert property_s(coef > 0.2, coef, 100) == check
    assert "lacks property S" in str(property_s([0, 2], coef, 100))
    assert property_s([0], coef, 100, sigma=3).holds
    assert property_s(range(6), coef, 100).holds
    assert not property_s(range(7), coef, 100).holds
    assert property_s([], np.zeros(10), 100).holds


@pytest.mark.parametrize("selected", [[3], [-1], [0.5], ["a"], [True, False]])
def test_property_s_validates_the_support(selected):
    with pytest.raises(InputError, match="positions from 0 to 2"):
        property_s(selected, [1, 0, 0], 100)
