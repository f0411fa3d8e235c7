"""Restarts that escape the local optima of forward steps and swaps.

The quoted names are the cases of benchmarks/search.py that fail without that restart.
"""

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.search._kernels import (
    compute_set_gains,
    find_best_partners,
    find_dependences,
    residualise_sets,
)
from howsparse.search._ranking import find_largest
from howsparse.search._supports import BestSupports, compute_overshoot
from howsparse.search._working_set import WorkingSet

_NONE = np.empty(0, np.int64)
_FRESH_STARTS = 6  # Two starts miss more of the cases "many".
# Restarts may cost about two products of X with 1,000 vectors, and at least all six at size 20.
_MIN_WORK = 8_000_000
_LARGE_SUPPORT = (
    32  # Past this size, the time goes into refitting the support, so moves are merged.
)
_DENSE_FRACTION = 1 / 8  # With fewer effects for each row, forward steps find them all.
_REWEIGHTINGS = 8  # Six gave as much as twelve, with no columns dropped on the way.
_RIDGE = 1e-3  # Of the mean weight: it keeps the equations regular, and lets the fit be close.
_MOVES = 4  # The top pairs, sets or clusters to try: the first is often best by chance.
_MIN_CLUSTER_SIZE = 10  # Restarts with exclusions exhaust smaller clusters of proxies.
_CENTRE_LEVELS = 3  # Correlation thresholds at which proxies are banned. Ten found no more.
_MAX_TERMS = 12  # Twice the documented number of terms, since proxies also enter.
_SAME_CENTRE = 0.95  # Centres that are correlated above this count as one.


