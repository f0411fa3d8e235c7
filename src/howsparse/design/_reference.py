"""Detection of dummy-coded categories in X, and of their omitted reference levels.

An effect of the reference level alone needs every other indicator. With that level as one more
candidate it needs one column, as it would under any other reference.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import reduce
from math import lgamma, log
from operator import or_

import numpy as np

from howsparse._types import Floats, Indices, Label, Mask
from howsparse._wording import abridge_items
from howsparse.storage import Entries, Matrix, is_dense, split_dense_columns, to_dense

_LOG_LEVEL = log(1e-3)
"""The probability that independent columns form a set, corrected for multiple comparisons."""
_LOG_LEVEL_WITH_NAMES = log(0.05)
"""Names such as town_Ames and town_Boone are evidence too, where snp_1 and snp_2 are none."""
_MAX_ENTRIES = 2**28
"""Indicators are held as bits. Above 32 MB, detection is skipped."""
_MAX_CLIQUE_COLUMNS = 512
"""Comparing all pairs of this many costs a quarter of a pass of the test over them."""
_MIN_RUN_LENGTH = 5
"""Among more columns, shorter exclusive runs occur by linkage and indicate no category."""
_MAX_FAILURES = 8
"""Seeds are tried in order of evidence, so the search stops after this many failures."""
_CHECKED_ROWS = (8, 128, None)
"""Row counts to check in turn: most non-binary columns are rejected on the first few rows."""
_SEPARATOR = re.compile(r"(?<=[_.=:\[ ])")


def find_indicators(entries: Entries) -> Mask:
    """Find the columns that hold only 0, 1 and missing values."""
    if not is_dense(entries):
        owners = np.repeat(np.arange(entries.shape[1]), np.diff(entries.indptr))
        return np.bincount(owners[_is_non_binary(entries.data)], minlength=entries.shape[1]) == 0
    if entries.dtype == bool:
        return np.ones(entries.shape[1], bool)
    found = np.asarray(~_is_non_binary(entries[: _CHECKED_ROWS[0]]).any(axis=0))
    for stop in _CHECKED_ROWS[1:]:
        if found.any():
            chosen = entries[:stop] if found.all() else entries[:stop, found]
            found[found.copy()] = ~_is_non_binary(chosen).any(axis=0)
    return found


def find_reference_levels(
    matrix: Matrix, candidates: Indices, variables: Indices
) -> tuple[Floats, list[Label]]:
    """Find the indicator and label of the omitted level of each set of exclusive indicators."""
    n_rows = matrix.shape[0]
    levels, labels = [], []
    if len(candidates) > 1 and n_rows * len(candidates) <= _MAX_ENTRIES:
        chosen = Matrix(matrix, columns=candidates)
        bits = np.concatenate(list(chosen.map_blocks(_pack_bits)))
        for members, stem in _ExclusiveSetSearch(bits, n_rows).find_sets(chosen.feature_names):
            if np.ptp(variables[candidates[members]]) == 0:
                continue  # As one variable, they span the level already.
            runs = split_dense_columns(n_rows, len(members))
            level = 1.0 - sum(chosen.take(np.array(members[run])).sum(axis=1) for run in runs)
            if np.any(level == 1):
                levels.append(level)
                names = abridge_items([chosen.feature_names[member] for member in members], 3)
                labels.append(f"{stem}(reference)" if stem else f"(none of {names})")
    return np.array(levels, np.float64).reshape(-1, n_rows).T, list(labels)


class _ExclusiveSetSearch:
    """Finds sets of mutually exclusive columns that are improbable under independence."""

    def __init__(self, bits: np.ndarray, n_rows: int) -> None:
        self._bits, self._n_rows = bits, n_rows
        self._masks = [int.from_bytes(row) for row in bits]
        self._counts = [mask.bit_count() for mask in self._masks]

    def find_sets(self, names: Sequence[Label]) -> Iterator[tuple[list[int], str]]:
        """Yield the members of each set, and the common prefix of their names, if any."""
        free = [j for j, count in enumerate(self._counts) if 0 < count < self._n_rows]
        words = {j: _SEPARATOR.split(name) for j in free if isinstance(name := names[j], str)}
        named = list(self._find_named_sets(list(words), words, 0))
        yield from named
        free = sorted(set(free).difference(*(members for members, _ in named)))
        search = self._find_cliques if len(free) <= _MAX_CLIQUE_COLUMNS else self._find_runs
        yield from ((members, "") for members in search(free))

    def _find_named_sets(
        self, columns: list[int], words: dict[int, list[str]], depth: int
    ) -> Iterator[tuple[list[int], str]]:
        """Find sets of all columns with one name prefix, as ``get_dummies`` names them."""
        groups = defaultdict(list)
        for j in columns:
            if len(words[j]) > depth + 1:
                groups[words[j][depth]].append(j)
        for group in groups.values():
            union = reduce(or_, (self._masks[j] for j in group))
            if union.bit_count() < sum(self._counts[j] for j in group):
                yield from self._find_named_sets(group, words, depth + 1)
                continue
            is_numbered = all(words[j][-1].isdigit() for j in group)
            if self._compute_log_exclusive_probability(group) < (
                _LOG_LEVEL if is_numbered else _LOG_LEVEL_WITH_NAMES
            ):
                yield group, "".join(words[group[0]][: depth + 1])

    def _find_runs(self, columns: list[int]) -> Iterator[list[int]]:
        """Find sets of adjacent columns."""
        runs: list[list[int]] = [[]]
        union = 0
        for j in columns:
            if union & self._masks[j]:
                runs.append([])
                union = 0
            runs[-1].append(j)
            union |= self._masks[j]
        threshold = _LOG_LEVEL - log(len(columns))
        return (
            run
            for run in runs
            if len(run) >= _MIN_RUN_LENGTH
            and self._compute_log_exclusive_probability(run) < threshold
        )

    def _find_cliques(self, columns: list[int]) -> Iterator[list[int]]:
        """Find sets in any order, greedily adding the column that excludes the most others."""
        index, counts = np.array(columns, np.intp), np.array(self._counts, np.float64)[columns]
        together = np.zeros((len(index), len(index)), np.float32)
        for run in split_dense_columns(8 * len(index) + 1, self._bits.shape[1]):
            values = np.unpackbits(self._bits[index, run], axis=1).astype(np.float32)
            together += values @ values.T
        if together.all():
            return
        # The expected overlap of two exclusive columns under independence, times the number of
        # rows.
        overlap = (together == 0) * np.outer(counts, counts)
        is_seed, failures = np.ones(len(index), bool), 0
        while failures < _MAX_FAILURES and (evidence := overlap.sum(axis=1) * is_seed).any():
            members = [int(evidence.argmax())]
            joinable = np.flatnonzero(overlap[members[0]])
            while len(joinable):
                among = overlap[np.ix_(joinable, joinable)].sum(axis=1)
                best = joinable[np.argmax(among + overlap[members][:, joinable].sum(axis=0))]
                members.append(int(best))
                joinable = joinable[overlap[best, joinable] > 0]
            found = self._drop_isolated_columns(np.sort(index[members]).tolist(), len(index))
            # Few sets are adjacent, so these need less evidence.
            is_run = len(found) > 1 and found[-1] - found[0] == len(found) - 1
            choices = log(len(index)) if is_run else _compute_log_binomial(len(index), len(found))
            if self._compute_log_exclusive_probability(found) + choices < _LOG_LEVEL:
                taken = np.isin(index, found)
                overlap[taken] = overlap[:, taken] = 0
                yield found
            else:
                is_seed[members], failures = False, failures + 1

    def _drop_isolated_columns(self, members: list[int], n_columns: int) -> list[int]:
        """Drop each rare column that adjoins no member and may be exclusive by chance."""
        others, total = set(members), sum(self._counts[j] for j in members)
        return [
            j
            for j in members
            if not others.isdisjoint((j - 1, j + 1))
            or self._compute_log_disjoint_probability(self._counts[j], total - self._counts[j])
            + log(n_columns)
            < 0
        ]

    def _compute_log_exclusive_probability(self, members: list[int]) -> float:
        """Compute the log probability that the columns are exclusive after independent shuffles."""
        counts = [self._counts[j] for j in members]
        return sum(
            map(
                self._compute_log_disjoint_probability,
                counts[1:],
                np.cumsum(counts).tolist(),
                strict=False,
            )
        )

    def _compute_log_disjoint_probability(self, count: int, taken: int) -> float:
        return _compute_log_binomial(self._n_rows - taken, count) - _compute_log_binomial(
            self._n_rows, count
        )


def _compute_log_binomial(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def _is_non_binary(values: np.ndarray) -> Mask:
    is_other = (values != 0) & (values != 1)
    return is_other & (values == values) if values.dtype.kind == "f" else is_other


def _pack_bits(entries: Entries) -> np.ndarray:
    """Pack each column into one row of bits."""
    ones = to_dense(entries if entries.dtype == bool else entries == 1)
    return np.packbits(np.ascontiguousarray(ones.T), axis=1)
