"""The signal that each support leaves to the other features, under one estimate of the mean."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.analyses.curve._smoothers import STREAM, NoiseEstimate, Smoother
from howsparse.data import Problem
from howsparse.design import Design, remove_projection
from howsparse.methods.sequence import Settings
from howsparse.search import SupportFit

_REPLICATE_COUNT = 160  # Their own error then costs under half a point of coverage.
_BATCH_ENTRIES = 400_000  # Several arrays of this size are alive at once.
_MIN_BATCH_SIZE = 8  # Fewer replicates at a time would leave the products bound by memory.
_RIDGE = 1e-13  # Keeps the factorisation of nearly dependent unit columns from failing.
_STEPS = 16  # Each about halves the distance to the margin's fixed point.


class Supports:
    """Sets of columns, held as positions in their union."""

    def __init__(self, design: Design, supports: Sequence[Indices]) -> None:
        union = np.unique(np.concatenate(supports))
        self.columns = design.read_columns(union)
        self._members = [np.searchsorted(union, support) for support in supports]
        self._gram = self.columns.T @ self.columns + _RIDGE * np.eye(len(union))

    def compute_coordinates(self, products: Floats) -> Iterator[Floats]:
        """From inner products with the columns, coordinates in an orthonormal basis of each set."""
        from scipy.linalg import cholesky, solve_triangular

        for members in self._members:
            triangle = cholesky(self._gram[np.ix_(members, members)], check_finite=False)
            yield solve_triangular(triangle, products[members], trans="T", check_finite=False)


@dataclass(frozen=True, eq=False)
class ApproximationErrors:
    """For each support, the sum of squares that it leaves, as a proportion of that of y.

    The other arrays are components of its variance, which `compute_margin` adds up.
    """

    optimistic: Floats
    """With all that the support fits of y counted as signal."""
    pessimistic: Floats
    """With only what it fits of the estimated mean, and with doubtful features taken as real."""
    quadratic_variance: Floats
    """From the squared error of the mean."""
    along_residual: Floats
    """From the noise that lies along the signal that is left, for each unit of it."""
    cancelling_proportion: Floats
    """The part of that noise which also moves the sum of squares of y, and so cancels."""
    along_mean: float
    noise_level_variance: float
    noise: NoiseEstimate

    def compute_margin(
        self, proportion: Floats, start: Floats, tail: float, shortfall: float = 1
    ) -> Floats:
        """The error that one tail exceeds, at a true ``proportion`` and the estimate ``start``."""
        proportion = np.clip(proportion, 0, 1)
        along = self.along_residual * proportion * (1 - 2 * proportion * self.cancelling_proportion)
        variance = self.quadratic_variance + np.maximum(along + self.along_mean * proportion**2, 0)
        variance += self.noise_level_variance * (shortfall * np.clip(start, 0, proportion)) ** 2
        return self.noise.get_critical_value(tail) * np.sqrt(variance)

    def solve_margin(self, start: Floats, tail: float, direction: int) -> Floats:
        """How far above (1) or below (−1) ``start`` the true proportion lies, but for one tail."""
        shortfall, skew = 1.0, np.zeros_like(start)
        if direction < 0:
            shortfall = self.noise.compute_skew_factor(tail)
            # A sum of few squares has a long right tail.
            skew = max(self.noise.get_critical_value(tail) ** 2 - 1, 0) / 4 * self.along_residual
        distance = np.zeros_like(start)
        for _ in range(_STEPS):
            margin = self.compute_margin(start + direction * distance, start, tail, shortfall)
            distance = (distance + margin + skew) / 2
        return distance


class MeanEstimate:
    """A smoother's fit, mapped back to the caller's rows.

    ``transformed`` is the problem after the GLS transform, which ``invert`` undoes. ``selected`` is
    a basis of the covariates and the selected features on the caller's rows. ``named`` is the GLS
    fit that also has the features which may only fit outliers.

    ``projection`` is ordinary least squares on the caller's rows. Where it is given, it estimates
    the mean and the GLS transform only models the noise: under a nonlinear mean, GLS estimates
    another projection than the one that defines the curve.
    """

    def __init__(
        self,
        transformed: Problem,
        smoother: Smoother,
        settings: Settings,
        invert: Callable[[Floats], Floats],
        selected: Floats,
        named: SupportFit,
        projection: Smoother | None = None,
    ) -> None:
        self._smoother, self._projection, self._settings = smoother, projection, settings
        self._invert, self._selected = invert, selected
        self.noise = NoiseEstimate(transformed, smoother, settings)
        self._y, self._mean = invert(transformed.y), self._fit_mean(transformed.y)
        unfitted = named.directions.T @ (transformed.y - self.noise.fitted)
        self._inclusive = self._mean + invert(named.directions @ unfitted)
        self.response = self._undo_shrinkage(self._y, self._mean)
        """What supports are fitted to. Where the rows are independent, they fit it as they do y."""

    def _fit_mean(self, transformed_values: Floats) -> Floats:
        if self._projection is not None:
            return self._projection(self._invert(transformed_values))
        return self._invert(self._smoother(transformed_values))

    def _undo_shrinkage(self, values: Floats, fitted: Floats) -> Floats:
        if self._smoother.sample_effects is None:
            return fitted
        return fitted + remove_projection(self._selected, values - fitted)

    def sample_response_noise(self, count: int) -> Floats:
        """Replicates of the noise in ``response``."""
        noise = self.noise.sample_noise(self._settings.spawn_stream(STREAM, 1), count)
        return self._undo_shrinkage(self._invert(noise), self._fit_mean(noise))

    def _sample_sums(self, rng: np.random.Generator, count: int, columns: Floats) -> Floats:
        """One column per replicate: five sums, then ``columns`` times each of the three parts."""
        transformed_noise = self.noise.sample_noise(rng, count)
        noise = self._invert(transformed_noise)
        fitted_noise = self._fit_mean(transformed_noise)
        error, bias = fitted_noise, _sum_column_squares(fitted_noise)
        products = np.zeros((3, columns.shape[1], count))
        products[0] = columns.T @ fitted_noise
        if self._smoother.sample_effects is not None:
            effects = self._smoother.sample_effects(rng, count, self.noise.sd)
            fitted, effects = self._fit_mean(effects), self._invert(effects)
            error, bias = (
                error + fitted - effects,
                bias + _sum_column_squares(fitted) - _sum_column_squares(effects),
            )
            products[1:] = columns.T @ fitted, columns.T @ effects
        sums = [
            bias,
            _sum_column_squares(error),
            self._mean @ error,
            self._mean @ noise,
            _sum_column_squares(noise),
        ]
        return np.vstack([sums, *products])

    def estimate_errors(self, supports: Supports, serial_variance: float) -> ApproximationErrors:
        """Subtract from each sum of squares its bootstrap estimate of the bias due to noise."""
        rng, columns, noise = self._settings.spawn_stream(STREAM), supports.columns, self.noise
        n_batches = min(
            -(-_REPLICATE_COUNT * len(columns) // _BATCH_ENTRIES),
            _REPLICATE_COUNT // _MIN_BATCH_SIZE,
        )
        replicates = np.hstack(
            [
                self._sample_sums(rng, _REPLICATE_COUNT // n_batches, columns)
                for _ in range(n_batches)
            ]
        )
        bias, error_squares, error_along, noise_along, noise_squares = replicates[:5]
        fits = np.column_stack([self.response, self._mean, self._inclusive])
        products = np.hstack([columns.T @ fits, *np.split(replicates[5:], 3)])
        _, mean_squares, inclusive_squares = _sum_column_squares(fits)
        total = float(self._y @ self._y)
        usual = noise_squares.mean() / len(columns)
        rows = []
        for coordinates in supports.compute_coordinates(products):
            response, mean, inclusive = coordinates[:, :3].T
            noises, fitted, effects = np.split(coordinates[:, 3:], 3, axis=1)
            errors, shrunk = (
                noises + fitted - effects,
                np.mean(_sum_column_squares(effects) - _sum_column_squares(fitted)),
            )
            added = bias.mean() - _sum_column_squares(noises).mean()
            squares, along = (
                error_squares - _sum_column_squares(errors),
                error_along - mean @ errors,
            )
            spread = np.mean(along**2) + usual**2
            rows.append(
                (
                    (mean_squares - response @ response - added) / total,
                    (inclusive_squares - inclusive @ inclusive - added - shrunk) / total,
                    (squares.var() + squares.mean() ** 2 * noise.relative_variance) / total**2,
                    4 * spread / (max(mean_squares - mean @ mean, 0) + usual or 1) / total,
                    np.clip(np.mean(along * noise_along) / (spread or 1), 0, 1),
                )
            )
        least, most, of_squares, along_residual, shared = np.transpose(rows)
        level = (
            noise_squares.var()
            + noise.compute_extra_variance(noise_squares.mean())
            + serial_variance
        )
        along_mean = 4 * float(np.mean(noise_along**2)) / total**2
        return ApproximationErrors(
            least, most, of_squares, along_residual, shared, along_mean, level / total**2, noise
        )


def _sum_column_squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->j", values, values)
