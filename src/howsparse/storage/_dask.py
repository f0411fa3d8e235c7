"""Running work on the chunks of a Dask array, with whichever scheduler is active."""

import sys
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any


def run_on_chunks[T](
    function: Callable[..., Iterable[T]], jobs: Iterable[tuple[list[Any], Any]]
) -> Iterator[T]:
    """Yield the items of ``function(arrays, argument)`` for each job, computed on the workers.

    Jobs are submitted in batches, which bounds the memory of pending results and lets the caller
    stop early.
    """
    import dask

    with _allow_large_graphs():
        shared = dask.delayed(partial(_call_function, _Opaque(function)), traverse=False).persist()
    pending, batch_size = iter(jobs), 4 * _count_threads()
    while batch := list(islice(pending, batch_size)):
        tasks = [shared(arrays, _Opaque(argument)) for arrays, argument in batch]
        with _allow_large_graphs():
            results = dask.compute(*tasks)
        for items in results:
            yield from items


@contextmanager
def _allow_large_graphs() -> Iterator[None]:
    # The vectors of a pass travel in the graph on purpose: the scheduler can send them again when
    # a worker dies, which it cannot do for scattered data.
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sending large graph")
        yield


class _Opaque:
    """A value in which Dask does not look for keys, tasks or collections."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _call_function(function: _Opaque, arrays: list[Any], argument: _Opaque) -> list[Any]:
    return list(function.value(arrays, argument.value))


def _count_threads() -> int:
    from dask.system import CPU_COUNT

    try:
        return max(sum(sys.modules["distributed"].default_client().nthreads().values()), 1)
    except KeyError, ValueError:
        return CPU_COUNT
