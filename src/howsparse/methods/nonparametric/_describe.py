"""What a result reports of a boosted witness: its credible sets, R² and remaining scores."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from howsparse._random import spawn_stream
from howsparse._types import Floats, Indices
from howsparse.methods.credible_sets import Evidence
from howsparse.methods.nonparametric._scores import residualise_vectors
from howsparse.methods.nonparametric._table import concatenate_columns
from howsparse.methods.nonparametric._test import FeatureEffect, SupportTest, convert_to_chi2
from howsparse.methods.nonparametric._trees import BoostedTrees
from howsparse.models import solve_least_squares

_PROXY_CANDIDATE_COUNT = 6  # The variables that correlate most with a member, given the others.
# The trees are not grown again without a member, which overstates its χ² up to about twofold.
_TEMPERING = 0.5
_MIN_PROXY_R2 = 0.2**2  # Of the member's effect. A variable that explains less is no proxy.
_MIN_MONOTONE_R2 = 0.98  # A larger squared rank correlation indicates a monotone transform.


@dataclass(frozen=True, eq=False)
class BoostedWitness:
    """The accepted test of a support. The arrays follow the order of that support."""

    test: SupportTest
    evidence: list[Evidence]
    incremental_r2: Floats

    @classmethod
    def from_test(cls, test: SupportTest, alternatives: Sequence[frozenset[int]]) -> BoostedWitness:
        """Compare each member with its proxies, and attribute the held-out R².

        ``alternatives`` are other supports of the same size that were not rejected.
        """
        evidence = list(_generate_evidence(test, alternatives))
        chi2 = [own.chi2[member] for own, member in zip(evidence, test.support, strict=True)]
        order = np.argsort(np.negative(chi2), kind="stable")
        r2 = np.mean([_attribute_r2(model, order) for model in test.models], axis=0)
        return cls(test, evidence, r2)

    def rank_scores(self, count: int, replicate_count: int, seed: int) -> Floats:
        """Return the ``count`` largest |z| of the linear terms, and then of normal replicates."""
        z, correlation = self.test.decisive.linear_scores
        values, vectors = np.linalg.eigh(correlation)
        normal = spawn_stream(seed, 0).standard_normal((replicate_count, len(z)))
        replicates = normal * np.sqrt(np.maximum(values, 0)) @ vectors.T
        ranked = np.sort(np.abs(np.vstack([z, replicates])))[:, ::-1]
        return ranked[:, : min(count, np.count_nonzero(z))]


def _generate_evidence(
    test: SupportTest, alternatives: Sequence[frozenset[int]]
) -> Iterator[Evidence]:
    """Compare each member m with each variable j, by log BF = (χ²(j | m) − χ²(m | j)) / 2.

    The first χ² comes from the trees that passed, so a proxy gains nothing by imitating the
    member's nonlinear effect.
    """
    table = test.decisive.fit.table
    added_chi2 = np.zeros(len(table.widths))
    for variable, pvalue in test.variable_pvalues.items():
        added_chi2[variable] = convert_to_chi2(pvalue)
    for member in test.support:
        effect = test.measure_member(member)
        member_chi2 = convert_to_chi2(effect.pvalue)
        remaining_chi2, proxies = np.full(len(table.widths), member_chi2), [member]
        for variable, explained in _compare_proxies(test, effect, member):
            remaining_chi2[variable] *= 1 - explained
            proxies.append(variable)
        # Any variable of an alternative without the member may be the one that it imitates.
        substitutes = {j for own in alternatives if member not in own for j in own} - {
            *test.support
        }
        remaining_chi2[list(substitutes)] = added_chi2[list(substitutes)] / _TEMPERING
        proxies = list(dict.fromkeys([*proxies, *sorted(substitutes)]))
        log_factors = (added_chi2 - _TEMPERING * remaining_chi2) / 2
        log_factors[list(test.support)], log_factors[member] = -np.inf, 0
        log_factors += _TEMPERING * member_chi2 / 2
        chi2 = np.maximum(member_chi2 + added_chi2 - remaining_chi2, 0)
        chi2[member] = member_chi2
        yield Evidence(log_factors, chi2, np.array(proxies))


def _compare_proxies(
    test: SupportTest, effect: FeatureEffect, member: int
) -> Iterator[tuple[int, float]]:
    """Yield each proxy of ``member``, with the proportion of the member's χ² that it explains."""
    fit, table = effect.fit, effect.fit.table
    if not effect.z.any():
        return
    scale = np.sqrt(table.weights)[:, None] * fit.missing_scale[:, None]
    direction = effect.vectors @ solve_least_squares(
        effect.vectors * scale, fit.residual * scale[:, 0]
    )
    (feature,) = table.get_features([member])
    # A close proxy of the member itself can imitate any nonlinear effect of it.
    targets = np.column_stack([direction, effect.vectors[:, 0]][: 1 + (feature.codes is None)])
    rankings = (table.rank_variables(target) for target in targets.T)
    outside = (ranked[~np.isin(ranked, test.support)] for ranked in rankings)
    candidates = np.unique([ranked[:_PROXY_CANDIDATE_COUNT] for ranked in outside]).tolist()
    proxies = table.get_features(candidates)
    blocks = [np.hstack([proxy.linear_terms, proxy.basis]) for proxy in proxies]
    vectors = residualise_vectors(fit, concatenate_columns(table.row_count, blocks)) * scale
    splits = np.cumsum([block.shape[1] for block in blocks], dtype=int)
    targets = targets * scale / (np.linalg.norm(targets * scale, axis=0) + 1e-300)
    for variable, proxy, terms in zip(
        candidates, proxies, np.hsplit(vectors, splits), strict=False
    ):
        r2 = max(target @ terms @ solve_least_squares(terms, target) for target in targets.T)
        if feature.ranks is not None and proxy.ranks is not None:
            # Trees cannot tell a feature from a monotone function of it.
            rank_r2 = float(feature.ranks @ proxy.ranks) ** 2
            r2 = max(r2, rank_r2 * (rank_r2 > _MIN_MONOTONE_R2))
        if r2 >= _MIN_PROXY_R2:
            yield variable, min(r2, 1.0)


def _attribute_r2(model: BoostedTrees, order: Indices) -> Floats:
    """Split the held-out R² by what each member adds to those before it in ``order``."""
    design = model.table.design
    members = [model.support[position] for position in order]
    fits = (model.fit_without(members[size:]) for size in range(len(members) + 1))
    variances = [np.sum(np.square(fit.residual * design.row_scale)) / fit.df_ratio for fit in fits]
    increments = np.empty(len(members))
    increments[order] = -np.diff(np.minimum.accumulate(variances))
    total = np.sum(np.square(design.adjust(model.response)))
    linear_rss = np.sum(np.square(model.linear_residual * design.row_scale))
    r2 = 1 - model.estimate_error_ratio() * linear_rss / total
    return increments / (increments.sum() or 1) * max(r2, 0)
