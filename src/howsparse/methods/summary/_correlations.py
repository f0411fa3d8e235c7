"""Correlation matrices that are read a few rows at a time."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from howsparse._types import Floats, Indices


class Correlations(Protocol):
    """A p × p correlation matrix, which need not be stored."""

    def read_rows(self, rows: Indices) -> Floats:
        """The given rows, of shape ``(len(rows), p)``."""

    def read_block(self, rows: Indices, columns: Indices) -> Floats:
        """The submatrix of shape ``(len(rows), len(columns))``."""


class DenseCorrelations:
    """A stored matrix."""

    def __init__(self, matrix: Floats) -> None:
        self.matrix = matrix

    def read_rows(self, rows: Indices) -> Floats:
        return np.asarray(self.matrix[rows], float)

    def read_block(self, rows: Indices, columns: Indices) -> Floats:
        return np.asarray(self.matrix[np.ix_(rows, columns)], float)


class FactorCorrelations:
    """The matrix FFᵀ, where F has a row of norm 1 for each variant: its standardised genotypes."""

    def __init__(self, factor: Floats) -> None:
        self._factor = factor
        self._rows: dict[int, Floats] = {}

    def read_rows(self, rows: Indices) -> Floats:
        if missing := sorted(set(rows.tolist()) - self._rows.keys()):
            self._rows |= zip(missing, self._factor[missing] @ self._factor.T, strict=True)
        cached = [self._rows[row] for row in rows.tolist()]
        return np.array(cached, float).reshape(len(rows), len(self._factor))

    def read_block(self, rows: Indices, columns: Indices) -> Floats:
        return np.asarray(self._factor[rows] @ self._factor[columns].T, float)


class MixtureCorrelations:
    """The correlations of a weighted sum of covariance matrices, one for each panel.

    ``deviations`` has shape ``(n_panels, p)``: each variant's standard deviation in each panel.
    """

    def __init__(self, panels: Sequence[Correlations], deviations: Floats, weights: Floats) -> None:
        scales = deviations * np.sqrt(weights)[:, None]
        self._terms = list(zip(panels, scales / np.linalg.norm(scales, axis=0), strict=True))

    def read_rows(self, rows: Indices) -> Floats:
        terms = [
            panel.read_rows(rows) * np.outer(scale[rows], scale) for panel, scale in self._terms
        ]
        return np.sum(terms, axis=0)

    def read_block(self, rows: Indices, columns: Indices) -> Floats:
        terms = [
            panel.read_block(rows, columns) * np.outer(scale[rows], scale[columns])
            for panel, scale in self._terms
        ]
        return np.sum(terms, axis=0)
