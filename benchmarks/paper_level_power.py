"""Level and power of each of the paper's tests, and of the bound on z-scores.

    python benchmarks/paper_level_power.py rows       # the tests, each in its own setting
    python benchmarks/paper_level_power.py correlated # the tests that allow any correlation
    python benchmarks/paper_level_power.py zscores

Effects are in standard errors. A rate marked ! fails a binomial test at 0.001 against a level of
5% or a power of 80%, and the exit status is then 1.
"""

import argparse
import sys

import numpy as np
from scipy.stats import binomtest

import howsparse

SIGMA = {"sigma": 1.0}
METHODS = {
    **{name: {"method": name} for name in ("threshold", "fourier", "intermediate", "ustat")},
    **{name: {"method": name, **SIGMA} for name in ("chi2", "independent", "infimum")},
    **{name: {"method": name} for name in ("general", "debiased", "ols")},
    **{
        f"refit, {name}": {"method": "refit", "selector": name}
        for name in ("mcp", "scad", "l0", "iterated")
    },
    "ols, sigma": {"method": "ols", **SIGMA},
}
FEW, MANY = (7, 14), (400, 3)
# Rows, features, k0, and for each method the number and size of the effects that it should detect.
SETTINGS = [
    (
        (900, 1000, 4),
        {
            "threshold": FEW,
            "chi2": MANY,
            "fourier": MANY,
            "independent": MANY,
            "infimum": MANY,
            "ustat": MANY,
            "refit, mcp": FEW,
            "refit, scad": FEW,
            "refit, l0": FEW,
            "general": FEW,
            "debiased": FEW,
        },
    ),
    ((3000, 300, 4), {"refit, iterated": (7, 40), "ols": FEW, "ols, sigma": (200, 2)}),
    ((3000, 200, 60), {"intermediate": (150, 8)}),
]
NULL_SIZES = (5, 30)
ANY_CORRELATION = ("chi2", "infimum", "ustat", "refit, mcp", "general")

failures = []


def format_rate(count, draws, is_null):
    target, side = (0.05, "greater") if is_null else (0.8, "less")
    failed = binomtest(int(count), draws, target, alternative=side).pvalue < 0.001
    failures.append(failed)
    return f"{count / draws:.1%}" + "!" * int(failed)


def simulate_rates(names, shape, effects, draws, design="independent"):
    """The rejection rate of each method, all on the same data."""
    n, p, k0 = shape
    counts = np.zeros(len(names), int)
    for seed in range(draws):
        data = howsparse.simulate(n, p, effects=effects, design=design, rng=seed)
        for i, name in enumerate(names):
            test = howsparse.sparsity_test(data.X, data.y, k0, rng=seed, **METHODS[name])
            counts[i] += test.pvalue <= 0.05
    return [format_rate(count, draws, len(effects) <= k0) for count in counts]


def print_row(*cells):
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def run_rows_study(draws):
    print_row(
        "Method", "n × p, k0", *(f"Level, size {s}" for s in NULL_SIZES), "Alternative", "Power"
    )
    for shape, alternatives in SETTINGS:
        names = list(alternatives)
        levels = [simulate_rates(names, shape, [size] * shape[2], draws) for size in NULL_SIZES]
        for name, *level in zip(names, *levels, strict=True):
            count, size = alternatives[name]
            power = simulate_rates([name], shape, [size] * count, draws // 2)
            print_row(name, "{} × {}, {}".format(*shape), *level, f"{count} of {size}", *power)


def run_correlated_study(draws):
    print_row("Design, size", *ANY_CORRELATION)
    for design in ("equicorrelated", "block", "genotype", "rare_binary"):
        for size in (4, 40):
            levels = simulate_rates(ANY_CORRELATION, (160, 300, 3), [size] * 3, draws, design)
            print_row(f"{design}, {size}", *levels)


def run_zscores_study(draws):
    print_row("Non-zero means", "Median bound", "Bound too high")
    for count, mean in ((0, 0), (12, 8), (10**4, 2.5), (10**4, 6), (3 * 10**5, 6), (3 * 10**5, 20)):
        bounds = []
        for seed in range(draws):
            z = np.random.default_rng(seed).standard_normal(10**6)
            z[:count] += mean
            bounds.append(howsparse.sparsity_bound_from_zscores(z).lower)
        excess = format_rate(np.sum(np.array(bounds) > count), draws, True)
        print_row(f"{count:,} of {mean}", f"{np.median(bounds):,.0f}", excess)


if __name__ == "__main__":
    studies = {
        "rows": run_rows_study,
        "correlated": run_correlated_study,
        "zscores": run_zscores_study,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("--replicates", type=int, default=100)
    arguments = parser.parse_args()
    studies[arguments.study](arguments.replicates)
    sys.exit(any(failures))
