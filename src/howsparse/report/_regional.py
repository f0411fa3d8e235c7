"""The regional plot: each feature's marginal evidence, with the credible sets marked."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from howsparse._types import Floats, Label
from howsparse._wording import escape_control_characters
from howsparse.report._document import format_label, format_labels, shorten_text
from howsparse.report._figures import (
    BLUE,
    GREY,
    MAX_VECTOR_POINTS,
    VERMILION,
    set_integer_ticks,
    style_axes,
)
from howsparse.results import Signal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STYLES = [("o", BLUE), ("s", VERMILION), ("^", "#009E73"), ("D", "#CC79A7"), ("v", "#E69F00")]
_POINT_COLOUR, _STRIPE_COLOUR = "#BBBBBB", "#F3F3F3"
_MAX_TICKS, _MAX_NAMED_TICKS = 12, 30
_MAX_LABEL_LENGTH = 14  # Three then fit under a panel.
_MEGABASE = 1e6
_CHROMOSOME_SPACING = 0.01  # As a proportion of their total length.


def draw_regional(signals: Sequence[Signal], ax: Axes) -> None:
    """Draw one or more ``signals``, each labelled with its lead."""
    from scipy.special import log_ndtr

    landscape = signals[0].landscape
    columns, df = landscape.columns, landscape.df
    # The tail of the t distribution underflows. This root of its likelihood ratio is near normal.
    deviates = np.sqrt((df - 0.5) * np.log1p(landscape.z**2 / df))
    heights = -(log_ndtr(-deviates) + np.log(2)) / np.log(10)
    x: Any
    if (
        landscape.positions is None
        and len(columns) <= _MAX_NAMED_TICKS
        and isinstance(landscape.features[0], str)
    ):
        x, xlabel = np.arange(len(columns)), ""
        names = [format_plot_label(label) or "" for label in landscape.features]
        ax.set_xticks(x, names, rotation=90, fontsize=7, parse_math=False)
    elif landscape.positions is None:
        set_integer_ticks(ax)
        x, xlabel = columns, "Column of X"
    else:
        x, xlabel = set_genome_axis(landscape.positions, landscape.chromosomes, ax)
    is_crowded = len(x) > MAX_VECTOR_POINTS
    ax.plot(x, heights, ".", color=_POINT_COLOUR, ms=2 if is_crowded else 5, rasterized=is_crowded)

    def mark_columns(members: Any, marker: str, colour: str, label: str | None = None) -> None:
        style: dict[str, Any] = {"mfc": colour if label is None else "none", "label": label}
        index = np.searchsorted(columns, members)
        ax.plot(x[index], heights[index], marker, color=colour, ms=5.5, **style)

    for number, (signal, style) in enumerate(zip(signals, _STYLES, strict=False), 1):
        name = format_plot_label(signal.lead) or f"signal {number}"
        mark_columns(signal.columns, *style, f"{name} ({len(signal):,})")
        mark_columns(signal.columns[:1], *style)
        if xlabel:
            lead = np.searchsorted(columns, signal.columns[0])
            ax.annotate(
                name, (x[lead], heights[lead]), (0, 5), textcoords="offset points", ha="center",
                color=style[1], fontsize=7, parse_math=False,
            )  # fmt: skip
    if others := signals[len(_STYLES) :]:
        members = np.concatenate([signal.columns for signal in others])
        mark_columns(members, "x", GREY, f"{len(others):,} more")
    ax.set_ylim(0, 1.1 * ax.get_ylim()[1])
    style_axes(ax, "Where the signals are", xlabel, "−log₁₀ p of the feature alone")
    if not xlabel:
        return  # The axis names the features, and leaves no space for a legend.
    # Any corner may hold a peak.
    legend = ax.legend(
        title="Credible sets (size). The lead is filled.",
        loc="upper center",
        bbox_to_anchor=(0.45, -0.2),
        ncols=3,
        fontsize=8,
        title_fontsize=8,
        frameon=False,
    )
    for text in legend.get_texts():
        text.set_parse_math(False)


def format_plot_label(label: Label) -> str | None:
    """``label`` as text, or None if the font may lack its glyphs or Matplotlib would hide it."""
    text = format_labels([label], 1)
    is_drawable = text.isprintable() and max(text, default="_") <= "ÿ" and text[:1] not in "_"
    return shorten_text(text, _MAX_LABEL_LENGTH) if is_drawable else None


def set_genome_axis(positions: Floats, chromosomes: Any, ax: Axes) -> tuple[Floats, str]:
    """Set the ticks, and return the x coordinate of each of ``positions`` and the axis label."""
    x = positions / _MEGABASE
    names = sorted(set(() if chromosomes is None else chromosomes), key=_get_chromosome_key)
    if len(names) < 2:
        ax.ticklabel_format(axis="x", useOffset=False)
        ax.locator_params(axis="x", nbins=5)
        return x, "Position (Mb)"
    masks = [chromosomes == name for name in names]
    lengths = np.array([np.fmax.reduce(x[mask], initial=0) for mask in masks])
    starts = np.r_[0, np.cumsum(lengths + _CHROMOSOME_SPACING * lengths.sum())[:-1]]
    for mask, start in zip(masks, starts, strict=True):
        x[mask] += start
    for start, length in zip(starts[1::2], lengths[1::2], strict=True):
        ax.axvspan(start, start + length, color=_STRIPE_COLOUR, linewidth=0, zorder=0)
    step = -(-len(names) // _MAX_TICKS)
    labels = [escape_control_characters(format_label(name)) for name in names[::step]]
    ax.set_xticks((starts + lengths / 2)[::step], labels, parse_math=False)
    return x, "Chromosome"


def _get_chromosome_key(name: str) -> tuple[bool, int, str]:
    """Numbered chromosomes sort first, in numeric order."""
    return not name.isdigit(), len(name), name
