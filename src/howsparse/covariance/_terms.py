"""Typed records of the dependence between rows that an analysis allowed for."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Self

from howsparse._records import Record


class EffectSource(Enum):
    """What defines the covariance of a random effect."""

    GROUP = auto()
    TIME = auto()
    KINSHIP = auto()
    COORDINATES = auto()
    COMMON_SHOCKS = auto()
    """Shocks of each period, on which the units load differently."""
    COLUMN = auto()
    """An ID, a date or an integer covariate with repeated values."""
    BATCHES = auto()
    """Discrete clusters of rows in the leading principal components of X."""
    RANDOM_WALK = auto()
    ALL_FEATURES = auto()
    SIMILAR_ROWS = auto()
    """All features, because the residuals of nearest neighbours in X are correlated."""
    SCREENING = auto()
    """All features, because they were selected by their correlation with y."""
    NUISANCE_FEATURES = auto()
    NUISANCE_FEATURES_AND_KINSHIP = auto()


_KEYWORDS = {
    EffectSource.TIME: "time",
    EffectSource.RANDOM_WALK: "time",
    EffectSource.KINSHIP: "kinship",
    EffectSource.COORDINATES: "coordinates",
    EffectSource.ALL_FEATURES: "background",
    EffectSource.SIMILAR_ROWS: "background",
    EffectSource.SCREENING: "background",
    EffectSource.NUISANCE_FEATURES: "among",
    EffectSource.NUISANCE_FEATURES_AND_KINSHIP: "among",
}


@dataclass(frozen=True)
class DependenceTerm(Record):
    """One component of the dependence between rows."""

    is_declared: bool = field(default=False, kw_only=True)
    """Whether a keyword declared it. Otherwise it was detected in the data."""

    @property
    def keyword(self) -> str:
        """The keyword that declares this kind of dependence."""
        return "groups"

    def drop_estimates(self) -> Self:
        """The term without fitted values, which is equal for all fits of one structure."""
        return self


@dataclass(frozen=True)
class RandomEffectTerm(DependenceTerm):
    """A random effect with a known covariance and a fitted variance."""

    source: EffectSource
    name: str | None = None
    """The column that defines the clusters."""
    variance_proportion: float | None = None
    """The proportion of the total error variance."""

    @property
    def keyword(self) -> str:
        return _KEYWORDS.get(self.source, "groups")

    def drop_estimates(self) -> Self:
        return replace(self, variance_proportion=None)


@dataclass(frozen=True)
class AutoregressionTerm(DependenceTerm):
    """Autoregressive errors, at lags that are multiples of ``period``."""

    period: int = 1
    lag_count: int | None = None
    autocorrelation: float | None = None
    """At the first lag."""
    is_between_periods: bool = False
    """Whether the series is that of the mean errors of the rows with one ``time``."""

    @property
    def keyword(self) -> str:
        return "time"

    def drop_estimates(self) -> Self:
        return replace(self, lag_count=None, autocorrelation=None)


@dataclass(frozen=True)
class WithinFixedEffectsTerm(DependenceTerm):
    """Errors that are correlated within the levels of an absorbed fixed effect."""


@dataclass(frozen=True)
class PredeterminedRegressorsTerm(DependenceTerm):
    """Features that are correlated with earlier errors."""

    @property
    def keyword(self) -> str:
        return "time"


@dataclass(frozen=True)
class PseudoreplicationTerm(DependenceTerm):
    """One value of y for each cluster of similar rows, which were therefore averaged."""

    cluster_count: int


@dataclass(frozen=True)
class VarianceWeighting(Record):
    """The rows were weighted, because the error variance grows with the mean of y."""
