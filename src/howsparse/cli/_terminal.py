"""Messages and progress, on standard error."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from howsparse._wording import escape_control_characters

_PROGRESS_DELAY_SECONDS = 1.0


def log_line(line: str) -> None:
    """Print one line. Names from files cannot break it or control the terminal."""
    print(escape_control_characters(line), file=sys.stderr)


@contextmanager
def show_progress_bar(description: str, *, quiet: bool) -> Iterator[Callable[..., None]]:
    """Yield ``update(description=, completed=, total=)``.

    The bar appears only on a terminal, and only after `_PROGRESS_DELAY_SECONDS`.
    """
    state: dict[str, Any] = {"description": description, "total": None}
    bars: list[Any] = []

    def update_bar(**fields: Any) -> None:
        state.update(fields)
        for bar in bars:
            bar.update(bar.task_ids[0], **state)

    if quiet or not sys.stderr.isatty():
        yield update_bar
        return
    with ExitStack() as stack:

        def start_bar() -> None:
            bar = _create_bar()
            bar.add_task(**state)
            bars.append(stack.enter_context(bar))

        timer = threading.Timer(_PROGRESS_DELAY_SECONDS, start_bar)
        timer.start()
        try:
            yield update_bar
        finally:
            timer.cancel()
            timer.join()


def _create_bar() -> Any:
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
    )
