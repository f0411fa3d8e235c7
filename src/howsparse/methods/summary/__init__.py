"""Tests from correlations and z-scores, in place of rows of data."""

from howsparse.methods.summary._correlations import FactorCorrelations
from howsparse.methods.summary._diagnostics import SummaryDiagnostics, compute_diagnostics
from howsparse.methods.summary._exact import MAX_SAMPLE_SIZE_RATIO, build_exact_regression
from howsparse.methods.summary._input import MIN_SAMPLE_SIZE, build_locus
from howsparse.methods.summary._interval import (
    compute_conditional_scores,
    evaluate_empty_model,
    search_model_path,
)
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._mixture import Panels, fit_panel_weights
from howsparse.methods.summary._notes import (
    ExcessMismatchNote,
    OutlierNote,
    PanelWeightsNote,
    SignErrorNote,
    UndeclaredMismatchNote,
)
from howsparse.methods.summary._residual_mismatch import allow_residual_mismatch
from howsparse.methods.summary._tolerance import MISMATCH_CAUSES

__all__ = [
    "MAX_SAMPLE_SIZE_RATIO",
    "MIN_SAMPLE_SIZE",
    "MISMATCH_CAUSES",
    "ExcessMismatchNote",
    "FactorCorrelations",
    "Locus",
    "OutlierNote",
    "PanelWeightsNote",
    "Panels",
    "SignErrorNote",
    "SummaryDiagnostics",
    "UndeclaredMismatchNote",
    "allow_residual_mismatch",
    "build_exact_regression",
    "build_locus",
    "compute_conditional_scores",
    "compute_diagnostics",
    "evaluate_empty_model",
    "fit_panel_weights",
    "search_model_path",
]
