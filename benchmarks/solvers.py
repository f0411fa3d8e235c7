"""Time the estimators beside a warm skglm and abess, and compare their objectives.

    python benchmarks/solvers.py [--only TEXT]

Every fit runs on one thread, on the same standardised columns, without an intercept. A time is the
least CPU time of several fits, after one that is not timed. The peers keep their default
tolerances. An excess is our objective over the peer's, less 1: below zero, ours is better.
"""

import argparse
import itertools
import resource
import time
import warnings

import numpy as np
from abess import LinearRegression as Abess
from skglm import GeneralizedLinearEstimator, MCPRegression
from skglm.datafits import Quadratic
from skglm.experimental import SqrtLasso
from skglm.penalties import SCAD
from skglm.solvers import AndersonCD
from threadpoolctl import threadpool_limits

from howsparse import estimators

SHAPES = [(100, 1_000), (500, 5_000), (2_000, 20_000), (10_000, 500)]
# Correlation of adjacent columns, the penalty as a fraction of the universal one, and the size of
# the subset as a multiple of the number of effects. The extreme setting is for MCP and SCAD alone:
# the square-root Lasso would interpolate, which skglm does not solve.
DIFFICULTIES = {"easy": (0.0, 1.0, 1), "hard": (0.7, 0.45, 3), "extreme": (0.9, 0.15, 0)}
MEMORY_LIMIT = 6 * 2**30


def make_data(n, p, correlation, rng):
    X = rng.standard_normal((p, n))
    for j in range(1, p):
        X[j] = correlation * X[j - 1] + np.sqrt(1 - correlation**2) * X[j]
    X /= np.linalg.norm(X, axis=1, keepdims=True)
    k = min(n // 20, 20)
    effects = rng.uniform(6, 14, k) * rng.choice([-1, 1], k)
    return X.T, effects @ X[rng.choice(p, k, replace=False)] + rng.standard_normal(n), k


def build_sqrt_lasso_pair(n, p, fraction, size):
    penalty = fraction * np.sqrt(2 * np.log(p) / n)
    return (
        estimators.SqrtLasso(penalty, fit_intercept=False),
        SqrtLasso(alpha=penalty, fit_intercept=False),
        lambda residual, t: np.linalg.norm(residual) + penalty * t.sum(),
    )


def build_mcp_pair(n, p, fraction, size):
    level, a = fraction * np.sqrt(2 * np.log(p)), 3.0

    def compute_objective(residual, t):
        t = np.minimum(t, a * level)
        return residual @ residual / 2 + np.sum(level * t - t**2 / (2 * a))

    peer = MCPRegression(alpha=level / np.sqrt(n), gamma=a, fit_intercept=False)
    return estimators.MCPRegression(level, fit_intercept=False), peer, compute_objective


def build_scad_pair(n, p, fraction, size):
    level, a = fraction * np.sqrt(2 * np.log(p)), 3.7

    def compute_objective(residual, t):
        t = np.minimum(t, a * level)
        bent = np.maximum(t - level, 0) ** 2 / (2 * a - 2)
        return residual @ residual / 2 + np.sum(level * t - bent)

    peer = GeneralizedLinearEstimator(
        Quadratic(), SCAD(level / np.sqrt(n), a), AndersonCD(fit_intercept=False)
    )
    return estimators.SCADRegression(level, fit_intercept=False), peer, compute_objective


def build_best_subset_pair(n, p, fraction, size):
    return (
        estimators.BestSubset(size, fit_intercept=False),
        Abess(support_size=[size], fit_intercept=False),
        lambda residual, t: residual @ residual,
    )


PAIRS = {
    "SqrtLasso": build_sqrt_lasso_pair,
    "MCP": build_mcp_pair,
    "SCAD": build_scad_pair,
    "BestSubset": build_best_subset_pair,
}


def measure_min_seconds(model, X, y):
    model.fit(X, y)
    times = []
    while len(times) < 2 or (sum(times) < 0.3 and len(times) < 30):
        start = time.process_time()
        model.fit(X, y)
        times.append(time.process_time() - start)
    return min(times)


def compare_solvers(name, X, y, fraction, size):
    """Our time, the peer's, our excess objective, and the number of columns that we select."""
    ours, peer, compute_objective = PAIRS[name](*X.shape, fraction, size)
    # skglm divides the squared loss by n, so the same problem has columns of norm √n there.
    stretch = np.sqrt(len(y)) if name in ("MCP", "SCAD") else 1.0
    our_time = measure_min_seconds(ours, X, y)
    with warnings.catch_warnings(action="ignore"):
        peer_time = measure_min_seconds(peer, X * stretch, y)
    our_value, peer_value = (
        compute_objective(y - X @ coef, np.abs(coef)) for coef in (ours.coef_, peer.coef_ * stretch)
    )
    return our_time, peer_time, our_value / peer_value - 1, np.count_nonzero(ours.coef_)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", default="", help="run the cases whose label has all these words")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    # A peer that asks for a p × p matrix then fails, and leaves the machine usable.
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_LIMIT, MEMORY_LIMIT))

    print(f"{'case':34}{'selected':>9}{'ours ms':>10}{'peer ms':>10}{'speed-up':>10}{'excess':>10}")
    for (n, p), (difficulty, setting) in itertools.product(SHAPES, DIFFICULTIES.items()):
        correlation, fraction, multiple = setting
        names = PAIRS if multiple else ["MCP", "SCAD"]
        cases = [
            (name, order, f"{name} {n}x{p} {difficulty} {order}")
            for name in names
            for order in "CF"
        ]
        cases = [case for case in cases if set(options.only.split()) <= set(case[2].split())]
        if not cases:
            continue
        X, y, k = make_data(n, p, correlation, np.random.default_rng(options.seed))
        for name, order, label in cases:
            X = np.asarray(X, order=order)
            ours, peer, excess, selected = compare_solvers(name, X, y, fraction, multiple * k)
            print(
                f"{label:34}{selected:9}{1e3 * ours:10.2f}{1e3 * peer:10.2f}"
                f"{peer / ours:10.1f}{excess:10.1e}",
                flush=True,
            )


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
