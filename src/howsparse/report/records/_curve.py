"""The text of the records on the sparsity curve."""

from howsparse._wording import format_count
from howsparse.analyses.curve import BandWidened, CompleteCases
from howsparse.report.records._render import render_record


@render_record.register
def _render_band_widened(note: BandWidened) -> str:
    return (
        "The curve imputes missing values by the column means, and its band is widened for what "
        f"they may hide: column {note.column!r} has the most, in {note.missing_rate:.1%} of its "
        "entries. Leaving out the columns with the most missing values narrows it."
    )


@render_record.register
def _render_complete_cases(note: CompleteCases) -> str:
    rows = format_count(note.row_count, "row")
    return f"The curve uses only the {rows} without a missing value in X."
