import pytest
from scenarios.hard_nulls import BATCHES, Case, make_batches, make_cancelling, make_glm, make_linear
from support import assert_has_power

ALTERNATIVES = [
    Case("one extra effect", 2, make_linear(150, 300, [15, 15, 6])),
    Case("ten extra effects", 2, make_linear(150, 300, [15] * 2 + [3.5] * 10, "autoregressive")),
    Case("many small effects", 2, make_linear(150, 300, [15] * 2 + [1.5] * 200)),
    Case("equal effects saturate the scores", 3, make_linear(120, 900, [15] * 12)),
    Case("30 rows", 1, make_linear(30, 200, [25] * 2)),
    Case("more rows than columns", 1, make_linear(400, 70, [15] + [1] * 60)),
    Case("heavy tails", 1, make_linear(150, 300, [15, 7], noise_law="heavy")),
    Case("effects that cancel", 2, make_cancelling(150, 300, 3, 0.1, proxy_count=0)),
    Case("only sigma shows it", 0, make_linear(60, 2000, [0.3] * 700), {"sigma": 1}),
    Case("logistic truth", 1, make_glm(500, 100, "logistic", 0, [1, 1])),
    Case("Poisson truth", 1, make_glm(500, 100, "poisson", 0, [0.5, 0.5])),
    Case("groups", 0, make_batches(BATCHES, 100, [15]), {"groups": BATCHES}),
]


@pytest.mark.parametrize("case", ALTERNATIVES, ids=lambda case: case.label)
def test_power_reaches_80_percent(case):
    assert_has_power(lambda seed: case.simulate_rejections(7, seed))
