"""Summary statistics from the same rows: an equivalent regression, and a test that they are.

Under Gaussian errors, rotating the rows changes nothing. So X may be replaced by a Cholesky factor
of the correlations, and y by its coordinates there, with the rest of y on three further rows.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Floats, Indices
from howsparse.data import Problem, read_response
from howsparse.methods.summary._input import ROUNDING_TOLERANCE
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._tolerance import MISMATCH_CAUSES
from howsparse.search import create_search, find_largest
from howsparse.storage import Matrix, check_memory

MAX_SAMPLE_SIZE_RATIO = 1.01
"""Sample sizes that differ by less, as with a few missing calls, are taken as equal."""
_BLOCK_SIZE, _MIN_PIVOT_RATIO = 128, 0.02
"""Pivots are chosen a block at a time, and are at least this proportion of the largest."""
_MIN_PIVOT = 1e-10
_Z_ROUNDING_VARIANCE = 1e-4
"""Rounding z to two decimals moves each score by up to 0.005."""
_RESIDUAL_ROWS = 3
_BIN_COUNT = 48
"""Coordinates with similar pivots share a variance in the likelihood ratio."""
_WORKING_COPIES = 4
"""The factor, the design and the kernel of the test are in memory together."""


@dataclass(frozen=True, eq=False)
class ExactRegression:
    """The regression that has the given summary statistics, if any has."""

    problem: Problem | None
    evidence: float
    """Twice the log likelihood ratio for a mismatch. It is infinite where `problem` is None."""


def build_exact_regression(locus: Locus) -> ExactRegression:
    """Raises `InputError` if the rank of the correlations exceeds what the sample size allows."""
    if locus.max_sample_size > MAX_SAMPLE_SIZE_RATIO * locus.sample_sizes.min():
        return ExactRegression(None, np.inf)
    from scipy.linalg import solve_triangular

    n = round(float(np.median(locus.sample_sizes)))
    factor, pivots, rounding_error = _factorise_correlations(locus, n)
    if rounding_error > ROUNDING_TOLERANCE:
        return ExactRegression(None, np.inf)
    rank, residual_df = len(pivots), n - 1 - len(pivots)
    if residual_df < 0:
        raise InputError(
            f"corr has a rank of {rank:,} or more, but n_samples = {n:,} gives at most {n - 1:,}. "
            f"If corr comes from a reference panel, give its size as n_reference. {MISMATCH_CAUSES}"
        )
    correlations = locus.scores / np.sqrt(locus.max_sample_size)
    triangle = factor[:rank, pivots]
    y = solve_triangular(triangle, correlations[pivots], trans="T", check_finite=False)
    rss, remainder = 1 - y @ y, correlations - y @ factor[:rank]
    # Each remaining variant has a conditional variance of up to 4 times the rounding error.
    tolerance = len(remainder) * (4 * max(rounding_error, _MIN_PIVOT) + _Z_ROUNDING_VARIANCE / n)
    if (rss < 1e-9 if residual_df else abs(rss) > 0.01) or remainder @ remainder > tolerance:
        return ExactRegression(None, np.inf)

    rest = np.arange(1.0, min(residual_df, _RESIDUAL_ROWS) + 1)
    if residual_df:
        rest *= np.sqrt(rss / (rest @ rest))
    X = factor[: rank + len(rest)]
    response = read_response(
        Matrix(X, feature_names=locus.names), np.r_[y, rest], fit_intercept=False
    )
    problem = replace(response, detects_residualisation=False).build_problem()
    summary = replace(problem.summary, n_samples=n, fit_intercept=True)
    problem = replace(problem, summary=summary, implicit_row_count=residual_df - len(rest))
    if not residual_df:
        # The features explain all of y, which no mismatch would have preserved.
        return ExactRegression(problem, 0.0)
    loadings = np.einsum("ij,ij->i", X[:rank], X[:rank])
    evidence = _compute_evidence(locus, problem, loadings, triangle.diagonal() ** 2)
    return ExactRegression(problem, evidence)


def _factorise_correlations(locus: Locus, max_rank: int) -> tuple[Floats, Indices, float]:
    """A pivoted Cholesky factor F with FᵀF = R, its pivots, and the rounding error that R shows.

    F ends in rows of zeros. The factorisation is left-looking, so its cost is p·rank², where that
    of LAPACK's is p²·rank.
    """
    from scipy.linalg.lapack import dpstrf, dtrtri

    p = len(locus.z)
    shape = (min(p, max_rank) + _RESIDUAL_ROWS, p)
    check_memory(
        8 * _WORKING_COPIES * shape[0] * p,
        f"The exact test of {p:,} summary statistics",
        "Analyse one locus at a time, or give n_reference for the interval test.",
    )
    factor, variances, pivots = np.zeros(shape), np.ones(p), np.empty(0, np.intp)
    while len(pivots) < min(p, max_rank):
        # Rounding makes some conditional variances negative, and as many wrongly positive.
        floor = max(_MIN_PIVOT, -4 * variances.min())
        if variances.max() <= floor:
            break
        rank, candidates = len(pivots), find_largest(variances, _BLOCK_SIZE)
        known = factor[:rank, candidates]
        block = locus.correlations.read_block(candidates, candidates) - known.T @ known
        threshold = max(floor, _MIN_PIVOT_RATIO * variances.max())
        upper, order, size, _ = dpstrf(block, tol=threshold)
        if block.diagonal().max() <= floor:
            break
        chosen = order[: min(size, max_rank - rank)] - 1
        inverse = dtrtri(np.triu(upper[: len(chosen), : len(chosen)]))[0]
        rows = locus.correlations.read_rows(candidates[chosen]) - known[:, chosen].T @ factor[:rank]
        factor[rank : rank + len(chosen)] = rows = inverse.T @ rows
        variances -= np.einsum("ij,ij->j", rows, rows)
        pivots = np.r_[pivots, candidates[chosen]]
    return factor, pivots, max(-float(variances.min()), 0)


def _compute_evidence(locus: Locus, problem: Problem, loadings: Floats, pivots: Floats) -> float:
    """Twice the log likelihood ratio for excess variance in the coordinates with small pivots.

    Both hypotheses allow a few large effects, and many small ones, which add variance in proportion
    to ``loadings``. Errors in R add a constant, and a multiple of 1 / ``pivots``.
    """
    search, rank = create_search(problem), len(pivots)
    search.run_greedy_search(1)
    sizes = np.arange(search.selected_size + 1)
    squares = np.transpose([search.fit(size).residual[:rank] ** 2 for size in sizes.tolist()])
    rest = np.sum(problem.y[rank:] ** 2)
    totals = squares.sum(axis=0) * (problem.df - rank) / rest
    # The penalty grows with the effect. Otherwise a mismatch that happens to leave no noise would
    # pass as a fit of every feature.
    effects, penalty = (totals[0] - totals) / np.maximum(sizes, 1), locus.selection_penalty
    penalties = sizes * (penalty + np.log1p(effects / penalty))

    edges = np.unique(np.linspace(0, rank**0.5, _BIN_COUNT + 1) ** 2 // 1).astype(int)
    edges = np.unique(np.r_[edges[edges <= rank / 2], rank - edges[edges <= rank / 2]])
    starts, counts = edges[:-1], np.diff(edges)
    squares = np.add.reduceat(squares, starts)
    loadings, gains = (np.add.reduceat(each, starts) / counts for each in (loadings, 1 / pivots))
    largest = max(2 * totals[0] / rank, 4)
    polygenic = np.outer(np.r_[0, np.geomspace(0.01, largest / loadings.min(), 40)], loadings)
    constants = np.r_[0, 0.15, 0.3, np.geomspace(0.6, largest, 6)]
    nuggets = np.r_[0, np.geomspace(0.5 / gains.max(), largest, 14)]
    excess = np.array([c + nugget * gains for c, nugget in product(constants, nuggets)])
    variances = 1 + polygenic + excess[:, None]
    deviances = problem.df * np.log((1 / variances) @ squares + rest) + penalties
    deviances += (np.log(variances) @ counts)[..., None]
    return float(deviances[0].min() - deviances.min())
