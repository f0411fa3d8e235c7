"""Null models in which the features act through any function that boosted trees can fit."""

from howsparse.methods.nonparametric._describe import BoostedWitness
from howsparse.methods.nonparametric._scores import ErrorStructure
from howsparse.methods.nonparametric._screen import (
    Nonlinearity,
    has_enough_rows,
    screen_nonlinearity,
)
from howsparse.methods.nonparametric._search import BoostedSearch
from howsparse.methods.nonparametric._table import FeatureTable
from howsparse.methods.nonparametric._test import SupportTest

__all__ = [
    "BoostedSearch",
    "BoostedWitness",
    "ErrorStructure",
    "FeatureTable",
    "Nonlinearity",
    "SupportTest",
    "has_enough_rows",
    "screen_nonlinearity",
]
