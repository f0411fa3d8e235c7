"""Ranking, forward selection and selection of the model size."""

import math

import numpy as np

from howsparse._types import Floats, Indices

_MIN_RESIDUAL_FRACTION = (
    1e-8  # A term with less of its squared norm outside the fit is rounding error.
)


def find_largest(values: Floats, count: int) -> Indices:
    """Find the indices of the ``count`` largest values, in descending order."""
    top = np.argpartition(-values, count)[:count] if count < len(values) else np.arange(len(values))
    return top[np.argsort(-values[top], kind="stable")]


def run_forward_selection(gram: Floats, df: int, min_z2: Floats | float, max_steps: int) -> Indices:
    """Select terms by forward steps, from the Gram matrix of the terms and, last, the target.

    ``min_z2`` is the gain that a term needs, in error variances: a scalar, or one for each step.
    """
    thresholds = np.broadcast_to(min_z2, max_steps)
    norms, scores, rss = gram.diagonal()[:-1].copy(), gram[-1, :-1].copy(), gram[-1, -1]
    floors, factor, chosen = (
        _MIN_RESIDUAL_FRACTION * norms + 1e-300,
        np.zeros((max_steps, len(norms))),
        [],
    )
    for step in range(min(max_steps, len(norms))):
        gains = np.where(norms > floors, scores**2 / np.maximum(norms, floors), 0)
        best = int(gains.argmax())
        if gains[best] * (df - step) <= thresholds[step] * max(
            rss - gains[best], _MIN_RESIDUAL_FRACTION**2 * gram[-1, -1]
        ):
            break
        chosen.append(best)
        row = factor[step] = (gram[best, :-1] - factor[:step, best] @ factor[:step]) / norms[
            best
        ] ** 0.5
        scores -= row * (scores[best] / norms[best] ** 0.5)
        norms -= row**2
        rss -= gains[best]
    return np.array(chosen, np.intp)


def compute_rss_path(gram: Floats, order: Indices, ridge: float = 0.0) -> Floats:
    """Compute the relative RSS before the first term of ``order`` and after each."""
    root = np.linalg.cholesky(gram[np.ix_(order, order)] + ridge * np.eye(len(order)))
    gains = np.linalg.solve(root, gram[order, -1]) ** 2
    return 1 - np.cumsum(np.r_[0, gains]) / gram[-1, -1]


def compute_ric_penalty(feature_count: int) -> float:
    """Compute 2·log(p + 1), about the largest χ² among p noise features."""
    return 2 * math.log(feature_count + 1)


def select_by_ric(rss: Floats, df: Floats | Indices | float, penalty: Floats | float) -> int:
    """Select the model size that minimises the risk inflation criterion (RIC).

    ``rss`` has one entry for each size from 0. The step to size k gains df·log(rss[k−1]/rss[k])
    and costs ``penalty``. ``df`` and ``penalty`` are scalars, or have one entry for each step.

    Examples
    --------
    >>> select_by_ric(np.array([1.0, 0.5, 0.49]), 100, compute_ric_penalty(20))
    1
    """
    net_gains = -np.diff(np.log(rss)) * df - penalty
    return int(np.argmax(np.concatenate([[0], np.cumsum(net_gains)])))
