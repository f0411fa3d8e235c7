"""Pseudoreplication: y was measured once for each cluster of rows, such as the cells of a donor."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._random_effects import build_cluster_effect
from howsparse.covariance._sketch import compute_row_sketch
from howsparse.covariance._terms import EffectSource, RandomEffectTerm
from howsparse.data import Problem, has_repeated_values

_MIN_CLUSTER_COUNT = 8  # The wild cluster bootstrap needs as many. Fewer values are a rating scale.
_SIGNIFICANCE_LEVEL = 1e-4
_MIN_VARIANCE_INFLATION = 0.2  # A smaller relative excess of a score's variance is harmless.
# Of the similarity within clusters. A smooth trend of X in y over eight values leaves under 0.1.
_MIN_SPECIFIC_PROPORTION = 0.3
_WITHIN_WEIGHT = 1e-3  # Keeps the transform invertible, and far above float32 rounding.


def find_pseudoreplicates(problem: Problem) -> Indices | None:
    """Find clusters within which y is constant, from a column of IDs or from X."""
    if not has_repeated_values(problem.raw_y):
        return None
    for candidate in problem.cluster_candidates:
        codes = np.unique(candidate.values, return_inverse=True)[1]
        if codes.max() + 1 >= _MIN_CLUSTER_COUNT and is_constant_within(problem, codes):
            return codes
    # Classes, and times that are censored on one date, are tied by design.
    return _find_similar_ties(problem) if problem.outcome is None else None


def is_constant_within(problem: Problem, codes: Indices) -> bool:
    """Whether y has one value in each cluster of ``codes``, and those hold two rows on average."""
    values = np.empty(codes.max() + 1)
    values[codes] = problem.raw_y
    return 2 * len(values) <= len(codes) and np.array_equal(values[codes], problem.raw_y)


def _find_similar_ties(problem: Problem) -> Indices | None:
    """The clusters of equal y, if their rows are more similar in X than y explains.

    A rounded y has ties too, but then rows are as similar to those with the adjacent values.
    """
    from scipy.special import stdtrit

    codes = np.unique(problem.raw_y, return_inverse=True)[1]
    sizes = np.bincount(codes)
    is_tied = sizes > 1
    if (tied_count := np.count_nonzero(is_tied)) < _MIN_CLUSTER_COUNT:
        return None
    rows = compute_row_sketch(problem.design)
    rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-20)
    rows -= rows.mean(axis=0)
    means = _build_indicators(codes, np.ones(len(codes))).T @ rows / np.sqrt(sizes)[:, None]
    # The mean inner product of two distinct rows of one cluster, and of two adjacent clusters.
    own_squares = np.bincount(codes, np.einsum("ij,ij->i", rows, rows)) / sizes
    within = (sizes * np.square(means).sum(axis=1) - own_squares) / np.maximum(sizes - 1, 1)
    adjacent = np.pad(np.einsum("ij,ij->i", means[1:], means[:-1]), 1, mode="edge")
    excess = (within - (adjacent[1:] + adjacent[:-1]) / 2)[is_tied]
    critical_value = -stdtrit(tied_count - 1, _SIGNIFICANCE_LEVEL) / np.sqrt(tied_count)
    is_replicated = (
        excess.mean() > critical_value * excess.std(ddof=1)
        and excess.mean() > _MIN_SPECIFIC_PROPORTION * within[is_tied].mean()
        and np.median(excess * (sizes[is_tied] - 1)) > _MIN_VARIANCE_INFLATION
    )
    return codes if is_replicated else None


def average_clusters(problem: Problem, codes: Indices) -> Problem:
    """Replace each row of X, y and the covariates by the weighted mean of its cluster."""
    return problem.transform_rows(_ClusterMeans(_build_indicators(codes, problem.design.row_scale)))


def _build_indicators(codes: Indices, row_scale: Floats) -> Any:
    return build_cluster_effect(RandomEffectTerm(EffectSource.GROUP), codes, row_scale).eigenvectors


@dataclass(frozen=True, eq=False)
class _ClusterMeans:
    indicators: Any

    def __call__(self, values: Floats, /) -> Floats:
        indicators = self.indicators.astype(values.dtype, copy=False)
        return indicators @ (indicators.T @ values) + _WITHIN_WEIGHT * values
