"""Joint estimation of a covariance and of the features that are selected under it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._covariance import (
    Covariance,
    CovarianceFamily,
    Product,
)
from howsparse.covariance._terms import DependenceTerm
from howsparse.data import Problem
from howsparse.design import FixedEffects, RowTransform, remove_projection
from howsparse.search import (
    SubsetSearch,
    compute_ric_penalty,
    compute_rss_path,
    create_search,
    run_forward_selection,
    select_by_ric,
)

MIN_DEVIANCE_GAIN = 2.0
"""Akaike's penalty of one parameter. A refit that gains less changes no decision."""
MIN_DF = 16
"""With fewer residual degrees of freedom, no dependence is distinguishable from sampling error."""
# A spurious feature absorbs part of the dependence, and then looks significant. So a feature must
# exceed the RIC threshold by this margin to be a fixed effect in the fit of the covariance.
SELECTION_MARGIN = 12.0
_ROUND_COUNT = 3  # The first drops the spurious features, and the second nearly always confirms it.
_START_FACTORS = (1, 3, 9)  # Of the penalty, for dependence that inflates the scores by as much.
_MAX_FACTOR_COUNT = 5  # Such as units, periods, common shocks, and an autoregression of two.
_MIN_RELATIVE_RSS = 1e-12  # Below it the residual is rounding error.

type Families = Sequence[CovarianceFamily]


@dataclass(frozen=True, eq=False)
class Dependence:
    """A fitted covariance, with the problem after its GLS transform and a search on that."""

    covariance: Covariance
    problem: Problem
    search: SubsetSearch
    is_declared: bool = False

    @property
    def terms(self) -> tuple[DependenceTerm, ...]:
        """The components of the covariance, for the result."""
        return tuple(replace(term, is_declared=self.is_declared) for term in self.covariance.terms)

    @property
    def has_background(self) -> bool:
        """Whether it has a random effect of all features, which also absorbs real effects."""
        return any(term.keyword == "background" for term in self.covariance.terms)


class Selection(NamedTuple):
    """A covariance, and the indices of the columns at which it was fitted."""

    covariance: Product
    column_index: Indices


def fit_dependence(
    problem: Problem, search: SubsetSearch, families: Families, margin: float = SELECTION_MARGIN
) -> Dependence | None:
    """Alternate between REML at the selected features and a search under the fitted covariance.

    A positive ``margin`` over the RIC threshold is for designs in which many features can imitate
    the dependence. The first covariance is then also fitted from the empty support.
    """
    design, dependence = problem.design, None
    support = search.get_support(count_selected_features(search))
    penalty = compute_selection_penalty(problem, margin)
    for round_index in range(_ROUND_COUNT):
        columns = design.read_columns(support)
        if margin and round_index == 0:
            covariance, index = select_jointly(problem, columns, families, margin)
            support = support[index]
        else:
            data = stack_regression(problem, columns)
            covariance = fit_product(data, families)
            if dependence and data.size:
                gain = dependence.covariance.compute_aic(data) - covariance.compute_aic(data)
                if gain < MIN_DEVIANCE_GAIN:
                    break
        if not covariance.factors:
            break
        dependence = transform_problem(problem, covariance)
        search, previous = dependence.search, support
        selected_count = count_selected_features(search)
        size = select_by_ric(search.rss[: selected_count + 1], problem.df, penalty)
        support = search.get_support(size)
        if set(support) == set(previous):
            break
    return dependence


def refit_at_terms(
    problem: Problem, dependence: Dependence, terms: Floats, families: Families
) -> Dependence | None:
    """Refit ``dependence`` at nonlinear ``terms``, if they explain y better than linear ones.

    The approximation error of a linear fit is as dependent as X is, and would pass for noise.
    """
    data = stack_regression(problem, terms)
    if not data.size:
        return dependence
    covariance, search = fit_product(data, families), dependence.search
    linear = problem.design.read_columns(search.get_support(count_selected_features(search)))
    penalty = compute_selection_penalty(problem)
    linear_criterion = _select_columns(dependence.covariance, problem, linear, penalty)[1]
    if (
        _select_columns(covariance, problem, terms, penalty)[1]
        > linear_criterion - SELECTION_MARGIN
    ):
        return dependence
    gain = Product().compute_aic(data) - covariance.compute_aic(data)
    return transform_problem(problem, covariance) if gain > MIN_DEVIANCE_GAIN else None


