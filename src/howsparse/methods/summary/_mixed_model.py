"""The mismatch between correlations and z-scores, estimated from the locus itself.

The scores of a subset of the variants are fitted by the mixed model

    scores ~ N(R·β + γ, scale·R + nugget·I),

with sparse effects β and sparse outliers γ. A real effect shows in every correlated variant, and an
outlier in one, so stepwise selection distinguishes them. Errors in R raise `scale` above the
residual variance of y, and `nugget` above zero. Both are estimated by REML.
"""

from dataclasses import dataclass

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Floats, Indices, Mask
from howsparse.methods.summary._locus import Locus
from howsparse.storage import check_memory

MIN_NUGGET = 0.01
"""No score is taken to be more precise than ±0.1."""
NUGGET_RATIO = 0.1
"""An error in r persists between variants that the panel shows as identical. Its variance there is
about this proportion of that between uncorrelated variants."""
DEFAULT_ERROR = 0.07
"""The standard deviation of the error in r, between public panels and a real cohort."""
MIN_CONDITIONAL_VARIANCE = 0.1
"""A variant with r² > 0.9 to a model is a proxy of it. Its residual is mostly error in r."""

_SUBSET_SIZES = (256, 512)
"""The subset has a sixteenth of the variants, within these limits. Its cost is cubic."""
_MAX_LEADS = 64
_REML_ITERATIONS = 4
_OUTLIER_PENALTY = 25.0
"""An outlier is 5 standard deviations from its expected score."""
_MIN_PROXY_R2 = 0.25
"""Real panels give an uncorrelated pair an r of up to 0.3, which is well below this."""
_MIN_PAIRWISE_CHI2 = 16.0
"""One proxy predicts a score less precisely than all do, so this is below `_OUTLIER_PENALTY`."""
_MAX_ROUNDING_ERROR = 0.008
"""Rounding to two decimals gives errors with a standard deviation of 0.003, and to one 0.03."""


@dataclass(frozen=True, eq=False)
class MixedModel:
    """The fitted mixed model."""

    subset: Indices
    """The variants whose scores were fitted."""
    rows: Floats
    """Their correlations with all variants."""
    weighted_rows: Floats
    """``rows`` times the inverse covariance of those scores, with the outliers projected out."""
    covariance: Floats
    support: Indices
    explained: float
    """The χ² of the effects."""
    scale: float
    nugget: float
    scale_df: float
    """The effective degrees of freedom of the estimate of ``scale``."""
    effective_rank: float
    """Of the subset's correlations."""
    expected_scores: Floats
    deviations: Floats
    """Each score's mean and standard deviation, given the effects and the rest of the subset."""
    outliers: Indices


def _select_leads(locus: Locus) -> tuple[Indices, Floats]:
    """Forward selection that allows only for sampling error, and its final conditional scores."""
    residuals, variances = locus.scores.copy(), np.ones(len(locus.z))
    factor, leads = np.empty((0, len(locus.z))), list[int]()
    explained = 0.0
    while True:
        scale = locus.compute_noise_variance(explained) + locus.sampling_error**2 * explained
        scores = residuals / np.sqrt(
            scale * variances.clip(0) + locus.missing_variance + MIN_NUGGET
        )
        gains = np.where(variances > MIN_CONDITIONAL_VARIANCE, scores**2, 0)
        lead = int(gains.argmax())
        if len(leads) == _MAX_LEADS or (leads and gains[lead] < locus.selection_penalty):
            return np.array(leads), scores
        row = locus.correlations.read_rows(np.array([lead]))[0] - factor[:, lead] @ factor
        explained += residuals[lead] ** 2 / variances[lead]
        residuals -= row * residuals[lead] / variances[lead]
        factor = np.vstack([factor, row / np.sqrt(variances[lead])])
        variances -= factor[-1] ** 2
        leads.append(lead)


