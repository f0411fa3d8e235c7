"""The result types of tests and bounds."""

from howsparse.results._results import (
    MethodName,
    MethodSummary,
    Part,
    PartName,
    Reportable,
    Result,
    SparsityBound,
    SparsityTest,
    WitnessFit,
)
from howsparse.results._signals import COVERAGE, Landscape, Signal

__all__ = [
    "COVERAGE",
    "Landscape",
    "MethodName",
    "MethodSummary",
    "Part",
    "PartName",
    "Reportable",
    "Result",
    "Signal",
    "SparsityBound",
    "SparsityTest",
    "WitnessFit",
]
