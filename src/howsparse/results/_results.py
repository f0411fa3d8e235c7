"""What a test and a bound return."""

import json
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from howsparse._records import Record, declare_records, render_records
from howsparse._types import Floats, Label
from howsparse.data import DataSummary
from howsparse.results._signals import Signal, attach_positions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MethodName = Literal[
    "witness", "threshold", "chi2", "fourier", "intermediate", "independent",
    "infimum", "ustat", "refit", "general", "ols", "debiased",
]  # fmt: skip
PartName = Literal["few", "some", "many", "nonlinear", "look-ahead", "rss", "distance"] | MethodName


@dataclass(frozen=True)
class Part:
    """One statistic of a combined test, with its own p-value, not adjusted for the others.

    The default test has the parts "few", "some" and "many" (further effects), "look-ahead" (a
    larger model fits far better), "nonlinear" (a curve or an interaction in a further feature, on
    nonlinear tables) and, given ``sigma``, "rss". An aggregate of the paper's tests
    names its parts by their methods.

    The part with the smallest p-value is said to drive a rejection, with any within a factor of 2
    of it. The parts overlap, so that is a hint: one clear effect can make "some" the smallest.
    """

    name: PartName
    statistic: float
    pvalue: float


@dataclass(frozen=True)
class MethodSummary:
    """How the p-values were computed."""

    name: MethodName | Literal["combined", "curve"]
    assumptions: tuple[str, ...]
    """Clauses that complete "Assumes ..."."""
    calibration: Literal["exact", "simulated", "asymptotic"]
    """The sense in which the level holds under the assumptions."""
    settings: tuple[tuple[str, object], ...] = ()
    """The options that affect the result, as (keyword, value)."""
    seed: int | None = None
    """Passing this as ``rng`` repeats the run."""


@dataclass(frozen=True, eq=False)
class WitnessFit:
    """Least squares on the witness, and the diagnostics of its residuals."""

    coef: Floats
    """One coefficient for each feature of the witness, in the caller's units.

    They come from a linear fit after selection, so they are biased away from 0. A feature of
    several columns has NaN.
    """
    stand_ins: tuple[tuple[Label, ...], ...]
    """For each feature of the witness, its proxies: others that fit about as well instead."""
    variance_explained: float
    """The R² of this fit, partial on the intercept and the covariates.

    Where ``data.family`` is set, it is that of Cox and Snell, and ``coef`` is on the link scale.
    """
    fitted: Floats | None = field(repr=False)
    residuals: Floats | None = field(repr=False)
    """Standardised residuals. These three are None for summary statistics, which have no rows."""
    leverage: Floats | None = field(repr=False)
    scores: Floats = field(repr=False)
    """The largest absolute z-scores of the features outside the witness, in descending order."""
    score_envelope: Floats = field(repr=False)
    """Shape (3, len(scores)): 2.5%, 50% and 97.5% quantiles of each rank under the null."""
    shares: Floats = field(default_factory=lambda: np.empty(0))
    """For each feature of the witness, its incremental R² over the stronger ones.

    Unlike ``coef`` and ``variance_explained``, these include the nonlinear terms.
    """
    signals: tuple[Signal, ...] = field(default=(), repr=False)
    """Those of a fit of this size. Their coverage holds for a bound, which has them too."""


