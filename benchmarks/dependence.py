"""Level and power of the default test on preprocessed data and on dependent rows.

python benchmarks/dependence.py [--replicates 100] [--seed 0] [--only PATTERN] [--jobs -1]

Power is that against one further effect, in a fifth as many replicates.
"""

import argparse
import re

from joblib import Parallel, delayed
from scenarios.dependence import SCENARIOS
from scipy.stats import binom


def measure_scenario(label: str, replicate_count: int, seed: int) -> tuple[float, float]:
    """Measure the rate of false rejections at 5%, and the power."""
    scenario, power_count = SCENARIOS[label], max(replicate_count // 5, 1)
    false_count = sum(scenario.is_rejected((seed, 0, i)) for i in range(replicate_count))
    true_count = sum(scenario.is_rejected((seed, 1, i), extra=True) for i in range(power_count))
    return false_count / replicate_count, true_count / power_count


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the cases whose label matches this")
    parser.add_argument("--jobs", type=int, default=-1)
    args = parser.parse_args()
    labels = [label for label in SCENARIOS if re.search(args.only, label)]
    jobs = (delayed(measure_scenario)(label, args.replicates, args.seed) for label in labels)
    limit, failure_count = binom.isf(0.001, args.replicates, 0.05) / args.replicates, 0
    print("| Case | False rejections | Power |\n|---|---|---|")
    results = Parallel(args.jobs, return_as="generator")(jobs)
    for label, (rate, power) in zip(labels, results, strict=True):
        print(f"| {label} | {rate:.1%} | {power:.0%} |", flush=True)
        failure_count += rate > limit
    print(f"\n{failure_count} cases are above {limit:.1%}, the limit of a binomial test at 0.001.")
    return int(failure_count > 0)


if __name__ == "__main__":
    raise SystemExit(main())
