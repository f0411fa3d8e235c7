"""The new responses with the other options of the test, and in simulations and plans."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csc_array

import howsparse
from howsparse import InputError, simulate, sparsity_bound

MODELS = ["multinomial", "ordinal", "cox", "poisson"]
ROWS = np.arange(240)
OFFSET = np.sin(ROWS)


def simulate_data(model):
    """Three effects. With classes, each separates another class."""
    offset = OFFSET if model == "poisson" else None
    coef = np.array([1, -1, 1]) * {"multinomial": 2, "ordinal": 1.5}.get(model, 0.8)
    data = simulate(240, 8, coef=coef, model=model, offset=offset, rng=3)
    return data.X, data.y, {"event": data.event, "offset": data.offset}


def hide_entries(X):
    return np.where(np.random.default_rng(0).random(X.shape) < 0.04, np.nan, X)


VARIANTS = {
    "covariates": lambda X: (X[:, 1:], {"covariates": X[:, 0]}, 2),
    "groups and weights": lambda X: (X, {"groups": ROWS // 4, "sample_weight": 1 + ROWS % 2}, 3),
    "missing values": lambda X: (hide_entries(X), {}, 3),
    "among": lambda X: (X, {"among": [2, 3, 4, 5, 6, 7]}, 1),
    "feature groups": lambda X: (X, {"feature_groups": [0, 0, 1, 2, 3, 4, 4, 5]}, 2),
    "time": lambda X: (csc_array(X), {"time": ROWS}, 3),
}


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_options_give_the_true_count(model, variant):
    X, y, keywords = simulate_data(model)
    X, options, expected = VARIANTS[variant](X)
    assert sparsity_bound(X, y, confidence_level=0.995, **keywords, **options).lower == expected


def test_each_class_locates_its_own_feature():
    X, y, _ = simulate_data("multinomial")
    frame = pd.DataFrame(X).add_prefix("x").assign(proxy=X[:, 2] + 0.01 * np.cos(ROWS))
    bound = sparsity_bound(frame, y)
    assert sorted(map(sorted, bound.signals)) == [["proxy", "x2"], ["x0"], ["x1"]]
    assert bound.to_dict()["data"]["family"] == "multinomial"


@pytest.mark.parametrize("model", ["logistic", *MODELS])
def test_simulated_effects_are_in_standard_errors(model):
    def compute_z(seed):
        data = simulate(2000, 1, effects=[3], model=model, rng=seed)
        if model == "cox":
            scores = howsparse.data.Outcome("cox", data.y, data.event).null_scores[:, 0]
        else:
            scores = np.unique(np.asarray(data.y), return_inverse=True)[1]
        scores = scores == 0 if model == "multinomial" else scores
        return np.corrcoef(data.X[:, 0], scores)[0, 1] * np.sign(data.coef[0]) * 2000**0.5

    assert np.mean([compute_z(seed) for seed in range(50)]) == pytest.approx(3, abs=0.5)


def test_simulated_proportions_hold_under_dependence():
    dependence = {"group_correlation": 0.5, "group_size": 4}
    classes = simulate(8000, 1, model="multinomial", classes=[7, 2, 1], **dependence).y
    counts = np.unique(classes, return_counts=True)[1]
    np.testing.assert_allclose(counts / 8000, [0.7, 0.2, 0.1], atol=0.03)
    assert np.mean(classes[::4] == classes[1::4]) > 0.6  # It is 0.54 under independence.
    event = simulate(8000, coef=[1], model="cox", censoring=0.6).event
    assert event.mean() == pytest.approx(0.4, abs=0.02)


@pytest.mark.parametrize("model", ["logistic", *MODELS])
def test_plans_simulate_the_model_of_the_test(model):
    options = {"n_draws": 2, "test_options": {"model": model}}
    study = howsparse.power([2, 2], 200, k0=1, n_features=4, **options)
    check = howsparse.check_level(simulate(100, 4).X, 1, effect_sizes=[5], **options)
    assert study.power == 1
    assert all(f"simulated with model={model!r}" in plan.notes[0] for plan in (study, check))


def test_the_detectable_hazard_ratio_matches_schoenfelds_formula():
    data = simulate(150, 1, model="cox", censoring=0.5, rng=2)
    options = {"event": data.event, "model": "cox", "noise": "robust"}
    found = howsparse.detectable_signal(data.X, data.y, 0, n_draws=100, test_options=options)
    assert found.sparse.coef == pytest.approx(2.8 / data.event.sum() ** 0.5, rel=0.3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"classes": 3}, "classes needs a simulated model"),
        ({"model": "logistic", "classes": 3}, "a count of 2"),
        ({"model": "cox", "censoring": 1}, "censoring must be at least 0 and below 1"),
        ({"model": "ordinal", "sigma": 2}, "has no additive noise"),
        ({"model": "poisson", "offset": [0, 1]}, "offset has 2 entries"),
    ],
)
def test_invalid_simulations_raise(options, message):
    with pytest.raises(InputError, match=message):
        simulate(10, 2, **options)
