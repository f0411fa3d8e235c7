"""The text of the records on the paper's tests."""

from howsparse.methods.paper import (
    PrintedRuleLevel,
    UnconvergedSolver,
    UnconvergedSubsetSearch,
    UnreliableSubsetSearch,
    UnusedSigma,
)
from howsparse.methods.zscores import CountExceedsScores, EmptyIntermediateGrid
from howsparse.report.records._render import render_record


@render_record.register
def _render_unconverged_search(note: UnconvergedSubsetSearch) -> str:
    return (
        "The search for the best features was still finding better fits when it stopped, so the "
        "tests that rest on it give p = 1 there."
    )


@render_record.register
def _render_unreliable_search(note: UnreliableSubsetSearch) -> str:
    return (
        f"The rows are too few to search reliably for the best {note.feature_count} "
        "features or more, so the tests that rest on that search give p = 1 from there."
    )


@render_record.register
def _render_unconverged_solver(note: UnconvergedSolver) -> str:
    return "A solver stopped early, so the tests that rest on its fit were given p = 1."


@render_record.register
def _render_unused_sigma(note: UnusedSigma) -> str:
    return "This method scales by its own residuals, and did not use sigma."


@render_record.register
def _render_printed_level(note: PrintedRuleLevel) -> str:
    return (
        "The rule as printed only rejects or accepts: p is the level that the paper claims "
        f"({note.level:g}) where it rejects, and 1 where it does not."
    )


@render_record.register
def _render_empty_grid(note: EmptyIntermediateGrid) -> str:
    return (
        f"The intermediate test has an empty grid for counts below {note.first_count} (4√p). "
        f"Such a count takes the p-value of {note.first_count} where that is under 0.5, and "
        "p = 1 otherwise."
    )


@render_record.register
def _render_excess_count(note: CountExceedsScores) -> str:
    return f"There are {note.score_count} z-scores, so no such count can be rejected."
