"""The choice of mean models for a response."""

from howsparse.covariance import ErrorModel
from howsparse.data import Problem
from howsparse.models._base import (
    Linear,
    MeanModel,
    Model,
)
from howsparse.models._imputation import ImputedLinear, Imputer
from howsparse.models._nonlinear import SplineModel
from howsparse.models._outcome_flexible import build_outcome_models
from howsparse.models._outcome_model import build_glms


def build_mean_models(
    problem: Problem, model: Model | None, error_model: ErrorModel, imputer: Imputer
) -> list[MeanModel]:
    """Return the declared mean model, or else all that the values of y allow."""
    if problem.outcome is not None:
        return build_outcome_models(problem, error_model, imputer, is_declared=model is not None)
    if model in ("logistic", "poisson"):
        return [*build_glms(problem, imputer, model)]
    models: list[MeanModel] = [Linear(problem)]
    if problem.design.missing_counts.any():
        models.append(ImputedLinear(problem, imputer))
    if model is None and not error_model.is_gaussian:
        models += build_glms(problem, imputer)
    if model is None:
        models.append(SplineModel(problem, imputer))
    return models
