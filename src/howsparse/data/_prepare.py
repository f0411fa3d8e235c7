"""Conversion of the caller's arguments into validated regression problems."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, Unpack

import numpy as np

from howsparse._errors import InfeasibleError, InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Label
from howsparse.data._align import align_rows
from howsparse.data._analysis_sample import AnalysisSample, Response
from howsparse.data._arguments import read_column, read_columns
from howsparse.data._cluster_candidates import find_cluster_candidates
from howsparse.data._covariates import (
    absorb_large_factors,
    build_covariate_basis,
    resolve_covariates,
)
from howsparse.data._features import Features, read_features
from howsparse.data._groupings import build_groupings, read_group_columns, select_primary_codes
from howsparse.data._kinship import read_kinship, select_kinship
from howsparse.data._notes import ImputedCovariates
from howsparse.data._options import DataOptions, Layout, check_options
from howsparse.data._problem import DataSummary, Problem
from howsparse.data._response import split_survival_array
from howsparse.data._row_selection import MIN_DF, Dataset, RowSelection, check_row_count
from howsparse.data._sex import SexCovariate, is_sex_needed, read_file_sex
from howsparse.data._time import convert_times, parse_label_times
from howsparse.design import check_design_memory
from howsparse.storage import Column, Matrix

_DEFAULT_LAYOUT = Layout()


def prepare_problem(
    X: Any, y: Any, *, layout: Layout = _DEFAULT_LAYOUT, **options: Unpack[DataOptions]
) -> Problem:
    """Validate, align and standardise the caller's data.

    Parameters
    ----------
    X : matrix of shape (n, p)
        An array, a data frame, a sparse matrix, a Zarr or Dask array, an opened .bed file or a
        ``Matrix``. It is never modified.
    y : vector of shape (n,)
        Rows in which it is missing are dropped.
    layout : Layout
        The transformations of the columns that the method supports.
    **options
        The keywords of `DataOptions`.

    Returns
    -------
    Problem

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> X, y = rng.normal(size=(30, 4)), rng.normal(size=30)
    >>> X[:, 3], y[0] = 1 - 2 * X[:, 1], np.nan
    >>> summary = prepare_problem(X, y).summary
    >>> summary.copies, summary.notes
    (((3, 1),), ('1 row was left out: y is missing.',))
    """
    return read_response(X, y, layout=layout, **options).build_problem()


def read_response(
    X: Any,
    y: Any,
    *,
    layout: Layout = _DEFAULT_LAYOUT,
    influential_rows: tuple[int, ...] = (),
    **options: Unpack[DataOptions],
) -> Response:
    """`prepare_problem` up to the selection of rows, so that columns can still be selected.

    ``influential_rows`` are dropped too. They are numbered as `AnalysisSample.rows` are.
    """
    matrix = Matrix(X)
    y, options["event"] = split_survival_array(y, options.get("event"))
    context = (
        f" X has shape {matrix.shape}. For a time and an event indicator, pass the indicator as "
        "event. For several responses, use sparsity_bound_many."
    )
    inputs, (column,) = _read_inputs(
        matrix, [read_column("y", y, context)], layout, options, read_file_sex(X)
    )
    selection = replace(inputs.dataset, influential_rows=influential_rows).select_rows(column)
    return _build_response(inputs, _build_sample(inputs, selection), column, selection)


def prepare_problems(
    X: Any, Y: Any, *, layout: Layout = _DEFAULT_LAYOUT, **options: Unpack[DataOptions]
) -> Iterator[tuple[Label, Problem]]:
    """Prepare several responses on one X. Those that use the same rows share one design.

    Parameters
    ----------
    X, layout, **options
        As in `prepare_problem`.
    Y : matrix of shape (n, m), data frame or dict of vectors

    Yields
    ------
    label, Problem
        The name or index of each response, in the order of Y, with its problem.

    Examples
    --------
    >>> rng = np.random.default_rng(1)
    >>> problems = dict(prepare_problems(rng.normal(size=(30, 4)), rng.normal(size=(30, 2))))
    >>> problems[0].design is problems[1].design
    True
    """
    responses = read_responses(X, Y, layout=layout, **options)
    return ((label, response.build_problem()) for label, response in responses)


def read_responses(
    X: Any, Y: Any, *, layout: Layout = _DEFAULT_LAYOUT, **options: Unpack[DataOptions]
) -> Iterator[tuple[Label, Response]]:
    """`read_response` for each column of Y. Those on the same rows share one sample."""
    matrix, responses = Matrix(X), read_columns("Y", Y)
    if not responses:
        raise InputError("Y has no columns. Pass one column for each response.")
    generated = _generate_responses(matrix, responses, layout, options, read_file_sex(X))
    return zip(_list_labels(responses), generated, strict=True)


class Responses:
    """One response, or a table of responses that are validated only when they are requested.

    Attributes
    ----------
    sample : AnalysisSample
        The rows on which any response is observed.
    """

    def __init__(self, X: Any, Y: Any, *, layout: Layout, **options: Unpack[DataOptions]) -> None:
        Y, options["event"] = split_survival_array(Y, options.get("event"))
        columns = read_columns("y", Y)
        if not columns:
            raise InputError("y has no columns.")
        self.is_multiple, self.labels = len(columns) > 1, _list_labels(columns)
        self._inputs, columns = _read_inputs(Matrix(X), columns, layout, options, read_file_sex(X))
        self._columns = dict(zip(self.labels, columns, strict=True))
        pooled = replace(columns[0], label=None)
        if self.is_multiple:
            missing = np.logical_and.reduce([column.missing for column in columns])
            pooled = Column("every response", None, np.arange(len(missing)) + 0.5, missing, False)
        selection = self._inputs.dataset.select_rows(pooled)
        self.sample = self._last_sample = _build_sample(self._inputs, selection)
        if self.is_multiple:
            row_notes = (*self._inputs.notes, *selection.notes)
            self._pooled = Response(self.sample, selection.y, pooled.title, row_notes)
        else:
            self._pooled = _build_response(self._inputs, self.sample, pooled, selection)
        summary = self.sample.summary
        notes = (*self._pooled.notes, *self.sample.features.notes, *summary.note_records)
        self.summary = replace(summary, note_records=notes)

    def get_response(self, label: Label | None) -> Response:
        """The response named ``label``, or the only one."""
        if not self.is_multiple:
            return self._pooled
        if label not in self._columns:
            raise InputError("No response has this name.")
        selection = self._inputs.dataset.select_rows(column := self._columns[label])
        cached = (self.sample, self._last_sample)
        reusable = (sample for sample in cached if np.array_equal(sample.rows, selection.rows))
        self._last_sample = next(reusable, None) or _build_sample(self._inputs, selection)
        return _build_response(self._inputs, self._last_sample, column, selection)


@dataclass(frozen=True, eq=False)
class _Inputs:
    """The caller's arguments but the responses, validated and with their rows aligned."""

    dataset: Dataset
    features: Features
    kinship: tuple[Any, Indices] | None
    """The matrix as given, and its row for each row of the dataset."""
    fit_intercept: bool
    n_covariates_removed: int
    layout: Layout
    notes: tuple[Record, ...]


