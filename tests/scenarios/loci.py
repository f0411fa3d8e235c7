"""Summary statistics of simulated association studies."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from scenarios.genotypes import (
    Population,
    compute_t_statistics,
    compute_wald_statistics,
    draw_distinct_causes,
    prune_variants,
    standardise_columns,
)


@dataclass(frozen=True)
class Case:
    """A GWAS of one window. Each cause has an effect of ``strength`` standard errors."""

    label: str
    n: int = 5000
    n_reference: int | None = None
    is_declared: bool = True
    """Whether the analyst passes ``n_reference``."""
    p: int = 150
    strength: float = 12.0
    min_frequency: float = 0.05
    is_pruned: bool = False
    prevalence: float | None = None
    n_components: int = 0
    """The principal components of the window that are projected out of z only."""
    n_ancestries: int = 1
    """The study has equally many samples of each, and the panel has only the first."""
    has_panel_per_ancestry: bool = False
    decimals: int | None = None
    n_flips: int = 0
    partial_rate: float = 0.0
    """The proportion of variants that are typed in only a ``typed_proportion`` of the samples."""
    typed_proportion: float = 0.5
    has_sample_sizes: bool = False
    is_imputed: bool = False
    """Whether the study has dosages, regressed on every third variant."""
    has_untyped_cause: bool = False


class Window:
    """A study's genotypes, with the correlations that the analyst has."""

    def __init__(self, case, rng):
        population = Population(case.p, rng, case.min_frequency)
        populations = [
            population,
            *(population.simulate_drift(rng) for _ in range(case.n_ancestries - 1)),
        ]
        X = np.vstack(
            [each.draw_genotypes(case.n // case.n_ancestries, rng) for each in populations]
        )
        panels = [X]
        if case.n_reference is not None:
            sampled = populations if case.has_panel_per_ancestry else populations[:1]
            panels = [each.draw_genotypes(case.n_reference, rng) for each in sampled]
        kept = np.flatnonzero((np.ptp(X, axis=0) > 0) & (np.ptp(panels[0], axis=0) > 0))
        if case.is_pruned:
            kept = kept[prune_variants(np.corrcoef(panels[0][:, kept].T))]
        self.case, self.X = case, X[:, kept]
        self.corr = np.corrcoef(panels[0][:, kept].T)
        self.covariances = [np.cov(panel[:, kept].T) for panel in panels]
        self.columns = self.tested = standardise_columns(self.X)
        self.info = np.ones(len(kept))
        indicators = np.repeat(np.eye(case.n_ancestries), case.n // case.n_ancestries, axis=0)
        self.covariates = np.linalg.qr(indicators[:, 1:] - 1 / case.n_ancestries)[0]
        if case.n_components:
            self.covariates = np.linalg.svd(self.columns, False)[0][:, : case.n_components]
        if self.covariates.size:
            self.tested = standardise_columns(self.project_out_covariates(self.columns))
        if case.is_imputed:
            typed = self.columns[:, ::3]
            dosages = typed @ np.linalg.lstsq(typed, self.columns, rcond=1e-6)[0]
            self.tested, self.info = standardise_columns(dosages), np.sum(dosages**2, axis=0)

    def project_out_covariates(self, values):
        return values - self.covariates @ (self.covariates.T @ values)

    def draw_summaries(self, n_causes, rng):
        """The causes, and the arguments of `sparsity_bound_from_summary`."""
        case, corr = self.case, self.corr
        eligible = np.flatnonzero(self.info > 0.7)
        causes = eligible[draw_distinct_causes(corr[np.ix_(eligible, eligible)], n_causes, rng)]
        mean = self.columns[:, causes] @ rng.choice([-case.strength, case.strength], n_causes)
        n_samples = np.full(len(corr), case.n - self.covariates.shape[1])
        if case.prevalence is None:
            y = self.project_out_covariates(mean + rng.standard_normal(case.n))
            z = compute_t_statistics(self.tested, y, self.covariates.shape[1])
            if case.partial_rate:
                is_partial = rng.random(len(z)) < case.partial_rate
                size = round(case.n * case.typed_proportion)
                z[is_partial] = compute_t_statistics(
                    standardise_columns(self.X[:size, is_partial]), y[:size]
                )
                n_samples[is_partial] = size
        else:
            offset = np.log(case.prevalence / (1 - case.prevalence))
            z = compute_wald_statistics(self.X, rng.random(case.n) < expit(offset + mean))
        # A flip matters in proportion to z, so it is drawn from the larger half.
        z[rng.choice(np.argsort(-np.abs(z))[: len(z) // 2], case.n_flips, replace=False)] *= -1
        if case.decimals is not None:
            corr, z = corr.round(case.decimals), z.round(2)
        typed = np.setdiff1d(eligible, causes[: int(case.has_untyped_cause)])
        arguments = {
            "corr": corr[np.ix_(typed, typed)],
            "z": z[typed],
            "n_samples": n_samples[typed] if case.has_sample_sizes else int(n_samples.max()),
            "n_reference": case.n_reference if case.is_declared else None,
            "info": self.info[typed] if case.is_imputed else None,
            "feature_names": typed.tolist(),
        }
        if case.has_panel_per_ancestry:
            arguments["corr"] = [each[np.ix_(typed, typed)] for each in self.covariances]
            arguments["n_reference"] = [case.n_reference] * case.n_ancestries
        return causes, arguments
