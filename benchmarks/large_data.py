"""CPU time and peak memory of the default analysis on large inputs, as a Markdown table.

    python benchmarks/large_data.py [--only TEXT] [--skip TEXT]

Run it with OPENBLAS_NUM_THREADS=1. Each case has three effects, and runs in a process of its own.
A floor is the time of one float32 product of the transpose of a dense X with 1,000 vectors.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from bed_reader import create_bed, open_bed

import howsparse

HAPLOTYPE_COUNT = 24


def simulate_dense(row_count, column_count, rng, directory):
    X = rng.standard_normal((row_count, column_count), np.float32)
    return X, X[:, :3].sum(axis=1) + rng.standard_normal(row_count), None


def simulate_categories(row_count, level_counts, rng, directory):
    """The first categorical feature is one of the three effects."""
    X = pd.DataFrame(rng.standard_normal((row_count, 23))).add_prefix("x")
    codes = [rng.integers(count, size=row_count) for count in level_counts]
    y = X.x0 + X.x1 + rng.standard_normal(level_counts[0])[codes[0]] + rng.normal(size=row_count)
    return X.assign(**{f"town{i}": pd.Categorical(own) for i, own in enumerate(codes)}), y, None


def simulate_panel(row_count, level_counts, rng, directory):
    X, y, _ = simulate_dense(row_count, 20, rng, directory)
    codes = {f"factor{i}": rng.integers(n, size=row_count) for i, n in enumerate(level_counts)}
    y += sum(rng.standard_normal(own.max() + 1)[own] for own in codes.values())
    return X, y, pd.DataFrame(codes).astype("category")


def simulate_locus(row_count, variant_count, rng, directory):
    """Mosaics of a few haplotypes with 0.5% missing calls, and effects of 15 standard errors."""
    path, pair_count = Path(directory) / "locus.bed", HAPLOTYPE_COUNT**2
    pairs = rng.integers(pair_count, size=row_count)
    with create_bed(path, iid_count=row_count, sid_count=variant_count) as writer:
        for _ in range(variant_count):
            recombined = rng.integers(row_count, size=row_count // 50)
            pairs[recombined] = rng.integers(pair_count, size=len(recombined))
            alleles = (rng.permutation(HAPLOTYPE_COUNT) < rng.integers(1, 13)).astype(np.int8)
            counts = np.add.outer(alleles, alleles).take(pairs)
            counts[rng.integers(row_count, size=row_count // 200)] = -127
            writer.write(counts)
    causal = open_bed(path).read(np.s_[:, rng.choice(variant_count, 3, replace=False)], "float64")
    causal = np.nan_to_num((causal - np.nanmean(causal, axis=0)) / np.nanstd(causal, axis=0))
    covariates = rng.standard_normal((row_count, 20))
    y = 15 / np.sqrt(row_count) * causal.sum(axis=1) + covariates[:, 0] + rng.normal(size=row_count)
    return open_bed(path), y, covariates


CASES = {
    "Wide, 300 × 100,000": partial(simulate_dense, 300, 100_000),
    "Tall, 250,000 × 7": partial(simulate_dense, 250_000, 7),
    "15,000 × 26, with features of 100, 200 and 400 levels": partial(
        simulate_categories, 15_000, (100, 200, 400)
    ),
    "50,000 × 20, with fixed effects of 10,000 and 3,000 levels": partial(
        simulate_panel, 50_000, (10_000, 3_000)
    ),
    "PLINK .bed, 400,000 × 5,000, with 20 covariates": partial(simulate_locus, 400_000, 5_000),
}


def measure_floor_per_entry(rng):
    X, vectors = rng.random((2, 20_000, 1_000), np.float32)
    start = time.process_time()
    X.T @ vectors
    return (time.process_time() - start) / X.size


def measure_case(label):
    rng = np.random.default_rng(0)
    # A first call loads the compiled kernels.
    howsparse.sparsity_bound(*simulate_dense(100, 1_100, rng, None)[:2])
    with tempfile.TemporaryDirectory() as directory:
        X, y, covariates = CASES[label](rng, directory)
        start = time.process_time()
        bound = howsparse.sparsity_bound(X, y, covariates=covariates)
        seconds = time.process_time() - start
    peak_bytes = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    floors = seconds / (measure_floor_per_entry(rng) * X.shape[0] * X.shape[1])
    return f"| {label} | {bound.lower} | {seconds:.1f} | {floors:,.1f} | {peak_bytes / 1e9:.2f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the cases whose label has this text")
    parser.add_argument("--skip", help="skip the cases whose label has this text")
    options = parser.parse_args()
    labels = [c for c in CASES if options.only in c and not (options.skip and options.skip in c)]
    print("| Input | Bound | CPU seconds | Floors | Peak memory (GB) |\n|---|---|---|---|---|")
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
        for row in executor.map(measure_case, labels):
            print(row, flush=True)


if __name__ == "__main__":
    main()
