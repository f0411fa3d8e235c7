"""The selection bias of the fit of the best k features."""

import numpy as np

from howsparse._types import Floats

_MIN_NORM = 1e-7
"""A unit column with less than this outside the chosen ones has only rounding error left."""
_TIE_FACTOR = np.sqrt(2)
"""Noise has already pulled equal effects apart, so a bootstrap finds 1/√2 of their optimism."""


def estimate_optimism(gram: Floats, scores: Floats, noise_scores: Floats, size: int) -> Floats:
    """For 0 to ``size`` columns, the bootstrap estimate of the selection bias of the fit.

    Each column of ``noise_scores`` is added to the scores and subtracted from them, so that the two
    results cancel wherever the selection is unchanged. Forward selection replaces the search.
    """
    noise = np.vstack([noise_scores.T, -noise_scores.T])
    added = np.vstack([noise, np.zeros_like(scores)])
    runs = np.arange(len(added))
    signal, norms = np.tile(scores, (len(added), 1)), np.tile(np.diag(gram), (len(added), 1))
    loadings = np.empty((len(added), size, len(gram)))
    gains = np.zeros(size + 1)
    for step in range(size):
        usable = np.where(norms > _MIN_NORM, norms, np.inf)
        best = np.argmax((signal + added) ** 2 / usable, axis=1)
        length = np.sqrt(usable[runs, best])
        earlier = loadings[runs, :step, best][:, None] @ loadings[:, :step]
        loadings[:, step] = new = (gram[best] - earlier[:, 0]) / length[:, None]
        own, noise_score = signal[runs, best] / length, added[runs, best] / length
        unchosen = noise[:, best[-1]] / length[-1]
        gains[step + 1] = np.mean((noise_score * (2 * own + noise_score))[:-1] - unchosen**2)
        signal -= own[:, None] * new
        added -= noise_score[:, None] * new
        noise -= unchosen[:, None] * new[-1]
        norms -= new**2
    return _TIE_FACTOR * np.maximum(np.cumsum(gains), 0)
