"""The neighbour test: whether rows that are similar in X have similar errors.

Under effects of many features, the covariance of two rows is linear in their inner product. Under
dependence it is concentrated on the nearest neighbours. So the test is the efficient score for the
nearest-neighbour graph, as a variance component beside I and XXᵀ.
"""

from typing import Any, NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._covariance import compute_residual
from howsparse.covariance._random_effects import (
    RandomEffect,
    build_background_effect,
    build_spectral_effect,
)
from howsparse.covariance._sketch import MAX_EXACT_WIDTH, compute_row_sketch
from howsparse.covariance._terms import EffectSource, RandomEffectTerm
from howsparse.data import Problem
from howsparse.design import Design, decompose_factor

_NEIGHBOUR_COUNTS = (1, 4, 16, 64)  # From pairs of rows to large clusters and smooth fields.
_MAX_EXACT_ROWS = 1024  # The eigenvectors of a larger XXᵀ cost more than the sparsity test does.
# Neighbours are found for a sample of the rows, so that the cost is linear in the row count. The
# smallest sample gives 16,384 pairs, which reveal a correlation of 0.02.
_MIN_QUERY_COUNT, _MAX_QUERY_COUNT = 256, 1024
_COSINE_BUDGET = 2**22


class NeighbourEvidence(NamedTuple):
    """The result of the neighbour test."""

    z: float
    explained_ratio: float
    """The τ at which I + τXXᵀ inflates the scores as much as the neighbours' correlation does."""
    fitted_ratio: float
    """The REML estimate of τ, which also holds the real effects of the features."""


class NeighbourGraphs:
    """For each of several m: the m largest absolute cosines of each sampled row, symmetrised."""

    def __init__(self, problem: Problem) -> None:
        from scipy.sparse import csr_array

        design = problem.design
        # Dependence within these clusters is already allowed for, and demeaning would imitate it.
        clusters = [grouping.codes for grouping in problem.groupings]
        if design.fixed_effects is not None:
            clusters.append(design.fixed_effects.codes)
        queries, neighbours, cosines = _find_neighbours(design, clusters)
        # Two thirds of the edges are mutual, and a small sample of rows meets those twice as often.
        sampled_proportion = len(queries) / design.n_samples
        self._edge_proportion = sampled_proportion * (3 - sampled_proportion) / 2
        self._graphs = []
        for count in (m for m in _NEIGHBOUR_COUNTS if m <= neighbours.shape[1]):
            pairs = np.repeat(queries, count), neighbours[:, :count].ravel()
            graph = csr_array((cosines[:, :count].ravel(), pairs), shape=(design.n_samples,) * 2)
            self._graphs.append(graph + graph.T)

    def compute_moran_z(self, residual: Floats) -> float:
        """Compute the largest z of Moran's I, which effects of many features raise as well."""
        squares = residual**2
        return max(
            residual @ (graph @ residual) / np.sqrt(2 * squares @ (graph**2 @ squares) + 1e-300)
            for graph in self._graphs
        )

    def test_residuals(self, data: Floats, background: RandomEffect) -> NeighbourEvidence:
        """Test the errors of the regression of the last column of ``data`` on the others."""
        score = _VarianceScore(data, background)
        z, ratios = zip(*map(score.test_graph, self._graphs), strict=True)
        return NeighbourEvidence(max(z), max(ratios) / self._edge_proportion, score.ratio)


def build_neighbour_background(design: Design) -> RandomEffect:
    """Build the random effect of XXᵀ from the same inner products as the graphs."""
    if _uses_row_gram(design):
        return build_background_effect(design, EffectSource.SIMILAR_ROWS)
    eigenpairs = decompose_factor(compute_row_sketch(design).astype(float))
    return build_spectral_effect(RandomEffectTerm(EffectSource.SIMILAR_ROWS), eigenpairs)


def _uses_row_gram(design: Design) -> bool:
    return design.n_samples <= _MAX_EXACT_ROWS and design.n_features > MAX_EXACT_WIDTH


