"""The minimax rates of Carpentier and Verzelen (2021), with every constant set to 1."""

import math
from dataclasses import dataclass
from typing import Literal

from howsparse._checks import check_choice, check_count, check_probability
from howsparse._errors import InputError
from howsparse._records import Record, declare_records, render_records
from howsparse.planning._base import Planned
from howsparse.planning._notes import UnprovedLowerRate, UnprovedUpperRate
from howsparse.simulation import compute_energy_scale

Regime = Literal["sparse", "dense", "large null", "unknown", "impossible"]
Setting = Literal["independent", "general"]
ConditionName = Literal["A", "B", "Bpoly"]


@dataclass(frozen=True)
class Condition:
    """A sample-size condition under which an upper rate is proved."""

    name: ConditionName
    rows_needed: float
    """The condition's left side. The paper compares it with c·n, for an unspecified c."""
    holds: bool
    """Whether it holds with c = 1."""


@dataclass(frozen=True, repr=False)
class SeparationRate(Planned):
    """The order of the least detectable signal: squared effects beyond the k0 largest, over σ²."""

    lower: float
    """No test succeeds below a constant times this."""
    upper: float
    """Some test succeeds above a constant times this."""
    regime: Regime
    formula: str
    """The term that gives ``upper``, with Δ for ``n_extra``."""
    conditions: tuple[Condition, ...]
    """A (independent setting), B (general) and Bpoly (general, in polynomial time)."""
    setting: Setting
    n_samples: int
    n_features: int
    k0: int
    n_extra: int
    note_records: tuple[Record, ...] = declare_records("notes")

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences that qualify the result."""
        return render_records(self.note_records)


def separation_rate(
    n_samples: int,
    n_features: int,
    k0: int,
    n_extra: int | None = None,
    *,
    setting: Setting = "independent",
    level: float = 0.05,
) -> SeparationRate:
    """The paper's rates for telling k0 effects from k0 + n_extra.

    The signal is d²/σ², where d² sums the squared coefficients beyond the k0 largest, on features
    of variance 1. The paper leaves its constants unspecified and they are 1 here, so the rates
    show how the difficulty scales. For a number to plan with, use `sample_size`.

    Parameters
    ----------
    n_samples, n_features : int
        The shape of X.
    k0 : int
        The count under the null.
    n_extra : int, optional
        The most further effects, the paper's Δ. By default there is no limit.
    setting : {"independent", "general"}
        Independent features and a known noise level, or both covariance and noise level unknown.
    level : float, default 0.05
        The smallest of the error probabilities. It enters only the conditions.

    Returns
    -------
    SeparationRate
        ``regime`` names the term that gives the upper rate: "sparse" (each extra effect must stand
        out), "dense" (their total counts), "large null" (the same for k0 > √p), "unknown" (no test
        is known to succeed) or "impossible" (k0 ≥ n).

    References
    ----------
    Carpentier and Verzelen (2021), Optimal sparsity testing in linear regression model, Bernoulli
    27(2). In arXiv 1901.08802v1: Theorems 1 and 2, Propositions 1, 6 and 7, Corollary 1.

    Examples
    --------
    >>> from howsparse.planning import separation_rate
    >>> rate = separation_rate(1000, 5000, k0=5, n_extra=2)
    >>> rate.regime, round(rate.lower, 4), round(rate.upper, 4)
    ('sparse', 0.0072, 0.017)
    """
    n, p = check_count("n_samples", n_samples, 1), check_count("n_features", n_features, 2)
    k0, level = check_count("k0", k0), check_probability("level", level)
    check_choice("setting", setting, ("independent", "general"))
    if k0 >= p:
        raise InputError(
            f"k0 must be below n_features = {p}, or there is no alternative; got {k0}."
        )
    extra = p - k0 if n_extra is None else check_count("n_extra", n_extra, 1)
    if extra > p - k0:
        raise InputError(f"n_extra must be at most n_features − k0 = {p - k0}; got {extra}.")

    regime: Regime
    if k0 >= n:
        lower, upper, regime, formula = math.inf, math.inf, "impossible", "∞"
    else:
        lower = _compute_lower_rate(n, p, k0, extra, setting)
        upper, regime, formula = min(
            _list_upper_rates(n, p, k0, extra, setting), key=lambda t: t[0]
        )
    conditions = _evaluate_conditions(n, p, k0, level)
    notes: list[Record] = []
    if p < 2 * n:
        notes.append(UnprovedLowerRate())
    needed = conditions[0 if setting == "independent" else 1]
    if not needed.holds and math.isfinite(upper):
        notes.append(UnprovedUpperRate(needed.name))
    return SeparationRate(
        lower, upper, regime, formula, conditions, setting, n, p, k0, extra, tuple(notes)
    )


def _compute_lower_rate(n: int, p: int, k0: int, extra: int, setting: Setting) -> float:
    null, beyond = compute_energy_scale(k0, n, p), compute_energy_scale(extra, n, p)
    if k0**2 > p:
        rate = extra / n * math.log1p(math.sqrt(k0 / extra)) ** 2 / math.log(p)
    elif setting == "independent":
        rate = min(1 / math.sqrt(n) + null, beyond)
    else:
        rate = beyond * _compute_exponential(beyond)
    if k0 * math.log(math.sqrt(p) / n) >= n:
        # Equation (7). The general setting contains the independent one, so it holds for both.
        return max(
            rate,
            min(extra, k0) / n * math.log(max(2, math.sqrt(p) / k0)) * _compute_exponential(null),
        )
    return rate


def _list_upper_rates(
    n: int, p: int, k0: int, extra: int, setting: Setting
) -> list[tuple[float, Regime, str]]:
    cost = math.log(p) / n
    rates: list[tuple[float, Regime, str]] = [(math.inf, "unknown", "∞")]
    if setting == "independent" or extra * cost <= 1:
        rates.append((extra * cost, "sparse", "Δ·log(p)/n"))
    if setting == "general":
        if p <= n**2:
            rates.append(
                (math.sqrt(p) / n + max(k0, 1) * cost, "dense", "√p/n + max(k0, 1)·log(p)/n")
            )
    elif k0**2 > p:
        rates.append((k0 / (n * math.log(p)), "large null", "k0/(n·log(p))"))
    elif p <= n / 2:
        rates.append((math.sqrt(p) / n + k0 * cost, "dense", "√p/n + k0·log(p)/n"))
    else:
        rates.append((1 / math.sqrt(n) + k0 * cost, "dense", "1/√n + k0·log(p)/n"))
    return rates


def _evaluate_conditions(n: int, p: int, k0: int, level: float) -> tuple[Condition, ...]:
    k, union, log_inverse_level = max(k0, 1), math.log(p / level), -math.log(level)
    sides: dict[ConditionName, float] = {
        "A": k * union + union**2,
        "B": k * (1 + union) + log_inverse_level**3 + math.log(p) * log_inverse_level,
        "Bpoly": k * union * math.log(n) ** 2 + math.log(2 / level) ** 3,
    }
    return tuple(Condition(name, side, side <= n) for name, side in sides.items())


def _compute_exponential(exponent: float) -> float:
    try:
        return math.exp(exponent)
    except OverflowError:
        return math.inf
