"""Credible sets: for each member of a fit, the features that could be the true one.

The other members stay in the fit, and every feature is substituted for this one. Its weight is the
Bayes factor of that fit, under a normal prior on the effect and equal prior odds for all features.
A set is reported where the member and its proxies hold nearly all the posterior probability.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from howsparse._types import Floats, Indices, Label
from howsparse.data import Problem
from howsparse.methods.score_tests import add_effect_estimates
from howsparse.results import COVERAGE, Landscape, Signal
from howsparse.search import SupportFit, compute_ric_penalty, find_largest

# Squared partial correlations with the member, from which a feature is a strong or a weak proxy.
_STRONG_PROXY_R2, _WEAK_PROXY_R2 = 0.5**2, 0.2**2
_MAX_WEAK_PROXIES = 10  # A few may complete a set. A set with many would be uninformative.
# A multi-column variable is fitted jointly if the sum of its columns' R² exceeds this.
_MIN_JOINT_FIT_R2 = 0.1
_MIN_NORM = 1e-7  # A smaller relative squared norm is float32 rounding error.
_MIN_ROWS_FOR_INFLUENCE = 20  # With fewer, any two rows may hold half of an effect.
_MEMBER_BATCH_SIZE = 32  # Each member takes several arrays with an entry for every column.


def compute_credible_sets(
    problem: Problem, fit: SupportFit, all_evidence: Iterable[Evidence] | None = None
) -> tuple[tuple[Signal, ...], tuple[tuple[Label, ...], ...]]:
    """Return the credible sets of a fit, strongest first, and the proxies of all its members.

    There is one tuple of proxies for each variable of the support, in the design's order. It is the
    rest of that member's set or, where no set can be given, its most probable proxies. Only
    ``fit.partials``, which takes one pass over X, and a few selected columns are read.

    A null model that is not linear passes ``all_evidence``, with one entry for each member.
    """
    members = np.unique(fit.regression.design.variables[fit.support])
    if not len(members) or problem.df <= len(fit.support) or fit.rss <= 0:
        return (), ((),) * len(members)
    substitutions = _Substitutions(problem, fit)
    landscape = _build_landscape(problem, substitutions.compute_marginal_z())
    multiplicities = problem.columns.multiplicities
    landscape_variables = problem.columns.list_input_columns()[1]
    signals, proxies, is_linear = {}, [], all_evidence is None
    if all_evidence is None:
        all_evidence = substitutions.generate_evidence(members)
    for member, evidence in zip(members, all_evidence, strict=True):
        weights = np.exp(evidence.log_bayes_factors - evidence.log_bayes_factors.max())
        weights /= weights @ multiplicities.astype(np.float32)
        selected, has_coverage = _select_members(weights, multiplicities, evidence.proxies)
        variables, labels, columns = problem.columns.expand_duplicates(selected)
        proxies.append(tuple(label for label in labels if label != problem.variable_labels[member]))
        if has_coverage and not evidence.is_fragile:
            probabilities = tuple(weights[variables].tolist())
            with_lead = substitutions.compute_correlations(selected, member)
            correlations = tuple(np.repeat(with_lead, multiplicities[selected]).tolist())
            z = float(np.sqrt(max(evidence.chi2[selected[0]], 0)))
            # The other members, which have no weight, add nothing to the fit.
            factors = evidence.log_bayes_factors[landscape_variables]
            signals[int(member)] = replace(
                Signal(labels, probabilities, correlations, columns, z, landscape),
                landscape_log_bayes_factors=np.maximum(
                    factors, factors[np.isfinite(factors)].min()
                ),
            )
    completed = (
        add_effect_estimates(problem, fit.support, signals) if is_linear else signals.values()
    )
    # One omitted feature can be the best substitute for several members.
    by_lead: dict[Label, Signal] = {}
    for signal in sorted(completed, key=lambda signal: -signal.z):
        by_lead.setdefault(signal.lead, signal)
    return tuple(by_lead.values()), tuple(proxies)


def _select_members(
    weights: Floats, multiplicities: Indices, proxies: Indices
) -> tuple[Indices, bool]:
    """Return the fewest ``proxies`` that hold nearly all their weight, and whether it suffices."""
    order = proxies[np.argsort(-weights[proxies], kind="stable")]
    cumulative = np.cumsum(weights[order] * multiplicities[order], dtype=float)
    has_coverage = bool(cumulative[-1] >= COVERAGE)
    required = COVERAGE * (1 if has_coverage else cumulative[-1])
    return order[: np.searchsorted(cumulative, required) + 1], has_coverage


def _build_landscape(problem: Problem, z: Floats) -> Landscape:
    """Map the marginal statistic ``z`` of each variable to the caller's columns."""
    columns, variables = problem.columns.list_input_columns()
    z = z[variables]
    columns.flags.writeable = z.flags.writeable = False
    return Landscape(columns, z, problem.df - 1, input_labels=problem.columns.input_labels)


