"""One pass over X, which scores every column against a fit and against its null replicates."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from howsparse._compile import compiled
from howsparse._types import Floats
from howsparse.covariance.bootstrap import Batch, ScoreVariances, build_shifts, mix_row
from howsparse.design import Block, Design
from howsparse.search import MIN_SCORED_NORM, NEARLY_COLLINEAR_NORM

EFFECT_VARIANCE = 4.0
"""Effects of two standard errors are too small for "few", and too rare for "many"."""
_RATE = EFFECT_VARIANCE / (2 + 2 * EFFECT_VARIANCE)
_SATURATION = 64.0  # A larger z² is for "few" to see, and would overflow the product.
_COLUMNS_PER_STEP = 4  # Single precision holds the product of so many saturated terms.
_MAX_PRODUCT, _STEPS_PER_LOG = 1e60, 6  # A double holds this product times so many of those.
PLOTTED_SCORE_COUNT = 30
"""As many of the largest scores as a plot can show."""


def compute_precisions(norms: Floats, own: Floats | float, df: int, studentising: float) -> Floats:
    """1/variance of scores: the pooled variance, raised toward each score's own if that is more."""
    pooled = np.maximum(norms, MIN_SCORED_NORM) / df
    return 1 / (pooled + studentising * np.maximum(own - pooled, 0))


class ColumnScores(NamedTuple):
    """The scores of some columns against one fit."""

    products: Floats
    """With the residual, and then with the fit's basis."""
    robust_variances: Floats
    """The bootstrap variance of each column's score."""
    precisions: Floats
    """0 for those that the support nearly spans, which single precision cannot score."""


class PassResult(NamedTuple):
    """What a pass has found, in a block or in all of X."""

    columns: ColumnScores | None
    summary: Floats
    """`summarise_strata`, for all replicates."""
    top_scores: Floats
    """The largest |z| for each of the vectors to rank, in no order."""
    image: Floats | float
    """XXᵀQ for the fit's basis Q, where it was asked for."""


@dataclass(frozen=True, eq=False)
class ScoringPass:
    """The work of a pass. It may run in another process, so it holds arrays and not the fit."""

    vectors: Floats
    """The residual and the fit's basis, with scaled rows."""
    sizes: Floats
    """The squared norm of each column, or 0 for a member of the support."""
    variances: ScoreVariances | None
    df: int
    studentising: float
    odds: float
    cached_scores: ColumnScores | None = None
    """What an earlier pass found."""

    def score_design(
        self, design: Design, batches: list[Batch], ranked: Floats, with_image: bool
    ) -> PassResult:
        """Summarise the replicates of some batches, and rank the scores of a few vectors."""

        def process_block(block: Block, part: slice) -> PassResult:
            columns = self._score_columns(block, part)
            loadings = columns.products[:, 1:]
            return PassResult(
                None if self.cached_scores else columns,
                np.hstack([np.empty((3, 0)), *self._summarise_batches(block, columns, batches)]),
                find_top_scores(block.correlate(ranked), columns.precisions)
                if ranked.size
                else ranked.T,
                block.combine(loadings) if with_image else 0.0,
            )

        blocks = []
        image: Floats | float = 0.0
        for found in design.map_blocks(process_block):
            blocks.append(found[:-1])
            image += found.image
        columns, summaries, tops = zip(*blocks, strict=True)
        whole = self.cached_scores or ColumnScores(*map(np.concatenate, zip(*columns, strict=True)))
        return PassResult(whole, join_summaries(*summaries), np.hstack(tops), image)

    def _score_columns(self, block: Block, part: slice) -> ColumnScores:
        if self.cached_scores:
            return ColumnScores(*(values[part] for values in self.cached_scores))
        vectors, sizes, variances = self.vectors, self.sizes[part], self.variances
        both = block.correlate(np.hstack([vectors, variances.vectors]) if variances else vectors)
        products, further = both[:, : vectors.shape[1]], both[:, vectors.shape[1] :]
        norms = sizes - np.einsum("ij,ij->i", products[:, 1:], products[:, 1:])
        own = (
            variances.evaluate(block, products[:, 1:], further)
            if variances
            else np.zeros(len(norms))
        )
        precisions = compute_precisions(norms, own, self.df, self.studentising)
        return ColumnScores(
            products, own, (precisions * (norms > NEARLY_COLLINEAR_NORM * sizes)).astype(np.float32)
        )

    def _summarise_batches(
        self, block: Block, columns: ColumnScores, batches: list[Batch]
    ) -> Iterator[Floats]:
        if not batches:
            return
        all_parts = block.correlate_strata([batch.base for batch in batches], batches[0].strata)
        for parts, (_, _, coordinates, scales) in zip(all_parts, batches, strict=True):
            fitted = columns.products[:, 1:] @ coordinates if len(coordinates) else coordinates
            yield summarise_strata(parts, fitted, scales, columns.precisions, self.odds)


