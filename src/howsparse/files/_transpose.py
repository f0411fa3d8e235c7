"""Tables with a row for each feature."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices, Mask
from howsparse.data import has_fractions, holds_unique_labels, is_label_name
from howsparse.files._notes import ReadingDetail
from howsparse.files._table import Table, number_columns
from howsparse.files._wording import list_names

_ANNOTATION = re.compile(
    r"(?i)#?((gene|tx|transcript|chrom|exon|effective|eff)[ ._]?)?"
    r"(chr(om(osome)?)?|seqnames?|start|end|stop|strand|length|width|tss|pos(ition)?|bp|\(?c\)?m"
    r"|gc([ ._]?content)?|maf|(base|row)?[ ._]?(mean|sum)s?|total|average|entrez.*"
    r"|log2?[ ._]?f(c|old.*)|p[ ._-]?(val(ue)?|adj)|fdr|m/?z|rt|retention[ ._]time)"
)
_QUANTITY = re.compile(
    r"(?i)(?<![a-z])(lfq|ibaq|intensity|peptides|unique|razor|ms/ms|abundances?|normali[sz]ed|area"
    r"|height|signal|avg|detection|p ?val(ue)?|raw|counts?|reads|tpm|[fr]pkm|cpm)(?![a-z])"
)
"""Words by which exports tell several measurements of one sample apart."""
_SAMPLED_ROWS = 1000
_MAX_SCALE_RATIO = 5
"""A column whose typical value differs from every sample's by this factor is no sample."""


def transpose_table(table: Table, sample_ids: Sequence[Collection[str]] = ()) -> Table:
    """Turn the header into a column of IDs, and a column of labels into the header.

    ``sample_ids`` are another file's row names. If they match the header, they select the samples.
    """
    if (read_entries := table.read_entries) is None:
        return table
    # Rows such as "sex" put a little text into every column, and labels can be numerals.
    is_text = np.zeros(table.values.shape, bool) if table.is_text is None else table.is_text
    is_label = is_text.sum(axis=0) > np.isfinite(table.values).sum(axis=0)
    is_label[[*table.index_columns, *table.typed_columns]] = True
    # The first column may hold numeric IDs, such as Entrez numbers, and not the first sample.
    is_numbered = table.n_rows > 20 and holds_unique_labels(table.read_column(0))
    is_numbered = is_numbered and has_fractions(table.values[:_SAMPLED_ROWS])
    is_label[0] |= table.named and (is_numbered or is_label_name(table.names[0]))
    is_annotation = _find_annotations(table, is_label)
    for ids in map(set, sample_ids if table.named else ()):
        is_listed = np.array([name in ids for name in table.names]) & ~is_label
        if 2 * is_listed.sum() > max(len(ids), 4):
            is_annotation = ~is_listed
    annotations, samples = np.flatnonzero(is_annotation).tolist(), np.flatnonzero(~is_annotation)
    if len(samples) == 0:
        raise InputError(f"{table.source} has no column of numbers to transpose.")
    _check_one_measurement(table.source, [table.names[j] for j in samples.tolist()])
    labels = [j for j in annotations if is_label[j] or is_label_name(table.names[j])]
    # The chromosome often precedes the name.
    labels = [j for j in labels if not _ANNOTATION.fullmatch(table.names[j])] or labels
    chosen = max(labels, key=lambda j: holds_unique_labels(table.read_column(j)), default=None)
    notes = [*table.notes, ReadingDetail("transposed")]
    if skipped := tuple(table.names[j] for j in annotations if j != chosen):
        notes.append(ReadingDetail("annotations", len(skipped), skipped))

    def read_transposed(rows: Indices, columns: Indices) -> np.ndarray:
        entries = np.empty((len(rows), len(columns)), object)
        is_id = columns == table.n_rows
        entries[:, ~is_id] = read_entries(columns[~is_id], samples[rows]).T
        entries[:, is_id] = np.array(table.names, object)[samples[rows], None]
        return entries

    names = number_columns(table.n_rows) if chosen is None else table.read_labels(chosen)
    # The IDs go last, so that unnamed features keep their indices.
    padding = ((0, 0), (0, int(table.named)))
    return Table(
        source=table.source,
        names=[*names, *["(header)"] * table.named],
        values=np.pad(table.values[:, samples].T, padding, constant_values=np.nan),
        read_entries=read_transposed,
        is_text=np.pad(is_text[:, samples].T, padding, constant_values=True),
        na=table.na,
        locate_row=lambda row: f"sample {table.names[samples[row]]!r}",
        named=chosen is not None,
        index_columns=frozenset([table.n_rows] * table.named),
        is_transposed=True,
        notes=notes,
    )


def _check_one_measurement(source: str, names: list[str]) -> None:
    """Raise if each sample has several columns, as under "Intensity" and "LFQ intensity"."""
    samples = [re.sub(r"[\W_]+", " ", _QUANTITY.sub("", name)).strip() for name in names]
    duplicates = [sample for sample, count in Counter(samples).items() if count > 1]
    columns = {name: None for name, s in zip(names, samples, strict=True) if [s] == duplicates[:1]}
    if len(duplicates) > 2 and len(columns) > 1 and any(map(_QUANTITY.search, columns)):
        raise InputError(
            f"{source} has several columns for each sample, such as {list_names(list(columns))}. "
            "Keep one block of columns, or list its column names as the IDs of target_file=."
        )


def _find_annotations(table: Table, is_label: Mask) -> Mask:
    """The columns that describe the features, which come before or after the samples."""
    found = is_label.copy()
    if table.named:
        found |= [_ANNOTATION.fullmatch(name) is not None for name in table.names]
        found |= ~found & _are_unlike_samples(table, ~found)
    # Samples are adjacent, so a few columns between two annotations are none.
    edges = np.flatnonzero(np.r_[True, found, True])
    run = int(np.argmax(np.diff(edges)))
    if np.diff(edges)[run] - 1 >= 0.75 * np.count_nonzero(~found):
        found[: max(edges[run] - 1, 0)] |= is_label[: edges[run]].any()
    return found


def _are_unlike_samples(table: Table, is_candidate: Mask) -> Mask:
    """Columns that differ from most both in the form of their names and in their values."""
    patterns = np.array([re.sub(r"\d+", "0", name) for name in table.names])
    distinct, counts = np.unique(patterns[is_candidate], return_counts=True)
    is_typical = is_candidate & np.isin(patterns, distinct[counts > 2])
    if not is_candidate.any() or 2 * is_typical.sum() < is_candidate.sum():
        margin = len(patterns) // 4
        is_typical = is_candidate & np.pad(np.ones(len(patterns) - 2 * margin, bool), margin)
    if not is_typical.any():
        return np.zeros(len(is_typical), bool)
    head = np.abs(table.values[:_SAMPLED_ROWS])
    scale = head.sum(axis=0, where=np.isfinite(head)) / np.isfinite(head).sum(axis=0).clip(1)
    low, high = scale[is_typical].min(), scale[is_typical].max()
    is_far = (scale > _MAX_SCALE_RATIO * high) | (scale * _MAX_SCALE_RATIO < low)
    return np.asarray(~is_typical & is_far & (table.n_rows >= 10))
