"""Planning a study: the paper's rates, and power, sample size and level by simulation."""

from howsparse.planning._base import Planned
from howsparse.planning._detectable import detectable_signal
from howsparse.planning._level import check_level
from howsparse.planning._notes import (
    ContinuousApproximation,
    GroupedNoise,
    InfeasibleReplicates,
    ReplicatedRows,
    SerialNoise,
    SimulatedModel,
    UnprovedLowerRate,
    UnprovedUpperRate,
)
from howsparse.planning._power import power, power_curve, sample_size
from howsparse.planning._rates import Condition, SeparationRate, separation_rate
from howsparse.planning._results import (
    DetectableSignal,
    ExtraSignal,
    LevelCheck,
    NullCase,
    Power,
    PowerCurve,
    SampleSize,
    Simulated,
)
from howsparse.planning._selection import PropertyS, property_s

__all__ = [
    "Condition",
    "ContinuousApproximation",
    "DetectableSignal",
    "ExtraSignal",
    "GroupedNoise",
    "InfeasibleReplicates",
    "LevelCheck",
    "NullCase",
    "Planned",
    "Power",
    "PowerCurve",
    "PropertyS",
    "ReplicatedRows",
    "SampleSize",
    "SeparationRate",
    "SerialNoise",
    "Simulated",
    "SimulatedModel",
    "UnprovedLowerRate",
    "UnprovedUpperRate",
    "check_level",
    "detectable_signal",
    "power",
    "power_curve",
    "property_s",
    "sample_size",
    "separation_rate",
]
