"""The commands scan and curve, and genotypes' positions in a bound."""

import errno
import gzip
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed

import howsparse
from howsparse import Interval
from howsparse.analyses.scan._task import RegionTask
from howsparse.files import read_regions


@pytest.fixture
def genome():
    rng = np.random.default_rng(0)
    X, ids = rng.binomial(2, 0.4, (120, 40)).astype(np.int8), [f"s{i}" for i in range(120)]
    where = {
        "chromosome": np.repeat(["1", "2"], 20),
        "bp_position": np.tile(range(100, 2100, 100), 2),
    }
    to_bed("g.bed", X, properties={"iid": ids, "sid": [f"rs{j}" for j in range(40)], **where})
    traits = {name: 2 * X[:, j] + rng.standard_normal(120) for name, j in [("A", 3), ("B", 35)]}
    pd.DataFrame({"IID": ids, **traits}).to_csv("y.txt", sep=" ", index=False)
    Path("genes.bed").write_text("chr1\t450\t500\tA\nchr2\t1650\t1700\tB\nchr2\t0\t9\t=C\n")


@pytest.mark.usefixtures("genome")
def test_a_scan_of_windows_for_each_target(run):
    assert run("scan g.bed --pheno y.txt --target A,B --window 1kb -o out.tsv").status == 0
    table = pd.read_csv("out.tsv", sep="\t")
    found = table.loc[table["adjusted_pvalue"] < 0.001, ["target", "region", "lower", "leads"]]
    assert found.to_numpy().tolist() == [
        ["A", "1:1-1000", 1, "rs3"],
        ["B", "2:1001-2000", 1, "rs35"],
    ]
    assert len(table) == 8


@pytest.mark.usefixtures("genome")
def test_genes_with_their_own_windows(run):
    line = "scan g.bed --pheno y.txt --target A,B --regions genes.bed --flank 200 --cis --json"
    regions = run(line).json["regions"]
    assert [(r["region"], r["signals"][0]["positions"]) for r in regions] == [
        ("A", [400]),
        ("B", [1600]),
    ]


@pytest.mark.usefixtures("genome")
def test_a_bound_on_genotypes_has_positions(run):
    (signal,) = run("bound g.bed --pheno y.txt --target B --among 2:1kb-2kb --json").json["signals"]
    assert (signal["lead"], signal["chromosomes"], signal["positions"]) == ("rs35", ["2"], [1600])


@pytest.mark.usefixtures("genome")
@pytest.mark.parametrize("command", ["bound", "scan --window 1kb"])
def test_signals_and_plots_are_written(run, command):
    outputs = "--signals s.tsv --bayes-factors b.csv --plot p.svg"
    assert run(f"{command} g.bed --pheno y.txt --target A,B {outputs}").status == 0
    signals = pd.read_csv("s.tsv", sep="\t").query("conditional_pvalue < 1e-6")
    assert signals[["target", "feature", "position", "counted_allele"]].to_numpy().tolist() == [
        ["A", "rs3", 400, "A1"],
        ["B", "rs35", 1600, "A1"],
    ]
    assert (abs(signals["effect"] - 2) < 3 * signals["standard_error"]).all()
    factors = pd.read_csv("b.csv").query("target == 'A'").set_index("feature")["log_bayes_factor"]
    assert (factors.idxmax(), len(factors) >= 10) == ("rs3", True)
    assert "rs35" in Path("p-2.svg").read_text()


@pytest.mark.usefixtures("genome")
def test_an_interrupted_scan_resumes(run, monkeypatch):
    line = "scan g.bed --pheno y.txt --target A --window 1kb -o"
    assert run(line, "expected.tsv").status == 0
    run_task = RegionTask.run

    def interrupt_task(task):
        if task.tests[0].region.chromosome == "2":
            raise KeyboardInterrupt
        return run_task(task)

    with monkeypatch.context() as patch:
        patch.setattr(RegionTask, "run", interrupt_task)
        interrupted = run(line, "out.tsv")
    assert (interrupted.status, "repeat with --resume" in interrupted.err) == (130, True)
    assert "pass --resume" in run(line, "out.tsv").err
    assert "other options" in run(line, "out.tsv", "--resume", "--seed", 3).err
    assert run(line, "out.tsv", "--resume").status == 0
    assert Path("out.tsv").read_text() == Path("expected.tsv").read_text()
    assert list(Path().glob("*.checkpoint")) == []


