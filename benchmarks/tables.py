"""Level, power and coverage on tables whose mean is an irregular function of a few features.

python benchmarks/tables.py [--replicates 30] [--seed 0] [--data DIRECTORY] [--only TEXT]
python benchmarks/tables.py --loco --data DIRECTORY

The simulated tables are maps in two coordinates. With --data, real tables keep their X, and y is
simulated around a boosted fit of the real y on known features. Power is that against one further
effect of 14 standard errors, in a third as many replicates. --loco compares the bound on real
responses with leave-one-covariate-out tests.
"""

import argparse
import warnings
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd
from scenarios.tables import SUPPORT, VARIANTS, MapTable
from scipy.stats import binom, norm
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import KFold, cross_val_predict

import howsparse

MAX_ROWS, EFFECT_Z = 2000, 14
REAL_TABLES = [
    ("concrete", ("superplasticizer", "fine_aggregate"), "cement"),
    ("cps2012", ("female", "exp1", "ad"), "cg"),
    ("hpc", ("compounds", "input_fields"), "num_pending"),
    ("recid", ("age", "tserved", "priors"), "rules"),
    ("bikeshare", ("hr", "hum", "mnth"), "temp"),
]


def fit_trees(X, y):
    model = HistGradientBoostingRegressor(max_iter=50, max_leaf_nodes=16, early_stopping=False)
    encoded = pd.get_dummies(X).to_numpy(float)
    return model.fit(encoded, y).predict(encoded)


@dataclass(frozen=True)
class PlantedTable:
    path: Path
    support: tuple[str, ...]
    extra: str

    @property
    def label(self):
        return f"{self.path.name.split('.')[0]}: {', '.join(self.support)}"

    @property
    def true_count(self):
        return len(self.support)

    @cached_property
    def truth(self):
        """X, the mean and the further effect, in error standard deviations."""
        table = pd.read_csv(self.path, keep_default_na=False)
        table = table.sample(min(len(table), MAX_ROWS), random_state=0).reset_index(drop=True)
        X, y = table.drop(columns=["y", "event"], errors="ignore"), table["y"]
        y = (y if pd.api.types.is_numeric_dtype(y) else y == y.mode()[0]).to_numpy(float)
        features, extra = X[list(self.support)], X[self.extra].to_numpy(float)
        mean, unique_part = fit_trees(features, y), extra - fit_trees(features, extra)
        return X, mean / (y - mean).std(), EFFECT_Z * extra / np.linalg.norm(unique_part)

    def sample(self, seed, effect=None):
        X, mean, extra = self.truth
        errors = np.random.default_rng(seed).standard_normal(len(X))
        return X, mean + errors + (extra if effect else 0), {}


def measure_table(table, replicate_count, seed):
    """Return the bounds that are too high, the false and all credible sets, and the power."""

    def compute_bound(replicate, effect=None):
        X, y, options = table.sample((seed, replicate, effect is None), effect)
        return howsparse.sparsity_bound(X, y, **options)

    bounds = [compute_bound(replicate) for replicate in range(replicate_count)]
    signals = [set(signal) for bound in bounds for signal in bound.signals]
    effects = np.resize(["linear", "square", "interaction"], replicate_count // 3)
    found = [compute_bound(*pair).lower > table.true_count for pair in enumerate(effects)]
    return (
        sum(bound.lower > table.true_count for bound in bounds),
        sum(signal.isdisjoint(getattr(table, "support", SUPPORT)) for signal in signals),
        len(signals),
        np.mean(found),
    )


def run_loco_tests(X, y):
    """Return the features whose omission raises the cross-validated loss, by Holm's method."""

    def compute_losses(features):
        model = HistGradientBoostingRegressor(early_stopping=False)
        folds = KFold(5, shuffle=True, random_state=0)
        return (y - cross_val_predict(model, features, y, cv=folds)) ** 2

    losses = compute_losses(X)
    increases = pd.DataFrame({name: compute_losses(X.drop(columns=name)) - losses for name in X})
    pvalues = (increases.mean() / increases.sem()).map(norm.sf).sort_values()
    return list(pvalues.index[(pvalues * np.arange(len(pvalues), 0, -1) <= 0.05).cummin()])


def compare_with_loco(directory):
    print("| Table | Leave-one-covariate-out | Bound | Witness |\n|---|---|---|---|")
    for name in ("concrete", "pension"):
        X = pd.read_csv(directory / "tables" / f"{name}.csv.gz")
        y = X.pop("y")
        bound, significant = howsparse.sparsity_bound(X, y), run_loco_tests(X, y)
        loco, witness = ", ".join(significant) or "none", ", ".join(bound.witness)
        print(f"| {name} | {loco} | {bound.lower} | {witness} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--replicates", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--data", type=Path, help="the directory of real data, with tables/ in it")
    parser.add_argument("--only", default="", help="run the tables whose label contains this")
    parser.add_argument("--loco", action="store_true", help="compare on the real responses")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    if args.loco:
        return compare_with_loco(args.data)
    tables = [MapTable(variant) for variant in VARIANTS]
    if args.data:
        tables += [
            PlantedTable(args.data / "tables" / f"{name}.csv.gz", support, extra)
            for name, support, extra in REAL_TABLES
        ]
    print("| Table | Bound too high | False credible sets | Power |\n|---|---|---|---|")
    has_failed = False
    for table in (table for table in tables if args.only in table.label):
        errors, false_sets, sets, power = measure_table(table, args.replicates, args.seed)
        has_failed |= errors > binom.isf(0.001, args.replicates, 0.05)
        figures = f"{errors} of {args.replicates} | {false_sets} of {sets} | {power:.0%}"
        print(f"| {table.label} | {figures} |", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    raise SystemExit(main())
