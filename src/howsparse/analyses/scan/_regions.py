"""From the argument ``regions`` to columns of X, and to the sets that are left out together."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from howsparse._checks import check_count
from howsparse._errors import HowsparseError, InputError
from howsparse._types import Indices, Label
from howsparse.analyses.scan._result import Region
from howsparse.data import ColumnSelector
from howsparse.genetics import Genome, Interval, parse_base_pairs

_FOLD_COUNT = 22  # As with human chromosomes, a fold is then a twentieth of the features.


@dataclass(frozen=True, eq=False)
class RegionColumns:
    """A region that was found in the data, before its test."""

    region: Region
    input_columns: Indices
    columns: Indices
    """Those of the analysis sample, in which categorical features are recoded."""
    leads: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """Of a locus, the columns whose proxies it was widened to contain."""


class ResolvedRegions(NamedTuple):
    """The argument ``regions``, resolved."""

    names: list[Label]
    found: list[RegionColumns]
    failed: list[Region]
    window_width: int | None


def resolve_regions(regions: Any, selector: ColumnSelector, genome: Genome) -> ResolvedRegions:
    """Find the columns of each region. One that has none is recorded with its error."""
    width = _parse_window_width(regions, genome)
    is_named = isinstance(regions, Mapping)
    if width is not None:
        regions = dict(genome.split_windows(width))
    elif not is_named:
        regions = {name: genome.find_chromosome_columns(name) for name in genome.names}
    resolved = ResolvedRegions(list(regions), [], [], width)
    for name, value in regions.items():
        try:
            input_columns = _find_input_columns(value, selector, genome) if is_named else value
            columns = selector.find_recoded_columns(input_columns, "The region")
        except HowsparseError as error:
            resolved.failed.append(Region(name).with_failure(error))
        else:
            region = locate_region(name, input_columns, genome)
            resolved.found.append(RegionColumns(region, input_columns, columns))
    return resolved


def locate_region(name: Label, input_columns: Indices, genome: Genome) -> Region:
    """The region with its chromosome and endpoints, unless it lies on several chromosomes."""
    codes, positions = genome.codes[input_columns], genome.positions[input_columns]
    if np.ptp(codes):
        return Region(name)
    chromosome = genome.names[codes[0]] if genome.has_chromosomes else None
    return Region(name, chromosome, int(positions.min()), int(positions.max()))


def group_by_chromosome(
    regions: Sequence[RegionColumns], genome: Genome
) -> dict[str | None, list[RegionColumns]]:
    """The regions of each chromosome, by position. Under None are those with no other to use."""
    groups = defaultdict[str | None, list[RegionColumns]](list)
    for item in sorted(regions, key=lambda item: genome.ranks[item.input_columns].min()):
        groups[item.region.chromosome if len(genome.names) > 1 else None].append(item)
    return groups


def split_folds(regions: Sequence[RegionColumns]) -> Iterator[Sequence[RegionColumns]]:
    """Runs of consecutive regions, which take the role of chromosomes."""
    for fold in np.array_split(np.arange(len(regions)), min(len(regions), _FOLD_COUNT)):
        yield regions[fold[0] : fold[-1] + 1]


def _parse_window_width(regions: Any, genome: Genome) -> int | None:
    """Validate ``regions``, and return the width if it requests windows."""
    if isinstance(regions, Mapping):
        if not regions:
            raise InputError("regions is empty.")
        return None
    if isinstance(regions, str) and regions == "chromosome":
        if not genome.has_chromosomes:
            raise InputError("A scan by chromosome needs the chromosomes of the features.")
        return None
    if isinstance(regions, str) and regions[:1].isdigit():
        if not (genome.has_positions or regions.isdigit()):
            raise InputError(f"Windows of {regions} need the positions of the features.")
        regions = parse_base_pairs(regions)
    if isinstance(regions, Integral):
        return check_count("The width of a window", regions, 1)
    raise InputError(
        'regions must map each name to its features, or be "chromosome" or the width of a window '
        f"such as '1Mb'; got {regions!r:.60}. For a BED file, use howsparse.files.read_regions."
    )


def _find_input_columns(value: Any, selector: ColumnSelector, genome: Genome) -> Indices:
    if isinstance(value, str) and not selector.has_label(value):
        value = Interval.parse(value) or value
    if isinstance(value, tuple) and list(map(type, value)) == [str, int, int]:
        value = Interval(*value)
    if isinstance(value, Interval):
        return genome.find_interval_columns(value)
    return selector.find_input_columns(value, "The region")
