"""Z-scores, correlations, and genotypes as the source of correlations."""

import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from howsparse import InputError
from howsparse.files import read_associations, read_summary

RNG = np.random.default_rng(8)
X = pd.DataFrame(RNG.normal(size=(9, 3)), columns=["a", "b", "c"])
Z, SE = 3 * RNG.normal(size=12), RNG.uniform(0.02, 0.1, 12)
P = 2 * norm.sf(abs(Z))


def write_file(name, text):
    Path(name).write_text(text)


def write_associations(**columns):
    table = pd.DataFrame({"SNP": [f"rs{j}" for j in range(12)], **columns})
    table.to_csv("z.tsv", sep="\t", index=False, na_rep="NA")
    return "z.tsv"


@pytest.mark.parametrize(
    "text",
    [
        "2.5\n-1\n0.5\n",
        "z\n2,5\n-1\n0,5\n",
        "2.5 -1 0.5\n",
        '"","x"\n"1",2.5\n"2",-1\n"3",0.5\n',
        ",0\n0,2.5\n1,-1\n2,0.5\n",
        "CHR SNP BP Z P\n1 a 5 2.5 0.01\n1 b 6 -1 0.3\nX c 7 0.5 0.6\nX d 8 NA NA\n",
        "rsid,beta,se\na,5,2\nb,-1,1\nc,1,2\n",
        "#CHROM\tID\tTEST\tT_STAT\n1\ta\tADD\t2.5\n1\ta\tage\t9\n1\tb\tADD\t-1\n1\tc\tADD\t0.5\n",
    ],
)
def test_z_scores(text):
    write_file("z.txt", text)
    assert_array_equal(read_summary("z.txt").z, [2.5, -1, 0.5])


def test_correlations_are_matched_by_name():
    X.corr().to_csv("r.csv")
    write_file("z.csv", "name,z\nc,1.5\na,2\n")
    summary = read_summary("z.csv", "r.csv")
    assert summary.feature_names == ["c", "a"]
    assert_array_equal(summary.corr, X.corr().loc[["c", "a"], ["c", "a"]])


@pytest.mark.parametrize("save", [np.savetxt, np.save, lambda p, r: pd.DataFrame(r).to_csv(p)])
def test_correlations_without_names(save):
    save("r.npy", X.corr().to_numpy())
    write_file("z.csv", "name,z\nc,1.5\na,2\nb,1\n")
    assert_array_equal(read_summary("z.csv", "r.npy").corr, X.corr())


@pytest.mark.parametrize(
    ("scores", "message"),
    [
        ("name,z\na,1.5\nq,2\n", "no correlations for 'q'"),
        ("1.5\n2\n", "correlations of 3 features, but there are 2 z-scores"),
        ("u,v\n1.5,2\n2,3\n", "column="),
        ("z\n1.5\nNA\n2\n", "line 3 has no z-score"),
    ],
)
def test_summaries_that_raise(scores, message):
    X.corr().to_csv("r.csv")
    write_file("z.csv", scores)
    with pytest.raises(InputError, match=message):
        read_summary("z.csv", "r.csv")


@pytest.mark.parametrize(
    "columns",
    [
        {"BETA": Z * SE, "SE": SE, "Tstat": Z / SE, "p.value": P},
        {"BETA": Z * SE, "SE": SE, "STAT": Z**2},
        {"BETA": Z * SE, "SE": SE, "Z": abs(Z), "P": P},
        {"BETA": np.exp(Z * SE), "SE": SE, "Z": Z, "LOG10P": -np.log10(P)},
        {"OR": np.exp(Z * SE), "SE": SE, "P": P},
        {"OR": np.exp(Z * SE), "LOG(OR)_SE": SE},
        {"OR": np.exp(Z * SE), "CHISQ": Z**2, "P": P},
        {"BETA": Z * SE, "Z": abs(Z)},
    ],
    ids=" ".join,
)
def test_scores_agree_with_the_other_columns(columns):
    assert_allclose(read_summary(write_associations(**columns)).z, Z)


