"""Plans under dependent noise, with its structure declared to the test and not."""

import json
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from howsparse import InfeasibleError, InputError
from howsparse.cli import main
from howsparse.planning import (
    _trials,
    check_level,
    detectable_signal,
    power,
    power_curve,
    sample_size,
)
from howsparse.simulation import simulate

RSS_TEST = {"method": "infimum", "sigma": 1.0}
LABELS = np.arange(40) % 8
X = simulate(40, 4).X


@pytest.fixture
def recorded_problems(monkeypatch):
    """The problems that reach the test, which is replaced by a cheap one."""
    problems, test = [], _trials.run_test_without_fit
    settings = _trials.make_settings(**RSS_TEST)

    def record_problem(problem, k0, _):
        problems.append(problem)
        return test(replace(problem, groups=None, time=None), k0, settings)

    monkeypatch.setattr(_trials, "run_test_without_fit", record_problem)
    return problems


def test_false_rejections_match_the_distribution_of_the_sum_of_squares():
    between, within = (stats.chi2(df).rvs(10**5, random_state=df) for df in (3, 36))
    expected = np.mean((0.2 + 10 * 0.8) * between + 0.2 * within > stats.chi2.isf(0.05, 39))
    options = {"group_correlation": 0.8, "group_size": 10, "test_options": RSS_TEST}
    own = check_level(X, 0, n_draws=400, **options)
    fresh = power(None, 40, k0=0, n_features=4, n_draws=400, **options)
    for rate in (own.rate, fresh.power):
        assert stats.binomtest(round(400 * rate), 400, expected).pvalue > 0.001
    assert not own.holds


def test_serial_noise_harms_only_where_the_features_share_it():
    options = {"n_features": 8, "autocorrelation": 0.8, "test_options": {"method": "ols"}}
    shared, alone = (
        power(None, 100, k0=0, n_draws=100, feature_autocorrelation=value, **options)
        for value in (None, 0)
    )
    assert shared.interval[0] > 0.4
    assert alone.interval[1] < 0.2


PLANS = {
    "simulated": lambda **given: power([1], 40, k0=0, n_features=4, n_draws=2, **given),
    "own": lambda **given: power([1], X=X, k0=0, n_draws=2, **given),
    "resampled": lambda **given: power_curve([1], [25, 60], X=X, k0=0, n_draws=2, **given),
    "size": lambda **given: sample_size([1], n_features=4, k0=0, n_draws=50, **given),
    "level": lambda **given: check_level(X, 0, n_draws=2, **given),
}


@pytest.mark.parametrize("plan", PLANS)
@pytest.mark.parametrize("declare", [False, True])
def test_only_declared_structure_reaches_the_test(plan, declare, recorded_problems):
    result = PLANS[plan](autocorrelation=0.5, group_correlation=0.25, group_size=5, declare=declare)
    assert {(each.groups is not None, each.time is not None) for each in recorded_problems} == {
        (declare,) * 2
    }
    assert not declare or np.bincount(recorded_problems[0].groups).max() == 5
    told = "was told" if declare else "was not told"
    assert f"autocorrelation of 0.5. The test {told} the order in time" in str(result)
    assert f"25% of its variance in common within groups. The test {told}" in str(result)


@pytest.mark.parametrize("plan", ["own", "level"])
def test_noise_follows_the_groups_whether_or_not_the_test_has_them(plan, recorded_problems):
    run_plan = partial(PLANS[plan], group_correlation=0.9999, noise_law="gaussian")
    run_plan(groups=LABELS)
    hidden = recorded_problems[-1]
    run_plan(test_options={"groups": LABELS})
    assert (hidden.groups, recorded_problems[-1].groups.tolist()) == (None, LABELS.tolist())
    np.testing.assert_array_equal(hidden.raw_y, recorded_problems[-1].raw_y)
    noise = hidden.raw_y - (plan == "own") * X[:, 0]
    np.testing.assert_allclose(noise[8:], noise[:-8], atol=0.1)


def test_group_effects_that_covariates_remove_do_not_change_what_is_detectable():
    data = simulate(X=X, group_correlation=0.75, groups=LABELS, rng=1)
    options = {"test_options": {"method": "ols", "covariates": LABELS.astype(str)}, "n_draws": 200}
    plain = detectable_signal(X, data.y, 0, **options)
    grouped = detectable_signal(X, data.y, 0, group_correlation=0.75, groups=LABELS, **options)
    assert grouped.sigma == pytest.approx(2 * plain.sigma, rel=0.03)
    assert grouped.sparse.coef == pytest.approx(plain.sparse.coef, rel=0.2)


def test_the_command_line_takes_the_same_options(tmp_path, capsys, recorded_problems):
    path = tmp_path / "X.csv"
    pd.DataFrame(X).add_prefix("x").assign(cage=LABELS).to_csv(path, index=False)

    def run_command(line):
        status, (out, err) = main([*line.split(), "--k0=0", "--json"]), capsys.readouterr()
        return err if status else json.loads(out)

    level = f"check-level {path} --n-draws 30 --group-correlation 0.6 --noise-groups cage"
    assert (
        run_command(level)
        == check_level(X, 0, n_draws=30, group_correlation=0.6, groups=LABELS).to_dict()
    )
    assert recorded_problems[0].groups is None
    assert "--groups already names" in run_command(f"{level} --groups cage")
    line = "power --coef 0.3 --n-samples 30 --n-draws 20 --autocorrelation -0.4 --declare"
    options = {"autocorrelation": -0.4, "feature_autocorrelation": 0.9, "group_size": 5}
    expected = power([0.3], 30, k0=0, n_draws=20, declare=True, **options)
    assert run_command(f"{line} --feature-autocorrelation 0.9 --group-size 5") == expected.to_dict()
    assert "--noise-groups needs a data file" in run_command(f"{line} --noise-groups cage")


@pytest.mark.parametrize("plan", ["own", "level"])
@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"declare": True}, InputError, "nothing to tell the test"),
        ({"groups": LABELS}, InputError, "change nothing without a group_correlation"),
        ({"group_size": 4, "test_options": {"groups": LABELS}}, InputError, "groups already"),
        (
            {"autocorrelation": 0.5, "declare": True, "test_options": RSS_TEST},
            InfeasibleError,
            "cannot honour time",
        ),
    ],
)
def test_invalid_plans_raise_input_errors(plan, options, error, message):
    with pytest.raises(error, match=message):
        PLANS[plan](**options)
