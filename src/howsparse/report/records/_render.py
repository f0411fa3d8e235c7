"""The dispatch from the type of a record to its text."""

from functools import singledispatch
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

from howsparse._records import Record


@singledispatch
def render_record(record: Record) -> str:
    """The finding of a note, or the name of a nonlinear term or a dependence term."""
    raise NotImplementedError(f"No renderer is registered for {type(record).__name__}.")


@singledispatch
def render_advice(record: Record) -> str:
    """What the user can do about a note. The methods paragraph of a report omits it."""
    return ""


def render_finding(record: Record) -> str:
    """The text of a record, without its advice."""
    _import_renderer(type(record))
    return render_record(record)


def render_with_advice(record: Record) -> str:
    """The finding of a record, followed by its advice."""
    return f"{render_finding(record)} {render_advice(record)}".rstrip()


def _import_renderer(record_type: type[Record]) -> None:
    """Import this package's modules until one has registered ``record_type``.

    Each imports the package that defines its records, and with it Polars or Numba. So those named
    after a parent package of ``record_type`` come first, and the others are rarely imported.
    """
    if _has_renderer(record_type):
        return
    names = [module.name for module in iter_modules([str(Path(__file__).parent)])]
    parents = [f"_{name}" for name in reversed(record_type.__module__.split("."))]
    for name in [name for name in parents if name in names] + names:
        import_module(f"{__package__}.{name}")
        if _has_renderer(record_type):
            return


def _has_renderer(record_type: type[Record]) -> bool:
    return any(base in render_record.registry for base in record_type.__mro__[:-1])
