"""Workbooks, Parquet, NumPy and Zarr."""

import bz2
import gzip
import lzma
import tracemalloc
from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyreadstat
import pytest
import zarr
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite

from howsparse import InputError, Matrix
from howsparse.files import Format, _bytes, read_data

X = np.random.default_rng(2).normal(size=(10, 3)) * [1, 1e-12, 1e6]
Y = np.random.default_rng(3).normal(size=10)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(y=Y)


def get_values(data):
    return np.asarray(data.X)


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


ROWS = [list(FRAME), *FRAME.to_numpy().tolist()]


@pytest.mark.parametrize("options", [{}, {"index": False}, {"startrow": 3, "startcol": 2}])
def test_workbook_keeps_small_numbers(tmp_path, options):
    FRAME.to_excel(tmp_path / "data.xlsx", **options)
    data = read_data(tmp_path / "data.xlsx", "y")
    assert data.X.feature_names == ["a", "b", "c"]
    np.testing.assert_allclose(get_values(data), X, rtol=1e-15)


def test_the_sheet_with_the_target_is_found(tmp_path):
    other = [["u", "v"], *X[:, :2].tolist()]
    path = write_workbook(
        tmp_path / "b.xlsx", notes=[["Read me"], ["now"]], blank=[], uv=other, d=ROWS
    )
    assert "sheet 'd'" in read_data(path, "y").notes[0]


def test_two_sheets_of_data_need_a_choice(tmp_path):
    path = write_workbook(tmp_path / "b.xlsx", first=ROWS, second=ROWS[:6])
    with pytest.raises(InputError, match=r"sheets 'first', 'second'. Choose one with sheet="):
        read_data(path, "y")
    assert len(read_data(path, "y", format=Format(sheet="second")).y) == 5
    assert len(read_data(f"{path}::first", "y").y) == 10
    with pytest.raises(InputError, match="no sheet 'third'"):
        read_data(f"{path}::third", "y")


def test_numbers_typed_as_text_among_true_numbers(tmp_path):
    rows = [["y", "a"], [1.234, "2,5"], [0.5, "1.234"], [2.125, 7.125], ["#N/A", 1]]
    data = read_data(write_workbook(tmp_path / "b.xlsx", d=rows), "y")
    assert_array_equal(data.y, [1.234, 0.5, 2.125, np.nan])
    assert_array_equal(get_values(data)[:, 0], [2.5, 1234, 7.125, 1])


def test_workbook_errors_give_the_sheets_row(tmp_path):
    rows = [["Title"], [], ["y", "a"], [1, 2], [2, "high"], [3, 5]]
    with pytest.raises(InputError, match="row 5, column 'a': 'high'"):
        read_data(write_workbook(tmp_path / "b.xlsx", d=rows), "y")


def test_parquet_index_is_no_feature(tmp_path):
    frame = pl.DataFrame({name: FRAME[name].to_numpy() for name in FRAME}).with_columns(t=Y * 2)
    metadata = {"pandas": '{"index_columns": ["t"]}'}
    frame.write_parquet(tmp_path / "data [1].bin", metadata=metadata)
    data = read_data(tmp_path / "data [1].bin", "y")
    assert data.X.feature_names == ["a", "b", "c"]
    assert_array_equal(get_values(data), X)


def test_parquet_range_index_joins(tmp_path):
    index = '{"kind": "range", "name": "id", "start": 11, "stop": 21, "step": 1}'
    pl.DataFrame(X).write_parquet(
        tmp_path / "x.parquet", metadata={"pandas": f'{{"index_columns": [{index}]}}'}
    )
    pd.DataFrame({"id": range(11, 21), "y": Y})[::-1].to_csv(tmp_path / "y.csv", index=False)
    assert_array_equal(read_data(tmp_path / "x.parquet", target_file=tmp_path / "y.csv").y, Y)


