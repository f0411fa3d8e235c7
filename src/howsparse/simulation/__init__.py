"""Simulated regressions whose truth is known: designs, effects, noise and the hard priors."""

from howsparse.simulation._dependence import Panel, RowDependence
from howsparse.simulation._designs import DESIGNS, DesignName
from howsparse.simulation._priors import (
    EqualEnergy,
    MatchedMoments,
    Unidentifiable,
    compute_energy_scale,
)
from howsparse.simulation._response import (
    NOISE_LAWS,
    NoiseLaw,
    assign_effects,
    check_numbers,
    sample_noise,
)
from howsparse.simulation._response_model import (
    RESPONSE_OPTIONS,
    ResponseModel,
    build_response_model,
)
from howsparse.simulation._scenario import (
    Scenario,
    build_scenario,
    create_placeholder_response,
    spawn_simulation_stream,
)
from howsparse.simulation._simulate import Simulation, simulate
from howsparse.simulation._structure import RowStructure, build_row_structure

__all__ = [
    "DESIGNS",
    "NOISE_LAWS",
    "RESPONSE_OPTIONS",
    "DesignName",
    "EqualEnergy",
    "MatchedMoments",
    "NoiseLaw",
    "Panel",
    "ResponseModel",
    "RowDependence",
    "RowStructure",
    "Scenario",
    "Simulation",
    "Unidentifiable",
    "assign_effects",
    "build_response_model",
    "build_row_structure",
    "build_scenario",
    "check_numbers",
    "compute_energy_scale",
    "create_placeholder_response",
    "sample_noise",
    "simulate",
    "spawn_simulation_stream",
]
