"""A bound for each locus of a genome, from association results and reference panels."""

from howsparse.analyses.summary_scan._entry import sparsity_scan_from_summary
from howsparse.analyses.summary_scan._notes import (
    ConditionedOnLeadsNote,
    GenomeBuildNote,
    MissingLeadNote,
    NoSignificantVariantNote,
)

__all__ = [
    "ConditionedOnLeadsNote",
    "GenomeBuildNote",
    "MissingLeadNote",
    "NoSignificantVariantNote",
    "sparsity_scan_from_summary",
]
