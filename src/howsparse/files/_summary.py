"""The z-scores of one locus or study, with their correlations."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from howsparse._errors import InputError
from howsparse._records import Record, declare_records, render_records
from howsparse._types import Floats, Indices
from howsparse._wording import format_count
from howsparse.files._bytes import Location
from howsparse.files._format import Format
from howsparse.files._gwas import AssociationParser, TextColumns, open_text_columns
from howsparse.files._gwas_columns import EFFECT, ODDS_RATIO, SCORE, has_role
from howsparse.files._notes import FileNote
from howsparse.files._open import open_table
from howsparse.files._panel import is_genotype_file, read_panel
from howsparse.files._square import convert_to_r_name, read_square
from howsparse.files._wording import list_names
from howsparse.genetics import (
    Associations,
    MatchStatus,
    MatrixNote,
    Panel,
    PanelNote,
    ScoreCountNote,
    Variants,
    VariantTable,
    build_match_note,
    harmonise_alleles,
)
from howsparse.methods.summary import MAX_SAMPLE_SIZE_RATIO
from howsparse.storage import check_memory


@dataclass(frozen=True, eq=False)
class Summary:
    """What `read_summary` found.

    Attributes
    ----------
    z : array of shape (p,)
    corr : array of shape (p, p), or None
        In the order of ``z``. For several panels it is a dict, with the covariances of the allele
        counts under each path.
    feature_names : list of str, or None
    notes : tuple of str
        What was read: one line for each file.
    n_samples : int, array of shape (p,), or None
        From the file's column of sample sizes. It is their median if they differ by at most 1%.
    n_reference : int or None
        The number of samples in the genotypes that gave ``corr``; a dict for several panels.
    variants : Variants or None
        In the order of ``z``, where the file has positions or alleles. Such z-scores are seldom
        independent.
    info : array of shape (p,), or None
        From the file's column of imputation quality.
    """

    z: Floats
    corr: Any
    feature_names: list[str] | None
    note_records: tuple[Record, ...] = declare_records("notes")
    n_samples: Any = None
    n_reference: Any = None
    variants: Variants | None = None
    info: Floats | None = None

    @property
    def notes(self) -> tuple[str, ...]:
        return render_records(self.note_records)


def read_summary(
    zscores: Location,
    correlations: Location | Sequence[Location] | None = None,
    *,
    column: str | None = None,
    format: Format | None = None,
) -> Summary:
    """Read z-scores and, if they are given, the correlations of their features.

    Parameters
    ----------
    zscores : path
        A list of numbers, a table with a row for each feature, or a GWAS-VCF file.
    correlations : path or list of paths, optional
        A square matrix. Where both files name the features, they are matched by name. Or
        genotypes (PLINK or VCF), whose variants and alleles are matched to those of the z-scores.
        A list gives the genotypes of several panels, for a study of mixed ancestry.
    column : str, optional
        The column of z-scores. By default the only column of numbers, the one with a name such
        as "z" or "T_STAT", or "beta" divided by "se". It is checked against the other columns.
    format : Format, optional

    Returns
    -------
    Summary

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as directory:
    ...     path = pathlib.Path(directory, "gwas.txt")
    ...     _ = path.write_text("SNP BETA SE\\nrs1 0.5 0.1\\nrs2 -0.1 0.2")
    ...     summary = read_summary(path)
    >>> summary.feature_names, summary.z
    (['rs1', 'rs2'], array([ 5. , -0.5]))
    """
    options = format or Format()
    listed = _read_rows(open_text_columns(zscores, column, options))
    scored = np.flatnonzero(listed.frame["z"].is_not_null())
    if correlations is None:
        listed.check_distinct(scored)
        return listed.build_summary(scored)
    paths = [correlations] if isinstance(correlations, str | os.PathLike) else list(correlations)
    if len(paths) == 1 and not is_genotype_file(paths[0]):
        return _attach_matrix(listed, scored, paths[0], options)
    return _attach_panels(listed, scored, [read_panel(path, format=options) for path in paths])


@dataclass(frozen=True, eq=False)
class _Rows:
    """Every feature that a file lists, with a null z-score where it has none."""

    frame: pl.DataFrame
    note: FileNote
    has_ids: bool
    lists_variants: bool

    def build_summary(self, rows: Indices, *notes: Record) -> Summary:
        frame, names, variants = self.frame[rows], None, None
        if self.lists_variants:
            variants = VariantTable([frame]).read_variants(np.arange(len(rows)))
            names = variants.names()
        elif self.has_ids:
            names = frame["id"].to_list()
        sizes, info = frame["n_samples"].cast(pl.Float64), frame["info"].cast(pl.Float64)
        n_samples: Any = None
        if sizes.count():
            n_samples = sizes.fill_null(sizes.median()).to_numpy(writable=True)
            if n_samples.max() <= MAX_SAMPLE_SIZE_RATIO * n_samples.min():
                n_samples = round(float(np.median(n_samples)))
        return Summary(
            frame["z"].to_numpy(writable=True),
            None,
            names,
            (self.note, *notes),
            n_samples,
            variants=variants,
            info=info.fill_null(1).to_numpy(writable=True) if info.count() else None,
        )

    def check_distinct(self, rows: Indices) -> None:
        """Without correlations, a variant that is listed twice would be counted twice."""
        keys = self.frame[rows].select("id", "chromosome", "position", "counted", "other")
        repeated = keys.filter(
            keys.is_duplicated() & ((keys["id"] != ".") | (keys["position"] > 0))
        )
        if self.lists_variants and len(repeated):
            distinct = repeated.unique(maintain_order=True)
            names = VariantTable([distinct]).read_variants(np.arange(len(distinct))).names()
            raise InputError(
                f"{self.note.source} lists {list_names(names)} more than once. Keep one row for "
                "each variant."
            )


def _read_rows(columns: TextColumns) -> _Rows:
    table, names = columns.table, columns.numeric_columns
    has_score = any(has_role(name, f"{SCORE}|{EFFECT}|{ODDS_RATIO}") for name in names)
    if table is not None and table.n_rows == 1 and len(names) > 1 and not has_score:
        # The z-scores stand in one row.
        indices = np.flatnonzero(np.isin(table.names, names))
        table.check_numbers(indices)
        z = pl.Series(np.asarray(table.values[:1], float)[0, indices], nan_to_null=True)
        if z.null_count() and not table.named:
            raise InputError(
                f"{table.source} lacks z-score number {z.is_null().arg_true()[0] + 1}."
            )
        frame = pl.DataFrame({"id": names, "z": z}).with_columns(
            n_samples=None,
            info=None,
            chromosome=pl.lit("."),
            position=0,
            counted=pl.lit("."),
            other=pl.lit("."),
            counts_reference=pl.lit(None, pl.Boolean),
        )
        return _Rows(
            frame, FileNote(table.source, (ScoreCountNote(z.count()),)), table.named, False
        )
    parser = AssociationParser(columns)
    frame = pl.concat(parser.parse_chunks())
    has_ids = parser.id_column is not None
    if frame["z"].null_count() and not (has_ids or parser.lists_variants):
        row = frame["z"].is_null().arg_true()[0]
        raise InputError(
            f"{columns.source}, {table.locate_row(row) if table else f'row {row + 1:,}'} has no "
            "z-score. Remove the row, and its feature from any correlations."
        )
    return _Rows(frame, parser.build_note(), has_ids, parser.lists_variants)


def _attach_panels(listed: _Rows, scored: Indices, panels: list[Panel]) -> Summary:
    """The variants that are in all panels and vary in one, with LD in the study's alleles."""
    associations = Associations(listed.note.source, VariantTable([listed.frame[scored]]))
    matches = [harmonise_alleles(associations, panel) for panel in panels]
    is_matched = np.all([match.signs != 0 for match in matches], axis=0)
    rows = np.flatnonzero(is_matched)
    check_memory(
        sum(8 * len(rows) * (len(rows) + panel.genotypes.n_samples) for panel in panels),
        f"The LD of {format_count(len(rows), 'variant')}",
        "Take one locus, or run a scan, which computes LD for one locus at a time.",
    )
    genotypes = [
        panel.genotypes.read_standardised(match.columns[rows], match.signs[rows], float)
        for panel, match in zip(panels, matches, strict=True)
    ]
    varies = np.any([deviations > 0 for _, deviations in genotypes], axis=0)
    if not varies.any():
        raise InputError(
            f"No variant of {associations.source} is in every panel and varies in one."
        )
    constant = []
    if not varies.all():
        is_matched[rows[varies]] = False
        z = listed.frame["z"].to_numpy()[scored]
        constant = [build_match_note(associations, MatchStatus.CONSTANT, is_matched, z)]
    notes = [
        PanelNote(
            panel.source,
            int(varies.sum()),
            panel.genotypes.n_samples,
            (*match.notes, *constant, *panel.note_records),
        )
        for panel, match in zip(panels, matches, strict=True)
    ]
    summary = listed.build_summary(scored[rows[varies]], *notes)
    if len(panels) == 1:
        factor = genotypes[0][0][varies]
        return replace(summary, corr=factor @ factor.T, n_reference=panels[0].genotypes.n_samples)
    factors = ((factor * deviations[:, None])[varies] for factor, deviations in genotypes)
    return replace(
        summary,
        corr={panel.source: f @ f.T for panel, f in zip(panels, factors, strict=True)},
        n_reference={panel.source: panel.genotypes.n_samples for panel in panels},
    )


