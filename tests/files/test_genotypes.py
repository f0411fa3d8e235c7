"""Each format of genotypes, written by its own library, gives what the .bed file gives."""

import bz2
import gzip
import lzma
import tempfile
from functools import partial
from pathlib import Path

import cyvcf2
import numpy as np
import pgenlib
import pytest
from bed_reader import open_bed, to_bed
from numpy.testing import assert_allclose, assert_array_equal

from howsparse import InputError, Matrix, sparsity_bound
from howsparse.data import prepare_problem
from howsparse.files import Format, read_data

RNG = np.random.default_rng(6)
N, P = 60, 12
COUNTS = RNG.binomial(2, 0.4, (N, P)).astype(float)
Y = (3 * COUNTS[:, 2] - 3 * COUNTS[:, 7] + RNG.normal(size=N)).round(3)
COUNTS[RNG.integers(N, size=4), [0, 1, 1, 9]] = np.nan
IDS = [f"s{i}" for i in range(N)]
NAMES = [f"rs{j}" for j in range(P)]
POSITIONS = [100 * j + 1 for j in range(P)]
HEADER = "#CHROM\tPOS\tID\tREF\tALT"


def write_bed(**properties):
    listed = {"fid": IDS, "iid": IDS, "sid": NAMES, "bp_position": POSITIONS}
    listed |= {"chromosome": ["3"] * P, "allele_1": ["A"] * P, "allele_2": ["G"] * P}
    to_bed("g.bed", COUNTS.copy(), properties=listed | properties)
    return "g"


def write_pgen(counts=COUNTS):
    with pgenlib.PgenWriter(b"g.pgen", N, P, False, dosage_present=True) as writer:
        writer.append_dosages_batch(np.ascontiguousarray(np.nan_to_num(counts.T, nan=-9)))
    lines = [
        f"3\t{position}\t{name}\tG\tA" for position, name in zip(POSITIONS, NAMES, strict=True)
    ]
    Path("g.pvar").write_text("\n".join(["##source=test", HEADER, *lines]))
    Path("g.psam").write_text("#IID\tSEX\n" + "".join(f"{name}\tNA\n" for name in IDS))
    return "g"


def write_vcf(path, records=None, samples=IDS):
    calls = {0: "0/0", 1: "0|1", 2: "1/1"}
    records = records or [
        f"chr3 {POSITIONS[j]} {NAMES[j]} G A . . . GT "
        + " ".join(calls.get(value, "./.") for value in COUNTS[:, j])
        for j in range(P)
    ]
    header = (
        "##fileformat=VCFv4.2\n##contig=<ID=chr3>\n##contig=<ID=X>\n"
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="">\n'
        '##FORMAT=<ID=DS,Number=A,Type=Float,Description="">\n'
    ) + "\t".join([HEADER, "QUAL", "FILTER", "INFO", "FORMAT", *samples])
    mode = {".vcf": "w", ".gz": "wz", ".bcf": "wb"}[Path(path).suffix]
    writer = cyvcf2.Writer.from_string(path, header + "\n", mode=mode)
    writer.write_header()
    for record in records:
        writer.write_record(writer.variant_from_string(record.replace(" ", "\t")))
    writer.close()
    return path


FORMATS = {
    "bed": write_bed,
    "pgen": write_pgen,
    "vcf": lambda: write_vcf("g.vcf"),
    "vcf.gz": lambda: write_vcf("g.vcf.gz"),
    "bcf": lambda: write_vcf("g.bcf"),
}


@pytest.mark.parametrize("as_chunks", [False, True])
@pytest.mark.parametrize("kind", FORMATS)
def test_one_result_in_every_format(kind, as_chunks):
    Path("y.txt").write_text("IID y\n" + "".join(f"s{i} {Y[i]}\n" for i in RNG.permutation(N)))
    data = read_data(FORMATS[kind](), target_file="y.txt", drop="rs4", as_chunks=as_chunks)
    kept = [j for j in range(P) if j != 4]
    assert_array_equal(np.asarray(data.X), COUNTS[:, kept])
    assert_array_equal(data.y, Y)
    variants = data.variants
    assert variants.position.tolist() == [POSITIONS[j] for j in kept]
    assert {*variants.chromosome, *variants.counted} == {"3", "A"}
    if not as_chunks:
        assert sparsity_bound(data.X, data.y).witness == ("rs2", "rs7")


def test_pgen_dosages():
    dosages = RNG.uniform(0, 2, (N, P))
    assert_allclose(np.asarray(read_data(write_pgen(dosages)).X), dosages, atol=1e-4)


def test_vcf_haploid_calls_dosages_and_several_alleles():
    records = [
        "X 5 a G A . . . GT 1 0 0/1 ./1",
        "chr3 6 b G A,T . . . GT 1/2 0/2 0/0 .",
        "chr3 7 c G A . . . GT:DS 0/1:0.75 1/1:. 0/0:0.25 ./.:.",
    ]
    data = read_data(write_vcf("g.vcf", records, IDS[:4]))
    expected = [[2, 0, 1, np.nan], [2, 1, 0, np.nan], [0.75, 2, 0.25, np.nan]]
    assert_array_equal(np.asarray(data.X).T, expected)
    assert "1 variant on X, Y or MT" in data.notes[0]


