"""Two-point distributions: for the multipliers, and for errors that are both skewed and
heteroskedastic.

Skewed errors are mostly small on their short side, and seldom large on their long side. If the few
noisiest rows all fall on the short side, they look like an effect, and their residuals understate
their variances. A two-point distribution with values −a and b has variance ab, whichever value is
seen. So each residual is taken for one value of such a distribution, with one odds b/a for all
rows. Without it, benchmarks/level.py rejects "both skewed and uneven" nulls up to 20% of the time.
"""

import math

import numpy as np

from howsparse._types import Floats
from howsparse.covariance.bootstrap._clusters import Clusters
from howsparse.covariance.bootstrap._robust import SKEWNESS_RAMP, compute_skewness_kurtosis

_MIN_LOG_ODDS = 0.15  # Less changes no standard deviation by a tenth.
# The most that moments, quantiles and long tails may claim: the least at which those nulls hold.
_BY_MOMENTS, _BY_QUANTILES, _BY_TAILS = math.log(3), math.log(2.5), math.log(1.8)
# The 90% range over the 50% range is 2.4 for Gaussian errors, and 3.1 for Student's t₃.
_TAIL_RAMP = (3.1, 4.2)
_SIGNIFICANCE_RAMP = (1.5, 3.0)  # In standard errors: from what chance gives to what it does not.
# The standard deviation of the log ratio of the quantile spacings, for Gaussian errors, times √n.
_QUANTILE_RATIO_SD = 1.7


def suggest_log_odds(errors: Floats, skewness: float) -> list[float]:
    """Values of log(b/a) that the errors suggest: at most one in each direction."""
    q5, q10, q25, q50, q75, q90, q95 = np.percentile(errors, (5, 10, 25, 50, 75, 90, 95))
    centred = errors - errors.mean()
    above, below = np.square([np.maximum(centred, 0), np.minimum(centred, 0)]).sum(axis=1)
    by_moments = min(max(_compute_log_ratio(above, below), -_BY_MOMENTS), _BY_MOMENTS)
    by_moments *= float(np.interp(abs(skewness), SKEWNESS_RAMP, (0, 1)))

    # Quantiles overrule the moments, which a few rows can reverse.
    log_ratio = _compute_log_ratio(q90 - q50, q50 - q10)
    significance = abs(log_ratio) * math.sqrt(len(errors)) / _QUANTILE_RATIO_SD
    weight = float(np.interp(significance, _SIGNIFICANCE_RAMP, (0, 1)))
    by_quantiles = weight * math.copysign(min(2 * abs(log_ratio), _BY_QUANTILES), log_ratio)
    shown = (1 - weight) * by_moments + by_quantiles
    if by_moments * by_quantiles > 0:
        shown = max(by_moments, by_quantiles, key=abs)

    # Strong heteroskedasticity stretches the tails, and can hide a skew in either direction.
    hidden = float(
        np.interp(_compute_log_ratio(q95 - q5, q75 - q25), np.log(_TAIL_RAMP), (0, _BY_TAILS))
    )
    both = max(shown, hidden), min(shown, -hidden)
    return [log_odds for log_odds in both if abs(log_odds) > _MIN_LOG_ODDS]


def compute_standard_deviations(
    errors: Floats, skewness: float, log_odds: float, clusters: Clusters
) -> Floats:
    """Each row's standard deviation under the distribution, with the sign of the long side.

    The rows of a cluster fall on one side together: that of its largest errors.
    """
    centred = errors - errors.mean()
    sides = clusters.expand_rows(np.sign(clusters.sum_clusters(centred * centred * centred)))
    sizes = centred * sides * np.exp(-sides * log_odds / 2)
    allowed = centred @ centred
    if log_odds * skewness <= 0:
        # The largest residuals are on the short side, so the total variance is too low as well.
        allowed *= 1 + 3 * math.sqrt(
            max(float(compute_skewness_kurtosis(centred)[1]) - 1, 0) / len(centred)
        )
    return sizes * math.copysign(min(1, math.sqrt(allowed / (sizes @ sizes))), log_odds)


def build_multipliers(octets: np.ndarray, skewness: float) -> Floats:
    """Values of mean 0, variance 1 and this skewness, from octets that are uniform on 0 .. 255."""
    cut = round(128 * (1 - skewness / math.sqrt(4 + skewness**2)))
    high = math.sqrt((256 - cut) / cut)
    values = (octets < cut) * np.float32(high + 1 / high)
    values -= np.float32(1 / high)
    return values


def _compute_log_ratio(first: float, second: float) -> float:
    return math.log(first + 1e-30) - math.log(second + 1e-30)
