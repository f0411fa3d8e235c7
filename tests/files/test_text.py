"""Delimited text, as spreadsheets, R, pandas and NumPy save it."""

import bz2
import gzip
import io
import lzma
import zipfile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from xopen import xopen

from howsparse import InputError
from howsparse.data import prepare_problem
from howsparse.files import Format, read_data
from howsparse.files._bytes import decode_text

RNG = np.random.default_rng(5)
FRAME = pd.DataFrame(
    {
        "y": RNG.normal(size=12).round(3),
        "a": RNG.normal(size=12).round(3),
        "b": RNG.normal(scale=5000, size=12).round(2),
        "c": RNG.integers(0, 3000, 12),
    }
)
IDS = [f"s{i}" for i in range(12)]
CSV = FRAME.to_csv(index=False)


def get_values(data):
    return np.asarray(data.X)


def format_table(style, separator=",", header="y,a,b,c", row_name=None):
    rows = [
        separator.join([*([row_name(i)] if row_name else []), *map(style, row)])
        for i, row in enumerate(FRAME.to_numpy().tolist())
    ]
    return "\n".join([header.replace(",", separator), *rows]) + "\n"


def swap_decimal_marks(text):
    return text.translate(str.maketrans(".,", ",."))


def compress_zip(content):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        file.writestr("data.csv", content)
    return archive.getvalue()


def compress_zstd(content):
    packed = io.BytesIO()
    with xopen(packed, "wb", threads=0, format="zst") as file:
        file.write(content)
    return packed.getvalue()


def format_with_numpy(**options):
    text = io.StringIO()
    np.savetxt(text, FRAME.to_numpy(), **options)
    return text.getvalue()