def _generate_responses(
    matrix: Matrix,
    responses: list[Column],
    layout: Layout,
    options: DataOptions,
    sex: Column | None,
) -> Iterator[Response]:
    inputs, responses = _read_inputs(matrix, responses, layout, options, sex)
    selections = [inputs.dataset.select_rows(response) for response in responses]
    remaining_uses = Counter(selection.rows.tobytes() for selection in selections)
    samples: dict[bytes, AnalysisSample] = {}
    for response, selection in zip(responses, selections, strict=True):
        key = selection.rows.tobytes()
        if key not in samples:
            samples[key] = _build_sample(inputs, selection)
        remaining_uses[key] -= 1
        # A design is as large as X, so it is released with the last response that needs it.
        yield _build_response(
            inputs, samples[key] if remaining_uses[key] else samples.pop(key), response, selection
        )


def _build_response(
    inputs: _Inputs, sample: AnalysisSample, column: Column, selection: RowSelection
) -> Response:
    y, outcome, notes = inputs.dataset.parser.interpret_values(column, selection.rows, selection.y)
    return Response(sample, y, column.title, (*inputs.notes, *selection.notes, *notes), outcome)


def _read_inputs(
    matrix: Matrix,
    responses: list[Column],
    layout: Layout,
    options: DataOptions,
    sex: Column | None,
) -> tuple[_Inputs, list[Column]]:
    check_options(options)
    features = read_features(matrix, options.get("feature_groups"), recode=layout.recode)
    _check_features(features)
    arguments = _read_row_arguments(options)
    if (kinship := options.get("kinship")) is not None:
        kinship, kinship_rows = read_kinship(kinship)
        arguments.append(kinship_rows)

    alignment = align_rows(matrix, [*responses, *arguments])
    responses, arguments = alignment.columns[: len(responses)], alignment.columns[len(responses) :]

    def list_columns(argument: str) -> list[Column]:
        return [column for column in arguments if column.argument == argument]

    notes = alignment.notes
    if sex is not None:
        sex = sex.select_rows(alignment.rows)
        if is_sex_needed(sex, responses, list_columns("covariates")):
            arguments, notes = [*arguments, sex], (*notes, SexCovariate())
    by_argument = {column.argument: column for column in arguments}
    dataset = Dataset(
        Matrix(features.matrix, rows=alignment.rows),
        covariates=list_columns("covariates"),
        groups=list_columns("groups"),
        coordinates=list_columns("coordinates"),
        weights=by_argument.get("sample_weight"),
        time=by_argument.get("time"),
        event=by_argument.get("event"),
        offset=by_argument.get("offset"),
        missing=options.get("missing"),
        model=layout.model,
    )
    # A GLS transform for these covariances mixes all rows, which absorbed effects do not support.
    can_absorb = kinship is None and not dataset.coordinates
    can_absorb = can_absorb and all(map(dataset.parser.supports_absorbed_effects, responses))
    inputs = _Inputs(
        dataset,
        features,
        kinship=None if kinship is None else (kinship, by_argument["kinship"].values),
        fit_intercept=bool(options.get("fit_intercept", True)),
        n_covariates_removed=int(options.get("n_covariates_removed") or 0),
        layout=layout._replace(absorb=layout.absorb and can_absorb),
        notes=notes,
    )
    return inputs, responses


