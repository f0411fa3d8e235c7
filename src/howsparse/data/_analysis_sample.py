"""The analysis sample, and the regression problems on some or all of its columns."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from howsparse._errors import InfeasibleError, InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices
from howsparse.data._cluster_candidates import ClusterCandidate, has_repeated_values, infer_time
from howsparse.data._column_map import ColumnMap
from howsparse.data._features import Features
from howsparse.data._groupings import Grouping
from howsparse.data._notes import AddedReferenceLevels, ImputedFeatures
from howsparse.data._preprocessing import restore_removed_covariates
from howsparse.data._problem import DataSummary, Problem
from howsparse.data._response_outcome import Outcome
from howsparse.design import (
    JITTER,
    SINGLE_PRECISION,
    Adjustment,
    Design,
    FixedEffects,
    find_reference_levels,
)
from howsparse.storage import ArrayStore, Matrix, StoreView

_MAX_SERIALISED_ENTRIES = 2**25
"""A worker reads a larger matrix from its store."""
_MAX_LEAKAGE_DISTANCE = 0.01
"""Only a unit column within this estimated distance of y is read and compared with it."""
_RANK_TOLERANCE = 1e-7
"""Columns of X may be stored in float32, so smaller directions are rounding error."""


@dataclass(frozen=True, eq=False)
class AnalysisSample:
    """The selected rows, with their features, covariates and error structure. X is not read yet.

    `Problem` documents the fields that it shares.
    """

    features: Features
    rows: Indices
    """Their indices among the rows that all arguments have in common."""
    basis: Floats
    """Orthonormal columns that span the weighted intercept and covariates."""
    row_scale: Floats
    """The square roots of the weights."""
    fixed_effects: FixedEffects | None
    missing: str | None
    adds_references: bool
    summary: DataSummary
    groups: Indices | None
    groupings: tuple[Grouping, ...]
    time: Floats | None
    index_time: Floats | None
    cluster_candidates: tuple[ClusterCandidate, ...]
    kinship: Any
    coordinates: Floats | None
    numeric_covariates: tuple[Floats, ...]

    @property
    def df(self) -> int:
        """The residual degrees of freedom of the intercept and the covariates."""
        n_absorbed = self.fixed_effects.rank if self.fixed_effects else 0
        return len(self.rows) - self.basis.shape[1] - n_absorbed

    @property
    def columns(self) -> ColumnMap:
        """The map of the columns of ``features.matrix``."""
        return self.features.columns

    def get_input_rows(self, rows: Indices) -> Indices:
        """The indices in the caller's X of some of the sample's ``rows``."""
        input_rows = self.features.matrix.views[0].rows
        return rows if input_rows is None else input_rows[rows]

    def select_columns(self, columns: Indices) -> Self:
        """The sample with only the ascending ``columns``, which keep their input columns."""
        features = replace(
            self.features,
            matrix=Matrix(self.features.matrix, columns=columns),
            columns=self.columns.select_columns(columns),
        )
        summary = replace(self.summary, n_features=self.columns.count_variables(columns))
        return replace(self, features=features, summary=summary)

    def detach_columns(self) -> Self:
        """A copy that refers to no other columns of X, so that it is cheap to send to a worker."""
        matrix = self.features.matrix
        if matrix.shape[0] * matrix.shape[1] <= _MAX_SERIALISED_ENTRIES:
            view = StoreView(ArrayStore(matrix.take(np.arange(matrix.shape[1]))))
            view.store.holds_genotypes = matrix.holds_genotypes
            matrix = matrix.replace_views([view], matrix.feature_names)
        features = replace(self.features, matrix=matrix, columns=self.columns.compact())
        return replace(self, features=features)

    def add_covariates(self, terms: Floats) -> Self:
        """The sample with ``terms``, in the caller's units, as further covariates."""
        adjustment = Adjustment(self.basis, self.row_scale, self.fixed_effects)
        residuals = adjustment.fit(terms)
        basis = adjustment.extend_basis(
            residuals.values, adjustment.compute_norms(residuals), _RANK_TOLERANCE
        )
        return replace(self, basis=basis, numeric_covariates=(*self.numeric_covariates, *terms.T))

    def build_ungrouped_design(self) -> Design:
        """A design in which each column is its own variable, so that it lists every duplicate."""
        return self._create_design(self.features.matrix)

    def _build_grouped_design(self, features: Features) -> Design:
        columns = features.columns
        return self._create_design(
            features.matrix, variables=columns.variables, origins=columns.origins
        )

    def _create_design(self, matrix: Matrix, **grouping: Any) -> Design:
        return Design(
            matrix,
            self.basis,
            self.row_scale,
            missing=self.missing,
            absorbed=self.fixed_effects,
            **grouping,
        )

    @cached_property
    def base_problem(self) -> Problem:
        """The problem that all responses on these rows share, with an empty response."""
        features = self.features
        design = self._build_grouped_design(features)
        imputed_count = design.imputed_count
        constant = tuple(self.columns.get_input_labels(design.constant))
        duplicates, originals = map(self.columns.get_input_labels, design.duplicates.T)
        if self.adds_references and (extended := _add_reference_levels(features, design)):
            del design  # It is as large as X.
            features, design = extended, self._build_grouped_design(extended)
        if design.n_features == 0:
            explained = " or explained by the covariates" if self.summary.covariates else ""
            raise InfeasibleError(
                f"X has no features to test: every column is constant{explained}."
            )
        notes: list[Record] = [*features.notes]
        if added := features.columns.variable_labels[len(self.columns.variable_labels) :]:
            notes.append(AddedReferenceLevels(tuple(added)))
        if imputed_count:
            notes.append(ImputedFeatures(imputed_count))
        summary = replace(
            self.summary,
            constant=constant,
            copies=tuple(zip(duplicates, originals, strict=True)),
            note_records=(*notes, *self.summary.note_records),
            n_filled=imputed_count,
        )
        names, candidates = features.matrix.feature_names, self.cluster_candidates
        return Problem(
            design,
            y=np.empty(0),
            raw_y=np.empty(0),
            labels=[names[j] for j in design.kept.tolist()],
            columns=features.columns.restrict_to_design(design),
            groups=self.groups,
            groupings=self.groupings,
            summary=summary,
            time=self.time,
            index_time=infer_time(design, self.index_time, candidates),
            cluster_candidates=tuple(c for c in candidates if has_repeated_values(c.values)),
            kinship=self.kinship,
            coordinates=self.coordinates,
            n_covariates_removed=summary.n_covariates_removed,
            numeric_covariates=self.numeric_covariates,
        )


