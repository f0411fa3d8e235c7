"""The matrix A of the statistic for many small effects.

The paper's U-statistic uses K = XXᵀ. On correlated columns a few directions dominate K, and the
support absorbs them, so K is regularised to A = K(K + λI)⁻¹. Where that would cost more than a few
passes over X, only the leading directions are taken out of K.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from howsparse._progress import send_heartbeat
from howsparse._types import Floats
from howsparse.covariance import compute_row_sketch
from howsparse.covariance.bootstrap import Clusters, GroupClusters
from howsparse.design import Block, Design, compute_nystrom_factor

_MAX_SIDE = 4096  # A Gram matrix of this side costs as much as two products with 1,000 vectors.
_MAX_FACTOR_ENTRIES = 100_000_000  # 400 MB.
_MAX_PAIRS = 4_000_000  # Centring on more pairs of rows would cost more than the replicates.
_LEADING = 32  # Enough for the batches, ancestry or factors that dominate real tables.
_FULL_RIDGE_ROWS = 280  # From here on the full ridge gave the most power in benchmarks/power.py.


@dataclass(frozen=True, eq=False)
class Kernel:
    """A = identity·I + sign·FFᵀ + gram·XXᵀ, with eigenvalues in [0, 1)."""

    factor: Floats
    sign: int
    identity: float = 0.0
    gram: float = 0.0
    row_squares: Floats | float = 0.0
    _patterns: dict[bytes, Floats] = field(default_factory=dict)

    def multiply_vectors(self, vectors: Floats, with_gram: Floats | float) -> Floats:
        """AV, given XXᵀV."""
        low_rank = self.factor @ (self.factor.T @ vectors.astype(np.float32))
        return self.identity * vectors + self.sign * low_rank + self.gram * with_gram

    def compute_quadratic_form(self, vectors: Floats, score_squares: Floats) -> Floats:
        """vᵀAv for each column v, given ‖Xᵀv‖²."""
        low_rank = np.square(self.factor.T @ vectors.astype(np.float32)).sum(axis=0)
        own = self.identity * np.square(vectors).sum(axis=0)
        return own + self.sign * low_rank + self.gram * score_squares

    def get_pattern(self, clusters: Clusters) -> Floats:
        """The entries for pairs of rows within a cluster."""
        if (key := clusters.codes.tobytes()) not in self._patterns:
            diagonal = np.full(len(self.factor), self.identity) + self.gram * self.row_squares
            low_rank = clusters.compute_pattern(self.factor, self.factor)
            self._patterns[key] = clusters.build_diagonal_pattern(diagonal) + self.sign * low_rank
        return self._patterns[key]


def _build_wide_kernel(design: Design) -> Kernel:
    """A = I − λ(K + λI)⁻¹, where the rows are few."""
    ridge = _choose_ridge(design)
    root = _compute_inverse_root(design.get_row_kernel(), ridge)
    root *= ridge**0.5
    return Kernel(root.T, -1, identity=1.0)


def _build_tall_kernel(design: Design) -> Kernel:
    """A = X(XᵀX + λI)⁻¹Xᵀ, where the columns are few."""
    return Kernel(
        design.combine(
            _compute_inverse_root(design.compute_column_gram(), _choose_ridge(design)).T
        ),
        1,
    )


def _build_deflated_kernel(design: Design) -> Kernel:
    """A = X(I − VVᵀ)Xᵀ/p, where V nearly spans the leading right singular vectors of X."""
    sketch, count = compute_row_sketch(design), min(_LEADING, design.n_features // 8)
    left = sketch @ np.linalg.eigh(sketch.T @ sketch)[1][:, ::-1][:, :count]

    def process_block(block: Block, _: slice) -> Floats:
        return np.column_stack([block.combine(block.correlate(left)), block.sum_row_squares()])

    image, squares = np.hsplit(sum(design.map_blocks(process_block), np.zeros(1)), [count])
    leading = compute_nystrom_factor(left, image) / np.sqrt(design.n_features)
    gram = 1 / design.n_features
    return Kernel(leading.astype(np.float32), -1, gram=gram, row_squares=squares[:, 0])


def has_kernel(design: Design, clusters: Clusters | None) -> bool:
    """Whether the pairs of rows within clusters can be left out of the statistic at a fair cost."""
    if not isinstance(clusters, GroupClusters):
        return True
    return (
        clusters.n_pairs <= _MAX_PAIRS
        and _choose_builder(design, clusters) is not _build_deflated_kernel
    )


def get_kernel(design: Design, clusters: Clusters | None) -> Kernel:
    """The kernel, which all responses on this design share."""
    build = _choose_builder(design, clusters)
    return design.get_cached(build, partial(build, design))


def _choose_builder(design: Design, clusters: Clusters | None) -> Callable[[Design], Kernel]:
    n, p = design.n_samples, design.n_features
    if n <= min(_MAX_SIDE, 1.5 * p):
        return _build_wide_kernel
    # A tall factor is expensive, but groups need entries that the deflated kernel cannot give.
    strictness = 1 if isinstance(clusters, GroupClusters) else 4
    affordable = p * strictness <= _MAX_SIDE and n * p * strictness <= _MAX_FACTOR_ENTRIES
    return _build_tall_kernel if affordable else _build_deflated_kernel


def _choose_ridge(design: Design) -> float:
    """λ, from a twentieth of the mean eigenvalue up to all of it.

    Few rows detect only signals far above the noise, for which a small ridge is best. With many
    rows the signals at the limit of detection are faint, and lie along the larger eigenvalues.
    """
    n, p = design.n_samples, design.n_features
    return min(max((n / _FULL_RIDGE_ROWS) ** 2, 0.05), 1.0) * p / min(n, p)


def _compute_inverse_root(gram: Floats, ridge: float) -> Floats:
    """The triangular L with LᵀL = (gram + ridge·I)⁻¹, in single precision.

    It is built from NumPy's products by halves. SciPy's LAPACK has a thread pool of its own, and
    the two pools slow each other down.
    """
    size, half = len(gram), len(gram) // 2
    if size <= 64:
        return np.linalg.inv(np.linalg.cholesky(gram + ridge * np.eye(size))).astype(np.float32)
    send_heartbeat()
    root = np.zeros((size, size), np.float32)
    first = root[:half, :half] = _compute_inverse_root(gram[:half, :half], ridge)
    link = gram[half:, :half] @ first.T
    second = root[half:, half:] = _compute_inverse_root(gram[half:, half:] - link @ link.T, ridge)
    root[half:, :half] = -second @ (link @ first)
    return root
