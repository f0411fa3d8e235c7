"""The text on a result's witness: its variance explained, nonlinear terms and credible sets."""

from collections.abc import Sequence

import numpy as np

from howsparse._wording import abridge_items, format_count
from howsparse.report._document import (
    format_label,
    format_labels,
    format_level,
    format_proportion,
    join_phrases,
)
from howsparse.results import COVERAGE, Result, Signal, SparsityBound

_CAUSALITY_CAVEAT = "It is one good model, not a list of causes."
_OMITTED_VARIABLE_CAVEAT = "An omitted variable can appear as several small effects."
_MAX_MEMBER_NAMES = 3


def get_signals(result: Result) -> Sequence[Signal]:
    """A bound's credible sets. A test has none, since its k0 is not estimated from the data."""
    return result.signals if isinstance(result, SparsityBound) else ()


def order_by_variance_explained(result: Result) -> list[int]:
    """The indices of the witness's features, by descending incremental R²."""
    if result.fit is None:
        return list(range(len(result.witness)))
    return [int(index) for index in np.argsort(-result.fit.shares, kind="stable")]


def describe_witness(result: Result, limit: int) -> list[str]:
    """The witness and its nonlinear terms, with the caveats on their interpretation."""
    if not result.witness:
        return []
    sentences = [_describe_variance_explained(result, limit)]
    if result.shapes:
        sentences.append(f"Its nonlinear terms: {join_phrases(result.shapes, limit)}.")
    caveats = [_CAUSALITY_CAVEAT] + [_OMITTED_VARIABLE_CAVEAT] * bool(result.data.n_samples)
    return [*sentences, " ".join(caveats)]


def _describe_variance_explained(result: Result, limit: int) -> str:
    subject = "The selected model (the witness)"
    if result.fit is None:
        return f"{subject} has {format_labels(result.witness, limit)}."
    increments, order = result.fit.shares.tolist(), order_by_variance_explained(result)
    listed = ", ".join(
        f"{format_labels([result.witness[index]], 1)} ({format_proportion(increments[index])})"
        for index in order[:limit]
    )
    if omitted := [increments[index] for index in order[limit:]]:
        listed += f" and {len(omitted):,} more ({format_proportion(sum(omitted))})"
    adjusted = " left by the covariates" if result.data.covariates else ""
    total = format_proportion(sum(increments))
    if result.data.family is not None:
        return f"{subject} has a pseudo-R² of {total}: {listed}."
    return f"{subject} explains {total} of the variance{adjusted}: {listed}."


def describe_signals(result: Result, limit: int) -> list[str]:
    """The credible sets, and how many counted features have none."""
    if not isinstance(result, SparsityBound) or result.fit is None or not result.lower:
        return []
    if not result.signals:
        return ["There is no credible set: uncorrelated features fit about as well."]
    sets = [_format_members(signal) for signal in result.signals[:limit]]
    if omitted_count := len(result.signals) - len(sets):
        sets.append(f"and {format_count(omitted_count, 'more set')}")
    text = f"{format_level(COVERAGE)} credible sets: {'; '.join(sets)}."
    if (unlocated_count := result.lower - len(result.signals)) > 0:
        text += f" There is none for {unlocated_count:,} of the {result.lower:,} features."
    return [text]


def _format_members(signal: Signal) -> str:
    if len(signal) > _MAX_MEMBER_NAMES:
        return f"{format_labels([signal.lead], 1)} or one of {len(signal) - 1:,} others"
    return " or ".join([format_labels([signal.lead], 1), *map(format_label, signal.features[1:])])


def format_proxies(labels: Sequence[object], limit: int) -> str:
    """Other features by name, with the number of those that are not shown."""
    return abridge_items(labels, limit, format_label) or "none"
