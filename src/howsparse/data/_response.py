"""The type of a response, from its values and from ``event``, ``offset`` and ``model``."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, cast

import numpy as np

from howsparse._errors import InfeasibleError, InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Mask
from howsparse._wording import abridge_items, format_count
from howsparse.data._notes import BinaryCoding
from howsparse.data._response_notes import (
    CensoredResponse,
    ClassResponse,
    OffsetScale,
    PossibleClassCodes,
)
from howsparse.data._response_outcome import FamilyName, Outcome, compute_midranks
from howsparse.storage import Column, factorise_keys

MIN_CLASS_ROWS = 5
"""Fewer rows of a class, or fewer events, cannot be distinguished from outliers."""

_CLASS_MODELS = ("multinomial", "ordinal")
_REFERENCE_LEVELS = {"control", "ctrl", "healthy", "normal", "unaffected", "untreated"}
_EVENT_LABELS = {"true": 1.0, "yes": 1.0, "1": 1.0, "false": 0.0, "no": 0.0, "0": 0.0}
# Each ordinal level costs a threshold. Merging adjacent levels keeps proportional odds, and this
# many equally frequent ones retain 1 − 1/20² of the information.
_MAX_ORDINAL_LEVELS = 20
_MAX_CODE_COUNT = 12  # An integer response with more distinct values is rarely a class code.
# On the log scale this is a ratio of 1e13, so a wider offset was not log-transformed.
_MAX_OFFSET_RANGE = 30.0
_MAX_LISTED_LEVELS = 5


class InterpretedResponse(NamedTuple):
    """A response on the analysed rows."""

    y: Floats
    """The numeric response or, with an outcome, the first column of its null scores."""
    outcome: Outcome | None
    notes: tuple[Record, ...]


def split_survival_array(y: Any, event: Any) -> tuple[Any, Any]:
    """Return the times and events of a scikit-survival array, or else the arguments unchanged."""
    if not (isinstance(y, np.ndarray) and (names := y.dtype.names)):
        return y, event
    flags = [name for name in names if y.dtype[name].kind == "b"]
    if len(names) != 2 or len(flags) != 1:
        raise InputError(
            "A structured y must have two fields, a Boolean event indicator and a time, as in "
            f"scikit-survival; got dtype {y.dtype}."
        )
    if event is not None:
        raise InputError(f"y has the event field {flags[0]!r} already. Omit event.")
    return y[names[1 - names.index(flags[0])]], y[flags[0]]


@dataclass(frozen=True, eq=False)
class ResponseParser:
    """The arguments that determine how a response is interpreted, on aligned rows."""

    model: str | None
    event: Column | None
    offset: Column | None
    describe_row: Callable[[int], str]

    def __post_init__(self) -> None:
        if self.event is not None and self.model not in (None, "cox"):
            raise InputError(
                f"event makes y a censored time, which model={self.model!r} cannot fit. Omit "
                "model, or pass model='cox'."
            )
        if self.event is None and self.model == "cox":
            raise InputError(
                "model='cox' needs event, which is true where the time y was observed and false "
                "where it was censored."
            )

    def supports_absorbed_effects(self, response: Column) -> bool:
        """Whether the response's model can absorb a factor, as linear models and GLMs can."""
        return self.event is None and not self._has_classes(response)

    def encode_values(self, response: Column) -> tuple[Floats, list[Record]]:
        """Return numbers or class codes for all rows, with NaN where the response is missing."""
        if self.event is not None:
            return _read_times(response), []
        if not response.categorical:
            return response.to_numbers(), []
        if self.model == "ordinal" or (response.ordered_levels and self.model != "multinomial"):
            codes = _encode_ordered_levels(response)
        else:
            codes = response.to_codes()
        if self._has_classes(response):
            return np.where(response.missing, np.nan, codes), []
        if len(levels := np.unique(codes[~response.missing])) != 2:
            advice = f" model={self.model!r} cannot fit classes, so omit it." * (len(levels) > 2)
            return response.to_numbers(advice if self.model else ""), []
        labels = [str(response.values[np.argmax(codes == code)]) for code in levels]
        # Alphabetical order alone would make 'control' the event, and so reverse every sign.
        by_name = max(labels, key=lambda label: (label.casefold() not in _REFERENCE_LEVELS, label))
        positive = 1 if response.ordered_levels else labels.index(by_name)
        note = BinaryCoding(response.title, labels[positive], labels[1 - positive])
        return np.where(response.missing, np.nan, codes == levels[positive]), [note]

    def interpret_values(self, response: Column, rows: Indices, y: Floats) -> InterpretedResponse:
        """Choose the family for ``y``, which is the result of `encode_values` on ``rows``."""
        offset, notes = self._read_offset(rows), list[Record]()
        if self.event is not None:
            outcome = Outcome("cox", y, self._read_events(self.event, rows))
            notes.append(self._check_times(response, rows, outcome))
        elif self._has_classes(response):
            outcome, note = self._build_class_outcome(response.select_rows(rows), y)
            notes.append(note)
        elif offset is None:
            is_ambiguous = self.model is None and _resembles_class_codes(y)
            notes += [PossibleClassCodes(response.title, len(np.unique(y)))] if is_ambiguous else []
            return InterpretedResponse(y, None, tuple(notes))
        elif (family := self.model or infer_glm_family(y) or "linear") == "linear":
            return InterpretedResponse(y - offset, None, (OffsetScale("linear"),))
        else:
            outcome = Outcome(cast(FamilyName, family), encode_glm_response(y, family))
        if offset is not None:
            _check_offset(outcome, offset)
            outcome = replace(outcome, offset=offset)
            notes.append(OffsetScale(outcome.family))
        return InterpretedResponse(outcome.null_scores[:, 0], outcome, tuple(notes))

    def _has_classes(self, response: Column) -> bool:
        if self.model is not None:
            return self.model in _CLASS_MODELS
        is_date = response.values.dtype.kind in "mM" and not response.declared
        return response.categorical and not is_date and bool(np.any(response.to_codes() > 1))

    def _build_class_outcome(self, response: Column, y: Floats) -> tuple[Outcome, Record]:
        codes: Indices
        firsts: Indices
        is_ordered = self.model == "ordinal" or (not self.model and bool(response.ordered_levels))
        if is_ordered:
            _, firsts, codes = np.unique(y, return_index=True, return_inverse=True)
            if len(firsts) > _MAX_ORDINAL_LEVELS:
                bins = np.floor(compute_midranks(y) * _MAX_ORDINAL_LEVELS)
                codes = np.unique(bins, return_inverse=True)[1]
        else:
            codes, firsts = factorise_keys(y)
            order = np.argsort(-np.bincount(codes), kind="stable")
            codes, firsts = np.argsort(order)[codes], np.take(firsts, order)
        levels = tuple(map(_format_level, response.values[firsts]))
        note = ClassResponse(response.title, levels, is_ordered)
        if is_ordered:
            outcome = Outcome("ordinal", codes.astype(float))
            if outcome.effective_count < MIN_CLASS_ROWS:
                raise InfeasibleError(
                    f"{response.title} differs from its most frequent level in only "
                    f"{format_count(outcome.effective_count, 'row')}; at least {MIN_CLASS_ROWS} "
                    "are needed."
                )
            return outcome, note
        _check_class_sizes(response, levels, np.bincount(codes))
        return Outcome("multinomial" if len(levels) > 2 else "logistic", codes.astype(float)), note

    def _read_offset(self, rows: Indices) -> Floats | None:
        if self.offset is None:
            return None
        offset = self.offset.to_numbers()[rows]
        for index in np.flatnonzero(~np.isfinite(offset))[:1]:
            raise InputError(
                f"offset is {offset[index]:g} in {self.describe_row(rows[index])}, and must be "
                "finite. Set it to NaN to drop a row with no exposure."
            )
        return offset

    def _read_events(self, event: Column, rows: Indices) -> Mask:
        given = event.values[rows]
        if event.categorical:
            flags = np.array([_EVENT_LABELS.get(_format_level(x).casefold(), -1) for x in given])
        else:
            flags = event.to_numbers()[rows]
        if not np.isin(flags, (0, 1)).all():
            found = abridge_items(sorted(set(map(_format_level, given))), _MAX_LISTED_LEVELS, repr)
            raise InputError(
                "event must be binary: 1 or True where the time was observed, and 0 or False "
                f"where it was censored. It has the values {found}. Recode it, with any competing "
                "event as censored."
            )
        return flags == 1

    def _check_times(self, response: Column, rows: Indices, outcome: Outcome) -> Record:
        for index in np.flatnonzero(outcome.values < 0)[:1]:
            raise InputError(
                f"{response.title} is a time, since event is given, and must not be negative; got "
                f"{outcome.values[index]:g} in {self.describe_row(rows[index])}."
            )
        if (count := outcome.effective_count) < MIN_CLASS_ROWS:
            raise InfeasibleError(
                f"event marks {format_count(count, 'event') if count else 'no events'} among "
                f"{len(rows):,} rows, and at least {MIN_CLASS_ROWS} are needed. It must be true "
                "where the time was observed, and false where it was censored."
            )
        return CensoredResponse(response.title, count, len(rows) - count)


