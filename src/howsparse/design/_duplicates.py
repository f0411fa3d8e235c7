"""Detection of duplicate columns from a few random projections (fingerprints).

For Gaussian probes, the mean square difference of two fingerprints estimates the squared distance
of the two columns. So sorting finds duplicates, with no p x p matrix and no further pass.
"""

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design._adjustment import SINGLE_PRECISION

N_PROBES = 8
"""With this many, columns 1e-4 apart are misclassified with a probability below 1e-12."""
_TOLERANCE = 2 * SINGLE_PRECISION
_SEED = 0x5EED_C091E5
"""Not a seed that a caller would use, whose covariates could then span the probes."""


def draw_probes(basis: Floats) -> Floats:
    """Standard normal vectors with the covariates projected out."""
    probes = np.random.default_rng(_SEED).standard_normal((len(basis), N_PROBES))
    return probes - basis @ (basis.T @ probes)


def estimate_distances(fingerprints: Floats, others: Floats) -> Floats:
    """Estimated distances between columns of norm 1, up to sign."""
    squares = [np.square(fingerprints - sign * others).mean(axis=-1) for sign in (1, -1)]
    return np.sqrt(np.minimum(*squares))


def find_originals(fingerprints: Floats) -> Indices:
    """For each column, find the first column that it duplicates, or else itself."""
    originals = np.arange(len(fingerprints))
    # Split the clusters wherever one probe separates them, and drop singletons.
    members, clusters = originals, np.zeros(len(originals), np.intp)
    for probe in fingerprints.T:
        keys = np.abs(probe[members])
        order = np.lexsort((keys, clusters))
        linked = (np.diff(keys[order]) <= 3 * _TOLERANCE) & (np.diff(clusters[order]) == 0)
        if not linked.any():
            return originals
        paired = np.append(linked, False) | np.append(False, linked)
        members, clusters = members[order][paired], np.cumsum(np.append(True, ~linked))[paired]

    # Single linkage can chain, so only columns close to a cluster's first member join it.
    while len(members):
        firsts = np.full(clusters[-1] + 1, len(originals))
        np.minimum.at(firsts, clusters, members)
        close = (
            estimate_distances(fingerprints[members], fingerprints[firsts[clusters]]) <= _TOLERANCE
        )
        originals[members[close]] = firsts[clusters[close]]
        members, clusters = members[~close], clusters[~close]
    return originals
