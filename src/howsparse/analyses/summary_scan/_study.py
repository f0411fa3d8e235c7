"""The variants that an association study shares with its panels, in genomic order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Label, Mask
from howsparse.analyses.summary_scan._notes import GenomeBuildNote
from howsparse.genetics import (
    Associations,
    Interval,
    Panel,
    PanelGenotypes,
    PanelNote,
    Variants,
    harmonise_alleles,
)
from howsparse.methods.summary import FactorCorrelations, Locus, Panels
from howsparse.storage import normalise_chromosome

_SAMPLED_VARIANTS = 200
"""So many variants show whether the genome builds agree, and whether the genotypes changed."""


@dataclass(frozen=True, eq=False)
class Statistics:
    """The summary statistics of some variants, and where their genotypes are. It is picklable."""

    z: Floats
    sample_sizes: Floats
    info: Floats
    columns: Indices
    signs: Any
    """``columns`` and ``signs`` have a row for each panel."""
    genotypes: Mapping[Label, PanelGenotypes]

    def take(self, index: Indices) -> Statistics:
        arrays = (self.z[index], self.sample_sizes[index], self.info[index])
        return Statistics(*arrays, self.columns[:, index], self.signs[:, index], self.genotypes)

    def build_marginal_locus(self) -> Locus:
        """A locus without genotypes, which serves the test of no effect."""
        sizes, info = self.sample_sizes.astype(float), self.info.astype(float)
        n_reference = sum(genotypes.n_samples for genotypes in self.genotypes.values())
        no_genotypes = FactorCorrelations(np.empty((len(self.z), 0)))
        return Locus(no_genotypes, self.z, sizes, info, range(len(self.z)), n_reference)

    def read_locus(self) -> tuple[Locus, Panels, Mask]:
        """The locus of the variants that vary in a panel, the panels, and those variants' mask.

        Several panels have equal weights in the locus.
        """
        factors, deviations = zip(
            *map(
                PanelGenotypes.read_standardised,
                self.genotypes.values(),
                self.columns,
                self.signs,
                strict=True,
            ),
            strict=True,
        )
        varies = np.any(deviations, axis=0)
        panels = Panels(
            list(self.genotypes),
            [FactorCorrelations(factor if varies.all() else factor[varies]) for factor in factors],
            np.array(deviations)[:, varies],
            np.array([genotypes.n_samples for genotypes in self.genotypes.values()]),
        )
        locus = self.take(np.flatnonzero(varies)).build_marginal_locus()
        if len(factors) == 1:
            return replace(locus, correlations=panels.correlations[0]), panels, varies
        return (
            panels.mix_correlations(locus, np.full(len(factors), 1 / len(factors))),
            panels,
            varies,
        )


@dataclass(frozen=True, eq=False)
class Study:
    """Harmonised summary statistics, sorted by the first panel's chromosomes and positions."""

    associations: Associations
    rows: Indices
    """Each variant's row in ``associations``."""
    positions: Indices
    chromosomes: Mapping[str, range]
    statistics: Statistics
    unmatched_rows: Indices
    unmatched_z: Floats
    """The significant associations that a panel lacks. Empty where the genome builds differ."""
    notes: tuple[Record, ...]

    def find_interval(self, interval: Interval) -> range:
        """The indices of the variants in an interval."""
        own = self.chromosomes.get(normalise_chromosome(interval.chromosome), range(0))
        ends = np.searchsorted(
            self.positions[own.start : own.stop], [interval.start, interval.end + 1]
        )
        return range(own.start + ends[0], own.start + ends[1])

    def read_variants(self, index: Indices, chromosome: str) -> Variants:
        """The study's names and alleles of some variants, at the panel's positions."""
        variants = self.associations.table.read_variants(self.rows[index])
        chromosomes = np.full(len(index), chromosome, object)
        return replace(
            variants, chromosome=chromosomes, position=self.positions[index].astype(np.intp)
        )

    def list_fingerprint_inputs(self) -> Sequence[object]:
        """The arrays that determine a scan, with a sample of the genotypes."""
        statistics = self.statistics
        sample = statistics.take(_sample_evenly(len(self.rows)))
        genotypes = map(
            PanelGenotypes.read_standardised,
            sample.genotypes.values(),
            sample.columns,
            sample.signs,
            strict=True,
        )
        arrays = (
            statistics.z,
            statistics.sample_sizes,
            statistics.info,
            statistics.columns,
            statistics.signs,
        )
        return [*arrays, self.positions, self.chromosomes, list(sample.genotypes), *genotypes]


