"""The fit and the credible sets of a support, for correlations from a reference panel."""

import numpy as np
from scipy.special import ndtr

from howsparse._types import Floats, Indices, Label
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._mixed_model import MixedModel
from howsparse.methods.summary._null_models import NullModel
from howsparse.results import COVERAGE, Landscape, Signal, WitnessFit

_MIN_PROXY_R2 = 0.25
"""The squared partial correlation from which a variant can replace a member."""
_MAX_REFINEMENTS = 4
_RANKED_SCORES, _ENVELOPE_REPLICATES = 50, 79
"""The second of 79 replicates from each end is a 2.5% quantile."""


def describe_support(
    locus: Locus, mixed: MixedModel | None, model: NullModel, rng: np.random.Generator
) -> WitnessFit:
    """Least squares on the support, in ascending order. Only an empty one may lack ``mixed``."""
    order = np.argsort(model.support)
    support, offset = model.support[order], len(locus.covariates)
    coef: Floats = np.empty(0)
    shares, ranked = coef, np.empty((_ENVELOPE_REPLICATES + 1, 0))
    signals: tuple[Signal, ...] = ()
    proxies: tuple[tuple[Label, ...], ...] = ()
    if mixed is not None:
        members = np.r_[locus.covariates, support]
        gram = locus.correlations.read_block(members, members) + 1e-9 * np.eye(len(members))
        values = np.r_[locus.scores[locus.covariates], model.member_scores[order]]
        values /= np.sqrt(locus.max_sample_size)
        coef = np.linalg.solve(gram, values)[offset:]
        shares = _compute_incremental_r2(gram, values, np.argsort(-np.abs(coef)))
        replicates = _simulate_residuals(locus, mixed, members, rng)
        ranked = -np.sort(-np.vstack([model.residuals, replicates]), axis=1)[:, :_RANKED_SCORES]
        signals, proxies = _compute_credible_sets(locus, mixed, support)
    envelope = np.sort(ranked[1:], axis=0)[[1, _ENVELOPE_REPLICATES // 2, -2]]
    return WitnessFit(
        coef=_freeze_array(coef),
        stand_ins=proxies,
        variance_explained=float(shares.sum()),
        fitted=None,
        residuals=None,
        leverage=None,
        scores=_freeze_array(ranked[0]),
        score_envelope=_freeze_array(envelope),
        shares=_freeze_array(shares),
        signals=signals,
    )


def _freeze_array(values: Floats) -> Floats:
    values = values.copy()
    values.flags.writeable = False
    return values


def _compute_incremental_r2(gram: Floats, correlations: Floats, order: Indices) -> Floats:
    """What each member adds to the leading covariates, and to earlier ones in ``order``."""
    offset = len(gram) - len(order)
    index = np.r_[np.arange(offset), offset + order]
    # Rounded correlations can leave the Gram matrix indefinite.
    values, vectors = np.linalg.eigh(gram[np.ix_(index, index)])
    upper = np.linalg.qr((vectors * np.sqrt(values.clip(1e-9))).T, mode="r")
    increments = np.linalg.solve(upper.T, correlations[index])[offset:] ** 2
    return increments[np.argsort(order)] / max(float(increments.sum()), 1.0)


def _simulate_residuals(
    locus: Locus, mixed: MixedModel, members: Indices, rng: np.random.Generator
) -> Floats:
    """Absolute conditional z-scores under the null, kriged from simulated ones of the subset."""
    noise = rng.standard_normal((_ENVELOPE_REPLICATES, len(mixed.subset)))
    explained = mixed.scale * np.einsum("ij,ij->j", mixed.rows, mixed.weighted_rows)
    scores = noise @ np.linalg.cholesky(mixed.scale * mixed.covariance).T @ mixed.weighted_rows
    scores += rng.standard_normal(scores.shape) * np.sqrt((1 - explained).clip(0))
    rows = locus.correlations.read_rows(members)
    residuals = scores - scores[:, members] @ np.linalg.pinv(rows[:, members]) @ rows
    residuals[:, members] = 0
    return np.abs(residuals / residuals.std(axis=0).clip(1e-3))[:, : locus.n_variants]


def _compute_credible_sets(
    locus: Locus, mixed: MixedModel, witness: Indices
) -> tuple[tuple[Signal, ...], tuple[tuple[Label, ...], ...]]:
    """The located signals, strongest first, and the proxies of each member of ``witness``.

    Each variant replaces one member while the others stay. Its weight is the Bayes factor of that
    model, in the likelihood of the mixed model.
    """
    replacements, support = _Replacements(locus, mixed), witness.copy()
    for _ in range(_MAX_REFINEMENTS):
        previous = support.copy()
        for i in range(len(support)):
            z, _, proxies = replacements.fit_variants(support, i)
            support[i] = proxies[np.abs(z[proxies]).argmax()]
        if np.array_equal(support, previous):
            break
    variants = np.arange(locus.n_variants)
    marginal_z = _freeze_array(np.abs(locus.z[variants]))
    df = round(float(np.median(locus.sample_sizes))) - 2
    landscape = Landscape(variants, marginal_z, df, input_labels=locus.names)
    signals, stand_ins = [], []
    for i, member in enumerate(support):
        z, errors, proxies = replacements.fit_variants(support, i)
        errors = errors / np.sqrt(locus.max_sample_size)
        prior_variance = max(z[member] ** 2 - 1, 1)
        log_bayes_factors = (
            z**2 * prior_variance / (1 + prior_variance) - np.log1p(prior_variance)
        ) / 2
        weights = np.exp(log_bayes_factors - log_bayes_factors.max())
        weights /= weights.sum()
        proxies = proxies[np.argsort(-weights[proxies], kind="stable")]
        cumulative = np.cumsum(weights[proxies])
        is_located = cumulative[-1] >= COVERAGE
        last = proxies[
            np.searchsorted(cumulative, COVERAGE * (1 if is_located else cumulative[-1]))
        ]
        # Variants that the panel cannot tell apart enter together.
        chosen = proxies[weights[proxies] >= weights[last] * (1 - 1e-3)]
        labels = tuple(locus.names[j] for j in chosen)
        stand_ins.append(tuple(locus.names[j] for j in chosen if j != witness[i]))
        if is_located:
            to_lead = np.abs(locus.correlations.read_rows(chosen[:1])[0, chosen]).clip(max=1)
            signals.append(
                Signal(
                    features=labels,
                    probabilities=tuple(weights[chosen].tolist()),
                    correlations=tuple(to_lead.tolist()),
                    columns=tuple(chosen.tolist()),
                    z=float(abs(z[chosen[0]])),
                    landscape=landscape,
                    effects=tuple((z * errors)[chosen].tolist()),
                    standard_errors=tuple(errors[chosen].tolist()),
                    conditional_pvalues=tuple((2 * ndtr(-np.abs(z[chosen]))).tolist()),
                    landscape_log_bayes_factors=_freeze_array(log_bayes_factors),
                )
            )
    return tuple(sorted(signals, key=lambda signal: -signal.z)), tuple(stand_ins)


class _Replacements:
    """GLS fits in which one member is replaced by each variant in turn."""

    def __init__(self, locus: Locus, mixed: MixedModel) -> None:
        self._locus, self._mixed = locus, mixed
        self._products = locus.scores[mixed.subset] @ mixed.weighted_rows
        self._norms = np.einsum("ij,ij->j", mixed.rows, mixed.weighted_rows)
        self._gram_rows: dict[int, Floats] = {}

    def fit_variants(self, support: Indices, index: int) -> tuple[Floats, Floats, Indices]:
        """Each variant's z-score and standard error in place of a member, and its proxies."""
        members = np.r_[self._locus.covariates, np.delete(support, index), support[index]]
        for j in set(members.tolist()) - self._gram_rows.keys():
            self._gram_rows[j] = self._mixed.rows[:, j] @ self._mixed.weighted_rows
        gram = np.array([self._gram_rows[j] for j in members.tolist()])
        others, member = members[:-1], members[-1]
        slopes = np.linalg.pinv(gram[:-1, others], hermitian=True) @ gram[:-1]
        norms = self._norms - np.einsum("ij,ij->j", slopes, gram[:-1])
        errors = 1 / np.sqrt(np.maximum(norms, 1e-6 * self._norms + 1e-12))
        z = (self._products - self._products[others] @ slopes) * errors
        z[others] = 0
        partial = (gram[-1] - gram[-1, others] @ slopes) * errors * errors[member]
        is_proxy = partial**2 >= _MIN_PROXY_R2
        is_proxy[member], is_proxy[others] = True, False
        size = self._locus.n_variants
        return z[:size], errors[:size], np.flatnonzero(is_proxy[:size])
