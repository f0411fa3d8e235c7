import numpy as np
import pytest

from howsparse import InfeasibleError, InputError, simulate, sparsity_bound, sparsity_test
from howsparse.data import prepare_problem
from howsparse.methods.paper._printed import compute_fourier_margin
from howsparse.methods.sequence import make_settings
from howsparse.planning._trials import run_test_without_fit
from howsparse.solvers import paper_penalty

DATA = simulate(1800, 100, coef=[1.0, -0.8, 0.6], rng=3)
CONSTANTS = {
    "threshold": {"c_t": 3},
    "chi2": {"c_chi": 3},
    "fourier": {"c_t": 3},
    "intermediate": {"c_t": 3, "l0": 12},
    "independent": {"c_t": 3, "c_chi": 3},
    "ustat": {"c_u": 2, "penalty": 0.1},
    "refit": {"c_star": 2},
    "general": {"c_u": 2, "c_star": 2, "penalty": 0.1},
}


def run_printed_rule(method, k0, data=DATA, sigma=1.0, **constants):
    constants = {**CONSTANTS[method], **constants}
    return sparsity_test(data.X, data.y, k0, method=method, sigma=sigma, constants=constants)


def test_reference_values():
    assert compute_fourier_margin(1, 1000, 0.05) == pytest.approx(141.815069731, rel=1e-10)
    assert paper_penalty(100, 1000, 0.05) == pytest.approx(0.842959933999, rel=1e-10)
    assert paper_penalty(500, 5000, 0.01) == pytest.approx(0.437521446121, rel=1e-10)


@pytest.mark.parametrize(
    ("method", "level"),
    [
        ("threshold", 0.02),
        ("chi2", 0.02),
        ("fourier", 0.02),
        ("independent", 0.05),
        ("ustat", 0.02),
        ("refit", 0.01),
        ("general", 0.03),
    ],
)
def test_a_rule_reports_the_papers_level_or_one(method, level):
    result = sparsity_bound(DATA.X, DATA.y, method=method, sigma=1, constants=CONSTANTS[method])
    assert list(result.pvalues) == [level] * 3 + [1]
    assert result.witness == (0, 1, 2)
    assert "only rejects or accepts" in result.notes[-1]


def test_threshold_rejects_exactly_at_the_printed_boundary():
    third = run_printed_rule("threshold", 2).statistic
    assert third == pytest.approx(0.6, abs=0.15)
    boundary = third / np.sqrt(np.log(100 / 0.01) / 1799)
    assert run_printed_rule("threshold", 2, c_t=boundary * 0.999).pvalue == 0.02
    assert run_printed_rule("threshold", 2, c_t=boundary * 1.001).pvalue == 1


@pytest.mark.parametrize(
    ("method", "name", "expected", "unit"),
    [
        ("chi2", "c_chi", 2.0, np.sqrt(np.log(100) / 599) + np.log(1e4) / 599),
        ("ustat", "c_u", 2 / 3, (np.log(1e4) + np.sqrt(100 * np.log(200))) / 899),
    ],
)
def test_residual_rules_reject_exactly_at_the_printed_boundary(method, name, expected, unit):
    statistic = run_printed_rule(method, 0).statistic
    assert statistic == pytest.approx(expected, rel=0.2)
    assert run_printed_rule(method, 0, **{name: statistic / unit * 0.999}).pvalue == 0.02
    assert run_printed_rule(method, 0, **{name: statistic / unit * 1.001}).pvalue == 1


def test_sigma_is_estimated_where_it_is_left_out():
    assert run_printed_rule("threshold", 2, sigma=None).pvalue == 0.02
    assert run_printed_rule("threshold", 2, sigma=10).pvalue == 1


def test_the_intermediate_rule_accepts_unless_it_is_given_a_grid():
    data = simulate(21000, 400, coef=[40 / np.sqrt(21000)] * 400)
    problem = prepare_problem(data.X, data.y)
    # These constants leave the first fit and J empty, so that the sum alone decides.
    constants = {"c_t": 1e3, "penalty": 1}
    gridded = make_settings("intermediate", sigma=1, constants={**constants, "l0": 40})
    assert run_test_without_fit(problem, 350, gridded).pvalues[[160, -1]].tolist() == [0.02, 1]
    assert (
        run_test_without_fit(
            problem, 160, make_settings("intermediate", constants=constants)
        ).pvalue
        == 1
    )


def test_the_aggregate_has_the_papers_fifth_part():
    names = [part.name for part in run_printed_rule("independent", 1).parts]
    assert names == ["threshold", "chi2", "fourier", "intermediate", "distance"]


@pytest.mark.parametrize(
    ("selector", "name"), [("mcp", "c_eta"), ("scad", "c_eta"), ("l0", "c_0"), ("iterated", "c_sl")]
)
def test_selectors_take_their_constants(selector, name):
    def count_selected(value):
        constants = {"c_star": 2, name: value}
        options = {"method": "refit", "selector": selector, "constants": constants}
        return sparsity_test(DATA.X, DATA.y, 0, **options).statistic

    assert (count_selected(0.5), count_selected(1e3)) == (3, 0)


@pytest.mark.parametrize(
    ("method", "constants", "error", "message"),
    [
        ("general", {"c_u": 1}, InputError, "needs a value for 'c_star'"),
        ("threshold", {"c_t": 1, "c_u": 1}, InputError, "has no constant 'c_u'"),
        ("threshold", {"c_t": -1}, InputError, r"constants\['c_t'\] must be a positive"),
        ("threshold", {"c_t": 1, "alpha": 5}, InputError, "strictly between 0 and 1"),
        ("threshold", 3.0, InputError, "constants must map names"),
        ("infimum", {"c_t": 1}, InfeasibleError, "prints no rule"),
    ],
)
def test_invalid_constants(method, constants, error, message):
    with pytest.raises(error, match=message):
        sparsity_test(DATA.X, DATA.y, 1, method=method, sigma=1, constants=constants)
