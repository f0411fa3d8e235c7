"""Credible sets, as results hold them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from howsparse._errors import InputError
from howsparse._types import Floats, Indices, Label

COVERAGE = 0.95


@dataclass(frozen=True, eq=False)
class Landscape:
    """The marginal association of each feature, which a regional plot shows."""

    columns: Indices
    """The index of each feature in the caller's X, with duplicates but without constants."""
    z: Floats
    """The absolute t statistic in a regression on it alone; for several columns, the largest."""
    df: int
    """The degrees of freedom of those statistics."""
    positions: Floats | None = None
    chromosomes: Any = None
    """Each feature's genomic position, as an array, once the caller has given it."""
    counted_alleles: Any = None
    other_alleles: Any = None
    """Likewise, the allele whose copies are counted, and the other one."""
    input_labels: Sequence[Label] | Mapping[int, Label] = field(default=(), repr=False)
    """The names of the caller's columns, by index."""

    @property
    def features(self) -> list[Label]:
        """The name of each of ``columns``, or its index where it has none."""
        labels = self.input_labels
        known = labels if isinstance(labels, Mapping) else range(len(labels))
        return [labels[j] if j in known else j for j in self.columns.tolist()]


@dataclass(frozen=True, eq=False)
class Signal:
    """A 95% credible set: at least one of its features matters. Iterating gives their labels."""

    features: tuple[Label, ...]
    """By descending probability, with duplicate columns."""
    probabilities: tuple[float, ...]
    """The posterior inclusion probability of each, given a single causal feature in the set."""
    correlations: tuple[float, ...]
    """The absolute correlation of each with the lead, once the covariates are projected out."""
    columns: tuple[int, ...]
    """The index of each in the caller's X: its first column, if it has several."""
    z: float
    """The lead's absolute t statistic, given the other members of the fit."""
    landscape: Landscape = field(repr=False)
    """All signals of a result share it."""
    positions: tuple[float, ...] | None = None
    chromosomes: tuple[str, ...] | None = None
    """The genomic position of each, after `SparsityBound.with_positions`."""
    counted_alleles: tuple[str, ...] | None = None
    other_alleles: tuple[str, ...] | None = None
    """The allele to which each effect refers, and the other one, where they were given."""
    effects: tuple[float, ...] | None = None
    """The effect of one unit of each as the lead, given the other members of the fit.

    It is in the units of y or, for a binary y, a log odds ratio. Selection biases it upwards.
    """
    standard_errors: tuple[float, ...] | None = None
    conditional_pvalues: tuple[float, ...] | None = None
    """Of those effects, each on its own. A feature of several columns has NaN."""
    landscape_log_bayes_factors: Floats | None = field(default=None, repr=False)
    """For each of ``landscape.columns`` as the lead, the log Bayes factor against no signal."""

    @property
    def log_bayes_factors(self) -> tuple[float, ...] | None:
        """The natural log of each member's Bayes factor."""
        if self.landscape_log_bayes_factors is None:
            return None
        index = np.searchsorted(self.landscape.columns, self.columns)
        return tuple(self.landscape_log_bayes_factors[index].tolist())

    @property
    def lead(self) -> Label:
        """The feature that fits best."""
        return self.features[0]

    def __iter__(self) -> Iterator[Label]:
        return iter(self.features)

    def __len__(self) -> int:
        return len(self.features)


def attach_positions(
    signals: Sequence[Signal], positions: Any, chromosomes: Any, alleles: Any = None
) -> tuple[Signal, ...]:
    """The signals with the positions and alleles of their features, from those of all of X."""
    if not signals:
        return ()
    landscape = signals[0].landscape
    positions = _check_column_values("positions", positions, landscape)
    if positions.dtype.kind not in "fiu":
        raise InputError(f"positions must be numbers; got values of type {positions.dtype}.")
    if alleles is not None and len(alleles) != 2:
        raise InputError(
            "alleles must be a pair of arrays, the counted and the other allele of each column; "
            f"got {len(alleles):,} entries."
        )
    counted, other = (None, None) if alleles is None else alleles

    def select_text(argument: str, values: Any) -> Any:
        if values is None:
            return None
        return _check_column_values(argument, values, landscape)[landscape.columns].astype(str)

    arrays: dict[str, Any] = {
        "positions": positions[landscape.columns],
        "chromosomes": select_text("chromosomes", chromosomes),
        "counted_alleles": select_text("alleles", counted),
        "other_alleles": select_text("alleles", other),
    }
    located = replace(landscape, **arrays)

    def locate_signal(signal: Signal) -> Signal:
        index = np.searchsorted(landscape.columns, signal.columns)
        members: dict[str, Any] = {
            name: None if values is None else tuple(values[index].tolist())
            for name, values in arrays.items()
        }
        return replace(signal, landscape=located, **members)

    return tuple(map(locate_signal, signals))


def _check_column_values(argument: str, given: Any, landscape: Landscape) -> Any:
    values = np.asarray(given)
    if values.ndim != 1 or len(values) <= landscape.columns[-1]:
        raise InputError(
            f"{argument} needs an entry for each column of X, in their order, so at least "
            f"{landscape.columns[-1] + 1:,}; got shape {values.shape}."
        )
    return values
