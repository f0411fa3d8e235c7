"""One p-value from several statistics and their joint null replicates."""

import numpy as np

from howsparse._types import Floats

# The usual levels lie within it, and the first 512 replicates put 50 there.
_TAIL_PROBABILITY = 0.1
# The tail's scale comes from 50 replicates, and this is over three standard errors.
_TAIL_INFLATION = 1.5
NEGLIGIBLE_SPREAD = 1e-5
"""A statistic that varies by less than this proportion of its size varies by rounding alone."""


class Calibration:
    """Puts statistics on one scale, on which each unit makes a null value e times rarer.

    The scale is fitted to the top tenth of the replicates. The largest rescaled statistic is then
    ranked among its own replicates, so the fit only allocates the level and cannot raise it.
    Ranking each statistic first would need twice the replicates for the same precision.
    """

    def __init__(self, replicates: Floats) -> None:
        cut = int(replicates.shape[1] * (1 - _TAIL_PROBABILITY))
        tail = np.partition(replicates, cut)[:, cut:]
        self._origin = tail[:, :1]
        unit = (tail - self._origin).mean(axis=1, keepdims=True)
        self._unit = np.where(unit > NEGLIGIBLE_SPREAD * np.abs(self._origin), unit, np.inf)
        self._offset = np.where(np.isinf(self._unit), -1e9, 0)
        self._replicates = self.rescale_statistics(replicates)

    def rescale_statistics(self, statistics: Floats) -> Floats:
        """Shape (statistics, cases), in and out."""
        return (statistics - self._origin) / self._unit + self._offset

    def compute_joint_pvalue(self, observed: Floats) -> float:
        """The combined p-value of one value of each statistic."""
        return _compute_tail_probability(
            float(self.rescale_statistics(observed[:, None]).max()), self._replicates.max(axis=0)
        )

    def compute_marginal_pvalues(self, observed: Floats) -> list[float]:
        """The p-value of each statistic alone."""
        scores = self.rescale_statistics(observed[:, None])[:, 0]
        return [
            _compute_tail_probability(score, replicates)
            for score, replicates in zip(scores, self._replicates, strict=True)
        ]


def _compute_tail_probability(score: float, replicates: Floats) -> float:
    """The rank of ``score``. Beyond all replicates, a conservative exponential tail."""
    exceeding = np.count_nonzero(replicates >= score - 1e-6)
    if exceeding:
        return float((exceeding + 1) / (len(replicates) + 1))
    beyond = score - max(replicates.max(), np.log(len(replicates)))
    return float(np.exp(-np.clip(beyond / _TAIL_INFLATION, 0, 600)) / (len(replicates) + 1))