def compute_selection_penalty(problem: Problem, margin: float = SELECTION_MARGIN) -> float:
    """Compute the deviance that a feature must gain to be fixed while a covariance is fitted."""
    return compute_ric_penalty(problem.design.n_features) + margin


def count_selected_features(search: SubsetSearch) -> int:
    """Extend ``search`` until it covers the model size that RIC selects, and return that size."""
    size = 1
    search.run_greedy_search(size)
    while search.selected_size > 2 * size:
        search.run_greedy_search(size := search.selected_size)
    return search.selected_size


def stack_regression(problem: Problem, columns: Floats) -> Floats:
    """Orthonormalise the covariates, ``columns`` and y. Empty if no residual variance is left."""
    data, triangle = np.linalg.qr(np.column_stack([problem.design.basis, columns, problem.y]))
    is_exact = triangle[-1, -1] ** 2 < _MIN_RELATIVE_RSS * (problem.y @ problem.y)
    return data[:, :0] if is_exact or problem.df - columns.shape[1] < MIN_DF else data


def fit_product(data: Floats, families: Families) -> Product:
    """Add the best unused family as a further factor, while Akaike's criterion falls."""
    factors: list[Covariance] = []
    unused = list(families)
    while data.size and len(factors) < _MAX_FACTOR_COUNT:
        fits = {family: family.fit(data) for family in unused}
        criteria = {family: fit.compute_aic(data) for family, fit in fits.items()}
        best = min(criteria, key=criteria.__getitem__, default=None)
        if best is None or criteria[best] >= Product().compute_aic(data):
            break
        unused.remove(best)
        factors.append(fits[best])
        data = fits[best](data)
    return Product(tuple(factors))


def select_jointly(
    problem: Problem, columns: Floats, families: Families, margin: float = SELECTION_MARGIN
) -> Selection:
    """Select among ``columns`` and fit the covariance in turn, from several starts.

    From the full selection, spurious features may hide the dependence. From the empty one, a filter
    may replace a lag of y. The penalised likelihood decides.
    """
    penalty = compute_selection_penalty(problem, margin)
    visited: dict[frozenset[int], tuple[float, Selection]] = {}
    starts = [_select_columns(Product(), problem, columns, f * penalty)[0] for f in _START_FACTORS]
    for index in (np.arange(0), *starts):
        for _ in range(_ROUND_COUNT + 1):
            if (key := frozenset(index.tolist())) in visited:
                break
            covariance = fit_product(stack_regression(problem, columns[:, index]), families)
            next_index, criterion = _select_columns(covariance, problem, columns, penalty)
            # A covariance should have been fitted at the columns that are selected under it.
            criterion += penalty * (set(next_index) != key)
            visited[key] = criterion, Selection(covariance, index)
            index = next_index
    return min(visited.values(), key=lambda entry: entry[0])[1]


def _select_columns(
    covariance: Covariance, problem: Problem, columns: Floats, penalty: float
) -> tuple[Indices, float]:
    """Select ``columns`` by forward steps under ``covariance``. Give the penalised deviance."""
    df = problem.df
    basis = np.linalg.qr(covariance(problem.design.basis))[0]
    transformed = remove_projection(basis, covariance(np.column_stack([columns, problem.y])))
    gram = transformed.T @ transformed
    order = run_forward_selection(gram, df, 0.0, len(gram) - 1)
    rss = np.maximum(compute_rss_path(gram, order), _MIN_RELATIVE_RSS)
    size = select_by_ric(rss, df, penalty)
    deviance = df * np.log(rss[size] * gram[-1, -1]) + covariance.log_determinant
    return order[:size], deviance + penalty * size + 2 * covariance.n_parameters


def transform_problem(problem: Problem, covariance: Covariance) -> Dependence:
    """Apply the GLS transform of ``covariance``, and start a search on the result."""
    transformed = problem.transform_rows(_restrict_transform(covariance, problem))
    return Dependence(covariance, transformed, create_search(transformed))


def _restrict_transform(covariance: Covariance, problem: Problem) -> RowTransform:
    """A transform that mixes absorbed levels acts on their complement, so they stay absorbed."""
    absorbed = problem.design.fixed_effects
    if absorbed is None or absorbed.transform_rows(covariance) is not None:
        return covariance
    return partial(_transform_within, covariance, absorbed)


def _transform_within(covariance: Covariance, absorbed: FixedEffects, values: Floats) -> Floats:
    within = absorbed.project(values)
    return values - within + absorbed.project(covariance(within))
