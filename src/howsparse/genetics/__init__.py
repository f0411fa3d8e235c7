"""Variants, genomic intervals and loci."""

from howsparse.genetics._alleles import (
    MatchNote,
    MatchStatus,
    PanelNote,
    build_match_note,
    harmonise_alleles,
)
from howsparse.genetics._association_notes import (
    InfoNote,
    MatrixNote,
    NonAdditiveModelNote,
    SampleSizeNote,
    ScoreCountNote,
    ScoreSource,
    UnscoredRowsNote,
)
from howsparse.genetics._associations import Associations, Panel, PanelGenotypes, VariantTable
from howsparse.genetics._genome import Genome, Interval, parse_base_pairs
from howsparse.genetics._loci import merge_overlapping_ranges
from howsparse.genetics._relatedness import (
    DefaultBackgroundNote,
    is_background_undecided,
    measure_long_range_correlation,
    resolve_default_background,
)
from howsparse.genetics._variants import Variants

__all__ = [
    "Associations",
    "DefaultBackgroundNote",
    "Genome",
    "InfoNote",
    "Interval",
    "MatchNote",
    "MatchStatus",
    "MatrixNote",
    "NonAdditiveModelNote",
    "Panel",
    "PanelGenotypes",
    "PanelNote",
    "SampleSizeNote",
    "ScoreCountNote",
    "ScoreSource",
    "UnscoredRowsNote",
    "VariantTable",
    "Variants",
    "build_match_note",
    "harmonise_alleles",
    "is_background_undecided",
    "measure_long_range_correlation",
    "merge_overlapping_ranges",
    "parse_base_pairs",
    "resolve_default_background",
]