def test_scores_that_the_other_columns_contradict():
    path = write_associations(BETA=Z * SE, STAT=Z**2, P=P)
    for column in (None, "STAT"):
        with pytest.raises(InputError, match=r"'STAT' gives a z-score .* where 'P' implies"):
            read_summary(path, column=column)
    assert_allclose(read_summary(path, column="P").z, Z)
    assert_allclose(read_summary(write_associations(GC=Z / 2, P=P), column="GC").z, Z / 2)
    with pytest.raises(InputError, match="column="):
        read_summary(write_associations(P=P))


@pytest.mark.parametrize("columns", [{"OBS_CT": [499, *[500] * 11]}, {"Ncase": 200, "Nctrl": 300}])
def test_the_sample_size_is_read(columns):
    assert read_summary(write_associations(Z=Z, **columns)).n_samples == 500


def test_variants_without_a_score_or_without_correlations():
    corr = np.corrcoef(RNG.normal(size=(12, 40)))
    corr[[2, 5]] = corr[:, [2, 5]] = np.nan
    np.savetxt("r.ld", corr)
    summary = read_summary(
        write_associations(Z=np.where(np.isin(np.arange(12), [2, 7]), np.nan, Z)), "r.ld"
    )
    kept = [0, 1, 3, 4, 6, 8, 9, 10, 11]
    assert_allclose(summary.z, Z[kept])
    assert_allclose(summary.corr, corr[np.ix_(kept, kept)])


@pytest.mark.parametrize("index", [True, False])
def test_names_that_r_has_changed(index):
    corr = X.corr().set_axis(["1:500", "1:600", "1:700"])
    corr.set_axis(["X1.500", "X1.600", "X1.700"], axis=1).to_csv("r.csv", index=index)
    write_file("z.csv", "SNP,Z\n1:700,1\n1:500,2\n")
    assert_allclose(read_summary("z.csv", "r.csv").corr, corr.iloc[[2, 0], [2, 0]])


@pytest.mark.parametrize("is_other_strand", [False, True])
@pytest.mark.parametrize("by_position", [False, True])
def test_genotypes_give_correlations_in_the_alleles_of_the_scores(is_other_strand, by_position):
    counts = RNG.binomial(2, 0.4, (50, 11)).astype(float)
    counts[:, 5] = 2
    panel = {
        "sid": ["." if by_position else f"rs{j}" for j in range(11)],
        "chromosome": ["7"] * 11,
        "bp_position": np.arange(11) + 100,
        "allele_1": ["A"] * 11,
        "allele_2": list("GGGTGGGGGGG"),
    }
    to_bed("panel.bed", counts, properties=panel)
    # As in the panel, swapped, perhaps on the other strand, ambiguous, and with another allele.
    alleles = ["AG", "GA", "CT" if is_other_strand else "GA", "TA", "AC", *["ag"] * 7]
    first, second = zip(*alleles, strict=True)
    path = write_associations(CHR="chr7", BP=np.arange(12) + 100, A1=first, A2=second, Z=Z)
    summary = read_summary(path, "panel")
    kept = [0, 1, 2, *[3] * (not is_other_strand), 6, 7, 8, 9, 10]
    counts[:, 1:4] = 2 - counts[:, 1:4]
    assert_allclose(summary.z, Z[kept])
    assert_allclose(summary.corr, np.corrcoef(counts[:, kept].T), atol=1e-12)
    assert summary.n_reference == 50
    assert summary.variants.position.tolist() == [100 + j for j in kept]
    for part in ("ambiguous", "other alleles in the panel: 'rs4'", "not in the panel: 'rs11'"):
        assert part in summary.notes[1]
    with pytest.raises(InputError, match="name no allele"):
        read_summary(write_associations(Z=Z), "panel")


def test_variants_without_ids_go_with_a_named_matrix_in_order():
    X.corr().to_csv("r.csv")
    write_file("z.csv", "CHR,BP,Z\n1,500,1.5\n1,600,2\n1,700,1\n")
    assert_allclose(read_summary("z.csv", "r.csv").corr, X.corr())


