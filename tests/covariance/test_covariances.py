"""The fitted covariances, against dense matrices."""

import pickle

import numpy as np
import pytest
from scenarios.misspecified import sample_autoregression
from scipy import sparse
from scipy.linalg import solve_toeplitz
from scipy.optimize import minimize_scalar
from scipy.spatial.distance import cdist

from howsparse.covariance import EffectSource, RandomEffectTerm
from howsparse.covariance._autoregression import Autoregression, PeriodAutoregression
from howsparse.covariance._covariance import Product
from howsparse.covariance._neighbours import _VarianceScore
from howsparse.covariance._order import RowOrder
from howsparse.covariance._random_effects import (
    build_cluster_effect,
    build_kinship_effect,
    build_random_walk,
)
from howsparse.covariance._sparse_kinship import SparseKinship
from howsparse.covariance._spatial import SpatialProcess

N = 120
RNG = np.random.default_rng(0)
CODES, WEIGHTS, TIME = RNG.integers(15, size=N), RNG.uniform(1, 2, N), RNG.permutation(N)
IS_SAME = 1.0 * (CODES[:, None] == CODES)
NOISE = sample_autoregression(RNG, (N,), [0.7])[TIME] + 2 * WEIGHTS * RNG.normal(size=15)[CODES]
DATA = np.column_stack([WEIGHTS, RNG.normal(size=N), NOISE])
CLUSTERS = build_cluster_effect(RandomEffectTerm(EffectSource.GROUP, "firm"), CODES, WEIGHTS)
FAMILIES = {
    "clusters": CLUSTERS,
    "kinship": build_kinship_effect(IS_SAME, WEIGHTS),
    "sparse kinship": SparseKinship(sparse.csr_array(IS_SAME), WEIGHTS),
    "random walk": build_random_walk(TIME),
    "serial": Autoregression(RowOrder.from_time(TIME)),
    "series": Autoregression(RowOrder.from_time(TIME, CODES)),
    "periods": PeriodAutoregression(CLUSTERS.eigenvectors),
    "spatial": SpatialProcess(np.column_stack([TIME, CODES]) / 10, WEIGHTS),
}


def expand_covariance(covariance, row_count=N):
    root = covariance.apply_inverse(np.eye(row_count))
    return root @ root.T


@pytest.mark.parametrize("name", FAMILIES)
def test_the_transform_has_its_inverse_and_its_determinant(name):
    fitted = Product((FAMILIES[name].fit(DATA), FAMILIES["serial"].fit(DATA)))
    covariance = pickle.loads(pickle.dumps(fitted))
    # The sparse kinship has a truncated series, and a stochastic estimate of the determinant.
    is_approximate = name == "sparse kinship"
    identity = covariance(covariance.apply_inverse(np.eye(N)))
    np.testing.assert_allclose(identity, np.eye(N), atol=1e-4 if is_approximate else 1e-9)
    expected = np.linalg.slogdet(expand_covariance(covariance))[1]
    assert covariance.log_determinant == pytest.approx(expected, abs=3 if is_approximate else 1e-6)
    assert covariance(DATA.astype(np.float32)).dtype == np.float32


@pytest.mark.parametrize("name", ["clusters", "kinship", "sparse kinship"])
def test_a_random_effect_maximises_the_restricted_likelihood(name):
    def compute_deviance(covariance):
        gram = DATA.T @ np.linalg.solve(covariance, DATA)
        rss = gram[2, 2] - gram[2, :2] @ np.linalg.solve(gram[:2, :2], gram[:2, 2])
        logs = np.linalg.slogdet(covariance)[1] + np.linalg.slogdet(gram[:2, :2])[1]
        return logs + (N - 2) * np.log(rss)

    kinship = IS_SAME * np.outer(WEIGHTS, WEIGHTS)
    expected = minimize_scalar(
        lambda log_ratio: compute_deviance(np.eye(N) + np.exp(log_ratio) * kinship), bounds=(-7, 7)
    )
    actual = compute_deviance(expand_covariance(FAMILIES[name].fit(DATA)))
    assert actual == pytest.approx(expected.fun, abs=0.2)


def test_variance_proportions_are_those_of_the_total():
    first, second = CLUSTERS.build_covariance(3), FAMILIES["kinship"].build_covariance(4)
    terms = Product((Product((first, second)), first)).terms
    assert [term.variance_proportion for term in terms] == pytest.approx([6 / 11, 4 / 11])


def test_an_autoregression_is_recovered_and_starts_stationary():
    noise = sample_autoregression(np.random.default_rng(1), (1500,), [1.1, -0.4])
    family = Autoregression(RowOrder.from_time(np.arange(1500)))
    covariance = family.fit(np.column_stack([np.ones(1500), noise]))
    root = covariance.apply_inverse(np.eye(1500)[:, :6])[:6]
    start = root @ root.T
    np.testing.assert_allclose(start.diagonal(), 1)
    np.testing.assert_allclose(start.diagonal(1), start[0, 1])
    np.testing.assert_allclose(solve_toeplitz(start[0, :2], start[0, 1:3]), [1.1, -0.4], atol=0.06)


def test_the_spatial_filter_removes_the_true_correlation():
    rng = np.random.default_rng(2)
    points = rng.random((400, 2))
    expected = np.exp(-cdist(points, points) / 0.2) + 0.2 * np.eye(400)
    errors = np.linalg.cholesky(expected) @ rng.standard_normal(400)
    covariance = SpatialProcess(points, errors).fit(np.column_stack([np.ones(400), errors]))

    def compute_score_inflation(matrix):
        return len(matrix) * np.vdot(matrix, matrix) / np.trace(matrix) ** 2

    assert compute_score_inflation(expected) > 10
    assert compute_score_inflation(covariance(covariance(expected).T)) < 1.1


def test_the_efficient_score_equals_its_dense_formula():
    graph = sparse.random_array((N, N), density=0.05, rng=0).toarray()
    graph = np.triu(graph, 1) + np.triu(graph, 1).T
    effect = FAMILIES["kinship"]
    kinship = (effect.eigenvectors * effect.eigenvalues) @ effect.eigenvectors.T
    score = _VarianceScore(DATA, effect)
    precision, terms = np.linalg.inv(np.eye(N) + score.ratio * kinship), DATA[:, :2]
    weighted = precision @ terms
    projection = precision - weighted @ np.linalg.solve(terms.T @ weighted, weighted.T)
    u = projection @ NOISE / np.sqrt(NOISE @ projection @ NOISE / (N - 2))
    matrices = [np.eye(N), kinship, graph]
    scores = np.array([u @ a @ u - np.vdot(projection, a) for a in matrices])
    information = [
        [2 * np.vdot(projection @ a, b @ projection) for a in matrices] for b in matrices
    ]
    inverse = np.linalg.inv(information)
    expected = -(inverse[2] @ scores) * inverse[2, 1] / inverse[2, 2]
    assert score.test_graph(sparse.csr_array(graph))[1] == pytest.approx(expected)
