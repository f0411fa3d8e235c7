"""skglm belongs to the benchmarks, and takes long to compile, so its objectives are on record.

``python tests/solvers/test_against_skglm.py`` computes them again.
"""

import numpy as np
import pytest

from howsparse.solvers import mcp, scad, sqrt_lasso

N, P = 100, 300
# From skglm 0.5, by solver and penalty.
OBJECTIVES = {
    (sqrt_lasso, 0.3): 23.4387082924,
    (sqrt_lasso, 0.15): 16.8626374565,
    (mcp, 3.0): 117.0372614681,
    (mcp, 1.8): 71.5764316775,
    (scad, 3.0): 151.3851177960,
    (scad, 1.8): 86.2147451033,
}


def make_data():
    # NumPy promises that this generator's stream will never change.
    rng = np.random.RandomState(0)
    X = rng.standard_normal((N, P)) + 0.5 * rng.standard_normal((N, 1))
    X /= np.linalg.norm(X, axis=0)
    return X, X[:, :5] @ [14, -12, 10, -8, 6] + rng.standard_normal(N)


@pytest.mark.parametrize(("solver", "penalty"), OBJECTIVES)
def test_objectives_agree(solver, penalty):
    fit = solver(*make_data(), penalty)
    assert len(fit.support) >= 5
    assert fit.objective == pytest.approx(OBJECTIVES[solver, penalty], rel=1e-9)


def compute_skglm_objective(solver, penalty):
    from skglm import GeneralizedLinearEstimator, penalties
    from skglm.datafits import Quadratic
    from skglm.experimental import SqrtLasso
    from skglm.solvers import AndersonCD

    X, y = make_data()
    if solver is sqrt_lasso:
        coef = SqrtLasso(penalty, tol=1e-10, fit_intercept=False).fit(X, y).coef_
        return np.linalg.norm(y - X @ coef) + penalty * np.abs(coef).sum()
    # skglm divides the squared loss by n, so the same problem has columns of norm √n there.
    X, alpha = X * np.sqrt(N), penalty / np.sqrt(N)
    term = penalties.MCPenalty(alpha, 3.0) if solver is mcp else penalties.SCAD(alpha, 3.7)
    descent = AndersonCD(tol=1e-10, fit_intercept=False)
    coef = GeneralizedLinearEstimator(Quadratic(), term, descent).fit(X, y).coef_
    return np.sum((y - X @ coef) ** 2) / 2 + N * term.value(coef)


if __name__ == "__main__":
    for solver, penalty in OBJECTIVES:
        print(f"({solver.__name__}, {penalty}): {compute_skglm_objective(solver, penalty):.10f},")
