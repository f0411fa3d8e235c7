"""Checks of scalar options, shared by all public functions."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Seed


def check_count(name: str, value: object, minimum: int = 0) -> int:
    """An integer of at least ``minimum``."""
    if isinstance(value, Real) and not isinstance(value, bool):
        number = float(value)
        if number.is_integer() and number >= minimum:
            return int(number)
    raise InputError(f"{name} must be an integer of at least {minimum}; got {value!r}.")


def check_probability(name: str, value: object) -> float:
    """A number strictly between 0 and 1."""
    if isinstance(value, Real) and 0 < float(value) < 1:
        return float(value)
    raise InputError(f"{name} must lie strictly between 0 and 1; got {value!r}.")


def check_positive(name: str, value: object) -> float:
    """A finite number above 0."""
    if isinstance(value, Real) and not isinstance(value, bool) and 0 < float(value) < math.inf:
        return float(value)
    raise InputError(f"{name} must be a positive, finite number; got {value!r}.")


def check_flag(name: str, value: object) -> bool:
    """True or False."""
    if isinstance(value, bool | np.bool_):
        return bool(value)
    raise InputError(f"{name} must be True or False; got {value!r}.")


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    """One of the strings in ``choices``."""
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(map(repr, choices))}; got {value!r}.")


def check_progress(progress: object) -> None:
    """None, or a callable."""
    if progress is not None and not callable(progress):
        raise InputError(f"progress must be a function, such as print; got {progress!r}.")


def check_workers(n_jobs: object) -> None:
    """None, or a number of workers as joblib takes it."""
    if n_jobs is not None and (not isinstance(n_jobs, Integral) or n_jobs == 0):
        raise InputError(f"n_jobs must be a number of workers, or -1 for all; got {n_jobs!r}.")


def resolve_seed(rng: Seed) -> int:
    """The integer seed that a result records, and from which all its random streams derive."""
    if rng is None:
        return 0
    if isinstance(rng, Real):
        return check_count("rng", rng)
    try:
        return int(np.random.default_rng(rng).integers(2**32))
    except (TypeError, ValueError) as error:
        raise InputError(f"rng must be an integer or a NumPy Generator; got {rng!r}.") from error
