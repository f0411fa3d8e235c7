"""The default test, against trying every support."""

from itertools import combinations

import numpy as np
import pytest
from support import assert_rarer_than

from howsparse import simulate, sparsity_bound, sparsity_test
from howsparse.covariance.bootstrap import build_error_distribution
from howsparse.data import prepare_problem
from howsparse.methods.sequence import make_settings
from howsparse.methods.witness import _exhaustive
from howsparse.methods.witness._bounds import LookAhead
from howsparse.methods.witness._null_model import NullModel, find_largest_pvalue, start_test
from howsparse.models import Linear
from howsparse.search import _subset_search


def simulate_small(seed, p=9):
    """Half of the draws are nulls for k0 = 2, and half lie around the limit of detection."""
    extra = [np.random.default_rng(seed).uniform(2, 8)] * (seed % 2)
    return simulate(60, p, effects=[9, 6, *extra], design="autoregressive", rng=seed)


def is_every_support_rejected(data, k0, noise):
    problem = prepare_problem(data.X, data.y)
    linear, distribution = (
        Linear(problem),
        build_error_distribution(
            problem, (settings := make_settings(noise=noise)).error_model, settings.seed
        ),
    )
    search = _subset_search.SubsetSearch(linear.regression, problem.df)
    search.run_restarts(k0)
    look_ahead, columns = LookAhead(problem, search), np.arange(data.X.shape[1])
    supports = (np.array(s, int) for k in range(k0 + 1) for s in combinations(columns, k))
    tests = [
        start_test(NullModel(linear.fit(s), linear, distribution), look_ahead, columns)
        for s in supports
    ]
    return find_largest_pvalue(tests).pvalue <= 0.05


@pytest.mark.parametrize("noise", ["robust", "gaussian"])
def test_small_problems_reach_the_decision_of_brute_force(noise):
    for seed in range(16):
        test = sparsity_test(
            (data := simulate_small(seed)).X, data.y, 2, noise=noise, model="linear"
        )
        assert test.certified
        assert (test.pvalue <= 0.05) == is_every_support_rejected(data, 2, noise)


def test_the_search_alone_reaches_the_exhaustive_decision_in_99_percent(monkeypatch):
    def is_decision_different(seed):
        data = simulate_small(seed, p=14)
        with monkeypatch.context() as patch:
            patch.setattr(_exhaustive, "_MAX_SUPPORTS", 0)
            patch.setattr(_subset_search, "_EXHAUSTIVE_WORK", 0)
            searched = sparsity_test(data.X, data.y, 2, model="linear", noise="robust")
        if searched.pvalue > 0.05:
            return False  # Its witness is among all supports.
        exhaustive = sparsity_test(data.X, data.y, 2, model="linear", noise="robust")
        assert exhaustive.certified > searched.certified
        return exhaustive.pvalue > 0.05

    assert_rarer_than(is_decision_different, 0.01)


def test_only_small_problems_are_certified():
    few, many = (simulate(100, p, effects=[15] * 3, rng=1) for p in (12, 200))
    assert "certified" in str(sparsity_bound(few.X, few.y)).lower()
    assert not sparsity_bound(many.X, many.y).certified
