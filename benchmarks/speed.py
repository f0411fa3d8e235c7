"""CPU time with the default settings, beside a peer.

python benchmarks/speed.py real --data DIRECTORY
python benchmarks/speed.py {simulated,interfaces} [--seed 0]

``real`` reads the arrays ``X`` and ``y`` of each .npz file in the directory, and compares with
susieR. The environment variable RSCRIPT names its Rscript, where that is not on the PATH.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LassoCV
from timing import measure_floor, measure_seconds

import howsparse

SUSIE_SCRIPT = """
given <- commandArgs(TRUE)
n <- as.integer(given[2])
values <- matrix(readBin(given[1], "double", file.size(given[1]) / 8), n)
invisible(loadNamespace("susieR"))
cat(sum(system.time(susieR::susie(values[, -1], values[, 1]))[1:2]))
"""
SHAPES = ((100, 1_000), (500, 5_000), (2_000, 20_000), (20_000, 2_000), (300, 100_000))
EFFECT_Z = 15
MAX_LASSO_ENTRIES = 3_000_000  # LassoCV takes minutes beyond this.


def measure_call(function, *arguments, **options) -> float:
    """The least of three runs, or one run where that takes over a second."""
    call = partial(function, *arguments, **options)
    first = measure_seconds(call, repeats=1)
    return first if first > 1 else min(first, measure_seconds(call, repeats=2))


def measure_susie(X: np.ndarray, y: np.ndarray) -> float:
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.bin")
        np.vstack([y, X.T]).tofile(path)
        command = [os.environ.get("RSCRIPT", "Rscript"), "-e", SUSIE_SCRIPT, path, str(len(y))]
        return float(subprocess.check_output(command, stderr=subprocess.DEVNULL))


def sample_data(shape, effect_count: int, rng: np.random.Generator):
    data = howsparse.simulate(*shape, effects=[EFFECT_Z] * effect_count, rng=rng)
    return data.X, data.y


def print_real_table(directory: Path) -> None:
    print("| Data | X | Bound | howsparse (s) | susieR (s) | Ratio |\n|---|---|---|---|---|---|")
    for path in sorted(directory.glob("*.npz")):
        data = np.load(path)
        if not {"X", "y"} <= set(data):
            continue
        X, y = data["X"].astype(float), data["y"].astype(float)
        if "sex_male" in data:
            y = y - pd.Series(y).groupby(data["sex_male"]).transform("mean").to_numpy()
        ours, peer = measure_call(howsparse.sparsity_bound, X, y), measure_susie(X, y)
        figures = f"{howsparse.sparsity_bound(X, y).lower} | {ours:.2f} | {peer:.2f}"
        shape = f"{X.shape[0]:,} × {X.shape[1]:,}"
        print(f"| {path.stem} | {shape} | {figures} | {peer / ours:.1f} |", flush=True)


def print_simulated_table(rng: np.random.Generator) -> None:
    print("| X | Effects | howsparse (s) | Products | LassoCV (s) |\n|---|---|---|---|---|")
    for shape, effect_count in [*((shape, 5) for shape in SHAPES), ((2_000, 20_000), 100)]:
        X, y = sample_data(shape, effect_count, rng)
        ours, product = measure_call(howsparse.sparsity_bound, X, y), measure_floor(X, repeats=1)
        is_small = X.size <= MAX_LASSO_ENTRIES
        lasso = f"{measure_call(LassoCV(cv=5).fit, X, y):.2f}" if is_small else ""
        figures = f"{effect_count} | {ours:.2f} | {ours / product:.1f} | {lasso}"
        print(f"| {shape[0]:,} × {shape[1]:,} | {figures} |", flush=True)


def measure_command(*arguments) -> float:
    start = os.times()
    subprocess.run([sys.executable, "-m", "howsparse", *arguments], check=True, capture_output=True)
    stop = os.times()
    return sum(stop[2:4]) - sum(start[2:4])


def print_interface_table(rng: np.random.Generator) -> None:
    from howsparse.estimators import MCPRegression

    X, y = sample_data((500, 2_000), 5, rng)
    Y = np.column_stack(
        [howsparse.simulate(X=X, effects=[EFFECT_Z] * 5, rng=rng).y for _ in range(10)]
    )
    classes = pd.qcut(y, 4, labels=list("abcd"))
    calls = {
        "`sparsity_bound`": partial(howsparse.sparsity_bound, X, y),
        "The same, binary response": partial(howsparse.sparsity_bound, X, y > np.median(y)),
        "The same, ordinal response": partial(howsparse.sparsity_bound, X, pd.Series(classes)),
        "The same, four classes": partial(howsparse.sparsity_bound, X, np.asarray(classes)),
        "The same, censored time": partial(
            howsparse.sparsity_bound, X, np.exp(np.minimum(y, 1)), event=y < 1
        ),
        "`sparsity_bound_many`, 10 responses": partial(howsparse.sparsity_bound_many, X, Y),
        "`sparsity_curve`": partial(howsparse.sparsity_curve, X, y),
        "`sparsity_sensitivity`": partial(howsparse.sparsity_sensitivity, X, y),
        "`sparsity_scan`, 20 windows": partial(howsparse.sparsity_scan, X, y, 100),
        "`detectable_signal`": partial(howsparse.detectable_signal, X, y, 5),
        "`MCPRegression().fit`": partial(MCPRegression().fit, X, y),
    }
    print("| Call on 500 × 2,000, with 5 effects | Seconds |\n|---|---|")
    for label, call in calls.items():
        print(f"| {label} | {measure_call(call):.2f} |", flush=True)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "data.csv")
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(path, index=False)
        total = measure_command("bound", path, "--target", "y")
        print(f"| `howsparse bound`, from a CSV file, with start-up | {total:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("table", choices=["real", "simulated", "interfaces"])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.table == "real" and args.data is None:
        parser.error("real needs --data")
    rng = np.random.default_rng(args.seed)
    # The first calls compile the kernels, or load them from the cache.
    for shape in ((100, 200), (100, 1500)):
        howsparse.sparsity_bound(*sample_data(shape, 5, rng))
    if args.table == "real":
        print_real_table(args.data)
    elif args.table == "simulated":
        print_simulated_table(rng)
    else:
        print_interface_table(rng)


if __name__ == "__main__":
    main()
