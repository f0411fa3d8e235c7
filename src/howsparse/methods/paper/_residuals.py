"""The tests χ and u and the infimum test, on the residual of a fit with k features."""

from collections.abc import Callable

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.methods.paper._analysis import CountTest, Split
from howsparse.methods.paper._spectrum import Spectrum, estimate_spectrum
from howsparse.methods.paper._subsample import fit_least_squares
from howsparse.methods.sequence import CountResult
from howsparse.methods.zscores import compute_gamma_tail
from howsparse.search import find_largest

# An omitted effect appears among the largest scores. Only this many columns have their gain
# computed, since each takes one product with X.
_TOP_COLUMN_COUNT = 16

ResidualTest = Callable[[Floats, Floats, float], tuple[float, float]]
"""Maps a residual, the basis projected out of it and the signal allowed under the null (in units of
σ²) to a statistic and a p-value."""


def build_infimum_test(split: Split) -> CountTest:
    """Test the minimum RSS over k features, which is at most the true support's: σ²χ²(df − k)."""
    from scipy.special import chdtrc

    analysis, variance, df = split.analysis, split.analysis.sigma**2, split.analysis.full_sample.df

    def test_count(k: int) -> CountResult:
        best = analysis.find_best_subset(k)
        pvalue = float(chdtrc(df - k, best.rss / variance))
        statistic = best.rss / analysis.problem.design.n_samples
        return CountResult(pvalue, statistic, best.support, certified=best.exact)

    return analysis.limit_to_reliable_search(test_count)


def build_chi2_test(split: Split) -> CountTest:
    """The paper's Z_χ, against a noncentral χ²."""
    test, sigma = split.halves[1], split.analysis.sigma

    def test_residual(residual: Floats, basis: Floats, allowed: float) -> tuple[float, float]:
        df, total = test.df - basis.shape[1], float(np.square(residual / sigma).sum())
        tail = compute_gamma_tail(
            total - df - allowed, 2 * (df + 2 * allowed), 8 * (df + 3 * allowed)
        )
        return total / df - 1, float(tail)

    return _build_residual_test(split, test_residual)


def build_ustat_test(split: Split) -> CountTest:
    """The paper's Z_u, against its null distribution conditional on X."""
    test = split.halves[1]
    # Projection can only shrink the spectrum, so one estimate is valid for every residual.
    spectrum = estimate_spectrum(test, split.analysis.spawn_probe_stream())
    gains = np.full(len(test.scale), np.nan)

    def compute_max_gain(top_columns: Indices) -> float:
        """Return the largest increase in the squared scores from a unit signal on one column.

        It is 1 for independent columns, and about m for a column with m near-duplicates.
        """
        new = top_columns[np.isnan(gains[top_columns])]
        if len(new):
            gains[new] = np.square(test.correlate_columns(test.read_unit_columns(new))).sum(axis=0)
        return max(gains[top_columns].max() - test.n_features / test.df, 1.0)

    def test_residual(residual: Floats, basis: Floats, allowed: float) -> tuple[float, float]:
        norm, df = float(np.linalg.norm(residual)), test.df - basis.shape[1]
        if norm <= test.rounding:
            return 0.0, 1.0
        squares = np.square(test.correlate_columns(np.column_stack([residual / norm, basis])))
        excess = squares[:, 0].sum() - (test.n_features - squares[:, 1:].sum()) / df
        gain = compute_max_gain(find_largest(squares[:, 0], _TOP_COLUMN_COUNT))
        return excess * df / (df + 1), _compute_ustat_tail(excess, df, spectrum, allowed, gain)

    return _build_residual_test(split, test_residual)


def _build_residual_test(split: Split, test_residual: ResidualTest) -> CountTest:
    """Test the paper's residual and that of the best subset, and return the larger p-value.

    The allowed signal covers k effects just below the initial fit's threshold. It does not cover a
    fit that selected proxies of large effects, as happens with correlated columns; the best subset
    on all rows covers that case.
    """
    analysis, (train, test) = split.analysis, split.halves
    first_fit, no_basis = split.first_fit, np.empty((len(test.y), 0))

    def test_count(k: int) -> CountResult:
        allowed, best = analysis.compute_selection_penalty(k), analysis.find_best_subset(k).support
        residual = first_fit.keep_largest(k).refit_least_squares(train).compute_residual(test)
        statistic, pvalue = test_residual(residual, no_basis, allowed)
        if k >= test.df - 1:
            pvalue = 1.0
        elif k and pvalue < 1:
            subset_fit = fit_least_squares(test, best)
            # A search on all rows omits the same total signal, of which the test half has half.
            pvalue = max(
                pvalue, test_residual(subset_fit.residual, subset_fit.basis, allowed / 2)[1]
            )
        return CountResult(pvalue, statistic, best)

    return analysis.limit_to_reliable_search(test_count)


def _compute_ustat_tail(
    excess: float, df: int, spectrum: Spectrum, allowed: float, max_gain: float
) -> float:
    """Return the tail of df·rᵀAr/rᵀr, for noise plus the allowed signal in its worst direction."""
    # The direction of Gaussian noise is independent of its length, which gives these moments.
    variance = max(2 * spectrum.squares * df / (df + 2), 1.0)
    third = 8 * spectrum.cubes * df**2 / ((df + 2) * (df + 4))
    shift = allowed * df / (df + allowed)
    return float(
        compute_gamma_tail(
            df * excess - shift * max_gain,
            variance + 4 * shift * max_gain**2,
            third + 24 * shift * max_gain**3,
        )
    )