@pytest.fixture
def read_text(tmp_path):
    def read_text(content, target="y", **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        layout = {key: options.pop(key) for key in list(options) if hasattr(Format, key)}
        return read_data(path, target, format=Format(**layout), **options)

    return read_text


SHUFFLED_INDEX = FRAME.set_axis(RNG.permutation(40)[:12])
R_NAMES = '"y","a","b","c"'
SAVED = {
    "pandas": CSV,
    "pandas index": FRAME.to_csv(),
    "pandas index, saved twice": pd.read_csv(io.StringIO(SHUFFLED_INDEX.to_csv())).to_csv(),
    "pandas reset_index": SHUFFLED_INDEX.reset_index().to_csv(index=False),
    "pandas index_label=False": FRAME.to_csv(index_label=False),
    "pandas named index": FRAME.set_axis(pd.Index(IDS, name="mouse")).to_csv(),
    "pandas dates": FRAME.set_axis(pd.date_range("2024-01-01", periods=12)).to_csv(),
    "pandas two indexes": FRAME.set_axis(pd.MultiIndex.from_product([[1, 2], range(6)])).to_csv(),
    "pandas spaces": FRAME.to_csv(sep=" "),
    "pandas to_string": FRAME.to_string(),
    "pandas quoted": FRAME.to_csv(quoting=1),
    "pandas bars": FRAME.to_csv(sep="|"),
    "numbered samples": FRAME.assign(SampleID=RNG.permutation(12) + 500).to_csv(index=False),
    "serial numbers": FRAME.set_axis(pd.Index(range(101, 113), name="tube")).to_csv(),
    "a counter": FRAME.assign(lfd=range(1, 13)).to_csv(index=False),
    "R write.csv": format_table(repr, ",", '"",' + R_NAMES, lambda i: f'"{3 * i + 2}"'),
    "R write.csv2": format_table(
        lambda v: swap_decimal_marks(repr(v)), ";", '"",' + R_NAMES, lambda i: f'"{i}"'
    ),
    "R write.table": format_table(repr, " ", R_NAMES, lambda i: f'"sample {i}"'),
    "R write.table, tabs": format_table(repr, "\t", row_name=lambda i: f"sample {i}"),
    "R write.table, dec": format_table(
        lambda v: swap_decimal_marks(repr(v)), " ", R_NAMES, lambda i: f'"{i}"'
    ),
    "R, read and saved": format_table(
        repr, ",", '"","X",' + R_NAMES, lambda i: f'"{i + 1}",{2 * i}'
    ),
    "numpy": format_with_numpy(header="y a b c"),
    "numpy commas": format_with_numpy(header="made today\ny,a,b,c", delimiter=","),
    "fixed width": format_table(lambda v: f"{v:12.3f}", "", "  y  a  b  c"),
    "Excel UTF-8": ("\ufeff" + CSV.replace("\n", "\r\n")),
    "Excel Unicode text": FRAME.to_csv(index=False, sep="\t").encode("utf-16"),
    "Excel German": format_table(lambda v: swap_decimal_marks(f"{v:,}"), ";"),
    "Excel French": format_table(lambda v: f"{v:,}".replace(",", "\u202f").replace(".", ","), ";"),
    "Excel French ANSI": format_table(
        lambda v: swap_decimal_marks(f"{v:,}").replace(".", "\xa0"), ";"
    ).encode("cp1252"),
    "Excel Swiss": format_table(lambda v: f"{v:,}".replace(",", "'"), ";"),
    "Excel thousands": format_table(lambda v: f'"{v:,}"'),
    "Excel accounting": format_table(lambda v: f'" ${v:,} "' if v >= 0 else f'" $({-v:,})"'),
    "Excel euros": format_table(lambda v: swap_decimal_marks(f"{v:,} €"), ";"),
    "Excel percent": format_table(lambda v: f"{100 * v:.1f}%"),
    "Excel scientific": format_table(lambda v: swap_decimal_marks(f"{v:.8E}"), ";"),
    "Sheets decimal commas": format_table(lambda v: f'"{swap_decimal_marks(repr(v))}"'),
    "sep line": "sep=;\n" + CSV.replace(",", ";"),
    "old Mac": CSV.replace("\n", "\r"),
    "title": "Yield of plots, 2024\n\n" + CSV,
    "padded title": "Yield,,,\nYear:,2024,,\n,,,\n" + CSV + ",,,\n,,,\n",
    "title over spaces": "Plots sown in 2023 and cut in 2024\n" + CSV.replace(",", " "),
    "comments": "# source: field book\n# plots: 12\n" + CSV,
    "units": CSV.replace("c\n", "c\nkg,mm,mm,-\n", 1),
    "types": CSV.replace("c\n", "c\nfloat,double,real,int\n", 1),
    "codes": CSV.replace("c\n", "c\n5,2,1,5\n", 1),
    "labelled codes": format_table(repr, ",", "date,y,a,b,c", lambda i: f"{i + 1}/1/2000").replace(
        "c\n", "c\nfactors,1,0,0,1\nTransform:,5,5,5,5\n", 1
    ),
    "codes above years": format_table(repr, ",", "obs,y,a,b,c", lambda i: f"{1990 + i}").replace(
        "c\n", "c\ntcode,5,1,2,5\n", 1
    ),
    "series numbers": format_table(repr, ",", "id,y,a,b,c", IDS.__getitem__).replace(
        "c\n", "c\nSeries,1021,1022,2001,2007\n", 1
    ),
    "GEO": '!Series_title\t"t"\n!Sample_n\t1\t1\t1\n!table_begin\n'
    + CSV.replace(",", "\t")
    + "!table_end\n",
    "bars in the IDs": format_table(repr, ",", "id,y,a,b,c", lambda i: f"sp|P{i}|{i + 70}"),
    "groups over names": "Result,Inputs,,\n" + CSV,
    "empty rows": CSV.replace("\n", "\n\n  \n"),
    "footnote": CSV + "\nSource: field book\n",
    "summary rows": format_table(repr, ",", "id,y,a,b,c", IDS.__getitem__)
    + "Mean,1,2,3,4\nSD,1,2,3,5\n",
    "unlabelled totals": CSV + ",".join(map(str, FRAME.sum().round(3))) + "\n",
    "stray spaces": " " + CSV.replace(",", " , "),
    "rows end in a separator": format_table(repr).replace("\n", ",\n").replace(",\n", "\n", 1),
    "header ends in a separator": CSV.replace("\n", ",\n", 1),
    "empty first column": "".join(f",{line}\n" for line in CSV.splitlines()),
    "remarks": FRAME.assign(remarks=[f'said "{i}",\nthen a;b' for i in range(12)]).to_csv(
        index=False
    ),
    "typographic minus": CSV.replace("-", "−"),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(CSV.encode()),
    "bzip2, level 1": bz2.compress(CSV.encode(), 1),
    "zstd": compress_zstd(CSV.encode()),
    "xz": lzma.compress(CSV.encode()),
    "zip": compress_zip(CSV),
}


@pytest.mark.parametrize("form", SAVED)
def test_gives_the_clean_files_values(read_text, form):
    data = read_text(SAVED[form])
    assert data.X.feature_names == ["a", "b", "c"]
    assert_allclose(get_values(data), FRAME[["a", "b", "c"]], rtol=1e-12)
    assert_allclose(data.y, FRAME["y"], rtol=1e-12)


@given(
    st.lists(st.floats(-1e12, 1e12).filter(lambda v: v % 1), min_size=12, max_size=12),
    st.sampled_from([(",", "."), (";", ","), ("\t", ","), ("\t", "."), (" ", "."), (";", ".")]),
    st.booleans(),
)
def test_every_digit_is_preserved(tmp_path_factory, numbers, marks, index):
    frame = pd.DataFrame(np.reshape(numbers, (4, 3)), columns=["y", "a", "b"]).assign(c=0.25)
    path = tmp_path_factory.mktemp("digits") / "data.txt"
    frame.to_csv(path, sep=marks[0], decimal=marks[1], index=index)
    assert_array_equal(get_values(read_data(path)), frame)


@pytest.mark.parametrize(
    "spelling", ["", "NA", "NaN", "n/a", "#N/A", "#NV", "#DIV/0!", "#WERT!", "NULL", ".", "-"]
)
@pytest.mark.parametrize("marks", [(",", "."), (";", ",")])
def test_spellings_of_missing(read_text, spelling, marks):
    frame = FRAME.assign(y=FRAME["y"].mask(FRAME.index % 5 == 0))
    text = frame.to_csv(index=False, na_rep=spelling, sep=marks[0], decimal=marks[1])
    assert_array_equal(read_text(text).y, frame["y"])


def test_further_spellings_of_missing(read_text):
    data = read_text("y,a\n1,2\n-999.0,3\nn.d.,5\n4,2\n", na=["-999", "n.d."])
    assert_array_equal(data.y, [1, np.nan, np.nan, 4])


def test_pandas_leaves_an_empty_field_between_two_spaces(read_text):
    frame = FRAME.assign(a=FRAME["a"].mask(FRAME.index == 4))
    assert_array_equal(
        get_values(read_text(frame.to_csv(sep=" ", index=False))), frame[["a", "b", "c"]]
    )


@pytest.mark.parametrize("words", [("TRUE", "FALSE"), ("WAHR", "FALSCH"), ("yes", "no")])
def test_booleans_are_features(read_text, words):
    assert_array_equal(
        get_values(read_text("y,a\n1.5,{0}\n2,{1}\n4,{0}".format(*words))), [[1], [0], [1]]
    )


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        *((name, "utf-8") for name in ("gène", "Lävé-Liçtébô", "урожай", "身長", "키", "Δµ²")),
        ("урожай", "utf-8-sig"),
        ("урожай", "utf-16"),
        ("Größe", "cp1252"),
        ("température", "cp1252"),
    ],
)
def test_names_in_any_script(read_text, name, encoding):
    content = FRAME.rename(columns={"a": name}).assign(site=name).to_csv().encode(encoding)
    assert read_text(content).X.feature_names[0] == name


