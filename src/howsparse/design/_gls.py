"""Linear transforms of the rows, applied to blocks of standardised columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from howsparse._types import Floats
from howsparse.design._adjustment import subtract_product
from howsparse.design._blocks import Block, DenseBlock
from howsparse.design._fixed_effects import FixedEffects
from howsparse.design._scaling import compute_reciprocal
from howsparse.storage import split_dense_columns, split_range

_SUMMED_ROWS = 512
"""Sums of this many squares keep six digits in single precision."""


class RowTransform(Protocol):
    """An invertible linear map of the n rows. It must pickle, since passes may run on workers."""

    def __call__(self, values: Floats, /) -> Floats:
        """Map values of shape (n,) or (n, b), keeping their dtype and leaving them unchanged."""


@dataclass(frozen=True, eq=False)
class BlockTransform:
    """Maps blocks in single precision, in this process or on a worker."""

    row_map: RowTransform
    basis: Floats
    """Orthonormal float32 columns that span the mapped covariates."""
    absorbed: FixedEffects | None

    def apply_to_block[T](
        self, function: Callable[[Block, slice], T], block: Block, part: slice
    ) -> list[tuple[T, slice, Floats]]:
        """For each range of transformed columns, return the result, the range and the norms."""
        results = []
        for run in split_dense_columns(len(self.basis), part.stop - part.start):
            values, sizes = self._standardise_columns(block.to_dense(run))
            own = slice(part.start + run.start, part.start + run.stop)
            results.append((function(DenseBlock(values), own), own, sizes))
        return results

    def _standardise_columns(self, columns: Floats) -> tuple[Floats, Floats]:
        values = self.row_map(columns)
        if self.absorbed is not None:
            values = self.absorbed.project(values)
        elif np.may_share_memory(values, columns):
            values = values.copy(order="K")
        subtract_product(values, self.basis, self.basis.T @ values)
        bands = (values[rows] for rows in split_range(0, len(values), _SUMMED_ROWS))
        sizes = np.sqrt(sum(np.einsum("ij,ij->j", b, b).astype(np.float64) for b in bands))
        values *= compute_reciprocal(sizes).astype(np.float32)
        return values, sizes
