"""The best support found for each size, where a variable may have several columns."""

import math
from dataclasses import dataclass

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.search._fit import SupportFit
from howsparse.search._kernels import ROUNDING
from howsparse.search._ranking import find_largest
from howsparse.search._restarts import run_restart_round
from howsparse.search._span import Span
from howsparse.search._supports import EXACT_FIT, BestSupports, compute_overshoot
from howsparse.search._working_set import WorkingSet

_SWAPPED_MEMBERS = 12  # Swaps are tried for the weakest members only, since each costs a refit.
_COLUMNS_PER_CANDIDATE = (
    4  # Complete variables may add about as many columns as the single candidates.
)
_SATURATED = 1e3  # Above any log variance: a fit that leaves no degree of freedom comes last.

Members = frozenset[int]


@dataclass(frozen=True, eq=False)
class _Entry:
    members: Members
    support: Indices
    rss: float
    log_variance: float
    """The log residual variance, whose expectation a noise variable leaves unchanged."""
    value: float
    """The log residual variance plus the selection bias of variables of these widths."""


class GroupedSupports(BestSupports):
    """Sizes count variables. A support is a set of independent positions that span them."""

    def __init__(self, working_set: WorkingSet, df: int) -> None:
        self._working_set, self._design = working_set, working_set.regression.design
        super().__init__(self._design.n_variables, df, min(self._design.n_variables, df - 1))
        self._widths = np.bincount(self._design.variables)
        log_variance = -math.log(df)
        empty = _Entry(frozenset(), np.empty(0, np.int64), 1.0, log_variance, log_variance)
        self._entries, self._best_entries, self._min_variance = (
            {empty.members: empty},
            {0: empty},
            {0: empty},
        )
        self._weakest: dict[Members, list[int]] = {}
        self._denoised: dict[Members, BestSupports] = {}
        self._restarted: set[tuple[Members, int, int]] = set()

    def set_columns(self, gram: Floats, scores: Floats) -> None:
        super().set_columns(gram, scores)
        codes = self._design.variables[self._working_set.index]
        is_loaded = np.bincount(codes, minlength=len(self._widths)) == self._widths
        self._span = Span(gram, scores, np.where(is_loaded[codes], codes, -1), self.df)
        self._grown: dict[Members, Members | None] = {}

    @property
    def selected_size(self) -> int:
        return min(range(self.size + 1), key=lambda k: self._best_entries[k].value)

    def get_support(self, k: int) -> Indices:
        return self._best_entries[k].support.copy()

    def get_alternatives(self, k: int) -> list[Indices]:
        """Return other good supports: of least residual variance, and for a denoised y.

        A weak effect spread over a wide variable can rank below a narrow noise variable, and still
        be significant in the sum over its columns. A saturated fit can never be rejected.
        """
        if not 0 < k <= self.size:
            return []
        widest, alternatives = find_largest(self._widths.astype(float), k), []
        if self._widths[widest].sum() >= self.df:
            self._evaluate_support(self._load_variables(widest))
        for given, supports in self._denoised.items():
            if 0 < k - len(given) <= supports.size:
                alternative = self._evaluate_support(
                    given | self._load_owners(supports.get_support(k - len(given)))
                )
                if self.is_close(alternative.value - self._best_entries[k].value, k):
                    alternatives.append(alternative)
        alternatives.append(self._min_variance[k])
        return [
            alternative.support
            for alternative in dict.fromkeys(alternatives)
            if alternative is not self._best_entries[k]
        ]

    def expand_working_set(self, fit: SupportFit, gains: Floats, count: int, top: int) -> None:
        """Load the top-scoring variables, given each column's reduction of the RSS."""
        variance = max(fit.rss, 1e-300) / max(self.df - len(fit.support), 1)
        sums = np.bincount(self._design.variables, gains / variance)
        peaks = np.zeros(len(sums))
        np.maximum.at(peaks, self._design.variables, gains / variance)
        # Both are about standard normal for a variable of noise.
        pooled = np.sqrt(2 * sums) - np.sqrt(2 * self._widths - 1)
        ranked = find_largest(
            np.maximum(pooled, np.sqrt(peaks) - np.sqrt(2 * np.log(self._widths))), count
        )
        fitting = np.count_nonzero(
            np.cumsum(self._widths[ranked]) <= _COLUMNS_PER_CANDIDATE * count
        )
        self._load_variables(ranked[: max(fitting, top)])

    def run_stepwise(
        self, start: Indices, top: int, low: int, banned: Mask | None = None
    ) -> Indices:
        return self._run_stepwise(self._load_owners(start), top, low)

    def _run_stepwise(self, members: Members, top: int, low: int) -> Indices:
        while len(members) < min(top, self.max_size) and (
            grown := self._add_best_variable(members)
        ):
            members = grown
        oversized = self._evaluate_support(members).support
        while len(members) > low:
            members -= {self._rank_members(members)[0]}
            self._evaluate_support(members)
        return oversized

    def run_swaps(self, k: int) -> None:
        """Apply the best swap to the support of size k, until none improves it."""
        tried = None
        while 0 < k <= self.size and (best := self._best_entries[k]) is not tried:
            if tried is not None:
                self._run_stepwise(best.members, k + 2, k - 1)
            tried = best
            self._add_best_variable(self._best_entries[k - 1].members)
            for member in self._rank_members(best.members)[:_SWAPPED_MEMBERS]:
                self._add_best_variable(best.members - {member})

    def run_restarts(self, focus: int) -> None:
        """Restart on single columns, for y and for y less the fit of its wide variables."""
        self.run_swaps(self.selected_size)
        best = self._best_entries[self.selected_size]
        wide = frozenset(v for v in best.members if self._widths[v] > 1)
        for members in dict.fromkeys([frozenset[int](), wide]):
            if (key := (members, focus, len(self.scores))) in self._restarted:
                continue
            self._restarted.add(key)
            p = self._design.n_features
            columns = BestSupports(p, self.df, min(p, self.df - 1))
            columns.set_columns(self.gram, self._compute_partial_scores(best, members))
            columns.run_stepwise(best.support[:0], compute_overshoot(focus), 0)
            if not columns.size:
                continue
            if denoised := run_restart_round(columns, self._working_set, min(focus, columns.size)):
                self._denoised[members] = denoised
            max_steps = min(max(focus - len(members), 1), columns.size)
            for size in sorted({min(columns.selected_size, max_steps), max_steps}):
                start = members | self._load_owners(columns.get_support(size))
                self._run_stepwise(start, len(start) + 2, 0)
        self.run_swaps(self.selected_size)

    def _compute_partial_scores(self, entry: _Entry, members: Members) -> Floats:
        """Compute the scores of the normalised partial residual of y without ``members``."""
        support = entry.support
        own = np.isin(self._design.variables[self._working_set.index[support]], list(members))
        if not own.any():
            return self.scores
        coef = np.linalg.solve(self.gram[np.ix_(support, support)], self.scores[support])[own]
        scores = self.scores - coef @ self.gram[support[own]]
        rest = 1 - coef @ (self.scores + scores)[support[own]]
        return scores / math.sqrt(rest) if rest > EXACT_FIT else 0 * scores

    def _load_variables(self, variables: Indices) -> Members:
        if not self._working_set.is_complete:
            self._working_set.add(self._design.get_variable_columns(np.unique(variables)))
        if len(self._working_set.index) > len(self.scores):
            self.set_columns(self._working_set.gram, self._working_set.scores)
        return frozenset(variables.tolist())

    def _load_owners(self, positions: Indices) -> Members:
        return self._load_variables(self._design.variables[self._working_set.index[positions]])

    def _compute_criteria(
        self, rss: Floats, df: np.ndarray, ranks: np.ndarray
    ) -> tuple[Floats, Floats]:
        """Compute the log variance after variables use ``ranks`` of ``df``, and its selection bias.

        The maximum of V χ² variables with w degrees of freedom is near w + 2·log V + 2√(w·log V).
        """
        left = np.maximum(df - ranks, 0.5)
        bias = self.penalty + math.sqrt(2 * self.penalty) * (np.sqrt(np.maximum(ranks, 1)) - 1)
        return np.log(rss / left), bias / np.sqrt(np.maximum(df, 0.5) * left)

    def _evaluate_support(self, members: Members) -> _Entry:
        if members in self._entries:
            return self._entries[members]
        span, k = self._span, len(members)
        span.set_members(members)
        ranks, rss = -np.sort(-span.ranks), span.rss
        logs, bias = self._compute_criteria(
            np.array(rss), self.df - np.cumsum(ranks) + ranks, ranks
        )
        log_variance, value = float(logs[-1]), float(logs[-1] + bias.sum())
        if ranks.sum() >= self.df:
            rss, log_variance, value = ROUNDING, -_SATURATED, _SATURATED
        entry = self._entries[members] = _Entry(members, span.support, rss, log_variance, value)
        # Smaller gains may be rounding, which differs between storages.
        if k not in self._best_entries or value < self._best_entries[k].value - 1e-7:
            self._best_entries[k] = entry
            self._reserve_sizes(k)
            self._rss[k : k + 1] = rss
        if k not in self._min_variance or log_variance < self._min_variance[k].log_variance - 1e-7:
            self._min_variance[k] = entry
        return entry

    def _add_best_variable(self, members: Members) -> Members | None:
        """Add the best variable, if any helps. The one of least variance is also evaluated."""
        if members not in self._grown:
            span, self._grown[members] = self._span, None
            self._evaluate_support(members)
            span.set_members(members)
            gains, df = span.compute_gains(), np.array(self.df - span.ranks.sum())
            gains[np.searchsorted(span.variables, span.members)] = 0
            if span.rss > EXACT_FIT and df > 0 and (useful := gains > ROUNDING**2).any():
                rss = np.maximum(span.rss - gains[useful], ROUNDING)
                logs, bias = self._compute_criteria(rss, df, span.widths[useful])
                logs[span.widths[useful] >= df] = _SATURATED
                chosen = span.variables[useful][[np.argmin(logs + bias), np.argmin(logs)]]
                entries = [
                    self._evaluate_support(members | {variable}) for variable in chosen.tolist()
                ]
                self._grown[members] = min(entries, key=lambda entry: entry.value).members
        return self._grown[members]

    def _rank_members(self, members: Members) -> list[int]:
        """Rank the members by increasing loss from their removal."""
        if members not in self._weakest:
            span = self._span
            span.set_members(members)
            ranks = span.ranks
            df = self.df - ranks.sum() + ranks
            logs, bias = self._compute_criteria(
                span.rss / (span.rss + span.compute_losses()), df, ranks
            )
            priority = -logs - bias - np.log(np.maximum(df, 0.5))
            self._weakest[members] = [span.members[i] for i in np.argsort(priority, kind="stable")]
        return self._weakest[members]
