"""The tests of "at most k features matter", on a prepared problem."""

from howsparse.methods._dispatch import start_method

__all__ = ["start_method"]
