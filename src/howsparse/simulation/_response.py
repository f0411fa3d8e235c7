"""Effects and noise that depend on the design."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, get_args

import numpy as np
from numpy.random import Generator

from howsparse._errors import InputError
from howsparse._types import Floats, Indices
from howsparse.design import Design
from howsparse.simulation._dependence import Panel, RowDependence

NoiseLaw = Literal["gaussian", "heavy", "skewed", "uneven_column", "uneven_leverage"]
NOISE_LAWS: tuple[str, ...] = get_args(NoiseLaw)


def assign_effects(design: Design, sizes: Floats, rng: Generator) -> tuple[Indices, Floats]:
    """Return random columns of the design, and ``sizes`` with random signs.

    The design's columns have norm 1, so under unit noise a coefficient is in standard errors.
    """
    if len(sizes) > design.n_features:
        raise InputError(
            f"{len(sizes)} effects need as many columns, but X has only {design.n_features} "
            "that vary and are not copies. Ask for fewer effects."
        )
    columns = rng.choice(design.n_features, len(sizes), replace=False)
    return columns, sizes * rng.choice([-1.0, 1.0], len(sizes))


def sample_noise(
    distribution: str,
    panel: Panel,
    dependence: RowDependence,
    get_design: Callable[[], Design],
    rng: Generator,
) -> Floats:
    """Sample errors of mean 0 and average variance 1. Heteroskedastic ones call ``get_design``."""
    errors = dependence.sample_rows(panel, partial(_sample_independent_errors, distribution, rng))
    if distribution == "uneven_column":
        design = get_design()
        scales = np.abs(design.read_columns(rng.integers(design.n_features, size=1))[:, 0])
    elif distribution == "uneven_leverage":
        scales = get_design().sum_row_squares().astype(float)
    else:
        return errors
    return errors * scales * np.sqrt(len(errors)) / np.linalg.norm(scales)


def _sample_independent_errors(distribution: str, rng: Generator, n: int) -> Floats:
    if distribution == "heavy":
        return rng.standard_t(3, n) / np.sqrt(3)
    if distribution == "skewed":
        return (rng.lognormal(size=n) - math.sqrt(math.e)) / math.sqrt(math.e**2 - math.e)
    return rng.standard_normal(n)


def check_numbers(name: str, value: Any, ndim: int) -> Floats:
    """Return ``value`` as a finite real array with ``ndim`` dimensions."""
    shape = "a sequence" if ndim == 1 else "a matrix"
    try:
        array = np.asarray(value)
        if np.iscomplexobj(array):
            raise TypeError("it is complex")
        array = array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must be {shape} of real numbers, but {error}.") from error
    if array.ndim != ndim or (ndim == 2 and not array.size):
        raise InputError(f"{name} must be {shape} of numbers; got shape {array.shape}.")
    if not np.isfinite(array).all():
        index = ", ".join(map(str, np.argwhere(~np.isfinite(array))[0]))
        raise InputError(f"{name}[{index}] is missing or infinite; a simulation needs every value.")
    return array
