"""The parameters that standardise each column."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np

from howsparse._types import Floats, Indices


@dataclass(frozen=True, eq=False)
class Scaling:
    """The standardisation parameters of each column. The last axis indexes the columns."""

    fills: Floats
    """The imputed value of the column, or NaN if it is complete."""
    offsets: Floats
    loadings: Floats
    norms: Floats

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Concatenate the scalings of adjacent blocks."""
        return cls(
            *(np.concatenate([getattr(part, f.name) for part in parts], -1) for f in fields(cls))
        )

    def select(self, index: slice | Indices) -> Self:
        """Select the scaling of some columns."""
        return type(self)(
            self.fills[index], self.offsets[index], self.loadings[:, index], self.norms[index]
        )


def compute_reciprocal(norms: Floats) -> Floats:
    """1 / norm, and 0 for a constant column."""
    return np.divide(1, norms, out=np.zeros_like(norms), where=norms > 0)
