"""What a sparsity curve says, in sentences and tables."""

import math

import numpy as np

from howsparse._wording import format_count
from howsparse.analyses.curve import SparsityCurve
from howsparse.report import _wording as wording
from howsparse.report._document import Block, Bullets, Section, Table, format_level, join_phrases
from howsparse.report._outline import FULL_NAMES, build_full_outline

TOLERANCES = (0.01, 0.02, 0.05, 0.1, 0.2)
PRINTED = (0.01, 0.1)
"""Fixed, since a tolerance chosen from the band would not have the stated coverage."""
BRIEF_COUNTS, FULL_COUNTS = 8, 30
BRIEF_SHAPES = 2


def describe_needed(curve: SparsityCurve, tolerance: float, fewest: int, most: int | None) -> str:
    """The interval for the count that leaves under ``tolerance`` to the others."""
    lead = f"With {format_level(curve.confidence_level)} confidence,"
    goal = f"leave under {format_level(tolerance)} of {describe_variance(curve)} to the others"
    if most == 0:
        return (
            f"{lead} a linear fit on all features explains under {format_level(tolerance)} of "
            f"{describe_variance(curve)}."
        )
    if most is None:
        unbounded = f"no count up to {curve.max_k:,} is shown to be enough"
        if fewest == 0:
            return (
                f"The data do not say how many features a linear fit needs to {goal}: {unbounded}."
            )
        return (
            f"{lead} a linear fit needs at least {format_count(fewest, 'feature')} to {goal}; "
            f"{unbounded}."
        )
    amount = format_count(most, "feature")
    if fewest < most:
        amount = f"between {fewest:,} and {amount}" if fewest else f"at most {amount}"
    return f"{lead} a linear fit needs {amount} to {goal}."


def describe_variance(curve: SparsityCurve) -> str:
    """The denominator of the curve."""
    if curve.data.covariates:
        return "the variance that the covariates leave in y"
    return "the variance of y" if curve.data.fit_intercept else "the sum of squares of y"


def build_brief_sections(curve: SparsityCurve) -> list[Section]:
    """The conclusion, a few counts across the page, and all that qualifies them."""
    lead, table = _build_table(curve, BRIEF_COUNTS)
    header, *rows = zip(table.header, *table.rows, strict=True)
    return [
        Section("", describe_conclusion(curve)),
        Section("", [lead, Table(header, rows, numeric=range(1, len(header)))]),
        Section("", [*wording.summarise_data(curve.bound), *_build_method_blocks(curve)]),
    ]


def build_full_sections(curve: SparsityCurve) -> list[Section]:
    """The same with more counts, and then the bound's own sections."""
    lead, *of_bound = (part for part in build_full_outline(curve.bound) if part.title != "Data")
    return [
        Section("", describe_conclusion(curve)),
        Section("The curve", _build_table(curve, FULL_COUNTS)),
        Section(
            "Assumptions of the curve", [*_build_method_blocks(curve), _describe_settings(curve)]
        ),
        Section("The bound", lead.blocks),
        *(Section(f"{part.title} of the bound", part.blocks) for part in of_bound),
        Section("Data", wording.describe_data(curve.bound, FULL_NAMES)),
    ]


def describe_conclusion(curve: SparsityCurve) -> list[str]:
    """The features that a linear fit needs, what all of them explain, and the bound."""
    tolerances = [tolerance for tolerance in PRINTED if tolerance <= curve.high[0]] or PRINTED[:1]
    low, estimate, high = _format_interval(curve, 0)
    sentences = [
        *(str(curve.needed(tolerance)) for tolerance in tolerances),
        f"A linear fit on all features explains {estimate} of {describe_variance(curve)} "
        f"({low} to {high}).",
        f"{wording.describe_conclusion(curve.bound)[0]} That bound counts effects of any size and "
        "shape, where the curve is about linear fits.",
    ]
    if shapes := curve.bound.shapes:
        sentences.append(
            f"The bound's witness is not linear ({join_phrases(shapes, BRIEF_SHAPES)}), and a "
            "linear fit may need more features to approximate it."
        )
    return sentences


def _build_table(curve: SparsityCurve, limit: int) -> tuple[str, Table]:
    counts = np.arange(curve.max_k + 1)
    if len(counts) > limit:
        first = limit // 2
        later = np.geomspace(first, curve.max_k, limit - first).round().astype(int)
        counts = np.union1d(counts[:first], later)
    level = format_level(curve.confidence_level)
    return (
        f"The proportion that is left to the features beyond the best k, with a {level} interval:",
        Table(
            ("k", "Low", "Estimate", "High"),
            [(f"{k:,}", *_format_interval(curve, k)) for k in counts.tolist()],
            numeric=(0, 1, 2, 3),
        ),
    )


def _format_interval(curve: SparsityCurve, k: int) -> tuple[str, str, str]:
    """The ends are rounded outwards, so that no printed interval is narrower than the true one."""
    if not curve.high[k]:
        return "0%", "0%", "0%"
    digits = 1 if curve.high[k] >= 0.01 else 2 if curve.high[k] >= 0.001 else 3
    scale = 100 * 10**digits
    low, high = math.floor(curve.low[k] * scale) / scale, math.ceil(curve.high[k] * scale) / scale
    return f"{low:.{digits}%}", f"{curve.estimate[k]:.{digits}%}", f"{high:.{digits}%}"


def _build_method_blocks(curve: SparsityCurve) -> list[Block]:
    return [
        Bullets("Coverage is asymptotic, and for each k alone. It assumes:", curve.assumptions),
        *wording.format_notes(curve.notes),
    ]


def _describe_settings(curve: SparsityCurve) -> str:
    return wording.format_options({**dict(curve.method.settings), "rng": curve.method.seed})
