"""The polygenic variance where X is too large to decompose: by moments, in a few passes.

The statistic is ‖Xᵀr‖² without the products of a row with itself, as in Haseman–Elston regression.
Its mean and standard deviation at each proportion come from replicates of noise and of effects.
"""

from functools import partial

import numpy as np

from howsparse._types import Floats
from howsparse.analyses.curve._polygenic import (
    MIN_ONE_MINUS_LEVERAGE,
    PROPORTION_GRID,
    Tails,
    find_crossing,
)
from howsparse.analyses.curve._spectrum import sum_row_squares
from howsparse.design import Block, Design, remove_projection

_LEADING = 48
"""These many directions are fitted freely, so that none dominates the statistic."""
_REPLICATE_COUNT = 48
"""They give the statistic's spread to a tenth, and Student's quantile allows for that."""


def append_leading_directions(design: Design, basis: Floats, rng: np.random.Generator) -> Floats:
    """Add nearly the largest directions of X, by two steps of the power method."""
    leading: Floats = rng.standard_normal((design.n_samples, _LEADING))
    for _ in range(2):
        leading = remove_projection(
            basis, design.multiply_row_gram(remove_projection(basis, leading))
        )
        leading = np.linalg.qr(leading)[0]
    return np.linalg.qr(np.hstack([basis, leading]))[0]


def estimate_signal_proportions(
    design: Design, basis: Floats, residual: Floats, tails: Tails, rng: np.random.Generator
) -> Floats:
    """The part of the residual that is signal: the lower end, the estimate and the upper end."""
    from scipy.special import stdtrit

    noise = residual[:, None] * rng.choice([-1.0, 1.0], (len(residual), _REPLICATE_COUNT))
    effects = sum(design.map_blocks(partial(_sample_dense_means, int(rng.integers(2**32)))))
    vectors = remove_projection(basis, np.column_stack([residual, noise, effects]))
    vectors /= np.linalg.norm(vectors, axis=0)
    spread = design.multiply_row_gram(basis)
    own = design.sum_row_squares() - np.sum(
        basis * (2 * spread - basis @ (basis.T @ spread)), axis=1
    )
    own /= np.maximum(1 - sum_row_squares(basis), MIN_ONE_MINUS_LEVERAGE)
    forms = vectors.T @ (design.multiply_row_gram(vectors) - own[:, None] * vectors)
    of_noise, of_effects = np.split(np.diag(forms)[1:], 2)
    of_both, proportions = np.diag(forms, _REPLICATE_COUNT)[1:], PROPORTION_GRID[:, None]
    replicates = (1 - proportions) * of_noise + proportions * of_effects
    replicates += 2 * np.sqrt(proportions * (1 - proportions)) * of_both
    # Noise alone has the mean 0, which is known better than the replicates know it.
    z = (forms[0, 0] - PROPORTION_GRID * of_effects.mean()) / replicates.std(axis=1, ddof=1)
    above, below = -stdtrit(_REPLICATE_COUNT - 1, tails)
    # A statistic that points out of the range would leave too short an interval, or none.
    indices = [
        find_crossing(np.hypot(above, max(z[-1], 0)) - z),
        find_crossing(np.r_[-z[:-1], max(-z[-1], 0)]),
        len(z) - 1 - find_crossing(z[::-1] + np.hypot(below, min(z[0], 0))),
    ]
    return np.interp(np.sort(indices), np.arange(len(z)), PROPORTION_GRID)


def _sample_dense_means(seed: int, block: Block, part: slice) -> Floats:
    rng = np.random.default_rng([seed, part.start])
    return block.combine(
        rng.standard_normal((part.stop - part.start, _REPLICATE_COUNT), np.float32)
    )
