"""The search for features with nonlinear effects, which may have no linear correlation with y.

Screened features are fitted with more terms than are needed. Proxies of a nonlinear effect add
nothing to that fit, so backward elimination to k features removes them first.
"""

import math
from collections.abc import Iterator

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.data import Problem
from howsparse.design import Block
from howsparse.models._base import solve_least_squares
from howsparse.models._imputation import Imputer
from howsparse.models._terms import (
    Terms,
    build_linear_terms,
    build_spline_terms,
    select_interaction_terms,
)
from howsparse.models._variance_weights import compute_normal_scores, is_binary, is_non_normal
from howsparse.search import (
    SubsetSearch,
    compute_rss_path,
    find_independent_columns,
    find_largest,
    run_forward_selection,
    select_by_ric,
)

_MAX_SUPPORT_SIZE = 24  # Larger supports come from the linear search, and then get their terms.
_EXTRA_LINEAR_FEATURES = 5  # The linear search may rank true features below their proxies.
_SCREENED_PER_SCORE = 3  # A nonlinear effect that matters ranks at the top of some score.
# Close correlates of the leading nonlinear features may fit the nonlinearity better.
_CORRELATES_PER_LEADER, _LEADER_COUNT = 6, 4
_PROBE_COUNT = 12  # Random vectors, which estimate the scale of a squared column's score to 20%.
_MAX_ROUNDS = 3  # Each costs a pass over X. Later rounds run only while nonlinear terms enter.
_ENTRY_Z2 = 8.0  # Lenient, since backward elimination follows.
_NONLINEAR_PENALTY = 7.0  # In error variances. A nonlinear term is the best of several candidates.
_MAX_INTERACTIONS = 8  # For y, and again for the residual. One that matters ranks at the top.
_MIN_RSS = 1e-9  # Relative to the variance of y: the precision of the Gram matrix.
_RIDGE = 1e-12  # Keeps the Gram matrix of nearly collinear terms invertible.
_RIC_MARGIN = 12.0  # Added to 2 log p. Of that, 4 allows for the several scores of each column.


class SplineSearch:
    """Supports for an additive model with interactions, of y and, if needed, of its ranks."""

    def __init__(self, problem: Problem, imputer: Imputer) -> None:
        self._problem, self._imputer = problem, imputer
        self._paths: dict[bool, _EliminationPath] = {}

    def find_supports(self, k: int, search: SubsetSearch, has_link: bool) -> Iterator[Indices]:
        """Yield at most one support for y, and one for its normal scores."""
        problem, design = self._problem, self._problem.design
        if not 0 < k < design.n_variables:
            return
        seen, k = [], min(k, _MAX_SUPPORT_SIZE)
        needs_ranks = (has_link and not is_binary(problem.raw_y)) or is_non_normal(problem.raw_y)
        for is_ranked in (False, True) if needs_ranks else (False,):
            features = self._get_path(k, search, is_ranked).eliminate_to_size(k)
            if features and features not in seen:
                seen.append(features)
                columns = design.get_variable_columns(np.array(sorted(features), np.intp))
                yield columns[find_independent_columns(design.read_columns(columns))]

    def select_terms(self, search: SubsetSearch) -> Floats | None:
        """Return the terms selected at the RIC threshold as columns, if any is nonlinear."""
        return self._get_path(1, search, is_ranked=False).select_terms()

    def _get_path(self, k: int, search: SubsetSearch, is_ranked: bool) -> _EliminationPath:
        if is_ranked not in self._paths or self._paths[is_ranked].capacity < k:
            path = _EliminationPath(self._problem, self._imputer, search, k, is_ranked)
            self._paths[is_ranked] = path
        return self._paths[is_ranked]


