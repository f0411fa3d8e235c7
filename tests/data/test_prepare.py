"""Labels, covariates, groups, weights, duplicates and many responses."""

import gc
import weakref
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from howsparse import InfeasibleError, InputError
from howsparse.data import prepare_problem, prepare_problems

_rng = np.random.default_rng(21)
X, Y, AGE = _rng.standard_normal((40, 12)), _rng.standard_normal(40), _rng.uniform(20, 70, 40)
BATCH, WEIGHTS = _rng.integers(3, size=40), _rng.uniform(0.5, 2, 40)
SITE = np.array(["north", "south", "west"])[BATCH]
IDS = [f"s{i}" for i in range(40)]
FRAME, SERIES = pd.DataFrame(X, IDS), pd.Series(Y, IDS)


def assert_equivalent(problem, expected):
    assert problem.df == expected.df
    assert_allclose(problem.y, expected.y, atol=1e-9)
    index = np.arange(expected.design.n_features)
    assert_allclose(
        problem.design.read_columns(index), expected.design.read_columns(index), atol=1e-9
    )


def shuffle_rows(values, seed):
    return pd.Series(values, IDS).sample(frac=1, random_state=seed)


def test_weighted_residuals_match_least_squares():
    problem = prepare_problem(X, Y, covariates=AGE, sample_weight=WEIGHTS)
    fitted = np.polyval(np.polyfit(AGE, Y, 1, w=np.sqrt(WEIGHTS)), AGE)
    assert_allclose(problem.y, (Y - fitted) * np.sqrt(WEIGHTS), atol=1e-12)
    assert (problem.df, problem.summary.weighted) == (38, True)


def test_zero_weights_drop_rows():
    problem = prepare_problem(X, Y, sample_weight=np.where(np.arange(40) < 5, 0, WEIGHTS))
    assert_equivalent(problem, prepare_problem(X[5:], Y[5:], sample_weight=WEIGHTS[5:]))
    assert problem.summary.notes == ("5 rows were left out: the weight is 0.",)


@pytest.mark.parametrize(
    "covariates",
    [
        {"age": AGE, "site": SITE},
        {"age": AGE, "site": pd.Categorical(BATCH)},
        pd.DataFrame({"age": AGE, "site": SITE}),
        pd.DataFrame({"age": AGE, "site": pd.Categorical(BATCH, categories=range(5))}),
        pl.DataFrame({"age": AGE, "site": SITE}),
        pl.DataFrame({"age": AGE, "site": pl.Series(SITE, dtype=pl.Categorical)}),
        [[float(age), str(site)] for age, site in zip(AGE, SITE, strict=True)],
        np.column_stack([AGE * 1e-12, np.eye(3)[BATCH] + 1e6, 3 - AGE, np.full(40, 14.62)]),
    ],
    ids=["dict", "bare", "pandas", "numbered", "polars", "categorical", "lists", "collinear"],
)
@pytest.mark.parametrize("fit_intercept", [True, False])
def test_categories_are_expanded_and_collinearity_costs_nothing(covariates, fit_intercept):
    if not fit_intercept and isinstance(covariates, np.ndarray):
        covariates = covariates - [0, 1e6, 1e6, 1e6, 0, 0]
    expected = prepare_problem(X, Y, covariates=np.column_stack([AGE, BATCH == 1, BATCH == 2]))
    assert expected.df == 36
    assert_equivalent(
        prepare_problem(X, Y, covariates=covariates, fit_intercept=fit_intercept), expected
    )


def test_a_missing_category_raises_or_is_dropped_or_imputed():
    covariates = pd.DataFrame({"site": SITE}).mask(np.arange(40)[:, None] == 7)
    with pytest.raises(InputError, match=r"covariates has a missing .* row 7, column 'site'"):
        prepare_problem(X, Y, covariates=covariates, missing="error")
    assert prepare_problem(X, Y, covariates=covariates).summary.notes == (
        "1 row was left out: covariates column 'site' is missing.",
    )
    assert prepare_problem(X, Y, covariates=covariates, missing="drop").df == 36
    imputed = prepare_problem(X, Y, covariates=covariates, missing="mean")
    assert (imputed.df, imputed.summary.covariates) == (37, ("site",))


def test_constant_and_duplicate_columns_given_covariates_are_dropped():
    extra = [np.float32(AGE), X[:, 4] + AGE / 10]
    summary = prepare_problem(np.column_stack([X, *extra]), Y, covariates=AGE).summary
    assert (summary.constant, summary.copies) == ((12,), ((13, 4),))


def test_without_an_intercept_offsets_matter():
    features = np.column_stack([X, np.ones(40), X[:, 0] + 1, np.zeros(40), -2 * X[:, 0]])
    summary = prepare_problem(features, Y, fit_intercept=False).summary
    assert (summary.constant, summary.copies) == ((14,), ((15, 0),))


