"""Linear estimates of the mean Xθ, from rows with independent noise."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.analyses.curve._moments import append_leading_directions, estimate_signal_proportions
from howsparse.analyses.curve._polygenic import Tails, estimate_variance_ratios
from howsparse.analyses.curve._spectrum import ColumnSpan, Spectrum, sum_row_squares
from howsparse.covariance.bootstrap import build_clusters
from howsparse.data import Problem
from howsparse.design import Design, remove_projection
from howsparse.methods.sequence import Settings
from howsparse.search import SupportFit

_LEADING = 4
"""Directions with this many times the mean eigenvalue are fitted freely, with no assumption.

Independent columns reach it only at p = n, so what lies above is structure that effects may follow.
"""
_MAX_LEADING_DF = 0.1
"""They may take this proportion of the degrees of freedom, which widens the band by about 5%."""
_AMPLE_DF = 2000  # So many measure the noise well, however many features there are.
_MAX_DECOMPOSED = 4096  # A larger square matrix takes minutes, and can dwarf a sparse X.
_MIN_RELATIVE_DF = 0.02  # Of the average row's. With less, a residual says nothing of its variance.
_MIN_DF = 8  # One outlier would otherwise take Student's quantile to any height.
_OUTLIER = 6  # A squared residual, in variances, past which normal noise has 3% of its own.
_MIN_OUTLIER_DF = 0.25  # Keeps an outlier's variance within four times what is seen.
_MIN_CLUSTERS = 30  # Fewer measure a variance too roughly, so the GLS transform alone must serve.
_MAX_UNSEEN_SKEWNESS = 0.5  # A sample with more has met its largest errors, and understates little.
STREAM = 0xC0
"""Keeps the curve's replicates apart from those of the bound."""


@dataclass(frozen=True, eq=False)
class Smoother:
    """Least squares on ``basis``, plus a projection or a ridge fit of what that leaves."""

    basis: Floats
    fit_rest: Callable[[Floats], Floats]
    leverage: Floats
    """The diagonal of ``fit_rest``."""
    sample_effects: Callable[[np.random.Generator, int, float], Floats] | None = None
    """Samples polygenic means for a noise level. None where no effect is random."""

    def __call__(self, values: Floats) -> Floats:
        rest = remove_projection(self.basis, values)
        return values - rest + self.fit_rest(rest)


