"""The first pass over X, which computes each column's missing count, scaling and fingerprint."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.design._adjustment import (
    Adjustment,
    allocate_columns,
    write_normalised,
)
from howsparse.design._blocks import Block, DenseBlock, SparseBlock
from howsparse.design._packed import PackedBlock, PackedColumns, pack_counts
from howsparse.design._reference import find_indicators
from howsparse.design._scaling import Scaling, compute_reciprocal
from howsparse.storage import Entries, fill_with_means, is_dense, split_tiles, to_dense

_MIN_RESIDUAL_FRACTION = 1 / 16
"""Below this unexplained fraction of a sparse column's sum of squares, A − QL loses precision."""
_MIN_PACKED_FRACTION = 1e-4
"""The same for a packed column, which is centred. Its products keep five digits."""


@dataclass(frozen=True, eq=False)
class ColumnStatistics:
    """The statistics of one block of columns."""

    scaling: Scaling
    fingerprints: Floats
    """The products of each standardised column with the probes."""
    missing_counts: Indices
    is_indicator: Mask
    block: Block | None


@dataclass(frozen=True)
class InvalidEntry:
    """An entry of a block that is missing, infinite or too large to square."""

    row: int
    column: int
    value: float


@dataclass(frozen=True, eq=False)
class StatisticsCollector:
    """Computes the statistics of blocks, in this process or on a worker."""

    adjustment: Adjustment
    probes: Floats
    """Random vectors, orthogonal to the covariates."""
    missing: str | None
    """"mean" imputes NaN and infinite entries, and None imputes only NaN."""
    keep_blocks: bool
    detects_indicators: bool
    packs_counts: bool
    """Whether blocks of allele counts are kept, at two bits an entry."""

    def __call__(self, entries: Entries) -> ColumnStatistics | InvalidEntry:
        # Invalid entries make the norms non-finite, so no separate scan is needed.
        with np.errstate(all="ignore"):
            is_indicator = (
                find_indicators(entries)
                if self.detects_indicators
                else np.zeros(entries.shape[1], bool)
            )
            stays_sparse = not is_dense(entries) and self.adjustment.absorbed is None
            if stays_sparse:
                item = self._collect_sparse(entries, is_indicator)
            elif self.packs_counts and (packed := self._collect_packed(entries, is_indicator)):
                item = packed
            else:
                item = self._collect_dense(entries, is_indicator, self.keep_blocks)
        bad = np.flatnonzero(~np.isfinite(item.scaling.norms))
        if len(bad) == 0:
            return item
        column = to_dense(entries[:, bad[:1]])
        invalid = {"mean": np.zeros(column.shape, bool), None: np.isinf(column)}
        rows = np.flatnonzero(invalid.get(self.missing, ~np.isfinite(column)))
        row = rows[0] if len(rows) else np.nanargmax(np.abs(column))
        return InvalidEntry(int(row), int(bad[0]), float(column[row, 0]))

    def _impute_means(self, entries: Entries) -> tuple[Entries, Floats, Indices]:
        if self.missing not in ("mean", None):
            return _skip_imputation(entries)
        return fill_with_means(entries, infinite=self.missing == "mean")

    def _collect_dense(
        self, entries: Entries, is_indicator: Mask, keep_block: bool
    ) -> ColumnStatistics:
        if keep_block:
            entries = to_dense(entries)
        standardised = allocate_columns(entries, entries.shape[1]) if keep_block else None
        fingerprints = np.empty((entries.shape[1], self.probes.shape[1]))
        scalings, missing_counts, expects_missing = [], np.zeros(entries.shape[1], np.intp), False
        for tile in split_tiles(*entries.shape):
            # Imputation starts at the first missing value, so complete data skip it.
            for fill in (
                (self._impute_means,) if expects_missing else (_skip_imputation, self._impute_means)
            ):
                filled, fills, missing_counts[tile] = fill(to_dense(entries[:, tile]))
                residuals = self.adjustment.fit(filled)
                norms = self.adjustment.compute_norms(residuals)
                if np.isfinite(norms).all():
                    break
            expects_missing = bool(missing_counts[tile].any())
            fingerprints[tile] = (
                residuals.values.T @ self.probes * compute_reciprocal(norms)[:, None]
            )
            if standardised is not None:
                write_normalised(standardised[:, tile], residuals.values, norms)
            scalings.append(Scaling(fills, residuals.offsets, residuals.loadings, norms))
        block = None if standardised is None else DenseBlock(standardised)
        return ColumnStatistics(
            Scaling.join(scalings), fingerprints, missing_counts, is_indicator, block
        )

    def _collect_sparse(self, entries: Entries, is_indicator: Mask) -> ColumnStatistics:
        from scipy import sparse

        is_complete = np.isfinite(entries.data).all()
        entries, fills, missing_counts = (
            _skip_imputation(entries) if is_complete else self._impute_means(entries)
        )
        basis = self.adjustment.basis
        raw, entries = entries, entries.astype(np.float64)
        entries.data *= self.adjustment.row_scale[entries.indices]
        loadings = (entries.T @ basis).T
        totals = entries.power(2).sum(axis=0)
        squares = totals - np.square(loadings).sum(axis=0)
        norms, raw_loadings = np.sqrt(squares), loadings.copy()

        # Columns that the covariates nearly explain are stored as their residuals. With an
        # intercept alone, these are columns that have hardly any zeros.
        explained = squares < _MIN_RESIDUAL_FRACTION * totals
        if explained.any():
            index = np.flatnonzero(explained)
            parts = [entries[:, np.flatnonzero(~explained)]]
            for tile in split_tiles(raw.shape[0], len(index), min_width=1):
                residuals = self.adjustment.fit(raw[:, index[tile]].toarray())
                norms[index[tile]] = own_norms = self.adjustment.compute_norms(residuals)
                parts.append(sparse.csc_array(residuals.values * (own_norms > 0)))
            indices = np.argsort(np.argsort(explained, kind="stable"))
            entries = sparse.hstack(parts, format="csc")[:, indices]
            loadings[:, index] = 0

        scales = compute_reciprocal(norms)
        entries.data *= np.repeat(scales, np.diff(entries.indptr))
        block = SparseBlock(
            entries.astype(np.float32), self.single_basis, (loadings * scales).astype(np.float32)
        )
        scaling = self.adjustment.build_scaling(fills, np.zeros_like(norms), raw_loadings, norms)
        return ColumnStatistics(
            scaling, entries.T @ self.probes, missing_counts, is_indicator, block
        )

    def _collect_packed(self, entries: np.ndarray, is_indicator: Mask) -> ColumnStatistics | None:
        """Collect the statistics of allele counts, or return None for any other block."""
        if (packed := pack_counts(entries)) is None:
            return None
        codes, sums, missing_counts = packed
        if missing_counts.any() and self.missing not in ("mean", None):
            return None
        means = sums / np.maximum(len(entries) - missing_counts, 1)
        offsets = means * self.adjustment.is_centred
        values = np.column_stack([np.tile([0, 1, 2], (len(means), 1)), means]) - offsets[:, None]
        columns = PackedColumns(codes, np.arange(len(means)), values, self.adjustment.row_scale)
        products, totals = np.zeros((len(means), self._vectors.shape[1])), np.zeros(len(means))
        for rows in columns.list_bands():
            transpose = columns.unpack_transpose(rows)
            products += transpose @ self._vectors[rows]
            totals += np.vecdot(transpose, transpose)
        loadings, fingerprints = np.vsplit(products.T, [self.adjustment.basis.shape[1]])
        squares = totals - np.square(loadings).sum(axis=0)

        # Columns that the covariates explain are dropped. If they leave a little, it stays dense.
        if (explained := squares < _MIN_PACKED_FRACTION * totals).any():
            rest = self._collect_dense(entries[:, explained], is_indicator[explained], False)
            if rest.scaling.norms.any():
                return self._collect_dense(entries, is_indicator, True)
        norms = np.sqrt(np.where(explained, 0, squares))
        scales = compute_reciprocal(norms)
        values = (values * scales[:, None]).astype(np.float32)
        block = PackedBlock(
            replace(columns, values=values, row_scale=self._single_row_scale),
            self.single_basis,
            (loadings * scales).astype(np.float32),
        )
        fills = np.where(missing_counts > 0, means, np.nan)
        scaling = self.adjustment.build_scaling(fills, offsets, loadings, norms)
        return ColumnStatistics(
            scaling, (fingerprints * scales).T, missing_counts, is_indicator, block
        )

    @cached_property
    def _vectors(self) -> Floats:
        return np.hstack([self.adjustment.basis, self.probes])

    @cached_property
    def _single_row_scale(self) -> Floats:
        return self.adjustment.row_scale.astype(np.float32)

    @cached_property
    def single_basis(self) -> Floats:
        """One float32 copy of the basis for all sparse and packed blocks."""
        return self.adjustment.basis.astype(np.float32)


def _skip_imputation(entries: Entries) -> tuple[Entries, Floats, Indices]:
    return entries, np.full(entries.shape[1], np.nan), np.zeros(entries.shape[1], np.intp)
