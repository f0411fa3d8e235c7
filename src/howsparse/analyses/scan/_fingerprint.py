"""A hash of all that determines the results of a scan, which its checkpoint must match."""

import hashlib
from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

from howsparse._errors import HowsparseError
from howsparse.analyses.scan._regions import ResolvedRegions
from howsparse.data import Responses
from howsparse.genetics import Genome
from howsparse.methods.sequence import Settings
from howsparse.storage import Entries, to_dense

_DERIVED_FIELDS = {"features", "basis", "summary"}
"""The fields of the analysis sample that are not hashed as they are."""


def compute_fingerprint(
    responses: Responses,
    regions: ResolvedRegions,
    genome: Genome,
    settings: Settings,
    confidence_level: float,
) -> str:
    """Hash the values of the data, in one pass over X, and the options."""
    sample, digest = responses.sample, hashlib.sha256()
    matrix, columns = sample.features.matrix, sample.columns
    # The covariates' basis is rounded differently on another processor, but not its projection.
    probes = np.random.default_rng(0).standard_normal((2, len(sample.rows))) @ sample.basis
    values = [
        settings,
        confidence_level,
        f"{probes[0] @ probes[1]:.5e}",
        [getattr(sample, f.name) for f in fields(sample) if f.name not in _DERIVED_FIELDS],
        [str(list(columns.variable_labels)), columns.variables, columns.origins],
        [genome.names, genome.codes, genome.positions],
        [regions.names, regions.window_width, [item.input_columns for item in regions.found]],
        list(matrix.map_blocks(_hash_block)),
    ]
    for label in responses.labels:
        try:
            response = responses.get_response(label)
        except HowsparseError as error:
            values.append(str(error))
        else:
            values.append(
                [
                    label,
                    response.sample.rows,
                    *(getattr(response, f.name) for f in fields(response) if f.name != "sample"),
                ]
            )
    for part in _serialise_value(values):
        digest.update(part)
    return digest.hexdigest()


def _hash_block(entries: Entries) -> str:
    return hashlib.sha256(to_dense(entries).tobytes("F")).hexdigest()


def _serialise_value(value: Any) -> Iterator[bytes]:
    """Bytes that depend on the value alone. A pickle also depends on which objects are shared."""
    from scipy.sparse import issparse

    if is_dataclass(value):
        value = [type(value).__name__, *(getattr(value, f.name) for f in fields(value))]
    if issparse(value):
        value = [value.data, value.indices, value.indptr]
    if isinstance(value, np.ndarray) and value.dtype != object:
        yield repr(value.shape).encode() + value.tobytes()
    elif isinstance(value, list | tuple | np.ndarray):
        yield f"[{len(value)}".encode()
        for item in value:
            yield from _serialise_value(item)
    else:
        yield f"{value!r},".encode()
