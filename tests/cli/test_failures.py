"""Errors are one line, and nothing is lost."""

import os
import select
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

import howsparse
from howsparse.cli import _cluster

COMMAND = [sys.executable, "-m", "howsparse"]
BOUND = "bound data.csv --target y"


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("bond", 2, "bond"),
        ("test data.csv --target y", 2, "--k0"),
        ("test data.csv --target y --k0 1.5", 2, "'1.5' is not an integer"),
        (f"{BOUND} --noise loud", 2, "loud"),
        (f"{BOUND} --bogus", 2, "--bogus"),
        ("test data.csv --target y --k0 -1", 1, "--k0 must be an integer of at least 0"),
        (f"{BOUND} --confidence-level 95", 1, "--confidence-level must lie strictly between"),
        (f"{BOUND} --method best", 1, "'witness'"),
        (f"{BOUND} --decimal dot", 1, "decimal must be one of"),
        (f"{BOUND} --constants c_t", 1, "NAME=VALUE"),
        (f"{BOUND} --n-samples 9", 1, "--n-samples needs --zscores"),
        (f"{BOUND} --weights x3", 1, "--sample-weight must be finite and not negative"),
        (f"{BOUND} --weights x3", 1, " in line "),
        (f"{BOUND} --method chi2", 1, "needs --sigma,"),
        (f"{BOUND} --method ols --groups x3", 1, "cannot honour --groups"),
        (f"{BOUND} --method ols --background", 1, "cannot honour --background"),
        (f"{BOUND} --n-covariates-removed 79", 1, "--n-covariates-removed must be at most 76"),
        ("bound --zscores data.csv --event x0", 1, "--event needs data"),
        ("bound --zscores data.csv --sensitivity", 1, "--sensitivity needs rows"),
        ("bound", 1, "Name a data file"),
        ("bound data.csv", 1, "Name the response with --target"),
        ("bound absent.csv --target y", 1, "absent.csv does not exist"),
        ("bound . --target y", 1, "is a directory"),
        ("bound data.csv --target x00", 1, "Similar names are 'x0'"),
        ("bound --zscores data.csv --sigma 1", 1, "--sigma does not apply to z-scores"),
        ("bound --zscores data.csv --n-samples 9", 1, "--n-samples needs --correlations"),
        ("bound --zscores data.csv --ld data.csv --independent", 1, "contradict each other"),
        (f"{BOUND} --header-row 1.5", 2, "'1.5' is not an integer"),
        (f"{BOUND} -o out.xlsx", 1, "but not .xlsx"),
        ("power --coef 1y5 --k0 1 --n-samples 50", 1, "'1y5' is neither"),
        ("power --coef 1 --k0 1 --n-samples 50 --groups g", 1, "--groups needs a data file"),
        ("power --coef 1 --k0 1 --n-samples 50 --noise-sd 0", 1, "--noise-sd must"),
        ("power --coef 1 --k0 1 --n-samples 50,60 --plot a.bmp", 1, "ending must be one of"),
        ("check-level --k0 1", 1, "Name a data file"),
    ],
)
def test_errors_are_one_line(run, line, status, message):
    result = run(line, "--quiet")
    assert (result.status, result.out) == (status, "")
    (error,) = result.err.splitlines()
    assert error.startswith("howsparse: error: ")
    assert message in error


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o data.csv", "would change the input data.csv"),
        ("--report link.csv", "would change the input data.csv"),
        ("--covar c.bed -o c.fam", "would change the input c.fam"),
        ("--kinship k -o k.rel.id", "would change the input k.rel.id"),
        ("-o same --report ./same", "named for two outputs"),
        ("-o absent/answer.txt", "the directory absent does not exist"),
        ("--report .", "is a directory"),
    ],
)
def test_invalid_output_paths_raise_before_the_analysis(run, monkeypatch, options, message):
    monkeypatch.setattr(howsparse, "sparsity_bound", lambda *_, **__: pytest.fail("It ran."))
    os.link("data.csv", "link.csv")
    Path("c.fam").write_text("kept")
    for name in ("k.rel", "k.rel.id"):
        Path(name).write_text("1")
    before = Path("data.csv").read_bytes()
    assert message in run(f"{BOUND} {options}").err
    assert (Path("data.csv").read_bytes(), Path("c.fam").read_text()) == (before, "kept")