def build_study(
    associations: Associations, panels: Mapping[Label, Panel], n_samples: int | None, min_z: float
) -> Study:
    """Harmonise the alleles with each panel, and keep the variants that all of them have."""
    table, first = associations.table, next(iter(panels.values()))
    if n_samples is None and np.isnan(table.read_column("n_samples")).all():
        raise InputError(f"{associations.source} has no column of sample sizes. Pass n_samples.")
    matches = [harmonise_alleles(associations, panel) for panel in panels.values()]
    is_matched = np.all([match.signs != 0 for match in matches], axis=0)
    rows = np.flatnonzero(is_matched).astype(np.int32)
    if len(rows) == 0:
        raise InputError(f"No variant of {associations.source} is in every panel.")
    codes, names = _encode_chromosomes(first)
    codes, positions = (
        each[matches[0].columns[rows]] for each in (codes, first.table.read_column("position"))
    )
    order = np.lexsort((positions, codes))
    rows, positions, stops = (
        rows[order],
        positions[order],
        np.bincount(codes, minlength=len(names)).cumsum().tolist(),
    )
    del order, codes
    chromosomes = {
        name: own
        for name, own in zip(names, map(range, [0, *stops[:-1]], stops, strict=True), strict=True)
        if own
    }

    sizes = (
        table.read_column("n_samples")[rows]
        if n_samples is None
        else np.full(len(rows), n_samples, np.float32)
    )
    if np.isnan(sizes).any():
        sizes[np.isnan(sizes)] = np.nanmedian(table.read_column("n_samples"))
    z = table.read_column("z")
    statistics = Statistics(
        z[rows],
        sizes,
        np.nan_to_num(table.read_column("info")[rows], nan=1),
        np.array([match.columns[rows] for match in matches]),
        np.array([match.signs[rows] for match in matches]),
        {label: panel.genotypes for label, panel in panels.items()},
    )
    notes = [
        PanelNote(
            panel.source, len(rows), panel.genotypes.n_samples, (*match.notes, *panel.note_records)
        )
        for panel, match in zip(panels.values(), matches, strict=True)
    ]
    sample = _sample_evenly(len(rows))
    own_positions = table.read_variants(rows[sample]).position
    unmatched = np.flatnonzero(~is_matched & (np.abs(z) >= min_z))
    if np.mean((own_positions > 0) & (own_positions != positions[sample])) > 0.5:
        notes[0] = replace(notes[0], details=(*notes[0].details, GenomeBuildNote()))
        unmatched = unmatched[:0]
    return Study(
        associations,
        rows,
        positions,
        chromosomes,
        statistics,
        unmatched,
        z[unmatched],
        tuple(notes),
    )


def _sample_evenly(size: int) -> Indices:
    return np.unique(np.linspace(0, size - 1, _SAMPLED_VARIANTS).astype(np.intp))


def _encode_chromosomes(panel: Panel) -> tuple[Any, list[str]]:
    """A code for each variant's chromosome, and the names in natural order."""
    import polars as pl

    chunks = panel.table.iterate_chunks(["chromosome"])
    distinct = {name for chunk in chunks for name in chunk["chromosome"].unique()}
    names = sorted(distinct, key=lambda name: (not name.isdecimal(), name.zfill(9)))
    chunks = panel.table.iterate_chunks(["chromosome"])
    codes = [chunk["chromosome"].cast(pl.Enum(names)).to_physical().to_numpy() for chunk in chunks]
    return np.concatenate(codes), names