@pytest.mark.parametrize("writer", ["write_parquet", "write_ipc"])
def test_typed_columns(tmp_path, writer):
    frame = pl.DataFrame(
        {
            "y": [1.5, None, 3.0],
            "flag": [True, False, True],
            "site": pl.Series(["n", "s", None], dtype=pl.Categorical),
        }
    )
    getattr(frame, writer)(tmp_path / "data")
    data = read_data(tmp_path / "data", "y", covariates="site")
    assert_array_equal(get_values(data), [[1], [0], [1]])
    assert data.covariates["site"].tolist() == ["n", "s", None]


@pytest.mark.parametrize("as_chunks", [False, True])
@pytest.mark.parametrize("transpose", [False, True])
@pytest.mark.parametrize("name", ["x.npy", "x.npz", "x.zarr", "sparse.npz"])
def test_matrix_with_a_separate_response(tmp_path, name, transpose, as_chunks):
    path, stored = tmp_path / name, X.T.copy() if transpose else X
    save = {
        "x.npy": np.save,
        "x.npz": np.savez_compressed,
        "x.zarr": lambda path, array: zarr.save_array(str(path), array),
        "sparse.npz": lambda path, array: sparse.save_npz(path, sparse.csr_array(array)),
    }
    save[name](path, stored)
    np.save(tmp_path / "y.npy", Y[:, None])
    options = {"format": Format(transpose=transpose), "as_chunks": as_chunks}
    data = read_data(path, target_file=tmp_path / "y.npy", **options)
    assert_array_equal(get_values(data), X)
    assert_array_equal(data.y, Y)
    inside = read_data(path, 1, **options)
    assert_array_equal(get_values(inside), X[:, [0, 2]])
    assert list(inside.X.feature_names) == [0, 2]
    assert_array_equal(inside.y, X[:, 1])


def test_npz_holds_everything(tmp_path):
    np.savez(tmp_path / "d.npz", X=X, y=Y, feature_names=["a", "b", "c"], cage=list("aabbccddee"))
    data = read_data(tmp_path / "d.npz", "y", groups="cage", covariates="b")
    assert data.X.feature_names == ["a", "c"]
    assert_array_equal(data.covariates["b"], X[:, 1])
    assert "".join(data.groups) == "aabbccddee"


def test_pickles_are_never_loaded(tmp_path):
    np.savez(tmp_path / "d.npz", X=X, y=Y.astype(object))
    with pytest.raises(InputError, match="holds Python objects"):
        read_data(tmp_path / "d.npz", "y")


