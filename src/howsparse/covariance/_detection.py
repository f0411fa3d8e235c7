"""Undeclared dependence, which is fitted only on evidence that X and the errors share it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance._batches import find_batch_effect
from howsparse.covariance._covariance import CovarianceFamily, Product
from howsparse.covariance._estimation import (
    MIN_DF,
    SELECTION_MARGIN,
    Dependence,
    compute_selection_penalty,
    count_selected_features,
    fit_dependence,
    refit_at_terms,
    select_jointly,
    stack_regression,
)
from howsparse.covariance._neighbours import (
    NeighbourEvidence,
    NeighbourGraphs,
    build_neighbour_background,
)
from howsparse.covariance._order import RowOrder, infer_row_order, is_nested
from howsparse.covariance._random_effects import (
    RandomEffect,
    build_background_effect,
    build_cluster_effect,
)
from howsparse.covariance._screening import is_screened
from howsparse.covariance._serial import (
    check_feature_autocorrelation,
    estimate_score_inflation,
    list_serial_families,
)
from howsparse.covariance._terms import EffectSource, RandomEffectTerm
from howsparse.data import Problem
from howsparse.design import Design
from howsparse.search import SubsetSearch, select_by_ric

# With fewer features, neighbours have similar residuals through the features' nonlinear effects,
# and the scores are too few to show an edge or to estimate the variance of a random effect.
_MIN_BACKGROUND_FEATURES = 30
_MIN_REMAINDER_FEATURES = 5  # The variance of fewer scores is mostly that of real effects.
_MORAN_THRESHOLD = 2.0  # Below it the efficient score, which needs eigenvectors, is not computed.
_NEIGHBOUR_THRESHOLD = 2.5  # Independent rows with dense effects exceed it in about 2% of tables.
# For simulated clusters and spatial fields, the neighbour graph explains from three quarters down
# to a tenth of the background's τ, and typically a third. A τ beyond that range is mostly real
# effects, which the background must not absorb, so it is limited to the typical multiple.
_MAX_UNEXPLAINED_FACTOR = 20
_RATIO_MARGIN = 3
_TESTED_CLUSTER_COUNT = 7  # A majority of the largest clusters decides.
_MIN_INDICATOR_CORRELATION = 0.9

type GetTerms = Callable[[], Floats | None]


def detect_dependence(
    problem: Problem,
    search: SubsetSearch,
    get_nonlinear_terms: GetTerms = lambda: None,
    *,
    allows_background: bool = True,
) -> Dependence | None:
    """Fit the undeclared dependence for which there is evidence.

    The order of the rows and columns of IDs identify a covariance, which keeps the power against
    dense effects. Only what remains after that is left to the background.

    Parameters
    ----------
    get_nonlinear_terms : callable
        Gives the columns of the selected nonlinear model, or None if that is linear.
    allows_background : bool
        False never takes similarity in X, or screening, as evidence.
    """
    if problem.df - count_selected_features(search) < MIN_DF:
        return None
    get_terms = cache(get_nonlinear_terms)
    uses_similarity = allows_background and problem.design.n_variables >= _MIN_BACKGROUND_FEATURES
    indexed = _fit_indexed_dependence(problem, search, get_terms, uses_similarity)
    source, max_ratio = EffectSource.SIMILAR_ROWS, 0.0
    if uses_similarity and is_screened(problem):
        source, max_ratio = EffectSource.SCREENING, np.inf
    elif uses_similarity:
        max_ratio = _bound_remaining_dependence(indexed, get_terms) if indexed else 0.0
        # An approximate model can hide the neighbours' correlation and yet leave part of it.
        max_ratio = max_ratio or _bound_dependence(problem, search, get_terms)
    elif allows_background and indexed and indexed.covariance.correlation_length:
        max_ratio = _bound_serial_remainder(indexed)
    if not max_ratio:
        return indexed
    if indexed:
        problem, search = indexed.problem, indexed.search
    effect = replace(build_background_effect(problem.design, source), max_ratio=max_ratio)
    # It is not refitted at nonlinear terms, which absorb dependence that XXᵀ does not describe.
    background = fit_dependence(problem, search, [effect])
    if indexed is None or background is None:
        return indexed or background
    return replace(background, covariance=Product((indexed.covariance, background.covariance)))


def _fit_indexed_dependence(
    problem: Problem, search: SubsetSearch, get_terms: GetTerms, seeks_batches: bool
) -> Dependence | None:
    """Dependence along the row order, or within batches, IDs, dates or values of a covariate."""
    families = list(_list_random_intercepts(problem, search))
    design = problem.design
    if seeks_batches:
        batches = design.get_cached(find_batch_effect, lambda: find_batch_effect(design))
        families += [batches] if batches else []
    is_strict = bool(families)
    if problem.time is None:
        order = _order_across_clusters(problem)
        is_widespread, is_serial = check_feature_autocorrelation(problem, search, order)
        # Tables of independent groups are often sorted by a treatment, which is then no evidence.
        if is_widespread or (is_serial and problem.groups is None):
            families += list_serial_families(problem, search, order)
        is_strict |= is_widespread
    if not families:
        return None
    dependence = fit_dependence(problem, search, families, SELECTION_MARGIN * is_strict)
    if dependence is None or (terms := get_terms()) is None:
        return dependence
    return refit_at_terms(problem, dependence, terms, families)


def _order_across_clusters(problem: Problem) -> RowOrder:
    """The row order, without the adjacency within clusters that a cluster bootstrap covers."""
    order, absorbed = infer_row_order(problem), problem.design.fixed_effects
    if problem.groups is not None:
        return order.transpose_groups(problem.groups)
    return order if absorbed is None else order.transpose_groups(absorbed.codes)


def _list_random_intercepts(problem: Problem, search: SubsetSearch) -> Iterator[CovarianceFamily]:
    """The candidate cluster columns that lower Akaike's criterion, and that X does not encode."""
    if not problem.cluster_candidates:
        return
    design = problem.design
    data = stack_regression(problem, design.read_columns(search.get_support(search.selected_size)))
    for candidate in problem.cluster_candidates if data.size else ():
        codes = np.unique(candidate.values, return_inverse=True)[1]
        if problem.groups is not None and is_nested(codes, problem.groups):
            continue
        term = RandomEffectTerm(EffectSource.COLUMN, candidate.name)
        effect = build_cluster_effect(term, codes, design.row_scale)
        is_better = effect.fit(data).compute_aic(data) < Product().compute_aic(data)
        if is_better and not _has_cluster_indicators(design, codes):
            yield effect


