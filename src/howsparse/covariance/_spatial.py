"""Spatially correlated errors: a Matérn process plus a nugget, in linear time.

Vecchia's approximation predicts each row from its nearest earlier rows in a fixed order. That
misses a weak field of long range, which a low-rank random effect describes.
"""

from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._covariance import (
    Covariance,
    CovarianceFamily,
    TriangularFilter,
    compute_reml_deviance,
)
from howsparse.covariance._random_effects import RandomEffect, build_spectral_effect
from howsparse.covariance._terms import EffectSource, RandomEffectTerm
from howsparse.design import compute_nystrom_factor, decompose_factor

_NEIGHBOUR_COUNT = 12  # The cost grows with its cube, and more barely raise the likelihood.
_FITTED_ROW_COUNT = 2048  # So many conditional densities determine three parameters.
_CHUNK_ROW_COUNT = 16_384  # Bounds the memory of the neighbours' covariance matrices.
_LANDMARK_COUNT = 64
_RANGES = 2.0 ** np.arange(-9, 2)  # Relative to the extent of the coordinates.
_RATIOS = 2.5 ** np.arange(-4, 8)  # Of the variance of the process to that of the nugget.
_TERM = RandomEffectTerm(EffectSource.COORDINATES)


class _GridPoint(NamedTuple):
    range_index: int
    ratio_index: int
    is_smooth: bool
    """A Matérn smoothness of 3/2. Otherwise it is 1/2, the exponential correlation."""

    def list_adjacent(self) -> list[_GridPoint]:
        """List this point and its neighbours. The likelihood has a ridge along the diagonal."""
        steps = [(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (-1, -1)]
        points = [
            _GridPoint(self.range_index + i, self.ratio_index + j, self.is_smooth) for i, j in steps
        ]
        # A smooth process matches a rough one with a shorter range and a larger nugget.
        step = 1 if self.is_smooth else -1
        points.append(_GridPoint(self[0] + step, self[1] + step, not self.is_smooth))
        return [p for p in points if 0 <= p[0] < len(_RANGES) and 0 <= p[1] < len(_RATIOS)]


class SpatialProcess(CovarianceFamily):
    """The range, the smoothness and the nugget are fitted by REML, by local search on a grid.

    ``tie_breaker`` orders rows with equal coordinates, so that the row order has no influence.
    """

    def __init__(self, coordinates: Floats, tie_breaker: Floats) -> None:
        extent = np.linalg.norm(np.ptp(coordinates, axis=0))
        self._coordinates = (coordinates - coordinates.min(axis=0)) / extent
        order = np.lexsort((tie_breaker, *coordinates.T))
        self._order = np.random.default_rng(0).permutation(order)
        self._neighbours = _find_earlier_neighbours(self._coordinates, self._order)
        self._fitted_rows = self._order[:: -(-len(order) // _FITTED_ROW_COUNT)]
        self._distances = self._compute_distances(self._fitted_rows)
        self._weights: dict[_GridPoint, Floats] = {}

    def fit(self, data: Floats) -> Covariance:
        local_data = data[self._neighbours[self._fitted_rows]]

        @cache
        def compute_deviance(point: _GridPoint) -> float:
            if point not in self._weights:
                self._weights[point] = _compute_filter_weights(self._distances, point)
            weights = self._weights[point]
            transformed = (weights[:, None] @ local_data)[:, 0]
            # A rare feature may be zero on all fitted rows.
            gram = transformed.T @ transformed + 1e-14 * np.eye(data.shape[1])
            log_determinant = -2 * np.log(weights[:, 0]).sum()
            return float(compute_reml_deviance(gram, log_determinant, len(weights)))

        point = min((_GridPoint(index, 4, False) for index in (1, 4, 7)), key=compute_deviance)
        while (best := min(point.list_adjacent(), key=compute_deviance)) != point:
            point = best
        return self._build_filter(point)

    def _build_filter(self, point: _GridPoint) -> Covariance:
        from scipy.sparse import csr_array

        row_count, width = self._neighbours.shape
        chunks = np.array_split(np.arange(row_count), -(-row_count // _CHUNK_ROW_COUNT))
        weights = [_compute_filter_weights(self._compute_distances(rows), point) for rows in chunks]
        entries = np.concatenate(weights).ravel(), self._neighbours.ravel()
        matrix = csr_array((*entries, np.arange(row_count + 1) * width), copy=True)
        matrix.sum_duplicates()
        ratio = float(_RATIOS[point.ratio_index])
        term = replace(_TERM, variance_proportion=ratio / (1 + ratio))
        covariance = TriangularFilter(matrix, self._order, term)
        covariance.n_parameters = 2
        return covariance

    def _compute_distances(self, rows: Indices) -> Floats:
        """Distances within each row's neighbourhood. Padding is infinitely far from the rest."""
        neighbours = self._neighbours[rows]
        points = self._coordinates[neighbours]
        squares = sum(np.square(axis[:, :, None] - axis[:, None]) for axis in points.T.mT)
        is_padding = neighbours == rows[:, None]
        is_padding[:, 0] = False
        return np.where(is_padding[:, :, None] | is_padding[:, None], 1e6, np.sqrt(squares))

    def build_low_rank_effect(self, row_scale: Floats) -> RandomEffect:
        """Build Nyström's approximation of a process whose range is a quarter of the extent."""
        from scipy.spatial.distance import cdist

        landmarks = self._order[:_LANDMARK_COUNT]
        products = np.exp(-4 * cdist(self._coordinates, self._coordinates[landmarks]))
        probes = np.zeros_like(products)
        probes[landmarks, np.arange(len(landmarks))] = 1
        factor = compute_nystrom_factor(probes, products)
        factor = (factor - factor.mean(axis=0)) * row_scale[:, None]
        return build_spectral_effect(_TERM, decompose_factor(factor))


def _find_earlier_neighbours(coordinates: Floats, order: Indices) -> Indices:
    """For each row: itself, then its nearest earlier rows, padded with itself."""
    from scipy.spatial import KDTree

    points, row_count = coordinates[order], len(order)
    neighbours = np.repeat(np.arange(row_count)[:, None], _NEIGHBOUR_COUNT + 1, axis=1)
    start = 1
    while start < row_count:
        # At least two thirds of the indexed points precede each queried one.
        stop = min(max(start * 3 // 2, 2 * _NEIGHBOUR_COUNT), row_count)
        count = min(2 * _NEIGHBOUR_COUNT, stop)
        nearest = KDTree(points[:stop]).query(points[start:stop], count)[1]
        own = np.arange(start, stop)[:, None]
        earlier_first = np.argsort(nearest >= own, axis=1, kind="stable")[:, :_NEIGHBOUR_COUNT]
        nearest = np.minimum(np.take_along_axis(nearest, earlier_first, axis=1), own)
        neighbours[start:stop, 1 : 1 + nearest.shape[1]] = nearest
        start = stop
    return order[neighbours][np.argsort(order)]


def _compute_filter_weights(distances: Floats, point: _GridPoint) -> Floats:
    """The weights on a row and its neighbours that give its standardised prediction error."""
    scaled, ratio = distances / _RANGES[point.range_index], _RATIOS[point.ratio_index]
    covariances = ratio / (1 + ratio) * np.exp(-scaled) * (1 + point.is_smooth * scaled)
    diagonal = np.arange(distances.shape[1])
    covariances[:, diagonal, diagonal] = 1
    precision = np.linalg.solve(covariances, 1.0 * (diagonal == 0))
    return precision / np.sqrt(precision[:, :1])
