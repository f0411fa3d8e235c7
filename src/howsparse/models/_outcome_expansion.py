"""Double selection of the nonlinear terms of a likelihood model.

An omitted term biases a feature's score by the product of two associations: with the response and
with that feature. So a term enters if it has a significant score for either the response or one of
the top-scoring features. The second rule catches terms that are too weak for the first.
"""

import math
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.data import Problem
from howsparse.models._base import residualise_terms
from howsparse.models._outcome_family import PERFECT_RESIDUAL, Estimate, ScoreResidual
from howsparse.models._outcome_fitter import LikelihoodFitter
from howsparse.models._terms import (
    Terms,
    build_linear_terms,
    build_spline_terms,
    select_interaction_terms,
)
from howsparse.search import (
    MIN_SCORED_NORM,
    SupportFit,
    compute_ric_penalty,
    find_largest,
    run_forward_selection,
)

LINK = -1
"""The owner of a function of the linear predictor. Covariates have smaller numbers."""

# The first term needs a z² of this much above the RIC penalty of all candidates, which a linear
# relation reaches in about 2% of fits. Once there is such evidence, the RIC penalty suffices.
_FIRST_TERM_MARGIN = 4.0
_MAX_ROUNDS = 3  # Each round refits, and offers products of the terms selected so far.
_MIN_ROWS_PER_PARAMETER = 8  # More parameters tend to separate the responses.
# With several predictors, the time of a fit grows with the square of all their parameters.
_MAX_TERMS, _MIN_TERMS, _MAX_PARAMETERS = 40, 8, 60
_CACHE_SIZE = 4  # The expansions of one count, which every error structure asks for.
_MAX_SCREENED = 16  # Of each kind of term, those with the largest rough scores get an exact test.
_MAX_COVARIATES = 16  # More would dilute the evidence on the features' own terms.
_TOP_COLUMN_COUNT = 3  # A rejection by a nonlinear term's proxies shows in the largest scores.
_TERMS_PER_TOP_COLUMN = 3  # Its leading terms remove most of the bias, and later rounds add more.


class Expansion(NamedTuple):
    """A fit on a support and on nonlinear terms of its features."""

    estimate: Estimate
    terms: Terms
    residuals: list[ScoreResidual]