class NoiseEstimate:
    """The noise that a smoother leaves in y, and its bootstrap replicates."""

    def __init__(self, problem: Problem, smoother: Smoother, settings: Settings) -> None:
        self._problem = problem
        self.fitted = smoother(problem.y)
        residual = problem.y - self.fitted
        fixed_effects = problem.design.fixed_effects
        within = 1 - fixed_effects.leverage if fixed_effects else 1.0
        residual_df = np.maximum(within - sum_row_squares(smoother.basis) - smoother.leverage, 0)
        if smoother.sample_effects is None:
            df, squares_sum = float(residual_df.sum()), residual @ residual
        else:
            df = len(residual_df) - smoother.basis.shape[1]
            squares_sum = residual @ remove_projection(smoother.basis, problem.y)
        df = df + problem.implicit_row_count if settings.error_model.sigma is None else np.inf
        self.sd = settings.error_model.sigma or float(np.sqrt(max(float(squares_sum), 0) / df))
        self._row_sds: Floats | None = None
        self._kurtosis = self._skewness = 0.0
        self.relative_variance = 2 / df
        """The relative variance of a sum of squares that the replicates do not show."""
        if not settings.error_model.is_gaussian and self.sd:
            # A row that is fitted exactly borrows the common variance.
            borrowed = np.maximum(_MIN_RELATIVE_DF * residual_df.mean() - residual_df, 0)
            squares = (residual / self.sd) ** 2
            variances = (squares + borrowed) / (residual_df + borrowed)
            # The fit hides more of an outlier than it does of noise that all rows share.
            hidden = 1 / np.maximum(residual_df, _MIN_OUTLIER_DF) - 1
            self._row_sds = self.sd * np.sqrt(
                variances + hidden * np.maximum(variances - _OUTLIER, 0)
            )
            self._kurtosis = max(
                float((squares**2 - 3 * residual_df**2).sum() / (residual_df**4).sum()), 0.0
            )
            deviations = squares - residual_df
            self._skewness = max(float((deviations**3).sum() / (deviations**2).sum() ** 1.5), 0.0)
            self.relative_variance += 2 / problem.df
        self._effective_df = max(df / (1 + self._kurtosis / 2), min(df, _MIN_DF))
        self._clusters = build_clusters(len(residual))
        self._between_clusters = 0.0
        """The relative variance of the noise's sum of squares, as whole clusters show it."""
        clusters = choose_clusters(problem, settings)
        if clusters is not None and self._row_sds is not None:
            # These residuals keep their signs, and the fixed effects are out of them already.
            self._row_sds *= np.sign(residual) * np.sqrt(within)
            excess = np.bincount(clusters, residual**2 - self.sd**2 * residual_df) / squares_sum
            self._clusters = build_clusters(len(residual), clusters)
            self._between_clusters = float(excess @ excess)
            self._effective_df = min(self._effective_df, len(excess) - 1)

    def compute_extra_variance(self, drawn: float) -> float:
        """The variance of the noise's sum of squares that replicates of sum ``drawn`` lack."""
        if self._row_sds is None:
            return 2 * self.sd**4 * self._problem.implicit_row_count
        return drawn**2 * max((2 + self._kurtosis) / self._problem.df, self._between_clusters)

    def get_critical_value(self, tail: float) -> float:
        """Student's quantile, with fewer degrees of freedom under heavy tails."""
        from scipy.special import stdtrit

        return -float(stdtrit(self._effective_df, tail))

    def compute_skew_factor(self, tail: float) -> float:
        """The factor by which a margin must grow because most samples miss the largest errors.

        Hall's first correction for the skewness of a studentised mean is at least doubled, since
        those samples understate the skewness too. The skewness beyond that of normal errors, which
        only heavy tails have, counts three times.
        """
        critical = max(self.get_critical_value(tail), 1)
        # The sum of n squared normal errors has the skewness √(8/n).
        excess = max(self._skewness - (8 / self._problem.df) ** 0.5, 0)
        skewness = self._skewness * (1 + self._skewness) + min(2 * excess, _MAX_UNSEEN_SKEWNESS)
        return 1 + skewness * (2 * critical**2 + 1) / (3 * critical)

    def sample_noise(self, rng: np.random.Generator, count: int) -> Floats:
        """One vector of noise in each column, free of the covariates as y is."""
        design = self._problem.design
        if self._row_sds is None:
            return design.project(self.sd * rng.standard_normal((design.n_samples, count)))
        return design.project(self._row_sds[:, None] * self._clusters.sample_signs(rng, count))


def choose_clusters(problem: Problem, settings: Settings) -> Indices | None:
    """The clusters of the wild cluster bootstrap, or None for single rows."""
    if not is_tall(problem):
        return None  # The residual then holds small effects, which whole clusters would keep.
    if problem.groups is not None and problem.groups.max() + 1 >= _MIN_CLUSTERS:
        return problem.groups
    fixed_effects = problem.design.fixed_effects
    return (
        fixed_effects.codes if fixed_effects and not settings.error_model.is_independent else None
    )


def is_tall(problem: Problem) -> bool:
    """Whether the full fit surely leaves enough degrees of freedom to measure the noise."""
    width = problem.design.n_features
    is_affordable = width <= max(_MAX_DECOMPOSED, problem.df / 4) or problem.implicit_row_count > 0
    return is_affordable and problem.df - width >= min(problem.df / 2, _AMPLE_DF)


