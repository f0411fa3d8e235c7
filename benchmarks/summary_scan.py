"""The CPU time, memory and counts of `howsparse scan --zscores` on a simulated genome.

python benchmarks/summary_scan.py [--variants 10000000] [--loci 200] [--seed 0] [--directory DIR]
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from scipy.signal import lfilter
from scipy.special import log_ndtr
from xopen import xopen

N_CHROMOSOMES, N_REFERENCE, SPACING, NEIGHBOUR_R = 20, 400, 300, 0.98
TILE_VARIANTS = 25_000
"""The panel's genotypes repeat at this period, which exceeds the reach of LD in a scan."""
EFFECTS, EFFECT_GAP = (16, -11, 9), 300
"""A locus has the first one to three of these, in standard errors, so many variants apart."""


def write_panel(prefix, n_variants, rng):
    """A .bed and .fam file of Markov haplotypes, whose r at lag d is NEIGHBOUR_R^d."""
    switches = rng.random((TILE_VARIANTS, 2, N_REFERENCE), np.float32) < (1 - NEIGHBOUR_R) / 2
    switches[0] = rng.random((2, N_REFERENCE)) < 0.5
    counts = np.logical_xor.accumulate(switches).sum(axis=1, dtype=np.uint8)
    codes = np.array([3, 2, 0], np.uint8)[counts].reshape(TILE_VARIANTS, -1, 4)
    tile = (codes << np.arange(0, 8, 2, dtype=np.uint8)).sum(axis=2, dtype=np.uint8)
    with open(f"{prefix}.bed", "wb") as file:
        file.write(b"\x6c\x1b\x01")
        for start in range(0, n_variants, TILE_VARIANTS):
            file.write(tile[: n_variants - start].tobytes())
    Path(f"{prefix}.fam").write_text("".join(f"0 s{i} 0 0 0 -9\n" for i in range(N_REFERENCE)))


def write_genome(directory, n_variants, n_loci, rng):
    """Write the panel and the GWAS, and return each cause's chromosome and position."""
    size, causes = n_variants // N_CHROMOSOMES, []
    write_panel(directory / "panel", size * N_CHROMOSOMES, rng)
    innovation, lags = np.sqrt(1 - NEIGHBOUR_R**2), np.arange(-1000, 1001)
    with (
        xopen(directory / "gwas.tsv.gz", "wb", 1) as gwas,
        open(directory / "panel.bim", "wb") as bim,
    ):
        for chromosome in range(1, N_CHROMOSOMES + 1):
            z = lfilter([innovation], [1, -NEIGHBOUR_R], rng.standard_normal(size))
            for start in rng.integers(1000, size - 2000, n_loci // N_CHROMOSOMES):
                for i, effect in enumerate(EFFECTS[: rng.integers(1, 4)]):
                    z[start + i * EFFECT_GAP + lags] += effect * NEIGHBOUR_R ** np.abs(lags)
                    causes.append((chromosome, (start + i * EFFECT_GAP) * SPACING + 1))
            index = pl.int_range(size)
            frame = pl.select(
                CHR=chromosome,
                SNP=pl.format("rs{}", index + chromosome * size),
                CM=0,
                BP=index * SPACING + 1,
                A1=pl.lit("A"),
                A2=pl.lit("G"),
            )
            frame.write_csv(bim, separator="\t", include_header=False)
            log_p = -(log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10)
            frame.drop("CM").with_columns(
                BETA=z * 0.00316, SE=0.00316, LOG10P=log_p, N=100_000
            ).write_csv(gwas, separator="\t", include_header=chromosome == 1, float_precision=5)
    return np.array(causes)


def run_scan(directory, options):
    """The table of regions, the CPU seconds and the peak resident bytes."""
    arguments = f"scan --zscores gwas.tsv.gz --ld panel -o loci.tsv --quiet {options}".split()
    (directory / "loci.tsv").unlink(missing_ok=True)
    process = subprocess.Popen([sys.executable, "-m", "howsparse", *arguments], cwd=directory)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    table = pl.read_csv(directory / "loci.tsv", separator="\t", infer_schema_length=None)
    return table, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--variants", type=int, default=10_000_000)
    parser.add_argument("--loci", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--directory", help="where the temporary files go; they take 1.5 GB")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=args.directory) as name:
        directory = Path(name)
        causes = write_genome(directory, args.variants, args.loci, np.random.default_rng(args.seed))
        print("| Regions | Number | With a cause | Exact there | Too high | CPU | Peak memory |")
        print("|---|---|---|---|---|---|---|")
        for label, options in (("Significant loci", ""), ("Windows of 1 Mb", "--window 1Mb")):
            table, seconds, peak_bytes = run_scan(directory, options)
            extents = table.select("chromosome", "start", "end").iter_rows()
            truth = np.array(
                [
                    np.sum((causes[:, 0] == c) & (causes[:, 1] >= a) & (causes[:, 1] <= b))
                    for c, a, b in extents
                ]
            )
            errors = table["lower"].to_numpy() - truth
            print(
                f"| {label} | {len(table):,} | {np.sum(truth > 0)} "
                f"| {np.mean(errors[truth > 0] == 0):.0%} "
                f"| {np.mean(errors > 0):.1%} | {seconds:.0f} s | {peak_bytes / 1e9:.2f} GB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
