"""The interval null of a support, and the search for the support with the largest p-value.

A support S predicts each other score by R_jS·R_SS⁻¹·scores_S. Under the null, the mean of that
score lies in an interval around the prediction, and its variance includes the error in R. The
statistic is the largest standardised distance from the interval, with Šidák's correction.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import erfc

from howsparse._types import Floats, Indices
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._mixed_model import (
    MIN_CONDITIONAL_VARIANCE,
    MIN_NUGGET,
    NUGGET_RATIO,
)
from howsparse.methods.summary._tolerance import Tolerance
from howsparse.search import find_largest

_ACCEPTED_PVALUE = 0.5
"""The search ends at a p-value above this. Raising it further would change no decision."""
_SWAPPED_MEMBERS, _SWAP_CANDIDATES, _SCREENED_VARIANTS = 3, 24, 48
"""A round of swaps replaces the members closest to the largest residual. It evaluates every swap on
the largest residuals, which bounds its statistic from below, and few swaps on all variants."""
_MAX_SWAP_ROUNDS, _MAX_FULL_EVALUATIONS = 12, 8
_MIN_MEMBER_VARIANCE = 0.02
"""Of a member given the others. Below this, error in r determines the coefficients."""


@dataclass(frozen=True, eq=False)
class NullModel:
    """A support, with the residuals that it leaves."""

    support: Indices
    member_scores: Floats
    residuals: Floats
    """The standardised distance of each score from its interval, or 0 if it is not tested."""

    @property
    def statistic(self) -> float:
        return float(self.residuals.max()) ** 2

    @property
    def pvalue(self) -> float:
        return compute_sidak_pvalue(self.statistic, len(self.residuals) - len(self.support))


def compute_sidak_pvalue(chi2: float, test_count: int) -> float:
    """An upper bound on the probability that the largest of dependent χ²(1) exceeds ``chi2``."""
    tail = erfc(np.sqrt(chi2 / 2))
    pvalue = -np.expm1(max(test_count, 1) * np.log1p(-tail)) if tail < 1 else 1
    return max(float(pvalue), np.finfo(float).tiny)


class IntervalTest:
    """Evaluates supports, and searches among them."""

    def __init__(self, locus: Locus, tolerance: Tolerance) -> None:
        self._locus, self._tolerance = locus, tolerance
        self._variants = np.arange(locus.n_variants)
        self._is_tested = np.ones(len(locus.z), bool)
        self._is_tested[tolerance.outliers] = False

    def search_models(self, max_size: int | None = None) -> list[NullModel]:
        """The best model of each size, from 0 to the first that is accepted or to ``max_size``."""
        models = [self.evaluate_model(np.empty(0, np.intp), np.empty(0))]
        # A proxy of several causes enters first. Elimination from larger supports removes it.
        while models[-1].pvalue <= _ACCEPTED_PVALUE and (
            max_size is None or len(models) <= max_size + 2
        ):
            models.append(self._swap_members(self._add_member(models[-1])))
        for size in range(len(models) - 2, 0, -1):
            reduced = self._swap_members(self._drop_member(models[size + 1]))
            if reduced.statistic < models[size].statistic:
                models[size] = reduced
        return models

    def evaluate_model(self, support: Indices, member_scores: Floats) -> NullModel:
        rows = self._locus.correlations.read_rows(np.r_[self._locus.covariates, support])
        members, values = self._prepend_covariates(support[None], member_scores[None])
        residuals = self._compute_residuals(
            members,
            values,
            rows[None, :, members[0]],
            rows[None, :, : len(self._variants)],
            self._variants,
        )
        return NullModel(support, member_scores, residuals[0])

    def _prepend_covariates(self, supports: Indices, scores: Floats) -> tuple[Indices, Floats]:
        covariates = np.tile(self._locus.covariates, (len(supports), 1))
        return np.hstack([covariates, supports]), np.hstack(
            [self._tolerance.member_scores[1, covariates], scores]
        )

    def _compute_residuals(
        self, members: Indices, values: Floats, gram: Floats, rows: Floats, variants: Indices
    ) -> Floats:
        """The residuals of ``variants`` under each of b models with k members.

        ``members`` and their scores ``values`` have shape (b, k). ``gram`` holds their correlations
        with each other, and ``rows`` those with the variants.
        """
        locus, tolerance, identity = self._locus, self._tolerance, np.eye(members.shape[1])
        slopes = np.linalg.inv(gram + 1e-9 * identity) @ rows
        predicted = np.einsum("bk,bkj->bj", values, slopes)
        conditional_variance = 1 - np.einsum("bkj,bkj->bj", slopes, rows)
        # The ridge keeps nearly collinear members from inflating their own tolerance.
        effects = np.linalg.solve(gram + NUGGET_RATIO * identity, values[..., None])[..., 0]
        effects *= 1 + NUGGET_RATIO
        explained = np.einsum("bk,bk->b", effects, values)[:, None]
        info = locus.info[variants]
        variance = (
            locus.compute_noise_variance(explained) * conditional_variance
            + tolerance.correlation_error**2 * explained * (conditional_variance + NUGGET_RATIO)
            + np.einsum("bk,bkj->bj", locus.missing_variance[members], slopes**2)
            + locus.missing_variance[variants]
            + MIN_NUGGET * bool(members.size)
        )
        aligned, size = locus.scores[variants] * np.copysign(1, predicted), np.abs(predicted)
        aligned = np.abs(aligned) if tolerance.allows_sign_errors else aligned
        low, high = size * (1 - tolerance.attenuation) * np.sqrt(info), size / np.sqrt(info)
        distance = np.maximum(np.maximum(low - aligned, aligned - high), 0)
        is_tested = self._is_tested[variants] & (conditional_variance > MIN_CONDITIONAL_VARIANCE)
        return is_tested * distance / np.sqrt(np.maximum(variance, 1e-9))

    def _add_member(self, model: NullModel) -> NullModel:
        variant = model.residuals.argmax()
        return self.evaluate_model(
            np.r_[model.support, variant], np.r_[model.member_scores, self._locus.scores[variant]]
        )

    def _drop_member(self, model: NullModel) -> NullModel:
        """The best of the models without one of the members that add least to the fit."""
        members = np.r_[self._locus.covariates, model.support]
        inverse = np.linalg.pinv(self._locus.correlations.read_block(members, members))
        gains = (inverse @ self._locus.scores[members]) ** 2 / inverse.diagonal()
        reduced = (
            self.evaluate_model(np.delete(model.support, i), np.delete(model.member_scores, i))
            for i in find_largest(-gains[-len(model.support) :], _SWAPPED_MEMBERS)
        )
        return min(reduced, key=lambda model: model.statistic)

    def _swap_members(self, model: NullModel) -> NullModel:
        """Replace one member at a time, while that lowers the statistic."""
        for _ in range(_MAX_SWAP_ROUNDS):
            if model.pvalue > _ACCEPTED_PVALUE:
                break
            previous = model
            supports, scores = self._propose_swaps(model)
            screened = np.r_[find_largest(model.residuals, _SCREENED_VARIANTS), model.support]
            bounds = self._bound_statistics(supports, scores, screened)
            for _ in range(_MAX_FULL_EVALUATIONS):
                best = bounds.argmin()
                if bounds[best] >= model.statistic * (1 - 1e-6):
                    break
                swapped = self.evaluate_model(supports[best], scores[best])
                model = min(model, swapped, key=lambda model: model.statistic)
                screened = find_largest(swapped.residuals, 4)
                bounds = np.maximum(bounds, self._bound_statistics(supports, scores, screened))
            if model is previous:
                break
        return model

    def _propose_swaps(self, model: NullModel) -> tuple[Indices, Floats]:
        """Supports and their scores. A member gives way to its proxies, or to the best fits."""
        locus, options = self._locus, self._tolerance.member_scores
        (members,), (values,) = self._prepend_covariates(
            model.support[None], model.member_scores[None]
        )
        rows = locus.correlations.read_rows(members)
        inverse = np.linalg.pinv(rows[:, members], hermitian=True)
        rows, offset = rows[:, : locus.n_variants], len(locus.covariates)
        slopes = inverse @ rows
        residuals = locus.scores[: locus.n_variants] - values @ slopes
        variances = 1 - np.einsum("ij,ij->j", slopes, rows)
        # The variance of each variant that only one member explains.
        unique = slopes**2 / inverse.diagonal()[:, None]
        supports, scores = [], []
        for i in find_largest(unique[offset:, model.residuals.argmax()], _SWAPPED_MEMBERS) + offset:
            free = np.maximum(variances + unique[i], 1e-9)
            without = residuals + slopes[i] * (inverse[i] @ values) / inverse[i, i]
            criteria = unique[i] / free, without**2 / (free + NUGGET_RATIO)
            is_eligible = free > _MIN_MEMBER_VARIANCE
            ranked = [find_largest(is_eligible * each, _SWAP_CANDIDATES) for each in criteria]
            candidates = np.unique(np.concatenate(ranked))
            candidates = np.r_[members[i], candidates[is_eligible[candidates]]]
            is_new = options[:, candidates] != options[0, candidates]
            is_new[0] = True
            option, index = np.nonzero(is_new)
            supports.append(np.tile(model.support, (len(index), 1)))
            scores.append(np.tile(model.member_scores, (len(index), 1)))
            supports[-1][:, i - offset] = candidates[index]
            scores[-1][:, i - offset] = options[option, candidates[index]]
        return np.vstack(supports), np.vstack(scores)

    def _bound_statistics(self, supports: Indices, scores: Floats, variants: Indices) -> Floats:
        """The statistic of each model on ``variants`` alone."""
        members, values = self._prepend_covariates(supports, scores)
        distinct, index = np.unique(members, return_inverse=True)
        block = self._locus.correlations.read_block(distinct, np.r_[distinct, variants])
        gram, rows = block[index[:, :, None], index[:, None, :]], block[:, len(distinct) :][index]
        return self._compute_residuals(members, values, gram, rows, variants).max(axis=1) ** 2
