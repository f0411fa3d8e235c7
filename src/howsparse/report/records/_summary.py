"""The text of the notes on summary statistics."""

from howsparse._wording import abridge_items
from howsparse.methods.summary import (
    ExcessMismatchNote,
    OutlierNote,
    PanelWeightsNote,
    SignErrorNote,
    UndeclaredMismatchNote,
)
from howsparse.report.records._render import render_advice, render_record

_MAX_NAMES = 5


@render_record.register
def _render_undeclared_mismatch(note: UndeclaredMismatchNote) -> str:
    return (
        "corr and z do not seem to come from the same rows at full precision, so the test allows "
        "for a mismatch and looks for large effects only."
    )


@render_advice.register
def _advise_on_undeclared_mismatch(note: UndeclaredMismatchNote) -> str:
    return "If corr comes from a reference panel, give its size as n_reference."


@render_record.register
def _render_excess_mismatch(note: ExcessMismatchNote) -> str:
    return (
        f"corr and z differ by more than a panel of {note.n_reference:,} explains, so the test "
        f"allows for errors in r of about {note.correlation_error:.2f}."
    )


@render_advice.register
def _advise_on_excess_mismatch(note: ExcessMismatchNote) -> str:
    return "The ancestries, the covariates or the variants' sample sizes may differ."


@render_record.register
def _render_outliers(note: OutlierNote) -> str:
    return (
        f"The z-score of {abridge_items(note.features, _MAX_NAMES, repr)} contradicts those of "
        "correlated features, so the test also tried its expected value, and did not count the "
        "difference as an effect."
    )


@render_advice.register
def _advise_on_outliers(note: OutlierNote) -> str:
    return "Check its sample size, alleles and imputation."


@render_record.register
def _render_sign_errors(note: SignErrorNote) -> str:
    scope = "for every feature" if note.affects_all else "there"
    return (
        f"The sign of z seems flipped for {abridge_items(note.features, _MAX_NAMES, repr)}, as "
        f"correlated features imply the opposite, so the test allowed either sign {scope}."
    )


@render_advice.register
def _advise_on_sign_errors(note: SignErrorNote) -> str:
    return "Check that corr and z count the same allele. If they do, the bound may be too low."


@render_record.register
def _render_panel_weights(note: PanelWeightsNote) -> str:
    weights = ", ".join(f"{weight:.2f} for {label!r}" for label, weight in note.weights)
    return f"The fitted weights of the reference panels are {weights}."
