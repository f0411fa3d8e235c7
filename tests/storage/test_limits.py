"""Limits on memory."""

import subprocess
import sys

import pytest

from howsparse import InfeasibleError
from howsparse.storage import _memory, check_memory

CGROUPS = {
    "v2": {
        "proc/self/cgroup": "0::/job/step",
        "sys/fs/cgroup/job/step/memory.max": "max",
        "sys/fs/cgroup/job/memory.max": "500000000",
        "sys/fs/cgroup/job/memory.current": "400000000",
        "sys/fs/cgroup/job/memory.stat": "active_file 60000000\ninactive_file 40000000",
    },
    "v1": {
        "proc/self/cgroup": "5:cpu,cpuacct:/\n4:memory:/docker/1f3a\n0::/",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "500000000",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": "400000000",
        "sys/fs/cgroup/memory/memory.stat": "total_inactive_file 100000000",
    },
}


@pytest.mark.parametrize("version", CGROUPS)
def test_a_containers_limit_is_respected(version, tmp_path, monkeypatch):
    for name, text in CGROUPS[version].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(_memory, "_ROOT", tmp_path)
    check_memory(0.19e9, "X")
    with pytest.raises(InfeasibleError, match=r"0\.2 GB is available within .* container"):
        check_memory(0.21e9, "X")


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces the limit.")
def test_a_limit_on_address_space_is_respected():
    script = (
        "import psutil, resource; from howsparse.storage import check_memory;"
        "limit = psutil.Process().memory_info().vms + 10**8;"
        "resource.setrlimit(resource.RLIMIT_AS, (limit, limit)); check_memory(2e8, 'X')"
    )
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "0.1 GB is available within the limit on address space" in run.stderr
