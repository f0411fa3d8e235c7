"""The columns on which a solver works, and bounds on the scores of all others."""

import math

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.search import find_largest
from howsparse.solvers._columns import Columns, Standardised

# Gathering one column costs about as much as reading this many in a pass over X.
_GATHER_COST = 12


class ActiveColumns:
    """Columns gathered from X with their Gram matrix, and the residual of a fit on them.

    The score of a column is its product with that residual.
    """

    def __init__(self, regression: Standardised) -> None:
        self._regression = regression
        self._blocks: list[tuple[Columns, slice]] = []
        self.members: Indices = np.empty(0, dtype=np.intp)
        self.gram: Floats = np.empty((0, 0))
        self.scores: Floats = np.empty(0)
        """The scores of the members."""
        self._residual = regression.y
        self.rss = float(regression.y @ regression.y)
        # For the other columns: the size of the last score computed, and how far the residual has
        # moved since. Their sum bounds the present score, as the columns have norm 1.
        self._outside = np.abs(regression.scores)
        self._drift = np.zeros(regression.n_features)

    def update_outside_scores(self, level: float) -> Floats:
        """Return absolute scores, updated where they may exceed ``level``; −∞ for members."""
        columns = self._regression.columns
        stale = ((self._outside + self._drift > level) & (self._drift > 0)).nonzero()[0]
        if len(stale) * _GATHER_COST > len(self._outside):
            self._outside = np.abs(columns.correlate(self._residual))
            self._outside[self.members] = -np.inf
            self._drift[:] = 0
        elif len(stale):
            self._outside[stale] = np.abs(columns.select_columns(stale).correlate(self._residual))
            self._drift[stale] = 0
        return self._outside

    def get_batch_size(self, n_nonzero: int) -> int:
        """Return the number of columns to add at once. The Gram matrix of √p costs about a pass."""
        return int(1.5 * max(20, math.sqrt(len(self._outside)), n_nonzero))

    def add_columns(self, count: int, above: float) -> int:
        """Add up to ``count`` top-scoring columns with scores over ``above``; return the number."""
        index = (self._outside > above).nonzero()[0]
        index = index[find_largest(self._outside[index], count)]

        old, size = len(self.members), len(self.members) + len(index)
        block = self._regression.columns.select_columns(index)
        self._blocks.append((block, slice(old, size)))
        gram = np.empty((size, size))
        gram[:old, :old] = self.gram
        for other, part in self._blocks:
            gram[old:, part] = products = block.compute_cross_products(other)
            gram[part, old:] = products.T
        self.gram = gram
        self.members = np.concatenate([self.members, index])
        self.scores = np.concatenate([self.scores, block.correlate(self._residual)])
        self._outside[index] = -np.inf
        return len(index)

    def retain_columns(self, kept: Mask) -> None:
        """Remove the members that are not ``kept``. Their coefficients must be zero."""
        leaving = self.members[~kept]
        self._outside[leaving], self._drift[leaving] = np.abs(self.scores[~kept]), 0
        self.members, self.scores = self.members[kept], self.scores[kept]
        self.gram = self.gram[kept].compress(kept, axis=1)
        self._blocks = [
            (self._regression.columns.select_columns(self.members), slice(0, len(self.members)))
        ]

    def set_coefficients(self, coef: Floats) -> None:
        """Compute the residual of the members' coefficients from X, so that no error builds up."""
        residual = self._regression.y.copy()
        for block, part in self._blocks:
            residual -= block.combine(coef[part])
        basis = self._regression.columns.basis
        if basis.size:
            residual -= basis @ (residual @ basis)
        change = residual - self._residual
        self._drift += math.sqrt(change @ change)
        self._residual, self.rss = residual, float(residual @ residual)
        self.scores = np.concatenate([block.correlate(residual) for block, _ in self._blocks])