@pytest.mark.parametrize("name", ["d.xlsx", "d.parquet", "d.npy", "d.npz"])
def test_files_truncated(tmp_path, name):
    path = tmp_path / name
    save = {
        "d.xlsx": FRAME.to_excel,
        "d.parquet": pl.DataFrame(X).write_parquet,
        "d.npy": lambda path: np.save(path, X),
        "d.npz": lambda path: np.savez(path, X),
    }
    save[name](path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(InputError, match="damaged"):
        read_data(path)


def test_categories_of_numerals_stay_categories(tmp_path):
    site = pl.Series(list("1234512345"), dtype=pl.Categorical)
    pl.DataFrame({"y": Y, "a": X[:, 0], "site": site}).write_parquet(tmp_path / "d.parquet")
    data = read_data(tmp_path / "d.parquet", "y", covariates="site")
    assert data.covariates["site"].tolist() == site.to_list()


@pytest.mark.parametrize("kind", ["dta", "old dta", "sav"])
def test_stata_and_spss_with_labels_and_missing_codes(tmp_path, kind):
    frame = FRAME.assign(site=[1, 2] * 5, score=[1, 2, 3, 4, 5] * 2, y=[*Y[:9], 99])
    labels = {"site": {1: "north", 2: "south"}, "score": dict(enumerate("vwxyz", 1))}
    path = tmp_path / "survey"
    if kind == "sav":
        pyreadstat.write_sav(frame, path, variable_value_labels=labels, missing_ranges={"y": [99]})
    else:
        pyreadstat.write_dta(
            frame.assign(y=pd.Series([*Y[:9].tolist(), "a"], dtype=object)),
            path,
            variable_value_labels=labels,
            missing_user_values={"y": ["a"]},
            version=15 if kind == "dta" else 10,
        )
    data = read_data(path, "y,score", covariates="site")
    assert_array_equal(get_values(data), X)
    assert_array_equal(data.targets["y"], [*Y[:9], np.nan])
    assert_array_equal(data.targets["score"], frame["score"])
    assert data.covariates["site"].tolist() == ["north", "south"] * 5


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("name", ["d.h5ad", "d.zarr"])
def test_anndata_is_read_with_its_obs(tmp_path, name, store):
    cells = [f"c{i}" for i in range(10)]
    obs = pd.DataFrame({"batch": pd.Categorical([1, 2] * 5), "size": Y + 1}, index=cells)
    data = anndata.AnnData(store(X), obs, pd.DataFrame(index=list("abc")), layers={"twice": 2 * X})
    (data.write_h5ad if name == "d.h5ad" else data.write_zarr)(tmp_path / name)
    pd.DataFrame({"y": Y}, index=cells)[::-1].to_csv(tmp_path / "y.csv")
    read = read_data(tmp_path / name, target_file=tmp_path / "y.csv", covariates="batch,size")
    assert (read.X.feature_names, read.X.row_names) == (["a", "b", "c"], cells)
    assert_array_equal(get_values(read), X)
    assert_array_equal(read.y, Y)
    assert read.covariates["batch"].tolist() == ["1", "2"] * 5
    assert_array_equal(get_values(read_data(f"{tmp_path / name}::twice", "a")), 2 * X[:, 1:])
    with pytest.raises(InputError, match=r"one of 'X', 'twice'\."):
        read_data(f"{tmp_path / name}::absent")
    assert (Matrix(data).feature_names, Matrix(data).row_names) == (["a", "b", "c"], cells)


@pytest.mark.parametrize("as_chunks", [False, True])
def test_a_zarr_chunk_truncated_names_its_array(tmp_path, as_chunks):
    zarr.create_array(tmp_path / "x.zarr", data=X)
    chunk = tmp_path / "x.zarr/c/0/0"
    chunk.write_bytes(chunk.read_bytes()[:-20])
    with pytest.raises(InputError, match=r"x\.zarr is damaged"):
        get_values(read_data(tmp_path / "x.zarr", as_chunks=as_chunks))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.dat", b"\x14\0\0\0\x14\0\0\0\5\0\0\0\7\0\0\0bgen", "a BGEN file. Convert it: plink2"),
        ("r.ld.bin", np.corrcoef(X.T).astype("f4").tobytes(), "a binary matrix"),
        ("d.db", b"SQLite format 3\0\x10\0\1\1", r"an SQLite database"),
        ("d.xls", b"<!DOCTYPE html><table>", r"HTML or XML"),
        ("d", X.tobytes(), "Save it as CSV"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_of_file_are_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_data(tmp_path / name)


@pytest.mark.parametrize(
    ("pack", "start"),
    [
        (gzip.compress, b""),
        (bz2.compress, b""),
        (lzma.compress, b""),
        (gzip.compress, b"##fileformat=VCF"),
    ],
)
def test_unbounded_expansion_raises_in_bounded_memory(tmp_path, monkeypatch, pack, start):
    monkeypatch.setattr(_bytes, "_UNCHECKED_BYTES", 2**20)
    (tmp_path / "d.csv").write_bytes(pack(start + b"0" * 2**20) * 20_000)
    tracemalloc.start()
    with pytest.raises(InputError, match="over 200 times its size"):
        read_data(tmp_path / "d.csv")
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 2e8  # Of the 2e10 bytes that it holds.


@pytest.mark.parametrize("writer", ["to_parquet", "to_feather"])
def test_pandas_types_and_index_are_restored(writer):
    codes = np.arange(10) % 3
    frame = FRAME.assign(
        site=pd.Categorical(10 * codes),
        grade=pd.Categorical.from_codes(codes, ["low", "mid", "high"], ordered=True),
    ).set_axis(pd.Index(2**60 + 7 * np.arange(10) ** 2, name="tube"))
    getattr(frame, writer)("data")
    frame["y"][::-1].to_csv("y.csv")
    data = read_data("data", "grade,y", target_file="y.csv", covariates="site")
    assert data.X.feature_names == ["a", "b", "c"]
    assert_array_equal(data.targets["y"], Y)
    assert data.targets["grade"].dtype == pl.Enum(["low", "mid", "high"])
    assert data.covariates["site"].tolist() == list(map(str, 10 * codes))


def test_typed_text_is_not_parsed_as_numbers():
    pl.DataFrame({"y": Y, "a": Y.round(1).astype(str)}).write_parquet("d.parquet")
    with pytest.raises(InputError, match=r"column 'a'.* does not give this column a numeric type"):
        read_data("d.parquet", "y")


def test_labelled_string_codes_are_categories():
    labels = {"site": {"1": "north", "2": "south"}}
    pyreadstat.write_sav(FRAME.assign(site=["1", "2"] * 5), "d.sav", variable_value_labels=labels)
    covariates = read_data("d.sav", "y", covariates="site").covariates
    assert covariates["site"].tolist() == ["north", "south"] * 5


def test_labelled_codes_of_nonresponse_are_never_numbers():
    frame, scale = FRAME.assign(q=[1, 2, 3, 3, 88] * 2), {1: "never", 2: "often", 3: "always"}
    pyreadstat.write_dta(frame, "d.dta", variable_value_labels={"q": scale | {88: "Don't know"}})
    data = read_data("d.dta", "q")
    assert_array_equal(data.y, [1, 2, 3, 3, np.nan] * 2)
    assert "q: 88 = Don't know" in data.notes[0]
    pyreadstat.write_dta(frame, "d.dta", variable_value_labels={"q": scale | {88: "Vet ikke"}})
    with pytest.raises(InputError, match=r"88 = 'Vet ikke' looks like a code .* na='88'"):
        read_data("d.dta", "q")
    assert np.isnan(read_data("d.dta", "q", format=Format(na=["88"])).y[4])


@pytest.mark.parametrize("unit", ["tc", "td", "tw", "tm", "tq", "th"])
def test_stata_dates_of_every_unit(unit):
    dates = pd.date_range("1955-01-01", periods=10, freq="YS")
    FRAME.assign(when=dates).to_stata("d.dta", write_index=False, convert_dates={"when": unit})
    assert read_data("d.dta", "y").X.feature_names == ["a", "b", "c"]
    assert_array_equal(read_data("d.dta", "y", time="when").time, dates.to_numpy())


def test_spss_portable_matrix_market_and_arff():
    pyreadstat.write_por(FRAME.rename(columns=str.upper), "d.por")
    np.testing.assert_allclose(get_values(read_data("d.por", "y")), X)
    mmwrite("d.mtx", sparse.coo_array(X))
    assert read_data("d.mtx").X.is_sparse
    np.testing.assert_allclose(get_values(read_data("d.mtx")), X)
    header = "% A trial\n@relation t\n@attribute y real\n@attribute a real\n@attribute s {1,2}\n"
    Path("d.arff").write_text(header + "@data\n1.5,2,1\n?,3,2\n2,5,?\n")
    data = read_data("d.arff", "y", covariates="s")
    assert_array_equal(data.y, [1.5, np.nan, 2])
    assert data.covariates["s"].tolist() == ["1", "2", None]


def test_truncated_zarr_metadata_names_the_store():
    zarr.create_array("x.zarr", data=X)
    Path("x.zarr/zarr.json").write_text('{"shape": [')
    with pytest.raises(InputError, match=r"Zarr metadata of x\.zarr is damaged"):
        read_data("x.zarr")


def test_workbook_dates_and_booleans():
    dates = pd.date_range("2024-01-30 06:00", periods=10, freq="30h")
    FRAME.assign(when=dates, flag=Y > 0).to_excel("d.xlsx", index=False)
    data = read_data("d.xlsx", "y", time="when")
    assert_array_equal(data.time, dates.to_numpy())
    assert_array_equal(get_values(data)[:, -1], Y > 0)
