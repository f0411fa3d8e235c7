import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest

from howsparse.cli import main


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def run(capsys):
    def run_command(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Run(status, *capsys.readouterr())

    return run_command


@pytest.fixture(autouse=True)
def frame(tmp_path, monkeypatch):
    """Three clear effects among 30 features, saved as data.csv in the working directory."""
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(4)
    frame = pd.DataFrame(rng.normal(size=(80, 30))).add_prefix("x")
    frame["y"] = 2 * (frame["x0"] + frame["x1"] + frame["x2"]) + rng.normal(size=80)
    frame.to_csv("data.csv", index=False)
    return frame


@pytest.fixture
def distributed(monkeypatch):
    """Dask, kept from looking for the route to an outside address."""
    module = pytest.importorskip("distributed")
    monkeypatch.setattr(module.utils, "_get_ip", lambda *_, **__: "127.0.0.1")
    return module
