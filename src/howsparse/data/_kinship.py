"""Validation of ``kinship``: a dense or sparse covariance of a random effect, up to a factor."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices, Label
from howsparse.storage import Column, Matrix, check_memory, reject_complex, to_array

_ASYMMETRY_TOLERANCE = 1e-4
"""Of the mean variance. Text files round both triangles alike, so only arithmetic differs."""
_NEGATIVE_PROPORTION = 0.1
"""With missing genotypes, each pair of samples is compared on its own markers. That gives
negative eigenvalues of up to this proportion of the typical one, tr(K²) / tr(K)."""
_MAX_NEGATIVE_EIGENVALUE = 0.5
"""Of the mean variance. One huge eigenvalue, as from an added constant, does not raise it."""
_MAX_NEGATIVE_SPARSE_EIGENVALUE = 1.0
"""Of the mean variance. Setting small entries to zero, as sparse kinships do, adds to them."""
_SPECTRAL_TOLERANCE = 0.01


def read_kinship(source: Any) -> tuple[Any, Column]:
    """Read the matrix, and the indices of its rows as a column to align with other arguments."""
    names = getattr(source, "row_names", None)
    if isinstance(source, Matrix) and source.is_sparse:
        source = source.to_sparse()
    values = source if hasattr(source, "tocsr") else to_array("kinship", source)
    if values.ndim != 2 or values.shape[0] != values.shape[1]:
        raise InputError(
            f"kinship must be square, with a row and a column for each sample; got shape "
            f"{values.shape}. If a column holds the IDs, make it the index."
        )
    reject_complex("kinship", values.dtype)
    if hasattr(values, "tocsr"):
        from scipy.sparse import csr_array

        values = csr_array(values, dtype=np.float64)
    elif values.dtype.kind != "f" or hasattr(values, "mask"):
        try:
            values = np.ma.filled(values.astype(np.float64), np.nan)
        except (TypeError, ValueError) as error:
            raise InputError(f"kinship must hold numbers: {error}.") from error
    if hasattr(source, "iloc"):
        names, column_names = _read_labels(source.index), _read_labels(source.columns)
        if isinstance(names, range):
            names = column_names
        elif not isinstance(column_names, range):
            values = _order_columns(values, names, column_names)
    positions = np.arange(values.shape[0])
    return values, Column("kinship", None, positions, positions < 0, False, names)


def select_kinship(values: Any, rows: Indices) -> Any:
    """Select ``rows`` in float64, and check that they form a covariance. Sparse stays sparse."""
    is_dense = isinstance(values, np.ndarray)
    if is_dense:
        check_memory(24 * len(rows) ** 2, f"kinship on {len(rows):,} rows")
        kinship = values[np.ix_(rows, rows)].astype(np.float64, copy=False)
    else:
        kinship = values[rows][:, rows]
    if not np.isfinite(kinship if is_dense else kinship.data).all():
        i, j = _find_non_finite_entry(kinship)
        raise InputError(
            f"kinship must be finite; got {kinship[i, j]} in row {rows[i]}, column {rows[j]}."
        )
    variances = kinship.diagonal()
    if (scale := variances.mean()) <= 0 or variances.min() < 0:
        raise InputError(
            f"kinship must have variances on its diagonal; got {variances.min():g} in row "
            f"{rows[variances.argmin()]}. Pass relatedness, not distances."
        )
    # The tolerances are far above the rounding of single precision.
    scaled = (kinship / scale).astype(np.float32)
    i, j = np.unravel_index(abs(scaled - scaled.T).argmax(), scaled.shape)
    if abs(scaled[i, j] - scaled[j, i]) > _ASYMMETRY_TOLERANCE:
        raise InputError(
            f"kinship must be symmetric; got {kinship[i, j]:g} in row {rows[i]}, column {rows[j]}, "
            f"and {kinship[j, i]:g} across the diagonal. If it holds one triangle, fill the other."
        )
    if (tolerance := _find_violated_tolerance(scaled)) is not None:
        raise InputError(
            "kinship must be positive semidefinite, as a covariance is; it has an eigenvalue "
            f"below {-tolerance * scale:.3g}, where its diagonal averages {scale:.3g}. Compute it "
            "as ZZ' from standardised genotypes Z, and set fewer entries to zero."
        )
    return (kinship + kinship.T) / 2


def estimate_spectral_bounds(matrix: Any) -> tuple[float, float]:
    """Bound the eigenvalues of a sparse symmetric ``matrix`` from both sides, by Lanczos steps."""
    from scipy.sparse import eye_array
    from scipy.sparse.linalg import eigsh

    def estimate_largest(operator: Any) -> float:
        start = np.random.default_rng(0).standard_normal(matrix.shape[0])
        values = eigsh(operator, 1, which="LA", v0=start, tol=_SPECTRAL_TOLERANCE / 2)[0]
        return float(values[0]) * (1 + _SPECTRAL_TOLERANCE)

    largest = estimate_largest(matrix)
    return largest - estimate_largest(largest * eye_array(matrix.shape[0]) - matrix), largest


def _find_non_finite_entry(kinship: Any) -> tuple[int, int]:
    if isinstance(kinship, np.ndarray):
        i, j = np.argwhere(~np.isfinite(kinship))[0]
        return i, j
    entries = kinship.tocoo()
    index = np.argmin(np.isfinite(entries.data))
    return entries.row[index], entries.col[index]


def _find_violated_tolerance(scaled: Any) -> float | None:
    """The tolerance for negative eigenvalues, if ``scaled`` exceeds it. Overwrites ``scaled``."""
    if not isinstance(scaled, np.ndarray):
        smallest, largest = estimate_spectral_bounds(scaled.astype(float))
        tolerance = _MAX_NEGATIVE_SPARSE_EIGENVALUE + 2 * _SPECTRAL_TOLERANCE * largest
        return tolerance if smallest < -tolerance else None
    typical_eigenvalue = float(np.vdot(scaled, scaled)) / len(scaled)
    tolerance = min(_NEGATIVE_PROPORTION * typical_eigenvalue, _MAX_NEGATIVE_EIGENVALUE)
    scaled[np.diag_indices_from(scaled)] += tolerance
    try:
        np.linalg.cholesky(scaled)
    except np.linalg.LinAlgError:
        return tolerance
    return None


def _read_labels(index: Any) -> Sequence[Label]:
    labels = index.tolist()
    return range(len(labels)) if labels == list(range(len(labels))) else labels


def _order_columns(
    values: np.ndarray, names: Sequence[Label], column_names: Sequence[Label]
) -> np.ndarray:
    # A file's header is read as text, and its first column often as numbers.
    expected, actual = list(map(str, names)), list(map(str, column_names))
    if expected == actual:
        return values
    positions = {name: position for position, name in enumerate(actual)}
    if len(positions) < len(actual) or positions.keys() != set(expected):
        raise InputError(
            f"kinship must have the same labels on its rows and columns; they begin with "
            f"{expected[:3]} and {actual[:3]}."
        )
    return values[:, [positions[name] for name in expected]]
