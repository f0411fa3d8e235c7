"""The test for correlations that only approximate those behind the z-scores.

It asks whether any one variant remains significant, given a support. The statistics for many small
effects are omitted, because errors in the correlations have the same signature.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from howsparse._progress import report_count, route_progress
from howsparse._random import spawn_stream
from howsparse._records import Record
from howsparse._types import Floats
from howsparse.data import DataSummary
from howsparse.methods.sequence import Progress, is_rejected
from howsparse.methods.summary._describe import describe_support
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._mixed_model import MixedModel, fit_mixed_model
from howsparse.methods.summary._notes import PanelWeightsNote
from howsparse.methods.summary._null_models import IntervalTest, NullModel
from howsparse.methods.summary._tolerance import (
    build_default_tolerance,
    check_mismatch,
    estimate_tolerance,
)
from howsparse.results import MethodSummary, Part, SparsityBound, SparsityTest


@dataclass(frozen=True, eq=False)
class ModelPath:
    """The best null model of each size, up to one that is accepted."""

    locus: Locus
    models: Sequence[NullModel]
    mixed: MixedModel | None = None
    notes: tuple[Record, ...] = ()

    def build_test(self, k0: int, seed: int, progress: Progress = None) -> SparsityTest:
        """The test of "at most k0"."""
        sizes = range(min(k0, self.locus.n_variants) + 1)
        models = [self.models[min(size, len(self.models) - 1)] for size in sizes]
        fields = self._build_fields(models, models[-1], seed, progress)
        pvalue = float(fields["pvalues"][-1])
        return SparsityTest(k0=k0, pvalue=pvalue, statistic=models[-1].statistic, **fields)

    def build_bound(
        self, confidence_level: float, seed: int, progress: Progress = None
    ) -> SparsityBound:
        """The first count that is not rejected, or at which the search ended."""
        sizes = (
            k for k, m in enumerate(self.models) if not is_rejected(m.pvalue, confidence_level)
        )
        lower = next(sizes, len(self.models) - 1)
        decisive = self.models[max(lower - 1, 0)]
        fields = self._build_fields(self.models[: lower + 1], decisive, seed, progress)
        signals = fields["fit"].signals
        return SparsityBound(
            lower=lower, confidence_level=confidence_level, signals=signals, **fields
        )

    def _build_fields(
        self, models: Sequence[NullModel], decisive: NullModel, seed: int, progress: Progress
    ) -> dict[str, Any]:
        locus = self.locus
        with route_progress(progress):
            for size in range(len(models)):
                report_count(size)
        pvalues = np.maximum.accumulate([model.pvalue for model in models])
        pvalues[locus.n_variants :] = 1
        pvalues.flags.writeable = False
        n_samples = round(float(np.median(locus.sample_sizes[: locus.n_variants])))
        return {
            "pvalues": pvalues,
            "witness": tuple(locus.names[j] for j in np.sort(models[-1].support)),
            "parts": (Part("few", decisive.statistic, decisive.pvalue),),
            "method": _describe_method(locus.n_reference, seed),
            "data": DataSummary(n_samples, locus.n_variants, note_records=self.notes),
            "fit": describe_support(locus, self.mixed, models[-1], spawn_stream(seed)),
        }


def search_model_path(
    locus: Locus, max_size: int | None = None, notes: tuple[Record, ...] = ()
) -> ModelPath:
    """Estimate the mismatch, and search for the best null models under it."""
    mixed = fit_mixed_model(locus)
    check_mismatch(locus, mixed)
    tolerance = estimate_tolerance(locus, mixed)
    if locus.panel_weights:
        notes += (PanelWeightsNote(locus.panel_weights),)
    models = IntervalTest(locus, tolerance).search_models(max_size)
    return ModelPath(locus, models, mixed, (*tolerance.notes, *notes))


def evaluate_empty_model(locus: Locus) -> ModelPath:
    """The test of no effect on the marginal scores, which reads no correlations."""
    residuals = np.abs(locus.scores) / np.sqrt(1 + locus.missing_variance)
    empty = NullModel(np.empty(0, np.intp), np.empty(0), residuals[: locus.n_variants])
    return ModelPath(locus, [empty])


def compute_conditional_scores(locus: Locus) -> Floats:
    """Each variant's standardised residual given the covariates, at the default tolerance."""
    test = IntervalTest(locus, build_default_tolerance(locus))
    return test.evaluate_model(np.empty(0, np.intp), np.empty(0)).residuals


def _describe_method(n_reference: float | None, seed: int) -> MethodSummary:
    """The assumptions and settings of the interval test."""
    source = "the error of the correlations is within what their mismatch with the z-scores shows"
    settings: dict[str, object] = {"noise": "gaussian", "model": "linear"}
    if n_reference is not None:
        settings["n_reference"] = round(n_reference)
        source = (
            "the correlations come from a reference panel, and their error is within what its size "
            "or their mismatch with the z-scores implies"
        )
    assumptions = (
        "the mean of y is linear in the features, and every feature that matters is among them",
        "the rows are independent",
        source,
        "the search found a set of features as good as the true one",
    )
    return MethodSummary("witness", assumptions, "asymptotic", tuple(settings.items()), seed)
