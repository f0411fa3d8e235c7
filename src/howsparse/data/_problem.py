"""A validated regression problem, and the summary of the data that it was built from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from howsparse._records import Record, declare_records, render_records
from howsparse._types import Floats, Indices, Label
from howsparse.data._cluster_candidates import ClusterCandidate
from howsparse.data._column_map import ColumnMap
from howsparse.data._groupings import Grouping
from howsparse.data._response_outcome import FamilyName, Outcome
from howsparse.design import Design, RowTransform


@dataclass(frozen=True)
class DataSummary:
    """What was analysed, and what was dropped."""

    n_samples: int
    """Rows used; 0 for z-scores."""
    n_features: int
    """Features given, including those dropped. Columns that count as one are one feature."""
    covariates: tuple[Label, ...] = ()
    fit_intercept: bool = True
    n_groups: int | None = None
    weighted: bool = False
    constant: tuple[Label, ...] = ()
    """Columns that do not vary once the intercept and covariates are fitted."""
    copies: tuple[tuple[Label, Label], ...] = ()
    """Pairs of a duplicate column, which was dropped, and its original."""
    note_records: tuple[Record, ...] = declare_records("notes")
    timed: bool = False
    """Whether the rows' times were given."""
    kinship: bool = False
    n_filled: int = 0
    """The number of missing values of X that were imputed by their column's mean."""
    groupings: tuple[tuple[str, int], ...] = ()
    """The name and the number of clusters of each column of ``groups``."""
    n_coordinates: int = 0
    """The number of columns of ``coordinates``."""
    n_covariates_removed: int = 0
    family: FamilyName | None = None
    """The likelihood of a response with classes, censored times or an offset."""

    @property
    def declares_dependence(self) -> bool:
        """Whether ``groups``, ``time``, ``coordinates`` or ``kinship`` was given."""
        return self.n_groups is not None or self.timed or self.kinship or self.n_coordinates > 0

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences on dropped rows and imputed values."""
        return render_records(self.note_records)


@dataclass(frozen=True)
class Problem:
    """A regression, ready for any method."""

    design: Design
    y: Floats
    """The response with weighted rows and the covariates projected out, in the caller's units."""
    raw_y: Floats
    """The response as the caller gave it, on the rows used."""
    labels: Sequence[Label]
    """The name, or the caller's index, of each column of the design."""
    columns: ColumnMap
    """The map of the design's columns. Its variables are those of the design."""
    groups: Indices | None
    """The cluster codes 0 .. G−1 of the primary one of ``groupings``."""
    summary: DataSummary
    implicit_row_count: int = 0
    """Further rows on which X and y are zero. Summary statistics give rise to them."""
    time: Floats | None = None
    """The times that the caller gave, which may tie. Dates are in days."""
    index_time: Floats | None = None
    """Without ``time``, a date index of X, or a column along which X is autocorrelated."""
    cluster_candidates: tuple[ClusterCandidate, ...] = ()
    """Dates, IDs and integer covariates whose values repeat."""
    numeric_covariates: tuple[Floats, ...] = ()
    """The covariates that are numbers, as the caller gave them."""
    kinship: Any = None
    """The covariance of a random effect on the rows used, up to a factor: a matrix, whose small
    eigenvalues may be negative, or one that is ``Decomposed`` already."""
    groupings: tuple[Grouping, ...] = ()
    """Every column of the keyword ``groups``, by ascending number of clusters."""
    coordinates: Floats | None = None
    """Shape (n, d): the finite spatial position of each row."""
    n_covariates_removed: int = 0
    """The number of covariates, besides the intercept, that the caller regressed out of X and y."""
    outcome: Outcome | None = None
    """A response that needs a likelihood. ``y`` and ``raw_y`` then hold only its null scores."""

    def transform_rows(self, row_map: RowTransform) -> Problem:
        """The problem with the rows of X, y and the covariates mapped. ``raw_y`` stays."""
        design = self.design.transform_rows(row_map)
        return replace(self, design=design, y=design.project(row_map(self.y)))

    @property
    def variable_labels(self) -> Sequence[Label]:
        """The name of each variable of the design."""
        return self.columns.variable_labels

    @property
    def df(self) -> int:
        """The residual degrees of freedom of the intercept and the covariates."""
        design = self.design
        n_fitted = design.basis.shape[1] + (
            design.fixed_effects.rank if design.fixed_effects else 0
        )
        return design.n_samples + self.implicit_row_count - n_fitted

    @property
    def max_rank(self) -> int:
        """An upper bound on the number of features that span the column space of X."""
        return min(self.design.n_variables, self.df)
