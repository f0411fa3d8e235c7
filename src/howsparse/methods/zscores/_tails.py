"""The upper tail of a sum of many terms, from its first three cumulants."""

from typing import Any

import numpy as np

# The formula divides by the skewness. At this floor it gives the normal tail accurately.
_MIN_SKEWNESS = 1e-6


def compute_gamma_tail(excess: Any, variance: Any, third: Any) -> Any:
    """Return P(S − E S ≥ excess), from the gamma distribution with the cumulants of S.

    It uses the Wilson–Hilferty approximation. Negative skewness is set to 0, which is conservative.
    """
    from scipy.special import ndtr

    deviation = np.sqrt(variance)
    skew = np.maximum(third / (variance * deviation), _MIN_SKEWNESS)
    root = np.cbrt(1 + skew * excess / (2 * deviation))
    return ndtr(6 * (1 - root) / skew - skew / 6)
