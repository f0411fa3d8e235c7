"""The logistic score test of single columns, with saddlepoint p-values."""

import numpy as np

from howsparse._types import Floats, Mask
from howsparse.methods.score_tests._saddlepoint import approximate_score_test
from howsparse.search import find_largest

_MAX_NEWTON_STEPS = (
    25  # Under separation the log odds then reach ±25, which is as good as infinite.
)


class LogisticNullModel:
    """The logistic regression of ``is_case`` on ``covariates``."""

    def __init__(self, covariates: Floats, is_case: Mask) -> None:
        from scipy.special import expit

        self._basis = np.linalg.qr(covariates)[0]
        self._log_odds = _fit_log_odds(self._basis, is_case)
        mean = expit(self._log_odds)
        self.residual: Floats = is_case - mean
        self._deviations = np.sqrt(mean * expit(-self._log_odds))[:, None]

    def test_columns(self, values: Floats, correlations: Floats, scales: Floats) -> Floats:
        """Three rows: the log odds ratio of each column, its standard error and its p-value.

        Parameters
        ----------
        values
            The columns, in input units.
        correlations, scales
            The partial correlation of each with ``residual``, and the ratio of the two norms, after
            the GLS transform. They rescale the score to the variance that a mixed model gives it.
        """
        basis, deviations = self._basis, self._deviations
        norms = np.linalg.norm(values - basis @ (basis.T @ values), axis=0)
        residual_norm = np.linalg.norm(self.residual) + 1e-300
        adjusted = values - basis @ np.linalg.lstsq(basis * deviations, values * deviations)[0]
        scores = correlations * norms * residual_norm
        tests = np.transpose(
            [
                approximate_score_test(weights, self._log_odds, score, _find_lattice_step(column))
                for weights, score, column in zip(
                    adjusted.T, scores.tolist(), values.T, strict=True
                )
            ]
        )
        tests[:2] *= scales * norms / residual_norm
        return tests


def _find_lattice_step(values: Floats) -> float:
    """The distance between the two most frequent values, or 0 for a continuous column."""
    levels, counts = np.unique(values, return_counts=True)
    most_frequent = find_largest(counts.astype(float), 2)
    return float(np.ptp(levels[most_frequent])) if 3 * counts.max() > len(values) else 0.0


def _fit_log_odds(basis: Floats, is_case: Mask) -> Floats:
    """Newton's method with step halving, on the orthonormal ``basis``."""
    from scipy.special import expit, logit

    log_odds: Floats = basis @ (basis.T @ np.full(len(is_case), logit(is_case.mean())))
    signs = np.where(is_case, -1.0, 1.0)
    for _ in range(_MAX_NEWTON_STEPS):
        mean = expit(log_odds)
        information = (basis.T * (mean * (1 - mean))) @ basis
        step = basis @ np.linalg.lstsq(information, basis.T @ (is_case - mean))[0]
        loss = np.logaddexp(0, signs * log_odds).sum()
        while np.logaddexp(0, signs * (log_odds + step)).sum() > loss + 1e-9:
            step /= 2
        log_odds = log_odds + step
        if np.abs(step).max() < 1e-6:
            break
    return log_odds