@pytest.mark.usefixtures("genome")
def test_a_constant_target_and_a_failed_report_discard_nothing_else(run, monkeypatch):
    def fail_write(scan, path, **_):
        raise OSError(errno.ENOSPC, "No space left on device", str(path))

    pd.read_csv("y.txt", sep=" ").assign(flat=1).to_csv("y.txt", sep=" ", index=False)
    monkeypatch.setattr(howsparse.SparsityScan, "save_report", fail_write)
    outputs = "-o out.tsv --report r.html --signals s.tsv"
    answer = run(f"scan g.bed --pheno y.txt --target flat,A --by-chromosome {outputs}")
    assert (answer.status, "'flat'" in answer.err, "No space left" in answer.err) == (1, True, True)
    assert pd.read_csv("out.tsv", sep="\t")["target"].tolist() == ["A", "A"]
    assert "rs3" in Path("s.tsv").read_text()


def test_sets_of_a_table_may_overlap(run):
    Path("sets.txt").write_text("pathway gene\na x0\na x1\nb x1\nb x7\nc absent\n")
    answer = run("scan data.csv --target y --sets sets.txt --json")
    assert [(r["region"], r["lower"]) for r in answer.json["regions"]] == [
        ("a", 2),
        ("b", 1),
        ("c", None),
    ]
    assert "no feature is called 'absent'" in answer.err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "Give one of --window"),
        ("--window 5 --by-chromosome", "Give one of --window"),
        ("--window wide", "500kb or 2Mb; got 'wide'"),
        ("--window 5 --flank 5", "--flank needs --regions"),
        ("--by-chromosome", "Only genotype files give chromosomes"),
        ("--window 5 --resume", "--resume needs the --output"),
        ("--window 5 --signals s.xlsx", "--signals writes a .tsv"),
        ("--sets data.csv -o data.csv", "would change the input"),
    ],
)
def test_a_scan_rejects_options_that_it_would_ignore(run, options, message):
    answer = run(f"scan data.csv --target y {options}")
    assert (answer.status, message in answer.err) == (1, True)


def test_bed_files_as_they_are_saved():
    text = (
        "track name=x\r\n# note\r\nchrom start end\r\nchr1 1e+05 200000 A\r\n2 0 5\r\n2 7 9 A\r\n"
    )
    Path("r.bed.gz").write_bytes(gzip.compress(text.encode("utf-8-sig")))
    assert read_regions("r.bed.gz", flank=2) == {
        "A": Interval("1", 99_999, 200_002),
        "2:1-5": Interval("2", 1, 7),
        "A#2": Interval("2", 6, 11),
    }
    for text, message in [
        ("1 9 5", "line 1: .* got 9 to 5"),
        ("1,2,3", "separated by tabs"),
        ("", "no region"),
    ]:
        Path("r.bed").write_text(text)
        with pytest.raises(howsparse.InputError, match=message):
            read_regions("r.bed")


def test_the_curve_as_json_and_as_a_table(run, frame):
    expected = howsparse.sparsity_curve(frame.drop(columns="y"), frame["y"].to_numpy(), max_k=4)
    answer = run("curve data.csv --target y --max-k 4 --json").json
    assert (answer["high"], answer["bound"]["lower"]) == (pytest.approx(expected.high), 3)
    assert run("curve data.csv --target y --max-k 4 -o out.csv").status == 0
    assert pd.read_csv("out.csv")["estimate"].tolist() == pytest.approx(expected.estimate)
    assert "needs --correlations" in run("curve --zscores data.csv").err


def test_a_plan_leaves_categories_out_and_says_so(run, frame):
    frame.assign(town=list("pq") * 40).to_csv("more.csv", index=False)
    line = "power --target y --coef 1,1 --k0 1 --n-draws 2 --json"
    answer = run(line, "more.csv")
    assert "Left out the categories in 'town'" in answer.err
    assert answer.json == run(line, "data.csv").json
