"""The test of one region, given the leads of its neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from howsparse._errors import HowsparseError, InfeasibleError
from howsparse._records import Record
from howsparse._types import Indices, Label
from howsparse.analyses.scan import MergedWindowsNote, Region
from howsparse.analyses.summary_scan._leads import MAX_LD_DISTANCE, Lead, check_linkage
from howsparse.analyses.summary_scan._notes import ConditionedOnLeadsNote, MissingLeadNote
from howsparse.analyses.summary_scan._regions import Leads, PlannedRegion
from howsparse.analyses.summary_scan._study import Statistics, Study
from howsparse.genetics import Variants
from howsparse.methods.sequence import is_rejected
from howsparse.methods.summary import evaluate_empty_model, fit_panel_weights, search_model_path


@dataclass(frozen=True, eq=False)
class FinishedTask:
    """A region whose result needed no genotypes."""

    region: Region

    def run(self) -> list[Region]:
        return [self.region]


@dataclass(frozen=True, eq=False)
class LocusTask:
    """A region with a significant variant. Its own variants come first, then the outside leads."""

    region: Region
    statistics: Statistics
    variants: Variants
    n_variants: int
    confidence_level: float
    seed: int

    def run(self) -> list[Region]:
        try:
            return [self._test_region()]
        except HowsparseError as error:
            return [self.region.with_failure(error)]

    def _test_region(self) -> Region:
        names, notes = self.variants.names(), list(self.region.note_records)
        own, leads = self._select_variants()
        z = np.abs(self.statistics.z[: self.n_variants])
        if z[own].max() < z.max():
            notes.append(MissingLeadNote(names[z.argmax()], float(z.max())))
        index = np.r_[own, leads]
        locus, panels, _ = self.statistics.take(index).read_locus()
        covariates = np.arange(len(own), len(index))
        locus = replace(locus, names=[names[j] for j in index], covariates=covariates)
        if len(panels.labels) > 1:
            locus = fit_panel_weights(locus, panels)
        bound = search_model_path(locus).build_bound(self.confidence_level, self.seed)
        variants = self.variants.take(own)
        bound = bound.with_positions(
            variants.position, variants.chromosome, alleles=(variants.counted, variants.other)
        )
        if len(leads):
            notes.append(ConditionedOnLeadsNote(tuple(names[j] for j in leads)))
        note_records = (*notes, *bound.data.note_records)
        return replace(
            self.region, bound=bound, pvalue=float(bound.pvalues[0]), note_records=note_records
        )

    def _select_variants(self) -> tuple[Indices, Indices]:
        """The region's variants that vary in a panel, and the leads that are linked to them."""
        locus, _, varies = self.statistics.read_locus()
        index = np.flatnonzero(varies)
        own, leads = index[index < self.n_variants], index[index >= self.n_variants]
        if len(own) == 0:
            raise InfeasibleError("None of its variants varies in the reference panel.")
        rows = locus.correlations.read_rows(np.arange(len(own), len(index)))[:, : len(own)]
        positions = self.variants.position
        distances = np.abs(
            positions[leads] - positions[leads].clip(positions[0], positions[own[-1]])
        )
        return own, leads[
            check_linkage(locus, np.abs(rows).max(axis=1), distances, self.statistics.z[leads])
        ]


def generate_tasks(
    study: Study,
    planned: Sequence[PlannedRegion],
    leads: Leads,
    finished: set[Label],
    *,
    confidence_level: float,
    seed: int,
) -> Iterator[FinishedTask | LocusTask]:
    """A task for each region that is not ``finished``."""
    unmatched = (
        study.associations.table.read_variants(study.unmatched_rows)
        if len(study.unmatched_rows)
        else None
    )
    for plan in planned:
        if (plan.windows or (plan.name,))[0] in finished:
            continue
        chromosome, index = (
            plan.interval.chromosome,
            np.arange(plan.variants.start, plan.variants.stop),
        )
        region = Region(plan.name, chromosome, windows=plan.windows, weight=plan.weight)
        if len(index) == 0:
            error = InfeasibleError("It has no variant that is in both the study and the panel.")
            yield FinishedTask(region.with_failure(error))
            continue
        path = evaluate_empty_model(study.statistics.take(index).build_marginal_locus())
        notes: list[Record] = [MergedWindowsNote(len(plan.windows))] if plan.windows else []
        notes += _find_missing_lead(study, plan, unmatched) if unmatched else []
        start, end = study.positions[index[[0, -1]]].tolist()
        pvalue = path.models[0].pvalue
        region = replace(
            region, start=start, end=end, marginal_pvalue=pvalue, note_records=tuple(notes)
        )
        if not is_rejected(pvalue, confidence_level):
            bound = path.build_bound(confidence_level, seed)
            yield FinishedTask(replace(region, bound=bound, pvalue=pvalue))
            continue
        index = np.r_[index, _select_outside_leads(study, plan.variants, leads[chromosome])]
        statistics, variants = study.statistics.take(index), study.read_variants(index, chromosome)
        yield LocusTask(region, statistics, variants, len(plan.variants), confidence_level, seed)


def _select_outside_leads(study: Study, variants: range, leads: Sequence[Lead]) -> Indices:
    """For each nearby lead whose cause could lie outside ``variants``, the best variant there."""
    first, last = study.positions[[variants[0], variants[-1]]].tolist()
    selected = []
    for lead in leads:
        if first - MAX_LD_DISTANCE <= study.positions[lead.index] <= last + MAX_LD_DISTANCE:
            selected += [j for j in lead.alternatives.tolist() if j not in variants][:1]
    return np.unique(np.array(selected, np.intp))


def _find_missing_lead(study: Study, plan: PlannedRegion, unmatched: Variants) -> list[Record]:
    """A note if the region's most significant variant is not in the panel."""
    chromosome, start, end = plan.interval
    nearby = np.flatnonzero((unmatched.position >= start) & (unmatched.position <= end))
    inside = nearby[unmatched.chromosome[nearby] == chromosome]
    z = np.abs(study.unmatched_z[inside])
    if (
        z.max(initial=0)
        <= np.abs(study.statistics.z[plan.variants.start : plan.variants.stop]).max()
    ):
        return []
    return [MissingLeadNote(unmatched.take(inside[[z.argmax()]]).names()[0], float(z.max()))]
