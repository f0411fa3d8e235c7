"""A few large batches, which span the leading principal components of the rows.

The neighbour test cannot see them, since their effects are nearly linear in X. But whitened scores
z of r components take only r + 1 values exactly if |z|² is linear in z: the case of equality in
Pearson's inequality between kurtosis and skewness. For normal scores, |z|² has a residual variance
of 2r.
"""

import numpy as np

from howsparse._types import Floats
from howsparse.covariance._random_effects import RandomEffect, build_spectral_effect
from howsparse.covariance._sketch import compute_row_sketch
from howsparse.covariance._terms import EffectSource, RandomEffectTerm
from howsparse.design import Design, Eigenpairs, decompose_psd

_MAX_RANK = 24  # The neighbour test finds more batches than that.
_OVERSAMPLING = 8
_MIN_ROWS_PER_BATCH = 8  # In a small sample, |z|² is nearly linear in z by overfitting.
# Of the normal value. A uniform score gives 0.4, and noise of 10% in each score gives 0.2.
_MAX_RESIDUAL_VARIANCE = 0.3
# Components that stand out from the spectrum are no mixture of many bounded features.
_MAX_VARIANCE_AT_GAP, _MIN_SPECTRAL_GAP = 0.5, 1.3
_MAX_FEATURE_CORRELATION = 0.9


def find_batch_effect(design: Design) -> RandomEffect | None:
    """Find the random intercept of discrete clusters of rows, unless features of X encode them."""
    values, vectors = _compute_principal_components(design)
    scores = vectors * np.sqrt(len(vectors))
    squared_norms = np.cumsum(scores**2, axis=1)
    # Entry (a, r) is the coefficient of score a in the regression of |z|² on r + 1 scores.
    slopes = np.triu(scores.T @ (squared_norms - squared_norms.mean(axis=0))) / len(scores)
    ranks = np.arange(1, scores.shape[1] + 1)
    variances = (squared_norms.var(axis=0) - np.square(slopes).sum(axis=0)) / (2 * ranks)
    has_gap = values[:-1] > _MIN_SPECTRAL_GAP * values[1:]
    limits = np.where(has_gap, _MAX_VARIANCE_AT_GAP, _MAX_RESIDUAL_VARIANCE)
    # One or two smooth components are often nearly bimodal, so a low rank has a lower limit.
    is_discrete = variances[:-1] < limits * ranks[:-1] / ranks[1:]
    if not is_discrete.any():
        return None
    rank = int(ranks[:-1][is_discrete][-1])
    if _has_indicator(design, vectors[:, :rank]):
        return None
    term = RandomEffectTerm(EffectSource.BATCHES)
    return build_spectral_effect(term, Eigenpairs(np.ones(rank), vectors[:, :rank]))


def _has_indicator(design: Design, vectors: Floats) -> bool:
    """Whether a discrete feature lies in the span of ``vectors``, so that its effect is real."""
    correlations = np.linalg.norm(design.correlate(vectors), axis=1)
    closest = np.argmax(correlations, keepdims=True)
    is_discrete = len(np.unique(design.read_raw_columns(closest))) <= vectors.shape[1] + 2
    return is_discrete and bool(correlations.max() > _MAX_FEATURE_CORRELATION)


def _compute_principal_components(design: Design) -> tuple[Floats, Floats]:
    """Leading eigenpairs of the row sketch in descending order, by subspace iteration."""
    sketch = compute_row_sketch(design)
    rank = min(_MAX_RANK, sketch.shape[1] // 2, design.n_samples // _MIN_ROWS_PER_BATCH)
    rows = np.linspace(0, len(sketch) - 1, min(rank + _OVERSAMPLING, len(sketch))).astype(int)
    gram = (sketch.T @ sketch).astype(float)
    # A start from rows of X does not depend on the order of its columns.
    basis = sketch[rows].T.astype(float)
    for _ in range(2):
        basis = np.linalg.qr(gram @ (gram @ basis))[0]
    values, rotation = decompose_psd(basis.T @ gram @ basis)
    loadings = (basis @ (rotation / np.sqrt(values)))[:, ::-1][:, :rank]
    return values[::-1][:rank], (sketch @ loadings.astype(np.float32)).astype(float)
