"""The measures of time and memory that the benchmarks share."""

import time
import tracemalloc

import numpy as np


def time_call(work, *args, repeats=3, clock=time.process_time):
    """The least time of some runs, and the last result."""
    times = []
    for _ in range(repeats):
        start = clock()
        result = work(*args)
        times.append(clock() - start)
    return min(times), result


def measure_seconds(work, *args, **options):
    return time_call(work, *args, **options)[0]


def measure_floor(X, **options):
    """The time of one float32 product of Xᵀ with 1,000 vectors."""
    single, vectors = X.astype(np.float32, copy=False), np.ones((len(X), 1000), np.float32)
    return measure_seconds(np.matmul, single.T, vectors, **options)


def measure_peak_bytes(work, *args):
    tracemalloc.start()
    work(*args)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak
