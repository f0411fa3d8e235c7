"""The sentences that describe a test or a bound."""

from collections.abc import Mapping, Sequence

from howsparse._records import render_records
from howsparse._wording import abridge_items, format_count
from howsparse.covariance import DependenceTerm
from howsparse.data import DataSummary
from howsparse.report._document import (
    Block,
    Bullets,
    format_label,
    format_labels,
    format_level,
    format_note,
    format_pvalue_clause,
    join_phrases,
)
from howsparse.results import Result, SparsityBound, SparsityTest

TEST_LEVEL = 0.05
"""A test returns only its p-value. Its conclusion is worded at this level."""

NO_DEPENDENCE = "No dependence between rows that affects the result was detected."
MODEL_NAMES = {
    "linear": "linear",
    "logistic": "logistic model",
    "poisson": "Poisson model",
    "multinomial": "multinomial logit",
    "ordinal": "proportional odds",
    "cox": "Cox model",
}
_MAX_BRIEF_NAMES, _MAX_BRIEF_NOTES = 3, 3

_FEW = "a few large effects"
_MANY = "many small effects"
_VARIANCE = "more residual variance than sigma allows"
ALTERNATIVES = {
    "few": _FEW,
    "some": "several moderate effects",
    "many": _MANY,
    "nonlinear": "a nonlinear effect of a further feature",
    "look-ahead": "a larger model that fits far better",
    "rss": _VARIANCE,
    "threshold": _FEW,
    "refit": _FEW,
    "debiased": _FEW,
    "fourier": _MANY,
    "ustat": _MANY,
    "intermediate": "many moderate effects",
    "chi2": _VARIANCE,
    "infimum": _VARIANCE,
}
"""The alternative against which each statistic has power."""

_CALIBRATIONS = {
    "exact": "exact",
    "simulated": "simulated (by Monte Carlo replicates of the null)",
    "asymptotic": "asymptotic (it holds in large samples)",
}


def get_level(result: Result) -> float:
    """The level at which the result is read."""
    if isinstance(result, SparsityBound):
        return round(1 - result.confidence_level, 15)
    return TEST_LEVEL


def is_rejection(result: Result) -> bool:
    """Whether the count to which the result's parts belong was rejected."""
    if isinstance(result, SparsityTest):
        return result.pvalue <= TEST_LEVEL
    return len(result.pvalues) > 1


def get_decisive_count(result: Result) -> int:
    """The count to which the result's parts belong."""
    return result.k0 if isinstance(result, SparsityTest) else max(len(result.pvalues) - 2, 0)


def list_driving_parts(result: Result) -> list[str]:
    """After a rejection, the part with the smallest p-value and any within a factor of 2 of it."""
    if not is_rejection(result):
        return []
    if not result.parts:
        return [result.method.name]
    ranked = sorted(result.parts, key=lambda part: part.pvalue)
    return [part.name for part in ranked if part.pvalue <= 2 * ranked[0].pvalue]


def get_counted_noun(result: Result) -> str:
    """What is being counted. It takes a linear model to count coefficients."""
    if not result.data.n_samples:
        return "mean"
    is_linear = result.method.name != "witness" or ("model", "linear") in result.method.settings
    return "coefficient" if is_linear else "feature"


def is_from_summaries(result: Result) -> bool:
    """Whether correlations and z-scores replaced the rows."""
    return result.fit is not None and result.fit.residuals is None


def detects_dependence(result: Result) -> bool:
    """Whether the test detects undeclared dependence."""
    return ("noise", None) in result.method.settings


def format_claim(result: Result, amount: str, number: int) -> str:
    """A clause such as "at most 3 of the 90 features matter", whose verb suits ``number``."""
    noun = get_counted_noun(result)
    verbs = ("matters", "matter") if noun == "feature" else ("is non-zero", "are non-zero")
    return f"{amount} of the {format_count(result.data.n_features, noun)} {verbs[number != 1]}"


