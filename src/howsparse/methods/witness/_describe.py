"""The summary of the method, and the least-squares fit on the final witness."""

from dataclasses import replace

import numpy as np

from howsparse._types import Floats, Indices, Label
from howsparse.covariance.bootstrap import MIN_ONE_MINUS_LEVERAGE, build_error_distribution
from howsparse.data import Problem
from howsparse.methods.credible_sets import compute_credible_sets
from howsparse.methods.nonparametric import BoostedWitness
from howsparse.methods.sequence import Settings
from howsparse.methods.witness._candidates import Candidates
from howsparse.methods.witness._describe_outcome import (
    describe_outcome_assumption,
    describe_outcome_witness,
)
from howsparse.methods.witness._null_model import NullModelTest
from howsparse.methods.witness._scoring import PLOTTED_SCORE_COUNT
from howsparse.methods.witness._statistics import Statistics
from howsparse.models import fit_terms
from howsparse.results import MethodSummary, Signal, WitnessFit
from howsparse.search import Regression, SupportFit

_ENVELOPE_REPLICATE_COUNT = 79  # The second from each end is the 2.5% quantile.


def describe_method(problem: Problem, settings: Settings, first: Candidates) -> MethodSummary:
    """Return the options and the assumptions of the test."""
    distribution, error_model = first.distribution, settings.error_model
    mean = "the mean of y depends on the features, possibly nonlinearly"
    if settings.model is not None:
        mean = f"the mean of y follows a {first.means[0].name} model in the features"
    if problem.outcome is not None:
        mean = describe_outcome_assumption(problem, first, is_declared=settings.model is not None)
    sources = ["declared"] * (problem.summary.declares_dependence or error_model.has_background)
    sources += ["detected"] * error_model.detects_dependence
    errors = distribution.assumption
    if sources and (error_model.has_background or not error_model.is_independent):
        errors += f", apart from the {' or '.join(sources)} dependence"
    search = "the subset search, unless exhaustive, found a fit as good as the true one"
    assumptions = [mean, errors, search]
    if problem.design.missing_counts.any():
        assumptions.append("missingness in X is independent of the errors")
    return MethodSummary(
        "witness",
        tuple(assumptions),
        distribution.calibration,
        settings.list_model_keywords(),
        settings.seed,
    )


def describe_witness(
    problem: Problem,
    settings: Settings,
    support: Indices,
    candidates: Candidates | None = None,
    test: NullModelTest | None = None,
) -> WitnessFit:
    """Fit the columns ``support`` of the design.

    The default test passes the ``test`` of that support, and the ``candidates`` that it came from.
    """
    if candidates is not None and problem.outcome is not None:
        return describe_outcome_witness(support, candidates, test)
    fit = SupportFit(Regression(problem.design, problem.y), support)
    members, df = np.unique(problem.design.variables[support]), problem.df - len(support)
    raw_terms = test.null_model.mean_fit.raw_terms if test else None
    # The null model may have transformed rows, on which an R² would not be that of y.
    raw_fit = fit_terms(fit.regression, support, *raw_terms) if raw_terms else fit
    incremental_r2 = _compute_incremental_r2(raw_fit, members)
    if df <= 0 or fit.rss <= 0:
        return _build_witness_fit(
            problem, fit, incremental_r2, np.empty((4, 0)), (), ((),) * len(members)
        )

    tested_problem = candidates.problem if candidates else problem
    tested_fit = _fit_tested_rows(fit, candidates, test)
    if test is not None:
        ranked = test.statistics.rank_scores()
    else:
        distribution = (
            candidates.distribution
            if candidates
            else build_error_distribution(problem, settings.error_model, settings.seed)
        )
        errors = distribution.fit(tested_fit, df, is_pearson=False)
        ranked = Statistics(tested_fit, distribution, errors, df).rank_scores()
    signals, proxies = compute_credible_sets(tested_problem, tested_fit)
    # The witness maximises the p-value, but credible sets are more accurate at the best fit.
    is_linear = test is None or test.null_model.mean.is_linear
    if candidates and is_linear and set(candidates.get_support(len(members))) != set(support):
        best = candidates.search.fit(min(len(members), candidates.search.size))
        if len(best.support) >= len(members):
            signals = compute_credible_sets(tested_problem, best)[0]
    return _build_witness_fit(problem, fit, incremental_r2, ranked, signals, proxies)


