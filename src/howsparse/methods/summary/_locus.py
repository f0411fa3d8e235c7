"""The summary statistics of one locus, on a common scale."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from howsparse._types import Floats, Indices, Label
from howsparse.methods.summary._correlations import Correlations

MIN_NOISE_VARIANCE = 0.05
"""With inexact correlations, a fit can appear to explain all of the variance of y."""


@dataclass(frozen=True, eq=False)
class Locus:
    """Validated summary statistics.

    With effects β in standard errors of the largest sample, `scores` has mean Rβ. Its covariance
    is R + diag(`missing_variance`) if each variant lacks a random subset of that sample. For
    nested subsets, that overstates the variance of a conditional score or equals it.
    """

    correlations: Correlations
    z: Floats
    sample_sizes: Floats
    info: Floats
    names: Sequence[Label]
    n_reference: float | None = None
    """The (effective) size of the reference panel, or None if none was declared."""
    panel_weights: tuple[tuple[Label, float], ...] = ()
    covariates: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The last variants. They are in every model, and are neither counted nor tested."""

    @property
    def n_variants(self) -> int:
        """The number of variants that can be counted."""
        return len(self.z) - len(self.covariates)

    @cached_property
    def max_sample_size(self) -> float:
        return float(self.sample_sizes.max())

    @cached_property
    def scores(self) -> Floats:
        """√max_sample_size times each correlation with y. Unlike z, this is linear in y."""
        return self.z * np.sqrt(self.max_sample_size / (self.sample_sizes - 2 + self.z**2))

    @cached_property
    def missing_variance(self) -> Floats:
        """The variance that its missing samples add to each score."""
        return self.max_sample_size / self.sample_sizes - 1

    @property
    def sampling_error(self) -> float:
        """The standard deviation of the difference in r between the study and the panel."""
        return float(np.sqrt(1 / self.max_sample_size + 1 / (self.n_reference or np.inf)))

    @property
    def selection_penalty(self) -> float:
        """The χ² that the best of the variants reaches by chance."""
        return 2 * float(np.log(len(self.z) + 1))

    def compute_noise_variance(self, explained: Floats | float) -> Floats:
        """The residual variance of y, for a model whose χ² is ``explained``."""
        return np.maximum(1 - np.asarray(explained) / self.max_sample_size, MIN_NOISE_VARIANCE)

    def convert_to_z(self, scores: Floats) -> Floats:
        """The inverse of `scores`."""
        unexplained = np.maximum(self.max_sample_size - scores**2, 1)
        return scores * np.sqrt((self.sample_sizes - 2) / unexplained)
