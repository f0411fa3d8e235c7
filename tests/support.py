"""Calibration tests of simulated rates, and access to real data that the project does not ship.

A calibration test takes a function from a seed to an outcome, or to several independent ones, which
are pooled. It tries the seeds 0, 1, 2, ... until Wald's sequential binomial test tells the sound
rate from the faulty one, so it never has too few replicates to catch its fault, and spends no more
than that takes: for a level of 5%, 56 if nothing is rejected and about 180 at exactly 5%; for a
power of 80%, 26 if nothing is missed.
"""

import math
import os
from functools import cache, partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest

REAL_DATA = Path(os.environ.get("HOWSPARSE_DATA", Path(__file__).parents[2] / "shared" / "data"))

MISSED_FAULTS = 0.05
"""The most often that a calibration test passes at the faulty rate."""
FALSE_ALARMS = 0.001
"""The most often that it fails at the sound rate. Any change of a random stream tries it anew."""


def assert_holds_level(rejects, level=0.05):
    """Pass at a rejection rate of `level`, and fail at twice that."""
    _assert_rate(rejects, sound=level, faulty=2 * level)


def assert_each_holds_level(cases, rejects, level=0.05):
    """Fail where one case alone rejects at four times `level`, or all together at twice `level`.

    `rejects(case, seed)` gets a pair of integers as its seed, so the cases are independent.
    """

    @cache
    def get_outcomes(index, replicate):
        return np.atleast_1d(rejects(cases[index], (index, replicate)))

    for index, case in enumerate(cases):
        name = getattr(case, "label", case)
        _assert_rate(partial(get_outcomes, index), level, 4 * level, f"{name}: ")
    assert_holds_level(
        lambda replicate: np.concatenate([get_outcomes(i, replicate) for i in range(len(cases))]),
        level,
    )


def assert_rarer_than(happens, rate):
    """Fail at `rate`, and pass at a tenth of it."""
    _assert_rate(happens, sound=rate / 10, faulty=rate)


def assert_has_power(rejects, power=0.8):
    """Show that the power exceeds `power`: fail at that rate, and pass with half the misses."""
    _assert_rate(rejects, sound=(1 + power) / 2, faulty=power)


def assert_rate_near(happens, rate, within):
    """Pass at `rate`, and fail `within` away from it on either side."""
    happens = cache(happens)
    _assert_rate(happens, sound=rate, faulty=rate - within)
    _assert_rate(happens, sound=rate, faulty=rate + within)


def _assert_rate(happens, sound, faulty, prefix=""):
    for_hit, for_miss = math.log(faulty / sound), math.log((1 - faulty) / (1 - sound))
    hits = replicates = 0
    for seed in count():
        outcomes = np.asarray(happens(seed))
        if outcomes.dtype != bool or not outcomes.size:
            raise TypeError(
                f"A replicate must give one or more of True and False; got {outcomes!r}."
            )
        hits, replicates = hits + np.count_nonzero(outcomes), replicates + outcomes.size
        log_odds_of_fault = hits * for_hit + (replicates - hits) * for_miss
        if log_odds_of_fault <= math.log(MISSED_FAULTS):
            return
        assert log_odds_of_fault < -math.log(FALSE_ALARMS), (
            f"{prefix}{hits} of {replicates}: the rate is more like {faulty:g} than {sound:g}"
        )


def shared_data(name):
    """The path of a real data file. The test skips where it is absent."""
    path = REAL_DATA / name
    if not path.exists():
        pytest.skip(f"{name} is not in {REAL_DATA}")
    return path
