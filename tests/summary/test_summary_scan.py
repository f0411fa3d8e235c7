"""The scan from association results and reference panels."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from bed_reader import to_bed
from support import assert_holds_level

from howsparse import InputError, sparsity_scan_from_summary
from howsparse.cli import main
from howsparse.files import read_associations, read_panel

SIZE, SPACING = 120, 25_000
"""Each of two chromosomes has three windows of 1 Mb, of 40 variants."""
VARIANTS = {
    "sid": [f"rs{j}" for j in range(2 * SIZE)],
    "chromosome": np.repeat(["1", "2"], SIZE),
    "bp_position": np.tile(np.arange(SIZE) * SPACING + 1, 2),
    "allele_1": ["A"] * 2 * SIZE,
    "allele_2": ["G"] * 2 * SIZE,
}


def draw_genotypes(n, switch_rate, seed):
    """Allele counts of Markov haplotypes, whose r at lag d is (1 − 2·switch_rate)^d."""
    switches = np.random.default_rng(seed).random((2, n, 2 * SIZE))
    switches = switches < np.where(np.arange(2 * SIZE) % SIZE, switch_rate, 0.5)
    return (switches.cumsum(axis=2) % 2).sum(axis=0).astype(float)


def write_study(effects, seed=0, r=0.9, path="gwas.tsv", **columns):
    corr = np.kron(np.eye(2), r ** np.abs(np.subtract.outer(range(SIZE), range(SIZE))))
    noise = np.linalg.cholesky(corr) @ np.random.default_rng(seed).standard_normal(2 * SIZE)
    z = corr[:, list(effects)] @ list(effects.values()) + noise
    frame = pl.DataFrame(
        dict(zip(["SNP", "CHR", "BP", "A1", "A2"], VARIANTS.values(), strict=True))
    )
    frame.with_columns(Z=z, N=50_000).with_columns(**columns).write_csv(path, separator="\t")
    return read_associations(path)


@pytest.fixture
def panel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    to_bed("panel.bed", draw_genotypes(600, 0.05, 1), properties=VARIANTS)
    return read_panel("panel")


def test_default_loci_lie_around_the_significant_leads(panel):
    scan = sparsity_scan_from_summary(write_study({15: 20, 45: -12, 200: 15}), panel)
    assert [(region.chromosome, region.lower) for region in scan.discoveries] == [
        ("1", 2),
        ("2", 1),
    ]
    assert [signal.lead for region in scan for signal in region.signals] == [
        "rs15",
        "rs45",
        "rs200",
    ]
    signal = scan.discoveries[1].signals[0]
    assert (signal.positions[0], signal.counted_alleles[0]) == (80 * SPACING + 1, "A")
    assert signal.effects[0] * np.sqrt(50_000) == pytest.approx(15, abs=3)


def test_a_study_without_significant_variants_is_scanned_by_window(panel):
    scan = sparsity_scan_from_summary(write_study({}), panel)
    assert (len(scan), scan.discoveries) == (6, ())
    assert "No variant" in str(scan)


def test_windows_are_merged_across_a_cause_at_their_border(panel):
    scan = sparsity_scan_from_summary(write_study({39: 20}), panel, "1Mb")
    assert scan["1:1000001-2000000"].name == "1:1-2000000"
    assert [region.lower for region in scan.discoveries] == [1]


def test_the_neighbour_of_a_strong_cause_keeps_its_level(panel):
    def find_rejections(seed):
        regions = {"a": "1:1000001-2Mb", "b": "2:1000001-2Mb"}
        neighbours = sparsity_scan_from_summary(
            write_study({30: 40, 150: 40}, seed), panel, regions
        )
        assert all(region.marginal_pvalue < 1e-8 for region in neighbours)
        return np.array([region.lower > 0 for region in neighbours])

    assert_holds_level(find_rejections)


def test_a_region_that_cannot_be_tested_gets_its_reason(panel):
    regions = {"gene": "1:1-900kb", "desert": "7:1-1Mb", "scrambled": "2:1-3Mb"}
    noise = np.random.default_rng(0).normal(0, 12, 2 * SIZE) * (np.arange(2 * SIZE) >= SIZE)
    study = write_study({15: 20}, Z=pl.col("Z") + pl.Series(noise))
    scan = sparsity_scan_from_summary(study, panel, regions)
    assert scan["gene"].lower == 1
    assert "no variant" in scan["desert"].error
    assert "do not match" in scan["scrambled"].error


def test_a_lead_that_the_panel_lacks_is_named(panel):
    alleles = pl.when(pl.col("SNP") == "rs15").then(pl.lit("T")).otherwise(pl.col("A2"))
    (region,) = sparsity_scan_from_summary(write_study({15: 20}, A2=alleles), panel)
    assert "'rs15'" in region.note


def test_order_alleles_and_genome_build_do_not_change_the_scan(panel):
    expected = sparsity_scan_from_summary(write_study({15: 20, 200: 15}), panel, "1Mb")
    frame = pl.read_csv("gwas.tsv", separator="\t").sample(fraction=1, shuffle=True, seed=0)
    swapped = frame[::2].with_columns(A1="A2", A2="A1", Z=-pl.col("Z"))
    for number, part in enumerate([swapped, frame[1::2]]):
        part.with_columns(BP=pl.col("BP") + 7).write_csv(f"part{number}.csv")
    scan = sparsity_scan_from_summary(read_associations("part*.csv"), panel, "1Mb")
    columns = ["region", "start", "lower", "leads"]
    assert scan.to_frame()[columns].equals(expected.to_frame()[columns])
    np.testing.assert_allclose(scan.to_frame()["pvalue"], expected.to_frame()["pvalue"], rtol=1e-4)
    assert "positions differ" in scan.data.notes[-1]


def test_the_panel_that_fits_gets_the_weight(panel):
    to_bed("other.bed", draw_genotypes(600, 0.3, 2), properties=VARIANTS)
    panels = {"other": read_panel("other"), "own": panel}
    (region,) = sparsity_scan_from_summary(write_study({15: 30}), panels)
    assert region.lower == 1
    assert dict(region.note_records[-1].weights)["own"] > 0.9


def test_an_interrupted_scan_resumes_only_with_the_same_inputs(panel):
    study = write_study({15: 20, 200: 15})

    def interrupt_scan(done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        sparsity_scan_from_summary(study, panel, "1Mb", checkpoint="state", progress=interrupt_scan)
    counts = []
    resumed = sparsity_scan_from_summary(
        study, panel, "1Mb", checkpoint="state", progress=lambda done, _: counts.append(done)
    )
    assert counts[0] == 2
    assert resumed.to_dict() == sparsity_scan_from_summary(study, panel, "1Mb").to_dict()
    with pytest.raises(InputError, match="state"):
        sparsity_scan_from_summary(write_study({15: 20}), panel, "1Mb", checkpoint="state")


def run_command(command):
    return main(command.split())


def test_the_commands_write_loci_signals_and_diagnostics(panel, capsys):
    write_study({15: 20}, Z=pl.when(pl.col("SNP") == "rs17").then(-pl.col("Z")).otherwise("Z"))
    inputs = "--zscores gwas.tsv --ld panel"
    assert run_command(f"scan {inputs} -o loci.tsv --signals sets.csv") == 0
    assert pl.read_csv("loci.tsv", separator="\t")["lower"].to_list() == [1]
    assert "LD of 240 variants" in capsys.readouterr().err
    assert "rs15" in Path("sets.csv").read_text()
    assert run_command(f"bound {inputs} --diagnostics check.csv") == 0
    assert pl.read_csv("check.csv").filter("is_outlier")["feature"].to_list() == ["rs17"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("scan --zscores gwas.tsv", "reference panel as --ld"),
        ("scan --zscores gwas.tsv --ld gwas.tsv", "holds no genotypes"),
        ("scan --zscores gwas.tsv --ld panel --cis", "--cis needs data"),
        ("scan --zscores gwas.tsv --ld panel --window 1Mb --pvalue-threshold 1e-5", "no regions"),
        ("scan --zscores gwas.tsv --ld panel -o gwas.tsv", "would change the input"),
        ("bound --zscores gwas.tsv --ld panel --diagnostics out.doc", "extension of --diagnostics"),
    ],
)
def test_invalid_options_are_named(arguments, message, panel, capsys):
    write_study({})
    assert run_command(arguments) == 1
    assert message in capsys.readouterr().err
