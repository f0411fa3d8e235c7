"""Models of the mean of y on a support."""

from howsparse.models._base import (
    Linear,
    MeanFit,
    MeanModel,
    Model,
    find_best_supports,
    fit_terms,
    solve_least_squares,
)
from howsparse.models._imputation import Imputer
from howsparse.models._nonlinear import SplineModel, read_covariate_columns
from howsparse.models._outcome_flexible import FlexibleModel
from howsparse.models._outcome_model import LikelihoodModel, is_discrete
from howsparse.models._outcome_records import NonProportionalHazards, NonProportionalOdds
from howsparse.models._outcome_search import compute_wald_statistics
from howsparse.models._records import (
    BoostedTerm,
    ExactFit,
    FullRankFit,
    InteractionTerm,
    LinkTerm,
    PerfectPrediction,
    SplineTerm,
)
from howsparse.models._registry import build_mean_models
from howsparse.models._variance_weights import estimate_variance_scale

__all__ = [
    "BoostedTerm",
    "ExactFit",
    "FlexibleModel",
    "FullRankFit",
    "Imputer",
    "InteractionTerm",
    "LikelihoodModel",
    "Linear",
    "LinkTerm",
    "MeanFit",
    "MeanModel",
    "Model",
    "NonProportionalHazards",
    "NonProportionalOdds",
    "PerfectPrediction",
    "SplineModel",
    "SplineTerm",
    "build_mean_models",
    "compute_wald_statistics",
    "estimate_variance_scale",
    "find_best_supports",
    "fit_terms",
    "is_discrete",
    "read_covariate_columns",
    "solve_least_squares",
]
