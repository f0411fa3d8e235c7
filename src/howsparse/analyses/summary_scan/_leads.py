"""The lead variants of a chromosome, by clumping on conditional z-scores."""

from dataclasses import dataclass, replace

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.analyses.summary_scan._study import Study
from howsparse.methods.summary import Locus, compute_conditional_scores

MIN_LEAD_Z = 4.0
"""A weaker association can hardly make a neighbouring region significant."""
MAX_LD_DISTANCE = 5_000_000
"""LD is ignored beyond this many base pairs. Long-range LD in the MHC spans about as many."""
_PROXY_R2 = 0.5
_MAX_CHI2_DEFICIT = 6.0
"""A proxy whose χ² is lower than the lead's by more has under 5% of the lead's likelihood."""
_BASE_PAIRS_PER_Z = 25_000
"""LD decays about inversely with distance, so a lead affects z-scores over a distance proportional
to its own. Within it, LD is assumed even where the panel is too small to show any."""
_EXCESS_CHI2 = 6.0
"""Beyond the largest n·r² expected by chance, this gives a false link in under 1% of regions."""


@dataclass(frozen=True, eq=False)
class Lead:
    """A variant that no stronger one nearby explains. Variants are indices into the study."""

    index: int
    span: range
    """From the first to the last of its proxies."""
    alternatives: Indices
    """The proxies that could be the cause in its place, strongest first."""


def find_leads(study: Study, variants: range, min_z: float) -> list[Lead]:
    """The leads among the ``variants`` of one chromosome, in genomic order."""
    size = np.abs(study.statistics.z[variants.start : variants.stop])
    candidates = np.flatnonzero(size >= min_z)
    size, candidates = size[candidates], candidates + variants.start
    positions, is_remaining = (
        study.positions[candidates].astype(np.intp),
        np.ones(len(candidates), bool),
    )
    leads = []
    for current in np.argsort(-size, kind="stable").tolist():
        if not is_remaining[current]:
            continue
        is_remaining[current] = False
        start, stop = np.searchsorted(
            positions, positions[current] + np.array([-1, 1]) * MAX_LD_DISTANCE
        )
        nearby = np.r_[start + np.flatnonzero(is_remaining[start:stop]), current]
        locus, _, varies = study.statistics.take(candidates[nearby]).read_locus()
        if not varies[-1]:
            continue
        nearby = nearby[varies][:-1]
        locus = replace(locus, covariates=np.array([len(nearby)]))
        r = locus.correlations.read_rows(locus.covariates)[0, :-1]
        is_linked = check_linkage(
            locus, r, np.abs(positions[nearby] - positions[current]), size[current]
        )
        is_explained = is_linked & (compute_conditional_scores(locus) < min_z)
        is_remaining[nearby[is_explained]] = False
        proxies = np.r_[current, nearby[r**2 >= _PROXY_R2]]
        alternatives = proxies[size[proxies] ** 2 >= size[current] ** 2 - _MAX_CHI2_DEFICIT]
        alternatives = alternatives[np.argsort(-size[alternatives], kind="stable")]
        span = range(candidates[proxies.min()], candidates[proxies.max()] + 1)
        leads.append(Lead(int(candidates[current]), span, candidates[alternatives]))
    return sorted(leads, key=lambda lead: lead.index)


def check_linkage(locus: Locus, r: Floats, distances: Indices, z: Floats | float) -> Mask:
    """Whether a lead can affect a z-score, from their correlation and distance.

    Conditioning on an unlinked lead would only add the panel's sampling error.
    """
    is_significant = (locus.n_reference or 0) * r**2 > locus.selection_penalty + _EXCESS_CHI2
    return is_significant | (r**2 >= _PROXY_R2) | (distances <= _BASE_PAIRS_PER_Z * np.abs(z))
