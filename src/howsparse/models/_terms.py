"""Linear, spline and interaction terms of features."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from howsparse._splines import compute_truncated_powers
from howsparse._types import Floats, Indices

# Deciles, and further quantiles in the tails, where skewed features have most curvature.
_KNOT_QUANTILES = (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.98)
# Only the low-frequency part of a nonlinear effect correlates with other features.
_COARSE_KNOT_QUANTILES = (0.15, 0.5, 0.85)
_MAX_FACTOR_COUNT = 160  # The cost of screening interactions is quadratic in it.
_QUANTILE_SAMPLE_SIZE = 2048  # Knots need not be exact quantiles.


@dataclass(frozen=True, eq=False)
class Terms:
    """Vectors on the caller's rows, each a function of some features."""

    values: Floats
    """One row for each term."""
    owners: list[tuple[int, ...]]
    """The features of each term: one for a linear or spline term, and more for an interaction."""

    def __len__(self) -> int:
        return len(self.owners)

    def __getitem__(self, index: Indices) -> Self:
        return type(self)(self.values[index], [self.owners[i] for i in index])

    @classmethod
    def concatenate(cls, parts: Iterable[Self]) -> Self:
        """Return the terms of all ``parts``, in order."""
        parts = list(parts)
        owners = [features for part in parts for features in part.owners]
        return cls(np.concatenate([part.values for part in parts]), owners)


def build_linear_terms(columns: Floats, features: Iterable[int]) -> Terms:
    """Standardise ``columns``, each of which belongs to its entry of ``features``."""
    centred = np.ascontiguousarray(columns.T) - columns.mean(axis=0)[:, None]
    scales = np.sqrt(np.einsum("ij,ij->i", centred, centred) / len(columns)) + 1e-300
    return Terms(centred / scales[:, None], [(feature,) for feature in features])


def build_spline_terms(linear: Terms, is_coarse: bool) -> Terms:
    """Return squares, hinges and steps of each term. A term with three values gets its square."""
    x = linear.values
    ordered = np.sort(x[:, :: -(-x.shape[1] // _QUANTILE_SAMPLE_SIZE)])
    level_counts = 1 + np.count_nonzero(np.diff(ordered), axis=1)
    quantiles = np.array(_COARSE_KNOT_QUANTILES if is_coarse else _KNOT_QUANTILES)
    knots = ordered[:, (quantiles * ordered.shape[1]).astype(int)]
    is_usable = (np.diff(knots, prepend=-np.inf) > 0) & (knots < ordered[:, -1:])
    is_usable &= (level_counts > 3)[:, None]
    squared = np.flatnonzero(level_counts > 2)
    hinged, hinge_knots = np.nonzero(is_usable & (knots > ordered[:, :1]))
    if is_coarse:
        # One step suffices for screening: the one at the median, if it is usable.
        is_usable[:, 0] &= ~is_usable[:, 1:].any(axis=1)
        is_usable[:, 2] &= ~is_usable[:, 1]
    stepped, step_knots = np.nonzero(is_usable)
    values = [
        np.square(x[squared]),
        compute_truncated_powers(x[hinged], knots[hinged, hinge_knots, None], 1),
        compute_truncated_powers(x[stepped], knots[stepped, step_knots, None], 0),
    ]
    return Terms(np.vstack(values), [linear.owners[i] for i in np.r_[squared, hinged, stepped]])


def select_interaction_terms(
    residual: Floats, count: int, first: Terms, second: Terms | None = None
) -> Terms:
    """Return the ``count`` products that correlate most with ``residual``.

    Each multiplies a term of ``first`` by a term of other features in ``second``, or in ``first``
    if that is None.
    """
    first = _drop_sparse_terms(first)
    other = first if second is None else _drop_sparse_terms(second)
    sums = (first.values * residual) @ other.values.T
    scores = sums**2 / (np.square(first.values) @ np.square(other.values).T + 1e-300)
    if second is None:
        scores = np.triu(scores, 1)
    pairs = np.column_stack(np.unravel_index(np.argsort(-scores, axis=None)[:count], scores.shape))
    kept = [
        (i, j)
        for i, j in pairs
        if scores[i, j] and set(first.owners[i]).isdisjoint(other.owners[j])
    ]
    left, right = np.array(kept, int).reshape(-1, 2).T
    owners = [tuple(sorted(first.owners[i] + other.owners[j])) for i, j in kept]
    return Terms(first.values[left] * other.values[right], owners)


def _drop_sparse_terms(terms: Terms) -> Terms:
    """Among many terms, drop those of largest kurtosis, such as the indicators of rare levels."""
    if len(terms) <= _MAX_FACTOR_COUNT:
        return terms
    squares = np.square(terms.values)
    kurtosis = np.einsum("ij,ij->i", squares, squares) / (squares.sum(axis=1) ** 2 + 1e-300)
    return terms[np.sort(np.argsort(kurtosis, kind="stable")[:_MAX_FACTOR_COUNT])]
