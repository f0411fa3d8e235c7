"""Clusters, between which errors are independent: single rows, or groups of rows.

A *pattern* is a vector with one entry for each pair of rows within a cluster: the part of an
n × n matrix that meets the unknown covariance of the errors.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design import Block, FixedEffects
from howsparse.search import SupportFit

MIN_ONE_MINUS_LEVERAGE = 1e-3
"""The floor of 1 − leverage, for rows that are fitted exactly."""


class ScoreVariances(NamedTuple):
    """The variance of each column's bootstrap score, as a function of a block."""

    vectors: Floats
    evaluate: Callable[[Block, Floats, Floats], Floats]
    """From a block, and its products with the fit's basis and with ``vectors``."""


class Clusters:
    """Every row is a cluster of its own."""

    def __init__(self, n_rows: int) -> None:
        self.count = self.n_pairs = n_rows
        self.codes: Indices = np.arange(n_rows)

    def expand_rows(self, values: np.ndarray) -> np.ndarray:
        """Give each row the value of its cluster."""
        return values

    def sum_clusters(self, values: Floats) -> Floats:
        """Sum the rows of each cluster."""
        return values

    def sample_signs(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Rademacher multipliers of shape (n, ``count``), equal within each cluster."""
        return self.expand_rows(2 * rng.integers(2, size=(self.count, count), dtype=np.int8) - 1)

    def inflate_residuals(self, basis: Floats, leverage: Floats, residual: Floats) -> Floats:
        """Correct the residuals for leverage, as the HC2 variance does."""
        return residual / np.sqrt(np.maximum(1 - leverage, MIN_ONE_MINUS_LEVERAGE))

    def compute_lyapunov_ratio(self, columns: Floats, errors: Floats) -> float:
        """How far a few clusters dominate any of some columns' scores: 2.5/√n for normal data."""
        terms = np.abs(self.sum_clusters(columns * errors[:, None]))
        squares = np.square(terms)
        return float(
            np.max(np.sum(squares * terms, 0) / (squares.sum(0) ** 1.5 + 1e-300), initial=0)
        )

    def compute_sandwich_variance(self, columns: Floats, errors: Floats) -> Floats:
        """The sandwich variance of the scores of some columns: HC0, or CR0 for groups."""
        return np.square(self.sum_clusters(columns * errors[..., None])).sum(axis=-2)

    def prepare_score_variances(self, fit: SupportFit, errors: Floats) -> ScoreVariances:
        """The sandwich variance for a block of residualised columns, given their loadings."""
        weighted = fit.basis * (errors**2)[:, None]
        middle = (fit.basis.T @ weighted).astype(np.float32)
        squares = np.square(fit.regression.apply_scale(errors), dtype=np.float32)
        vectors = fit.regression.apply_scale(weighted).astype(np.float32)

        def compute_variances(block: Block, loadings: Floats, products: Floats) -> Floats:
            cross = loadings @ middle - 2 * products
            return block.correlate_squares(squares) + np.einsum("ij,ij->i", loadings, cross)

        return ScoreVariances(vectors, compute_variances)

    def compute_pattern(self, left: Floats, right: Floats) -> Floats:
        """The pattern of left @ right.T."""
        return np.einsum("ij,ij->i", left, right)

    def build_diagonal_pattern(self, values: Floats) -> Floats:
        """The pattern of a diagonal matrix."""
        return values

    def demean_pattern(self, pattern: Floats, fixed_effects: FixedEffects) -> Floats:
        """The pattern of MDM, where M removes the fixed effects."""
        return fixed_effects.demean_diagonal(pattern)

    def multiply_pattern(self, pattern: Floats, values: Floats) -> Floats:
        """Apply the matrix that is zero off the pattern."""
        return pattern[:, None] * values


class GroupClusters(Clusters):
    """Rows may depend on each other within a group."""

    def __init__(self, codes: Indices) -> None:
        self.codes = codes
        sizes, order = np.bincount(codes), np.argsort(codes, kind="stable")
        starts = np.cumsum(sizes) - sizes
        self.count, self.n_pairs = len(sizes), int(sizes @ sizes)
        # Groups of one size are stacked, so that their small matrices are handled in one call.
        self._stacks = [
            order[starts[sizes == size, None] + np.arange(size)] for size in np.unique(sizes)
        ]

    def _spread_by_group(self, values: Floats) -> Any:
        from scipy.sparse import csc_array

        return csc_array((values, (np.arange(len(values)), self.codes)))

    @cached_property
    def _membership(self) -> Any:
        return self._spread_by_group(np.ones(len(self.codes)))

    def expand_rows(self, values: np.ndarray) -> np.ndarray:
        return values[self.codes]

    def sum_clusters(self, values: Floats) -> Floats:
        return self._membership.T @ values

    def inflate_residuals(self, basis: Floats, leverage: Floats, residual: Floats) -> Floats:
        """Multiply each group's residuals by (I − H)^(−½), as the CR2 variance does."""
        inflated = residual.copy()
        for rows in self._stacks if basis.size else ():
            directions, singular, _ = np.linalg.svd(basis[rows], full_matrices=False)
            growth = np.maximum(1 - singular**2, MIN_ONE_MINUS_LEVERAGE) ** -0.5 - 1
            coordinates = np.einsum("gia,gi->ga", directions, residual[rows])
            inflated[rows] += np.einsum("gia,ga->gi", directions, growth * coordinates)
        return inflated

    def prepare_score_variances(self, fit: SupportFit, errors: Floats) -> ScoreVariances:
        by_group = self._spread_by_group(fit.regression.apply_scale(errors).astype(np.float32))
        fitted = self.sum_clusters(fit.basis * errors[:, None]).T.astype(np.float32)

        def compute_variances(block: Block, loadings: Floats, _: Floats) -> Floats:
            scores = block.correlate(by_group) - loadings @ fitted
            return np.einsum("ij,ij->i", scores, scores)

        return ScoreVariances(np.empty((len(errors), 0), np.float32), compute_variances)

    def compute_pattern(self, left: Floats, right: Floats) -> Floats:
        return np.concatenate([(left[rows] @ right[rows].mT).ravel() for rows in self._stacks])

    def build_diagonal_pattern(self, values: Floats) -> Floats:
        blocks = (values[rows, None] * np.eye(rows.shape[1]) for rows in self._stacks)
        return np.concatenate([block.ravel() for block in blocks])

    def demean_pattern(self, pattern: Floats, fixed_effects: FixedEffects) -> Floats:
        # Exact where the fixed effects are nested in the clusters, and approximate otherwise.
        return pattern

    def multiply_pattern(self, pattern: Floats, values: Floats) -> Floats:
        product, start = np.empty_like(values), 0
        for rows in self._stacks:
            stop = start + rows.size * rows.shape[1]
            product[rows] = pattern[start:stop].reshape(*rows.shape, -1) @ values[rows]
            start = stop
        return product


def build_clusters(row_count: int, codes: Indices | None = None) -> Clusters:
    """The clusters with the ``codes`` 0 .. G − 1, or single rows where there are none."""
    return Clusters(row_count) if codes is None else GroupClusters(codes)