@pytest.mark.parametrize(("name", "encoding"), [("урожай", "cp1251"), ("サンプル", "cp932")])
def test_other_code_pages_give_the_same_numbers(read_text, name, encoding):
    data = read_text(FRAME.rename(columns={"a": name}).assign(site=name).to_csv().encode(encoding))
    assert_array_equal(get_values(data), FRAME[["a", "b", "c"]])
    assert "pass encoding=" in data.notes[0]


def test_encoding_can_be_named(read_text):
    content = CSV.replace("y,a", "Größe,gène").encode("mac_roman")
    assert read_text(content, "Größe", encoding="mac_roman").X.feature_names[0] == "gène"
    with pytest.raises(InputError, match="pass encoding="):
        read_text(content, "Größe")
    with pytest.raises(InputError, match="cannot be read with encoding='utf-8'"):
        read_text(content, encoding="utf-8")


@pytest.mark.parametrize(
    "names", [range(12), range(900, 924, 2), np.arange(12) / 2 + 400.5, RNG.permutation(900)[:12]]
)
@pytest.mark.parametrize("index", [False, True])
def test_numerals_as_names(read_text, names, index):
    frame = pd.DataFrame(np.random.default_rng(1).normal(size=(9, 12)), columns=names)
    data = read_text(frame.to_csv(index=index), None)
    assert data.X.feature_names == [str(name) for name in names]
    assert_array_equal(get_values(data), frame)


