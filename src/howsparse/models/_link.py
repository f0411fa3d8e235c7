"""A single-index model: y ≈ g(index), for a quadratic spline g and a linear index of some terms."""

import numpy as np

from howsparse._splines import compute_truncated_powers
from howsparse._types import Floats
from howsparse.models._base import residualise_terms, solve_least_squares
from howsparse.search import Regression

_ROWS_PER_KNOT, _MAX_KNOTS = 40, 7  # Few knots suffice, since noise smooths the link.
_GAUSS_NEWTON_STEPS = 3  # The final fit includes the derivatives, and so adds one more step.


def fit_link(regression: Regression, terms: Floats, index: Floats) -> tuple[Floats, Floats]:
    """Alternate between fitting g and the index, starting from ``index``.

    Returns a basis of g at each row's index, with the index first, and the derivative of g there.
    ``terms`` and the basis hold one vector in each row.
    """
    target = regression.residualise_vectors(regression.y)
    knot_count = min(len(index) // _ROWS_PER_KNOT, _MAX_KNOTS)
    # Chebyshev spacing is denser in the tails, where a link has most curvature.
    quantiles = (1 - np.cos(np.pi * np.arange(1, knot_count + 1) / (knot_count + 1))) / 2
    for step in range(_GAUSS_NEWTON_STEPS + 1):
        index = (index - index.mean()) / (index.std() + 1e-300)
        hinges = compute_truncated_powers(index, np.quantile(index, quantiles)[:, None], 1)
        spline = np.vstack([index, index**2, hinges**2])
        residualised = residualise_terms(regression, spline.T)
        coef = solve_least_squares(residualised, target)
        slope = coef[0] + 2 * (coef[1] * index + coef[2:] @ hinges)
        if step < _GAUSS_NEWTON_STEPS:
            jacobian = np.hstack([residualise_terms(regression, (terms * slope).T), residualised])
            update = solve_least_squares(jacobian, target)[: len(terms)] @ terms
            # The scale of the index is not identified, so the update is made orthogonal to it.
            update -= index * (update @ index) / len(index)
            index = index + update / max(float(update.std()), 1)
    return spline, slope
