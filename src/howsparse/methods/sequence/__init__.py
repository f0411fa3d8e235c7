"""The interface of a method, and the sequence of tests over k = 0, 1, 2, ..."""

from howsparse.methods.sequence._notes import EarlyAcceptance, RankLimit
from howsparse.methods.sequence._procedure import (
    CountResult,
    Method,
    Procedure,
    Settings,
    make_settings,
)
from howsparse.methods.sequence._sequence import Progress, is_rejected, run_bound, run_test

__all__ = [
    "CountResult",
    "EarlyAcceptance",
    "Method",
    "Procedure",
    "Progress",
    "RankLimit",
    "Settings",
    "is_rejected",
    "make_settings",
    "run_bound",
    "run_test",
]
