"""Correlations and z-scores that do not come from the same rows."""

from dataclasses import replace
from functools import cache
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scenarios.loci import Case, Window
from scipy.stats import norm
from support import assert_has_power, assert_holds_level

from howsparse import (
    InputError,
    diagnose_summary,
    sparsity_bound_from_summary,
    sparsity_test_from_summary,
)
from howsparse.analyses.counts import build_summary_problem
from howsparse.methods.summary import build_locus, search_model_path
from howsparse.methods.summary._mixed_model import fit_mixed_model
from howsparse.methods.summary._null_models import IntervalTest
from howsparse.methods.summary._tolerance import estimate_tolerance

SAME_ROWS = Case("same rows", n=1000, p=50, strength=14)
PANEL = replace(SAME_ROWS, label="pruned panel", n_reference=300, is_pruned=True)
LARGE = Case("large panel", n=8000, p=50, strength=20, n_reference=8000)
CASES = [
    PANEL,
    replace(LARGE, label="strong effects", n_reference=300, strength=50),
    replace(LARGE, label="other ancestry", n_ancestries=4),
    replace(
        LARGE, label="unequal n", partial_rate=0.3, typed_proportion=0.3, has_sample_sizes=True
    ),
    replace(LARGE, label="undeclared unequal n", partial_rate=0.2),
    replace(LARGE, label="imputed", is_imputed=True),
    replace(LARGE, label="flipped signs", n_flips=4),
    replace(SAME_ROWS, label="z adjusted for ancestry", n_ancestries=4),
    replace(SAME_ROWS, label="rounded", decimals=2),
    replace(PANEL, label="undeclared panel", is_declared=False),
]


@cache
def build_window(case, seed):
    return Window(case, np.random.default_rng(seed))


def draw_summaries(case, seed, n_causes=2):
    return build_window(case, seed // 20).draw_summaries(n_causes, np.random.default_rng(seed))[1]


@cache
def compute_lower(case, seed):
    """The bound for two causes, or None where an `InputError` is raised."""
    try:
        return sparsity_bound_from_summary(**draw_summaries(case, seed)).lower
    except InputError:
        return None


def build_chain(size, r):
    return r ** np.abs(np.subtract.outer(range(size), range(size)))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_the_level_holds_among_accepted_summaries(case):
    bounds = (compute_lower(case, seed) for seed in range(1000))
    accepted = (bound for bound in bounds if bound is not None)
    assert_holds_level(lambda _: next(accepted) > 2)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.label)
def test_both_causes_are_counted(case):
    assert_has_power(lambda seed: compute_lower(case, seed) == 2, 0.4)


def test_logistic_z_scores_are_accepted_and_counted():
    case = replace(SAME_ROWS, prevalence=0.3, strength=25)
    assert_has_power(lambda seed: compute_lower(case, seed) == 2, 0.7)


def test_strong_effects_from_the_same_rows_keep_the_exact_test():
    case = replace(SAME_ROWS, n=300, strength=15)

    def is_exact(seed):
        method = sparsity_test_from_summary(**draw_summaries(case, seed, 3), k0=0).method
        return method.calibration == "simulated"

    assert_has_power(is_exact, 0.8)


def test_a_large_matching_panel_keeps_the_power_for_a_weak_second_effect():
    corr, rng = build_chain(200, 0.9), np.random.default_rng(0)
    z = 80 * corr[50] + 9 * corr[150] + np.linalg.cholesky(corr) @ rng.standard_normal(200)
    bounds = [sparsity_bound_from_summary(corr, z, 10**6, n_reference=n) for n in (10**5, 500)]
    assert [bound.lower for bound in bounds] == [2, 1]


