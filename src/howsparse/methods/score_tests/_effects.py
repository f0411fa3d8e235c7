"""The effect, standard error and conditional p-value of each member of a credible set."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.data import Problem
from howsparse.methods.score_tests._scores import ScoreTest
from howsparse.results import Signal
from howsparse.storage import split_range

_BATCH_ENTRIES = 2**22  # A test holds several float64 arrays of this size.


def add_effect_estimates(
    problem: Problem, support: Indices, signals: Mapping[int, Signal]
) -> list[Signal]:
    """Estimate each member of a set as the substitute of its variable in ``support``.

    ``signals`` maps a variable of ``support`` to its set. A feature of several columns gets NaN.
    The working response of an ``outcome`` has no meaningful units, so its sets get no estimates.
    """
    if not signals or problem.outcome is not None:
        return list(signals.values())
    design, test = problem.design, ScoreTest(problem, support)
    input_columns, all_variables = problem.columns.list_input_columns()
    widths, owners = np.bincount(design.variables), design.variables[support]
    slopes = _map_duplicate_slopes(problem)
    completed = []
    for member, signal in signals.items():
        variables = all_variables[np.searchsorted(input_columns, signal.columns)]
        estimates = np.full((3, len(signal)), np.nan)
        usable = np.flatnonzero((widths[variables] == 1) & (widths[member] == 1))
        for batch in split_range(0, len(usable), max(_BATCH_ENTRIES // design.n_samples, 1)):
            columns = design.get_variable_columns(variables[usable[batch]])
            estimates[:, usable[batch]] = test.test_columns(
                columns, int(np.argmax(owners == member))
            )
        scales: Floats = np.array([slopes.get(column, 1.0) for column in signal.columns])
        completed.append(
            replace(
                signal,
                effects=tuple((estimates[0] / scales).tolist()),
                standard_errors=tuple((estimates[1] / np.abs(scales)).tolist()),
                conditional_pvalues=tuple(estimates[2].tolist()),
            )
        )
    return completed


def _map_duplicate_slopes(problem: Problem) -> dict[int, float]:
    """The slope of each duplicate input column on its original: −1 for the opposite allele."""
    duplicates, slopes = problem.columns.duplicates[:, 0], problem.design.duplicate_slopes
    if len(slopes) != len(duplicates):
        # Duplicates within a feature group are not listed, so the two do not correspond.
        slopes = np.full(len(duplicates), np.nan)
    return dict(zip(duplicates.tolist(), slopes.tolist(), strict=True))
