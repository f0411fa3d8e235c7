"""Every command line in the documentation runs, on small files of the names that it uses."""

import re
import shlex
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import zarr
from bed_reader import to_bed

from howsparse.cli import _cluster, _infer, main
from howsparse.planning import _trials

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def extract_commands(page):
    """The arguments of each call in a shell block, with or without a prompt or ``uv run``."""
    blocks = re.findall(r"^```(?:sh|bash|console)\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)
    text = "\n".join(blocks).replace("\\\n", " ")
    lines = re.findall(r"^(?:\$ )?(?:uv run )?howsparse (.*)", text, re.M)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.fixture
def files(frame):
    X, y = frame.filter(like="x"), frame["y"]
    ids = [f"s{i}" for i in range(len(frame))]
    roles = {"yield": y, "age": X["x9"] ** 2, "site": ["a", "b"] * 40, "batch": X.index // 4}
    X.assign(**roles).to_excel("genes.xlsx", index=False)
    X.assign(progress=y, age=roles["age"], sex=roles["site"]).to_csv("diabetes.csv", index=False)
    X.assign(sales=y, firm=X.index // 4, year=2010 + X.index % 4).to_csv("panel.csv", index=False)
    X.set_axis(ids).T.to_csv("expression.tsv.gz", sep="\t")
    pd.DataFrame({"sample": ids, "weight": y, "height": y + X["x3"]}).to_csv("samples.csv")
    for j in (1, 2, 3):
        names = {"fid": ids, "iid": ids, "sid": [f"rs{j}{i}" for i in range(5)]}
        names["chromosome"] = [str(j)] * 5
        to_bed(f"chr{j}.bed", np.sign(X.to_numpy()[:, 5 * j : 5 * j + 5]) + 1, properties=names)
    for path, column in (("pheno.txt", y), ("pcs.txt", X["x0"])):
        pd.DataFrame({"FID": ids, "IID": ids, "value": column}).to_csv(path, sep=" ", index=False)
    where = {"chromosome": ["1"] * 15 + ["2"] * 15, "bp_position": np.arange(1, 31) * 50_000}
    to_bed("cohort.bed", np.sign(X.to_numpy()) + 1, properties={"iid": ids, **where})
    traits = pd.DataFrame({"IID": ids, "height": y, "sex": ["f", "m"] * 40})
    traits.to_csv("traits.tsv", sep="\t", index=False)
    pd.DataFrame({"IID": ids, "GENE1": y}).to_csv("expression.txt", sep=" ", index=False)
    Path("genes.bed").write_text("chr1 100000 200000 GENE1\n")
    zarr.create_array("genotypes.zarr", data=X.to_numpy())
    y.to_csv("pheno.csv", index=False)
    r = X.corrwith(y).to_numpy()
    for path in ("z.txt", "gwas.txt"):
        np.savetxt(path, r * np.sqrt(572 / (1 - r**2)))
    variants = {"sid": X.columns, **where, "allele_1": ["A"] * 30, "allele_2": ["G"] * 30}
    to_bed("reference.bed", np.sign(X.to_numpy()) + 1, properties=variants)
    gwas = pd.DataFrame(
        {"SNP": X.columns, "A1": "A", "A2": "G", "Z": np.loadtxt("z.txt"), "N": 574}
    )
    gwas.to_csv("gwas.tsv", sep="\t", index=False)
    np.save("ld.npy", X.corr().to_numpy())


@pytest.fixture
def small_scale(monkeypatch):
    """No cluster is contacted, and simulations, which take seconds each, skip replicates."""
    for module in (_infer, _cluster):
        monkeypatch.setattr(module, "connect_scheduler", lambda address: nullcontext())
    run_task = _trials._run_task

    def run_first_replicate(source, count, key, *test):
        """One real replicate shows that the options reach a test."""
        if key == 0:
            assert not run_task(source, 1, key, *test).failures
        return _trials.Tally(count, count)

    monkeypatch.setattr(_trials, "_run_task", run_first_replicate)


@pytest.mark.usefixtures("files", "small_scale")
@pytest.mark.parametrize(
    "page", [p for p in PAGES if extract_commands(p)], ids=lambda page: page.name
)
def test_command_lines_run(page, capsys):
    for arguments in extract_commands(page):
        if "--save" in arguments:
            # A reader has no such file yet, but the fixtures may have created one.
            Path(arguments[arguments.index("--save") + 1]).unlink(missing_ok=True)
        status = main([argument.removeprefix("/data/") for argument in arguments])
        assert status == 0, (arguments, capsys.readouterr().err)