def test_no_header(read_text):
    data = read_text(FRAME.to_csv(index=False, header=False), 0)
    assert list(data.X.feature_names) == [1, 2, 3]
    assert_array_equal(data.y, FRAME["y"])
    assert "no header" in data.notes[0]


def test_header_row_resolves_an_ambiguity(read_text):
    assert read_text("7,3\n1,2\n3,5\n", None, header_row=1).X.feature_names == ["7", "3"]
    assert read_text("0,1,2\n1,2,0\n2,0,0\n", None, header_row=0).X.shape == (3, 3)


@pytest.mark.parametrize("corner", ["", "gene", None])
@pytest.mark.parametrize("samples", [IDS, list(range(101, 113))])
def test_transposed_table_is_read(read_text, corner, samples):
    frame = FRAME.assign(sex=["f", "m"] * 6).set_axis(samples).T
    text = frame.to_csv(index_label=False if corner is None else corner)
    data = read_text(text, transpose=True, covariates="sex")
    assert data.X.feature_names == ["a", "b", "c"]
    assert_array_equal(get_values(data), FRAME[["a", "b", "c"]])
    assert data.covariates["sex"].tolist() == ["f", "m"] * 6
    assert list(data.X.row_names) == [str(sample) for sample in samples]


def test_measurements_named_like_row_names_stay(read_text):
    frame = FRAME.rename(columns={"a": "index", "c": "x"}).assign(patient=[0, 1] * 6)
    assert read_text(frame.to_csv(index=False)).X.feature_names == ["index", "b", "x", "patient"]


def test_a_level_called_average_is_no_summary(read_text):
    frame = FRAME.assign(grade=["good", "average"] * 6)
    assert len(read_text(frame.to_csv(index=False)).y) == 12


def test_south_dakota_is_no_summary(read_text):
    assert len(read_text(FRAME.set_axis([*IDS[1:], "SD"]).to_csv()).y) == 12


def test_a_code_for_missing_can_be_declared_or_denied(read_text):
    text = "y,a\n1,2\n3,-999\n4,7\n"
    assert np.isnan(get_values(read_text(text, na=["-999"]))[1, 0])
    assert get_values(read_text(text, na=["NA"]))[1, 0] == -999
    assert get_values(read_text("y,a\n1,2\n3,-999\n4,-700\n"))[1, 0] == -999


SHUFFLED = 7 * RNG.permutation(12)


@pytest.mark.parametrize(
    ("name", "column", "is_feature"),
    [
        ("Date", 44000.5 + SHUFFLED, False),
        ("visit_date", 20200101 + SHUFFLED % 28, False),
        ("scanDate", 1_600_000_000 + SHUFFLED, False),
        ("USUBJID", 3000 + SHUFFLED, False),
        ("Matrikelnummer", 3000 + SHUFFLED, False),
        ("heading_date", 100 + SHUFFLED, True),
        ("candidate", 44000 + SHUFFLED, True),
        ("lipid", 3000 + SHUFFLED, True),
        ("code", SHUFFLED % 3, True),
    ],
)
def test_dates_and_ids_need_both_the_name_and_the_values(read_text, name, column, is_feature):
    data = read_text(FRAME.assign(**{name: column}).to_csv(index=False))
    assert (name in data.X.feature_names) == is_feature
    assert (name in data.notes[0]) != is_feature