def test_near_duplicate_columns_are_kept():
    near = X[:, :1] + 1e-4 * np.random.default_rng(1).standard_normal((40, 3000))
    assert prepare_problem(near, Y).summary.copies == ()


@given(
    st.lists(
        st.tuples(st.integers(0, 11), st.sampled_from([-1, 1e-30, 7e20]), st.floats(-1e6, 1e6)),
        min_size=1,
        max_size=30,
    )
)
def test_the_first_of_affine_duplicates_is_kept(recipes):
    features = np.column_stack([scale * (X[:, j] + offset) for j, scale, offset in recipes])
    sources = [j for j, _, _ in recipes]
    expected = [(i, sources.index(j)) for i, j in enumerate(sources) if sources.index(j) != i]
    assert list(prepare_problem(features, Y).summary.copies) == expected


@given(st.permutations(range(40)))
def test_the_order_of_rows_changes_no_product(order):
    first = prepare_problem(X, Y, covariates=SITE, sample_weight=WEIGHTS)
    second = prepare_problem(
        X[order], Y[order], covariates=SITE[order], sample_weight=WEIGHTS[order]
    )
    assert_allclose(second.design.correlate(second.y), first.design.correlate(first.y), atol=1e-5)


@pytest.mark.parametrize(
    "groups",
    [
        SITE,
        BATCH + 2**60,
        BATCH / 7,
        pd.Categorical(SITE),
        pl.Series(SITE),
        [("family", batch) for batch in BATCH],
        [[1, "1", 2.5][batch] for batch in BATCH],
        BATCH.astype("datetime64[D]"),
    ],
)
def test_groups_may_have_any_labels(groups):
    problem = prepare_problem(X, Y, groups=groups)
    assert_array_equal(problem.groups, pd.factorize(BATCH)[0])
    assert problem.summary.n_groups == 3


def test_groups_are_renumbered_after_rows_are_dropped():
    problem = prepare_problem(X, np.where(BATCH[0] == BATCH, np.nan, Y), groups=BATCH)
    assert set(problem.groups) == {0, 1}


def test_every_labelled_argument_is_joined():
    problem = prepare_problem(
        FRAME,
        shuffle_rows(Y, 1).drop(["s0", "s1"]),
        covariates={"age": shuffle_rows(AGE, 2), "site": shuffle_rows(SITE, 3)},
        groups=shuffle_rows(BATCH, 4),
        sample_weight=pd.concat([shuffle_rows(WEIGHTS, 5), pd.Series({"stranger": 1.0})]),
    )
    covariates = {"age": AGE[2:], "site": SITE[2:]}
    assert_equivalent(
        problem, prepare_problem(X[2:], Y[2:], covariates=covariates, sample_weight=WEIGHTS[2:])
    )
    assert_array_equal(problem.groups, pd.factorize(BATCH[2:])[0])
    assert "Left out: 3 whose label" in problem.summary.notes[0]


def test_rows_taken_from_a_default_index_are_joined_to_it():
    response = pd.Series(Y).iloc[:4:-1]
    assert_equivalent(prepare_problem(pd.DataFrame(X), response), prepare_problem(X[5:], Y[5:]))


def test_equal_or_single_labels_align_by_position():
    expected = prepare_problem(X, Y)
    assert_equivalent(prepare_problem(pd.DataFrame(X, SITE), pd.Series(Y, SITE)), expected)
    assert_equivalent(prepare_problem(X, pd.Series(Y, np.arange(40)[::-1])), expected)


def test_frames_of_mixed_numeric_types_are_converted():
    whole = (10 * X[:, 0]).astype(int)
    columns = {"a": whole, "b": X[:, 1] > 0, "c": [Decimal(int(v)) ** 2 for v in whole]}
    expected = prepare_problem(np.column_stack([whole, X[:, 1] > 0, whole**2]), Y)
    for frame in (pd.DataFrame(columns).convert_dtypes(), pl.DataFrame(columns)):
        assert_equivalent(prepare_problem(frame, Y), expected)


