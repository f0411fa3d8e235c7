"""The multinomial logistic family, for unordered classes."""

from collections.abc import Callable

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.models._outcome_family import (
    Estimate,
    Family,
    ScoreResidual,
    floor_weights,
    run_newton,
)


class Multinomial(Family):
    """Class c has probability proportional to exp(η_c), and η_0 = 0.

    There is one residual for each class against the rest, so no class is special.
    """

    name = "multinomial"

    def __init__(self, codes: Indices, prior: Floats) -> None:
        self._indicators = (codes[:, None] == np.arange(codes.max() + 1)).astype(float)
        self._prior, self._weighted_indicators = prior, self._indicators[:, 1:] * prior[:, None]
        self.predictor_count = int(codes.max())

    def maximise_likelihood(self, terms: Floats, start: Floats | None = None) -> Estimate:
        shape = terms.shape[1], self.predictor_count

        def evaluate_loss(flat: Floats) -> tuple[float, Callable[[], tuple[Floats, Floats]]]:
            predictors = terms @ flat.reshape(shape)
            probabilities, log_normalisers = _compute_softmax(predictors)
            loss = self._prior @ log_normalisers - np.vdot(self._weighted_indicators, predictors)
            return float(loss), lambda: self.compute_derivatives(terms, probabilities)

        # The coefficients of a separated fit can be a far worse start than zero.
        starts = [np.zeros(shape).ravel(), *([] if start is None else [start.ravel()])]
        initial = min(starts, key=lambda flat: evaluate_loss(flat)[0])
        flat, loss = run_newton(evaluate_loss, initial, self._prior)
        return Estimate(terms, flat.reshape(shape), terms @ flat.reshape(shape), loss)

    def compute_probabilities(self, estimate: Estimate) -> Floats:
        """Return the fitted probabilities, of shape (n, K)."""
        return _compute_softmax(estimate.predictors)[0]

    def compute_scores(self, probabilities: Floats) -> Floats:
        """Return the indicators less their ``probabilities``, of shape (n, K)."""
        return self._indicators - probabilities

    def compute_derivatives(self, terms: Floats, probabilities: Floats) -> tuple[Floats, Floats]:
        """Return the score and the information, with the parameters of each term adjacent."""
        (n, q), m = terms.shape, self.predictor_count
        score = terms.T @ (self._weighted_indicators - probabilities[:, 1:] * self._prior[:, None])
        # A row's information is diag(p) − ppᵀ times the outer product of its terms.
        scaled = np.ascontiguousarray(terms.T) * np.sqrt(self._prior)
        products = (scaled[:, None] * np.ascontiguousarray(probabilities.T[1:])).reshape(q * m, n)
        information = -(products @ products.T).reshape(q, m, q, m)
        classes = np.arange(m)
        information[:, classes, :, classes] += (products @ scaled.T).reshape(q, m, q).swapaxes(0, 1)
        return score.ravel(), information.reshape(q * m, q * m)

    def compute_residuals(self, estimate: Estimate) -> list[ScoreResidual]:
        probabilities = self.compute_probabilities(estimate)
        predictors = np.pad(estimate.predictors, ((0, 0), (1, 0)))
        residuals = []
        for code, scores in enumerate(self.compute_scores(probabilities).T):
            derivatives = probabilities[:, [code]] * np.delete(probabilities, code, axis=1)
            # The log odds against the rest, linearised at the average mix of the other classes.
            mix = derivatives.sum(axis=0) + 1e-300
            rest = np.delete(predictors, code, axis=1) @ (mix / mix.sum())
            weights = floor_weights(derivatives.sum(axis=1))
            residuals.append(
                ScoreResidual(scores, weights, predictors[:, code] - rest, derivatives)
            )
        return residuals

    def compute_contrast_residual(self, estimate: Estimate, contrast: Floats) -> ScoreResidual:
        """Return the residual of the response that has the value ``contrast[c]`` in class c."""
        probabilities = self.compute_probabilities(estimate)
        deviations = contrast - (probabilities @ contrast)[:, None]
        derivatives = probabilities * deviations
        weights = np.einsum("ij,ij->i", derivatives, deviations)
        slopes = derivatives.sum(axis=0) / (weights.sum() + 1e-300)
        return ScoreResidual(
            self.compute_scores(probabilities) @ contrast,
            floor_weights(weights),
            estimate.predictors @ slopes[1:],
            derivatives[:, 1:],
        )


def _compute_softmax(predictors: Floats) -> tuple[Floats, Floats]:
    """Return the probabilities of all K classes, and the log of each row's normalising sum."""
    # With the classes on the first axis, each reduction runs over contiguous rows.
    logits = np.zeros((predictors.shape[1] + 1, len(predictors)))
    logits[1:] = predictors.T
    largest = logits.max(axis=0)
    odds = np.exp(logits - largest)
    totals = odds.sum(axis=0)
    return (odds / totals).T, largest + np.log(totals)
