"""The polygenic random effect: many small effects of the features outside a set."""

from dataclasses import dataclass

import numpy as np

from howsparse._types import Floats, Indices
from howsparse.covariance import DecomposedKinship, EffectSource, RandomEffect, RandomEffectTerm
from howsparse.data import AnalysisSample
from howsparse.design import (
    Design,
    compute_leading_eigenvectors,
    compute_nystrom_factor,
    decompose_factor,
    decompose_psd,
    find_leading_subspace,
)
from howsparse.storage import check_memory, to_dense

_MAX_EXACT_ROWS = 5000  # A larger eigendecomposition takes over half a minute on one core.
_APPROXIMATE_RANK = 768  # The GLS transform then costs about as much as the test's bootstrap.


@dataclass(frozen=True, eq=False)
class PolygenicEffect(DecomposedKinship):
    """A random effect whose covariance is XXᵀ of the nuisance features."""

    is_exact: bool
    """False where only the leading eigenvectors are kept."""

    def format_assumption(self, features: str = "the other features") -> str:
        """What the model assumes of ``features``, as a clause."""
        rank = "" if self.is_exact else f" of rank {len(self.effect.eigenvalues):,}"
        return (
            f"{features} have effects that are either large enough to be selected, or small and "
            f"random, so that they act as a kinship{rank}"
        )


class RelationshipMatrix:
    """XXᵀ of a sample's ungrouped design, from which sets of columns can be left out.

    Attributes
    ----------
    gram : ndarray
        XXᵀ or, with many more rows than columns or very many rows, its
        product with a basis of its leading eigenvectors.
    """

    def __init__(self, sample: AnalysisSample, design: Design) -> None:
        self._sample, self._kept = sample, design.kept
        self._probes: Floats | None = None
        self._is_exact = True
        if 2 * design.n_features < min(design.n_samples, _MAX_EXACT_ROWS):
            # Nyström's approximation is exact on a basis of the column space.
            self._probes = compute_leading_eigenvectors(design).vectors.astype(np.float32)
        elif design.n_samples > _MAX_EXACT_ROWS:
            self._is_exact = False
            self._probes = find_leading_subspace(design, _APPROXIMATE_RANK)
        self.gram = self._compute_gram(design)

    def exclude_columns(self, columns: Indices) -> Floats | None:
        """``gram`` without the sample's ``columns``, or None if no column remains."""
        excluded = np.intersect1d(self._kept, columns)
        if len(excluded) == len(self._kept):
            return None
        if not len(excluded):
            return self.gram
        design = self._sample.select_columns(excluded).build_ungrouped_design()
        return self.gram - self._compute_gram(design)

    def decompose_gram(self, gram: Floats, sample: AnalysisSample) -> PolygenicEffect:
        """The effect on the rows of ``sample``, with its declared kinship added at equal trace."""
        rows, kinship = np.searchsorted(self._sample.rows, sample.rows), sample.kinship
        gram = gram.astype(float)
        factor = None if self._probes is None else compute_nystrom_factor(self._probes, gram)[rows]
        if factor is not None and kinship is None:
            values, vectors = decompose_factor(factor)
        else:
            check_memory(32 * len(rows) ** 2, f"A polygenic effect on {len(rows):,} rows")
            matrix = gram[np.ix_(rows, rows)] if factor is None else factor @ factor.T
            if kinship is not None:
                kinship = to_dense(kinship)
                kinship = kinship * np.outer(sample.row_scale, sample.row_scale)
                matrix = matrix / np.trace(matrix) + kinship / np.trace(kinship)
            values, vectors = decompose_psd(matrix)
        source = EffectSource.NUISANCE_FEATURES
        if kinship is not None:
            source = EffectSource.NUISANCE_FEATURES_AND_KINSHIP
        effect = RandomEffect(RandomEffectTerm(source), vectors, values * len(rows) / values.sum())
        return PolygenicEffect(effect, sample.row_scale, self._is_exact)

    def _compute_gram(self, design: Design) -> Floats:
        if self._probes is None:
            return design.compute_row_gram()
        return design.multiply_row_gram(self._probes)
