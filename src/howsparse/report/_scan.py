"""A scan as text and as HTML."""

from collections import Counter
from collections.abc import Iterable, Sequence

from howsparse._wording import abridge_items, format_count
from howsparse.analyses.scan import ExplainedByNeighboursNote, Region, SparsityScan
from howsparse.report import _wording as wording
from howsparse.report._document import (
    Block,
    Bullets,
    Section,
    build_table,
    format_label,
    format_level,
    format_note,
    format_pvalue,
)
from howsparse.report._figures import PANEL_INCHES, create_headless_axes, render_figure
from howsparse.report._html import render_fragment, render_page, require_report_extra
from howsparse.report._methods import (
    describe_allowances,
    describe_data,
    describe_software,
    describe_test,
)
from howsparse.report._outline import FULL_NAMES, format_position
from howsparse.report._regional import draw_regional
from howsparse.report._scan_plot import render_scan_image
from howsparse.report._scan_tables import describe_discoveries, summarise_as_bound
from howsparse.report._text import render_sections
from howsparse.results import COVERAGE

_BRIEF_ROW_COUNT, _FULL_ROW_COUNT, _MIN_ROW_COUNT = 15, 200, 5
_MAX_LEADS, _MAX_ERRORS, _MAX_REGIONAL_PLOTS = 3, 5, 6


def render_scan_text(scan: SparsityScan, *, full: bool) -> str:
    """What ``print`` shows of a scan or, with ``full``, its summary."""
    return render_sections(_build_full_sections(scan) if full else _build_brief_sections(scan))


def render_scan_notebook_html(scan: SparsityScan) -> str | None:
    """The brief form as an HTML fragment."""
    return render_fragment(_build_brief_sections(scan))


def render_scan_html(scan: SparsityScan, read: Iterable[str]) -> str:
    """One page with the genome-wide plot, and regional plots of the strongest discoveries."""
    require_report_extra()
    caption = (
        "Each region's evidence that some feature in it matters. A filled point is a discovery, "
        "labelled with its first lead and, in brackets, its bound."
    )
    figures = [(render_scan_image(scan, "svg"), caption)]
    for region in [region for region in scan.discoveries if region.signals][:_MAX_REGIONAL_PLOTS]:
        with create_headless_axes() as ax:
            draw_regional(region.signals, ax)
            count = format_count(region.lower or 0, "feature")
            caption = f"{format_label(region.name)}: at least {count}."
            figures.append((render_figure(ax, "svg"), caption))
    methods = Section("Methods", [_write_methods_paragraph(scan)])
    narrow = render_scan_image(scan, "svg", PANEL_INCHES)
    return render_page("Sparsity scan", _build_full_sections(scan), figures, read, methods, narrow)


def _write_methods_paragraph(scan: SparsityScan) -> str:
    bound, tested = summarise_as_bound(scan), _sort_tested(scan)
    sentences = [*describe_data(bound), *_describe_preprocessing(scan)]
    if loci := [region for region in tested if region.windows]:
        window_count = sum(len(locus.windows) for locus in loci)
        sentences.append(
            f"We merged the {window_count:,} windows that the proxies of a lead spanned into "
            f"{len(loci):,} {'locus' if len(loci) == 1 else 'loci'}."
        )
    weighting = ", with each region weighted by its size" * any(r.weight != 1 for r in tested)
    sentences.append(
        f"In each of {format_count(len(tested), 'region')}, we tested that at most k = 0, 1, 2, … "
        "features matter. The first k not rejected is a "
        f"{format_level(scan.confidence_level)} lower confidence bound for that region. The "
        f"p-values for k = 0 were adjusted by the Benjamini-Hochberg procedure{weighting}, which "
        f"gave {format_count(len(scan.discoveries), 'region')} at a false discovery rate of "
        f"{format_level(scan.false_discovery_rate)}."
    )
    if untested_count := len(scan) - len(tested):
        sentences.append(f"A further {format_count(untested_count, 'region')} could not be tested.")
    sentences += [*describe_test(bound), *describe_allowances(bound), *describe_software(bound)]
    return " ".join(sentences)


def _describe_preprocessing(scan: SparsityScan) -> list[str]:
    """Regions may overlap, so they are counted, and not their columns or entries."""
    summaries = [region.bound.data for region in scan if region.bound is not None]
    counts = {
        "constant or duplicate columns were dropped": sum(
            bool(data.constant or data.copies) for data in summaries
        ),
        "missing values of X were imputed, which the test allowed for": sum(
            data.n_filled > 0 for data in summaries
        ),
    }
    return [f"In {format_count(n, 'region')}, {step}." for step, n in counts.items() if n]


def _sort_tested(scan: SparsityScan) -> list[Region]:
    """The discoveries and then the other tested regions, each by ascending p-value."""
    discoveries = set(scan.discoveries)
    tested = (region for region in scan if region.error is None)
    return sorted(tested, key=lambda region: (region not in discoveries, region.pvalue))


