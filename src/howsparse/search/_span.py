"""Least squares on variables of several columns each, from the working set's Gram matrix."""

import math
from collections.abc import Collection

import numpy as np

from howsparse._compile import compiled_in_place
from howsparse._types import Floats, Indices
from howsparse.search._kernels import COLLINEAR, ROUNDING

# Conjugate gradients are exact up to this width, and the indicators of any factor need fewer.
_MAX_STEPS = 24
_CONVERGED = 1e-9  # Relative tolerance on a variable's squared scores.


class Span:
    """An orthonormal basis of some variables, as products with the working set and with y.

    ``codes`` gives the variable of each column, or −1 where the variable is only partly loaded.
    `set_members` reuses the longest possible prefix of the basis.
    """

    def __init__(self, gram: Floats, scores: Floats, codes: Indices, max_rank: int) -> None:
        self._gram, self._scores = gram, scores
        self._order = np.argsort(codes, kind="stable")[np.count_nonzero(codes < 0) :]
        self.variables, starts = np.unique(codes[self._order], return_index=True)
        self._starts = np.append(starts, len(self._order))
        self.widths = np.diff(self._starts)
        self._columns = dict(
            zip(self.variables.tolist(), np.split(self._order, starts[1:]), strict=False)
        )
        capacity = min(len(scores), max_rank)
        self._loadings, self._effects = np.empty((capacity, len(scores))), np.empty(capacity)
        self._taken = np.empty(capacity, np.int64)
        self.members: list[int] = []
        self._ends = [0]

    def set_members(self, members: Collection[int]) -> None:
        """Span these variables. Wide ones go first, where they are seldom computed again."""
        kept = 0
        while kept < len(self.members) and self.members[kept] in members:
            kept += 1
        del self.members[kept:], self._ends[kept + 1 :]
        entering = set(members).difference(self.members)
        state = self._gram, self._scores, self._loadings, self._effects, self._taken
        for member in sorted(entering, key=lambda v: (-len(self._columns[v]), self._columns[v][0])):
            self._ends.append(_extend_cholesky(*state, self._ends[-1], self._columns[member]))
            self.members.append(member)

    @property
    def support(self) -> Indices:
        """Linearly independent positions in the working set that span the members."""
        return self._taken[: self._ends[-1]].copy()

    @property
    def ranks(self) -> Indices:
        """The directions that each member adds to those before it."""
        return np.diff(self._ends)

    @property
    def rss(self) -> float:
        """The RSS as a fraction of the total."""
        effects = self._effects[: self._ends[-1]]
        return max(1 - float(effects @ effects), ROUNDING)

    def compute_gains(self) -> Floats:
        """Compute the reduction in RSS from adding each of `variables`."""
        size = self._ends[-1]
        loadings = self._loadings[:size]
        scores = self._scores - self._effects[:size] @ loadings
        gains, workspace = np.zeros(len(self.variables)), np.empty((4, len(scores)))
        _compute_gains(
            self._gram, scores, loadings.T.copy(), self._order, self._starts, workspace, gains
        )
        return gains

    def compute_losses(self) -> Floats:
        """Compute the increase in RSS from dropping the directions of each member."""
        from scipy.linalg.lapack import dtrtri

        size, ranks = self._ends[-1], self.ranks
        inverse = dtrtri(np.triu(self._loadings[:size, self._taken[:size]]))[0]
        coef, losses = inverse @ self._effects[:size], np.zeros(len(ranks))
        for rank in set(ranks.tolist()) - {0}:
            alike = np.flatnonzero(ranks == rank)
            rows = np.array(self._ends)[alike, None] + np.arange(rank)
            parts, own = inverse[rows], coef[rows, None]
            losses[alike] = (own.mT @ np.linalg.solve(parts @ parts.mT, own)).ravel()
        return losses


@compiled_in_place
def _extend_cholesky(
    gram: Floats,
    scores: Floats,
    loadings: Floats,
    effects: Floats,
    taken: Indices,
    size: int,
    columns: Indices,
) -> int:
    """Cholesky steps for the columns that add a direction. Returns the new rank."""
    for j in columns:
        norm, score = gram[j, j], scores[j]
        for a in range(size):
            norm -= loadings[a, j] * loadings[a, j]
            score -= loadings[a, j] * effects[a]
        if norm <= COLLINEAR or size == len(taken):
            continue
        row, scale = loadings[size], 1 / math.sqrt(norm)
        for t in range(len(row)):
            row[t] = gram[j, t] * scale
        for a in range(size):
            factor, other = loadings[a, j] * scale, loadings[a]
            for t in range(len(row)):
                row[t] -= factor * other[t]
        effects[size], taken[size] = score * scale, j
        size += 1
    return size


@compiled_in_place
def _compute_gains(
    gram: Floats,
    scores: Floats,
    loadings: Floats,
    order: Indices,
    starts: Indices,
    workspace: Floats,
    gains: Floats,
) -> None:
    """Add sᵀM⁺s to each variable's gain, for its partial scores s and partial Gram matrix M."""
    residual, step, image, along = workspace[0], workspace[1], workspace[2], workspace[3]
    size = loadings.shape[1]
    for v in range(len(gains)):
        first, last, left = starts[v], starts[v + 1], 0.0
        for i in range(first, last):
            residual[i] = step[i] = scores[order[i]]
            left += residual[i] * residual[i]
        tolerance = _CONVERGED * left
        for _ in range(min(last - first, _MAX_STEPS)):
            for a in range(size):
                along[a] = 0
            for i in range(first, last):
                weight, row = step[i], loadings[order[i]]
                for a in range(size):
                    along[a] += weight * row[a]
            curvature = length = 0.0
            for i in range(first, last):
                total, row = 0.0, loadings[order[i]]
                for other in range(first, last):
                    total += gram[order[i], order[other]] * step[other]
                for a in range(size):
                    total -= row[a] * along[a]
                image[i] = total
                curvature += total * step[i]
                length += step[i] * step[i]
            if left <= tolerance or curvature <= COLLINEAR * length:
                break
            step_size, before, left = left / curvature, left, 0.0
            gains[v] += step_size * before
            for i in range(first, last):
                residual[i] -= step_size * image[i]
                left += residual[i] * residual[i]
            for i in range(first, last):
                step[i] = residual[i] + left / before * step[i]
