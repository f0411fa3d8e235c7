"""The curve and its confidence band, as a function of a problem.

A support leaves what all features explain, less what it fits. The lower end takes the fit of the
best support at face value. The upper end corrects that fit for selection bias.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.analyses.curve._approximation import MeanEstimate, Supports
from howsparse.analyses.curve._optimism import estimate_optimism
from howsparse.analyses.curve._polygenic import Tails
from howsparse.analyses.curve._selection import (
    MAX_LENGTH,
    MAX_RESTART_SIZE,
    compute_marginal_gains,
    count_selected,
    drop_outlier_fits,
)
from howsparse.analyses.curve._smoothers import build_projection, build_smoothers, is_tall
from howsparse.covariance import Dependence, infer_row_order
from howsparse.data import Problem
from howsparse.methods.sequence import Settings
from howsparse.search import Regression, SubsetSearch, SupportFit

_MIN_LENGTH = 20  # The greedy search goes about this far anyway.
_BOOTSTRAP_PAIRS = 12  # The optimism is a mean, and enters the band mostly through its square.
_USUAL_OPTIMISM = 1 / np.sqrt(8)
"""The optimism is that of tied effects. Evenly spread ones bias the best fit by this part of it,
which is added to the estimate, while the whole of it widens the band."""


@dataclass(frozen=True, eq=False)
class Band:
    """Proportions of the variance for k = 0, 1, 2, ..., none of which rises with k."""

    low: Floats
    estimate: Floats
    high: Floats


class Curve:
    """The fits behind a band, which serve any largest count.

    The curve is a proportion of the variance of y on the caller's rows, also where they are
    dependent. Each of ``dependences`` was fitted after the GLS transform of the one before it.
    """

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        confidence_level: float,
        search: SubsetSearch,
        dependences: Sequence[Dependence],
    ) -> None:
        def invert(values: Floats) -> Floats:
            for dependence in reversed(dependences):
                values = dependence.covariance.apply_inverse(values)
            return problem.design.project(values) if dependences else values

        transformed = dependences[-1].problem if dependences else problem
        self._is_transformed = bool(dependences)
        self._problem, level = problem, 1 - confidence_level
        self._search = dependences[-1].search if dependences else search
        self._selected_count = count_selected(
            self._search, transformed, thorough=not is_tall(transformed)
        )
        selected = named = self._search.fit(self._selected_count)
        if not settings.error_model.is_gaussian and not is_tall(transformed):
            selected = drop_outlier_fits(named, transformed)
        own = selected
        if self._is_transformed:
            own = SupportFit(Regression(problem.design, problem.y), selected.support)
        tails = Tails.split_level(level, is_transformed=self._is_transformed)
        fits = build_smoothers(transformed, selected, settings, tails)
        projection = None
        if self._is_transformed and is_tall(problem):
            projection = build_projection(problem.design, own.basis)
        self._means = [
            MeanEstimate(transformed, fit, settings, invert, own.basis, named, projection)
            for fit in fits
        ]
        self._serial = (
            _estimate_serial_variance(transformed, selected)
            if not settings.error_model.is_independent and transformed is problem
            else 0.0
        )
        self._may_have_none = not fits[0].leverage.any()
        """Whether the data allow a polygenic variance of zero."""
        self._tails, self._marginal_gains = Tails(level / 2, level / 2), np.zeros(1)
        if self.assumes_small_effects:
            unit = own.rss * named.rss / (selected.rss or 1) / (problem.y @ problem.y)
            gains = compute_marginal_gains(
                self._search, transformed, self._selected_count, self._is_transformed
            )
            self._tails, self._marginal_gains = tails, unit * gains
        self._central = self._means[len(self._means) // 2]
        if self._is_transformed:
            regression = Regression(problem.design, self._central.response)
            self._search = SubsetSearch(regression, problem.df, near=self._search)

    @property
    def assumes_small_effects(self) -> bool:
        """Whether the noise variance rests on the polygenic model."""
        return len(self._means) > 1

    def suggest_length(self) -> int:
        """A largest count past which the band would hardly change."""
        n_variables = self._problem.design.n_variables
        if n_variables <= MAX_LENGTH and not self.assumes_small_effects:
            return n_variables
        longest = min(n_variables, MAX_LENGTH)
        return min(max(2 * self._selected_count, _MIN_LENGTH), longest)

    def compute_band(self, max_k: int) -> Band:
        """The band for 0 to ``max_k`` features."""
        problem, search, tails = self._problem, self._search, self._tails
        n_variables = problem.design.n_variables
        search.run_greedy_search(min(max_k, n_variables))
        search.run_restarts(min(max_k, n_variables, MAX_RESTART_SIZE, max(search.selected_size, 3)))
        chosen = [search.get_support(k) for k in range(min(max_k, search.size) + 1)]
        supports = Supports(problem.design, chosen)
        errors = [mean.estimate_errors(supports, self._serial) for mean in self._means]
        lower_fit, central_fit, upper_fit = errors[0], errors[len(errors) // 2], errors[-1]

        # The uncertainty of the polygenic variance and the error given it are independent, so their
        # squares add, unless the first is truncated at zero.
        fall = np.maximum(central_fit.optimistic - lower_fit.optimistic, 0)
        margin = lower_fit.solve_margin(central_fit.optimistic - fall, tails.lower, -1)
        marginal = self._marginal_gains.take(np.arange(len(chosen)), mode="clip")
        margin = margin + marginal if self._is_transformed else np.hypot(margin, marginal)
        low = central_fit.optimistic - (
            fall + margin if self._may_have_none else np.hypot(fall, margin)
        )
        bias = self._estimate_optimism(self._central, chosen)
        debiased = np.maximum(central_fit.pessimistic + _USUAL_OPTIMISM * bias, 0)
        if self.assumes_small_effects:
            less_bias = self._estimate_optimism(self._means[-1], chosen)
            rise = np.maximum(upper_fit.pessimistic + _USUAL_OPTIMISM * less_bias - debiased, 0)
            margin = np.hypot(rise, central_fit.compute_margin(debiased, debiased, tails.upper))
            high = debiased + np.hypot(margin, (bias + less_bias) / 2)
            estimate = (np.maximum(central_fit.optimistic, 0) + debiased) / 2
        else:
            estimate, high = (
                debiased,
                debiased + np.hypot(central_fit.solve_margin(debiased, tails.upper, 1), bias),
            )

        low, estimate, high = (
            np.minimum.accumulate(np.pad(np.clip(part, 0, 1), (0, max_k + 1 - len(part)), "edge"))
            for part in (low, estimate, high)
        )
        high[min(n_variables, problem.df) :] = 0
        low = np.minimum(low, high)
        return Band(low, np.clip(estimate, low, high), high)

    def _estimate_optimism(self, mean: MeanEstimate, supports: list[Indices]) -> Floats:
        """The selection bias of each support's R²."""
        problem, search, selected_count = self._problem, self._search, self._selected_count
        sizes = [len(support) for support in supports]
        candidate_count = (
            min(2 * selected_count + 4, search.size) if self.assumes_small_effects else search.size
        )
        columns = problem.design.read_columns(
            np.union1d(search.get_support(candidate_count), supports[-1])
        )
        scores = columns.T @ np.column_stack(
            [mean.response, mean.sample_response_noise(_BOOTSTRAP_PAIRS)]
        )
        gains = estimate_optimism(columns.T @ columns, scores[:, 0], scores[:, 1:], max(sizes))[
            sizes
        ]
        if self.assumes_small_effects and selected_count < len(gains):
            # A ridge fit has already shrunk the optimism of all but the selected features.
            gains[selected_count:] = np.minimum(gains[selected_count:], gains[selected_count])
        return gains / (problem.y @ problem.y)


def _estimate_serial_variance(problem: Problem, selected: SupportFit) -> float:
    """What autocorrelation adds to the variance of the noise's sum of squares.

    Noise that is serial while X is not leaves the fit alone, so nothing else allows for it.
    """
    order, n = infer_row_order(problem), len(problem.y)
    steps = np.diff(problem.raw_y[order.rows])
    if (steps >= 0).all() or (steps <= 0).all():
        return 0.0  # A table that is sorted by y is no time series.
    squares = order.compute_autocorrelation_z(selected.residual) ** 2
    return float(4 * (selected.rss / n) ** 2 * squares[squares > 2 * np.log(n)].sum())
