"""Axes, colours and image formats that all plots share."""

import io
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from howsparse._checks import check_choice
from howsparse._errors import import_extra

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# From the palette of Okabe and Ito, which stays distinct under the common colour blindnesses.
BLUE, VERMILION, GREY, BAND = "#0072B2", "#D55E00", "#555555", "#DDDDDD"
PANEL_INCHES = (4.6, 3.5)
MAX_MARKERS = 30
MAX_VECTOR_POINTS = 1000


def infer_plot_format(path: str | os.PathLike[str]) -> str:
    """The format that a file's suffix names."""
    suffix = Path(path).suffix.lower()
    check_choice("The plot file's ending", suffix, (".png", ".svg", ".pdf"))
    return suffix[1:]


def create_axes(count: int) -> list[Axes]:
    rows = 1 if count < 4 else 2
    columns = math.ceil(count / rows)
    size = (PANEL_INCHES[0] * columns, PANEL_INCHES[1] * rows)
    figure = import_extra("matplotlib.pyplot", "report").figure(figsize=size, layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


@contextmanager
def create_headless_axes() -> Iterator[Axes]:
    """Axes that need no display, and that look the same whatever the caller's style."""
    with import_extra("matplotlib.style", "report").context(["default", {"svg.hashsalt": "-"}]):
        from matplotlib.figure import Figure

        yield Figure(figsize=PANEL_INCHES, layout="constrained").subplots()


def render_figure(ax: Any, file_format: str) -> bytes:
    buffer = io.BytesIO()
    undated = {"Date": None} if file_format == "svg" else None
    ax.figure.savefig(buffer, format=file_format, dpi=150, metadata=undated)
    return buffer.getvalue()


def draw_scatter(ax: Axes, x: Any, y: Any) -> None:
    is_dense = len(x) > MAX_VECTOR_POINTS
    ax.plot(x, y, "o", color=BLUE, ms=2 if is_dense else 4, mew=0, alpha=0.7, rasterized=is_dense)


def set_integer_ticks(ax: Axes) -> None:
    from matplotlib.ticker import MaxNLocator

    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    ax.xaxis.set_major_formatter("{x:,.0f}")


def style_axes(ax: Axes, title: str, xlabel: str, ylabel: str) -> None:
    ax.set(title=title, xlabel=xlabel, ylabel=ylabel)
    ax.spines[["top", "right"]].set_visible(False)
    if ax.get_legend_handles_labels()[0]:
        ax.legend(loc="best", fontsize="small", edgecolor=BAND)