def write_panel(alleles, positions, ids=None, name="panel"):
    counts = np.random.default_rng(0).binomial(2, 0.4, (40, len(alleles))).astype(float)
    first, second = zip(*(pair.split("/") for pair in alleles), strict=True)
    properties = {
        "sid": ids or ["."] * len(alleles),
        "chromosome": ["3"] * len(alleles),
        "bp_position": positions,
        "allele_1": first,
        "allele_2": second,
    }
    to_bed(f"{name}.bed", counts, properties=properties)
    return np.corrcoef(counts.T)


def test_the_more_precise_of_the_ratio_and_the_pvalue_is_used():
    errors = SE / 20
    coarse = {"BETA": (Z * errors).round(3), "SE": errors.round(3)}
    precise = {"BETA": Z * errors, "SE": errors}
    assert_allclose(abs(read_summary(write_associations(**coarse, P=P)).z), abs(Z))
    assert_allclose(read_summary(write_associations(**precise, P=[f"{p:.0e}" for p in P])).z, Z)


def test_pvalues_below_the_range_of_floats_and_standard_errors_of_zero():
    write_file("z.tsv", "ID BETA SE P\na -0.031 0.000 1.00E-800\nb 0.012 0.004 2.70e-03\n")
    z = read_summary("z.tsv").z
    assert z[1] == pytest.approx(3, abs=1e-3)
    write_file("z.tsv", "ID BETA P\na -0.031 1.00E-800\nb 0.012 2.70e-03\n")
    implied = read_summary("z.tsv").z[0]
    assert (norm.logcdf(implied) + np.log(2)) / np.log(10) == pytest.approx(-800)
    assert z[0] == pytest.approx(-0.0305 / 0.0005)


def test_sample_sizes_and_imputation_quality_of_each_variant():
    sizes, info = [np.nan, 300, *[900] * 10], [1.02, 0.5, np.nan, *[0.75] * 9]
    summary = read_summary(write_associations(Z=Z, N=sizes, INFO=info))
    assert_array_equal(summary.n_samples, [900, 300, *[900] * 10])
    assert_array_equal(summary.info, [1, 0.5, 1, *[0.75] * 9])


def test_covariate_rows_are_dropped_under_any_genetic_model():
    write_file("z.txt", "ID TEST T_STAT\na REC 1.5\na age 9.1\nb REC -2.5\nb age 9.2\n")
    summary = read_summary("z.txt")
    assert_array_equal(summary.z, [1.5, -2.5])
    assert "'REC'" in summary.notes[0]


@pytest.mark.parametrize(
    "text",
    [
        "hm_rsid hm_effect_allele hm_other_allele hm_beta beta effect_allele other_allele se n\n"
        "rs1 A G 0.25 -0.25 G A 0.1 900\nrs2 C T 0.15 0.15 C T 0.1 900\n",
        "MarkerName Allele1 Allele2 Weight Zscore\n3:1000 a g 900.00 2.5\n3:2000 c t 900.00 1.5\n",
        "SNP A1 A2 Z N\nrs1 1 3 2.5 900\nrs2 2 4 1.5 900\n",
        "MarkerID Allele1 Allele2 AF_Allele2 BETA SE N\n"
        "rs1 G A 0.3 0.25 0.1 900\nrs2 T C 0.2 0.15 0.1 900\n",
        "##fileformat=VCFv4.2\n#CHROM POS ID REF ALT QUAL FILTER INFO FORMAT height\n"
        "3 1000 . G A . PASS . ES:SE:SS 0.25:0.1:900\n"
        "3 2000 . T C . PASS . SS:SE:ES 900:0.1:0.15\n",
    ],
    ids=["GWAS Catalog", "METAL", "digits", "SAIGE", "GWAS-VCF"],
)
def test_an_effect_goes_with_its_own_allele(text):
    corr = write_panel(["A/G", "T/C"], [1000, 2000], ["rs1", "rs2"])
    write_file("z.txt", text.replace(" ", "\t"))
    summary = read_summary("z.txt", "panel")
    assert_allclose(summary.z, [2.5, 1.5])
    assert summary.corr[0, 1] == pytest.approx(-corr[0, 1])
    assert summary.n_samples == 900
    assert summary.variants.counted.tolist() in (["A", "C"], ["1", "2"])


