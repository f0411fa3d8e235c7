"""Execution of the tasks of any scan: workers, progress, the checkpoint and termination."""

import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import batched
from typing import Any, Protocol

from howsparse._types import Label
from howsparse.analyses.options import limit_threads
from howsparse.analyses.scan._checkpoint import Checkpoint
from howsparse.analyses.scan._result import Region

_TASKS_PER_WORKER = 6  # Queued tasks hold their data in memory, and with fewer the workers idle.


class ScanTask(Protocol):
    """A picklable unit of work for one worker."""

    def run(self) -> list[Region]:
        """Test the task's regions. Only a `HowsparseError` is recorded as a region's failure."""


def run_tasks(
    generate_tasks: Callable[[set[Label]], Iterable[ScanTask]],
    names: Sequence[Label],
    *,
    n_jobs: int | None,
    progress: Callable[..., object] | None,
    checkpoint: str | os.PathLike[str] | None,
    compute_fingerprint: Callable[[], str],
) -> list[Region]:
    """Run the tasks of a scan, and return their regions in the order of ``names``.

    Parameters
    ----------
    generate_tasks
        Receives the names that the checkpoint covers, and yields tasks for the others. A region's
        result must not depend on which are skipped.
    names
        The input regions. A locus covers those in its ``windows``.
    n_jobs
        The number of joblib workers.
    progress
        Is called with the number of finished input regions and their total.
    checkpoint
        The file to resume from, if it exists, and to append finished regions to.
    compute_fingerprint
        Returns a hash of the data and options. It is called only with a ``checkpoint``.
    """
    store = None if checkpoint is None else Checkpoint(checkpoint, compute_fingerprint())
    regions = [] if store is None else list(store.regions)
    finished = {name for region in regions for name in region.input_names}
    report_progress = progress or (lambda *_: None)
    report_progress(len(finished), len(names))
    with exit_on_sigterm(), closing(_execute_tasks(generate_tasks(set(finished)), n_jobs)) as runs:
        for new_regions in runs:
            if store is not None and new_regions:
                store.append_regions(new_regions)
            regions += new_regions
            finished.update(name for region in new_regions for name in region.input_names)
            report_progress(len(finished), len(names))
    by_input_name = {region.input_names[0]: region for region in regions}
    return [by_input_name[name] for name in names if name in by_input_name]


@contextmanager
def exit_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into `SystemExit`, on which joblib terminates its workers.

    The default action would orphan them. A handler that the application installed is kept.
    """
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _execute_tasks(tasks: Iterable[ScanTask], n_jobs: int | None) -> Any:
    """Yield the regions of each task as it finishes."""
    from joblib import Parallel, delayed, effective_n_jobs

    if (worker_count := effective_n_jobs(n_jobs)) == 1:
        # Setting the limit costs milliseconds, which would dominate small tasks.
        with limit_threads(1):
            yield from (task.run() for task in tasks)
        return
    parallel = Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
    # joblib would consume the iterator from its own threads, so batches are materialised here.
    for batch in batched(tasks, _TASKS_PER_WORKER * worker_count, strict=False):
        yield from parallel(map(delayed(_run_single_threaded), batch))


def _run_single_threaded(task: ScanTask) -> list[Region]:
    """Rounding depends on the number of BLAS threads, and the result must not."""
    with limit_threads(1):
        return task.run()
