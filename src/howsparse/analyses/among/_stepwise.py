"""Stepwise selection of covariates among very many features outside a set.

An unnecessary covariate costs a little power, and an omitted one causes a false rejection. So a
feature is selected if any plausible null model uses it: one with no feature of the set, one with
all of the set's selected features, or one in which it replaces one of those.
"""

import math

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.covariance import RandomEffect
from howsparse.design import Design, RowTransform, remove_projection
from howsparse.search import find_largest, run_forward_selection

ROWS_PER_COVARIATE = 3  # Covariates then take at most a third of the degrees of freedom.
_SCREENED_COUNT = 32  # The approximate scores rank the best column among the first few.
_MAX_REFITS = 3  # Large effects inflate the first REML fit, and the third has converged.
_MAX_ITERATIONS = 12  # Each adds one swap candidate for each feature, and few need over three.
_SWAPPED_COUNT = 12  # Only the weakest selected features decide the count.
_WEAK_COUNT = 3  # Enough for weak effects on both sides of a set: see benchmarks/scan.py.
_SWAP_PENALTY_RATIO = 0.2  # Of the χ² at which the test rejects: see benchmarks/scan.py.
_MIN_PARTIAL_R2 = 0.02  # A smaller r² transfers under half a standard error of a weak effect.
_MIN_RESIDUAL_NORM = 1e-4  # Single precision cannot distinguish a smaller squared norm from 0.
_EMPTY: Indices = np.empty(0, np.intp)


class StepwiseSelector:
    """Stepwise selection under one covariance of the rows, at the χ² threshold ``penalty``.

    A GLS transform of all of X would cost more than the test. So one pass screens the columns by
    approximate scores, and only the best are transformed.
    """

    def __init__(
        self, design: Design, y: Floats, df: int, transform: RowTransform | None, penalty: float
    ) -> None:
        self._design, self._df, self._penalty = design, df, penalty
        self._transform = transform or np.asarray
        self._basis = np.linalg.qr(transform(design.basis))[0] if transform else design.basis
        self._y = self._residualise_vectors(y / np.linalg.norm(y))
        self._column_cache: dict[int, tuple[Floats, Floats]] = {}

    def select_covariates(
        self, inside: Mask, outside: Mask, strong: Indices, leads: Indices
    ) -> Indices:
        """The ``outside`` columns to adjust for. A column with duplicates may be in both masks.

        The ``leads`` are inside, and every null model that guides the selection contains them.
        """
        covariates = np.r_[strong[outside[strong]], leads]
        covariates = np.r_[covariates, self.select_forward(outside, covariates, self._penalty)]
        inside_penalty = 2 * math.log(max(int(inside.sum()), 1))
        swap_penalty = _SWAP_PENALTY_RATIO * inside_penalty
        for _ in range(_MAX_ITERATIONS):
            previous_count = len(covariates)
            members = self.select_forward(inside, covariates, inside_penalty + 1, allow_pairs=True)
            if len(members):
                given = np.r_[covariates, members]
                covariates = np.r_[covariates, self.select_forward(outside, given, self._penalty)]
            # The statistics for several effects can reject where no single score is significant.
            weak = self._select_batch(inside, np.r_[covariates, members], inside_penalty / 2)
            members = np.r_[members, weak[:_WEAK_COUNT]]
            for index in range(len(members))[-_SWAPPED_COUNT:]:
                given = np.r_[covariates, np.delete(members, index)]
                swaps = self._select_swaps(members[index], outside, given, swap_penalty)
                covariates = np.r_[covariates, swaps]
            if len(covariates) == previous_count:
                break
        return np.setdiff1d(covariates, leads)

    def select_forward(
        self, allowed: Mask, given: Indices, penalty: float, allow_pairs: bool = False
    ) -> Indices:
        """The ``allowed`` columns that enter after ``given``, each with a χ² above ``penalty``."""
        selected = _EMPTY
        while len(new := self._select_batch(allowed, np.r_[given, selected], penalty, allow_pairs)):
            selected = np.r_[selected, new]
        return selected

    def select_first(self, allowed: Mask) -> Indices:
        """The best ``allowed`` column, if its χ² exceeds the penalty."""
        return self._select_batch(allowed, _EMPTY, self._penalty)[:1]

    def _select_batch(
        self, allowed: Mask, given: Indices, penalty: float, allow_pairs: bool = False
    ) -> Indices:
        """Forward selection among the columns that one pass screens."""
        if self._count_free_slots(given) <= 0:
            return _EMPTY
        span = self._compute_span(given)
        screened = self._screen_columns(self._y, allowed, given, span)
        return self._select_among(screened, given, span, penalty, allow_pairs)

    def _select_swaps(self, member: int, outside: Mask, given: Indices, penalty: float) -> Indices:
        """The ``outside`` columns that correlate with ``member`` and could replace it."""
        if self._count_free_slots(given) <= 0:
            return _EMPTY
        span, (target,) = self._compute_span(given), self._read_columns(np.array([member]))[1].T
        screened = self._screen_columns(target, outside, given, span)
        values = remove_projection(span, np.column_stack([self._read_columns(screened)[1], target]))
        norms = np.square(values).sum(axis=0) + 1e-300
        partial_r2 = np.square(values[:, -1] @ values[:, :-1]) / norms[:-1] / norms[-1]
        proxies = screened[partial_r2 > max(_MIN_PARTIAL_R2, self._penalty / self._df)]
        if len(selected := self._select_among(proxies, given, span, penalty)):
            return selected[:1]
        return self._select_among(screened, given, span, self._penalty, allow_pairs=True)

    def _count_free_slots(self, given: Indices) -> int:
        return self._df // ROWS_PER_COVARIATE - len(given)

    def _select_among(
        self,
        index: Indices,
        given: Indices,
        span: Floats,
        penalty: float,
        allow_pairs: bool = False,
    ) -> Indices:
        values = remove_projection(span, np.column_stack([self._read_columns(index)[1], self._y]))
        gram, df = values.T @ values, self._df - len(given)
        is_independent = np.r_[gram.diagonal()[:-1] > 1e-10, True]
        index, gram = index[is_independent[:-1]], gram[np.ix_(is_independent, is_independent)]
        if not len(index) or gram[-1, -1] < 1e-20:
            return _EMPTY
        order = run_forward_selection(gram, df, penalty, self._count_free_slots(given))
        if allow_pairs and not len(order):
            order = find_best_pair(gram, df, 2 * penalty)
        return index[order]

    def _screen_columns(
        self, target: Floats, allowed: Mask, given: Indices, span: Floats
    ) -> Indices:
        """The transform is symmetric, so applying it twice gives the exact numerators."""
        residual = self._transform(remove_projection(span, target))
        residual = residual / (np.linalg.norm(residual) + 1e-300)
        given_basis = np.linalg.qr(self._read_columns(given)[0])[0]
        products = self._design.correlate(np.column_stack([residual, given_basis]))
        norms = 1 - np.einsum("ij,ij->i", products[:, 1:], products[:, 1:])
        gains = np.where(allowed, products[:, 0] ** 2 / np.maximum(norms, _MIN_RESIDUAL_NORM), -1)
        gains[given] = -1
        best = find_largest(gains, _SCREENED_COUNT + len(given))
        return best[gains[best] >= 0]

    def _compute_span(self, given: Indices) -> Floats:
        vectors, values, _ = np.linalg.svd(self._read_columns(given)[1], full_matrices=False)
        return vectors[:, values > 1e-7]

    def _read_columns(self, index: Indices) -> Floats:
        """Shape (2, n, len(index)): the columns before and after the GLS transform."""
        if new := [j for j in dict.fromkeys(index.tolist()) if j not in self._column_cache]:
            columns = self._design.read_columns(np.array(new))
            pairs = zip(columns.T, self._residualise_vectors(columns).T, strict=True)
            self._column_cache.update(zip(new, pairs, strict=True))
        cached = np.array([self._column_cache[j] for j in index.tolist()])
        return cached.reshape(len(index), 2, self._design.n_samples).transpose(1, 2, 0)

    def _residualise_vectors(self, values: Floats) -> Floats:
        return remove_projection(self._basis, self._transform(values))