def _attach_matrix(listed: _Rows, scored: Indices, path: Location, options: Format) -> Summary:
    table, everything = (
        open_table(path, options),
        listed.build_summary(np.arange(len(listed.frame))),
    )
    # The matrix is converted, and then copied in the order of the z-scores.
    check_memory(
        17 * table.n_rows**2,
        f"{table.source} as a matrix of correlations",
        "Take one locus at a time.",
    )
    corr, names = read_square(table, "correlations", everything.feature_names or ())
    order = _match_names(table.source, names, everything, scored)
    is_matched_by_name = order is not None
    if order is None:
        if len(corr) not in (len(scored), len(listed.frame)):
            raise InputError(
                f"{table.source} has correlations of {format_count(len(corr), 'feature')}, but "
                f"there are {format_count(len(scored), 'z-score')}, and the files do not both name "
                "the features."
            )
        order = scored if len(corr) == len(listed.frame) else np.arange(len(corr))
    # PLINK writes nan for a constant variant, and some versions write 1 on its diagonal.
    counts = np.isfinite(corr)[np.ix_(order, order)].sum(axis=0)
    is_kept = counts > min(1, len(order) - 1)
    if not is_kept.any():
        raise InputError(f"{table.source} has no correlation between the features of the z-scores.")
    note = MatrixNote(len(corr), is_matched_by_name, int(np.sum(~is_kept)))
    order = order[is_kept]
    summary = listed.build_summary(scored[is_kept], FileNote(table.source, (note, *table.notes)))
    if summary.feature_names is None and names is not None:
        summary = replace(summary, feature_names=[names[j] for j in order])
    return replace(summary, corr=corr[np.ix_(order, order)])


