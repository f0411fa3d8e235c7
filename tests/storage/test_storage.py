"""One suite for every kind of storage, against plain double-precision algebra."""

import pickle
import tracemalloc
from dataclasses import dataclass

import dask.array as da
import numpy as np
import pytest
import zarr
from bed_reader import open_bed, to_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from howsparse import InfeasibleError, InputError, sparsity_bound
from howsparse.data import Layout, _covariates, prepare_problem
from howsparse.design import _design
from howsparse.storage import Matrix, _matrix, _memory, _stores


def save_as_memmap(X, directory):
    np.save(directory / "X.npy", X)
    return np.load(directory / "X.npy", mmap_mode="r")


def save_as_bed(X, directory, name="X", reader=open_bed, first=0):
    names = [str(j) for j in range(first, first + X.shape[1])]
    to_bed(directory / f"{name}.bed", X.copy(), properties={"sid": names})
    return reader(directory / f"{name}.bed")


def save_as_two_beds(X, directory):
    order = np.random.default_rng(0).permutation(len(X))
    right = Matrix(
        save_as_bed(X[order, 21:], directory, "right", first=21),
        rows=np.argsort(order),
        row_names=[f"iid{i + 1}" for i in range(len(X))],
    )
    return Matrix(save_as_bed(X[:, :21], directory, "left"), right)


STORAGES = {
    "c_order": lambda X, _: X,
    "fortran": lambda X, _: np.asfortranarray(X, np.float32),
    "strided": lambda X, _: np.repeat(X, 2, axis=1)[:, ::2],
    "masked": lambda X, _: np.ma.array(np.nan_to_num(X).astype(np.int8), mask=np.isnan(X)),
    "csr": lambda X, _: sparse.csr_matrix(X),
    "csc": lambda X, _: sparse.csc_array(X),
    "memmap": save_as_memmap,
    "zarr": lambda X, directory: zarr.create_array(directory / "X.zarr", data=X, chunks=(40, 37)),
    "bed": save_as_bed,
    "two_beds": save_as_two_beds,
    "dask_columns": lambda X, _: da.from_array(X, chunks=(-1, 25)),
    "dask_csr": lambda X, _: da.from_array(X, chunks=(35, 30)).map_blocks(sparse.csr_matrix),
    "dask_rows": lambda X, _: da.from_array(X, chunks=(35, -1)),
}
IN_MEMORY = {"c_order", "fortran", "strided", "masked", "csr", "csc"}


@pytest.fixture
def small_blocks(monkeypatch):
    """Make small matrices behave like large ones: many blocks and bands, and nothing cached."""
    monkeypatch.setattr(_stores, "BLOCK_COLUMNS", 16)
    monkeypatch.setattr(_matrix, "BLOCK_ENTRIES", 1500)
    monkeypatch.setattr(_matrix, "_MAX_SMALL_ENTRIES", 0)


@pytest.fixture(params=STORAGES)
def storage(request):
    return request.param


@pytest.fixture
def store(storage, tmp_path):
    return lambda X: STORAGES[storage](X, tmp_path)


def simulate_genotypes(n=70, p=60, seed=1):
    rng = np.random.default_rng(seed)
    return rng.binomial(2, rng.uniform(0.1, 0.5, p), (n, p)).astype(float), rng


def standardise_columns(X, fixed, weights):
    scale = np.sqrt(weights)[:, None]
    residuals = X * scale - fixed * scale @ np.linalg.lstsq(fixed * scale, X * scale)[0]
    return residuals / np.linalg.norm(residuals, axis=0)


