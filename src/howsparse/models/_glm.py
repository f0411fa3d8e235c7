"""The logistic, Poisson and negative binomial families, for binary and count responses."""

from abc import abstractmethod

import numpy as np

from howsparse._types import Floats
from howsparse.design import Design
from howsparse.models._base import solve_least_squares
from howsparse.models._outcome_family import (
    MAX_HALVINGS,
    MAX_ITERATIONS,
    Estimate,
    Family,
    ScoreResidual,
)

_MIN_WEIGHT = 1e-8  # Keeps the working response finite where a row is fitted perfectly.
_TOLERANCE = 1e-5  # A gain in log-likelihood that moves no score by 1% of its standard error.
_DISPERSION_RANGE = (1e-5, 100.0)  # From practically Poisson to almost all zeros.
_MAX_LOG_MEAN = 100.0  # Keeps an overshooting step finite, so that it can be halved.


class GeneralisedLinear(Family):
    """A GLM, fitted by iteratively reweighted least squares, which can absorb fixed effects."""

    def __init__(self, design: Design, y: Floats, offset: Floats | None = None) -> None:
        self._y, self._offset = y, 0.0 if offset is None else offset
        self._prior, self._fixed_effects = design.row_scale**2, design.fixed_effects

    @abstractmethod
    def _compute_loss(self, eta: Floats, dispersion: float) -> float:
        """Return the negative log-likelihood, up to a term that is free of the parameters."""

    @abstractmethod
    def _compute_scores(self, eta: Floats, dispersion: float) -> tuple[Floats, Floats]:
        """Return each row's score and Fisher information."""

    @abstractmethod
    def _compute_initial_eta(self) -> Floats:
        """Return the link of a shrunken y."""

    def maximise_likelihood(self, terms: Floats, start: Floats | None = None) -> Estimate:
        return self._run_irls(terms, self._compute_initial_eta() - self._offset, 0.0)

    def compute_residuals(self, estimate: Estimate) -> list[ScoreResidual]:
        predictor = estimate.predictors[:, 0]
        scores, weights = self._compute_scores(predictor + self._offset, estimate.dispersion)
        weights = np.maximum(weights, _MIN_WEIGHT)
        return [ScoreResidual(scores, weights, predictor, weights[:, None])]

    def _run_irls(self, terms: Floats, predictor: Floats, dispersion: float) -> Estimate:
        loss = np.inf
        for _ in range(MAX_ITERATIONS):
            scores, weights = self._compute_scores(predictor + self._offset, dispersion)
            weights = np.maximum(weights, _MIN_WEIGHT)
            response, root = predictor + scores / weights, np.sqrt(self._prior * weights)
            data = np.column_stack([terms, response]) * root[:, None]
            if self._fixed_effects is not None:
                data = self._fixed_effects.reweight_groups(root).project(data)
            coef = solve_least_squares(data[:, :-1], data[:, -1])
            trial = response - (data[:, -1] - data[:, :-1] @ coef) / root
            for _ in range(MAX_HALVINGS):
                if (trial_loss := self._compute_loss(trial + self._offset, dispersion)) <= loss:
                    break
                trial = (trial + predictor) / 2
            predictor, gain, loss = trial, loss - trial_loss, trial_loss
            if gain < _TOLERANCE * self._prior.mean():
                break
        return Estimate(terms, coef[:, None], predictor[:, None], loss, dispersion=dispersion)


class Logistic(GeneralisedLinear):
    """For a binary response, or for proportions."""

    name = "logistic"

    def _compute_loss(self, eta: Floats, dispersion: float) -> float:
        return float(self._prior @ (np.logaddexp(0, eta) - self._y * eta))

    def _compute_scores(self, eta: Floats, dispersion: float) -> tuple[Floats, Floats]:
        mean = (1 + np.tanh(eta / 2)) / 2
        return self._y - mean, mean * (1 - mean)

    def _compute_initial_eta(self) -> Floats:
        return 2 * self._y - 1


class Poisson(GeneralisedLinear):
    """For a non-negative response, with a log link."""

    name = "Poisson"

    def _compute_loss(self, eta: Floats, dispersion: float) -> float:
        return float(self._prior @ (np.exp(np.minimum(eta, _MAX_LOG_MEAN)) - self._y * eta))

    def _compute_scores(self, eta: Floats, dispersion: float) -> tuple[Floats, Floats]:
        mean = np.exp(np.minimum(eta, _MAX_LOG_MEAN))
        return (self._y - mean) / (1 + dispersion * mean), mean / (1 + dispersion * mean)

    def _compute_initial_eta(self) -> Floats:
        return np.log(self._y + min(0.5, float(self._y.mean())))


class NegativeBinomial(Poisson):
    """For counts of variance μ + φμ², where φ is estimated too.

    The mean is the Poisson model's, and the test is valid for any φ. But under overdispersion,
    Poisson weights leave all the evidence to the few rows with the largest counts.
    """

    name = "negative binomial"

    def maximise_likelihood(self, terms: Floats, start: Floats | None = None) -> Estimate:
        from scipy.optimize import minimize_scalar

        estimate = self._run_irls(terms, self._compute_initial_eta() - self._offset, 1.0)
        # The information between φ and the coefficients is zero, so two alternations converge.
        for _ in range(2):
            predictor = estimate.predictors[:, 0]
            log_dispersion = minimize_scalar(
                lambda x, eta: self._compute_loss(eta, np.exp(x)),
                args=(predictor + self._offset,),
                bounds=np.log(_DISPERSION_RANGE),
                options={"xatol": 0.01},
            ).x
            estimate = self._run_irls(terms, predictor, float(np.exp(log_dispersion)))
        return estimate

    def _compute_loss(self, eta: Floats, dispersion: float) -> float:
        from scipy.special import betaln

        y, size, log_odds = self._y, 1 / dispersion, eta + np.log(dispersion)
        losses = (y + size) * np.logaddexp(0, log_odds) - y * log_odds
        return float(self._prior @ (losses + betaln(y + 1, size) + np.log(y + size)))
