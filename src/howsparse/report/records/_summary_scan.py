"""The text of the notes on a scan from summary statistics."""

from howsparse._wording import abridge_items
from howsparse.analyses.summary_scan import (
    ConditionedOnLeadsNote,
    GenomeBuildNote,
    MissingLeadNote,
    NoSignificantVariantNote,
)
from howsparse.report.records._render import render_record


@render_record.register
def _render_conditioned_on_leads(note: ConditionedOnLeadsNote) -> str:
    return f"Tested given {abridge_items(note.leads, 5, repr)}, outside it."


@render_record.register
def _render_missing_lead(note: MissingLeadNote) -> str:
    return (
        f"Its most significant variant, {note.variant!r} (|z| = {note.z:.1f}), has no LD in the "
        "panel and was left out. If it is a cause, the count may be too high or too low."
    )


@render_record.register
def _render_genome_build(note: GenomeBuildNote) -> str:
    return "the study's positions differ from these, which the scan uses"


@render_record.register
def _render_no_significant_variant(note: NoSignificantVariantNote) -> str:
    return f"No variant in the panel has p < {note.pvalue_threshold:g}, so the scan is by window."
