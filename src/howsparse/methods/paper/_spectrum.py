"""Randomised trace estimates of the correlation between the columns."""

import math
from dataclasses import dataclass

import numpy as np

from howsparse._errors import InfeasibleError
from howsparse._types import Floats, Indices
from howsparse.data import Problem
from howsparse.methods.paper._subsample import Subsample

# With m the lesser of the rows and columns, the probes estimate tr A² to about √(6/(48m)) of
# itself: under 4% from m = 100, which is well within the inflation that is tolerated.
_PROBES = 48
# The tests on sums exceed their level from about this relative increase in variance.
_TOLERATED_INFLATION = 0.15
# In standard errors. It is large because the estimate is skewed when there are few rows.
_SIGNIFICANT_EXCESS = 7
# The probability that independent Gaussian columns fail the pairwise check.
_FALSE_ALARM_RATE = 1e-7
ALTERNATIVE_METHODS = 'Use the default method, or "general", which allow for any correlation.'


@dataclass(frozen=True)
class Spectrum:
    """Traces of A = TTᵀ − (p/df)·I, which itself has trace 0."""

    squares: float
    """An estimate of tr A². Independent columns give about p."""
    cubes: float
    """An estimate of tr A³."""


def estimate_spectrum(rows: Subsample, rng: np.random.Generator) -> Spectrum:
    """Return Hutchinson's trace estimates, from three passes over X and no Gram matrix."""
    probes = rows.residualise_vectors(rng.standard_normal((len(rows.y), _PROBES)))
    probes /= np.linalg.norm(probes, axis=0)
    mean = rows.n_features / rows.df
    images = rows.combine_columns(rows.correlate_columns(probes)) - mean * probes
    cubes = _sum_squares(rows.correlate_columns(images)) - mean * _sum_squares(images)
    return Spectrum(_sum_squares(images) * rows.df / _PROBES, cubes * rows.df / _PROBES)


def _sum_squares(values: Floats) -> float:
    return float(np.einsum("ij,ij->", values, values))


def check_overall_independence(
    problem: Problem, rows: Subsample, rng: np.random.Generator
) -> float:
    """Raise if the columns are correlated overall.

    Returns the factor by which the remaining correlation can inflate the variance of a sum.
    """
    spectrum = estimate_spectrum(rows, rng)
    excess = spectrum.squares / rows.n_features - 1
    noise = math.sqrt(4 / rows.df**2 + 6 / (_PROBES * min(rows.df, rows.n_features)))
    if excess > max(_TOLERATED_INFLATION, _SIGNIFICANT_EXCESS * noise):
        cause = "correlated, or tied together by rows of unequal size"
        if problem.summary.weighted:
            cause += ", as sample_weight makes them"
        raise InfeasibleError(
            f"This method needs independent columns, and those of X are {cause}: a sum over "
            f"their scores varies {1 + excess:.3g} times as much as it should. "
            f"{ALTERNATIVE_METHODS}"
        )
    # The excess that is due to unequal row norms doubles on half of the rows.
    return 1 + 2 * max(excess, 0.0)


def check_pair_independence(problem: Problem, rows: Subsample, features: Indices) -> None:
    """Raise if one of ``features`` is correlated with another column, which would also count."""
    from scipy.special import stdtrit

    t = stdtrit(rows.df - 1, _FALSE_ALARM_RATE / (2 * len(features) * rows.n_features))
    limit = abs(t) / math.sqrt(rows.df - 1 + t**2)
    for batch in np.array_split(features, math.ceil(len(features) / _PROBES)):
        correlations = rows.correlate_columns(rows.read_unit_columns(batch))
        correlations[batch, np.arange(len(batch))] = 0
        other, member = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
        if abs(correlations[other, member]) > limit:
            raise InfeasibleError(
                f"This method needs independent columns, and {problem.labels[batch[member]]!r} and "
                f"{problem.labels[int(other)]!r} are correlated "
                f"({correlations[other, member]:.2f}), "
                f"so one effect could be counted twice. {ALTERNATIVE_METHODS}"
            )
