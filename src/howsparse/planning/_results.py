"""The result types of the planning simulations."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from howsparse._records import Record, declare_records, render_records
from howsparse._types import Floats
from howsparse.planning._base import Planned
from howsparse.planning._crossing import evaluate_probit_curve
from howsparse.planning._rates import SeparationRate
from howsparse.results import MethodName
from howsparse.simulation import NoiseLaw

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, kw_only=True)
class Simulated(Planned):
    """The fields common to all simulations of a test."""

    k0: int
    method: MethodName
    level: float
    n_draws: int
    seed: int
    """Passing this as ``rng`` repeats the run."""
    note_records: tuple[Record, ...] = declare_records("notes")

    @property
    def notes(self) -> tuple[str, ...]:
        """Sentences that qualify the result."""
        return render_records(self.note_records)


@dataclass(frozen=True, repr=False, kw_only=True)
class Power(Simulated):
    """The proportion of simulated studies in which "at most k0" was rejected."""

    power: float
    standard_error: float
    interval: tuple[float, float]
    """The exact 95% interval for the power."""
    n_samples: int
    signal: float
    """The paper's d²/σ²: squared standardised effects beyond the k0 largest, over the noise's."""
    rate: SeparationRate | None
    """The paper's rates for that signal. None where the null is true."""

    def __float__(self) -> float:
        return self.power


@dataclass(frozen=True, repr=False, kw_only=True)
class _Plotted(Simulated):
    def plot(self: Any, ax: Axes | None = None) -> Axes:
        """Draw power against the number of rows, on ``ax`` or on a new figure."""
        from howsparse import report

        return report.plot_power(self, ax)

    def save_plot(self: Any, path: str | os.PathLike[str]) -> None:
        """Write the plot as .png, .svg or .pdf. A failure leaves an existing file as it was."""
        from howsparse import report

        report.save_power_plot(self, path)


@dataclass(frozen=True, repr=False, kw_only=True)
class PowerCurve(_Plotted):
    """Power at several numbers of rows."""

    points: tuple[Power, ...]
    """In ascending order of ``n_samples``."""
    rate_n_samples: int | None
    """The rows at which the paper's upper rate, with constant 1, falls to the signal."""


@dataclass(frozen=True, repr=False, kw_only=True)
class SampleSize(_Plotted):
    """The number of rows that reaches a power."""

    n_samples: int
    interval: tuple[int, int]
    """A 95% interval for ``n_samples`` that covers Monte Carlo error only."""
    power: float
    """The target power."""
    slope: float
    """The slope of the fitted probit of power against log(rows)."""
    curve: PowerCurve
    """Every sample size that was simulated."""

    def fitted_power(self, n_samples: Any) -> Floats:
        """The fitted curve, which is reliable near ``self.n_samples``."""
        return evaluate_probit_curve(n_samples, self.n_samples, self.slope, self.power)


@dataclass(frozen=True)
class ExtraSignal:
    """Further effects of equal size. The fields are infinite where no size is detectable."""

    n_effects: int
    size: float
    """Of each effect, in standard errors."""
    interval: tuple[float, float]
    """A 95% interval for ``size`` that covers Monte Carlo error only."""
    coef: float
    """The same size as a change of y for one standard deviation of the feature."""
    signal: float
    """The paper's d²/σ²: the effects' summed variance over that of the noise."""


@dataclass(frozen=True, repr=False, kw_only=True)
class DetectableSignal(Simulated):
    """The minimum detectable signal beyond k0 effects."""

    sparse: ExtraSignal
    dense: ExtraSignal
    power: float
    sigma: float
    """The noise level: as given, or that of the witness's residuals."""
    pvalue: float
    """The p-value of the test on the caller's data."""


@dataclass(frozen=True)
class NullCase:
    """The type I error rate in one null scenario."""

    noise_law: NoiseLaw
    effect_size: float
    """Of each of the k0 effects, in standard errors."""
    n_draws: int
    rate: float
    interval: tuple[float, float]
    holds: bool


@dataclass(frozen=True, repr=False, kw_only=True)
class LevelCheck(Simulated):
    """The simulated type I error rate on one design."""

    rate: float
    """Pooled over the cases."""
    interval: tuple[float, float]
    """The exact 95% interval for the rate."""
    holds: bool
    """False if a binomial test rejects the level for one case or for the pooled count."""
    cases: tuple[NullCase, ...]
