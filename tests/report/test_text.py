import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from howsparse.covariance import AutoregressionTerm, WithinFixedEffectsTerm
from howsparse.data import MissingValueRows
from howsparse.report._document import format_pvalue, shorten_text
from howsparse.report._methods import write_methods_paragraph
from howsparse.results import Part


def test_a_bound_opens_with_its_conclusion(bound):
    assert str(bound).splitlines()[:3] == [
        "At least 2 of the 1,200 features matter, with 95% confidence.",
        '"At most 1" is rejected (p = 0.003); "at most 2" is not (p = 0.41).',
        "Not rejecting is no proof of sparsity: more effects may be too small to detect.",
    ]
    assert repr(bound) == str(bound)


@pytest.mark.parametrize(
    "phrase",
    [
        "no proof of sparsity",
        "one good model, not a list of causes",
        "explains 73.1% of the variance left by the covariates: age (60.0%), gene A (13.1%).",
        "An omitted variable can appear as several small effects.",
        "level is simulated",
        "Note: 3 missing values of X were imputed",
        "sex",
        "flat",
        "echo",
        "2 rows were left out: y is missing.",
    ],
)
def test_brief_and_full_text_include_every_caveat(bound, unrejected, phrase):
    for result in (bound, unrejected):
        assert phrase in str(result)
        assert phrase in result.summary()


def test_only_a_rejection_has_driving_parts(unrejected):
    assert "is not rejected at the 5% level (p = 0.41)" in str(unrejected)
    assert "driven" not in unrejected.summary()
    rejected = replace(unrejected, pvalue=0.05).summary()
    assert "is rejected at the 5% level (p = 0.05)" in rejected
    assert "many small effects" in rejected
    assert "The count is at least 3" in rejected


def test_parts_that_are_nearly_tied_drive_together(bound):
    parts = (Part("few", 1, 0.0015), Part("some", 1, 0.003), Part("new", 1, 0.001))
    assert (
        'the test for "new" and that for a few large effects.'
        in replace(bound, parts=parts).summary()
    )


def test_a_bound_of_zero_claims_nothing(bound):
    text = str(replace(bound, lower=0, pvalues=np.array([0.3]), witness=(), confidence_level=0.9))
    assert "the 90% lower bound is 0 (p = 0.3)" in text
    assert "explains" not in text


def test_a_bound_that_counts_every_feature_has_no_caveat(bound):
    text = str(replace(bound, data=replace(bound.data, n_features=2)))
    assert '"At most 1" is rejected (p = 0.003), so all of them count.' in text
    assert "no proof" not in text


def test_certification_is_stated_only_where_it_holds(bound):
    assert "certified" not in (str(bound) + bound.summary()).lower()
    assert "certified" in str(replace(bound, certified=True))
    assert (
        "Certified: every set of at most 1 feature was" in replace(bound, certified=True).summary()
    )


def test_the_summary_tabulates_counts_parts_and_witness(bound):
    rows = [" ".join(line.split()) for line in bound.summary().splitlines()]
    assert {
        "1 0.003 yes",
        "2 0.41 no",
        "many 0.3 0.001 many small effects",
        "gene A 13.1% 2.5 gene B, gene C",
        "age 60.0% -0.125 none",
        "- independent errors",
        "Dropped as duplicates: echo (of age).",
        "Settings: method='witness', noise='robust', rng=17.",
    } <= set(rows)


@pytest.mark.parametrize(
    ("name", "settings", "claim"),
    [
        ("witness", (("model", "linear"),), "coefficients are non-zero"),
        ("general", (), "coefficients are non-zero"),
        ("witness", (("model", "logistic"),), "features matter"),
    ],
)
def test_only_a_linear_model_counts_coefficients(bound, name, settings, claim):
    result = replace(bound, method=replace(bound.method, name=name, settings=settings))
    assert f"At least 2 of the 1,200 {claim}" in str(result)
    assert ("- independent errors" in str(result)) == (name != "witness")


