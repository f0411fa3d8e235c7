"""The genome-wide plot of a scan."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from howsparse._types import Floats
from howsparse.analyses.scan import Region, SparsityScan
from howsparse.report._document import format_level
from howsparse.report._figures import (
    BLUE,
    GREY,
    MAX_VECTOR_POINTS,
    VERMILION,
    create_axes,
    create_headless_axes,
    infer_plot_format,
    render_figure,
    set_integer_ticks,
    style_axes,
)
from howsparse.report._regional import format_plot_label, set_genome_axis
from howsparse.report._write import write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_INCHES = (9.2, 3.5)
_MAX_HEIGHT = 50  # A few huge values would flatten all that lies near the threshold.
_MAX_LABELS = 30
_LABEL_POINTS = 7


def plot_scan(scan: SparsityScan, ax: Axes | None) -> Axes:
    """−log₁₀ of each region's p-value, with the leads and bounds of the strongest discoveries."""
    if ax is None:
        figure: Any = (ax := create_axes(1)[0]).figure
        figure.set_size_inches(_INCHES)
    regions = [region for region in scan if region.error is None]
    x, xlabel = _compute_coordinates(regions, scan.has_positions, ax)
    pvalues = [max(region.pvalue or 0.0, 1e-300) for region in regions]
    heights = np.minimum(-np.log10(pvalues), _MAX_HEIGHT)
    discoveries, rate = set(scan.discoveries), scan.false_discovery_rate
    is_discovery = np.array([region in discoveries for region in regions])
    is_crowded = len(regions) > MAX_VECTOR_POINTS
    size = 2.5 if is_crowded else 4
    ax.plot(
        x[~is_discovery], heights[~is_discovery], "o", color=GREY, mfc="none", mew=0.6, ms=size,
        rasterized=is_crowded, label="no discovery",
    )  # fmt: skip
    for mask, marker, label in [
        (is_discovery & (heights < _MAX_HEIGHT), "o", "discovery: lead (bound)"),
        (is_discovery & (heights == _MAX_HEIGHT), "^", f"below 1e-{_MAX_HEIGHT}"),
    ]:
        if mask.any():
            ax.plot(x[mask], heights[mask], marker, color=BLUE, ms=size + 1, label=label)
    # Weights give each region a threshold of its own, so a line is drawn only where it separates.
    threshold = -np.log10(rate * max(len(discoveries), 1) / sum(r.weight for r in regions))
    if ((heights >= threshold) == is_discovery).all():
        label = f"{format_level(rate)} false discoveries"
        ax.axhline(threshold, color=VERMILION, ls="--", lw=1, label=label)
    ax.set_ylim(0, (1.5 if discoveries else 1.12) * max(heights.max(), threshold))
    order = np.argsort(pvalues, kind="stable")
    labelled = order[is_discovery[order]]
    _label_discoveries([regions[j] for j in labelled], x[labelled], heights[labelled], ax)
    style_axes(ax, "Evidence in each region", xlabel, "−log₁₀ p of no effect")
    # Any corner may hold a peak.
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.17), ncols=4, fontsize=8, frameon=False)
    return ax


def render_scan_image(
    scan: SparsityScan, file_format: str, inches: tuple[float, float] = _INCHES
) -> bytes:
    """The plot as the content of a file."""
    with create_headless_axes() as ax:
        figure: Any = ax.figure
        figure.set_size_inches(inches)
        return render_figure(plot_scan(scan, ax), file_format)


def save_scan_plot(scan: SparsityScan, path: str | os.PathLike[str]) -> None:
    """Write the plot in the format of the extension of ``path``."""
    write_atomically(path, render_scan_image(scan, infer_plot_format(path)))


def _label_discoveries(regions: list[Region], x: Floats, heights: Floats, ax: Axes) -> None:
    """Label ``regions`` vertically, in their order, and skip those that would overlap."""
    width_points = ax.get_window_extent().width * 72 / ax.figure.dpi
    min_distance = 1.2 * _LABEL_POINTS * np.ptp(ax.get_xlim()) / width_points
    occupied: list[float] = []
    for region, position, height in zip(regions, x, heights, strict=True):
        if len(occupied) == _MAX_LABELS or any(abs(position - o) < min_distance for o in occupied):
            continue
        occupied.append(position)
        lead = format_plot_label(region.signals[0].lead if region.signals else region.name)
        ax.annotate(
            f"{lead or ''} ({region.lower:,})".strip(), (position, height), (0, 5),
            textcoords="offset points", ha="center", va="bottom", rotation=90,
            fontsize=_LABEL_POINTS, parse_math=False,
        )  # fmt: skip


def _compute_coordinates(regions: list[Region], has_positions: bool, ax: Axes) -> tuple[Any, str]:
    """Along the genome if every region lies on one chromosome, and otherwise in their order."""
    intervals = np.array([(region.start, region.end) for region in regions], float)
    if np.isnan(intervals).any():
        set_integer_ticks(ax)
        return np.arange(1, len(regions) + 1), "Region"
    chromosomes = np.array([region.chromosome or "" for region in regions])
    if not has_positions and len(set(chromosomes)) == 1:
        set_integer_ticks(ax)
        return intervals.mean(axis=1), "Column of X"
    if not has_positions:
        for mask in (chromosomes == chromosome for chromosome in set(chromosomes)):
            intervals[mask] -= intervals[mask].min()
    ends, xlabel = set_genome_axis(intervals.ravel(), chromosomes.repeat(2), ax)
    ax.update_datalim(np.array([(ends.min(), 0), (ends.max(), 0)]))
    return ends.reshape(-1, 2).mean(axis=1), xlabel
