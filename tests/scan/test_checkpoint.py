"""Interrupted scans, and the checkpoint from which they resume."""

import base64
import json
import os
import pickle
import signal
import zlib

import numpy as np
import pytest
from scenarios.regions import draw_genotypes

from howsparse import InputError, sparsity_scan
from howsparse.analyses.scan import _task


@pytest.fixture(scope="module")
def arguments():
    rng = np.random.default_rng(0)
    X = draw_genotypes(rng, 100, 60, 0.9)
    X[:, 9] = X[:, 10]
    y = 2 * X[:, [10, 45]].sum(axis=1) + rng.standard_normal(100)
    return {"X": X, "y": y, "regions": 10, "chromosomes": np.repeat([1, 2, 3], 20)}


@pytest.fixture(scope="module")
def finished(arguments, tmp_path_factory):
    """An uninterrupted scan, and the content of its checkpoint."""
    path = tmp_path_factory.mktemp("scan") / "checkpoint"
    return sparsity_scan(**arguments, checkpoint=path), path.read_bytes()


@pytest.mark.parametrize("line_count", [0, 3])
def test_a_resumed_scan_equals_an_uninterrupted_one(arguments, finished, tmp_path, line_count):
    """The file ends within a line, as after a kill. The third region is half of its task."""
    lines, steps = finished[1].splitlines(keepends=True), []
    (path := tmp_path / "checkpoint").write_bytes(
        b"".join(lines[:line_count]) + lines[line_count][:30]
    )
    scan = sparsity_scan(**arguments, checkpoint=path, progress=lambda *step: steps.append(step))
    assert scan.to_json() == finished[0].to_json()
    assert steps[0] == (line_count, 6)
    assert [json.loads(line).get("pvalue") for line in path.read_text().splitlines()[1:]] == [
        region.pvalue for region in scan
    ]


def test_finished_regions_are_not_computed_again(arguments, finished, tmp_path, monkeypatch):
    (path := tmp_path / "checkpoint").write_bytes(finished[1])
    monkeypatch.delattr(_task.RegionTask, "run")
    scan = sparsity_scan(**arguments, checkpoint=path)
    assert scan.to_frame("signals").equals(finished[0].to_frame("signals"))


@pytest.mark.parametrize(
    "change",
    [
        lambda a: {"X": np.where(np.eye(100, 60, -99), 3, a["X"]).astype(np.int8)},
        lambda a: {"y": a["y"] + (np.arange(100) == 0)},
        lambda a: {"regions": 20},
        lambda a: {"chromosomes": np.repeat([1, 2], 30)},
        lambda a: {"covariates": np.arange(100) % 2},
        lambda a: {"groups": np.arange(100) // 2},
        lambda a: {"rng": 5},
        lambda a: {"confidence_level": 0.9},
    ],
)
def test_other_inputs_cannot_resume(arguments, finished, tmp_path, change):
    (path := tmp_path / "checkpoint").write_bytes(finished[1])
    with pytest.raises(InputError, match="written with other data, other options"):
        sparsity_scan(**arguments | change(arguments), checkpoint=path)
    assert path.read_bytes() == finished[1]


def test_a_foreign_file_is_neither_loaded_nor_replaced(arguments, finished, tmp_path):
    (path := tmp_path / "notes.txt").write_text("results")
    with pytest.raises(InputError, match="is not the checkpoint of a scan"):
        sparsity_scan(**arguments, checkpoint=path)
    assert path.read_text() == "results"
    state = base64.b64encode(zlib.compress(pickle.dumps(print))).decode()
    path.write_text(f"{finished[1].decode().splitlines()[0]}\n{json.dumps({'state': state})}\n")
    with pytest.raises(
        InputError, match=r"line 2 cannot be decoded: builtins\.print is not a result"
    ):
        sparsity_scan(**arguments, checkpoint=path)


@pytest.mark.skipif(os.name != "posix", reason="SIGTERM cannot be handled on Windows")
def test_sigterm_exits_and_keeps_the_finished_regions(arguments, tmp_path):
    def send_sigterm(done, total):
        if done:
            assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit, match="143"):
        sparsity_scan(**arguments, checkpoint=tmp_path / "checkpoint", progress=send_sigterm)
    assert json.loads((tmp_path / "checkpoint").read_text().splitlines()[1])["lower"] == 1
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
