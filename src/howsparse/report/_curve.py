"""A sparsity curve as text, as a plot and as HTML."""

from collections.abc import Iterable
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np

from howsparse.analyses.curve import SparsityCurve
from howsparse.report._curve_outline import (
    TOLERANCES,
    build_brief_sections,
    build_full_sections,
    describe_conclusion,
    describe_variance,
)
from howsparse.report._document import Section, format_level
from howsparse.report._export import to_dict
from howsparse.report._figures import (
    BLUE,
    GREY,
    MAX_MARKERS,
    VERMILION,
    create_axes,
    create_headless_axes,
    render_figure,
    set_integer_ticks,
    style_axes,
)
from howsparse.report._html import CAPTIONS, render_fragment, render_page, require_report_extra
from howsparse.report._methods import join_assumptions, render_findings, write_methods_paragraph
from howsparse.report._plots import list_panels, render_panel
from howsparse.report._text import render_sections

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PALE_BLUE = "#C4DEEE"
_STEEP = 8
"""A curve whose upper end falls by this factor gets a root scale, or its tail would not show."""
_ROOT_TICKS = np.array([0, 0.0001, 0.001, 0.01, 0.05, 0.1, 0.2, 0.4, 0.6, 0.8, 1])


def render_curve_text(curve: SparsityCurve, *, full: bool) -> str:
    """What ``print`` shows of a curve, or its long form."""
    return render_sections(build_full_sections(curve) if full else build_brief_sections(curve))


def export_curve(curve: SparsityCurve) -> dict[str, Any]:
    """Plain values only. The format version, the data and the bound are as the bound has them."""
    bound = to_dict(curve.bound)
    return {
        **{key: bound[key] for key in ("format_version", "howsparse_version")},
        "kind": type(curve).__name__,
        "conclusion": describe_conclusion(curve)[0],
        "confidence_level": curve.confidence_level,
        **{name: getattr(curve, name).tolist() for name in ("low", "estimate", "high")},
        "needed": [
            dict(
                zip(
                    ("tolerance", "fewest", "most"),
                    (proportion, *curve.needed(proportion)),
                    strict=True,
                )
            )
            for proportion in TOLERANCES
        ],
        "method": {
            **asdict(curve.method),
            "assumptions": list(curve.assumptions),
            "settings": dict(curve.method.settings),
        },
        "data": bound["data"],
        "notes": list(curve.notes),
        "bound": bound,
    }


def render_curve_fragment(curve: SparsityCurve) -> str | None:
    """The short form as an HTML fragment."""
    return render_fragment(build_brief_sections(curve))


def render_curve_page(curve: SparsityCurve, read: Iterable[str]) -> str:
    """One page that leads with the curve, beside the bound."""
    require_report_extra()
    level, bound = format_level(curve.confidence_level), curve.bound
    with create_headless_axes() as ax:
        picture = render_figure(plot_curve(curve, None, ax), "svg")
    caption = (
        f"The proportion of {describe_variance(curve)} that the other features could still "
        "explain. Where the whole band is low, k features are good enough; where it is high, they "
        "are not."
    )
    figures = [(render_panel(bound, kind), CAPTIONS[kind]) for kind in list_panels(bound)]
    methods = (
        f"For each k, we estimated the proportion of {describe_variance(curve)} that all "
        "features could explain beyond the best k in a linear model, which is the distance to the "
        "k-sparse vectors of "
        f"Carpentier and Verzelen (2021). Its {level} intervals are asymptotic and pointwise, and "
        "allow for the choice of the k features. They assume: "
        f"{join_assumptions(curve.assumptions)}."
    )
    closing = Section(
        "Methods",
        [write_methods_paragraph(bound), " ".join([methods, *render_findings(curve.note_records)])],
    )
    return render_page(
        "Sparsity curve", build_full_sections(curve), [(picture, caption), *figures], read, closing
    )


def plot_curve(curve: SparsityCurve, tolerance: float | None, ax: Axes | None) -> Axes:
    """The curve and its band against k."""
    from matplotlib.ticker import PercentFormatter

    ax = create_axes(1)[0] if ax is None else ax
    counts = np.arange(_find_last_shown(curve, tolerance) + 1)
    low, estimate, high = curve.low[counts], curve.estimate[counts], curve.high[counts]
    style = "o-" if len(counts) <= MAX_MARKERS else "-"
    ax.plot(counts, estimate, style, color=BLUE, ms=3.5, lw=1.2, label="estimate", clip_on=False)
    label = f"{format_level(curve.confidence_level)} interval"
    if len(counts) > 1:
        ax.fill_between(counts, low, high, color=_PALE_BLUE, linewidth=0, label=label)
    else:
        ax.vlines(counts, low, high, color=_PALE_BLUE, linewidth=12, label=label, zorder=1)
    if tolerance is not None:
        ax.axhline(tolerance, color=GREY, linestyle=":", label=f"{format_level(tolerance)} left")
    if (lower := curve.bound.lower) <= counts[-1]:
        ax.axvline(lower, color=VERMILION, linestyle="--", label=f"lower bound = {lower:,}")
    top = 1.05 * max(float(high[0]), tolerance or 0.0)
    ylabel = "Variance left to the other features"
    if high[0] > _STEEP * high[len(high) // 3]:
        ax.set_yscale(
            "function", functions=(lambda proportion: np.sqrt(np.abs(proportion)), np.square)
        )
        ax.set_yticks(_ROOT_TICKS[(top / 200 < _ROOT_TICKS) | (_ROOT_TICKS == 0)])
        ax.yaxis.set_major_formatter(lambda proportion, _: format_level(proportion))
        ylabel = "Variance left (root scale)"
    else:
        ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.set_ylim(0, top)
    set_integer_ticks(ax)
    style_axes(ax, "Beyond the best linear fit on k features", "k", ylabel)
    return ax


def _find_last_shown(curve: SparsityCurve, tolerance: float | None) -> int:
    """A long flat tail would squeeze the counts that matter into a corner."""
    flat = curve.estimate[-1] + curve.estimate[0] / 100
    falling = int(np.count_nonzero(curve.estimate > min(flat, tolerance or flat)))
    return min(max(int(1.5 * max(falling, curve.bound.lower)), MAX_MARKERS // 2), curve.max_k)
