"""Results as data: dictionaries, JSON, tables of text and data frames."""

import csv
import dataclasses
import io
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

import howsparse
from howsparse._checks import check_choice
from howsparse._errors import InfeasibleError
from howsparse._records import TEXT_ATTRIBUTE
from howsparse._wording import escape_control_characters
from howsparse.planning import Planned
from howsparse.report._credible_sets import SIGNAL_TABLES, build_typed_frame
from howsparse.report._wording import describe_conclusion, get_level, list_driving_parts
from howsparse.results import Result, Signal, SparsityBound

FORMAT_VERSION = 1
"""Rises when a key is removed or changes its meaning, but not when one is added."""


def to_dict(result: Result | Planned) -> dict[str, Any]:
    """Plain values only. What is not finite becomes None."""
    content = _collect_fields(result)
    if isinstance(result, Result):
        fit = result.fit
        shared = set(_list_keys(Result))
        content = {
            **{name: value for name, value in content.items() if name not in shared},
            "conclusion": describe_conclusion(result)[0],
            "driven_by": list_driving_parts(result),
            **content,
            "method": {**_collect_fields(result.method), "settings": dict(result.method.settings)},
            # The vectors behind the plots grow with the data, and stay on the result.
            "fit": fit and {key: getattr(fit, key) for key in _FIT_KEYS},
        }
        if isinstance(result, SparsityBound):
            content["signals"] = list(map(export_signal, content.pop("signals")))
    return {**build_header(result), **to_plain_values(content)}


def build_header(result: object) -> dict[str, Any]:
    """The keys with which every exported result begins."""
    return {
        "format_version": FORMAT_VERSION,
        "howsparse_version": howsparse.__version__,
        "kind": type(result).__name__,
    }


def to_json(result: Result | Planned) -> str:
    """Strict JSON, in ASCII."""
    return json.dumps(to_dict(result), indent=2, allow_nan=False)


def to_frame(result: Result, table: str, backend: str) -> Any:
    """One of the result's tables, as a data frame."""
    check_choice("table", table, [*_TABLES, *SIGNAL_TABLES])
    if table in SIGNAL_TABLES:
        if not isinstance(result, SparsityBound):
            raise InfeasibleError("Only a bound has signals. Use sparsity_bound.")
        schema, build_rows = SIGNAL_TABLES[table]
        return build_typed_frame(to_plain_values(build_rows(result.signals)), schema, backend)
    return build_frame(_TABLES[table](result), backend)


def build_frame(columns: Mapping[str, Any], backend: str) -> Any:
    """A data frame of the library that ``backend`` names."""
    check_choice("backend", backend, ("polars", "pandas"))
    if backend == "pandas":
        import pandas

        return pandas.DataFrame(columns)
    import polars

    return polars.DataFrame(columns, strict=False)


def format_delimited(rows: Sequence[Mapping[str, Any]], separator: str) -> str:
    """Records of plain values as delimited text, without the last line's end.

    A nested key is joined to its parent's by a point, and the items of a list share a cell.
    """
    flat = [dict(_flatten_record(row, "")) for row in rows]
    text = io.StringIO()
    names = list(dict.fromkeys(name for row in flat for name in row))
    writer = csv.writer(text, delimiter=separator, lineterminator="\n")
    writer.writerow(map(_escape_cell, names))
    writer.writerows([_escape_cell(row.get(name)) for name in names] for row in flat)
    return text.getvalue().removesuffix("\n")


def _flatten_record(record: Mapping[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    for key, value in record.items():
        if isinstance(value, Mapping):
            yield from _flatten_record(value, f"{prefix}{key}.")
        elif not isinstance(value, list):
            yield prefix + key, value
        # Lists of lists or of records fit no cell; JSON has them.
        elif not any(isinstance(item, list | Mapping) for item in value):
            yield prefix + key, ", ".join("NA" if item is None else str(item) for item in value)


def _escape_cell(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    # A spreadsheet would run such text as a formula. The apostrophe is its mark for text.
    text = escape_control_characters(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def _build_pvalue_columns(result: Result) -> dict[str, Any]:
    pvalues = np.asarray(result.pvalues)
    return {
        "k0": np.arange(len(pvalues)),
        "pvalue": pvalues,
        "rejected": pvalues <= get_level(result),
    }


def _build_witness_columns(result: Result) -> dict[str, Any]:
    columns = {"feature": to_plain_values(result.witness)}
    if result.fit is not None:
        # Text, because a column of lists cannot be written to CSV.
        stand_ins = [", ".join(map(str, others)) for others in result.fit.stand_ins]
        columns |= {"coef": result.fit.coef, "stand_ins": stand_ins, "share": result.fit.shares}
    return columns


def _build_part_columns(result: Result) -> dict[str, Any]:
    driving = list_driving_parts(result)
    return {
        "part": [part.name for part in result.parts],
        "statistic": np.array([part.statistic for part in result.parts], float),
        "pvalue": np.array([part.pvalue for part in result.parts], float),
        "drove_rejection": np.array([part.name in driving for part in result.parts], bool),
    }


def export_signal(signal: Signal) -> dict[str, Any]:
    record = {"lead": signal.lead, **_collect_fields(signal)}
    del record["landscape"], record["landscape_log_bayes_factors"]
    return {**record, "log_bayes_factors": signal.log_bayes_factors}


_FIT_KEYS = ("coef", "stand_ins", "variance_explained", "shares")
_TABLES = {
    "pvalues": _build_pvalue_columns,
    "witness": _build_witness_columns,
    "parts": _build_part_columns,
}


def _collect_fields(record: Any) -> dict[str, Any]:
    return {key: getattr(record, key) for key in _list_keys(record)}


def _list_keys(record: Any) -> list[str]:
    return [field.metadata.get(TEXT_ATTRIBUTE, field.name) for field in dataclasses.fields(record)]


def to_plain_values(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, list | tuple):
        return [to_plain_values(item) for item in value]
    if isinstance(value, Mapping):
        return {str(key): to_plain_values(item) for key, item in value.items()}
    return (
        to_plain_values(_collect_fields(value)) if dataclasses.is_dataclass(value) else str(value)
    )
