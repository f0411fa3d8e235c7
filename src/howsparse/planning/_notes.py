"""The notes of planning results."""

from dataclasses import dataclass

from howsparse._records import Record


@dataclass(frozen=True)
class SerialNoise(Record):
    """The simulated noise is an AR(1) series."""

    autocorrelation: float
    is_declared: bool


@dataclass(frozen=True)
class GroupedNoise(Record):
    """The simulated noise has a random intercept for each group."""

    group_correlation: float
    is_declared: bool


@dataclass(frozen=True)
class ReplicatedRows(Record):
    """The simulated studies are larger than the caller's X, which has ``row_count`` rows."""

    row_count: int


@dataclass(frozen=True)
class InfeasibleReplicates(Record):
    """The test raised `InfeasibleError` in some replicates, last with ``message``."""

    failure_count: int
    replicate_count: int
    message: str


@dataclass(frozen=True)
class ContinuousApproximation(Record):
    """A discrete response was simulated as a continuous one."""


@dataclass(frozen=True)
class UnprovedLowerRate(Record):
    """The lower rate's theorem needs p ≥ 2n, which does not hold."""


@dataclass(frozen=True)
class UnprovedUpperRate(Record):
    """The upper rate's theorem needs a sample-size condition that does not hold."""

    condition: str


@dataclass(frozen=True)
class SimulatedModel(Record):
    """The simulated responses follow a model that is not linear."""

    name: str
    class_proportions: tuple[float, ...]
    censoring: float | None
