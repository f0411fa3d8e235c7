"""A bound for each of many regions, with the rest of the genome in the model."""

from howsparse.analyses.scan._entry import sparsity_scan
from howsparse.analyses.scan._notes import (
    ExplainedByNeighboursNote,
    MergedWindowsNote,
    TermInRegions,
    UnpairedResponsesNote,
)
from howsparse.analyses.scan._result import Region, SparsityScan, build_scan
from howsparse.analyses.scan._runner import ScanTask, exit_on_sigterm, run_tasks

__all__ = [
    "ExplainedByNeighboursNote",
    "MergedWindowsNote",
    "Region",
    "ScanTask",
    "SparsityScan",
    "TermInRegions",
    "UnpairedResponsesNote",
    "build_scan",
    "exit_on_sigterm",
    "run_tasks",
    "sparsity_scan",
]
