"""Each command gives what the function behind it gives."""

import html
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from support import shared_data

import howsparse
from howsparse import planning
from howsparse.files import read_summary


def test_bound_as_json_and_as_text(run, frame):
    expected = howsparse.sparsity_bound(frame.drop(columns="y"), frame["y"].to_numpy())
    result = run("bound data.csv --target y --json")
    assert result.json["lower"] == 3
    assert result.json["pvalues"] == pytest.approx(expected.pvalues)
    assert result.err == "Read data.csv: 80 rows; 30 features; response in 'y'; comma-separated.\n"
    quiet = run("bound data.csv --target y --quiet")
    assert (quiet.out, quiet.err) == (f"{expected}\n", "")
    assert run("bound data.csv --target y --details").out == expected.summary() + "\n"


@pytest.mark.parametrize(
    ("options", "keywords"),
    [
        ("--noise gaussian --seed 7", {"noise": "gaussian", "rng": 7}),
        ("--model linear --noise robust", {"model": "linear", "noise": "robust"}),
        ("--sigma 1 --no-intercept --n-jobs 1", {"sigma": 1, "fit_intercept": False}),
        ("--method refit --selector scad", {"method": "refit", "selector": "scad"}),
        ("--method threshold --n-splits 3", {"method": "threshold", "n_splits": 3}),
        (
            "--method threshold --sigma 1 --constants c_t=2",
            {"method": "threshold", "sigma": 1, "constants": {"c_t": 2}},
        ),
    ],
)
def test_options_reach_the_test(run, frame, options, keywords):
    expected = howsparse.sparsity_test(frame.drop(columns="y"), frame["y"], 3, **keywords)
    result = run(f"test data.csv --target y --k0 3 --json {options}").json
    assert result["pvalue"] == pytest.approx(expected.pvalue)
    assert result["method"] == expected.to_dict()["method"]


