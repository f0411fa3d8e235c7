"""Categories as features, columns that are none, and the level that indicators leave out."""

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import binomtest

from howsparse import InputError
from howsparse.data import AS_GIVEN, prepare_problem
from howsparse.storage import Matrix

_rng = np.random.default_rng(8)
N = 300
X, Y = _rng.standard_normal((N, 3)), _rng.standard_normal(N)
CODES, OTHER = _rng.integers(3, size=N), _rng.integers(12, size=N)
TOWN = np.array(["Ames", "Boone", "Clive"])[CODES]
FRAME = pd.DataFrame({"a": X[:, 0], "town": TOWN, "b": X[:, 1]})
PARCELS = 5 * 10**8 + _rng.permutation(10**4)[:N]


def read_raw_columns(problem):
    return problem.design.read_raw_columns(np.arange(problem.design.n_features))


@pytest.mark.parametrize(
    "features",
    [
        FRAME,
        FRAME.astype({"town": object}),
        FRAME.astype({"town": "category"}),
        pl.DataFrame(FRAME.to_dict("list")),
        pl.DataFrame(FRAME.to_dict("list"), schema_overrides={"town": pl.Categorical}),
        Matrix(
            Matrix(X[:, :1], feature_names="a"),
            Matrix(FRAME[::-1], rows=range(N)[::-1], columns=[1, 2]),
        ),
    ],
)
def test_a_category_is_one_variable_with_every_level(features):
    problem = prepare_problem(features, Y)
    assert problem.labels == ["a", "town=Ames", "town=Boone", "town=Clive", "b"]
    assert problem.variable_labels == ["a", "town", "b"]
    assert_array_equal(problem.design.variables, [0, 1, 1, 1, 2])
    assert_array_equal(problem.columns.origins, [0, 1, 1, 1, 2])
    assert_array_equal(read_raw_columns(problem), np.c_[X[:, 0], np.eye(3)[CODES], X[:, 1]])
    assert (problem.summary.n_features, problem.summary.notes) == (3, ())


def test_categories_that_are_numerals_stay_categories():
    grades = (OTHER % 5 + 1).astype(str)
    for series in (pd.Series(grades, dtype="category"), pl.Series(grades, dtype=pl.Categorical)):
        assert prepare_problem(X, Y, covariates=series).df == N - 5
        assert prepare_problem(series, Y).design.variables.tolist() == [0] * 5


def test_a_missing_category_is_missing_in_every_indicator():
    problem = prepare_problem(FRAME.assign(town=[None, "", *TOWN[2:]]), Y)
    assert_array_equal(problem.design.missing_counts, [0, 2, 2, 2, 0])
    assert problem.summary.notes == ("2 missing values of X were imputed by the mean.",)


def test_only_whole_features_are_reported_as_dropped():
    frame = FRAME.assign(sex=np.where(X[:, 2] > 0, "f", "m"), female=X[:, 2] > 0, land=1)
    problem = prepare_problem(
        frame, np.where(CODES == 0, np.nan, Y), feature_groups={"a": "g", "town": "g"}
    )
    assert (problem.summary.constant, problem.summary.copies) == (("land",), (("female", "sex"),))
    assert problem.variable_labels == ["g", "b", "sex"]


def test_categories_are_not_read_as_numbers():
    with pytest.raises(InputError, match="'town' must hold numbers"):
        np.asarray(Matrix(FRAME))
    with pytest.raises(InputError, match="'town' must hold numbers"):
        prepare_problem(FRAME, Y, layout=AS_GIVEN)


def test_columns_that_are_no_features_stay_out_with_a_note():
    frame = FRAME.assign(
        Order=np.arange(1, N + 1),
        PID=PARCELS,
        remark=[f"sold to buyer {i}" for i in range(N)],
        sold=pd.date_range("2020-01-01", periods=N),
    )
    problem = prepare_problem(frame, Y)
    assert_array_equal(read_raw_columns(problem), read_raw_columns(prepare_problem(FRAME, Y)))
    assert problem.summary.n_features == 3
    for name, note in zip(["Order", "PID", "remark", "sold"], problem.summary.notes, strict=True):
        assert f"left out {name!r}" in note
    with pytest.raises(InputError, match=r"X has no features.* left out 'PID'"):
        prepare_problem(frame[["PID"]], Y)


def test_a_column_of_lists_raises():
    with pytest.raises(InputError, match=r"'tags' must hold numbers; got text such as .*old"):
        prepare_problem(FRAME.assign(tags=[["old", "large"]] * N), Y)


