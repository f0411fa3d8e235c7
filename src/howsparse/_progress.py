"""Progress reports and heartbeats for the caller's ``progress`` callback."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field

_HEARTBEAT_INTERVAL = 1.0  # Seconds. No single step of the work takes much longer than this.


@dataclass
class _Listener:
    progress: Callable[[int], object]
    count: int = 0
    last: float = field(default_factory=time.monotonic)


_listener: ContextVar[_Listener | None] = ContextVar("listener", default=None)


@contextmanager
def route_progress(progress: Callable[[int], object] | None) -> Iterator[None]:
    """Send `report_count` and `send_heartbeat` to this function, in this thread."""
    token = _listener.set(None if progress is None else _Listener(progress))
    try:
        yield
    finally:
        _listener.reset(token)


def report_count(count: int) -> None:
    """Report that the test of ``count`` begins."""
    if listener := _listener.get():
        listener.count = count
        listener.progress(count)
        listener.last = time.monotonic()


def add_heartbeats[T](steps: Iterable[T]) -> Iterator[T]:
    """Yield the steps of a loop, calling `send_heartbeat` after each."""
    for step in steps:
        yield step
        del step  # It may be a large block: free it before the next is allocated.
        send_heartbeat()


def send_heartbeat() -> None:
    """Report the current count again if `_HEARTBEAT_INTERVAL` has elapsed."""
    if (listener := _listener.get()) and time.monotonic() - listener.last > _HEARTBEAT_INTERVAL:
        report_count(listener.count)