def infer_glm_family(y: Floats) -> FamilyName | None:
    """Return "logistic" for two distinct values, "poisson" for other counts, and else None."""
    if _is_binary(y):
        return "logistic"
    return "poisson" if y.min() >= 0 and np.all(y == np.round(y)) else None


def encode_glm_response(y: Floats, family: str) -> Floats:
    """Validate ``y`` for a logistic or Poisson model, and code a binary one as 0 and 1."""
    low, high = y.min(), y.max()
    if family == "logistic" and _is_binary(y):
        return (y == high).astype(float)
    if family == "logistic" and (low < 0 or high > 1):
        raise InputError(
            "model='logistic' needs a response with two values, or proportions from 0 to 1; y "
            f"runs from {low:g} to {high:g}."
        )
    if low < 0:
        raise InputError(f"model='poisson' needs a response of at least 0; y goes down to {low:g}.")
    return y


def _is_binary(y: Floats) -> bool:
    return bool(np.all((y == y.min()) | (y == y.max())))


def _read_times(response: Column) -> Floats:
    if response.values.dtype.kind == "m":
        return response.values / np.timedelta64(1, "D")
    return response.to_numbers(" With event, it is the time from entry to the event or censoring.")


def _encode_ordered_levels(response: Column) -> Indices:
    """Return the rank of each row's level. Without a declared order, the labels must be numbers."""
    present = response.values[~response.missing].tolist()
    levels = response.ordered_levels
    if levels is None:
        if not all(map(_is_numeral, set(present))):
            raise InputError(
                f"model='ordinal' needs the order of the levels of {response.title}, which holds "
                "unordered labels. Pass an ordered categorical, or integer codes."
            )
        levels = tuple(sorted(set(present), key=float))
    ranks = {level: rank for rank, level in enumerate(levels)}
    codes = np.full(len(response.values), -1, np.intp)
    codes[~response.missing] = [ranks[level] for level in present]
    return codes


