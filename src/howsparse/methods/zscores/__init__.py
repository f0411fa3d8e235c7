"""Counting the non-zero means of independent z-scores: the paper's tests t, f and i."""

from howsparse.methods.zscores._counting import ZScores, find_first_intermediate_count
from howsparse.methods.zscores._kernels import evaluate_fourier_kernel, evaluate_intermediate_kernel
from howsparse.methods.zscores._notes import CountExceedsScores, EmptyIntermediateGrid
from howsparse.methods.zscores._tails import compute_gamma_tail

__all__ = [
    "CountExceedsScores",
    "EmptyIntermediateGrid",
    "ZScores",
    "compute_gamma_tail",
    "evaluate_fourier_kernel",
    "evaluate_intermediate_kernel",
    "find_first_intermediate_count",
]
