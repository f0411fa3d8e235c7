"""Level and power on small cases. benchmarks/outcomes.py has the full set."""

from functools import partial

import numpy as np
import pytest
from scenarios.outcomes import (
    KINDS,
    build_scenario,
    sample_classes,
    sample_design,
    sample_hazards,
    sample_levels,
)
from support import assert_each_holds_level, assert_has_power

from howsparse import sparsity_bound, sparsity_test
from howsparse.covariance import ErrorModel
from howsparse.covariance.bootstrap import build_error_distribution
from howsparse.data import prepare_problem
from howsparse.methods.witness._null_model import NullModel, start_test
from howsparse.models import Imputer, build_mean_models

SMALL = partial(sample_design, n=120, p=9, design="autoregressive", correlation=0.8)
# Weights that depend on the event time bias the dense statistic most where p exceeds n.
CASES = [
    build_scenario("classes", SMALL, partial(sample_classes, intercepts=(0, 1, 1, 0))),
    build_scenario("levels", SMALL, sample_levels),
    build_scenario("hazards", partial(sample_design, n=80, p=150), sample_hazards),
]


def rejects_true_support(case, seed, extra=False):
    """The test's p-value is at least that of the true support, which needs no search."""
    X, y, options = case.sample(np.random.default_rng(seed), extra)
    problem = prepare_problem(X, y, **options)
    model = build_mean_models(problem, None, ErrorModel(), Imputer(problem))[0]
    distribution = build_error_distribution(problem, ErrorModel(), 0)
    fit = model.fit(np.array([0, X.shape[1] // 3]))
    return start_test(NullModel(fit, model, distribution)).pvalue <= 0.05


def test_level():
    assert_each_holds_level(CASES, rejects_true_support)


def test_power():
    assert_has_power(lambda seed: [rejects_true_support(case, seed, True) for case in CASES[:2]])


def test_a_feature_that_only_predicts_censoring_is_not_counted():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 5))
    y, options = sample_hazards(rng, X[:, 0], 0, 0, 3 * X[:, 1])
    assert sparsity_bound(X, y, **options).witness == (0,)


@pytest.mark.parametrize(
    ("kind", "label", "model", "shape"),
    [
        ("Ordinal", "non-proportional odds", "ordinal", "non-proportional odds"),
        ("Censored", "crossing hazards", "cox", "gradient-boosted trees"),
    ],
)
def test_the_default_relaxes_a_false_model_and_a_declaration_does_not(kind, label, model, shape):
    case = next(case for case in KINDS[kind] if case.label == label)
    X, y, options = case.sample(np.random.default_rng(2), False)
    default = sparsity_test(X, y, 2, noise="robust", **options)
    declared = sparsity_test(X, y, 2, noise="robust", model=model, **options)
    assert declared.pvalue < 0.05 < default.pvalue
    assert any(shape in found for found in default.shapes)


def test_crossing_hazards_are_named_where_rows_are_too_few_for_trees():
    case = next(case for case in KINDS["Censored"] if case.label == "crossing hazards")
    X, y, options = case.sample(np.random.default_rng(2), False)
    test = sparsity_test(X[:290], y[:290], 2, noise="robust", event=options["event"][:290])
    assert "non-proportional hazards" in test.shapes
