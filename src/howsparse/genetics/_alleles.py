"""Allele harmonisation: each association's variant in a reference panel, and its sign there.

Variants are compared through integer keys, so that ten million of them take little memory.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, Any

import numpy as np

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Indices, Mask
from howsparse._wording import abridge_items
from howsparse.genetics._associations import Associations, Panel

if TYPE_CHECKING:
    import polars as pl

_UNKNOWN, _INSERTION, _DELETION, _FIRST_HASH = 0, 5, 6, 8
_ALLELE_CODES = {
    **dict(zip("ACGT", range(1, 5), strict=True)),
    **dict(zip("1234", range(1, 5), strict=True)),
    **dict.fromkeys([".", "0", ""], _UNKNOWN),
    "I": _INSERTION,
    "D": _DELETION,
}
"""The complement of base b is 5 − b. METAL and PLINK can write the bases as these digits."""
_MAX_STRAND_ERROR_RATE = 0.01
"""With fewer variants on the other strand, the files are taken to share one strand."""
_MIN_ALLELE_MATCH_RATE = 0.5
_LISTED_NAMES = 5
# The terms of a match's rank. The strand matters most, then the ID, then the order of the alleles.
_MATCH, _SAME_ORDER, _SAME_ID, _SAME_STRAND = 8, 1, 2, 4


class MatchStatus(IntEnum):
    """What harmonisation did with a variant. From `ABSENT` on, it was left out."""

    SAME = 0
    SWAPPED = 1
    OTHER_STRAND = 2
    AMBIGUOUS_KEPT = 3
    ABSENT = 4
    OTHER_ALLELES = 5
    AMBIGUOUS = 6
    REPEATED = 7
    CONFLICTING = 8
    CONSTANT = 9


@dataclass(frozen=True)
class MatchNote(Record):
    """The number of variants with one status, and the names of the most significant."""

    status: MatchStatus
    count: int
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class PanelNote(Record):
    """The variants and samples that a panel contributes, and what harmonisation did."""

    source: str
    n_variants: int
    n_samples: int
    details: tuple[Record, ...]


@dataclass(frozen=True, eq=False)
class Harmonisation:
    """For each association, its column in the panel and 1 or −1. The sign 0 leaves it out."""

    columns: Indices
    signs: Any
    notes: tuple[MatchNote, ...]


def harmonise_alleles(associations: Associations, panel: Panel) -> Harmonisation:
    """Match variants by ID or by position, and then by their alleles."""
    matches = _find_matches(associations, panel)
    columns, signs, ranks, is_ambiguous = matches
    z = associations.table.read_column("z")
    status = np.where(signs < 0, np.int8(MatchStatus.SWAPPED), np.int8(MatchStatus.SAME))
    is_other_strand = (signs != 0) & (ranks & _SAME_STRAND == 0)
    is_unmatched = (signs == 0) & (columns >= 0)
    status[is_other_strand] = MatchStatus.OTHER_STRAND
    status[is_unmatched], status[columns < 0] = MatchStatus.OTHER_ALLELES, MatchStatus.ABSENT
    # A/T and C/G read alike on both strands, so only the other variants can show the strand.
    # With one allele given, a change of strand shows as alleles that do not match.
    strand_errors = is_other_strand | (is_unmatched & is_ambiguous)
    match_count = np.count_nonzero(signs)
    status[is_ambiguous & (signs != 0)] = (
        MatchStatus.AMBIGUOUS
        if np.count_nonzero(strand_errors) > _MAX_STRAND_ERROR_RATE * match_count
        else MatchStatus.AMBIGUOUS_KEPT
    )
    _resolve_repeats(associations, columns, ranks, z * signs, status)
    notes = tuple(
        build_match_note(associations, each, status == each, z)
        for each in MatchStatus
        if each != MatchStatus.SAME and (status == each).any()
    )
    signs[status >= MatchStatus.ABSENT] = 0
    listed_count = np.count_nonzero(columns >= 0)
    if not signs.any() or match_count < _MIN_ALLELE_MATCH_RATE * listed_count:
        examples = panel.table.read_variants(np.arange(min(len(panel.table), 3)))
        described = map(
            "{} at {}:{} ({}/{})".format,
            examples.ids,
            examples.chromosome,
            examples.position,
            examples.counted,
            examples.other,
            strict=True,
        )
        raise InputError(
            f"{panel.source} matches {'too few' if signs.any() else 'none'} of the variants of "
            f"{associations.source}: {'; '.join(map(str, notes))}. It starts with "
            f"{abridge_items(list(described), 3)}. Both need the same IDs or genome build, and the "
            "same coding of alleles."
        )
    return Harmonisation(columns, signs, notes)


def build_match_note(
    associations: Associations, status: MatchStatus, mask: Mask, z: Any
) -> MatchNote:
    """The note on the associations in ``mask``. It names only variants that were left out."""
    rows = np.flatnonzero(mask)
    if status < MatchStatus.ABSENT:
        return MatchNote(status, len(rows))
    strongest = rows[np.argsort(-np.abs(z[rows]), kind="stable")[:_LISTED_NAMES]]
    variants = associations.table.read_variants(strongest)
    names = (variants.take(np.array([i])).names()[0] for i in range(len(strongest)))
    return MatchNote(status, len(rows), tuple(dict.fromkeys(names)))


def _compute_keys(frame: pl.DataFrame) -> dict[str, Any]:
    """Integer arrays for the ID, the position and the alleles. Zero stands for unknown."""
    import polars as pl

    def encode_allele(name: str) -> pl.Expr:
        allele = pl.col(name).str.to_uppercase()
        hashed = (allele.hash() % 2**31 + _FIRST_HASH).cast(pl.UInt32)
        return allele.replace_strict(_ALLELE_CODES, default=hashed, return_dtype=pl.UInt32)

    position = pl.col("position")
    is_located = (position > 0) & (pl.col("chromosome") != ".")
    lengths = [pl.col(name).str.len_bytes().cast(pl.Int64) for name in ("counted", "other")]
    keys = frame.select(
        id=pl.when(pl.col("id") != ".").then(pl.col("id").hash()).otherwise(0),
        position=pl.when(is_located)
        .then(pl.col("chromosome").hash() ^ position.clip(0).cast(pl.UInt64))
        .otherwise(0),
        counted=encode_allele("counted"),
        other=encode_allele("other"),
        length_order=(lengths[0] - lengths[1]).sign().cast(pl.Int8),
    )
    return {name: keys[name].to_numpy() for name in keys.columns}


def _index_panel(panel: Panel) -> dict[str, Any]:
    """The keys of all variants. Those of the ID and the position are sorted, beside their order."""
    keys: dict[str, Any] = {}
    offset = 0
    for frame in panel.table.iterate_chunks():
        for name, values in _compute_keys(frame).items():
            if name not in keys:
                keys[name] = np.empty(len(panel.table), values.dtype)
            keys[name][offset : offset + len(frame)] = values
        offset += len(frame)
    for name in ("id", "position"):
        keys[f"{name}_order"] = np.argsort(keys[name], kind="stable").astype(np.int32)
        keys[name].sort()
    return keys


def _find_matches(associations: Associations, panel: Panel) -> list[Any]:
    """Each association's column (−1 if absent), sign, rank of the match, and strand ambiguity."""
    index, parts = _index_panel(panel), []
    has_alleles = False
    for frame in associations.table.iterate_chunks():
        keys = _compute_keys(frame)
        has_alleles |= bool(keys["counted"].any())
        is_known = frame["counts_reference"].is_not_null().to_numpy()
        expected_signs = np.where(frame["counts_reference"].fill_null(False).to_numpy(), -1, 1)
        columns, (signs, ranks) = (
            np.full(len(frame), -1, np.int32),
            np.zeros((2, len(frame)), np.int8),
        )
        for name, bonus in (("id", _SAME_ID), ("position", 0)):
            rows = np.flatnonzero(keys[name])
            rows = rows[np.argsort(keys[name][rows])]
            slots = np.searchsorted(index[name], keys[name][rows])
            # Each pass takes the next of the panel's variants that share a key.
            while (is_hit := _find_hits(index[name], slots, keys[name][rows])).any():
                rows, slots = rows[is_hit], slots[is_hit]
                candidates = index[f"{name}_order"][slots]
                sign, rank = _compare_alleles(keys, rows, index, candidates)
                is_same_order = sign == expected_signs[rows]
                # An insertion and a deletion with mirrored alleles are different variants.
                is_indel = index["length_order"][candidates] != 0
                is_mirrored = (
                    is_indel & is_known[rows] & ~is_same_order & panel.has_reference_alleles
                )
                sign[is_mirrored] = 0
                rank = (sign != 0) * (_MATCH + rank + bonus + _SAME_ORDER * is_same_order)
                is_better = (rank > ranks[rows]) | (columns[rows] < 0)
                better = rows[is_better]
                columns[better], signs[better] = candidates[is_better], sign[is_better]
                ranks[better] = rank[is_better]
                slots = slots + 1
        counted, other = index["counted"][columns], index["other"][columns]
        is_palindromic = _is_base(counted) & (counted + other == 5)
        parts.append(
            (columns, signs, ranks, np.where(signs, is_palindromic, keys["other"] == _UNKNOWN))
        )
    if not has_alleles:
        raise InputError(
            f"The z-scores name no allele, so their signs cannot be matched to {panel.source}. "
            "Add a column A1 with the allele of each effect, or give a matrix of correlations."
        )
    return [np.concatenate(arrays) for arrays in zip(*parts, strict=True)]


