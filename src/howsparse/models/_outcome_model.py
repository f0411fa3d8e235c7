"""The mean model of a likelihood family, with a predictor that is linear in the features.

Such a response is not linear in its features, and the residual of a linear fit correlates with
their proxies. So a support is tested on the score residuals of its maximum-likelihood fit.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from howsparse._records import Record
from howsparse._types import Floats, Indices
from howsparse.data import Outcome, Problem, encode_glm_response, infer_glm_family
from howsparse.design import Design
from howsparse.models._base import MeanFit, MeanModel, Model
from howsparse.models._glm import Logistic, NegativeBinomial, Poisson
from howsparse.models._imputation import Imputer
from howsparse.models._multinomial import Multinomial
from howsparse.models._ordinal import CumulativeLogit
from howsparse.models._outcome_family import PERFECT_RESIDUAL, Family, ScoreResidual
from howsparse.models._outcome_fitter import LikelihoodFitter
from howsparse.models._outcome_search import MultinomialSearch, ReweightedSearch, SupportSearch
from howsparse.models._records import FullRankFit, LinkTerm, PerfectPrediction
from howsparse.models._survival import Cox
from howsparse.search import SubsetSearch, SupportFit


class LikelihoodModel(MeanModel):
    """Each linear predictor of ``family`` is linear in the features."""

    models_variance = True

    def __init__(self, problem: Problem, imputer: Imputer, family: Family) -> None:
        super().__init__(problem)
        self.name, self.fitter = family.name, LikelihoodFitter(family, imputer)
        self.search: SupportSearch = (
            MultinomialSearch(problem, self.fitter, family)
            if isinstance(family, Multinomial)
            else ReweightedSearch(problem, self.fitter)
        )

    def fit(self, support: Indices) -> MeanFit:
        support, fitter = np.sort(support), self.fitter
        estimate = fitter.fit_support(support)
        residuals = fitter.family.compute_residuals(estimate)
        if self.problem.outcome is None:
            # The model is an alternative to the linear one, so its link is a nonlinear term.
            return self.build_fit(support, residuals, (LinkTerm(self.name),) * bool(len(support)))
        return self.build_fit(support, residuals)

    def find_best_fits(self, k: int, search: SubsetSearch) -> Iterator[MeanFit]:
        if k > search.size:
            fit = search.fit(search.size)
            yield MeanFit(fit, saturation=FullRankFit(len(fit.support)))
        else:
            yield from map(self.fit, self.search.find_supports(k, search))

    def estimate_coefficients(self, support: Indices) -> Floats:
        """Return the coefficient of each column, in its own units. NaN with several predictors."""
        fitter, order = self.fitter, np.argsort(support)
        coef, coefficients = fitter.fit_support(support[order]).coef, np.full(len(support), np.nan)
        if coef.shape[1] == 1:
            scales = fitter.standardise_terms(fitter.imputer.read_columns(support[order]))[1]
            coefficients[order] = coef[fitter.covariates.shape[1] :, 0] / scales
        return coefficients

    def predict_link(self, support: Indices) -> Floats:
        """Return the fitted linear predictor: for classes, that of the most frequent one."""
        estimate = self.fitter.fit_support(np.sort(support))
        return self.fitter.family.compute_residuals(estimate)[0].predictor.copy()

    def compute_pseudo_r2(self, support: Indices) -> tuple[float, Floats]:
        """Return the R² of Cox and Snell, and what each variable adds to the stronger ones.

        It is 1 − exp(−deviance/n), which is the usual R² for a Gaussian likelihood.
        """
        support, fitter = np.sort(support), self.fitter
        owners, full = fitter.design.variables[support], fitter.fit_support(support)
        members, member_terms = np.unique(owners), full.terms[:, fitter.covariates.shape[1] :]
        coef = np.pad(full.coef[fitter.covariates.shape[1] :], ((0, 0), (1, 0)))
        coef = coef - coef.mean(axis=1, keepdims=True)
        sizes = [np.linalg.norm(member_terms[:, owners == j] @ coef[owners == j]) for j in members]
        order = np.argsort(np.negative(sizes))
        nested = [support[np.isin(owners, members[order[:size]])] for size in range(len(order) + 1)]
        losses = np.array([fitter.fit_support(columns).loss for columns in nested])
        r2 = -np.expm1(2 * (losses - losses[0]) / np.sum(fitter.design.row_scale**2))
        return float(r2[-1]), np.diff(r2).clip(0)[np.argsort(order)]

    def build_fit(
        self,
        support: Indices,
        residuals: Sequence[ScoreResidual],
        records: tuple[Record, ...] = (),
        nonlinear: Floats | None = None,
        nonlinear_owners: Sequence[Sequence[int]] = (),
    ) -> MeanFit:
        """Wrap the score residuals of a fit on ``support`` and the raw terms ``nonlinear``."""
        design = self.problem.design
        informative = [own for own in residuals if np.abs(own.scores).max() >= PERFECT_RESIDUAL]
        fits = [
            self.fitter.build_least_squares(design, support, own, nonlinear, nonlinear_owners)
            for own in informative or residuals[:1]
        ]
        if not informative:
            feature_count = len(np.unique(design.variables[support]))
            return MeanFit(fits[0], records, PerfectPrediction(self.name, feature_count))
        if (top_index := self.search.find_top_columns(support)) is not None:
            fits.sort(key=lambda fit: -_compute_largest_score(fit, top_index))
        return MeanFit(fits[0], records, further_components=tuple(fits[1:]), top_index=top_index)


def _compute_largest_score(fit: SupportFit, index: Indices) -> float:
    """Return the largest squared partial correlation of the residual with the columns ``index``."""
    columns = fit.residualise_columns(index)
    squares = (fit.residual @ columns) ** 2 / (np.square(columns).sum(axis=0) * fit.rss + 1e-300)
    return float(squares.max(initial=0))


def build_family(outcome: Outcome, design: Design, is_declared: bool) -> Family:
    """Return the likelihood of ``outcome``, with the weights of ``design``."""
    values, offset, prior = outcome.values, outcome.offset, design.row_scale**2
    if outcome.event is not None:
        return Cox(values, outcome.event, prior, offset)
    if outcome.family == "multinomial":
        return Multinomial(values.astype(np.intp), prior)
    if outcome.family == "ordinal":
        return CumulativeLogit(values.astype(np.intp), prior, offset)
    if outcome.family == "logistic":
        return Logistic(design, values, offset)
    return (Poisson if is_declared else NegativeBinomial)(design, values, offset)


def is_discrete(y: Floats) -> bool:
    """Whether y is binary or a count."""
    return infer_glm_family(y) is not None


def build_glms(
    problem: Problem, imputer: Imputer, declared: Model | None = None
) -> list[LikelihoodModel]:
    """Return the declared GLM of a numeric response, or else any that its values suggest."""
    name = declared if declared in ("logistic", "poisson") else infer_glm_family(problem.raw_y)
    if name is None:
        return []
    y = encode_glm_response(problem.raw_y, name)
    family = (Logistic if name == "logistic" else Poisson)(imputer.design, y)
    return [LikelihoodModel(problem, imputer, family)]