def _has_cluster_indicators(design: Design, codes: Indices) -> bool:
    """Whether X holds the indicators of the clusters, whose effects are then those of features."""
    largest = np.argsort(-np.bincount(codes), kind="stable")[:_TESTED_CLUSTER_COUNT]
    indicators = design.project((codes[:, None] == largest).astype(float))
    indicators /= np.linalg.norm(indicators, axis=0) + 1e-300
    correlations = np.abs(design.correlate(indicators)).max(axis=0)
    return bool(np.median(correlations) > _MIN_INDICATOR_CORRELATION)


def _bound_serial_remainder(indexed: Dependence) -> float:
    """The largest τ for the dependence of adjacent rows that an autoregression leaves.

    Consecutive batches are not stationary, so their scores stay correlated after any filter.
    """
    problem = indexed.problem
    inflation = estimate_score_inflation(problem, indexed.search, _order_across_clusters(problem))
    if not inflation or problem.design.n_variables < _MIN_REMAINDER_FEATURES:
        return 0.0
    eigenvalues = build_background_effect(problem.design, EffectSource.SIMILAR_ROWS).eigenvalues
    return _RATIO_MARGIN * inflation * float(eigenvalues.sum() / (eigenvalues @ eigenvalues))


def _bound_remaining_dependence(indexed: Dependence, get_terms: GetTerms) -> float:
    def get_transformed_terms() -> Floats | None:
        terms = get_terms()
        return None if terms is None else indexed.problem.design.project(indexed.covariance(terms))

    return _bound_dependence(indexed.problem, indexed.search, get_transformed_terms)


def _bound_dependence(problem: Problem, search: SubsetSearch, get_terms: GetTerms) -> float:
    """The largest τ of the background that the neighbour test attributes to dependence."""
    design, selected_count = problem.design, count_selected_features(search)
    graphs = design.get_cached(NeighbourGraphs, lambda: NeighbourGraphs(problem))
    rss, penalty = search.rss[: selected_count + 1], compute_selection_penalty(problem)
    residual = search.fit(select_by_ric(rss, problem.df, penalty)).residual
    if graphs.compute_moran_z(residual) < _MORAN_THRESHOLD:
        return 0.0
    background = build_neighbour_background(design)

    def find_evidence(columns: Floats, effect: RandomEffect) -> NeighbourEvidence | None:
        index = select_jointly(problem, columns, [effect]).column_index
        if not (data := stack_regression(problem, columns[:, index])).size:
            return None
        evidence = graphs.test_residuals(data, background)
        is_rejected = evidence.z > _NEIGHBOUR_THRESHOLD and evidence.explained_ratio > 0
        return evidence if is_rejected else None

    columns = design.read_columns(search.get_support(selected_count))
    if (linear := find_evidence(columns, background)) is None:
        return 0.0
    is_dominant = linear.fitted_ratio < _MAX_UNEXPLAINED_FACTOR * linear.explained_ratio
    max_ratio = np.inf if is_dominant else _RATIO_MARGIN * linear.explained_ratio
    # A nonlinear effect of the features also gives neighbours similar residuals.
    if (terms := get_terms()) is None:
        return max_ratio
    if (nonlinear := find_evidence(terms, replace(background, max_ratio=max_ratio))) is None:
        return 0.0
    return max_ratio if is_dominant else min(max_ratio, _RATIO_MARGIN * nonlinear.explained_ratio)
