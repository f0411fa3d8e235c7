"""The boosted null models: their numerics, their level and power, and what results report."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios.tables import SUPPORT, MapTable
from scipy.stats import chi2
from support import assert_has_power, assert_holds_level

from howsparse import sparsity_bound, sparsity_test
from howsparse.covariance.bootstrap import Clusters
from howsparse.data import prepare_problem
from howsparse.methods.nonparametric import ErrorStructure, FeatureTable, SupportTest
from howsparse.methods.nonparametric._backfitting import Cells, Residualiser
from howsparse.methods.nonparametric._scores import Scores
from howsparse.methods.nonparametric._trees import BoostedTrees

BOOSTED = ("gradient-boosted trees",)


def compute_true_support_pvalue(X, y):
    problem = prepare_problem(X, y)
    support = sorted(list(problem.variable_labels).index(name) for name in SUPPORT)
    model = BoostedTrees(FeatureTable(problem), problem.raw_y, support)
    structure = ErrorStructure(problem.design, Clusters(len(y)))
    return SupportTest([model], range(X.shape[1]), [structure]).pvalue


def test_the_true_support_holds_its_level():
    assert_holds_level(
        lambda seed: compute_true_support_pvalue(*MapTable().sample(seed)[:2]) <= 0.05
    )


@pytest.mark.parametrize("effect", ["linear", "square", "interaction"])
def test_a_further_effect_of_any_shape_is_detected(effect):
    def is_rejected(seed):
        return compute_true_support_pvalue(*MapTable().sample(seed, effect)[:2]) <= 0.05

    assert_has_power(is_rejected, 0.6)


def test_a_map_counts_as_its_two_coordinates():
    X, y, _ = MapTable().sample(0)
    bound = sparsity_bound(X, y)
    assert (bound.witness, bound.shapes) == (SUPPORT, BOOSTED)
    assert sorted(signal.features for signal in bound.signals) == [("east",), ("north",)]
    # The map has half the variance of y, and a linear fit finds little of it.
    assert bound.fit.variance_explained + 0.1 < bound.fit.shares.sum() < 0.55
    assert sparsity_test(X, y, 2).pvalue == bound.pvalues[2]
    assert sparsity_bound(X, y, model="linear").lower > 2


@pytest.mark.parametrize("variant", ["binary", "category", "missing values", "covariate"])
def test_other_data_count_a_pure_interaction(variant):
    table = MapTable(variant)
    # At 14 standard errors, one replicate with missing values is too close to the threshold.
    X, y, options = table.sample(1, "interaction", effect_z=22)
    bound = sparsity_bound(X, y, **options)
    assert "extra" in bound.witness
    assert bound.lower > table.true_count


def test_a_product_without_main_effects_is_counted():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((600, 10))
    bound = sparsity_bound(X, np.sign(X[:, 2] * X[:, 7]) + rng.standard_normal(600))
    assert bound.witness == (2, 7)
    assert min(bound.parts, key=lambda part: part.pvalue).pvalue < 1e-4


def test_a_monotone_transform_shares_a_credible_set():
    X, y, _ = MapTable().sample(0)
    signals = sparsity_bound(X.assign(stretched=np.exp(2 * X["east"])), y).signals
    assert sorted(sorted(signal) for signal in signals) == [["east", "stretched"], ["north"]]


def test_linear_data_fit_no_trees(monkeypatch):
    monkeypatch.delattr(BoostedTrees, "fit")
    rng = np.random.default_rng(0)
    X = rng.standard_normal((1000, 12))
    assert sparsity_bound(X, X[:, :3].sum(axis=1) + rng.standard_normal(1000)).lower == 3


def test_variance_explained_is_that_of_the_unweighted_response():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((250, 6))
    y = np.exp(X[:, 0] + X[:, 1] + 0.5 * rng.standard_normal(250))
    fit = sparsity_bound(X, y).fit
    assert fit.shares.sum() >= fit.variance_explained - 1e-9
    assert fit.variance_explained > 0.3


@settings(max_examples=10, derandomize=True, deadline=None)
@given(st.integers(0, 1000), st.integers(1, 40), st.sampled_from([0.25, 1.0]))
def test_backfitting_matches_explicit_group_means(seed, width, step):
    rng = np.random.default_rng(seed)
    weights, vectors = rng.uniform(0.5, 2, 60), rng.standard_normal((60, width))
    cells = Cells.from_inputs(rng.integers(4, size=(60, 2)))
    partitions = rng.integers(3, size=(5, len(cells.rows)))
    design = prepare_problem(rng.standard_normal((60, 2)), weights).design
    residualiser = Residualiser(design, weights, np.empty((60, 0)), cells, partitions)
    expected = pd.DataFrame(vectors - np.average(vectors, 0, weights))
    for groups in partitions[:, cells.codes]:
        sums = expected.mul(weights, axis=0).groupby(groups).transform("sum")
        expected -= step * sums.div(np.bincount(groups, weights)[groups], axis=0)
    np.testing.assert_allclose(residualiser.residualise(vectors, step), expected, atol=1e-5)


def test_joint_pvalues_allow_for_the_correlation_of_the_scores():
    z, index = np.full(4, 2.0), np.arange(4)
    assert Scores(z, np.eye(4)).compute_joint_pvalue(index) == pytest.approx(chi2.sf(16, 4))
    assert Scores(z, np.ones((4, 4))).compute_joint_pvalue(index) == pytest.approx(chi2.sf(4, 1))
