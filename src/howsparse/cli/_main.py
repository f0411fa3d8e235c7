"""Parsing the command line, and turning every failure into one line and an exit status."""

import gc
import io
import os
import sys
import textwrap
import warnings
from collections.abc import Sequence
from typing import Any

import howsparse
from howsparse._errors import HowsparseError
from howsparse.cli._messages import spell_as_options
from howsparse.cli._terminal import log_line

_FAILURE, _USAGE, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line, and return its exit status.

    Parameters
    ----------
    argv : sequence of str, optional
        The arguments. By default those of the process, which is then expected to end.

    Examples
    --------
    >>> main(["bound", "absent.csv", "--target", "y"])
    1
    """
    if argv is None:
        _configure_process()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            status = _run_command(sys.argv[1:] if argv is None else list(argv))
        sys.stdout.flush()
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more on exit, and would then complain.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("HOWSPARSE_TRACEBACK"):
            raise
        log_line(f"howsparse: error: {_describe_error(error)}")
        return _FAILURE
    finally:
        if argv is None:
            # Avoids the final collection, which would visit every object that Numba created.
            gc.freeze()
    return status


def _run_command(tokens: list[str]) -> int:
    from cyclopts import App, CycloptsError, Parameter

    from howsparse.cli import _example, _infer, _plan, _scan

    app = App(
        name="howsparse",
        help=howsparse.__doc__,
        version=howsparse.__version__,
        help_format="markdown",
        default_parameter=Parameter(negative=(), show_default=False),
    )
    commands: dict[str, Any] = {
        "bound": _infer.run_bound_command,
        "test": _infer.run_test_command,
        "curve": _infer.run_curve_command,
        "scan": _scan.scan,
        "power": _plan.power,
        "sample-size": _plan.sample_size,
        "detectable": _plan.detectable,
        "check-level": _plan.check_level,
        "example": _example.example,
    }
    for order, (name, command) in enumerate(commands.items()):
        app.command(command, name, sort_key=order)
    try:
        run, arguments, _ = app.parse_args(tokens, print_error=False, exit_on_error=False)
    except CycloptsError as error:
        # The parser wraps the ValueError of an option group that validates its own fields.
        if isinstance(error.__context__, HowsparseError):
            raise error.__context__ from None
        error.verbose = False
        known = " ".join(["howsparse", *(token for token in tokens[:1] if token in app)])
        log_line(f"howsparse: error: {_join_lines(str(error))} See: {known} --help")
        return _USAGE
    run(*arguments.args, **arguments.kwargs)
    return 0


def _configure_process() -> None:
    # Imports create many objects and free none, so frequent collections only cost time.
    gc.set_threshold(200_000)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")


def _describe_error(error: Exception) -> str:
    if isinstance(error, HowsparseError):
        return spell_as_options(_join_lines(str(error)))
    if isinstance(error, ModuleNotFoundError):
        return _join_lines(str(error))
    # Under such a limit, libraries fail to load or to start threads, with errors of any kind.
    if (limit := _get_address_space_limit()) and not getattr(error, "filename", None):
        return (
            f"The address space is limited to {limit / 1e9:.1f} GB, which is probably too little "
            f"({type(error).__name__}: {textwrap.shorten(str(error), 100)}). Raise the limit "
            "(ulimit -v, or your job's virtual memory); each core reserves address space."
        )
    if isinstance(error, OSError):
        reason = _join_lines(error.strerror or str(error))
        return f"{error.filename}: {reason}." if error.filename else reason
    if isinstance(error, MemoryError):
        return "Out of memory. Save X as .npy, Zarr or PLINK .bed, which are read in blocks."
    return (
        f"Unexpected {type(error).__name__}: {_join_lines(str(error))} "
        "(set HOWSPARSE_TRACEBACK=1 to see where)"
    )


def _get_address_space_limit() -> int | None:
    if sys.platform == "win32":
        return None
    import resource

    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return None if limit == resource.RLIM_INFINITY else limit


def _join_lines(text: str) -> str:
    return " ".join(line.strip() for line in text.splitlines())


def _show_warning(message: Warning | str, *_: Any, **__: Any) -> None:
    log_line(f"howsparse: warning: {_join_lines(str(message))}")
