"""The text of the record on a join of arguments."""

from howsparse.data import JoinedRows
from howsparse.report.records._render import render_record


@render_record.register
def _render_joined_rows(note: JoinedRows) -> str:
    unmatched = f" Left out: {note.unmatched_count:,} whose label does not occur in every argument."
    return "Rows were joined by label." + (unmatched if note.unmatched_count else "")