def describe_boosted_witness(
    problem: Problem,
    settings: Settings,
    support: Indices,
    first: Candidates,
    witness: BoostedWitness,
) -> WitnessFit:
    """Fit the columns ``support``. The credible sets, scores and R² are those of the trees."""
    fit = SupportFit(Regression(problem.design, problem.y), support)
    signals, proxies = compute_credible_sets(problem, fit, witness.evidence)
    if problem.outcome is not None:
        return replace(
            describe_outcome_witness(support, first, None), signals=signals, stand_ins=proxies
        )
    ranked = witness.rank_scores(PLOTTED_SCORE_COUNT, _ENVELOPE_REPLICATE_COUNT, settings.seed)
    return _build_witness_fit(problem, fit, witness.incremental_r2, ranked, signals, proxies)


def _build_witness_fit(
    problem: Problem,
    fit: SupportFit,
    incremental_r2: Floats,
    ranked: Floats,
    signals: tuple[Signal, ...],
    proxies: tuple[tuple[Label, ...], ...],
) -> WitnessFit:
    """``fit`` is the linear one. ``ranked`` has the largest scores, and then their replicates."""
    design, df = problem.design, problem.df - len(fit.support)
    owners = design.variables[fit.support]
    members, first_columns, widths = np.unique(owners, return_index=True, return_counts=True)
    is_single = (widths == 1) & (np.bincount(design.variables)[members] == 1)
    coef = (fit.coef / design.norms[fit.support])[first_columns]
    standardised = np.zeros_like(fit.residual)
    if df > 0 and fit.rss > 0:
        variances = np.maximum(1 - fit.leverage, MIN_ONE_MINUS_LEVERAGE) * fit.rss / df
        standardised = fit.residual / np.sqrt(variances)
    return WitnessFit(
        coef=_copy_read_only(np.where(is_single, coef, np.nan)),
        stand_ins=proxies,
        variance_explained=float(1 - fit.rss / (problem.y @ problem.y)),
        fitted=_copy_read_only(problem.raw_y - fit.residual / design.row_scale),
        residuals=_copy_read_only(standardised),
        leverage=_copy_read_only(fit.leverage),
        scores=_copy_read_only(ranked[0]),
        score_envelope=_copy_read_only(np.sort(ranked[1:], axis=0)[[1, len(ranked) // 2 - 1, -2]]),
        shares=_copy_read_only(incremental_r2),
        signals=signals,
    )


def _fit_tested_rows(
    fit: SupportFit, candidates: Candidates | None, test: NullModelTest | None
) -> SupportFit:
    """Return a linear fit of the witness with the row transform and residual of its null model."""
    if candidates is None:
        return fit
    if test is not None and test.fit.is_plain:
        return test.fit
    linear = SupportFit(candidates.search.working_set.regression, fit.support)
    if test is None or not test.null_model.mean_fit.is_unweighted:
        return linear
    # Without the fitted nonlinear part of y, its proxies gain nothing by imitating it.
    y = linear.regression.y - linear.residual + test.fit.residual
    return SupportFit(Regression(linear.regression.design, y), fit.support)


def _compute_incremental_r2(fit: SupportFit, members: Indices) -> Floats:
    """Return the R² that each of ``members`` adds to the stronger ones.

    An interaction counts for its weakest feature, and a link is spread over all features.
    """
    owners = [np.searchsorted(members, features) for features in fit.owners]
    owned = np.flatnonzero([len(features) for features in owners])
    effects = np.zeros((len(members), len(owners)))
    for features, effect in zip(owners, (fit.triangle * fit.coef).T, strict=True):
        effects[features] += effect
    ranks = np.argsort(np.argsort(-np.linalg.norm(effects, axis=1)))
    weakest = np.array([owners[i][ranks[owners[i]].argmax()] for i in owned], np.intp)
    order = np.argsort(ranks[weakest], kind="stable")
    gains = (fit.coordinates @ np.linalg.qr(fit.triangle[:, owned[order]])[0]) ** 2
    increments = np.bincount(weakest[order], gains, len(members))
    explained = fit.coordinates @ fit.coordinates
    return increments / (increments.sum() or 1) * explained / ((explained + fit.rss) or 1)


def _copy_read_only(values: Floats) -> Floats:
    values = np.array(values, float)
    values.flags.writeable = False
    return values
