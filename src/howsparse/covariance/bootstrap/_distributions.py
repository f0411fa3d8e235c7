"""Null distributions of the errors: their replicates, and the tails of their scores."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np

from howsparse._errors import InfeasibleError, InputError
from howsparse._random import spawn_stream
from howsparse._types import Floats
from howsparse.covariance import ErrorModel
from howsparse.covariance.bootstrap._clusters import Clusters, GroupClusters
from howsparse.covariance.bootstrap._replicates import BATCH_SIZE, Replicates, split_strata
from howsparse.covariance.bootstrap._robust import (
    SKEWNESS_RAMP,
    bound_log_beta_tail,
    compute_huber_residuals,
    compute_skewness_kurtosis,
    measure_non_normality,
)
from howsparse.covariance.bootstrap._two_point import (
    build_multipliers,
    compute_standard_deviations,
    suggest_log_odds,
)
from howsparse.data import Problem
from howsparse.design import Strata
from howsparse.search import SupportFit

MIN_GROUPS = 8
"""With fewer clusters, the wild cluster bootstrap has too few sign patterns for a 1% test."""
_MAX_CACHED_ENTRIES = (
    1_000_000  # Random numbers in a batch. Those of a whole test then take 50 MB at most.
)
_ENVELOPE_REPLICATES = 79  # The second order statistic from each end then marks 2.5%.
_SIGN_TAIL = 3.18  # A weighted sum of signs has at most this times the normal tail (Bentkus).
# Going on to 1, as Mammen's multipliers do, halved the power on rare features.
_MAX_MULTIPLIER_SKEWNESS = 0.5
# The two-point distribution has already inflated the largest variances.
_MAX_TWO_POINT_STUDENTISING = 0.4


@dataclass(frozen=True)
class FittedErrors:
    """A distribution fitted to one residual. The vectors are in units of that residual's norm."""

    residual: Floats
    estimates: Floats
    """The estimate of the errors, from a Huber refit where the distribution is robust."""
    errors: Floats
    """The leverage-corrected errors, which the bootstrap multipliers multiply."""
    skewness: float = 0.0
    multiplier_skewness: float = 0.0
    studentising: float = 0.0
    """How far each score is scaled by its own variance, from 0 to 1.

    Any fixed scale is valid for symmetric errors. A score's own variance protects against skewed
    ones, but an effect inflates it, which hides the effects of rare features.
    """