def assert_products(design, Z, rng):
    n, p = Z.shape
    V, C = rng.standard_normal((n, 5)), rng.standard_normal((p, 3))
    indicators = sparse.csr_array(np.eye(4)[rng.integers(4, size=n)])
    by_group = np.concatenate(list(design.map_blocks(lambda block, _: block.correlate(indicators))))
    squares = design.map_blocks(lambda b, _: (b.correlate_squares(V), b.correlate_squares(V[:, 0])))
    matrix_squares, vector_squares = map(np.concatenate, zip(*squares, strict=True))
    for result, expected in [
        (design.correlate(V), Z.T @ V),
        (design.correlate(V[:, 0]), Z.T @ V[:, 0]),
        (by_group, Z.T @ indicators.toarray()),
        (matrix_squares, (Z**2).T @ V),
        (vector_squares, (Z**2).T @ V[:, 0]),
        (design.combine(C), Z @ C),
        (design.combine(C[:, 0]), Z @ C[:, 0]),
        (design.sum_row_squares(), (Z**2).sum(axis=1)),
        (design.compute_row_gram(), Z @ Z.T),
        (design.compute_column_gram(), Z.T @ Z),
    ]:
        assert result.dtype == np.float32
        assert result.shape == expected.shape
        assert_allclose(result, expected, atol=5e-6, rtol=1e-5)
    index = np.array([p - 1, 0, 7, 7, p // 2])
    assert_allclose(design.read_columns(index), Z[:, index], atol=1e-12)
    assert design.read_columns(index[:0]).shape == (n, 0)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_products_match_dense_algebra(store, storage, fit_intercept):
    X, rng = simulate_genotypes()
    design = prepare_problem(store(X), rng.standard_normal(70), fit_intercept=fit_intercept).design
    assert design.in_memory == (storage in IN_MEMORY)
    assert_products(
        design, standardise_columns(X, np.ones((70, int(fit_intercept))), np.ones(70)), rng
    )


@pytest.mark.usefixtures("small_blocks")
def test_products_with_missing_values_weights_covariates_and_dropped_columns(store):
    X, rng = simulate_genotypes()
    X[:, 16:32] = 1
    X[:, 40], X[:, 59] = X[:, 3], 2 - X[:, 35]
    X[:, 45] = 2 - (np.arange(70) == 20)
    X[[5, 9, 9], [2, 2, 50]] = np.nan
    y, weights, covariates = rng.standard_normal(70), rng.uniform(0.2, 3, 70), rng.random((70, 2))
    y[[1, 60]], covariates[:, 1] = np.nan, X[:, 8]
    problem = prepare_problem(
        store(X), y, covariates=covariates, sample_weight=weights, missing="mean"
    )

    rows, kept = ~np.isnan(y), np.setdiff1d(np.arange(60), [8, *range(16, 32), 40, 59])
    filled = np.where(np.isnan(X), np.nanmean(X[rows], axis=0), X)[rows][:, kept]
    assert [int(label) for label in problem.labels] == kept.tolist()
    assert [tuple(map(int, pair)) for pair in problem.summary.copies] == [(40, 3), (59, 35)]
    assert "3 missing values of X" in problem.summary.notes[1]
    assert_allclose(problem.design.read_raw_columns(np.arange(len(kept))), filled, atol=1e-14)
    fixed = np.column_stack([np.ones(70), covariates])[rows]
    assert_products(problem.design, standardise_columns(filled, fixed, weights[rows]), rng)


@pytest.mark.usefixtures("small_blocks")
def test_missing_values_raise_or_drop_and_duplicate_rows_drop(store):
    X, rng = simulate_genotypes()
    y = rng.standard_normal(70)
    X[33, 47], X[50], y[50], y[0] = np.nan, X[10], y[10], np.nan
    X[51, :-1], X[51, -1], y[51] = X[11, :-1], (X[11, -1] + 1) % 3, y[11]
    stored = store(X)
    with pytest.raises(InputError, match=r"missing value .* row 33( \('iid34'\))?, column '?47"):
        prepare_problem(stored, y, missing="error")
    problem = prepare_problem(stored, y, missing="drop")
    assert_array_equal(problem.raw_y, np.delete(y, [0, 33, 50]))


@pytest.mark.usefixtures("small_blocks")
def test_missing_values_are_imputed_and_recorded_by_default(store):
    X, rng = simulate_genotypes()
    X[:, 1] = 1
    X[[5, 9, 9], [2, 2, 50]] = np.nan
    design = prepare_problem(store(X), rng.standard_normal(70)).design
    assert_array_equal(design.missing_counts, np.isnan(X).sum(axis=0)[design.kept])
    assert_array_equal(design.get_missing_mask(np.array([49, 0, 1])), np.isnan(X)[:, [50, 0, 2]])


@pytest.mark.parametrize("storage", ["c_order", "csr", "memmap"])
def test_an_infinite_entry_is_an_error_by_default(store):
    X, rng = simulate_genotypes()
    X[[5, 9, 11], [2, 7, 7]] = np.nan, np.nan, -np.inf
    with pytest.raises(InputError, match=r"infinite value \(-inf\) in row 11, column 7"):
        prepare_problem(store(X), rng.standard_normal(70))


@dataclass
class MatrixProduct:
    matrix: np.ndarray

    def __call__(self, values):
        return self.matrix.astype(values.dtype) @ values


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("twice", [False, True])
def test_row_transform_matches_dense_algebra(store, twice, monkeypatch):
    monkeypatch.setattr(_memory, "BLOCK_ENTRIES", 700)
    X, rng = simulate_genotypes()
    y, weights, age = rng.standard_normal(70), rng.uniform(0.2, 3, 70), rng.random(70)
    source = prepare_problem(store(X), y, covariates=age, sample_weight=weights)
    mixing = np.eye(70) - 0.6 * np.eye(70, k=-1)
    problem = source.transform_rows(MatrixProduct(mixing))
    if twice:
        problem, mixing = problem.transform_rows(MatrixProduct(mixing.T)), mixing.T @ mixing
    design, mixing = problem.design, mixing * np.sqrt(weights)
    fixed = mixing @ np.column_stack([np.ones(70), age])
    adjust = (np.eye(70) - fixed @ np.linalg.pinv(fixed)) @ mixing
    assert_allclose(design.norms, np.linalg.norm(adjust @ X, axis=0), rtol=1e-6)
    assert_products(design, standardise_columns(mixing @ X, fixed, np.ones(70)), rng)
    assert_allclose(problem.y, adjust @ y, atol=1e-12)
    assert_allclose(design.adjust(X**2), adjust @ X**2, atol=1e-12)
    assert_allclose(design.adjust(design.raw_basis), 0, atol=1e-12)
    assert_array_equal(problem.raw_y, y)
    assert design.find_nearest_column(design.read_columns(np.array([4]))[:, 0])[0] == 4
    assert_products(source.design, standardise_columns(X, source.design.raw_basis, weights), rng)


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize("storage", ["c_order", "fortran", "csr", "bed", "dask_rows"])
@pytest.mark.parametrize("mixing", ["none", "within", "across"])
def test_absorbing_matches_expanding(store, mixing, monkeypatch):
    monkeypatch.setattr(_covariates, "_MAX_EXPANDED_LEVELS", 10)
    monkeypatch.setattr(_memory, "BLOCK_ENTRIES", 700)
    X, rng = simulate_genotypes()
    unit, age = rng.permutation(70) // 3, rng.random(70)
    X[:, 4], X[:, 9], X[3, 20] = unit % 3, 2 - X[:, 8], np.nan
    covariates = {"site": list("ab") * 35, "unit": unit.astype(str), "age": age, "fixed": unit**2}
    data = {"y": rng.standard_normal(70), "sample_weight": rng.uniform(0.2, 3, 70)}
    problem = prepare_problem(store(X), **data, covariates=covariates, layout=Layout(absorb=True))
    expected = prepare_problem(X, **data, covariates=covariates)
    assert (problem.design.fixed_effects.rank, problem.design.basis.shape[1]) == (24, 2)
    assert (problem.design.constant.tolist(), problem.design.duplicates.tolist()) == ([4], [[9, 8]])
    if mixing != "none":
        links = unit[:, None] == unit if mixing == "within" else np.eye(70, k=-1)
        row_map = MatrixProduct(np.diag(1 + age) - 0.5 * np.tril(links, -1))
        problem, expected = problem.transform_rows(row_map), expected.transform_rows(row_map)
    design = problem.design
    assert (design.fixed_effects is None) == (mixing == "across")
    assert problem.df == expected.df == 44
    assert_allclose(problem.y, expected.y, atol=1e-12)
    assert_allclose(design.norms, expected.design.norms, rtol=1e-6)
    assert_allclose(design.adjust(age**2), expected.design.adjust(age**2), atol=1e-12)
    assert_products(design, expected.design.read_columns(np.arange(58)), rng)
    leverage = (design.basis**2).sum(axis=1) + (
        design.fixed_effects.leverage if design.fixed_effects else 0
    )
    assert_allclose(leverage, (expected.design.basis**2).sum(axis=1), atol=1e-12)


@pytest.mark.parametrize("covariates", [None, np.arange(70.0)])
def test_a_file_read_on_each_pass_gives_the_cached_columns(tmp_path, monkeypatch, covariates):
    X, rng = simulate_genotypes()
    X[rng.random(X.shape) < 0.05] = np.nan
    data = {"y": rng.random(70), "sample_weight": rng.uniform(1, 2, 70), "covariates": covariates}
    cached = prepare_problem(save_as_bed(X, tmp_path), **data).design
    monkeypatch.setattr(_matrix, "_MAX_SMALL_ENTRIES", 0)
    monkeypatch.setattr(_design, "_MAX_PACKED_BYTES", 0)
    streamed = prepare_problem(save_as_bed(X, tmp_path), **data).design
    assert cached.in_memory > streamed.in_memory
    assert_array_equal(streamed.combine(np.eye(60)), cached.combine(np.eye(60)))


@pytest.mark.parametrize("storage", ["csr", "memmap", "zarr", "two_beds", "dask_columns"])
def test_every_storage_gives_the_dense_answer(store, monkeypatch):
    monkeypatch.setattr(_matrix, "_MAX_SMALL_ENTRIES", 0)
    X, rng = simulate_genotypes(120, 80)
    y = 3 * X[:, [2, 30, 70]].sum(axis=1) + rng.standard_normal(120)
    dense, stored = sparsity_bound(X, y), sparsity_bound(store(X), y)
    assert dense.lower == stored.lower == 3
    assert tuple(map(int, stored.witness)) == (2, 30, 70)
    assert_allclose(stored.pvalues, dense.pvalues, atol=0.02)


def test_sparse_columns_with_an_offset_lose_no_accuracy():
    X, rng = simulate_genotypes()
    Z = standardise_columns(X, np.ones((70, 1)), np.ones(70))
    X[:, ::3] += 1e6
    assert_products(prepare_problem(sparse.csr_array(X), rng.standard_normal(70)).design, Z, rng)


def test_repeated_sparse_entries_are_summed_and_left_untouched():
    X, rng = simulate_genotypes()
    canonical = sparse.csc_array(X)
    parts = (
        np.repeat(canonical.data, 2) / 2,
        np.repeat(canonical.indices, 2),
        2 * canonical.indptr,
    )
    halves = sparse.csc_array(tuple(part.copy() for part in parts))
    design = prepare_problem(halves, rng.standard_normal(70)).design
    assert_products(design, standardise_columns(X, np.ones((70, 1)), np.ones(70)), rng)
    assert_array_equal(halves.data, parts[0])


def measure_peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def run_one_pass(X, y):
    return prepare_problem(X, y).design.correlate(y)


def test_sparse_is_never_made_dense():
    rng = np.random.default_rng(2)
    indices = rng.integers(20_000, size=(2, 100_000))
    X = sparse.coo_array((rng.random(100_000), indices), shape=(20_000, 20_000))
    # One dense block of 2,048 columns would take 160 MB.
    assert measure_peak_bytes(lambda: run_one_pass(X, rng.standard_normal(20_000))) < 30e6


def test_memory_stays_below_the_size_of_X(tmp_path):
    rng = np.random.default_rng(2)
    X, y = rng.random((300, 30_000)), rng.standard_normal(300)
    mapped = save_as_memmap(X, tmp_path)
    assert measure_peak_bytes(lambda: run_one_pass(X, y)) < 0.7 * X.nbytes
    assert measure_peak_bytes(lambda: run_one_pass(mapped, y)) < 0.2 * X.nbytes


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.parametrize(("max_packed_bytes", "pass_count"), [(0, 3), (2**20, 1)])
def test_each_product_reads_the_file_unless_it_is_packed(
    tmp_path, monkeypatch, max_packed_bytes, pass_count
):
    monkeypatch.setattr(_design, "_MAX_PACKED_BYTES", max_packed_bytes)

    class CountingBed(open_bed):
        entry_count = 0

        def read(self, *args, **kwargs):
            values = super().read(*args, **kwargs)
            self.entry_count += values.size
            return values

    X, rng = simulate_genotypes()
    bed = save_as_bed(X, tmp_path, reader=CountingBed)
    design = prepare_problem(bed, rng.standard_normal(70)).design
    assert bed.entry_count == X.size
    design.correlate(np.ones((70, 9)))
    design.compute_column_gram()
    design.read_columns(np.array([3, 58]))
    assert bed.entry_count == pass_count * X.size + 2 * 70


def test_small_files_are_read_once(tmp_path):
    X, rng = simulate_genotypes()
    assert prepare_problem(save_as_bed(X, tmp_path), rng.standard_normal(70)).design.in_memory


def test_blocks_are_small_enough_to_interrupt():
    for shape in [(50, 10_000), (100_000, 3_000)]:
        widths = [
            block.stop - block.start for block in Matrix(np.broadcast_to(0, shape)).list_blocks()
        ]
        assert sum(widths) == shape[1]
        assert max(widths) <= 2048
        assert max(widths) * shape[0] <= _memory.BLOCK_ENTRIES


def test_a_job_that_cannot_fit_raises_before_reading():
    X = np.broadcast_to(np.float32(1), (500_000, 10_000_000))
    with pytest.raises(InfeasibleError, match=r"500,000 x 10,000,000 needs 20,0.* GB .*Zarr.*Dask"):
        sparsity_bound(X, np.arange(500_000.0))


def test_a_design_can_be_pickled():
    X, rng = simulate_genotypes()
    problem = prepare_problem(X, rng.standard_normal(70))
    clone = pickle.loads(pickle.dumps(problem))
    assert_array_equal(clone.design.correlate(clone.y), problem.design.correlate(problem.y))


@pytest.mark.usefixtures("small_blocks")
def test_a_matrix_selects_rows_and_columns_of_any_storage(store):
    X, rng = simulate_genotypes()
    rows, columns = rng.permutation(70)[:50], [59, *range(2, 40), 0, 45]
    matrix = Matrix(store(X), rows=rows, columns=columns)
    assert_array_equal(np.asarray(matrix), X[rows][:, columns])
    assert Matrix(matrix, columns=[]).shape == (50, 0)
    problem = prepare_problem(matrix, rng.standard_normal(50))
    assert [int(label) for label in problem.labels] == columns
    expected = standardise_columns(X[rows][:, columns], np.ones((50, 1)), np.ones(50))
    assert_products(problem.design, expected, rng)


def test_a_matrix_selects_rows_and_joins_names():
    X, rng = simulate_genotypes()
    named = Matrix(X[:, :2], feature_names=["a", "b"], row_names=[f"r{i}" for i in range(70)])
    matrix = Matrix(named, X[:, 2:4], rows=range(69, 9, -1))
    problem = prepare_problem(matrix, rng.standard_normal(60))
    assert problem.labels == ["a", "b", 2, 3]
    assert matrix.row_names[0] == "r69"
    assert_array_equal(problem.design.read_raw_columns(np.arange(4)), X[69:9:-1, :4])


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda X: Matrix(X, X[1:]), r"same number of rows; got shapes \[\(4, 4\), \(3, 4\)\]"),
        (lambda X: Matrix(X, sparse.csr_array(X)), "must be the only part"),
        (lambda X: Matrix(X, feature_names="ab"), "feature_names must hold 4 names; got 2"),
        (lambda X: Matrix(X, rows=[0, 4]), "rows must be positions from 0 to 3"),
        (lambda X: Matrix(X, rows=[True] * 4), "rows must be positions"),
        (
            lambda X: Matrix(Matrix(X, row_names="abcd"), Matrix(X, row_names="abdc")),
            "name row 2 differently: 'c' and 'd'",
        ),
        (lambda X: Matrix(da.from_array(X)[da.ones(4) > 0]), "compute_chunk_sizes"),
    ],
)
def test_a_malformed_matrix_raises(build, message):
    with pytest.raises(InputError, match=message):
        build(np.eye(4))


def test_a_set_is_counted_equally_in_every_storage(storage, tmp_path, small_blocks):
    rng = np.random.default_rng(5)
    X = rng.binomial(2, 0.3, (90, 64)).astype(float)
    y = 2 * X[:, [25, 50]].sum(axis=1) + rng.standard_normal(90)
    X[rng.random(X.shape) < 0.01] = np.nan
    bound = sparsity_bound(STORAGES[storage](X, tmp_path), y, among=range(15, 30), model="linear")
    assert [signal.columns for signal in bound.signals] == [(25,)]
    assert bound.lower == 1