def collect_columns(columns):
    return {tuple(column) for column in columns.T}


@settings(max_examples=15)
@given(st.integers(0, 2), st.integers(0, 11), st.permutations(range(16)))
def test_any_reference_level_in_any_order_gives_the_same_columns(first, second, order):
    parts = [X, np.delete(np.eye(3)[CODES], first, 1), np.delete(np.eye(12)[OTHER], second, 1)]
    problem = prepare_problem(np.hstack(parts)[:, order], Y)
    assert collect_columns(read_raw_columns(problem)) == collect_columns(
        np.c_[X, np.eye(3)[CODES], np.eye(12)[OTHER]]
    )
    assert (problem.design.n_variables, problem.summary.n_features) == (18, 16)


@pytest.mark.parametrize("store", [np.int8, sparse.csr_array, da.from_array])
@pytest.mark.parametrize("n_others", [0, 600])
def test_the_reference_level_is_found_in_any_storage(store, n_others):
    others = np.random.default_rng(0).random((N, n_others)) < 0.3
    problem = prepare_problem(store(np.c_[np.eye(12)[OTHER, 1:], others]), np.r_[np.nan, Y[1:]])
    assert problem.labels[-1] == "(none of 0, 1, 2 and 8 more)"
    assert_array_equal(read_raw_columns(problem)[:, -1], OTHER[1:] == 0)


def test_names_tell_rare_levels_apart():
    rng = np.random.default_rng(1)
    proportions = [0.8, 0.1, 0.08, 0.02]
    frame = pd.DataFrame(
        {
            name: rng.choice(["a", "b_1", "b_2", "c"], N, p=proportions)
            for name in ("lot_shape", "lot_type")
        }
    )
    problem = prepare_problem(pd.get_dummies(frame, drop_first=True), Y)
    assert problem.labels[-2:] == ["lot_shape_(reference)", "lot_type_(reference)"]
    assert_array_equal(read_raw_columns(problem)[:, -2:], frame == "a")
    assert prepare_problem(pd.get_dummies(frame), Y).design.n_features == 8


def test_independent_binary_features_gain_no_column():
    rng = np.random.default_rng(2)
    added_count = 0
    for _ in range(150):
        p = rng.choice([3, 20, 200, 700])
        features = rng.random((N, p)) < rng.choice([0.01, 0.03, 0.1]) * rng.uniform(0.5, 1.5, p)
        added_count += bool(prepare_problem(features, Y).summary.notes)
    assert binomtest(added_count, 150, 0.002, alternative="greater").pvalue > 0.001


def test_a_covariate_that_numbers_the_groups_is_a_category():
    problem = prepare_problem(X, Y, covariates={"batch": OTHER, "size": OTHER**2}, groups=OTHER)
    assert_allclose(problem.y, prepare_problem(X, Y, covariates=OTHER.astype(str)).y, atol=1e-12)
    assert problem.summary.notes == (
        "covariates column 'batch' numbers the groups, so it enters as categories.",
    )


def test_daily_dates_are_a_trend_and_few_dates_are_batches():
    days = np.random.default_rng(3).integers(2000, size=N)
    problem = prepare_problem(X, Y, covariates={"sold": days.astype("datetime64[D]")})
    assert_allclose(problem.y, prepare_problem(X, Y, covariates=days).y, atol=1e-12)
    assert "enters as a trend" in problem.summary.notes[0]
    assert prepare_problem(X, Y, covariates=OTHER.astype("datetime64[D]")).df == N - 12
    assert prepare_problem(X, Y, covariates=(np.arange(N) // 2).astype("datetime64[D]")).df == N / 2


def test_sales_that_differ_only_in_their_id_both_stay():
    rows = [0, *range(N - 1)]
    frame = FRAME.iloc[rows].reset_index(drop=True)
    for features in (
        frame.assign(PID=PARCELS),
        frame.set_index(pd.Index(PARCELS, name="PID")),
        Matrix(frame, row_ids=PARCELS),
    ):
        assert prepare_problem(features, Y[rows]).summary.n_samples == N
    for features in (frame.assign(PID=PARCELS[rows]), frame.assign(Order=np.arange(N))):
        assert prepare_problem(features, Y[rows]).summary.n_samples == N - 1
    stacked = Matrix(np.vstack([X, X]), row_ids=range(2 * N))
    assert prepare_problem(stacked, np.tile(Y, 2)).summary.n_samples == N