def test_nonlinear_and_dependence_terms_are_reported(bound):
    declared, detected = WithinFixedEffectsTerm(is_declared=True), AutoregressionTerm()
    result = replace(
        bound, nonlinear_terms=("a link", "a curve in 'age'"), dependence_terms=(declared, detected)
    )
    for text in (str(result), result.summary()):
        assert "Its nonlinear terms: a link, a curve in 'age'." in text
        assert f"Declared dependence: {declared}." in text
        assert f"Detected and modelled: {detected}. To declare it, pass time." in text
        assert "decides" not in text
    decided = str(replace(result, decided_by_dependence=True)).splitlines()[3]
    assert decided.startswith("Detected dependence between rows decides this result")
    assert "include the nonlinear terms" in result.summary()
    undeclared = replace(bound, method=replace(bound.method, settings=(("noise", None),)))
    assert "No dependence between rows" in undeclared.summary()
    assert not {"nonlinear", "dependence"} & set(bound.summary().split())


def test_signals_are_listed_and_those_without_a_set_are_counted(bound, bound_with_sets):
    assert "95% credible sets: age; gene A or gene B.\n" in str(bound_with_sets)
    assert "none for 1 of the 2 features" in str(
        replace(bound, signals=bound_with_sets.signals[:1])
    )
    assert "There is no credible set" in str(bound)
    positioned = bound_with_sets.with_positions([0, 1, 2, 3, 1_234_567], list("11122")).summary()
    assert "gene A 2:1,234,567 6.0 70% 0.90 gene B" in " ".join(positioned.split())


def test_long_names_and_many_duplicates_are_abridged(bound_with_sets):
    long, duplicates = "a" + "w" * 3000 + "z", tuple(f"{'c' * 3000}{j}" for j in range(100))
    memberships = {"probabilities": (0.01,) * 101, "correlations": (1.0,) * 101}
    result = replace(
        bound_with_sets,
        witness=(long, "age"),
        nonlinear_terms=(f"a curve in {long!r}",),
        signals=(replace(bound_with_sets.signals[0], features=(long, *duplicates), **memberships),),
        fit=replace(bound_with_sets.fit, stand_ins=(duplicates, ())),
        data=replace(
            bound_with_sets.data,
            covariates=duplicates,
            copies=tuple((name, long) for name in duplicates),
            note_records=tuple(MissingValueRows(count, long) for count in range(5)),
        ),
    )
    brief, full = str(result), result.summary()
    assert len(str(bound_with_sets).splitlines()) <= 12
    assert len(brief.splitlines()) <= 15
    assert len(brief) < 2500
    assert len(full) < 14_000
    assert len(write_methods_paragraph(result)) < 5000
    assert "or one of 100 others" in brief
    assert "3 more notes" in brief
    assert full.count("and 95 more") == 2
    assert result.to_dict()["witness"][0] == long


def test_thousands_of_counts_stay_short(zscore_bound):
    text = zscore_bound.summary()
    assert text.startswith("At least 7,000 of the 1,000,000 means are non-zero")
    assert "is not (p = 0.0502)" in text
    assert "< 1e-300" in text
    assert "and 6,900 more" in text
    assert len(text.splitlines()) < 60


def test_control_characters_in_names_are_escaped(bound):
    result = replace(bound, witness=("\x1b[2Jgène", "two\nlines"))
    for text in (str(result), result.summary()):
        assert r"two\nlines (60.0%), \x1b[2Jgène" in text
        assert "\x1b" not in text


@given(st.sampled_from([0.05, 0.01, 0.025]), st.floats(-1e-3, 1e-3))
def test_rounding_never_moves_a_pvalue_across_the_level(level, offset):
    shown = float(format_pvalue(level + offset, level))
    assert np.sign(shown - level) == np.sign(level + offset - level)


@given(st.lists(st.text("abcé", min_size=1, max_size=12), max_size=30), st.sampled_from(" _-"))
def test_shortening_splits_no_word(words, separator):
    text = separator.join(words)
    shortened = shorten_text(text, 40)
    assert len(shortened) <= 40
    assert shortened == text or len(text) > 40
    assert set(shortened.replace("...", separator).split(separator)) <= {*words, ""}


def test_printing_imports_no_optional_library(bound):
    script = (
        "import pickle, sys; result = pickle.load(sys.stdin.buffer);"
        "str(result), result.summary(), result.to_json();"
        "print(*{name.split('.')[0] for name in sys.modules})"
    )
    run = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps(bound), capture_output=True, check=True
    )
    heavy = {"matplotlib", "jinja2", "pandas", "polars", "joblib", "numba", "sklearn"}
    assert not heavy & set(run.stdout.decode().split())
