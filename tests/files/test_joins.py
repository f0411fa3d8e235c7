"""Several files, the roles of columns, PLINK and kinship."""

from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_array_equal
from scipy import sparse
from scipy.io import mmwrite
from support import shared_data

from howsparse import InputError
from howsparse.data import prepare_problem
from howsparse.files import Format, read_data, read_kinship

RNG = np.random.default_rng(8)
IDS = [f"s{i}" for i in range(9)]
X = pd.DataFrame(RNG.normal(size=(9, 3)), index=IDS, columns=["a", "b", "c"])
SIDE = pd.DataFrame(
    {"y": RNG.normal(size=9), "age": RNG.normal(size=9), "batch": [1, 2, 3] * 3}, index=IDS
)
ORDER = RNG.permutation(9)
GENOTYPES = RNG.integers(0, 3, (9, 6)).astype(float)


def get_values(data):
    return np.asarray(data.X)


def write_text(name, text):
    with open(name, "w") as file:
        file.write(text)


def write_file_set(name, columns, rows=slice(None), **properties):
    ids = np.array(IDS)[rows]
    properties = {"fid": ids, "iid": ids, "sid": [f"rs{j}" for j in columns], **properties}
    to_bed(f"{name}.bed", GENOTYPES[rows][:, columns], properties=properties)


@pytest.mark.parametrize("index", [False, True])
def test_joined_by_id_whatever_the_order_and_the_index(index):
    X.rename_axis("sample").reset_index().to_csv("x.csv", index=index)
    SIDE.iloc[ORDER].rename_axis("mouse_id").reset_index().to_csv("y.csv", index=index)
    data = read_data("x.csv", "y", target_file="y.csv", covariates="age", groups="batch")
    assert data.X.feature_names == ["a", "b", "c"]
    assert_array_equal(data.y, SIDE["y"])
    assert_array_equal(data.covariates["age"], SIDE["age"])
    assert "".join(data.groups) == "123123123"
    assert set(data.options) == {"covariates", "groups"}


def test_samples_absent_from_a_file_are_left_out_and_counted():
    X.assign(y=SIDE["y"]).to_csv("x.csv")
    SIDE.drop(index="s2", columns="y").to_excel("c.xlsx")
    data = read_data("x.csv", "y", covariate_file="c.xlsx", categorical="batch")
    assert np.flatnonzero(np.isnan(data.y)).tolist() == [2]
    assert data.covariates["batch"].tolist()[:4] == ["1", "2", None, "1"]
    assert data.covariates["age"].dtype == float
    assert "no row for 1 sample" in data.notes[1]


def test_named_ids_and_their_spellings():
    write_text("x.csv", "code,a\n100000,0.5\n7,1.5\n12,2.5\n")
    write_text("y.csv", "code,y\n12.0,3\n1e+05,1\n7.0,2\n")
    data = read_data("x.csv", target_file="y.csv", ids="code")
    assert (data.X.feature_names, data.y.tolist()) == (["a"], [1, 2, 3])


def test_a_shared_column_of_distinct_numerals_is_never_ignored():
    write_text("x.csv", "code,a\n31,0.5\n7,1.5\n12,2.5\n55,1\n")
    write_text("y.csv", "code,y\n12,3\n55,4\n31,1\n7,2\n")
    data = read_data("x.csv", "y", target_file="y.csv")
    assert (data.X.feature_names, data.y.tolist()) == (["a"], [1, 2, 3, 4])


def test_row_numbers_from_0_and_from_1_are_not_joined():
    X.reset_index(drop=True).to_csv("x.csv")
    SIDE.set_axis(range(1, 10)).to_csv("y.csv")
    with pytest.raises(InputError, match=r"cannot be matched.*by_position=True"):
        read_data("x.csv", "y", target_file="y.csv")
    assert_array_equal(read_data("x.csv", "y", target_file="y.csv", by_position=True).y, SIDE["y"])


