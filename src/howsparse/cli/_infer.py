"""The commands ``bound``, ``test`` and ``curve``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from cyclopts import Parameter

import howsparse
from howsparse._checks import check_count, check_probability
from howsparse._errors import InputError, naming_response
from howsparse.analyses.curve import SparsityCurve
from howsparse.analyses.scan import SparsityScan
from howsparse.analyses.sensitivity import SparsitySensitivity
from howsparse.cli import _groups
from howsparse.cli._cluster import connect_scheduler
from howsparse.cli._options import (
    Columns,
    Computing,
    FormatOptions,
    Integer,
    Model,
    drop_unset,
    reject_options,
)
from howsparse.cli._output import Output, check_outputs
from howsparse.cli._signals import SignalOutputs
from howsparse.cli._summary import SummaryOptions, analyse_summary_statistics
from howsparse.cli._terminal import show_progress_bar
from howsparse.files import Format
from howsparse.genetics import Variants
from howsparse.report import build_scan_rows, require_report_extra
from howsparse.results import SparsityBound

Results = dict[Any, Any]
"""The result for each target."""


@Parameter(name="*", group=_groups.OUTPUT)
@dataclass(frozen=True, kw_only=True)
class ResultOptions(Output):
    """What is shown of a result on data.

    Parameters
    ----------
    details
        Add the assumptions, and tables of the evidence.
    report
        Also write a self-contained HTML report.
    """

    details: bool = False
    report: Path | None = None


def run_bound_command(
    *data: str,
    columns: Columns | None = None,
    confidence_level: Annotated[float, Parameter(group=_groups.TEST, show_default=True)] = 0.95,
    sensitivity: Annotated[bool, Parameter(group=_groups.TEST)] = False,
    model: Model | None = None,
    statistics: SummaryOptions | None = None,
    format: FormatOptions = None,
    computing: Computing | None = None,
    output: ResultOptions | None = None,
    files: SignalOutputs | None = None,
) -> None:
    """Give a lower confidence bound on the number of features that matter.

    Example: howsparse bound data.csv --target y

    Parameters
    ----------
    data
        The features: a table, an array or genotypes. "-" is standard input.
    confidence_level
        The minimum probability that the bound does not exceed the true count.
    sensitivity
        Also give the bound under other assumptions: a linear model, independent rows, a background
        random effect, and without the most influential rows.
    """
    if sensitivity and statistics is not None and statistics.zscores is not None:
        raise InputError("--sensitivity needs rows of data, not --zscores.")
    function = "sparsity_sensitivity" if sensitivity else "sparsity_bound"
    parameters = {"confidence_level": check_probability("confidence_level", confidence_level)}
    _run_analysis(
        function, parameters, data, columns, model, statistics, format, computing, output, files
    )


def run_test_command(
    *data: str,
    k0: Annotated[Integer, Parameter(name="--k0", group=_groups.TEST)],
    columns: Columns | None = None,
    model: Model | None = None,
    statistics: SummaryOptions | None = None,
    format: FormatOptions = None,
    computing: Computing | None = None,
    output: ResultOptions | None = None,
) -> None:
    """Test that at most k0 features matter.

    Example: howsparse test data.csv --target y --k0 5

    Parameters
    ----------
    data
        The features: a table, an array or genotypes. "-" is standard input.
    k0
        The largest count that the null hypothesis allows.
    """
    parameters = {"k0": check_count("k0", k0)}
    _run_analysis(
        "sparsity_test", parameters, data, columns, model, statistics, format, computing, output
    )


def run_curve_command(
    *data: str,
    columns: Columns | None = None,
    max_k: Annotated[Integer | None, Parameter(group=_groups.TEST)] = None,
    confidence_level: Annotated[float, Parameter(group=_groups.TEST, show_default=True)] = 0.95,
    model: Model | None = None,
    statistics: SummaryOptions | None = None,
    format: FormatOptions = None,
    computing: Computing | None = None,
    output: ResultOptions | None = None,
) -> None:
    """Estimate, for each k, how much signal is left beyond the best k features.

    Example: howsparse curve data.csv --target y

    Parameters
    ----------
    data
        The features: a table, an array or genotypes. "-" is standard input.
    max_k
        The largest count. By default the curve runs on until its lower end is 0.
    confidence_level
        The coverage of each count's interval, and of the bound.
    """
    parameters: dict[str, Any] = {
        "confidence_level": check_probability("confidence_level", confidence_level),
        "max_k": None if max_k is None else check_count("max_k", max_k),
    }
    if statistics is not None and statistics.zscores and not statistics.correlations:
        raise InputError("The curve of --zscores needs --correlations from the same samples.")
    _run_analysis(
        "sparsity_curve", parameters, data, columns, model, statistics, format, computing, output
    )


def _run_analysis(
    function: str,
    parameters: dict[str, Any],
    data: tuple[str, ...],
    columns: Columns | None,
    model: Model | None,
    statistics: SummaryOptions | None,
    format: Format | None,
    computing: Computing | None,
    output: ResultOptions | None,
    files: SignalOutputs | None = None,
) -> None:
    files = files or SignalOutputs()
    columns, statistics = columns or Columns(), statistics or SummaryOptions()
    computing, output = computing or Computing(), output or ResultOptions()
    keywords = (model or Model()).to_keywords() | computing.to_keywords()
    inputs = [*columns.list_inputs(data), *statistics.list_inputs()]
    tables = [output.output, files.signals, files.bayes_factors]
    check_outputs([*tables, output.report, files.plot, *statistics.diagnostics], inputs)
    files.check_formats()
    if output.report is not None:
        require_report_extra()

    if statistics.zscores is not None:
        if data:
            raise InputError(f"Give either data or --zscores; got both {data[0]} and --zscores.")
        unusable = columns.get_given_options() | drop_unset(scheduler=computing.scheduler)
        reject_options(unusable, "needs data, not --zscores")
        result, summary = analyse_summary_statistics(
            function, parameters, keywords, statistics, format, output
        )
        results = _attach_positions({None: result}, summary.variants)
        write_results(results, summary.notes, output, [output.report])
        files.write_files(results, [files.plot])
        return

    reject_options(statistics.get_given_options(), "needs --zscores")
    if not data:
        raise InputError("Name a data file, as in: howsparse bound data.csv --target y")
    columns.require_target()
    with connect_scheduler(computing.scheduler):
        with show_progress_bar("Reading", quiet=output.quiet):
            read = columns.read(data, format, as_chunks=computing.scheduler is not None)
        reports = number_paths(output.report, list(read.targets))
        plots = number_paths(files.plot, list(read.targets))
        check_outputs([*tables, *reports, *plots], inputs)
        output.check_new_files([*reports, *plots] if len(reports) > 1 else ())
        output.log_input_notes(read.notes)
        keywords |= parameters | read.options
        with show_progress_bar("Preparing", quiet=output.quiet) as update:
            keywords["progress"] = _create_progress_callback(update, parameters.get("k0"))
            run_many = getattr(howsparse, f"{function}_many", None)
            if run_many and len(read.targets) > 1:
                results = run_many(read.X, read.targets, **keywords)
            else:
                run = partial(getattr(howsparse, function), read.X, **keywords)
                results = analyse_targets(read.targets, run)
    results = _attach_positions(results, read.variants)
    write_results(results, read.notes, output, reports)
    files.write_files(results, plots)


def analyse_targets(targets: dict[str, Any], run: Callable[[Any], Any]) -> Results:
    """The result of each response. A single one has no name."""
    if len(targets) == 1:
        return {None: run(*targets.values())}
    results = {}
    for name, y in targets.items():
        with naming_response(name):
            results[name] = run(y)
    return results


def _attach_positions(results: Results, variants: Variants | None) -> Results:
    """Credible sets of variants get their positions, where the file gave any."""
    if variants is None or not (variants.position > 0).any():
        return results
    positions = np.where(variants.position > 0, variants.position, np.nan)
    positions = variants.position if (variants.position > 0).all() else positions

    def attach_to_result(result: Any) -> Any:
        if isinstance(result, SparsityCurve | SparsitySensitivity):
            return replace(result, bound=attach_to_result(result.bound))
        if isinstance(result, SparsityBound):
            return result.with_positions(
                positions, variants.chromosome, (variants.counted, variants.other)
            )
        return result

    return {target: attach_to_result(result) for target, result in results.items()}


def _create_progress_callback(update: Callable[..., None], k0: int | None) -> Callable[[int], None]:
    total = None if k0 is None else k0 + 1
    return lambda k: update(description=f"Testing at most {k}", completed=k, total=total)


def number_paths(report: Path | None, targets: Sequence[str]) -> list[Path | None]:
    """One page for each of several targets, numbered, since a name may not suit a path."""
    if report is None or len(targets) == 1:
        return [report] * len(targets)
    return [report.with_stem(f"{report.stem}-{number}") for number in range(1, len(targets) + 1)]


def write_results(
    results: Results, notes: Sequence[str], output: ResultOptions, reports: Sequence[Path | None]
) -> None:
    """Print or write the results, with a report for each."""
    texts, contents, pages = [], {}, {}
    for (target, result), report in zip(results.items(), reports, strict=True):
        heading = [] if target is None else [f"Target {target!r}"]
        texts.append("\n".join([*heading, result.summary() if output.details else str(result)]))
        contents[target] = result.to_dict()
        if report is not None:
            pages[report] = result.to_html(read=[*heading, *notes])
    rows = [
        drop_unset(target=target) | row
        for target, result in results.items()
        for row in _build_table_rows(result, contents[target])
    ]
    output.write_result("\n\n".join(texts), contents.get(None, contents), pages, rows)


def _build_table_rows(result: Any, content: dict[str, Any]) -> list[dict[str, Any]]:
    """What a table has for one target: a row for each region, one for each count, or one."""
    if isinstance(result, SparsityScan):
        return build_scan_rows(result)
    if isinstance(result, SparsitySensitivity):
        return list(content["cases"])
    return result.to_frame().to_dicts() if isinstance(result, SparsityCurve) else [content]
