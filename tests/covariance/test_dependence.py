"""Detected and declared dependence, through the public functions."""

import numpy as np
import pandas as pd
import pytest
from scenarios.dependence import SCENARIOS
from scipy import sparse
from support import assert_has_power, assert_rarer_than, shared_data

from howsparse import InputError, sparsity_bound, sparsity_test
from howsparse.covariance import find_pseudoreplicates
from howsparse.data import prepare_problem

FINDINGS = {
    "residualised, wide": "residualised on 20 covariates",
    "demeaned and shuffled": "rows with similar features",
    "cells of donors": "each of 60 clusters",
    "cells, binary y, groups": "each of 60 clusters",
    "screened": "screening",
    "spatial, undeclared": "rows with similar features",
    "few large batches": "batch effects",
    "coordinates": "spatial correlation",
    "two-way groups": "each market",
    "common shocks, 8 periods": "common shocks",
    "repeated cross-sections": "period effects",
    "sparse kinship": "kinship",
    "background": "random effect of all features",
}


def sample_scenario(label, extra=False):
    return SCENARIOS[label].sample(np.random.default_rng(1), extra)


@pytest.mark.parametrize("label", FINDINGS)
def test_the_result_names_the_dependence_and_keeps_a_real_effect(label):
    X, y, options = sample_scenario(label)
    k0 = SCENARIOS[label].k0
    result = sparsity_test(X, y, k0, **options)
    assert result.pvalue > 0.01
    assert FINDINGS[label] in " ".join([*result.dependence, *result.data.notes])
    assert SCENARIOS[label].is_rejected(1, extra=True)


@pytest.mark.parametrize("label", ["residualised, declared", "cells of donors", "screened"])
def test_false_rejections_are_rare_where_they_were_common(label):
    """Each case has a rate of over 50% without its remedy. The benchmark measures the level."""
    assert_rarer_than(SCENARIOS[label].is_rejected, 0.4)


def test_independent_rows_keep_the_power_against_dense_effects():
    assert_has_power(lambda seed: SCENARIOS["dense effects, factors"].is_rejected(seed, True), 0.6)


def test_a_rounded_response_is_no_pseudoreplication():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((3000, 6))
    y = np.clip(np.round(2 * X[:, 0] + X[:, 1] ** 2 + rng.standard_normal(3000)), -5, 5)
    assert find_pseudoreplicates(prepare_problem(X, y)) is None


@pytest.mark.parametrize(
    "label", ["repeated cross-sections", "common shocks, 8 periods", "coordinates"]
)
def test_the_order_of_rows_and_columns_does_not_change_declared_dependence(label):
    X, y, options = sample_scenario(label)
    rows = np.random.default_rng(0).permutation(len(y))
    shuffled = {keyword: values[rows] for keyword, values in options.items()}
    expected = sparsity_test(X, y, 2, **options)
    actual = sparsity_test(np.asfortranarray(X[rows, ::-1]), y[rows], 2, **shuffled)
    kinds = [{term.drop_estimates() for term in one.dependence_terms} for one in (actual, expected)]
    assert kinds[0] == kinds[1] != set()
    assert actual.pvalue == pytest.approx(expected.pvalue, abs=0.1)


def test_a_sparse_kinship_gives_the_bound_of_the_dense_one():
    X, y, options = sample_scenario("sparse kinship", extra=True)
    expected = sparsity_bound(X, y, kinship=options["kinship"].toarray())
    actual = sparsity_bound(X, y, kinship=sparse.coo_matrix(options["kinship"]))
    assert (actual.lower, actual.witness) == (expected.lower, expected.witness) == (3, (0, 1, 2))


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({(0, 1): np.nan}, "must be finite; got nan in row 0, column 1"),
        ({(0, 1): 0.5}, "must be symmetric"),
        ({(0, 1): 4, (1, 0): 4}, "must be positive semidefinite"),
    ],
)
def test_a_sparse_kinship_is_validated(entries, message):
    kinship, data = sparse.eye_array(30).tolil(), np.random.default_rng(0).normal(size=(30, 4))
    for index, value in entries.items():
        kinship[index] = value
    with pytest.raises(InputError, match=message):
        sparsity_test(data[:, 1:], data[:, 0], 0, kinship=kinship)


def test_a_binary_response_cannot_be_residualised():
    X, y, options = sample_scenario("residualised, declared")
    with pytest.raises(InputError, match="declares that y holds residuals"):
        sparsity_test(X, y > 0, 0, **options)


def test_real_residualised_data_have_no_signals():
    data = np.load(shared_data("residualized_eqtl.npz"))
    bound = sparsity_bound(data["X"], data["y"])
    assert bound.lower <= 1
    assert "residualised on 22 covariates" in " ".join(bound.data.notes)


@pytest.mark.parametrize("name", ["ames", "cps2012", "bikeshare"])
def test_real_responses_with_ties_are_no_pseudoreplication(name):
    table = pd.read_csv(shared_data(f"tables/{name}.csv.gz"), keep_default_na=False)
    assert find_pseudoreplicates(prepare_problem(table.drop(columns="y"), table["y"])) is None
