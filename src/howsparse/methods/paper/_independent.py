"""The tests t, f and i, which convert independent columns to z-scores on the test half."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from howsparse._records import Record
from howsparse._types import Floats, Indices
from howsparse.methods.paper._analysis import Analysis, CountTest, Split
from howsparse.methods.paper._spectrum import check_pair_independence
from howsparse.methods.sequence import CountResult
from howsparse.methods.zscores import EmptyIntermediateGrid, ZScores, find_first_intermediate_count
from howsparse.search import find_largest

# Pairwise correlation is checked for the significant features and this many more, since the sums
# also count smaller effects. With few effects, one pass over X covers them all.
_EXTRA_CHECKED_FEATURES = 16
# The scores are float32, so a smaller proportion of the RSS is rounding error.
_MIN_UNEXPLAINED = 1e-6


def build_threshold_test(split: Split) -> CountTest:
    """The (k+1)-th largest debiased coefficient, as a z-score."""
    return _build_score_test(split, ZScores.run_threshold_test)


def build_fourier_test(split: Split) -> CountTest:
    """The paper's Z_f."""
    return _build_score_test(split, ZScores.run_fourier_test)


def build_intermediate_test(split: Split) -> CountTest:
    """The paper's V_l, with p = 1 where its grid is empty."""
    return _build_score_test(split, ZScores.run_intermediate_test)


def build_standalone_intermediate_test(split: Split) -> CountTest:
    """The paper's V_l. A count with an empty grid is tested as the smallest count with a grid."""
    note = EmptyIntermediateGrid(find_first_intermediate_count(split.halves[1].n_features))
    return _build_score_test(split, ZScores.run_standalone_intermediate_test, (note,))


def check_independence(analysis: Analysis, z: Floats) -> float:
    """Raise if the columns are correlated, given their z-scores. Return `Analysis.inflation`."""
    inflation = analysis.inflation
    countable = int(np.sum(np.abs(z) > math.sqrt(2 * math.log(len(z)))))
    features = find_largest(np.abs(z), countable + _EXTRA_CHECKED_FEATURES)
    check_pair_independence(analysis.problem, analysis.full_sample, features)
    return inflation


@dataclass(frozen=True)
class _Scores:
    counted: ZScores
    """The z-scores of the features that vary in the test half."""
    ranking: Indices


def _build_score_test(
    split: Split,
    run: Callable[[ZScores, Indices], tuple[Floats, Floats]],
    notes: tuple[Record, ...] = (),
) -> CountTest:
    scores = split.compute_once(_compute_scores)

    def test_count(k: int) -> CountResult:
        statistic, pvalue = run(scores.counted, np.array([k]))
        return CountResult(float(pvalue[0]), float(statistic[0]), scores.ranking[:k], notes=notes)

    return test_count


def _compute_scores(split: Split) -> _Scores:
    """Regress each feature's partial residual on that feature.

    A null feature is independent of its partial residual, so its statistic has Student's t
    distribution for any initial fit. The numerator is the debiased coefficient of equation 9.
    """
    from scipy.special import ndtri, stdtr

    test, fit = split.halves[1], split.first_fit
    residual = fit.compute_residual(test)
    rss, debiased = residual @ residual, test.correlate_columns(residual)
    unexplained = np.maximum(rss - debiased**2, _MIN_UNEXPLAINED * rss)
    is_varying = test.varying[fit.support]
    debiased[fit.support[is_varying]] += fit.coef[is_varying] / test.scale[fit.support[is_varying]]
    t = np.abs(debiased) * np.sqrt((test.df - 1) / np.maximum(unexplained, test.rounding**2))
    z = -ndtri(np.maximum(stdtr(test.df - 1, -t), np.finfo(float).tiny))
    inflation = check_independence(split.analysis, z)
    return _Scores(ZScores(z[test.varying], inflation), find_largest(t, split.analysis.problem.df))
