"""Sections laid out as plain text. Lines are never wrapped, so that no name is split."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from howsparse._wording import escape_control_characters
from howsparse.planning import Planned
from howsparse.report._document import Bullets, Section, Table
from howsparse.report._outline import build_brief_outline, build_full_outline
from howsparse.report._plan_outline import build_plan_outline
from howsparse.results import Result


def render_brief_text(result: Result) -> str:
    """What ``print`` shows of a test or a bound."""
    return render_sections(build_brief_outline(result))


def render_full_text(result: Result) -> str:
    """The long form, with its tables."""
    return render_sections(build_full_outline(result))


def render_plan_text(result: Planned) -> str:
    """What ``print`` shows of a planning result."""
    return render_sections(build_plan_outline(result))


def render_sections(sections: Iterable[Section]) -> str:
    """Sections as text."""
    return "\n\n".join(
        "\n".join(_generate_lines(section)) for section in sections if section.blocks
    )


def _generate_lines(section: Section) -> Iterator[str]:
    if section.title:
        yield from (section.title, "-" * len(section.title))
    for previous, block in pairwise(["", *section.blocks]):
        if previous and Table in (type(previous), type(block)):
            yield ""
        if isinstance(block, Table):
            yield from _generate_table_lines(block)
        elif isinstance(block, Bullets):
            yield block.lead
            yield from (f"  - {escape_control_characters(entry)}" for entry in block.entries)
        else:
            yield escape_control_characters(block)


def _generate_table_lines(table: Table) -> Iterator[str]:
    rows = [list(map(escape_control_characters, row)) for row in (table.header, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (
            cell.rjust(width) if j in table.numeric else cell.ljust(width)
            for j, (cell, width) in enumerate(zip(row, widths, strict=True))
        )
        yield f"  {'  '.join(cells)}".rstrip()
