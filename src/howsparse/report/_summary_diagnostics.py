"""The diagnostics of summary statistics as text, a data frame and a plot."""

import os
from typing import TYPE_CHECKING, Any

import numpy as np

from howsparse._checks import check_choice
from howsparse._wording import abridge_items, format_count
from howsparse.methods.summary import PanelWeightsNote, SummaryDiagnostics
from howsparse.report._figures import (
    GREY,
    VERMILION,
    create_axes,
    create_headless_axes,
    draw_scatter,
    infer_plot_format,
    render_figure,
    style_axes,
)
from howsparse.report._write import write_atomically

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_NAMES = 8


def format_diagnostics(diagnostics: SummaryDiagnostics) -> str:
    """The outliers, the tolerance of the test and the weights of the panels."""
    outliers, total = diagnostics.outliers, format_count(len(diagnostics.z), "z-score")
    names = f": {abridge_items(outliers, _MAX_NAMES, repr)}" * bool(outliers)
    lines = [
        f"{format_count(len(outliers), 'outlier')} among {total}{names}.",
        f"The test allows errors in r with a standard deviation of "
        f"{diagnostics.correlation_error:.2f}, and an attenuation of "
        f"{diagnostics.attenuation:.0%}.",
    ]
    if diagnostics.panel_weights:
        lines.append(str(PanelWeightsNote(tuple(diagnostics.panel_weights.items()))))
    return "\n".join(lines)


def build_diagnostics_frame(diagnostics: SummaryDiagnostics, backend: str) -> Any:
    """A row for each feature."""
    check_choice("backend", backend, ("polars", "pandas"))
    columns = {
        "feature": list(diagnostics.features),
        "z": diagnostics.z,
        "expected_z": diagnostics.expected_z,
        "standardised_residual": diagnostics.standardised_residuals,
        "is_outlier": diagnostics.is_outlier,
        "is_sign_reversed": diagnostics.is_sign_reversed,
    }
    if backend == "pandas":
        import pandas

        return pandas.DataFrame(columns)
    import polars

    return polars.DataFrame(columns, strict=False)


def plot_diagnostics(diagnostics: SummaryDiagnostics, ax: Axes | None) -> Axes:
    """Observed against expected z-scores, with the largest outliers labelled."""
    ax = create_axes(1)[0] if ax is None else ax
    expected, z, is_outlier = diagnostics.expected_z, diagnostics.z, diagnostics.is_outlier
    ax.axline((0, 0), slope=1, color=GREY, lw=0.8)
    draw_scatter(ax, expected[~is_outlier], z[~is_outlier])
    if is_outlier.any():
        ax.plot(expected[is_outlier], z[is_outlier], "x", color=VERMILION, label="Outlier")
    order = np.argsort(-np.abs(diagnostics.standardised_residuals), kind="stable")
    for j in order[is_outlier[order]][:_MAX_NAMES]:
        is_right = expected[j] > (expected.min() + expected.max()) / 2
        ax.annotate(
            str(diagnostics.features[j]),
            (expected[j], z[j]),
            xytext=(-4 if is_right else 4, 3),
            textcoords="offset points",
            ha="right" if is_right else "left",
            fontsize="small",
            parse_math=False,
        )
    style_axes(ax, "Agreement of z-scores with LD", "Expected z-score", "Observed z-score")
    return ax


def save_diagnostics_plot(diagnostics: SummaryDiagnostics, path: str | os.PathLike[str]) -> None:
    """Write the plot to a .png, .pdf or .svg file."""
    with create_headless_axes() as ax:
        content = render_figure(plot_diagnostics(diagnostics, ax), infer_plot_format(path))
    write_atomically(path, content)
