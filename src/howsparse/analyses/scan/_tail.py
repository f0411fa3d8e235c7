"""The p-value of k = 0 far in the tail, from the largest single-variant score.

The bootstrap resolves p-values down to about 1e-3. Below that the default test gives a bound that
allows for any distribution of the errors, which is too coarse to adjust for thousands of regions.
So a small part of the level goes to the largest score, with Bonferroni's correction.
"""

from dataclasses import replace

from howsparse.covariance import DependenceTerm
from howsparse.data import Problem
from howsparse.methods.score_tests import ScoreTest
from howsparse.methods.sequence import CountResult, Procedure
from howsparse.models import LinkTerm

_TAIL_LEVEL = 0.005  # Under ten of the bootstrap's replicates lie beyond this p-value.
_SCORE_WEIGHT = 0.75  # Of that level. The default test keeps the rest, for many small effects.
_TOP_COUNT = 32  # Omitting a column can only raise the p-value.
_MIN_Z = 2.5  # No smaller score has a p-value below the tail level.
_MIN_PVALUE = 1e-300


def run_no_effect_test(procedure: Procedure) -> CountResult:
    """Test k = 0 by a weighted Bonferroni combination of ``procedure`` and the largest score."""
    result, problem = procedure.test_count(0), procedure.transformed_problem
    if problem is None or not _is_score_valid(problem, result):
        return result
    spent = _SCORE_WEIGHT * _TAIL_LEVEL
    pvalue = min(result.pvalue / (1 - _SCORE_WEIGHT), result.pvalue + spent, 1.0)
    score_pvalue = ScoreTest(problem).compute_min_pvalue(_TOP_COUNT, _MIN_Z)
    score_pvalue *= problem.design.n_features
    if score_pvalue <= spent:
        pvalue = min(pvalue, score_pvalue / _SCORE_WEIGHT)
    return replace(result, pvalue=max(pvalue, _MIN_PVALUE))


def _is_score_valid(problem: Problem, result: CountResult) -> bool:
    """The score allows for a kinship, one-way clusters and a link, but not for the other terms."""
    is_nonlinear = result.pvalue > _TAIL_LEVEL and not all(
        isinstance(term, LinkTerm) for term in result.nonlinear_terms
    )
    is_detected = any(
        isinstance(term, DependenceTerm) and not term.is_declared
        for term in result.dependence_terms
    )
    return not (
        is_nonlinear
        or is_detected
        or problem.outcome is not None
        or problem.time is not None
        or problem.coordinates is not None
        or len(problem.groupings) > 1
    )
