"""Maximum likelihood on supports, and the least-squares fits that carry its score residuals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.design import Design
from howsparse.models._base import fit_terms, solve_least_squares
from howsparse.models._imputation import Imputer
from howsparse.models._outcome_family import Estimate, Family, ScoreResidual
from howsparse.search import Regression, SupportFit

_CACHE_SIZE = 12  # The supports of one count, which are fitted to be compared and then tested.
_MIN_EIGENVALUE = 1e-3  # Relative to the largest. A separated class has no residual variance.
_MIN_PARTIAL_NORM = 1e-6  # Single precision cannot resolve a smaller one.


class ApproximateScores(NamedTuple):
    """The score tests of all columns, if every row had the average information."""

    gains: Floats
    """The χ² statistic of adding each column. It is 0 for those that the support spans."""
    norms: Floats
    """The squared norm of each column outside the support."""
    shared: Floats
    """Shape (p, k): each column's product with the unit vector that is unique to each member."""


class LikelihoodFitter:
    """Fits one family on the untransformed rows, with the covariates and the imputed columns."""

    def __init__(self, family: Family, imputer: Imputer) -> None:
        self.family, self.imputer, self.design = family, imputer, imputer.design
        design = self.design
        self._norm = float(np.linalg.norm(design.row_scale))
        self.covariates = design.raw_basis * self._norm
        if family.has_own_intercept:
            intercept = design.row_scale @ design.basis
            self.covariates = self.covariates @ np.linalg.svd(intercept[None])[2][1:].T
        self._estimates: dict[bytes, Estimate] = {}

    def standardise_terms(self, terms: Floats) -> tuple[Floats, Floats]:
        """Return raw ``terms`` without the covariates and at unit scale, and their scales."""
        adjusted = self.design.adjust(terms) if terms.size else terms
        scales = np.linalg.norm(adjusted, axis=0) / self._norm + 1e-300
        return adjusted / scales / self.design.row_scale[:, None], scales

    def fit_support(self, support: Indices, start: Floats | None = None) -> Estimate:
        """Fit the covariates and the columns ``support``, which must be in ascending order."""
        if (key := support.tobytes()) not in self._estimates:
            members = self.standardise_terms(self.imputer.read_columns(support))[0]
            estimate = self.family.maximise_likelihood(np.hstack([self.covariates, members]), start)
            self._estimates = {**dict(list(self._estimates.items())[-_CACHE_SIZE:]), key: estimate}
        return self._estimates[key]

    def clear_cache(self) -> None:
        """Discard the cached fits, which is necessary after further columns were imputed."""
        self._estimates = {}

    def compute_aic(self, support: Indices, start: Floats | None = None) -> float:
        """Return Akaike's criterion, by which features of different widths can be compared."""
        estimate = self.fit_support(support, start)
        return 2 * (estimate.loss * self.design.n_samples / self._norm**2 + estimate.coef.size)

    def approximate_scores(self, support: Indices, scores: Floats) -> ApproximateScores:
        """Score every column against the residuals ``scores``, of shape (n, m), in one pass."""
        design = self.design
        scores = scores * design.row_scale[:, None]
        variances, directions = np.linalg.eigh(scores.T @ scores / len(scores))
        whitened = scores @ (directions / np.sqrt(variances + _MIN_EIGENVALUE * variances[-1]))
        basis, triangle = np.linalg.qr(design.read_columns(support))
        both = design.correlate(np.hstack([whitened, basis]))
        products, loadings = np.hsplit(both, [scores.shape[1]])
        norms = np.maximum(1 - np.einsum("ij,ij->i", loadings, loadings), _MIN_PARTIAL_NORM)
        gains = np.einsum("ij,ij->i", products, products) / norms * (norms > 2 * _MIN_PARTIAL_NORM)
        gains[np.isin(design.variables, design.variables[support])] = 0
        unique_parts = np.linalg.inv(triangle).T
        unique_parts /= np.linalg.norm(unique_parts, axis=0)
        return ApproximateScores(gains, norms, loadings @ unique_parts)

    def build_working_regression(
        self, residual: ScoreResidual, scale: Floats | float = 1.0
    ) -> Regression:
        """Return the weighted regression whose residuals are the Pearson residuals."""
        response = residual.predictor + residual.scores / residual.weights
        scale = scale * np.sqrt(residual.weights / residual.weights.max())
        return Regression.from_row_scale(self.design, self.design.adjust(response), scale)

    def build_least_squares(
        self,
        design: Design,
        support: Indices,
        residual: ScoreResidual,
        nonlinear: Floats | None = None,
        nonlinear_owners: Sequence[Sequence[int]] = (),
    ) -> SupportFit:
        """Return a fit on ``design``, whose rows may be transformed, with the given residual.

        ``nonlinear`` holds the raw columns of any terms besides the support's own.
        """
        has_missing = design.missing_counts[support].any()
        if nonlinear is None and not (has_missing or design.is_transformed):
            return SupportFit(self.build_working_regression(residual), support)
        members = self.imputer.read_columns(support)
        terms = members if nonlinear is None else np.hstack([members, nonlinear])
        owners = [*design.variables[support, None].tolist(), *nonlinear_owners]
        if design.is_transformed:
            # One Gauss–Newton step: the scores are regressed on their own derivatives.
            # A nonlinear term gets only its derivative in the residual's own predictor.
            linear, total = np.hstack([members, design.raw_basis]), residual.derivatives.sum(axis=1)
            linear_owners = owners[: len(support)] + [[]] * design.raw_basis.shape[1]
            derivatives = [linear * column[:, None] for column in residual.derivatives.T]
            derivatives.append(terms[:, len(support) :] * residual.weights[:, None])
            owners = [*linear_owners * residual.derivatives.shape[1], *nonlinear_owners]
            response = residual.scores + total * residual.predictor
            regression = Regression(design, design.adjust(response))
            return fit_terms(regression, support, np.hstack(derivatives), owners)
        scale: Floats | float = 1.0
        if has_missing:
            slopes = solve_least_squares(design.adjust(members), design.adjust(residual.predictor))
            is_nonlinear = np.isin(
                design.variables[support], [feature for own in nonlinear_owners for feature in own]
            )
            scale = self.imputer.compute_row_scale(
                support, slopes, residual.precision, is_nonlinear
            )
        return fit_terms(self.build_working_regression(residual, scale), support, terms, owners)
