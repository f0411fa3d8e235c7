"""Relatedness and population structure, as correlations between distant variants show them."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from howsparse._records import Record
from howsparse.data import AnalysisSample
from howsparse.genetics._genome import Genome, has_variants
from howsparse.methods.sequence import Settings

_MIN_UNLINKED_DISTANCE = 2_000_000
"""In base pairs. Among unrelated people, LD has decayed long before this."""
_MIN_UNLINKED_COLUMNS = 1000  # Without positions. On an array they span several megabases.
_SAMPLED_COUNT = 400  # Their pairs detect a mean excess of a few percent.
_MAX_CHI2 = 25.0  # Two rare variants with one shared carrier would otherwise dominate the mean.
_MIN_Z = 5.0  # The variance below is approximate, so the threshold is strict.


@dataclass(frozen=True)
class DefaultBackgroundNote(Record):
    """Distant variants are correlated, so ``background=True`` became the default."""

    inflation: float
    """Their mean squared correlation, as a multiple of that in independent samples."""


def resolve_default_background(
    X: Any, sample: AnalysisSample, settings: Settings
) -> tuple[Settings, tuple[Record, ...]]:
    """Enable the background for a genotype file of related samples, unless a keyword decides it."""
    if not (has_variants(X) and is_background_undecided(sample, settings)):
        return settings, ()
    genome = Genome.from_features(X, sample.columns.n_inputs)
    if (inflation := measure_long_range_correlation(sample, genome)) is None:
        return settings, ()
    error_model = settings.error_model
    settings = replace(settings, error_model=replace(error_model, has_background=True))
    return settings, (DefaultBackgroundNote(inflation),)


def is_background_undecided(sample: AnalysisSample, settings: Settings) -> bool:
    """Whether the method supports a background, and no keyword declares the rows' relatedness."""
    is_supported = settings.method == "witness" and not settings.error_model.is_independent
    return is_supported and settings.background is None and sample.kinship is None


def measure_long_range_correlation(sample: AnalysisSample, genome: Genome) -> float | None:
    """The mean of df·r² over distant pairs of variants, if it significantly exceeds 1."""
    step = -(-len(genome.order) // _SAMPLED_COUNT)
    columns = sample.columns.find_columns(genome.order[::step])
    design = sample.select_columns(columns).build_ungrouped_design()
    origins = sample.columns.origins[columns[design.kept]]
    codes, positions = genome.codes[origins], genome.positions[origins]
    min_distance = _MIN_UNLINKED_DISTANCE if genome.has_positions else _MIN_UNLINKED_COLUMNS
    is_distant = codes[:, None] != codes
    is_distant |= np.abs(positions[:, None] - positions) >= min_distance
    if not is_distant.any():
        return None
    r2 = np.square(design.compute_column_gram().astype(float))
    inflation = float(np.minimum(sample.df * r2[is_distant], _MAX_CHI2).mean())
    # Local LD makes the pairs dependent: each counts as often as the product of its LD scores.
    ld_scores = np.maximum(((r2 - 1 / sample.df) * ~is_distant).sum(axis=1), 1)
    standard_error = 2 * np.sqrt(ld_scores @ is_distant @ ld_scores) / is_distant.sum()
    return inflation if inflation > 1 + _MIN_Z * standard_error else None
