"""Leads and their proxies on one chromosome, and the loci into which they merge windows.

A window is tested given its neighbours, so a cause with proxies on both sides of a boundary would
be credited to neither window. A locus contains every variant that could replace its leads.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.analyses.among import PolygenicEffect, fit_polygenic_covariance
from howsparse.analyses.scan._notes import MergedWindowsNote
from howsparse.analyses.scan._regions import RegionColumns, locate_region
from howsparse.data import Response
from howsparse.design import Design
from howsparse.genetics import Genome, merge_overlapping_ranges
from howsparse.search import Regression, SubsetSearch, compute_ric_penalty, select_by_ric

_MIN_LEAD_CHI2 = 10.8  # p = 0.001, for a chromosome so short that its RIC threshold is lower.
_PROXY_R2 = 0.5  # A variant outside the locus then explains under half of a lead's χ².
_MAX_CHI2_DEFICIT = 12.0  # A likelihood ratio of 400, by which a cause rarely trails the lead.
_MIN_PROXY_R2 = 0.1  # A variant that fits as well with a smaller r² is another signal.


class Lead(NamedTuple):
    """An independently significant column of the analysis sample."""

    column: int
    proxies: Indices
    """The columns that could replace it, with itself and all duplicates."""


def find_leads(
    response: Response, columns: Indices, strong: Indices, polygenic: PolygenicEffect | None
) -> list[Lead]:
    """The best subset of ``columns`` at the RIC threshold, under the mixed model.

    The ``strong`` columns are fixed effects while the polygenic variance is fitted, and those
    outside ``columns`` remain covariates.
    """
    sample, is_inside = response.sample.select_columns(columns), np.isin(strong, columns)
    if len(distant := strong[~is_inside]):
        design = response.sample.select_columns(distant).build_ungrouped_design()
        sample = sample.add_covariates(design.read_raw_columns(np.arange(design.n_features)))
    design, response = sample.build_ungrouped_design(), response.replace_sample(sample)
    if not design.n_features or response.is_explained_by_covariates(design):
        return []
    y = response.adjust_to_design(design)
    fixed = np.flatnonzero(np.isin(columns[design.kept], strong))
    effect = None if polygenic is None else polygenic.effect
    if transform := fit_polygenic_covariance(design, y, effect, fixed):
        design = design.transform_rows(transform)
        y = design.project(transform(y))
    support = _select_support(design, y, sample.df)
    duplicates, originals = design.duplicates.T
    leads = []
    for index, proxies in zip(support, _find_proxies(design, y, support, sample.df), strict=True):
        kept = design.kept[proxies]
        proxy_columns = columns[np.r_[kept, duplicates[np.isin(originals, kept)]]]
        leads.append(Lead(int(columns[design.kept[index]]), proxy_columns))
    return leads


def merge_windows(
    windows: Sequence[RegionColumns], leads: Sequence[Lead], genome: Genome, width: int
) -> list[RegionColumns]:
    """Merge the consecutive ``windows`` that the proxies of each lead span."""
    columns = np.concatenate([window.columns for window in windows])
    window_indices = np.repeat(np.arange(len(windows)), [len(item.columns) for item in windows])
    spanned = (window_indices[np.isin(columns, lead.proxies)] for lead in leads)
    ranges = [range(index.min(), index.max() + 1) for index in spanned if len(index)]
    ranges += [range(index, index + 1) for index in range(len(windows))]
    lead_columns = np.array([lead.column for lead in leads], np.intp)
    loci = []
    for merged in merge_overlapping_ranges(ranges):
        parts = windows[merged.start : merged.stop]
        locus = parts[0] if len(parts) == 1 else _join_windows(parts, genome, width)
        loci.append(replace(locus, leads=lead_columns[np.isin(lead_columns, locus.columns)]))
    return loci


def _join_windows(windows: Sequence[RegionColumns], genome: Genome, width: int) -> RegionColumns:
    input_columns = np.concatenate([window.input_columns for window in windows])
    region = replace(
        locate_region(genome.format_window_name(input_columns, width), input_columns, genome),
        windows=tuple(window.region.name for window in windows),
        weight=float(len(windows)),
        note_records=(MergedWindowsNote(len(windows)),),
    )
    columns = np.sort(np.concatenate([window.columns for window in windows]))
    return RegionColumns(region, input_columns, columns)


def _select_support(design: Design, y: Floats, df: int) -> Indices:
    search, size = SubsetSearch(Regression(design, y), df), 1
    search.run_greedy_search(size)
    while search.selected_size > 2 * size:
        search.run_greedy_search(size := search.selected_size)
    penalty = max(compute_ric_penalty(design.n_features), _MIN_LEAD_CHI2)
    rss = np.maximum(search.rss[: search.selected_size + 2], np.finfo(float).eps * (y @ y))
    return search.get_support(select_by_ric(rss, df, penalty))


def _find_proxies(design: Design, y: Floats, support: Indices, df: int) -> list[Indices]:
    """For each column of ``support``, those that could replace it, given the others."""
    if not len(support):
        return []
    basis, triangle = np.linalg.qr(design.read_columns(support))
    residual = y - basis @ (basis.T @ y)
    scale = max(float(np.linalg.norm(residual)) / np.sqrt(df), 1e-6 * float(np.linalg.norm(y)))
    products = design.correlate(np.column_stack([basis, residual / scale])).astype(float)
    loadings, scores = products[:, :-1], products[:, -1]
    orthogonal_norms = np.maximum(1 - np.square(loadings).sum(axis=1), 0)
    # In a small sample, some unrelated variant always reaches a modest r² by chance.
    min_r2 = max(_MIN_PROXY_R2, compute_ric_penalty(design.n_features) / df)
    proxies: list[Indices] = []
    for column, dual in zip(triangle.T, np.linalg.inv(triangle), strict=True):
        # The direction that the lead alone contributes to the fit.
        direction = dual / np.linalg.norm(dual)
        along, lead_z = loadings @ direction, direction @ (basis.T @ y) / scale
        norms = np.maximum(orthogonal_norms + along**2, 1e-4)
        partial_r2, chi2 = along**2 / norms, (scores + lead_z * along) ** 2 / norms
        is_close = np.maximum(partial_r2, (loadings @ column) ** 2) >= max(_PROXY_R2, min_r2)
        fits_as_well = (chi2 >= lead_z**2 - _MAX_CHI2_DEFICIT) & (partial_r2 >= min_r2)
        proxies.append(np.flatnonzero(is_close | fits_as_well))
    return proxies
