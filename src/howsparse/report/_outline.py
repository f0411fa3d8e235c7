"""The sections of a test's or a bound's short and long forms."""

import math
from collections.abc import Sequence
from itertools import pairwise

from howsparse._wording import format_count
from howsparse.report import _wording as wording
from howsparse.report._document import (
    Block,
    Bullets,
    Section,
    Table,
    build_table,
    format_label,
    format_level,
    format_proportion,
    format_pvalue,
)
from howsparse.report._witness_wording import (
    describe_signals,
    describe_witness,
    format_proxies,
    get_signals,
    order_by_variance_explained,
)
from howsparse.results import COVERAGE, Result, Signal

BRIEF_NAMES = 6
FULL_NAMES = 100
MAX_PROXY_NAMES = 5
FIRST_PVALUES, LAST_PVALUES = 3, 17
_SEE_SENSITIVITY = "See sparsity_sensitivity or --sensitivity."
SEE_MORE = "For more, see summary() or --details."
_COEFFICIENT_SCALES: dict[str | None, str] = {
    "logistic": "log odds ratios",
    "ordinal": "log odds ratios",
    "poisson": "log rate ratios",
    "cox": "log hazard ratios",
}


def build_brief_outline(result: Result) -> list[Section]:
    """The conclusion, and what is particular to these data, in a few lines."""
    found = [*describe_witness(result, BRIEF_NAMES), *describe_signals(result, BRIEF_NAMES)]
    closing: list[Block] = [
        *wording.summarise_data(result),
        *wording.describe_dependence(result),
        *wording.format_notes(result.notes),
    ]
    method = wording.describe_method(result)
    # The default test assumes only what the caller declared, or the least that any test could.
    if result.method.name == "witness" and not wording.is_from_summaries(result):
        closing.append(f"{method} {SEE_MORE}")
    else:
        closing.append(Bullets(f"{method} It assumes:", result.method.assumptions))
    return [
        _build_lead_section(result),
        Section("", found),
        Section("", closing),
    ]


def build_full_outline(result: Result) -> list[Section]:
    """The same, with the assumptions and the tables."""
    evidence = [
        *_build_pvalue_blocks(result),
        *_build_part_blocks(result),
        *wording.describe_driving_parts(result),
    ]
    return [
        _build_lead_section(result),
        Section("Selected model", _build_witness_blocks(result)),
        Section("Credible sets", _build_signal_blocks(result)),
        Section("Evidence", evidence),
        Section(
            "Assumptions", [*wording.build_method_blocks(result), wording.describe_settings(result)]
        ),
        Section("Data", wording.describe_data(result, FULL_NAMES)),
    ]


def _build_lead_section(result: Result) -> Section:
    decisive = wording.describe_decisive_dependence(result)
    warnings = [f"{text} {_SEE_SENSITIVITY}" for text in decisive]
    return Section("", [*wording.describe_conclusion(result), *warnings])


def _build_pvalue_blocks(result: Result) -> list[Block]:
    level, total = wording.get_level(result), len(result.pvalues)

    def format_row(k: int) -> tuple[str, ...]:
        pvalue = result.pvalues[k]
        return f"{k:,}", format_pvalue(pvalue, level), "yes" if pvalue <= level else "no"

    if total <= FIRST_PVALUES + 1 + LAST_PVALUES:
        rows = list(map(format_row, range(total)))
    else:
        last = range(total - LAST_PVALUES, total)
        rows = [
            *map(format_row, range(FIRST_PVALUES)),
            ("...", "...", "..."),
            *map(format_row, last),
        ]
    blocks: list[Block] = [Table(("At most", "p-value", "Rejected"), rows, numeric=(0, 1))]
    if result.method.name == "witness" and any(a == b for a, b in pairwise(result.pvalues)):
        blocks.append(
            "Equal p-values are upper bounds: rejecting a count also rejects all smaller counts, "
            "so these were not all tested separately."
        )
    return blocks