def _find_hits(sorted_keys: Any, slots: Indices, keys: Any) -> Mask:
    return (slots < len(sorted_keys)) & (sorted_keys.take(slots, mode="clip") == keys)


def _is_base(codes: Any) -> Mask:
    return (codes >= 1) & (codes <= 4)


def _compare_alleles(
    keys: dict[str, Any], rows: Indices, index: dict[str, Any], columns: Indices
) -> tuple[Any, Any]:
    """The sign of each pair's match, or 0, and the term of its rank for the strand."""
    counted, other = keys["counted"][rows], keys["other"][rows]
    first, second = index["counted"][columns], index["other"][columns]

    def compute_signs(counted: Any, other: Any) -> Any:
        is_same = (counted == first) & ((other == second) | (other == _UNKNOWN))
        is_swapped = (counted == second) & ((other == first) | (other == _UNKNOWN))
        return np.select([counted == _UNKNOWN, is_same, is_swapped], [0, 1, -1], 0)

    signs = compute_signs(counted, other)
    length_order = index["length_order"][columns]
    signs = np.select(
        [signs != 0, counted == _INSERTION, counted == _DELETION],
        [signs, length_order, -length_order],
        0,
    )
    # One allele alone cannot show that the strand is the other one.
    complemented = compute_signs(5 - counted, 5 - other) * (_is_base(counted) & _is_base(other))
    return np.where(signs, signs, complemented), _SAME_STRAND * (signs != 0)