def join_summaries(*summaries: Floats) -> Floats:
    """The summary of several sets of columns."""
    stacked = np.array(summaries)
    return np.vstack([stacked[:, 0].max(axis=0), stacked[:, 1:].sum(axis=0)])


def find_top_scores(scores: Floats, precisions: Floats) -> Floats:
    """The largest |z| in each column of ``scores``, as a row."""
    sizes = np.abs(np.ascontiguousarray(scores.T)) * np.sqrt(precisions)
    return (
        np.partition(sizes, -PLOTTED_SCORE_COUNT)[:, -PLOTTED_SCORE_COUNT:]
        if sizes.shape[1] > PLOTTED_SCORE_COUNT
        else sizes
    )


def summarise_scores(scores: Floats, precisions: Floats, odds: float) -> Floats:
    """`summarise_strata`, for scores that are already computed."""
    parts, ones = (
        np.array(scores[:, None], np.float32, order="C"),
        np.ones(scores.shape[1], np.float32),
    )
    return summarise_strata(parts, np.empty((0, len(ones)), np.float32), ones, precisions, odds)


def summarise_strata(
    parts: Floats, fitted: Floats, scales: Floats, precisions: Floats, odds: float
) -> Floats:
    """For each replicate: max z², Σ log(1 + odds·exp(rate·z²)) and Σ score², over the columns.

    A score is the mixture of its ``parts``, less ``fitted`` if that has rows, times the replicate's
    scale, and z² = score²·precision. Any fixed function of z² gives a valid test, so exp(8u) is
    replaced by (1 + u + u²/2)⁸ and z² is capped inside it. That vectorises, and lets many terms be
    multiplied before one logarithm is taken.
    """
    _, stratum_count, base_count = parts.shape
    summary = np.zeros((4, len(scales)))
    summary[3] = 1
    _accumulate_summary(
        parts,
        fitted,
        scales,
        precisions,
        np.float32(odds),
        build_shifts(stratum_count, base_count),
        summary,
        np.zeros((_COLUMNS_PER_STEP + 2, len(scales)), np.float32),
        np.zeros((2, _COLUMNS_PER_STEP), np.float32),
        np.empty((stratum_count, 2 * base_count), np.float32),
    )
    return summary[:3]


@compiled
def _accumulate_summary(
    parts: Floats,
    fitted: Floats,
    scales: Floats,
    precisions: Floats,
    odds: np.float32,
    shifts: np.ndarray,
    summary: Floats,
    scores: Floats,
    factors: Floats,
    scratch: Floats,
) -> None:
    """The caller allocates the work arrays, since each allocation here takes long to compile."""
    n_columns, replicate_count = len(parts), len(scales)
    product, peak, total = summary[3], scores[-2], scores[-1]
    weights, odds_by_column = factors[0], factors[1]
    one, half = np.float32(1), np.float32(0.5)
    rate, cap = np.float32(_RATE / 8), np.float32(_SATURATION)
    for step, first in enumerate(range(0, n_columns, _COLUMNS_PER_STEP)):
        for c in range(_COLUMNS_PER_STEP):
            j = first + c
            if j >= n_columns:
                odds_by_column[c] = 0
                for b in range(replicate_count):
                    scores[c, b] = 0
                continue
            mix_row(scores, c, parts, j, shifts, scratch)
            weights[c], odds_by_column[c] = precisions[j], odds
            if len(fitted):
                for b in range(replicate_count):
                    scores[c, b] -= fitted[j, b]
        for b in range(replicate_count):
            squares, highest, factor = total[b], peak[b], one
            for c in range(_COLUMNS_PER_STEP):
                square = scores[c, b] * scales[b]
                square *= square
                squares += square
                square *= weights[c]
                highest = max(highest, square)
                growth = rate * min(square, cap)
                growth = one + growth * (one + half * growth)
                for _ in range(3):
                    growth *= growth
                factor *= one + odds_by_column[c] * growth
            total[b], peak[b] = squares, highest
            product[b] *= factor
        if step % _STEPS_PER_LOG == 0:
            for b in range(replicate_count):
                summary[2, b] += total[b]
                total[b] = 0
                # A logarithm is expensive, and most products are nowhere near overflowing.
                if product[b] > _MAX_PRODUCT:
                    summary[1, b] += np.log(product[b])
                    product[b] = 1.0
    for b in range(replicate_count):
        summary[0, b] = peak[b]
        summary[1, b] += np.log(product[b])
        summary[2, b] += total[b]
