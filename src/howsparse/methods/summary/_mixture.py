"""The weights of several reference panels, fitted to the z-scores by maximum likelihood."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from howsparse._types import Floats, Label
from howsparse.methods.summary._correlations import (
    Correlations,
    DenseCorrelations,
    MixtureCorrelations,
)
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._mixed_model import (
    MIN_NUGGET,
    MixedModel,
    compute_known_variance,
    fit_mixed_model,
    read_semidefinite_block,
)

_ROUNDS = 2
"""The effects and outliers are selected at equal weights, and again at the first estimate."""
_TOLERANCE = 1e-5
"""The deviance is of the order of 100, and changes of 0.001 in it are immaterial."""
_MAX_LOGIT = 7.0
"""Weights stay above about 1e-6, so a variant that varies in one panel keeps its correlations."""


@dataclass(frozen=True, eq=False)
class Panels:
    """Reference panels of the same variants."""

    labels: Sequence[Label]
    correlations: Sequence[Correlations]
    deviations: Floats
    """Shape (n_panels, p): each variant's standard deviation in each panel, up to a factor."""
    sizes: Floats

    def mix_correlations(self, locus: Locus, weights: Floats) -> Locus:
        """The locus with the correlations and the effective size of the weighted panels."""
        return replace(
            locus,
            correlations=MixtureCorrelations(self.correlations, self.deviations, weights),
            n_reference=float(1 / np.sum(weights**2 / self.sizes)),
            panel_weights=tuple(zip(self.labels, weights.tolist(), strict=True)),
        )


def fit_panel_weights(locus: Locus, panels: Panels) -> Locus:
    """The locus with the mixture of ``panels`` under which its z-scores are most likely."""
    locus = panels.mix_correlations(locus, np.full(len(panels.labels), 1 / len(panels.labels)))
    for _ in range(_ROUNDS):
        locus = panels.mix_correlations(
            locus, _maximise_likelihood(locus, panels, fit_mixed_model(locus))
        )
    return locus


def _maximise_likelihood(locus: Locus, panels: Panels, model: MixedModel) -> Floats:
    """Over the weights, the scale and the nugget, with the effects profiled out."""
    from scipy.linalg import cholesky, solve_triangular
    from scipy.optimize import minimize
    from scipy.special import softmax

    subset = np.setdiff1d(model.subset, np.setdiff1d(model.outliers, model.support))
    blocks = [
        DenseCorrelations(read_semidefinite_block(replace(locus, correlations=panel), subset))
        for panel in panels.correlations
    ]
    index, support = np.arange(len(subset)), np.searchsorted(subset, model.support)
    known_variance = compute_known_variance(locus, subset)

    def compute_deviance(parameters: Floats) -> float:
        mixture = MixtureCorrelations(blocks, panels.deviations[:, subset], softmax(parameters[2:]))
        corr, (scale, nugget) = mixture.read_rows(index), np.exp(parameters[:2])
        factor = cholesky(scale * corr + np.diag(nugget + known_variance), lower=True)
        whitened = solve_triangular(
            factor, np.c_[corr[:, support], locus.scores[subset]], lower=True
        )
        X, y = whitened[:, :-1], whitened[:, -1]
        residuals = y - X @ np.linalg.lstsq(X, y)[0]
        return float(residuals @ residuals + 2 * np.log(factor.diagonal()).sum())

    weights = np.array([weight for _, weight in locus.panel_weights])
    start = np.log(np.r_[model.scale, model.nugget, weights / weights.max()])
    lower = np.log([float(locus.compute_noise_variance(model.explained)), MIN_NUGGET])
    bounds = [*zip(lower, start[:2] + 2, strict=True), *[(-_MAX_LOGIT, _MAX_LOGIT)] * len(weights)]
    fit = minimize(compute_deviance, start, method="L-BFGS-B", bounds=bounds, tol=_TOLERANCE)
    return softmax(fit.x[2:])
