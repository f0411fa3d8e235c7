"""Duplicate columns that can be dropped without reducing the span of any feature."""

import numpy as np

from howsparse._types import Indices
from howsparse.storage import factorise_keys


def select_replacement_columns(originals: Indices, variables: Indices) -> Indices:
    """For each column, select the duplicate that replaces it without reducing any variable's span.

    That is its first duplicate within its own variable. A variable with one distinct column may
    also be replaced by an earlier duplicate in another such variable. Duplicates in wider
    variables are not used, as the result would depend on which variable comes first.
    """
    positions = np.arange(len(originals))
    if np.array_equal(originals, positions):
        return originals
    classes, firsts = factorise_keys(variables * len(originals) + originals)
    within = firsts[classes]
    widths = np.bincount(variables[within == positions])
    is_single = widths[variables] == 1
    first_singles = np.full(len(originals), len(originals))
    np.minimum.at(first_singles, originals[is_single], positions[is_single])
    return np.where(is_single, first_singles[originals], within)
