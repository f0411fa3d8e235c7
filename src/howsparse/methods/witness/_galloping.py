"""A galloping search over k, which decides the counts that need a test of their own.

"At most k" implies "at most m" for any larger m, so the p-value of m is valid for k as well. Where
it is small enough, the counts between need no test. The choice never depends on k0 or the level.
"""

from collections.abc import Callable

from howsparse.search import SubsetSearch

_MIN_SKIPPED_COUNT = 3  # The smallest counts, by which scans rank regions, always get a test.
_MIN_GROWTH_COUNT = 8  # From here on a larger count is worth a test even beyond the selected size.
_STRICT_PVALUE = 1e-3  # A rejection at this level holds at all the usual ones.
# A rejection that holds only at 5% covers a sixteenth of k, which is all that stricter bounds lose.
_LENIENT_PVALUE, _SHORT_STEP_DIVISOR = 0.04, 16


class GallopingSearch:
    """Jumps to the size selected at the RIC threshold, and then bisects."""

    def __init__(self, search: SubsetSearch, max_rank: int) -> None:
        self._search, self._max_rank = search, max_rank
        self._pvalues: dict[int, float] = {}

    def find_covering_count(self, k: int, compute_pvalue: Callable[[int], float]) -> int:
        """The count, at least ``k``, whose test gives the p-value of ``k``."""
        while True:
            size = self._choose_count(k)
            if size not in self._pvalues:
                self._pvalues[size] = compute_pvalue(size)
            if size == k or self._is_covering(size, k):
                return size

    def _is_covering(self, size: int, k: int) -> bool:
        is_short_step = size - k <= k // _SHORT_STEP_DIVISOR
        return self._pvalues[size] <= (_LENIENT_PVALUE if is_short_step else _STRICT_PVALUE)

    def _choose_count(self, k: int) -> int:
        later = [size for size in self._pvalues if size >= k]
        if later and self._is_covering(min(later), k):
            return min(later)
        largest = max((p for size, p in self._pvalues.items() if size < k), default=0.0)
        if k < _MIN_SKIPPED_COUNT or largest > _LENIENT_PVALUE:
            return k
        if largest > _STRICT_PVALUE:
            size = k + k // _SHORT_STEP_DIVISOR
        elif self._search.selected_size >= k:
            size = self._search.selected_size - 1
        else:
            size = k + k // 2 * (k >= _MIN_GROWTH_COUNT)
        if later and size >= min(later):
            size = (k + min(later)) // 2
        return max(min(size, self._max_rank - 1), k)
