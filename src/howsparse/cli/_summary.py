"""The options for summary statistics, and the commands' logic for them."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

import howsparse
from howsparse._checks import check_choice, check_probability
from howsparse._errors import InputError
from howsparse.analyses.scan import SparsityScan
from howsparse.cli import _groups
from howsparse.cli._options import Integer, drop_unset, reject_options
from howsparse.cli._output import Output
from howsparse.cli._terminal import show_progress_bar
from howsparse.files import Format, Summary, read_associations, read_panel, read_summary
from howsparse.report import (
    format_delimited,
    require_report_extra,
    save_diagnostics_plot,
    write_atomically,
)

_TABLE_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}
_PLOT_SUFFIXES = (".png", ".pdf", ".svg")


@Parameter(name="*", group=_groups.STATISTICS)
@dataclass(frozen=True, kw_only=True)
class AssociationOptions:
    """Input that has no rows.

    Parameters
    ----------
    zscores
        A file of z-scores, or the output of an association study.
    z_column
        The column that holds them, where it is not recognised.
    correlations
        Genotypes (PLINK, VCF) to compute LD from or, except in a scan, a matrix of correlations.
        Repeat it for the panels of a study of mixed ancestry.
    n_samples
        The number of samples behind the z-scores, where the file does not give it.
    """

    zscores: str | None = None
    z_column: str | None = None
    correlations: Annotated[tuple[str, ...], Parameter(alias="--ld", negative=())] = ()
    n_samples: Integer | None = None

    def get_given_options(self) -> dict[str, Any]:
        """The options that were given."""
        options = drop_unset(**asdict(self)).items()
        return {name: value for name, value in options if value is not False and value != ()}

    def list_inputs(self) -> list[str | None]:
        """The files that are read."""
        return [self.zscores, *self.correlations]


@Parameter(name="*", group=_groups.STATISTICS)
@dataclass(frozen=True, kw_only=True)
class SummaryOptions(AssociationOptions):
    """Summary statistics of one locus or study.

    Parameters
    ----------
    n_reference
        The size of the separate panel that gave a matrix of correlations.
    same_samples
        The genotypes of --correlations are those behind the z-scores, and no separate panel.
    independent
        The z-scores are independent, although they have positions or alleles.
    diagnostics
        Write each observed and expected z-score as a table (.tsv, .csv) or a plot (.png, .pdf,
        .svg). It may be repeated.
    """

    n_reference: Integer | None = None
    same_samples: bool = False
    independent: bool = False
    diagnostics: Annotated[tuple[Path, ...], Parameter(negative=())] = ()

    def check_options(self) -> None:
        """Raise for options that contradict each other, and for an unknown output format."""
        given = self.get_given_options()
        if self.correlations and self.independent:
            raise InputError("--independent and --correlations contradict each other. Give one.")
        if not self.correlations:
            of_ld = ("n_samples", "n_reference", "same_samples", "diagnostics")
            reject_options([name for name in given if name in of_ld], "needs --correlations")
        if self.same_samples and self.n_reference is not None:
            raise InputError("--same-samples and --n-reference contradict each other. Give one.")
        if len(self.correlations) > 1:
            of_one = [name for name in given if name in ("n_reference", "same_samples")]
            reject_options(of_one, "does not apply to several panels")
        for suffix in (path.suffix.lower() for path in self.diagnostics):
            check_choice(
                "The extension of --diagnostics", suffix, (*_TABLE_SEPARATORS, *_PLOT_SUFFIXES)
            )
            if suffix in _PLOT_SUFFIXES:
                require_report_extra()


@Parameter(name="*", group=_groups.STATISTICS)
@dataclass(frozen=True, kw_only=True)
class SummaryScanOptions(AssociationOptions):
    """Summary statistics of a genome.

    Parameters
    ----------
    pvalue_threshold
        Without other regions, the loci lie around the variants below this; by default 5e-8.
    """

    pvalue_threshold: float | None = None


def analyse_summary_statistics(
    function: str,
    parameters: dict[str, Any],
    keywords: dict[str, Any],
    options: SummaryOptions,
    format: Format | None,
    output: Output,
) -> tuple[Any, Summary]:
    """Run the counterpart of ``function`` for summary statistics, and return what was read too."""
    options.check_options()
    supported = ("rng", "n_jobs") if options.correlations else ("method",)
    kind = "summary statistics" if options.correlations else "z-scores"
    reject_options(
        [name for name in keywords if name not in supported], f"does not apply to {kind}"
    )
    with show_progress_bar("Reading", quiet=output.quiet):
        summary = read_summary(
            str(options.zscores),
            options.correlations or None,
            column=options.z_column,
            format=format,
        )
    output.log_input_notes(summary.notes)
    with show_progress_bar("Testing", quiet=output.quiet):
        if not options.correlations:
            return _test_independent_scores(
                function, parameters | keywords, summary, options
            ), summary
        arguments = _build_arguments(summary, options)
        # They come first, because they explain a mismatch for which the test raises.
        _write_diagnostics(arguments, options.diagnostics)
        if function == "sparsity_curve":
            if arguments["n_reference"] is not None and options.n_reference is None:
                raise InputError(
                    "The curve needs correlations from the very samples behind the z-scores. If "
                    f"those are the ones in {options.correlations[0]}, pass --same-samples."
                )
            del arguments["info"]
        run = getattr(howsparse, f"{function}_from_summary")
        return run(**arguments | parameters | keywords), summary


def prepare_summary_scan(
    options: SummaryScanOptions,
    regions: Any,
    flank: str | None,
    format: Format | None,
    keywords: dict[str, Any],
) -> tuple[Callable[..., SparsityScan], Sequence[str]]:
    """The scan, which still takes ``checkpoint`` and ``progress``, and lines on the files read."""
    if not options.correlations:
        raise InputError("A scan of --zscores needs the genotypes of a reference panel as --ld.")
    supported = ("rng", "n_jobs", "confidence_level")
    unsupported = [name for name in keywords if name not in supported]
    reject_options(unsupported, "does not apply to summary statistics")
    if options.pvalue_threshold is not None:
        check_probability("--pvalue-threshold", options.pvalue_threshold)
    panels = [read_panel(path, format=format) for path in options.correlations]
    associations = read_associations(str(options.zscores), column=options.z_column, format=format)
    keywords = keywords | drop_unset(
        n_samples=options.n_samples, pvalue_threshold=options.pvalue_threshold, flank=flank
    )
    run = partial(howsparse.sparsity_scan_from_summary, associations, panels, regions, **keywords)
    return run, associations.notes


def _test_independent_scores(
    function: str, keywords: dict[str, Any], summary: Summary, options: SummaryOptions
) -> Any:
    if summary.variants is not None and not options.independent:
        raise InputError(
            f"{options.zscores} lists variants, and neighbours in LD would each be counted for "
            "one signal. Give their LD or genotypes with --correlations or, if the variants are "
            "independent, pass --independent."
        )
    result = getattr(howsparse, f"{function}_from_zscores")(summary.z, **keywords)
    names = summary.feature_names
    return (
        result
        if names is None
        else replace(result, witness=tuple(names[j] for j in result.witness))
    )


def _build_arguments(summary: Summary, options: SummaryOptions) -> dict[str, Any]:
    """The data arguments of `sparsity_bound_from_summary`. Options override the files."""
    if summary.n_samples is None and options.n_samples is None:
        raise InputError(f"{options.zscores} has no column of sample sizes. Pass --n-samples.")
    return {
        "corr": summary.corr,
        "z": summary.z,
        "n_samples": summary.n_samples,
        "n_reference": None if options.same_samples else summary.n_reference,
        "info": summary.info,
        "feature_names": summary.feature_names,
    } | drop_unset(n_samples=options.n_samples, n_reference=options.n_reference)


def _write_diagnostics(arguments: dict[str, Any], paths: Sequence[Path]) -> None:
    if not paths:
        return
    diagnostics = howsparse.diagnose_summary(**arguments)
    for path in paths:
        if separator := _TABLE_SEPARATORS.get(path.suffix.lower()):
            table = format_delimited(diagnostics.to_frame().to_dicts(), separator)
            write_atomically(path, f"{table}\n")
        else:
            save_diagnostics_plot(diagnostics, path)