def _read_row_arguments(options: Mapping[str, Any]) -> list[Column]:
    """The columns of the keywords that have one value for each row."""
    given = {name: value for name, value in options.items() if value is not None}
    columns = read_columns("covariates", given["covariates"]) if "covariates" in given else []
    if "groups" in given:
        columns += _require_columns("groups", read_group_columns(given["groups"]))
    for name in ("sample_weight", "event", "offset"):
        if name in given:
            columns.append(read_column(name, given[name]))
    if "time" in given:
        columns.append(convert_times(read_column("time", given["time"])))
    if "coordinates" in given:
        axes = _require_columns("coordinates", read_columns("coordinates", given["coordinates"]))
        # Text is an error here, before a missing value could drop the row that holds it.
        columns += [replace(axis, values=axis.to_numbers(), categorical=False) for axis in axes]
    return columns


def _require_columns(argument: str, columns: list[Column]) -> list[Column]:
    """At least one column. Messages refer to a single one by the ``argument`` alone."""
    if not columns:
        raise InputError(f"{argument} has no columns. Pass at least one, or omit {argument}.")
    return columns if len(columns) > 1 else [replace(columns[0], label=None)]


def _check_features(features: Features) -> None:
    matrix = features.matrix
    if matrix.shape[1] == 0:
        message = f"X has no features: its shape is {(matrix.shape[0], features.columns.n_inputs)}."
        raise InputError(" ".join([message, *map(str, features.notes)]))
    check_design_memory(matrix)
    if matrix.shape[0] == matrix.shape[1] and _is_correlation_matrix(matrix):
        raise InputError(
            f"X looks like a correlation matrix: it has shape {matrix.shape}, is symmetric and has "
            "ones on its diagonal. Pass one row for each sample or, for summary statistics, use "
            "sparsity_bound_from_summary or sparsity_test_from_summary."
        )


