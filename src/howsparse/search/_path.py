"""Fits on large supports that follow one another, each built on the directions of the last."""

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.search._fit import Regression, SupportFit

# A projection that leaves less of a squared norm than this has lost digits, and is repeated.
_REORTHOGONALISE_BELOW = 1e-2


class IncrementalFit(SupportFit):
    """The fit on the first ``kept`` members of an earlier one, and on some further ``columns``.

    It costs n·k for each further column, where a fit from scratch costs n·k².
    """

    def __init__(
        self,
        regression: Regression,
        earlier: IncrementalFit | None,
        kept: int,
        index: Indices,
        columns: Floats,
    ) -> None:
        self.regression, n_fixed = regression, regression.fixed.shape[1]
        first, last = n_fixed + kept, n_fixed + kept + len(index)
        base = earlier or SupportFit(regression, index[:0], columns[:, :0])
        appends = earlier is not None and kept == len(earlier.support)
        if earlier is not None and appends and last <= len(earlier._rows):
            self._rows: Floats = earlier._rows
        else:
            # Earlier fits hold views of their rows, so those are never overwritten.
            self._rows = np.empty((last + last // 2, len(columns)))
            self._rows[:first] = base.basis.T[:first]
        columns, overlaps = _remove_projection(self._rows[:first], columns)
        added = SupportFit(regression, index, columns)
        self._rows[first:last] = added.directions.T

        self.support = np.concatenate([base.support[:kept], index])
        self.basis, self.directions = self._rows[:last].T, self._rows[n_fixed:last].T
        self.triangle = np.zeros((len(self.support), len(self.support)))
        self.triangle[:kept, :kept] = base.triangle[:kept, :kept]
        self.triangle[:, kept:] = np.vstack([overlaps[n_fixed:], added.triangle])
        self.coordinates = np.concatenate([base.coordinates[:kept], added.coordinates])
        before = base.residual + base.directions[:, kept:] @ base.coordinates[kept:]
        self.residual = _remove_projection(self._rows[:last], before)[0]
        self.rss = float(self.residual @ self.residual)
        dropped = np.square(base.directions[:, kept:]).sum(axis=1)
        self.leverage = base.leverage - dropped + np.square(added.directions).sum(axis=1)


def _remove_projection(rows: Floats, values: Floats) -> tuple[Floats, Floats]:
    """Project orthonormal ``rows`` out of ``values``; return the residuals and coefficients."""
    overlaps = rows @ values
    left = values - rows.T @ overlaps
    if np.any(np.square(left).sum(axis=0) < _REORTHOGONALISE_BELOW * np.square(values).sum(axis=0)):
        left -= rows.T @ (rows @ left)
    return left, overlaps
