"""The best support found for each size, shared by the solvers and the subset search."""

import numpy as np

from howsparse._progress import send_heartbeat
from howsparse._types import Floats, Indices, Mask
from howsparse.search._kernels import ROUNDING, SWAP_GAIN, enumerate_supports, run_stepwise
from howsparse.search._ranking import compute_ric_penalty, select_by_ric

EXACT_FIT = 100 * ROUNDING
"""The fraction of ‖y‖² below which an RSS from the Gram matrix is rounding error."""


def compute_overshoot(size: int) -> int:
    """Compute how far to step past ``size``, so that jointly significant columns can enter."""
    return size + size // 2 + 4


class BestSupports:
    """The best support of each size among all those that a search step has visited.

    Supports are indices into the columns of `set_columns`, a subset of the ``n_features``.
    """

    def __init__(self, n_features: int, df: int, max_size: int) -> None:
        self.n_features, self.df, self.max_size = n_features, df, max_size
        self.penalty = compute_ric_penalty(n_features)
        """The RIC penalty."""
        self.swap_tolerance = SWAP_GAIN
        """The fraction of the RSS that a swap in a large support must remove."""
        self._rss = np.ones(1)
        self._best = np.zeros((1, 1), np.int64)

    def set_columns(self, gram: Floats, scores: Floats) -> None:
        """Set the unit-norm columns, for a unit-norm response. Columns may only be appended."""
        self.gram, self.scores = gram, scores

    @property
    def size(self) -> int:
        """The largest stored size. The path ends where the RSS is rounding error."""
        found = self._rss[self._rss < 2]
        lost = np.flatnonzero(found < EXACT_FIT)
        return int(lost[0]) if len(lost) else len(found) - 1

    @property
    def rss(self) -> Floats:
        """An upper bound on the RSS of each support, as a fraction of the total."""
        return np.maximum(self._rss[: self.size + 1], ROUNDING)

    @property
    def selected_size(self) -> int:
        """The size that the RIC selects."""
        rss = self.rss
        return select_by_ric(rss, self.df - np.arange(1, len(rss)), self.penalty)

    def get_support(self, k: int) -> Indices:
        """Return the best support of size k."""
        return self._best[k, :k].copy()

    def find_first_improvement(self, before: Floats, up_to: int) -> int | None:
        """Find the least size, from the selected one on, that gained more than selection bias."""
        sizes = np.arange(min(self.selected_size, up_to), min(up_to, self.size) + 1)
        before = before[np.minimum(sizes, len(before) - 1)]
        gains = (self.df - sizes) * np.log(before / self.rss[sizes])
        improved = sizes[gains > (self.penalty + sizes) / 2]
        return int(improved[0]) if len(improved) else None

    def is_close(self, log_ratio: float, k: int) -> bool:
        """Whether selection bias for k variables could explain this log ratio of two RSS."""
        return self.df * log_ratio <= (k + 1) * self.penalty

    def run_stepwise(
        self, start: Indices, top: int, low: int, banned: Mask | None = None
    ) -> Indices:
        """Step up to size ``top`` and eliminate down to ``low``. Returns the oversized support."""
        send_heartbeat()
        if banned is None:
            banned = np.zeros(len(self.scores), bool)
        top = self._reserve_sizes(top)
        return run_stepwise(
            self.gram,
            self.scores,
            start,
            banned,
            top,
            low,
            self.swap_tolerance,
            self._rss,
            self._best,
        )

    def enumerate_supports(self, top: int) -> None:
        """Evaluate every support of up to ``top`` columns."""
        enumerate_supports(self.gram, self.scores, self._reserve_sizes(top), self._rss, self._best)

    def _reserve_sizes(self, top: int) -> int:
        top, old = min(top, self.max_size), len(self._rss)
        if top >= old:
            # No relative RSS exceeds 1, so 2 marks a size without a support.
            self._rss = np.concatenate([self._rss, np.full(top + 1 - old, 2.0)])
            self._best, best = np.zeros((top + 1, top + 1), np.int64), self._best
            self._best[:old, :old] = best
        return top
