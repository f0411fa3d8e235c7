"""The text of the records on planning results."""

from howsparse.planning import (
    ContinuousApproximation,
    GroupedNoise,
    InfeasibleReplicates,
    ReplicatedRows,
    SerialNoise,
    SimulatedModel,
    UnprovedLowerRate,
    UnprovedUpperRate,
)
from howsparse.report.records._render import render_record


@render_record.register
def _render_serial_noise(note: SerialNoise) -> str:
    return (
        f"The noise has an autocorrelation of {note.autocorrelation:g}. "
        f"The test {'was' if note.is_declared else 'was not'} told the order in time."
    )


@render_record.register
def _render_grouped_noise(note: GroupedNoise) -> str:
    return (
        f"The noise has {100 * note.group_correlation:g}% of its variance in common within groups. "
        f"The test {'was' if note.is_declared else 'was not'} told the groups."
    )


@render_record.register
def _render_replicated_rows(note: ReplicatedRows) -> str:
    return (
        f"X has {note.row_count:,} rows, so larger studies repeat them with fresh noise. New rows "
        "would tell the features apart better, and tend to give more power."
    )


@render_record.register
def _render_infeasible_replicates(note: InfeasibleReplicates) -> str:
    return (
        f"The test was infeasible in {note.failure_count:,} of {note.replicate_count:,} "
        f"replicates, which count as not rejected. The last reason: {note.message}"
    )


@render_record.register
def _render_continuous_approximation(note: ContinuousApproximation) -> str:
    return (
        "y holds integers, but the simulated responses are continuous. The sizes are "
        "approximate, and on the scale of y itself, not of log odds or log rates."
    )


@render_record.register
def _render_unproved_lower_rate(note: UnprovedLowerRate) -> str:
    return "The lower rate is proved only for at least twice as many features as rows."


@render_record.register
def _render_unproved_upper_rate(note: UnprovedUpperRate) -> str:
    return f"The upper rate is proved only under condition {note.condition}."


@render_record.register
def _render_simulated_model(note: SimulatedModel) -> str:
    details = "" if note.censoring is None else f", {note.censoring:.0%} censored"
    if note.class_proportions:
        listed = ", ".join(f"{proportion:.0%}" for proportion in note.class_proportions)
        details = f", with class proportions {listed} at the mean of X"
    return (
        f"y was simulated with model={note.name!r}{details}. Effects and the noise level are on "
        "the scale of the linear predictor."
    )
