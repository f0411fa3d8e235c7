"""Block sizes for X, and checks of available memory."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from howsparse._errors import InfeasibleError

BLOCK_COLUMNS = 2048
"""A block's product with a thousand vectors then stays in the processor's cache."""
BLOCK_ENTRIES = 2**24
"""That product then takes a fraction of a second, after which Python can act on Ctrl-C."""
TILE_ENTRIES = 2**16
"""Arrays of this many entries stay in the processor's cache between elementwise operations."""
_UNCHECKED_BYTES = 2**26
"""Smaller allocations are not checked: importing the libraries takes more."""
_ROOT = Path("/")
_CGROUP_FILES = {
    # By controller: mount point, limit file, usage file, and the key of the page cache.
    "": ("sys/fs/cgroup", "memory.max", "memory.current", "{}_file"),
    "memory": (
        "sys/fs/cgroup/memory",
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        "total_{}_file",
    ),
}


def split_range(start: int, stop: int, width: int) -> list[slice]:
    """Split a range into slices of at most ``width``."""
    return [slice(left, min(left + width, stop)) for left in range(start, stop, width)]


def split_tiles(n_rows: int, n_columns: int, min_width: int = 64) -> list[slice]:
    """Split columns into cache-sized tiles. Narrow tiles would be slow to read in C order."""
    return split_range(0, n_columns, max(min_width, TILE_ENTRIES // n_rows))


def split_dense_columns(n_rows: int, n_columns: int) -> list[slice]:
    """Split columns into slices that are small enough to hold as dense arrays."""
    return split_range(0, n_columns, max(BLOCK_ENTRIES // n_rows, 8))


def check_memory(n_bytes: float, what: str, advice: str = "") -> None:
    """Raise `InfeasibleError` if an allocation exceeds the available memory.

    Parameters
    ----------
    n_bytes : float
        The memory that is about to be allocated.
    what : str
        What needs it, as the subject of a sentence.
    advice : str
        A sentence on how to avoid the allocation.

    Examples
    --------
    >>> check_memory(8 * 100 * 200, "A table of 100 x 200")
    """
    if n_bytes <= _UNCHECKED_BYTES:
        return
    available, limit = min(_list_memory_limits())
    if n_bytes > available:
        raise InfeasibleError(
            f"{what} needs {n_bytes / 1e9:,.1f} GB of memory, and {available / 1e9:,.1f} GB is "
            f"available{limit}. {advice}".rstrip()
        )


def has_free_memory(n_bytes: float) -> bool:
    """Whether an optional allocation of ``n_bytes`` fits in the available memory."""
    return n_bytes <= _UNCHECKED_BYTES or n_bytes <= min(_list_memory_limits())[0]


def _list_memory_limits() -> Iterator[tuple[int, str]]:
    """Yield the free bytes under each memory limit, with its description for error messages."""
    import psutil

    yield psutil.virtual_memory().available, ""
    for free_bytes in _list_cgroup_free_bytes():
        yield max(free_bytes, 0), " within the memory limit of this container or job"
    if sys.platform != "win32":
        import resource

        if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
            free_bytes = limit - psutil.Process().memory_info().vms
            yield max(free_bytes, 0), " within the limit on address space (ulimit -v)"


def _list_cgroup_free_bytes() -> Iterator[int]:
    """Yield the free bytes of the process's cgroup and its ancestors, for cgroup v1 and v2."""
    try:
        lines = (_ROOT / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for _, controller, path in (line.split(":", 2) for line in lines):
        if controller not in _CGROUP_FILES:
            continue
        mount, limit, use, cache = _CGROUP_FILES[controller]
        own = Path(path.lstrip("/"))
        for directory in (_ROOT / mount / group for group in (own, *own.parents)):
            # A container shows only its own part of the path, and "max" stands for no limit.
            with suppress(OSError, ValueError):
                free_bytes = int((directory / limit).read_text()) - int(
                    (directory / use).read_text()
                )
                stats = dict(map(str.split, (directory / "memory.stat").read_text().splitlines()))
                keys = (cache.format(state) for state in ("active", "inactive"))
                yield free_bytes + sum(int(stats.get(key, 0)) for key in keys)
