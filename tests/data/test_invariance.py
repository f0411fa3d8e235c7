"""Invariance to the order of columns, to memory layout, and to the order of timed rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import ndtri

from howsparse import sparsity_bound

UNIT_COUNT, PERIOD_COUNT = 12, 8
UNITS, PERIODS = np.divmod(np.arange(UNIT_COUNT * PERIOD_COUNT), PERIOD_COUNT)
STRUCTURES = {
    "series": {"time": np.arange(len(UNITS))},
    "tied times": {"time": PERIODS},
    "panel": {"groups": UNITS, "time": PERIODS},
}
AMONG = [f"x{j}" for j in range(6)]

seeds = st.integers(0, 2**16)
few_examples = settings(max_examples=2, derandomize=True, deadline=None, phases=[Phase.generate])


def simulate_panel(seed):
    """Two effects among 48 features. They and the errors are autocorrelated within units."""
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((UNIT_COUNT, PERIOD_COUNT, 49))
    for period in range(1, PERIOD_COUNT):
        values[:, period] = 0.7 * (values[:, period - 1] + values[:, period])
    errors, *columns = values.reshape(len(UNITS), -1).T
    X = pd.DataFrame(np.column_stack(columns)).add_prefix("x")
    return rng, X, 1.5 * columns[0] + columns[1] + errors


def list_dependence(bound):
    return {term.drop_estimates() for term in bound.dependence_terms}


def assert_same_bound(actual, expected):
    """The bootstrap multipliers are the same, so only rounding can move a p-value."""
    assert set(actual.witness) == set(expected.witness)
    assert list_dependence(actual) == list_dependence(expected)
    assert_allclose(np.log(actual.pvalues), np.log(expected.pvalues), rtol=0.05, atol=0.05)


@pytest.mark.parametrize(
    "options", [{}, STRUCTURES["panel"], {"among": AMONG}], ids=["default", "panel", "among"]
)
@few_examples
@given(seeds)
def test_the_order_of_columns_is_irrelevant(options, seed):
    rng, X, y = simulate_panel(seed)
    X = X.assign(site=rng.choice(list("abc"), len(y)), soil=rng.choice(list("uvwx"), len(y)))
    permuted = X[rng.permutation(X.columns)]
    assert_same_bound(sparsity_bound(permuted, y, **options), sparsity_bound(X, y, **options))


@few_examples
@given(seeds)
def test_memory_layout_is_irrelevant(seed):
    _, X, y = simulate_panel(seed)
    options = {"among": range(6), **STRUCTURES["panel"]}
    expected = sparsity_bound(np.ascontiguousarray(X), y, **options)
    for values in (np.asfortranarray(X), np.repeat(X.to_numpy(), 2, axis=1)[:, ::2]):
        assert_same_bound(sparsity_bound(values, y, **options), expected)


@pytest.mark.parametrize("structure", STRUCTURES.values(), ids=list(STRUCTURES))
@few_examples
@given(seeds)
def test_the_order_of_timed_rows_changes_only_the_simulation_error(structure, seed):
    rng, X, y = simulate_panel(seed)
    rows = rng.permutation(len(y))
    expected = sparsity_bound(X, y, **structure)
    options = {name: values[rows] for name, values in structure.items()}
    actual = sparsity_bound(X.to_numpy()[rows], y[rows], **options)
    assert list_dependence(actual) == list_dependence(expected)
    # Each row gets other multipliers, so p-values are compared on the scale of their error.
    count = min(actual.lower, expected.lower) + 1
    actual_z, expected_z = (
        ndtri(np.clip(b.pvalues[:count], 1e-3, 0.25)) for b in (actual, expected)
    )
    assert_allclose(actual_z, expected_z, atol=0.6)
