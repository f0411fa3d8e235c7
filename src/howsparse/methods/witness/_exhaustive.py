"""Every support of a small problem, screened at once by the bounds that need no replicates."""

import math
from itertools import combinations

import numpy as np

from howsparse._types import Indices
from howsparse.covariance.bootstrap import ErrorDistribution, compute_huber_residuals
from howsparse.data import Problem
from howsparse.methods.witness._bounds import LookAhead, bound_combined_pvalue, bound_score_pvalue
from howsparse.methods.witness._null_model import NullModelTest
from howsparse.methods.witness._statistics import compute_max_z2
from howsparse.search import COLLINEAR, MIN_SCORED_NORM

CERTIFIED_LEVEL = 1e-3
"""A certified decision holds at this level and above, which covers the usual ones."""
# Within these the screen takes under a second: two features among 49, or any among 12.
_MAX_FEATURES, _MAX_SUPPORTS, _MAX_ENTRIES = 64, 1200, 3_000_000


def is_enumerable(problem: Problem, distribution: ErrorDistribution, k: int) -> bool:
    """Whether every support of size k can be tried."""
    design = problem.design
    is_plain = design.n_variables == design.n_features and design.fixed_effects is None
    if not (is_plain and distribution.has_look_ahead) or design.n_features > _MAX_FEATURES:
        return False
    count = math.comb(design.n_features, k)
    cells = count * design.n_samples * (k + design.basis.shape[1])
    return count <= _MAX_SUPPORTS and cells <= _MAX_ENTRIES


def screen_supports(like: NullModelTest, look_ahead: LookAhead, level: float) -> Indices:
    """The supports as large as that of a test, best first, whose p-value may exceed ``level``."""
    design, y = like.fit.regression.design, like.fit.regression.y
    distribution, df, p = like.null_model.distribution, like.null_model.df, design.n_features
    X = design.read_columns(np.arange(p))
    supports = np.array(list(combinations(range(p), len(like.fit.support))))
    directions, triangles = np.linalg.qr(X.T[supports].mT)
    # A support with a redundant column fits nothing that a smaller one does not.
    full = np.square(np.diagonal(triangles, axis1=1, axis2=2)).min(axis=1) > COLLINEAR
    supports, directions = supports[full], directions[full]
    residuals = y - (directions @ (y @ directions)[..., None])[..., 0]
    rss = np.maximum(np.square(residuals).sum(axis=1), 1e-300)

    loadings = directions.mT @ X
    norms = 1 - np.square(loadings).sum(axis=1)
    gains = np.where(norms > MIN_SCORED_NORM, residuals @ X, 0) ** 2 / np.maximum(
        norms, MIN_SCORED_NORM
    )
    top = np.argmax(gains, axis=1)
    top_columns = X.T[top, :, None] - directions @ loadings[np.arange(len(top)), :, top, None]
    lengths, guesses, errors = np.sqrt(rss)[:, None], None, residuals
    if distribution.clusters is not None:
        fixed = np.broadcast_to(design.basis, (len(supports), *design.basis.shape))
        bases = np.concatenate([fixed, directions], axis=2)
        guesses = compute_huber_residuals(bases, residuals)
        errors = distribution.clusters.inflate_residuals(
            bases, np.square(bases).sum(axis=2), guesses
        )
    own = distribution.compute_score_variances(errors / lengths, top_columns)
    few = bound_score_pvalue(
        compute_max_z2(residuals / lengths, top_columns, own, df), p, df, distribution
    )
    bounds = bound_combined_pvalue(few, look_ahead(supports, rss, df, guesses)[1], len(like.names))
    order = np.argsort(rss)
    return supports[order[bounds[order] > level]]