@pytest.mark.parametrize(("one", "zero"), [("yes", "no"), ("Case", "Control")])
def test_a_response_of_two_categories_is_coded(one, zero):
    problem = prepare_problem(X, pd.Series(np.where(Y > 0, one, zero)))
    assert_array_equal(problem.raw_y, Y > 0)
    assert problem.summary.notes == (f"y is 1 for '{one}' and 0 for '{zero}'.",)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"X": FRAME, "y": pd.Series(Y)}, "the index of y only counts its rows"),
        ({"X": pd.DataFrame(X, range(1, 41)), "y": pd.Series(Y)}, "only counts its rows"),
        ({"X": FRAME, "y": SERIES.add_prefix("_")}, "no label occurs in every argument"),
        ({"X": FRAME, "y": pd.Series(Y, ["s0", *IDS[:-1]])}, "y repeats the label 's0'"),
        ({"X": FRAME, "y": SERIES[::-1], "groups": BATCH}, "groups has none, so its order"),
        ({"y": SERIES, "covariates": shuffle_rows(AGE, 1)}, "y and covariates have different row"),
        ({"X": pd.DataFrame(X), "y": pd.Series(Y[1:])}, r"\(40, 12\) but y has shape \(39,\)"),
        ({"X": FRAME.mask(X[3, 2] == FRAME)}, r"row 3 \('s3'\), column 2"),
        ({"covariates": np.column_stack([AGE, 2 * Y])}, "covariates explain y exactly"),
        ({"covariates": AGE[1:]}, r"covariates has shape \(39,\)"),
        ({"covariates": ["NA", *AGE[1:]]}, "values such as 'NA'. It mixes measurements with text"),
        ({"covariates": AGE * 1e200}, "too large to square"),
        ({"groups": [None, *SITE[1:]]}, "groups is missing in row 0"),
        ({"sample_weight": -WEIGHTS}, "sample_weight must be finite and not negative; got -"),
        ({"sample_weight": [np.nan, *WEIGHTS[1:]]}, "sample_weight is missing in row 0"),
        ({"X": FRAME.T, "y": SERIES}, "X looks transposed"),
        ({"groups": "batch"}, r"not its name: pass table\['batch'\]"),
        ({"covariates": ["age", "sex"]}, "If these are names of columns"),
        ({"X": {"a": X[:, 0], "b": X[:, 1]}}, "got a dict. .* data frame"),
        ({"X": [X, X]}, r"side by side, pass howsparse.Matrix\(\*parts\)"),
        ({"y": Y * 1e-200}, "y is too small"),
        ({"missing": "omit"}, "missing must be one of 'error', 'drop', 'mean'"),
        ({"fit_intercept": "no"}, "fit_intercept must be True or False"),
    ],
)
def test_ambiguous_or_malformed_arguments_raise(arguments, message):
    with pytest.raises(InputError, match=message):
        prepare_problem(**{"X": X, "y": Y, "missing": "error", **arguments})


def test_covariates_that_leave_no_degrees_of_freedom_raise():
    with pytest.raises(InfeasibleError, match="'id' has 40 categories in 40 rows"):
        prepare_problem(X, Y, covariates={"id": IDS})
    with pytest.raises(InfeasibleError, match="intercept and covariates use up 38"):
        prepare_problem(X, Y, covariates=np.eye(40)[:, :37])


@pytest.mark.parametrize("n_features", [1, 3, 8, 40])
@pytest.mark.parametrize(
    "respond",
    [
        lambda signal, rng: signal + rng.logistic(size=len(signal)) > 1,
        lambda signal, rng: rng.poisson(1 + 4 * signal),
        lambda signal, rng: 10 * signal + rng.integers(3, size=len(signal)),
        lambda signal, rng: (signal + rng.standard_normal(len(signal))).round(2),
    ],
    ids=["binary", "count", "strong", "rounded"],
)
def test_rows_that_repeat_by_chance_are_kept(n_features, respond):
    for seed in range(5):
        rng = np.random.default_rng(seed)
        features = rng.random((300, n_features)) < min(0.5, 3 / n_features)
        response = respond(features[:, :3].sum(axis=1), rng)
        assert prepare_problem(features, response).summary.n_samples == 300


@pytest.mark.parametrize(
    ("features", "response"),
    [(X, Y.round(1)), (X, Y > 0), (X[:, :2] > 0, Y)],
    ids=["rounded y", "binary y", "discrete X"],
)
def test_a_concatenated_partly_discrete_table_is_deduplicated(features, response):
    problem = prepare_problem(np.vstack([features, features]), np.tile(response, 2))
    assert_equivalent(problem, prepare_problem(features, response))


def test_one_duplicate_row_is_found():
    rows = [*range(40), 6]
    assert "(row 40 repeats row 6)" in prepare_problem(X[rows], Y[rows]).summary.notes[0]


def test_responses_on_the_same_rows_share_a_design():
    partial = np.where(np.arange(40) < 3, np.nan, Y**2)
    responses = pd.DataFrame({"a": Y, "b": partial, "c": Y**3, "d": -partial}, IDS)[::-1]
    problems = dict(prepare_problems(FRAME, responses, covariates=pd.Series(AGE, IDS)))
    assert list(problems) == ["a", "b", "c", "d"]
    assert problems["a"].design is problems["c"].design
    assert problems["b"].design is problems["d"].design
    for name, problem in problems.items():
        assert_equivalent(
            problem, prepare_problem(X, responses[name].to_numpy()[::-1], covariates=AGE)
        )


def test_a_design_is_released_after_its_last_response():
    problems = prepare_problems(X, np.where(np.eye(40, 2), np.nan, Y[:, None]))
    design = weakref.ref(next(problems)[1].design)
    next(problems)
    gc.collect()
    assert design() is None


def test_a_bad_response_among_many_is_named():
    with pytest.raises(InputError, match="Y column 'flat' is constant"):
        list(prepare_problems(X, {"fine": Y, "flat": np.ones(40)}))
