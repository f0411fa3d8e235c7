"""Loci as ranges of consecutive windows or variants."""

from collections.abc import Iterable


def merge_overlapping_ranges(ranges: Iterable[range]) -> list[range]:
    """The unions of the ``ranges`` that share an index, in ascending order.

    Examples
    --------
    >>> merge_overlapping_ranges([range(3, 5), range(0, 2), range(1, 3)])
    [range(0, 3), range(3, 5)]
    """
    merged: list[range] = []
    for current in sorted(ranges, key=lambda item: item.start):
        if merged and current.start < merged[-1].stop:
            merged[-1] = range(merged[-1].start, max(merged[-1].stop, current.stop))
        else:
            merged.append(current)
    return merged
