"""The working-set loop of the square-root Lasso, MCP and SCAD."""

import math

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.solvers._active_columns import ActiveColumns
from howsparse.solvers._columns import Standardised
from howsparse.solvers._descent import Descent
from howsparse.solvers._fit import solve_gram
from howsparse.solvers._penalties import Penalty

# Scores are accurate to about this fraction of ‖y‖, which bounds the attainable tolerance.
_ROUNDING = 1e-13
# A round's level is at least this fraction of the highest score. Otherwise too many columns enter
# at once, and a concave penalty stops at a poor stationary point.
_CONVEX_FALL, _CONCAVE_FALL = 0.1, 0.3
# The tolerance of a round that is unlikely to be the last.
_INTERMEDIATE_TOLERANCE = 0.2
# Columns whose scores reach this fraction of the level are likely to be needed later.
_CANDIDATE_FRACTION = 0.7


class WorkingSet:
    """A fit on a working set, which grows until no other column violates optimality.

    A zero coefficient is optimal while its column's score is below the penalty's level. The state
    is a warm start for the next penalty.
    """

    def __init__(self, regression: Standardised) -> None:
        self._active = ActiveColumns(regression)
        self._coef: Floats = np.empty(0)
        self._rounding = _ROUNDING * math.sqrt(self.rss)
        self.n_rounds = 0

    @property
    def rss(self) -> float:
        return self._active.rss

    def get_solution(self) -> tuple[Indices, Floats]:
        """The columns with non-zero coefficients, and those coefficients."""
        active = self._coef.nonzero()[0]
        return self._active.members[active], self._coef[active]

    def compute_refitted_rss(self) -> float:
        """The RSS of least squares on the columns with non-zero coefficients."""
        active = self._coef.nonzero()[0]
        if not len(active):
            return self.rss
        gram, scores = self._active.gram[active][:, active], self._active.scores[active]
        return self.rss - float(scores @ solve_gram(gram, scores)[0])

    def solve(self, penalty: Penalty, tolerance: float, max_rounds: int) -> bool:
        """Iterate until the optimality conditions hold on every column; return whether they do."""
        from howsparse.solvers._kernels import compute_kkt_violation

        if self._rounding == 0:
            return True
        active_columns, last_round = self._active, self.n_rounds + max_rounds
        fall = _CONCAVE_FALL if penalty.is_concave else _CONVEX_FALL
        while True:
            level = penalty.compute_level(self.rss)
            round_tolerance = max(tolerance, self._rounding / level)
            outside = active_columns.update_outside_scores(level)
            highest = float(outside.max())
            worst_inside = compute_kkt_violation(
                self._coef, active_columns.scores, level, penalty.pieces
            )
            if max(highest / level - 1, worst_inside) <= round_tolerance:
                return True
            if self.n_rounds == last_round:
                return False

            floor = max(penalty.floor, fall * max(highest, level * (1 + worst_inside)))
            threshold = max(level, floor)
            violator_count = int(np.count_nonzero(outside > threshold))
            added_count = self._add_columns(violator_count, threshold) if violator_count else 0
            if added_count < violator_count or floor > level:
                round_tolerance = max(round_tolerance, _INTERMEDIATE_TOLERANCE)
            descent = Descent(active_columns.gram, self._coef, active_columns.scores, self.rss)
            descent.minimise_objective(
                Penalty(penalty.pieces, floor, penalty.ratio), round_tolerance
            )
            active_columns.set_coefficients(self._coef)
            self.n_rounds += 1

    def _add_columns(self, violator_count: int, level: float) -> int:
        """Add the top-scoring columns, including some just below ``level`` to save a round."""
        active_columns = self._active
        batch = min(
            active_columns.get_batch_size(int(np.count_nonzero(self._coef))), violator_count + 15
        )
        kept = (self._coef != 0) | (np.abs(active_columns.scores) > _CANDIDATE_FRACTION * level)
        # Drop inactive members once their products with new columns cost more than regathering.
        if np.count_nonzero(~kept) * batch > 50 * np.count_nonzero(kept):
            active_columns.retain_columns(kept)
            self._coef = self._coef[kept]
        count = active_columns.add_columns(batch, above=_CANDIDATE_FRACTION * level)
        self._coef = np.concatenate([self._coef, np.zeros(count)])
        return count