class TermSelector:
    """Offers splines and products of a support's features and of the covariates, and a link."""

    def __init__(self, problem: Problem, fitter: LikelihoodFitter) -> None:
        self._fitter, self._df, self._outcome = fitter, problem.df, problem.outcome
        numeric = [x for x in problem.numeric_covariates if np.isfinite(x).all() and np.ptp(x)]
        columns = np.reshape(numeric[:_MAX_COVARIATES], (-1, len(problem.y))).T
        self._covariates = build_linear_terms(columns, LINK - 1 - np.arange(columns.shape[1]))

    def read_linear_terms(self, columns: Indices) -> Terms:
        """Return the standardised ``columns`` of the design, with their imputations."""
        variables = self._fitter.design.variables[columns].tolist()
        return build_linear_terms(self._fitter.imputer.read_columns(columns), variables)

    def expand_support(self, support: Indices, with_link: bool = True) -> Expansion:
        """Return the fit on ``support`` with its selected terms. It ignores any row transform."""
        design, key = self._fitter.design, (self._outcome, support.tobytes(), with_link)
        if design.missing_counts[support].any():
            # The imputations of these columns may change between calls.
            return self._run_selection(support, with_link)
        recent: dict[Hashable, Expansion] = design.get_cached(TermSelector, dict)
        if (expansion := recent.get(key)) is None:
            expansion = recent[key] = self._run_selection(support, with_link)
            for oldest in list(recent)[:-_CACHE_SIZE]:
                recent.pop(oldest, None)
        return expansion

    def _run_selection(self, support: Indices, with_link: bool) -> Expansion:
        """Alternate forward selection on the working responses with maximum likelihood."""
        fitter, family = self._fitter, self._fitter.family
        estimate = fitter.fit_support(support)
        linear = Terms.concatenate([self.read_linear_terms(support), self._covariates])
        expansion = Expansion(estimate, linear[support[:0]], family.compute_residuals(estimate))
        m = estimate.coef.shape[1]
        budget = min(max(_MAX_PARAMETERS // m, _MIN_TERMS), _MAX_TERMS)
        budget = min(budget, self._df // (_MIN_ROWS_PER_PARAMETER * m))
        for _ in range(_MAX_ROUNDS if len(linear) else 0):
            added = self._select_terms(support, linear, expansion, budget, with_link)
            if not len(added):
                break
            estimate = family.maximise_likelihood(
                np.hstack([estimate.terms, fitter.standardise_terms(added.values.T)[0]]),
                np.pad(estimate.coef, ((0, len(added)), (0, 0))),
            )
            terms = Terms.concatenate([expansion.terms, added])
            expansion = Expansion(estimate, terms, family.compute_residuals(estimate))
        return expansion

    def score_terms(self, support: Indices, residual: ScoreResidual, terms: Terms) -> Floats:
        """Return the squared score of each of ``terms``, given the linear terms of ``support``."""
        fit = self._fit_working_response(support, residual, terms[support[:0]])
        return _score_columns(_residualise_candidates(fit, terms), fit.residual)

    def _select_terms(
        self, support: Indices, linear: Terms, expansion: Expansion, budget: int, with_link: bool
    ) -> Terms:
        """Return further terms, so that there are at most ``budget`` in all."""
        current, design = expansion.terms, self._fitter.design
        residuals = [r for r in expansion.residuals if np.abs(r.scores).max() >= PERFECT_RESIDUAL]
        if len(current) >= budget or not residuals:
            return linear[support[:0]]
        factors = current[np.flatnonzero([own != (LINK,) for own in current.owners])]
        nonlinear_features = {feature for own in factors.owners for feature in own}
        splines = [build_spline_terms(linear, is_coarse=True)]
        if len(factors):
            index = np.flatnonzero([own[0] in nonlinear_features for own in linear.owners])
            splines.append(build_spline_terms(linear[index], is_coarse=False))
        candidate_count = sum(map(len, splines)) + math.comb(len(linear), 2)
        penalty = compute_ric_penalty(candidate_count * len(residuals))
        threshold = penalty + _FIRST_TERM_MARGIN * (len(current) == 0)

        # Each target is a residual, or a top-scoring column under the first residual's weights.
        scores = np.column_stack([residual.scores for residual in residuals])
        gains = self._fitter.approximate_scores(support, scores).gains
        top = find_largest(gains, _TOP_COLUMN_COUNT)
        targets: list[tuple[int, int | None]] = [(i, None) for i in range(len(residuals))]
        targets += [(0, column) for column in top[gains[top] > 0].tolist()]
        terms, fits = current, dict[int, SupportFit]()
        for position, column in targets:
            residual, remaining = residuals[position], budget - len(terms)
            if remaining <= 0:
                break
            if position not in fits:
                fits[position] = self._fit_working_response(support, residual, terms)
            fit, scale = fits[position], design.row_scale * np.sqrt(residual.weights)
            target = fit.residual
            if column is not None:
                target = fit.residualise_columns(np.array([column]))[:, 0]
                remaining = min(remaining, _TERMS_PER_TOP_COLUMN)
            parts = [*splines, select_interaction_terms(target * scale, _MAX_SCREENED, linear)]
            if len(factors):
                parts.append(
                    select_interaction_terms(target * scale, _MAX_SCREENED, factors, linear)
                )
            if with_link and len(linear) > 1:
                link = build_linear_terms(residual.predictor[:, None], [LINK])
                parts.append(build_spline_terms(link, is_coarse=True))
            candidates = Terms.concatenate(_screen_terms(fit, own, scale, target) for own in parts)
            columns = _residualise_candidates(fit, candidates)
            chosen = _select_columns(columns, target, threshold, penalty, remaining)
            if len(chosen):
                terms, fits = Terms.concatenate([terms, candidates[chosen]]), {}
        return terms[np.arange(len(current), len(terms))]

    def _fit_working_response(
        self, support: Indices, residual: ScoreResidual, terms: Terms
    ) -> SupportFit:
        fitter, values = self._fitter, terms.values.T if len(terms) else None
        owners = list_feature_owners(terms)
        return fitter.build_least_squares(fitter.design, support, residual, values, owners)


def list_feature_owners(terms: Terms) -> list[list[int]]:
    """Return the owners of each term, without the covariates and the link."""
    return [[feature for feature in own if feature >= 0] for own in terms.owners]


def _screen_terms(fit: SupportFit, terms: Terms, row_scale: Floats, target: Floats) -> Terms:
    """Return the terms with the largest scores, which are approximated in single precision."""
    if len(terms) <= _MAX_SCREENED:
        return terms
    values = np.multiply(terms.values, row_scale, dtype=np.float32, casting="same_kind")
    totals = np.einsum("ij,ij->i", values, values)
    norms = np.maximum(totals - np.square(values @ fit.single_basis).sum(axis=1), 1e-4 * totals)
    gains = (values @ target.astype(np.float32)) ** 2 / (norms + 1e-30)
    return terms[find_largest(gains, _MAX_SCREENED)]


def _residualise_candidates(fit: SupportFit, terms: Terms) -> Floats:
    """Return the terms less their projection on the fit, and zero for those that it spans."""
    raw = residualise_terms(fit.regression, terms.values.T)
    columns = fit.project(raw)
    norms, totals = np.einsum("ij,ij->j", columns, columns), np.einsum("ij,ij->j", raw, raw)
    return columns * (norms > MIN_SCORED_NORM * totals + 1e-20)


def _score_columns(columns: Floats, target: Floats) -> Floats:
    """Return the squared scores, each with the larger of its pooled and its robust variance.

    One outlier then cannot add a term.
    """
    squares = np.square(columns)
    variances = np.maximum(squares.mean(axis=0) * (target @ target), target**2 @ squares)
    return (target @ columns) ** 2 / (variances + 1e-300)


def _select_columns(
    columns: Floats, target: Floats, threshold: float, penalty: float, max_count: int
) -> Indices:
    """Run forward selection at ``penalty``, provided that some score exceeds ``threshold``."""
    z2 = _score_columns(columns, target)
    if z2.max(initial=0) <= threshold:
        return np.empty(0, np.intp)
    # Given the first term, one with a modest marginal score may be needed too.
    offered, best = np.flatnonzero(z2 > penalty / 2), columns[:, z2.argmax()]
    data = np.column_stack([columns[:, offered], target])
    # These degrees of freedom measure the gains in the best term's robust variance.
    df = round(float(z2.max() * (target @ target) * (best @ best) / (best @ target) ** 2))
    return offered[run_forward_selection(data.T @ data, df, penalty, max_count)]
