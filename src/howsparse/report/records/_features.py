"""The text of the record on columns that are no features."""

from howsparse._wording import abridge_items
from howsparse.data import ExcludedColumns
from howsparse.report.records._render import render_advice, render_record

_FINDINGS = {
    "id": "IDs are no features",
    "row number": "Row numbers are no features",
    "text": "Text whose values hardly repeat is no feature",
    "date": "Dates are no features",
    "constant": "Constant text is no feature",
    "empty": "Empty columns are no features",
}
_ADVICE = {
    "id": "Rename a column that is a measurement.",
    "row number": "Name a trend 'trend' to keep it.",
    "date": "Pass one as time, or as a covariate for a trend.",
}


@render_record.register
def _render_excluded_columns(note: ExcludedColumns) -> str:
    return f"{_FINDINGS[note.role]}: left out {abridge_items(note.names, 5, repr)}."


@render_advice.register
def _render_exclusion_advice(note: ExcludedColumns) -> str:
    return _ADVICE.get(note.role, "")
