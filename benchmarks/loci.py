"""The level and power of bounds from summary statistics, on simulated and real genotypes.

python benchmarks/loci.py [--replicates 96] [--seed 0] [--only TEXT] [--data DIR]
"""

import argparse
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scenarios.loci import Case, Window
from scipy.stats import binom

import howsparse

MAX_CAUSES = 3
PANEL = Case("panel of 500", n=4000, n_reference=500, p=100)
SAME_ROWS = replace(PANEL, label="same rows", n_reference=None)
META_ANALYSIS = replace(PANEL, n=12_000, n_reference=5000, strength=20, partial_rate=0.2)
CASES = [
    SAME_ROWS,
    replace(SAME_ROWS, label="same rows, logistic", prevalence=0.3, strength=20),
    replace(SAME_ROWS, label="same rows, corr to 2 decimals", decimals=2),
    PANEL,
    replace(PANEL, label="panel of 500, pruned", is_pruned=True),
    replace(PANEL, label="panel of 500, 600 variants", p=600),
    replace(PANEL, label="panel of 500, frequencies from 1%", min_frequency=0.01),
    replace(PANEL, label="panel of 500, z = 50", n=20_000, strength=50),
    replace(PANEL, label="panel of 100", n_reference=100),
    replace(PANEL, label="panel from one of 4 ancestries", n_ancestries=4),
    replace(
        PANEL, label="a panel for each of 2 ancestries", n_ancestries=2, has_panel_per_ancestry=True
    ),
    replace(PANEL, label="imputed, with info", is_imputed=True),
    replace(
        META_ANALYSIS, label="a fifth of variants in half of the samples", has_sample_sizes=True
    ),
    replace(META_ANALYSIS, label="the same, not declared"),
    replace(META_ANALYSIS, label="the same, not declared, pruned", is_pruned=True),
    replace(
        META_ANALYSIS, label="the same in 30% of the samples, not declared", typed_proportion=0.3
    ),
    replace(PANEL, label="one flipped sign", n_flips=1),
    replace(PANEL, label="10 flipped signs", n_flips=10),
    replace(PANEL, label="undeclared panel of 500, pruned", is_declared=False, is_pruned=True),
    replace(SAME_ROWS, label="z adjusted for 4 ancestries, corr not", n_ancestries=4),
    replace(SAME_ROWS, label="z adjusted for 3 PCs of the window, corr not", n_components=3),
    replace(SAME_ROWS, label="untyped cause, same rows", has_untyped_cause=True),
    replace(PANEL, label="untyped cause, panel of 500", has_untyped_cause=True),
]
REAL_PANELS = {"1000 Genomes": "ld_1000g.npz", "ADSP": "ld_adsp.npz"}
"""Each file has the LD of one locus in GTEx, as ``study``, and in the panel."""
REAL_EFFECTS = np.array([20, 15, 12])
WINDOW_REPLICATES = 12


def generate_simulated(case, rng):
    """Causes and the arguments of a bound, without end. The genotypes change periodically."""
    while True:
        window = Window(case, rng)
        for replicate in range(WINDOW_REPLICATES):
            yield window.draw_summaries(1 + replicate % MAX_CAUSES, rng)


def generate_real(path, rng):
    """The same for z-scores that follow a real cohort's LD, with another cohort as the panel."""
    data = dict(np.load(path))
    corr = data["study"]
    values, vectors = np.linalg.eigh(corr)
    while True:
        for count in range(1, MAX_CAUSES + 1):
            causes = rng.choice(len(corr), count, replace=False)
            while np.linalg.eigvalsh(corr[np.ix_(causes, causes)])[0] < 0.5:
                causes = rng.choice(len(corr), count, replace=False)
            noise = vectors @ (np.sqrt(values.clip(0)) * rng.standard_normal(len(corr)))
            z = corr[:, causes] @ (REAL_EFFECTS[:count] * rng.choice([-1, 1], count)) + noise
            sizes = {"n_samples": 100_000, "n_reference": int(data["n_reference"])}
            yield causes, {"corr": data["panel"], "z": z, **sizes}


def measure_case(replicates, count):
    """The error of each bound that was given, and whether each credible set holds a cause."""
    errors, covered = [], []
    for _, (causes, arguments) in zip(range(count), replicates, strict=False):
        try:
            bound = howsparse.sparsity_bound_from_summary(**arguments)
        except howsparse.InputError:
            continue
        errors.append(bound.lower - len(causes))
        covered += [not set(causes).isdisjoint(signal) for signal in bound.signals]
    return np.array(errors), np.array(covered)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=96)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the cases whose label contains this")
    parser.add_argument("--data", type=Path, help="a directory with the real LD matrices")
    args = parser.parse_args()
    generators = {case.label: partial(generate_simulated, case) for case in CASES}
    for name, file in REAL_PANELS.items() if args.data else ():
        generators[f"real LD of GTEx, {name} panel"] = partial(generate_real, args.data / file)
    exempt, failure_count = {case.label for case in CASES if case.has_untyped_cause}, 0
    print("| Case | Bounds given | Too high | Exact | Credible sets with a cause |")
    print("|---|---|---|---|---|")
    for index, (label, generate) in enumerate(generators.items()):
        if args.only not in label:
            continue
        rng = np.random.default_rng([args.seed, index])
        errors, covered = measure_case(generate(rng), args.replicates)
        is_too_high = np.sum(errors > 0) > binom.isf(0.001, len(errors), 0.05)
        failure_count += is_too_high and label not in exempt
        rates = (
            f"{each.mean():.0%}" if len(each) else "" for each in (errors > 0, errors == 0, covered)
        )
        print(f"| {label} | {len(errors)} | {' | '.join(rates)} |", flush=True)
    print(f"\n{failure_count} cases with typed causes fail a binomial test of 5% at 0.001.")
    return int(failure_count > 0)


if __name__ == "__main__":
    raise SystemExit(main())
