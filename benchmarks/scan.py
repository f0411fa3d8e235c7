"""Level, power and false discovery rate of ``among`` and of scans, as one Markdown table.

python benchmarks/scan.py [--data DIR] [--only among|tails|mice|traits] [--scale 1] [--seed 0]

DIR holds mice_bmi.npz: the heterogeneous stock mice of the R package BGLR, with the arrays X,
chromosome, sex_male, y_body_weight and y_hdl. Without it, the rows on mice are skipped.
"""

import argparse
from dataclasses import replace
from itertools import product
from pathlib import Path

import numpy as np
from scenarios.regions import AMONG_SCENARIOS, draw_families, scale_effect
from scipy.optimize import minimize_scalar
from scipy.special import expit
from scipy.stats import chi2, zscore

import howsparse
from howsparse.analyses.among import RelationshipMatrix
from howsparse.data import read_response
from howsparse.methods.score_tests import ScoreTest

LEVEL, TAIL_LEVEL, CLUMP_R2 = 0.05, 1e-4, 0.1


def format_rate(events):
    return f"{np.mean(events):.1%} ({np.sum(events):,} of {np.size(events):,})"


def measure_among(arguments):
    rejections, detections = [], []
    for index, draw in enumerate(AMONG_SCENARIOS.values()):
        rng = np.random.default_rng([arguments.seed, index])
        for is_alternative, count, results in [(False, 40, rejections), (True, 8, detections)]:
            cases = (draw(rng, is_alternative) for _ in range(round(count * arguments.scale)))
            tests = (howsparse.sparsity_test(X, y, k, among=among) for X, y, k, among in cases)
            results.append([test.pvalue <= LEVEL for test in tests])
    case = f"`among`, {len(AMONG_SCENARIOS)} kinds of effects beside the set"
    worst, least = np.mean(rejections, axis=1).max(), np.mean(detections, axis=1).min()
    yield case, "False rejections at 5%", f"{format_rate(rejections)}; worst kind {worst:.1%}"
    yield case, "Power", f"{format_rate(detections)}; worst kind {least:.1%}"


def measure_tails(arguments):
    """How often the p-values of single null variants reach the tail, relative to its level."""
    rng, n = np.random.default_rng(arguments.seed), 1000
    is_noisy = np.arange(n) < n // 5
    # Half of the variants are carried only in the subpopulation whose errors may be larger.
    frequencies = np.geomspace(0.005, 0.4, 2000) * (is_noisy[:, None] | (np.arange(2000) % 2 > 0))
    X = rng.binomial(2, frequencies).astype(np.int8)
    draw_errors = {
        "normal": lambda: rng.standard_normal(n),
        "t(3)": lambda: rng.standard_t(3, n),
        "exponential": lambda: rng.exponential(size=n),
    }
    cases = {
        f"{name} errors{', heteroskedastic' * (ratio > 1)}": (
            lambda draw=draw, ratio=ratio: draw() * np.where(is_noisy, ratio, 1)
        )
        for (name, draw), ratio in product(draw_errors.items(), (1, 2))
    }
    cases["2% cases, 10% in the subpopulation"] = lambda: rng.random(n) < 0.02 + 0.08 * is_noisy
    response = read_response(X, rng.standard_normal(n), covariates=is_noisy)
    for name, draw in cases.items():
        yield f"Single null variants, {name}", *count_tail_events(response, draw, None, arguments)

    X = draw_families(rng, 60, 10, 40, 30)[0]
    carriers = X[:, :1000] * (rng.random((60, 1000)) < 0.1).repeat(10, axis=0)

    def draw_familial_cases():
        liability = zscore(X[:, 600:] @ rng.standard_normal(600))
        return rng.random(600) < expit(liability - 3)

    sample = read_response(X[:, 600:], rng.standard_normal(600)).sample
    matrix = RelationshipMatrix(sample, sample.build_ungrouped_design())
    effect = matrix.decompose_gram(matrix.gram, sample).effect
    response = read_response(np.c_[X[:, :600], carriers[:, :600]], rng.standard_normal(600))
    yield (
        "Single null variants, common and familial, 7% cases in 60 families",
        *count_tail_events(response, draw_familial_cases, effect, arguments),
    )


def count_tail_events(response, draw_response, effect, arguments):
    count, replicate_count = 0, round(150 * arguments.scale)
    for _ in range(replicate_count):
        problem = replace(response, raw_y=draw_response().astype(float)).build_problem()
        if effect is not None:
            data = np.linalg.qr(np.c_[problem.design.basis, problem.y])[0]
            problem = problem.transform_rows(effect.fit(data))
        z = problem.design.correlate(problem.y / np.linalg.norm(problem.y)) * np.sqrt(problem.df)
        if len(large := np.flatnonzero(np.abs(z) > 3.3)):
            count += np.sum(ScoreTest(problem).test_columns(large).pvalues <= TAIL_LEVEL)
    expected = TAIL_LEVEL * replicate_count * len(z)
    return "p-values below 1e-4", f"{count} where {expected:.0f} are expected"


