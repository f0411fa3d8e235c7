"""The roles of columns, which are the same for a frame and for the files saved from it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from howsparse import InputError, Matrix
from howsparse.data import infer_schema, prepare_problem, read_column
from howsparse.files import read_data
from howsparse.storage import FrameStore

ROW_COUNT = 40
_rng = np.random.default_rng(8)
Y, CODES = _rng.standard_normal(ROW_COUNT), _rng.permutation(ROW_COUNT) % 3
LARGE_IDS = 5 * 10**8 + _rng.permutation(10**4)[:ROW_COUNT]
DAYS = pd.Series(pd.date_range("2021-01-01", periods=ROW_COUNT, freq="9D"))
BASE = pd.DataFrame({"first": _rng.standard_normal(ROW_COUNT)})


def select_levels(*levels):
    return np.array(levels, object)[CODES]


@pytest.mark.parametrize(
    ("name", "values", "expected"),
    [
        ("price", LARGE_IDS, "number"),
        ("IDS", np.arange(ROW_COUNT) % 12, "number"),
        ("lipid", LARGE_IDS, "number"),
        ("has_id", CODES > 0, "number"),
        ("index", Y, "number"),
        ("X", LARGE_IDS, "number"),
        ("fiscal_year", np.arange(ROW_COUNT), "number"),
        (0, np.arange(ROW_COUNT), "number"),
        ("Unnamed: 0", 2 * np.arange(ROW_COUNT), "row number"),
        ("firm_id", CODES, "id"),
        ("sample", LARGE_IDS.astype(str), "id"),
        ("zip", [f"0{1000 + i % 12}" for i in range(ROW_COUNT)], "category"),
        ("children", select_levels("0", "1", "2+"), "category"),
        ("dose", select_levels("0.5 mg", "1 mg", "2 mg"), "category"),
        ("options", select_levels("1,3", "2,4", "2"), "category"),
        ("visit", DAYS.dt.strftime("%b %Y"), "date"),
        ("visit", DAYS.dt.strftime("%m/%d/%Y"), "date"),
        ("visit", DAYS.dt.strftime("%Y%m%d").astype(int), "date"),
        ("site", "north", "constant"),
        ("blank", np.nan, "empty"),
        ("a", ["<LOD", *Y[1:]], "mixed"),
        ("a", Y.astype(str), "mixed"),
        ("a", select_levels("0", "1", "n.d."), "mixed"),
        ("a", select_levels("1,5", "2,5", "3,5"), "mixed"),
        ("a", [f"{60 + i % 12} kg" for i in range(ROW_COUNT)], "mixed"),
    ],
)
def test_role_is_inferred_from_name_and_values(name, values, expected):
    frame = BASE.copy()
    frame[name] = values
    assert infer_schema(FrameStore.from_frame(frame), np.arange(2)).get(1, "number") == expected


def generate_column(kind, rng):
    codes, shuffled = rng.permutation(ROW_COUNT) % 3, rng.permutation(ROW_COUNT)
    return {
        "float": rng.normal(scale=10.0 ** rng.integers(-6, 7), size=ROW_COUNT),
        "count": rng.poisson(4, ROW_COUNT),
        "flag": codes > 0,
        "answer": np.array(["Yes", "No", "No"], object)[codes],
        "town": np.array(["Ames", "Des Moines, IA", 'the "Café" '], object)[codes],
        "options": np.array(["1,3", "2,4", "1,2,4"], object)[codes],
        "site": np.full(ROW_COUNT, "north", object),
        "blank": np.full(ROW_COUNT, np.nan),
        "remark": [f"sold to buyer {i}" for i in shuffled],
        "parcel_id": LARGE_IDS[shuffled],
        "Order": np.arange(1, ROW_COUNT + 1),
        "tube": np.arange(ROW_COUNT) + 101,
        "sold": DAYS[shuffled].to_numpy(),
        "seen": DAYS.dt.strftime("%m/%d/%Y").to_numpy(),
        "visit_date": DAYS.dt.strftime("%Y%m%d").astype(int).to_numpy(),
        "batch": pd.Categorical(10 * codes),
        "grade": pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True),
        "plate": codes.astype(str),
        "month": pd.period_range("2020-01", periods=ROW_COUNT, freq="M"),
        "delay": pd.to_timedelta(shuffled, "h"),
    }[kind]


TEXT_KINDS = [
    *(
        "float",
        "count",
        "flag",
        "answer",
        "town",
        "options",
        "site",
        "blank",
        "remark",
        "parcel_id",
    ),
    *("Order", "tube", "sold", "seen", "visit_date"),
]
TYPED_KINDS = ["batch", "grade", "plate", "month", "delay"]


def assert_same_design(path, frame):
    data = read_data(path, "y")
    actual, expected = prepare_problem(data.X, data.y), prepare_problem(frame, Y)
    assert list(actual.labels) == list(expected.labels)
    assert actual.summary.n_features == expected.summary.n_features
    assert_array_equal(actual.design.variables, expected.design.variables)
    columns = np.arange(expected.design.n_features)
    assert_allclose(*(p.design.read_columns(columns) for p in (actual, expected)), atol=1e-6)


@settings(max_examples=12, deadline=None)
@given(
    st.lists(st.sampled_from(TEXT_KINDS + TYPED_KINDS), unique=True, min_size=1),
    st.integers(0, 2**16),
    st.booleans(),
)
def test_a_frame_and_its_files_give_one_design(tmp_path_factory, kinds, seed, has_missing):
    rng, directory = np.random.default_rng(seed), tmp_path_factory.mktemp("frame")
    frame = pd.DataFrame({kind: generate_column(kind, rng) for kind in kinds}).join(BASE)
    if has_missing:
        frame = frame.mask(rng.random(frame.shape) < 0.04)
    for name, table in (
        ("d.parquet", frame),
        ("d.csv", frame.drop(TYPED_KINDS, axis=1, errors="ignore")),
    ):
        saved = pd.DataFrame({"y": Y}).join(table)
        (saved.to_csv if name == "d.csv" else saved.to_parquet)(directory / name, index=False)
        assert_same_design(directory / name, table)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([-999, *Y[1:]], "-999 looks like a code"),
        (select_levels("male", "female", "Male"), "look like spellings of one level"),
        (["<LOD", *Y[1:]], "<LOD"),
    ],
)
def test_a_frame_and_its_csv_raise_alike(tmp_path, values, message):
    frame = BASE.assign(a=values)
    frame.assign(y=Y).to_csv(tmp_path / "d.csv", index=False)
    for read in (
        lambda: prepare_problem(frame, Y),
        lambda: prepare_problem(BASE, Y, covariates=frame[["a"]]),
        lambda: read_data(tmp_path / "d.csv", "y"),
        lambda: read_data(tmp_path / "d.csv", "y", covariates="a"),
    ):
        with pytest.raises(InputError, match=message):
            read()


def test_ordered_levels_keep_their_order():
    levels = ("low", "mid", "high")
    categorical = pd.Categorical(["high", "low", None], levels, ordered=True)
    series = pl.Series(["high", "low", None], dtype=pl.Enum(levels))
    for source in (categorical, pd.Series(categorical), series, pa.array(categorical)):
        column = read_column("y", source)
        assert (column.ordered_levels, column.missing.tolist()) == (levels, [False, False, True])


def test_unusual_integers():
    missing_in_r = np.array([1, -(2**31), 3], np.int32)
    assert read_column("y", missing_in_r).missing.tolist() == [False, True, False]
    frame = pl.DataFrame({"a": missing_in_r, "b": pl.Series([1, 5, 2], dtype=pl.Int128)})
    assert_array_equal(np.asarray(Matrix(frame)), [[1, 1], [np.nan, 5], [3, 2]])
