"""The paper's Tables 1 and 2, by experiment.

    python benchmarks/paper_tables.py docs/images/paper-tables.png

The truth has k0 + Δ equal effects, which is the hardest case. For each data set, bisection finds
the least signal d² (the sum of squares of Δ of them) at which the setting's aggregate test
rejects. The median over data sets is the signal for 50% power. Each table gives the lesser of a
rate that grows with Δ and one that does not, both up to a constant. The first is scaled to the two
smallest Δ, and the second to the two largest.
"""

import argparse

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

import howsparse

OPTIONS = {"independent": {"method": "independent", "sigma": 1.0}, "general": {"method": "general"}}
# A count above √p that half of the rows can fit needs far more rows than features, at these sizes.
SCENARIOS = [
    ("k₀ < √p", (800, 2400, 1), [1, 2, 4, 16, 100, 1000]),
    ("k₀ > √p", (1600, 256, 32), [1, 3, 10, 30, 100, 220]),
]
BRACKET, STEPS = (16.0, 4096.0), 5


def find_required_signal(setting, shape, n_extra, seed):
    """n·d², to within a factor of about 1.09."""
    n, p, k0 = shape
    data = howsparse.simulate(n, p, effects=[1] * (k0 + n_extra), rng=seed)
    signal = data.X @ data.coef
    low, high = BRACKET
    for _ in range(STEPS):
        middle = (low * high) ** 0.5
        y = data.y + signal * ((middle / n_extra) ** 0.5 - 1)
        rejected = howsparse.sparsity_test(data.X, y, k0, **OPTIONS[setting]).pvalue <= 0.05
        low, high = (low, middle) if rejected else (middle, high)
    return (low * high) ** 0.5


def plot_panel(axes, setting, scenario, draws):
    label, (n, p, k0), extras = scenario
    found = [
        [find_required_signal(setting, scenario[1], m, seed) for seed in range(draws)]
        for m in extras
    ]
    low, median, high = np.percentile(found, [25, 50, 75], axis=1)
    print(setting, label, dict(zip(extras, median.round().tolist(), strict=True)), flush=True)

    first, last = (howsparse.separation_rate(n, p, k0, m, setting=setting) for m in (1, None))
    slope = np.prod(median[:2] / extras[:2]) ** 0.5
    ceiling = np.prod(median[-2:]) ** 0.5
    elbow = ceiling / slope
    for rate, value, x, y, style in (
        (first, slope, [1, elbow], [slope, ceiling], "-"),
        (last, ceiling, [elbow, extras[-1]], [ceiling, ceiling], "--"),
    ):
        name = f"{value / (n * rate.upper):.1f} × ({rate.formula})"
        axes.plot(x, y, style, color="#D55E00", label=name)
    axes.errorbar(
        extras, median, [median - low, high - median], fmt="o", color="#0072B2", label="measured"
    )
    table = 1 + list(OPTIONS).index(setting)
    axes.set(xscale="log", yscale="log", ylim=(10, 2000))
    axes.set_title(f"Table {table}, {setting}, {label}\nn = {n:,}, p = {p:,}, k₀ = {k0}", size=10)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set(major_formatter="{x:,.0f}", minor_formatter=NullFormatter())
    axes.legend(loc="lower right", frameon=False, fontsize=8)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture")
    parser.add_argument("--replicates", type=int, default=7)
    arguments = parser.parse_args()
    figure = Figure(figsize=(8, 6.4), layout="constrained")
    panels = figure.subplots(2, 2, sharex="col", sharey=True)
    for setting, pair in zip(OPTIONS, panels, strict=True):
        for scenario, axes in zip(SCENARIOS, pair, strict=True):
            plot_panel(axes, setting, scenario, arguments.replicates)
    figure.supxlabel("Extra effects, Δ")
    figure.supylabel("Signal for 50% power, n·d²/σ²")
    figure.savefig(arguments.picture, dpi=100)
