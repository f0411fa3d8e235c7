"""The text of the records on scans and conditional tests."""

from collections.abc import Sequence

from howsparse._types import Label
from howsparse._wording import abridge_items, format_count
from howsparse.analyses.among import NuisanceFeaturesNote, SpannedByNuisanceNote
from howsparse.analyses.scan import (
    ExplainedByNeighboursNote,
    MergedWindowsNote,
    TermInRegions,
    UnpairedResponsesNote,
)
from howsparse.data import SexCovariate
from howsparse.genetics import DefaultBackgroundNote
from howsparse.report.records._render import render_advice, render_record

_MAX_NAMES, _MAX_NEIGHBOURS = 8, 3


def _format_features(labels: Sequence[Label], limit: int) -> str:
    """Features by name, or as "columns" where their labels are indices."""
    is_unnamed = bool(labels) and all(isinstance(label, int) for label in labels[:limit])
    prefix = "column " if len(labels) == 1 else "columns "
    return prefix * is_unnamed + abridge_items(labels, limit)


@render_record.register
def _render_nuisance_features(note: NuisanceFeaturesNote) -> str:
    start = f"The model also holds {format_count(note.feature_count, 'other feature')}, not counted"
    if note.selected is None:
        return f"{start}, as covariates."
    named = f"{_format_features(note.selected, _MAX_NAMES)} as covariates, and the rest "
    return f"{start}: {named if note.selected else ''}as a polygenic random effect."


@render_record.register
def _render_spanned_by_nuisance(note: SpannedByNuisanceNote) -> str:
    return "The other features fit all that these could fit, so p = 1."


@render_record.register
def _render_merged_windows(note: MergedWindowsNote) -> str:
    return f"Merged from {note.window_count:,} windows that the LD of a signal spans."


@render_record.register
def _render_explained_by_neighbours(note: ExplainedByNeighboursNote) -> str:
    neighbours = _format_features(note.neighbours, _MAX_NEIGHBOURS)
    return (
        f"Associated with y, but features outside it ({neighbours}) explain much of that. The "
        "cause may lie on either side of its boundary."
    )


@render_record.register
def _render_unpaired_responses(note: UnpairedResponsesNote) -> str:
    count = format_count(len(note.labels), "response")
    return f"No region is named after {count}: {abridge_items(note.labels, _MAX_NAMES)}."


@render_record.register
def _render_term_in_regions(note: TermInRegions) -> str:
    return f"{note.term or 'nonlinear terms'} in {format_count(note.region_count, 'region')}"


@render_record.register
def _render_default_background(note: DefaultBackgroundNote) -> str:
    return (
        f"Distant variants have {note.inflation:.1f} times the squared correlation of unrelated "
        "samples, so only effects that stand out from a polygenic background are counted."
    )


@render_advice.register
def _advise_on_default_background(note: DefaultBackgroundNote) -> str:
    return "To count those of the background too, pass a kinship or background=False."


@render_record.register
def _render_sex_covariate(note: SexCovariate) -> str:
    return (
        "The sex in the genotype file is a covariate, since some variants are on sex chromosomes."
    )
