"""Property S, the refit test's condition on the selected support."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from howsparse._checks import check_count, check_positive
from howsparse._errors import InputError
from howsparse.planning._base import Planned
from howsparse.simulation import check_numbers


@dataclass(frozen=True, repr=False)
class PropertyS(Planned):
    """Whether a selected support satisfies the bounds on its size and on the omitted signal."""

    holds: bool
    n_selected: int
    max_selected: float
    missed: float
    """The sum of the squared coefficients outside the set."""
    max_missed: float
    n_small: int
    """The number of effects below the selection threshold."""


def property_s(
    selected: Any,
    coef: Any,
    n_samples: int,
    *,
    sigma: float = 1.0,
    a1: float = 1.0,
    a2: float = 2.0,
    a3: float = 1.0,
) -> PropertyS:
    """Check the paper's property S[a1, a2, a3] of a selected set, given the truth.

    With L = log(p)/n_samples, let M count the non-zero coefficients of size at most a1·σ·√L. The
    property holds if at most a2 times as many features are selected as have effects, and the
    squared coefficients left out sum to at most a3²·σ²·M·L (equation 24 of arXiv 1901.08802v1).

    Parameters
    ----------
    selected : array_like
        Positions of the selected features, or a mask with one entry for each feature.
    coef : array_like of shape (n_features,)
        The true coefficients, on features of variance 1.
    n_samples : int
        The rows on which the set was selected.
    sigma : float, default 1
        The noise's standard deviation.
    a1, a2, a3 : float, default 1, 2 and 1
        The property's constants. The paper's selectors have it with unspecified a1 and a3.

    Returns
    -------
    PropertyS

    Examples
    --------
    >>> from howsparse.planning import property_s
    >>> coef = [2.0, 1.0, 0.01] + [0.0] * 97
    >>> property_s([0, 1], coef, 200).holds, property_s([0, 2], coef, 200).holds
    (True, False)
    """
    coef, rows = check_numbers("coef", coef, 1), check_count("n_samples", n_samples, 1)
    for name, value in {"sigma": sigma, "a1": a1, "a2": a2, "a3": a3}.items():
        check_positive(name, value)
    chosen = np.asarray(list(selected))
    if chosen.dtype != bool and np.isin(chosen, np.arange(len(coef))).all():
        chosen = np.isin(np.arange(len(coef)), chosen)
    if chosen.dtype != bool or chosen.shape != coef.shape or not len(coef):
        raise InputError(
            f"selected must hold positions from 0 to {len(coef) - 1}, or be a mask of length "
            f"{len(coef)}, as coef is; got {selected!r:.60}."
        )
    unit = sigma**2 * math.log(len(coef)) / rows
    n_small = int(np.count_nonzero(coef[coef**2 <= a1**2 * unit]))
    n_selected, max_selected = int(chosen.sum()), float(a2 * np.count_nonzero(coef))
    missed, max_missed = float(np.sum(coef[~chosen] ** 2)), float(a3**2 * n_small * unit)
    holds = n_selected <= max_selected and missed <= max_missed
    return PropertyS(holds, n_selected, max_selected, missed, max_missed, n_small)
