"""The decision whether a problem needs boosted null models, made without fitting a tree."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from howsparse.data import Problem
from howsparse.methods.nonparametric._scores import (
    ErrorStructure,
    GridStatistics,
    TermBlocks,
    compute_scores,
    get_vector_limit,
    residualise_vectors,
)
from howsparse.methods.nonparametric._table import GRID_SIZE, FeatureTable
from howsparse.methods.nonparametric._test import CandidateTerms
from howsparse.methods.nonparametric._trees import TreeFit, fit_index_models

# With fewer rows, in all or for each feature, trees approximate worse than spline terms do.
_MIN_ROWS, _MIN_ROWS_PER_FEATURE = 300, 3
_MAX_POOL_SIZE = 48  # The cost of the products grows with the square of the pool's size.
# Of the linear fit's R². A pair with a smaller nonlinear effect cannot replace that fit's features.
_MIN_EXCESS_RATIO = 0.08
_MARGINAL_LEVEL = 0.1  # Lenient, since linear data seldom have such an excess.
_MAX_START_COUNT = 3
_SCREENING_LEVEL = 0.01  # Linear data take the time of the boosted search this often, at most.


@dataclass(frozen=True)
class Nonlinearity:
    """The outcome of a screen that rejected the linear model."""

    pool: list[int]
    """The variables whose nonlinear terms are tested."""
    selected: list[int]
    """The variables that the linear search selected."""
    starts: list[list[int]]
    """One or two variables each, with significant nonlinear terms, from which to search forward."""


def has_enough_rows(problem: Problem) -> bool:
    """Whether boosted null models can be fitted."""
    required = max(_MIN_ROWS, _MIN_ROWS_PER_FEATURE * problem.design.n_variables)
    return not problem.implicit_row_count and problem.df >= required


def screen_nonlinearity(
    table: FeatureTable, selected: Sequence[int], structure: ErrorStructure
) -> Nonlinearity | None:
    """Test the linear fit of the variables ``selected`` against curves and interactions."""
    fits = list(fit_index_models(table, selected))
    pool = list(range(len(table.widths)))
    pool_size = min(_MAX_POOL_SIZE, get_vector_limit(table.row_count) // GRID_SIZE)
    if len(pool) > pool_size:
        rankings = [table.rank_variables(fit.residual, include_squares=True) for fit in fits]
        ranked = np.transpose(rankings)[:pool_size].ravel().tolist()
        pool = list(dict.fromkeys([*selected[: pool_size * 3 // 4], *ranked]))[:pool_size]
    starts = [
        *(
            _screen_marginal_grids(fits, pool, structure, _MARGINAL_LEVEL / len(fits))
            if selected
            else ()
        ),
        *_screen_residuals(fits, pool, structure, _SCREENING_LEVEL / len(fits)),
    ]
    return Nonlinearity(pool, list(selected), starts[:_MAX_START_COUNT]) if starts else None


def _screen_residuals(
    fits: Sequence[TreeFit], pool: Sequence[int], structure: ErrorStructure, level: float
) -> Iterator[list[int]]:
    """Yield the two leading variables of the first residual with significant nonlinear terms."""
    for fit in fits:
        no_terms = TermBlocks[int].from_blocks(fit.table.row_count, {})
        terms = CandidateTerms.screen_terms(fit, no_terms, pool, [], len(pool))
        vectors = residualise_vectors(fit, terms.concatenate_vectors())
        test = terms.test_residual(replace(fit, support=()), structure, vectors)
        if test.nonlinear_pvalue <= level:
            yield sorted(test.variable_pvalues, key=test.variable_pvalues.__getitem__)[:2]
            return


def _screen_marginal_grids(
    fits: Sequence[TreeFit], pool: Sequence[int], structure: ErrorStructure, level: float
) -> Iterator[list[int]]:
    """Yield pairs whose nonlinear effect rivals the linear fit, in which proxies may hide it."""
    table = fits[0].table
    for index, empty in enumerate(fit_index_models(table, [])):
        grids = GridStatistics.compute(empty, pool, [])
        total = table.weights @ np.square(empty.residual) + 1e-300
        explained = 1 - table.weights @ np.square(fits[index].residual) / total
        linear = np.zeros(len(grids.labels))
        for position, feature in enumerate(table.get_features(pool)):
            terms = feature.linear_terms if feature.codes is None else feature.coarse_bins
            scores = (table.weights * empty.residual).astype(np.float32) @ terms
            linear[position] = np.sum(scores**2 / np.square(terms).sum(axis=0))
        linear *= table.row_count / total
        excess = grids.chi2 - grids.df - linear[: len(pool), None] - linear
        for left, right in grids.find_best_pairs(excess, 2):
            if excess[left, right] < max(
                _MIN_EXCESS_RATIO * explained * table.row_count, grids.df[left, right]
            ):
                continue
            pair = [label for label in (grids.labels[left], grids.labels[right]) if label >= 0]
            fit = next(islice(fit_index_models(table, pair), index, None))
            cells = residualise_vectors(
                fit, grids.build_cells([(left, right)], table.row_count).vectors
            )
            pvalue = compute_scores(fit, structure, cells).compute_joint_pvalue(
                np.arange(cells.shape[1])
            )
            if pvalue * grids.pair_count <= level:
                yield pair
