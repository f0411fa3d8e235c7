"""Time the reading of wide and tall tables, beside polars. Prints one Markdown table.

Run: python benchmarks/files.py
"""

import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from howsparse.files import read_data

REPEAT_COUNT = 3


def build_frame(row_count: int, feature_count: int) -> pl.DataFrame:
    """Sample IDs, a response and standard normal features."""
    values = np.random.default_rng(0).standard_normal((row_count, feature_count + 1))
    frame = pl.DataFrame(values, ["y", *(f"x{j}" for j in range(feature_count))])
    return frame.insert_column(0, pl.Series("id", [f"s{i}" for i in range(row_count)]))


def measure_cpu_seconds(function: Callable[[], object]) -> float:
    """The median CPU time of several calls."""
    durations = []
    for _ in range(REPEAT_COUNT):
        start = time.process_time()
        function()
        durations.append(time.process_time() - start)
    return float(np.median(durations))


def main() -> None:
    print("| File | MB | `read_data`, CPU s | polars with the schema given, CPU s |")
    print("|---|---|---|---|")
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "table")
        for shape in ((200, 50_000), (200_000, 20)):
            frame = build_frame(*shape)
            for format in ("CSV", "Parquet"):
                if format == "CSV":
                    frame.write_csv(path, float_precision=6)
                    read_with_polars = partial(pl.read_csv, path, schema=frame.schema)
                else:
                    frame.write_parquet(path)
                    read_with_polars = partial(pl.read_parquet, path)
                own = measure_cpu_seconds(partial(read_data, path, "y"))
                print(
                    f"| {format}, {shape[0]:,} × {shape[1]:,} | {path.stat().st_size / 1e6:.0f} "
                    f"| {own:.2f} | {measure_cpu_seconds(read_with_polars):.2f} |"
                )


if __name__ == "__main__":
    main()
