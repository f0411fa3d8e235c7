"""One column of any argument: its values, its missing-value mask, and whether it holds numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Number
from typing import Any, Self

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Floats, Indices, Label, Mask

_FRAME_LIBRARIES = {"pandas", "polars", "pyarrow", "narwhals", "modin", "cudf"}
R_NA = np.int64(-(2**31))
"""R's missing integer, as reticulate passes it."""


@dataclass(frozen=True, eq=False)
class Column:
    """One value for each row."""

    argument: str
    """The argument that the column came from."""
    label: Label | None
    """Its name or position, where the argument is a table."""
    values: np.ndarray
    missing: Mask
    categorical: bool
    row_names: Sequence[Label] | None = None
    """The pandas index."""
    declared: bool = False
    """Whether its type says that it holds categories, which may be numbers or dates."""
    ordered_levels: tuple[Any, ...] | None = None
    """The levels of an ordered categorical type, from lowest to highest."""

    @property
    def title(self) -> str:
        """The column as messages name it."""
        return self.argument if self.label is None else f"{self.argument} column {self.label!r}"

    def select_rows(self, rows: Indices) -> Self:
        """The column on some rows."""
        return replace(self, values=self.values[rows], missing=self.missing[rows], row_names=None)

    def to_numbers(self, advice: str = "") -> Floats:
        """The values in float64, with NaN where they are missing."""
        present = self.values[~self.missing]
        if self.categorical and len(present):
            example = next((x for x in present if not isinstance(x, Number | np.bool_)), None)
            found = "categories" if example is None else f"values such as {str(example)!r}"
            raise InputError(f"{self.title} must hold numbers; got {found}.{advice}")
        numbers = np.full(len(self.values), np.nan)
        numbers[~self.missing] = present
        return numbers

    def to_codes(self) -> Indices:
        """0, 1, 2, ... for the distinct values in order of appearance, and -1 where missing."""
        codes, present = np.full(len(self.values), -1, np.intp), self.values[~self.missing]
        if present.dtype == object:
            code_by_value = {value: code for code, value in enumerate(dict.fromkeys(present))}
            codes[~self.missing] = list(map(code_by_value.__getitem__, present))
        else:
            codes[~self.missing] = factorise_keys(present)[0]
        return codes


def factorise_keys(keys: np.ndarray) -> tuple[Indices, Indices]:
    """Codes 0, 1, 2, ... for the keys in order of appearance, and where each first appears."""
    if (keys[1:] > keys[:-1]).all():
        return np.arange(len(keys)), np.arange(len(keys))
    _, first_indices, codes = np.unique(keys, return_index=True, return_inverse=True)
    order = np.argsort(first_indices)
    return np.argsort(order)[codes], first_indices[order]


def is_frame(source: object) -> bool:
    """Whether this is a data frame or a series, judged without importing any library."""
    libraries = {kind.__module__.partition(".")[0] for kind in type(source).__mro__}
    # The indexes and extension arrays of pandas have no such method, and are read as arrays.
    return bool(libraries & _FRAME_LIBRARIES) and hasattr(source, "filter")


def to_array(argument: str, source: Any) -> np.ndarray:
    """A NumPy array, masked if the source is, in which numbers beside text stay numbers."""
    if isinstance(source, np.ndarray):
        return source if hasattr(source, "mask") else np.asarray(source)
    if hasattr(source, "toarray"):
        return source.toarray()
    try:
        array = np.asarray(source)
    except ValueError as error:
        raise InputError(f"{argument} must have rows of one length: {error}") from error
    return np.asarray(source, dtype=object) if array.dtype.kind == "U" else array


def make_column(
    argument: str,
    label: Label | None,
    array: np.ndarray,
    missing: Mask | None = None,
    *,
    declared: bool = False,
) -> Column:
    """Find what is missing in a vector, and whether the rest is numbers."""
    values = np.asarray(array)
    reject_complex(argument, values.dtype)
    if missing is None:
        missing = np.zeros(len(values), bool) | getattr(array, "mask", False)
    if values.dtype != object:
        categorical = declared or values.dtype.kind not in "biuf"
        missing = missing | (values == R_NA if values.dtype.kind == "i" else values != values)
        return Column(argument, label, values, missing, categorical, declared=declared)
    missing = missing | np.fromiter(map(_is_missing, values), bool, len(values))
    kinds = {type(entry) for entry in values[~missing]}
    if any(issubclass(kind, complex | np.complexfloating) for kind in kinds):
        reject_complex(argument, np.dtype(complex))
    numeric = all(issubclass(kind, Number | np.bool_) for kind in kinds)
    return Column(argument, label, values, missing, declared or not numeric, declared=declared)


def reject_complex(argument: str, dtype: np.dtype[Any]) -> None:
    """NumPy would drop the imaginary parts with only a warning."""
    if dtype.kind == "c":
        raise InputError(
            f"{argument} holds complex values. Pass real numbers, such as the real parts."
        )


def build_invalid_entry_error(argument: str, location: str, value: float) -> InputError:
    """The error for an entry of X or of the covariates that cannot be used."""
    if np.isfinite(value):
        return InputError(
            f"{argument} has the value {value:g} in {location}, which is too large to square. "
            "Rescale the column, or use NaN if the value stands for a missing one."
        )
    found = "a missing value (NaN or masked)" if np.isnan(value) else f"an infinite value ({value})"
    return InputError(
        f'{argument} has {found} in {location}. Pass missing="drop" to leave out such rows, or '
        'missing="mean" to fill such entries with the column\'s mean.'
    )


def _is_missing(entry: Any) -> bool:
    # NaN and NaT differ from themselves, and pandas' NA compares to neither True nor False.
    same = entry == entry
    return entry is None or not (same is True or same is np.True_ or isinstance(same, np.ndarray))
