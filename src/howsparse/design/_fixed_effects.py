"""Covariates of many levels, which are absorbed instead of being expanded into indicators."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design._crossed_effects import CrossedEffects, build_indicators, normalise_groups
from howsparse.design._scaling import compute_reciprocal
from howsparse.storage import check_memory

_MAX_EXPANSION_WORK = 1e10
"""Rows times squared levels. Above it, a dense basis of the crossed factors takes many seconds."""


@dataclass(frozen=True, eq=False)
class FixedEffects:
    """A primary factor, removed by demeaning, and any crossed ones. They span the intercept.

    Examples
    --------
    >>> absorbed = FixedEffects.from_codes([np.array([0, 0, 1])], np.ones(3))
    >>> absorbed.project(np.array([1.0, 3, 7])).round(9), absorbed.leverage
    (array([-1.,  1.,  0.]), array([0.5, 0.5, 1. ]))
    """

    codes: Indices
    """The level of each row in the primary factor, from 0."""
    directions: Floats
    """Each row's entry in the unit vector of its level."""
    crossed_codes: tuple[Indices, ...] = ()
    crossed_scale: Floats | None = None
    """Each row's entry in the indicators of the crossed factors."""

    @classmethod
    def from_codes(cls, factors: list[Indices], row_scale: Floats) -> Self:
        """Absorb ``factors``. The first is the primary one, and should have the most levels."""
        codes, *others = factors
        crossed = tuple(other for other in others if not _is_nested(codes, other))
        return cls(codes, row_scale, crossed).reweight_groups(row_scale)

    @property
    def is_crossed(self) -> bool:
        """Whether the projection mixes rows from different levels of the primary factor."""
        return bool(self.crossed_codes)

    @cached_property
    def rank(self) -> int:
        """The degrees of freedom that the fixed effects use."""
        primary_rank = int(np.count_nonzero(np.bincount(self.codes, self.directions**2)))
        return primary_rank + (self._crossed.rank if self.is_crossed else 0)

    @cached_property
    def leverage(self) -> Floats:
        """The diagonal of the projection on the fixed effects."""
        primary = self.directions**2
        return primary + self._crossed.compute_leverage(primary) if self.is_crossed else primary

    def project(self, values: Floats) -> Floats:
        """Remove the fixed effects from vectors on the weighted rows, in their own precision."""
        primary = self._single_primary if values.dtype == np.float32 else self._primary
        means = primary @ (primary.T @ values)
        residuals = np.subtract(values, means, out=means)
        if self.is_crossed:
            residuals -= self._crossed.compute_fitted(residuals)
        return residuals

    def demean_diagonal(self, diagonal: Floats) -> Floats:
        """Compute the diagonal of M·diag(``diagonal``)·M, where M removes the fixed effects.

        With crossed factors, the squared off-diagonal entries of M are spread over the rows that
        share a level. That keeps their row sums, so the result is exact for a constant diagonal.
        """
        primary = self.directions**2
        parts = [(self.codes, primary)] + [
            (codes, (self.leverage - primary) / len(self.crossed_codes))
            for codes in self.crossed_codes
        ]
        result = diagonal * (1 - 2 * self.leverage)
        for codes, weights in parts:
            sums = np.bincount(codes, weights * diagonal)
            result += weights * (sums * compute_reciprocal(np.bincount(codes, weights)))[codes]
        return result

    def reweight_groups(self, vector: Floats) -> Self:
        """Return the same factors, with each indicator multiplied by ``vector``."""
        return replace(self, directions=normalise_groups(self.codes, vector), crossed_scale=vector)

    def transform_rows(self, row_map: Any) -> Self | None:
        """Return the factors that stay absorbed after a linear map of the rows, or None.

        A factor stays absorbed if the map does not mix its levels. `expand` gives the others.
        """
        image = _transform_indicators(row_map, self.codes, self.directions)
        if image is None:
            return None
        primary = type(self)(self.codes, normalise_groups(self.codes, image))
        if not self.is_crossed:
            return primary
        scale = self._get_crossed_scale()
        images = [_transform_indicators(row_map, codes, scale) for codes in self.crossed_codes]
        if all(image is not None for image in images):
            return replace(self, directions=primary.directions, crossed_scale=images[0])
        return primary if len(self.codes) * self._crossed.rank**2 <= _MAX_EXPANSION_WORK else None

    def expand(self, absorbed: FixedEffects | None = None) -> Floats:
        """Return independent dense columns that span the factors which ``absorbed`` lacks."""
        parts: list[Floats] = [np.empty((len(self.codes), 0))]
        if absorbed is None:
            check_memory(32 * len(self.codes) * self.rank, f"Fixed effects of {self.rank:,} levels")
            parts.append(self._primary.toarray())
        if self.is_crossed and not (absorbed and absorbed.is_crossed):
            parts.append(self._crossed.expand_indicators())
        return np.hstack(parts)

    def _get_crossed_scale(self) -> Floats:
        return np.ones(len(self.codes)) if self.crossed_scale is None else self.crossed_scale

    @cached_property
    def _primary(self) -> Any:
        return build_indicators(self.codes, self.directions)

    @cached_property
    def _single_primary(self) -> Any:
        return self._primary.astype(np.float32)

    @cached_property
    def _crossed(self) -> CrossedEffects:
        return CrossedEffects(self._primary, self.crossed_codes, self._get_crossed_scale())


def _is_nested(fine: Indices, coarse: Indices) -> bool:
    """Whether each level of ``fine`` lies within one level of ``coarse``."""
    parents = np.zeros(fine.max() + 1, coarse.dtype)
    parents[fine] = coarse
    return np.array_equal(parents[fine], coarse)


def _transform_indicators(row_map: Any, codes: Indices, values: Floats) -> Floats | None:
    """Map indicators with the entries ``values``, or return None if the map mixes their levels."""
    factors = np.random.default_rng(0).uniform(1, 2, int(codes.max()) + 1)[codes]
    image = row_map(values)
    leak = row_map(factors * values) - factors * image
    return image if leak @ leak <= 1e-18 * (image @ image) else None
