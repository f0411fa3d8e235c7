import html
import os
import re
import shutil
import stat
import subprocess
import sys
from dataclasses import dataclass, replace

import pytest

import howsparse
from howsparse._records import Record
from howsparse.report import write_atomically
from howsparse.report._methods import write_methods_paragraph
from howsparse.report.records._render import render_advice, render_record

pytest.importorskip("jinja2")
pytest.importorskip("matplotlib")

NAMES = ("<script>document.title='ran'</script>", r"$\frac{ {{7*7}} & " + "w" * 40 + "$")

# Runs in a page that frames the report at a phone's width, and records its measurements.
PROBE = """<iframe id="frame" width="360" height="800" srcdoc="{page}"></iframe><pre id="out"></pre>
<script>frame.onload = () => {{
  const page = frame.contentDocument, root = page.documentElement;
  out.textContent = [
    "title=" + page.title,
    "scripts=" + page.scripts.length,
    "drawn=" + [...page.images].filter(image => image.naturalWidth > 0).length,
    "overflow=" + (root.scrollWidth - root.clientWidth),
    page.body.innerText,
  ].join("\\n");
  frame.remove();
}}</script>"""


@dataclass(frozen=True)
class AdvisedNote(Record):
    finding: str


render_record.register(AdvisedNote, lambda note: note.finding)
render_advice.register(AdvisedNote, lambda note: "Rename it.")


def test_the_report_has_all_its_parts_and_needs_no_other_file(bound):
    page = bound.to_html(read=["Read 80 rows of <data>.csv."])
    for phrase in [
        "At least 2 of the 1,200 features matter",
        "<li>independent errors</li>",
        "Read 80 rows of &lt;data&gt;.csv.",
        f"howsparse {howsparse.__version__}",
        "random seed 17",
    ]:
        assert phrase in page
    links = re.findall(r'(?:src|href)="([^"]*)"', page)
    assert sum(link.startswith("data:image/svg") for link in links) == 4
    assert all(link.startswith("data:") for link in links)


def test_a_report_on_zscores_is_small_and_repeatable(zscore_bound):
    page = zscore_bound.to_html()
    assert "1,000,000 z-scores" in page
    assert "What was read" not in page
    assert len(page) < 200_000
    assert zscore_bound.to_html() == page


def test_names_are_escaped_in_a_notebook(bound):
    fragment = replace(bound, witness=NAMES)._repr_html_()
    assert "<script" not in fragment
    assert "mathjax_ignore" in fragment
    assert all(name in html.unescape(fragment) for name in NAMES)


def test_the_report_opens_in_a_browser_at_a_phones_width(bound, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if browser is None:
        pytest.skip("Chromium is not installed")
    replace(bound, witness=NAMES).save_report(tmp_path / "report.html", read=NAMES)
    page = html.escape((tmp_path / "report.html").read_text(encoding="utf-8"))
    (tmp_path / "probe.html").write_text(PROBE.format(page=page), encoding="utf-8")
    flags = [
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
        "--disable-sync",
        f"--user-data-dir={tmp_path / 'profile'}",
    ]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [browser, *flags, "--dump-dom", (tmp_path / "probe.html").as_uri()]
    dom = subprocess.run(command, capture_output=True, check=True, timeout=120).stdout.decode()
    found = html.unescape(re.search(r'<pre id="out">(.*?)</pre>', dom, re.DOTALL)[1])
    assert found.splitlines()[:4] == ["title=Sparsity bound", "scripts=0", "drawn=4", "overflow=0"]
    assert all(name in found for name in NAMES)


def test_a_missing_extra_is_named_and_overwrites_nothing(bound, tmp_path, monkeypatch):
    path = tmp_path / "report.html"
    path.write_text("earlier")
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ModuleNotFoundError, match="extra 'report'"):
        bound.save_report(path)
    assert path.read_text() == "earlier"
    assert bound._repr_html_() is None


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_no_temporary_file(tmp_path, monkeypatch, failure):
    def raise_failure(_):
        raise failure

    path = tmp_path / "out.json"
    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", raise_failure)
    with pytest.raises(type(failure)):
        write_atomically(path, "later")
    assert path.read_text() == "earlier"
    assert list(tmp_path.iterdir()) == [path]


def test_an_error_names_the_file_that_was_asked_for(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"out\.json"):
        write_atomically(tmp_path / "absent" / "out.json", "text")


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_atomic_write_preserves_links_permissions_and_pipes(tmp_path):
    path, link, pipe = (tmp_path / name for name in ("out", "link", "pipe"))
    path.touch(0o600)
    link.symlink_to(path)
    write_atomically(link, "é")
    assert link.is_symlink()
    assert path.read_bytes() == "é".encode()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600

    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"bytes")
        assert reader.read() == b"bytes"
    assert pipe.is_fifo()


def test_the_methods_paragraph_is_self_contained(bound_with_sets, unrejected):
    notes = (AdvisedNote("2 rows left."), AdvisedNote("IDs are no features: left out 'St. Id'."))
    data = replace(bound_with_sets.data, n_groups=20, note_records=notes)
    result = replace(
        bound_with_sets, data=data, nonlinear_terms=("a link",), dependence_terms=("a drift",)
    )
    assert data.notes[0] == "2 rows left. Rename it."
    paragraph = write_methods_paragraph(result)
    for phrase in [
        "1,200 features in 80 rows, adjusting for sex, with errors clustered in 20 groups",
        "1 constant column (flat) and 1 duplicate column (echo). 2 rows left. IDs are",
        "left out 'St. Id'. For k",
        "not rejected was 2 (p = 0.003 for k = 1; p = 0.41 for k = 2)",
        "It assumes: (1) independent errors.",
        "included a drift. The selected model included a link. Bayes factors",
    ]:
        assert phrase in paragraph
    assert paragraph in html.unescape(result.to_html())
    assert "at most 2 of the 1,200 features matter (p = 0.41)" in write_methods_paragraph(
        unrejected
    )
