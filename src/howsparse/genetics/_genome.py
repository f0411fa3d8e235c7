"""Genomic intervals, and the columns of X that they contain."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Indices
from howsparse.storage import is_frame, normalise_chromosome

_BASE_PAIRS_PER_UNIT = {"": 1, "bp": 1, "k": 1000, "kb": 1000, "m": 10**6, "mb": 10**6}
_LENGTH_PATTERN = r"(\d[\d,_]*(?:\.\d+)?(?:e\d+)?) ?(bp|kb?|mb?|)"


class Interval(NamedTuple):
    """A closed interval on a chromosome, in 1-based base pairs.

    Examples
    --------
    >>> Interval.parse("chr2:1.5Mb-2,000,000")
    Interval(chromosome='2', start=1500000, end=2000000)
    """

    chromosome: str
    start: int
    end: int

    @classmethod
    def parse(cls, text: str) -> Self | None:
        """Parse ``text`` such as "2:100-200". Return None if it has another format."""
        match = re.fullmatch(rf"(?i)([\w.]+):({_LENGTH_PATTERN})-({_LENGTH_PATTERN})", text.strip())
        return match and cls(
            normalise_chromosome(match[1]), parse_base_pairs(match[2]), parse_base_pairs(match[5])
        )


def parse_base_pairs(length: str) -> int:
    """Convert a ``length`` such as "500kb", "1.5Mb" or "20000" to base pairs."""
    if (match := re.fullmatch(_LENGTH_PATTERN, length.strip().lower())) is None:
        raise InputError(f"Expected a length in base pairs, such as 500kb or 2Mb; got {length!r}.")
    return round(float(match[1].replace(",", "")) * _BASE_PAIRS_PER_UNIT[match[2]])


@runtime_checkable
class _HasVariants(Protocol):
    """Genotypes with their positions: an opened .bed file, or the X of ``read_data``."""

    chromosome: Any
    bp_position: Any


class Genome:
    """The chromosome and position of each column. Either may be unknown.

    Attributes
    ----------
    names : list of str
        The chromosomes, in order of first appearance. It is [""] where they are unknown.
    codes : ndarray of int
        For each column, the index of its chromosome in ``names``.
    positions : ndarray of int
        In base pairs, or the column indices where positions are unknown.
    order, ranks : ndarray of int
        The permutation that sorts the columns by chromosome and position, and its inverse.
    alleles : pair of arrays, or None
        The counted and the other allele of each column, where X gives them.
    """

    def __init__(self, n_columns: int, chromosomes: Any = None, positions: Any = None) -> None:
        self.has_chromosomes, self.has_positions = chromosomes is not None, positions is not None
        self.positions: Indices = np.arange(n_columns)
        if positions is not None:
            values = _check_length("positions", positions, n_columns)
            if values.dtype.kind not in "fiu" or not (np.isfinite(values) & (values >= 0)).all():
                raise InputError("positions must be non-negative numbers, with no missing value.")
            if (values % 1).any():
                raise InputError("positions must be integers in base pairs, not megabases or cM.")
            self.positions = values.astype(np.intp)
        labels = [""] * n_columns
        if chromosomes is not None:
            labels = _check_length("chromosomes", chromosomes, n_columns).tolist()
        normalised = {label: normalise_chromosome(label) for label in dict.fromkeys(labels)}
        self.names = list(dict.fromkeys(normalised.values()))
        code_by_name = {name: code for code, name in enumerate(self.names)}
        self.codes = np.array([code_by_name[normalised[label]] for label in labels], np.intp)
        self.order = np.lexsort((self.positions, self.codes))
        self.ranks = np.argsort(self.order)
        self.chromosomes = np.array(self.names)[self.codes] if self.has_chromosomes else None
        self._offsets = np.searchsorted(self.codes[self.order], np.arange(len(self.names) + 1))
        self._sorted_positions = self.positions[self.order]
        self.alleles: tuple[Any, Any] | None = None

    @classmethod
    def from_features(
        cls, X: Any, n_columns: int, chromosomes: Any = None, positions: Any = None
    ) -> Self:
        """Take from genotypes ``X`` what ``chromosomes`` and ``positions`` do not give."""
        if not has_variants(X):
            return cls(n_columns, chromosomes, positions)
        if chromosomes is None and positions is None:
            # PLINK writes 0 for unknown, and a negative position for a variant to exclude.
            positions = np.maximum(X.bp_position, 0) if np.max(X.bp_position) > 0 else None
            if positions is not None or any(X.chromosome != "0"):
                chromosomes = X.chromosome
        genome = cls(n_columns, chromosomes, positions)
        if hasattr(X, "allele_1"):
            is_first_counted = getattr(X, "count_A1", True)
            genome.alleles = (
                (X.allele_1, X.allele_2) if is_first_counted else (X.allele_2, X.allele_1)
            )
        return genome

    def find_chromosome_columns(self, chromosome: str) -> Indices:
        """The columns on ``chromosome``, sorted by position."""
        return self.order[self._get_rank_range(chromosome)]

    def find_interval_columns(self, interval: Interval) -> Indices:
        """The columns in ``interval``, sorted by position."""
        if not (self.has_chromosomes and self.has_positions):
            raise InputError("An interval needs the chromosomes and positions of the features.")
        ranks = self._get_rank_range(normalise_chromosome(interval.chromosome))
        ends = np.searchsorted(self._sorted_positions[ranks], [interval.start, interval.end + 1])
        return self.order[ranks][slice(*ends)]

    def add_flanks(
        self, columns: Indices, distance: int, min_count: int, max_count: int
    ) -> Indices:
        """Add the columns within ``distance``: ``min_count`` to ``max_count`` on each side."""
        segments = []
        for code in np.unique(self.codes[columns]).tolist():
            start, stop = self._offsets[code : code + 2]
            ranks = np.sort(self.ranks[columns[self.codes[columns] == code]]) - start
            positions, ordered = self._sorted_positions[start:stop], self.order[start:stop]
            for run in np.split(ranks, np.flatnonzero(np.diff(ranks) > min_count) + 1):
                low = np.searchsorted(positions, positions[run[0]] - distance)
                high = np.searchsorted(positions, positions[run[-1]] + distance, "right")
                before, after = np.clip([run[0] - low, high - run[-1] - 1], min_count, max_count)
                segments.append(ordered[max(run[0] - before, 0) : run[-1] + after + 1])
        return np.unique(np.concatenate(segments))

    def split_windows(self, width: int) -> Iterator[tuple[str, Indices]]:
        """Yield the name and columns of each non-empty window, sorted by position.

        ``width`` is in base pairs, or in columns where positions are unknown.
        """
        for chromosome in self.names:
            columns = self.find_chromosome_columns(chromosome)
            offsets = self.positions[columns] - 1 if self.has_positions else np.arange(len(columns))
            starts = np.flatnonzero(np.diff(np.maximum(offsets, 0) // width)) + 1
            for window in np.split(columns, starts):
                yield self.format_window_name(window, width), window

    def format_window_name(self, columns: Indices, width: int) -> str:
        """The name of the consecutive windows of ``width`` that cover the sorted ``columns``."""
        start, end = self.positions[columns[[0, -1]]].tolist()
        if self.has_positions:
            start = max(start - 1, 0) // width * width + 1
            end = (max(end - 1, 0) // width + 1) * width
        chromosome = self.names[self.codes[columns[0]]]
        return f"{chromosome}:{start}-{end}" if chromosome else f"{start}-{end}"

    def _get_rank_range(self, chromosome: str) -> slice:
        if chromosome not in self.names:
            return slice(0)
        code = self.names.index(chromosome)
        return slice(*self._offsets[code : code + 2])


def has_variants(X: Any) -> bool:
    """Whether ``X`` holds genotypes that were read from a file. A frame's columns do not count."""
    return isinstance(X, _HasVariants) and not is_frame(X)


def _check_length(argument: str, values: Any, n_columns: int) -> Any:
    array = np.asarray(values)
    if array.shape != (n_columns,):
        raise InputError(
            f"{argument} needs an entry for each of the {n_columns:,} columns of X; got shape "
            f"{array.shape}."
        )
    return array
