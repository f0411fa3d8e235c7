"""What `sparsity_curve` returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from howsparse._checks import check_choice, check_probability
from howsparse._records import Record, declare_records, render_records
from howsparse._types import Floats
from howsparse.data import DataSummary
from howsparse.results import MethodSummary, Reportable, SparsityBound

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Needed(tuple[int, int | None]):
    """The pair (fewest, most), which prints as a sentence. ``most`` is None where unbounded."""

    _sentence: str

    def __new__(cls, pair: tuple[int, int | None], sentence: str = "") -> Self:
        needed = super().__new__(cls, pair)
        needed._sentence = sentence
        return needed

    @property
    def fewest(self) -> int:
        """Fewer features than this leave too much."""
        return self[0]

    @property
    def most(self) -> int | None:
        """This many are enough."""
        return self[1]

    def __repr__(self) -> str:
        return self._sentence


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SparsityCurve(Reportable):
    """For k = 0, 1, 2, ...: the proportion of the variance that features beyond the best k explain.

    The variance is that of y once the intercept and covariates are fitted. None of the three arrays
    rises with k, and k = 0 gives the proportion that all features explain.
    """

    low: Floats
    """``low[k]`` is the lower end of the interval for the proportion left beyond the best k."""
    estimate: Floats
    high: Floats
    """The upper end. Where ``high[k]`` is small, some model of k features is good enough."""
    confidence_level: float
    """The coverage of each count's interval, and of `needed`."""
    bound: SparsityBound
    """`sparsity_bound` on the same data."""
    method: MethodSummary
    data: DataSummary
    note_records: tuple[Record, ...] = declare_records("notes")

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on how the curve treated missing values."""
        return render_records(self.note_records)

    @property
    def max_k(self) -> int:
        """The largest count on the curve."""
        return len(self.low) - 1

    @property
    def assumptions(self) -> tuple[str, ...]:
        """Clauses that complete "Assumes ..."."""
        return self.method.assumptions

    def needed(self, tolerance: float = 0.01) -> Needed:
        """A confidence interval for the least count that leaves under ``tolerance`` to the others.

        Parameters
        ----------
        tolerance : float, default 0.01
            A proportion of the variance, between 0 and 1.

        Returns
        -------
        Needed
            Unpacks as ``fewest, most``, and prints as a sentence. ``most`` is None where no count
            up to ``max_k`` is shown to be enough.
        """
        from howsparse import report

        tolerance = check_probability("tolerance", tolerance)
        fewest, most = (int(np.count_nonzero(end >= tolerance)) for end in (self.low, self.high))
        pair = fewest, most if most <= self.max_k else None
        return Needed(pair, report.describe_needed(self, tolerance, *pair))

    def __repr__(self) -> str:
        from howsparse import report

        return report.render_curve_text(self, full=False)

    def _repr_html_(self) -> str | None:
        from howsparse import report

        return report.render_curve_fragment(self)

    def summary(self) -> str:
        """The printed text in full, with more counts and the bound's evidence."""
        from howsparse import report

        return report.render_curve_text(self, full=True)

    def to_dict(self) -> dict[str, Any]:
        """The result as plain values, with a format version, and the bound under "bound"."""
        from howsparse import report

        return report.export_curve(self)

    def to_frame(self, *, backend: Literal["polars", "pandas"] = "polars") -> Any:
        """A data frame with the columns ``k``, ``low``, ``estimate`` and ``high``."""
        check_choice("backend", backend, ("polars", "pandas"))
        ends = {"low": self.low, "estimate": self.estimate, "high": self.high}
        return import_module(backend).DataFrame({"k": np.arange(self.max_k + 1), **ends})

    def plot(self, *, tolerance: float | None = None, ax: Axes | None = None) -> Axes:
        """Draw the curve, its band and the bound. Needs the extra ``report``.

        Parameters
        ----------
        tolerance : float, optional
            A proportion to mark with a line.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.axes.Axes
        """
        from howsparse import report

        if tolerance is not None:
            tolerance = check_probability("tolerance", tolerance)
        return report.plot_curve(self, tolerance, ax)

    def to_html(self, *, read: Iterable[str] = ()) -> str:
        """A self-contained report. ``read`` holds lines on where the data came from."""
        from howsparse import report

        return report.render_curve_page(self, read)