def test_a_first_column_that_may_hold_ids_is_pointed_out(read_text):
    text = FRAME.set_axis(400_000 + SHUFFLED).to_csv(index_label="Tier")
    assert "'Tier' is a feature (if it names the rows, pass ids='Tier')" in read_text(text).notes[0]
    assert read_text(text, ids="Tier").X.feature_names == ["a", "b", "c"]


def test_notes_describe_the_file(read_text):
    text = "Plots\n" + FRAME.assign(site="north").set_axis(IDS).to_csv(sep=";", decimal=",")
    (note,) = read_text(text).notes
    for part in ("12 rows", "3 features", "semicolon", "decimal commas", "1 line above", "'site'"):
        assert part in note
    assert "response in 'y'" in note


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("y,a,b\n1,2,3\n4,<0.1,6\n7,8,9\n", r"line 3, column 'a': '<0.1' is not a finite number"),
        ("y,a,b\n1,oops,3\n4,5,6\n7,8,9\n", r"line 2, column 'a': 'oops'"),
        ("y,a,b\n1,2,3\n4,5,6\n7,8,oops\n", r"line 4, column 'b': 'oops'"),
        ("y,a,b\n1,2,3\n4,inf,6\n7,8,9\n", r"line 3, column 'a': 'inf'"),
        ("y,a,b\n1,2,3\n4,####,6\n7,8,9\n", r"line 3, column 'a': '####'"),
        ('y,a,n\n1,2,"x\ny"\n\n4,?!,z\n7,8,z\n', r"line 5, column 'a'"),
        ("y;a\n1,5;2,25\n4,1;3.75\n7,2;8,5\n", r"line 3, column 'a': '3.75'"),
        ("y,a,b\n1,2,3\n4,5\n7,8,9\n", r"line 3 has 2 fields, but the header \(line 1\) has 3"),
        ("y,a,b\n1,2,3\n4,5,6\n7,8", r"line 4 has 2 fields"),
        ("y,a,b\n1,2,3,4\n4,5,6\n7,8,9\n", r"line 2 has 4 fields"),
        ("y,a,b,c,d\n1,2,3\n4,5,6\n7,8,9\n", r"line 2 has 3 fields"),
        ("y,a,b,a\n1,2,3,4\n4,5,6,8\n", r"columns 2 and 4 repeat one name, 'a'"),
        ("y,a,y\n1,2,3\n4,5,6\n", r"columns 1 and 3 repeat one name, 'y'"),
        ("y;a\n1;1.234\n2;659\n3;2.500\n", r"'1.234' has either .* decimal='point' or"),
        ("y\ta\n1\t1,234\n2\t659\n", r"'1,234' has either"),
        ('y,a\n1,2\n3,"4\n5,6\n', r"line 3: a quotation mark is never closed"),
        ("yield,a\n1,2\n3,4\n", r"target= names 'y', which is no column .* 'yield', 'a'"),
        ("gene,s1,s2\ny,1,2\na,3,4\n", r"pass transpose=True"),
        ("y,a\n1,x\n2,z\n3,w\n", r"No column of numbers is left"),
        ("y,a\n1,1\n2,2\n1,4\nn.d.,3\n", r"line 5, column 'y': 'n.d.'"),
        ("y\ta\tb\n1 \t0.3 p\t2 \n2 \t: \t1 \n4 \t0.5 \t7 \n", r"'0.3 p' .* no unit or flag"),
        (CSV.encode("utf-16-le"), r"UTF-16 without a BOM. Pass encoding="),
        (CSV + CSV, r"line 14 repeats the header"),
        ("y,a\n1,2\n3,-999\n4,-7\n", r"line 3, column 'a': -999 looks like a code .* na='-999'"),
        ("y,a\n1,2\n-9999.0,3\n4,7\n", r"line 3, column 'y': -9999 looks like a code"),
        ("y,a\n1,5,2\n1,7,3\n2,5,3\n", r"line 2 has 3 fields"),
        ("w,y,a\n12 kg,1,2\n15 kg,2,1\n9 kg,4,4\n", r"line 2, column 'w': '12 kg'"),
        ("y;a;b;c\n1.5;2.5;1,5;2.5\n2.5;1.5;2,5;1\n", r"line 2, column 'b': '1,5'"),
        ("y,a,b\n", r"a header and no rows"),
        ("\n", r"is empty"),
        (gzip.compress(CSV.encode())[:60], r"damaged or truncated"),
        (gzip.compress(b"RDX3\nX\n\0\0\0\3"), r"is an R data file"),
    ],
)
def test_errors_give_their_location(read_text, content, message):
    with pytest.raises(InputError, match=message):
        read_text(content)


