"""A response that needs a likelihood: classes, censored times, or one with an offset."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from howsparse._types import Floats, Mask

type FamilyName = Literal["logistic", "poisson", "multinomial", "ordinal", "cox"]


@dataclass(frozen=True, eq=False)
class Outcome:
    """The response on the analysed rows, with the family of its likelihood."""

    family: FamilyName
    values: Floats
    """Counts, proportions, times, or codes 0 .. K−1. Unordered classes are coded by frequency and
    then by first appearance, so that the codes do not depend on the labels."""
    event: Mask | None = None
    """For times, whether each was observed and not censored."""
    offset: Floats | None = None
    """A known term of the linear predictor."""

    @property
    def level_count(self) -> int:
        """K, where the values are codes."""
        return int(self.values.max()) + 1

    @property
    def effective_count(self) -> int:
        """The number of rows that limits how many coefficients can be estimated."""
        if self.event is not None:
            return int(self.event.sum())
        if self.family == "poisson":
            return int(np.count_nonzero(self.values))
        counts = np.unique(self.values, return_counts=True)[1]
        return int(counts.min() if self.family == "multinomial" else counts.sum() - counts.max())

    @cached_property
    def null_scores(self) -> Floats:
        """The score residuals of the intercept-only model: a column for each class, or else one.

        They are working responses for starting searches and for detecting dependence. They are no
        substitute for the likelihood: their mean also depends on features that only predict the
        censoring or the offset.
        """
        values = self.values
        offset = np.zeros(len(values)) if self.offset is None else self.offset
        risk = np.exp(offset - offset.max())
        if self.family == "multinomial":
            indicators = values[:, None] == np.arange(self.level_count)
            return indicators - indicators.mean(axis=0)
        if self.family == "ordinal":
            scores = 2 * compute_midranks(values) - 1
        elif self.event is not None:
            scores = self.event - risk * _estimate_cumulative_hazard(values, self.event, risk)
        elif self.family == "poisson":
            scores = values - risk * values.sum() / risk.sum()
        else:
            scores = values - _fit_logistic_intercept(values, offset)
        return scores[:, None]


def compute_midranks(values: Floats) -> Floats:
    """Return the mid-distribution function at each value, which lies in (0, 1)."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (counts.cumsum() - counts / 2)[codes] / len(values)


def _estimate_cumulative_hazard(times: Floats, event: Mask, risk: Floats) -> Floats:
    """Return Breslow's estimate at each row's time."""
    codes = np.unique(times, return_inverse=True)[1]
    at_risk = np.bincount(codes, risk)[::-1].cumsum()[::-1]
    return (np.bincount(codes, event) / at_risk).cumsum()[codes]


def _fit_logistic_intercept(values: Floats, offset: Floats) -> Floats:
    """Return the fitted probabilities of the logistic model with an intercept and ``offset``."""
    from scipy.optimize import brentq
    from scipy.special import expit, logit

    centre, total = logit(values.mean()), values.sum()
    bracket = centre - offset.max() - 1, centre - offset.min() + 1
    return expit(offset + brentq(lambda shift: expit(offset + shift).sum() - total, *bracket))
