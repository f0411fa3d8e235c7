"""The search, on power curves that are known exactly."""

import numpy as np
import pytest
from scipy import stats
from support import assert_holds_level

from howsparse.planning._crossing import find_crossing

CURVES = {
    "z test": lambda x: stats.norm.cdf(np.sqrt(x / 30) - 1.645),
    "steep": lambda x: 0.05 + 0.95 * stats.logistic.cdf((x - 400) / 25),
    "levels off": lambda x: 0.9 * (1 - np.exp(-x / 100)),
}


def build_binomial_sampler(curve, rng):
    return lambda points, draws: rng.binomial(draws, curve(np.array(points)))


@pytest.mark.parametrize("name", CURVES)
def test_the_crossing_has_the_target_power_from_any_start(name):
    curve, rng = CURVES[name], np.random.default_rng(0)
    starts = np.geomspace(10, 10_000, 4)
    found = [
        find_crossing(build_binomial_sampler(curve, rng), start, (5, 1e5), 0.8, 800)
        for start in starts
    ]
    assert all(0.72 < curve(crossing.point) < 0.88 for crossing in found)


def test_the_interval_holds_the_crossing_also_where_power_levels_off():
    curves = [*CURVES.values(), lambda x: 0.85 * (1 - np.exp(-x / 100))]

    def misses_crossing(curve, rng):
        first, last = find_crossing(
            build_binomial_sampler(curve, rng), 100, (50, 2000), 0.8, 400
        ).interval
        return not curve(first) <= 0.8 <= curve(last)

    rng = np.random.default_rng(0)
    assert_holds_level(lambda _: [misses_crossing(curve, rng) for curve in curves])


def test_a_target_out_of_reach_stops_early():
    spent, measure = (
        [],
        build_binomial_sampler(lambda x: np.full(len(x), 0.3), np.random.default_rng(0)),
    )

    def count_rejections(points, draws):
        spent.append(len(points) * draws)
        return measure(points, draws)

    assert find_crossing(count_rejections, 50, (5, 1000), 0.8, 800) is None
    assert sum(spent) < 300


def test_a_target_met_everywhere_gives_the_lower_limit():
    measure = build_binomial_sampler(lambda x: np.ones(len(x)), np.random.default_rng(0))
    assert find_crossing(measure, 50, (7, 1000), 0.8, 200).point == 7