def _check_class_sizes(response: Column, levels: Sequence[str], counts: Indices) -> None:
    rare = np.flatnonzero(counts < MIN_CLASS_ROWS)
    if not len(rare):
        return
    # Numerals with a few entries such as '<0.1' are a numeric column that failed to parse.
    is_numeral = list(map(_is_numeral, levels))
    if response.categorical and not response.declared and 2 * sum(is_numeral) > len(levels):
        example = levels[is_numeral.index(False) if False in is_numeral else 0]
        raise InputError(f"{response.title} must hold numbers; got values such as {example!r}.")
    if response.categorical and 2 * len(levels) > counts.sum():
        raise InputError(
            f"{response.title} must hold numbers; got values such as {levels[0]!r}. With "
            f"{len(levels):,} distinct values in {counts.sum():,} rows, they cannot be classes."
        )
    listed = [f"{levels[code]!r} ({counts[code]})" for code in rare.tolist()]
    raise InfeasibleError(
        f"Each class of {response.title} needs at least {MIN_CLASS_ROWS} rows, and {len(rare):,} "
        f"of its {len(levels):,} classes {'has' if len(rare) == 1 else 'have'} fewer: "
        f"{abridge_items(listed, _MAX_LISTED_LEVELS)}. Merge rare classes, or drop their rows."
    )


def _check_offset(outcome: Outcome, offset: Floats) -> None:
    if outcome.family == "multinomial":
        raise InputError(
            "offset does not apply to a multi-class response, which has one linear predictor for "
            "each class. Pass the variable in covariates."
        )
    if np.ptp(offset) > _MAX_OFFSET_RANGE:
        raise InputError(
            f"offset runs from {offset.min():g} to {offset.max():g}, but it is on the log scale of "
            f"the {outcome.family} model. For a rate, pass the logarithm of the exposure. To "
            "subtract it from y, pass model='linear'."
        )


def _resembles_class_codes(y: Floats) -> bool:
    if not np.all(y == np.round(y)):
        return False
    counts = np.unique(y, return_counts=True)[1]
    return 2 < len(counts) <= _MAX_CODE_COUNT and int(counts.min()) >= MIN_CLASS_ROWS


def _format_level(value: Any) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _is_numeral(label: Any) -> bool:
    return str(label).lstrip("+-").replace(".", "", 1).isdecimal()
