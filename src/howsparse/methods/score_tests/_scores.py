"""The association of single columns with y, given the covariates and a support."""

from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance.bootstrap import compute_skewness_kurtosis
from howsparse.data import Problem
from howsparse.design import remove_projection
from howsparse.methods.score_tests._logistic import LogisticNullModel
from howsparse.search import find_largest

_TINY = 1e-300
_MIN_ONE_MINUS_LEVERAGE = 1e-3
_EMPTY: Indices = np.empty(0, np.intp)


class Associations(NamedTuple):
    """One entry for each column tested."""

    effects: Floats
    standard_errors: Floats
    pvalues: Floats


class ScoreTest:
    """Tests columns one at a time, on a problem whose rows may have had a GLS transform.

    An unweighted binary response gets log odds ratios and saddlepoint p-values. Any other gets
    least-squares effects and `compute_robust_tests`.
    """

    def __init__(self, problem: Problem, support: Indices = _EMPTY) -> None:
        self._problem, self._design, self._support = problem, problem.design, support
        self._basis, triangle = np.linalg.qr(self._design.read_columns(support))
        self._duals = np.linalg.pinv(triangle).T
        self._leverage = np.square(np.hstack([self._design.basis, self._basis])).sum(axis=1)
        y = problem.raw_y
        self._is_binary = bool(
            np.isin(y, (y.min(), y.max())).all()
            and np.ptp(self._design.row_scale) == 0
            and self._design.fixed_effects is None
            and not problem.implicit_row_count
        )

    def compute_min_pvalue(self, count: int, min_z: float) -> float:
        """The smallest p-value among the ``count`` largest marginal scores above ``min_z``."""
        y = self._problem.y
        z = np.abs(self._design.correlate(y / np.linalg.norm(y))) * np.sqrt(self._problem.df)
        top = find_largest(z, count)
        top = top[z[top] > min_z]
        return float(self.test_columns(top).pvalues.min()) if len(top) else 1.0

    def test_columns(self, index: Indices, replaced: int | None = None) -> Associations:
        """Test each column of ``index``, as a substitute for ``support[replaced]`` if given."""
        problem, design, given = self._problem, self._design, self._support
        leverage, direction = self._leverage, np.zeros(design.n_samples)
        if replaced is not None:
            # What that member alone contributes to the span of the support.
            direction = self._basis @ self._duals[:, replaced]
            direction /= np.linalg.norm(direction)
            given, leverage = np.delete(given, replaced), leverage - direction**2
        df = problem.df - len(given)

        def residualise_values(values: Floats) -> Floats:
            residuals = remove_projection(self._basis, values)
            return residuals + np.multiply.outer(direction, direction @ values)

        columns = residualise_values(design.read_columns(index))
        norms = np.linalg.norm(columns, axis=0) + _TINY
        columns /= norms
        tests = compute_robust_tests(
            columns,
            residualise_values(problem.y),
            None if problem.implicit_row_count else leverage,
            df,
            problem.groups,
        )
        norms *= design.norms[index]
        if not self._is_binary:
            return Associations(tests.effects / norms, tests.standard_errors / norms, tests.pvalues)
        null_model = LogisticNullModel(
            np.hstack([design.raw_basis, design.read_raw_columns(given)]),
            problem.raw_y == problem.raw_y.max(),
        )
        # The mixed model gives each score's size, and the logistic model its distribution.
        residual = residualise_values(design.adjust(null_model.residual))
        residual_norm = np.linalg.norm(residual) + _TINY
        effects, standard_errors, pvalues = null_model.test_columns(
            design.read_raw_columns(index),
            residual @ columns / residual_norm,
            residual_norm / norms,
        )
        if problem.groups is not None:
            pvalues = np.maximum(pvalues, tests.pvalues)
        return Associations(effects, standard_errors, pvalues)


def compute_robust_tests(
    columns: Floats, y: Floats, leverage: Floats | None, df: int, groups: Indices | None = None
) -> Associations:
    """Regress ``y`` on each of ``columns``, which have norm 1. Both are residualised already.

    A two-sided p-value is the larger of two t tests: with the pooled variance, and with the HC2
    variance (summed within ``groups``) and Satterthwaite's degrees of freedom. Without the
    ``leverage`` of the covariates, only the first is made.
    """
    from scipy.special import ndtr, ndtri, stdtr

    effects, df = y @ columns, max(df - 1, 1)
    errors: Floats = y[:, None] - columns * effects
    pooled_errors = np.sqrt(np.square(errors).sum(axis=0) / df) + _TINY
    pvalues = 2 * stdtr(df, -np.abs(effects) / pooled_errors)
    if leverage is None:
        return Associations(effects, pooled_errors, pvalues)
    weights: Floats = columns**2
    terms: Floats = columns * errors
    terms /= np.sqrt(np.maximum(1 - leverage[:, None] - weights, _MIN_ONE_MINUS_LEVERAGE))
    if groups is not None:
        terms, weights = (_sum_by_group(values, groups) for values in (terms, weights))
    robust_errors = np.linalg.norm(terms, axis=0) + _TINY
    robust_df = np.clip(1 / (np.square(weights).sum(axis=0) + _TINY) - 1, 0.5, df)
    z = -ndtri(np.maximum(stdtr(robust_df, -np.abs(effects) / robust_errors), _TINY))
    # A self-normalised sum of skewness γ has, on its short side, a tail exp(γz³/3) times the
    # normal one. This monotone form of that correction agrees with it to first order.
    skewness = compute_skewness_kurtosis(errors.T)[0] * (columns * columns**2).sum(axis=0)
    z /= np.sqrt(1 + 2 / 3 * z * np.maximum(-np.sign(effects) * skewness, 0))
    standard_errors = np.maximum(pooled_errors, robust_errors)
    return Associations(effects, standard_errors, np.maximum(pvalues, 2 * ndtr(-z)))


def _sum_by_group(values: Floats, groups: Indices) -> Floats:
    return np.column_stack([np.bincount(groups, column) for column in values.T])
