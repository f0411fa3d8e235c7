"""One null model of y, and its sequential Monte Carlo test. Nothing here searches."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from howsparse._progress import send_heartbeat
from howsparse._records import Record
from howsparse._types import Floats, Indices
from howsparse.covariance.bootstrap import BATCH_SIZE, ErrorDistribution, FittedErrors
from howsparse.methods.sequence import CountResult
from howsparse.methods.witness._bounds import (
    LookAhead,
    bound_combined_pvalue,
    bound_score_pvalue,
    combine_pvalues,
)
from howsparse.methods.witness._calibration import Calibration
from howsparse.methods.witness._components import JointStatistics
from howsparse.methods.witness._notes import ClustersTooLarge
from howsparse.methods.witness._statistics import Statistics, compute_max_z2, list_statistics
from howsparse.models import FullRankFit, MeanFit, MeanModel
from howsparse.results import Part
from howsparse.search import SupportFit

PLAUSIBLE_PVALUE = 0.25
"""A null model with a larger p-value is accepted at all usual levels, and ends the search."""
NEGLIGIBLE_PVALUE = 1e-4
"""Below this, far from any usual level, a bound or an extrapolated tail is precise enough."""
_MAX_BASE_ENTRIES = 60_000_000  # Base replicates times rows in one pass: 240 MB at most.


class _Stage(NamedTuple):
    """A total number of replicates, and the open interval of p-values that need more."""

    replicate_count: int
    low: float
    high: float


# The last stage is for p-values within four standard errors of 0.05, and keeps their standard
# deviation over seeds under 0.005.
_STAGES = (
    _Stage(512, 0.001, 0.16),
    _Stage(1536, 0.01, 0.12),
    _Stage(3072, 0.036, 0.067),
    _Stage(6144, 0.0, 0.0),
)


@dataclass(frozen=True, eq=False)
class NullModel:
    """A support, a mean model fitted on it, and a distribution of the errors."""

    mean_fit: MeanFit
    mean: MeanModel
    distribution: ErrorDistribution

    @property
    def fit(self) -> SupportFit:
        """The least-squares fit that has the model's residual."""
        return self.mean_fit.least_squares

    @property
    def df(self) -> int:
        """The degrees of freedom of the residual."""
        return self.mean.problem.df - len(self.fit.triangle)

    @cached_property
    def fitted_errors(self) -> FittedErrors:
        """The error distribution, fitted to the residual."""
        return self.distribution.fit(self.fit, self.df, self.mean.models_variance)

    def replace_distribution(self, distribution: ErrorDistribution) -> NullModel:
        """The same fit under another error distribution."""
        return replace(self, distribution=distribution)

    def mark_saturated(self, reason: Record) -> NullModel:
        """The same model with a p-value of 1, for ``reason``."""
        return replace(self, mean_fit=replace(self.mean_fit, saturation=reason))