def _is_correlation_matrix(matrix: Matrix) -> bool:
    """Only the leading submatrix is read. The identity matrix is a valid design."""
    size = min(matrix.shape[0], 256)
    leading = np.nan_to_num(matrix.take(np.arange(size), slice(size)).astype(np.float64))
    return bool(
        np.count_nonzero(leading) > size
        and np.abs(leading).max() < 1.01
        and np.median(np.diagonal(leading)) > 0.99
        and np.allclose(leading, leading.T, atol=1e-3)
    )


def _list_labels(columns: list[Column]) -> tuple[Label, ...]:
    return tuple(j if column.label is None else column.label for j, column in enumerate(columns))


def _build_sample(inputs: _Inputs, selection: RowSelection) -> AnalysisSample:
    """Everything that depends on the selected rows, and on no column of X."""
    dataset, fit_intercept, rows = inputs.dataset, inputs.fit_intercept, selection.rows
    weights = np.ones(len(rows)) if dataset.weights is None else dataset.weights.to_numbers()[rows]
    row_scale = np.sqrt(weights)
    groups = [column.select_rows(rows) for column in dataset.groups]
    covariates = [column.select_rows(rows) for column in dataset.covariates]
    notes: list[Record] = []
    group_columns: list[Column | None] = [*groups] or [None]
    for group_column in group_columns:
        covariates, type_notes = resolve_covariates(covariates, group_column)
        notes += type_notes
    fixed_effects, expanded = (
        absorb_large_factors(covariates, row_scale) if inputs.layout.absorb else (None, covariates)
    )
    basis, imputed_count = build_covariate_basis(expanded, row_scale, fit_intercept, fixed_effects)
    n_fitted = basis.shape[1] + (fixed_effects.rank if fixed_effects else 0)
    check_row_count(len(rows), n_fitted, selection.notes)
    _check_removed_count(inputs.n_covariates_removed, len(rows) - n_fitted)
    if imputed_count:
        notes.append(ImputedCovariates(imputed_count))
    kinship = None
    if inputs.kinship is not None:
        kinship = select_kinship(inputs.kinship[0], inputs.kinship[1][rows])
    features = replace(inputs.features, matrix=Matrix(dataset.matrix, rows=rows))
    groupings = build_groupings(groups)
    primary_codes = select_primary_codes(groupings)
    summary = DataSummary(
        len(rows),
        features.columns.n_variables,
        covariates=_list_labels(covariates),
        fit_intercept=fit_intercept,
        n_groups=None if primary_codes is None else int(primary_codes.max()) + 1,
        weighted=dataset.weights is not None,
        note_records=tuple(notes),
        timed=dataset.time is not None,
        kinship=kinship is not None,
        groupings=tuple((grouping.name, grouping.cluster_count) for grouping in groupings),
        n_coordinates=len(dataset.coordinates),
        n_covariates_removed=inputs.n_covariates_removed,
    )
    return AnalysisSample(
        features,
        rows,
        basis,
        row_scale,
        fixed_effects,
        dataset.missing,
        # Without an intercept, the reference level is not in the model.
        adds_references=inputs.layout.add_references and fit_intercept,
        summary=summary,
        groups=primary_codes,
        groupings=groupings,
        time=None if dataset.time is None else dataset.time.values[rows],
        index_time=parse_label_times(features.matrix.row_names) if dataset.time is None else None,
        cluster_candidates=tuple(find_cluster_candidates(features.matrix, covariates)),
        kinship=kinship,
        coordinates=_stack_coordinates(dataset.coordinates, rows),
        numeric_covariates=tuple(
            column.to_numbers() for column in covariates if not column.categorical
        ),
    )


def _check_removed_count(n_covariates_removed: int, df: int) -> None:
    if df - n_covariates_removed < MIN_DF:
        raise InfeasibleError(
            f"n_covariates_removed must be at most {df - MIN_DF:,}, so that {MIN_DF} of the {df:,} "
            f"degrees of freedom remain; got {n_covariates_removed:,}."
        )


def _stack_coordinates(axes: list[Column], rows: Indices) -> Floats | None:
    if not axes:
        return None
    coordinates = np.column_stack([axis.values[rows] for axis in axes])
    if not np.ptp(coordinates, axis=0).any():
        raise InputError(
            f"coordinates must differ between rows; got {coordinates[0].tolist()} in every row."
        )
    return coordinates
