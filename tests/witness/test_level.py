"""The level on least favourable nulls. benchmarks/level.py has more cases and replicates."""

import numpy as np
import pytest
from scenarios.hard_nulls import (
    BATCHES,
    Case,
    make_batches,
    make_cancelling,
    make_decoys,
    make_glm,
    make_linear,
    make_near_duplicates,
    make_outliers,
    make_rare_events,
    make_skewed_heteroskedastic,
    make_weak_in_cluster,
)
from support import assert_each_holds_level, assert_has_power, assert_rate_near

from howsparse import simulate
from howsparse.covariance.bootstrap import build_error_distribution
from howsparse.data import prepare_problem
from howsparse.methods.sequence import make_settings
from howsparse.methods.witness._null_model import NullModel, compute_pvalue
from howsparse.models import Linear

GAUSSIAN = {"noise": "gaussian"}
CASES = {
    "ordinary": [
        Case("pure noise", 0, make_linear(60, 100, [])),
        Case("strong effects", 3, make_linear(80, 150, [15] * 3, "autoregressive")),
        Case("more rows than columns", 2, make_linear(300, 70, [10] * 2, "factor")),
    ],
    "gaussian": [
        Case("gaussian mode", 2, make_linear(60, 100, [15] * 2, "block"), GAUSSIAN),
        Case("known sigma", 2, make_linear(60, 100, [15] * 2), {"sigma": 1}),
    ],
    "skewed or heteroskedastic": [
        Case("skewed noise", 0, make_linear(100, 150, [], "heavy_tailed", None, "skewed")),
        Case(
            "heteroskedastic noise",
            2,
            make_linear(80, 150, [15] * 2, "factor", 0.8, "uneven_leverage"),
        ),
        Case("20 rows", 1, make_linear(20, 100, [15], noise_law="heavy")),
    ],
    "skewed and heteroskedastic": [
        Case("by row", 0, make_skewed_heteroskedastic(100, 100, "counts", "row")),
        Case("by column", 0, make_skewed_heteroskedastic(200, 4, "log-normal", "column")),
    ],
    "weak effect in a cluster": [Case("cluster", 1, make_weak_in_cluster(200, 600, 60, 2.5))],
    "near-duplicates": [
        Case("near-duplicates", 4, make_near_duplicates(80, 200, 0.01, [200] * 4)),
        Case("very little noise", 3, make_near_duplicates(80, 200, 0.5, [1e9, 1e9, 1e3])),
        Case(
            "large effects on spectra", 5, make_linear(60, 300, [300] * 5, "autoregressive", 0.99)
        ),
        Case("k0 near n / log p", 12, make_linear(80, 500, [100] * 12)),
    ],
    "decoys": [
        Case("tight decoys", 3, make_decoys(100, 150, 3, 60, 0.6, sigma=0.3)),
        Case("loose decoys in noise", 5, make_decoys(100, 200, 5, 150, 4, sigma=1.5)),
        Case("decoys fit better than the truth", 3, make_decoys(100, 200, 3, 150, 1.2)),
        Case("two sets of decoys", 6, make_decoys(100, 200, 3, 50, 0.6, 2, 0.3)),
    ],
    "effects cancel": [
        Case("two effects cancel", 2, make_cancelling(80, 150, 2, 0.1)),
        Case("four effects cancel", 4, make_cancelling(100, 150, 4, 0.1)),
        Case("three cancel in a wide X", 3, make_cancelling(100, 1100, 3, 0.1)),
    ],
    "outliers and rare features": [
        Case("an outlier", 3, make_outliers(100, 200, 1, 4, 30, [12] * 3)),
        Case("outliers on rare features", 0, make_outliers(100, 300, 2, 1, 1e3, [], "rare_binary")),
        Case("rare features", 2, make_linear(150, 200, [10] * 2, "rare_binary", None, "skewed")),
        Case("rare events on rare features", 0, make_rare_events(400, 300, 0.01, 0.03)),
    ],
    "logistic and Poisson": [
        Case("logistic truth", 2, make_glm(700, 6, "logistic", -3, [2, 2])),
        Case("Poisson truth", 2, make_glm(400, 6, "poisson", 0, [0.7, 0.7])),
    ],
    "groups": [Case("batches", 1, make_batches(BATCHES, 100, [15]), {"groups": BATCHES})],
}


@pytest.mark.parametrize("kind", CASES)
def test_level_holds(kind):
    assert_each_holds_level(CASES[kind], lambda case, seed: case.simulate_rejections(4, seed))


def test_batch_effects_break_the_level_where_rows_are_declared_independent():
    ignored = Case("batches ignored", 1, make_batches(BATCHES, 100, [15]), {"noise": "robust"})
    assert_has_power(lambda seed: ignored.simulate_rejections(5, seed), power=0.5)


@pytest.mark.parametrize(("level", "within"), [(0.1, 0.04), (0.5, 0.07)])
def test_the_gaussian_pvalue_of_the_true_null_model_is_uniform(level, within):
    def is_rejected(seed):
        data = simulate(30, 40, effects=[10], rng=seed)
        linear = Linear(problem := prepare_problem(data.X, data.y))
        noise = build_error_distribution(
            problem,
            (settings := make_settings(noise="gaussian", rng=seed)).error_model,
            settings.seed,
        )
        return (
            compute_pvalue(NullModel(linear.fit(np.flatnonzero(data.coef)), linear, noise)) <= level
        )

    # The look-ahead's part of the level goes unused.
    assert_rate_near(is_rejected, 0.96 * level, within)
