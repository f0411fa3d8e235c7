"""The saddlepoint approximation to the distribution of a logistic score."""

import math

import numpy as np

from howsparse._types import Floats

_NORMAL_RANGE = 0.5  # In standard deviations. The formula is 0/0 at the mean.


def approximate_score_test(
    weights: Floats, log_odds: Floats, score: float, step: float = 0.0
) -> tuple[float, float, float]:
    """Test the score S = Σ weights·(y − μ), for independent y ~ Bernoulli(μ).

    Parameters
    ----------
    weights, log_odds : ndarray of shape (n,)
        The adjusted genotypes, and logit(μ).
    score : float
        The observed S.
    step : float
        The spacing of the lattice on which S lies, for the continuity correction; 0 for none.

    Returns
    -------
    effect, standard_error, pvalue : float
        The saddlepoint is the maximum-likelihood log odds ratio with ``log_odds`` as an offset. The
        correction shrinks it, and keeps it finite under separation. The p-value is two-sided.

    Examples
    --------
    Ten successes in 40 trials with μ = 0.02 have a binomial tail of 5.0e-9.

    >>> test = approximate_score_test(np.ones(40), np.full(40, math.log(2 / 98)), 10 - 0.8, 1.0)
    >>> f"{test[2]:.0e}"
    '5e-09'
    """
    threshold, sign = max(abs(score) - step / 2, 0.0), math.copysign(1, score)
    effect, standard_error, observed = _solve_upper_tail(sign * weights, log_odds, threshold, step)
    opposite = 0.0
    if threshold <= _compute_max_score(-sign * weights, log_odds) * (1 + 1e-9):
        opposite = _solve_upper_tail(-sign * weights, log_odds, threshold, step)[2]
    return sign * effect, standard_error, min(observed + opposite, 1.0)


def _compute_max_score(weights: Floats, log_odds: Floats) -> float:
    from scipy.special import expit

    return float(weights @ ((weights > 0) - expit(log_odds)))


def _solve_upper_tail(
    weights: Floats, log_odds: Floats, threshold: float, step: float
) -> tuple[float, float, float]:
    """The saddlepoint t, 1/√K″(t) and P(S ≥ threshold), for the cumulant generating function K.

    The tail is Barndorff-Nielsen's r* formula, with Daniels's second continuity correction.
    """
    from scipy.optimize import brentq
    from scipy.special import expit, log_expit, ndtr

    mean = expit(log_odds)
    deviation = math.sqrt(weights**2 @ (mean * expit(-log_odds))) + 1e-150
    if threshold <= _NORMAL_RANGE * deviation:
        return threshold / deviation**2, 1 / deviation, float(ndtr(-threshold / deviation))
    if threshold >= _compute_max_score(weights, log_odds) * (1 - 1e-9):
        # At most the single most extreme outcome reaches it.
        log_probabilities = log_expit(np.sign(weights) * log_odds)[weights != 0]
        return math.nan, math.nan, math.exp(log_probabilities.sum())

    def compute_excess(t: float) -> float:
        return float(weights @ (expit(log_odds + t * weights) - mean)) - threshold

    upper = 1 / deviation
    while compute_excess(upper) < 0:
        upper *= 4
    t = brentq(compute_excess, 0, upper, xtol=1e-7 / deviation)
    tilted = log_odds + t * weights
    cumulant = np.sum(log_expit(-log_odds) - log_expit(-tilted)) - t * (weights @ mean)
    w = math.sqrt(2 * (t * threshold - cumulant))
    curvature = math.sqrt(weights**2 @ (expit(tilted) * expit(-tilted))) + 1e-150
    u = curvature * (2 * math.sinh(min(t * step / 2, 300)) / step if step else t)
    # Chernoff's bound holds where the tilted distribution is too degenerate for the formula.
    return t, 1 / curvature, min(float(ndtr(-w - math.log(u / w) / w)), math.exp(-(w**2) / 2))
