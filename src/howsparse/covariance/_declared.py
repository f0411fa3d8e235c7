"""The covariance that the keywords declare: groups, time, coordinates, kinship and background."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import combinations

import numpy as np

from howsparse._types import Indices
from howsparse.covariance._autoregression import PeriodAutoregression
from howsparse.covariance._common_shocks import CommonShocks
from howsparse.covariance._covariance import CovarianceFamily
from howsparse.covariance._estimation import SELECTION_MARGIN, Dependence, fit_dependence
from howsparse.covariance._order import find_units, infer_row_order, intersect_clusters, is_nested
from howsparse.covariance._random_effects import (
    DecomposedKinship,
    build_background_effect,
    build_cluster_effect,
    build_kinship_effect,
)
from howsparse.covariance._serial import list_serial_families
from howsparse.covariance._sketch import compute_row_probes
from howsparse.covariance._sparse_kinship import SparseKinship
from howsparse.covariance._spatial import SpatialProcess
from howsparse.covariance._terms import EffectSource, RandomEffectTerm
from howsparse.data import Problem
from howsparse.search import SubsetSearch

# The error of the loadings biases no feature that they were estimated from. With more features
# than this, random sums of them make that error small.
_PROBE_COUNT = 64
_MAX_TIED_PROPORTION = 0.25  # Most adjacent rows of a series are then still one step apart.
# The background absorbs every effect that is not fixed, so the usual margin would erase effects of
# nine standard errors among ten features. Features that pass this one are significant in any case.
_BACKGROUND_MARGIN = 6.0
_MIN_PERIOD_COUNT = 8  # Fewer period means give no usable estimate of their autocorrelation.


def fit_declared_dependence(
    problem: Problem, search: SubsetSearch, has_background: bool = False
) -> Dependence | None:
    """Fit the covariance that the keywords declare. None if the residuals show no dependence."""
    families = [
        *_list_kinship_families(problem),
        *_list_group_families(problem),
        *_list_time_families(problem, search),
        *_list_spatial_families(problem),
    ]
    if has_background:
        background = build_background_effect(problem.design, EffectSource.ALL_FEATURES)
        # Without a penalty, since few scores often fail to show an inflation that is there.
        families.append(replace(background, n_parameters=0))
    margin = _BACKGROUND_MARGIN if has_background else SELECTION_MARGIN
    dependence = fit_dependence(problem, search, families, margin) if families else None
    return dependence and replace(dependence, is_declared=True)


def _list_kinship_families(problem: Problem) -> Iterator[CovarianceFamily]:
    kinship, design = problem.kinship, problem.design
    if isinstance(kinship, DecomposedKinship):
        yield kinship.reweight_rows(design.row_scale)
    elif kinship is not None:
        build = build_kinship_effect if isinstance(kinship, np.ndarray) else SparseKinship
        yield design.get_cached(build, partial(build, kinship, design.row_scale))


def _list_group_families(problem: Problem) -> Iterator[CovarianceFamily]:
    """A random intercept for each grouping, and an interaction for each crossed pair."""
    for grouping in problem.groupings:
        term = RandomEffectTerm(EffectSource.GROUP, grouping.name)
        yield build_cluster_effect(term, grouping.codes, problem.design.row_scale)
    for coarse, fine in combinations(problem.groupings, 2):
        yield from _list_common_shocks(problem, fine.codes, coarse.codes)


def _list_time_families(problem: Problem, search: SubsetSearch) -> Iterator[CovarianceFamily]:
    """Serial correlation within units, and the shocks of periods in which rows share a time."""
    if problem.time is None:
        return
    times, periods = np.unique(problem.time, return_inverse=True)
    units = find_units(problem)
    cells = periods if units is None else intersect_clusters(units, periods)
    # Tied rows of one unit have no order, so only a few may enter an autoregression.
    if len(periods) - (cells.max() + 1) <= _MAX_TIED_PROPORTION * len(periods):
        yield from list_serial_families(problem, search, infer_row_order(problem))
    elif units is not None:
        term = RandomEffectTerm(EffectSource.GROUP, "group and time")
        yield build_cluster_effect(term, cells, problem.design.row_scale)
    if len(times) == len(periods):
        return
    term = RandomEffectTerm(EffectSource.TIME)
    yield (effect := build_cluster_effect(term, periods, problem.design.row_scale))
    if len(times) >= _MIN_PERIOD_COUNT:
        yield PeriodAutoregression(effect.eigenvectors)
    if units is not None:
        yield from _list_common_shocks(problem, units, periods)


def _list_common_shocks(
    problem: Problem, units: Indices, periods: Indices
) -> Iterator[CovarianceFamily]:
    if not is_nested(units, periods) and not is_nested(periods, units):
        yield CommonShocks(units, periods, compute_row_probes(problem.design, _PROBE_COUNT))


def _list_spatial_families(problem: Problem) -> Iterator[CovarianceFamily]:
    coordinates, design = problem.coordinates, problem.design
    if coordinates is None or not np.ptp(coordinates, axis=0).any():
        return
    process = design.get_cached(
        SpatialProcess, lambda: SpatialProcess(coordinates, design.sum_row_squares())
    )
    yield process
    yield process.build_low_rank_effect(design.row_scale)
    sites = np.unique(coordinates, axis=0, return_inverse=True)[1]
    if sites.max() + 1 < len(sites):
        term = RandomEffectTerm(EffectSource.GROUP, "location")
        yield build_cluster_effect(term, sites, design.row_scale)
