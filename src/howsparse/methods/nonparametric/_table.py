"""The features of a problem in the encodings that trees and score tests need."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from howsparse._types import Floats, Indices, Mask
from howsparse.data import Problem
from howsparse.design import Design
from howsparse.models import read_covariate_columns

MIN_ROW_COUNT = 5
"""A term that is nonzero on fewer rows is not tested, since it cannot be told from outliers."""
GRID_SIZE = 4
"""The number of bins of each feature in the grid of a pair."""
_MAX_TESTED_LEVELS = 128  # Each level of a category takes one vector. The rarest ones are omitted.
_MAX_BASIS_LEVELS = 4  # Only the most frequent levels have enough rows for an interaction.
_BIN_COUNT = 6  # Finer bins spread an effect over too many degrees of freedom.
_QUANTILE_SAMPLE_SIZE = 2048  # The location and scale of a transform need not be exact.


@dataclass(frozen=True, eq=False)
class Feature:
    """One variable: numeric columns, or the codes of a category."""

    columns: Floats
    """Standardised, of shape (n, width). A category has none."""
    codes: Indices | None = None
    """The level of each row, in order of decreasing frequency."""
    missing_mask: Mask | None = None
    proxy_correlation: float = 0.0
    """If values are missing: the largest absolute correlation with a column of another feature."""

    @classmethod
    def from_columns(cls, values: Floats) -> Self:
        """Encode raw columns. Several mutually exclusive indicators become a category."""
        if values.shape[1] > 1:
            is_one = values == 1
            if np.all(is_one | (values == 0)) and is_one.sum(axis=1).max() == 1:
                codes = np.where(is_one.any(axis=1), is_one.argmax(axis=1) + 1, 0)
                ranks = np.argsort(np.argsort(-np.bincount(codes), kind="stable"))
                return cls(np.empty((len(values), 0)), ranks[codes])
        centred = values - values.mean(axis=0)
        return cls(centred / (centred.std(axis=0) + 1e-300))

    @cached_property
    def linear_terms(self) -> Floats:
        """The columns, or the indicators of the levels, without those that rest on a few rows."""
        if self.codes is not None:
            return self._build_indicators(_MAX_TESTED_LEVELS)
        row_counts = np.count_nonzero(self.columns != np.median(self.columns, axis=0), axis=0)
        return self.columns[:, row_counts >= MIN_ROW_COUNT].astype(np.float32)

    @cached_property
    def basis(self) -> Floats:
        """A few centred, bounded functions, whose products are the nonlinear terms."""
        if self.codes is None:
            return build_bounded_basis(self.columns[:, :_MAX_BASIS_LEVELS])
        indicators = self._build_indicators(_MAX_BASIS_LEVELS)
        return indicators - indicators.mean(axis=0)

    @cached_property
    def bins(self) -> Floats:
        """For one numeric column with over two values: the indicators of its quantile bins."""
        if self.columns.shape[1] != 1 or self.basis.shape[1] < 2:
            return np.empty((len(self.columns), 0), np.float32)
        return self._build_bins(_BIN_COUNT)

    @cached_property
    def coarse_bins(self) -> Floats:
        """The indicators of a few bins or levels, whose products are the cells of a grid."""
        if self.codes is not None:
            codes = np.minimum(self.codes, GRID_SIZE - 1)
            return (codes[:, None] == np.arange(codes.max() + 1)).astype(np.float32)
        return self._build_bins(GRID_SIZE)

    def _build_bins(self, count: int) -> Floats:
        column = self.columns[:, 0]
        sample = column[:: -(-len(column) // _QUANTILE_SAMPLE_SIZE)]
        edges = np.unique(np.quantile(sample, np.arange(1, count) / count))
        # A value that is tied with an edge joins the bin below it, unless it is the maximum.
        codes = np.searchsorted(np.minimum(edges, np.nextafter(column.max(), -np.inf)), column)
        frequent = np.flatnonzero(np.bincount(codes) >= MIN_ROW_COUNT)
        return (codes[:, None] == frequent).astype(np.float32)

    @cached_property
    def ranks(self) -> Floats | None:
        """For a single numeric column: its centred mid-ranks, with norm 1."""
        if self.columns.shape[1] != 1:
            return None
        _, codes, counts = np.unique(self.columns[:, 0], return_inverse=True, return_counts=True)
        ranks = (np.cumsum(counts) - counts / 2 - len(codes) / 2)[codes]
        return ranks / (np.linalg.norm(ranks) + 1e-300)

    def _build_indicators(self, max_levels: int) -> Floats:
        assert self.codes is not None
        level_count = int(np.count_nonzero(np.bincount(self.codes) >= MIN_ROW_COUNT))
        return (self.codes[:, None] == np.arange(min(level_count, max_levels))).astype(np.float32)


def build_bounded_basis(columns: Floats) -> Floats:
    """Return t = tanh of each robustly scaled column, and t² unless the column is binary.

    Both are centred. They are bounded so that no product of them rests on a few extreme rows.
    """
    functions = []
    for column in columns.T:
        sample = column[:: -(-len(column) // _QUANTILE_SAMPLE_SIZE)]
        median = np.median(sample)
        scale = 2 * np.abs(sample - median).mean() or np.ptp(column) or 1.0
        bounded = np.tanh(((column - median) / scale).astype(np.float32))
        functions.append(bounded - bounded.mean())
        if np.any((column > column.min()) & (column < column.max())):
            functions.append(np.square(functions[-1]) - functions[-1].var())
    return concatenate_columns(len(columns), (function[:, None] for function in functions))


def concatenate_columns(row_count: int, parts: Iterable[Floats]) -> Floats:
    """Stack any number of matrices side by side."""
    return np.hstack([np.empty((row_count, 0), np.float32), *parts])


class FeatureTable:
    """Reads the variables of a problem on first use. Its rows are not transformed.

    ``row_scale`` holds the square roots of any weights in addition to the caller's.
    """

    def __init__(self, problem: Problem, row_scale: Floats | None = None) -> None:
        self.problem = problem
        self.design: Design = problem.design
        self.row_count = problem.design.n_samples
        self.weights = (problem.design.row_scale * (1 if row_scale is None else row_scale)) ** 2
        self.weights /= self.weights.mean()
        self.widths = np.bincount(problem.design.variables)
        self._features: dict[int, Feature] = {}

    def get_features(self, variables: Sequence[int]) -> list[Feature]:
        """Return the encodings of ``variables``."""
        design = self.design
        if unread := [variable for variable in variables if variable not in self._features]:
            index = design.get_variable_columns(np.array(unread))
            splits = np.cumsum(self.widths[unread])[:-1]
            values = np.hsplit(design.read_raw_columns(index), splits)
            for variable, own_index, own_values in zip(
                unread, np.split(index, splits), values, strict=True
            ):
                feature = Feature.from_columns(own_values)
                if design.missing_counts[own_index].any():
                    feature = self._add_missing_mask(feature, own_index)
                self._features[variable] = feature
        return [self._features[variable] for variable in variables]

    def _add_missing_mask(self, feature: Feature, index: Indices) -> Feature:
        mask = self.design.get_missing_mask(index).any(axis=1)
        correlations = np.abs(self.design.correlate(self.design.read_columns(index)))
        correlations[index] = 0
        # Mean imputation attenuates a correlation by the square root of the observed proportion.
        correlation = min(correlations.max() / np.sqrt(max(1 - mask.mean(), 1e-6)), 1)
        return replace(feature, missing_mask=mask, proxy_correlation=float(correlation))

    @cached_property
    def responses(self) -> list[Floats]:
        """The vectors whose conditional means are modelled: y, or one for each class."""
        outcome = self.problem.outcome
        if outcome is None:
            return [self.problem.raw_y]
        has_plain_offset = outcome.offset is not None and outcome.family in ("logistic", "poisson")
        return [outcome.values] if has_plain_offset else list(outcome.null_scores.T)

    @cached_property
    def covariates(self) -> list[Feature]:
        """The covariates that may act nonlinearly, and interact with the features."""
        columns, outcome = list(read_covariate_columns(self.problem).T), self.problem.outcome
        if outcome is not None and outcome.offset is not None:
            columns.append(outcome.offset)
        return [Feature.from_columns(column[:, None]) for column in columns]

    def rank_variables(self, residual: Floats, include_squares: bool = False) -> Indices:
        """Order all variables by their marginal association with ``residual``, in one pass."""
        design = self.design
        vector = design.adjust(residual * self.weights / design.row_scale**2)
        vector *= np.sqrt(self.row_count) / (np.linalg.norm(vector) + 1e-300)
        z2 = np.square(design.correlate(vector))
        if include_squares:
            centred = (vector - vector.mean()).astype(np.float32)
            blocks = design.map_blocks(lambda block, _: block.correlate_squares(centred))
            # The square of a standardised normal column has variance 2 / n².
            z2 = np.maximum(z2, np.concatenate(list(blocks)) ** 2 * self.row_count / 2)
        excess = (np.bincount(design.variables, z2) - self.widths) / np.sqrt(self.widths)
        return np.argsort(-excess, kind="stable")
