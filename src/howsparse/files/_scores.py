"""The z-scores of a table of associations, checked against its other columns."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from howsparse._errors import InputError
from howsparse._types import Floats
from howsparse.files import _gwas_columns as patterns
from howsparse.files._gwas_columns import ColumnRoles, parse_numbers
from howsparse.files._wording import list_names, quote_text
from howsparse.genetics import ScoreSource

_ABSOLUTE_TOLERANCE, _RELATIVE_TOLERANCE, _MAX_DISAGREEMENT_RATE = 0.1, 0.2, 0.1
"""Rounding, genomic control and the tails of the t distribution move a z-score by less."""
_MIN_LOG_PVALUE = float(np.log(np.finfo(float).smallest_subnormal))
"""A p-value that is written as 0 has underflowed, so it is at most about this."""


@dataclass(frozen=True, eq=False)
class _Interval:
    """Absolute z-scores, with the limits that the rounding of their columns allows."""

    values: Floats
    low: Floats
    high: Floats


def compute_scores(frame: pl.DataFrame, source: ScoreSource) -> Floats:
    """The z-score of each row, or NaN. A p-value refines it within the limits of its rounding."""
    with np.errstate(all="ignore"):
        signed, error = (
            _read_effects(frame, source) if source.effect else _read_rounded(frame, source.score)
        )
        if source.score:
            values, margins = _read_rounded(frame, source.score)
            direct = _Interval(abs(values), abs(values) - margins, abs(values) + margins)
        elif source.standard_error:
            values, margins = _read_rounded(frame, source.standard_error)
            size, values = abs(signed), np.where(values >= 0, values, np.nan)
            high = (size + error) / (values - margins).clip(0)
            direct = _Interval(size / values, (size - error) / (values + margins), high)
        else:
            direct = _Interval(*np.full((3, len(frame)), np.nan))
        size = direct.values
        if source.pvalue:
            implied = _convert_pvalues(frame, source.pvalue)
            is_more_precise = implied.high - implied.low < direct.high - direct.low
            refined = np.fmin(np.fmax(implied.values, direct.low), direct.high)
            is_refined = (is_more_precise | ~np.isfinite(size)) & ~np.isnan(implied.values)
            size = np.where(is_refined, refined, size)
        return np.where(np.isfinite(size) & ~np.isnan(signed), np.copysign(size, signed), np.nan)


def choose_score_source(
    roles: ColumnRoles, column: str | None, numeric_columns: list[str], file: str
) -> tuple[ScoreSource, ScoreSource | None]:
    """The columns that give the z-scores, and those that were rejected in their favour."""
    sample, effect = roles.sample, roles.find_numeric_column(patterns.EFFECT)
    signed = ScoreSource(effect=effect)
    if effect is None and (odds_ratio := roles.find_numeric_column(patterns.ODDS_RATIO)):
        signed = ScoreSource(effect=odds_ratio, is_odds_ratio=True)
    pvalue = _find_pvalue_column(roles, column)
    error = roles.find_numeric_column(patterns.STANDARD_ERROR)
    ratio = (
        replace(signed, standard_error=error, pvalue=pvalue) if signed.effect and error else None
    )
    named = [column] if column else roles.find_columns(patterns.SCORE)
    if signed.effect and pvalue and (named == [pvalue] or not (named or ratio)):
        return replace(signed, pvalue=pvalue), None
    if not (named or ratio or roles.find_columns(f"{patterns.PVALUE}|{patterns.LOG_PVALUE}")):
        named = numeric_columns
    if len(named) != 1 and ratio is None:
        raise InputError(
            f"{file} has the columns {list_names(numeric_columns or sample.columns, 10)}. Name the "
            "one that holds the z-scores with column=."
        )
    candidates = [
        ScoreSource(name, pvalue=None if column else pvalue) for name in named if len(named) == 1
    ]
    candidates += [ratio] if ratio else []
    scores = [compute_scores(sample, candidate) for candidate in candidates]
    implied = _convert_pvalues(sample, pvalue).values if pvalue else None
    source, z = candidates[0], scores[0]
    if column:
        # The user may know why z is smaller than the others imply. A larger z would be counted.
        checks = [abs(each) for each in (implied, *scores[1:]) if each is not None]
        if not checks or any(_check_agreement(np.minimum(abs(z), each), abs(z)) for each in checks):
            return source, None
    elif len(scores) == 2 and not _check_agreement(z, scores[1]):
        for i in (1, 0):
            if implied is None or _check_agreement(abs(scores[i]), implied):
                return candidates[i], candidates[1 - i]
    elif len(scores) == 2 or implied is None or _check_agreement(abs(z), implied):
        if signed.effect and not (z < 0).any() and (_read_effects(sample, signed)[0] < 0).any():
            return replace(source, effect=signed.effect, is_odds_ratio=signed.is_odds_ratio), None
        return source, None
    other, expected = (
        (quote_text(pvalue), implied)
        if pvalue and implied is not None
        else (candidates[-1], scores[-1])
    )
    row = int(np.nan_to_num(abs(abs(z) - abs(expected))).argmax())
    advice = f", or column={other} to compute them from the p-values" * bool(
        signed.effect and pvalue
    )
    raise InputError(
        f"{file}: {replace(source, pvalue=None)} gives a z-score of {z[row]:.3g} in one row, where "
        f"{other} implies ±{abs(expected[row]):.3g}, and many rows disagree in this way. Name the "
        f"column of z-scores with column={advice}."
    )


def _find_pvalue_column(roles: ColumnRoles, column: str | None) -> str | None:
    both = f"{patterns.PVALUE}|{patterns.LOG_PVALUE}"
    if column and patterns.has_role(column, both):
        return column
    # The logarithm does not underflow.
    name = roles.find_numeric_column(patterns.LOG_PVALUE) or roles.find_numeric_column(both)
    # A constant column is a placeholder.
    return name if name and roles.sample[name].drop_nulls().n_unique() > 1 else None


def _split_notation(frame: pl.DataFrame, name: str) -> tuple[Floats, Floats, Floats]:
    """Each number's mantissa and decimal exponent as written, and the mantissa's rounding error.

    Programs omit trailing zeros, so the column's most precise entries show how it was rounded: to
    a number of decimals, or of significant digits.
    """
    parts = pl.col(name).str.replace("E", "e", literal=True).str.split_exact("e", 1)
    split = frame.select(parts.struct.rename_fields(["mantissa", "exponent"]).struct.unnest())
    text = pl.col("mantissa")
    numbers = split.select(
        mantissa=parse_numbers("mantissa"),
        exponent=parse_numbers("exponent").fill_null(0),
        decimals=text.str.len_bytes().cast(pl.Int32) - text.str.find(".", literal=True) - 1,
    )
    mantissa, exponent, decimals = (column.to_numpy() for column in numbers)
    decimals, is_number = np.nan_to_num(decimals.astype(float)), ~np.isnan(mantissa)
    with np.errstate(all="ignore"):
        magnitude = np.floor(np.log10(abs(mantissa)))
        digits = np.max(magnitude + decimals, initial=0, where=is_number)
        last_decimal = np.min(exponent - decimals, initial=0, where=is_number)
        return mantissa, exponent, 0.5 * 10 ** np.fmax(last_decimal - exponent, magnitude - digits)


def _read_rounded(frame: pl.DataFrame, name: str | None) -> tuple[Floats, Floats]:
    """The numbers of a column, and the largest rounding error of each."""
    assert name is not None
    mantissa, exponent, margin = _split_notation(frame, name)
    unit = 10.0**exponent
    return mantissa * unit, margin * unit


def _read_effects(frame: pl.DataFrame, source: ScoreSource) -> tuple[Floats, Floats]:
    values, margins = _read_rounded(frame, source.effect)
    with np.errstate(all="ignore"):
        return (np.log(values), margins / values) if source.is_odds_ratio else (values, margins)


def _convert_pvalues(frame: pl.DataFrame, name: str) -> _Interval:
    """The absolute z-scores that have these two-sided p-values, which may be below 1e-308."""
    from scipy.special import ndtri_exp

    mantissa, exponent, margin = _split_notation(frame, name)
    with np.errstate(all="ignore"):
        if patterns.has_role(name, patterns.LOG_PVALUE):
            unit = 10.0**exponent * np.log(10)
            log_p, log_margin = -abs(mantissa) * unit, margin * unit
        else:
            log_p = np.where(
                mantissa == 0, _MIN_LOG_PVALUE, np.log(mantissa) + exponent * np.log(10)
            )
            log_margin = margin / mantissa
        z = -ndtri_exp(np.where(log_p <= 0, log_p, np.nan) - np.log(2))
        # The derivative of −log p in z is the normal hazard rate, which is close to this.
        margins = log_margin / np.sqrt(z**2 + 2 / np.pi)
    return _Interval(z, z - margins, z + margins)


def _check_agreement(z: Floats, other: Floats) -> bool:
    """Whether nearly all z-scores agree, up to one change of sign for all."""
    is_known = np.isfinite(z) & np.isfinite(other)
    z, other = z[is_known], other[is_known]
    tolerance = _ABSOLUTE_TOLERANCE + _RELATIVE_TOLERANCE * np.minimum(abs(z), abs(other))
    disagreements = min(np.count_nonzero(abs(z - sign * other) > tolerance) for sign in (1, -1))
    return bool(disagreements <= _MAX_DISAGREEMENT_RATE * len(z))