@pytest.mark.parametrize(("kind", "path"), [("pgen", "g.pgen"), ("vcf", "g.vcf"), ("bcf", "g.bcf")])
def test_truncated(kind, path):
    FORMATS[kind]()
    Path(path).write_bytes(Path(path).read_bytes()[:-60])
    with pytest.raises(InputError, match="damaged"):
        read_data(path)


def test_variants_have_one_name_by_either_route():
    write_bed(sid=[".", "twice", "twice", *NAMES[3:]], bp_position=[1, 5, 5, *POSITIONS[3:]])
    names = read_data("g").X.feature_names
    assert names[:4] == ["3:1:A:G", "3:5:A:G", "3:5:A:G#2", "rs3"]
    assert Matrix(open_bed("g.bed")).feature_names == names
    assert read_data("g", drop="twice").X.feature_names[:2] == ["3:1:A:G", "rs3"]


def test_unknown_status_is_missing_by_either_route():
    status = np.array([0] * 8 + [1, 2] * 26)
    data = read_data(write_bed(pheno=status), "PHENOTYPE")
    for X, y in ((data.X, data.y), (open_bed("g.bed"), status), (read_data("g").X, status)):
        assert prepare_problem(X, y).summary.n_samples == N - 8


@pytest.mark.parametrize("as_chunks", [False, True])
def test_plinks_codes_can_be_turned_off(as_chunks):
    write_bed(pheno=np.r_[-9, -9, Y[2:]])
    data = read_data("g", "PHENOTYPE", format=Format(na=["NA"]), as_chunks=as_chunks)
    assert prepare_problem(data.X, data.y).summary.n_samples == N


def write_vcf_text(*records, version="4.2", dosage_type="Float"):
    lines = [
        f"##fileformat=VCFv{version}",
        '##FORMAT=<ID=GT,Number=1,Type=String,Description="">',
        f'##FORMAT=<ID=DS,Number=A,Type={dosage_type},Description="">',
        f"{HEADER} QUAL FILTER INFO FORMAT a b c",
        *(f"1 {position} . G A . . . {record}" for position, record in enumerate(records, 1)),
    ]
    Path("g.vcf").write_text("\n".join(lines).replace(" ", "\t") + "\n")
    return "g.vcf"


@pytest.mark.parametrize(
    ("record", "options", "expected"),
    [
        ("GT:DS 0/0:0 .:0.75 1/1:2", {}, [0, 0.75, 2]),
        ("GT:DS 1:1 .:1.5 0/1:1", {}, [2, 1.5, 1]),
        ("DS 1 . 2", {"dosage_type": "Integer"}, [1, np.nan, 2]),
        ("GT |0|1 /1/1 |1", {"version": "4.4"}, [1, 2, 2]),
    ],
)
def test_vcf_follows_its_specification(record, options, expected):
    assert_array_equal(np.asarray(read_data(write_vcf_text(record, **options)).X)[:, 0], expected)


@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress])
def test_vcf_in_any_compression(compress):
    Path("g.dat").write_bytes(compress(Path(write_vcf("g.vcf")).read_bytes()))
    assert_array_equal(np.asarray(read_data("g.dat").X), COUNTS)


def test_bgzf_without_its_end_marker_is_truncated():
    path = Path(write_vcf("g.vcf.gz"))
    path.write_bytes(path.read_bytes()[:-28])
    with pytest.raises(InputError, match="lacks BGZF's end-of-file block"):
        read_data(path)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device without space")
def test_a_full_temporary_directory_is_named(monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", partial(open, "/dev/full", "wb"))
    with pytest.raises(InputError, match=r"no space for a copy of g\.vcf .* TMPDIR"):
        read_data(write_vcf("g.vcf"))


@pytest.mark.parametrize("as_chunks", [False, True])
def test_bim_of_five_columns_with_a_negative_position(as_chunks):
    write_bed()
    lines = [f"3 rs{j} {-5 if j == 2 else POSITIONS[j]} A G\r\n" for j in range(P)]
    Path("g.bim").write_text("".join(lines))
    data = read_data("g", as_chunks=as_chunks)
    assert_array_equal(np.asarray(data.X), np.delete(COUNTS, 2, axis=1))
    assert data.variants.position.tolist() == POSITIONS[:2] + POSITIONS[3:]
    assert "1 variant with a negative position" in data.notes[0]


def test_phased_multiallelic_pgen_with_a_numeric_psam():
    options = {"allele_ct_limit": 3, "hardcall_phase_present": True}
    with pgenlib.PgenWriter(b"g.pgen", 4, 2, False, **options) as writer:
        writer.append_alleles(np.array([0, 0, 0, 1, 1, 1, 1, 0], np.int32), True, 2)
        writer.append_alleles(np.array([0, 2, 1, 2, 2, 2, 0, 0], np.int32), True, 3)
    Path("g.pvar").write_text(f"{HEADER}\n1\t1\ta\tA\tG\n1\t2\tb\tA\tG,T\n")
    Path("g.psam").write_text("#IID SEX y\n1 2 3\n20.5 1 0.5\n30 F 1.5\n40 NA 2.5\n")
    data = read_data("g", "y")
    assert np.asarray(data.X).T.tolist() == [[0, 1, 2, 1], [1, 2, 2, 0]]
    assert_array_equal(data.sex, [2, 1, 2, np.nan])
