"""Does the number of rows advised for 80% power give 80%, and how long does the advice take?

python benchmarks/planning.py [--replicates 1000] [--seed 0] [--n-jobs 1] [--figures docs/images]

The check draws its data with NumPy alone and calls the public test, so it shares nothing with the
planner. The exit status is 1 where a power falls outside 72% to 88%.
"""

import argparse
import sys
import time
from pathlib import Path

import numpy as np

from howsparse import sparsity_bound, sparsity_test
from howsparse.planning import sample_size
from howsparse.simulation import simulate

N_FEATURES, K0 = 300, 3
STRONG = [1.0] * K0
CASES = {
    "sparse: 2 of 0.3": (STRONG + [0.3] * 2, 0.0),
    "sparse: 1 of 0.15": ([*STRONG, 0.15], 0.0),
    "dense: 297 of 0.04": (STRONG + [0.04] * 297, 0.0),
    "dense: 100 of 0.04": (STRONG + [0.04] * 100, 0.0),
    "sparse: 2 of 0.3, correlation 0.5": (STRONG + [0.3] * 2, 0.5),
}


def simulate_power(coef, correlation, n_samples, draws, rng):
    rejections = 0
    for _ in range(draws):
        X = np.sqrt(1 - correlation) * rng.standard_normal((n_samples, N_FEATURES))
        X += np.sqrt(correlation) * rng.standard_normal((n_samples, 1))
        y = X[:, : len(coef)] @ coef + rng.standard_normal(n_samples)
        rejections += sparsity_test(X, y, K0).pvalue <= 0.05
    return rejections / draws


def save_figures(output_directory):
    plan = sample_size([*STRONG, 0.3, 0.3], n_features=N_FEATURES, k0=K0)
    plan.save_plot(output_directory / "sample-size.png")
    data = simulate(150, 400, effects=[14, 10, 8, 7, 3, 3], design="block", noise_law="heavy")
    sparsity_bound(data.X, data.y).plot().figure.savefig(
        output_directory / "result-plots.png", dpi=90
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=1000, help="draws of each check")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--n-jobs", type=int, default=1, help="CPU time covers one process only")
    parser.add_argument("--figures", type=Path, help="only save the docs' figures, here")
    options = parser.parse_args()
    if options.figures:
        save_figures(options.figures)
        return 0

    rng, powers = np.random.default_rng(options.seed), []
    print("| Effects beyond three of 1 | Rows advised | Power, checked | Wall time | CPU time |")
    print("|---|---|---|---|---|")
    for label, (coef, correlation) in CASES.items():
        design = {"design": "equicorrelated", "correlation": correlation} if correlation else {}
        wall, cpu = time.perf_counter(), time.process_time()
        plan = sample_size(
            coef, n_features=N_FEATURES, k0=K0, rng=options.seed, n_jobs=options.n_jobs, **design
        )
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        powers.append(simulate_power(coef, correlation, plan.n_samples, options.replicates, rng))
        print(
            f"| {label} | {plan.n_samples} ({plan.interval[0]} to {plan.interval[1]}) "
            f"| {powers[-1]:.1%} | {wall:.0f} s | {cpu:.0f} s |",
            flush=True,
        )
    return int(not all(0.72 <= power <= 0.88 for power in powers))


if __name__ == "__main__":
    sys.exit(main())