class ErrorDistribution(ABC):
    """What is assumed of the errors. All supports share its random numbers."""

    calibration: Literal["simulated", "asymptotic"]
    assumption: str
    sigma: float | None = None
    clusters: Clusters | None = None
    """The sets of rows within which the covariance is unknown."""
    has_look_ahead = True
    is_exogenous = True
    """Whether no term of the fit is predetermined, which the dense statistic cannot allow for."""

    def __init__(self, problem: Problem, seed: int) -> None:
        self._problem, self._seed = problem, seed
        self._batches: dict[tuple[int, int], np.ndarray] = {}

    @property
    def is_robust(self) -> bool:
        """Whether the distribution of the errors is left unspecified."""
        return self.clusters is not None

    @abstractmethod
    def fit(self, fit: SupportFit, df: int, is_pearson: bool) -> FittedErrors:
        """Estimate the distribution from the residual of ``fit``."""

    @abstractmethod
    def _sample_replicates(
        self, fitted: FittedErrors, fit: SupportFit, index: int, strata: Strata, count: int
    ) -> Replicates:
        """Replicates that mix ``count`` base replicates."""

    @abstractmethod
    def _generate_variates(self, rng: np.random.Generator, count: int) -> np.ndarray: ...

    def sample_batch(self, fitted: FittedErrors, fit: SupportFit, index: int) -> Replicates:
        """One batch of residuals, scaled like the observed one."""
        return self._sample_replicates(fitted, fit, index, self._strata, self.base_count)

    @property
    def base_count(self) -> int:
        """The number of base replicates, from which a batch is mixed."""
        return BATCH_SIZE // len(self._strata)

    @cached_property
    def _strata(self) -> Strata:
        """The strata, which split neither a cluster nor a level of the fixed effects."""
        design = self._problem.design
        codes = (self.clusters or Clusters(design.n_samples)).codes
        if design.fixed_effects is None:
            return split_strata(codes)
        if design.fixed_effects.is_crossed:
            return [slice(None)]
        nestings = ((codes, design.fixed_effects.codes), (design.fixed_effects.codes, codes))
        for fine, coarse in nestings:
            if len(np.unique(fine * len(fine) + coarse)) == fine.max() + 1:
                return split_strata(coarse)
        return [slice(None)]

    def sample_envelope(self, fitted: FittedErrors, fit: SupportFit) -> Floats:
        """A few residuals as plain vectors, for a plot."""
        replicates = self._sample_replicates(fitted, fit, 0, [slice(None)], _ENVELOPE_REPLICATES)
        return replicates.base * replicates.scales

    def allow_predetermined_terms(self) -> Self:
        """The same distribution, for a fit with predetermined regressors."""
        distribution = copy(self)
        distribution.is_exogenous = False
        return distribution

    def compute_score_variances(self, errors: Floats, columns: Floats) -> Floats | float:
        """Each column's bootstrap variance, or 0 where the pooled variance applies."""
        return (
            0.0
            if self.clusters is None
            else self.clusters.compute_sandwich_variance(columns, errors)
        )

    def bound_log_tail(self, z2: Floats, df: int) -> Floats:
        """An upper bound on the log of the probability that one squared score reaches ``z2``."""
        return -z2 / 2 - np.log(np.pi * z2 / 2) / 2 + math.log(_SIGN_TAIL)

    def allow_heteroskedasticity(self) -> ErrorDistribution:
        """The distribution for rows whose weights are not their inverse variances."""
        return self

    def list_alternatives(self, fitted: FittedErrors) -> Iterator[ErrorDistribution]:
        """Further distributions, under which a rejection must hold as well."""
        return iter(())

    def _get_variates(self, index: int, count: int) -> np.ndarray:
        if (values := self._batches.get((index, count))) is None:
            values = self._generate_variates(spawn_stream(self._seed, 1, index), count)
            if values.size <= _MAX_CACHED_ENTRIES:
                self._batches[index, count] = values
        return values


class Gaussian(ErrorDistribution):
    """Independent normal errors of one variance, whose residuals have a known distribution."""

    calibration = "simulated"

    def __init__(self, problem: Problem, seed: int, sigma: float | None) -> None:
        super().__init__(problem, seed)
        self.sigma = sigma
        size = f"standard deviation {self.sigma:g}" if self.sigma else "one variance"
        weighted = " once the rows are weighted" * problem.summary.weighted
        self.assumption = f"the errors are independent and Gaussian, with {size}{weighted}"

    def fit(self, fit: SupportFit, df: int, is_pearson: bool) -> FittedErrors:
        residual = fit.residual / math.sqrt(fit.rss)
        return FittedErrors(residual, residual, residual)

    def _sample_replicates(
        self, fitted: FittedErrors, fit: SupportFit, index: int, strata: Strata, count: int
    ) -> Replicates:
        replicates = Replicates(self._get_variates(index, count), strata, fit)
        replicates.rss = replicates.compute_quadratic_form(lambda values: values).astype(float)
        if unseen := self._problem.implicit_row_count:
            replicates.rss += spawn_stream(self._seed, 2, index).chisquare(
                unseen, len(replicates.rss)
            )
        replicates.scales = (replicates.rss**-0.5).astype(np.float32)
        return replicates

    def _generate_variates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.standard_normal((self._problem.design.n_samples, count), np.float32)

    def bound_log_tail(self, z2: Floats, df: int) -> Floats:
        return bound_log_beta_tail(1 - z2 / df, df, np.array(1))

    def allow_heteroskedasticity(self) -> ErrorDistribution:
        return WildBootstrap(self._problem, self._seed, Clusters(len(self._problem.y)))


