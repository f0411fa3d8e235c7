"""The search for the smallest support whose boosted null model is not rejected.

It is a floating search: backward elimination, with forward steps where a deletion fails. It runs
once for all counts, so its result depends neither on k0 nor on the level.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice

import numpy as np

from howsparse.methods.nonparametric._scores import ErrorStructure
from howsparse.methods.nonparametric._screen import Nonlinearity
from howsparse.methods.nonparametric._table import FeatureTable
from howsparse.methods.nonparametric._test import SupportTest, convert_to_chi2
from howsparse.methods.nonparametric._trees import BoostedTrees

_ACCEPTED_PVALUE = 0.2  # A support with a larger p-value stands at all usual levels.
_REJECTED_PVALUE = 1e-3  # A count with no larger p-value is rejected at all usual levels.
_REDUNDANT_PVALUE = 0.01  # Members with larger p-values are deleted several at a time.
_MAX_RETAINED_COUNT = 3  # Of those, in each step.
_DELETION_COUNT = 3  # At each size, the deletions that get trees of their own.
_MAX_RESTART_SIZE = 6  # Larger supports are found by deletions and swaps alone.
_SWAP_COUNT = 2  # At each size. A proxy that hides a true feature takes one.
_OWN_TEST_COUNT = 3  # The smallest counts, by which scans rank regions, get p-values of their own.
_INITIAL_STRIDE_DIVISOR = (
    6  # A large support first loses this fraction of its members in each step.
)
# The importance of a member is its χ² plus this multiple of the RSS that it saves. The χ² misses
# irregular effects, and the RSS favours features with many values.
_RSS_WEIGHT = 0.3
# Importance seldom falls when other members are deleted, so a larger one is not measured again.
_SETTLED_IMPORTANCE = 40.0


class BoostedSearch:
    """Tests supports on demand, and keeps the best of each size."""

    def __init__(
        self, table: FeatureTable, nonlinearity: Nonlinearity, structures: Sequence[ErrorStructure]
    ) -> None:
        self._table, self._structures = table, structures
        self._selected, self._pool = nonlinearity.selected, nonlinearity.pool
        self._starts = nonlinearity.starts
        self._successors: dict[frozenset[int], frozenset[int]] = {}
        """For each tested support, itself with the most significant further variable."""
        self._unrejected: list[frozenset[int]] = []
        self._best_by_size: dict[int, SupportTest] = {}
        self._member_pvalues: dict[int, float] = {}
        self._importances: dict[int, float] = {}

    def find_best_test(self, k: int) -> SupportTest:
        """Return the test of largest p-value among the supports of at most k variables.

        If the search stopped above k, it is that of the smallest size, whose rejection implies k's.
        """
        path = self._path
        size = max(k, min(path))
        if k < min(size, _OWN_TEST_COUNT):
            ranked = sorted(path[size].support, key=lambda m: -self._importances.get(m, 0.0))
            return min(self.test_support(ranked[:k]), path[size], key=lambda test: test.pvalue)
        return max((path[own] for own in sorted(path) if own <= size), key=lambda t: t.pvalue)

    def list_unrejected_supports(self, size: int) -> list[frozenset[int]]:
        """Return the supports of ``size`` variables that were not rejected, with the restarts."""
        untested = dict.fromkeys(self._generate_restarts(size)).keys() - self._successors.keys()
        restarts = [own for own in untested if self.test_support(own).pvalue > _REDUNDANT_PVALUE]
        return [support for support in self._unrejected if len(support) == size] + restarts

    def test_support(self, support: Iterable[int]) -> SupportTest:
        """Test one support, outside the search."""
        variables = sorted(support)
        best = self._best_by_size.get(len(variables))
        if best is not None and list(best.support) == variables:
            return best
        models = [
            BoostedTrees(self._table, response, variables) for response in self._table.responses
        ]
        return SupportTest(models, self._pool, self._structures)

    @cached_property
    def _path(self) -> dict[int, SupportTest]:
        # Starting from the whole pool finds the features that have no linear correlation with y.
        test = self._run_forward_steps(self._record_support({*self._selected, *self._pool}))
        unselected = [member for member in test.support if member not in self._selected]
        test = self._delete_several(test, self._rank_members(test, unselected), 0) or test
        stride = len(test.support) // _INITIAL_STRIDE_DIVISOR
        while test.support and test.pvalue > _REJECTED_PVALUE:
            ranked = self._rank_members(test, test.support)
            smaller = self._delete_several(test, ranked, stride)
            stride = min(stride, len(test.support) - len(smaller.support)) if smaller else 0
            test = smaller or self._delete_one(test, ranked)
            # A restart may have found a still smaller support that is not rejected.
            accepted = (
                own for own in self._best_by_size.values() if own.pvalue > _REDUNDANT_PVALUE
            )
            test = min([test, *accepted], key=lambda own: len(own.support))
        self._fill_path()
        return self._best_by_size

    def _fill_path(self) -> None:
        """Step forward from each undecided size, as the deletions may have skipped larger ones."""
        path, size = self._best_by_size, min(self._best_by_size)
        while size < max(path) and not (size in path and path[size].pvalue > _ACCEPTED_PVALUE):
            if size in path and path[size].pvalue > _REJECTED_PVALUE:
                test = path[size]
                for variable in islice(test.variable_pvalues, _SWAP_COUNT):
                    if (support := frozenset([*test.support, variable])) not in self._successors:
                        self._record_support(support)
            size += 1

    def _record_support(self, support: Iterable[int]) -> SupportTest:
        test = self.test_support(support)
        variables = frozenset(test.support)
        self._successors[variables] = variables.union(islice(test.variable_pvalues, 1))
        if test.pvalue > _REDUNDANT_PVALUE:
            self._unrejected.append(variables)
        best = self._best_by_size.get(len(test.support))
        if best is None or test.pvalue > best.pvalue:
            self._best_by_size[len(test.support)] = test
        return test

    def _run_forward_steps(self, test: SupportTest) -> SupportTest:
        """Add the significant variables until the support is no longer rejected."""
        while test.pvalue <= _ACCEPTED_PVALUE and (pvalues := test.variable_pvalues):
            count = sum(pvalue < _REDUNDANT_PVALUE for pvalue in pvalues.values())
            test = self._record_support([*test.support, *islice(pvalues, max(count, 1))])
        return test

    def _rank_members(self, test: SupportTest, members: Sequence[int]) -> list[int]:
        """Order ``members`` from the weakest to the strongest."""
        known = self._importances
        for position, member in enumerate(sorted(members, key=lambda m: known.get(m, 0.0))):
            if position < _DELETION_COUNT or known.get(member, 0.0) < _SETTLED_IMPORTANCE:
                effect = test.measure_member(member)
                self._member_pvalues[member] = effect.pvalue
                known[member] = convert_to_chi2(effect.pvalue) + _RSS_WEIGHT * effect.rss_increase
        return sorted(members, key=known.__getitem__)

    def _delete_several(
        self, test: SupportTest, ranked: Sequence[int], stride: int
    ) -> SupportTest | None:
        """Delete the redundant members, or the ``stride`` weakest. Halve that until it succeeds."""
        count = sum(self._member_pvalues[member] > _REDUNDANT_PVALUE for member in ranked)
        # Correlated members mask each other, so the strongest of the redundant ones stay.
        count -= min(count // 3, _MAX_RETAINED_COUNT)
        count = max(count, stride if test.pvalue > _ACCEPTED_PVALUE else 0)
        while count > 1:
            support = frozenset(test.support).difference(ranked[:count])
            if support not in self._successors:
                smaller = self._record_support(support)
                if smaller.pvalue > _REDUNDANT_PVALUE:
                    return smaller
            count //= 2
        return None

    def _delete_one(self, test: SupportTest, ranked: Sequence[int]) -> SupportTest:
        """Return the best support found with one variable less."""
        size = len(test.support) - 1
        for swaps_left in range(_SWAP_COUNT, -1, -1):
            deletions = [frozenset(test.support) - {member} for member in ranked[:_DELETION_COUNT]]
            for support in chain(deletions, self._generate_restarts(size)):
                if (
                    support not in self._successors
                    and self._record_support(support).pvalue > _ACCEPTED_PVALUE
                ):
                    return self._best_by_size[size]
            # The best deletion may lack another variable more than the one that it lost.
            best = self._best_by_size[size]
            swapped = self._successors[frozenset(best.support)]
            if not swaps_left or len(swapped) == size or swapped in self._successors:
                break
            test = self._record_support(swapped)
            if test.pvalue <= max(best.pvalue, _REJECTED_PVALUE):
                break
            ranked = self._rank_members(test, test.support)
        return self._best_by_size[size]

    def _generate_restarts(self, size: int) -> Iterator[frozenset[int]]:
        """Deletions miss a support whose members were each redundant beside several proxies."""
        if 0 < size <= _MAX_RESTART_SIZE:
            yield from (self._extend_start(start, size) for start in self._starts)
            yield from (frozenset(ranked[:size]) for ranked in self._gain_rankings)

    def _extend_start(self, start: Sequence[int], size: int) -> frozenset[int]:
        """Run forward selection from the variables ``start``, up to ``size`` variables."""
        support = frozenset(start[:size])
        for _ in range(size - len(support)):
            if support not in self._successors:
                self._record_support(support)
            support = self._successors[support]
        return support

    @cached_property
    def _gain_rankings(self) -> list[list[int]]:
        """Rankings by split gain: by recursive elimination, and among all variables."""
        remaining = sorted({*self._selected, *self._pool})
        eliminated: list[int] = []
        rankings = []
        while len(remaining) > 1:
            models = (BoostedTrees(self._table, y, remaining) for y in self._table.responses)
            gains = np.sum([model.compute_split_gains() for model in models], axis=0)
            ranked = [remaining[position] for position in np.argsort(-gains, kind="stable")]
            rankings.append([*ranked, *eliminated])
            kept_count = len(ranked) * 2 // 3
            remaining, eliminated = ranked[:kept_count], rankings[-1][kept_count:]
        return rankings[-1:] + rankings[:1]
