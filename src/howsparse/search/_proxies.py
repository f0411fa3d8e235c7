"""Whether effects that cancel, and so have no marginal score, could explain a fit.

Such effects inflate the count through proxies of their sum. Two proxies of one signal are at least
as correlated as their correlations with y imply, so their partial correlation given y is not
negative, with signs that make both effects positive. Two distinct effects make it negative.
"""

import math

import numpy as np

from howsparse._types import Indices
from howsparse.search._fit import SupportFit

# Selection among weak proxies biases their partial correlation by up to about 2 standard errors.
_MIN_DISTINCT_Z = 4
_MIN_EXCESS_Z = 1.5  # Below the usual levels of a test. A false positive costs only time.


def count_distinct_effects(fit: SupportFit, df: int) -> int:
    """Count variables of the fit of which no two can be proxies of one signal."""
    inverse = np.linalg.inv(fit.triangle)
    # The block of X in the inverse Gram matrix of X and y.
    precision = inverse @ inverse.T + np.outer(fit.coef, fit.coef) / max(fit.rss, 1e-100)
    scales = np.sign(fit.coef) / np.sqrt(precision.diagonal())
    z = precision * np.outer(scales, scales) * math.sqrt(max(df - len(fit.support), 0))
    variables: Indices = fit.regression.design.variables[fit.support]
    is_distinct = (z > _MIN_DISTINCT_Z) & (variables[:, None] != variables)
    members: list[int] = []
    for j in np.argsort(-abs(fit.coef * scales)).tolist():
        if is_distinct[j, members].all():
            members.append(j)
    return len(members)


def has_excess_scores(fit: SupportFit, df: int) -> bool:
    """Whether the sum of the χ² values of all other columns exceeds that of noise."""
    count = np.count_nonzero(fit.partials.scored)
    limit = count + _MIN_EXCESS_Z * math.sqrt(2 * count)
    return bool((df - len(fit.support)) * fit.partials.gains.sum() > limit * fit.rss)
