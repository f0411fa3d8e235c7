"""Results as text, data, plots and HTML. Optional libraries load only when they are used."""

from howsparse.report._curve import (
    export_curve,
    plot_curve,
    render_curve_fragment,
    render_curve_page,
    render_curve_text,
)
from howsparse.report._curve_outline import describe_needed
from howsparse.report._export import format_delimited, to_dict, to_frame, to_json
from howsparse.report._figures import infer_plot_format
from howsparse.report._html import render_notebook_html, render_report_html, require_report_extra
from howsparse.report._plots import plot_power, plot_result, save_bound_plot, save_power_plot
from howsparse.report._scan import render_scan_html, render_scan_notebook_html, render_scan_text
from howsparse.report._scan_plot import plot_scan, save_scan_plot
from howsparse.report._scan_tables import (
    build_scan_frame,
    build_scan_rows,
    export_scan,
    format_signal_table,
)
from howsparse.report._sensitivity import (
    build_sensitivity_frame,
    export_sensitivity,
    plot_sensitivity,
    render_sensitivity_fragment,
    render_sensitivity_html,
    render_sensitivity_text,
)
from howsparse.report._summary_diagnostics import (
    build_diagnostics_frame,
    format_diagnostics,
    plot_diagnostics,
    save_diagnostics_plot,
)
from howsparse.report._text import render_brief_text, render_full_text, render_plan_text
from howsparse.report._write import write_atomically
from howsparse.report.records import render_with_advice

__all__ = [
    "build_diagnostics_frame",
    "build_scan_frame",
    "build_scan_rows",
    "build_sensitivity_frame",
    "describe_needed",
    "export_curve",
    "export_scan",
    "export_sensitivity",
    "format_delimited",
    "format_diagnostics",
    "format_signal_table",
    "infer_plot_format",
    "plot_curve",
    "plot_diagnostics",
    "plot_power",
    "plot_result",
    "plot_scan",
    "plot_sensitivity",
    "render_brief_text",
    "render_curve_fragment",
    "render_curve_page",
    "render_curve_text",
    "render_full_text",
    "render_notebook_html",
    "render_plan_text",
    "render_report_html",
    "render_scan_html",
    "render_scan_notebook_html",
    "render_scan_text",
    "render_sensitivity_fragment",
    "render_sensitivity_html",
    "render_sensitivity_text",
    "render_with_advice",
    "require_report_extra",
    "save_bound_plot",
    "save_diagnostics_plot",
    "save_power_plot",
    "save_scan_plot",
    "to_dict",
    "to_frame",
    "to_json",
    "write_atomically",
]
