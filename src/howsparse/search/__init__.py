"""The search for the best subsets of features, and least squares on a support."""

from howsparse.search._fit import (
    MIN_SCORED_NORM,
    NEARLY_COLLINEAR_NORM,
    Partials,
    Regression,
    SupportFit,
    find_independent_columns,
    scale_rows,
)
from howsparse.search._kernels import COLLINEAR
from howsparse.search._ranking import (
    compute_ric_penalty,
    compute_rss_path,
    find_largest,
    run_forward_selection,
    select_by_ric,
)
from howsparse.search._subset_search import SubsetSearch, create_search
from howsparse.search._supports import EXACT_FIT, BestSupports

__all__ = [
    "COLLINEAR",
    "EXACT_FIT",
    "MIN_SCORED_NORM",
    "NEARLY_COLLINEAR_NORM",
    "BestSupports",
    "Partials",
    "Regression",
    "SubsetSearch",
    "SupportFit",
    "compute_ric_penalty",
    "compute_rss_path",
    "create_search",
    "find_independent_columns",
    "find_largest",
    "run_forward_selection",
    "scale_rows",
    "select_by_ric",
]