def test_a_filtered_and_shuffled_pandas_index_is_joined():
    X.reset_index(drop=True).to_csv("x.csv")
    SIDE.reset_index(drop=True).iloc[ORDER].drop(index=4).to_csv("y.csv")
    data = read_data("x.csv", "y", target_file="y.csv")
    assert_array_equal(data.y, SIDE["y"].mask(SIDE.index == "s4"))


@pytest.mark.parametrize(
    ("side", "message"),
    [
        ("id,y\ns0,1\ns1,2\ns0,3\n", "repeats the label 's0', at line 2 and line 4"),
        ("id,y\nS-0,1\nS-1,2\n", r"cannot be matched: .*'s0'.*'S-0'"),
        ("y\n1.5\n2\n", "has 9 rows and y.csv has 2, and no IDs"),
        ("id,y,z\ns0,1,2\ns1,2,2\n", "Name the response with target="),
    ],
)
def test_joins_that_raise(side, message):
    X.to_csv("x.csv")
    write_text("y.csv", side)
    with pytest.raises(InputError, match=message):
        read_data("x.csv", target_file="y.csv")


def test_roles_by_list_pattern_and_any_case():
    SIDE.join(X).rename(columns={"a": "PC1", "b": "PC2"}).to_csv("d.csv")
    data = read_data("d.csv", "Y,age", covariates="PC*", sample_weight="batch")
    assert list(data.targets) == ["y", "age"]
    assert list(data.covariates) == ["PC1", "PC2"]
    assert data.X.feature_names == ["c"]
    with pytest.raises(InputError, match="'y' is named by both target= and covariates="):
        read_data("d.csv", "y", covariates="y")


def test_levels_spelled_in_two_ways():
    write_text("d.csv", "y,a,sex\n1,2,male\n2,1,female\n3,5,Male\n")
    with pytest.raises(InputError, match="line 4, column 'sex': the levels 'male', 'Male'"):
        read_data("d.csv", "y", covariates="sex")


@pytest.mark.parametrize("as_chunks", [False, True])
@pytest.mark.parametrize("paths", [["c1", "c2"], ["c1.bed", "c2.fam"], "c*"])
def test_file_sets_with_samples_in_different_orders(paths, as_chunks):
    write_file_set("c1", [0, 1, 2])
    write_file_set("c2", [3, 4, 5], ORDER[ORDER != 0])
    write_text("pheno", "#IID\ty\n" + "".join(f"s{i}\t{-9 if i == 3 else i / 2}\n" for i in ORDER))
    data = read_data(paths, target_file="pheno", covariates="rs4", as_chunks=as_chunks)
    assert data.X.feature_names == ["rs0", "rs1", "rs2", "rs3", "rs5"]
    assert_array_equal(get_values(data), GENOTYPES[1:, [0, 1, 2, 3, 5]])
    assert_array_equal(data.covariates["rs4"], GENOTYPES[1:, 4])
    assert_array_equal(data.y, [0.5, 1, np.nan, 2, 2.5, 3, 3.5, 4])


@pytest.mark.parametrize("header", ["", "FID IID y\n", "#FID\tIID\ty\n"])
def test_family_and_individual_ids_together(header):
    write_file_set("c", [0, 1], fid=[1, 1, 1, 2, 2, 2, 3, 3, 3], iid=[1, 2, 3] * 3)
    write_text("pheno", header + "".join(f"{i // 3 + 1} {i % 3 + 1} {i + 10}\n" for i in ORDER))
    assert_array_equal(read_data("c", target_file="pheno").y, np.arange(9) + 10)


def test_case_control_status_in_the_fam_file():
    write_file_set(
        "c",
        [0, 1],
        pheno=[1, 2, 0, -9, 1, 2, 1, 2, 2],
        sex=[1, 2, 0] * 3,
        sid=[".", "."],
        bp_position=[5, 9],
    )
    data = read_data("c.bed", "PHENOTYPE", covariates="sex")
    assert_array_equal(data.y, [1, 2, np.nan, np.nan, 1, 2, 1, 2, 2])
    assert np.isnan(data.covariates["SEX"][2])
    assert data.X.feature_names == ["0:5:A1:A2", "0:9:A1:A2"]
    assert read_data("c", "PHENOTYPE", format=Format(na=["NA"])).y[3] == -9


