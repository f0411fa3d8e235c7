"""Tests and bounds from summary statistics."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from howsparse._checks import check_count, check_probability
from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Indices, Label, Seed
from howsparse.analyses.options import limit_threads, reject_row_options
from howsparse.data import Problem
from howsparse.methods import start_method
from howsparse.methods.sequence import (
    Procedure,
    Progress,
    Settings,
    make_settings,
    run_bound,
    run_test,
)
from howsparse.methods.summary import (
    MISMATCH_CAUSES,
    Locus,
    SummaryDiagnostics,
    UndeclaredMismatchNote,
    allow_residual_mismatch,
    build_exact_regression,
    build_locus,
    compute_diagnostics,
    search_model_path,
)
from howsparse.results import SparsityBound, SparsityTest, WitnessFit

SAME_ROWS = "the correlations and the t statistics come from the very same rows"
_SUGGESTIVE_EVIDENCE, _CONCLUSIVE_EVIDENCE = 2.0, 30.0
"""Twice the log likelihood ratio for a mismatch. Matching summaries reach the first in about a
tenth of replicates, which costs only power. The second is a likelihood ratio of over a million."""
accept_summary_options = reject_row_options(
    "That keyword needs the rows. Summary statistics get the default test of a linear model, "
    "which counts every feature given; covariates must have been projected out before."
)


@accept_summary_options
def sparsity_test_from_summary(
    corr: Any,
    z: Any,
    n_samples: Any,
    k0: int,
    *,
    n_reference: Any = None,
    info: Any = None,
    feature_names: Sequence[Label] | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> SparsityTest:
    """Test that at most ``k0`` coefficients are non-zero, from correlations and t statistics.

    Where both come from the very same rows, this is `sparsity_test` with ``noise="gaussian"``,
    which depends on the data through these summaries alone. Beside effects of over 10 standard
    errors, a rejection must also survive errors of 0.05 in r. Where the correlations come from a
    reference panel, give ``n_reference``. The test then asks only whether a single feature remains
    significant, beyond the error of the correlations, and its level is asymptotic.

    Summaries that do not match are tested in that way too, with a note. A gross mismatch raises an
    `InputError` with the likely causes. A slight one that is not declared can go undetected.

    Parameters
    ----------
    corr : array or data frame of shape (n_features, n_features), or a list or dict of them
        The correlations of the features, not their squares. Several matrices are the panels of a
        study of mixed ancestry, whose weights are fitted to ``z``. They may be covariances of
        allele counts, which allows for the panels' allele frequencies.
    z : array or series of shape (n_features,)
        The t statistic of each feature in a regression of y on it and a constant, or its z-score
        in a logistic regression.
    n_samples : int or array of shape (n_features,)
        The number of rows behind each z-score, less the number of covariates if any were projected
        out.
    k0 : int
        The largest number of non-zero coefficients under the null.
    n_reference : int, or a list or dict of them, optional
        The number of rows of each separate panel that gave ``corr``.
    info : array of shape (n_features,), optional
        The imputation quality of each variant, up to 1. Lower values widen the null hypothesis.
    feature_names : sequence, optional
        By default those of ``corr`` or ``z``, or else positions.
    rng, n_jobs, progress
        As in `sparsity_test`.

    Returns
    -------
    SparsityTest
        Its coefficients are those of standardised features on a standardised response.

    Examples
    --------
    >>> import numpy as np
    >>> corr = np.array([[1.0, 0.8, 0.0], [0.8, 1.0, 0.0], [0.0, 0.0, 1.0]])
    >>> sparsity_test_from_summary(corr, [10.0, 8.0, 6.0], 5000, k0=1).pvalue < 0.001
    True
    """
    k0 = check_count("k0", k0)
    settings = _make_gaussian_settings(rng)
    with limit_threads(n_jobs):
        locus = build_locus(
            corr, z, n_samples, n_reference=n_reference, info=info, feature_names=feature_names
        )
        problem, notes = _find_exact_problem(locus)
        if problem is None:
            return search_model_path(locus, k0, notes).build_test(k0, settings.seed, progress)
        return run_test(problem, _start_exact_test(locus, problem, settings), k0, progress)


@accept_summary_options
def sparsity_bound_from_summary(
    corr: Any,
    z: Any,
    n_samples: Any,
    *,
    confidence_level: float = 0.95,
    n_reference: Any = None,
    info: Any = None,
    feature_names: Sequence[Label] | None = None,
    rng: Seed = None,
    n_jobs: int | None = None,
    progress: Progress = None,
) -> SparsityBound:
    """Bound the number of non-zero coefficients, from correlations and t statistics.

    Parameters
    ----------
    corr, z, n_samples, n_reference, info, feature_names, rng, n_jobs, progress
        As in `sparsity_test_from_summary`, which also has the assumptions.
    confidence_level : float, default 0.95
        The least chance that the bound does not exceed the true count.

    Returns
    -------
    SparsityBound

    Examples
    --------
    >>> import numpy as np
    >>> corr = np.array([[1.0, 0.8, 0.0], [0.8, 1.0, 0.0], [0.0, 0.0, 1.0]])
    >>> bound = sparsity_bound_from_summary(corr, [10.0, 8.0, 6.0], 5000)
    >>> bound.lower, bound.witness
    (2, (0, 2))
    """
    confidence_level = check_probability("confidence_level", confidence_level)
    settings = _make_gaussian_settings(rng)
    with limit_threads(n_jobs):
        locus = build_locus(
            corr, z, n_samples, n_reference=n_reference, info=info, feature_names=feature_names
        )
        problem, notes = _find_exact_problem(locus)
        if problem is None:
            return search_model_path(locus, notes=notes).build_bound(
                confidence_level, settings.seed, progress
            )
        return run_bound(
            problem, _start_exact_test(locus, problem, settings), confidence_level, progress
        )


def diagnose_summary(
    corr: Any,
    z: Any,
    n_samples: Any,
    *,
    n_reference: Any = None,
    info: Any = None,
    feature_names: Sequence[Label] | None = None,
) -> SummaryDiagnostics:
    """Compare each z-score with the one that the fitted effects and correlated features imply.

    Parameters
    ----------
    corr, z, n_samples, n_reference, info, feature_names
        As in `sparsity_test_from_summary`.

    Returns
    -------
    SummaryDiagnostics
        With ``outliers``, ``to_frame()`` and ``plot()``.

    Examples
    --------
    >>> import numpy as np
    >>> corr = 0.98 ** np.abs(np.subtract.outer(range(9), range(9)))
    >>> z = 12 * corr[2]
    >>> z[6] *= -1
    >>> diagnose_summary(corr, z, 50_000, n_reference=500).outliers
    (6,)
    """
    locus = build_locus(
        corr, z, n_samples, n_reference=n_reference, info=info, feature_names=feature_names
    )
    return compute_diagnostics(locus)


def build_summary_problem(
    corr: Any, z: Any, n_samples: Any, feature_names: Sequence[Label] | None
) -> Problem:
    """A regression that has these summaries, for methods that need them from the same rows."""
    exact = build_exact_regression(build_locus(corr, z, n_samples, feature_names=feature_names))
    if exact.problem is None or exact.evidence > _CONCLUSIVE_EVIDENCE:
        raise InputError(
            "corr and z do not match. Here both must come from the very same rows, at full "
            f"precision and with one sample size. {MISMATCH_CAUSES}"
        )
    return exact.problem


def _make_gaussian_settings(rng: Seed) -> Settings:
    # The rows are rotated, so a nonlinear term or a link in them would be meaningless.
    return make_settings(noise="gaussian", rng=rng, model="linear")


def _find_exact_problem(locus: Locus) -> tuple[Problem | None, tuple[Record, ...]]:
    """The equivalent regression if the summaries are from the same rows, and notes if not."""
    if locus.n_reference is not None:
        return None, ()
    exact = build_exact_regression(locus)
    if exact.evidence < _SUGGESTIVE_EVIDENCE:
        return exact.problem, ()
    return None, (UndeclaredMismatchNote(),)


def _start_exact_test(locus: Locus, problem: Problem, settings: Settings) -> Procedure:
    procedure = start_method(problem, settings)

    def describe_without_rows(*support: Indices) -> WitnessFit | None:
        fit = procedure.describe(*support) if procedure.describe else None
        return fit and replace(fit, fitted=None, residuals=None, leverage=None)

    summary = replace(procedure.summary, assumptions=(*procedure.summary.assumptions, SAME_ROWS))
    test_count = allow_residual_mismatch(locus, procedure.test_count)
    return replace(
        procedure, summary=summary, test_count=test_count, describe=describe_without_rows
    )