def test_inputs_given_by_a_pattern_are_protected(run):
    assert "would change the input" in run("bound d*.csv --target y -o data.csv").err


@pytest.mark.parametrize(("failure", "status"), [(KeyboardInterrupt, 130), (MemoryError, 1)])
def test_a_failed_run_overwrites_nothing(run, monkeypatch, failure, status):
    def raise_failure(*_, **__):
        raise failure

    monkeypatch.setattr(howsparse.SparsityBound, "to_html", raise_failure)
    for name in ("old.txt", "old.html"):
        Path(name).write_text("kept")
    assert run(f"{BOUND} -o old.txt --report old.html").status == status
    assert {path.name: path.read_text() for path in Path().glob("old*")} == {
        "old.txt": "kept",
        "old.html": "kept",
    }


def test_a_missing_extra_is_named_before_the_analysis(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    result = run(f"{BOUND} --report page.html")
    (error,) = result.err.splitlines()
    assert result.status == 1
    assert "the extra 'report'" in error


def test_a_limit_on_the_address_space_is_named(run, monkeypatch):
    def raise_failure(*_, **__):
        raise ImportError("failed to map segment from shared object")

    resource = pytest.importorskip("resource")
    monkeypatch.setattr(resource, "getrlimit", lambda _: (10**9, 10**9))
    monkeypatch.setattr(howsparse, "sparsity_bound", raise_failure)
    assert "limited to 1.0 GB" in run(BOUND).err


def test_the_readers_come_with_the_package():
    subprocess.run(
        [sys.executable, "-c", "import howsparse; howsparse.files.read_data"], check=True
    )


def test_an_unreachable_scheduler_is_reported(run, monkeypatch, distributed):
    monkeypatch.setattr(_cluster, "_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        result = run(f"{BOUND} --scheduler tcp://127.0.0.1:{closed.getsockname()[1]}")
    (error,) = result.err.splitlines()
    assert "No Dask scheduler answers" in error


def test_markup_and_control_characters_in_names_are_escaped(run, frame):
    names = {"x0": "[bold red]a[/]", "x1": "\x1b[2Jb", "y": "\x1b]0;y\x07"}
    frame.rename(columns=names).assign(**{"\x1b[31mnote": "text"}).to_csv("odd\x1b[1m.csv")
    result = run("bound --details", "odd\x1b[1m.csv", "--target", names["y"])
    assert "[bold red]a[/]" in result.out
    assert "\x1b" not in result.out + result.err


def test_a_process_reads_standard_input_with_few_imports():
    with open("data.csv") as data:
        done = subprocess.run(
            [sys.executable, "-X", "importtime", *COMMAND[1:], "bound", "-", "--target", "y"],
            stdin=data,
            capture_output=True,
            text=True,
            check=True,
        )
    assert "At least 3" in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "polars" in imported
    assert not imported & {"rich", "pandas", "sklearn", "matplotlib", "scipy.stats", "dask"}


@pytest.mark.skipif(sys.platform == "win32", reason="needs a pseudo-terminal")
def test_a_terminal_gets_a_bar_and_ctrl_c_is_quiet():
    screen, terminal = os.openpty()
    line = "power --coef 1 --n-features 50 --n-samples 50 --k0 1 --n-draws 100000"
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen([*COMMAND, *line.split()], stderr=terminal, env=environment) as process:
        shown = b""
        try:
            while b"%" not in shown and select.select([screen], [], [], 120)[0]:
                shown += os.read(screen, 4096)
            process.send_signal(signal.SIGINT)
            while process.poll() is None or select.select([screen], [], [], 0)[0]:
                shown += os.read(screen, 4096) if select.select([screen], [], [], 0.1)[0] else b""
        finally:
            process.kill()
            os.close(screen)
            os.close(terminal)
    assert process.returncode == 130
    assert b"Simulating" in shown
    assert b"Traceback" not in shown
