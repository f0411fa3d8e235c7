"""Awkward input through the public functions. Most tests vary one small, clear problem."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bed_reader import open_bed, to_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import shared_data

from howsparse import InfeasibleError, InputError, sparsity_bound, sparsity_test
from howsparse.data import prepare_problem

_rng = np.random.default_rng(11)
X = _rng.standard_normal((100, 200))
SIGNAL = 2 * X[:, :3].sum(axis=1)
Y = SIGNAL + _rng.standard_normal(100)
X.flags.writeable = Y.flags.writeable = False
NAMES = [f"x{j}" for j in range(200)]
IDS = [f"s{i}" for i in range(100)]
SHUFFLE = _rng.permutation(100)


@pytest.fixture(scope="module", name="base")
def compute_baseline():
    result = sparsity_bound(X, Y)
    assert (result.lower, result.witness) == (3, (0, 1, 2))
    return result


def assert_same_result(result, base, tolerance=0.02):
    assert result.lower == base.lower
    assert_allclose(result.pvalues, base.pvalues, atol=tolerance)


def replace_entries(array, index, value):
    copy = array.copy()
    copy[index] = value
    return copy


def test_constant_columns_are_named_and_change_nothing(base):
    result = sparsity_bound(np.column_stack([X, np.tile([0, 1, 14.62], (100, 1))]), Y)
    assert_same_result(result, base)
    assert result.data.constant == (200, 201, 202)


@pytest.mark.parametrize(
    ("features", "response"),
    [
        (X * replace_entries(np.ones(200), 0, 1e-12), Y),
        (X * 1e60, Y),
        (X, Y * 1e-8),
        (X, Y * 1e8),
        (X, Y + 1e6),
        (X + 1e6, Y),
        (X, Y[:, None]),
        (X.tolist(), Y.tolist()),
    ],
    ids=["tiny x", "huge X", "tiny y", "huge y", "offset y", "offset X", "column y", "lists"],
)
def test_units_offsets_and_containers_change_nothing(base, features, response):
    assert_same_result(sparsity_bound(features, response), base)


def test_duplicate_columns_count_once(base):
    x = X[:, 0]
    result = sparsity_bound(np.column_stack([X, x, -x, 2 * x + 1, np.float32(3 * x - 2)]), Y)
    assert_same_result(result, base)
    assert result.data.copies == ((200, 0), (201, 0), (202, 0), (203, 0))


@pytest.mark.parametrize("method", ["witness", "threshold", "refit"])
def test_columns_holding_a_single_one(method):
    result = sparsity_bound(np.column_stack([X, np.eye(100)[:, :5]]), Y, method=method)
    assert np.isfinite(result.pvalues).all()
    assert result.lower == 3 if method == "witness" else result.lower <= 3


def test_duplicate_rows_are_named_and_do_not_raise_the_bound(base):
    result = sparsity_bound(np.vstack([X, X]), np.tile(Y, 2))
    assert_same_result(result, base)
    assert result.data.n_samples == 100
    assert result.data.notes[0].startswith(
        "100 rows were left out: X and y repeat an earlier row (row 100 repeats row 0, "
    )


def test_a_count_at_the_rank_is_not_rejected():
    result = sparsity_test(X, Y, 99)
    assert result.pvalue == 1
    assert any("rank" in note for note in result.notes)


@pytest.mark.parametrize("k0", [-1, 2.5])
def test_an_impossible_count_is_an_error(k0):
    with pytest.raises(InputError, match=f"k0 must be an integer of at least 0; got {k0}"):
        sparsity_test(X, Y, k0)


@pytest.mark.parametrize(("response", "count"), [(SIGNAL, 3), (SIGNAL + 2e-5 * X[:, 9], 4)])
def test_an_exact_fit_counts_every_effect_and_no_more(response, count):
    result = sparsity_bound(X, response)
    assert result.lower == count
    assert any("exact" in note for note in result.notes)


@pytest.mark.parametrize("dtype", [np.int8, bool, np.float32])
@pytest.mark.parametrize("order", ["C", "F"])
def test_other_types_give_the_float64_answer(dtype, order, tmp_path):
    values = np.asarray(X > 0 if dtype is bool else 3 * X, dtype=dtype, order=order)
    response = Y - SIGNAL + 4.0 * values[:, :3].sum(axis=1)
    np.save(tmp_path / "X.npy", values)
    expected = sparsity_bound(values.astype(float), response)
    assert expected.lower == 3
    for features in (values, np.load(tmp_path / "X.npy", mmap_mode="r")):
        assert_same_result(sparsity_bound(features, response), expected)


def test_the_callers_arrays_are_unchanged():
    given = {
        "X": replace_entries(X, (4, 7), np.nan),
        "y": Y.copy(),
        "covariates": replace_entries(X[:, 5:7] ** 2, (3, 1), np.nan),
        "sample_weight": np.linspace(1, 2, 100),
    }
    before = {name: array.copy() for name, array in given.items()}
    assert sparsity_bound(**given, missing="mean").lower >= 3
    for name, array in given.items():
        assert_array_equal(array, before[name])
        assert array.flags.writeable


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array])
def test_sparse_gives_the_dense_answer(base, kind):
    assert_same_result(sparsity_bound(kind(X), Y), base)


@pytest.mark.parametrize(
    "corrupt_entry",
    [
        lambda values: replace_entries(values, (17, 4), np.nan),
        lambda values: replace_entries(values, (17, 4), -np.inf),
        lambda values: replace_entries(np.ma.array(values), (17, 4), np.ma.masked),
        lambda values: pd.DataFrame(replace_entries(values, (17, 4), np.nan)).astype("Float64"),
    ],
    ids=["nan", "inf", "masked", "nullable"],
)
@pytest.mark.parametrize("argument", ["X", "covariates"])
def test_a_invalid_entry_is_named_dropped_or_imputed(corrupt_entry, argument):
    data = {"X": X[:, :30], "y": Y, "covariates": X[:, 30:36]}
    data[argument] = corrupt_entry(data[argument])
    message = f'{argument} has .* in row 17, column 4. Pass missing="drop" .* missing="mean"'
    with pytest.raises(InputError, match=message):
        sparsity_bound(**data, missing="error")
    dropped, filled = (sparsity_test(**data, k0=0, missing=way).data for way in ("drop", "mean"))
    assert (dropped.n_samples, filled.n_samples) == (99, 100)
    assert dropped.notes == ("1 row was left out: a value is missing or infinite.",)
    assert filled.notes[0].startswith("1 missing value of ")


def test_rows_without_a_response_are_left_out_and_counted():
    result = sparsity_bound(replace_entries(X, 2, np.nan), replace_entries(Y, slice(4), np.nan))
    assert_same_result(result, sparsity_bound(X[4:], Y[4:]), tolerance=0)
    assert result.data.n_samples == 96
    assert result.data.notes == ("4 rows were left out: y is missing.",)


def test_minus_nine_is_missing_only_beside_plink_genotypes(tmp_path):
    genotypes = np.digitize(X, [-0.5, 0.5]).astype(np.int8)
    to_bed(tmp_path / "g.bed", genotypes)
    response = replace_entries(Y, [3, 8], -9)
    data = sparsity_test(open_bed(tmp_path / "g.bed"), response, 0).data
    assert data.n_samples == 98
    assert data.notes == ("2 rows were left out: y is -9, PLINK's code for missing.",)
    assert sparsity_test(genotypes, response, 0).data.n_samples == 100


def test_frames_in_different_orders_are_joined_by_label(base):
    result = sparsity_bound(pd.DataFrame(X, IDS, NAMES), pd.Series(Y, IDS).iloc[SHUFFLE])
    assert_same_result(result, base)
    assert result.witness == ("x0", "x1", "x2")
    assert result.data.notes == ("Rows were joined by label.",)


def test_polars_frames_keep_their_names(base):
    frame = pl.DataFrame(X, schema=NAMES).with_columns(y=Y)
    result = sparsity_bound(frame.drop("y"), frame["y"])
    assert_same_result(result, base)
    assert result.witness == ("x0", "x1", "x2")


@pytest.mark.parametrize(
    ("features", "response", "message"),
    [
        (np.column_stack([X, Y]), Y, "Column 200 of X is y itself"),
        (np.column_stack([X, 5 - Y / 3]), Y, "Column 200 of X is y itself"),
        (np.column_stack([X, Y + 900]).astype(np.float32), Y + 900, "Column 200 of X is y"),
        (pd.DataFrame(X).assign(height=Y), Y, "Column 'height' of X is y itself"),
        (X, np.full(100, 14.62), r"y is constant \(14.62 in every row"),
        (X[:, :0], Y, r"X has no features: its shape is \(100, 0\)"),
        (X + 0j, Y, "X holds complex values"),
        (X, Y + 1j, "y holds complex values"),
        (X, np.column_stack([Y, Y]), r"got shape \(100, 2\). X has shape \(100, 200\)"),
        (X.T, Y, r"X has shape \(200, 100\) but y has shape \(100,\).* transposed"),
        (X[:, 0], Y, r"got shape \(100,\). For a single feature"),
        (np.corrcoef(X.T), Y, "correlation matrix.* sparsity_bound_from_summary"),
        (np.corrcoef(X.T).round(2), X[0], "correlation matrix.* sparsity_bound_from_summary"),
        (X, replace_entries(Y, 5, np.inf), "y is inf in row 5"),
        (replace_entries(X, (6, 2), 1e300), Y, r"1e\+300 in row 6, column 2, which is too large"),
        (X.astype(str), Y, "X must hold numbers"),
        (replace_entries(X.astype(object), (0, 0), "n/a"), Y, "X must hold real numbers.* 'n/a'"),
        (pd.DataFrame(X).assign(a=["<LOD", *Y[1:]]), Y, "X column 'a' must hold num.* '<LOD'"),
        (pd.DataFrame(X[:, :2], columns=["a", "a"]), Y, "X repeats a column name.* 'a'"),
        (pl.DataFrame(X).lazy(), Y, "Collect a lazy frame first"),
        ([[1, 2], [3]], [1, 2], "X must have rows of one length"),
        ("X.npy", Y, "got the path 'X.npy'"),
        (X, IDS, "y must hold numbers; got values such as 's0'"),
        (X, None, r"y must have one row for each sample; got shape \(\)"),
    ],
)
def test_malformed_input_is_an_error_that_says_why(features, response, message):
    with pytest.raises(InputError, match=message):
        sparsity_bound(features, response)


@pytest.mark.parametrize(
    ("features", "response", "message"),
    [
        (X[:0], Y[:0], "Too few rows to test anything: 0"),
        (X[:3], Y[:3], "Too few rows to test anything: 3, of which the intercept"),
        (X, np.full(100, np.nan), "Too few rows.* 100 rows were left out: y is missing"),
        (np.ones((100, 4)), Y, "no features to test: every column is constant"),
    ],
)
def test_too_little_data_is_an_error_that_says_why(features, response, message):
    with pytest.raises(InfeasibleError, match=message):
        sparsity_bound(features, response)


def test_one_result_for_any_run_or_number_of_workers(base):
    state = np.random.get_state()[1].copy()  # noqa: NPY002
    assert_same_result(sparsity_bound(X, Y), base, tolerance=0)
    for n_jobs in (1, 2):
        # Threads sum in another order, and the rounding can carry one null draw past the data.
        assert_same_result(sparsity_bound(X, Y, n_jobs=n_jobs), base, tolerance=1.1 / 512)
    assert_array_equal(np.random.get_state()[1], state)  # noqa: NPY002


@pytest.mark.usefixtures("base")
def test_fifty_thousand_features_need_no_square_matrix():
    wide = np.hstack([X, np.random.default_rng(12).standard_normal((100, 49_800))])
    tracemalloc.start()
    result = sparsity_bound(wide, Y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.lower == 3
    assert peak < 50_000**2 / 10


def test_arrays_load_no_heavy_library():
    script = (
        "import sys, numpy; from howsparse import Matrix;"
        "from howsparse.data import prepare_problem as prepare;"
        "X = numpy.random.default_rng(0).random((20, 4));"
        "prepare(Matrix(X, feature_names='abcd'), X[:, 0] ** 2, covariates={'c': ['u', 'v'] * 10});"
        "print(*sorted({'narwhals', 'pandas', 'scipy.sparse', 'dask'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


def summarise_real_data(name):
    with np.load(shared_data(f"{name}.npz")) as data:
        frame = pd.DataFrame(data["X"], columns=data["feature_names"])
        return sparsity_test(frame, data["y"], 0).data


def test_growth_has_its_intercept_dropped():
    assert summarise_real_data("growth").constant == ("intercept",)


def test_permeability_counts_duplicates_once():
    data = summarise_real_data("permeability")
    assert (data.n_samples, len(data.constant), len(data.copies)) == (163, 38, 1107 - 38 - 322)
    assert "(row 112 repeats row 110, row 123 repeats row 121)" in data.notes[0]


def test_arabidopsis_is_joined_by_id_or_raises():
    directory = shared_data("arabidopsis_plink")
    bed, table = open_bed(directory / "chr1.bed"), pd.read_csv(directory / "pheno.txt", sep=r"\s+")
    assert sparsity_test(bed, table.set_index("IID")["FT10"], 0).data.n_samples == 194
    with pytest.raises(InputError, match="the index of y only counts its rows"):
        sparsity_test(bed, table["FT10"], 0)


@pytest.mark.parametrize("kind", ["rare", "determined", "zero-inflated"])
def test_discrete_rows_stay_where_y_nearly_follows_from_x(kind):
    rng = np.random.default_rng(3)
    features = (rng.random((3000, 30)) < 0.04).astype(float)
    response = {
        "rare": rng.random(3000) < 0.01,
        "determined": features[:, 0] + features[:, 1],
        "zero-inflated": features.any(axis=1) * rng.exponential(size=3000),
    }[kind]
    assert prepare_problem(features, response).summary.n_samples == 3000


@pytest.mark.parametrize("features", [X, X > 0], ids=["continuous", "yes/no"])
def test_a_stacked_table_with_a_binary_response_is_unstacked(features):
    assert prepare_problem(np.vstack([features] * 2), np.tile(Y > 0, 2)).summary.n_samples == 100
