"""The test of one support: does any other feature explain what its boosted trees leave?"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from howsparse._progress import send_heartbeat
from howsparse._types import Floats
from howsparse.methods.nonparametric._scores import (
    ErrorStructure,
    Pair,
    ProductTerms,
    Scores,
    TermBlocks,
    build_binned_terms,
    compute_scores,
    residualise_vectors,
    screen_grids,
    screen_products,
    select_linear_terms,
)
from howsparse.methods.nonparametric._trees import BoostedTrees, TreeFit
from howsparse.results import Part, PartName
from howsparse.search import find_largest

# The proportions of the level, and of the nonlinear part's level. Among the many products, a
# smaller one raises the threshold only slightly.
_WEIGHTS: dict[PartName, float] = {"few": 0.4, "many": 0.1, "nonlinear": 0.5}
_BINNED_WEIGHT, _GRID_WEIGHT, _PRODUCT_WEIGHT = 0.55, 0.3, 0.15
# Between these p-values, the approximation error of the tested vectors may decide the test.
_DOUBLE_SELECTION_RANGE = (1e-15, 0.2)
_DOUBLE_SELECTION_COUNT = 3  # A combination of more vectors would resemble the errors themselves.
_REMAINING_BIAS = 1.3  # Calibrated on the tables of benchmarks/tables.py.
_MIN_TERM_Z = 2.5  # A nonlinear term with a smaller score is left out of a feature's direction.


@dataclass(frozen=True, eq=False)
class CandidateTerms:
    """The terms that are tested against one fit."""

    linear: TermBlocks[int]
    binned: TermBlocks[int]
    grids: TermBlocks[Pair]
    products: ProductTerms
    pair_count: int
    variable_count: int
    """The numbers of pairs and variables that the grids and linear terms were screened from."""
    is_complete: bool
    """Whether no linear term was screened out, so that their sum of squares can be tested."""

    @classmethod
    def screen_terms(
        cls,
        fit: TreeFit,
        linear: TermBlocks[int],
        tested: Sequence[int],
        modifiers: Sequence[int],
        variable_count: int,
        is_complete: bool = False,
    ) -> CandidateTerms:
        """Add the nonlinear terms of the variables ``tested``, which ``modifiers`` may modify."""
        grids, pair_count = screen_grids(fit, tested, modifiers)
        binned = build_binned_terms(fit.table, tested)
        products = screen_products(fit, tested, modifiers)
        return cls(linear, binned, grids, products, pair_count, variable_count, is_complete)

    def concatenate_vectors(self) -> Floats:
        """Return all terms as columns."""
        kinds = self.linear, self.binned, self.grids, self.products
        return np.hstack([terms.vectors for terms in kinds])

    def _generate_nonlinear_pvalues(
        self, binned: Scores, grids: Scores, products: Scores
    ) -> Iterator[tuple[Sequence[int], float]]:
        """Yield the variables of each term or block, and its p-value corrected for all others."""
        for variable, pvalue in self.binned.compute_pvalues(binned).items():
            yield [variable], pvalue * len(self.binned.positions) / _BINNED_WEIGHT
        for pair, pvalue in self.grids.compute_pvalues(grids).items():
            yield pair, pvalue * self.pair_count / _GRID_WEIGHT
        for owners, z in zip(self.products.owners.tolist(), products.z.tolist(), strict=True):
            pvalue = math.erfc(abs(z) / math.sqrt(2))
            yield owners, pvalue * self.products.candidate_count / _PRODUCT_WEIGHT

    def test_residual(
        self,
        fit: TreeFit,
        structure: ErrorStructure,
        vectors: Floats,
        shrinkage: Floats | float = 1.0,
    ) -> ResidualTest:
        """``vectors`` are the terms, residualised on ``fit``. ``shrinkage`` scales each score."""
        scores = compute_scores(fit, structure, vectors)
        scores = scores._replace(z=scores.z * shrinkage)
        widths = [terms.vectors.shape[1] for terms in (self.linear, self.binned, self.grids)]
        linear, *nonlinear = scores.split_columns(*widths)
        # Each variable's p-values, with Bonferroni corrections within their part.
        linear_pvalues = {
            variable: pvalue * self.variable_count
            for variable, pvalue in self.linear.compute_pvalues(linear).items()
        }
        nonlinear_pvalues: dict[int, float] = {}
        for owners, pvalue in self._generate_nonlinear_pvalues(*nonlinear):
            for variable in {owner for owner in owners if owner >= 0} - {*fit.support}:
                nonlinear_pvalues[variable] = min(nonlinear_pvalues.get(variable, math.inf), pvalue)

        z2 = np.square(scores.z)
        linear_z2, nonlinear_z2 = z2[: widths[0]], z2[widths[0] :]
        parts = [Part("few", float(linear_z2.max(initial=0)), min([1.0, *linear_pvalues.values()]))]
        if self.is_complete:
            pvalue = linear.compute_joint_pvalue(np.arange(widths[0]))
            parts.append(Part("many", float(linear_z2.sum()), pvalue))
        pvalue = min([1.0, *nonlinear_pvalues.values()])
        parts.append(Part("nonlinear", float(nonlinear_z2.max(initial=0)), pvalue))
        variable_pvalues = {
            variable: min(
                linear_pvalues.get(variable, math.inf) / _WEIGHTS["few"],
                nonlinear_pvalues.get(variable, math.inf) / _WEIGHTS["nonlinear"],
            )
            / self.variable_count
            for variable in sorted({*linear_pvalues, *nonlinear_pvalues})
        }
        pvalue = min(1.0, *(part.pvalue / _WEIGHTS[part.name] for part in parts))
        return ResidualTest(
            fit, structure, scores.z, linear, tuple(parts), variable_pvalues, pvalue
        )


@dataclass(frozen=True, eq=False)
class ResidualTest:
    """The test of one residual under one error structure."""

    fit: TreeFit
    structure: ErrorStructure
    z: Floats
    """Of all terms."""
    linear_scores: Scores
    parts: tuple[Part, ...]
    variable_pvalues: dict[int, float]
    """For the variables outside the support, not corrected for their number. They may exceed 1."""
    pvalue: float

    @property
    def nonlinear_pvalue(self) -> float:
        """The p-value of the nonlinear terms alone."""
        return self.parts[-1].pvalue


@dataclass(frozen=True, eq=False)
class FeatureEffect:
    """What one variable adds to a fit that does not include it."""

    fit: TreeFit
    vectors: Floats
    """Its residualised linear terms and significant nonlinear terms."""
    z: Floats
    pvalue: float
    rss_increase: float
    """Without the variable, in error variances. Overfitting inflates it, but it sees any shape."""


class SupportTest:
    """Tests that the mean of each response is a function of the variables ``support`` alone.

    ``pool`` holds the variables whose nonlinear terms are tested. The p-value is the largest under
    the error ``structures``, with a Bonferroni correction for the responses.
    """

    def __init__(
        self,
        models: Sequence[BoostedTrees],
        pool: Sequence[int],
        structures: Sequence[ErrorStructure],
    ) -> None:
        send_heartbeat()
        self.models, self.support, self._pool = models, models[0].support, pool
        by_response = [_test_model(model, pool, structures) for model in models]
        by_structure = list(zip(*by_response, strict=True))
        self.components = max(by_structure, key=lambda tests: min(test.pvalue for test in tests))
        """One test for each response, under the structure with the largest p-value."""
        self.decisive = min(self.components, key=lambda test: test.pvalue)
        self.pvalue = min(self.decisive.pvalue * len(models), 1.0)
        self.first_pvalue = min(test.pvalue for test in by_structure[0]) * len(models)
        """The p-value under the first structure."""
        self.nonlinear_pvalue = len(models) * max(
            min(test.nonlinear_pvalue for test in tests) for tests in by_structure
        )

    @cached_property
    def variable_pvalues(self) -> dict[int, float]:
        """The p-value of each tested variable outside the support, in increasing order."""
        pairs = (pair for test in self.components for pair in test.variable_pvalues.items())
        pvalues: dict[int, float] = {}
        for variable, pvalue in sorted(pairs, key=lambda pair: pair[1]):
            pvalues.setdefault(variable, min(pvalue, 1.0))
        return pvalues

    def measure_member(self, member: int) -> FeatureEffect:
        """Test ``member`` against the same trees without it, in the response that needs it most."""
        effects = (
            self._measure_variable(model, test.fit, member)
            for model, test in zip(self.models, self.components, strict=True)
        )
        return min(effects, key=lambda effect: effect.pvalue)

    def _measure_variable(self, model: BoostedTrees, full: TreeFit, member: int) -> FeatureEffect:
        table, fit = full.table, model.fit_without([member], full.df_ratio)
        (feature,) = table.get_features([member])
        modifiers = [variable for variable in fit.support if variable in self._pool]
        linear = TermBlocks.from_blocks(table.row_count, {member: feature.linear_terms})
        terms = CandidateTerms.screen_terms(fit, linear, [member], modifiers, variable_count=1)
        vectors = residualise_vectors(fit, terms.concatenate_vectors())
        test = terms.test_residual(fit, self.decisive.structure, vectors)
        is_kept = np.abs(test.z) > _MIN_TERM_Z
        is_kept[: feature.linear_terms.shape[1]] = True
        weights = table.weights * full.missing_scale**2
        rss_ratio = weights @ fit.residual**2 / (weights @ full.residual**2 + 1e-300)
        rss_increase = float(rss_ratio - 1) * table.row_count
        return FeatureEffect(fit, vectors[:, is_kept], test.z[is_kept], test.pvalue, rss_increase)


def convert_to_chi2(pvalue: float) -> float:
    """Return the χ² on one degree of freedom that has this p-value."""
    from scipy.special import ndtri

    return float(ndtri(max(pvalue, 1e-300) / 2) ** 2)


def _test_model(
    model: BoostedTrees, pool: Sequence[int], structures: Sequence[ErrorStructure]
) -> list[ResidualTest]:
    """Test under each structure, with double selection: trees of the top-scoring vectors too."""
    fit, table = model.fit(), model.table
    linear, is_complete = select_linear_terms(fit)
    outside = [variable for variable in pool if variable not in fit.support]
    members = [variable for variable in pool if variable in fit.support]
    outside_count = max(len(table.widths) - len(fit.support), 1)
    terms = CandidateTerms.screen_terms(fit, linear, outside, members, outside_count, is_complete)
    raw_vectors = terms.concatenate_vectors()

    def test_structures(fit: TreeFit) -> tuple[Floats, list[ResidualTest]]:
        vectors = residualise_vectors(fit, raw_vectors)
        shrinkage = _compute_shrinkage(model, fit, raw_vectors, vectors)
        return vectors, [terms.test_residual(fit, own, vectors, shrinkage) for own in structures]

    vectors, tests = test_structures(fit)
    best, (low, high) = max(tests, key=lambda test: test.pvalue), _DOUBLE_SELECTION_RANGE
    if not low < best.pvalue < high:
        return tests
    # The nonlinear terms have the largest of many scores, so they count only if they are decisive.
    z = best.z if best.nonlinear_pvalue < best.parts[0].pvalue else best.linear_scores.z
    top = find_largest(np.abs(z), _DOUBLE_SELECTION_COUNT)
    weights = z[top] * np.abs(z[top]) / (vectors[:, top].std(axis=0) + 1e-30)
    unexplained = float(vectors[:, top[0]].var() / (raw_vectors[:, top[0]].var() + 1e-30))
    return test_structures(model.add_trees(fit, vectors[:, top] @ weights, unexplained))[1]


def _compute_shrinkage(
    model: BoostedTrees, fit: TreeFit, raw_vectors: Floats, vectors: Floats
) -> Floats:
    """Return the factors that subtract a bound on the remaining bias from each score.

    The bound is a proportion of what the trees have removed from the score of the linear fit. That
    proportion falls with the cube root of the number of rows, as the width of a leaf does, and with
    the part of the vector that the trees leave.
    """
    weights = fit.table.weights * fit.missing_scale**2 / (np.linalg.norm(fit.residual) + 1e-300)
    before = (weights * model.linear_residual).astype(np.float32) @ raw_vectors
    after = (weights * fit.residual).astype(np.float32) @ vectors
    unexplained = vectors.var(axis=0) / (raw_vectors.var(axis=0) + 1e-30)
    bounds = _REMAINING_BIAS / np.cbrt(fit.table.row_count) * unexplained * np.abs(before - after)
    return np.maximum(1 - bounds / (np.abs(after) + 1e-30), 0)
