"""Level and power in misspecified scenarios. benchmarks/misspecified.py has more of them."""

import numpy as np
import pandas as pd
import pytest
from scenarios.misspecified import KINDS
from support import assert_each_holds_level, assert_has_power

from howsparse import sparsity_test
from howsparse.files import read_data

CASES = {case.label: case for cases in KINDS.values() for case in cases}
LABELS = {
    "serial": ["80 rows", "8 features", "negative", "sums of 6", "a covariate, rows shuffled"],
    "batches": ["40 of 6, shuffled", "period by period", "150 pairs", "a feature", "by y"],
    "declared": [
        "20 groups, 7 errors",
        "3 long series",
        "time",
        "kinship",
        "skewed rows in pairs",
    ],
    # Cases that fit trees take a second each. tests/models has the level of boosted null models.
    "nonlinear": ["square", "dominance", "step, few rows", "log-normal"],
    "missing values and categories": [
        "one column, 80%",
        "few rows, 10%",
        "12 levels",
        "as indicators",
    ],
}


@pytest.mark.parametrize("kind", LABELS)
def test_level_holds(kind):
    assert_each_holds_level(LABELS[kind], lambda label, seed: CASES[label].is_rejected(seed))


@pytest.mark.parametrize("kind", LABELS)
def test_a_further_effect_is_found(kind):
    assert_has_power(
        lambda seed: [
            CASES[label].is_rejected((i, seed), True) for i, label in enumerate(LABELS[kind])
        ]
    )


@pytest.mark.parametrize("label", ["random walks", "6 of 40, shuffled", "censored", "the larger"])
def test_the_textbook_model_overcounts_these_data(label):
    options = {"noise": "robust", "model": "linear"}
    assert_has_power(lambda seed: CASES[label].is_rejected(seed, **options), power=0.3)


@pytest.mark.parametrize(
    ("label", "field", "phrase"),
    [
        ("random walks", "dependence", "serial correlation"),
        ("6 of 40, shuffled", "dependence", "batch effects"),
        ("numbered by a covariate", "dependence", "each value of"),
        ("repeated IDs", "dependence", "each ID"),
        ("weekly", "dependence", "52"),
        ("150 units, serial", "dependence", "within the categories"),
        ("log-normal, five", "notes", "grows with the mean"),
        ("a product, uncorrelated with y", "shapes", "a product of"),
        ("a square, uncorrelated with y", "shapes", "a curve in"),
        ("censored", "shapes", "gradient-boosted trees"),
    ],
)
def test_the_result_says_what_it_allowed_for(label, field, phrase):
    X, y, options = CASES[label].sample(np.random.default_rng(1), False)
    test = sparsity_test(X, y, CASES[label].k0, **options)
    assert test.pvalue > 0.001
    assert phrase in " ".join(getattr(test, field))


def test_a_link_is_named_where_rows_are_too_few_for_trees():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((280, 40))
    index = X[:, :5].sum(axis=1)
    X[:, 5:15] += np.abs(index)[:, None] / 2
    test = sparsity_test(X, np.maximum(3 * index + rng.standard_normal(280), 0), 5)
    assert test.pvalue > 0.05
    assert test.shapes == ("a link",)


def test_a_date_column_that_is_left_out_still_orders_the_rows(tmp_path):
    X, y, options = CASES["time"].sample(np.random.default_rng(1), False)
    days = np.datetime64("2020-01-01") + options["time"].astype("timedelta64[D]")
    table = pd.DataFrame(X).add_prefix("x").assign(day=days, born=np.sort(days))
    table.assign(y=y).to_csv(tmp_path / "shuffled.csv", index=False)
    assert sparsity_test(X, y, 2, noise="robust").pvalue < 0.05
    for features in (table, read_data(tmp_path / "shuffled.csv", target="y").X):
        test = sparsity_test(features, y, 2)
        assert test.pvalue > 0.05
        assert "serial correlation" in test.dependence[0]
