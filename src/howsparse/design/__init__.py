"""The standardised design: the one linear operator through which X is read."""

from howsparse.design._adjustment import (
    JITTER,
    SINGLE_PRECISION,
    Adjustment,
    remove_projection,
    subtract_product,
)
from howsparse.design._blocks import Block, DenseBlock, Strata
from howsparse.design._design import Design, check_design_memory
from howsparse.design._eigenvectors import (
    Eigenpairs,
    compute_leading_eigenvectors,
    compute_nystrom_factor,
    decompose_factor,
    decompose_psd,
    find_leading_subspace,
)
from howsparse.design._fixed_effects import FixedEffects
from howsparse.design._gls import RowTransform
from howsparse.design._reference import find_reference_levels
from howsparse.design._scaling import compute_reciprocal
from howsparse.design._spans import select_replacement_columns

__all__ = [
    "JITTER",
    "SINGLE_PRECISION",
    "Adjustment",
    "Block",
    "DenseBlock",
    "Design",
    "Eigenpairs",
    "FixedEffects",
    "RowTransform",
    "Strata",
    "check_design_memory",
    "compute_leading_eigenvectors",
    "compute_nystrom_factor",
    "compute_reciprocal",
    "decompose_factor",
    "decompose_psd",
    "find_leading_subspace",
    "find_reference_levels",
    "remove_projection",
    "select_replacement_columns",
    "subtract_product",
]
