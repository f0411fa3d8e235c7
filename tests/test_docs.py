"""The documentation's Python snippets run, and print what it shows.

A page's snippets run in order. A `text` block straight after one is its output. The command lines
run in cli/test_documented.py, and the site's build checks the links.
"""

import doctest
import re
import tomllib
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import howsparse
from howsparse._records import Record

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)


def read_page(path):
    return (ROOT / path).read_text("utf-8")


def is_output_shown(shown, printed):
    # Another processor rounds differently, which can move a p-value by one null draw.
    shown = re.sub(r"(?<=\(p = )[\d.e-]+", "...", shown)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    return doctest.OutputChecker().check_output(shown, printed, flags)


@pytest.mark.parametrize(
    "page", [p for p in PAGES if SNIPPET.search(read_page(p))], ids=lambda p: p.name
)
def test_snippets_run_and_print_what_is_shown(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for code, shown in SNIPPET.findall(read_page(page)):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        assert not shown or is_output_shown(shown, printed), f"{code}\nprints\n\n{printed}"
    plt.close("all")


def test_the_reference_has_every_public_name():
    listed = re.findall(r"^\.\. auto\w+:: (\w+)", read_page("docs/reference.md"), re.M)
    public = {*howsparse.__all__, *howsparse.files.__all__, *howsparse.estimators.__all__}
    # Records are exported only so that the report can render them.
    records = {record.__name__ for record in Record.__subclasses__()}
    assert public - records - set(listed) == set()


def test_the_readme_lists_every_extra():
    extras = tomllib.loads(read_page("pyproject.toml"))["project"]["optional-dependencies"]
    assert [extra for extra in extras if f"`{extra}`" not in read_page("README.md")] == []


def test_the_version_is_the_same_everywhere():
    version = howsparse.__version__
    assert tomllib.loads(read_page("pyproject.toml"))["project"]["version"] == version
    assert f"\nversion: {version}\n" in read_page("CITATION.cff")
    assert f"\n## {version}\n" in read_page("CHANGELOG.md")
