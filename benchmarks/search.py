"""How often the subset search misses the true fit, on least favourable nulls.

    python benchmarks/search.py [--only TEXT] [--replicates N] [--without RESTART]

A miss is a replicate in which no support of the true size fits as well as the true mean.
``--without _restart_with_exclusions`` turns off that function of `search/_restarts.py`.
"""

import argparse
import time
from types import SimpleNamespace

import numpy as np
from scenarios.hard_nulls import KINDS, make_cancelling, make_decoys

from howsparse import simulate
from howsparse.data import prepare_problem
from howsparse.search import Regression, SubsetSearch, _restarts

NO_NOISE = SimpleNamespace(normal=lambda size: np.zeros(size))


def wrap_setup(setup):
    def draw_data(rng):
        X, respond = setup(rng)
        return X, respond(rng), respond(NO_NOISE)

    return draw_data


def build_large_effects(n, p, k, design, correlation=None):
    def draw_data(rng):
        data = simulate(n, p, effects=[200] * k, design=design, correlation=correlation, rng=rng)
        return data.X, data.y, data.X @ data.coef

    return draw_data


def draw_total_among_factors(rng):
    X, rest = simulate(200, 3000, design="factor", rng=rng).X.astype(float), rng.normal(size=200)
    chosen = rng.choice(3000, 26, replace=False)
    X[:, chosen[0]] = X[:, chosen[1:6]].sum(axis=1) + 0.05 * rest
    X[:, chosen[6:]] += rest[:, None]
    return X, 2 * rest + rng.normal(size=200), 2 * rest


CASES = [
    *(
        (f"{word}: {case.label}", case.k0, wrap_setup(case.setup))
        for word, kind in (
            ("decoys", "Decoys near the sum of the true columns"),
            ("cancel", "Effects that cancel"),
        )
        for case in KINDS[kind]
    ),
    *(
        (
            f"large: {n} x {p}, {design}, {k} effects",
            k,
            build_large_effects(n, p, k, design, correlation),
        )
        for n, p in ((70, 500), (100, 2000))
        for design, correlation in (("autoregressive", 0.99), ("factor", 0.8), ("genotype", None))
        for k in (5, 12)
    ),
    (
        "decoys: 2 x 400 among 2,000 columns",
        6,
        wrap_setup(make_decoys(160, 2000, 3, 400, 0.6, 2, 0.3)),
    ),
    *(
        (f"many: {n} x {p}, {k} effects", k, build_large_effects(n, p, k, "independent"))
        for n, p, k in ((100, 1000, 14), (100, 1000, 18), (100, 3000, 12), (200, 3000, 32))
    ),
    *(
        (f"wide: {terms} cancel, {n} x {p}", terms, wrap_setup(make_cancelling(n, p, terms, 0.03)))
        for n, p in ((150, 3000), (300, 5000))
        for terms in (2, 4, 6)
    ),
    ("wide: 6 cancel, 200 x 3000 with factors", 6, draw_total_among_factors),
]


def is_missed(X, y, mean, k):
    problem = prepare_problem(X, y)
    search = SubsetSearch(Regression(problem.design, problem.y), problem.df)
    for size in range(k + 1):
        search.run_restarts(size)
    left = search.rss[min(k, search.size)] / search.rss[0]
    return left > np.var(y - mean) / np.var(y)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the cases whose label has this text")
    parser.add_argument("--replicates", type=int, default=20)
    parser.add_argument("--without", help="the name of a restart")
    options = parser.parse_args()
    if options.without:
        getattr(_restarts, options.without)
        setattr(_restarts, options.without, lambda *arguments: None)
    for label, k, draw_data in CASES:
        if options.only in label:
            rng, start = np.random.default_rng(list(label.encode())), time.process_time()
            count = sum(is_missed(*draw_data(rng), k) for _ in range(options.replicates))
            each = 1e3 * (time.process_time() - start) / options.replicates
            print(f"{label:60}{count:4} of {options.replicates} missed{each:7.0f} ms", flush=True)


if __name__ == "__main__":
    main()