def _build_part_blocks(result: Result) -> list[Block]:
    if not result.parts:
        return []
    rows = [
        (
            part.name,
            "" if math.isnan(part.statistic) else f"{part.statistic:.4g}",
            format_pvalue(part.pvalue, wording.get_level(result)),
            wording.ALTERNATIVES.get(part.name, ""),
        )
        for part in result.parts
    ]
    return [
        f'The statistics in the test of "at most {wording.get_decisive_count(result):,}", '
        "each with its own p-value, not adjusted for the others:",
        Table(("Statistic", "Value", "p-value", "Alternative"), rows, numeric=(1, 2)),
    ]


def _build_witness_blocks(result: Result) -> list[Block]:
    fit = result.fit
    if fit is None or not result.witness:
        return [*describe_witness(result, FULL_NAMES)]
    rows = [
        (
            format_label(result.witness[index]),
            format_proportion(fit.shares[index]),
            "" if math.isnan(fit.coef[index]) else f"{fit.coef[index]:.4g}",
            format_proxies(fit.stand_ins[index], MAX_PROXY_NAMES),
        )
        for index in order_by_variance_explained(result)[:FULL_NAMES]
    ]
    scale = _COEFFICIENT_SCALES.get(result.data.family, "from a linear fit")
    explanation = f"Coefficients are {scale}. Selection biases them away from 0."
    if result.shapes and result.data.family is None:
        explanation += (
            " The R² values include the nonlinear terms; without them the fit explains "
            f"{format_proportion(fit.variance_explained)}."
        )
    if result.data.family == "multinomial":
        explanation = "A feature has no single coefficient, since it has one for each class."
    elif any(map(math.isnan, fit.coef)):
        explanation += " A feature of several columns has no single coefficient."
    return [
        *describe_witness(result, BRIEF_NAMES),
        build_table(("Feature", "Incremental R²", "Coefficient", "Proxies"), rows, (1, 2)),
        *_describe_omitted_rows(len(result.witness) - len(rows), "feature"),
        "Each R² is added to that of the stronger features. A proxy fits about as well instead.",
        explanation,
    ]


def _build_signal_blocks(result: Result) -> list[Block]:
    signals = get_signals(result)
    if not signals:
        return [*describe_signals(result, BRIEF_NAMES)]
    columns = {
        "Lead": [format_label(signal.lead) for signal in signals],
        "Position": [format_position(signal) for signal in signals],
        "|z|": [f"{signal.z:.1f}" for signal in signals],
        "PIP": [f"{signal.probabilities[0]:.0%}" for signal in signals],
        "Min |r|": [f"{min(signal.correlations):.2f}" for signal in signals],
        "Others in the set": [
            format_proxies(signal.features[1:], MAX_PROXY_NAMES) for signal in signals
        ],
    }
    rows = list(zip(*columns.values(), strict=True))[:FULL_NAMES]
    blocks: list[Block] = [
        f"Each set contains a feature that matters, with {format_level(COVERAGE)} coverage:",
        build_table(list(columns), rows, (1, 2, 3, 4)),
        *_describe_omitted_rows(len(signals) - len(rows), "set"),
        "PIP is the lead's posterior inclusion probability, and r a member's correlation with it.",
    ]
    if (unlocated_count := len(result.pvalues) - 1 - len(signals)) > 0:
        blocks.append(
            f"There is no credible set for {format_count(unlocated_count, 'further feature')}."
        )
    return blocks


def format_position(signal: Signal) -> str:
    if signal.positions is None or math.isnan(signal.positions[0]):
        return ""
    chromosome = "" if signal.chromosomes is None else f"{format_label(signal.chromosomes[0])}:"
    return f"{chromosome}{signal.positions[0]:,.12g}"


def _describe_omitted_rows(number: int, noun: str) -> Sequence[Block]:
    return [
        f"The table omits {format_count(number, noun)}; to_frame() and the JSON have all."
    ] * bool(number)