class WildBootstrap(ErrorDistribution):
    """Independent rows or groups of any variances: each residual times a random multiplier.

    Random signs are exact for symmetric errors. Where the large errors all lie on one side, signs
    let them cancel, which they never do in the data, and rare features get too light a null. So
    the multipliers are skewed as the residuals are, and keep mean 0 and variance 1.
    """

    calibration = "asymptotic"
    clusters: Clusters

    def __init__(self, problem: Problem, seed: int, clusters: Clusters) -> None:
        super().__init__(problem, seed)
        self.clusters, self._grouped = clusters, isinstance(clusters, GroupClusters)
        # Clusters leave too few independent terms for a good fit to be evidence.
        self.has_look_ahead = not self._grouped
        errors = "errors in different groups" if self._grouped else "the errors"
        self.assumption = f"{errors} are independent, with any variances"

    def fit(self, fit: SupportFit, df: int, is_pearson: bool) -> FittedErrors:
        residual = fit.residual / math.sqrt(fit.rss)
        guess = residual if is_pearson else compute_huber_residuals(fit.basis, residual)
        errors = self.clusters.inflate_residuals(fit.basis, fit.leverage, guess)
        skewness = float(compute_skewness_kurtosis(errors)[0])
        skew = float(np.interp(abs(skewness), SKEWNESS_RAMP, (0, _MAX_MULTIPLIER_SKEWNESS)))
        studentising = 1.0 if self._grouped else float(measure_non_normality(errors))
        return FittedErrors(residual, guess, errors, skewness, skew, studentising)

    def _sample_replicates(
        self, fitted: FittedErrors, fit: SupportFit, index: int, strata: Strata, count: int
    ) -> Replicates:
        base = self.clusters.expand_rows(
            build_multipliers(self._get_variates(index, count), fitted.multiplier_skewness)
        )
        base *= fitted.errors[:, None].astype(np.float32)
        replicates = Replicates(base, strata, fit)
        # Every replicate has the norm of the observed errors, as under Rademacher signs.
        replicates.scales = np.sqrt(
            fitted.errors @ fitted.errors / replicates.squares, dtype=np.float32
        )
        return replicates

    def _generate_variates(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return rng.integers(256, size=(self.clusters.count, count), dtype=np.uint8)

    def list_alternatives(self, fitted: FittedErrors) -> Iterator[ErrorDistribution]:
        """The two-point distributions, for errors that are both skewed and heteroskedastic."""
        for log_odds in suggest_log_odds(fitted.errors, fitted.skewness):
            yield TwoPoint(self, self.clusters, log_odds)
            if self._grouped:
                # The rows of a group may also fall on their short sides one by one.
                yield TwoPoint(self, Clusters(len(fitted.errors)), log_odds)


class TwoPoint(WildBootstrap):
    """Each cluster's error is one value of a two-point distribution, whose long side has these
    odds."""

    def __init__(self, like: WildBootstrap, clusters: Clusters, log_odds: float) -> None:
        super().__init__(like._problem, like._seed, clusters)
        self.is_exogenous, self._log_odds = like.is_exogenous, log_odds
        self.has_look_ahead = like.has_look_ahead

    def fit(self, fit: SupportFit, df: int, is_pearson: bool) -> FittedErrors:
        fitted, skewness = super().fit(fit, df, is_pearson), 2 * math.sinh(abs(self._log_odds) / 2)
        return replace(
            fitted,
            errors=compute_standard_deviations(
                fitted.errors, fitted.skewness, self._log_odds, self.clusters
            ),
            multiplier_skewness=min(skewness, _MAX_MULTIPLIER_SKEWNESS),
            studentising=min(fitted.studentising, _MAX_TWO_POINT_STUDENTISING),
        )


def build_error_distribution(
    problem: Problem, error_model: ErrorModel, seed: int
) -> ErrorDistribution:
    """The distribution that the caller's options declare."""
    is_gaussian = error_model.is_gaussian
    if problem.groups is None:
        if is_gaussian:
            return Gaussian(problem, seed, error_model.sigma)
        return WildBootstrap(problem, seed, Clusters(problem.design.n_samples))
    if is_gaussian:
        raise InputError(
            "groups allows dependent errors, but noise='gaussian' and sigma declare "
            "independent ones. Leave those out to use groups."
        )
    groups = GroupClusters(problem.groups)
    if groups.count < MIN_GROUPS and problem.time is not None:
        # A few long series carry their evidence within them, after the GLS transform.
        return WildBootstrap(problem, seed, Clusters(problem.design.n_samples))
    if groups.count < MIN_GROUPS:
        raise InfeasibleError(
            f"Too few groups: {groups.count}, where the test needs at least {MIN_GROUPS}, "
            "because each group is one independent piece of evidence. If rows are independent "
            "apart from a shift in each group, pass the group as a categorical covariate."
        )
    return WildBootstrap(problem, seed, groups)
