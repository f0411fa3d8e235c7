import os
import subprocess
import sys

KERNEL = (
    "from howsparse._compile import compiled\n@compiled\ndef double_value(x):\n    return 2 * x\n"
)


def test_a_kernel_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "kernel.py").write_text(KERNEL)
    # A file at the directory's path blocks root too, which permissions do not.
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    names = ("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR")
    output = subprocess.check_output(
        [sys.executable, "-c", "import kernel; print(kernel.double_value(21))"],
        cwd=tmp_path,
        env=os.environ | dict.fromkeys(names, str(blocked)),
    )
    assert output.split() == [b"42"]


def test_compiling_is_announced_once_and_loading_from_the_cache_is_not(tmp_path):
    script = (
        "import numpy as np; from howsparse.design._packed_kernels import pack_columns;"
        "[pack_columns(np.ones((1, 1), t), np.zeros((1, 1), 'u1'), *np.zeros((2, 1), int))"
        " for t in 'fd']"
    )
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    for expected_count in (1, 0):
        process = subprocess.run(
            [sys.executable, "-c", script], env=environment, capture_output=True, check=True
        )
        assert process.stderr.count(b"is compiling") == expected_count
