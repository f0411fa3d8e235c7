"""A safeguard for the exact test, against a mismatch that is too slight to detect.

Z-scores are often adjusted for ancestry while their correlations are not. The resulting bias is
proportional to the effects that a null model fits. So where those are large, a rejection must also
hold under a narrow interval null. Weak effects keep the power of the exact test.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from howsparse.methods.sequence import CountResult
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._null_models import IntervalTest
from howsparse.methods.summary._tolerance import Tolerance

_RESIDUAL_ERROR = 0.05
"""The error in r, and the attenuation. Populations with an F_ST of 0.05 give about this."""
_MIN_BIAS = 0.5
"""A smaller bias, in standard errors, hardly changes the level."""
_MAX_GUARDED_PVALUE = 0.25
"""Raising a larger p-value would change no decision."""


def allow_residual_mismatch(
    locus: Locus, test_count: Callable[[int], CountResult]
) -> Callable[[int], CountResult]:
    """``test_count`` with the larger of its own p-value and that of the narrow interval null."""
    scores = np.tile(locus.scores, (2, 1))
    tolerance = Tolerance(_RESIDUAL_ERROR, _RESIDUAL_ERROR, scores, np.empty(0, np.intp))
    search_models = cache(IntervalTest(locus, tolerance).search_models)

    def test_with_tolerance(k: int) -> CountResult:
        result = test_count(k)
        if k == 0 or result.pvalue > _MAX_GUARDED_PVALUE:
            return result
        models = search_models()
        model = models[min(k, len(models) - 1)]
        gram = locus.correlations.read_block(model.support, model.support)
        explained = model.member_scores @ np.linalg.pinv(gram) @ model.member_scores
        if _RESIDUAL_ERROR**2 * explained < _MIN_BIAS**2 or model.pvalue <= result.pvalue:
            return result
        return replace(result, pvalue=model.pvalue)

    return test_with_tolerance
