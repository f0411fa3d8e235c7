"""CPU time of a bound by each of the paper's tests, and of the bound on z-scores.

    OPENBLAS_NUM_THREADS=1 python benchmarks/paper_speed.py

A floor is the time of one float32 product of X' with 1,000 vectors. The data hold 20 effects of
20 standard errors, and each time is the least of two runs.
"""

from functools import partial

import numpy as np
from paper_level_power import METHODS, print_row
from timing import measure_floor, time_call

import howsparse

SHAPES = [(500, 5000), (2000, 20000), (20000, 2000)]


def time_methods(n, p):
    data = howsparse.simulate(n, p, effects=[20] * 20)
    floor = measure_floor(data.X, repeats=2)
    cells = [f"{floor:.2f} s"]
    for options in METHODS.values():
        try:
            work = partial(howsparse.sparsity_bound, **options)
            seconds, bound = time_call(work, data.X, data.y, repeats=2)
            cells.append(f"{seconds / floor:.1f} ({bound.lower})")
        except howsparse.InfeasibleError:
            cells.append("infeasible")
    return cells


if __name__ == "__main__":
    print_row("Floors (bound)", *(f"{n:,} × {p:,}" for n, p in SHAPES))
    for cells in zip(
        ["one floor", *METHODS], *(time_methods(*shape) for shape in SHAPES), strict=True
    ):
        print_row(*cells)
    for count, mean in ((10**5, 2.5), (5 * 10**6, 6)):
        z = np.random.default_rng(0).standard_normal(10**7)
        z[:count] += mean
        seconds, bound = time_call(howsparse.sparsity_bound_from_zscores, z, repeats=2)
        print(f"10,000,000 z-scores, {count:,} of {mean}: {bound.lower:,} in {seconds:.1f} s")
