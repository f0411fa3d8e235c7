"""Tables with one row for each variant of a credible set, or of its region."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from howsparse._checks import check_choice
from howsparse.results import Signal

type Row = dict[str, Any]
type Schema = Mapping[str, type | None]
"""The type of each column. That of labels, None, is inferred."""

_VARIANT_SCHEMA: Schema = {
    "chromosome": str,
    "position": None,
    "counted_allele": str,
    "other_allele": str,
}
SIGNAL_SCHEMA: Schema = {
    "signal": int,
    "feature": None,
    "is_lead": bool,
    "probability": float,
    "correlation": float,
    "column": int,
    **_VARIANT_SCHEMA,
    "effect": float,
    "standard_error": float,
    "conditional_pvalue": float,
    "log_bayes_factor": float,
}
BAYES_FACTOR_SCHEMA: Schema = {
    "signal": int,
    "feature": None,
    "column": int,
    **_VARIANT_SCHEMA,
    "log_bayes_factor": float,
}


def build_signal_rows(signals: Sequence[Signal]) -> list[Row]:
    """One row for each member of each of ``signals``, with the keys of `SIGNAL_SCHEMA`."""
    rows = []
    for number, signal in enumerate(signals, 1):
        columns = (
            [number] * len(signal),
            signal.features,
            np.arange(len(signal)) == 0,
            signal.probabilities,
            signal.correlations,
            signal.columns,
            signal.chromosomes,
            signal.positions,
            signal.counted_alleles,
            signal.other_alleles,
            signal.effects,
            signal.standard_errors,
            signal.conditional_pvalues,
            signal.log_bayes_factors,
        )
        rows += _transpose_columns(SIGNAL_SCHEMA, columns)
    return rows


def build_bayes_factor_rows(signals: Sequence[Signal]) -> list[Row]:
    """For each of ``signals``, one row for each feature that was tested."""
    rows = []
    for number, signal in enumerate(signals, 1):
        landscape = signal.landscape
        columns = (
            [number] * len(landscape.columns),
            landscape.features,
            landscape.columns,
            landscape.chromosomes,
            landscape.positions,
            landscape.counted_alleles,
            landscape.other_alleles,
            signal.landscape_log_bayes_factors,
        )
        rows += _transpose_columns(BAYES_FACTOR_SCHEMA, columns)
    return rows


SIGNAL_TABLES = {
    "signals": (SIGNAL_SCHEMA, build_signal_rows),
    "bayes_factors": (BAYES_FACTOR_SCHEMA, build_bayes_factor_rows),
}


def build_typed_frame(rows: Sequence[Row], schema: Schema, backend: str) -> Any:
    """``rows`` as a data frame whose types do not depend on which values are missing."""
    check_choice("backend", backend, ("polars", "pandas"))
    columns = {name: [row[name] for row in rows] for name in schema}
    types: dict[str, Any] = {name: kind for name, kind in schema.items() if kind is not None}
    if backend == "pandas":
        import pandas

        nullable = {int: "Int64", float: float, bool: bool}
        return pandas.DataFrame(columns).astype(
            {name: nullable[kind] for name, kind in types.items() if kind in nullable}
        )
    import polars

    frame = polars.DataFrame(columns, schema_overrides=types, strict=False)
    return frame.with_columns(polars.col(polars.Null).cast(polars.String))


def _transpose_columns(schema: Schema, columns: Sequence[Any]) -> list[Row]:
    """A column that is None, and an entry that is NaN, give missing values."""
    row_count = len(columns[0])
    lists = (
        [None] * row_count
        if values is None
        else values.tolist()
        if isinstance(values, np.ndarray)
        else values
        for values in columns
    )
    return [
        {name: value if value == value else None for name, value in zip(schema, row, strict=True)}
        for row in zip(*lists, strict=True)
    ]
