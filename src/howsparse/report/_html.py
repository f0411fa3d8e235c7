"""Sections laid out as HTML: the notebook display and the self-contained report."""

import base64
from collections.abc import Iterable, Sequence
from importlib.util import find_spec
from typing import Any

from howsparse._errors import import_extra
from howsparse.report._document import Bullets, Section, Table, format_note
from howsparse.report._methods import write_methods_paragraph
from howsparse.report._outline import build_full_outline
from howsparse.report._plots import list_panels, render_panel
from howsparse.results import Result, SparsityBound

CAPTIONS = {
    "pvalues": "The p-value of “at most k” for each k. Those on or below the dotted line reject.",
    "signals": "The marginal association of each feature. Each marked credible set contains a "
    "feature that matters. A high peak may only reflect a correlated feature's effect.",
    "scores": "The largest score statistics outside the selected model. Points above the band "
    "suggest effects that it omits.",
    "residuals": "Residuals of a linear fit on the selected features. Curvature or "
    "heteroskedasticity matters only where a linear model or Gaussian errors are declared.",
    "normal": "Normal Q-Q plot of the residuals. Heavy or skewed tails matter most where Gaussian "
    "errors are declared.",
}


def require_report_extra() -> None:
    """Raise before the analysis if the libraries for a report are not installed."""
    for module in ("jinja2", "matplotlib"):
        import_extra(module, "report")


def render_notebook_html(result: Result) -> str | None:
    """The long form as an HTML fragment."""
    return render_fragment(build_full_outline(result))


def render_fragment(sections: Sequence[Section]) -> str | None:
    """None, without Jinja2, makes a notebook show the text."""
    return (
        None
        if find_spec("jinja2") is None
        else _render_template("notebook.html", sections=sections)
    )


def render_report_html(result: Result, read: Iterable[str]) -> str:
    """The page of a test or a bound."""
    require_report_extra()
    figures = render_result_figures(result)
    title = "Sparsity bound" if isinstance(result, SparsityBound) else "Sparsity test"
    methods = Section("Methods", [write_methods_paragraph(result)])
    return render_page(title, build_full_outline(result), figures, read, methods)


def render_result_figures(result: Result) -> list[tuple[bytes, str]]:
    """Each plot for which ``result`` has the data, as an SVG with its caption."""
    return [(render_panel(result, kind), CAPTIONS[kind]) for kind in list_panels(result)]


def render_page(
    title: str,
    outline: Sequence[Section],
    figures: Iterable[tuple[bytes, str]],
    read: Iterable[str],
    methods: Section,
    narrow_figure: bytes = b"",
) -> str:
    """One page that needs no other file and runs no script. A figure is an SVG and a caption.

    With a ``narrow_figure`` for small screens, the first figure spans the page.
    """
    lead, *sections = outline
    lines = [read] if isinstance(read, str) else read
    sources = Section("What was read", [format_note(str(line)) for line in lines])
    return _render_template(
        "report.html",
        title=title,
        lead=lead,
        narrow_figure=base64.b64encode(narrow_figure).decode(),
        figures=[(base64.b64encode(image).decode(), caption) for image, caption in figures],
        sections=[*sections, sources, methods],
    )


def _render_template(template: str, **content: object) -> str:
    return str(_create_environment().get_template(template).render(content))


def _create_environment() -> Any:
    jinja2 = import_extra("jinja2", "report")
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("howsparse.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["table"] = lambda block: isinstance(block, Table)
    environment.tests["bullets"] = lambda block: isinstance(block, Bullets)
    return environment
