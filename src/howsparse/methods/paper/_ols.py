"""Least squares on all features, for designs with at least twice as many rows."""

import numpy as np

from howsparse._errors import InfeasibleError
from howsparse._types import Floats
from howsparse.data import Problem
from howsparse.methods.paper._analysis import CountTest, Split
from howsparse.methods.paper._selected import compute_holm_pvalues
from howsparse.methods.paper._subsample import Subsample
from howsparse.methods.sequence import CountResult
from howsparse.methods.zscores import compute_gamma_tail
from howsparse.search import find_largest
from howsparse.storage import check_memory

# The Gram matrix is float32, which gives an eigenvalue this small a relative error of 1%.
_MIN_EIGENVALUE = 2e-5
# Each step of iterative refinement gains at least two digits above that eigenvalue.
_REFINEMENTS = 4
# In standard errors. float32 rounds such an effect by about 1e-4 standard errors.
_MAX_FLOAT32_EFFECT = 1e3
# Limits the float64 columns in memory, since all p effects may exceed that size.
_COLUMN_BATCH_SIZE = 32


def build_ols_test(split: Split) -> CountTest:
    """With ``sigma``, test the distance from k-sparse vectors; otherwise use Holm's procedure."""
    analysis = split.analysis
    problem, rows, sigma = (
        analysis.problem,
        analysis.full_sample,
        analysis.settings.error_model.sigma,
    )
    inverse = _invert_gram(problem)
    coef, residual = _solve_with_refinement(rows, inverse)
    p, errors = len(coef), np.sqrt(np.diag(inverse))
    df = problem.df - p
    noise = sigma or rows.compute_norm(residual) / df**0.5
    ranking = find_largest(np.abs(coef) / errors, p)
    sizes = (np.abs(coef) / errors / noise)[ranking]
    if sigma is None:
        return lambda k: CountResult(
            float(compute_holm_pvalues(sizes[k], df, p, k)), sizes[k], ranking[:k]
        )

    # The null z-scores' correlation matrix is a principal submatrix of this one, so by interlacing
    # the largest p − k eigenvalues bound its cumulants.
    eigenvalues = np.linalg.eigvalsh(inverse / np.outer(errors, errors))[::-1]
    squares, cubes = np.cumsum(eigenvalues**2), np.cumsum(eigenvalues**3)
    distances = np.cumsum(sizes[::-1] ** 2)

    def test_count(k: int) -> CountResult:
        last = p - k - 1
        tail = compute_gamma_tail(distances[last] - (p - k), 2 * squares[last], 8 * cubes[last])
        return CountResult(float(tail), float(distances[last]), ranking[:k])

    return test_count


def _invert_gram(problem: Problem) -> Floats:
    from scipy.linalg import lapack

    n, p = problem.design.n_samples, problem.design.n_features
    if 2 * p > n or p >= problem.df:
        needed = max(2 * p, p + problem.design.basis.shape[1] + 1)
        raise InfeasibleError(
            f"Too few rows for method='ols': {p} features need at least {needed} rows, and there "
            f"are {n}. Use the default method."
        )
    check_memory(32 * p**2, f"least squares on {p:,} features")
    factor, failed = lapack.dpotrf(problem.design.compute_column_gram().astype(float))
    if not failed:
        upper = lapack.dpotri(factor, overwrite_c=True)[0]
        inverse = upper + np.triu(upper, 1).T
    if failed or np.diag(inverse).max() * _MIN_EIGENVALUE > 1:
        column = failed - 1 if failed else int(np.diag(inverse).argmax())
        raise InfeasibleError(
            f"method='ols' needs linearly independent columns, and {problem.labels[column]!r} is "
            "all but a combination of others. Drop it, or use the default method."
        )
    return inverse


def _solve_with_refinement(rows: Subsample, inverse: Floats) -> tuple[Floats, Floats]:
    """Return coefficients and residual, with iterative refinement of the float32 products."""
    coef, residual = np.zeros(len(inverse)), rows.y
    for _ in range(_REFINEMENTS):
        coef += inverse @ rows.correlate_columns(residual)
        # Large coefficients use float64, so that their rounding error is not counted as an effect.
        is_large = np.abs(coef) > _MAX_FLOAT32_EFFECT * rows.compute_norm(residual) / rows.df**0.5
        residual = rows.y - rows.combine_columns(coef * ~is_large)
        large = np.flatnonzero(is_large)
        for start in range(0, len(large), _COLUMN_BATCH_SIZE):
            subset = large[start : start + _COLUMN_BATCH_SIZE]
            residual -= rows.read_columns(subset) @ coef[subset]
    return coef, residual