class _EliminationPath:
    """Forward selection and backward elimination on the Gram matrix of the screened terms and y."""

    def __init__(
        self, problem: Problem, imputer: Imputer, search: SubsetSearch, k: int, is_ranked: bool
    ) -> None:
        design = problem.design
        y = design.adjust(compute_normal_scores(problem.raw_y)) if is_ranked else problem.y
        self._problem, self._imputer, self._y, self._is_ranked = problem, imputer, y, is_ranked
        self._threshold = max(
            _RIC_MARGIN + 2 * math.log(design.n_features), _ENTRY_Z2 + _NONLINEAR_PENALTY
        )
        self.capacity = min(max(2 * k, search.selected_size, 3), _MAX_SUPPORT_SIZE)
        sizes = {1, 2, k, min(self.capacity + _EXTRA_LINEAR_FEATURES, search.size)}
        columns = np.concatenate([search.get_support(min(size, search.size)) for size in sizes])
        fit = search.fit(min(max(search.selected_size, k), self.capacity, search.size))
        residual = fit.project(y)
        leaders = fit.support[find_largest(np.abs(fit.coef), _LEADER_COUNT)]
        self._features = np.unique(design.variables[columns])
        for round_index in range(_MAX_ROUNDS):
            targets = np.column_stack([y, residual])
            screened = _screen_columns(problem, targets, leaders, add_correlates=round_index > 0)
            self._features = np.union1d(self._features, design.variables[screened])
            residual = self._fit_screened_terms(residual)
            features = self._list_nonlinear_features()
            previous = leaders
            leaders = design.get_variable_columns(np.array(features, np.intp))[:_LEADER_COUNT]
            if not (features or is_ranked) or (round_index and set(leaders) <= set(previous)):
                break
        selected_features = {feature for i in self._selected for feature in self._owners[i]}
        self._steps = [(selected_features, self._selected)]

    def select_terms(self) -> Floats | None:
        """Return the forward steps up to the RIC threshold, if they include a nonlinear term."""
        rss = np.maximum(compute_rss_path(self._gram, self._selected, _RIDGE), _MIN_RSS)
        size = select_by_ric(rss, self._problem.df, self._threshold)
        has_nonlinear_term = self._is_nonlinear[self._selected[:size]].any()
        return self._selected_columns[:, :size] if has_nonlinear_term else None

    def eliminate_to_size(self, k: int) -> set[int] | None:
        """Return the k features that remain, or None if a linear fit of y is as good."""
        while self._differs_from_linear(self._steps[-1][1]) and len(self._steps[-1][0]) > k:
            features, selected = self._steps[-1]
            positions = {
                feature: np.flatnonzero([feature in self._owners[i] for i in selected])
                for feature in features
            }
            nonlinear_counts = [self._is_nonlinear[selected[i]].sum() for i in positions.values()]
            losses = self._compute_chi2(selected, list(positions.values()))
            losses -= _NONLINEAR_PENALTY * np.array(nonlinear_counts)
            features = features - {list(positions)[losses.argmin()]}
            candidates = np.flatnonzero([features.issuperset(term) for term in self._owners])
            self._steps.append((features, self._run_forward_selection(candidates)))
        features, selected = next(
            (step for step in self._steps if len(step[0]) <= k), self._steps[-1]
        )
        return features if self._differs_from_linear(selected) else None

    def _list_nonlinear_features(self) -> list[int]:
        """Return the first few features of the significant nonlinear terms."""
        is_significant = self._compute_z2(self._selected) > self._threshold
        terms = self._selected[is_significant & self._is_nonlinear[self._selected]]
        features = dict.fromkeys(feature for i in terms for feature in self._owners[i])
        return list(features)[:_LEADER_COUNT]

    def _fit_screened_terms(self, residual: Floats) -> Floats:
        """Select among all terms of the screened features, and return the new residual."""
        design = self._problem.design
        columns = design.get_variable_columns(self._features)
        linear = build_linear_terms(
            self._imputer.read_columns(columns), design.variables[columns].tolist()
        )
        interactions = (
            select_interaction_terms(target, _MAX_INTERACTIONS, linear)
            for target in (residual, self._y)
        )
        terms = Terms.concatenate([linear, build_spline_terms(linear, True), *interactions])
        self._owners, self._is_nonlinear = terms.owners, np.arange(len(terms)) >= len(linear)
        data = np.column_stack([design.adjust(terms.values.T), self._y])
        data /= np.sqrt(np.einsum("ij,ij->j", data, data)) + 1e-150
        self._gram = data.T @ data
        self._selected = self._run_forward_selection(np.arange(len(terms)))
        self._selected_columns = selected = data[:, self._selected]
        return data[:, -1] - selected @ solve_least_squares(selected, data[:, -1])

    def _run_forward_selection(self, candidates: Indices) -> Indices:
        index, df = np.r_[candidates, -1], self._problem.df
        gram, max_size = self._gram[np.ix_(index, index)], min(df // 2, len(candidates))
        return candidates[run_forward_selection(gram, df, _ENTRY_Z2, max_size)]

    def _fit_selected(self, selected: Indices) -> tuple[Floats, Floats, float]:
        """Return the inverse Gram matrix, the coefficients and the error variance."""
        gram = self._gram[np.ix_(selected, selected)] + _RIDGE * np.eye(len(selected))
        inverse = np.linalg.inv(gram)
        coef = inverse @ self._gram[selected, -1]
        rss = max(1 - coef @ self._gram[selected, -1], 1e-12)
        return inverse, coef, rss / (self._problem.df - len(selected))

    def _compute_z2(self, selected: Indices) -> Floats:
        inverse, coef, variance = self._fit_selected(selected)
        return coef**2 / inverse.diagonal() / variance

    def _compute_chi2(self, selected: Indices, subsets: list[Indices]) -> Floats:
        """Return the Wald statistic of each subset of positions in ``selected``."""
        inverse, coef, variance = self._fit_selected(selected)
        sums = [coef[i] @ np.linalg.solve(inverse[i][:, i], coef[i]) for i in subsets]
        return np.array(sums) / variance

    def _differs_from_linear(self, selected: Indices) -> bool:
        """Whether y was ranked, or the nonlinear terms are significant, singly or jointly."""
        if self._is_ranked:
            return True
        nonlinear = np.flatnonzero(self._is_nonlinear[selected])
        if np.any(self._compute_z2(selected)[nonlinear] > self._threshold):
            return True
        return bool(self._compute_chi2(selected, [nonlinear])[0] > self._threshold * len(nonlinear))


def _screen_columns(
    problem: Problem, targets: Floats, leaders: Indices, add_correlates: bool
) -> Indices:
    """Find, in one pass, the columns whose squares or products correlate with the two ``targets``.

    The targets are y and a residual, and the products are with the columns ``leaders``.
    """
    design = problem.design
    targets = targets / (np.linalg.norm(targets, axis=0) + 1e-300)
    probes = np.random.default_rng(0).standard_normal((len(targets), _PROBE_COUNT))
    # An interaction without main effects shows as heteroskedasticity of the residual.
    squared = np.hstack([targets, np.abs(targets), probes])
    squared = (squared - squared.mean(axis=0)).astype(np.float32)
    leader_columns = design.read_columns(leaders)
    linear = np.hstack([targets, leader_columns * targets[:, 1:], leader_columns])
    linear = linear.astype(np.float32)
    null_correlation = math.sqrt(2 * math.log(design.n_features + 1) / len(targets))

    def score_block(block: Block, part: slice) -> Floats:
        squares, products = block.correlate_squares(squared), np.abs(block.correlate(linear))
        scales = np.sqrt(np.square(squares[:, 4:]).mean(axis=1, keepdims=True))
        scales += 1e-6 / len(squared)
        # Proxies correlate with y linearly, and their squares would outrank the true features.
        squares[:, 0:4:2] *= products[:, :1] < null_correlation
        return np.hstack([np.abs(squares[:, :4]) / scales, products[:, 1:]])

    scores = np.concatenate(list(design.map_blocks(score_block))).T
    counts = [_SCREENED_PER_SCORE] * 5 + [1] * len(leaders)
    counts += [_CORRELATES_PER_LEADER * add_correlates] * len(leaders)
    return np.concatenate(list(map(find_largest, scores, counts, strict=True)))
