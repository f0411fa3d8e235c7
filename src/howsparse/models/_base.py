"""The interface of the mean models, and the linear model."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from howsparse._records import Record
from howsparse._types import Floats, Indices
from howsparse.data import Problem
from howsparse.models._records import ExactFit, FullRankFit
from howsparse.search import Regression, SubsetSearch, SupportFit, find_independent_columns

Model = Literal["linear", "logistic", "poisson", "multinomial", "ordinal", "cox"]

_MAX_ROUNDING_RSS = 1e-10  # Relative to the variance of y. Float32 rounding leaves no more.
_MIN_RESIDUALISED_NORM = 1e-10  # Relative to a term's norm. Below it, the covariates span the term.


@dataclass(frozen=True, eq=False)
class MeanFit:
    """A mean model, fitted on one support."""

    least_squares: SupportFit
    """The least-squares fit, weighted if necessary, that has the model's residual."""
    nonlinear_terms: tuple[Record, ...] = ()
    saturation: Record | None = None
    """The reason why the fit cannot be rejected. If it is set, the p-value is 1."""
    is_unweighted: bool = False
    """Whether the regression is that of the problem's y, with no further row weights."""
    further_components: tuple[SupportFit, ...] = ()
    """Further residuals on the same support, such as one for each class, to be tested jointly."""
    top_index: Indices | None = None
    """Columns with large scores, if the linear model's search may not have found them."""
    raw_terms: tuple[Floats, Sequence[Sequence[int]]] | None = None
    """Where some terms are nonlinear: the ``terms`` and ``owners`` that `fit_terms` takes."""


class MeanModel(ABC):
    """A family of functions through which the features of a support may act on y."""

    name: str
    is_linear = False
    """Whether this is ordinary least squares on the columns of the design."""
    models_variance = False
    """Whether the model gives each row's variance, so that skewed residuals are expected."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abstractmethod
    def fit(self, support: Indices) -> MeanFit:
        """Fit the model on the columns ``support``."""

    @abstractmethod
    def find_best_fits(self, k: int, search: SubsetSearch) -> Iterator[MeanFit]:
        """Yield fits with k features, or nothing if the data give no evidence for the model.

        ``search`` is the subset search of the linear model.
        """


class Linear(MeanModel):
    """The mean is linear in the features."""

    name = "linear"
    is_linear = True

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.regression = Regression(problem.design, problem.y)
        self._forward_supports: dict[int, Indices] = {}

    def fit(self, support: Indices) -> MeanFit:
        return self._build_mean_fit(SupportFit(self.regression, support))

    def find_best_fits(self, k: int, search: SubsetSearch) -> Iterator[MeanFit]:
        size = min(k, max([search.size, *(size for size in self._forward_supports if size <= k)]))
        if size > search.size:
            result = self.fit(self._forward_supports[size])
        else:
            result = self._build_mean_fit(search.fit(size))
        # The search stops at its precision limit or at the rank. Exact forward steps continue it.
        while size < k and result.saturation is None:
            fit, size = result.least_squares, size + 1
            if fit.partials.scored.any():
                result = self.fit(np.r_[fit.support, np.argmax(fit.partials.gains)])
                self._forward_supports[size] = result.least_squares.support
            else:
                result = MeanFit(fit, saturation=FullRankFit(len(fit.support)))
        yield result

    def _build_mean_fit(self, fit: SupportFit) -> MeanFit:
        saturation = ExactFit(len(fit.support)) if self._is_exact(fit) else None
        return MeanFit(fit, saturation=saturation, is_unweighted=True)

    def _is_exact(self, fit: SupportFit) -> bool:
        """Whether the residual is within the rounding error of the data."""
        problem, design = self.problem, self.problem.design
        if fit.rss > _MAX_ROUNDING_RSS * (problem.y @ problem.y):
            return False
        slopes = np.abs(fit.coef / design.norms[fit.support])
        column_errors = _bound_rounding_error(design.read_raw_columns(fit.support))
        error = _bound_rounding_error(problem.raw_y) + column_errors @ slopes
        return bool(fit.rss <= np.sum((error * design.row_scale) ** 2))


def residualise_terms(regression: Regression, terms: Floats) -> Floats:
    """Apply the row transforms of ``regression`` to raw columns, and project out its covariates."""
    return regression.residualise_vectors(regression.design.adjust(terms))


def fit_terms(
    regression: Regression, support: Indices, terms: Floats, owners: Sequence[Sequence[int]]
) -> SupportFit:
    """Fit raw columns ``terms``, each a function of the variables in its entry of ``owners``."""
    columns = residualise_terms(regression, terms)
    norms = np.linalg.norm(columns, axis=0)
    raw_norms = np.linalg.norm(terms, axis=0) * regression.design.row_scale.max()
    nonzero = np.flatnonzero(norms > _MIN_RESIDUALISED_NORM * raw_norms)
    columns = columns[:, nonzero] / norms[nonzero]
    kept = find_independent_columns(columns)
    return SupportFit(regression, support, columns[:, kept], [owners[i] for i in nonzero[kept]])


def solve_least_squares(terms: Floats, target: Floats) -> Floats:
    """Solve the normal equations. The columns of ``terms`` may be collinear, and of any scale."""
    gram = terms.T @ terms
    norms = np.sqrt(gram.diagonal()) + 1e-150
    scaled = gram / np.outer(norms, norms) + 1e-11 * np.eye(len(gram))
    return np.linalg.solve(scaled, target @ terms / norms) / norms


def find_best_supports(searches: list[SubsetSearch], k: int) -> list[Indices]:
    """Return the distinct best supports of size k."""
    for search in searches:
        search.run_restarts(k)
    supports = (np.sort(search.get_support(k)) for search in searches if k <= search.size)
    return list({support.tobytes(): support for support in supports}.values())


def _bound_rounding_error(values: Floats) -> Floats:
    """Non-integer values that float32 represents exactly are assumed to have been stored in it."""
    with np.errstate(over="ignore"):
        is_float32 = np.array_equal(values, values.astype(np.float32))
    if is_float32 and not np.array_equal(values, np.round(values)):
        return 2 * np.finfo(np.float32).eps * np.abs(values)
    # Float64 values are usually computed, and carry the accumulated error of that computation.
    return 100 * np.finfo(float).eps * np.abs(values)
