"""Swaps that lower the statistics, and not only the RSS.

The support of least RSS can select a noise column in place of a weak true effect. Where that effect
has many correlated proxies, they all have large scores and the sums over columns become extreme,
although the true support would be accepted. The scenario "a weak effect in a tight cluster" of
benchmarks/level.py needs these swaps.
"""

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.methods.witness._null_model import NullModelTest
from howsparse.methods.witness._scoring import summarise_scores
from howsparse.methods.witness._statistics import Summary
from howsparse.search import find_largest

_CANDIDATE_COUNT = 48  # Predicting their statistics costs a fifth of one batch of replicates.
# A swap must be predicted to raise the p-value by more than its Monte Carlo error.
_MIN_GAIN = 0.15


def find_best_swap(test: NullModelTest, cap: float) -> Indices | None:
    """The support one swap away, with an RSS under ``cap``, of largest predicted p-value."""
    fit = test.fit
    partials = fit.partials
    # Features of several columns stay as the search has them.
    variables = fit.regression.design.variables
    is_single = np.bincount(variables)[variables] == 1
    swap_costs = np.where(is_single[fit.support], partials.swap_costs, np.inf)
    costs = np.where(is_single, swap_costs.min(axis=1), np.inf)
    allowed = np.flatnonzero(fit.rss + costs <= cap)
    if not len(allowed):
        return None
    # Close neighbours of the members fit best, but columns with high scores change most.
    by_fit = find_largest(-costs[allowed], _CANDIDATE_COUNT // 2)
    by_score = find_largest(partials.gains[allowed], _CANDIDATE_COUNT // 2)
    entering = allowed[np.union1d(by_fit, by_score)]
    leaving = swap_costs[entering].argmin(axis=1)
    scores = test.calibration.rescale_statistics(_predict_statistics(test, entering, leaving)).max(
        axis=0
    )
    best = np.argmin(scores)
    if scores[best] > test.calibration.rescale_statistics(test.observed[:, None]).max() - _MIN_GAIN:
        return None
    support = fit.support.copy()
    support[leaving[best]] = entering[best]
    return support


def _predict_statistics(test: NullModelTest, entering: Indices, leaving: Indices) -> Floats:
    """The statistics after each swap, with the robust corrections held as they are now."""
    fit, statistics, df, count = test.fit, test.statistics, test.null_model.df, len(entering)
    regression, partials = fit.regression, fit.partials
    freed = (fit.directions @ partials.unique_parts)[:, leaving]
    taken = fit.residualise_columns(entering) + freed * partials.shared[entering, leaving]
    taken /= np.linalg.norm(taken, axis=0)
    residuals = fit.residual[:, None] + freed * (fit.coordinates @ partials.unique_parts)[leaving]
    residuals -= taken * np.einsum("ij,ij->j", taken, residuals)
    rss = np.einsum("ij,ij->j", residuals, residuals)
    residuals /= np.sqrt(rss)

    products = regression.design.correlate(regression.apply_scale(np.hstack([residuals, taken])))
    norms = partials.norms.astype(np.float32)[:, None] + partials.shared[:, leaving] ** 2
    norms -= products[:, count:] ** 2
    scores = products[:, :count] / np.sqrt(np.maximum(norms, np.float32(1e-5)))
    precisions = np.where(partials.scored, statistics.precisions * partials.norms, df)
    peak, mixture, _ = summarise_scores(scores, precisions.astype(np.float32), statistics.odds)
    dense = rss
    if statistics.dense is not None:
        now = test.null_model.fitted_errors.residual[:, None]
        vectors = regression.apply_scale(np.hstack([residuals, taken, freed, now]))
        known = np.hstack(
            [products, partials.shared[:, leaving], partials.scores[:, None] / fit.rss**0.5]
        )
        forms = statistics.dense.kernel.compute_quadratic_form(
            vectors, np.einsum("ij,ij->j", known, known)
        )
        after, fixed_effects, released = forms[:-1].reshape(3, count)
        dense = test.observed[test.names.index("many")] - forms[-1] + after
        dense += (fixed_effects - released) / df
    variance = (test.null_model.distribution.sigma or 1) ** 2
    return statistics.evaluate_summary(Summary(peak, mixture, dense, rss / variance))