def test_minus_nine_is_a_number_outside_plink():
    write_text("d.csv", "id,y,a\np,-9,1\nq,2,3\n")
    assert read_data("d.csv", "y").y[0] == -9


def test_raw_export():
    rows = [f"f s{i} 0 0 1 {i - 9} {i % 3} NA {i % 2}\n".replace("NA", "2", i) for i in range(9)]
    write_text("d.raw", "FID IID PAT MAT SEX PHENOTYPE rs1_A rs2_G rs3_T\n" + "".join(rows))
    data = read_data("d.raw", "PHENOTYPE")
    assert data.X.feature_names == ["rs1_A", "rs2_G", "rs3_T"]
    assert_array_equal(data.y[:2], [np.nan, -8])


def test_a_file_set_that_does_not_belong_together():
    write_file_set("c", [0, 1])
    write_text("c.bim", "1 rs0 0 1 A C\n")
    with pytest.raises(InputError, match="do not belong together"):
        read_data("c")


def test_real_file_set_equals_plinks_own_export():
    directory = shared_data("arabidopsis_plink")
    binary = read_data(directory / "chr1", target_file=directory / "pheno.txt")
    text = read_data(directory / "chr1.raw", target_file=directory / "pheno.txt")
    assert_array_equal(get_values(binary), get_values(text))
    assert_array_equal(binary.y, text.y)


def test_a_forgotten_transpose_is_named():
    X.T.rename_axis("gene").to_csv("x.csv")
    SIDE.to_csv("y.csv")
    with pytest.raises(InputError, match=r"name the columns of x\.csv.* transpose=True"):
        read_data("x.csv", "y", target_file="y.csv")


@pytest.mark.parametrize(("name", "expected"), [("c.txt", "COVAR1"), ("plink.eigenvec", "PC1")])
def test_covariates_without_a_header_are_not_called_phenotypes(name, expected):
    write_file_set("g", [0, 1, 2])
    for path, column in (("p.txt", "y"), (name, "age")):
        write_text(path, "".join(f"{i} {i} {value}\n" for i, value in SIDE[column].items()))
    data = read_data("g", target_file="p.txt", covariate_file=name)
    assert (list(data.targets), list(data.covariates)) == (["PHENO1"], [expected])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("FID,y", "s{i},{y}"),
        ("y,site,mouse", "{y},a,s{i}"),
        ("", "{y},s{i}"),
    ],
)
def test_ids_are_found_under_any_name_and_in_any_column(header, row):
    write_file_set("g", [0, 1])
    write_text("y.csv", "\n".join([header, *(row.format(i=i, y=SIDE["y"].iloc[i]) for i in ORDER)]))
    data = read_data("g", "y" if header else None, target_file="y.csv")
    assert_array_equal(data.y, SIDE["y"])


def test_ids_among_the_features_are_found():
    X.assign(tag=ORDER * 37 + 5000).to_csv("x.csv", index=False)
    pd.DataFrame({"id": ORDER * 37 + 5000, "y": SIDE["y"]})[::-1].to_csv("y.csv", index=False)
    data = read_data("x.csv", target_file="y.csv")
    assert data.X.feature_names == ["a", "b", "c"]
    assert_array_equal(data.y, SIDE["y"])


def test_columns_that_could_be_ids_stop_a_pairing_by_position():
    write_file_set("g", [0, 1], iid=range(1, 10), fid=[0] * 9)
    pd.DataFrame({"y": SIDE["y"], "k": ORDER + 1}).to_csv("y.csv", index=False)
    with pytest.raises(InputError, match=r"'k' could hold the IDs .* ids='k'"):
        read_data("g", "y", target_file="y.csv")
    joined = read_data("g", "y", target_file="y.csv", ids="k")
    assert_array_equal(joined.y[ORDER], SIDE["y"])
    SIDE.assign(tube=[f"T-{i}" for i in ORDER]).to_csv("y.csv", index=False)
    with pytest.raises(InputError, match=r"cannot be matched.*'tube'"):
        read_data("g", "y", target_file="y.csv")


