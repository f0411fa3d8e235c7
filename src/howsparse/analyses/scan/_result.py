"""The result of a scan, and the adjustment of its p-values."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from howsparse._errors import HowsparseError
from howsparse._records import Record, declare_records, render_records
from howsparse._types import Label
from howsparse.data import DataSummary
from howsparse.results import MethodSummary, Reportable, Signal, SparsityBound

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False)
class Region:
    """One row of a scan. Where ``error`` gives the reason it was not tested, results are None."""

    name: Label
    chromosome: str | None = None
    """None where chromosomes were not given, or the region lies on several."""
    start: int | None = None
    end: int | None = None
    """The positions of its first and last feature: base pairs if given, and otherwise columns."""
    _: KW_ONLY
    pvalue: float | None = None
    """Of "no feature of this region matters"."""
    adjusted_pvalue: float | None = None
    """By the Benjamini-Hochberg procedure with ``weight``, among the regions tested."""
    marginal_pvalue: float | None = None
    """The p-value with no neighbour in the model, so LD with an outside effect lowers it too."""
    bound: SparsityBound | None = field(default=None, repr=False)
    windows: tuple[Label, ...] = field(default=(), repr=False)
    """The names of the windows that were merged into this locus, if any were."""
    weight: float = field(default=1.0, repr=False)
    """Its weight in the adjustment: for a locus, the number of its windows."""
    failure: HowsparseError | None = field(default=None, repr=False)
    note_records: tuple[Record, ...] = declare_records("note")

    @property
    def lower(self) -> int | None:
        """At least this many of its features matter."""
        return None if self.bound is None else self.bound.lower

    @property
    def signals(self) -> tuple[Signal, ...]:
        """The credible sets of its bound."""
        return () if self.bound is None else self.bound.signals

    @property
    def note(self) -> str | None:
        """Whether it was merged from windows, or features outside it explain its association."""
        return " ".join(render_records(self.note_records)) or None

    @property
    def error(self) -> str | None:
        """Why it was not tested."""
        return None if self.failure is None else str(self.failure)

    @property
    def input_names(self) -> tuple[Label, ...]:
        """The names of the requested regions that it covers."""
        return self.windows or (self.name,)

    def with_failure(self, error: HowsparseError) -> Self:
        """A copy that records ``error``, without its traceback, which would retain the data."""
        return replace(self, failure=type(error)(str(error)))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparsityScan(Reportable):
    """A bound for each region. Iterating gives the regions, and ``scan[name]`` one of them.

    The name of a window that was merged gives its locus.
    """

    regions: Mapping[Label, Region]
    confidence_level: float
    method: MethodSummary
    data: DataSummary
    has_positions: bool
    note_records: tuple[Record, ...] = declare_records("notes")

    def __iter__(self) -> Iterator[Region]:
        return iter(self.regions.values())

    def __len__(self) -> int:
        return len(self.regions)

    def __getitem__(self, name: Label) -> Region:
        return self.regions[name] if name in self.regions else self._loci_by_window[name]

    @cached_property
    def _loci_by_window(self) -> dict[Label, Region]:
        return {window: region for region in self for window in region.windows}

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on the scan as a whole."""
        return render_records(self.note_records)

    @property
    def false_discovery_rate(self) -> float:
        """The rate at which `discoveries` are called: 1 − ``confidence_level``."""
        return round(1 - self.confidence_level, 15)

    @property
    def discoveries(self) -> tuple[Region, ...]:
        """The regions whose adjusted p-value is at most that rate, by ascending p-value."""
        rate = self.false_discovery_rate
        called = (r for r in self if r.adjusted_pvalue is not None and r.adjusted_pvalue <= rate)
        return tuple(sorted(called, key=lambda region: region.pvalue or 0.0))

    def __repr__(self) -> str:
        from howsparse import report

        return report.render_scan_text(self, full=False)

    def _repr_html_(self) -> str | None:
        from howsparse import report

        return report.render_scan_notebook_html(self)

    def summary(self) -> str:
        """The printed text in full, with the signals and the assumptions."""
        from howsparse import report

        return report.render_scan_text(self, full=True)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, with a format version, and a record for each region."""
        from howsparse import report

        return report.export_scan(self)

    def to_frame(
        self,
        table: Literal["regions", "signals", "bayes_factors"] = "regions",
        *,
        backend: Literal["polars", "pandas"] = "polars",
    ) -> Any:
        """A data frame of the regions, or of the variants of their signals.

        Parameters
        ----------
        table : str, default "regions"
            - "regions": one row for each region, in their order.
            - "signals": one row for each variant of each credible set.
            - "bayes_factors": for each signal, one row for each variant of its region.
        backend : {"polars", "pandas"}
        """
        from howsparse import report

        return report.build_scan_frame(self, table, backend)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw each region's p-value along the genome, and return the axes. Needs ``report``."""
        from howsparse import report

        return report.plot_scan(self, ax)

    def to_html(self, *, read: Iterable[str] = ()) -> str:
        """A self-contained report. ``read`` holds lines on where the data came from."""
        from howsparse import report

        return report.render_scan_html(self, read)


def build_scan(
    regions: Sequence[Region],
    *,
    confidence_level: float,
    data: DataSummary,
    has_positions: bool,
    note_records: tuple[Record, ...] = (),
    total_weight: float | None = None,
) -> SparsityScan:
    """Adjust the p-values of ``regions`` by the weighted Benjamini-Hochberg procedure.

    A locus of m windows has weight m, so that merging neither costs nor gains significance.
    ``total_weight`` is that of all hypotheses from which ``regions`` were selected; by default,
    that of the regions tested.
    """
    tested = [region for region in regions if region.bound is not None]
    if not tested:
        # A region that was found in the data has the more informative error.
        first = min(regions, key=lambda region: region.start is None)
        raise type(first.failure or HowsparseError())(
            f"No region could be tested. For {first.name!r}: {first.error}"
        )
    pvalues, weights = np.array([(region.pvalue, region.weight) for region in tested]).T
    scaled = pvalues / weights * (weights.sum() if total_weight is None else total_weight)
    # SciPy's procedure takes no weights, and rejects the scaled values that exceed 1.
    order = np.argsort(-scaled, kind="stable")
    adjusted = np.empty(len(order))
    adjusted[order] = np.minimum.accumulate(scaled[order] / np.arange(len(order), 0, -1))
    by_name = {region.name: region for region in regions}
    for region, value in zip(tested, np.clip(adjusted, pvalues, 1).tolist(), strict=True):
        by_name[region.name] = replace(region, adjusted_pvalue=value)
    methods = [region.bound.method for region in tested if region.bound is not None]
    assumptions = dict.fromkeys(clause for method in methods for clause in method.assumptions)
    return SparsityScan(
        regions=by_name,
        confidence_level=confidence_level,
        method=replace(methods[0], assumptions=tuple(assumptions)),
        data=data,
        has_positions=has_positions,
        note_records=note_records,
    )