def _resolve_repeats(
    associations: Associations, columns: Indices, ranks: Any, aligned_z: Any, status: Any
) -> None:
    """Of the associations with one column, keep the best match, and then the largest sample.

    Where equally good rows have different z-scores, all are marked as conflicting in ``status``.
    """
    is_kept = status < MatchStatus.ABSENT
    is_repeated = np.bincount(columns[is_kept], minlength=columns.max() + 2) > 1
    rows = np.flatnonzero(is_kept & is_repeated[columns])
    if len(rows) == 0:
        return
    sizes = np.nan_to_num(associations.table.read_column("n_samples")[rows])
    # The order of the alleles identifies an indel, but either order names the same SNP.
    is_indel = np.concatenate(
        [_compute_keys(frame)["length_order"] != 0 for frame in associations.table.iterate_chunks()]
    )[rows]
    quality = np.where(is_indel, ranks[rows], ranks[rows] | _SAME_ORDER)
    order = np.lexsort((-sizes, -quality, columns[rows]))
    rows, sizes, quality = rows[order], sizes[order], quality[order]
    _, firsts, groups = np.unique(columns[rows], return_index=True, return_inverse=True)
    best = firsts[groups]
    is_tied = (quality == quality[best]) & (sizes == sizes[best])
    differs = ~np.isclose(aligned_z[rows], aligned_z[rows[best]], rtol=1e-3, atol=0.01)
    status[np.delete(rows, firsts)] = MatchStatus.REPEATED
    status[rows[np.isin(groups, groups[is_tied & differs])]] = MatchStatus.CONFLICTING
