"""The paper's decision rules as printed, with the caller's values for the unspecified constants.

A rule returns p = 0 for rejection and p = 1 otherwise, and the method replaces 0 with the claimed
level. As in the paper, the columns have variance 1, m is the subsample size and k⁺ = max(k, 1).
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from howsparse import solvers
from howsparse._types import Floats
from howsparse.methods.paper._analysis import CountTest, Split
from howsparse.methods.paper._fitting import SparseFit, fit_sqrt_lasso, select_features
from howsparse.methods.paper._independent import check_independence
from howsparse.methods.paper._subsample import Subsample, fit_least_squares
from howsparse.methods.sequence import CountResult
from howsparse.methods.zscores import evaluate_fourier_kernel, evaluate_intermediate_kernel
from howsparse.search import find_largest

# The largest round values at which the aggregate claims the usual level: 4α + δ = 0.05.
DEFAULT_CONSTANTS = {"alpha": 0.01, "delta": 0.01}


def compute_fourier_margin(s: float, p: int, alpha: float) -> float:
    """The paper's v_f, by which Z_f must exceed k."""
    return s**2 / 5 + s * math.exp(s**2 / 2) * math.sqrt(2 * p * math.log(2 / alpha))


@dataclass(frozen=True)
class _Stage:
    """The subsamples, and the square-root Lasso fitted on the first."""

    parts: list[Subsample]
    fit: SparseFit
    constants: Mapping[str, float]
    n: int
    p: int
    sigma: float
    """The keyword ``sigma`` if given, and otherwise the fit's estimate."""

    def compute_log_ratio(self, name: str) -> float:
        return math.log(self.p / self.constants[name])

    def debias_coefficients(self) -> Floats:
        """θ̃, equation 9. Columns of norm 1 on all rows have variance 1/n."""
        rows = self.parts[1]
        products = rows.correlate_columns(self.fit.compute_residual(rows))
        theta = np.divide(products, rows.scale, out=products, where=rows.varying) * self.n / rows.df
        theta[self.fit.support] += self.fit.coef
        return theta / math.sqrt(self.n)


def _get_constants(split: Split) -> Mapping[str, float]:
    return {**DEFAULT_CONSTANTS, **(split.analysis.settings.constants or {})}


def _build_stage(split: Split, parts: list[Subsample]) -> _Stage:
    problem, constants, train = split.analysis.problem, _get_constants(split), parts[0]
    p = problem.design.n_features
    penalty = constants.get("penalty") or solvers.paper_penalty(train.df, p, constants["delta"])
    fit = fit_sqrt_lasso(train, penalty)
    estimate = train.compute_norm(fit.compute_residual(train)) / train.df**0.5
    return _Stage(
        parts, fit, constants, problem.df, p, split.analysis.settings.error_model.sigma or estimate
    )


def _build_three_part_stage(split: Split) -> _Stage:
    return _build_stage(split, split.analysis.split_rows(3, split.number))


def _build_independent_stage(split: Split) -> tuple[_Stage, Floats]:
    stage = split.compute_once(_build_three_part_stage)
    theta = stage.debias_coefficients()
    check_independence(split.analysis, theta * math.sqrt(stage.parts[1].df) / stage.sigma)
    return stage, theta


def _build_decision(rejected: bool, statistic: float, sizes: Floats, k: int) -> CountResult:
    """Return the decision, with the k features of largest magnitude as its support."""
    support = find_largest(sizes, k)
    return CountResult(float(not rejected), float(statistic), support[sizes[support] > 0])


def _get_order_statistic(sizes: Floats, k: int) -> float:
    """Return the (k+1)-th largest entry, or 0 if there is none."""
    return float(sizes[find_largest(sizes, k + 1)[k]]) if k < len(sizes) else 0.0


def _compute_magnitudes(stage: _Stage) -> Floats:
    sizes = np.zeros(stage.p)
    sizes[stage.fit.support] = np.abs(stage.fit.coef) / math.sqrt(stage.n)
    return sizes


def build_threshold_rule(split: Split) -> CountTest:
    """Proposition 2."""
    stage, theta = split.compute_once(_build_independent_stage)
    sizes = np.abs(theta)
    limit = (
        stage.constants["c_t"] * stage.sigma * math.sqrt(stage.compute_log_ratio("alpha") / stage.n)
    )
    return lambda k: _build_decision(
        _get_order_statistic(sizes, k) >= limit, _get_order_statistic(sizes, k), sizes, k
    )


def build_chi2_rule(split: Split) -> CountTest:
    """Proposition 3."""
    sigma, stage = split.analysis.sigma, split.compute_once(_build_three_part_stage)
    rows, sizes = stage.parts[1], _compute_magnitudes(stage)
    noise = math.sqrt(-math.log(stage.constants["alpha"]) / rows.df)

    def test_count(k: int) -> CountResult:
        statistic = (
            np.square(stage.fit.keep_largest(k).compute_residual(rows) / sigma).sum() / rows.df - 1
        )
        limit = stage.constants["c_chi"] * (
            noise + max(k, 1) * stage.compute_log_ratio("delta") / rows.df
        )
        return _build_decision(statistic > limit, statistic, sizes, k)

    return test_count