class NullModelTest:
    """The state of a sequential Monte Carlo test, which `start_test` begins.

    Attributes
    ----------
    top_columns : ndarray
        The top-scoring columns that the search supplied, residualised on the support.
    """

    def __init__(self, null_model: NullModel) -> None:
        self.null_model, self.fit = null_model, null_model.fit
        self.names = list_statistics(self.fit.regression.design, null_model.distribution)
        self.pvalue, self.is_final = 1.0, null_model.mean_fit.saturation is not None
        self.top_columns: Floats = np.empty((len(self.fit.residual), 0))
        self._bounds: list[Part] = []
        self._look_ahead_pvalue = np.array(1.0)
        self._table: Floats = np.empty((0, 0))
        self._stage = 0

    @property
    def is_plausible(self) -> bool:
        """Whether the current p-value ends the search."""
        return self.pvalue > PLAUSIBLE_PVALUE

    @property
    def has_replicates(self) -> bool:
        """Whether the p-value comes from replicates, and not from a bound."""
        return self._stage > 0

    @property
    def observed(self) -> Floats:
        """The statistics, once there are replicates."""
        return self._table[:, 0]

    @property
    def pvalue_upper_limit(self) -> float:
        """The p-value plus two Monte Carlo standard errors, unless it is final."""
        if self.is_final:
            return self.pvalue
        return self.pvalue + 2 * math.sqrt(self.pvalue / self._table.shape[1])

    @cached_property
    def statistics(self) -> Statistics:
        """The evaluator of the statistics."""
        model = self.null_model
        if others := model.mean_fit.further_components:
            return JointStatistics([self.fit, *others], model.distribution, model.mean.problem.df)
        return Statistics(self.fit, model.distribution, model.fitted_errors, model.df)

    def bound_pvalue(self, look_ahead: LookAhead | None, top_index: Indices) -> None:
        """Bound the p-value without replicates, by the columns ``top_index`` and by better fits."""
        fit, distribution, df = self.fit, self.null_model.distribution, self.null_model.df
        fitted = self.null_model.fitted_errors
        self.top_columns = fit.residualise_columns(top_index)
        variances = distribution.compute_score_variances(fitted.errors, self.top_columns)
        peak = compute_max_z2(fitted.residual, self.top_columns, variances, df)
        residual_count = 1 + len(self.null_model.mean_fit.further_components)
        score_count = fit.regression.design.n_features * residual_count
        score_pvalue = bound_score_pvalue(peak, score_count, df, distribution)
        self._bounds = [Part("few", float(peak), float(score_pvalue))]
        if look_ahead is not None and distribution.has_look_ahead:
            errors = fitted.estimates * math.sqrt(fit.rss) if distribution.is_robust else None
            gain, self._look_ahead_pvalue = look_ahead(fit.support, np.array(fit.rss), df, errors)
            self._bounds.append(Part("look-ahead", float(gain), float(self._look_ahead_pvalue)))
        self.pvalue = float(
            bound_combined_pvalue(score_pvalue, self._look_ahead_pvalue, len(self.names))
        )
        self.is_final = self.pvalue < NEGLIGIBLE_PVALUE

    def add_replicates(self) -> None:
        """Run the next stage."""
        stage = _STAGES[self._stage]
        batches = range(self._table.shape[1] // BATCH_SIZE, stage.replicate_count // BATCH_SIZE)
        base_count = self.null_model.distribution.base_count
        step = max(_MAX_BASE_ENTRIES // (base_count * len(self.fit.residual)), 1)
        added = [self.statistics.table(batches[i : i + step]) for i in range(0, len(batches), step)]
        self._table = np.hstack([self._table, *added] if self.has_replicates else added)
        self.names = self.statistics.names
        if not self.fit.partials.scored.any():
            self.null_model = self.null_model.mark_saturated(FullRankFit(len(self.fit.support)))
            self.pvalue, self.is_final = 1.0, True
            return
        self._stage += 1
        self.calibration = Calibration(self._table[:, 1:])
        simulated = self.calibration.compute_joint_pvalue(self.observed)
        self.pvalue = float(combine_pvalues(simulated, self._look_ahead_pvalue))
        self.is_final = not stage.low < self.pvalue < stage.high

    def build_result(self, certified: bool) -> CountResult:
        """The p-value, with each statistic that was computed."""
        model, support = self.null_model, self.fit.support
        if (reason := model.mean_fit.saturation) is not None:
            return CountResult(1.0, support=support, certified=certified, notes=(reason,))
        parts = self._bounds
        if self.has_replicates:
            pvalues = self.calibration.compute_marginal_pvalues(self.observed)
            simulated = map(Part, self.names, self.observed.tolist(), pvalues, strict=True)
            parts = [*simulated, *parts[1:]]
        lacks_dense = "many" not in self.names and model.distribution.is_exogenous
        return CountResult(
            self.pvalue,
            min(parts, key=lambda part: part.pvalue).statistic,
            support,
            tuple(parts),
            certified,
            notes=(ClustersTooLarge(),) if lacks_dense else (),
            nonlinear_terms=model.mean_fit.nonlinear_terms,
        )


def start_test(
    null_model: NullModel, look_ahead: LookAhead | None = None, top_index: Indices | None = None
) -> NullModelTest:
    """Bound the p-value, and run the first stage of replicates unless the bound is negligible.

    A search can save the replicates by passing a ``look_ahead`` at its better fits, and
    ``top_index``, a few columns that are likely to have the largest scores.
    """
    send_heartbeat()
    test = NullModelTest(null_model)
    if not test.is_final:
        test.bound_pvalue(look_ahead, np.empty(0, int) if top_index is None else top_index)
    if not test.is_final:
        test.add_replicates()
    return test


def compute_pvalue(null_model: NullModel) -> float:
    """The final p-value of one null model."""
    return find_largest_pvalue([start_test(null_model)]).pvalue


def find_largest_pvalue(tests: Sequence[NullModelTest]) -> NullModelTest:
    """The test of largest p-value, or the first plausible one. Only contenders get replicates."""
    while True:
        leader = max(tests, key=lambda test: test.pvalue_upper_limit)
        if leader.is_final:
            return leader
        leader.add_replicates()
        if leader.is_final and leader.is_plausible:
            return leader
