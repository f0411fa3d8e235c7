"""Time and memory of each kind of storage.

    python benchmarks/storage.py dense     # standardising arrays, and products with them
    python benchmarks/storage.py passes    # one matrix in every storage
    python benchmarks/storage.py bed       # a bound from a 10,000 x 200,000 PLINK file
    python benchmarks/storage.py missing   # passes over a PLINK file with missing calls
    python benchmarks/storage.py absorb    # a panel with fixed effects of units and periods

Times are CPU seconds, so run it with OPENBLAS_NUM_THREADS=1. A floor is the time of one float32
product of X' with 1,000 vectors.
"""

import argparse
import resource
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from bed_reader import create_bed, open_bed, to_bed
from timing import measure_floor, measure_peak_bytes, measure_seconds

import howsparse
from howsparse.data import Layout, prepare_problem


def measure_passes(X, y, rng):
    """Seconds to prepare, for a pass with 1 and with 1,000 vectors, and to fetch 1,500 columns."""
    design = prepare_problem(X, y).design
    vectors = rng.standard_normal((len(y), 1000), np.float32)
    index = rng.permutation(design.n_features)[:1500]

    def reduce_pass():
        return max(design.map_blocks(lambda block, _: block.correlate(vectors)[0, 0]))

    times = [
        measure_seconds(design.correlate, y),
        measure_seconds(reduce_pass),
        measure_seconds(design.read_columns, index),
    ]
    return np.array([measure_seconds(prepare_problem, X, y), *times])


def benchmark_dense(rng):
    from sklearn.preprocessing import StandardScaler

    print("shape, order: floor (s) | in floors: prepare, 1 vector, 1,000 vectors, 1,500 columns,")
    print("scikit-learn's StandardScaler | memory of prepare over the size of X")
    for shape in [(200, 600), (500, 5_000), (2_000, 20_000), (20_000, 2_000), (1_000, 100_000)]:
        X, y = rng.random(shape), rng.standard_normal(shape[0])
        floor = measure_floor(X)
        for order in "CF":
            X = np.asarray(X, order=order)
            peer = measure_seconds(StandardScaler().fit_transform, X, repeats=2)
            floors = " ".join(f"{time / floor:.2f}" for time in [*measure_passes(X, y, rng), peer])
            memory = measure_peak_bytes(prepare_problem, X, y) / X.nbytes
            print(f"{shape}, {order}: {floor:.4f} | {floors} | {memory:.2f}", flush=True)


def benchmark_passes(rng):
    import dask.array as da
    import zarr
    from scipy import sparse

    X = np.asfortranarray(rng.binomial(2, 0.005, (4_000, 20_000)), np.float32)
    y, floor = rng.standard_normal(len(X)), measure_floor(X)
    print(f"{X.shape} with 1% non-zero, floor {floor:.2f} s")
    print("in floors: prepare, 1 vector, 1,000 vectors, 1,500 columns")
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        np.save(directory / "X.npy", X)
        to_bed(directory / "X.bed", X)
        for label, stored in {
            "array": X,
            "sparse": sparse.csc_array(X),
            "memmap": np.load(directory / "X.npy", mmap_mode="r"),
            "zarr": zarr.create_array(directory / "X.zarr", data=X, chunks=(4_000, 500)),
            "bed": open_bed(directory / "X.bed"),
            "dask": da.from_array(X, chunks=(-1, 2_000), name=False),
        }.items():
            print(
                f"{label:8}",
                *(f"{t / floor:.2f}" for t in measure_passes(stored, y, rng)),
                flush=True,
            )


def benchmark_missing(rng, n=4_000, p=20_000):
    X = np.asfortranarray(rng.binomial(2, rng.uniform(0.05, 0.5, p), (n, p)), np.float32)
    y, floor = rng.standard_normal(n), measure_floor(X)
    X[rng.random(X.shape, np.float32) < 0.02] = np.nan
    print(f"{X.shape} with 2% missing, floor {floor:.2f} s; in floors: prepare, 1 vector")
    with tempfile.TemporaryDirectory() as name:
        to_bed(path := Path(name) / "X.bed", X)
        for label, covariates in {"none": None, "10": rng.standard_normal((n, 10))}.items():
            build = partial(prepare_problem, open_bed(path), y, covariates=covariates)
            times = measure_seconds(build), measure_seconds(build().design.correlate, y)
            print(f"covariates: {label:4}", *(f"{t / floor:.2f}" for t in times), flush=True)


def benchmark_absorb(rng, n_units=5_000, n_periods=5):
    import pandas as pd

    unit, period = np.divmod(np.arange(n_units * n_periods), n_periods)
    X, y = rng.standard_normal((len(unit), 50)), rng.standard_normal(len(unit))
    effects = pd.DataFrame({"unit": unit, "period": period}, dtype="category")
    absorbed = measure_seconds(
        partial(prepare_problem, X, y, covariates=effects, layout=Layout(absorb=True))
    )
    baseline = measure_seconds(prepare_problem, X, y)
    print(f"prepare: {absorbed:.3f} s with both effects, {baseline:.3f} s without")


class CountingBed(open_bed):
    entry_count = 0

    def read(self, *args, **kwargs):
        values = super().read(*args, **kwargs)
        self.entry_count += values.size
        return values


def benchmark_bed(rng, n=10_000, p=200_000, n_effects=10):
    with tempfile.TemporaryDirectory() as name:
        path = Path(name) / "genotypes.bed"
        with create_bed(path, iid_count=n, sid_count=p) as writer:
            for threshold in rng.integers(13, 128, p):
                alleles = np.frombuffer(rng.bytes(2 * n), np.uint8) < threshold
                writer.write(alleles[:n].view(np.int8) + alleles[n:].view(np.int8))
        causal = open_bed(path).read(np.s_[:, rng.choice(p, n_effects, replace=False)])
        y = (causal / causal.std(axis=0)).sum(axis=1) * 15 / np.sqrt(n) + rng.standard_normal(n)
        X, start = CountingBed(path), time.process_time()
        bound = howsparse.sparsity_bound(X, y)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    print(
        f"{n:,} x {p:,} with {n_effects} effects of 15 standard errors: bound {bound.lower}, "
        f"{X.entry_count / (n * p):.1f} passes, {time.process_time() - start:.0f} s, "
        f"peak resident memory {peak / 1e9:.2f} GB"
    )


if __name__ == "__main__":
    benchmarks = {
        "dense": benchmark_dense,
        "passes": benchmark_passes,
        "bed": benchmark_bed,
        "missing": benchmark_missing,
        "absorb": benchmark_absorb,
    }
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("benchmark", choices=benchmarks)
    benchmarks[parser.parse_args().benchmark](np.random.default_rng(0))
