"""The statistics: functions of a residual that are large where features are left out."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats
from howsparse.covariance.bootstrap import ErrorDistribution, FittedErrors, Replicates
from howsparse.design import Design
from howsparse.methods.witness._dense import DenseForm
from howsparse.methods.witness._kernel import get_kernel, has_kernel
from howsparse.methods.witness._scoring import (
    EFFECT_VARIANCE,
    PLOTTED_SCORE_COUNT,
    ColumnScores,
    ScoringPass,
    compute_precisions,
    find_top_scores,
    join_summaries,
    summarise_scores,
)
from howsparse.results import PartName
from howsparse.search import SupportFit

# Beyond both, a few skewed errors dominate each score: see "rare features" in benchmarks/level.py.
_MAX_SKEWNESS, _MAX_VARIANCE_SPREAD = 0.5, 0.5


class Summary(NamedTuple):
    """What is known of each of some residuals of norm 1, after one pass over X."""

    peak: Floats
    mixture: Floats
    dense: Floats
    rss: Floats
    """In units of sigma², where that is known."""


class Statistic(NamedTuple):
    """One formula for the observed residual, the null replicates and the swaps."""

    value: Callable[[Summary], Floats]
    applies: Callable[[Design, ErrorDistribution], bool] = lambda design, distribution: True


STATISTICS: dict[PartName, Statistic] = {
    "few": Statistic(lambda summary: summary.peak),
    "some": Statistic(lambda summary: summary.mixture),
    "many": Statistic(
        lambda summary: summary.dense,
        lambda design, distribution: (
            distribution.is_exogenous and has_kernel(design, distribution.clusters)
        ),
    ),
    "rss": Statistic(
        lambda summary: summary.rss, lambda design, distribution: distribution.sigma is not None
    ),
}


def list_statistics(design: Design, distribution: ErrorDistribution) -> tuple[PartName, ...]:
    """The statistics that can be computed."""
    return tuple(name for name, entry in STATISTICS.items() if entry.applies(design, distribution))


def compute_max_z2(residual: Floats, columns: Floats, own: Floats | float, df: int) -> Floats:
    """Among a few projected columns, fully studentised. Leading axes are separate fits."""
    precisions = compute_precisions(np.square(columns).sum(axis=-2), own, df, 1.0)
    return np.max((residual[..., None, :] @ columns)[..., 0, :] ** 2 * precisions, -1, initial=0)


class Statistics:
    """The statistics at one fit, under one distribution. Each `table` is one pass over X."""

    def __init__(
        self, fit: SupportFit, distribution: ErrorDistribution, fitted: FittedErrors, df: int
    ) -> None:
        self._fit, self._distribution, self._fitted = fit, distribution, fitted
        self._design, regression = fit.regression.design, fit.regression
        self.names = list_statistics(self._design, distribution)
        # The prior odds π/√(1 + τ), where a proportion π = 1/√p of the effects have variance τ.
        self.odds = float((self._design.n_features * (1 + EFFECT_VARIANCE)) ** -0.5)
        sizes = regression.squared_norms.copy()
        sizes[fit.support] = 0
        vectors = regression.apply_scale(np.column_stack([fitted.residual, fit.basis])).astype(
            np.float32
        )
        variances = (
            distribution.clusters.prepare_score_variances(fit, fitted.errors)
            if distribution.clusters
            else None
        )
        self._scoring = ScoringPass(vectors, sizes, variances, df, fitted.studentising, self.odds)
        self._ranked: Floats | None = None
        self.dense: DenseForm | None = None

    def evaluate_summary(self, summary: Summary) -> Floats:
        """One row for each name."""
        return np.array([STATISTICS[name].value(summary) for name in self.names])

    def table(self, batches: range) -> Floats:
        """The statistics of some batches of null replicates, after the observed ones at first."""
        fit, distribution, fitted = self._fit, self._distribution, self._fitted
        is_first = not self._scoring.cached_scores
        replicates = [distribution.sample_batch(fitted, fit, index) for index in batches]
        # The plot of a result needs the ranks. Where a pass is expensive, the first one takes them.
        summary = self._run_pass(replicates, with_ranks=is_first and not self._design.in_memory)
        if is_first:
            scores = fit.partials.scores[:, None] / fit.rss**0.5
            summary = np.hstack([summarise_scores(scores, self.precisions, self.odds), summary])
            replicates.insert(
                0, Replicates(fitted.residual[:, None].astype(np.float32), [slice(None)], fit)
            )
            replicates[0].rss *= fit.rss / (distribution.sigma or 1) ** 2
        rss = np.concatenate([batch.rss for batch in replicates])
        dense = self.dense(replicates, summary[2]) if self.dense else rss
        return self.evaluate_summary(Summary(summary[0], summary[1], dense, rss))

    def rank_scores(self) -> Floats:
        """The largest |z| in descending order: a row for the residual and each replicate."""
        if self._ranked is None:
            self._run_pass([], with_ranks=True)
        assert self._ranked is not None
        return self._ranked

    def _run_pass(self, replicates: list[Replicates], with_ranks: bool) -> Floats:
        fit, clusters, kernel = self._fit, self._distribution.clusters, None
        scaled = fit.regression.apply_scale
        if replicates and "many" in self.names and self.dense is None:
            kernel = get_kernel(self._design, clusters)
        ranked = np.empty((len(fit.residual), 0), np.float32)
        if with_ranks:
            few = self._distribution.sample_envelope(self._fitted, fit)
            ranked = np.column_stack([self._fitted.residual, few]).astype(np.float32)
        batches = [batch.build_batch(scaled) for batch in replicates]
        found = self._scoring.score_design(
            self._design, batches, scaled(ranked), bool(kernel and kernel.gram)
        )
        if found.columns and not self._scoring.cached_scores:
            self._store_column_scores(found.columns)
        if kernel:
            self.dense = DenseForm(kernel, fit, clusters, found.image)

        # Columns that the support nearly spans were read again in double precision.
        exact = fit.partials.nearly_collinear_columns.astype(np.float32)
        precisions = self.precisions[fit.partials.nearly_collinear]
        if with_ranks:
            tops = np.sort(
                np.hstack([found.top_scores, find_top_scores(exact.T @ ranked, precisions)])
            )
            self._ranked = tops[:, ::-1][
                :, : min(PLOTTED_SCORE_COUNT, np.count_nonzero(self.precisions))
            ]
        if not (replicates and len(precisions)):
            return found.summary
        scores = np.hstack([batch.compute_products(exact) for batch in replicates])
        further = summarise_scores(scores, precisions, self.odds)
        further[2] = 0  # The pass has counted their squares.
        return join_summaries(found.summary, further)

    def _store_column_scores(self, columns: ColumnScores) -> None:
        """Cache the scores of the first pass, and recompute those of nearly collinear columns."""
        fit, fitted, df = self._fit, self._fitted, self._scoring.df
        self._scoring = replace(self._scoring, cached_scores=columns)
        partials, own = fit.get_partials(columns.products), columns.robust_variances
        own[partials.nearly_collinear] = self._distribution.compute_score_variances(
            fitted.errors, partials.nearly_collinear_columns
        )
        precisions = compute_precisions(partials.norms, own, df, fitted.studentising)
        self.precisions = (precisions * partials.scored).astype(np.float32)
        ratios = own[partials.scored] / partials.norms[partials.scored] * df
        if (
            abs(fitted.skewness) > _MAX_SKEWNESS
            and len(ratios)
            and ratios.std() > _MAX_VARIANCE_SPREAD
        ):
            # The replicates get each term of "some" slightly wrong, and so its sum badly wrong.
            self.names = tuple(name for name in self.names if name != "some")
