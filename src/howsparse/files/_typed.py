"""Formats whose columns have types: Parquet, Feather, Stata, SPSS, SAS and ARFF."""

import io
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from howsparse._errors import InputError, import_extra
from howsparse.data import normalise_labels, normalise_text
from howsparse.files._bytes import check_expansion, decode_text, translate_errors
from howsparse.files._format import Format
from howsparse.files._notes import ReadingDetail
from howsparse.files._table import Table, format_label
from howsparse.storage import FrameStore, check_memory, make_column

_NONRESPONSE = re.compile(
    r"(?i)\W*(do(n.?t| not) know|dk\b|refus|no (answer|response|opinion)|missing|unknown|inapp"
    r"|not (applicable|asked|answered|ascertained|stated|known)|n/a\b|prefer not|wei(ß|ss) nicht"
    r"|keine angabe|ne sai[st] pas|no sabe)"
)
_STATA_EPOCH = np.datetime64("1960-01")
_STATA_UNITS = {"c": "ms", "C": "ms", "d": "D", "w": "7D", "m": "M", "q": "3M", "h": "6M"}
"""What a number counts under the display format %tc, %tC, %td and so on."""
_PERIOD_FORMATS = ["MOYR6", "MOYR8", "QYR6", "QYR8", "WKYR8", "WKYR10", "MONYY5", "MONYY7", "YYQ6"]
"""Date formats of SPSS and SAS that pyreadstat does not convert by default."""


def convert_frame(frame: Any, source: str, options: Format) -> Table:
    """A polars or Arrow table, converted exactly as a data frame passed as X is."""
    if 0 in frame.shape:
        raise InputError(f"{source} has no rows of data.")
    store = FrameStore.from_frame(frame, source)
    values = np.array(store.source, np.float64)
    values[np.isin(values, options.missing_codes)] = np.nan
    names, typed = [normalise_text(str(name)) for name in store.feature_names], {}
    for j, column in store.non_numeric.items():
        is_na = [format_label(x) in options.na for x in column.values] if options.na else False
        typed[j] = replace(column, label=names[j], missing=column.missing | is_na)

    def read_entries(rows: Any, columns: Any) -> np.ndarray:
        entries = np.empty((len(rows), len(columns)), object)
        for index, j in enumerate(columns.tolist()):
            # Long integer IDs lose digits in float64.
            exact = typed[j].values if j in typed else np.asarray(frame[store.feature_names[j]])
            is_kept = ~np.isnan(values[rows, j]) | (j in typed)
            entries[:, index] = np.where(is_kept, exact[rows].astype(object), None)
        return entries

    return Table(source, names, values, read_entries, typed_columns=typed)


def read_arrow(format: str, content: bytes, source: str, options: Format) -> Table:
    """A Parquet or Feather file, with the index and the types that pandas recorded in it."""
    import pyarrow as pa
    from pyarrow import feather, parquet

    with translate_errors(source):
        if format == "parquet":
            file = parquet.ParquetFile(pa.BufferReader(content))
            entry_count = file.metadata.num_rows * file.metadata.num_columns
            check_expansion(entry_count, len(content), source)
            check_memory(32 * entry_count, f"Reading {source}")
            arrow = file.read(use_threads=False)  # A task for each column slows a wide table.
        else:
            arrow = feather.read_table(pa.BufferReader(content))
        metadata = arrow.schema.pandas_metadata or {}
    for entry in metadata.get("columns", []):
        if (j := arrow.schema.get_field_index(name := str(entry["field_name"]))) < 0:
            continue
        if entry["pandas_type"] == "categorical" and not pa.types.is_dictionary(arrow[j].type):
            # Parquet restores only categories of text. Others are ordered by value.
            levels, ordered = arrow[j].drop_null().unique().sort(), entry["metadata"]["ordered"]
            codes = pa.array(np.searchsorted(levels, arrow[j]), mask=np.asarray(arrow[j].is_null()))
            array = pa.DictionaryArray.from_arrays(codes, levels, ordered=ordered)
            arrow = arrow.set_column(j, name, array)
        elif entry["numpy_type"].startswith("period"):
            # As days, the ordinals of periods keep their order and their spacing.
            arrow = arrow.set_column(j, name, arrow[j].cast("int64").cast("int32").cast("date32"))
    index_names = [level for level in metadata.get("index_columns", []) if isinstance(level, str)]
    for level in metadata.get("index_columns", []):
        # pandas stores an evenly spaced index, such as IDs 1 to n, as three numbers.
        if isinstance(level, dict) and level["name"] not in (None, *arrow.column_names):
            labels = range(level["start"], level["stop"], level["step"])
            if len(labels) == arrow.num_rows:
                index_names.append(str(level["name"]))
                arrow = arrow.append_column(index_names[-1], pa.array(labels))
    index = frozenset(j for j, name in enumerate(arrow.column_names) if name in index_names)
    return replace(convert_frame(arrow, source, options), index_columns=index)


