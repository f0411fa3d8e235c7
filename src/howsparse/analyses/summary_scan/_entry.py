"""The public scan from summary statistics."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from howsparse._checks import check_count, check_probability, resolve_seed
from howsparse._errors import InputError
from howsparse._types import Label, Seed
from howsparse.analyses.counts import accept_summary_options
from howsparse.analyses.options import limit_threads
from howsparse.analyses.scan import SparsityScan, build_scan, run_tasks
from howsparse.analyses.summary_scan._leads import MIN_LEAD_Z, find_leads
from howsparse.analyses.summary_scan._notes import NoSignificantVariantNote
from howsparse.analyses.summary_scan._regions import (
    parse_regions,
    plan_given_regions,
    plan_significant_loci,
)
from howsparse.analyses.summary_scan._study import build_study
from howsparse.analyses.summary_scan._task import generate_tasks
from howsparse.data import DataSummary
from howsparse.genetics import Associations, Panel, parse_base_pairs
from howsparse.methods.summary import MIN_SAMPLE_SIZE

_FALLBACK_WINDOW = 1_000_000
"""The regions of a study without a significant variant, in base pairs."""


@accept_summary_options
def sparsity_scan_from_summary(
    associations: Associations,
    panel: Panel | Sequence[Panel] | Mapping[Label, Panel],
    regions: Any = None,
    *,
    n_samples: int | None = None,
    pvalue_threshold: float = 5e-8,
    flank: int | str = "500kb",
    confidence_level: float = 0.95,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    checkpoint: str | os.PathLike[str] | None = None,
) -> SparsityScan:
    """Bound the number of causal variants in each locus, from a GWAS and a reference panel.

    Each region gets the test of `sparsity_bound_from_summary` with ``n_reference``, given the lead
    variants of the regions that are in LD with it. Its level is asymptotic. LD is computed for one
    region at a time, and a region that cannot be tested gets the reason in its ``error``.

    Parameters
    ----------
    associations : Associations
        From `howsparse.files.read_associations`.
    panel : Panel, or a list or dict of them
        From `howsparse.files.read_panel`. The weights of several panels are fitted in each region.
        Positions are those of the first.
    regions : str, int or dict, optional
        The width of adjacent windows, such as "1Mb"; "chromosome"; or intervals by name, as
        `howsparse.files.read_regions` gives them. Abutting regions are merged where the proxies of
        a lead span them. By default, the loci around the significant variants or, without
        any, windows of 1 Mb.
    n_samples : int, optional
        The study's size. It replaces the file's column of sample sizes.
    pvalue_threshold : float, default 5e-8
        The p-value below which a variant is significant.
    flank : int or str, default "500kb"
        How far a default locus extends on each side of a significant lead.
    confidence_level : float, default 0.95
        Of each region's bound. Discoveries are called at a false discovery rate of 1 minus this.
    rng, n_jobs, progress, checkpoint
        As in `sparsity_scan`.

    Returns
    -------
    SparsityScan
    """
    from scipy.special import ndtri

    confidence_level = check_probability("confidence_level", confidence_level)
    min_z = -float(ndtri(check_probability("pvalue_threshold", pvalue_threshold) / 2))
    flank, regions, seed = parse_base_pairs(str(flank)), parse_regions(regions), resolve_seed(rng)
    if n_samples is not None:
        n_samples = check_count("n_samples", n_samples, MIN_SAMPLE_SIZE)
    if not isinstance(associations, Associations):
        raise InputError(
            "associations must come from howsparse.files.read_associations; got "
            f"{associations!r:.60}."
        )
    study = build_study(associations, _label_panels(panel), n_samples, min_z)
    with limit_threads(1):
        leads = {
            chromosome: find_leads(study, variants, min(MIN_LEAD_Z, min_z))
            for chromosome, variants in study.chromosomes.items()
        }
    planned = plan_significant_loci(study, leads, min_z, flank) if regions is None else []
    notes = (NoSignificantVariantNote(pvalue_threshold),) * (regions is None and not planned)
    # Loci are selected among all variants, so their adjustment counts all of them.
    total_weight = len(study.rows) if planned else None
    planned = planned or plan_given_regions(study, leads, regions or _FALLBACK_WINDOW)
    sample_size = round(float(np.median(study.statistics.sample_sizes)))

    def compute_fingerprint() -> str:
        import joblib

        options = regions, pvalue_threshold, flank, confidence_level, seed
        return joblib.hash([*study.list_fingerprint_inputs(), options])

    results = run_tasks(
        partial(
            generate_tasks, study, planned, leads, confidence_level=confidence_level, seed=seed
        ),
        [name for plan in planned for name in plan.windows or (plan.name,)],
        n_jobs=n_jobs,
        progress=progress,
        checkpoint=checkpoint,
        compute_fingerprint=compute_fingerprint,
    )
    return build_scan(
        results,
        confidence_level=confidence_level,
        data=DataSummary(sample_size, len(study.rows), note_records=study.notes),
        has_positions=True,
        note_records=notes,
        total_weight=total_weight,
    )


def _label_panels(panel: Any) -> Mapping[Label, Panel]:
    listed = list(panel.values()) if isinstance(panel, Mapping) else panel
    listed = listed if isinstance(listed, list | tuple) else [listed]
    if not listed or not all(isinstance(each, Panel) for each in listed):
        raise InputError(
            f"panel must come from howsparse.files.read_panel, or be a list of such panels; "
            f"got {panel!r:.60}."
        )
    return panel if isinstance(panel, Mapping) else {each.source: each for each in listed}
