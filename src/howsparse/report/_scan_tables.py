"""A scan as rows of a table, as a data frame and as plain values."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from howsparse._checks import check_choice
from howsparse._wording import format_count
from howsparse.analyses.scan import Region, SparsityScan, TermInRegions
from howsparse.covariance import DependenceTerm
from howsparse.report._credible_sets import (
    SIGNAL_TABLES,
    Row,
    Schema,
    build_typed_frame,
)
from howsparse.report._document import format_level
from howsparse.report._export import export_signal, format_delimited, to_dict, to_plain_values
from howsparse.results import SparsityBound

_LOCUS_SCHEMA: Schema = {"region": None, "is_discovery": bool}
SCAN_SCHEMAS: dict[str, Schema] = {
    "regions": {
        "region": None,
        "chromosome": str,
        **dict.fromkeys(("start", "end", "n_features", "lower"), int),
        **dict.fromkeys(("pvalue", "adjusted_pvalue"), float),
        "n_signals": int,
        **dict.fromkeys(("leads", "lead_positions", "signals", "error"), str),
        "is_discovery": bool,
        "marginal_pvalue": float,
        "note": str,
    },
    **{table: {**_LOCUS_SCHEMA, **schema} for table, (schema, _) in SIGNAL_TABLES.items()},
}


def build_scan_rows(scan: SparsityScan, table: str = "regions") -> list[Row]:
    """The rows of one of the tables in `SCAN_SCHEMAS`, as plain values."""
    check_choice("table", table, SCAN_SCHEMAS)
    discoveries = set(scan.discoveries)
    if table == "regions":
        rows = (_export_region(r, r in discoveries) | _join_signals(r) for r in scan)
        return [{name: row[name] for name in SCAN_SCHEMAS[table]} for row in rows]
    _, build_rows = SIGNAL_TABLES[table]
    return [
        to_plain_values({"region": region.name, "is_discovery": region in discoveries, **row})
        for region in scan
        for row in build_rows(region.signals)
    ]


def build_scan_frame(scan: SparsityScan, table: str, backend: str) -> Any:
    """`build_scan_rows` as a data frame."""
    return build_typed_frame(build_scan_rows(scan, table), SCAN_SCHEMAS[table], backend)


def format_signal_table(results: Mapping[Any, Any], table: str, separator: str) -> str:
    """The "signals" or "bayes_factors" of each target's bound or scan, as delimited text."""
    schema, build_rows = SIGNAL_TABLES[table]
    is_scan = isinstance(next(iter(results.values())), SparsityScan)
    rows = [
        {"target": target} | row if target is not None else row
        for target, result in results.items()
        for row in (
            build_scan_rows(result, table)
            if is_scan
            else to_plain_values(build_rows(result.signals))
        )
    ]
    header = [*["target"] * (None not in results), *(SCAN_SCHEMAS[table] if is_scan else schema)]
    return f"{format_delimited(rows, separator) if rows else separator.join(header)}\n"


def export_scan(scan: SparsityScan) -> dict[str, Any]:
    """Plain values only. The versions, the method and the data have the keys of a bound's."""

    def export_details(region: Region) -> dict[str, Any]:
        keys = ("pvalues", "witness", "shapes", "dependence", "notes")
        details = {key: getattr(region.bound, key, ()) for key in keys}
        details["notes"] += region.bound.data.notes if region.bound else ()
        signals = list(map(export_signal, region.signals))
        return {"windows": region.windows, "signals": signals, **details}

    shared, discoveries = to_dict(summarise_as_bound(scan)), set(scan.discoveries)
    regions = [_export_region(r, r in discoveries) | export_details(r) for r in scan]
    return {
        **{key: shared[key] for key in ("format_version", "howsparse_version")},
        "kind": type(scan).__name__,
        "conclusion": describe_discoveries(scan),
        "confidence_level": scan.confidence_level,
        "regions": to_plain_values(regions),
        **{key: shared[key] for key in ("method", "data", "notes")},
    }


def describe_discoveries(scan: SparsityScan) -> str:
    """The conclusion, as one sentence."""
    count, tested_count = len(scan.discoveries), sum(region.error is None for region in scan)
    return (
        f"{f'{count:,}' if count else 'None'} of the {format_count(tested_count, 'region')} tested "
        f"{'is' if count < 2 else 'are'} shown to hold a feature that matters, at a false "
        f"discovery rate of {format_level(scan.false_discovery_rate)}."
    )


def summarise_as_bound(scan: SparsityScan) -> SparsityBound:
    """What all regions share, in the form that the wording of a bound takes."""
    bounds = [region.bound for region in scan if region.bound is not None]
    structures = Counter(
        term.drop_estimates()
        for bound in bounds
        for term in bound.dependence_terms
        if isinstance(term, DependenceTerm)
    )
    nonlinear_count = sum(bool(bound.nonlinear_terms) for bound in bounds)
    return replace(
        bounds[0],
        method=scan.method,
        data=scan.data,
        note_records=scan.note_records,
        dependence_terms=tuple(TermInRegions(*pair) for pair in structures.most_common()),
        nonlinear_terms=(TermInRegions(None, nonlinear_count),) * bool(nonlinear_count),
        signals=tuple(signal for region in scan.discoveries for signal in region.signals),
        certified=False,
    )


def _export_region(region: Region, is_discovery: bool) -> Row:
    return {
        "region": to_plain_values(region.name),
        **{key: getattr(region, key) for key in ("chromosome", "start", "end")},
        "n_features": None if region.bound is None else region.bound.data.n_features,
        **{key: getattr(region, key) for key in ("lower", "pvalue", "adjusted_pvalue")},
        "is_discovery": is_discovery,
        **{key: getattr(region, key) for key in ("marginal_pvalue", "note", "error")},
    }


def _join_signals(region: Region) -> Row:
    """Each entry lists the region's signals in order, separated by semicolons."""
    signals = region.signals
    lists: dict[str, list[Any]] = {
        "leads": [signal.lead for signal in signals],
        "lead_positions": [signal.positions[0] for signal in signals if signal.positions],
        "signals": [", ".join(map(str, signal.features)) for signal in signals],
    }
    return {
        "n_signals": None if region.error else len(signals),
        **{key: "; ".join(map(str, items)) or None for key, items in lists.items()},
    }
