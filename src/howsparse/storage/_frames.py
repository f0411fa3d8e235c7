"""Data frames of any library as a store. narwhals is imported only when a frame is passed."""

import sys
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Label
from howsparse.storage._columns import R_NA, Column, make_column
from howsparse.storage._entries import Entries, Selection
from howsparse.storage._stores import ArrayStore

_BOOLEANS = {"yes": 1, "no": 0, "true": 1, "false": 0}
"""These words are numbers in a text file, and so they are in a frame."""


class FrameStore(ArrayStore):
    """Named columns. ``source`` holds the numeric ones, and ``non_numeric`` the rest by index."""

    index_name: Label | None = None
    """The name of the pandas index."""

    def __init__(
        self, values: np.ndarray, names: Sequence[Label], non_numeric: dict[int, Column]
    ) -> None:
        super().__init__(values)
        self.feature_names, self.non_numeric = names, non_numeric

    @classmethod
    def from_frame(cls, source: Any, argument: str = "X") -> Self:
        """Convert a data frame or a series."""
        frame = _wrap_frame(argument, source)
        indices_by_type = defaultdict(list)
        # narwhals takes as long to translate a column's type as to read a thousand entries.
        dtypes = getattr(native := frame.to_native(), "dtypes", None)
        dtypes = native.schema.types if hasattr(native, "combine_chunks") else dtypes
        for index, dtype in enumerate(frame.schema.values() if dtypes is None else list(dtypes)):
            indices_by_type[dtype].append(index)
        is_uniform, non_numeric = len(indices_by_type) == 1, {}
        values = np.empty(frame.shape, order="F")
        for indices in indices_by_type.values():
            part = frame if is_uniform else frame[:, indices]
            block = _convert_numeric_frame(part)
            if block is None or block.dtype == object:
                block = np.full(part.shape, np.nan, order="F")
                for offset, series in enumerate(part.iter_columns()):
                    column = _convert_series(argument, series)
                    if column.values.dtype.kind == "m":
                        block[:, offset] = column.values / np.timedelta64(1, "D")
                    elif _holds_boolean_words(column):
                        words = column.values[~column.missing].tolist()
                        codes = {word: _BOOLEANS[word.lower()] for word in set(words)}
                        block[~column.missing, offset] = list(map(codes.__getitem__, words))
                    elif column.categorical and not column.missing.all():
                        non_numeric[indices[offset]] = column
                    else:
                        block[:, offset] = column.to_numbers()
            if block.dtype.kind == "i" and block.min(initial=0) == R_NA:
                block = np.where(block == R_NA, np.nan, block)
            if is_uniform:
                values = block
            else:
                values[:, indices] = block
        store = cls(values, list(frame.columns), non_numeric)
        store.row_names = _get_row_names(frame)
        store.index_name = getattr(getattr(source, "index", None), "name", None)
        return store

    def read(self, rows: Selection, columns: Selection) -> Entries:
        indices = np.arange(self.shape[1])[columns] if self.non_numeric else np.arange(0)
        for index in indices[np.isin(indices, list(self.non_numeric))]:
            self.non_numeric[index].to_numbers(
                " Only the default test takes categories as features. Drop the column, pass it "
                "among the covariates, or turn it into indicator columns."
            )
        return super().read(rows, columns)

    def get_column(self, index: int) -> Column:
        """One column of any type."""
        if index in self.non_numeric:
            return self.non_numeric[index]
        values = self.source[:, index]
        return Column("X", self.feature_names[index], values, values != values, False)


def read_frame_columns(argument: str, source: Any) -> list[Column]:
    """The columns of a frame, or the one column of a series."""
    frame = _wrap_frame(argument, source)
    row_names = _get_row_names(frame)
    columns = [_convert_series(argument, series) for series in frame.iter_columns()]
    columns = [replace(column, row_names=row_names) for column in columns]
    is_unnamed = getattr(source, "name", "") is None and not hasattr(source, "columns")
    return [replace(columns[0], label=None)] if is_unnamed else columns


def _wrap_frame(argument: str, source: Any) -> Any:
    import narwhals as nw

    if hasattr(source, "buffers"):
        # narwhals accepts an Arrow array only in chunks.
        source = sys.modules["pyarrow"].chunked_array([source])
    try:
        wrapped = nw.from_native(source, eager_only=True, allow_series=True)
    except nw.exceptions.DuplicateError as error:
        duplicates = " ".join(str(error).split())
        raise InputError(f"{argument} repeats a column name. {duplicates}.") from error
    except TypeError as error:
        raise InputError(
            f"{argument} must be an array, a series or a data frame in memory; got a "
            f"{type(source).__name__}. Collect a lazy frame first."
        ) from error
    return wrapped.to_frame() if isinstance(wrapped, nw.Series) else wrapped


def _convert_numeric_frame(frame: Any) -> np.ndarray | None:
    """A frame of one type as an array, often without a copy. None unless NumPy has that type."""
    dtype = frame[:, 0].dtype
    is_native = dtype.is_integer() or dtype.is_float() or dtype.is_boolean()
    return frame.to_numpy() if is_native and "128" not in str(dtype) else None


def _holds_boolean_words(column: Column) -> bool:
    present = column.values[~column.missing].tolist()
    is_text = not column.declared and set(map(type, present)) == {str}
    return is_text and all(word.lower() in _BOOLEANS for word in set(present))


def _convert_series(argument: str, series: Any) -> Column:
    import narwhals as nw

    native, levels = series.to_native(), None
    declared = series.dtype in (nw.Categorical, nw.Enum)
    if declared and hasattr(native, "combine_chunks"):
        # Arrow's own decoding fails on string views, and hides the unused levels.
        encoded = native.combine_chunks()
        levels = [str(x) if isinstance(x, dict) else x for x in encoded.dictionary.to_pylist()]
        codes = encoded.indices.cast("int64").fill_null(-1).to_numpy()
        values = np.array([*levels, None], object)[codes]
    elif series.dtype in (nw.Int128, nw.UInt128):
        values = np.array(series.to_list(), object)
    else:
        values = series.to_numpy()
        values = values.astype(object) if values.dtype.kind == "U" else values
    label = None if series.name == "" else series.name
    missing = series.is_null().to_numpy()
    # narwhals judges a pandas column of objects by its first entries alone.
    if series.dtype == nw.String and str(getattr(native, "dtype", "")) != "object":
        return Column(argument, label, values, missing, categorical=True)
    column = make_column(argument, label, values, missing, declared=declared)
    if declared and nw.is_ordered_categorical(series):
        ordered = series.dtype.categories if levels is None else levels
        return replace(column, ordered_levels=tuple(ordered))
    return column


def _get_row_names(frame: Any) -> Sequence[Label] | None:
    """The pandas index. The default index 0, 1, 2, ... is returned as a range."""
    import narwhals as nw

    index = nw.maybe_get_index(frame)
    if index is None:
        return None
    if index.dtype.kind in "iu" and np.array_equal(index, np.arange(len(index))):
        return range(len(index))
    return index.tolist()
