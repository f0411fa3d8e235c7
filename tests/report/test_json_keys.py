"""JSON of format version 1 keeps its keys and their types.

json_v1_keys.json is the output of running this file as a script with release 0.2.
"""

import dataclasses
import json
from pathlib import Path

import numpy as np
import pandas as pd

import howsparse

# Their JSON has exactly their fields, so they are checked without a simulation.
PLANNING_TYPES = [
    "Condition",
    "DetectableSignal",
    "ExtraSignal",
    "LevelCheck",
    "NullCase",
    "Power",
    "PowerCurve",
    "PropertyS",
    "SampleSize",
    "SeparationRate",
]
JSON_TYPES = {bool: "boolean", int: "number", float: "number", str: "string"}


def list_typed_paths(value, path):
    """The path of each key, and that of each value that is not null, with its type."""
    yield path
    if isinstance(value, dict):
        for key, item in value.items():
            yield from list_typed_paths(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from list_typed_paths(item, f"{path}[]")
    elif value is not None:
        yield f"{path}: {JSON_TYPES[type(value)]}"


def compute_results():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.standard_normal((80, 12))).add_prefix("x")
    y = 2 * (X["x0"] + X["x6"]) + rng.standard_normal(80)
    genome = {"positions": 1000 * np.arange(1, 13), "chromosomes": ["1"] * 12}
    regions = {"first": range(6), "second": range(6, 12)}
    return {
        "bound": howsparse.sparsity_bound(X, y).with_positions(**genome),
        "test": howsparse.sparsity_test(X, y, 1),
        "curve": howsparse.sparsity_curve(X, y, noise="gaussian"),
        "scan": howsparse.sparsity_scan(X, y, regions, noise="gaussian", **genome),
        "zscores": howsparse.sparsity_bound_from_zscores([9.0, 0.1, -0.4]),
        "summary": howsparse.sparsity_bound_from_summary(np.eye(3), [9.0, 0.1, -0.4], 500),
        "rate": howsparse.separation_rate(200, 1000, 3),
    }


def collect_paths():
    paths = {
        name: set(list_typed_paths(json.loads(result.to_json()), ""))
        for name, result in compute_results().items()
    }
    for name in PLANNING_TYPES:
        fields = dataclasses.fields(getattr(howsparse, name))
        paths[name] = {field.metadata.get("text_attribute", field.name) for field in fields}
    return paths


def test_no_key_of_version_1_is_removed_or_changes_its_type():
    expected = json.loads(Path(__file__).with_name("json_v1_keys.json").read_text("utf-8"))
    actual = collect_paths()
    removed = {name: set(paths) - actual[name] for name, paths in expected.items()}
    assert {name: paths for name, paths in removed.items() if paths} == {}


def drop_parent_paths(paths):
    """A path is redundant beside one that extends it."""
    parents = {path[:index] for path in paths for index, char in enumerate(path) if char in ".[:"}
    return sorted(paths - parents)


if __name__ == "__main__":
    leaves = {name: drop_parent_paths(paths) for name, paths in collect_paths().items()}
    print(json.dumps(leaves, indent=1))
