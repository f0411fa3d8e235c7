"""Data from which covariates were regressed out before the call.

X and y then lie in a subspace, and the residual has fewer degrees of freedom than it seems to.
Directions that are orthogonal to both restore the count when they are added as covariates. For
Gaussian errors any such directions are as good as the ones that were removed.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Floats
from howsparse.data._problem import Problem
from howsparse.design import Design, remove_projection
from howsparse.storage import check_memory

_MAX_DETECTION_ROWS = 4096  # Up to here the default test forms XXᵀ in any case.
# Relative to the mean eigenvalue. Values rounded to a tenth of their standard deviation give 1e-3.
_MAX_NULL_EIGENVALUE = 3e-3
_MIN_SPECTRAL_GAP = 20  # Adjacent eigenvalues of noisy or smooth data have far smaller ratios.
_MAX_VARIANCE_RATIO = 0.02  # Of y in the null space, to y along the smallest other eigenvectors.
_SIGNIFICANCE_LEVEL = 1e-4
_MIN_RANK = 6  # A smaller rank is a few latent factors, and a y without noise.
_RELATIVE_RIDGE = 1e-6  # Of the Gram matrix's norm, which exceeds its float32 rounding error.


@dataclass(frozen=True)
class ResidualisedData(Record):
    """X and y are orthogonal to ``covariate_count`` directions, which is more than declared."""

    covariate_count: int


def restore_removed_covariates(
    build_problem: Callable[[Floats | None], Problem], detects: bool = True
) -> Problem:
    """Build the problem, with a covariate for each direction that was regressed out beforehand.

    ``build_problem`` takes the orthonormal basis of the covariates, or None for the caller's.
    Without ``detects``, only declared directions are restored.
    """
    problem = build_problem(None)
    if problem.n_covariates_removed:
        if problem.outcome is not None or len(np.unique(problem.raw_y)) <= 2:
            raise InputError(
                f"n_covariates_removed={problem.n_covariates_removed} declares that y holds "
                "residuals, but y is binary, categorical, censored or has an offset. Pass the "
                "covariates themselves as covariates."
            )
        directions = _find_removed_directions(problem)
        problem = build_problem(np.hstack([problem.design.basis, directions]))
    null_space = (
        detect_removed_directions(problem.design, problem.y, problem.raw_y, problem.df)
        if detects
        else None
    )
    if null_space is None:
        return problem
    problem = build_problem(np.linalg.qr(np.hstack([problem.design.basis, null_space]))[0])
    note = ResidualisedData(problem.n_covariates_removed + null_space.shape[1])
    notes = (*problem.summary.note_records, note)
    return replace(problem, summary=replace(problem.summary, note_records=notes))


def _find_removed_directions(problem: Problem) -> Floats:
    """Find orthonormal directions for the ``n_covariates_removed`` that the caller declared."""
    design, count = problem.design, problem.n_covariates_removed
    row_count, column_count = design.n_samples, design.n_features
    check_memory(
        24 * min(row_count, column_count) ** 2,
        f"n_covariates_removed with {row_count:,} rows and {column_count:,} columns",
    )
    project = _build_null_space_filter(design)
    y = problem.y[:, None] / np.linalg.norm(problem.y)
    directions: Floats = np.random.default_rng(0).standard_normal((row_count, count))
    # A null space of over ``count`` dimensions holds part of y, which comes first and is dropped.
    is_tall = problem.df - column_count > count
    if is_tall or np.square(project(y)).sum() > _MAX_VARIANCE_RATIO / problem.df:
        directions = np.hstack([y, directions])
    for _ in range(3):
        directions = np.linalg.qr(design.project(project(directions)))[0]
    return np.linalg.qr(remove_projection(y, directions[:, -count:]))[0]


def _build_null_space_filter(design: Design) -> Callable[[Floats], Floats]:
    """Build ε(XXᵀ + εI)⁻¹ from the smaller Gram matrix. It keeps the left null space of X."""
    from scipy.linalg import cho_factor, cho_solve

    is_wide = design.n_samples <= design.n_features
    gram = (design.compute_row_gram() if is_wide else design.compute_column_gram()).astype(float)
    ridge = _RELATIVE_RIDGE * np.linalg.norm(gram)
    gram[np.diag_indices_from(gram)] += ridge
    solve = partial(cho_solve, cho_factor(gram, overwrite_a=True))
    if is_wide:
        return lambda values: ridge * solve(values)
    return lambda values: values - design.combine(solve(design.correlate(values)))


def detect_removed_directions(design: Design, y: Floats, raw_y: Floats, df: int) -> Floats | None:
    """Find the left null space of a wide X, if y is orthogonal to it up to rounding."""
    from scipy.special import fdtr

    is_wide = df <= design.n_features and design.n_samples <= _MAX_DETECTION_ROWS
    # Rows that are equal in X often agree in a discrete y as well.
    if not is_wide or 4 * len(np.unique(raw_y)) < len(y):
        return None
    spaces = design.get_cached(_split_spectrum, partial(_split_spectrum, design, df))
    if spaces is None:
        return None
    null_space, reference = spaces
    ratio = np.mean((y @ null_space) ** 2) / np.mean((y @ reference) ** 2)
    pvalue = fdtr(null_space.shape[1], reference.shape[1], ratio)
    return null_space if ratio < _MAX_VARIANCE_RATIO and pvalue < _SIGNIFICANCE_LEVEL else None


def _split_spectrum(design: Design, df: int) -> tuple[Floats, Floats] | None:
    """The eigenvectors of XXᵀ below a spectral gap near zero, and the lower half of the others."""
    from scipy.linalg.lapack import spotrf

    gram = design.compute_row_gram()
    mean_eigenvalue = np.trace(gram) / df
    # The covariates are known null directions. Their eigenvalues are moved to the top.
    identity = np.eye(len(gram), dtype=np.float32)
    shifted = gram + 2 * mean_eigenvalue * (identity - design.project(identity))
    if spotrf(shifted - _MAX_NULL_EIGENVALUE * mean_eigenvalue * identity)[1] == 0:
        return None
    # Correlated columns give small eigenvalues without a gap, and then no vectors are needed.
    values = np.linalg.eigvalsh(shifted.astype(float))
    values = np.maximum(values, 1e-7 * values[-1])
    is_gap = values[1:] > _MIN_SPECTRAL_GAP * values[:-1]
    counts = 1 + np.flatnonzero(is_gap & (values[:-1] < _MAX_NULL_EIGENVALUE * mean_eigenvalue))
    if not len(counts) or df - counts[-1] < _MIN_RANK:
        return None
    count, vectors = counts[-1], np.linalg.eigh(shifted.astype(float))[1]
    return vectors[:, :count].copy(), vectors[:, count : (count + df) // 2].copy()
