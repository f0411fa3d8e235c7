"""Sparse regression on plain arrays. `howsparse.estimators` wraps these for scikit-learn."""

from howsparse.solvers._corrections import debias, keep_largest
from howsparse.solvers._fit import Fit, refit
from howsparse.solvers._l0 import SubsetFit, best_subset, l0_selection
from howsparse.solvers._penalised import mcp, scad, sqrt_lasso
from howsparse.solvers._penalties import paper_penalty, universal_penalty
from howsparse.solvers._thresholded import iterated_sqrt_lasso, thresholded_sqrt_lasso

__all__ = [
    "Fit",
    "SubsetFit",
    "best_subset",
    "debias",
    "iterated_sqrt_lasso",
    "keep_largest",
    "l0_selection",
    "mcp",
    "paper_penalty",
    "refit",
    "scad",
    "sqrt_lasso",
    "thresholded_sqrt_lasso",
    "universal_penalty",
]
