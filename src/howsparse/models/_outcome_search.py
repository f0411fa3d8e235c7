"""The search for the supports of largest likelihood."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.data import Problem
from howsparse.models._base import find_best_supports
from howsparse.models._multinomial import Multinomial
from howsparse.models._outcome_family import PERFECT_RESIDUAL, Estimate, add_ridge
from howsparse.models._outcome_fitter import LikelihoodFitter
from howsparse.search import (
    Regression,
    SubsetSearch,
    find_independent_columns,
    find_largest,
)

_MAX_REWEIGHTINGS = 3  # The weights hardly change once the strong features are selected.
_OVERSHOOT = 2  # A good support is often found only by elimination from a slightly larger one.
# Approximate scores rank the best addition among the first few, and the best swap among fewer.
_ADDITION_CANDIDATES, _SWAP_CANDIDATES = 10, 3
_MIN_SWAP_CORRELATION = 0.1  # A squared partial correlation. Elimination finds any other swap.
# Wald statistics understate very large effects, so this many of the smallest are refitted.
_ELIMINATION_CANDIDATES = 3


class SupportSearch(ABC):
    """Finds supports for one family, starting from the subset search of the linear model."""

    def __init__(self, problem: Problem, fitter: LikelihoodFitter) -> None:
        self._problem, self._fitter = problem, fitter

    @abstractmethod
    def find_supports(self, k: int, linear: SubsetSearch) -> list[Indices]:
        """Return the best support of size k, and any close alternatives, each sorted."""

    def find_top_columns(self, support: Indices) -> Indices | None:
        """Return columns with large scores given ``support``, unless the linear search has them."""
        return None

    def _impute_columns(self, searches: Sequence[SubsetSearch], k: int) -> None:
        if self._fitter.design.missing_counts.any():
            for search in searches:
                self._fitter.imputer.impute_influential(search, k)
            self._fitter.clear_cache()


class ReweightedSearch(SupportSearch):
    """For one linear predictor: least-squares subset searches on the working response."""

    def __init__(self, problem: Problem, fitter: LikelihoodFitter) -> None:
        super().__init__(problem, fitter)
        self._searches: list[SubsetSearch] | None = None

    def find_supports(self, k: int, linear: SubsetSearch) -> list[Indices]:
        self._impute_columns([linear], k)
        if self._searches is None and k:
            self._searches = self._run_reweighted_searches(linear)
        supports = find_best_supports([linear, *(self._searches or ())], k)
        best = min(supports, key=self._fitter.compute_aic)
        # The likelihood ignores dependence between rows, which the linear search allows for.
        if self._problem.design.is_transformed and not np.array_equal(best, supports[0]):
            return [best, supports[0]]
        return [best]

    def _run_reweighted_searches(self, search: SubsetSearch) -> list[SubsetSearch]:
        """Each search takes its weights from the selected support of the one before."""
        fitter, searches = self._fitter, list[SubsetSearch]()
        support = np.sort(search.get_support(search.selected_size))
        while len(support) and len(searches) < _MAX_REWEIGHTINGS:
            (residual,) = fitter.family.compute_residuals(fitter.fit_support(support))
            regression = fitter.build_working_regression(residual)
            search = SubsetSearch(regression, self._problem.df, near=search)
            search.run_restarts(1)
            searches.append(search)
            previous, support = support, np.sort(search.get_support(search.selected_size))
            if np.array_equal(previous, support):
                break
        return searches


class _Candidate(NamedTuple):
    """A fitted support."""

    aic: float
    support: Indices
    coef: Floats


class _Moves(NamedTuple):
    """The most promising changes to one support, by the quadratic approximation of its loss."""

    supports: list[Indices]
    """The support with the best addition, and with the best swap if that promises a gain."""
    top_columns: Indices


class MultinomialSearch(SupportSearch):
    """For several classes: forward steps, swaps and backward elimination on the likelihood.

    A least-squares search for each class indicator supplies the starting supports, since it also
    finds effects that cancel and features that proxies hide.
    """

    def __init__(self, problem: Problem, fitter: LikelihoodFitter, family: Multinomial) -> None:
        super().__init__(problem, fitter)
        self._family, self._design = family, fitter.design
        self._searches: list[SubsetSearch] = []
        self._best: dict[int, _Candidate] = {}
        self._aics: dict[bytes, float] = {}
        self._moves: dict[bytes, _Moves] = {}

    def find_supports(self, k: int, linear: SubsetSearch) -> list[Indices]:
        self._evaluate_support(np.empty(0, np.intp))
        if k == 0:
            return [self._best[0].support]
        combined = self._combine_class_supports(k, linear)
        self._evaluate_support(combined)
        size = max(size for size in self._best if size < k)
        while size < k + _OVERSHOOT and self._try_moves(size, until_stable=size == k):
            size += 1
        if size < k:
            return [self._best[size].support]
        eliminated: list[Indices] = []
        for larger in range(size, k, -1):
            eliminated = self._eliminate_weakest(self._best[larger])
        self._try_moves(k, until_stable=True)

        # A noise feature can outscore a weak true one, whose proxies then all remain significant.
        # So supports that are at most √p times less likely than the best are tested too.
        best = self._best[k]
        limit = best.aic + np.log(self._design.n_features)
        supports = [best.support, *(s for s in eliminated if self._aics[s.tobytes()] <= limit)]
        if self._problem.design.is_transformed:
            supports.append(combined)
        return list({support.tobytes(): support for support in supports}.values())

    def find_top_columns(self, support: Indices) -> Indices:
        return self._get_moves(support).top_columns

    def _combine_class_supports(self, k: int, linear: SubsetSearch) -> Indices:
        """Reduce the union of the classes' supports to k variables, by multivariate regression."""
        problem, design = self._problem, self._problem.design
        assert problem.outcome is not None
        if not self._searches:
            responses = design.adjust(problem.outcome.null_scores[:, 1:]).T
            others = (
                SubsetSearch(Regression(design, y), problem.df, near=linear) for y in responses
            )
            self._searches = [linear, *others]
        for search in self._searches:
            search.run_restarts(k)
        self._impute_columns(self._searches, k)
        sizes = [
            k,
            *(min(k, search.selected_size + 1, search.size) for search in self._searches[1:]),
        ]
        columns = np.concatenate(
            list(map(SubsetSearch.get_support, self._searches, sizes, strict=True))
        )
        columns = np.fromiter(dict.fromkeys(columns.tolist()), np.intp)
        values = design.read_columns(columns)
        responses = np.column_stack([s.working_set.regression.y for s in self._searches])
        systems = [
            (
                values.T @ values,
                values.T @ (responses / np.linalg.norm(responses, axis=0).clip(1e-300)),
            )
        ]
        variables = np.unique(design.variables[columns])
        is_kept = eliminate_variables(systems, variables[:, None] == design.variables[columns], k)
        return self._get_spanning_columns(variables[is_kept])

    def _get_spanning_columns(self, variables: Indices) -> Indices:
        columns = np.sort(self._design.get_variable_columns(variables))
        return columns[find_independent_columns(self._design.read_columns(columns))]

    def _evaluate_support(self, support: Indices, near: _Candidate | None = None) -> None:
        """Fit ``support``, starting from the coefficients that it shares with ``near``."""
        if support.tobytes() in self._aics:
            return
        start, fixed_count = None, self._fitter.covariates.shape[1]
        if near is not None:
            start = np.zeros((fixed_count + len(support), near.coef.shape[1]))
            is_fixed = np.ones(fixed_count, bool)
            start[np.r_[is_fixed, np.isin(support, near.support)]] = near.coef[
                np.r_[is_fixed, np.isin(near.support, support)]
            ]
        aic = self._aics[support.tobytes()] = self._fitter.compute_aic(support, start)
        size = len(np.unique(self._design.variables[support]))
        if size not in self._best or aic < self._best[size].aic:
            self._best[size] = _Candidate(aic, support, self._fitter.fit_support(support).coef)

    def _try_moves(self, size: int, until_stable: bool) -> bool:
        """Try the moves of the best support of ``size``. Return whether a larger one is known."""
        while True:
            current = self._best[size]
            for support in self._get_moves(current.support, current.coef).supports:
                self._evaluate_support(support, current)
            if not until_stable or self._best[size].aic >= current.aic:
                return size + 1 in self._best

    def _eliminate_weakest(self, candidate: _Candidate) -> list[Indices]:
        """Fit and return the supports that lack one of the weakest members."""
        owners = self._design.variables[candidate.support]
        estimate = self._fitter.fit_support(candidate.support, candidate.coef)
        probabilities = self._family.compute_probabilities(estimate)
        information = self._family.compute_derivatives(estimate.terms, probabilities)[1]
        membership = self._flag_parameters(owners, estimate)
        covariance = np.linalg.inv(add_ridge(information))
        statistics = compute_wald_statistics(estimate.coef.reshape(-1, 1), covariance, membership)
        order = np.argsort(statistics - 2 * membership.sum(axis=1))[:_ELIMINATION_CANDIDATES]
        supports = [candidate.support[owners != variable] for variable in np.unique(owners)[order]]
        for support in supports:
            self._evaluate_support(support, candidate)
        return supports

    def _flag_parameters(self, owners: Indices, estimate: Estimate) -> Mask:
        """For each distinct entry of ``owners``, flag the parameters of its columns."""
        padded = np.r_[np.full(self._fitter.covariates.shape[1], -1), owners]
        return np.unique(owners)[:, None] == np.repeat(padded, estimate.coef.shape[1])

    def _get_moves(self, support: Indices, start: Floats | None = None) -> _Moves:
        if (key := support.tobytes()) not in self._moves:
            self._moves[key] = self._find_moves(support, self._fitter.fit_support(support, start))
        return self._moves[key]

    def _find_moves(self, support: Indices, estimate: Estimate) -> _Moves:
        """Rank a shortlist by Rao's score statistic, and its swaps by that less Wald's."""
        design, family, m = self._design, self._family, self._family.predictor_count
        probabilities = family.compute_probabilities(estimate)
        scores = family.compute_scores(probabilities)
        if np.abs(scores).max() < PERFECT_RESIDUAL:
            return _Moves([], support[:0])
        variables, counterparts = self._shortlist_variables(support, scores[:, 1:])
        if not len(variables):
            return _Moves([], support[:0])
        columns, owners = design.get_variable_columns(variables), design.variables[support]
        added = self._fitter.standardise_terms(self._fitter.imputer.read_columns(columns))[0]
        score, information = family.compute_derivatives(
            np.hstack([estimate.terms, added]), probabilities
        )
        information, size, coef = add_ridge(information), estimate.coef.size, estimate.coef.ravel()
        covariance = np.linalg.inv(information[:size, :size])
        projection = covariance @ information[:size, size:]
        members = dict(zip(np.unique(owners), self._flag_parameters(owners, estimate), strict=True))

        # All gains are decreases of Akaike's criterion.
        gains, swap_gains = np.zeros(len(variables)), np.zeros(len(variables))
        parameter_owners = np.repeat(design.variables[columns], m)
        for i, (variable, member) in enumerate(zip(variables, counterparts, strict=True)):
            own = np.flatnonzero(parameter_owners == variable)
            rows = information[size + own]
            own_covariance = np.linalg.inv(
                rows[:, size + own] - rows[:, :size] @ projection[:, own]
            )
            own_coef = own_covariance @ score[size + own]
            gains[i] = own_coef @ score[size + own] - 2 * len(own)
            if member >= 0:
                is_member = members[member]
                shift = projection[is_member][:, own]
                rest = coef[is_member] - shift @ own_coef
                variance = covariance[is_member][:, is_member] + shift @ own_covariance @ shift.T
                swap_gains[i] = gains[i] - rest @ np.linalg.solve(variance, rest) + 2 * len(rest)

        supports = [self._get_spanning_columns(np.r_[np.unique(owners), variables[gains.argmax()]])]
        if swap_gains.max() > 0:
            best = swap_gains.argmax()
            kept = np.setdiff1d(owners, counterparts[best])
            supports.append(self._get_spanning_columns(np.r_[kept, variables[best]]))
        top = variables[find_largest(gains, _SWAP_CANDIDATES)]
        return _Moves(supports, design.get_variable_columns(top))

    def _shortlist_variables(self, support: Indices, scores: Floats) -> tuple[Indices, Indices]:
        """Return candidates from one pass over X, each with the member it may replace, or −1."""
        design = self._design
        gains, norms, shared = self._fitter.approximate_scores(support, scores)
        totals = np.bincount(design.variables, gains - scores.shape[1])
        totals[np.bincount(design.variables, gains) == 0] = -np.inf
        additions = find_largest(totals, _ADDITION_CANDIDATES)
        counterparts = dict.fromkeys(additions[totals[additions] > -np.inf].tolist(), -1)
        correlations = shared**2 / (shared**2 + norms[:, None]) * (gains > 0)[:, None]
        for column, correlation in zip(support, correlations.T, strict=True):
            proxies = np.flatnonzero(correlation > _MIN_SWAP_CORRELATION)
            best = proxies[find_largest((gains * correlation**2)[proxies], _SWAP_CANDIDATES)]
            counterparts |= dict.fromkeys(design.variables[best].tolist(), design.variables[column])
        return np.array(list(counterparts), np.intp), np.array(list(counterparts.values()), np.intp)


def compute_wald_statistics(coef: Floats, covariance: Floats, membership: Mask) -> Floats:
    """Return the statistic of each row of ``membership``, summed over the columns of ``coef``."""
    return np.array(
        [
            np.vdot(coef[own], np.linalg.solve(covariance[own][:, own], coef[own]))
            for own in membership
        ]
    )


def eliminate_variables(
    systems: Sequence[tuple[Floats, Floats]], membership: Mask, count: int
) -> Mask:
    """Flag the ``count`` variables that remain after backward elimination by least squares.

    Each system holds the Gram matrix of the terms and their products with some responses, and the
    increases in RSS are summed. ``membership`` flags the terms of each variable.
    """
    is_kept = np.ones(len(membership), bool)
    while is_kept.sum() > count:
        is_active, increases = ~membership[~is_kept].any(axis=0), np.zeros(is_kept.sum())
        for gram, products in systems:
            inverse = np.linalg.inv(add_ridge(gram[is_active][:, is_active]))
            own = membership[is_kept][:, is_active]
            increases += compute_wald_statistics(inverse @ products[is_active], inverse, own)
        is_kept[np.flatnonzero(is_kept)[increases.argmin()]] = False
    return is_kept
