"""Scans: their regions and loci, their mixed model and their display."""

import json

import numpy as np
import pandas as pd
import pytest
from joblib import parallel_config
from numpy.testing import assert_allclose
from scenarios.regions import draw_families, draw_genotypes, scale_effect
from scipy import stats
from support import assert_has_power, assert_holds_level

from howsparse import InputError, Interval, sparsity_bound, sparsity_scan, sparsity_test
from howsparse.analyses.scan import _task
from howsparse.files import read_data
from howsparse.genetics import Genome

GENOME = {
    "chromosomes": np.repeat(["chr1", "chr2", "chrX"], 60),
    "positions": np.tile(np.arange(60) * 1000 + 1, 3),
}


@pytest.fixture(scope="module")
def data():
    """Effects at 5, 22 and 150. The last is the first column of a window of 30."""
    rng = np.random.default_rng(0)
    X = draw_genotypes(rng, 150, 180, 0.8)
    return X, 1.5 * X[:, [5, 22, 150]].sum(axis=1) + rng.standard_normal(150)


@pytest.fixture(scope="module")
def boundary_data(data):
    """The effect at 150 has a duplicate, with the opposite allele, in the previous window."""
    X = data[0].copy()
    X[:, 149] = 2 - X[:, 150]
    return X, data[1]


@pytest.fixture(scope="module")
def scan(data):
    frame = pd.DataFrame(data[0]).add_prefix("<b>")
    regions = {f"{c}:{s}": Interval(c, s, s + 29_999) for c in "12X" for s in (1, 30_001)}
    return sparsity_scan(frame, data[1], {**regions, "=absent": "9:1-5"}, **GENOME)


def test_each_region_has_its_row(scan):
    frame = scan.to_frame()
    assert frame["lower"].to_list() == [2, 0, 0, 0, 0, 1, None]
    assert frame["error"].to_list() == [None] * 6 + ["The region holds no feature."]
    assert frame.row(5, named=True).items() >= {
        "chromosome": "X", "start": 30_001, "end": 59_001, "n_features": 30,
        "leads": "<b>150", "lead_positions": "30001", "is_discovery": True,
    }.items()  # fmt: skip
    assert scan["X:30001"].signals[0].columns[0] == 150
    assert_allclose(
        frame["adjusted_pvalue"][:6], stats.false_discovery_control(frame["pvalue"][:6])
    )
    assert {region.name for region in scan.discoveries} == {"1:1", "X:30001"}
    assert scan.to_frame(backend="pandas")["lower"].dtype == "Int64"


def test_text_json_plot_and_report(scan):
    assert str(scan).startswith("2 of the 6 regions tested are shown to hold a feature")
    discoveries, others = str(scan).split("Not discoveries")
    assert ("X:30001" in discoveries, "2:1" in discoveries, "2:1" in others) == (True, False, True)
    assert "=absent: The region holds no feature." in str(scan)
    assert "X:30,001" in scan.summary()
    assert "other chromosomes" in scan.summary()
    content = json.loads(scan.to_json())
    assert content["regions"][5]["signals"][0]["positions"][0] == 30_001
    assert (content["kind"], content["data"]["n_features"]) == ("SparsityScan", 180)
    pytest.importorskip("matplotlib")
    from matplotlib.figure import Figure

    ax = scan.plot(ax=Figure().subplots())
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "X"]
    assert "<b>150 (1)" in [text.get_text() for text in ax.texts]
    assert len(ax.texts) == 2
    page = scan.to_html()
    assert page.count("<figure") == 3
    assert "2 regions at a false discovery rate of 5%. A further 1 region could not" in page
    assert "&lt;b&gt;150" in page
    assert "<b>150" not in page


