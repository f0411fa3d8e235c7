import numpy as np
import pytest
from scipy import integrate, stats

from howsparse.methods.zscores import (
    ZScores,
    compute_gamma_tail,
    evaluate_fourier_kernel,
    evaluate_intermediate_kernel,
)


def compute_normal_expectation(function, mean):
    nodes, weights = np.polynomial.hermite_e.hermegauss(80)
    return function(mean + nodes) @ weights / weights.sum()


@pytest.mark.parametrize(
    ("s", "x", "expected"),
    [
        (1, 0, 1.09247278242),
        (1, 1, 0.993572665997),
        (1.5, 2, 0.377619827796),
        (2, 5, 0.0524508930599),
    ],
)
def test_fourier_kernel_reference_values(s, x, expected):
    assert evaluate_fourier_kernel(s, x) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("r", "w", "x", "expected"),
    [(2, 1, 0, 1.10901545189), (2, 2.5, 1, 0.0839456245085), (1.5, 2, 3, -0.0101305372152)],
)
def test_intermediate_kernel_reference_values(r, w, x, expected):
    assert evaluate_intermediate_kernel(r, w, x) == pytest.approx(expected, rel=1e-10)


@pytest.mark.parametrize(
    ("u", "g"), [(0.01, 8.33330555561e-6), (1, 0.0806046117363), (3, 0.557779445200)]
)
@pytest.mark.parametrize("s", [1, 2])
def test_one_minus_the_fourier_kernel_has_mean_g(s, u, g):
    assert compute_normal_expectation(
        lambda x: 1 - evaluate_fourier_kernel(s, x), u / s
    ) == pytest.approx(g, rel=1e-8)


def test_null_deviation_of_the_fourier_kernel():
    variance = compute_normal_expectation(lambda x: (1 - evaluate_fourier_kernel(1, x)) ** 2, 0)
    assert variance**0.5 == pytest.approx(0.118641720854, rel=1e-10)


@pytest.mark.parametrize(("mean", "psi"), [(0, 1), (1, 0.522607801947)])
def test_intermediate_kernel_has_mean_psi(mean, psi):
    assert compute_normal_expectation(
        lambda x: evaluate_intermediate_kernel(2, 2.5, x), mean
    ) == pytest.approx(psi, 1e-10)


def test_kernel_is_accurate_far_out():
    expected = (
        2 * integrate.quad(lambda t: (1 - t) * np.exp(8 * t**2), 0, 1, weight="cos", wvar=4 * 16)[0]
    )
    assert evaluate_fourier_kernel(4, 16) == pytest.approx(expected, rel=1e-8)


def test_tabulated_sums_are_the_papers_statistics():
    z = np.random.default_rng(0).standard_normal(400) * 2
    scores = ZScores(np.append(z[1:], 40))
    assert scores.run_fourier_test(np.array([0]))[0] == pytest.approx(
        1 + np.sum(1 - evaluate_fourier_kernel(1, z[1:])), abs=1e-3
    )
    # At k = 4√p the grid holds only l = 2√p.
    r, w = np.sqrt(2 * np.log(2)), np.sqrt(np.log(2))
    assert scores.run_intermediate_test(np.array([80]))[0] == pytest.approx(
        1 + np.sum(1 - evaluate_intermediate_kernel(r, w, z[1:])), abs=1e-3
    )


@pytest.mark.parametrize("df", [2, 10, 1000])
@pytest.mark.parametrize("level", [0.1, 0.05, 0.01])
def test_skewed_tail_is_close_to_chi_square(df, level):
    excess = stats.chi2.isf(level, df) - df
    assert compute_gamma_tail(excess, 2 * df, 8 * df) == pytest.approx(level, rel=0.04)


def test_skewed_tail_without_skew_is_normal():
    assert compute_gamma_tail(6.0, 4.0, -1.0) == pytest.approx(stats.norm.sf(3), rel=1e-4)
