"""Connecting to a Dask scheduler."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from howsparse._errors import InputError, import_extra

_TIMEOUT_SECONDS = 10


@contextmanager
def connect_scheduler(address: str | None) -> Iterator[None]:
    """Make the scheduler at an address the active one; without an address, do nothing."""
    if address is None:
        yield
        return
    distributed = import_extra("distributed", "dask")
    # Its log would repeat, as tracebacks, what the errors below say in a line.
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    try:
        client = distributed.Client(address, timeout=_TIMEOUT_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(f"No Dask scheduler answers at --scheduler {address}: {error}") from None
    with client:
        try:
            client.wait_for_workers(1, timeout=_TIMEOUT_SECONDS)
        except TimeoutError:
            raise InputError(
                f"The scheduler at {address} has no worker. Start one with: dask worker {address}"
            ) from None
        yield


@contextmanager
def connect_workers(scheduler: str | None) -> Iterator[None]:
    """Send joblib's tasks to the scheduler at an address, if there is one."""
    from joblib import parallel_config

    with (
        connect_scheduler(scheduler),
        parallel_config("dask", n_jobs=-1) if scheduler else nullcontext(),
    ):
        yield
