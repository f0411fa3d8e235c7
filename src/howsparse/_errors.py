"""The exceptions and warnings of the package."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class HowsparseError(ValueError):
    """Base of every error that howsparse raises about its input."""


class InputError(HowsparseError):
    """The data or an option is malformed."""


class InfeasibleError(HowsparseError):
    """The data are well formed, but the chosen method cannot be run or trusted on them."""


class ConvergenceWarning(UserWarning):
    """A solver stopped before its optimality conditions held."""


@contextmanager
def naming_response(name: object) -> Iterator[None]:
    """Prefix an error's message with the ``name`` of the response that caused it."""
    try:
        yield
    except HowsparseError as error:
        raise type(error)(f"Response {name!r}: {error}") from error


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or raise an error that names the extra that installs it."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f"{module} is not installed. It comes with the extra '{extra}': "
            f'run pip install "howsparse[{extra}]", or in a clone, pip install ".[{extra}]"',
            name=error.name,
        ) from error
