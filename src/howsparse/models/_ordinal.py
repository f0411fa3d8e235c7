"""The cumulative logit (proportional odds) family, for ordered classes."""

from collections.abc import Callable

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.data import compute_midranks
from howsparse.models._multinomial import Multinomial
from howsparse.models._outcome_family import (
    Estimate,
    Family,
    Generalisation,
    ScoreResidual,
    floor_weights,
    run_newton,
)
from howsparse.models._outcome_records import NonProportionalOdds

# The general model merges levels into at most this many classes, which bounds its parameters.
_MAX_GENERAL_CLASSES = 5
_MIN_ROWS_PER_PARAMETER = 5  # With fewer, the multinomial fit tends to separate the classes.
_EVIDENCE_LEVEL = 0.05  # Of the likelihood-ratio test. A false alarm costs little power.


class CumulativeLogit(Family):
    """P(y ≤ c) = expit(θ_c − η), with increasing thresholds θ."""

    name = "proportional-odds"
    has_own_intercept = True

    def __init__(self, codes: Indices, prior: Floats, offset: Floats | None = None) -> None:
        self._codes, self._prior = codes, prior
        self._offset = np.zeros(len(codes)) if offset is None else offset - offset.mean()
        self._level_count = int(codes.max()) + 1
        cumulative = np.bincount(codes, prior).cumsum()[:-1] / prior.sum()
        self._null_thresholds = np.log(cumulative / (1 - cumulative))
        # The threshold above each row's level, and the one below it.
        self._upper = (codes[:, None] == np.arange(self._level_count - 1)).astype(float)
        self._lower = (codes[:, None] == np.arange(1, self._level_count)).astype(float)

    def maximise_likelihood(self, terms: Floats, start: Floats | None = None) -> Estimate:
        q, prior = terms.shape[1], self._prior
        upper_rows, lower_rows = np.hstack([-terms, self._upper]), np.hstack([-terms, self._lower])

        def evaluate_loss(flat: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
            thresholds = flat[q:]
            gaps = np.diff(thresholds, prepend=-np.inf, append=np.inf)
            upper, lower = self._compute_margins(thresholds, terms @ flat[:q])

            def differentiate() -> tuple[Floats, Floats]:
                above, below = _compute_expit(-upper), _compute_expit(lower)
                inverse = (np.exp(-gaps) / -np.expm1(-gaps))[self._codes]
                between = self._upper - self._lower
                score = (prior * (above + inverse)) @ upper_rows
                score -= (prior * (below + inverse)) @ lower_rows
                information = (upper_rows.T * (prior * above * (1 - above))) @ upper_rows
                information += (lower_rows.T * (prior * below * (1 - below))) @ lower_rows
                information[q:, q:] += (between.T * (prior * inverse * (1 + inverse))) @ between
                return score, information

            if gaps.min() <= 0:
                return np.inf, differentiate
            # expit(a) − expit(b) = expit(a)·expit(−b)·(1 − exp(b − a)), without cancellation.
            losses = np.logaddexp(0, -upper) + np.logaddexp(0, lower)
            return float(prior @ (losses - np.log(-np.expm1(-gaps))[self._codes])), differentiate

        initial = np.r_[np.zeros(q), self._null_thresholds]
        flat, loss = run_newton(evaluate_loss, initial, prior)
        return Estimate(terms, flat[:q, None], terms @ flat[:q, None], loss, flat[q:])

    def compute_residuals(self, estimate: Estimate) -> list[ScoreResidual]:
        assert estimate.thresholds is not None
        predictor = estimate.predictors[:, 0]
        upper, lower = self._compute_margins(estimate.thresholds, predictor)
        cumulative = _compute_expit(estimate.thresholds[:, None] - predictor - self._offset)
        # The expected information of the logistic distribution, grouped at the thresholds.
        information = (1 - np.sum(np.diff(cumulative, axis=0, prepend=0, append=1) ** 3, 0)) / 3
        information = np.maximum(information, 0)
        scores = _compute_expit(lower) - _compute_expit(-upper)
        return [ScoreResidual(scores, floor_weights(information), predictor, information[:, None])]

    def generalise_fit(self, estimate: Estimate) -> Generalisation | None:
        """Fit a multinomial model, and take its residual of the mid-ranks.

        That residual keeps the power of one ordered contrast, whatever the coefficients are.
        """
        from scipy.special import chdtrc

        codes, family, n = self._codes, self, len(self._codes)
        if self._level_count > _MAX_GENERAL_CLASSES:
            bins = np.floor(compute_midranks(codes.astype(float)) * _MAX_GENERAL_CLASSES)
            codes = np.unique(bins, return_inverse=True)[1]
            family = CumulativeLogit(codes, self._prior, self._offset)
        terms = np.column_stack([np.ones(n), estimate.terms])
        if self._offset.any():
            terms = np.column_stack([terms, self._offset / self._offset.std()])
        df = estimate.terms.shape[1] * (codes.max() - 1)
        if df <= 0 or terms.shape[1] * codes.max() * _MIN_ROWS_PER_PARAMETER > n:
            return None
        restricted = estimate if family is self else family.maximise_likelihood(estimate.terms)
        multinomial = Multinomial(codes, self._prior)
        general = multinomial.maximise_likelihood(terms)
        deviance = 2 * (restricted.loss - general.loss) / self._prior.mean()
        if chdtrc(df, max(deviance, 0)) > _EVIDENCE_LEVEL:
            return None
        contrast = 2 * np.unique(compute_midranks(codes.astype(float))) - 1
        residual = multinomial.compute_contrast_residual(general, contrast)
        return Generalisation([residual], NonProportionalOdds())

    def _compute_margins(self, thresholds: Floats, predictor: Floats) -> tuple[Floats, Floats]:
        """Return θ − η at the thresholds above and below each row's level."""
        padded, eta = np.concatenate([[-np.inf], thresholds, [np.inf]]), predictor + self._offset
        return padded[self._codes + 1] - eta, padded[self._codes] - eta


def _compute_expit(x: Floats) -> Floats:
    return (1 + np.tanh(x / 2)) / 2
