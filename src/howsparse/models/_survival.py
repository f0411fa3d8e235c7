"""Cox's partial likelihood, with Breslow's rule for ties, for right-censored times.

The score residual is the martingale residual. It has mean zero given all features whenever the
censoring is independent of the event time given them, so a feature that only predicts censoring
has no score.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.data import compute_midranks
from howsparse.models._base import solve_least_squares
from howsparse.models._outcome_family import (
    Estimate,
    Family,
    Generalisation,
    ScoreResidual,
    add_ridge,
    floor_weights,
    run_newton,
)
from howsparse.models._outcome_records import NonProportionalHazards
from howsparse.search import compute_ric_penalty, run_forward_selection

# A time-varying coefficient is a polynomial in the rank of the event time, constant on intervals.
_MAX_DEGREE, _MAX_INTERVALS = 3, 12
_MIN_EVENTS_PER_PARAMETER = 5  # With fewer, the partial likelihood tends to have no maximum.
_MIN_LOG_RISK = -300.0  # Relative to the largest. It keeps every risk set's total above zero.


class _RiskSets(NamedTuple):
    """The distinct event times of one interval, on rows that are sorted by descending time."""

    sizes: Indices
    """The number of rows at risk at each time, which are the leading rows. Ascending."""
    event_totals: Floats
    """The weighted number of events at each time."""
    events: Floats
    """For each row at risk in the interval, whether it has an event in it."""


class _IntervalFit(NamedTuple):
    """The partial likelihood of one interval at given linear predictors."""

    loss: float
    risks: Floats
    totals: Floats
    """The weighted sum of ``risks`` over each risk set."""
    hazards: Floats
    """Each row's cumulative hazard over its time at risk in the interval."""