@dataclass(frozen=True, eq=False)
class Response:
    """One response on its analysis sample."""

    sample: AnalysisSample
    raw_y: Floats
    title: str
    """Its name in messages."""
    notes: tuple[Record, ...]
    outcome: Outcome | None = None
    detects_residualisation: bool = True
    """False where that was checked on a wider X, as a scan does once for all its regions."""

    def replace_sample(self, sample: AnalysisSample) -> Self:
        """The same response on a ``sample`` with other columns or covariates."""
        return replace(self, sample=sample)

    def build_problem(self) -> Problem:
        """The regression on the sample's features, allowing for covariates removed beforehand."""
        return restore_removed_covariates(self._build_with_basis, self.detects_residualisation)

    def _build_with_basis(self, basis: Floats | None) -> Problem:
        sample = self.sample if basis is None else replace(self.sample, basis=basis)
        base = sample.base_problem
        summary = replace(base.summary, note_records=(*self.notes, *base.summary.note_records))
        summary = replace(summary, family=self.outcome.family if self.outcome else None)
        return replace(
            base,
            outcome=self.outcome,
            y=self.adjust_to_design(base.design),
            raw_y=self.raw_y,
            summary=summary,
        )

    def is_explained_by_covariates(self, design: Design) -> bool:
        """Whether the covariates of ``design`` fit the response up to rounding error."""
        return self._residualise_response(design) is None

    def adjust_to_design(self, design: Design) -> Floats:
        """The weighted response with the covariates of ``design`` projected out.

        Raises InputError if the covariates fit it exactly, or if a column of ``design`` equals it.
        """
        y = self._residualise_response(design)
        if y is None:
            raise InputError(
                f"The covariates explain {self.title} exactly, so nothing is left for X to "
                "explain. Is it among them?"
            )
        self.check_leakage(design, y)
        return y

    def _residualise_response(self, design: Design) -> Floats | None:
        """None where only rounding error remains."""
        adjustment = Adjustment(design.basis, design.row_scale, design.fixed_effects)
        residuals = adjustment.fit(self.raw_y[:, None])
        y = design.project(residuals.values[:, 0])
        tolerance = JITTER * np.linalg.norm(self.raw_y * design.row_scale)
        tolerance += 1e-12 * np.sqrt(residuals.explained[0])
        return y if np.linalg.norm(y) > tolerance else None

    def check_leakage(self, design: Design, y: Floats) -> None:
        """Raise if a column of ``design`` is the response, whose adjusted values are ``y``."""
        column, distance = design.find_nearest_column(y)
        if distance < _MAX_LEAKAGE_DISTANCE and _is_affine_duplicate(
            design.read_raw_columns(np.array([column]))[:, 0], self.raw_y
        ):
            names, index = self.sample.features.matrix.feature_names, design.kept[column]
            label = repr(names[index]) if index < len(names) else "for the reference level"
            raise InputError(
                f"Column {label} of X is {self.title} itself, up to units. "
                "Take the response out of the features."
            )


def _add_reference_levels(features: Features, design: Design) -> Features | None:
    """The features with the levels that the caller's own indicators omit, if there are any."""
    matrix, columns = features.matrix, features.columns
    origins = columns.origins
    candidates = design.indicators[np.bincount(origins)[origins[design.indicators]] == 1]
    values, labels = find_reference_levels(matrix, candidates, columns.variables)
    if not labels:
        return None
    extended = matrix.extended(values, labels)
    return replace(features, matrix=extended, columns=columns.append_variables(labels))


def _is_affine_duplicate(x: Floats, y: Floats) -> bool:
    """Whether x is y in other units, or either is the other rounded to float32."""
    with np.errstate(over="ignore"):
        if (x == y.astype(np.float32)).all() or (y == x.astype(np.float32)).all():
            return True
    x, y = x - x.mean(), y - y.mean()
    return bool(np.linalg.norm(x - y * (x @ y) / (y @ y)) < SINGLE_PRECISION * np.linalg.norm(x))