def _describe_conclusion(scan: SparsityScan) -> list[Block]:
    return [
        describe_discoveries(scan),
        f"Each bound has {format_level(scan.confidence_level)} confidence on its own: up to "
        f"{format_level(scan.false_discovery_rate)} of the regions without an effect get a "
        "positive one.",
    ]


def _build_brief_sections(scan: SparsityScan) -> list[Section]:
    bound = summarise_as_bound(scan)
    closing = [*wording.summarise_data(bound), *wording.format_notes(scan.notes)]
    return [
        Section("", _describe_conclusion(scan)),
        Section("", _build_region_tables(scan, _BRIEF_ROW_COUNT)),
        Section("", _list_notes(scan, _MIN_ROW_COUNT)),
        Section("", _list_failures(scan)),
        Section("", [wording.describe_method(bound), *closing]),
    ]


def _build_full_sections(scan: SparsityScan) -> list[Section]:
    bound = summarise_as_bound(scan)
    assumptions = [*wording.build_method_blocks(bound), wording.describe_settings(bound)]
    data = [*wording.describe_data(bound, FULL_NAMES), *_describe_preprocessing(scan)]
    return [
        Section("", _describe_conclusion(scan)),
        Section("Regions", _build_region_tables(scan, _FULL_ROW_COUNT)),
        Section("Signals", _build_signal_table(scan)),
        Section("Notes on regions", _list_notes(scan, _FULL_ROW_COUNT)),
        Section("Not tested", _list_failures(scan)),
        Section("Assumptions", assumptions),
        Section("Data", data),
    ]


def _build_region_tables(scan: SparsityScan, limit: int) -> list[Block]:
    """A region that is no discovery is listed apart, without its bound and leads."""
    tested, discovery_count = _sort_tested(scan), len(scan.discoveries)
    shown = tested[: min(max(discovery_count, _MIN_ROW_COUNT), limit)]
    header = ("Region", "p of none", "Adjusted", "Marginal p")

    def format_row(region: Region) -> tuple[str, ...]:
        pvalues = region.pvalue, region.adjusted_pvalue, region.marginal_pvalue
        texts = ("" if p is None else format_pvalue(p, scan.false_discovery_rate) for p in pvalues)
        return format_label(region.name), *texts

    blocks: list[Block] = []
    if discovery_count:
        rows = [
            (
                *format_row(region),
                f"{region.lower:,}",
                abridge_items([signal.lead for signal in region.signals], _MAX_LEADS, format_label),
            )
            for region in shown[:discovery_count]
        ]
        blocks.append(build_table((*header, "At least", "Leads"), rows, (1, 2, 3, 4)))
    if others := shown[discovery_count:]:
        blocks.append("Not discoveries, with the smallest p-values first:")
        blocks.append(build_table(header, list(map(format_row, others)), (1, 2, 3)))
    return [*blocks, *_describe_omitted(len(tested) - len(shown), "region")]


def _build_signal_table(scan: SparsityScan) -> list[Block]:
    rows = [
        (
            format_label(region.name),
            format_label(signal.lead),
            format_position(signal),
            f"{signal.z:.1f}",
            f"{len(signal):,}",
        )
        for region in scan.discoveries
        for signal in region.signals
    ]
    if not rows:
        return []
    header, shown = ("Region", "Lead", "Position", "|z|", "Size of set"), rows[:_FULL_ROW_COUNT]
    return [
        f"Each set holds a feature that matters, with {format_level(COVERAGE)} coverage:",
        build_table(header, shown, (2, 3, 4)),
        *_describe_omitted(len(rows) - len(shown), "signal"),
    ]


def _list_notes(scan: SparsityScan, limit: int) -> list[Block]:
    """The notes of discoveries, after those of regions whose association is explained away."""
    discoveries = set(scan.discoveries)

    def is_explained(region: Region) -> bool:
        return any(isinstance(note, ExplainedByNeighboursNote) for note in region.note_records)

    noted = [r for r in _sort_tested(scan) if r.note and (r in discoveries or is_explained(r))]
    noted.sort(key=lambda region: (not is_explained(region), region.marginal_pvalue or 0.0))
    entries = [f"{format_label(r.name)}: {format_note(r.note or '')}" for r in noted[:limit]]
    entries += ["The column 'note' has the others."] * (len(noted) > limit)
    return [Bullets(f"{format_count(len(noted), 'region')} with a note:", entries)] if noted else []


def _describe_omitted(count: int, noun: str) -> Sequence[Block]:
    text = f"The table omits {format_count(count, f'weaker {noun}')}; a frame, TSV or JSON has all."
    return [text] * bool(count)


def _list_failures(scan: SparsityScan) -> list[Block]:
    reasons = Counter(region.error for region in scan if region.error)
    entries = [
        f"{abridge_items([r.name for r in scan if r.error == reason], _MAX_LEADS, format_label)}: "
        f"{format_note(reason)}"
        for reason, _ in reasons.most_common(_MAX_ERRORS)
    ]
    entries += ["The column 'error' has the other reasons."] * (len(reasons) > _MAX_ERRORS)
    heading = f"{format_count(reasons.total(), 'region')} could not be tested:"
    return [Bullets(heading, entries)] if reasons else []
