"""Plots. Shape and line style distinguish all series, so the plots also work in greyscale.

The caller's names are drawn with ``parse_math`` off, since they may hold dollar signs.
"""

import math
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from howsparse._checks import check_choice
from howsparse._errors import InfeasibleError
from howsparse._types import Floats, Mask
from howsparse.planning import PowerCurve, SampleSize
from howsparse.report._document import MIN_PVALUE, format_level
from howsparse.report._figures import (
    BAND,
    BLUE,
    GREY,
    MAX_MARKERS,
    VERMILION,
    create_axes,
    create_headless_axes,
    draw_scatter,
    infer_plot_format,
    render_figure,
    set_integer_ticks,
    style_axes,
)
from howsparse.report._regional import draw_regional
from howsparse.report._witness_wording import get_signals
from howsparse.report._wording import get_counted_noun, get_level
from howsparse.report._write import write_atomically
from howsparse.results import Result, SparsityTest

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SMALLEST_FLOAT = 1e-320
_MIN_LOG_SCALE_PVALUE = 1e-8
_LOG_LOG_TICKS = (1, 0.1, 1e-3, 1e-10, 1e-30, 1e-100, 1e-300)


def plot_result(result: Result, kind: str | None, ax: Axes | None) -> Axes:
    """One panel on the given axes, or panels on a new figure. Returns the first axes."""
    kinds = list_panels(result)
    if kind is not None:
        check_choice("kind", kind, PANELS)
        if kind == "signals" and kind not in kinds:
            raise InfeasibleError(
                "This result has no 'signals' plot, which needs a bound with a credible set."
            )
        if kind not in kinds:
            raise InfeasibleError(
                f"This result has no {kind!r} plot, which needs residuals of the default test that "
                f"it lacks. It has {', '.join(map(repr, kinds))}."
            )
        kinds = [kind]
    axes = create_axes(len(kinds)) if ax is None else [ax]
    for name, panel in zip(kinds, axes, strict=False):
        PANELS[name](result, panel)
    return axes[0]


def list_panels(result: Result) -> list[str]:
    """The kinds of plot for which the result holds the data."""
    kinds, fit = ["pvalues"], result.fit
    if get_signals(result):
        kinds.append("signals")
    if fit is not None and len(fit.scores):
        kinds.append("scores")
    if fit is not None and fit.residuals is not None and np.nan_to_num(fit.residuals).any():
        # Score residuals of a likelihood are not normal under any model.
        kinds += ["residuals"] if result.data.family else ["residuals", "normal"]
    return kinds


def render_panel(result: Result, kind: str) -> bytes:
    """One panel as SVG."""
    with create_headless_axes() as ax:
        PANELS[kind](result, ax)
        return render_figure(ax, "svg")


def _draw_pvalues(result: Result, ax: Axes) -> None:
    level = get_level(result)
    floor = MIN_PVALUE
    pvalues, counts = np.maximum(result.pvalues, floor), np.arange(len(result.pvalues))
    is_implied = _flag_implied_counts(result)
    tested = counts[~is_implied]
    ax.plot(tested, pvalues[tested], color=BLUE, linewidth=1.2)
    marked = np.isin(counts, tested[:: -math.ceil(len(tested) / MAX_MARKERS)])
    edges = np.flatnonzero(np.diff(is_implied, prepend=False, append=False)) - 0.5
    for index, (start, stop) in enumerate(edges.reshape(-1, 2)):
        label = None if index else "rejection implied by a larger k"
        ax.axvspan(start, stop, color=BAND, alpha=0.6, linewidth=0, zorder=0, label=label)
    for kind, marker, face, label in [
        (pvalues == floor, "v", BLUE, f"below {floor:g}"),
        ((pvalues > floor) & (pvalues <= level), "o", BLUE, "rejected"),
        (pvalues > level, "o", "white", "not rejected"),
    ]:
        if (chosen := kind & marked).any():
            ax.plot(counts[chosen], pvalues[chosen], marker, color=BLUE, mfc=face, label=label)
    ax.axhline(level, color=GREY, linestyle=":", label=f"{format_level(level)} level")
    if isinstance(result, SparsityTest):
        mark, label = result.k0, f"k0 = {result.k0:,}"
    else:
        mark, label = counts[-1], f"lower bound = {counts[-1]:,}"
    ax.axvline(mark, color=VERMILION, linestyle="--", label=label, zorder=1)
    margin = max(0.5, mark / 25)
    ax.set_xlim(-margin, mark + margin)
    _set_pvalue_axis(ax, min(pvalues[0], level))
    set_integer_ticks(ax)
    noun = get_counted_noun(result)
    xlabel = f"k in “at most k {'features matter' if noun == 'feature' else f'non-zero {noun}s'}”"
    style_axes(ax, "Test of each count", xlabel, "p-value")


def _set_pvalue_axis(ax: Axes, smallest: float) -> None:
    """A log scale or, for tiny p-values, a log-log one that still resolves those near the level."""
    if smallest >= _MIN_LOG_SCALE_PVALUE:
        ax.set(yscale="log", ylim=(smallest / 3, 2))
        return
    ax.set_yscale("function", functions=(_compress_pvalues, _expand_pvalues))
    ticks = [tick for tick in _LOG_LOG_TICKS if tick >= smallest]
    ax.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.set_ylim(max(smallest**1.25, _SMALLEST_FLOAT), 1.5)