class Reportable(ABC):
    """A result with plain values and a report."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, with a format version."""

    @abstractmethod
    def to_html(self, *, read: Iterable[str] = ()) -> str:
        """A self-contained report."""

    def to_json(self) -> str:
        """`to_dict` as strict JSON."""
        return json.dumps(self.to_dict(), indent=2, allow_nan=False)

    def save_report(self, path: str | os.PathLike[str], *, read: Iterable[str] = ()) -> None:
        """Write `to_html` to a file. A failure leaves an existing file as it was."""
        from howsparse import report

        report.write_atomically(path, self.to_html(read=read))


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Result(Reportable):
    """What tests and bounds have in common."""

    pvalues: Floats
    """``pvalues[k]`` tests "at most k". They are non-decreasing in k.

    A rejection of a large count implies those below it, so a count may only get an upper bound.
    """
    witness: tuple[Label, ...]
    """The support of the best-fitting null model: one good model, not a list of causes."""
    parts: tuple[Part, ...]
    """The statistics at k0 for a test; for a bound, at the last count rejected (or at 0)."""
    method: MethodSummary
    """A `MethodSummary`, with the assumptions, the settings and the seed."""
    data: DataSummary
    """A `DataSummary`, with the sizes and what was dropped."""
    fit: WitnessFit | None = None
    """A `WitnessFit`, or None for z-scores."""
    certified: bool = False
    """Whether every support was tried, so that the level does not rest on a search."""
    decided_by_dependence: bool = False
    """Whether the best fit at the last count would be rejected without the detected dependence."""
    note_records: tuple[Record, ...] = declare_records("notes")
    nonlinear_terms: tuple[Record, ...] = declare_records("shapes")
    dependence_terms: tuple[Record, ...] = declare_records("dependence")

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on limits that were reached, such as that of the search."""
        return render_records(self.note_records)

    @property
    def shapes(self) -> tuple[str, ...]:
        """The nonlinear terms that the witness needed. Empty where it is linear."""
        return render_records(self.nonlinear_terms)

    @property
    def dependence(self) -> tuple[str, ...]:
        """The dependence between rows that was found and allowed for."""
        return render_records(self.dependence_terms)

    def __repr__(self) -> str:
        from howsparse import report

        return report.render_brief_text(self)

    def _repr_html_(self) -> str | None:
        from howsparse import report

        return report.render_notebook_html(self)

    def summary(self) -> str:
        """The printed text in full, with the assumptions and the tables."""
        from howsparse import report

        return report.render_full_text(self)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, with a format version. What is not finite becomes None."""
        from howsparse import report

        return report.to_dict(self)

    def to_frame(
        self,
        table: Literal["pvalues", "witness", "parts", "signals", "bayes_factors"] = "pvalues",
        *,
        backend: Literal["polars", "pandas"] = "polars",
    ) -> Any:
        """A data frame with a row for each count, feature of the witness, part or set's member.

        Parameters
        ----------
        table : str, default "pvalues"
            - "pvalues": ``k0``, ``pvalue`` and ``rejected``.
            - "witness": ``feature``, ``coef``, ``stand_ins`` (joined by commas) and ``share``.
            - "parts": ``part``, ``statistic``, ``pvalue`` and ``drove_rejection``.
            - "signals": ``signal``, ``feature``, ``is_lead``, ``probability``, ``correlation``,
              ``column``, the position and alleles, ``effect``, ``standard_error``,
              ``conditional_pvalue`` and ``log_bayes_factor``.
            - "bayes_factors": each signal's ``log_bayes_factor`` at every feature.
        backend : {"polars", "pandas"}
        """
        from howsparse import report

        return report.to_frame(self, table, backend)

    def plot(
        self,
        kind: Literal["pvalues", "signals", "scores", "residuals", "normal"] | None = None,
        *,
        ax: Axes | None = None,
    ) -> Axes:
        """Draw the evidence and checks of the residuals. Needs the extra ``report``.

        Parameters
        ----------
        kind : str, optional
            ``"pvalues"`` against k0, a bound's ``"signals"`` along X, the other features'
            ``"scores"`` against their null envelope, ``"residuals"`` against fitted values, or
            residuals against ``"normal"`` quantiles.
            By default a new figure gets all that the result has data for, and ``ax`` the first.
            Z-scores have only the p-values, and summary statistics no residuals.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.axes.Axes
            The first axes drawn on. Its ``figure`` holds them all.
        """
        from howsparse import report

        return report.plot_result(self, kind, ax)

    def to_html(self, *, read: Iterable[str] = ()) -> str:
        """A self-contained report. ``read`` holds lines on where the data came from."""
        from howsparse import report

        return report.render_report_html(self, read)


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparsityTest(Result):
    """The test of "at most k0 features matter".

    ``pvalues`` runs from 0 to k0, or to the first count whose p-value is 1. A test has no level of
    its own: its text is worded at 5%, and ``pvalue`` serves any other.
    """

    k0: int
    """The largest count that the null hypothesis allows."""
    pvalue: float
    """Of "at most k0". The search for a witness ends once it is above 0.25."""
    statistic: float
    """The statistic of a single test, or that of the most significant part of a combined one."""


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparsityBound(Result):
    """A lower confidence bound on the number of features that matter.

    ``pvalues`` runs from 0 to ``lower``, and the witness has at most ``lower`` features.
    """

    lower: int
    """At least this many features matter."""
    confidence_level: float
    """The minimum probability that ``lower`` does not exceed the true count."""
    signals: tuple[Signal, ...] = ()
    """95% credible sets, strongest first. Each contains a feature that matters.

    A counted feature that unrelated ones could replace gets no set. The sets come from the best
    linear fit, so a feature with only a nonlinear effect may get none either.
    """

    def with_positions(self, positions: Any, chromosomes: Any = None, alleles: Any = None) -> Self:
        """A copy whose signals have genomic positions, for every table and plot.

        Parameters
        ----------
        positions : array of shape (n_columns,)
            In base pairs, for each column of X as it was given.
        chromosomes : array of shape (n_columns,), optional
            Needed where the columns lie on more than one.
        alleles : pair of arrays of shape (n_columns,), optional
            The allele whose copies each column counts, and the other one.

        Returns
        -------
        SparsityBound
        """
        return replace(
            self, signals=attach_positions(self.signals, positions, chromosomes, alleles)
        )
