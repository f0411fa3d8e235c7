"""Tests and effect estimates of single columns, with accurate small p-values."""

from howsparse.methods.score_tests._effects import add_effect_estimates
from howsparse.methods.score_tests._scores import ScoreTest, compute_robust_tests

__all__ = ["ScoreTest", "add_effect_estimates", "compute_robust_tests"]
