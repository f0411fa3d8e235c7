"""Validation of the caller's correlations, z-scores, sample sizes and imputation quality."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from howsparse._checks import check_count
from howsparse._errors import InputError
from howsparse._types import Floats, Label
from howsparse.methods.summary._correlations import DenseCorrelations
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._mixture import Panels, fit_panel_weights
from howsparse.storage import check_memory, split_range

ROUNDING_TOLERANCE = 1e-4
"""Files hold correlations to four digits or more, so a smaller discrepancy is no fault."""
MIN_SAMPLE_SIZE = 4
MAX_INFO = 2.0
"""The imputation quality is a ratio of variances, which PLINK reports up to this value."""
_TILE_WIDTH = 128
"""A tile and its transpose stay in the processor's cache."""


def build_locus(
    corr: Any,
    z: Any,
    n_samples: Any,
    *,
    n_reference: Any = None,
    info: Any = None,
    feature_names: Sequence[Label] | None = None,
) -> Locus:
    """Validate the arguments of `sparsity_test_from_summary`, and align them by label."""
    panels = _split_panels(corr)
    columns = [list(matrix.columns) for matrix in panels.values() if hasattr(matrix, "columns")]
    if any(names != columns[0] for names in columns):
        raise InputError("The matrices in corr must have the same columns, in the same order.")
    matrices = [_convert_matrix(matrix) for matrix in panels.values()]
    labels, z = _get_labels(z), _convert_vector("z", z)
    for matrix in matrices:
        if z.ndim != 1 or not z.size or matrix.shape != (len(z), len(z)):
            raise InputError(
                "corr must be square, with one row for each entry of the vector z; got shapes "
                f"{matrix.shape} and {z.shape}."
            )
    sample_sizes = _convert_sample_sizes(n_samples, labels, len(z))
    info = _convert_info(info, labels, len(z))
    if columns and labels is not None and columns[0] != list(range(len(z))):
        order = _find_labels("z", labels, columns[0])
        z, sample_sizes, info, labels = z[order], sample_sizes[order], info[order], columns[0]
    names = labels or next(iter(columns), range(len(z))) if feature_names is None else feature_names
    if len(names) != len(z):
        raise InputError(f"feature_names has {len(names)} names for {len(z)} features.")

    sizes = _convert_panel_sizes(n_reference, list(panels))
    if len(matrices) == 1:
        size = None if sizes is None else sizes[0]
        _check_correlations(matrices[0], size or float(np.median(sample_sizes)))
        return Locus(DenseCorrelations(matrices[0]), z, sample_sizes, info, list(names), size)
    deviations = np.sqrt([matrix.diagonal().clip(0) for matrix in matrices])
    if not deviations.any(axis=0).all():
        raise InputError(f"Feature {deviations.any(axis=0).argmin()} varies in no matrix of corr.")
    correlations = list(map(_standardise_covariances, matrices, deviations, strict=True))
    for each, size in zip(correlations, sizes or (), strict=True):
        _check_correlations(each.matrix, size)
    locus = Locus(correlations[0], z, sample_sizes, info, list(names))
    return fit_panel_weights(locus, Panels(list(panels), correlations, deviations, np.array(sizes)))


def _split_panels(corr: Any) -> Mapping[Label, Any]:
    if isinstance(corr, Mapping):
        if not corr:
            raise InputError("corr is an empty mapping. Give a matrix for each panel.")
        return corr
    is_sequence = isinstance(corr, list | tuple | np.ndarray) and np.iterable(corr) and len(corr)
    return dict(enumerate(corr if is_sequence and np.ndim(corr[0]) == 2 else [corr]))


def _convert_panel_sizes(n_reference: Any, labels: list[Label]) -> list[int] | None:
    if len(labels) == 1 and not isinstance(n_reference, Mapping | list | tuple):
        if n_reference is None:
            return None
        n_reference = [n_reference]
    if isinstance(n_reference, Mapping) and set(n_reference) == set(labels):
        n_reference = [n_reference[label] for label in labels]
    if np.shape(n_reference) != (len(labels),):
        raise InputError(
            f"n_reference must give one size for each of the {len(labels)} matrices in corr; got "
            f"{n_reference!r}."
        )
    return [check_count("n_reference", size, MIN_SAMPLE_SIZE) for size in n_reference]


def _get_labels(values: Any) -> list[Label] | None:
    """The index of a series, unless it only numbers the entries."""
    index = getattr(values, "index", None)
    labels = [] if index is None or callable(index) else list(index)
    return None if labels == list(range(len(labels))) else labels