def _compress_pvalues(pvalues: Floats) -> Floats:
    return np.arcsinh(np.log10(np.maximum(pvalues, _SMALLEST_FLOAT)))


def _expand_pvalues(positions: Floats) -> Floats:
    return 10.0 ** np.sinh(np.minimum(positions, 2))


def _flag_implied_counts(result: Result) -> Mask:
    """The rejected counts whose p-value is only the upper bound given by the next count's."""
    pvalues = result.pvalues
    is_implied = (pvalues[:-1] == pvalues[1:]) & (pvalues[1:] <= get_level(result))
    return np.append(is_implied & (result.method.name == "witness"), False)


def _draw_signals(result: Result, ax: Axes) -> None:
    draw_regional(get_signals(result), ax)


def _draw_scores(result: Any, ax: Axes) -> None:
    ranks = np.arange(1, len(result.fit.scores) + 1)
    low, middle, high = result.fit.score_envelope
    ax.plot(ranks, result.fit.scores, "o", color=BLUE, markersize=3.5, label="observed", zorder=3)
    ax.plot(ranks, middle, color=GREY, linestyle="--", label="median under the null")
    ax.fill_between(ranks, low, high, color=BAND, label="pointwise 95% null band")
    set_integer_ticks(ax)
    style_axes(
        ax, "Scores outside the selected model", "Rank among the other features", "Absolute z-score"
    )


def _draw_residuals(result: Any, ax: Axes) -> None:
    fit = result.fit
    abscissa, xlabel = fit.fitted, "Linear predictor" if result.data.family else "Fitted value"
    if np.ptp(abscissa) <= 1e-9 * np.abs(abscissa).max():
        abscissa, xlabel = np.arange(len(abscissa)), "Row"
    influential = fit.leverage > 3 * fit.leverage.mean()
    draw_scatter(ax, abscissa[~influential], fit.residuals[~influential])
    if influential.any():
        style: dict[str, Any] = {"color": VERMILION, "mfc": "none", "label": "high leverage"}
        ax.plot(abscissa[influential], fit.residuals[influential], "^", **style)
    ax.axhline(0, color=GREY, linestyle="--", linewidth=1)
    style_axes(ax, "Residuals of the linear fit", xlabel, "Standardised residual")


def _draw_normal_quantiles(result: Any, ax: Axes) -> None:
    from scipy.special import ndtri

    residuals = np.sort(result.fit.residuals[np.isfinite(result.fit.residuals)])
    quantiles = ndtri((np.arange(len(residuals)) + 0.5) / len(residuals))
    draw_scatter(ax, quantiles, residuals)
    ax.axline((0, 0), slope=1, color=GREY, linestyle="--", linewidth=1, label="normal errors")
    style_axes(ax, "Normal Q-Q plot of the residuals", "Normal quantile", "Standardised residual")


PANELS: dict[str, Callable[[Result, Axes], None]] = {
    "pvalues": _draw_pvalues,
    "signals": _draw_signals,
    "scores": _draw_scores,
    "residuals": _draw_residuals,
    "normal": _draw_normal_quantiles,
}


def plot_power(result: PowerCurve | SampleSize, ax: Axes | None) -> Axes:
    """Simulated power against the number of rows."""
    ax = create_axes(1)[0] if ax is None else ax
    curve = result.curve if isinstance(result, SampleSize) else result
    rows = [point.n_samples for point in curve.points]
    power = np.array([point.power for point in curve.points])
    errors = np.abs(np.transpose([point.interval for point in curve.points]) - power)
    style = "o-" if curve is result else "o"
    label = "simulated, 95% interval"
    ax.errorbar(rows, power, errors, fmt=style, color=BLUE, ms=4, elinewidth=0.8, label=label)
    if isinstance(result, SampleSize):
        grid = np.geomspace(rows[0], rows[-1], 200)
        ax.plot(grid, result.fitted_power(grid), color="black", linewidth=1, label="fitted")
        ax.axhline(result.power, color=GREY, linestyle=":", linewidth=1)
        label = f"{result.n_samples:,} rows for {format_level(result.power)}"
        ax.axvline(result.n_samples, color=VERMILION, linestyle="--", label=label)
    if curve.rate_n_samples is not None:
        label = f"paper's rate: {curve.rate_n_samples:,} rows"
        ax.axvline(curve.rate_n_samples, color=GREY, linestyle="-.", linewidth=1, label=label)
    ax.set_ylim(-0.03, 1.03)
    set_integer_ticks(ax)
    style_axes(ax, f"Power to reject “at most {curve.points[0].k0:,}”", "Rows", "Power")
    # Error bars and upright lines leave no corner free.
    ax.legend(loc="upper center", bbox_to_anchor=(0.45, -0.2), ncols=2, fontsize=8, frameon=False)
    return ax


def save_bound_plot(bound: Result, path: str | os.PathLike[str]) -> None:
    """Write the regional plot or, without a credible set, the p-values."""
    file_format, kind = infer_plot_format(path), "signals" if get_signals(bound) else "pvalues"
    with create_headless_axes() as ax:
        write_atomically(path, render_figure(plot_result(bound, kind, ax), file_format))


def save_power_plot(result: PowerCurve | SampleSize, path: str | os.PathLike[str]) -> None:
    """Write the power curve in the format that the file's suffix names."""
    file_format = infer_plot_format(path)
    with create_headless_axes() as ax:
        write_atomically(path, render_figure(plot_power(result, ax), file_format))
