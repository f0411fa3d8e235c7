"""The text of the records on how files were read."""

from howsparse._records import render_records
from howsparse._wording import abridge_items, format_count
from howsparse.files import FileNote, ReadingDetail
from howsparse.report.records._render import render_record

_DETAILS = {
    "rows": "{count:row}",
    "features": "{count:feature}",
    "separator": "{value}-separated",
    "encoding": "text decoded as {value} (if names look wrong, pass encoding=)",
    "decimal comma": "decimal commas",
    "no header": "no header, so columns are numbered from 0",
    "plink names": "no header, so the columns are {names}",
    "title": "skipped {count:line} above the table",
    "caption": "skipped {value}, which holds no number",
    "codes": "skipped {value}, which holds codes",
    "footnote": "skipped {value}, a note below the table",
    "summary": "skipped {value}, a summary of the rows above",
    "totals": "skipped {value}, the totals of the rows above",
    "transposed": "transposed",
    "annotations": "skipped {count:column} without a sample: {names}",
    "layer": "layer {names}",
    "nonresponse": "in numeric columns, codes of non-response are missing: {names}",
    "haploid": "{count:variant} on X, Y or MT, where one copy counts as 2",
    "multiallelic": "{count:variant} whose alternative alleles count as one",
    "negative position": "left out {count:variant} with a negative position, as PLINK does",
    "pedigree": "PLINK's {names} are no features",
    "category": "categories in {names}, each column one feature",
    "possible id": "{names} is a feature (if it names the rows, pass ids={names})",
    "role": "{value} in {names}",
    "levels": "{names} has {count:level}",
    "plink code": "{value} is PLINK's code for missing in {count:row} of {names}",
    "joined": "joined by {value}",
    "unmatched": "{count:row} without a match",
    "positional": "paired with the features by position, not by ID",
    "absent": "no row for {count:sample}, left out",
    "incomplete": "left out {count:row} that another file of features lacks",
    "groups": "{count:group}",
    "unknown features": "no feature is called {names}",
    "id": "row names in {names}",
    "row number": "row numbers in {names}",
    "date": "left out the dates in {names} (see time=; covariates= adjusts for a trend)",
    "text": "left out the text in {names}",
    "constant": "left out the constant text in {names}",
    "empty": "left out the empty {names}",
}
_ROLES = {"target": "response", "sample_weight": "weights"}


class _Count(int):
    """Takes its noun as the format specification: "{count:row}" gives "2 rows"."""

    def __format__(self, noun: str) -> str:
        return format_count(self, noun)


@render_record.register
def _render_file_note(note: FileNote) -> str:
    return f"{note.source}: {'; '.join(render_records(note.details))}."


@render_record.register
def _render_detail(detail: ReadingDetail) -> str:
    names = abridge_items(detail.names, 5, lambda x: repr(x[:40]) if x else "an unnamed column")
    value = _ROLES.get(detail.value, detail.value) if detail.kind == "role" else detail.value
    return _DETAILS[detail.kind].format(count=_Count(detail.count), names=names, value=value)
