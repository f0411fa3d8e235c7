"""Test how sparse a linear regression is, and bound the number of features that matter."""

from importlib import import_module

from howsparse._errors import ConvergenceWarning, HowsparseError, InfeasibleError, InputError
from howsparse.analyses import (
    Needed,
    Options,
    Region,
    SensitivityCase,
    SparsityCurve,
    SparsityScan,
    SparsitySensitivity,
    diagnose_summary,
    sparsity_bound,
    sparsity_bound_from_summary,
    sparsity_bound_from_zscores,
    sparsity_bound_many,
    sparsity_curve,
    sparsity_curve_from_summary,
    sparsity_scan,
    sparsity_scan_from_summary,
    sparsity_sensitivity,
    sparsity_test,
    sparsity_test_from_summary,
    sparsity_test_from_zscores,
    sparsity_test_many,
)
from howsparse.data import DataSummary
from howsparse.genetics import Interval
from howsparse.methods.summary import SummaryDiagnostics
from howsparse.planning import (
    Condition,
    DetectableSignal,
    ExtraSignal,
    LevelCheck,
    NullCase,
    Power,
    PowerCurve,
    PropertyS,
    SampleSize,
    SeparationRate,
    check_level,
    detectable_signal,
    power,
    power_curve,
    property_s,
    sample_size,
    separation_rate,
)
from howsparse.results import (
    Landscape,
    MethodSummary,
    Part,
    Signal,
    SparsityBound,
    SparsityTest,
    WitnessFit,
)
from howsparse.simulation import Simulation, simulate
from howsparse.storage import Matrix

__version__ = "0.3.0"

__all__ = [
    "Condition",
    "ConvergenceWarning",
    "DataSummary",
    "DetectableSignal",
    "ExtraSignal",
    "HowsparseError",
    "InfeasibleError",
    "InputError",
    "Interval",
    "Landscape",
    "LevelCheck",
    "Matrix",
    "MethodSummary",
    "Needed",
    "NullCase",
    "Options",
    "Part",
    "Power",
    "PowerCurve",
    "PropertyS",
    "Region",
    "SampleSize",
    "SensitivityCase",
    "SeparationRate",
    "Signal",
    "Simulation",
    "SparsityBound",
    "SparsityCurve",
    "SparsityScan",
    "SparsitySensitivity",
    "SparsityTest",
    "SummaryDiagnostics",
    "WitnessFit",
    "check_level",
    "detectable_signal",
    "diagnose_summary",
    "power",
    "power_curve",
    "property_s",
    "sample_size",
    "separation_rate",
    "simulate",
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


def __getattr__(name: str) -> object:
    """Load the folders that need heavy libraries when they are first named."""
    if name in ("estimators", "files", "report"):
        return import_module(f"howsparse.{name}")
    raise AttributeError(f"module 'howsparse' has no attribute {name!r}")