def build_projection(design: Design, basis: Floats) -> Smoother:
    """Least squares on ``basis`` and all columns of a tall design."""
    span = ColumnSpan(design, basis)
    return Smoother(basis, span.project_vectors, span.compute_leverage())


def build_smoothers(
    problem: Problem, selected: SupportFit, settings: Settings, tails: Tails
) -> list[Smoother]:
    """The full fit where it shows the noise; else ridge fits for little, likely and much signal."""
    design, basis = problem.design, selected.basis
    if is_tall(problem):
        return [build_projection(design, basis)]
    if settings.error_model.sigma is not None:
        return [Smoother(basis, lambda rest: rest, 1 - sum_row_squares(basis))]

    basis = _append_column_sum(problem, basis)
    if design.n_samples > _MAX_DECOMPOSED and not problem.implicit_row_count:
        rng = settings.spawn_stream(STREAM, 2)
        basis = append_leading_directions(design, basis, rng)
        proportions = estimate_signal_proportions(
            design, basis, remove_projection(basis, problem.y), tails, rng
        )
        return [_build_isotropic_ridge(basis, proportion) for proportion in proportions]
    spectrum = Spectrum.from_design(design, basis)
    df = design.n_samples + problem.implicit_row_count - spectrum.basis.shape[1]
    if 2 * (df - spectrum.rank) >= problem.df or not spectrum.rank:
        return [_build_spectral_smoother(spectrum, np.ones(spectrum.rank))]
    is_leading = spectrum.values > _LEADING * spectrum.values.sum() / df
    leading = min(int(is_leading.sum()), int(_MAX_LEADING_DF * df))
    spectrum = spectrum.fix_leading(leading)
    residual = remove_projection(spectrum.basis, problem.y)
    ratios = estimate_variance_ratios(
        spectrum, residual, df - leading, tails, robust=not settings.error_model.is_gaussian
    )
    return [_build_ridge(spectrum, ratio * spectrum.values) for ratio in ratios]


def _append_column_sum(problem: Problem, basis: Floats) -> Floats:
    """Add the sum of all columns, so that the small effects may share one sign."""
    total = problem.design.combine(np.ones((problem.design.n_features, 1), np.float32))
    outside = remove_projection(basis, remove_projection(basis, total))
    length = np.linalg.norm(outside)
    is_new = length > 1e-3 * np.sqrt(problem.design.n_features)
    return np.hstack([basis, outside / length]) if is_new else basis


def _build_spectral_smoother(
    spectrum: Spectrum,
    factors: Floats,
    draw_effects: Callable[[np.random.Generator, int, float], Floats] | None = None,
) -> Smoother:
    def fit_rest(rest: Floats) -> Floats:
        return spectrum.expand_coordinates((factors * spectrum.compute_coordinates(rest).T).T)

    return Smoother(spectrum.basis, fit_rest, spectrum.compute_diagonal(factors), draw_effects)


def _build_ridge(spectrum: Spectrum, ratios: Floats) -> Smoother:
    return _build_spectral_smoother(
        spectrum, ratios / (1 + ratios), partial(_sample_effects, spectrum, ratios)
    )


def _build_isotropic_ridge(basis: Floats, proportion: float) -> Smoother:
    """The ridge fit if all directions had one eigenvalue."""

    def sample_effects(rng: np.random.Generator, count: int, sd: float) -> Floats:
        normals = rng.standard_normal((len(basis), count))
        return sd * np.sqrt(proportion / (1 - proportion)) * remove_projection(basis, normals)

    return Smoother(
        basis,
        lambda rest: proportion * rest,
        proportion * (1 - sum_row_squares(basis)),
        sample_effects,
    )


def _sample_effects(
    spectrum: Spectrum, ratios: Floats, rng: np.random.Generator, count: int, sd: float
) -> Floats:
    normals = rng.standard_normal((spectrum.rank, count), np.float32)
    return spectrum.expand_coordinates(sd * np.sqrt(ratios)[:, None] * normals)