def _find_neighbours(design: Design, clusters: list[Indices]) -> tuple[Indices, Indices, Floats]:
    """The sampled rows, their nearest rows outside their ``clusters``, and the cosines."""
    row_count = design.n_samples
    count = max(m for m in _NEIGHBOUR_COUNTS if 3 * m <= row_count)
    is_gram = _uses_row_gram(design)
    rows = design.compute_row_gram() if is_gram else compute_row_sketch(design)
    norms = np.sqrt(rows.diagonal() if is_gram else np.einsum("ij,ij->i", rows, rows))
    inverse_norms = 1 / np.maximum(norms, 1e-3 * norms.mean())
    batch_size = max(_COSINE_BUDGET // row_count, 1)
    query_count = min(max(batch_size, _MIN_QUERY_COUNT), _MAX_QUERY_COUNT, row_count)
    # A sample by quantiles of the norm does not depend on the order of the rows.
    queries = np.argsort(norms)[np.linspace(0, row_count - 1, query_count).astype(int)]
    neighbours, cosines = [], []
    for batch in np.array_split(queries, -(-query_count // batch_size)):
        products = rows[batch] if is_gram else rows[batch] @ rows.T
        products *= inverse_norms
        products[np.arange(len(batch)), batch] = 0
        for codes in clusters:
            products[codes[batch, None] == codes] = 0
        nearest = np.argpartition(np.abs(products), -count)[:, -count:]
        values = np.take_along_axis(products, nearest, axis=1)
        order = np.argsort(-np.abs(values))
        neighbours.append(np.take_along_axis(nearest, order, axis=1))
        cosines.append(np.take_along_axis(values, order, axis=1) * inverse_norms[batch, None])
    return queries, np.concatenate(neighbours), np.concatenate(cosines).astype(float)


class _VarianceScore:
    """REML scores of variance components under Σ = I + τK.

    The REML projection is P = I − FFᵀ. With u = Py/σ, the score of a matrix A is uᵀAu − tr(PA), and
    its covariance with that of B is 2·tr(PAPB).
    """

    def __init__(self, data: Floats, background: RandomEffect) -> None:
        vectors, values = background.eigenvectors, background.eigenvalues
        self.ratio = background.estimate_ratio(data)
        fitted = background.build_covariance(self.ratio)
        transformed = fitted(data)
        residual = compute_residual(transformed)
        df = len(data) - data.shape[1] + 1
        self._u = fitted(residual) * np.sqrt(df / (residual @ residual))
        variances = self.ratio * values
        fixed = fitted(np.linalg.qr(transformed[:, :-1])[0])
        factor = np.hstack([vectors * np.sqrt(variances / (1 + variances)), fixed])
        self._factor, self._kernel_weights = factor, (1 + variances) / self.ratio
        """K = F·diag(weights)·Fᵀ, on the leading columns of F."""
        # The leading columns of F are multiples of K's eigenvectors, which spares most products.
        leading, loadings = factor[:, : len(values)], vectors.T @ fixed
        scales = variances / (1 + variances)
        cross = np.sqrt(scales)[:, None] * loadings
        # For A = I and A = K: AF, FᵀAF and the score.
        self._images = factor, np.hstack([leading * values, vectors @ (loadings.T * values).T])
        self._forms = [
            np.block([[np.diag(scales * s), cross * s[:, None]], [cross.T * s, corner]])
            for s, corner in (
                (np.ones(len(values)), fixed.T @ fixed),
                (values, (loadings.T * values) @ loadings),
            )
        ]
        quadratics = np.array([self._u @ self._u, values @ (vectors.T @ self._u) ** 2])
        traces = np.array([[len(data), values.sum()], [values.sum(), values @ values]])
        self._scores = quadratics - traces[0] + [np.trace(form) for form in self._forms]
        self._information = np.array([
            self._compute_covariances(traces[i], self._images[i], self._forms[i]) for i in range(2)
        ])  # fmt: skip

    def _compute_covariances(self, traces: Floats, image: Floats, form: Floats) -> Floats:
        """The covariances of A's score with those of I and K, from tr(A), tr(AK), AF and FᵀAF."""
        pairs = zip(self._images, self._forms, strict=True)
        return 2 * (traces + [np.vdot(form, f) - 2 * np.vdot(image, g) for g, f in pairs])

    def test_graph(self, graph: Any) -> tuple[float, float]:
        """Compute the efficient z of ``graph``, which has a zero diagonal, and its part of τ."""
        u, image, squared_graph = self._u, graph @ self._factor, graph**2
        form = self._factor.T @ image
        trace_with_kernel = self._kernel_weights @ form.diagonal()[: len(self._kernel_weights)]
        covariances = self._compute_covariances(np.array([0, trace_with_kernel]), image, form)
        slopes = np.linalg.lstsq(self._information, covariances, rcond=1e-10)[0]
        score = u @ (graph @ u) + np.trace(form) - slopes @ self._scores
        variance = 2 * (squared_graph.sum() - 2 * np.vdot(image, image) + np.vdot(form, form))
        efficient_variance = variance - slopes @ covariances
        if efficient_variance <= 1e-6 * variance:
            return 0.0, 0.0
        # Heteroskedasticity that neighbours share raises the variance of their products.
        expected = 1 - np.square(self._factor).sum(axis=1)
        inflation = (u**2 @ (squared_graph @ u**2)) / (expected @ (squared_graph @ expected))
        z = score / np.sqrt(efficient_variance * max(inflation, 1))
        # One scoring step estimates the graph's coefficient, and its slope on K converts that to τ.
        return float(z), float(score / efficient_variance * slopes[1])
