"""The command ``scan``."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import howsparse
from howsparse._checks import check_probability
from howsparse._errors import HowsparseError, InputError, naming_response
from howsparse._wording import format_count
from howsparse.analyses.scan import SparsityScan, exit_on_sigterm
from howsparse.cli import _groups
from howsparse.cli._cluster import connect_workers
from howsparse.cli._infer import ResultOptions, number_paths, write_results
from howsparse.cli._options import (
    Columns,
    Computing,
    FormatOptions,
    Model,
    drop_unset,
    reject_options,
)
from howsparse.cli._output import check_outputs
from howsparse.cli._signals import SignalOutputs
from howsparse.cli._summary import SummaryScanOptions, prepare_summary_scan
from howsparse.cli._terminal import log_line, show_progress_bar
from howsparse.files import Data, Format, read_regions, read_sets
from howsparse.genetics import parse_base_pairs
from howsparse.report import require_report_extra

type Run = Callable[..., SparsityScan]
"""One scan, which still takes the keywords ``checkpoint`` and ``progress``."""


@Parameter(name="*", group=_groups.REGIONS)
@dataclass(frozen=True, kw_only=True)
class Regions:
    """What is scanned.

    Parameters
    ----------
    window
        The width of adjacent windows, such as 1Mb. For features without positions, a number of
        columns. Windows that the LD of a signal spans are merged.
    by_chromosome
        One region for each chromosome.
    regions
        A BED file: chromosome, 0-based start, end and name.
    sets
        A file of two columns, a feature and its set. Sets may overlap.
    flank
        Widen the regions of a BED file, or the significant leads of --zscores, by this length on
        each side, such as 500kb.
    cis
        Test each region on its own, and only on the target of its own name.
    """

    window: str | None = None
    by_chromosome: bool = False
    regions: str | None = None
    sets: str | None = None
    flank: str | None = None
    cis: bool = False

    def check_options(self) -> None:
        """Raise for options that contradict each other."""
        if sum(map(bool, (self.window, self.by_chromosome, self.regions, self.sets))) != 1:
            raise InputError("Give one of --window, --by-chromosome, --regions and --sets.")
        if not self.regions:
            reject_options(drop_unset(flank=self.flank), "needs --regions")
        if self.cis and not (self.regions or self.sets):
            raise InputError("--cis needs --regions or --sets, named as the targets are.")
        for length in filter(None, (self.window, self.flank)):
            parse_base_pairs(length)

    def read_for_data(self, data: Data) -> tuple[Any, list[str]]:
        """The argument ``regions`` of a scan of ``data``, and lines on the files read."""
        if self.sets:
            sets, note = read_sets(self.sets, data.X.feature_names)
            return sets, [note]
        if data.variants is None and not self.window:
            raise InputError(
                "Only genotype files give chromosomes and positions. For other features, pass "
                "--sets, or --window with a number of columns."
            )
        return self.read_intervals()

    def read_intervals(self) -> tuple[Any, list[str]]:
        """The same for the options that need only positions. None where none was given."""
        if self.regions:
            regions = read_regions(self.regions, flank=parse_base_pairs(self.flank or "0"))
            return regions, [f"{self.regions}: {format_count(len(regions), 'region')}."]
        return "chromosome" if self.by_chromosome else self.window, []


@Parameter(name="*", group=_groups.COMPUTING)
@dataclass(frozen=True, kw_only=True)
class Recovery:
    """How an interrupted scan continues.

    Parameters
    ----------
    resume
        Continue from the checkpoint, if there is one. The inputs and options must be the same.
    checkpoint
        Where regions are written as they finish; by default the output's name plus ".checkpoint".
        It is deleted once all outputs are written.
    """

    resume: bool = False
    checkpoint: Path | None = None

    def choose_path(self, outputs: Iterable[Path | None]) -> Path | None:
        """The checkpoint, beside the first of ``outputs`` that is a regular file."""
        files = (p for p in outputs if p is not None and (p.is_file() or not p.exists()))
        # /dev/stdout may be a link to a regular file.
        first = next((path for path in files if not path.is_symlink()), None)
        path = self.checkpoint or (first and first.with_name(f"{first.name}.checkpoint"))
        if self.resume and path is None:
            raise InputError("--resume needs the --output or --checkpoint of the interrupted scan.")
        return path

    def check_existing(self, paths: Iterable[Path | None]) -> None:
        """Raise if a new scan would replace finished regions."""
        for path in () if self.resume else _find_nonempty_files(paths):
            raise InputError(
                f"{path} exists. To continue the scan that wrote it, pass --resume. To start "
                "again, delete it."
            )


def scan(
    *data: str,
    columns: Columns | None = None,
    regions: Regions | None = None,
    confidence_level: Annotated[float, Parameter(group=_groups.TEST, show_default=True)] = 0.95,
    model: Model | None = None,
    statistics: SummaryScanOptions | None = None,
    format: FormatOptions = None,
    computing: Computing | None = None,
    recovery: Recovery | None = None,
    output: ResultOptions | None = None,
    files: SignalOutputs | None = None,
) -> None:
    """Give a bound for each of many regions, with the rest of the genome in the model.

    Example: howsparse scan genotypes.bed --pheno trait.txt --window 1Mb -o regions.tsv

    Parameters
    ----------
    data
        The features: genotypes, a table or an array.
    confidence_level
        Of each region's bound. Discoveries are called at a false discovery rate of 1 minus this.
    """
    columns, regions, recovery = columns or Columns(), regions or Regions(), recovery or Recovery()
    computing, output = computing or Computing(), output or ResultOptions()
    files, statistics = files or SignalOutputs(), statistics or SummaryScanOptions()
    keywords = (model or Model()).to_keywords() | computing.to_keywords()
    keywords["confidence_level"] = check_probability("confidence_level", confidence_level)
    inputs = [*columns.list_inputs(data), *statistics.list_inputs(), regions.regions, regions.sets]
    tables = [output.output, files.signals, files.bayes_factors]
    checkpoint = recovery.choose_path([*tables, output.report, files.plot])
    check_outputs([*tables, output.report, files.plot, checkpoint], inputs)
    files.check_formats()
    if output.report is not None:
        require_report_extra()

    with show_progress_bar("Reading", quiet=output.quiet):
        if statistics.zscores is None:
            reject_options(statistics.get_given_options(), "needs --zscores")
            runs, notes = _prepare_scans(data, columns, regions, format, keywords)
        else:
            runs, notes = _prepare_summary_scan(
                data, columns, regions, statistics, format, keywords
            )
    reports, plots, checkpoints = (
        dict(zip(runs, number_paths(path, list(runs)), strict=True))
        for path in (output.report, files.plot, checkpoint)
    )
    check_outputs([*tables, *reports.values(), *plots.values(), *checkpoints.values()], inputs)
    if len(runs) > 1 and not recovery.resume:
        output.check_new_files([*reports.values(), *plots.values()])
    recovery.check_existing(checkpoints.values())
    output.log_input_notes(notes)
    errors: list[Exception] = []
    resumable = list(checkpoints.values())
    try:
        with exit_on_sigterm(), connect_workers(computing.scheduler):
            results = _run_scans(runs, checkpoints, errors, quiet=output.quiet)
            if statistics.zscores is not None and output.output is not None:
                # A table does not show which variants the panels lack.
                output.log_input_notes(n for each in results.values() for n in each.data.notes)
            resumable = [checkpoints[target] for target in results]
            writers = _list_writers(results, notes, output, files, reports, plots)
            if results and _run_writers(writers, errors):
                for path in filter(None, map(checkpoints.get, results)):
                    path.unlink(missing_ok=True)
    finally:
        _delete_empty_files(checkpoints.values())
        for path in _find_nonempty_files(resumable)[:1]:
            log_line(f"Finished regions are kept in {path}. To continue, repeat with --resume.")
    for error in errors[:-1]:
        log_line(f"howsparse: error: {error}")
    if errors:
        raise errors[-1]


def _prepare_scans(
    paths: tuple[str, ...],
    columns: Columns,
    regions: Regions,
    format: Format | None,
    keywords: dict[str, Any],
) -> tuple[dict[Any, Run], list[str]]:
    """The scan of each target, of which a single one has the key None, and lines on the files."""
    if not paths:
        raise InputError("Name a data file, as in: howsparse scan genotypes.bed --pheno trait.txt")
    columns.require_target()
    regions.check_options()
    reject_options(
        drop_unset(among=columns.among), "does not apply to a scan, which has its regions"
    )
    data = columns.read(paths, format)
    selected, notes = regions.read_for_data(data)
    targets: dict[Any, Any] = data.targets
    if regions.cis:
        selected, targets = _select_paired_regions(selected, targets), {None: targets}
    elif len(targets) == 1:
        targets = {None: data.y}
    run = partial(howsparse.sparsity_scan, data.X, regions=selected, **data.options | keywords)
    return {name: partial(run, y) for name, y in targets.items()}, [*data.notes, *notes]


def _prepare_summary_scan(
    paths: tuple[str, ...],
    columns: Columns,
    regions: Regions,
    statistics: SummaryScanOptions,
    format: Format | None,
    keywords: dict[str, Any],
) -> tuple[dict[Any, Run], list[str]]:
    """The same for summary statistics, whose default regions are the significant loci."""
    if paths:
        raise InputError(f"Give either data or --zscores; got both {paths[0]} and --zscores.")
    of_rows = drop_unset(sets=regions.sets, cis=regions.cis or None)
    reject_options(columns.get_given_options() | of_rows, "needs data, not --zscores")
    if regions.window or regions.by_chromosome or regions.regions:
        regions.check_options()
        threshold = drop_unset(pvalue_threshold=statistics.pvalue_threshold)
        reject_options(threshold, "applies only where no regions are given")
    selected, notes = regions.read_intervals()
    flank = regions.flank if selected is None else None
    run, lines = prepare_summary_scan(statistics, selected, flank, format, keywords)
    return {None: run}, [*lines, *notes]


def _select_paired_regions(regions: dict[str, Any], targets: dict[str, Any]) -> dict[str, Any]:
    """The regions that are named after a target."""
    paired = {name: region for name, region in regions.items() if name in targets}
    if not paired:
        raise InputError(
            f"--cis pairs regions and targets by name, but the first are {next(iter(regions))!r} "
            f"and {next(iter(targets))!r}, and none agree."
        )
    return paired


def _run_scans(
    runs: dict[Any, Run], checkpoints: dict[Any, Path | None], errors: list[Exception], quiet: bool
) -> dict[Any, SparsityScan]:
    """The result of each target that can be scanned. Those of the others go to ``errors``."""
    results = {}
    with show_progress_bar("Preparing", quiet=quiet) as update:

        def report_progress(done: int, total: int) -> None:
            update(description="Scanning" if done else "Preparing", completed=done, total=total)

        for target, run in runs.items():
            try:
                with nullcontext() if target is None else naming_response(target):
                    results[target] = run(checkpoint=checkpoints[target], progress=report_progress)
            except HowsparseError as error:
                errors.append(error)
    return results


def _list_writers(
    results: dict[Any, SparsityScan],
    notes: Sequence[str],
    output: ResultOptions,
    files: SignalOutputs,
    reports: dict[Any, Path | None],
    plots: dict[Any, Path | None],
) -> list[Callable[[], None]]:
    """One function for each output file, the table of regions first."""
    writers: list[Callable[[], None]] = [
        partial(write_results, results, notes, output, [None] * len(results)),
        *files.list_writers(results, [plots[target] for target in results]),
    ]
    for target, result in results.items():
        heading = [] if target is None else [f"Target {target!r}"]
        if report := reports[target]:
            writers.append(partial(result.save_report, report, read=[*heading, *notes]))
    return writers


def _run_writers(writers: Iterable[Callable[[], None]], errors: list[Exception]) -> bool:
    """Run all ``writers``, even after one has failed, and return whether all succeeded."""
    previous_count = len(errors)
    for write in writers:
        try:
            write()
        except (OSError, HowsparseError) as error:
            errors.append(error)
    return len(errors) == previous_count


def _delete_empty_files(paths: Iterable[Path | None]) -> None:
    for path in paths:
        if path is not None and path.is_file() and not path.stat().st_size:
            path.unlink()


def _find_nonempty_files(paths: Iterable[Path | None]) -> list[Path]:
    return [path for path in paths if path is not None and path.is_file() and path.stat().st_size]
