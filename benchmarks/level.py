"""The rate of false rejections at 5%, on nulls that are built to be hard.

python benchmarks/level.py [--replicates 200] [--seed 0] [--only TEXT]
"""

import argparse

import numpy as np
from joblib import Parallel, delayed
from scenarios.hard_nulls import KINDS
from scipy.stats import binom


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the kinds whose name contains this")
    args = parser.parse_args()
    allowed = binom.isf(0.001, args.replicates, 0.05) / args.replicates
    table, failures = [], 0
    for kind_index, (kind, cases) in enumerate(KINDS.items()):
        if args.only not in kind:
            continue
        runs = Parallel(-1)(
            delayed(case.simulate_pvalues)(args.replicates, (args.seed, kind_index, index))
            for index, case in enumerate(cases)
        )
        rates = np.mean(np.array(runs) <= 0.05, axis=1)
        for case, rate in zip(cases, rates, strict=True):
            print(
                f"{kind}: {case.label}: {rate:.3f}{' TOO HIGH' * int(rate > allowed)}", flush=True
            )
        table.append(f"| {kind} | {len(cases)} | {rates.mean():.1%} | {rates.max():.1%} |")
        failures += np.count_nonzero(rates > allowed)
    print(
        "\n| Kind of null | Cases | Mean rate | Worst rate |\n|---|---|---|---|", *table, sep="\n"
    )
    print(f"\n{failures} cases are above {allowed:.1%}, the limit of a binomial test at 0.001.")
    return int(failures > 0)


if __name__ == "__main__":
    raise SystemExit(main())
