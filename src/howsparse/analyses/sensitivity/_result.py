"""What a sensitivity analysis returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from howsparse._types import Label
from howsparse.results import Reportable, SparsityBound

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CaseName = Literal["specified", "linear", "nonlinear", "dependence", "background", "influence"]


@dataclass(frozen=True, eq=False)
class SensitivityCase:
    """The bound under one set of assumptions."""

    name: CaseName
    """The set, as `sparsity_sensitivity` defines it."""
    bound: SparsityBound | None
    """None where these assumptions cannot be applied to the data."""
    is_reference: bool = False
    """Whether this is the result of `sparsity_bound` with the caller's keywords."""
    error: str | None = None
    """The reason why there is no bound."""

    @property
    def lower(self) -> int | None:
        """The lower confidence bound on the number of features that matter."""
        return None if self.bound is None else self.bound.lower


@dataclass(frozen=True, eq=False, repr=False)
class SparsitySensitivity(Reportable):
    """The lower bound under several sets of assumptions, from the strongest to the weakest."""

    cases: tuple[SensitivityCase, ...]
    bound: SparsityBound
    """The reference: `sparsity_bound` with the caller's keywords."""
    influential_rows: tuple[int, ...]
    """The rows of X that the case "influence" drops, by descending Cook's distance."""
    influential_labels: tuple[Label, ...] | None = None
    """Their labels, where the rows of X have any."""

    def __repr__(self) -> str:
        from howsparse import report

        return report.render_sensitivity_text(self, is_full=False)

    def _repr_html_(self) -> str | None:
        from howsparse import report

        return report.render_sensitivity_fragment(self)

    def summary(self) -> str:
        """The printed text in full, with the reference bound's assumptions and tables."""
        from howsparse import report

        return report.render_sensitivity_text(self, is_full=True)

    def to_dict(self) -> dict[str, Any]:
        """Plain values: the rows of `to_frame` under "cases", and the reference under "bound"."""
        from howsparse import report

        return report.export_sensitivity(self)

    def to_frame(self, *, backend: Literal["polars", "pandas"] = "polars") -> Any:
        """A data frame with a row for each case.

        Its columns are ``case``, ``assumptions``, ``lower``, ``pvalue`` (of "at most ``lower``"),
        ``is_reference``, ``witness`` (joined by commas) and ``note``.
        """
        from howsparse import report

        return report.build_sensitivity_frame(self, backend)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw the bound of each case on ``ax`` or a new figure. Needs the extra ``report``."""
        from howsparse import report

        return report.plot_sensitivity(self, ax)

    def to_html(self, *, read: Iterable[str] = ()) -> str:
        """The reference bound's report, with a plot and a section on the sensitivity."""
        from howsparse import report

        return report.render_sensitivity_html(self, read)