@pytest.mark.parametrize(("decimal", "first"), [("point", 1.234), ("comma", 1234)])
def test_decimal_resolves_an_ambiguity(read_text, decimal, first):
    assert get_values(read_text("y;a\n1;1.234\n2;659\n", decimal=decimal))[0, 0] == first


def test_errors_in_unused_columns_are_ignored(read_text):
    text = "y,a,b,c\n1,2,3,1\n4,oops,6,1\n7,8,9,0\n"
    assert read_text(text, drop="a").X.feature_names == ["b", "c"]
    assert read_text(text, features="[bc]").X.feature_names == ["b", "c"]


def test_drop_takes_both_columns_of_one_name(read_text):
    assert read_text("y,a,b,a\n1,2,3,4\n4,5,6,8\n", drop="a").X.feature_names == ["b"]


@pytest.mark.parametrize("first", ["RDX", "RDX2", "BMI", "MZ", "ID3", "PK", "<DATE>", "IDS"])
def test_a_name_is_no_signature(read_text, first):
    data = read_text(FRAME[["c", "y", "a"]].rename(columns={"c": first}).to_csv(index=False))
    assert data.X.feature_names == [first, "a"]


@pytest.mark.parametrize(
    ("first", "expected"),
    [
        ("s0,NA,NA", [np.nan, np.nan]),
        ("s0,,2.5", [np.nan, 2.5]),
        (",1.5,2.5", [1.5, 2.5]),
        ("s0,1,2", [1, 2]),
    ],
)
def test_no_header_keeps_a_first_row_with_missing_values(read_text, first, expected):
    rest = "".join(f"s{i},{i / 4},{3 - i / 8}\n" for i in range(1, 9))
    assert_array_equal(get_values(read_text(f"{first}\n{rest}", None))[0], expected)


@pytest.mark.parametrize("first", ["s0,n.d.,2.5", "s0,n.d.,NA", "0.5,n.d.,2.5"])
def test_no_header_locates_text_in_the_first_row(read_text, first):
    rest = "".join(f"{first[0]}{i},{i / 4},{3 - i / 8}\n" for i in range(1, 9))
    with pytest.raises(InputError, match=r"line 1, column '1': 'n\.d\.'"):
        read_text(f"{first}\n{rest}", None)


def test_no_header_and_no_number(tmp_path):
    FRAME.drop(columns="y").set_axis(IDS).to_csv(tmp_path / "x.csv")
    status = ["case", "control"] * 6
    (tmp_path / "y.txt").write_text("".join(map("{} {}\n".format, IDS, status, strict=False)))
    assert read_data(tmp_path / "x.csv", target_file=tmp_path / "y.txt").y.tolist() == status


@pytest.mark.parametrize("first", ["2000-01-01,100,100,100,100", "2000-01-01,1,2,3,4"])
def test_a_first_sample_of_integers_stays(read_text, first):
    text = format_table(repr, ",", "date,y,a,b,c", lambda i: f"2000-02-{i + 10}")
    assert len(read_text(text.replace("c\n", f"c\n{first}\n", 1)).y) == 13