def _find_labels(name: str, labels: list[Label], expected: list[Label]) -> list[int]:
    if labels == expected:
        return list(range(len(labels)))
    index = {label: i for i, label in enumerate(labels)}
    if len(index) < len(labels):
        raise InputError(f"{name} cannot be aligned by label, because its labels repeat.")
    if missing := [label for label in expected if label not in index]:
        raise InputError(f"{name} has no entry for the feature {missing[0]!r}.")
    return [index[label] for label in expected]


def _convert_numbers(name: str, values: Any) -> Floats:
    array = np.asarray(values)
    if array.dtype.kind not in "fiu":
        raise InputError(f"{name} must hold real numbers only; got values of type {array.dtype}.")
    if not np.isfinite(array.sum(dtype=float)):
        index = ", ".join(map(str, np.argwhere(~np.isfinite(np.atleast_1d(array)))[0]))
        advice = " A constant feature has no correlations: leave it out of both corr and z."
        raise InputError(
            f"{name}[{index}] is missing or infinite.{advice * (name in ('corr', 'z'))}"
        )
    return array


def _convert_matrix(matrix: Any) -> Floats:
    if hasattr(matrix, "toarray"):
        check_memory(8 * matrix.shape[0] * matrix.shape[1], "corr as a dense matrix")
        matrix = matrix.toarray()
    return _convert_numbers("corr", matrix)


def _convert_vector(name: str, values: Any) -> Floats:
    vector = _convert_numbers(name, values).astype(float)
    return vector[:, 0] if vector.shape[1:] == (1,) else vector


def _convert_per_feature(name: str, values: Any, labels: list[Label] | None, size: int) -> Floats:
    """One value for each entry of z, in its order."""
    own_labels, vector = _get_labels(values), _convert_vector(name, values)
    if own_labels is not None and labels is not None:
        return vector[_find_labels(name, own_labels, labels)]
    if vector.shape not in ((), (size,)):
        raise InputError(
            f"{name} must be a number, or have one entry for each of the {size:,} z-scores; got "
            f"shape {vector.shape}."
        )
    return np.broadcast_to(vector, size)


def _convert_sample_sizes(n_samples: Any, labels: list[Label] | None, size: int) -> Floats:
    if np.ndim(n_samples) == 0:
        return np.full(size, float(check_count("n_samples", n_samples, MIN_SAMPLE_SIZE)))
    sizes = _convert_per_feature("n_samples", n_samples, labels, size)
    if sizes.min() < MIN_SAMPLE_SIZE:
        raise InputError(
            f"n_samples must be at least {MIN_SAMPLE_SIZE}; got {sizes.min():g} for feature "
            f"{sizes.argmin()}."
        )
    return sizes


def _convert_info(info: Any, labels: list[Label] | None, size: int) -> Floats:
    values = _convert_per_feature("info", 1.0 if info is None else info, labels, size)
    if len(invalid := np.flatnonzero((values <= 0) | (values > MAX_INFO))):
        raise InputError(
            f"info must be an imputation quality above 0 and up to 1; got {values[invalid[0]]:g} "
            f"for feature {invalid[0]}."
        )
    return np.minimum(values, 1)


def _standardise_covariances(matrix: Floats, deviations: Floats) -> DenseCorrelations:
    divisors = np.where(deviations > 0, deviations, 1)
    corr = matrix / divisors / divisors[:, None]
    np.fill_diagonal(corr, 1)
    return DenseCorrelations(corr)


def _check_correlations(corr: Floats, n_samples: float) -> None:
    smallest = corr.min()
    if (
        np.abs(corr.diagonal() - 1).max() > ROUNDING_TOLERANCE
        or max(corr.max(), -smallest) > 1 + ROUNDING_TOLERANCE
    ):
        raise InputError(
            "corr must have ones on its diagonal and no entry beyond ±1. If it is a covariance "
            "matrix, divide each entry by the two standard deviations."
        )
    tiles = split_range(0, len(corr), _TILE_WIDTH)
    for i, rows in enumerate(tiles):
        if any(
            np.abs(corr[rows, t] - corr[t, rows].T).max() > ROUNDING_TOLERANCE for t in tiles[i:]
        ):
            raise InputError("corr is not symmetric. Pass the whole matrix, not one triangle.")
    if smallest < 0:
        return
    # For independent features n·r² is χ²(1), with 8%, 21% and 55% in the first three bins. Signed
    # correlations do not accumulate just above zero, and those that decay geometrically would fill
    # the second and third bin equally.
    edges = np.array([1e-300, 0.01, 0.14, 2, 10]) / n_samples
    tiny, lower, upper, moderate = np.histogram(corr, edges)[0] // 2
    small = lower + upper
    if small > max(moderate / 2, 10) and small / 50 < tiny < small / 3 and lower < upper / 2:
        raise InputError(
            f"corr has {small} entries just above zero and none below it, so it seems to hold r². "
            "Pass the signed correlations r."
        )
