"""Dask arrays on a real cluster of two worker processes."""

import os
import signal
from contextlib import suppress

import dask.array as da
import numpy as np
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal

from howsparse import sparsity_bound
from howsparse.data import prepare_problem
from howsparse.storage import _stores


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "tcp://127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **loopback) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture
def data(client, monkeypatch):
    monkeypatch.setattr(_stores, "BLOCK_COLUMNS", 50)
    X = da.random.default_rng(3).standard_normal((100, 300), chunks=(100, 50)).persist()
    local = X.compute()
    y = 2 * local[:, [0, 120, 299]].sum(axis=1) + np.random.default_rng(4).standard_normal(100)
    return X, local, y


def test_products_run_on_the_workers(client, data):
    X, local, y = data
    design = prepare_problem(X, y).design
    process_ids = set(design.map_blocks(lambda block, part: os.getpid()))
    assert process_ids <= set(client.run(os.getpid).values())
    assert_allclose(design.correlate(y), prepare_problem(local, y).design.correlate(y), atol=1e-5)


def test_a_killed_worker_changes_nothing(client, data):
    X, local, y = data
    undisturbed = sparsity_bound(X, y)
    keys_by_worker = client.has_what()
    killed_pid = client.run(os.getpid)[
        max(keys_by_worker, key=lambda worker: len(keys_by_worker[worker]))
    ]

    def kill_worker(k):
        # On a busy machine, a heartbeat repeats the count after the worker has ended.
        if k == 0:
            with suppress(ProcessLookupError):
                os.kill(killed_pid, signal.SIGTERM if os.name == "nt" else signal.SIGKILL)

    disturbed = sparsity_bound(X, y, progress=kill_worker)
    client.wait_for_workers(2)
    assert killed_pid not in client.run(os.getpid).values()
    assert disturbed.lower == undisturbed.lower == sparsity_bound(local, y).lower == 3
    assert disturbed.witness == undisturbed.witness
    assert_array_equal(disturbed.pvalues, undisturbed.pvalues)
