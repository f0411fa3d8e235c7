"""Robust measures of the errors, and tails under normal ones. Leading axes are separate fits."""

import math

import numpy as np

from howsparse._types import Floats, Indices

SKEWNESS_RAMP = (0.2, 0.8)
"""Residuals count as symmetric below the skewness that 150 normal ones have by chance, and as fully
skewed from four times that."""
_NORMAL_MEDIAN, _NORMAL_GEOMETRIC_MEAN = 0.6745, 0.5298  # Of |Z|, for a standard normal Z.
_HUBER_THRESHOLD = 2.0  # In standard deviations: 95% of normal errors keep their full weight.
_HUBER_STEPS = 30  # An outlier's weight falls geometrically, so a few steps nearly always do.
# With more terms and no outlier, the weighted Gram matrix is expensive and nearly the identity.
_NEWTON_TERMS, _OUTLIER_WEIGHT = 32, 0.3
_SPACING = 3  # Spacings of adjacent order statistics would be too noisy an estimate of the density.
_HEAVY_KURTOSIS = 3.0  # The excess kurtosis of the Laplace distribution.
_MIN_STUDENTISING = 0.1  # Sample moments miss mild departures, and this much costs no power.


def estimate_robust_scale(errors: Floats) -> Floats:
    """The standard deviation that the median absolute error suggests, with its axis kept."""
    middle = errors.shape[-1] // 2
    median = np.partition(np.abs(errors), middle)[..., middle : middle + 1]
    return median / _NORMAL_MEDIAN


def compute_huber_weights(errors: Floats) -> Floats:
    """1 for ordinary errors, falling as 1/|error| for larger ones."""
    sizes = np.abs(errors)
    least = 1e-12 * sizes.max(-1, keepdims=True) + 1e-300
    threshold = np.maximum(_HUBER_THRESHOLD * estimate_robust_scale(errors), least)
    return threshold / np.maximum(sizes, threshold)


def compute_huber_residuals(basis: Floats, residual: Floats) -> Floats:
    """Refit under Huber's loss. Least squares spreads an outlier's error over all other rows."""
    errors, ridge = residual, 1e-13 * np.eye(basis.shape[-1])
    for _ in range(_HUBER_STEPS if basis.size else 0):
        weights = compute_huber_weights(errors)
        step = basis.mT @ (weights * errors)[..., None]
        if basis.shape[-1] <= _NEWTON_TERMS or weights.min() < _OUTLIER_WEIGHT:
            step = np.linalg.solve((basis.mT * weights[..., None, :]) @ basis + ridge, step)
        shift = basis @ step
        errors = errors - shift[..., 0]
        if np.all(np.abs(shift[..., 0]) <= 0.1 * estimate_robust_scale(errors)):
            break
    return errors


def compute_skewness_kurtosis(errors: Floats) -> tuple[Floats, Floats]:
    """Skewness and kurtosis."""
    centred = errors - errors.mean(-1, keepdims=True)
    centred /= np.maximum(np.sqrt(np.mean(centred**2, -1, keepdims=True)), 1e-300)
    squares = centred**2
    return np.mean(squares * centred, -1), np.mean(squares**2, -1)


def measure_non_normality(errors: Floats) -> Floats:
    """Near 0 for errors shaped like Gaussian ones, rising to 1 with skewness or excess kurtosis."""
    skewness, kurtosis = compute_skewness_kurtosis(errors)
    departure = np.maximum(
        (skewness / SKEWNESS_RAMP[1]) ** 2, np.abs(kurtosis - 3) / _HEAVY_KURTOSIS
    )
    return np.clip(departure, _MIN_STUDENTISING, 1)


def estimate_entropy_scale(errors: Floats, floor: float) -> Floats:
    """The scale of the Gaussian noise that would be as hard to fit by chance as these errors.

    That chance goes with the errors' joint density. Heteroskedasticity raises it, which the
    geometric mean of their sizes measures. So does a peaked or skewed distribution, which their
    spacings measure.
    """
    n = errors.shape[-1]
    by_size = np.log(np.maximum(np.abs(errors), floor)).mean(-1) - np.log(_NORMAL_GEOMETRIC_MEAN)
    if n <= _SPACING:
        return np.exp(by_size)
    ordered = np.sort(errors)
    spacings = (ordered[..., _SPACING:] - ordered[..., :-_SPACING]) * (n + 1) / (_SPACING - 0.5)
    by_entropy = np.log(np.maximum(spacings, floor)).mean(-1) - np.log(2 * np.pi * np.e) / 2
    return np.exp(np.minimum(by_size, by_entropy))


def bound_log_beta_tail(ratio: Floats, df: int, added: Indices) -> Floats:
    """An upper bound on log P(Beta((df − m)/2, m/2) ≤ ratio), close where that is small.

    The hypergeometric series of the incomplete beta function is bounded by a geometric one.
    """
    usable = (added > 0) & (added < df)
    if not usable.any():
        return np.zeros(np.broadcast_shapes(np.shape(ratio), added.shape))
    added = np.where(usable, added, 1)
    log_gammas = [
        math.lgamma((df - m) / 2) + math.lgamma(m / 2) for m in range(1, int(added.max()) + 1)
    ]
    log_beta = np.array(log_gammas)[added - 1] - math.lgamma(df / 2)
    a, b = (df - added) / 2, added / 2
    x = np.clip(ratio, 1e-300, 1 - 1e-15)
    slack = 1 - x * np.maximum((a + b) / (a + 1), 1)
    log_tail = a * np.log(x) + b * np.log1p(-x) - np.log(a * np.maximum(slack, 1e-300)) - log_beta
    return np.where(usable & (slack > 0), np.minimum(log_tail, 0), 0)
