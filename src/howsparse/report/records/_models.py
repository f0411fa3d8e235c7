"""The text of the records on the mean models."""

from howsparse._types import Label
from howsparse.models import (
    BoostedTerm,
    ExactFit,
    FullRankFit,
    InteractionTerm,
    LinkTerm,
    PerfectPrediction,
    SplineTerm,
)
from howsparse.report.records._render import render_record


def _format_feature(label: Label | None) -> str:
    if label is None:
        return "a covariate"
    return f"column {label}" if isinstance(label, int) else repr(label)


@render_record.register
def _render_spline_term(term: SplineTerm) -> str:
    return f"a curve in {_format_feature(term.feature)}"


@render_record.register
def _render_interaction_term(term: InteractionTerm) -> str:
    return f"a product of {' and '.join(map(_format_feature, term.features))}"


@render_record.register
def _render_link_term(term: LinkTerm) -> str:
    return f"a {term.model_name} link" if term.model_name else "a link"


@render_record.register
def _render_boosted_term(term: BoostedTerm) -> str:
    return "gradient-boosted trees"


@render_record.register
def _render_exact_fit(note: ExactFit) -> str:
    if note.nonlinear_terms:
        terms = ", ".join(map(render_record, note.nonlinear_terms))
        return f"With {terms}, the fit is exact up to rounding error."
    return f"The fit with {note.feature_count} features is exact, up to rounding error."


@render_record.register
def _render_full_rank_fit(note: FullRankFit) -> str:
    return (
        f"X has rank {note.rank}: that many features fit all that X can fit, so p = 1 from "
        "there on."
    )


@render_record.register
def _render_perfect_prediction(note: PerfectPrediction) -> str:
    return f"A {note.model_name} model with {note.feature_count} features fits y perfectly."
