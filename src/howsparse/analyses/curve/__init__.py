"""The proportion of variance left beyond the best k features, with a confidence band."""

from howsparse.analyses.curve._entry import sparsity_curve, sparsity_curve_from_summary
from howsparse.analyses.curve._notes import BandWidened, CompleteCases
from howsparse.analyses.curve._result import Needed, SparsityCurve

__all__ = [
    "BandWidened",
    "CompleteCases",
    "Needed",
    "SparsityCurve",
    "sparsity_curve",
    "sparsity_curve_from_summary",
]
