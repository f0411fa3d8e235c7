"""Evidence that the features were selected by their correlation with y."""

import numpy as np

from howsparse._types import Floats
from howsparse.data import Problem

_EDGE_QUANTILES = (0.04, 0.3)  # The first tolerates a few features that were kept in any case.
_MIN_EDGE_Z = 1.3  # Screening that keeps more than a fifth of the null features is not detected.
# Resampling a table of real effects widens the gap between the quantiles by √2 at most.
_MAX_GAP_RATIO = 0.4
_RESAMPLE_COUNT = 16
_MAX_COLUMN_COUNT = 256  # Enough for both quantiles.


def is_screened(problem: Problem) -> bool:
    """Whether the absolute marginal scores have a sharp lower edge, far from zero.

    Selection truncates the scores of the observed sample, but not those of a bootstrap resample.
    """
    design, y = problem.design, problem.y / np.linalg.norm(problem.y)
    correlations = np.abs(design.correlate(y))
    if np.quantile(correlations, _EDGE_QUANTILES[0]) * np.sqrt(problem.df) < _MIN_EDGE_Z:
        return False
    ranks = np.linspace(0, len(correlations) - 1, min(len(correlations), _MAX_COLUMN_COUNT))
    columns = design.read_columns(np.argsort(correlations)[ranks.astype(int)])
    weights = np.random.default_rng(0).poisson(size=(_RESAMPLE_COUNT, len(y)))
    squares = (weights @ columns**2) * (weights @ y**2)[:, None]
    resampled = np.abs((weights * y) @ columns) / np.sqrt(squares + 1e-300)
    return bool(_compute_gap(correlations) < _MAX_GAP_RATIO * _compute_gap(resampled).mean())


def _compute_gap(correlations: Floats) -> Floats:
    low, high = np.quantile(correlations, _EDGE_QUANTILES, axis=-1)
    return high - low
