"""Records of the nonlinear terms of a fit, and of the reasons why a fit is saturated."""

from dataclasses import dataclass

from howsparse._records import Record
from howsparse._types import Label


@dataclass(frozen=True)
class SplineTerm(Record):
    """A nonlinear function of one feature. None stands for a covariate."""

    feature: Label | None


@dataclass(frozen=True)
class InteractionTerm(Record):
    """A product of functions of several features. None stands for a covariate."""

    features: tuple[Label | None, ...]


@dataclass(frozen=True)
class LinkTerm(Record):
    """The link function of the GLM ``model_name``, or a spline link if that is None."""

    model_name: str | None = None


@dataclass(frozen=True)
class BoostedTerm(Record):
    """A function of all features of the support, fitted by gradient boosting."""


@dataclass(frozen=True)
class ExactFit(Record):
    """The residual is rounding error."""

    feature_count: int
    nonlinear_terms: tuple[Record, ...] = ()


@dataclass(frozen=True)
class FullRankFit(Record):
    """The support spans the column space of X."""

    rank: int


@dataclass(frozen=True)
class PerfectPrediction(Record):
    """A GLM predicts every response exactly, as under complete separation."""

    model_name: str
    feature_count: int
