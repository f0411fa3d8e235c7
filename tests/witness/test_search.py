"""The search, against trying every support."""

from itertools import combinations

import numpy as np
import pytest

from howsparse import simulate
from howsparse.data import prepare_problem
from howsparse.search import Regression, SupportFit, _subset_search


@pytest.mark.parametrize("work", [0, 1e9], ids=["restarts", "exhaustive"])
@pytest.mark.parametrize("seed", range(5))
def test_the_least_rss_of_each_size_is_found(seed, work, monkeypatch):
    monkeypatch.setattr(_subset_search, "_EXHAUSTIVE_WORK", work)
    data = simulate(30, 12, effects=[20] * 4, design="autoregressive", correlation=0.95, rng=seed)
    X, y = data.X - data.X.mean(axis=0), data.y - data.y.mean()
    problem = prepare_problem(X, y)
    search = _subset_search.SubsetSearch(Regression(problem.design, problem.y), problem.df)
    search.run_restarts(4)
    for k in range(1, 5):
        least = min(np.linalg.lstsq(X[:, s], y)[1][0] for s in combinations(range(12), k))
        assert search.rss[k] == pytest.approx(least, rel=1e-6)
        assert search.fit(k).rss == pytest.approx(least)


def test_swap_costs_are_those_of_refitting():
    data = simulate(30, 10, effects=[9] * 3, design="autoregressive", correlation=0.9995, rng=1)
    problem = prepare_problem(data.X, data.y)
    regression = Regression(problem.design, problem.y)
    fit = SupportFit(regression, np.array([0, 1, 2]))
    for column in range(3, 10):
        for place in range(3):
            swapped = SupportFit(regression, np.where(np.arange(3) == place, column, fit.support))
            cost = fit.partials.swap_costs[column, place]
            assert fit.rss + cost == pytest.approx(swapped.rss, rel=1e-3)
