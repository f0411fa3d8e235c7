"""The tests of a few adjacent regions, with all the data that a worker needs for them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from howsparse._errors import HowsparseError
from howsparse._types import Indices
from howsparse.analyses.among import (
    NuisanceModel,
    PolygenicEffect,
    select_nuisance_columns,
    start_conditional_test,
)
from howsparse.analyses.scan._notes import ExplainedByNeighboursNote
from howsparse.analyses.scan._result import Region
from howsparse.analyses.scan._tail import run_no_effect_test
from howsparse.data import AnalysisSample, Problem, Response
from howsparse.design import Design
from howsparse.methods.sequence import CountResult, Procedure, Settings, run_bound
from howsparse.results import WitnessFit

_NOTED_PVALUE = 1e-3  # A larger marginal p-value would not be a discovery in a scan anyway.
_NOTED_LOG_RATIO = 0.5  # The neighbours then account for half of the evidence.


@dataclass(frozen=True, eq=False)
class FailedRegions:
    """A task that only reports regions which cannot be tested."""

    regions: list[Region]

    def run(self) -> list[Region]:
        return self.regions


@dataclass(frozen=True, eq=False)
class RegionTest:
    """One region. All indices are columns of its task's sample."""

    region: Region
    response: Response
    inside: Indices
    leads: Indices
    candidates: Indices
    """The region's columns, and those that may become covariates."""
    outside_count: int
    """The number of columns of all of X outside the region."""
    nuisance_count: int
    """The same number, in features."""
    fits_all: bool
    """Whether all of those are covariates."""


@dataclass(frozen=True, eq=False)
class RegionTask:
    """Regions on the same rows, under one polygenic effect."""

    sample: AnalysisSample
    tests: list[RegionTest]
    polygenic: PolygenicEffect | None
    strong: Indices
    """The columns with effects at the RIC threshold, in all of X."""
    distant: Indices
    """Those of ``strong`` on other chromosomes."""
    assumption: str
    is_cis: bool
    settings: Settings
    confidence_level: float

    def run(self) -> list[Region]:
        """Each region with its results, or with the error in its data."""
        regions = []
        for test in self.tests:
            try:
                regions.append(self._test_region(test))
            except HowsparseError as error:
                regions.append(test.region.with_failure(error))
        return regions

    def _test_region(self, test: RegionTest) -> Region:
        nuisance = self._build_nuisance_model(test)
        problem, procedure = self._start_test(test, nuisance)
        covariates = nuisance.covariates
        if len(test.leads):
            # No variant outside a locus can replace its leads, so only the other leads compete
            # with them. The further covariates matter from k = 1 on.
            covariates = np.setdiff1d(self.strong, test.inside)
        if np.array_equal(covariates, nuisance.covariates):
            first = run_no_effect_test(procedure)
        else:
            first = self._test_no_effect(test, covariates)
        bound = run_bound(
            problem, _replace_first_count(procedure, first), self.confidence_level, None
        )
        pvalue = marginal_pvalue = float(bound.pvalues[0])
        notes = test.region.note_records
        if len(neighbours := np.setdiff1d(covariates, self.distant)):
            marginal_pvalue = self._test_no_effect(test, self.distant).pvalue
            if marginal_pvalue < _NOTED_PVALUE and pvalue > marginal_pvalue**_NOTED_LOG_RATIO:
                notes += (self._build_neighbours_note(test, neighbours),)
        return replace(
            test.region,
            bound=bound,
            pvalue=pvalue,
            marginal_pvalue=marginal_pvalue,
            note_records=notes,
        )

    def _build_nuisance_model(self, test: RegionTest) -> NuisanceModel:
        if test.fits_all:
            return NuisanceModel(test.nuisance_count, np.setdiff1d(test.candidates, test.inside))
        if self.is_cis:
            feature_count = test.nuisance_count if self.polygenic else 0
            return NuisanceModel(feature_count, self.distant, self.polygenic, self.assumption)
        covariates = select_nuisance_columns(
            test.response,
            self._design,
            test.inside,
            self.polygenic,
            test.outside_count,
            candidates=test.candidates,
            strong=self.strong,
            leads=test.leads,
        )
        return NuisanceModel(test.nuisance_count, covariates, self.polygenic, self.assumption)

    def _start_test(self, test: RegionTest, nuisance: NuisanceModel) -> tuple[Problem, Procedure]:
        return start_conditional_test(test.response, test.inside, nuisance, self.settings)

    def _test_no_effect(self, test: RegionTest, covariates: Indices) -> CountResult:
        """The test of k = 0 given only ``covariates`` and the polygenic effect."""
        nuisance = NuisanceModel(0, covariates, self.polygenic)
        return run_no_effect_test(self._start_test(test, nuisance)[1])

    def _build_neighbours_note(
        self, test: RegionTest, neighbours: Indices
    ) -> ExplainedByNeighboursNote:
        """Rank ``neighbours`` by their correlation with the region's top-scoring column."""
        region = self.sample.select_columns(test.inside).build_ungrouped_design()
        top = np.abs(region.correlate(region.adjust(test.response.raw_y))).argmax(keepdims=True)
        outside = self.sample.select_columns(neighbours).build_ungrouped_design()
        order = np.argsort(
            -np.abs(outside.correlate(region.read_columns(top)[:, 0])), kind="stable"
        )
        labels = self.sample.columns.get_input_labels(neighbours[outside.kept[order]])
        return ExplainedByNeighboursNote(tuple(dict.fromkeys(labels)))

    @cached_property
    def _design(self) -> Design:
        """Only a cis scan has several responses, and it selects no covariates."""
        return self.tests[0].response.sample.build_ungrouped_design()


def _replace_first_count(procedure: Procedure, first: CountResult) -> Procedure:
    """``procedure`` with the result ``first`` at k = 0, and with no fit of an empty witness."""

    def test_count(k: int) -> CountResult:
        return first if k == 0 else procedure.test_count(k)

    def describe_support(support: Indices) -> WitnessFit | None:
        """The residuals of thousands of empty witnesses would only fill the memory."""
        return procedure.describe(support) if procedure.describe and len(support) else None

    return replace(procedure, test_count=test_count, describe=describe_support)
