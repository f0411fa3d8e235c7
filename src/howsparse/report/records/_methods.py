"""The text of the records on the sequence of tests and the default test."""

from howsparse.methods.sequence import EarlyAcceptance, RankLimit
from howsparse.methods.witness import ClustersTooLarge, SearchLimit
from howsparse.report.records._render import render_record


@render_record.register
def _render_rank_limit(note: RankLimit) -> str:
    return (
        f"X has rank at most {note.max_rank}: that many features fit all that X can fit, "
        "so no such count can be rejected and p = 1."
    )


@render_record.register
def _render_early_acceptance(note: EarlyAcceptance) -> str:
    return f"{note.count} features already give p = 1, and so do more."


@render_record.register
def _render_search_limit(note: SearchLimit) -> str:
    return (
        f"The search reached its limit at {note.size} features: restarts kept finding much better "
        "fits. That count is therefore not rejected, and its p-value is given as 1."
    )


@render_record.register
def _render_clusters_too_large(note: ClustersTooLarge) -> str:
    return "The groups are too large for the statistic for many small effects."
