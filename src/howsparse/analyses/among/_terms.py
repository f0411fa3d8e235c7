"""The terms through which nuisance features enter as covariates."""

from itertools import combinations

import numpy as np

from howsparse._splines import build_spline_basis
from howsparse._types import Floats, Indices
from howsparse.data import AnalysisSample, Response
from howsparse.design import remove_projection
from howsparse.models import Imputer, solve_least_squares
from howsparse.search import find_largest, run_forward_selection

_NONLINEAR_COUNT = 8  # Only a strong effect has enough nonlinearity to cause a false rejection.
_KNOT_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)
_TERM_PENALTY = 7.0  # A low χ² threshold, since an unnecessary term costs one degree of freedom.
_MAX_TERMS = 16


def build_covariate_terms(
    response: Response, inside: Indices, covariates: Indices, *, allow_nonlinear: bool
) -> Floats:
    """The sample's columns ``covariates`` in input units, and their selected nonlinear terms."""
    sample = response.sample
    design = sample.select_columns(covariates).build_ungrouped_design()
    if not design.n_features:
        return np.empty((design.n_samples, 0))
    values = design.read_raw_columns(np.arange(design.n_features))
    if design.missing_counts.any():
        values = _impute_values(response, covariates[design.kept], inside, values)
    if not allow_nonlinear:
        return values
    return np.hstack([values, _select_nonlinear_terms(sample, values, response.raw_y)])


def _impute_values(
    response: Response, covariates: Indices, inside: Indices, values: Floats
) -> Floats:
    """Impute by regression, since mean imputation leaves part of the effect to the proxies."""
    sample = response.sample.select_columns(np.r_[covariates, inside])
    problem = response.replace_sample(sample).build_problem()
    index = np.flatnonzero(problem.design.kept < len(covariates))
    imputer = Imputer(problem)
    imputer.impute_columns(index)
    values[:, problem.design.kept[index]] = imputer.read_columns(index)
    return values


def _select_nonlinear_terms(sample: AnalysisSample, values: Floats, y: Floats) -> Floats:
    """Forward selection among interactions and splines of the strongest columns of ``values``."""

    def residualise_terms(basis: Floats, terms: Floats) -> Floats:
        return remove_projection(basis, terms * sample.row_scale[:, None])

    standardised = (values - values.mean(axis=0)) / (values.std(axis=0) + 1e-300)
    linear = residualise_terms(sample.basis, np.column_stack([standardised, y]))
    slopes = solve_least_squares(linear[:, :-1], linear[:, -1])
    strongest = standardised[:, find_largest(np.abs(slopes), _NONLINEAR_COUNT)].T
    terms = [first * second for first, second in combinations(strongest, 2)]
    for x in (*strongest, standardised @ slopes / (np.abs(slopes).max() + 1e-300)):
        terms += list(build_spline_basis(x, _KNOT_QUANTILES))
    candidates, adjusted = np.column_stack(terms), sample.add_covariates(values)
    residuals = residualise_terms(adjusted.basis, np.column_stack([candidates, y]))
    tolerance = 1e-9 * (sample.row_scale @ sample.row_scale)
    is_independent = np.square(residuals[:, :-1]).sum(axis=0) > tolerance
    residuals = residuals[:, np.r_[is_independent, True]]
    order = run_forward_selection(
        residuals.T @ residuals, adjusted.df, _TERM_PENALTY, min(_MAX_TERMS, adjusted.df // 8)
    )
    return candidates[:, is_independent][:, order]