def test_roles_reach_the_test(run, frame):
    extra = frame.assign(batch=np.arange(80) // 2, w=1 + np.arange(80) % 3, site=list("ab") * 40)
    extra.loc[5, "x9"] = np.nan
    extra.to_csv("more.csv")
    line = "bound more.csv --target y --covariates x0,site --groups batch --weights w --json"
    failed = run(line, "--missing", "error")
    assert "line 7" in failed.err
    assert "--missing drop" in failed.err
    assert run(line).json["data"]["n_samples"] == 80
    result = run(line, "--missing", "drop").json
    assert result["witness"] == ["x1", "x2"]
    data = result["data"]
    assert (data["n_samples"], data["n_features"], data["n_groups"]) == (79, 29, 40)
    assert (data["covariates"], data["weighted"]) == (["x0", "site"], True)


def test_categories_groups_time_and_kinship_reach_the_test(run, frame):
    town = np.random.default_rng(0).choice(list("pqrs"), 80)
    days = pd.date_range("2020-01-01", periods=80)
    y = frame["y"] + 4 * np.isin(town, ["p", "r"])
    frame.assign(y=y, town=town, day=days).to_csv("more.csv", index=False)
    Path("groups.txt").write_text("x0 first\nx1 first\n")
    np.save("kinship.npy", np.kron(np.eye(20), np.full((4, 4), 0.5)) + np.eye(80) / 2)
    line = "bound more.csv --target y --feature-groups groups.txt --time day --kinship kinship.npy"
    result = run(line, "--json").json
    assert (result["lower"], result["witness"]) == (3, ["first", "x2", "town"])
    data = result["data"]
    assert (data["n_features"], data["timed"], data["kinship"]) == (30, True, True)


def test_the_methods_paragraph_names_dropped_columns_and_imputed_values(run, frame):
    remarks = [f"seen by nurse {i}" for i in range(80)]
    frame.assign(x5=frame["x5"].mask(frame.index < 3), remark=remarks, blank="").to_csv("d.csv")
    assert run("bound d.csv --target y --report d.html").status == 0
    methods = html.unescape(Path("d.html").read_text()).partition("<h2>Methods")[2]
    for phrase in ("'remark'.", "'blank'.", "3 missing values", "allowed for the imputation error"):
        assert phrase in methods


@pytest.mark.parametrize("among", ["x1,x2*,x5", "set.txt"])
def test_among_takes_names_patterns_and_files(run, among):
    Path("set.txt").write_text("x1\r\nx2*\r\n\r\nx5\r\n", encoding="utf-8-sig")
    result = run("bound data.csv --target y --json --among", among).json
    assert (result["witness"], result["data"]["n_features"]) == (["x1", "x2"], 13)
    assert "--among names 'z'" in run("bound data.csv --target y --among z").err
    assert (
        "would change the input" in run("bound data.csv --target y --among set.txt -o set.txt").err
    )


@pytest.mark.parametrize(("name", "mark"), [("out.tsv", "\t"), ("out.csv", ",")])
def test_a_table_as_output_keeps_names_as_text(run, frame, name, mark):
    frame.assign(**{"@b": frame["x9"] + frame["y"] / 20}).rename(columns={"x0": "=1+1"}).to_csv("d")
    assert run(f"bound d --target y,@b -o {name}").status == 0
    table = pd.read_csv(name, sep=mark)
    assert table["target"].tolist() == ["y", "'@b"]
    assert (table["lower"][0], table["data.n_samples"][0]) == (3, 80)
    assert "=1+1" in table["witness"][0]
    assert not table.map(lambda cell: str(cell).startswith(("=", "@"))).to_numpy().any()


def test_an_association_study_needs_ld_or_a_declaration(run):
    rng = np.random.default_rng(2)
    counts = rng.binomial(2, 0.4, (900, 8)).astype(float)
    counts[:, 1] = np.where(rng.random(900) < 0.8, counts[:, 0], counts[:, 1])
    names = [f"rs{j}" for j in range(8)]
    alleles = {"sid": names, "allele_1": ["A"] * 8, "allele_2": ["G"] * 8}
    to_bed("panel.bed", counts[500:].copy(), properties=alleles)
    r = np.corrcoef(counts[:500].T, counts[:500, 0] + rng.normal(size=500))[-1, :-1]
    z = r * np.sqrt(498 / (1 - r**2)) * np.r_[1, -1, [1] * 6]
    table = pd.DataFrame({"SNP": names, "A1": list("AGAAAAAA"), "N": 500, "Z": z})
    table.to_csv("gwas.csv", index=False)
    assert "--independent" in run("bound --zscores gwas.csv").err
    assert run("bound --zscores gwas.csv --independent --json").json["lower"] == 2
    result = run("bound --zscores gwas.csv --ld panel --json").json
    assert (result["lower"], result["data"]["n_samples"]) == (1, 500)
    assert "pass --same-samples" in run("curve --zscores gwas.csv --ld panel").err
    to_bed("own.bed", counts[:500].copy(), properties=alleles)
    own = run("curve --zscores gwas.csv --ld own --same-samples --json").json
    assert (own["bound"]["lower"], own["bound"]["method"]["calibration"]) == (1, "simulated")
    np.save("ld.npy", read_summary("gwas.csv", "panel").corr)
    assert run("bound --zscores gwas.csv --ld ld.npy --n-reference 400 --json").json == result


def test_dependence_and_outcome_options_reach_the_test(run, frame):
    extra = {"firm": frame.index // 4, "year": frame.index % 10, "died": frame.index % 5 > 0}
    frame.assign(y=np.exp(-frame["y"] / 2), **extra).to_csv("roles.csv", index=False)
    line = "test roles.csv --target y --k0 0 --json"
    result = run(f"{line} --groups firm,year --event died --offset x29 --no-background").json
    assert result["data"]["groupings"] == [["year", 10], ["firm", 20]]
    assert (result["data"]["family"], result["data"]["n_features"]) == ("cox", 29)
    assert result["method"]["settings"]["background"] is False
    data = run(f"{line} --coordinates firm,year --n-covariates-removed 2").json["data"]
    assert (data["n_coordinates"], data["n_covariates_removed"]) == (2, 2)


def test_sensitivity_gives_a_table_and_a_report(run):
    result = run("bound data.csv --target y --sensitivity -o cases.csv --report page.html")
    assert result.status == 0, result.err
    cases = pd.read_csv("cases.csv").set_index("case")
    assert cases["lower"].to_dict() == dict.fromkeys(cases.index, 3)
    assert cases["is_reference"].idxmax() == "dependence"
    assert "<h2>Sensitivity</h2>" in Path("page.html").read_text(encoding="utf-8")


def test_several_targets(run, frame):
    frame.assign(other=np.random.default_rng(1).normal(size=80) + 3 * frame["x7"]).to_csv("two.csv")
    result = run("bound two.csv --target y --target other --json").json
    assert {name: bound["lower"] for name, bound in result.items()} == {"y": 3, "other": 1}
    assert "Target 'other'" in run("test two.csv --target y,other --k0 1").out


def test_help_begins_with_the_data_and_wraps_its_own_lines(run, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    text = run("bound --help").out
    assert text.index("--target") < text.index("--method") < text.index("--scheduler")
    assert "takes lists (a,b) and patterns ('PC*')" in text


def test_output_and_report(run):
    result = run("bound data.csv --target y -o result.json --report page.html")
    assert (result.status, result.out) == (0, "")
    assert json.loads(Path("result.json").read_text())["lower"] == 3
    assert "data.csv: 80 rows" in Path("page.html").read_text(encoding="utf-8")


def test_z_scores_keep_their_names(run):
    z = np.r_[np.random.default_rng(0).normal(size=200), 9, -9]
    pd.DataFrame({"SNP": [f"rs{j}" for j in range(202)], "Z": z}).to_csv("z.tsv", sep="\t")
    result = run("bound --zscores z.tsv --json").json
    assert (result["lower"], sorted(result["witness"])) == (2, ["rs200", "rs201"])


def test_summary_statistics(run, frame):
    corr = frame.corr()
    r = corr.pop("y").drop("y")
    corr.drop("y").to_csv("ld.csv")
    (r * np.sqrt(78 / (1 - r**2)))[::-1].rename("z").to_csv("z.csv")
    result = run("bound --zscores z.csv --correlations ld.csv --n-samples 80 --json").json
    assert (result["lower"], sorted(result["witness"])) == (3, ["x0", "x1", "x2"])


def test_the_saved_example_reproduces_its_result(run):
    example = run("example --save example.csv --json").json
    assert example["lower"] == example["truth"]["count"]
    assert run("bound example.csv --target y --json").json["pvalues"] == example["pvalues"]
    assert "Truth:  6 non-zero" in run("example").out


def test_power(run):
    expected = planning.power([1, 1, 0.4], 40, n_features=6, k0=2, n_draws=20, sigma=0.8)
    line = "power --coef 1x2,0.4 --n-features 6 --k0 2 --n-draws 20 --noise-sd 0.8"
    assert run(line, "--n-samples", 40, "--json").json == expected.to_dict()
    assert run(line, "--n-samples", "20,60", "--plot", "curve.png").status == 0
    assert Path("curve.png").read_bytes().startswith(b"\x89PNG")


def test_sample_size(run):
    options = {"n_features": 4, "k0": 0, "n_draws": 100, "test_options": {"method": "ols"}}
    Path("coef.txt").write_text("0.5\n0.25\n")
    line = "sample-size --coef coef.txt --n-features 4 --k0 0 --n-draws 100 --method ols --json"
    expected = planning.sample_size([0.5, 0.25], power=0.7, **options)
    assert run(line, "--power", 0.7).json == expected.to_dict()


def test_planning_on_the_users_own_features(run, frame):
    X, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    options = {"test_options": {"method": "ols"}, "n_draws": 100}
    line = "data.csv --target y --k0 3 --method ols --n-draws 100 --json"
    assert run(f"check-level {line}").json["rate"] == planning.check_level(X, 3, **options).rate
    expected = planning.detectable_signal(X, y, 3, **options)
    assert run(f"detectable {line}").json["sparse"]["size"] == pytest.approx(expected.sparse.size)


def test_scheduler(run, frame, distributed):
    np.save("x.npy", frame.drop(columns="y"))
    np.save("y.npy", frame["y"])
    line = "bound x.npy --target-file y.npy --json"
    study = "power --coef 0.4 --n-features 3 --n-samples 30 --k0 0 --n-draws 20 --method ols --json"
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=False,
        protocol="tcp://",
        host="tcp://127.0.0.1",
        dashboard_address="127.0.0.1:0",
        worker_dashboard_address="127.0.0.1:0",
    ) as cluster:
        remote = run(line, "--scheduler", cluster.scheduler_address).json
        executed = [sum(worker.state.executed_count for worker in cluster.workers.values())]
        simulated = run(study, "--scheduler", cluster.scheduler_address).json
        executed.append(sum(worker.state.executed_count for worker in cluster.workers.values()))
    assert 0 < executed[0] < executed[1]
    assert simulated == run(study).json
    assert remote["pvalues"] == pytest.approx(run(line).json["pvalues"], rel=0.05)


def test_real_genotypes_with_a_shuffled_phenotype_file(run):
    directory = shared_data("arabidopsis_plink")
    sets = [directory / f"chr{number}.bed" for number in (1, 2, 3)]
    data = run("test --k0 0 --json --pheno", directory / "pheno.txt", *sets).json["data"]
    assert (data["n_samples"], data["n_features"]) == (194, 900)


def test_real_expression_with_batches_in_another_file(run):
    path = shared_data("riboflavin.npz")
    with np.load(path) as arrays:
        ids = arrays["sample_ids"]
    batches = pd.DataFrame(
        {"sample": ids, "batch": [re.search(r"Fbat\d+", name)[0] for name in ids]}
    )
    batches[::-1].to_csv("batches.csv", index=False)
    result = run("test --k0 0 --target y --groups batch --covar batches.csv --json", path).json
    assert (result["data"]["n_samples"], result["data"]["n_groups"]) == (71, 28)
