"""The supports of least RSS, for all sizes at once."""

import math

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.data import Problem
from howsparse.search._fit import Regression, SupportFit
from howsparse.search._grouped_supports import GroupedSupports
from howsparse.search._proxies import count_distinct_effects, has_excess_scores
from howsparse.search._restarts import run_restart_round
from howsparse.search._supports import BestSupports, compute_overshoot
from howsparse.search._working_set import WorkingSet

_INITIAL_MAX_SIZE = 24  # Steps this far cost less than the pass over X that feeds them.
_BATCH_SIZE = 128  # Their Gram matrix then costs about as much as the pass that finds them.
_WARM_START_BATCH_SIZE = 48  # The first search has loaded most of the relevant columns.
_LARGE_FIT = 48  # From about this many columns, building on the last fit is the faster way.
_NEGLIGIBLE_SWAP = 6  # A χ² that is indistinguishable from noise among so many columns.
_MAX_ROUNDS = 6  # Restarts that still gain after this many rounds leave the count untrusted.
_MAX_PASSES = 40  # An iteration limit: passes normally end when the fit stops improving.
_MIN_UNHASHED_SET = 3  # Two columns that cancel are so correlated that hashing finds them.
_EXHAUSTIVE_WORK = 2e6  # About the cost of one round of restarts.


def _compute_size_limit(k: int) -> int:
    """Compute the size above which supports say little about the best one of size k."""
    return max(32, 3 * k)


