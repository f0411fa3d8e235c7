"""The text of the records on the input data."""

from howsparse._wording import abridge_items, format_count
from howsparse.data import (
    AddedReferenceLevels,
    BinaryCoding,
    DroppedRows,
    DuplicateRows,
    GroupCodeCovariate,
    ImputedCovariates,
    ImputedFeatures,
    IncompleteRows,
    InfluentialRows,
    MissingCodeRows,
    MissingValueRows,
    TrendCovariate,
    ZeroWeightRows,
)
from howsparse.report.records._render import render_advice, render_record


def _describe_dropped_rows(note: DroppedRows, reason: str) -> str:
    verb = "was" if note.row_count == 1 else "were"
    return f"{format_count(note.row_count, 'row')} {verb} left out: {reason}."


def _describe_imputation(value_count: int, argument: str) -> str:
    values = format_count(value_count, "missing value")
    return f"{values} of {argument} {'was' if value_count == 1 else 'were'} imputed by the mean"


@render_record.register
def _render_missing_value_rows(note: MissingValueRows) -> str:
    return _describe_dropped_rows(note, f"{note.argument} is missing")


@render_record.register
def _render_missing_code_rows(note: MissingCodeRows) -> str:
    return _describe_dropped_rows(note, f"{note.response} is {note.code}, PLINK's code for missing")


@render_record.register
def _render_zero_weight_rows(note: ZeroWeightRows) -> str:
    return _describe_dropped_rows(note, "the weight is 0")


@render_record.register
def _render_incomplete_rows(note: IncompleteRows) -> str:
    return _describe_dropped_rows(note, "a value is missing or infinite")


@render_record.register
def _render_duplicate_rows(note: DuplicateRows) -> str:
    pairs = [f"{row} repeats {original}" for row, original in note.examples]
    listed = ", ".join(pairs + ["..."] * (note.row_count > len(pairs)))
    return _describe_dropped_rows(note, f"X and {note.response} repeat an earlier row ({listed})")


@render_record.register
def _render_influential_rows(note: InfluentialRows) -> str:
    return _describe_dropped_rows(note, "Cook's distance is among the largest")


@render_record.register
def _render_binary_coding(note: BinaryCoding) -> str:
    return f"{note.response} is 1 for {note.event_level!r} and 0 for {note.reference_level!r}."


@render_record.register
def _render_imputed_features(note: ImputedFeatures) -> str:
    return _describe_imputation(note.value_count, "X") + "."


@render_record.register
def _render_imputed_covariates(note: ImputedCovariates) -> str:
    return f"{_describe_imputation(note.value_count, 'the covariates')}, which can raise the bound."


@render_record.register
def _render_added_reference_levels(note: AddedReferenceLevels) -> str:
    return (
        "Mutually exclusive indicators omit a reference level, which was added as a feature: "
        f"{abridge_items(note.labels, 5, repr)}."
    )


@render_record.register
def _render_group_code_covariate(note: GroupCodeCovariate) -> str:
    return f"{note.title} numbers the groups, so it enters as categories."


@render_record.register
def _render_trend_covariate(note: TrendCovariate) -> str:
    return f"{note.title} enters as a trend in time."


@render_advice.register
def _advise_trend_covariate(note: TrendCovariate) -> str:
    return "For an effect of each date, give it a categorical type."
