"""Imports follow the layers and the exported names, and heavy libraries load on first use."""

import ast
import subprocess
import sys
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib import import_module
from importlib.util import resolve_name
from pathlib import Path

import pytest

import howsparse

ROOT = Path(howsparse.__file__).parent
# A package may import only from those before it. The private modules at the root serve all.
LAYERS = [
    "storage",
    "design",
    "data",
    "search",
    "solvers",
    "covariance",
    "covariance.bootstrap",
    "models",
    "results",
    "methods.sequence",
    "methods.score_tests",
    "methods.credible_sets",
    "methods.zscores",
    "methods.nonparametric",
    "methods.witness",
    "methods.paper",
    "methods.summary",
    "methods",
    "genetics",
    "analyses.options",
    "analyses.among",
    "analyses.counts",
    "analyses.sensitivity",
    "analyses.curve",
    "analyses.scan",
    "analyses.summary_scan",
    "analyses",
    "simulation",
    "planning",
    "estimators",
    "files",
    "report.records",
    "report",
    "cli",
]
DISPLAY_PACKAGES = {
    "",
    "results",
    "methods.summary",
    "analyses",
    "analyses.curve",
    "analyses.scan",
    "analyses.sensitivity",
    "planning",
}
"""Their result types load `report` inside their display methods."""
HEAVY = ["dask", "joblib", "matplotlib", "numba", "pandas", "polars", "scipy.stats", "sklearn"]


@cache
def read_sources():
    paths = (path for path in ROOT.rglob("*.py") if path.name != "__main__.py")
    return {path.relative_to(ROOT).as_posix(): path.read_text("utf-8") for path in paths}


def get_package(path):
    return path.rpartition("/")[0].replace("/", ".")


def list_imports(path, source):
    """Yield each imported name below `howsparse`, and whether the import is at module level."""
    tree, package = ast.parse(source), f"howsparse.{get_package(path)}".rstrip(".")
    for node in ast.walk(tree):
        names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        for name in names:
            if name.startswith("howsparse."):
                yield name.removeprefix("howsparse."), node in tree.body


def split_package(name):
    package = max(
        (layer for layer in LAYERS if f"{name}.".startswith(f"{layer}.")), key=len, default=""
    )
    return package, name.removeprefix(package).lstrip(".")


def find_violations(path, source):
    own, violations = get_package(path), set()
    rank = LAYERS.index(own) if own else len(LAYERS) * (path == "__init__.py")
    for name, is_module_level in list_imports(path, source):
        package, member = split_package(name)
        if package in ("", own):
            continue
        is_display = package == "report" and own in DISPLAY_PACKAGES and not is_module_level
        if LAYERS.index(package) >= rank and not is_display:
            violations.add(f"{name}: later layer")
        elif member and member not in import_module(f"howsparse.{package}").__all__:
            violations.add(f"{name}: not exported")
    return violations


def sort_modules(sources):
    """A valid load order of the private modules, counting imports inside functions too."""
    graph = {
        path.removesuffix(".py").replace("/", "."): {
            name.rpartition(".")[0] for name, _ in list_imports(path, source)
        }
        for path, source in sources.items()
    }
    return list(TopologicalSorter(graph).static_order())


def test_every_package_has_a_layer():
    packages = {get_package(path) for path in read_sources() if path.endswith("/__init__.py")}
    assert packages == set(LAYERS)


def test_imports_follow_the_layers_and_use_exported_names():
    found = {path: find_violations(path, source) for path, source in read_sources().items()}
    assert {path: violations for path, violations in found.items() if violations} == {}


@pytest.mark.parametrize(
    ("path", "source", "expected"),
    [
        ("design/_a.py", "from howsparse.solvers import Fit", "later layer"),
        ("solvers/_a.py", "def f():\n    from .. import planning", "later layer"),
        ("files/_a.py", "import howsparse.report", "later layer"),
        ("results/_results.py", "from howsparse import report", "later layer"),
        ("_checks.py", "from howsparse.design import Design", "later layer"),
        ("methods/witness/_a.py", "from howsparse.methods.paper import METHODS", "later layer"),
        ("data/_a.py", "from howsparse.design._design import Design", "not exported"),
        ("methods/paper/_a.py", "from howsparse.methods.witness import _kernel", "not exported"),
    ],
)
def test_a_forbidden_import_is_detected(path, source, expected):
    (violation,) = find_violations(path, source)
    assert violation.endswith(expected)


def test_no_modules_import_each_other():
    assert "design._design" in sort_modules(read_sources())
    cycle = {f"a/_{i}.py": f"def f():\n    from ._{1 - i} import g" for i in (0, 1)}
    with pytest.raises(CycleError):
        sort_modules(cycle)


@pytest.mark.parametrize("module", ["howsparse", "howsparse.cli", "howsparse.solvers"])
def test_importing_loads_no_heavy_library(module):
    code = f"import sys, {module}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert module in loaded
    assert [name for name in HEAVY if name in loaded] == []