def test_the_search_finds_the_best_support():
    for seed in range(5):
        arguments = draw_summaries(replace(PANEL, p=20), seed, 3)
        locus = build_locus(**arguments)
        test = IntervalTest(locus, estimate_tolerance(locus, fit_mixed_model(locus)))
        supports = map(np.array, combinations(range(len(locus.z)), 2))
        best = max(test.evaluate_model(each, locus.scores[each]).pvalue for each in supports)
        found = search_model_path(locus).build_test(2, 0).pvalue
        assert (found > 0.05) == (best > 0.05)


def test_two_effects_that_cancel_are_not_taken_for_a_flipped_sign():
    corr = build_chain(9, 0.9)
    bound = sparsity_bound_from_summary(corr, 40 * (corr[4] - corr[5]), 100_000)
    assert (bound.witness, bound.data.notes) == ((4, 5), ())


def test_a_pair_that_may_be_flipped_counts_once_with_a_note():
    bound = sparsity_bound_from_summary([[1, 0.95], [0.95, 1]], [8, -7.6], 100_000)
    assert bound.lower == 1
    assert "seems flipped" in bound.data.notes[0]


@pytest.mark.parametrize("factor", [-1, 0, 0.7])
@pytest.mark.parametrize("size", [30, 600])
def test_a_duplicate_with_another_z_score_is_named_and_not_counted(factor, size):
    index = np.r_[np.arange(size), 12, 12]
    corr = build_chain(size, 0.5)[np.ix_(index, index)]
    z = 14 * corr[[3, 12, 25]].sum(axis=0)
    z[-1] *= factor
    bound = sparsity_bound_from_summary(corr, z, 20_000, n_reference=600)
    assert bound.lower == 3
    assert f" {size + 1}" in bound.data.notes[0]
    assert ("flipped" in bound.data.notes[0]) == (factor < 0)


def test_diagnostics_give_the_expected_z_score_of_a_flipped_variant():
    arguments = draw_summaries(LARGE, 1)
    z = arguments["z"].copy()
    strongest = np.abs(z * (np.sort(np.abs(arguments["corr"]))[:, -3] > 0.9)).argmax()
    arguments["z"][strongest] *= -1
    diagnostics = diagnose_summary(**arguments)
    frame = diagnostics.to_frame()
    assert diagnostics.outliers == (strongest,)
    assert frame["is_sign_reversed"].arg_true().to_list() == [strongest]
    np.testing.assert_allclose(frame["expected_z"], z, atol=3.5)
    assert repr(diagnostics).startswith(f"1 outlier among 50 z-scores: {strongest}.")
    assert [label.get_text() for label in diagnostics.plot().texts] == [str(strongest)]


@pytest.mark.parametrize("size", [200, 700])
def test_diagnostic_residuals_are_standard_normal_without_a_mismatch(size):
    corr = build_chain(size, 0.8)
    z = 15 * corr[70] + np.linalg.cholesky(corr) @ np.random.default_rng(0).standard_normal(size)
    residuals = diagnose_summary(corr, z, 10**5, n_reference=10**5).standardised_residuals
    assert residuals.std() == pytest.approx(1, abs=0.15)


