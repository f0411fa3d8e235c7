"""Each case of a sensitivity analysis is the bound that its assumptions give."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from howsparse import InputError, SensitivityCase, sparsity_bound, sparsity_sensitivity

_rng = np.random.default_rng(3)
X = _rng.standard_normal((120, 8))
NOISE = _rng.standard_normal(120)
X[:, 1] = X[:, 0] ** 2 + 0.7 * X[:, 1]
Y = 3 * X[:, 0] ** 2 + 3 * X[:, 0] + 0.5 * NOISE
"""Column 0 alone matters. Column 1 is a proxy for its square."""


@pytest.fixture(scope="module")
def sensitivity():
    return sparsity_sensitivity(X, Y)


def get_bounds(result):
    return {case.name: case.bound for case in result.cases}


def test_each_case_equals_the_bound_with_its_keywords(sensitivity):
    bounds = get_bounds(sensitivity)
    kept = np.delete(np.arange(120), sensitivity.influential_rows)
    expected = {
        "linear": sparsity_bound(X, Y, model="linear", noise="robust"),
        "nonlinear": sparsity_bound(X, Y, noise="robust"),
        "dependence": sparsity_bound(X, Y),
        "background": sparsity_bound(X, Y, background=True),
        "influence": sparsity_bound(X[kept], Y[kept]),
    }
    assert list(bounds) == list(expected)
    for name, bound in expected.items():
        np.testing.assert_allclose(bounds[name].pvalues, bound.pvalues, rtol=1e-3, err_msg=name)
    assert (bounds["linear"].lower, sensitivity.bound.lower) == (2, 1)
    assert [case.name for case in sensitivity.cases if case.is_reference] == ["dependence"]


def test_influential_rows_are_numbered_as_in_the_callers_data():
    features, y = X[:80, 2:].copy(), NOISE[:80].copy()
    features[40, 0], y[40], y[:5] = 12, 15, np.nan
    frame = pd.DataFrame(features, [f"s{row}" for row in range(80)])
    result = sparsity_sensitivity(frame, y, noise="gaussian", model="linear")
    bounds = get_bounds(result)
    assert (result.influential_rows, result.influential_labels) == ((40,), ("s40",))
    assert "dropped s40, by Cook's distance" in str(result)
    assert (bounds["specified"].lower, bounds["influence"].lower) == (1, 0)
    assert bounds["influence"].data.n_samples == 74
    assert [case.name for case in result.cases if case.is_reference] == ["specified"]


def test_declared_dependence_and_among_apply_to_every_case():
    result = sparsity_sensitivity(X, X[:, 2] + NOISE, groups=np.arange(120) // 3, among=[2, 3])
    assert {(case.bound.data.n_features, case.bound.data.n_groups) for case in result.cases} == {
        (2, 40)
    }
    assert "linear, declared dependence" in result.to_frame()["assumptions"].to_list()


def test_every_form_gives_the_bounds(sensitivity):
    lowers = [case.lower for case in sensitivity.cases]
    assert sensitivity.to_frame(backend="pandas")["lower"].tolist() == lowers
    content = json.loads(sensitivity.to_json())
    assert [case["lower"] for case in content["cases"]] == lowers
    assert content["bound"] == sensitivity.bound.to_dict()
    for text in (str(sensitivity), sensitivity.summary()):
        assert "linear, independent rows 2 " in " ".join(text.split())
        assert text.startswith("At least 1 of the 8 features")


def test_a_case_without_a_bound_gives_its_reason(sensitivity):
    pyplot = pytest.importorskip("matplotlib.pyplot")
    failed = SensitivityCase("background", None, error="Too few rows.")
    result = replace(sensitivity, cases=(*sensitivity.cases[:3], failed))
    assert "not available. Too few rows." in str(result)
    assert result.to_frame()["lower"].to_list() == [2, 1, 1, None]
    ax = result.plot()
    assert [text.get_text() for text in ax.texts] == ["2", "1", "1", "not available"]
    pyplot.close(ax.figure)


def test_the_papers_methods_raise():
    with pytest.raises(InputError, match="needs the default method"):
        sparsity_sensitivity(X, Y, method="general")
