"""Groups of features, times and kinship."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from howsparse import InfeasibleError, InputError
from howsparse.data import Layout, prepare_problem
from howsparse.storage import Matrix

_rng = np.random.default_rng(5)
X, Y = _rng.standard_normal((40, 6)), _rng.standard_normal(40)
IDS = [f"s{i}" for i in range(50)]
FRAME, SERIES = pd.DataFrame(X, IDS[:40], list("abcdef")), pd.Series(Y, IDS[:40])
KINSHIP = np.cov(_rng.standard_normal((50, 30)))
K = KINSHIP[:40, :40]
DAYS = pd.date_range("1970-01-01", periods=40)


@pytest.mark.parametrize(
    "groups",
    [
        ["g", None, "h", "g", np.nan, "h"],
        {"f": "h", "a": "g", "c": "h", "d": "g"},
        pd.Series({"f": "h", "a": "g", "c": "h", "d": "g"}),
        pd.Series(["g", None, "h", "g", None, "h"]),
    ],
)
def test_columns_with_one_label_are_one_variable(groups):
    problem = prepare_problem(FRAME, Y, feature_groups=groups)
    assert_array_equal(problem.design.variables, [0, 1, 2, 0, 3, 2])
    assert problem.variable_labels == ["g", "b", "h", "e"]
    assert problem.design.n_variables == problem.summary.n_features == 4
    assert_array_equal(problem.design.get_variable_columns([2, 1, 0]), [2, 5, 1, 0, 3])


def test_a_duplicate_is_dropped_only_if_no_variable_loses_span():
    problem = prepare_problem(X[:, [0, 0, 1, 1, 1, 2, 2, 0]], Y, feature_groups=list("abbbcddd"))
    assert problem.summary.copies == ((3, 2), (6, 5))
    assert problem.variable_labels == ["a", "b", "c", "d"]


@pytest.mark.parametrize(
    "time",
    [
        np.arange(40),
        DAYS,
        DAYS.tz_localize("UTC").tz_convert("Asia/Tokyo"),
        pd.Series(DAYS.tz_localize("UTC")),
        DAYS - DAYS[0],
        pd.period_range("1970-01", periods=40, freq="M"),
        pd.Series(pd.period_range("1970Q1", periods=40, freq="Q")),
        pl.Series(DAYS.to_numpy()).dt.date(),
        [date(1970, 1, 1) + timedelta(day) for day in range(40)],
        list(DAYS.strftime("%Y-%m-%d")),
    ],
)
def test_times_become_numbers(time):
    problem = prepare_problem(X, np.r_[np.nan, Y[1:]], time=time)
    assert_array_equal(problem.time, np.arange(1.0, 40))
    assert (problem.summary.timed, problem.index_time) == (True, None)


@pytest.mark.parametrize("index", [DAYS, DAYS.to_period("D")])
def test_a_date_index_gives_times_that_are_not_declared(index):
    problem = prepare_problem(pd.DataFrame(X, index), np.r_[np.nan, Y[1:]])
    assert_array_equal(problem.index_time, np.arange(1.0, 40))
    assert (problem.summary.timed, problem.time) == (False, None)
    assert prepare_problem(FRAME, Y).index_time is None


@pytest.mark.parametrize("argument", ["covariates", "groups", "sample_weight", "time"])
def test_rows_with_a_missing_value_outside_X_are_dropped_by_default(argument):
    problem = prepare_problem(X, Y, **{argument: np.r_[np.nan, 1:40]})
    assert problem.summary.notes == (f"1 row was left out: {argument} is missing.",)


def test_kinship_is_joined_by_label():
    frame = pd.DataFrame(KINSHIP, IDS, IDS).sample(frac=1, random_state=1)
    for kinship in (frame, Matrix(KINSHIP, row_names=IDS), K):
        problem = prepare_problem(FRAME, SERIES.mask(SERIES.index == "s0"), kinship=kinship)
        assert_allclose(problem.kinship, K[1:, 1:])
        assert problem.summary.kinship


def test_kinship_from_pairwise_complete_calls_is_accepted():
    rng = np.random.default_rng(0)
    called = (rng.random((200, 200)) > 0.05).astype(float)
    Z = rng.standard_normal((200, 200)) * called
    kinship = Z @ Z.T / (called @ called.T)
    assert np.linalg.eigvalsh(kinship)[0] < -0.05
    assert_allclose(prepare_problem(Z, rng.random(200), kinship=kinship).kinship, kinship)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"kinship": K[:, 1:]}, r"square.* \(40, 39\)"),
        ({"kinship": KINSHIP}, "X has 40 rows but kinship has 50"),
        ({"kinship": np.tril(K)}, "symmetric"),
        ({"kinship": np.where(np.eye(40, k=3), np.nan, K)}, "finite; got nan in row 0, column 3"),
        ({"kinship": 1 - np.eye(40)}, "not distances"),
        ({"kinship": np.eye(40) + np.eye(40, k=1) + np.eye(40, k=-1)}, "positive semidefinite"),
        ({"kinship": pd.DataFrame(K, IDS[:40], IDS[10:])}, "same labels on its rows and columns"),
        ({"time": ["spring"] * 40}, "time must hold numbers, dates or periods"),
        ({"time": np.r_[np.inf, 1:40]}, "time is infinite in row 0"),
        ({"covariates": np.r_[np.inf, 1:40]}, "covariates has an infinite value"),
        ({"groups": {}}, "groups has no columns"),
        ({"coordinates": ["north"] * 40}, "coordinates must hold numbers"),
        ({"coordinates": np.ones((40, 2))}, "coordinates must differ between rows"),
        ({"coordinates": {"x": Y, "y": np.r_[np.inf, 1:40]}}, "column 'y' is inf in row 0"),
        ({"coordinates": X[1:, :2]}, r"coordinates column 0 has shape \(39,\)"),
        ({"n_covariates_removed": -1}, "n_covariates_removed must be a.* of at least 0"),
        ({"feature_groups": [1, 2]}, "each of the 6 columns of X; got 2"),
        ({"feature_groups": {"b": "a"}}, "label 'a', which also names a column in no group"),
        ({"feature_groups": {"z": 1}}, "no column of X: 'z'"),
        ({"feature_groups": {"g": ["a", "b"]}}, "not a group to its columns"),
    ],
)
def test_malformed_structure_raises(options, message):
    with pytest.raises(InputError, match=message):
        prepare_problem(FRAME, Y, **options)


def test_several_groupings_and_coordinates_are_aligned_and_selected():
    rows = np.arange(40)
    table = pd.DataFrame({"firm": rows % 20, "year": rows // 4, "region": rows // 20}, IDS[:40])
    positions = pd.DataFrame({"east": np.r_[np.nan, 1:40], "north": -rows}, IDS[:40])
    problem = prepare_problem(FRAME, SERIES, groups=table[::-1], coordinates=positions[::-1])
    assert problem.summary.groupings == (("region", 2), ("year", 10), ("firm", 20))
    assert_array_equal(problem.groups, rows[1:] // 4)
    assert_array_equal(problem.coordinates, positions[1:])
    assert "coordinates column 'east' is missing" in problem.summary.notes[1]


def test_a_list_of_tuples_is_one_grouping():
    labels = [(row % 2, row % 5) for row in range(40)]
    assert prepare_problem(X, Y, groups=labels).summary.groupings == (("group", 10),)


def test_removed_covariates_must_leave_degrees_of_freedom():
    with pytest.raises(InfeasibleError, match="n_covariates_removed must be at most 36"):
        prepare_problem(X, Y, n_covariates_removed=37)


def test_a_mistyped_keyword_is_named():
    with pytest.raises(TypeError, match="'group' is not among the data keywords"):
        prepare_problem(X, Y, group=Y)


def test_only_a_covariate_of_many_categories_is_absorbed():
    rng = np.random.default_rng(0)
    features, y, unit = rng.random((303, 2)), rng.random(303), np.arange(303) // 3
    many = {"covariates": unit.astype(str), "layout": Layout(absorb=True)}
    absorbed = prepare_problem(features, y, **many).design.fixed_effects
    assert prepare_problem(features, y, **many, kinship=np.eye(303)).design.fixed_effects is None
    assert (
        prepare_problem(
            features, y, covariates=(unit // 2).astype(str), layout=Layout(absorb=True)
        ).design.fixed_effects
        is None
    )
    weights = rng.uniform(1, 2, 303)
    means = (np.bincount(unit, weights * y) / np.bincount(unit, weights))[unit]
    for dtype in (np.float32, np.float64):
        left = absorbed.reweight_groups(np.sqrt(weights)).project(
            (np.sqrt(weights) * y).astype(dtype)
        )
        assert left.dtype == dtype
        assert_allclose(left, np.sqrt(weights) * (y - means), atol=1e-6)
    with pytest.raises(InputError, match="covariates explain y exactly"):
        prepare_problem(features, y[unit], **many)