def measure_mice(arguments):
    """Three causes of 7 standard errors, and small effects on five other chromosomes."""
    data = np.load(arguments.data / "mice_bmi.npz")
    X, chromosomes = data["X"][::3, ::2], data["chromosome"].astype(str)[::2]
    null_pvalues, adjacent_pvalues, false_proportions, discovered, overcounted = [], [], [], [], []
    for replicate in range(round(8 * arguments.scale)):
        rng = np.random.default_rng([arguments.seed, replicate])
        names = rng.permutation(np.unique(chromosomes))
        causes = [rng.choice(np.flatnonzero(chromosomes == name)) for name in names[:3]]
        is_polygenic = np.isin(chromosomes, names[3:8])
        polygenic = zscore(X[:, is_polygenic] @ rng.standard_normal(is_polygenic.sum()))
        y = sum(scale_effect(X[:, j], 7) for j in causes)
        y += (polygenic + np.sqrt(3) * rng.standard_normal(len(X))) / 2
        scan = howsparse.sparsity_scan(X, y, 25, chromosomes=chromosomes)
        is_false = []
        for region in scan:
            is_discovery = region.adjusted_pvalue <= LEVEL
            has_cause = any(region.start <= cause <= region.end for cause in causes)
            is_null = not has_cause and region.chromosome not in names[3:8]
            is_false += [is_null] * is_discovery
            if has_cause:
                discovered.append(is_discovery)
                overcounted.append(region.lower > 1)
            elif is_null:
                is_adjacent = region.chromosome in names[:3]
                (adjacent_pvalues if is_adjacent else null_pvalues).append(region.pvalue)
        false_proportions.append(sum(is_false) / max(len(is_false), 1))
    case = f"{len(X)} related mice, windows of 25 markers"
    for where, pvalues in [("without effects", null_pvalues), ("with a cause", adjacent_pvalues)]:
        rates = (f"{format_rate(np.less_equal(pvalues, x))} at {x:.0%}" for x in (LEVEL, 0.01))
        yield case, f"Null regions rejected on chromosomes {where}", "; ".join(rates)
    standard_error = np.std(false_proportions, ddof=1) / np.sqrt(len(false_proportions))
    rate = f"{np.mean(false_proportions):.1%} ± {standard_error:.1%}"
    yield case, "False discovery rate at 5%", f"{rate} in {len(false_proportions)} scans"
    yield case, "Causes in a discovered locus", format_rate(discovered)
    yield case, "Their bound is too high", format_rate(overcounted)


def compute_loco_pvalues(X, y, covariates, chromosomes):
    """A leave-one-chromosome-out mixed model with REML variances, independent of the package."""
    Z, pvalues = zscore(X.astype(np.float32)), np.empty(X.shape[1])
    kinship = Z @ Z.T
    for is_own in (chromosomes == name for name in set(chromosomes)):
        values, vectors = np.linalg.eigh(
            (kinship - Z[:, is_own] @ Z[:, is_own].T) / (~is_own).sum()
        )
        fixed, response = vectors.T @ covariates, vectors.T @ y

        def fit_model(log_ratio, values=values, fixed=fixed, response=response):
            scales = 1 / np.sqrt(1 + np.exp(log_ratio) * values.clip(0))
            basis, triangle = np.linalg.qr(fixed * scales[:, None])
            residual = scales * response - basis @ (basis.T @ (scales * response))
            deviance = (len(y) - len(triangle)) * np.log(residual @ residual)
            deviance += 2 * (np.log(np.abs(triangle.diagonal())).sum() - np.log(scales).sum())
            return deviance, scales, basis, residual

        best = minimize_scalar(lambda x: fit_model(x)[0], bounds=(-7, 5)).x
        _, scales, basis, residual = fit_model(best)
        columns = scales[:, None] * (vectors.T @ Z[:, is_own])
        columns -= basis @ (basis.T @ columns)
        r2 = (residual @ columns) ** 2 / np.square(columns).sum(axis=0) / (residual @ residual)
        pvalues[is_own] = chi2.sf(-(len(y) - 3) * np.log1p(-r2), 1)
    return pvalues


def clump_variants(X, pvalues, chromosomes, threshold):
    """The significant variants that no stronger lead on their chromosome correlates with."""
    leads = []
    for j in np.argsort(pvalues)[: np.sum(pvalues <= threshold)]:
        linked = (k for k in leads if chromosomes[k] == chromosomes[j])
        if all(np.corrcoef(X[:, j], X[:, k])[0, 1] ** 2 < CLUMP_R2 for k in linked):
            leads.append(j)
    return np.array(leads)


def measure_traits(arguments):
    data = np.load(arguments.data / "mice_bmi.npz")
    chromosomes = data["chromosome"].astype(str)
    for name, key in [("body weight", "y_body_weight"), ("HDL", "y_hdl")]:
        rows = np.isfinite(data[key])
        X, y, sex = data["X"][rows], data[key][rows], data["sex_male"][rows]
        scan = howsparse.sparsity_scan(X, y, 50, chromosomes=chromosomes, covariates=sex)
        pvalues = compute_loco_pvalues(X, y, np.c_[np.ones(len(y)), sex], chromosomes)
        results = []
        for label, threshold in [("5e-8", 5e-8), ("Bonferroni's threshold", LEVEL / len(pvalues))]:
            leads = clump_variants(X, pvalues, chromosomes, threshold)
            count = sum(any(r.start <= j <= r.end for r in scan.discoveries) for j in leads)
            results.append(f"{count} of {len(leads)} at {label}")
        results.append(f"{len(scan.discoveries)} discoveries in all")
        measure = "Loci of a leave-one-chromosome-out mixed model that are discovered"
        yield f"{len(y):,} mice, {name}, windows of 50 markers", measure, "; ".join(results)


if __name__ == "__main__":
    sections = {"among": measure_among, "tails": measure_tails}
    on_mice = {"mice": measure_mice, "traits": measure_traits}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--only", choices=[*sections, *on_mice])
    parser.add_argument("--scale", type=float, default=1, help="a factor for all replicate counts")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    print("| Case | Measure | Result |\n|---|---|---|")
    for name, measure in (sections | (on_mice if arguments.data else {})).items():
        for row in measure(arguments) if arguments.only in (None, name) else ():
            print(f"| {' | '.join(row)} |", flush=True)