def test_mirrored_indels_are_two_variants():
    corr = write_panel(["AT/A", "A/AT", "C/CG"], [1000, 1000, 2000])
    write_file("z.txt", "CHR POS REF ALT A1 Z\n3 1000 AT A A 1\n3 1000 A AT A 2\n3 2000 CG C C 3\n")
    signs = np.array([1, -1, 1])
    expected = corr[np.ix_([1, 0, 2], [1, 0, 2])] * np.outer(signs, signs)
    assert_allclose(read_summary("z.txt", "panel").corr, expected)


def test_a_variant_that_is_listed_twice():
    write_panel(["A/G"] * 4, [1000, 2000, 3000, 4000], ["a", "b", "c", "d"])
    rows = ["a A G 1 50", "a A G 2 90", "b A G 3 90", "b G A -3 90", "c A G 4 90", "c A G 5 90"]
    write_file("z.txt", "\n".join(["SNP A1 A2 Z N", *rows, "d A G 6 90"]))
    summary = read_summary("z.txt", "panel")
    assert_array_equal(summary.z, [2, 3, 6])
    assert "different z-scores: 'c'" in summary.notes[1]
    with pytest.raises(InputError, match="lists 'a', 'c' more than once"):
        read_summary("z.txt")


def test_alleles_in_another_coding_raise():
    write_panel(["A/G", "A/C", "C/T"], [1000, 2000, 3000], ["a", "b", "c"])
    write_file("z.txt", "SNP A1 A2 Z\na 1 2 1.5\nb 1 2 2.5\nc 2 1 0.5\n")
    with pytest.raises(InputError, match=r"too few .* same coding of alleles"):
        read_summary("z.txt", "panel")


@pytest.mark.parametrize("layout", ["tab", "padded", "comma", "semicolon", "gzip", "parquet"])
def test_a_streamed_file_gives_the_same_associations(layout, monkeypatch):
    path = write_associations(
        CHR=1, BP=range(12), A1="A", BETA=Z * SE, SE=SE, N=[np.nan, *[99] * 11]
    )
    (expected,) = read_associations(path).table.iterate_chunks()
    frame = pd.read_csv(path, sep="\t")
    contents = {
        "tab": "## comment\n#" + frame.to_csv(sep="\t", index=False, lineterminator="\r\n"),
        "padded": frame.to_string(index=False, float_format=lambda value: f"{value:.15g}"),
        "comma": "\ufeff" + frame.to_csv(index=False, quoting=1),
        "semicolon": frame.to_csv(sep=";", decimal=",", index=False),
    }
    if layout == "parquet":
        frame.to_parquet("large")
    else:
        content = contents.get(layout, contents["tab"]).encode()
        Path("large").write_bytes(gzip.compress(content) if layout == "gzip" else content)
    monkeypatch.setattr("howsparse.files._gwas._MAX_PARSED_BYTES", 0)
    streamed = pl.concat(read_associations("large").table.iterate_chunks())
    assert streamed.drop("z").equals(expected.drop("z"))
    assert_allclose(streamed["z"], Z)


@pytest.mark.parametrize("limit", [0, 2**20])
@pytest.mark.parametrize(
    ("row", "message"), [("c 1.5x", "'1.5x' in the column 'Z'"), ("SNP Z", "repeats the header")]
)
def test_text_among_the_z_scores_raises(row, message, limit, monkeypatch):
    monkeypatch.setattr("howsparse.files._gwas._MAX_PARSED_BYTES", limit)
    write_file("z.txt", f"SNP Z\na 1.5\nb 2.5\n{row}\nd 0.5\n")
    with pytest.raises(InputError, match=message):
        read_associations("z.txt")
