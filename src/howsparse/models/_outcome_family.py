"""The interface of likelihood families, and Newton's method for maximising them."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from howsparse._records import Record
from howsparse._types import Floats

MAX_ITERATIONS, MAX_HALVINGS = 40, 20
"""Only separated data, whose likelihood has no maximum, come near these limits."""
PERFECT_RESIDUAL = 1e-2
"""All score residuals of a discrete response are this small only under separation."""

# A Newton step with this decrement leaves an error of about its square, and under separation
# leaves residuals well below PERFECT_RESIDUAL.
_TOLERANCE = 1e-3
_RIDGE = 1e-10  # Relative to the largest information. It resolves unidentified directions.
# Near separation the information vanishes, and an unbounded step would overshoot by many orders.
_MAX_STEP = 10.0
_WEIGHT_FLOOR = 0.02  # Relative to the mean weight. It bounds the Pearson residuals.


@dataclass(frozen=True, eq=False)
class Estimate:
    """A maximum-likelihood fit."""

    terms: Floats
    """Shape (n, q): the columns of the linear predictors, covariates first."""
    coef: Floats
    """Shape (q, m), for m linear predictors."""
    predictors: Floats
    """Shape (n, m): the fitted linear predictors, without the offset."""
    loss: float
    """The negative log-likelihood."""
    thresholds: Floats | None = None
    """The cut points of an ordinal model."""
    dispersion: float = 0.0
    """The φ of a negative binomial model."""


class ScoreResidual(NamedTuple):
    """One residual of a fit. It has conditional mean zero if the model is true."""

    scores: Floats
    """The derivative of each row's log-likelihood with respect to ``predictor``."""
    weights: Floats
    """The working weights, which approximate the variances of ``scores`` given the terms."""
    predictor: Floats
    """A linear predictor in the span of the fit's terms."""
    derivatives: Floats
    """Shape (n, r): the expected derivatives of −``scores`` with respect to each linear predictor
    that it depends on. They are functions of the terms alone."""

    @property
    def precision(self) -> Floats:
        """The expected information of each row, by which rows may be reweighted without bias."""
        return np.abs(self.derivatives).sum(axis=1)


class Generalisation(NamedTuple):
    """The residuals of a larger model on the same terms, and the record that names that model."""

    residuals: list[ScoreResidual]
    term: Record


class Family(ABC):
    """A likelihood for the response, given linear predictors."""

    name: str
    has_own_intercept = False
    """Whether thresholds or a baseline hazard take the place of the intercept."""

    @abstractmethod
    def maximise_likelihood(self, terms: Floats, start: Floats | None = None) -> Estimate:
        """Fit ``terms``, whose columns have a root mean square of 1, from the coefficients
        ``start`` if they are given.
        """

    @abstractmethod
    def compute_residuals(self, estimate: Estimate) -> list[ScoreResidual]:
        """Return the score residuals to test."""

    def generalise_fit(self, estimate: Estimate) -> Generalisation | None:
        """Relax the family's proportionality assumption, if the data give evidence against it."""
        return None


type Objective = Callable[[Floats], tuple[float, Callable[[], tuple[Floats, Floats]]]]
"""Maps parameters to the loss, and to a function that returns the score and the information."""


def run_newton(objective: Objective, start: Floats, prior: Floats) -> tuple[Floats, float]:
    """Minimise a convex loss by Newton's method with step halving.

    The tolerance is relative to the mean of the weights ``prior``. Returns the parameters and the
    loss.
    """
    parameters, (loss, differentiate) = start, objective(start)
    for _ in range(MAX_ITERATIONS if len(start) else 0):
        score, information = differentiate()
        step: Floats = np.linalg.solve(add_ridge(information), score)
        decrement = score @ step
        step /= max(np.abs(step).max() / max(np.abs(parameters).max(), _MAX_STEP), 1)
        for _ in range(MAX_HALVINGS):
            trial_loss, differentiate = objective(parameters + step)
            if trial_loss <= loss:
                break
            step = step / 2
        else:
            break
        parameters, loss = parameters + step, trial_loss
        if decrement < _TOLERANCE * prior.mean():
            break
    return parameters, loss


def add_ridge(information: Floats) -> Floats:
    """Return a positive definite version of an information matrix that may be singular."""
    ridge = _RIDGE * information.diagonal().max(initial=0) + 1e-12
    return information + ridge * np.eye(len(information))


def floor_weights(weights: Floats) -> Floats:
    """Return working weights that are bounded away from zero.

    The likelihood equations make the scores orthogonal to the terms, so the weights do not change
    any feature's score. They only enter its variance, which the exact weights minimise.
    """
    return weights + _WEIGHT_FLOOR * weights.mean() + 1e-300