def describe_conclusion(result: Result) -> list[str]:
    """The result in one sentence, then its evidence and its caveat."""
    level = get_level(result)
    caveat = "Not rejecting is no proof of sparsity: more effects may be too small to detect."
    if isinstance(result, SparsityTest):
        k0, decision = result.k0, "rejected" if is_rejection(result) else "not rejected"
        null = format_claim(result, f"At most {k0:,}" if k0 else "None", k0 or 1)
        return [
            f'"{null}" is {decision} at the {format_level(level)} level '
            f"({format_pvalue_clause(result.pvalue, level)}).",
            f"The count is at least {k0 + 1:,}." if is_rejection(result) else caveat,
        ]
    lower, confidence = len(result.pvalues) - 1, format_level(1 - level)
    last = format_pvalue_clause(result.pvalues[-1], level)
    if not lower:
        noun = get_counted_noun(result)
        return [
            f"None of the {format_count(result.data.n_features, noun)} is shown to "
            f"{'matter' if noun == 'feature' else 'be non-zero'}: "
            f"the {confidence} lower bound is 0 ({last}).",
            caveat,
        ]
    claim = f"{format_claim(result, f'At least {lower:,}', lower)}, with {confidence} confidence."
    if lower == result.data.n_features:
        rejected = format_pvalue_clause(result.pvalues[-2], level)
        return [claim, f'"At most {lower - 1:,}" is rejected ({rejected}), so all of them count.']
    return [
        claim,
        f'"At most {lower - 1:,}" is rejected ({format_pvalue_clause(result.pvalues[-2], level)}); '
        f'"at most {lower:,}" is not ({last}).',
        caveat,
    ]


def describe_driving_parts(result: Result) -> list[str]:
    """After a rejection, the kind of departure behind it."""
    kinds = dict.fromkeys(
        ALTERNATIVES.get(name, f'"{name}"') for name in list_driving_parts(result)
    )
    sentence = f"The rejection was driven by the test for {' and that for '.join(kinds)}."
    return [sentence] if kinds else []


def describe_method(result: Result) -> str:
    """The method, and the sense in which its level holds."""
    certified = ", certified" if is_certified(result) else ""
    return f"Method: {result.method.name}{certified}. Its level is {result.method.calibration}."


def build_method_blocks(result: Result) -> list[Block]:
    """The method, what it assumes, and what it allowed for."""
    method = result.method
    blocks: list[Block] = [
        f"Method: {method.name}. Its level is {_CALIBRATIONS[method.calibration]}."
    ]
    if method.assumptions:
        blocks.append(Bullets("Assumes:", method.assumptions))
    blocks += describe_dependence(result) or [NO_DEPENDENCE] * detects_dependence(result)
    if is_certified(result):
        blocks.append(f"Certified: {describe_certificate(result)}.")
    return [*blocks, *format_notes(result.notes)]


def is_certified(result: Result) -> bool:
    """Whether the search was exhaustive at a count above 0, where that is not trivially so."""
    return result.certified and get_decisive_count(result) > 0


def describe_certificate(result: Result) -> str:
    """The counts for which a certified result does not rest on the subset search."""
    count = format_count(get_decisive_count(result), "feature")
    return f"every set of at most {count} was tested, not only those that a search found"


def describe_dependence(result: Result) -> list[str]:
    """The dependence that was modelled, and the keywords that would declare the detected part."""
    terms = [term for term in result.dependence_terms if isinstance(term, DependenceTerm)]
    declared = render_records(term for term in terms if term.is_declared)
    detected = [term for term in terms if not term.is_declared]
    sentences = []
    if declared:
        sentences.append(f"Declared dependence: {join_phrases(declared, len(declared))}.")
    if detected:
        listed = join_phrases(render_records(detected), len(detected))
        keywords = " and ".join(dict.fromkeys(term.keyword for term in detected))
        sentences.append(f"Detected and modelled: {listed}. To declare it, pass {keywords}.")
    return sentences


def describe_decisive_dependence(result: Result) -> list[str]:
    """A warning where the count is not rejected only because of detected dependence."""
    if not result.decided_by_dependence:
        return []
    features = format_count(len(result.pvalues) - 1, "feature")
    return [
        f"Detected dependence between rows decides this result: without it, the best fit with "
        f"{features} is rejected."
    ]


def format_notes(notes: Sequence[str]) -> list[str]:
    """Limits that were reached."""
    return [f"Note: {format_note(text)}" for text in notes]


