"""The regions of a scan: windows, named intervals, or loci around the significant variants."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from howsparse._checks import check_count
from howsparse._errors import InputError
from howsparse._types import Label
from howsparse.analyses.summary_scan._leads import Lead
from howsparse.analyses.summary_scan._study import Study
from howsparse.genetics import Interval, merge_overlapping_ranges, parse_base_pairs
from howsparse.storage import normalise_chromosome

type Leads = Mapping[str, Sequence[Lead]]
"""The leads of each chromosome."""


@dataclass(frozen=True, eq=False)
class PlannedRegion:
    """An interval, with the indices of its variants in the study."""

    name: Label
    interval: Interval
    variants: range
    windows: tuple[Label, ...] = ()
    weight: float = 1.0


def parse_regions(regions: Any) -> int | str | dict[Label, Interval] | None:
    """Validate ``regions``: the width of a window, "chromosome", named intervals or None."""
    if regions is None or (isinstance(regions, str) and regions == "chromosome"):
        return regions
    if isinstance(regions, Mapping) and regions:
        return {name: _parse_interval(name, region) for name, region in regions.items()}
    if isinstance(regions, Integral) or (isinstance(regions, str) and regions[:1].isdigit()):
        return check_count("The width of a window", parse_base_pairs(str(regions)), 1)
    raise InputError(
        'regions must map each name to an interval, or be "chromosome" or the width of a window '
        f"such as '1Mb'; got {regions!r:.60}. For a BED file, use howsparse.files.read_regions."
    )


def _parse_interval(name: Label, region: Any) -> Interval:
    interval = Interval.parse(region) if isinstance(region, str) else region
    if not (isinstance(interval, tuple) and len(interval) == 3):
        raise InputError(
            f"The region {name!r} must be an interval such as '2:135Mb-137Mb'; got {region!r:.60}."
        )
    return Interval(normalise_chromosome(interval[0]), int(interval[1]), int(interval[2]))


def plan_given_regions(
    study: Study, leads: Leads, regions: int | str | dict[Label, Interval]
) -> list[PlannedRegion]:
    """The regions in their order. Abutting ones are merged where a lead's proxies span them."""
    intervals = regions if isinstance(regions, dict) else _split_genome(study, regions)
    planned = [
        PlannedRegion(name, each, study.find_interval(each)) for name, each in intervals.items()
    ]
    spans = [lead.span for own in leads.values() for lead in own]
    spans = merge_overlapping_ranges(spans)
    starts = np.array([span.start for span in spans], np.intp)
    groups = [planned[:1]]
    for left, right in pairwise(planned):
        boundary = right.variants.start
        is_abutting = (
            left.variants.stop == boundary
            and left.interval.chromosome == right.interval.chromosome
            and (
                not isinstance(regions, dict) or abs(right.interval.start - left.interval.end) <= 1
            )
        )
        previous = np.searchsorted(starts, boundary) - 1
        if is_abutting and previous >= 0 and boundary in spans[previous]:
            groups[-1].append(right)
        else:
            groups.append([right])
    return list(map(_merge_regions, groups))


def plan_significant_loci(
    study: Study, leads: Leads, min_z: float, flank: int
) -> list[PlannedRegion]:
    """Each significant lead with its proxies and ``flank`` on each side. Overlaps are merged."""
    planned = []
    for chromosome, own in leads.items():
        extents = []
        for lead in (lead for lead in own if abs(study.statistics.z[lead.index]) >= min_z):
            first, centre, last = study.positions[
                [lead.span[0], lead.index, lead.span[-1]]
            ].tolist()
            extents.append(
                range(max(min(first, centre - flank), min(first, 1)), max(last, centre + flank) + 1)
            )
        for extent in merge_overlapping_ranges(extents):
            interval = Interval(chromosome, extent[0], extent[-1])
            variants = study.find_interval(interval)
            planned.append(
                PlannedRegion(_format_interval(interval), interval, variants, weight=len(variants))
            )
    return planned


def _split_genome(study: Study, width: int | str) -> dict[Label, Interval]:
    """The windows that hold a variant, or the chromosomes."""
    intervals: dict[Label, Interval] = {}
    for chromosome, variants in study.chromosomes.items():
        positions = study.positions[variants.start : variants.stop]
        if isinstance(width, str):
            intervals[chromosome] = Interval(chromosome, 0, int(positions[-1]))
            continue
        for number in np.unique((positions.clip(1).astype(np.intp) - 1) // width).tolist():
            interval = Interval(chromosome, number * width + 1, (number + 1) * width)
            intervals[_format_interval(interval)] = interval
    return intervals


def _merge_regions(group: list[PlannedRegion]) -> PlannedRegion:
    first, last = group[0], group[-1]
    if len(group) == 1:
        return first
    interval = first.interval._replace(end=last.interval.end)
    return replace(
        first,
        name=_format_interval(interval),
        interval=interval,
        variants=range(first.variants.start, last.variants.stop),
        windows=tuple(region.name for region in group),
        weight=len(group),
    )


def _format_interval(interval: Interval) -> str:
    return f"{interval.chromosome}:{interval.start}-{interval.end}"