def test_the_weights_of_two_panels_are_recovered():
    rng, signs = np.random.default_rng(0), (-1.0) ** (np.arange(100) // 3)
    panels = {"A": build_chain(100, 0.95), "B": build_chain(100, 0.8) * np.outer(signs, signs)}
    corr = 0.7 * panels["A"] + 0.3 * panels["B"]
    z = 20 * corr[20] + 12 * corr[70] + np.linalg.cholesky(corr) @ rng.standard_normal(100)
    arguments = {"corr": panels, "z": z, "n_samples": 10**5, "n_reference": {"B": 900, "A": 500}}
    assert diagnose_summary(**arguments).panel_weights["A"] == pytest.approx(0.7, abs=0.1)
    bound = sparsity_bound_from_summary(**arguments)
    assert bound.witness == (20, 70)
    assert "weights of the reference panels" in bound.data.notes[-1]
    with pytest.raises(InputError, match="one size for each of the 2 matrices"):
        sparsity_bound_from_summary(**arguments | {"n_reference": 500})


def test_the_result_describes_the_panel():
    arguments = draw_summaries(PANEL, 1)
    declared = sparsity_bound_from_summary(**arguments)
    assert dict(declared.method.settings)["n_reference"] == 300
    assert "reference panel" in declared.summary()
    support = [arguments["feature_names"].index(name) for name in declared.witness]
    r = (arguments["z"] / np.sqrt(998 + arguments["z"] ** 2))[support]
    coef = np.linalg.solve(arguments["corr"][np.ix_(support, support)], r)
    np.testing.assert_allclose(declared.fit.coef, coef, rtol=1e-6)
    assert declared.fit.shares.sum() == pytest.approx(coef @ r)
    undeclared = sparsity_bound_from_summary(**arguments | {"n_reference": None})
    assert "n_reference" in undeclared.data.notes[-1]


def test_credible_sets_cover_a_cause():
    case = replace(PANEL, is_pruned=False)

    def find_misses(seed):
        causes, arguments = build_window(case, seed // 20).draw_summaries(
            2, np.random.default_rng(seed)
        )
        signals = sparsity_bound_from_summary(**arguments).signals
        np.testing.assert_allclose(signals[0].landscape.z, np.abs(arguments["z"]))
        return np.array([set(causes).isdisjoint(signal) for signal in signals])

    assert_holds_level(find_misses)


def test_a_gross_mismatch_raises_with_its_likely_causes():
    arguments = draw_summaries(SAME_ROWS, 1)
    arguments["z"] = np.random.default_rng(0).permutation(arguments["z"])
    with pytest.raises(InputError, match="another order of the features"):
        sparsity_bound_from_summary(**arguments)
    with pytest.raises(InputError, match="very same rows"):
        build_summary_problem(arguments["corr"], arguments["z"], 1000, None)


def test_the_pvalue_of_no_effect_is_sidaks_at_any_sample_sizes():
    sizes = [10**7, 10**6, 10**5]
    test = sparsity_test_from_summary(np.eye(3), [1, -3, 0], sizes, 0, n_reference=10**7)
    assert test.pvalue == pytest.approx(1 - (1 - 2 * norm.sf(3)) ** 3, rel=1e-3)
    assert test.data.n_samples == 10**6


@pytest.mark.parametrize(
    ("keyword", "value"),
    [
        *(("n_reference", value) for value in (0, -5, 2.5, "500", [5, 5])),
        *(("n_samples", value) for value in ([100, 2], [100, np.nan], [100] * 3, 2.5)),
        *(("info", value) for value in ([1, 0], [90, 80], [1] * 3, ["a", "b"])),
    ],
)
def test_an_invalid_argument_is_named(keyword, value):
    with pytest.raises(InputError, match=keyword):
        sparsity_bound_from_summary(np.eye(2), [1, 2], **{"n_samples": 100, keyword: value})


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.integers(0, 19))
def test_order_and_allele_coding_do_not_change_the_bound(seed):
    arguments, rng = draw_summaries(PANEL, seed), np.random.default_rng(seed)
    order = rng.permutation(len(arguments["z"]))
    signs = rng.choice([-1, 1], len(order))
    corr = arguments["corr"][np.ix_(order, order)] * np.outer(signs, signs)
    recoded = arguments | {"corr": corr, "z": arguments["z"][order] * signs}
    assert sparsity_bound_from_summary(**recoded).lower == compute_lower(PANEL, seed)


@pytest.mark.parametrize(("size", "strength"), [(200, 60), (1000, 15)])
def test_effects_without_proxies_are_counted(size, strength):
    rng = np.random.default_rng(0)
    z = rng.standard_normal(size) + strength * (np.arange(size) < 3)
    corr = np.corrcoef(rng.standard_normal((size, 500)))
    bound = sparsity_bound_from_summary(corr, z, 10**6, n_reference=500)
    assert (bound.witness, bound.data.notes) == ((0, 1, 2), ())
