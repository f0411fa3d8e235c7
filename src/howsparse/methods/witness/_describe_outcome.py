"""The maximum-likelihood fit on the final witness, for a response with an `Outcome`."""

from collections.abc import Sequence

import numpy as np

from howsparse._types import Floats, Indices, Label
from howsparse.covariance.bootstrap import MIN_ONE_MINUS_LEVERAGE
from howsparse.data import Problem
from howsparse.methods.credible_sets import compute_credible_sets
from howsparse.methods.witness._candidates import Candidates
from howsparse.methods.witness._null_model import NullModel, NullModelTest
from howsparse.methods.witness._statistics import Statistics
from howsparse.models import LikelihoodModel, compute_wald_statistics
from howsparse.results import Signal, WitnessFit
from howsparse.search import SupportFit

_RELAXED_ASSUMPTIONS = {
    "ordinal": " and coefficients that differ between levels",
    "cox": " and time-varying coefficients",
}


def describe_outcome_assumption(problem: Problem, candidates: Candidates, is_declared: bool) -> str:
    """Return the clause on the distribution of y."""
    assert problem.outcome is not None
    clause = f"y follows a {candidates.means[0].name} model in the features"
    if not is_declared:
        relaxed = _RELAXED_ASSUMPTIONS.get(problem.outcome.family, "")
        clause += f", perhaps with nonlinear terms{relaxed}"
    if problem.outcome.event is not None:
        clause += ", and is independent of the censoring given all features"
    return clause


def describe_outcome_witness(
    support: Indices, candidates: Candidates, test: NullModelTest | None
) -> WitnessFit:
    """Return the likelihood's coefficients and pseudo-R², and the diagnostics of its residuals."""
    model, problem = candidates.means[0], candidates.problem
    assert isinstance(model, LikelihoodModel)
    null_model = (
        test.null_model if test else NullModel(model.fit(support), model, candidates.distribution)
    )
    fit, df = null_model.fit, null_model.df
    owners = problem.design.variables[support]
    members, first_columns = np.unique(owners, return_index=True)
    is_single = np.bincount(problem.design.variables)[members] == 1
    coef = np.where(is_single, model.estimate_coefficients(support)[first_columns], np.nan)

    ranked: Floats = np.empty((4, 0))
    standardised = np.zeros_like(fit.residual)
    signals: tuple[Signal, ...] = ()
    proxies: tuple[tuple[Label, ...], ...] = ((),) * len(members)
    if df > 0 and null_model.mean_fit.saturation is None:
        variances = np.maximum(1 - fit.leverage, MIN_ONE_MINUS_LEVERAGE) * fit.rss / df
        standardised = fit.residual / np.sqrt(variances)
        statistics = (
            test.statistics
            if test
            else Statistics(fit, null_model.distribution, null_model.fitted_errors, df)
        )
        ranked = statistics.rank_scores()
        components = [fit, *null_model.mean_fit.further_components]
        signals, proxies = _locate_members(problem, components, members)
    total, increments = model.compute_pseudo_r2(support)
    arrays = {
        "coef": coef,
        "fitted": model.predict_link(support),
        "residuals": standardised,
        "leverage": fit.leverage.copy(),
        "scores": ranked[0].astype(float),
        # The second of 79 replicates from each end is the 2.5% quantile.
        "score_envelope": np.sort(ranked[1:], axis=0)[[1, len(ranked) // 2 - 1, -2]].astype(float),
        "shares": increments,
    }
    for values in arrays.values():
        values.flags.writeable = False
    return WitnessFit(stand_ins=proxies, variance_explained=total, signals=signals, **arrays)


def _locate_members(
    problem: Problem, components: Sequence[SupportFit], members: Indices
) -> tuple[tuple[Signal, ...], tuple[tuple[Label, ...], ...]]:
    """Return the credible sets and proxies, each from its member's strongest residual."""
    fits = [fit if fit.is_plain else SupportFit(fit.regression, fit.support) for fit in components]
    strongest = np.argmax([_compute_strengths(fit, members) for fit in fits], axis=0)
    located = {index: compute_credible_sets(problem, fits[index]) for index in set(strongest)}
    signals, proxies = [], []
    for position, (member, index) in enumerate(zip(members, strongest, strict=True)):
        own_signals, own_proxies = located[index][0], located[index][1][position]
        labels = {problem.variable_labels[member], *own_proxies}
        matches = (s for s in own_signals if set(own_proxies) <= set(s.features) <= labels)
        signals += list(matches)[:1]
        proxies.append(own_proxies)
    return tuple(sorted(signals, key=lambda signal: -signal.z)), tuple(proxies)


def _compute_strengths(fit: SupportFit, members: Indices) -> Floats:
    """Return the Wald statistic of each of ``members``, up to a common factor."""
    inverse = np.linalg.inv(fit.triangle)
    membership = members[:, None] == fit.regression.design.variables[fit.support]
    return compute_wald_statistics(fit.coef, inverse @ inverse.T, membership) / fit.rss
