"""Power against extra effects beyond three strong ones, beside two peers.

python benchmarks/power.py [--replicates 100] [--seed 0] [--figure FILE]
"""

import argparse
from itertools import product

import numpy as np
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from peers import DebiasedCount, count_susie_sets

import howsparse

N_SAMPLES, N_FEATURES, K0, STRONG = 150, 500, 3, 15.0
ENERGIES = 2.0 ** np.arange(3, 11)
DESIGNS = {"independent": None, "autoregressive": 0.9}
EXTRAS = (1, 10, 100)
STYLES = {
    "howsparse": {"color": "#0072B2", "marker": "o", "linewidth": 2},
    "debiased Lasso": {"color": "#D55E00", "marker": "s", "linestyle": "--"},
    "SuSiE": {"color": "#555555", "marker": "^", "linestyle": ":"},
}


def simulate_power(
    design: str, extra: int, replicate_count: int, seed: tuple[int, int]
) -> np.ndarray:
    """The power of each method (rows) at each energy (columns)."""
    rng = np.random.default_rng(seed)
    X = howsparse.simulate(
        N_SAMPLES, N_FEATURES, design=design, correlation=DESIGNS[design], rng=rng
    ).X
    X = (X - X.mean(axis=0)) / (X.std(axis=0) * np.sqrt(N_SAMPLES))
    debiased, columns = DebiasedCount(X), []
    for energy in ENERGIES:
        size = np.sqrt(energy / extra)
        effects = [max(STRONG, size)] * K0 + [size] * extra
        Y = np.array(
            [howsparse.simulate(X=X, effects=effects, rng=rng).y for _ in range(replicate_count)]
        )
        Y -= Y.mean(axis=1, keepdims=True)
        tests = howsparse.sparsity_test_many(X, Y.T, K0, rng=rng).values()
        rejections = [
            (test.pvalue <= 0.05, debiased(y) > K0, count_susie_sets(X, y, K0 + 5) > K0)
            for test, y in zip(tests, Y, strict=True)
        ]
        columns.append(np.mean(rejections, axis=0))
    return np.transpose(columns)


def format_required_signal(power: np.ndarray) -> str:
    """The energy at which the curve first reaches 80%."""
    if power.max() < 0.8:
        return f"over {ENERGIES[-1]:,.0f}"
    stop = int(np.argmax(power >= 0.8)) + 1
    around = slice(max(stop - 2, 0), stop)
    return f"{np.exp(np.interp(0.8, power[around], np.log(ENERGIES[around]))):.0f}"


def plot_power(results: dict[tuple[str, int], np.ndarray], path: str) -> None:
    figure = Figure(figsize=(9, 5.2), layout="constrained")
    grid = figure.subplots(len(DESIGNS), len(EXTRAS), sharex=True, sharey=True)
    for axes, ((design, extra), powers) in zip(grid.flat, results.items(), strict=True):
        for (name, style), power in zip(STYLES.items(), powers, strict=True):
            axes.plot(ENERGIES, power, label=name, markersize=4, **style)
        axes.axhline(0.8, color="0.8", linewidth=0.8, zorder=0)
        axes.set(xscale="log", ylim=(-0.03, 1.03))
        axes.set_title(f"{design}, {extra} extra effect{'s' * (extra > 1)}", fontsize=10)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel("Sum of the squared extra effects, in squared standard errors", fontsize=10)
    figure.supylabel(f'Proportion of replicates that reject "at most {K0}"', fontsize=10)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figure")
    args = parser.parse_args()
    cases = list(product(DESIGNS, EXTRAS))
    powers = Parallel(-1)(
        delayed(simulate_power)(*case, args.replicates, (args.seed, index))
        for index, case in enumerate(cases)
    )
    results = dict(zip(cases, powers, strict=True))
    print(f"| Design | Extra effects | {' | '.join(STYLES)} |\n|---|---|---|---|---|")
    for (design, extra), rows in results.items():
        print(f"| {design} | {extra} | {' | '.join(map(format_required_signal, rows))} |")
    if args.figure:
        plot_power(results, args.figure)


if __name__ == "__main__":
    main()
