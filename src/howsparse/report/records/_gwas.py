"""The text of the notes on files of summary statistics and on allele harmonisation."""

from howsparse._records import render_records
from howsparse._wording import abridge_items, format_count
from howsparse.genetics import (
    InfoNote,
    MatchNote,
    MatchStatus,
    MatrixNote,
    NonAdditiveModelNote,
    PanelNote,
    SampleSizeNote,
    ScoreCountNote,
    ScoreSource,
    UnscoredRowsNote,
)
from howsparse.report.records._render import render_record

_STATUS_TEXTS = {
    MatchStatus.SWAPPED: "with the alleles swapped",
    MatchStatus.OTHER_STRAND: "on the other strand",
    MatchStatus.AMBIGUOUS_KEPT: "strand-ambiguous (A/T or C/G) and kept, as the strands agree",
    MatchStatus.ABSENT: "not in the panel",
    MatchStatus.OTHER_ALLELES: "with other alleles in the panel",
    MatchStatus.AMBIGUOUS: "strand-ambiguous (A/T or C/G)",
    MatchStatus.REPEATED: "for which another row matches better, or has as large a sample",
    MatchStatus.CONFLICTING: "listed more than once with different z-scores",
    MatchStatus.CONSTANT: "without variation in the panel",
}


@render_record.register
def _render_score_source(source: ScoreSource) -> str:
    effect = f"{'the logarithm of ' * source.is_odds_ratio}{source.effect!r}"
    if source.standard_error is not None:
        text = f"{effect} over {source.standard_error!r}"
    else:
        column = source.pvalue if source.score is None else source.score
        text = f"{column!r}{f', with the sign of {effect}' * (source.effect is not None)}"
    is_refined = source.pvalue is not None and (source.score or source.standard_error) is not None
    return text + f", or {source.pvalue!r} where that is more precise" * is_refined


@render_record.register
def _render_score_count(note: ScoreCountNote) -> str:
    source = "" if note.source is None else f" from {note.source}"
    rejected = "" if note.rejected is None else f", not from {note.rejected}, which disagrees"
    return f"{format_count(note.count, 'z-score')}{source}{rejected}"


@render_record.register
def _render_unscored_rows(note: UnscoredRowsNote) -> str:
    return f"left out {format_count(note.count, 'row')} with no feature's score"


@render_record.register
def _render_non_additive_model(note: NonAdditiveModelNote) -> str:
    return f"the rows of the test {note.model!r}, which additive LD only approximates"


@render_record.register
def _render_sample_sizes(note: SampleSizeNote) -> str:
    spread = f", the median of {note.smallest:,} to {note.largest:,}"
    columns = " and ".join(map(repr, note.columns))
    text = f"{format_count(note.median, 'sample')} in {columns}"
    return text + spread * (note.smallest < note.largest)


@render_record.register
def _render_info(note: InfoNote) -> str:
    return f"imputation quality in {note.column!r}"


@render_record.register
def _render_matrix(note: MatrixNote) -> str:
    order = "matched by name" if note.is_matched_by_name else "in the order of the z-scores"
    dropped = f"; left out {format_count(note.dropped_count, 'feature')} without any"
    text = f"correlations of {format_count(note.size, 'feature')}; {order}"
    return text + dropped * bool(note.dropped_count)


@render_record.register
def _render_match(note: MatchNote) -> str:
    text = f"{format_count(note.count, 'variant')} {_STATUS_TEXTS[note.status]}"
    if not note.names:
        return text
    is_abridged = note.count > len(note.names) and note.status != MatchStatus.CONFLICTING
    names = abridge_items(note.names, len(note.names), repr)
    return f"left out {text}: {'the most significant are ' * is_abridged}{names}"


@render_record.register
def _render_panel(note: PanelNote) -> str:
    variants = format_count(note.n_variants, "variant")
    sizes = f"LD of {variants} in {format_count(note.n_samples, 'sample')}"
    return f"{note.source}: {'; '.join([sizes, *render_records(note.details)])}."
