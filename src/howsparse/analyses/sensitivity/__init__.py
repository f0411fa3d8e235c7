"""Sensitivity analysis: the lower bound under each of several sets of assumptions."""

from howsparse.analyses.sensitivity._result import CaseName, SensitivityCase, SparsitySensitivity
from howsparse.analyses.sensitivity._run import sparsity_sensitivity

__all__ = ["CaseName", "SensitivityCase", "SparsitySensitivity", "sparsity_sensitivity"]
