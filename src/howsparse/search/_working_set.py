"""The working set of the subset search, and its expansion from a wide X."""

import math

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.search._collinear_sets import SET_SIZE, CollinearSets, find_collinear_sets
from howsparse.search._fit import Partials, Regression, SupportFit
from howsparse.search._loaded_columns import (
    LoadedColumns,
    SparseBatch,
    load_dense_batch,
    select_sparse_columns,
)
from howsparse.search._path import IncrementalFit
from howsparse.search._ranking import find_largest

# Bands of correlation with a member. Without them, hundreds of proxies displace the true terms.
_BANDS = (0.9, 0.75, 0.6, 0.45, 0.3)
_MAX_COMPLETE_COLUMNS = 1024  # Up to here, the full Gram matrix costs about as much as expansion.
_MAX_COMPLETE_ENTRIES = 10_000_000  # 80 MB in double precision.
_ROUNDED_BITS = 2**12 - 1  # That leaves three decimal digits.
_MAX_WARM_START_COLUMNS = 200  # A warm-started search would load about as many.
# Up to either limit, comparing all pairs of columns costs no more than their random projections,
# or than a few hundredths of a second.
_ALL_PAIRS_COLUMNS_PER_ROW, _ALL_PAIRS_COLUMNS = 6, 6000


