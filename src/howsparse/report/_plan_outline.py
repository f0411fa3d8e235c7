"""The outline of planning results."""

import math
from functools import singledispatch

from howsparse._wording import format_count
from howsparse.planning import (
    DetectableSignal,
    ExtraSignal,
    LevelCheck,
    Planned,
    Power,
    PowerCurve,
    PropertyS,
    SampleSize,
    SeparationRate,
    Simulated,
)
from howsparse.report._document import Block, Section, Table, format_level, format_proportion

_REGIMES = {
    "sparse": "each extra effect must stand out by itself",
    "dense": "the extra effects are detected by their total",
    "large null": "k0 exceeds √p, and the extra effects are detected by their number",
    "unknown": "no test is known to succeed",
    "impossible": "with k0 ≥ n no test can succeed",
}


def build_plan_outline(result: Planned) -> list[Section]:
    """Return the result's summary, followed by its simulation settings and notes."""
    blocks = _build_blocks(result)
    if isinstance(result, Simulated):
        blocks.append(
            f"Simulated: {format_count(result.n_draws, 'replicate')} of the {result.method} test "
            f"at the {format_level(result.level)} level, with rng={result.seed}."
        )
    return [Section("", [*blocks, *(f"Note: {note}" for note in getattr(result, "notes", ()))])]


@singledispatch
def _build_blocks(result: Planned) -> list[Block]:
    raise TypeError(f"There is no wording for {type(result).__name__}.")


@_build_blocks.register
def _describe_rate(rate: SeparationRate) -> list[Block]:
    rows = [(c.name, f"{c.rows_needed:,.0f}", "yes" if c.holds else "no") for c in rate.conditions]
    return [
        f"The least detectable signal d²/σ² is of an order from {rate.lower:.3g} (lower rate) "
        f"to {rate.upper:.3g} (upper rate, {rate.formula}).",
        f"Regime: {rate.regime}; {_REGIMES[rate.regime]}.",
        f"Setting: {rate.setting}, with n = {rate.n_samples:,}, p = {rate.n_features:,}, "
        f"k0 = {rate.k0:,} and Δ = {rate.n_extra:,}.",
        Table(("Condition", "Rows needed", "Holds"), rows, numeric=(1,)),
        "The paper's unspecified constants are set to 1, so these numbers show only the scaling.",
    ]


@_build_blocks.register
def _describe_property(check: PropertyS) -> list[Block]:
    return [
        f"The selected set {'has' if check.holds else 'lacks'} property S.",
        f"It has {format_count(check.n_selected, 'feature')}, and may have {check.max_selected:g}.",
        f"The squared effects that it misses sum to {check.missed:.3g}, and may sum to "
        f"{check.max_missed:.3g} ({format_count(check.n_small, 'small effect')}).",
    ]


@_build_blocks.register
def _describe_power(power: Power) -> list[Block]:
    blocks: list[Block] = [
        f'With {format_count(power.n_samples, "row")}, "at most {power.k0:,}" is rejected in '
        f"{format_proportion(power.power)} of studies "
        f"(95% interval {_format_interval(power.interval)})."
    ]
    if power.rate is None:
        return [*blocks, "That null is true here, so these are false rejections."]
    return [
        *blocks,
        f"The signal d²/σ² is {power.signal:.3g}. The paper's rates, with constants of 1, are "
        f"{power.rate.lower:.3g} (lower) and {power.rate.upper:.3g} (upper).",
    ]


@_build_blocks.register
def _describe_curve(curve: PowerCurve) -> list[Block]:
    rows = [
        (
            f"{point.n_samples:,}",
            f"{point.n_draws:,}",
            format_proportion(point.power),
            _format_interval(point.interval),
            f"{point.signal / point.rate.upper:.3g}" if point.rate else "",
        )
        for point in curve.points
    ]
    blocks: list[Block] = [
        f'Power to reject "at most {curve.k0:,}":',
        Table(("Rows", "Replicates", "Power", "95% interval", "Signal / rate"), rows, range(5)),
    ]
    if curve.rate_n_samples is not None:
        blocks.append(
            "The paper's upper rate falls to the signal at "
            f"{format_count(curve.rate_n_samples, 'row')}; "
            "its constant is unknown, and set to 1."
        )
    return blocks


@_build_blocks.register
def _describe_sample_size(size: SampleSize) -> list[Block]:
    return [
        f"{format_count(size.n_samples, 'row')} give {format_level(size.power)} power "
        'to reject "at most '
        f'{size.k0:,}" (95% interval from the simulation: {size.interval[0]:,} to '
        f"{size.interval[1]:,}).",
        *_build_blocks(size.curve)[1:],
    ]


@_build_blocks.register
def _describe_detectable_signal(result: DetectableSignal) -> list[Block]:
    return [
        f'"At most {result.k0:,}" was not rejected. With {format_level(result.power)} '
        "power, the test "
        "would have detected:",
        *_describe_extra_signal("Sparse", result.sparse),
        *_describe_extra_signal("Dense", result.dense),
        f"Smaller signals may well be present. The noise level is taken as {result.sigma:.3g}.",
    ]


def _describe_extra_signal(kind: str, extra: ExtraSignal) -> list[str]:
    effects = format_count(extra.n_effects, "more effect")
    if math.isinf(extra.size):
        return [f"  {kind}: not {effects} of any size. There are too few rows for that."]
    return [
        f"  {kind}: {effects} of {extra.size:.3g} standard errors "
        f"(95% interval {extra.interval[0]:.3g} to {extra.interval[1]:.3g}),",
        f"    which is {extra.coef:.3g} in y per standard deviation of a feature, and in all "
        f"{extra.signal:.3g} times the noise variance.",
    ]


@_build_blocks.register
def _describe_level_check(check: LevelCheck) -> list[Block]:
    rows = [
        (
            case.noise_law,
            f"{case.effect_size:g}",
            f"{case.n_draws:,}",
            format_proportion(case.rate),
            _format_interval(case.interval),
            "" if case.holds else "too many",
        )
        for case in check.cases
    ]
    conclusion = "no sign that the level fails" if check.holds else "the level FAILS"
    return [
        f'A true "at most {check.k0:,}" was rejected in {format_proportion(check.rate)} '
        "of replicates on this X "
        f"(95% interval {_format_interval(check.interval)}): {conclusion}.",
        Table(
            ("Noise", "Effect size", "Replicates", "Rejected", "95% interval", ""),
            rows,
            (1, 2, 3, 4),
        ),
    ]


def _format_interval(interval: tuple[float, float]) -> str:
    return f"{format_proportion(interval[0])} to {format_proportion(interval[1])}"