def read_labelled(format: str, content: bytes, source: str, options: Format) -> Table:
    """A Stata, SPSS or SAS file. A column whose values all have labels is a category."""
    read = getattr(import_extra("pyreadstat", "stata"), f"read_{format}")
    dates = {"disable_datetime_conversion": format == "dta", "extra_date_formats": _PERIOD_FORMATS}
    with translate_errors(source):
        frame, metadata = read(io.BytesIO(content), output_format="polars", **dates)
    for name, display in metadata.original_variable_types.items() if format == "dta" else ():
        if match := re.match(r"%-?(?:t([cCdwmqh])|(d))", display or ""):
            frame = frame.with_columns(_convert_stata_dates(frame[name], match[1] or "d"))
    table, nonresponses = convert_frame(frame, source, options), []
    for name, labels in metadata.variable_value_labels.items():
        column = table.read_column(j := frame.columns.index(name))
        present = set(column.values[~column.missing].tolist()) - {""}
        if present and present <= labels.keys():
            texts = np.array([labels.get(code) for code in column.values.tolist()], object)
            column = make_column(source, column.label, texts, column.missing, declared=True)
            table.typed_columns[j] = normalise_labels(column)
        # A binary variable may record a refusal.
        has_codes = frame[name].dtype.is_numeric() and "NA" not in options.na and present - {0, 1}
        for code in sorted(present & labels.keys()) if has_codes else ():
            if _NONRESPONSE.match(labels[code]):
                table.values[table.values[:, j] == code, j] = np.nan
                nonresponses.append(f"{name}: {format_label(code)} = {labels[code]}")
            elif _is_isolated_code(code, present, labels):
                table.suspect_codes.setdefault(j, (format_label(code), labels[code]))
    if nonresponses:
        table.notes.append(ReadingDetail("nonresponse", names=tuple(nonresponses)))
    return table


def read_arff(content: bytes, source: str, options: Format) -> Table:
    """An ARFF file with numeric, nominal and date attributes."""
    from scipy.io.arff import loadarff

    try:
        records, metadata = loadarff(io.StringIO(decode_text(content, source, options.encoding)[0]))
    except (OSError, ValueError, NotImplementedError, IndexError, StopIteration) as error:
        raise InputError(
            f"{source} is ARFF that cannot be read ({error}). Save it as CSV."
        ) from None
    frame = convert_vectors({name: records[name] for name in metadata.names()})
    nominal = pl.col(pl.String).replace("?", None).cast(pl.Categorical)
    return convert_frame(frame.with_columns(nominal), source, options)


def convert_vectors(vectors: Mapping[str, Any]) -> pl.DataFrame:
    """NumPy vectors of any byte order and type as a frame."""
    columns = {}
    for name, vector in vectors.items():
        dtype = {"b": "?", "i": "i8", "u": "u8", "f": "f8", "M": "M8[us]"}.get(vector.dtype.kind)
        vector = np.strings.decode(vector, errors="replace") if vector.dtype.kind == "S" else vector
        columns[name] = vector.astype(dtype) if dtype else list(map(str, vector))
    return pl.DataFrame(columns)


def _convert_stata_dates(series: pl.Series, unit: str) -> pl.Series:
    counts = series.cast(pl.Float64).to_numpy()
    # Stata's year has exactly 52 weeks.
    years, steps = np.divmod(counts, 52) if unit == "w" else (0 * counts, counts)
    start = (_STATA_EPOCH + years.astype("m8[Y]")).astype("M8[D]" if unit == "w" else "M8[M]")
    dates = start + steps.astype(f"m8[{_STATA_UNITS[unit]}]")
    return pl.Series(series.name, dates.astype("M8[ms]"))


def _is_isolated_code(code: float, present: set[float], labels: Mapping[float, str]) -> bool:
    """Whether a labelled value such as 88 or -1 lies outside the scale, with a gap between."""
    scale = present - {x for x in labels if re.fullmatch(r"-\d+|[6-9]+", format_label(x))}
    if not scale or min(scale) <= code <= max(scale):
        return False
    low, high = sorted((code, min(scale) if code < min(scale) else max(scale)))
    known = {x for x in present | labels.keys() if not isinstance(x, str)}
    return sum(low < x < high for x in known) < high - low - 1