class Cox(Family):
    """The hazard is an unspecified function of time, multiplied by exp(η)."""

    name = "proportional-hazards"
    has_own_intercept = True

    def __init__(
        self, times: Floats, event: Mask, prior: Floats, offset: Floats | None = None
    ) -> None:
        self._order = np.argsort(-times, kind="stable")
        self._negative_times, self._event = -times[self._order], event[self._order]
        self._prior = prior[self._order]
        self._offset = np.zeros(len(times)) if offset is None else offset[self._order]
        self._whole = self._split_time(1)

    def maximise_likelihood(self, terms: Floats, start: Floats | None = None) -> Estimate:
        q = terms.shape[1]
        initial = np.zeros(q) if start is None else start[:, 0]
        coef, loss = self._fit_profiles(terms[self._order], self._whole, np.ones((1, q)), initial)
        return Estimate(terms, coef[:, None], terms @ coef[:, None], loss)

    def compute_residuals(self, estimate: Estimate) -> list[ScoreResidual]:
        predictor = estimate.predictors[:, 0]
        hazards = self._evaluate_interval(self._whole[0], predictor[self._order]).hazards
        return [self._build_residual(hazards, predictor)]

    def generalise_fit(self, estimate: Estimate) -> Generalisation | None:
        """Add time-varying coefficients by forward selection on their score tests.

        The square of the fitted predictor is a candidate too: in an accelerated failure time
        model, the log hazard is a nonlinear function of the predictor at every time.
        """
        q, predictor = estimate.terms.shape[1], estimate.predictors[:, 0]
        event_count = int(self._event.sum())
        max_added = event_count // _MIN_EVENTS_PER_PARAMETER - q
        intervals = self._split_time(min(round(event_count ** (1 / 3)), _MAX_INTERVALS))
        if max_added <= 0 or len(intervals) < 2 or not np.ptp(predictor):
            return None
        index = (predictor - predictor.mean()) / predictor.std()
        terms = np.column_stack([estimate.terms, index, index**2 - 1])[self._order]
        degree = min(_MAX_DEGREE, len(intervals) - 1)
        basis = np.polynomial.legendre.legvander(np.linspace(-1, 1, len(intervals)), degree)

        # Candidate (d, j) multiplies term j by the polynomial of degree d.
        size, sorted_predictor = terms.shape[1] * (degree + 1), predictor[self._order]
        score, information = np.zeros(size), np.zeros((size, size))
        for risk_sets, polynomials in zip(intervals, basis, strict=True):
            fit = self._evaluate_interval(risk_sets, sorted_predictor)
            own_score, own_information = self._compute_derivatives(terms, risk_sets, fit)
            score += np.kron(polynomials, own_score)
            information += np.kron(np.outer(polynomials, polynomials), own_information)
        added = _select_candidates(
            score / self._prior.mean(), information / self._prior.mean(), q, max_added
        )
        if not np.any(added >= terms.shape[1]):
            return None

        degrees, columns = np.divmod(np.r_[np.arange(q), added], terms.shape[1])
        terms, profiles = terms[:, columns], basis[:, degrees]
        initial = np.r_[estimate.coef[:, 0], np.zeros(len(added))]
        coef = self._fit_profiles(terms, intervals, profiles, initial)[0]
        hazards = np.zeros(len(terms))
        for risk_sets, profile in zip(intervals, profiles, strict=True):
            own = self._evaluate_interval(risk_sets, terms @ (coef * profile)).hazards
            hazards[: len(own)] += own
        return Generalisation([self._build_residual(hazards, predictor)], NonProportionalHazards())

    def _split_time(self, count: int) -> list[_RiskSets]:
        """Return up to ``count`` intervals with about equally many events, the latest first."""
        keys, rows = self._negative_times, np.flatnonzero(self._event)
        distinct, codes = np.unique(keys[rows], return_inverse=True)
        sizes = np.searchsorted(keys, distinct, "right")
        totals = np.bincount(codes, self._prior[rows])
        bins = np.floor(np.unique(compute_midranks(keys[rows])) * count)
        edges = np.r_[np.flatnonzero(np.diff(bins, prepend=-1)), len(distinct)]
        intervals = []
        for first, stop in pairwise(edges.tolist()):
            events = self._event & (keys >= distinct[first])
            part = slice(first, stop)
            intervals.append(_RiskSets(sizes[part], totals[part], events[: sizes[stop - 1]] * 1.0))
        return intervals

    def _fit_profiles(
        self, terms: Floats, intervals: list[_RiskSets], profiles: Floats, start: Floats
    ) -> tuple[Floats, float]:
        """Maximise the likelihood in which term j has coefficient coef[j]·profiles[interval, j]."""

        def evaluate_loss(coef: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
            pairs = list(zip(intervals, profiles, strict=True))
            fits = [self._evaluate_interval(sets, terms @ (coef * row)) for sets, row in pairs]

            def differentiate() -> tuple[Floats, Floats]:
                score, information = np.zeros(len(coef)), np.zeros((len(coef), len(coef)))
                for (risk_sets, profile), fit in zip(pairs, fits, strict=True):
                    own_score, own_information = self._compute_derivatives(terms, risk_sets, fit)
                    score += own_score * profile
                    information += own_information * np.outer(profile, profile)
                return score, information

            return sum(fit.loss for fit in fits), differentiate

        return run_newton(evaluate_loss, start, self._prior)

    def _evaluate_interval(self, risk_sets: _RiskSets, predictor: Floats) -> _IntervalFit:
        sizes, event_totals, events = risk_sets
        prior, eta = self._prior[: len(events)], (predictor + self._offset)[: len(events)]
        eta = eta - eta.max()
        risks = np.exp(np.maximum(eta, _MIN_LOG_RISK))
        totals = np.cumsum(prior * risks)[sizes - 1]
        increments = np.bincount(sizes - 1, event_totals / totals)
        loss = event_totals @ np.log(totals) - (prior * events) @ eta
        return _IntervalFit(float(loss), risks, totals, risks * increments[::-1].cumsum()[::-1])

    def _compute_derivatives(
        self, terms: Floats, risk_sets: _RiskSets, fit: _IntervalFit
    ) -> tuple[Floats, Floats]:
        """Return the score and the information of one interval."""
        sizes, event_totals, events = risk_sets
        terms, prior = terms[: len(events)], self._prior[: len(events)]
        sums = np.cumsum(terms * (prior * fit.risks)[:, None], axis=0)[sizes - 1]
        means = sums / fit.totals[:, None]
        information = (terms.T * (prior * fit.hazards)) @ terms - (means.T * event_totals) @ means
        return (prior * (events - fit.hazards)) @ terms, information

    def _build_residual(self, sorted_hazards: Floats, predictor: Floats) -> ScoreResidual:
        scores, hazards = np.zeros((2, len(predictor)))
        hazards[self._order[: len(sorted_hazards)]] = sorted_hazards
        scores[self._order] = self._event
        # The observed information is the cumulative hazard at the row's own time. Weights that
        # correlate with the residual would bias the statistic for many small effects, so its
        # expectation is used, estimated by a quadratic in the rank of the predictor.
        eta = predictor.copy()
        eta[self._order] += self._offset
        powers = np.vander(compute_midranks(eta), 3)
        weights = floor_weights(np.maximum(powers @ solve_least_squares(powers, hazards), 0))
        return ScoreResidual(scores - hazards, weights, predictor, weights[:, None])


def _select_candidates(score: Floats, information: Floats, q: int, max_count: int) -> Indices:
    """Forward selection by score tests, among the parameters after the first q, given those."""
    projection = np.linalg.solve(add_ridge(information[:q, :q]), information[:q, q:])
    efficient = information[q:, q:] - information[q:, :q] @ projection
    is_new = efficient.diagonal() > 1e-6 * information.diagonal().max()
    # A residual sum of squares that equals a huge df makes the gains plain χ² statistics.
    df = 10**9
    gram = np.block([[efficient, score[q:, None]], [score[None, q:], np.full((1, 1), df)]])
    kept = np.r_[np.flatnonzero(is_new), len(is_new)]
    penalty = compute_ric_penalty(len(is_new))
    return q + kept[run_forward_selection(gram[np.ix_(kept, kept)], df, penalty, max_count)]
