import math

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from support import assert_rate_near

from howsparse import InfeasibleError, InputError, sparsity_test
from howsparse.planning import check_level, detectable_signal
from howsparse.simulation import simulate

RSS_TEST = {"method": "infimum", "sigma": 2.0}


def test_detectable_sizes_match_a_closed_form():
    data = simulate(200, 6, sigma=2, rng=1)
    found = detectable_signal(data.X, data.y, 0, test_options=RSS_TEST, n_draws=800)
    assert (found.sparse.n_effects, found.dense.n_effects, found.sigma) == (1, 3, 2)
    for extra in (found.sparse, found.dense):
        shift = extra.n_effects * extra.size**2
        assert 0.72 < stats.ncx2.sf(stats.chi2.isf(0.05, 199), 199, shift) < 0.88
        assert extra.signal == pytest.approx(shift / 200)
        assert extra.coef == pytest.approx(2 * extra.size / math.sqrt(200))
    assert f"Sparse: 1 more effect of {found.sparse.size:.3g} standard errors" in str(found)


def test_the_detectable_effect_is_detected():
    data = simulate(80, 8, effects=[15], sigma=3, rng=2)
    frame = pd.DataFrame(data.X).add_prefix("x")
    found = detectable_signal(frame, np.r_[np.nan, data.y[1:]], 1, test_options={"method": "ols"})
    assert found.sigma == pytest.approx(3, rel=0.2)

    def is_rejected(seed):
        draw = simulate(X=data.X, effects=[15, found.sparse.size], rng=seed)
        return sparsity_test(draw.X, draw.y, 1, method="ols").pvalue <= 0.05

    assert_rate_near(is_rejected, 0.8, within=0.12)


def test_a_signal_that_no_size_reveals_is_infinite():
    data = simulate(12, 400)
    found = detectable_signal(data.X, np.arange(12) % 2, 0, n_draws=100)
    assert "not of log odds" in str(found)
    assert found.dense.size == math.inf
    assert "not 200 more effects of any size" in str(found)
    assert found.to_dict()["dense"]["size"] is None


def test_detectable_signal_is_for_a_test_that_could_and_did_not_reject():
    data = simulate(60, 10, coef=[2, 2])
    with pytest.raises(InfeasibleError, match='"At most 1" is rejected'):
        detectable_signal(data.X, data.y, 1)
    with pytest.raises(InfeasibleError, match="rank at most 10"):
        detectable_signal(data.X, data.y, 10)
    with pytest.raises(InfeasibleError, match="fits y exactly"):
        detectable_signal(data.X, data.X @ data.coef, 2)


def test_an_exact_test_is_found_to_reject_at_its_level():
    X, rng = simulate(40, 6).X, np.random.default_rng(0)
    options = {**RSS_TEST, "covariates": rng.normal(size=40), "sample_weight": rng.random(40)}
    check = check_level(X, 0, level=0.3, n_draws=300, test_options=options)
    assert stats.binomtest(round(check.rate * 300), 300, 0.3).pvalue > 0.001
    assert check.holds
    assert [case.noise_law for case in check.cases] == ["gaussian"]


def test_the_default_test_is_tried_under_hard_noise_too():
    check = check_level(simulate(50, 30, design="heavy_tailed").X, 2, n_draws=6)
    assert len(check.cases) == 6
    assert {case.noise_law for case in check.cases} == {"gaussian", "heavy", "uneven_leverage"}
    assert "no sign that the level fails" in str(check)


def test_a_level_that_fails_is_caught():
    X = simulate(50, 60, design="heavy_tailed").X
    options = {"noise": "gaussian"}
    check = check_level(X, 0, noise_law="uneven_column", n_draws=60, test_options=options)
    assert not check.holds
    assert not check.cases[0].holds
    assert "the level FAILS" in str(check)


def test_invalid_cases_raise_input_errors():
    X = simulate(30, 5).X
    with pytest.raises(InputError, match="noise_law must be one of"):
        check_level(X, 1, noise_law=["gaussian", "cauchy"])
    with pytest.raises(InputError, match="at least one entry"):
        check_level(X, 1, effect_sizes=[])


def test_the_papers_methods_are_not_planned_on_implicitly_imputed_values():
    X = simulate(40, 4).X
    X[3, 2] = np.nan
    with pytest.raises(InfeasibleError, match="1 missing value"):
        check_level(X, 0, n_draws=2, test_options=RSS_TEST)
    assert not check_level(X, 0, n_draws=2, test_options={**RSS_TEST, "missing": "mean"}).notes
    assert not check_level(X, 0, n_draws=2).notes
