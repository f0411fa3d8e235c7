"""The public scan."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

from howsparse._checks import check_probability, check_workers
from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Label
from howsparse._wording import abridge_items
from howsparse.analyses.options import Options, accept_options, split_options
from howsparse.analyses.scan._fingerprint import compute_fingerprint
from howsparse.analyses.scan._notes import UnpairedResponsesNote
from howsparse.analyses.scan._regions import resolve_regions
from howsparse.analyses.scan._result import Region, SparsityScan, build_scan
from howsparse.analyses.scan._runner import run_tasks
from howsparse.data import ColumnSelector, Responses
from howsparse.genetics import Genome


@accept_options
def sparsity_scan(
    X: Any,
    y: Any,
    regions: Any,
    *,
    chromosomes: Any = None,
    positions: Any = None,
    confidence_level: float = 0.95,
    checkpoint: str | os.PathLike[str] | None = None,
    **options: Unpack[Options],
) -> SparsityScan:
    """Bound the number of features that matter in each of many regions.

    Each region is tested in a leave-one-chromosome-out mixed model. A named region gets
    `sparsity_bound` with ``among``: features outside it are covariates where they could explain its
    association. Windows that the LD of a signal spans are first merged into one locus. A cis
    window is tested on its own. The level is asymptotic.

    Parameters
    ----------
    X
        As in `sparsity_bound`.
    y : vector, or table with a column for each region
        With a table, each region is the cis window of the response of its own name.
    regions : mapping, "chromosome", int or str
        A mapping from names to features as ``among`` takes them, or to intervals such as
        "2:1Mb-3Mb" and those of `files.read_regions`. Or the width of adjacent windows, such as
        ``"1Mb"``; without ``positions``, a number of columns.
    chromosomes, positions : array of shape (n_features,), optional
        Where each column lies, in base pairs. Genotypes from a file give their own. Without
        chromosomes, runs of consecutive regions are left out of the mixed model instead.
    confidence_level : float, default 0.95
        Of each region's bound, not of all at once.
    checkpoint : path, optional
        A file to which regions are appended as they finish. If it exists, the scan resumes from
        it, or raises `InputError` if the data or options differ. The file is not deleted.
    **options
        As in `sparsity_bound`, but ``n_jobs`` is the number of joblib's workers, and ``progress``
        is called with the number of finished regions and their total. The result is the same for
        any number of workers.

    Returns
    -------
    SparsityScan
        With a `Region` under each name. One that could not be tested holds the reason.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(1)
    >>> X = rng.standard_normal((200, 300))
    >>> y = X[:, [10, 20, 250]].sum(axis=1) + rng.standard_normal(200)
    >>> scan = sparsity_scan(X, y, {"a": range(100), "b": range(100, 200), "c": range(200, 300)})
    >>> scan.to_frame()["lower"].to_list()
    [2, 0, 1]
    """
    confidence_level = check_probability("confidence_level", confidence_level)
    call = split_options(options)
    check_workers(call.n_jobs)
    # These search for supports, and Numba is slow to import.
    from howsparse.analyses.among import check_default_method, get_conditional_layout
    from howsparse.analyses.scan._plan import Planner

    check_default_method(call.settings, "A scan")
    responses = Responses(X, y, **call.data, layout=get_conditional_layout(call.settings))
    genome = Genome.from_features(X, responses.sample.columns.n_inputs, chromosomes, positions)
    resolved = resolve_regions(regions, ColumnSelector(responses.sample.features), genome)
    is_cis = responses.is_multiple or (
        isinstance(responses.labels[0], str) and list(responses.labels) == resolved.names
    )
    notes = _check_pairing(responses, resolved.names) if is_cis else ()
    arguments = responses, resolved, genome, call.settings, confidence_level
    finished = run_tasks(
        Planner(*arguments, is_cis=is_cis).generate_tasks,
        resolved.names,
        n_jobs=call.n_jobs,
        progress=call.progress,
        checkpoint=checkpoint,
        compute_fingerprint=partial(compute_fingerprint, *arguments),
    )
    return build_scan(
        [_add_positions(region, genome) for region in finished],
        confidence_level=confidence_level,
        data=responses.summary,
        has_positions=genome.has_positions,
        note_records=notes,
    )


def _check_pairing(responses: Responses, names: Sequence[Label]) -> tuple[Record, ...]:
    """Raise if no region is named after a response. Return a note on the unpaired responses."""
    known = set(names)
    unpaired = tuple(label for label in responses.labels if label not in known)
    if len(unpaired) == len(responses.labels):
        raise InputError(
            "With several responses, each region is tested on the one of its own name, but the "
            f"responses are {abridge_items(unpaired, 3, repr)} and the regions "
            f"{abridge_items(names, 3, repr)}. For every region, scan them one by one."
        )
    return (UnpairedResponsesNote(unpaired),) * bool(unpaired)


def _add_positions(region: Region, genome: Genome) -> Region:
    """The region with positions on its signals. An added reference level has none."""
    if region.bound is None or not (region.signals and genome.has_positions):
        return region
    if region.signals[0].landscape.columns[-1] >= len(genome.codes):
        return region
    bound = region.bound.with_positions(genome.positions, genome.chromosomes, genome.alleles)
    return replace(region, bound=bound)