def summarise_data(result: Result) -> list[str]:
    """What was analysed on one line, and the first notes on it."""
    data, analysed = result.data, _describe_sample(result)
    if data.covariates:
        analysed += f", adjusting for {format_labels(data.covariates, _MAX_BRIEF_NAMES)}"
    if dropped := describe_dropped_columns(result, _MAX_BRIEF_NAMES):
        analysed += f". Dropped: {dropped}"
    notes = list(map(format_note, data.notes))
    if len(notes) > _MAX_BRIEF_NOTES:
        notes[_MAX_BRIEF_NOTES - 1 :] = [
            f"The summary has {len(notes) - _MAX_BRIEF_NOTES + 1} more notes on the data."
        ]
    return [f"{analysed}.", *notes]


def describe_data(result: Result, limit: int) -> list[str]:
    """What was analysed, and what was dropped."""
    data, sentences = result.data, [f"{_describe_sample(result)}."]
    if data.covariates:
        sentences.append(
            f"Covariates, fitted but not counted: {format_labels(data.covariates, limit)}."
        )
    if data.constant:
        given = " given the covariates" if data.covariates else ""
        sentences.append(f"Dropped as constant{given}: {format_labels(data.constant, limit)}.")
    if data.copies:
        by_original: dict[object, list[object]] = {}
        for duplicate, original in data.copies:
            by_original.setdefault(original, []).append(duplicate)
        sets = [
            f"{format_labels(duplicates, _MAX_BRIEF_NAMES)} (of {format_labels([original], 1)})"
            for original, duplicates in by_original.items()
        ]
        sentences.append(f"Dropped as duplicates: {abridge_items(sets, limit)}.")
    return [*sentences, *map(format_note, data.notes)]


def _describe_sample(result: Result) -> str:
    data = result.data
    if not data.n_samples:
        return f"Analysed: {format_count(data.n_features, 'z-score')}"
    rows = format_count(data.n_samples, "weighted row" if data.weighted else "row")
    if data.n_groups is not None:
        rows += f" in {format_clusters(data)}"
    terms = ["an intercept"] * data.fit_intercept + list_declared_structure(data)
    source = "summary statistics of " * is_from_summaries(result)
    return (
        f"Analysed: {source}{rows} and {format_count(data.n_features, 'feature')}"
        + f", with {' and '.join(terms)}" * bool(terms)
        + ", without an intercept" * (not data.fit_intercept)
        + describe_removed_covariates(data)
    )


def format_clusters(data: DataSummary) -> str:
    """The number of clusters of each column of ``groups``."""
    if len(data.groupings) < 2:
        return format_count(data.n_groups or 0, "group")
    return " and ".join(
        f"{format_count(count, 'group')} of {format_label(name)}" for name, count in data.groupings
    )


def list_declared_structure(data: DataSummary) -> list[str]:
    """The arguments besides ``groups`` that declare dependence between rows."""
    return [
        *["the rows' times"] * data.timed,
        *["spatial coordinates"] * bool(data.n_coordinates),
        *["a kinship matrix"] * data.kinship,
    ]


def describe_removed_covariates(data: DataSummary) -> str:
    """A clause on ``n_covariates_removed``, or nothing."""
    count = data.n_covariates_removed
    return f", after {format_count(count, 'covariate')} had been regressed out" if count else ""


def describe_dropped_columns(result: Result, limit: int) -> str:
    """The numbers of constant and duplicate columns, with their names if at most ``limit``."""
    kinds = {
        "constant": result.data.constant,
        "duplicate": [pair[0] for pair in result.data.copies],
    }
    return " and ".join(
        format_count(len(labels), f"{kind} column")
        + (f" ({format_labels(labels, limit)})" if len(labels) <= limit else "")
        for kind, labels in kinds.items()
        if labels
    )


def describe_settings(result: Result) -> str:
    """The options that repeat the run."""
    method = result.method
    options = {"method": method.name, **dict(method.settings)}
    if method.seed is not None:
        options["rng"] = method.seed
    return format_options(options)


def format_options(options: Mapping[str, object]) -> str:
    """Keywords as the caller would write them."""
    return f"Settings: {', '.join(f'{key}={value!r}' for key, value in options.items())}."