@dataclass(frozen=True, eq=False)
class Evidence:
    """The fits in which each variable is substituted for one member."""

    log_bayes_factors: Floats
    """Against the fit without the member."""
    chi2: Floats
    proxies: Indices
    """The variables that correlate with the member given the rest of the fit, and the member."""
    is_fragile: bool = False
    """Whether the member's evidence rests on one or two influential rows."""


class _Substitutions:
    """Computes the fits in which another variable replaces one member."""

    def __init__(self, problem: Problem, fit: SupportFit) -> None:
        self._problem, self._fit, self._partials = problem, fit, fit.partials
        self._design = design = fit.regression.design
        self._df = problem.df - len(fit.support)
        # With few rows, some unrelated feature is always weakly correlated with the member.
        self._min_proxy_r2 = max(_WEAK_PROXY_R2, 2 * np.log(design.n_features) / self._df)
        self._widths = np.bincount(design.variables)
        self._is_grouped = design.n_variables < design.n_features
        self._owners = design.variables[fit.support]
        fixed, self._loadings = np.hsplit(self._partials.loadings, [fit.regression.fixed.shape[1]])
        norms = fit.regression.squared_norms - np.einsum("ij,ij->i", fixed, fixed)
        self._norms = np.maximum(norms, _MIN_NORM * fit.regression.squared_norms)
        # Relative to the residual's norm, float32 suffices whatever the units of y.
        self._residual_norm = math.sqrt(fit.rss)
        self._scores = (self._partials.scores / self._residual_norm).astype(np.float32)
        self._partial_norms = self._partials.norms.astype(np.float32)
        self._grams: dict[int, Floats] = {}

    def compute_marginal_z(self) -> Floats:
        """Return, for each variable, the largest absolute marginal t statistic of its columns."""
        fit, z = self._fit, np.zeros(self._design.n_variables)
        products = self._partials.scores + self._loadings @ fit.coordinates
        r2 = products**2 / (self._norms * (fit.rss + fit.coordinates @ fit.coordinates))
        squares = (self._problem.df - 1) * r2 / np.maximum(1 - r2, _MIN_NORM)
        np.maximum.at(z, self._design.variables, np.sqrt(squares))
        return z

    def generate_evidence(self, members: Indices) -> Iterator[Evidence]:
        """Yield the evidence for each of ``members``, holding one batch in memory at a time."""
        duals = np.linalg.inv(self._fit.triangle).T
        for start in range(0, len(members), _MEMBER_BATCH_SIZE):
            batch = members[start : start + _MEMBER_BATCH_SIZE].tolist()
            # An orthonormal basis of each member's columns, residualised on the other members.
            bases = [np.linalg.qr(duals[:, self._owners == member])[0] for member in batch]
            overlaps = np.hstack(bases).T.astype(np.float32) @ self._loadings.T
            vectors = np.hstack(bases).T @ self._fit.directions.T
            splits = np.cumsum([basis.shape[1] for basis in bases[:-1]], dtype=int)
            effects = (self._fit.coordinates @ basis for basis in bases)
            parts = np.split(overlaps, splits), np.split(vectors, splits)
            yield from map(self._compute_evidence, batch, effects, *parts, strict=True)

    def _compute_evidence(
        self, member: int, effects: Floats, overlaps: Floats, vectors: Floats
    ) -> Evidence:
        """``vectors`` are the member's basis. The other arrays are its products with y and X."""
        norm = float(np.linalg.norm(effects))
        direction = effects / norm if norm else np.eye(len(effects))[0]
        size = norm / self._residual_norm
        parallel = np.dot(direction.astype(np.float32), overlaps)
        orthogonal, scores = self._partial_norms, self._scores
        if len(effects) > 1:
            orthogonal = orthogonal + np.square(overlaps - np.outer(direction, parallel)).sum(
                axis=0
            )
        norms = np.maximum(orthogonal + parallel**2, _MIN_NORM)
        # This form avoids cancellation where the effects are far larger than the noise.
        rss_increases = (size**2 * orthogonal - scores * (scores + 2 * size * parallel)) / norms
        r2 = parallel**2 / norms
        is_spanned = norms <= _MIN_NORM
        rss_increases[is_spanned], r2[is_spanned] = size**2, 0
        if self._is_grouped:
            rss_increases, r2 = self._combine_columns(rss_increases, r2, size, parallel, overlaps)
        rss_increases[self._owners], r2[self._owners] = size**2, 0
        rss_increases[member], r2[member] = 0, 1

        effect = direction @ vectors
        precision = self._df / self._estimate_variance_inflation(effect)
        prior_variance = max(size**2 * precision / len(effects) - 1, 1)
        shrinkage = prior_variance / (1 + prior_variance)
        log_factors = np.log1p(np.maximum(rss_increases, -0.999)) * (-precision * shrinkage / 2)
        log_factors += math.log1p(size**2) * precision * shrinkage / 2
        log_factors -= self._widths * (math.log1p(prior_variance) / 2)
        log_factors[self._owners[self._owners != member]] = -np.inf
        weak = np.flatnonzero((r2 >= self._min_proxy_r2) & (r2 < _STRONG_PROXY_R2))
        weak = weak[find_largest(log_factors[weak], _MAX_WEAK_PROXIES)]
        proxies = np.r_[np.flatnonzero(r2 >= _STRONG_PROXY_R2), weak]
        chi2 = (size**2 - rss_increases) * precision
        is_fragile = self._is_fragile(effect, chi2[member], len(effects))
        return Evidence(log_factors, chi2, proxies, is_fragile)

    def _is_fragile(self, effect: Floats, chi2: float, width: int) -> bool:
        """Whether two rows hold most of the unit vector ``effect``, and the rest is too weak."""
        if self._problem.implicit_row_count or len(effect) < _MIN_ROWS_FOR_INFLUENCE:
            return False
        remainder = 1 - np.sort(np.square(effect))[-2:].sum()
        threshold = compute_ric_penalty(self._design.n_features) * width
        return bool(remainder < 0.5 and remainder * chi2 < threshold)

    def _combine_columns(
        self, rss_increases: Floats, r2: Floats, size: float, parallel: Floats, overlaps: Floats
    ) -> tuple[Floats, Floats]:
        """Sum the gains of each variable's columns, and fit the competitive variables jointly."""
        variables, scores = self._design.variables, self._scores
        rss_increases = size**2 - np.bincount(variables, size**2 - rss_increases)
        r2 = np.bincount(variables, r2).astype(float)
        is_competitive = (r2 > _MIN_JOINT_FIT_R2) | (rss_increases < size**2 / 2)
        is_competitive[self._owners] = False
        for variable in np.flatnonzero(is_competitive & (self._widths > 1)).tolist():
            columns = self._design.get_variable_columns(np.array([variable]))
            if variable not in self._grams:
                residualised = self._fit.residualise_columns(columns)
                self._grams[variable] = residualised.T @ residualised
            overlap = overlaps[:, columns].astype(float)
            gram = self._grams[variable] + overlap.T @ overlap
            inverse = np.linalg.pinv(gram, 1e-6, hermitian=True)
            products = scores[columns] + size * parallel[columns]
            rss_increases[variable] = size**2 - products @ inverse @ products
            r2[variable] = parallel[columns] @ inverse @ parallel[columns]
        return rss_increases, r2

    def _estimate_variance_inflation(self, direction: Floats) -> float:
        """Return the ratio of the robust to the pooled variance of the score of a unit vector."""
        problem, terms = self._problem, direction * self._fit.residual
        if problem.implicit_row_count:
            return 1.0
        if problem.groups is not None:
            terms = np.bincount(problem.groups, terms).astype(float)
        squares = terms**2 * len(direction) / self._fit.rss
        # Homoskedastic errors give a sum of 1. An excess within one standard error is ignored.
        total, standard_error = squares.sum(), np.sqrt(len(squares)) * squares.std()
        return float(total) if total > 1 + standard_error else 1.0

    def compute_correlations(self, variables: Indices, member: int) -> Floats:
        """Return the first canonical correlation of each of ``variables`` with the first one."""
        design, fit = self._design, self._fit
        if len(variables) == 1:
            return np.ones(1)
        columns = design.get_variable_columns(variables)
        if variables[0] == member and len(columns) == len(variables):
            lead = fit.triangle[:, self._owners == member][:, 0]
            products = self._loadings[columns] @ (lead / np.linalg.norm(lead))
            correlations = np.abs(products) / np.sqrt(self._norms[columns])
        else:
            values = fit.regression.residualise_vectors(design.read_columns(columns))
            bases = map(_find_basis, np.hsplit(values, np.cumsum(self._widths[variables])[:-1]))
            lead = next(bases)
            correlations = np.array([1, *(np.linalg.norm(lead.T @ basis, 2) for basis in bases)])
        return np.r_[1, np.minimum(correlations[1:], 1)]


def _find_basis(columns: Floats) -> Floats:
    vectors, values, _ = np.linalg.svd(columns, full_matrices=False)
    return vectors[:, values > _MIN_NORM * values[0]]
