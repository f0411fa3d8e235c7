"""The test th and the debiased Lasso, which count the features that have large t statistics."""

import math

import numpy as np

from howsparse._errors import InfeasibleError
from howsparse._types import Floats, Indices
from howsparse.methods.paper._analysis import Analysis, CountTest, Split
from howsparse.methods.paper._fitting import (
    compute_practical_penalty,
    find_nodewise_predictors,
    fit_sqrt_lasso,
    select_features,
)
from howsparse.methods.paper._spectrum import ALTERNATIVE_METHODS
from howsparse.methods.paper._subsample import Subsample, fit_least_squares
from howsparse.methods.sequence import CountResult
from howsparse.search import find_largest

# The unselected features that are debiased number as many as the selected, and at least this. More
# would only add power, at the cost of one nodewise regression each.
_MIN_EXTRA_FEATURES = 8
# A unit column with a smaller nodewise residual is collinear with its predictors.
_MIN_RESIDUAL_NORM = 1e-6


def build_refit_test(split: Split) -> CountTest:
    """Holm's procedure on the test half, for the features selected on the training half."""
    analysis, (train, test) = split.analysis, split.halves
    selected = select_features(train, analysis.selector, {})
    fit = fit_least_squares(test, selected)
    return _build_holm_test(analysis, test, selected, fit.tvalues, fit.df, len(selected))


def build_debiased_test(split: Split) -> CountTest:
    """Holm's procedure on the debiased Lasso, with all rows.

    Only the selected and the top-scoring unselected features are debiased. Treating the others as
    zero can only lower the count, and avoids p nodewise regressions.
    """
    analysis, rows = split.analysis, split.analysis.full_sample
    support = fit_sqrt_lasso(rows, compute_practical_penalty(rows)).support
    fit = fit_least_squares(rows, support)
    scores = np.abs(rows.correlate_columns(fit.residual))
    scores[support] = -1
    extra_count = min(max(_MIN_EXTRA_FEATURES, len(support)), len(scores) - len(support))
    features = np.append(support, find_largest(scores, extra_count))
    predictors = [find_nodewise_predictors(rows, feature) for feature in features]
    _check_sparse_inverse(rows, [len(subset) for subset in predictors])

    coef = np.append(fit.coef, np.zeros(extra_count))
    tvalues = np.zeros(len(features))
    for i, column in enumerate(rows.read_columns(features).T):
        # The nodewise residual is a row of Ω̂Xᵀ, up to scale.
        residual_column = fit_least_squares(rows, predictors[i], column).residual
        length = float(np.linalg.norm(residual_column))
        if length > _MIN_RESIDUAL_NORM:
            tvalues[i] = (residual_column @ fit.residual / length + coef[i] * length) / fit.sigma
    is_significant = compute_holm_pvalues(tvalues, fit.df, len(scores), 0) < 1
    return _build_holm_test(
        analysis, rows, features[is_significant], tvalues[is_significant], fit.df, len(scores)
    )


def compute_holm_pvalues(tvalues: Floats, df: int, n_tested: int, k: int) -> Floats:
    """Return two-sided p-values, multiplied by the number of true nulls given k effects."""
    from scipy.special import stdtr

    return np.minimum(2 * max(n_tested - k, 1) * stdtr(max(df, 1), -np.abs(tvalues)), 1.0)


def _build_holm_test(
    analysis: Analysis, rows: Subsample, features: Indices, tvalues: Floats, df: int, n_tested: int
) -> CountTest:
    """Reject k if k + 1 features are significant, and one remains so given the best subset.

    If the selector omitted a true feature, each of its proxies can be significant. Conditioning on
    the best subset of size k prevents that false rejection.
    """
    sizes = np.sort(np.abs(tvalues))[::-1]

    def test_count(k: int) -> CountResult:
        best = analysis.find_best_subset(k).support
        if k >= len(sizes):
            return CountResult(1.0, 0.0, best)
        further = np.setdiff1d(features, best)
        joint = fit_least_squares(rows, np.append(further, best))
        conditional_pvalue = compute_holm_pvalues(
            joint.tvalues[: len(further)], joint.df, n_tested, k
        ).min()
        pvalue = np.maximum(compute_holm_pvalues(sizes[k], df, n_tested, k), conditional_pvalue)
        return CountResult(float(pvalue), float(sizes[k]), best)

    return analysis.limit_to_reliable_search(test_count)


def _check_sparse_inverse(rows: Subsample, sizes: list[int]) -> None:
    # The theory allows √n / log p non-zeros per row, and the Lasso adds a few false positives.
    limit = 4 + 2 * math.sqrt(rows.df) / math.log(max(rows.n_features, 3))
    if np.median(sizes) > limit:
        raise InfeasibleError(
            "method='debiased' needs a sparse inverse covariance, but a typical leading feature is "
            f"predicted by {np.median(sizes):.0f} others, and these rows allow {int(limit)}. "
            f"{ALTERNATIVE_METHODS}"
        )