@pytest.mark.parametrize(
    "annotations",
    [
        {"Chr": 1, "gene": None, "Start": np.arange(12) * 900, "Length": 2000},
        {"#chr": "chr1", "start": np.arange(12), "end": np.arange(12) + 1, "phenotype_id": None},
        {"gene": None, "rank": np.arange(12), "biotype": "coding"},
        {"gene": None, "mass": 4000.5 + np.arange(12)},
    ],
)
def test_annotations_are_no_samples(read_text, annotations):
    counts = np.random.default_rng(3).poisson(20, (12, 8))
    genes = ["y", "IDS", *(f"g{j}" for j in range(10))]
    frame = pd.DataFrame({name: genes if v is None else v for name, v in annotations.items()})
    frame = frame.join(pd.DataFrame(counts).add_prefix("S")).assign(baseMean=counts.mean(axis=1))
    data = read_text(frame.to_csv(sep="\t", index=False), transpose=True)
    assert data.X.feature_names == genes[1:]
    assert_array_equal(get_values(data), counts[1:].T)


def test_categories_are_features_and_free_text_is_not(read_text):
    frame = FRAME.assign(
        town=list("pqr") * 4,
        smoker=["No"] * 8 + ["Low", "High"] * 2,
        day=["1/13/2020", "1/14/2020"] * 6,
        note=[f"seen {i}" for i in range(12)],
    )
    data = read_text(frame.to_csv(index=False))
    assert data.X.feature_names == ["a", "b", "c", "town", "smoker"]
    for part in ("categories in 'town', 'smoker'", "text in 'note'", "dates in 'day'"):
        assert part in data.notes[0]
    assert prepare_problem(data.X, data.y).design.n_variables == 5
    adjusted = read_text(frame.to_csv(index=False), covariates="smoker")
    assert adjusted.covariates["smoker"].tolist() == frame["smoker"].tolist()
    with pytest.raises(InputError, match=r"features= names 'note' .* no category"):
        read_text(frame.to_csv(index=False), features="a,note")


def test_rows_that_differ_only_in_their_id_both_count(read_text):
    twice = pd.concat([FRAME, FRAME[:1]]).assign(parcel_id=[*IDS, "s99"])
    data = read_text(twice.to_csv(index=False))
    assert prepare_problem(data.X, data.y).summary.n_samples == 13


MONTHS = pd.date_range("1999-06-01", periods=12, freq="MS")


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d",
        "%m/%d/%Y",
        "%d/%m/%Y",
        "%d.%m.%Y",
        "%Y%m%d",
        "%YM%m",
        "%b %Y",
        "%B %d, %Y",
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_times_of_any_form(read_text, form):
    data = read_text(FRAME.assign(when=MONTHS.strftime(form)).to_csv(index=False), time="when")
    assert_array_equal(data.options["time"], MONTHS.to_numpy())
    assert data.X.feature_names == ["a", "b", "c"]


def test_dates_whose_order_is_ambiguous(read_text):
    text = "y,a,t\n1,2,03/01/2020\n2,1,01/02/2020\n4,4,02/03/2020\n3,5,01/01/2020\n"
    with pytest.raises(InputError, match="day or the month first"):
        read_text(text, time="t")


@pytest.mark.parametrize("separator", [",", "\t", ";"])
def test_lists_of_options_are_no_decimals(read_text, separator):
    frame = pd.DataFrame({"y": np.arange(12) % 5, "ticked": ["1,3", "2,4", "2,3"] * 4})
    data = read_text(
        frame.to_csv(sep=separator, index=False), covariates="ticked", features="y", target=None
    )
    assert data.covariates["ticked"].tolist() == frame["ticked"].tolist()


def test_a_target_of_several_classes_stays_text(read_text):
    classes = ["low", "mid", "high"] * 4
    assert read_text(FRAME.assign(y=classes).to_csv(index=False)).y.tolist() == classes


@settings(max_examples=40)
@given(st.text("ab_^-.9,\t\n éßαβ身長ур", min_size=1))
def test_valid_utf8_is_never_garbled(text):
    assert decode_text(text.encode(), "file", None)[0] == text


def test_the_target_marks_a_header_of_numerals(read_text):
    assert read_text("y,1.5,0.25\n1.5,2.5,3\n2.5,0.5,4.5\n").X.feature_names == ["1.5", "0.25"]
