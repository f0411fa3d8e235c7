"""One simulated data set."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from howsparse._checks import resolve_seed
from howsparse._types import Floats, Indices, Mask, Seed
from howsparse.models import Model
from howsparse.simulation._designs import DesignName
from howsparse.simulation._response import NoiseLaw
from howsparse.simulation._scenario import build_scenario, spawn_simulation_stream
from howsparse.storage import Matrix


@dataclass(frozen=True, eq=False, repr=False)
class Simulation:
    """Data from a model with the linear predictor X·coef, and its true parameters."""

    X: Any
    """An array of shape (n_samples, n_features), or the caller's own X."""
    y: Any
    """Numbers; or text for unordered classes, and a Polars Enum series for ordered ones."""
    coef: Floats
    support: Indices
    """The indices of the non-zero coefficients, in ascending order."""
    sigma: float
    """The noise's standard deviation, as a root mean square over the rows. For a model that is not
    linear, that of a linear model with the same standard errors."""
    groups: Indices | None = None
    """The code of each row's group, where the rows come in groups."""
    time: Any = None
    """Numbers that order the rows within their groups, where they depend on each other in time."""
    event: Mask | None = None
    """For censored times, whether each was observed."""
    offset: Floats | None = None
    """For counts, the log exposure of each row, where that was given."""

    def __repr__(self) -> str:
        return (
            f"Simulation({len(self.y)} rows, {len(self.coef)} features, "
            f"{len(self.support)} non-zero, sigma={self.sigma:g})"
        )


def simulate(
    n_samples: int | None = None,
    n_features: int | None = None,
    *,
    coef: Any = None,
    effects: Any = None,
    design: DesignName = "independent",
    correlation: float | None = None,
    covariance: Any = None,
    X: Any = None,
    noise_law: NoiseLaw = "gaussian",
    sigma: float = 1.0,
    model: Model = "linear",
    classes: Any = None,
    censoring: float | None = None,
    offset: Any = None,
    autocorrelation: float = 0.0,
    group_correlation: float = 0.0,
    group_size: int | None = None,
    groups: Any = None,
    time: Any = None,
    feature_autocorrelation: float | None = None,
    feature_group_correlation: float | None = None,
    rng: Seed = None,
) -> Simulation:
    """Simulate a regression, by default a linear one without intercept.

    Features are independent standard normals and the noise is standard normal, by
    default. With neither ``coef`` nor ``effects``, y is pure noise.

    Parameters
    ----------
    n_samples : int, optional
        Rows. With ``X`` they default to its rows; fewer are a random subset, and more repeat them.
    n_features : int, optional
        Columns; by default those of ``X`` or ``covariance``, or the length of ``coef``.
    coef : array_like or prior, optional
        The coefficients, padded with zeros to ``n_features``; or one of the hard priors
        `EqualEnergy`, `MatchedMoments` and `Unidentifiable`.
    effects : sequence of float, optional
        In place of ``coef``: sizes in standard errors, such as ``[8] * 5``, which go to random
        columns with random signs. A standard error is ``sigma`` over the centred column's norm:
        that of independent rows, whatever the dependence.
    design : str, default "independent"
        ``"autoregressive"``, ``"equicorrelated"``, ``"block"`` (of 20 columns) and ``"factor"``
        (5 factors) are normal, and ``"heavy_tailed"`` is Student's t₃, all of unit variance.
        ``"genotype"`` has linked counts 0, 1, 2; ``"rare_binary"`` has 0.5% to 5% of ones.
    correlation : float, optional
        That of neighbours (autoregressive, 0.5; the genotypes' latent normals, 0.95), of all pairs
        (0.5) or within a block (0.9); for factors, the proportion of variance they explain (0.5).
    covariance : array_like of shape (n_features, n_features), optional
        In place of ``design``: the covariance of normal rows.
    X : matrix, optional
        In place of ``design``: your own features, in any form that the tests take.
    noise_law : str, default "gaussian"
        Or ``"heavy"`` (t₃), ``"skewed"`` (log-normal), ``"uneven_column"`` (scale proportional
        to a random column's size) or ``"uneven_leverage"`` (to the row's squared norm).
    sigma : float, default 1
        The noise's standard deviation.
    model : {"linear", "logistic", "poisson", "multinomial", "ordinal", "cox"}
        The distribution of y given the centred X·coef, so ``coef`` holds log odds, rate or hazard
        ratios. With "multinomial", the features that matter raise the log odds of one class each,
        in turn. Standard errors are those without any effects. Dependence between rows enters
        through a Gaussian copula.
    classes : int or sequence of float, optional
        The number of equally likely classes, or their proportions at the mean of X. By default 2
        for "logistic", and 3 for "multinomial" and "ordinal".
    censoring : float, default 0.3
        For "cox", the expected proportion of rows that are censored, independently of X.
    offset : float or array_like of shape (n_samples,), default 0
        For "poisson", the log of the mean count at the mean of X.
    autocorrelation : float, default 0
        Makes the noise an AR(1) series, within each group if there are groups.
    group_correlation : float, default 0
        The proportion of the noise's variance that is common to a group. The series has the rest.
    group_size : int, optional
        The number of consecutive rows in each group.
    groups, time : array_like of shape (n_samples,), optional
        For your own X: a label for each row, in place of ``group_size``; and the rows' order in
        time, which is otherwise that of a date index or of the rows.
    feature_autocorrelation, feature_group_correlation : float, optional
        The same for the rows of a simulated X. By default they are those of the noise, since
        dependent noise harms a test only where the features are dependent too.
    rng : int or numpy.random.Generator, optional
        Left out, every call gives the same data.

    Returns
    -------
    Simulation
        With ``X``, ``y``, ``coef``, ``support`` and ``sigma``; for dependent rows, also the
        ``groups`` and ``time`` to pass to a test, and likewise any ``event`` and ``offset``.

    Examples
    --------
    >>> from howsparse.simulation import simulate
    >>> simulate(100, 300, effects=[8] * 3, design="autoregressive", rng=1)
    Simulation(100 rows, 300 features, 3 non-zero, sigma=1)
    >>> simulate(50, 6, coef=[2, 0, -1]).support
    array([0, 2])
    >>> simulate(6, 3, group_correlation=0.5, group_size=3).groups
    array([0, 0, 0, 1, 1, 1])
    >>> simulate(200, coef=[1, 0], model="cox", censoring=0).event.all()
    np.True_
    """
    scenario = build_scenario(
        n_features=n_features,
        coef=coef,
        effects=effects,
        design=design,
        correlation=correlation,
        covariance=covariance,
        X=X,
        noise_law=noise_law,
        sigma=sigma,
        model=model,
        classes=classes,
        censoring=censoring,
        offset=offset,
        autocorrelation=autocorrelation,
        group_correlation=group_correlation,
        group_size=group_size,
        groups=groups,
        time=time,
        feature_autocorrelation=feature_autocorrelation,
        feature_group_correlation=feature_group_correlation,
    )
    n_samples, generator = (
        scenario.resolve_row_count(n_samples),
        spawn_simulation_stream(resolve_seed(rng)),
    )
    matrix, panel = scenario.sample_design(generator, n_samples)
    y, coef, keywords = next(scenario.generate_responses(matrix, panel, generator))
    if isinstance(matrix, Matrix):
        matrix = X if n_samples == scenario.given_row_count else matrix.take(np.arange(len(coef)))
    structure = scenario.structure.get_test_keywords(panel)
    return Simulation(
        matrix, y, coef, np.flatnonzero(coef), scenario.sigma, **structure, **keywords
    )