def run_restart_round(
    supports: BestSupports, working_set: WorkingSet, focus: int
) -> BestSupports | None:
    """Run every restart once around size ``focus``. Return any supports for a denoised y."""
    selected_size = min(supports.selected_size, focus)
    for size in sorted(
        {0, selected_size // 2 if selected_size <= _LARGE_SUPPORT else 0, selected_size}
    ):
        _add_pairs(supports, supports.get_support(size), focus)
        _add_dependent_sets(supports, supports.get_support(size), working_set.dependences)
    _restart_with_exclusions(supports, focus)
    if focus >= max(_DENSE_FRACTION * supports.df, _MAX_TERMS):
        _restart_from_ridge(supports, focus)
    return _search_denoised_response(supports, working_set.null_r2, focus)


def _add_pairs(supports: BestSupports, support: Indices, focus: int) -> None:
    """Add the best pairs: two effects that cancel have no marginal score."""
    partners, gains = find_best_partners(supports.gram, supports.scores, support)
    best = np.argsort(-gains)[:_MOVES]
    start = np.r_[support, np.column_stack([best, partners[best]]).ravel()]
    supports.run_stepwise(start, max(len(start) + 2, focus + 4), max(len(support) - _MAX_TERMS, 1))


def _add_dependent_sets(supports: BestSupports, support: Indices, sets: Indices) -> None:
    """Add nearly collinear sets, the only ones on which more effects can cancel ("cancel")."""
    if not len(sets):
        return
    fractions = compute_set_gains(*residualise_sets(supports.gram, supports.scores, support, sets))
    # A set is one choice among the columns, but each of its members takes a degree of freedom.
    net_gains = -np.log1p(-np.minimum(fractions, 1 - 1e-12)) * (supports.df - len(support))
    net_gains -= 2 * np.arange(sets.shape[1])
    net_gains[:, :2] = 0
    lengths = net_gains.argmax(axis=1) + 1
    best = find_largest(net_gains.max(axis=1), _MOVES)
    moves = [sets[i, : lengths[i]] for i in best if net_gains[i].max() > supports.penalty]
    for move in [np.concatenate(moves)] if moves and len(support) > _LARGE_SUPPORT else moves:
        start = np.concatenate([support, move])
        supports.run_stepwise(start, len(start) + 2, max(len(support), 1))


def _restart_with_exclusions(supports: BestSupports, focus: int) -> None:
    """Ban all columns visited so far, refit, and eliminate from the union of both fits ("many")."""
    top = compute_overshoot(focus)
    banned = np.zeros(len(supports.scores), bool)
    banned[supports.get_support(min(top, supports.size))] = True
    budget = max(_MIN_WORK, 4 * supports.df * supports.n_features)
    for _ in range(min(_FRESH_STARTS, budget // (top**2 * len(banned)))):
        visited = supports.run_stepwise(_NONE, top, 1, banned)
        banned[visited] = True
        union = np.r_[visited, supports.get_support(min(focus, supports.size))]
        supports.run_stepwise(union, len(union), 1)


def _restart_from_ridge(supports: BestSupports, focus: int) -> None:
    """Start from iteratively reweighted ridge fits, for very many effects ("many").

    Each fit weights the columns by their squared coefficients in the previous one, which makes it
    sparser. The columns of least weight are dropped at each iteration.
    """
    from scipy.linalg import cho_factor, cho_solve

    kept, weights = np.arange(len(supports.scores)), np.ones(len(supports.scores))
    counts = np.geomspace(len(kept), min(compute_overshoot(focus), len(kept)), _REWEIGHTINGS + 1)[
        1:
    ]
    for count in counts.round().astype(int):
        gram = supports.gram[kept].take(kept, axis=1)
        gram[np.diag_indices(len(kept))] += _RIDGE * weights.sum() / supports.df / weights
        factor = cho_factor(gram.T, lower=True, overwrite_a=True, check_finite=False)
        squares = cho_solve(factor, supports.scores[kept], check_finite=False) ** 2
        order = find_largest(squares, count)
        # The floor lets a column come back from a small coefficient.
        floor = squares[order[min(focus, count) - 1]] / 2
        if not floor:
            return
        kept, weights = kept[order], squares[order] + floor
    supports.run_stepwise(kept, len(kept), focus)


def _search_denoised_response(
    supports: BestSupports, null_r2: float, focus: int
) -> BestSupports | None:
    """Search for the terms of a sum that many noisy proxies mask ("decoys").

    The average of a cluster of proxies estimates the sum. Where the centres of the members'
    clusters fit y better than the members, their fitted values are a response with far less noise.
    """
    centres, similarity = _find_cluster_centres(
        supports, null_r2, min(max(supports.selected_size, 1), focus)
    )
    cluster_sizes = np.count_nonzero(centres, axis=1)
    if cluster_sizes.max() < _MIN_CLUSTER_SIZE:
        return None
    with_y = centres @ supports.scores
    coef = np.linalg.lstsq(similarity @ centres.T, with_y, rcond=1e-3)[0]
    explained = coef @ with_y
    if 1 - explained > supports.rss[len(centres)]:
        return None
    denoised = BestSupports(supports.n_features, supports.df, supports.max_size)
    denoised.set_columns(supports.gram, coef @ similarity / np.sqrt(explained))
    top = compute_overshoot(focus)
    denoised.run_stepwise(_NONE, top, 0)
    clusters = np.argsort(-cluster_sizes)[
        : min(np.count_nonzero(cluster_sizes >= _MIN_CLUSTER_SIZE), _MOVES)
    ]
    for _ in range(2):
        for cluster in clusters:
            _search_around_centre(denoised, null_r2, similarity[cluster], top)
        _restart_with_exclusions(denoised, min(focus, denoised.size))
    for k in range(1, min(top, denoised.size) + 1):
        supports.run_stepwise(denoised.get_support(k), k + 1, k - 1)
    return denoised


def _search_around_centre(supports: BestSupports, null_r2: float, centre: Floats, top: int) -> None:
    """Refit without the members that belong to a centre, given by its correlations."""
    similarity, null_correlation = np.abs(centre), np.sqrt(null_r2)

    def list_other_members() -> Indices:
        support = supports.get_support(min(supports.selected_size, top))
        return support[similarity[support] < null_correlation]

    # Highly correlated proxies are all closer to their centre than any one term is.
    for level in np.linspace(similarity.max(), null_correlation, _CENTRE_LEVELS + 2)[1:-1]:
        supports.run_stepwise(list_other_members(), top + 6, 1, similarity > level)
    # Weaker proxies are not. But given the centre, the terms sum to zero: a collinear set.
    near = np.flatnonzero((similarity > null_correlation / 2) & (similarity < 0.99))
    rest = supports.gram[np.ix_(near, near)] - np.outer(centre[near], centre[near])
    lengths = np.sqrt(1 - centre[near] ** 2)
    sets = find_dependences(rest / np.outer(lengths, lengths), null_r2 / 3, _MAX_TERMS)
    _add_dependent_sets(supports, list_other_members(), np.where(sets < 0, -1, near[sets]))


def _find_cluster_centres(
    supports: BestSupports, null_r2: float, size: int
) -> tuple[Floats, Floats]:
    """Find the distinct centres of the members' clusters: column weights, and correlations."""
    gram = supports.gram
    similarity = gram[supports.get_support(size)]
    # The second iteration completes a weakly correlated cluster, and averages out the member's
    # noise.
    for _ in range(2):
        centres = np.where(similarity**2 > null_r2, similarity, 0)
        used = np.flatnonzero(centres.any(axis=0))
        similarity = centres[:, used] @ gram[used]
        lengths = np.sqrt(np.einsum("ij,ij->i", centres, similarity))[:, None]
        centres, similarity = centres / lengths, similarity / lengths
    distinct = ~np.any(np.abs(np.tril(similarity @ centres.T, -1)) > _SAME_CENTRE, axis=1)
    return centres[distinct], similarity[distinct]
