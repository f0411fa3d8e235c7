"""The text of the records on classes, censored times and offsets."""

from howsparse._wording import abridge_items, format_count
from howsparse.data import CensoredResponse, ClassResponse, OffsetScale, PossibleClassCodes
from howsparse.models import NonProportionalHazards, NonProportionalOdds
from howsparse.report.records._render import render_advice, render_record

_MAX_LISTED_LEVELS = 8
_OFFSET_SCALES = {
    "linear": "The offset was subtracted from y.",
    "logistic": "The offset is a term of the log odds of a logistic model.",
    "poisson": "The offset is a term of the log of the mean count.",
    "ordinal": "The offset is a term of the cumulative log odds.",
    "cox": "The offset is a term of the log hazard.",
}


@render_record.register
def _render_classes(note: ClassResponse) -> str:
    levels = abridge_items(note.levels, _MAX_LISTED_LEVELS, repr)
    if note.is_ordered:
        return (
            f"{note.response} is ordinal, with {len(note.levels):,} levels in the order {levels}."
        )
    return f"{note.response} has {len(note.levels):,} unordered classes: {levels}."


@render_record.register
def _render_censoring(note: CensoredResponse) -> str:
    return (
        f"{note.response} is a right-censored time, with {format_count(note.event_count, 'event')} "
        f"and {format_count(note.censored_count, 'censored row')}."
    )


@render_record.register
def _render_offset(note: OffsetScale) -> str:
    return _OFFSET_SCALES[note.model]


@render_record.register
def _render_class_codes(note: PossibleClassCodes) -> str:
    return f"{note.response} has {note.value_count} integer values, which were treated as numbers."


@render_advice.register
def _advise_class_codes(note: PossibleClassCodes) -> str:
    return 'If they are class codes, pass model="multinomial", or model="ordinal" if ordered.'


@render_record.register
def _render_non_proportional_odds(term: NonProportionalOdds) -> str:
    return "non-proportional odds"


@render_record.register
def _render_non_proportional_hazards(term: NonProportionalHazards) -> str:
    return "non-proportional hazards"
