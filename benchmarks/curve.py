"""Coverage and width of the sparsity curve.

python benchmarks/curve.py coverage [--replicates 100] [--seed 0] [--only TEXT]
python benchmarks/curve.py selected [--replicates 100]
"""

import argparse
from collections import defaultdict

import numpy as np
from joblib import Parallel, delayed
from scenarios.curve import Case
from scipy.stats import binom

import howsparse

SHAPES = [(600, 60), (200, 400)]
CASES = [
    *(
        Case(n, p, *rest)
        for n, p in SHAPES
        for rest in [
            ("3 effects",),
            ("20 tied effects",),
            ("1/j", "normal", "correlated"),
            ("1/j", "exponential"),
            ("1/j", "log-normal", "correlated"),
            ("3 effects", "log-normal"),
            ("1/j", "heteroskedastic", "unequal row norms"),
            ("1/j", "normal", "independent", "sigma"),
            ("1/j", "serial"),
            ("3 effects", "serial", "persistent"),
            ("1/j", "serial", "persistent"),
            ("1/j", "serial", "persistent", "time"),
            ("all tied", "normal", "persistent"),
            ("all tied", "normal", "persistent", "time"),
            ("1/j", "grouped", "grouped", "groups"),
            ("1/j", "serial and grouped", "persistent", "groups"),
            ("1/j", "normal", "independent", "covariates"),
            ("1/j", "normal", "independent", "fixed effects"),
            ("1/j", "serial", "persistent", "fixed effects"),
            ("1/j", "normal", "independent", "5% missing"),
            ("3 effects", "normal", "correlated", "5% missing"),
            ("3 effects", "normal", "correlated", "an incomplete cause"),
        ]
    ),
    Case(3000, 60, "all tied", counts=(0, 3, 30)),
    Case(3000, 30, "3 effects", "normal", "correlated", "5% missing"),
    Case(600, 400, "1/j", "normal", "independent", "fixed effects"),
]


def simulate_case(case, replicate_count, seed):
    """For each count: the coverage, and the median width."""
    runs = np.array([case.simulate_misses((*seed, index)) for index in range(replicate_count)])
    return 1 - runs[:, :2].sum(axis=1).mean(axis=0), np.median(runs[:, 2], axis=0)


def measure_coverage(replicate_count, seed, only):
    limit = 1 - binom.isf(0.001, replicate_count, 0.05) / replicate_count
    chosen = {index: case for index, case in enumerate(CASES) if only in str(case)}
    runs = Parallel(-1)(
        delayed(simulate_case)(case, replicate_count, (seed, index))
        for index, case in chosen.items()
    )
    by_noise = defaultdict(list)
    for case, (coverage, widths) in zip(chosen.values(), runs, strict=True):
        print(f"{case}: coverage {coverage.round(2)}, width {widths.round(3)}")
        by_noise[case.noise].append((coverage, widths))
    print(
        "| Noise | Cases | Mean coverage | Worst coverage | Median width |\n|---|---|---|---|---|"
    )
    for noise, results in by_noise.items():
        coverage, widths = np.swapaxes(results, 0, 1)
        figures = f"{coverage.mean():.1%} | {coverage.min():.0%} | {np.median(widths):.2f}"
        print(f"| {noise} | {len(results)} | {figures} |")
    failure_count = sum(coverage.min() < limit - 1e-9 for coverage, _ in runs)
    print(f"\n{failure_count} cases are below {limit:.0%}, the limit of a binomial test at 0.001.")
    return int(failure_count > 0)


def measure_post_selection(draws):
    """Rejections of "no further feature matters", with 3 large effects and 100 small ones."""
    from sklearn.linear_model import LassoCV

    wrong = right = 0
    for seed in range(draws):
        rng = np.random.default_rng(seed)
        X = rng.standard_normal((200, 500))
        y = X[:, :3].sum(axis=1) + 0.15 * X[:, 3:103] @ rng.choice([-1, 1], 100)
        y += rng.standard_normal(200)
        chosen = LassoCV(eps=0.03).fit(X, y).coef_ != 0
        wrong += (
            howsparse.sparsity_test(X[:, ~chosen], y, 0, covariates=X[:, chosen]).pvalue <= 0.05
        )
        right += howsparse.sparsity_test(X, y, 3).pvalue <= 0.05
    print(f"Of {draws} draws, {wrong} reject with the Lasso's set as covariates.")
    print(f'On all of X, {right} reject "at most 3".')
    return 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["coverage", "selected"])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the cases whose name contains this")
    args = parser.parse_args()
    runs = {
        "coverage": lambda: measure_coverage(args.replicates, args.seed, args.only),
        "selected": lambda: measure_post_selection(args.replicates),
    }
    raise SystemExit(runs[args.what]())
