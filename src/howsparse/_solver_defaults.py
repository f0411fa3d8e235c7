"""Defaults that the solvers share with their estimators and with the paper's tests."""

import math

TOLERANCE = 1e-7
MAX_ITER = 200


def compute_log_features(n_features: int) -> float:
    """log p, kept above zero for a single feature."""
    return math.log(max(n_features, 2))
