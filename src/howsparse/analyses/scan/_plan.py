"""The work that the regions of a scan share, and its division into tasks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from howsparse._errors import HowsparseError
from howsparse._types import Floats, Indices, Label
from howsparse.analyses.among import (
    MAX_COVARIATES,
    PolygenicEffect,
    RelationshipMatrix,
    can_fit_all,
    fix_polygenic_variance,
    list_working_responses,
    select_strong_columns,
)
from howsparse.analyses.scan._loci import find_leads, merge_windows
from howsparse.analyses.scan._regions import (
    RegionColumns,
    ResolvedRegions,
    group_by_chromosome,
    split_folds,
)
from howsparse.analyses.scan._runner import ScanTask
from howsparse.analyses.scan._task import FailedRegions, RegionTask, RegionTest
from howsparse.data import (
    AnalysisSample,
    ResidualisedData,
    Response,
    Responses,
    detect_removed_directions,
)
from howsparse.design import Design
from howsparse.genetics import Genome, is_background_undecided, measure_long_range_correlation
from howsparse.methods.sequence import Settings

_FLANK_BASE_PAIRS = 1_000_000
_FLANK_COLUMNS = (1000, 5000)  # On an array the minimum spans megabases; sequence data need more.
_MAX_TASK_REGIONS = 16  # Progress then advances about once a second.
_MAX_TASK_ENTRIES = 2**24  # Larger regions take seconds each, and are checkpointed singly.
_MAX_TASK_GROWTH = 1.6  # The factor by which sharing a task may lengthen a region's passes over X.
_EMPTY: Indices = np.empty(0, np.intp)


@dataclass(frozen=True, eq=False)
class _Member:
    """A region of a task, with its response and the columns that the worker needs for it."""

    item: RegionColumns
    response: Response
    candidates: Indices


class Planner:
    """Does the shared work of a scan lazily, with one polygenic effect in memory at a time."""

    def __init__(
        self,
        responses: Responses,
        regions: ResolvedRegions,
        genome: Genome,
        settings: Settings,
        confidence_level: float,
        *,
        is_cis: bool,
    ) -> None:
        self._responses, self._regions, self._genome = responses, regions, genome
        self._settings, self._confidence_level, self._is_cis = settings, confidence_level, is_cis
        self.sample, self._columns = responses.sample, responses.sample.columns

    def generate_tasks(self, finished: set[Label]) -> Iterator[ScanTask]:
        """Yield tasks for the regions that are not ``finished``."""

        def is_pending(item: RegionColumns) -> bool:
            return item.region.input_names[0] not in finished

        yield FailedRegions([r for r in self._regions.failed if r.name not in finished])
        for chromosome, items in group_by_chromosome(self._regions.found, self._genome).items():
            if not any(map(is_pending, items)):
                continue
            for model, members, strong in self._plan_chromosome(chromosome, items):
                # Tasks are formed as in an uninterrupted scan, since that affects rounding.
                for chunk in self._split_members(members, strong):
                    if isinstance(chunk, FailedRegions):
                        yield FailedRegions([r for r in chunk.regions if r.name not in finished])
                    elif any(is_pending(member.item) for member in chunk):
                        pending = [member for member in chunk if is_pending(member.item)]
                        yield self._build_task(chunk, pending, model, strong)

    def _plan_chromosome(
        self, chromosome: str | None, items: Sequence[RegionColumns]
    ) -> Iterator[tuple[_LeaveOutModel, Sequence[RegionColumns], Indices]]:
        """Yield each polygenic effect with its regions, and the columns with strong effects."""
        all_columns, strong = np.arange(len(self._columns)), self._strong_columns
        # Between unrelated samples, a polygenic effect would only slow a cis scan down.
        if self._is_cis and self.sample.kinship is None and not self._are_related:
            chromosome = None
        if chromosome is not None:
            own = self._columns.find_columns(self._genome.find_chromosome_columns(chromosome))
            model = _LeaveOutModel(self, own, is_chromosome=True)
        else:
            own = all_columns
            model = _LeaveOutModel(self, own if self._is_cis else _EMPTY, is_chromosome=True)
        if (width := self._regions.window_width) is not None and not self._is_cis:
            responses = list_working_responses(self._responses.get_response(None))
            polygenic = model.get_effect(self.sample)
            leads = [lead for y in responses for lead in find_leads(y, own, strong, polygenic)]
            items = merge_windows(items, leads, self._genome, width)
            lead_columns = np.array([lead.column for lead in leads], np.intp)
            strong = np.union1d(np.setdiff1d(strong, own), lead_columns)
        if chromosome is not None or self._is_cis:
            yield model, items, strong
            return
        for fold in split_folds(items):
            excluded = np.unique(np.concatenate([item.columns for item in fold]))
            yield _LeaveOutModel(self, excluded, is_chromosome=False), fold, strong

    def _split_members(
        self, items: Sequence[RegionColumns], strong: Indices
    ) -> Iterator[list[_Member] | FailedRegions]:
        """Group consecutive regions that have the same rows and mostly the same candidates."""
        chunk: list[_Member] = []
        columns = _EMPTY
        for item in items:
            try:
                response = self._responses.get_response(item.region.name)
            except HowsparseError as error:
                yield FailedRegions([item.region.with_failure(error)])
                continue
            candidates = self._find_candidates(item, strong)
            columns = np.union1d(columns, candidates)
            entry_count = sum(len(m.item.columns) for m in chunk) * len(response.raw_y)
            if chunk and (
                len(chunk) == _MAX_TASK_REGIONS
                or entry_count > _MAX_TASK_ENTRIES
                or len(columns) > _MAX_TASK_GROWTH * len(chunk[0].candidates)
                or not np.array_equal(response.sample.rows, chunk[0].response.sample.rows)
            ):
                yield chunk
                chunk, columns = [], candidates
            chunk.append(_Member(item, response, candidates))
        if chunk:
            yield chunk

    def _find_candidates(self, item: RegionColumns, strong: Indices) -> Indices:
        """The region's columns, and those that may become its covariates."""
        if self._is_cis:
            return item.columns
        if len(self._columns) - len(item.columns) <= MAX_COVARIATES:
            return np.arange(len(self._columns))
        distance = _FLANK_BASE_PAIRS * self._genome.has_positions
        flanked = self._genome.add_flanks(item.input_columns, distance, *_FLANK_COLUMNS)
        return self._columns.complete_variables(np.r_[self._columns.find_columns(flanked), strong])

    def _build_task(
        self, chunk: list[_Member], pending: list[_Member], model: _LeaveOutModel, strong: Indices
    ) -> RegionTask:
        full_sample = chunk[0].response.sample
        columns = np.unique(np.concatenate([member.candidates for member in chunk]))
        sample = full_sample.select_columns(columns).detach_columns()
        tests = []
        for member in pending:
            item = member.item
            outside_count = len(self._columns) - len(item.columns)
            # Many weak proxies together predict a lead, so a locus never takes all as covariates.
            fits_all = not (self._is_cis or len(item.leads))
            tests.append(
                RegionTest(
                    item.region,
                    self._restore_covariates(member.response, sample),
                    inside=np.searchsorted(columns, item.columns),
                    leads=np.searchsorted(columns, item.leads),
                    candidates=np.searchsorted(columns, member.candidates),
                    outside_count=outside_count,
                    nuisance_count=self.sample.summary.n_features
                    - self._columns.count_variables(item.columns),
                    fits_all=fits_all and can_fit_all(outside_count, member.response),
                )
            )
        is_needed = model.is_chromosome or not all(test.fits_all for test in tests)
        polygenic = model.get_effect(full_sample) if is_needed else None
        distant = np.setdiff1d(strong, model.excluded) if model.is_chromosome else _EMPTY
        return RegionTask(
            sample,
            tests,
            polygenic,
            strong=np.searchsorted(columns, strong),
            distant=np.searchsorted(columns, distant),
            assumption=self._format_assumption(polygenic, model),
            is_cis=self._is_cis,
            settings=self._choose_settings(polygenic),
            confidence_level=self._confidence_level,
        )

    def _choose_settings(self, polygenic: PolygenicEffect | None) -> Settings:
        """Related samples without a polygenic effect get the region itself as their background."""
        settings = self._settings
        may_detect = polygenic is None and not self._is_cis
        error_model = replace(settings.error_model, may_detect_background=may_detect)
        if (
            polygenic is None
            and is_background_undecided(self.sample, settings)
            and self._are_related
        ):
            error_model = replace(error_model, has_background=True)
        return replace(settings, error_model=error_model)

    def _restore_covariates(self, response: Response, sample: AnalysisSample) -> Response:
        """``response`` on a task's ``sample``, with the covariates that were regressed out.

        Only a wide X reveals them, so they are detected once, on all of it.
        """
        if not np.array_equal(sample.rows, self.sample.rows) or sample.summary.n_covariates_removed:
            return response.replace_sample(sample)
        if sample.df <= len(self._columns) and np.any(y := self._design.adjust(response.raw_y)):
            directions = detect_removed_directions(self._design, y, response.raw_y, sample.df)
            if directions is not None:
                note = ResidualisedData(directions.shape[1])
                response = replace(response, notes=(*response.notes, note))
                sample = replace(
                    sample, basis=np.linalg.qr(np.hstack([sample.basis, directions]))[0]
                )
        return replace(response, sample=sample, detects_residualisation=False)

    @cached_property
    def _are_related(self) -> bool:
        return measure_long_range_correlation(self.sample, self._genome) is not None

    def fix_variance(self, polygenic: PolygenicEffect) -> PolygenicEffect:
        """With one response, all regions share the fitted variance, and so the GLS transform."""
        if self._is_cis:
            return polygenic
        response = self._responses.get_response(None)
        return fix_polygenic_variance(response, self._strong_columns, polygenic)

    def _format_assumption(self, polygenic: PolygenicEffect | None, model: _LeaveOutModel) -> str:
        local = "the effects in LD with a region are few enough to be selected"
        if self._is_cis:
            local = "no effect outside a window is in LD with it"
        if polygenic is None:
            return local
        features = "the other chromosomes" if model.is_chromosome else "distant features"
        return f"{polygenic.format_assumption(features)}, and {local}"

    @cached_property
    def _design(self) -> Design:
        return self.sample.build_ungrouped_design()

    @cached_property
    def relationship_matrix(self) -> RelationshipMatrix:
        """Of all of X."""
        return RelationshipMatrix(self.sample, self._design)

    @cached_property
    def _strong_columns(self) -> Indices:
        """Selected once, under the polygenic effect of all features."""
        is_one_region = all(len(item.columns) == len(self._columns) for item in self._regions.found)
        if self._is_cis or is_one_region or not self._design.n_features:
            return _EMPTY
        response = self._responses.get_response(None)
        polygenic = self.relationship_matrix.decompose_gram(
            self.relationship_matrix.gram, self.sample
        )
        return select_strong_columns(response, self._design, polygenic)


class _LeaveOutModel:
    """The polygenic effect of all but the ``excluded`` columns, decomposed on first use."""

    def __init__(self, planner: Planner, excluded: Indices, *, is_chromosome: bool) -> None:
        self._planner, self.excluded, self.is_chromosome = planner, excluded, is_chromosome
        self._cached: tuple[Indices, PolygenicEffect] | None = None

    def get_effect(self, sample: AnalysisSample) -> PolygenicEffect | None:
        """The effect on the rows of ``sample``, or None if no column remains."""
        if self._gram is None:
            return None
        if self._cached is None or not np.array_equal(self._cached[0], sample.rows):
            effect = self._planner.relationship_matrix.decompose_gram(self._gram, sample)
            self._cached = sample.rows, self._planner.fix_variance(effect)
        return self._cached[1]

    @cached_property
    def _gram(self) -> Floats | None:
        if len(self.excluded) == len(self._planner.sample.columns):
            return None
        return self._planner.relationship_matrix.exclude_columns(self.excluded)