def test_one_phenotype_is_never_copied_onto_several_people():
    write_file_set("c", [0, 1], fid=[1, 1, 1, 2, 2, 2, 3, 3, 3], iid=[1, 2, 3] * 3)
    write_text("pheno", "#IID y\n1 0.5\n2 1.5\n3 2.5\n")
    with pytest.raises(InputError, match=r"c\.fam repeats the label '1'"):
        read_data("c", target_file="pheno")


@pytest.mark.parametrize("name", ["expression.txt", "expression.bed", "expression.bed.gz"])
def test_responses_and_covariates_with_samples_in_columns(name):
    write_file_set("g", [0, 1])
    genes = SIDE[["y", "age"]].iloc[ORDER].T.rename_axis("gene_id").reset_index()
    if ".bed" in name:
        genes = pd.DataFrame({"#chr": "chr1", "start": [5, 9], "end": [6, 10]}).join(genes)
    genes.to_csv(name, sep="\t", index=False)
    SIDE[["batch", "age"]].T.rename_axis("id").to_csv("covariates.txt", sep="\t")
    data = read_data("g", "y", target_file=name, covariate_file="covariates.txt")
    assert_array_equal(data.y, SIDE["y"])
    assert_array_equal(data.covariates["batch"], SIDE["batch"])


def test_traw_export():
    columns = {"CHR": 1, "SNP": [f"rs{j}" for j in range(6)], "(C)M": 0, "POS": range(6)}
    table = pd.DataFrame(columns | {"COUNTED": "A", "ALT": "G"})
    table = table.join(pd.DataFrame(GENOTYPES.T, columns=[f"f_{i}" for i in IDS]))
    table.to_csv("g.traw", sep="\t", index=False)
    write_text("pheno", "".join(f"f s{i} {SIDE['y'].iloc[i]}\n" for i in ORDER))
    data = read_data("g.traw", target_file="pheno", format=Format(transpose=True))
    assert_array_equal(get_values(data), GENOTYPES)
    assert_array_equal(data.y, SIDE["y"])


def test_plinks_codes_in_categories():
    write_file_set("c", [0, 1], sex=[1, 2, 0] * 3, pheno=SIDE["y"])
    write_text(
        "cov", "#IID site\n" + "".join(f"s{i} {['a', 'b', 'NONE'][i // 3]}\n" for i in ORDER)
    )
    data = read_data("c", "PHENOTYPE", covariate_file="cov", categorical="SEX")
    assert data.covariates["SEX"].tolist() == ["1", "2", None] * 3
    assert data.covariates["site"].tolist() == [*"aaabbb", None, None, None]


@pytest.mark.parametrize(
    ("ending", "content"),
    [
        (".grm.bin", lambda K: K[np.tri(9, dtype=bool)].astype("<f4").tobytes()),
        (".rel.bin", lambda K: K.tobytes()),
        (".rel", lambda K: "\n".join("\t".join(map(str, row)) for row in K).encode()),
        (".rel", lambda K: "\n".join(" ".join(map(str, row)) for row in np.tril(K)).encode()),
        (".rel", lambda K: "\n".join(" ".join(map(str, K[i, : i + 1])) for i in range(9)).encode()),
        (".csv", lambda K: pd.DataFrame(K, *[np.array(IDS)[ORDER]] * 2).to_csv().encode()),
    ],
)
def test_kinship_is_joined_by_id(ending, content):
    write_file_set("g", [0, 1], slice(1, None), pheno=SIDE["y"][1:])
    kinship = GENOTYPES @ GENOTYPES.T / 8
    Path(f"k{ending}").write_bytes(content(kinship[np.ix_(ORDER, ORDER)]))
    write_text(f"k{ending[:4]}.id", "".join(f"s{i}\ts{i}\n" for i in ORDER))
    path = "k.csv" if ending == ".csv" else "k"
    data = read_data("g", "PHENOTYPE", kinship=path)
    assert_array_equal(data.options["kinship"], kinship[1:, 1:])
    problem = prepare_problem(data.X, SIDE["y"], kinship=read_kinship(f"k{ending}"))
    assert_array_equal(problem.kinship, kinship[1:, 1:])