def _select_subset(locus: Locus) -> Indices:
    """The leads with the variants closest to them, and those with significant scores.

    Selection on noise, in a score or in r, would inflate the variance estimates. So other variants
    enter in a pseudo-random order, which depends on neither their own order nor their coding.
    """
    size = int(np.clip(len(locus.z) // 16, *_SUBSET_SIZES))
    if len(locus.z) <= size:
        return np.arange(len(locus.z))
    leads, conditional_scores = _select_leads(locus)
    leads = np.r_[leads, locus.covariates]
    n_reference = locus.n_reference or locus.max_sample_size
    rows = locus.correlations.read_rows(leads) * np.sqrt(n_reference)
    chi2 = (
        np.vstack([rows, locus.scores / np.sqrt(1 + locus.missing_variance), conditional_scores])
        ** 2
    )
    ranked = np.argsort(-chi2, axis=1, kind="stable")[:, :size]
    is_significant = np.take_along_axis(chi2, ranked, axis=1) > locus.selection_penalty
    others = np.argsort(np.sin(1e4 * np.abs(locus.z)), kind="stable")[:size]
    order = np.r_[leads, ranked.T[is_significant.T], others]
    return np.sort(list(dict.fromkeys(order.tolist()))[:size])


def read_semidefinite_block(locus: Locus, subset: Indices) -> Floats:
    """The correlations of ``subset``, with negative eigenvalues from rounding set to zero."""
    from scipy.linalg.lapack import dpotrf

    corr = locus.correlations.read_block(subset, subset)
    if dpotrf(corr + MIN_NUGGET**2 * np.eye(len(subset)))[1] == 0:
        return corr
    values, vectors = np.linalg.eigh(corr)
    # Independent errors of size e in the entries move an eigenvalue by up to 2e√p.
    if values[0] < -2 * _MAX_ROUNDING_ERROR * np.sqrt(len(subset)):
        raise InputError(
            f"corr is far from positive semidefinite (an eigenvalue is below {values[0]:.2g}), so "
            "no data have these correlations. They were probably rounded, truncated beyond a "
            "distance, or computed on different rows for each pair. Pass all of them, with at "
            "least 4 digits, from complete rows."
        )
    return (vectors * np.maximum(values, 0)) @ vectors.T


def compute_known_variance(locus: Locus, subset: Indices) -> Floats:
    """The variance that missing samples and imputation add to the scores of ``subset``."""
    imputation_error = (1 - np.sqrt(locus.info[subset])) * locus.scores[subset]
    return locus.missing_variance[subset] + imputation_error**2


def fit_mixed_model(locus: Locus) -> MixedModel:
    """Alternate between the selection of effects and outliers, and a Fellner–Schall REML step."""
    subset = _select_subset(locus)
    check_memory(
        24 * len(subset) * len(locus.z),
        f"A locus of {len(locus.z):,} variants",
        "Use shorter regions.",
    )
    corr, scores, size = read_semidefinite_block(locus, subset), locus.scores[subset], len(subset)
    known_variance = compute_known_variance(locus, subset)
    rows = locus.correlations.read_rows(subset)
    is_candidate = _find_outlier_candidates(locus, subset, rows)
    outlier_penalties = np.where(is_candidate[subset], _OUTLIER_PENALTY, np.inf)
    penalties = np.r_[np.full(size, locus.selection_penalty), outlier_penalties]
    explained = float(np.max(scores**2 / (1 + known_variance)))
    scale = float(locus.compute_noise_variance(explained)) + DEFAULT_ERROR**2 * explained
    nugget = MIN_NUGGET + NUGGET_RATIO * DEFAULT_ERROR**2 * explained
    for _ in range(_REML_ITERATIONS):
        precision = _invert_positive_definite(scale * corr + np.diag(nugget + known_variance))
        weighted = np.hstack([precision @ corr, precision])
        terms, coef = _select_terms(corr, weighted, scores, penalties)
        is_effect = terms < size
        explained = float(coef[is_effect] @ corr[np.ix_(*[terms[is_effect]] * 2)] @ coef[is_effect])
        regressors = np.hstack([corr, np.eye(size)])[:, terms]
        projection = _project_out(precision, regressors)
        residuals = projection @ scores
        scale_df, nugget_df = scale * np.vdot(projection, corr), nugget * np.trace(projection)
        # One pseudo-observation at the current value keeps the update defined without residuals.
        scale *= (scale * residuals @ corr @ residuals + 1) / (scale_df + 1)
        nugget *= (nugget * residuals @ residuals + 1) / (nugget_df + 1)
        scale = max(scale, float(locus.compute_noise_variance(explained)))
        nugget = max(nugget, MIN_NUGGET)
    covariance = scale * corr + np.diag(nugget + known_variance)
    precision, outliers = _invert_positive_definite(covariance), terms[~is_effect] - size
    expected = coef[is_effect] @ rows[terms[is_effect]]
    residuals = scores - expected[subset]
    # Kriging from the subset without its outliers. Its other variants are each left out in turn.
    precision = _project_out(precision, regressors[:, ~is_effect])
    weighted_rows = precision @ rows
    expected += scale * residuals @ weighted_rows
    variances = scale * (1 - scale * np.einsum("ij,ij->j", rows, weighted_rows)).clip(0)
    variances += nugget + compute_known_variance(locus, np.arange(len(locus.z)))
    inliers = np.delete(np.arange(size), outliers)
    variances[subset[inliers]] = 1 / precision.diagonal()[inliers]
    expected[subset[inliers]] = (
        scores[inliers] - (precision @ residuals)[inliers] * variances[subset[inliers]]
    )
    is_outlier = is_candidate & ((locus.scores - expected) ** 2 > _OUTLIER_PENALTY * variances)
    is_outlier[subset] = False
    is_outlier[subset[outliers]] = True
    return MixedModel(
        subset=subset,
        rows=rows,
        weighted_rows=weighted_rows,
        covariance=covariance,
        support=subset[terms[is_effect]],
        explained=explained,
        scale=float(scale),
        nugget=float(nugget),
        scale_df=float(scale_df),
        effective_rank=float(max(scale_df, size**2 / np.vdot(corr, corr))),
        expected_scores=expected,
        deviations=np.sqrt(variances),
        outliers=np.flatnonzero(is_outlier),
    )


def _find_outlier_candidates(locus: Locus, subset: Indices, rows: Floats) -> Mask:
    """The variants whose score a single proxy in ``subset`` contradicts.

    The mixed model alone would find false outliers: it adds up many weak correlations, which in a
    small panel are mostly sampling error. A real effect without proxies would be one of them.
    """
    min_r2 = max(_MIN_PROXY_R2, 2 * locus.selection_penalty / (locus.n_reference or np.inf))
    proxies, variants = np.nonzero(
        np.abs(rows) >= np.sqrt(min(min_r2, 1 - MIN_CONDITIONAL_VARIANCE))
    )
    r, proxies = rows[proxies, variants], subset[proxies]
    variances = 1 - r**2 + MIN_NUGGET + locus.missing_variance[variants]
    chi2 = (locus.scores[variants] - r * locus.scores[proxies]) ** 2 / variances
    return np.bincount(variants[chi2 > _MIN_PAIRWISE_CHI2], minlength=len(locus.z)) > 0


def _invert_positive_definite(matrix: Floats) -> Floats:
    from scipy.linalg import inv

    return inv(matrix, assume_a="pos", check_finite=False)


def _project_out(precision: Floats, regressors: Floats) -> Floats:
    weighted = precision @ regressors
    return precision - weighted @ np.linalg.solve(regressors.T @ weighted, weighted.T)


def _select_terms(
    corr: Floats, weighted: Floats, scores: Floats, penalties: Floats
) -> tuple[Indices, Floats]:
    """Stepwise GLS on the columns of [R, I]. ``weighted`` is the precision times that matrix."""
    size = len(corr)
    norms = np.r_[np.einsum("ij,ij->j", corr, weighted[:, :size]), weighted[:, size:].diagonal()]
    products, gram = scores @ weighted, np.empty((0, 2 * size))
    terms = np.empty(0, np.intp)
    while True:
        inverse = np.linalg.inv(gram[:, terms])
        coef = inverse @ products[terms]
        surpluses = coef**2 / inverse.diagonal() - penalties[terms]
        # Each step lowers the penalised deviance by over 1e-6, so the loop ends.
        if len(terms) and surpluses.min() < -1e-6:
            weakest = surpluses.argmin()
            terms, gram = np.delete(terms, weakest), np.delete(gram, weakest, axis=0)
            continue
        variances = norms - np.einsum("ij,ij->j", inverse @ gram, gram)
        gains = (products - coef @ gram) ** 2 / np.maximum(variances, 1e-6 * norms) - penalties
        term = int(gains.argmax())
        if gains[term] < 1e-6:
            return terms, coef
        row = corr[term] @ weighted if term < size else weighted[term - size]
        terms, gram = np.r_[terms, term], np.vstack([gram, row])
