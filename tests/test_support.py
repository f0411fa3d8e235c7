"""The calibration tests, run on Bernoulli outcomes whose rates are known."""

from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from scipy.stats import binom
from support import (
    FALSE_ALARMS,
    MISSED_FAULTS,
    assert_each_holds_level,
    assert_has_power,
    assert_holds_level,
    assert_rate_near,
)

RUNS = 200
NEAR_FOUR_FIFTHS = partial(assert_rate_near, rate=0.8, within=0.1)


def count_passes(assertion, rate):
    rng, passes = np.random.default_rng(0), 0
    for _ in range(RUNS):
        try:
            assertion(lambda _: rng.random(5) < rate)
        except AssertionError:
            continue
        passes += 1
    return passes


@pytest.mark.parametrize(
    ("assertion", "sound", "faulty"),
    [
        (assert_holds_level, 0.05, 0.1),
        (assert_has_power, 0.9, 0.8),
        (partial(assert_has_power, power=0.99), 0.995, 0.967),
        (NEAR_FOUR_FIFTHS, 0.8, 0.7),
        (NEAR_FOUR_FIFTHS, 0.8, 0.9),
    ],
)
def test_a_calibration_test_passes_the_sound_rate_and_catches_the_faulty_one(
    assertion, sound, faulty
):
    assert RUNS - count_passes(assertion, sound) <= binom.isf(0.001, RUNS, 2 * FALSE_ALARMS)
    assert count_passes(assertion, faulty) <= binom.isf(0.001, RUNS, MISSED_FAULTS)


@pytest.mark.parametrize(
    ("rates", "is_sound"), [([0.03] * 5, True), ([0.03] * 4 + [0.2], False), ([0.1] * 5, False)]
)
def test_one_faulty_case_is_not_hidden_by_sound_ones(rates, is_sound):
    rng, pass_count = np.random.default_rng(0), 0
    for _ in range(RUNS):
        with suppress(AssertionError):
            assert_each_holds_level(rates, lambda rate, _: rng.random(4) < rate)
            pass_count += 1
    if is_sound:
        assert RUNS - pass_count <= binom.isf(0.001, RUNS, 6 * FALSE_ALARMS)
    else:
        assert pass_count <= binom.isf(0.001, RUNS, MISSED_FAULTS)


@pytest.mark.parametrize("outcome", [0.03, 2, None, np.empty(0, bool)])
def test_what_is_no_outcome_is_an_error(outcome):
    with pytest.raises(TypeError, match="True and False"):
        assert_holds_level(lambda _: outcome)
