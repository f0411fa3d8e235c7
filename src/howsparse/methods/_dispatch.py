"""The choice of method."""

from howsparse.data import Problem
from howsparse.methods.sequence import Procedure, Settings


def start_method(problem: Problem, settings: Settings) -> Procedure:
    """Set the chosen method up on a problem. Methods load on use, as Numba is slow to import."""
    if settings.method == "witness":
        from howsparse.methods.witness import start_witness

        return start_witness(problem, settings)
    from howsparse.methods.paper import METHODS

    return METHODS[settings.method](problem, settings)
