"""The public analyses."""

from howsparse.analyses.counts import (
    diagnose_summary,
    sparsity_bound,
    sparsity_bound_from_summary,
    sparsity_bound_from_zscores,
    sparsity_bound_many,
    sparsity_test,
    sparsity_test_from_summary,
    sparsity_test_from_zscores,
    sparsity_test_many,
)
from howsparse.analyses.curve import (
    Needed,
    SparsityCurve,
    sparsity_curve,
    sparsity_curve_from_summary,
)
from howsparse.analyses.options import Options
from howsparse.analyses.scan import Region, SparsityScan, sparsity_scan
from howsparse.analyses.sensitivity import (
    SensitivityCase,
    SparsitySensitivity,
    sparsity_sensitivity,
)
from howsparse.analyses.summary_scan import sparsity_scan_from_summary

__all__ = [
    "Needed",
    "Options",
    "Region",
    "SensitivityCase",
    "SparsityCurve",
    "SparsityScan",
    "SparsitySensitivity",
    "diagnose_summary",
    "sparsity_bound",
    "sparsity_bound_from_summary",
    "sparsity_bound_from_zscores",
    "sparsity_bound_many",
    "sparsity_curve",
    "sparsity_curve_from_summary",
    "sparsity_scan",
    "sparsity_scan_from_summary",
    "sparsity_sensitivity",
    "sparsity_test",
    "sparsity_test_from_summary",
    "sparsity_test_from_zscores",
    "sparsity_test_many",
]
