"""The tests of Carpentier and Verzelen (arXiv 1901.08802), each with a p-value."""

from howsparse.methods.paper._methods import METHODS
from howsparse.methods.paper._notes import (
    PrintedRuleLevel,
    UnconvergedSolver,
    UnconvergedSubsetSearch,
    UnreliableSubsetSearch,
    UnusedSigma,
)
from howsparse.methods.paper._options import check_missing_values

__all__ = [
    "METHODS",
    "PrintedRuleLevel",
    "UnconvergedSolver",
    "UnconvergedSubsetSearch",
    "UnreliableSubsetSearch",
    "UnusedSigma",
    "check_missing_values",
]