def test_windows_and_chromosomes(data):
    genome = Genome(180, **GENOME)
    windows = dict(genome.split_windows(25_000))
    assert list(windows)[:4] == ["1:1-25000", "1:25001-50000", "1:50001-75000", "2:1-25000"]
    assert windows["2:25001-50000"].tolist() == list(range(85, 110))
    assert genome.add_flanks(np.array([70, 71]), 5000, 3, 4).tolist() == list(range(66, 76))
    assert genome.add_flanks(np.array([61]), 0, 3, 4).tolist() == list(range(60, 65))
    by_chromosome = sparsity_scan(*data, "chromosome", **GENOME)
    assert {region.name: region.lower for region in by_chromosome} == {"1": 2, "2": 0, "X": 1}
    assert [region.name for region in sparsity_scan(*data, 100)] == ["0-99", "100-179"]


def test_windows_that_a_signal_spans_form_one_locus(boundary_data):
    steps = []
    scan = sparsity_scan(*boundary_data, "30kb", **GENOME, progress=lambda *s: steps.append(s))
    locus = scan["X:1-60000"]
    assert [region.lower for region in scan] == [2, 0, 0, 0, 1]
    assert scan["X:1-30000"] == scan["X:30001-60000"] == locus
    assert (locus.start, locus.end, set(locus.signals[0])) == (1, 59_001, {149, 150})
    assert locus.note in scan.summary()
    assert locus.note.startswith("Merged from 2 windows")
    # The locus is adjusted as two of the six windows would be.
    rank = 1 + (locus.pvalue / 2 > scan["1:1-30000"].pvalue)
    assert locus.adjusted_pvalue == pytest.approx(locus.pvalue / 2 * 6 / rank, abs=0)
    assert (steps[0], steps[-1], steps) == ((0, 6), (6, 6), sorted(steps))


def test_a_cause_in_long_ld_is_discovered_once():
    def count_discovered(seed):
        rng = np.random.default_rng(seed)
        X = draw_genotypes(rng, 200, 12, 0.99)
        scan = sparsity_scan(
            X, scale_effect(X[:, 6], 8) + rng.standard_normal(200), 3, noise="robust"
        )
        return (
            [r.lower for r in scan.discoveries if r.start <= 6 <= r.end]
            == [1]
            == [r.lower for r in scan.discoveries]
        )

    assert_has_power(count_discovered, 0.7)


def test_named_regions_say_that_neighbours_explain_their_association(boundary_data):
    regions = {"left": range(120, 150), "right": range(150, 180), "null": range(60, 90)}
    scan = sparsity_scan(*boundary_data, regions, **GENOME)
    frame = scan.to_frame()
    assert frame["lower"].to_list() == [0, 0, 0]
    assert (frame["marginal_pvalue"] < 1e-4).to_list() == [True, True, False]
    assert "150" in scan["left"].note
    assert "149" in scan["right"].note
    assert frame["note"].to_list() == [scan["left"].note, scan["right"].note, None]
    assert json.loads(scan.to_json())["regions"][0]["note"] == scan["left"].note
    assert "left: Associated with y" in str(scan)


def test_each_chromosome_needs_one_decomposition(data, monkeypatch):
    sizes, decompose = [], np.linalg.eigh
    monkeypatch.setattr(np.linalg, "eigh", lambda a: sizes.append(len(a)) or decompose(a))
    sparsity_scan(*data, "20kb", **GENOME)
    assert sizes.count(150) == 3 + 1


def test_one_named_region_equals_among(data):
    actual = sparsity_scan(*data, {"a": range(20, 50)})["a"].bound
    expected = sparsity_bound(*data, among=range(20, 50))
    assert actual.witness == expected.witness == (22,)
    assert actual.pvalues[-1] == pytest.approx(expected.pvalues[-1], abs=0.05)


def test_missing_values_and_duplicates_are_reported(data):
    X = data[0].astype(float)
    X[:4, 3], X[:, 100] = np.nan, X[:, 101]
    summary = sparsity_scan(X, data[1], {"a": range(30), "b": range(90, 120)}, **GENOME).summary()
    assert "In 1 region, missing values of X were imputed" in summary
    assert "duplicate columns were dropped" in summary