def _match_names(
    source: str, names: list[str] | None, listed: Summary, scored: Indices
) -> Indices | None:
    """The matrix's row for each feature with a z-score, or None where only the order can tell."""
    expected = listed.feature_names
    ids = listed.variants and listed.variants.ids.tolist()
    if ids and set(ids) == {"."} and not set(names or ()) & set(expected or ()):
        return None  # Names that were built from positions and alleles are not the file's own.
    if names is None or expected is None or names in (expected, ids):
        return None
    expected = [expected[j] for j in scored]
    normalise = str if set(expected) <= set(names) else convert_to_r_name
    is_resolved = not ids or set(expected) <= set(names)
    for each in (names, expected if is_resolved else [ids[j] for j in scored if ids]):
        labels = pl.Series(list(map(normalise, each)))
        if len(repeated := labels.filter(labels.is_duplicated() & (labels != "."))):
            raise InputError(
                f"{source} cannot be matched to the z-scores, because the feature names "
                f"{list_names(repeated.unique(maintain_order=True).to_list())} repeat."
            )
    index = {normalise(name): j for j, name in enumerate(names)}
    if absent := [name for name in expected if normalise(name) not in index]:
        raise InputError(
            f"{source} has no correlations for {list_names(absent)}; it names "
            f"{list_names(names, 3)}."
        )
    return np.array([index[normalise(name)] for name in expected])
