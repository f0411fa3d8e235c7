"""The outputs on credible sets that ``bound`` and ``scan`` share."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from cyclopts import Parameter

from howsparse._errors import InputError
from howsparse.analyses.scan import SparsityScan
from howsparse.cli import _groups
from howsparse.report import (
    format_signal_table,
    infer_plot_format,
    require_report_extra,
    save_bound_plot,
    save_scan_plot,
    write_atomically,
)

_SEPARATORS = {".tsv": "\t", ".txt": "\t", ".csv": ","}


@Parameter(name="*", group=_groups.OUTPUT)
@dataclass(frozen=True, kw_only=True)
class SignalOutputs:
    """Files beside the result.

    Parameters
    ----------
    signals
        Write one row for each variant of each credible set, to a .tsv or .csv file.
    bayes_factors
        Write each signal's log Bayes factor at every variant tested, for colocalisation.
    plot
        Draw the result, to a .png, .pdf or .svg file.
    """

    signals: Path | None = None
    bayes_factors: Path | None = None
    plot: Path | None = None

    def check_formats(self) -> None:
        """Raise, before any work, for an extension that cannot be written."""
        for option, path in (("--signals", self.signals), ("--bayes-factors", self.bayes_factors)):
            if path is not None and path.suffix.lower() not in _SEPARATORS:
                raise InputError(f"{option} writes a .tsv, .txt or .csv file; got {path}.")
        if self.plot is not None:
            infer_plot_format(self.plot)
            require_report_extra()

    def list_writers(
        self, results: Mapping[Any, Any], plots: Sequence[Path | None]
    ) -> Iterator[Callable[[], None]]:
        """For each file requested, a function that writes it. ``plots`` has one for each result."""
        for table, path in (("signals", self.signals), ("bayes_factors", self.bayes_factors)):
            if path is not None:
                yield partial(_write_table, results, table, path)
        for result, path in zip(results.values(), plots, strict=True):
            if path is not None:
                save_plot = save_scan_plot if isinstance(result, SparsityScan) else save_bound_plot
                yield partial(save_plot, result, path)

    def write_files(self, results: Mapping[Any, Any], plots: Sequence[Path | None]) -> None:
        """Write the files of each target's bound, which a sensitivity analysis contains."""
        bounds = {target: getattr(result, "bound", result) for target, result in results.items()}
        for write in self.list_writers(bounds, plots):
            write()


def _write_table(results: Mapping[Any, Any], table: str, path: Path) -> None:
    write_atomically(path, format_signal_table(results, table, _SEPARATORS[path.suffix.lower()]))
