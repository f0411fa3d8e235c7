"""Level, power and time for multi-class, ordinal, censored and rate responses.

python benchmarks/outcomes.py [--replicates 40] [--seed 0] [--only TEXT] [--data DIR]

Power is that against one further effect, in a fifth as many replicates. Time is the CPU time of a
bound over that for a binary response on the same X. DIR holds khan.npz, tables/hpc.csv.gz and
tables/recid.csv.gz. The exit status is 1 if a case fails a binomial test of its level at 0.001.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scenarios.outcomes import KINDS
from scipy.stats import binom
from timing import time_call

import howsparse

# There the weak true effect is the one left over, so the further effect does not decide the power.
WITHOUT_POWER = "weak effect with proxies"
TIMED_CASE_COUNT = 3


def compare_time(X, y, options):
    """Return the bound, and its time over that for y split into two halves."""
    codes = y.codes if isinstance(y, pd.Categorical) else np.unique(y, return_inverse=True)[1]
    is_low = codes <= min(np.median(codes), codes.max() - 1)
    seconds, bound = time_call(partial(howsparse.sparsity_bound, **options), X, y, repeats=2)
    return bound.lower, seconds / time_call(howsparse.sparsity_bound, X, is_low, repeats=2)[0]


def measure_kind(kind_index, kind, replicate_count, seed):
    """Return the table's row for one kind of response, and the worst rate of false rejections."""
    levels, powers, ratios = [], [], []
    for index, case in enumerate(KINDS[kind]):
        seeds = [(seed, kind_index, index, replicate) for replicate in range(replicate_count)]
        levels.append(np.mean([case.is_rejected(own) for own in seeds]))
        summary = f"{kind}: {case.label}: level {levels[-1]:.1%}"
        if case.label != WITHOUT_POWER:
            powers.append(np.mean([case.is_rejected(own, True) for own in seeds[::5]]))
            summary += f", power {powers[-1]:.0%}"
        if index < TIMED_CASE_COUNT:
            ratios.append(compare_time(*case.sample(np.random.default_rng(seeds[0]), True))[1])
        print(summary, flush=True)
    rates = f"{np.mean(levels):.1%} | {max(levels):.1%} | {np.mean(powers):.0%} | {min(powers):.0%}"
    return f"| {kind} | {len(levels)} | {rates} | | {max(ratios):.1f} |", max(levels)


def read_real_data(directory):
    khan = np.load(directory / "khan.npz")
    yield "Tumour classes (khan)", khan["X"], khan["y"], {"model": "multinomial"}
    for label, name in (("Job length classes", "hpc"), ("Return to prison", "recid")):
        table = pd.read_csv(directory / "tables" / f"{name}.csv.gz")
        y, options = table.pop("y"), {"event": table.pop("event")} if "event" in table else {}
        yield f"{label} ({name})", table, y, options


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=40)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the kinds whose name contains this")
    parser.add_argument("--data", type=Path, help="the directory of the real data sets")
    arguments = parser.parse_args()
    results = [
        measure_kind(index, kind, arguments.replicates, arguments.seed)
        for index, kind in enumerate(KINDS)
        if arguments.only in kind
    ]
    rows = [row for row, _ in results]
    for label, X, y, options in read_real_data(arguments.data) if arguments.data else ():
        lower, ratio = compare_time(X, y, options)
        rows.append(f"| {label} | | | | | | {lower} | {ratio:.1f} |")
    print(
        "| Response | Cases | Mean rate | Worst rate | Mean power | Least power | Bound "
        "| Time over binary, worst |",
        "|---" * 8 + "|",
        *rows,
        sep="\n",
    )
    limit = binom.isf(0.001, arguments.replicates, 0.05) / arguments.replicates
    return int(any(worst > limit for _, worst in results))


if __name__ == "__main__":
    raise SystemExit(main())
