"""Level and power of the default test on data that break the textbook model.

python benchmarks/misspecified.py [--replicates 200] [--seed 0] [--only PATTERN] [--jobs -1]

Power is that against one further effect, in a quarter as many draws.
"""

import argparse
import re
import time

import numpy as np
from joblib import Parallel, delayed
from scenarios.misspecified import KINDS, Scenario
from scipy.stats import binom


def measure_scenario(case: Scenario, draws: int, seed: int) -> tuple[float, float, float]:
    """The rate of false rejections, the power, and the seconds for a draw."""
    start, seeds = time.process_time(), range(seed * draws, (seed + 1) * draws)
    false = [case.is_rejected(seed) for seed in seeds]
    found = [case.is_rejected(seed, extra=True) for seed in seeds[::4]]
    return np.mean(false), np.mean(found), (time.process_time() - start) / len(false + found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help='run the cases whose "kind: label" matches this')
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    allowed = binom.isf(0.001, args.replicates, 0.05) / args.replicates
    table, failures = [], 0
    for kind, cases in KINDS.items():
        cases = [case for case in cases if re.search(args.only, f"{kind}: {case.label}")]
        jobs = (delayed(measure_scenario)(case, args.replicates, args.seed) for case in cases)
        rows = []
        for case, row in zip(cases, Parallel(args.jobs, return_as="generator")(jobs), strict=True):
            rows.append(row)
            figures = f"level {row[0]:.3f}, power {row[1]:.2f}, {1000 * row[2]:.0f} ms"
            print(
                f"{kind}: {case.label}: {figures}{' TOO HIGH' * int(row[0] > allowed)}", flush=True
            )
        if rows:
            rates, powers, _ = np.transpose(rows)
            figures = (
                f"{rates.mean():.1%} | {rates.max():.1%} | {powers.mean():.0%} | {powers.min():.0%}"
            )
            table.append(f"| {kind} | {len(cases)} | {figures} |")
            failures += np.count_nonzero(rates > allowed)
    print(
        "\n| Kind | Cases | Mean rate | Worst rate | Mean power | Least power |", *table, sep="\n"
    )
    print(f"\n{failures} cases are above {allowed:.1%}, the limit of a binomial test at 0.001.")
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