def test_kinship_that_does_not_go_with_its_ids():
    write_text("k.rel", "1\n0 1\n")
    write_text("k.rel.id", "a\nb\nc\n")
    with pytest.raises(InputError, match="neither the square nor the triangle of the 3 samples"):
        read_kinship("k.rel")


@pytest.mark.parametrize("text", ["a g\nc g\nq h\n", "snp,gene\na,g\nc,g\n", "g\ta\ng\tc\n"])
def test_feature_groups(text):
    X.to_csv("x.csv")
    write_text("groups", text)
    assert read_data("x.csv", feature_groups="groups").feature_groups == {"a": "g", "c": "g"}


@pytest.mark.parametrize("path", ["k", "k.grm.sp", "k.mtx"])
def test_sparse_kinship_stays_sparse(path):
    write_file_set("g", [0, 1], pheno=SIDE["y"])
    expected = np.eye(9) + 0.5 * (np.eye(9, k=1) + np.eye(9, k=-1))
    lower = sparse.coo_array(np.tril(expected[np.ix_(ORDER, ORDER)]))
    np.savetxt("k.grm.sp", np.c_[lower.row, lower.col, lower.data], "%d\t%d\t%g")
    write_text("k.grm.id", "".join(f"s{i}\ts{i}\n" for i in ORDER))
    mmwrite("k.mtx", lower, symmetry="symmetric")
    write_text("k.mtx.sampleIDs.txt", "".join(f"s{i}\n" for i in ORDER))
    assert_array_equal(read_data("g", "PHENOTYPE", kinship=path).kinship.toarray(), expected)
    assert read_kinship(path).is_sparse


def test_compressed_grm_is_found_by_its_prefix():
    with zstd.open("k.grm.zst", "wt") as file:
        file.write("1\t1\t9\t1\n2\t1\t9\t0.25\n2\t2\t9\t1\n")
    write_text("k.grm.id", "f a\nf b\n")
    assert np.asarray(read_kinship("k")).tolist() == [[1, 0.25], [0.25, 1]]


def test_several_columns_for_each_sample_need_a_choice():
    blocks = [(X * scale).T.add_prefix(name) for scale, name in ((1, "Area "), (2, "LFQ area "))]
    pd.concat(blocks, axis=1).assign(sites=["3;4", "7", "9"]).rename_axis("protein").to_csv("x.csv")
    with pytest.raises(InputError, match="several columns for each sample, such as 'Area s0'"):
        read_data("x.csv", "a", format=Format(transpose=True))
    SIDE["y"].add_prefix("LFQ area ").to_csv("y.csv")
    data = read_data("x.csv", target_file="y.csv", format=Format(transpose=True))
    assert_array_equal(get_values(data), 2 * X)


def test_oxford_sample_file():
    write_file_set("g", [0, 1])
    rows = "".join(f"s{i} s{i} 0 {i % 2} {SIDE['y'].iloc[i]}\n" for i in ORDER)
    write_text("g.sample", "ID_1 ID_2 missing sex y\n0 0 0 D P\n" + rows)
    assert_array_equal(read_data("g", "y", target_file="g.sample").y, SIDE["y"])


def test_columns_for_groups_coordinates_event_and_offset():
    SIDE.join(X).assign(pen=list("pq" * 4 + "p"), died=["yes", "no", "no"] * 3, d=ORDER).to_csv(
        "d.csv"
    )
    roles = {"groups": "batch,pen", "coordinates": "a,b", "event": "died", "offset": "age"}
    data = read_data("d.csv", "y", **roles)
    assert (data.X.feature_names, set(data.options)) == (["c", "d"], set(roles))
    assert list(data.groups) == ["batch", "pen"]
    assert_array_equal(data.coordinates, X[["a", "b"]])
    assert_array_equal(data.event, [1, 0, 0] * 3)
