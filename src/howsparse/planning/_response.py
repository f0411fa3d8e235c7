"""The response model that a plan simulates, which defaults to the one that the test expects."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from howsparse._records import Record
from howsparse.data import Problem
from howsparse.planning._notes import SimulatedModel
from howsparse.planning._trials import Trials
from howsparse.simulation import ResponseModel, build_response_model, check_numbers


def inherit_test_response(options: Mapping[str, Any], trials: Trials) -> dict[str, Any]:
    """Return the simulation's options, with defaults from the test's model, event and offset.

    The events and offsets are removed from the test's options, since each replicate has its own.
    """
    inherited: dict[str, Any] = {}
    if (offset := trials.data_options.pop("offset", None)) is not None:
        inherited = {"model": "poisson", "offset": offset}
    if (event := trials.data_options.pop("event", None)) is not None:
        censoring = float(np.mean(check_numbers("event", event, 1) == 0))
        inherited |= {"model": "cox", "censoring": censoring}
    if trials.settings.model is not None:
        inherited["model"] = trials.settings.model
    return inherited | {name: value for name, value in options.items() if value is not None}


def estimate_response_model(problem: Problem, declared: str | None) -> ResponseModel | None:
    """Return the model with the class proportions, censoring or mean count of the problem's y."""
    outcome = problem.outcome
    name = outcome.family if outcome else declared
    values = outcome.values if outcome else problem.raw_y
    if name in (None, "linear"):
        return None
    if outcome and outcome.event is not None:
        return build_response_model(name, censoring=1 - outcome.event.mean())
    if name == "poisson":
        offset = outcome.offset if outcome and outcome.offset is not None else np.zeros(())
        offset = offset - offset.max()
        return build_response_model(
            name, offset=offset + np.log(values.mean() / np.exp(offset).mean())
        )
    counts = np.unique(values, return_counts=True)[1]
    if name == "logistic" and len(counts) > 2:
        return build_response_model(name, classes=[1 - values.mean(), values.mean()])
    return build_response_model(name, classes=counts)


def list_response_notes(response: ResponseModel | None) -> list[Record]:
    """Return the note that names a simulated model, unless it is linear."""
    if response is None:
        return []
    has_classes = response.name in ("logistic", "multinomial", "ordinal")
    proportions = tuple(response.proportions.tolist()) if has_classes else ()
    censoring = response.censoring if response.name == "cox" else None
    return [SimulatedModel(response.name, proportions, censoring)]
