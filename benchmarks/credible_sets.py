"""Coverage and size of the 95% credible sets.

python benchmarks/credible_sets.py [--replicates 100] [--seed 0]
"""

import argparse
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import binom

import howsparse

SHAPE = (400, 500)
DESIGNS = ("autoregressive", "factor", "genotype")
EFFECTS = {"5, 6 and 7": [5, 6, 7], "10, 15 and 20": [10, 15, 20]}


def simulate_sets(design: str, effects: list[int], replicate_count: int, seed) -> np.ndarray:
    """For each credible set: whether it holds a true feature, and its size."""
    rng, records = np.random.default_rng(seed), []
    for _ in range(replicate_count):
        data = howsparse.simulate(*SHAPE, design=design, effects=effects, rng=rng)
        signals = howsparse.sparsity_bound(data.X, data.y).signals
        records += [(data.coef[list(signal.columns)].any(), len(signal)) for signal in signals]
    return np.array(records, int).reshape(-1, 2)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    cases = list(product(DESIGNS, EFFECTS))
    runs = Parallel(-1)(
        delayed(simulate_sets)(design, EFFECTS[label], args.replicates, (args.seed, index))
        for index, (design, label) in enumerate(cases)
    )
    print("| Design | Effects, in standard errors | Sets | Coverage | Median size |")
    print("|---|---|---|---|---|")
    has_failed = False
    for (design, label), records in zip(cases, runs, strict=True):
        is_covering, sizes = records.T
        figures = f"{len(records)} | {is_covering.mean():.1%} | {np.median(sizes):.0f}"
        print(f"| {design} | {label} | {figures} |")
        has_failed |= len(records) - is_covering.sum() > binom.isf(0.001, len(records), 0.05)
    return int(has_failed)


if __name__ == "__main__":
    raise SystemExit(main())