def fit_polygenic_covariance(
    design: Design, y: Floats, effect: RandomEffect | None, support: Indices
) -> RowTransform | None:
    """Fit the variance of ``effect`` by REML, with ``support`` as fixed effects."""
    return None if effect is None else effect.fit(stack_fixed_effects(design, y, support))


def stack_fixed_effects(design: Design, y: Floats, support: Indices) -> Floats:
    """Orthonormal columns that span the covariates, ``support`` and, last, ``y``."""
    return np.linalg.qr(np.column_stack([design.basis, design.read_columns(support), y]))[0]


def select_by_alternation(
    design: Design, y: Floats, df: int, effect: RandomEffect | None, penalty: float, allowed: Mask
) -> tuple[StepwiseSelector, Indices]:
    """Alternate REML and forward selection. Return the last selector and the selected columns."""
    support = first = _EMPTY
    if effect:
        # Without a fixed effect, REML can take one large effect with many proxies for polygenic.
        first = StepwiseSelector(design, y, df, None, penalty).select_first(allowed)
    for _ in range(_MAX_REFITS if effect else 1):
        covariance = fit_polygenic_covariance(design, y, effect, support if len(support) else first)
        selector = StepwiseSelector(design, y, df, covariance, penalty)
        if not len(new := selector.select_forward(allowed, support, penalty)):
            break
        support = np.r_[support, new]
    return selector, support


def find_best_pair(gram: Floats, df: int, penalty: float) -> Indices:
    """The pair with a joint χ² above ``penalty``, if any. Effects that cancel enter only jointly.

    ``gram`` is the Gram matrix of the columns and, last, of y.
    """
    norms = np.sqrt(gram.diagonal())
    correlations = gram / np.outer(norms, norms)
    r, z = correlations[:-1, :-1], correlations[-1, :-1]
    r2 = z[:, None] ** 2 + (z - r * z[:, None]) ** 2 / np.maximum(1 - r**2, _MIN_RESIDUAL_NORM)
    is_significant = (df - 2) * r2.max() > penalty * (1 - r2.max())
    return np.unique(np.unravel_index(r2.argmax(), r2.shape)) if is_significant else _EMPTY
