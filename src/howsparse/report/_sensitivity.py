"""A sensitivity analysis as text, data, a plot and a report."""

import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from howsparse._records import render_records
from howsparse._wording import abridge_items, format_count
from howsparse.analyses.sensitivity import SensitivityCase, SparsitySensitivity
from howsparse.covariance import DependenceTerm
from howsparse.report._document import (
    Block,
    Section,
    Table,
    format_label,
    format_level,
    format_note,
    format_pvalue,
)
from howsparse.report._export import build_frame, build_header, to_dict, to_plain_values
from howsparse.report._figures import (
    BLUE,
    GREY,
    VERMILION,
    create_axes,
    create_headless_axes,
    render_figure,
    set_integer_ticks,
    style_axes,
)
from howsparse.report._html import (
    render_fragment,
    render_page,
    render_result_figures,
    require_report_extra,
)
from howsparse.report._methods import write_methods_paragraph
from howsparse.report._outline import build_brief_outline, build_full_outline
from howsparse.report._text import render_sections
from howsparse.report._wording import (
    MODEL_NAMES,
    describe_conclusion,
    describe_decisive_dependence,
    get_level,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MAX_LISTED_ROWS = 8
_TICK_LABEL_WIDTH = 24
_CAPTION = "The lower bound under each set of assumptions. The filled marker is the reference."


def render_sensitivity_text(result: SparsitySensitivity, *, is_full: bool) -> str:
    """The reference bound's text, with the table of cases after its conclusion."""
    return render_sections(_build_outline(result, is_full=is_full))


def render_sensitivity_fragment(result: SparsitySensitivity) -> str | None:
    """The long form as an HTML fragment."""
    return render_fragment(_build_outline(result, is_full=True))


def render_sensitivity_html(result: SparsitySensitivity, read: Iterable[str]) -> str:
    """The reference bound's page, with the plot and the section on the sensitivity."""
    require_report_extra()
    with create_headless_axes() as ax:
        figure = render_figure(plot_sensitivity(result, ax), "svg")
    figures = [(figure, _CAPTION), *render_result_figures(result.bound)]
    bounds = "; ".join(
        f"{_describe_assumptions(case, result)}: {case.lower:,}"
        for case in result.cases
        if case.lower is not None
    )
    paragraphs = [
        write_methods_paragraph(result.bound),
        f"A sensitivity analysis gave these lower bounds. {_capitalise_initial(bounds)}.",
    ]
    outline = _build_outline(result, is_full=True)
    return render_page("Sparsity bound", outline, figures, read, Section("Methods", paragraphs))


def export_sensitivity(result: SparsitySensitivity) -> dict[str, Any]:
    """Plain values only."""
    return {
        **build_header(result),
        "cases": _build_rows(result),
        "influential_rows": list(result.influential_rows),
        "influential_labels": to_plain_values(result.influential_labels),
        "bound": to_dict(result.bound),
    }


def build_sensitivity_frame(result: SparsitySensitivity, backend: str) -> Any:
    """A data frame with a row for each case."""
    rows = _build_rows(result)
    columns = {name: [row[name] for row in rows] for name in rows[0]}
    # Text, because a column of lists cannot be written to CSV.
    columns["witness"] = [", ".join(map(str, labels)) for labels in columns["witness"]]
    return build_frame(columns, backend)


def plot_sensitivity(result: SparsitySensitivity, ax: Axes | None) -> Axes:
    """A dot plot of the bounds, with the cases from top to bottom."""
    ax = create_axes(1)[0] if ax is None else ax
    largest = max(case.lower or 0 for case in result.cases)
    for row, case in enumerate(result.cases):
        text = "not available" if case.lower is None else f"{case.lower:,}"
        if case.lower is not None:
            colour, face = (VERMILION, VERMILION) if case.is_reference else (BLUE, "white")
            ax.plot([0, case.lower], [row, row], color=colour, linewidth=1.2)
            ax.plot(case.lower, row, "o", color=colour, mfc=face, markersize=8, clip_on=False)
        position = case.lower or 0, row
        ax.annotate(text, position, (9, 0), textcoords="offset points", va="center", color=GREY)
    labels = [_describe_assumptions(case, result) for case in result.cases]
    ax.set_yticks(range(len(labels)), [textwrap.fill(text, _TICK_LABEL_WIDTH) for text in labels])
    ax.tick_params(axis="y", labelsize="small", length=0, pad=7)
    ax.set(xlim=(0, 1.2 * max(largest, 1)), ylim=(len(labels) - 0.5, -0.5))
    set_integer_ticks(ax)
    level = format_level(result.bound.confidence_level)
    style_axes(ax, "Sensitivity to the assumptions", f"{level} lower bound", "")
    return ax


def _build_outline(result: SparsitySensitivity, *, is_full: bool) -> list[Section]:
    bound = result.bound
    _, *others = (build_full_outline if is_full else build_brief_outline)(bound)
    lead = Section("", [*describe_conclusion(bound), *describe_decisive_dependence(bound)])
    return [lead, Section("Sensitivity" if is_full else "", _build_blocks(result)), *others]


def _build_blocks(result: SparsitySensitivity) -> list[Block]:
    level = get_level(result.bound)
    rows = [
        (
            _describe_assumptions(case, result) + " (reference)" * case.is_reference,
            "none" if case.bound is None else f"{case.bound.lower:,}",
            "" if case.bound is None else format_pvalue(case.bound.pvalues[-1], level),
        )
        for case in result.cases
    ]
    bounds = {case.lower for case in result.cases if case.lower is not None}
    if len(bounds) == 1:
        overview = "The bound is the same under each set of assumptions that was applied:"
    else:
        overview = f"Depending on the assumptions, the bound is {min(bounds):,} to {max(bounds):,}:"
    notes = [
        format_note(f"{_capitalise_initial(_describe_assumptions(case, result))}: {note}")
        for case in result.cases
        if (note := _describe_case(case, result))
    ]
    return [
        overview,
        Table(("Assumptions", "Bound", "p at the bound"), rows, numeric=(1, 2)),
        *notes,
    ]


def _build_rows(result: SparsitySensitivity) -> list[dict[str, Any]]:
    return [
        {
            "case": case.name,
            "assumptions": _describe_assumptions(case, result),
            "lower": case.lower,
            "pvalue": None if case.bound is None else float(case.bound.pvalues[-1]),
            "is_reference": case.is_reference,
            "witness": [] if case.bound is None else to_plain_values(case.bound.witness),
            "note": _describe_case(case, result),
        }
        for case in result.cases
    ]


def _describe_assumptions(case: SensitivityCase, result: SparsitySensitivity) -> str:
    rows = "declared dependence" if result.bound.data.declares_dependence else "independent rows"
    model = dict(result.bound.method.settings).get("model") or result.bound.data.family or "linear"
    return {
        "specified": "as specified",
        "linear": f"{MODEL_NAMES[str(model)]}, {rows}",
        "nonlinear": f"nonlinear, {rows}",
        "dependence": "nonlinear, detected dependence",
        "background": "nonlinear, background random effect",
        "influence": f"without {format_count(len(result.influential_rows), 'influential row')}",
    }[case.name]


def _capitalise_initial(text: str) -> str:
    return text[:1].upper() + text[1:]


def _describe_case(case: SensitivityCase, result: SparsitySensitivity) -> str:
    """What distinguishes a case from the others, or the reason why it has no bound."""
    if case.bound is None:
        return f"not available. {case.error}"
    if case.name == "influence":
        rows, labels = result.influential_rows, result.influential_labels
        noun = "row" if len(rows) == 1 else "rows"
        listed = f"{noun} {abridge_items(rows, _MAX_LISTED_ROWS)} (counting from 0)"
        if labels not in (None, rows):
            listed = abridge_items(labels or (), _MAX_LISTED_ROWS, format_label)
        return f"dropped {listed}, by Cook's distance."
    shared = {_identify_term(term) for term in result.bound.dependence_terms}
    further = [term for term in case.bound.dependence_terms if _identify_term(term) not in shared]
    notes = [note for note in case.bound.notes if note not in result.bound.notes]
    modelled = [f"also modelled {', '.join(render_records(further))}."] if further else []
    return " ".join([*modelled, *notes])


def _identify_term(term: object) -> object:
    return term.drop_estimates() if isinstance(term, DependenceTerm) else term