def build_distance_rule(split: Split) -> CountTest:
    """The last step of Theorem 2's aggregate: the initial fit's distance from k-sparse vectors."""
    stage = split.compute_once(_build_three_part_stage)
    sizes = _compute_magnitudes(stage)

    def test_count(k: int) -> CountResult:
        statistic = np.square(np.sort(sizes[stage.fit.support])[::-1][k:]).sum()
        return _build_decision(statistic >= stage.sigma**2 / 2, statistic, sizes, k)

    return test_count


def _compute_corrected_scores(split: Split) -> tuple[int, Floats]:
    """The first step of f and i: the size of J, and x = X₃ᵀR/‖R‖ outside J."""
    stage, theta = split.compute_once(_build_independent_stage)
    rows, log = stage.parts[2], math.log(2) + stage.compute_log_ratio("alpha")
    large = np.abs(theta) > stage.constants["c_t"] * stage.sigma * math.sqrt(log / stage.n)
    residual = SparseFit(np.flatnonzero(large), theta[large] * math.sqrt(stage.n)).compute_residual(
        rows
    )
    x = rows.correlate_columns(residual) * math.sqrt(rows.df) / rows.compute_norm(residual)
    return int(large.sum()), x[rows.varying & ~large]


def build_fourier_rule(split: Split) -> CountTest:
    """Proposition 4."""
    (stage, theta), (n_large, x) = (
        split.compute_once(_build_independent_stage),
        split.compute_once(_compute_corrected_scores),
    )

    def test_count(k: int) -> CountResult:
        s = math.sqrt(1 + math.log(max(k / math.sqrt(stage.p), 1)))
        statistic = n_large + float((1 - evaluate_fourier_kernel(s, x)).sum())
        limit = k + compute_fourier_margin(s, stage.p, stage.constants["alpha"])
        return _build_decision(n_large > k or statistic >= limit, statistic, np.abs(theta), k)

    return test_count


def build_intermediate_rule(split: Split) -> CountTest:
    """Proposition 5. The constant ``l0`` replaces the paper's grid, which needs k ≥ 2¹¹√p."""
    (stage, theta), (n_large, x) = (
        split.compute_once(_build_independent_stage),
        split.compute_once(_compute_corrected_scores),
    )
    root, chosen = math.sqrt(stage.p), stage.constants.get("l0")
    first = 2**11 * root if chosen is None else 4 * max(chosen, root)

    def test_count(requested: int) -> CountResult:
        # Rejecting the smallest count with a grid also rejects every smaller count.
        k = max(requested, first)
        if k >= stage.p:
            return _build_decision(False, math.nan, np.abs(theta), requested)
        minimum = math.ceil(k**0.8 * stage.p**0.1) if chosen is None else max(chosen, root)
        outcomes = []
        for j in range(int(math.log2(k / (4 * minimum))) + 1):
            size = 2**j * minimum
            r, w = math.sqrt(2 * math.log(k / size)), math.sqrt(math.log(size / root))
            statistic = n_large + (1 - evaluate_intermediate_kernel(r, w, x)).sum()
            spent = math.log(math.pi**2 * (j + 1) ** 2 / (3 * stage.constants["alpha"]))
            limit = k + size + math.exp(0.5) * w**2 / 2 + math.sqrt(2 * size * root * spent)
            outcomes.append((statistic - limit, statistic))
        margin, statistic = max(outcomes)
        return _build_decision(
            n_large > k or margin >= 0, float(statistic), np.abs(theta), requested
        )

    return test_count


def build_ustat_rule(split: Split) -> CountTest:
    """Proposition 7."""
    stage = _build_stage(split, split.halves)
    rows, sizes = stage.parts[1], _compute_magnitudes(stage)
    noise = math.sqrt(stage.p * math.log(2 / stage.constants["alpha"]))

    def test_count(k: int) -> CountResult:
        residual = stage.fit.keep_largest(k).compute_residual(rows)
        scores = rows.correlate_columns(residual) / rows.compute_norm(residual)
        statistic = (rows.df * (scores @ scores) - rows.n_features) / (rows.df + 1)
        limit = (
            stage.constants["c_u"]
            * (max(k, 1) * stage.compute_log_ratio("delta") + noise)
            / rows.df
        )
        return _build_decision(statistic > limit, statistic, sizes, k)

    return test_count


def build_refit_rule(split: Split) -> CountTest:
    """Theorem 3. The statistic is the number of large coefficients."""
    problem, constants, (train, test) = split.analysis.problem, _get_constants(split), split.halves
    selected = select_features(train, split.analysis.selector, constants)
    fit, p = fit_least_squares(test, selected), problem.design.n_features
    sizes = np.zeros(p)
    sizes[selected] = np.abs(fit.coef) * (fit.tvalues != 0) / math.sqrt(problem.df)
    sigma = fit.sigma * math.sqrt(fit.df / test.df)
    limit = constants["c_star"] * sigma * math.sqrt(math.log(p) / test.df)
    count = int(np.sum(sizes > limit))
    return lambda k: _build_decision(count > k, count, sizes, k)
