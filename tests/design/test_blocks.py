"""Sparse indicators beside dense columns, packed genotypes, and the kernel of transformed rows."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from howsparse.design import Design, _design, _packed, compute_leading_eigenvectors
from howsparse.search import Regression, SubsetSearch, _loaded_columns, scale_rows
from howsparse.storage import IndicatorStore, Matrix, _matrix, _stores


def build_design(X, covariates, scale, **options):
    basis = np.linalg.qr(np.column_stack([np.ones(len(scale)), covariates]) * scale[:, None])[0]
    return Design(X, basis, scale, missing=None, **options)


def assert_same_design(actual, expected, rng, tolerance=2e-5):
    assert_array_equal(actual.kept, expected.kept)
    assert_array_equal(actual.missing_counts, expected.missing_counts)
    assert_allclose(actual.norms, expected.norms, rtol=1e-9)
    vectors = rng.standard_normal((expected.n_samples, 3), np.float32)
    strata = [slice(0, 33), np.arange(33, expected.n_samples)]

    def compute_products(block, _):
        by_stratum = next(block.correlate_strata([vectors], strata))
        return np.hstack([block.correlate_squares(vectors), *by_stratum.transpose(1, 0, 2)])

    for compute in (
        lambda design: design.correlate(vectors),
        lambda design: design.combine(np.eye(design.n_features)),
        lambda design: design.compute_column_gram(),
        lambda design: design.compute_row_gram(),
        lambda design: design.sum_row_squares(),
        lambda design: np.vstack(list(design.map_blocks(compute_products))),
    ):
        assert_allclose(compute(actual), compute(expected), atol=tolerance)


@pytest.mark.parametrize("covariate_count", [0, 2])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_sparse_indicators_give_the_dense_design_and_search(
    covariate_count, is_weighted, monkeypatch
):
    monkeypatch.setattr(_loaded_columns, "_MIN_SPARSE_ENTRIES", 1)
    rng = np.random.default_rng(0)
    codes, numbers = rng.permutation(400) % 40, rng.standard_normal((400, 4))
    codes[:3] = -1
    sparse = Matrix(numbers[:, :2], IndicatorStore(codes, 40), numbers[:, 2:])
    arguments = rng.random((400, covariate_count)), rng.uniform(1, 2, 400)
    variables = np.r_[0, 1, [2] * 40, 3, 4]
    actual, expected = (
        build_design(X, *arguments, variables=variables) for X in (sparse, np.asarray(sparse))
    )
    assert [entries.nnz for entries, _ in actual.list_sparse_blocks()] == [397 + 3 * 40]
    assert_same_design(actual, expected, rng)

    y = expected.adjust(numbers[:, 3] + rng.standard_normal(40)[codes] + rng.standard_normal(400))
    scale = rng.uniform(1, 2, 400) if is_weighted else None
    found, reference = (SubsetSearch(Regression(d, y, scale), 397) for d in (actual, expected))
    for search in (found, reference):
        search.run_restarts(3)
    assert set(variables[found.get_support(2)]) == {2, 4}
    assert_allclose(found.rss, reference.rss, rtol=1e-6)
    assert_allclose(found.fit(2).residual, reference.fit(2).residual, atol=1e-9)
    rows, order = np.array([0, 7]), np.argsort(found.working_set.index)
    values = reference.working_set.read_rows(rows)[np.argsort(reference.working_set.index)]
    assert_allclose(found.working_set.read_rows(rows)[order], values, atol=1e-6)


@pytest.mark.parametrize("last_value", [1, 0.5])
def test_packed_genotypes_give_the_dense_design(last_value, tmp_path, monkeypatch):
    monkeypatch.setattr(_matrix, "_MAX_SMALL_ENTRIES", 0)
    monkeypatch.setattr(_stores, "BLOCK_COLUMNS", 7)
    monkeypatch.setattr(_design, "_PACKED_WIDTH", 16)
    monkeypatch.setattr(_packed, "_BAND_ENTRIES", 1)
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.3, (600, 45)).astype(float)
    X[:, 20:][rng.random((600, 25)) < 0.02] = np.nan
    X[:, 2], X[:, 30], X[:, 31], X[-1, -1] = 2, np.nan, 2 - X[:, 5], last_value
    # The covariates explain one column exactly, and another almost.
    covariates = np.column_stack([X[:, 3], X[:, 15] + 1e-3 * rng.standard_normal(600)])
    np.save(tmp_path / "X.npy", X)
    arguments = covariates, rng.uniform(1, 2, 600)
    packed = build_design(np.load(tmp_path / "X.npy", mmap_mode="r"), *arguments)
    kinds = set(packed.map_blocks(lambda block, _: type(block).__name__))
    assert ("PackedBlock" in kinds) == (last_value == 1)
    assert_same_design(packed, build_design(X, *arguments), rng)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_search_on_bands_of_packed_columns_matches_the_dense_search(
    is_weighted, tmp_path, monkeypatch
):
    rng = np.random.default_rng(0)
    X = rng.binomial(2, 0.3, (300, 40)).astype(np.int8)
    np.save(tmp_path / "X.npy", X)
    arguments, y = (rng.random(300), np.ones(300)), X[:, 5] + rng.standard_normal(300)
    scale = rng.uniform(1, 2, 300) if is_weighted else None

    def load_columns(X):
        design = build_design(X, *arguments)
        return SubsetSearch(Regression(design, design.adjust(y), scale), 298).working_set

    expected = load_columns(X)
    monkeypatch.setattr(_matrix, "_MAX_SMALL_ENTRIES", 0)
    monkeypatch.setattr(_loaded_columns, "_MAX_DOUBLE_ENTRIES", 0)
    monkeypatch.setattr(_loaded_columns, "_BAND_ROWS", 64)
    actual, rows = load_columns(np.load(tmp_path / "X.npy", mmap_mode="r")), np.array([299, 3, 64])
    assert actual.regression.design.create_band_reader(np.arange(40)) is not None
    assert_allclose(actual.gram, expected.gram, atol=1e-6)
    assert_allclose(actual.scores, expected.scores, atol=1e-6)
    assert_allclose(actual.read_rows(rows), expected.read_rows(rows), atol=1e-6)


def test_search_in_float32_columns_finds_an_exact_fit(monkeypatch):
    monkeypatch.setattr(_loaded_columns, "_MAX_DOUBLE_ENTRIES", 0)
    monkeypatch.setattr(_loaded_columns, "_BAND_ROWS", 64)
    X = np.random.default_rng(0).standard_normal((150, 1200))
    design = build_design(X, np.empty((150, 0)), np.ones(150))
    search = SubsetSearch(Regression(design, design.adjust(X[:, [4, 900]] @ [1, 2])), 149)
    search.run_restarts(3)
    assert (search.size, search.get_support(2).tolist()) == (2, [4, 900])
    assert search.fit(2).rss < 1e-20


def test_row_kernel_of_transformed_rows_needs_no_pass(monkeypatch):
    rng = np.random.default_rng(0)
    X, scale = rng.standard_normal((30, 80)), rng.uniform(1, 3, 30)
    source = build_design(X, rng.random(30), np.ones(30))
    source.get_row_kernel()
    design = source.transform_rows(partial(scale_rows, scale))
    columns = design.adjust(X) / source.norms
    monkeypatch.delattr(Design, "map_blocks")
    expected = columns @ columns.T * 80 / np.square(columns).sum()
    assert_allclose(design.get_row_kernel(), expected, atol=1e-5)
    assert "row Gram" not in design.cache


@pytest.mark.parametrize(
    ("shape", "rank"), [((40, 90), None), ((90, 40), None), ((90, 40), 10), ((520, 530), None)]
)
def test_leading_eigenvectors_match_the_singular_vectors(shape, rank):
    rng = np.random.default_rng(0)
    X = 3 * rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1]))
    design = build_design(X + rng.standard_normal(shape), X[:, :0], np.ones(shape[0]))
    expected, singular_values, _ = np.linalg.svd(design.read_columns(np.arange(shape[1])))
    values, vectors = compute_leading_eigenvectors(design, rank)
    assert_allclose(values[:-3:-1], singular_values[:2] ** 2, rtol=1e-4)
    assert_allclose(abs(vectors[:, :-3:-1].T @ expected[:, :2]), np.eye(2), atol=1e-3)