class WorkingSet:
    """Columns with their Gram matrix: all of a small X, or a subset.

    A working set that is ``near`` another stays small, and reuses its columns and collinear sets.
    """

    def __init__(self, regression: Regression, near: WorkingSet | None = None) -> None:
        design, self.regression, self._near = regression.design, regression, near
        n, p = design.n_samples, design.n_features
        y = regression.residualise_vectors(regression.y)
        self.total = float(y @ y)
        self._target = y / (np.sqrt(self.total) or 1.0)
        self.null_r2 = -math.expm1(-2 * math.log(p + 1) / n)
        """The squared correlation that the closest of many unrelated columns reaches."""
        self._last_fit: IncrementalFit | None = None
        self._set_columns(LoadedColumns(np.empty(0, np.int64), (), np.empty((0, 0)), self.null_r2))
        if p > (_MAX_WARM_START_COLUMNS if near else _MAX_COMPLETE_COLUMNS):
            return
        if regression.scale is None and LoadedColumns in design.cache:
            self._set_columns(design.cache[LoadedColumns])
        elif (
            p - len(select_sparse_columns(regression, np.arange(p))[0])
        ) * n <= _MAX_COMPLETE_ENTRIES:
            self.add(np.arange(p))
            if regression.scale is None:
                design.cache[LoadedColumns] = self._columns

    def _set_columns(self, columns: LoadedColumns) -> None:
        self._columns, self.index, self.gram = columns, columns.index, columns.gram
        self.scores = self.correlate(self._target)

    @property
    def is_complete(self) -> bool:
        """Whether all columns of the design are loaded."""
        return len(self.index) == self.regression.design.n_features

    @property
    def dependences(self) -> Indices:
        """Rows of positions, padded with −1, of which the rest explain the first."""
        return self._columns.dependences

    def find_positions(self, index: Indices) -> Indices:
        """Find the positions of design columns in the working set, or −1."""
        positions = np.full(self.regression.design.n_features, -1)
        positions[self.index] = np.arange(len(self.index))
        return positions[index]

    def add(self, index: Indices) -> None:
        """Append columns of the design. Existing positions are unchanged."""
        index = np.unique(index[self.find_positions(index) < 0])
        if not len(index):
            return
        # Ties in the search go to the earlier position, which must not depend on the order in X.
        columns, order = self._columns, self.regression.design.canonical_order
        index = order[np.isin(order, index, kind="table")]
        sparse_index, entries = select_sparse_columns(self.regression, index)
        if len(dense_index := index[~np.isin(index, sparse_index)]):
            near = self._near
            source = near if near and near.regression.design is self.regression.design else self
            dense = load_dense_batch(self.regression, dense_index, source._read_unweighted)
            columns = columns.append_batch(dense_index, dense)
        if len(sparse_index):
            batch = SparseBatch.from_entries(entries, self.regression)
            columns = columns.append_batch(sparse_index, batch)
        self._set_columns(columns)

    def _read_unweighted(self, index: Indices) -> Floats:
        """Read columns of the design in float64, from the working set where it has them so."""
        design, positions = self.regression.design, self.find_positions(index)
        if self.regression.scale is not None or (positions < 0).all():
            return design.read_columns(index)
        transpose = np.empty((len(index), design.n_samples))
        if len(missing := self._columns.copy_exact_columns(positions, transpose)):
            transpose[missing] = design.read_columns(index[missing]).T
        return transpose.T

    def correlate(self, vectors: Floats) -> Floats:
        """Compute the inner product of each column with ``vectors``."""
        return self._columns.correlate(vectors)

    def read_rows(self, rows: Indices) -> Floats:
        """Return every column's values in ``rows``, in shape (columns, rows)."""
        parts = [batch.read_rows(rows) for batch in self._columns.batches]
        return np.vstack([np.empty((0, len(rows))), *parts])

    def fit(self, positions: Indices) -> SupportFit:
        """Fit least squares on some columns of the working set."""
        index = np.sort(self.index[positions])
        columns = self.regression.residualise_vectors(self._read_unweighted(index))
        return SupportFit(self.regression, index, columns)

    def fit_incrementally(self, positions: Indices) -> SupportFit:
        """Fit by updating the previous such fit. List first the columns that will stay longest."""
        earlier, index, kept = self._last_fit, self.index[positions], 0
        if earlier is not None:
            kept = int(np.argmin(np.append(np.isin(earlier.support, index), False)))
            positions = positions[~np.isin(index, earlier.support[:kept])]
        columns = self._read_unweighted(self.index[positions])
        self._last_fit = IncrementalFit(
            self.regression, earlier, kept, self.index[positions], columns
        )
        return self._last_fit

    def expand_columns(self, fit: SupportFit, count: int, *, all_pairs: bool) -> Floats:
        """Load, in one pass, candidates for addition (alone or in sets) and for swaps.

        ``all_pairs`` requests collinear sets from all pairs of columns, whatever that costs.
        Returns the reduction in RSS from adding each column of the design.
        """
        regression, design = self.regression, self.regression.design
        sets = self._get_collinear_sets()
        if sets is None or (all_pairs and not sets.has_all_pairs):
            length = math.sqrt(fit.rss) or 1.0
            max_columns = max(_ALL_PAIRS_COLUMNS_PER_ROW * design.n_samples, _ALL_PAIRS_COLUMNS)
            sets, scores = find_collinear_sets(
                design,
                regression.apply_scale(fit.residual) / length,
                all_pairs=all_pairs or design.n_features <= max_columns,
            )
            design.cache[CollinearSets], scores = sets, scores * length
            gains: Floats = scores**2 / regression.squared_norms
        else:
            scores, gains = fit.partials.scores, fit.partials.gains
        # Many scores near the null maximum indicate many effects, so more columns are loaded.
        large_count = int(np.sum(gains > self.null_r2 * fit.rss / 2))
        order = design.canonical_order
        n_sets = count // (2 * SET_SIZE)  # Their members are half as many as the single columns.
        chosen = [
            _select_largest(gains, order, min(max(count, large_count), 2 * count)),
            sets.find_best_members(design, scores, n_sets),
        ]
        if len(fit.support):
            partials = fit.partials
            # Proxies in the fit absorb most of a set's effect, so also score the set against y.
            fitted = partials.loadings[:, -len(fit.support) :] @ fit.coordinates.astype(np.float32)
            chosen.append(sets.find_best_members(design, scores + fitted, n_sets))
            chosen.extend(_find_swap_candidates(partials, order, math.sqrt(self.null_r2), count))
        self.add(np.concatenate(chosen))
        return gains

    @property
    def has_all_pairs(self) -> bool:
        """Whether the collinear sets, once they are found, come from all pairs of columns."""
        return (
            self.is_complete or (sets := self._get_collinear_sets()) is None or sets.has_all_pairs
        )

    def _get_collinear_sets(self) -> CollinearSets | None:
        design = self.regression.design
        if CollinearSets not in design.cache and self._near is not None:
            return self._near._get_collinear_sets()
        if CollinearSets not in design.cache and self.is_complete and self.regression.scale is None:
            positions, held = self.dependences, self.dependences >= 0
            grams = self.gram[positions[:, :, None], positions[:, None]] * held[:, :, None]
            design.cache[CollinearSets] = CollinearSets(
                np.where(held, self.index[positions], -1), grams, design.norms, True
            )
        while CollinearSets not in design.cache and design.source is not None:
            design = design.source
        return design.cache.get(CollinearSets)


def _select_largest(values: Floats, index: Indices, count: int) -> Indices:
    """Select the ``count`` of ``index`` with the largest values, breaking ties by their order."""
    return index[find_largest(_round_values(values[index]), count)]


def _round_values(values: Floats) -> Floats:
    """Drop the last bits of float32 values, which differ between positions in a matrix product."""
    return (values.astype(np.float32).view(np.int32) & ~_ROUNDED_BITS).view(np.float32)


def _find_swap_candidates(
    partials: Partials, order: Indices, null_correlation: float, count: int
) -> list[Indices]:
    """Find swap candidates, also within correlation bands, so that no cluster dominates."""
    priority = -partials.swap_costs.min(axis=1)
    closest = np.abs(partials.compute_correlations()).max(axis=1)
    edges = np.array([2.0, *_BANDS, min(null_correlation, _BANDS[-1])])
    near = order[closest[order] > edges[-1]]
    bands = np.digitize(closest[near], edges)
    banded = (near[bands == band] for band in np.unique(bands))
    return [
        _select_largest(priority, order, count // 4),
        order[_round_values(partials.swap_costs[order]).argmin(axis=0)],
        *(_select_largest(priority, band, count // 2) for band in banded),
    ]
