"""The standardised design, read in blocks of columns."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from functools import cached_property, partial
from itertools import combinations_with_replacement
from typing import Any

import numpy as np

from howsparse._progress import add_heartbeats
from howsparse._types import Floats, Indices, Mask
from howsparse.design._adjustment import Adjustment, remove_projection
from howsparse.design._blocks import Block, DenseBlock, SparseBlock
from howsparse.design._column_statistics import ColumnStatistics, InvalidEntry, StatisticsCollector
from howsparse.design._duplicates import N_PROBES, draw_probes, estimate_distances, find_originals
from howsparse.design._fixed_effects import FixedEffects
from howsparse.design._gls import BlockTransform, RowTransform
from howsparse.design._packed import PackedBlock
from howsparse.design._scaling import Scaling, compute_reciprocal
from howsparse.design._spans import select_replacement_columns
from howsparse.storage import (
    Entries,
    Matrix,
    build_invalid_entry_error,
    check_memory,
    factorise_keys,
    fill_missing,
    has_free_memory,
    is_dense,
    split_dense_columns,
    split_tiles,
    to_dense,
)

_MAX_PACKED_BYTES = 2**31  # Larger genotype files are read on each pass.
_PACKED_WIDTH = 512  # Narrower blocks spend their time on reading the vectors of a product.
_MAX_DENSIFIED_BYTES = 2**29  # Above this, sparse or packed columns are transformed on each pass.
_MAX_CACHED_ROWS = 4096  # XXᵀ then takes 67 MB.


class Design:
    """X with weighted rows, the covariates projected out, and columns of norm 1.

    Constant and duplicate columns are absent: column j here is column ``kept[j]`` of the X given,
    divided by ``norms[j]``. Building a design takes one pass over X.

    Parameters
    ----------
    X : Matrix, or anything that it takes as a part
    basis : ndarray of shape (n, k)
        Orthonormal columns that span the weighted intercept and covariates.
    row_scale : ndarray of shape (n,)
        The square roots of the weights.
    missing : {None, "mean", "error"}
        With None a missing entry takes its column's mean, and with "mean" an infinite one does too.
        Otherwise they are errors.
    variables : ndarray of int, shape (p,), optional
        Equal codes for the caller's columns that count as one feature.
    origins : ndarray of int, shape (p,), optional
        Equal codes for columns that were made from one, whose missing values and duplicates
        are reported once.
    absorbed : FixedEffects, optional
        Groups whose means are taken off too. ``basis`` is then orthogonal to them, and so holds
        no intercept.

    Attributes
    ----------
    in_memory : bool
        False where a pass reads X from disk, unpacks genotypes or runs on a cluster.
    constant : ndarray of int
        The caller's columns that the intercept and covariates explain.
    duplicates : ndarray of int, shape (c, 2)
        The caller's columns that duplicate an earlier one, each with that one.
    variables : ndarray of int
        The variable of each column: 0 .. ``n_variables`` − 1, in order of their first columns.
        The columns of a variable need be neither adjacent nor linearly independent, and may
        duplicate those of another.
    indicators : ndarray of int
        The columns of X that hold only 0 and 1.
    missing_counts : ndarray of int
        The number of imputed entries in each column.
    imputed_count : int
        The number of imputed entries, including those of dropped columns.

    Examples
    --------
    >>> X = np.array([[1.0, 7, -2, 0], [2, 7, -4, 1], [3, 7, -6, 0], [5, 7, -10, 0]])
    >>> design = Design(X, np.full((4, 1), 0.5), np.ones(4))
    >>> design.kept, design.constant, design.duplicates
    (array([0, 3]), array([1]), array([[2, 0]]))
    """

    def __init__(
        self,
        X: Any,
        basis: Floats,
        row_scale: Floats,
        *,
        missing: str | None = "error",
        variables: Indices | None = None,
        origins: Indices | None = None,
        absorbed: FixedEffects | None = None,
    ) -> None:
        self._matrix = X if isinstance(X, Matrix) else Matrix(X)
        self.basis, self.row_scale = basis, row_scale
        self.fixed_effects = absorbed
        self.is_transformed = False
        self.cache: dict[Hashable, Any] = {}
        self.n_samples = self._matrix.shape[0]
        self.in_memory = self._matrix.cache_bytes is not None
        self._adjustment = Adjustment(basis, row_scale, absorbed)
        self._probes = draw_probes(basis)
        if absorbed is not None:
            self._probes = absorbed.project(self._probes)

        # Genotypes are no indicators of a category, however rare their second allele.
        detects_indicators = not self._matrix.holds_genotypes
        # Demeaning makes a sparse matrix dense, so each pass repeats it.
        dense_bytes = 4 * self.n_samples * self._matrix.shape[1]
        max_bytes = max(self._matrix.cache_bytes or 0, _MAX_DENSIFIED_BYTES)
        becomes_dense = absorbed is not None and dense_bytes > max_bytes
        keeps_blocks = self.in_memory and not becomes_dense
        packs_counts = absorbed is None and _can_pack(self._matrix)
        statistics = self._collect_statistics(
            StatisticsCollector(
                self._adjustment,
                self._probes,
                missing,
                keeps_blocks,
                detects_indicators,
                packs_counts,
            )
        )
        self.indicators = np.flatnonzero(np.concatenate([s.is_indicator for s in statistics]))
        missing_counts = np.concatenate([item.missing_counts for item in statistics])
        origins = np.arange(len(missing_counts)) if origins is None else origins
        self.imputed_count = int(missing_counts[factorise_keys(origins)[1]].sum())
        scaling = Scaling.join([item.scaling for item in statistics])
        varying = np.flatnonzero(scaling.norms)
        fingerprints = np.concatenate([item.fingerprints for item in statistics])
        variables = np.arange(len(missing_counts)) if variables is None else variables
        originals = varying[
            select_replacement_columns(find_originals(fingerprints[varying]), variables[varying])
        ]
        self.kept: Indices = varying[varying == originals]
        self.constant: Indices = _select_reported_columns(
            np.flatnonzero(scaling.norms == 0), origins, varying
        )
        reported = _select_reported_columns(varying[varying != originals], origins, self.kept)
        self.duplicates: Indices = np.column_stack(
            [reported, originals[np.searchsorted(varying, reported)]]
        )
        duplicate, original = self.duplicates.T
        signs = np.sign(np.einsum("ij,ij->i", fingerprints[duplicate], fingerprints[original]))
        self.duplicate_slopes: Floats = signs * scaling.norms[duplicate] / scaling.norms[original]
        """The slope of each of ``duplicates`` on its original, in the caller's units."""
        self.n_features = len(self.kept)
        self._scaling, self._fingerprints = scaling.select(self.kept), fingerprints[self.kept]
        self.missing_counts: Indices = missing_counts[self.kept]
        self.variables, firsts = factorise_keys(variables[self.kept])
        self.n_variables = len(firsts)

        # For each block of X: its columns in the design, and their indices within the block.
        self._layout: list[tuple[slice, Indices]] = []
        self._blocks: list[tuple[Block, slice]] = []
        is_cached = all(item.block is not None for item in statistics)
        statistics.reverse()
        for source in self._matrix.list_blocks():
            start, stop = np.searchsorted(self.kept, [source.start, source.stop]).tolist()
            part, indices = slice(start, stop), self.kept[start:stop] - source.start
            self._layout.append((part, indices))
            # Popping frees each full block as soon as its narrower copy exists.
            block = statistics.pop().block
            if block is not None and is_cached and len(indices):
                is_complete = len(indices) == source.stop - source.start
                self._append_block(block if is_complete else block.select_columns(indices), part)

    def _append_block(self, block: Block, part: slice) -> None:
        if self._blocks and isinstance(block, PackedBlock):
            last, last_part = self._blocks[-1]
            if isinstance(last, PackedBlock) and last.width + block.width <= _PACKED_WIDTH:
                self._blocks[-1] = last.append_columns(block), slice(last_part.start, part.stop)
                return
        self._blocks.append((block, part))

    def _collect_statistics(self, collector: StatisticsCollector) -> list[ColumnStatistics]:
        matrix = self._matrix
        statistics = []
        for source, item in zip(matrix.list_blocks(), matrix.map_blocks(collector), strict=True):
            if isinstance(item, InvalidEntry):
                name = matrix.feature_names[source.start + item.column]
                position = f"{matrix.describe_row(item.row)}, column {name!r}"
                raise build_invalid_entry_error("X", position, item.value)
            statistics.append(item)
        return statistics

    def __getstate__(self) -> dict[str, Any]:
        # Cached values can be computed again, and may hold closures.
        return self.__dict__ | {"cache": {}}

    def get_cached[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Return ``cache[key]``, calling ``compute`` on first use.

        A transformed design starts with an empty cache. A value must not refer to the design, as
        that cycle would keep X in memory until the next garbage collection.
        """
        if key not in self.cache:
            self.cache[key] = compute()
        return self.cache[key]

    @property
    def norms(self) -> Floats:
        """What each column was divided by."""
        return self._scaling.norms

    @property
    def raw_basis(self) -> Floats:
        """Columns in raw units that span the intercept and the covariates not absorbed."""
        return self._adjustment.basis / self.row_scale[:, None]

    def get_variable_columns(self, variables: Indices) -> Indices:
        """Return the columns of ``variables``, in the order of the variables."""
        variables = np.asarray(variables, np.intp)
        if self.n_variables == self.n_features:
            return variables
        order, starts = self._variable_index
        parts = [order[starts[variable] : starts[variable + 1]] for variable in variables.tolist()]
        return np.concatenate([order[:0], *parts])

    @cached_property
    def canonical_order(self) -> Indices:
        """An order of the columns that depends on their values, and not on their order in X."""
        if self.source is not None:
            return self.source.canonical_order
        return np.argsort(np.abs(self._fingerprints[:, 0]), stable=True)

    @cached_property
    def _variable_index(self) -> tuple[Indices, Indices]:
        order = np.argsort(self.variables, kind="stable")
        return order, np.searchsorted(self.variables[order], np.arange(self.n_variables + 1))

    def get_missing_mask(self, index: Indices) -> Mask:
        """Return the mask of imputed entries, of shape (n, len(index))."""
        is_missing, has_missing = (
            np.zeros((self.n_samples, len(index)), bool),
            self.missing_counts[index] > 0,
        )
        if has_missing.any():
            is_missing[:, has_missing] = ~np.isfinite(
                self._matrix.take(self.kept[index][has_missing])
            )
        return is_missing

    def adjust(self, values: Floats) -> Floats:
        """Weight and residualise raw vectors as the columns are, without scaling to norm 1."""
        return self._adjustment.fit(values.reshape(len(values), -1)).values.reshape(values.shape)

    def project(self, values: Floats) -> Floats:
        """Project the covariates out of vectors whose rows are weighted already."""
        basis = self.basis.astype(np.result_type(values, np.float32), copy=False)
        values = remove_projection(basis, values)
        return values if self.fixed_effects is None else self.fixed_effects.project(values)

    def transform_rows(self, row_map: RowTransform) -> Design:
        """The same columns after a map of the rows, with the mapped covariates projected out.

        Groups stay absorbed if the map mixes rows only within them. Otherwise they join the basis.
        """
        return _TransformedDesign(self, row_map)

    def read_raw_columns(self, index: Indices) -> Floats:
        """Read imputed columns in their original units, in float64."""
        entries = self._matrix.take(self.kept[index])
        return fill_missing(entries, self._scaling.fills[index]).astype(np.float64, copy=False)

    def read_columns(self, index: Indices) -> Floats:
        """Read standardised columns in float64."""
        values, norms = self.read_raw_columns(index), self.norms[index]
        for tile in split_tiles(*values.shape):
            np.divide(self._adjustment.fit(values[:, tile]).values, norms[tile], values[:, tile])
        return values

    def find_nearest_column(self, vector: Floats) -> tuple[int, float]:
        """Find the column closest to a multiple of ``vector``, and estimate its distance."""
        distances = estimate_distances(
            self._fingerprints, vector @ self._probes / np.linalg.norm(vector)
        )
        return int(distances.argmin()), float(distances.min())

    def map_blocks[T](self, function: Callable[[Block, slice], T]) -> Iterator[T]:
        """One pass over X: ``function(block, its columns)`` for each block, in order.

        The function may run in another process, so it returns its result and changes nothing.
        """
        if self._blocks:
            return add_heartbeats(function(block, part) for block, part in self._blocks)
        arguments = ((part, indices, self._scaling.select(part)) for part, indices in self._layout)
        results = self._matrix.map_blocks(
            partial(_apply_to_block, function, self._adjustment), arguments
        )
        return (result for some in results for result in some)

    def correlate(self, vectors: Floats) -> Floats:
        """XᵀV."""
        single = vectors.astype(np.float32, copy=False)
        return np.concatenate(list(self.map_blocks(lambda block, _: block.correlate(single))))

    def combine(self, coefficients: Floats) -> Floats:
        """XC."""
        return _sum_terms(self.map_blocks(lambda block, part: block.combine(coefficients[part])))

    def sum_row_squares(self) -> Floats:
        """The diagonal of XXᵀ."""
        return self.get_cached(
            "row squares",
            lambda: _sum_terms(self.map_blocks(lambda block, _: block.sum_row_squares())),
        )

    def multiply_row_gram(self, vectors: Floats) -> Floats:
        """Compute XXᵀV in one pass."""
        return _sum_terms(self.map_blocks(lambda block, _: block.combine(block.correlate(vectors))))

    def compute_row_gram(self) -> Floats:
        """Compute XXᵀ, for designs with few rows. The result is read-only, and may be cached."""

        def sum_blocks() -> Floats:
            gram = _sum_terms(self.map_blocks(lambda block, _: block.compute_row_gram()))
            gram.flags.writeable = False
            return gram

        is_small = self.n_samples <= _MAX_CACHED_ROWS
        return self.get_cached("row Gram", sum_blocks) if is_small else sum_blocks()

    def get_row_kernel(self) -> Floats:
        """Return XWXᵀ with trace p, for a positive diagonal W. The result is read-only.

        W is the identity unless the rows are transformed. The columns then keep the relative
        scales that they had before, so the result follows from the source's without a pass.
        """
        return self.compute_row_gram()

    def list_sparse_blocks(self) -> list[tuple[Any, slice]]:
        """List the CSC arrays A of the blocks that are stored as A − QQᵀA, with their columns."""
        return [(b.entries, part) for b, part in self._blocks if isinstance(b, SparseBlock)]

    def create_band_reader(self, index: Indices) -> Callable[[slice], Floats] | None:
        """Create a reader of row ranges of the columns ``index``, if all are packed.

        It returns the float32 transpose, and holds no copy of the columns.
        """
        ascending, blocks = np.sort(index), []
        for block, part in self._blocks:
            own = ascending[(ascending >= part.start) & (ascending < part.stop)]
            if isinstance(block, PackedBlock) and len(own):
                blocks.append(block.select_columns(own - part.start))
        if sum(block.width for block in blocks) < len(index):
            return None
        order = np.searchsorted(ascending, index)
        return lambda rows: np.vstack([block.read_transpose(rows) for block in blocks])[order]

    @property
    def source(self) -> Design | None:
        """The design whose rows were transformed to give this one."""
        return None

    def compute_column_gram(self) -> Floats:
        """XᵀX, for designs with fewer columns than rows."""
        if not self._blocks:
            return (
                self._compute_gram_by_passes()
                if self._mixes_rows
                else self._compute_gram_by_bands()
            )
        gram = np.empty((self.n_features, self.n_features), np.float32)
        for (left, rows), (right, columns) in combinations_with_replacement(self._blocks, 2):
            gram[rows, columns] = products = left.compute_cross_products(right)
            if left is not right:
                gram[columns, rows] = products.T
        return gram

    @property
    def _mixes_rows(self) -> bool:
        """Whether a band of rows cannot be standardised alone."""
        return self.fixed_effects is not None

    def _compute_gram_by_bands(self) -> Floats:
        band_gram = partial(_compute_band_gram, self._adjustment, self.kept, self._scaling)
        return _sum_terms(self._matrix.map_bands(band_gram))

    def _compute_gram_by_passes(self) -> Floats:
        index, runs = (
            np.arange(self.n_features),
            split_dense_columns(self.n_samples, self.n_features),
        )
        return np.hstack([self.correlate(self.read_columns(index[run])) for run in runs])


class _TransformedDesign(Design):
    """A design after a map of its rows. What does not depend on the rows' mixing is the source's.

    ``row_scale`` still holds the weights alone.
    """

    def __init__(self, source: Design, row_map: RowTransform) -> None:
        self._source, self.is_transformed, self.cache = source, True, {}
        self._matrix, self._scaling = source._matrix, source._scaling
        self._adjustment, self.row_scale = source._adjustment, source.row_scale
        self.n_samples, self.n_features = source.n_samples, source.n_features
        self.variables, self.n_variables = source.variables, source.n_variables
        self.kept, self.constant, self.duplicates = source.kept, source.constant, source.duplicates
        self.missing_counts, self.imputed_count = source.missing_counts, source.imputed_count
        self.duplicate_slopes = source.duplicate_slopes
        self.indicators, self.in_memory = source.indicators, source.in_memory
        self.basis, self.fixed_effects = source.basis, source.fixed_effects
        fixed = source.basis
        if source.fixed_effects is not None:
            self.fixed_effects = source.fixed_effects.transform_rows(row_map)
            fixed = np.hstack([source.fixed_effects.expand(self.fixed_effects), fixed])
        if fixed.size:
            fixed = row_map(fixed)
            self.basis = np.linalg.qr(
                self.fixed_effects.project(fixed) if self.fixed_effects else fixed
            )[0]
        self._transform = BlockTransform(row_map, self.basis.astype(np.float32), self.fixed_effects)
        self._sizes = np.full(self.n_features, np.nan)
        self._blocks = []
        was_dense = all(isinstance(block, DenseBlock) for block, _ in source._blocks)
        dense_bytes = 4 * self.n_samples * self.n_features
        if source._blocks and (was_dense or dense_bytes <= _MAX_DENSIFIED_BYTES):
            check_memory(dense_bytes, "X with its rows transformed")
            self._blocks = list(self.map_blocks(lambda block, part: (block, part)))

    @property
    def source(self) -> Design:
        return self._source

    def get_row_kernel(self) -> Floats:
        def transform_kernel() -> Floats:
            kernel = self._source.get_row_kernel()
            for _ in range(2):
                kernel = self.project(self._transform.row_map(kernel)).T
            kernel = (kernel + kernel.T) * np.float32(self.n_features / 2 / np.trace(kernel))
            kernel.flags.writeable = False
            return kernel

        return self.get_cached("row kernel", transform_kernel)

    @property
    def norms(self) -> Floats:
        # Every pass computes the norms, so an extra pass is needed only before the first.
        if np.isnan(self._sizes[-1]):
            list(self.map_blocks(lambda block, part: None))
        return self._source.norms * self._sizes

    def adjust(self, values: Floats) -> Floats:
        return self.project(self._transform.row_map(self._source.adjust(values)))

    def read_columns(self, index: Indices) -> Floats:
        if len(index) == 0:
            return np.empty((self.n_samples, 0))
        values = self.project(self._transform.row_map(self._source.read_columns(index)))
        values *= compute_reciprocal(np.linalg.norm(values, axis=0))
        return values

    def find_nearest_column(self, vector: Floats) -> tuple[int, float]:
        cosines = np.abs(self.correlate(vector / np.linalg.norm(vector)))
        return int(cosines.argmax()), float(np.sqrt(max(2 - 2 * cosines.max(), 0)))

    def map_blocks[T](self, function: Callable[[Block, slice], T]) -> Iterator[T]:
        if self._blocks:
            yield from super().map_blocks(function)
            return
        for results in self._source.map_blocks(partial(self._transform.apply_to_block, function)):
            for result, part, sizes in results:
                self._sizes[part] = sizes
                yield result

    @property
    def _mixes_rows(self) -> bool:
        return True


def check_design_memory(matrix: Matrix) -> None:
    """Raise `InfeasibleError`, before X is read, if its design would not fit in memory."""
    n_rows, n_columns = matrix.shape
    # Fingerprints, scalings, names and the sort keys, and as much again while they are joined.
    bookkeeping = 16 * (N_PROBES + 8) * (n_rows + n_columns)
    check_memory(
        (matrix.cache_bytes or 0) + bookkeeping,
        f"X of {n_rows:,} x {n_columns:,}",
        "Chunked storage is read one block at a time: pass X as a memory-mapped .npy file, a Zarr "
        "array, a PLINK .bed file or a Dask array (docs/large-data.md).",
    )


def _can_pack(matrix: Matrix) -> bool:
    """Whether X is in local files, and would fit in memory at two bits an entry."""
    if matrix.cache_bytes is not None or matrix.views[0].store.remote:
        return False
    packed_bytes = matrix.shape[0] * matrix.shape[1] // 4
    # As much again is left for the test.
    return packed_bytes <= _MAX_PACKED_BYTES and has_free_memory(2 * packed_bytes)


def _select_reported_columns(columns: Indices, origins: Indices, remaining: Indices) -> Indices:
    """Of dropped columns, select the first of each origin that has no remaining column."""
    if len(columns) == 0:
        return columns
    dropped = columns[~np.isin(origins[columns], origins[remaining])]
    return dropped[factorise_keys(origins[dropped])[1]]


def _apply_to_block[T](
    function: Callable[[Block, slice], T],
    adjustment: Adjustment,
    entries: Entries,
    part: slice,
    indices: Indices,
    scaling: Scaling,
) -> list[T]:
    """Standardise a block and apply ``function``. A block of dropped columns has no result."""
    results = []
    for run in split_dense_columns(entries.shape[0], len(indices)):
        own, index = entries, indices[run]
        if not is_dense(entries):
            own, index = to_dense(entries[:, index]), np.arange(len(index))
        block = DenseBlock(adjustment.standardise(own, index, scaling.select(run)))
        results.append(function(block, slice(part.start + run.start, part.start + run.stop)))
    return results


def _compute_band_gram(
    adjustment: Adjustment, kept: Indices, scaling: Scaling, entries: np.ndarray, rows: slice
) -> Floats:
    values = adjustment.standardise(entries, kept, scaling, rows)
    return values.T @ values


def _sum_terms(terms: Iterable[Floats]) -> Floats:
    pending = iter(terms)
    total = np.require(next(pending), requirements="W")
    for term in pending:
        total += term
    return total
