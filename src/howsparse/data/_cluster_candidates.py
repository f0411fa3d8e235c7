"""Dates, IDs and integer covariates, which may order or cluster the rows without a keyword."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design import Design
from howsparse.storage import Column, Matrix

_MAX_COVARIATE_COUNT = 16  # Each costs a fit, and a table has few columns that number batches.
_SAMPLED_COLUMN_COUNT = 256
_Z_THRESHOLD = 4.5  # One of that many independent columns reaches it in 0.2% of tables.


class ClusterCandidate(NamedTuple):
    """A named column with one number for each row."""

    name: str
    values: Floats


def has_repeated_values(values: Floats | Indices) -> bool:
    """Whether ``values`` occur twice on average, as cluster labels do and time steps do not."""
    return 2 * len(np.unique(values)) <= len(values)


def find_cluster_candidates(matrix: Matrix, covariates: list[Column]) -> Iterator[ClusterCandidate]:
    """Find the candidates with over two values. A linear term fits any effect of two."""
    candidates = [ClusterCandidate("date", dates) for dates in matrix.row_dates]
    if matrix.row_ids is not None and has_repeated_values(matrix.row_ids):
        candidates.append(ClusterCandidate("ID", matrix.row_ids.astype(float)))
    numeric = (
        ClusterCandidate(f"value of {column.title}", column.to_numbers())
        for column in covariates
        if not column.categorical
    )
    integral = [item for item in numeric if np.all(item.values == item.values.round())]
    candidates += integral[:_MAX_COVARIATE_COUNT]
    return (candidate for candidate in candidates if len(np.unique(candidate.values)) > 2)


def infer_time(
    design: Design, index: Floats | None, candidates: tuple[ClusterCandidate, ...]
) -> Floats | None:
    """Choose the candidate along which X is most autocorrelated, or else ``index``."""
    if not (times := [item.values for item in candidates if not has_repeated_values(item.values)]):
        return index
    step = -(-design.n_features // _SAMPLED_COLUMN_COUNT)
    columns = design.read_columns(np.arange(0, design.n_features, step))

    def compute_largest_z(time: Floats | None) -> float:
        ordered = columns if time is None else columns[np.argsort(time, kind="stable")]
        products = ordered[1:] * ordered[:-1]
        variances = np.maximum(np.square(products).sum(axis=0), 1 / len(columns))
        return float(np.max(np.abs(products.sum(axis=0)) / np.sqrt(variances)))

    best = max(times, key=compute_largest_z)
    return best if compute_largest_z(best) > max(compute_largest_z(index), _Z_THRESHOLD) else index