class SubsetSearch:
    """A deterministic search: `run_greedy_search` is fast, and `run_restarts` is thorough.

    Sizes count variables, which may have several columns each.

    Both continue past the requested size while columns fit better than noise, as a good small
    support is often found by backward elimination from a large one.

    ``near`` gives a warm start from another search on the same columns, with other row weights,
    another response or transformed rows.
    """

    def __init__(self, regression: Regression, df: int, near: SubsetSearch | None = None) -> None:
        self.working_set: WorkingSet = WorkingSet(regression, near.working_set if near else None)
        n, p = regression.design.n_samples, regression.design.n_features
        is_grouped = regression.design.n_variables < p
        self._supports = (
            GroupedSupports(self.working_set, df)
            if is_grouped
            else BestSupports(p, df, min(n, p, df - 1))
        )
        self._supports.set_columns(self.working_set.gram, self.working_set.scores)
        self._supports.swap_tolerance = _NEGLIGIBLE_SWAP / df
        self._denoised: BestSupports | None = None
        self._greedy_size = self._restarted_size = -1
        self._unconverged_from: int | None = None
        self._expanded_for: list[tuple[set[int], int]] = []
        self._batch_size = _WARM_START_BATCH_SIZE if near else _BATCH_SIZE
        self._fits: dict[bytes, SupportFit] = {}
        self.exhausted = 0
        """Up to this size, every support was tried."""
        if near is not None:
            self._load_warm_start(near)

    def _load_warm_start(self, near: SubsetSearch) -> None:
        paths = [supports for supports in (near._supports, near._denoised) if supports is not None]
        visited = [supports.get_support(k) for supports in paths for k in range(supports.size + 1)]
        self.working_set.add(near.working_set.index[np.concatenate(visited)])
        self._supports.set_columns(self.working_set.gram, self.working_set.scores)
        for supports in paths:
            for size in sorted(
                {
                    supports.selected_size,
                    min(compute_overshoot(supports.selected_size), supports.size),
                }
            ):
                start = self.working_set.find_positions(
                    near.working_set.index[supports.get_support(size)]
                )
                self._supports.run_stepwise(start, size + 1, 0)

    @property
    def size(self) -> int:
        """The largest size with a stored support."""
        return self._supports.size

    @property
    def selected_size(self) -> int:
        """The size that the RIC selects."""
        return self._supports.selected_size

    @property
    def rss(self) -> Floats:
        """An upper bound on the RSS of the best support of each size."""
        return self._supports.rss * self.working_set.total

    def get_support(self, k: int) -> Indices:
        """The best support of size k, as independent columns that span its variables."""
        return np.sort(self.working_set.index[self._supports.get_support(k)])

    def fit(self, k: int) -> SupportFit:
        """Least squares on the best support of size k. A large one may come in any order."""
        supports, positions = self._supports, np.sort(self._supports.get_support(k))
        if (key := positions.tobytes()) in self._fits:
            return self._fits[key]
        if len(positions) < _LARGE_FIT or self.working_set.regression.scale is not None:
            return self.working_set.fit(positions)
        later = range(k, min(k + _LARGE_FIT, supports.size) + 1)
        is_member = np.zeros((len(later), len(self.working_set.index)), bool)
        for row, size in zip(is_member, later, strict=True):
            row[supports.get_support(size)] = True
        lifetimes = np.logical_and.accumulate(is_member[:, positions]).sum(axis=0)
        return self.working_set.fit_incrementally(positions[np.argsort(-lifetimes, kind="stable")])

    def get_alternative_supports(self, k: int) -> list[Indices]:
        """Return a distant support of size k that trails the best by no more than selection bias.

        Among many noisy proxies of a sum, the best can fit y better than the sum's own terms.
        """
        supports, denoised = self._supports, self._denoised
        if isinstance(supports, GroupedSupports):
            return [
                np.sort(self.working_set.index[support]) for support in supports.get_alternatives(k)
            ]
        if denoised is None or not 0 < k <= min(denoised.size, supports.size):
            return []
        fit = self.working_set.fit(denoised.get_support(k))
        is_close = supports.is_close(math.log(max(fit.rss / self.rss[k], 1)), k)
        return [fit.support] if is_close else []

    def has_converged(self, k: int) -> bool:
        """Whether the restarts had stopped finding much better supports of size k."""
        return self._unconverged_from is None or k < self._unconverged_from

    def run_greedy_search(self, k: int) -> None:
        """Search by forward steps, swaps and elimination."""
        if k <= self._greedy_size:
            return
        supports = self._supports
        top = max(min(_INITIAL_MAX_SIZE, supports.df // 3), compute_overshoot(k))
        size_limit = 2 * _compute_size_limit(k)
        focus = min(max(k, supports.selected_size), supports.size)
        for _ in range(_MAX_PASSES):
            self._expand_working_set(focus, top)
            before = supports.rss
            supports.run_stepwise(supports.get_support(focus), top, 0)
            focus = min(max(k, supports.selected_size), supports.size)
            required = min(size_limit, compute_overshoot(focus), supports.max_size)
            if required > top:
                top = min(max(required, top + top // 2), size_limit)
            elif (
                self.working_set.is_complete
                or supports.find_first_improvement(before, focus) is None
            ):
                break
        # If the size limit was below the selected size, a larger k must extend the path.
        self._greedy_size = max(k, (top - 4) * 2 // 3 if focus < top - 4 else top // 4)

    def run_restarts(self, k: int) -> None:
        """Restart until no restart finds a much better support of size k or less."""
        if k > self._restarted_size:
            self._run_restart_rounds(k)
        if self._needs_all_pairs(k):
            self._expand_working_set(min(k, self.size), k, all_pairs=True)
            self._run_restart_rounds(k)
        if isinstance(self._supports, GroupedSupports):
            self._supports.run_swaps(k)

    def _run_restart_rounds(self, k: int) -> None:
        self.run_greedy_search(k)
        supports, self._unconverged_from = self._supports, None
        for _ in range(_MAX_ROUNDS):
            focus = min(
                max(supports.selected_size, k + k // 3, 3), supports.size, _compute_size_limit(k)
            )
            self._run_exhaustive_search(focus)
            if focus <= self.exhausted:
                self._unconverged_from = None
                break
            self._expand_working_set(focus, focus)
            before = supports.rss
            if isinstance(supports, GroupedSupports):
                supports.run_restarts(focus)
            else:
                self._denoised = (
                    run_restart_round(supports, self.working_set, focus) or self._denoised
                )
            self._unconverged_from = supports.find_first_improvement(before, focus + 2)
            if self._unconverged_from is None:
                break
        self._restarted_size = max(k, focus if focus < _compute_size_limit(k) else focus // 2)

    def _needs_all_pairs(self, k: int) -> bool:
        """Whether a support of size k could hold cancelling effects that hashing has missed.

        Otherwise the comparison of all pairs of columns, which is quadratic in p, is skipped.
        """
        if self.working_set.has_all_pairs or k < _MIN_UNHASHED_SET:
            return False
        fit, df = self.fit(self.selected_size), self._supports.df
        distinct_count = count_distinct_effects(fit, df)
        # Each distinct effect takes a feature, and at best the set replaces one of them.
        if k < distinct_count - 1 + _MIN_UNHASHED_SET:
            return False
        return self.selected_size > distinct_count or has_excess_scores(fit, df)

    def _expand_working_set(self, focus: int, top: int, all_pairs: bool = False) -> None:
        """Expand the working set in one pass, unless an earlier pass covered a similar support."""
        supports = self._supports
        selected = set(supports.get_support(min(supports.selected_size, focus)).tolist())
        is_covered = any(
            selected <= covered and focus <= size * 5 // 4 + 3
            for covered, size in self._expanded_for
        )
        if self.working_set.is_complete or (is_covered and not all_pairs):
            return
        positions, fit = np.sort(supports.get_support(focus)), self.fit(focus)
        self._expanded_for.append((set(positions.tolist()), focus))
        # The test is likely to request this fit, and can then reuse its pass.
        self._fits = {positions.tobytes(): fit}
        count = max(self._batch_size * (1 if focus else 2), 2 * top)
        gains = self.working_set.expand_columns(fit, count, all_pairs=all_pairs)
        supports.set_columns(self.working_set.gram, self.working_set.scores)
        if isinstance(supports, GroupedSupports):
            supports.expand_working_set(fit, gains, count, top)

    def _run_exhaustive_search(self, focus: int) -> None:
        p, top = len(self.working_set.index), self.exhausted
        while top < focus and math.comb(p, top) * (p + 100) * (top + 1) <= _EXHAUSTIVE_WORK:
            top += 1
        if self.working_set.is_complete and self._supports.n_features == p and top > self.exhausted:
            self._supports.enumerate_supports(top)
            self._supports.run_stepwise(self._supports.get_support(top), 2 * top + 4, 0)
            self.exhausted = top


def create_search(problem: Problem) -> SubsetSearch:
    """Create a search for the problem's own response."""
    return SubsetSearch(Regression(problem.design, problem.y), problem.df)