def test_each_gene_has_its_own_window_and_rows(boundary_data):
    X, noise = boundary_data[0], np.random.default_rng(1).standard_normal((3, 150))
    genes = {"a": X[:, 70] + noise[0], "b": X[:, 70] + noise[1], "c": 2 * X[:, 150] + noise[2]}
    genes["c"][:9] = np.nan
    genes |= {"flat": np.ones(150), "spare": noise[0]}
    regions = {"a": "2:1-20kb", "b": "2:40kb-60kb", "c": "X:30kb-60kb", "flat": [1], "absent": [2]}
    scan = sparsity_scan(X, genes, regions, **GENOME)
    # The duplicate outside the window of "c" is no covariate.
    assert [region.lower for region in scan] == [1, 0, 1, None, None]
    assert scan["c"].bound.data.n_samples == 141
    assert "is constant" in scan["flat"].error
    assert scan.notes == ("No region is named after 1 response: spare.",)
    assert sparsity_scan(X, {"c": genes["c"]}, {"c": regions["c"]}, **GENOME)["c"].lower == 1


def test_a_programming_error_is_raised(data, monkeypatch):
    monkeypatch.setattr(_task, "run_no_effect_test", lambda procedure: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        sparsity_scan(*data, {"a": range(30)})


@pytest.mark.parametrize("backend", ["threading", "dask"])
def test_workers_give_one_result(data, backend, monkeypatch):
    def run_scan():
        return sparsity_scan(*data, "chromosome", **GENOME).to_json()

    expected = run_scan()
    if backend == "threading":
        with parallel_config(backend, n_jobs=2):
            assert run_scan() == expected
        return
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(distributed.utils, "_get_ip", lambda *_, **__: "127.0.0.1")
    local = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    client = distributed.Client(processes=False, n_workers=2, threads_per_worker=1, **local)
    with client, parallel_config(backend, n_jobs=-1):
        assert run_scan() == expected


@pytest.mark.parametrize(
    ("regions", "options", "message"),
    [
        ({}, {}, "regions is empty"),
        ("chromosome", {}, "needs the chromosomes"),
        ("1Mb", {}, "need the positions"),
        ([[1, 2]], {}, "must map each name"),
        ({"a": "1:1-5"}, {}, "No region could be tested. For 'a': An interval needs"),
        (50, {"positions": [1]}, "an entry for each of the 180 columns"),
        (50, {"method": "ols"}, "needs the default method"),
        (50, {"among": [1]}, "a scan has its regions"),
    ],
)
def test_invalid_regions_raise(data, regions, options, message):
    with pytest.raises(InputError, match=message):
        sparsity_scan(*data, regions, **options)


def test_genotypes_from_a_file_give_their_positions(data, tmp_path):
    variants = {"chromosome": GENOME["chromosomes"], "bp_position": GENOME["positions"]}
    counts = data[0].astype(float)
    pytest.importorskip("bed_reader").to_bed(tmp_path / "g.bed", counts, properties=variants)
    scan = sparsity_scan(read_data(tmp_path / "g.bed").X, data[1], "60kb")
    assert {region.name: region.lower for region in scan} == {
        "1:1-60000": 2, "2:1-60000": 0, "X:1-60000": 1,
    }  # fmt: skip


def test_relatedness_causes_no_false_rejection():
    X, chromosomes = draw_families(np.random.default_rng(0), 15, 10, 16, 20)
    regions = dict(enumerate(np.split(np.arange(80), 8)))

    def draw_trait(seed):
        rng = np.random.default_rng(seed)
        polygenic = X[:, 80:] @ rng.standard_normal(240)
        return 3 * polygenic / polygenic.std() + rng.standard_normal(len(X))

    def find_rejections(seed):
        scan = sparsity_scan(X, draw_trait(seed), regions, chromosomes=chromosomes)
        return [region.lower > 0 for region in scan]

    assert_holds_level(find_rejections)
    naive = [sparsity_test(X[:, j], draw_trait(0), 0, noise="robust") for j in regions.values()]
    assert sum(test.pvalue <= 0.05 for test in naive) > 4
