"""How responses are interpreted, and the errors for those that cannot be."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.datasets import load_wine

from howsparse import InfeasibleError, InputError, simulate, sparsity_bound, sparsity_curve
from howsparse.data import Layout, prepare_problem

CLASSES = simulate(90, coef=[2.5, 2.5, 0, 0], model="multinomial", classes=3)
X, CODES = CLASSES.X, np.unique(CLASSES.y, return_inverse=True)[1]
SURVIVAL = simulate(X=X, coef=[1.5, -1.5], model="cox")
TIMES, EVENT = SURVIVAL.y, SURVIVAL.event
LEVELS = ["mild", "unused", "severe", "fatal"]
LABELS = np.array(["mild", "severe", "fatal"])[CODES]


def read_outcome(y, model=None, **options):
    return prepare_problem(X, y, layout=Layout(model=model), **options).outcome


@pytest.mark.parametrize(
    ("y", "model", "family"),
    [
        (LABELS, None, "multinomial"),
        (pd.Series(CODES, dtype="category"), None, "multinomial"),
        (CODES, "multinomial", "multinomial"),
        (pd.Categorical(LABELS, LEVELS, ordered=True), "multinomial", "multinomial"),
        (CODES == 0, "multinomial", "logistic"),
        (CODES, None, None),
        (np.where(CODES, "case", "control"), None, None),
    ],
)
def test_the_type_of_y_and_the_model_choose_the_family(y, model, family):
    assert getattr(read_outcome(y, model), "family", None) == family


@pytest.mark.parametrize(
    ("y", "model"),
    [
        (pd.Series(pd.Categorical(LABELS, LEVELS, ordered=True)), None),
        (pl.Series(LABELS, dtype=pl.Enum(LEVELS)), None),
        (CODES * 10 - 3, "ordinal"),
        (np.array(["2", "10", "30"])[CODES], "ordinal"),
    ],
)
def test_ordinal_levels_keep_their_order(y, model):
    outcome = read_outcome(y, model)
    assert (outcome.family, outcome.values.tolist()) == ("ordinal", CODES.tolist())


def test_integer_codes_stay_numbers_with_advice():
    assert 'pass model="multinomial"' in str(sparsity_bound(X, CODES))
    assert not prepare_problem(X, np.arange(90) % 30).summary.notes


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.lists(st.text("abc", min_size=1), min_size=3, max_size=3, unique=True))
def test_relabelling_the_classes_changes_nothing(labels):
    expected = sparsity_bound(X, CODES, model="multinomial", noise="robust")
    actual = sparsity_bound(X, np.array(labels)[CODES], model="multinomial", noise="robust")
    assert expected.lower == 2
    assert (actual.pvalues.tolist(), actual.witness) == (expected.pvalues.tolist(), (0, 1))


@pytest.mark.parametrize(
    ("y", "event"),
    [
        (np.rec.fromarrays([EVENT, TIMES], names="status,days"), None),
        (np.rec.fromarrays([TIMES, EVENT], names="days,status"), None),
        (np.sqrt(TIMES), EVENT.astype(int)),
        (pd.Series(pd.to_timedelta(TIMES, "D")), np.where(EVENT, "Yes", "No")),
    ],
)
def test_only_the_order_of_the_times_matters(y, event):
    expected = read_outcome(TIMES, event=EVENT).null_scores
    np.testing.assert_allclose(read_outcome(y, event=event).null_scores, expected)


def test_rows_without_a_class_or_an_event_are_dropped():
    is_missing = np.arange(90) < 4
    assert len(read_outcome(np.where(is_missing, None, LABELS)).values) == 86
    assert len(read_outcome(TIMES, event=np.where(is_missing, np.nan, EVENT)).event) == 86


def test_an_offset_is_subtracted_from_a_continuous_response():
    problem = prepare_problem(X, TIMES, offset=X[:, 3])
    np.testing.assert_allclose(problem.raw_y, TIMES - X[:, 3])


@pytest.mark.parametrize(
    ("y", "options", "error", "message"),
    [
        (np.r_[LABELS[2:], ["rare"] * 2], {}, InfeasibleError, r"5 rows.*'rare' \(2\)"),
        (np.r_[TIMES[1:].round(2).astype(str), ["<0.1"]], {}, InputError, "numbers.*'<0.1'"),
        (LABELS, {"model": "ordinal"}, InputError, "needs the order of the levels"),
        (LABELS, {"model": "linear"}, InputError, "model='linear' cannot fit classes"),
        (LABELS, {"offset": TIMES}, InputError, "offset does not apply to a multi-class"),
        (LABELS, {"noise": "gaussian"}, InputError, "has no Gaussian errors"),
        (LABELS, {"method": "general"}, InfeasibleError, "cannot fit classes"),
        (TIMES, {"event": np.zeros(90)}, InfeasibleError, "no events among 90 rows"),
        (TIMES - 1, {"event": EVENT}, InputError, "must not be negative; got -"),
        (TIMES, {"event": EVENT + 1}, InputError, "event must be binary.*'1', '2'"),
        (TIMES, {"event": np.where(EVENT, "dead", "alive")}, InputError, "event must be binary"),
        (TIMES, {"model": "cox"}, InputError, "model='cox' needs event"),
        (TIMES, {"event": EVENT, "model": "poisson"}, InputError, "censored time"),
        (TIMES, {"event": EVENT, "fit_intercept": False}, InputError, "baseline"),
        (np.c_[TIMES, EVENT], {}, InputError, "pass the indicator as event"),
        (np.rec.fromarrays([TIMES, TIMES]), {}, InputError, "Boolean event indicator"),
        (CODES, {"offset": np.arange(90) * 9}, InputError, "logarithm of the exposure"),
        (CODES, {"offset": np.r_[-np.inf, TIMES[1:]]}, InputError, "offset is -inf in row 0"),
    ],
)
def test_invalid_responses_raise(y, options, error, message):
    with pytest.raises(error, match=message):
        sparsity_bound(X, y, **options)


def test_the_curve_raises_with_its_reason():
    with pytest.raises(InfeasibleError, match="undefined for classes"):
        sparsity_curve(X, LABELS)


def test_rows_sorted_by_class_are_not_taken_for_a_time_series():
    wine = load_wine()
    bound = sparsity_bound(wine.data, pd.Categorical(wine.target))
    assert bound.dependence == ()
    assert bound.lower >= 3
