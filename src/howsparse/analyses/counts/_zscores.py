"""The public test and bound on z-scores."""

from collections.abc import Callable
from typing import Any, Literal

import numpy as np

from howsparse._checks import check_choice, check_count, check_probability
from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices
from howsparse.analyses.options import reject_row_options
from howsparse.data import DataSummary
from howsparse.methods.sequence import is_rejected
from howsparse.methods.zscores import (
    CountExceedsScores,
    EmptyIntermediateGrid,
    ZScores,
    find_first_intermediate_count,
)
from howsparse.results import MethodSummary, Part, PartName, SparsityBound, SparsityTest

ZMethod = Literal["combined", "threshold", "fourier", "intermediate"]
_takes_zscores = reject_row_options(
    "That keyword is for rows of data. A test of independent z-scores fits no model and draws "
    "nothing."
)
_TESTS: dict[PartName, Callable[[ZScores, Indices], tuple[Floats, Floats]]] = {
    "threshold": ZScores.run_threshold_test,
    "fourier": ZScores.run_fourier_test,
    "intermediate": ZScores.run_intermediate_test,
}
# Counts are tested in batches of doubling size. This limits memory and redundant work.
_MAX_BATCH_SIZE = 2**18


@_takes_zscores
def sparsity_test_from_zscores(z: Any, k0: int, *, method: ZMethod = "combined") -> SparsityTest:
    """Test that at most ``k0`` of independent z-scores have a non-zero mean.

    The alternative is that more do, however small their means. Each z-score is taken to be normal
    with variance 1. The level of "threshold" is exact, and holds under any dependence. That of the
    others is asymptotic in the number of z-scores, and needs independence: scores of correlated
    features, such as neighbouring variants, belong in `sparsity_test_from_summary`.

    Parameters
    ----------
    z : array or labelled series of shape (n_features,)
    k0 : int
        The largest count that the null hypothesis allows.
    method : {"combined", "threshold", "fourier", "intermediate"}
        "threshold" finds a few large means and "fourier" many small ones. "intermediate" lies
        between them, for counts of at least 4·√n_features. The default combines all three.

    Returns
    -------
    SparsityTest
        Its ``witness`` holds the positions or labels of the largest z-scores.

    References
    ----------
    Carpentier and Verzelen, arXiv 1901.08802, section 2.2.

    Examples
    --------
    >>> z = np.random.default_rng(0).standard_normal(10_000)
    >>> z[:1000] += 2
    >>> sparsity_test_from_zscores(z, 100).pvalue < 0.001
    True
    >>> sparsity_test_from_zscores(z, 1000).pvalue < 0.05
    False
    """
    k0, count = check_count("k0", k0), _ZScoreAnalysis(z, method)
    pvalues = count.test_counts(lambda counts, _: counts >= k0)
    fields = count.build_result_fields(pvalues, len(pvalues) - 1)
    statistic = min(fields["parts"], key=lambda part: part.pvalue).statistic
    return SparsityTest(k0=k0, pvalue=float(pvalues[-1]), statistic=statistic, **fields)


@_takes_zscores
def sparsity_bound_from_zscores(
    z: Any, *, confidence_level: float = 0.95, method: ZMethod = "combined"
) -> SparsityBound:
    """Bound from below the number of independent z-scores with a non-zero mean.

    The bound is the first count that `sparsity_test_from_zscores` does not reject, and rests on
    the same assumptions.

    Parameters
    ----------
    z : array or labelled series of shape (n_features,)
    confidence_level : float
    method : {"combined", "threshold", "fourier", "intermediate"}

    Returns
    -------
    SparsityBound

    Examples
    --------
    >>> z = np.random.default_rng(0).standard_normal(10_000)
    >>> z[:12] += 8
    >>> sparsity_bound_from_zscores(z).lower
    12
    """
    confidence_level = check_probability("confidence_level", confidence_level)
    count = _ZScoreAnalysis(z, method)
    pvalues = count.test_counts(
        lambda _, pvalues: np.logical_not(is_rejected(pvalues, confidence_level))
    )
    lower = len(pvalues) - 1
    fields = count.build_result_fields(pvalues, max(lower - 1, 0))
    return SparsityBound(lower=lower, confidence_level=confidence_level, **fields)


class _ZScoreAnalysis:
    """One method on one set of z-scores. The bound can be in the millions, so k is vectorised."""

    def __init__(self, z: Any, method: ZMethod) -> None:
        check_choice("method", method, ("combined", *_TESTS))
        values = _validate_zscores(z)
        self._method, self._size, self._scores = method, len(values), ZScores(values)
        self._labels = z.index if hasattr(z, "iloc") else None
        self._first = find_first_intermediate_count(self._size)

    def test_counts(self, should_stop: Callable[[Indices, Any], Any]) -> Floats:
        """Return the running maximum p-value for k = 0, 1, ... until it is 1 or ``should_stop``."""
        batches: list[Floats] = []
        start, largest = 0, 0.0
        while True:
            counts = np.arange(start, start + min(max(start, 64), _MAX_BATCH_SIZE))
            pvalues = np.maximum.accumulate(np.maximum(self._compute_pvalues(counts), largest))
            stops = np.flatnonzero((pvalues >= 1) | should_stop(counts, pvalues))
            if len(stops):
                return np.concatenate([*batches, pvalues[: stops[0] + 1]])
            batches.append(pvalues)
            start, largest = start + len(counts), pvalues[-1]

    def build_result_fields(self, pvalues: Floats, decisive: int) -> dict[str, Any]:
        """Return the fields common to tests and bounds, with the parts at count ``decisive``."""
        pvalues.flags.writeable = False
        largest = self._scores.find_largest(len(pvalues) - 1)
        parts = self._run_tests(np.array([decisive]))
        exact = self._method == "threshold"
        assumption = "normal z-scores of variance 1"
        return {
            "pvalues": pvalues,
            "witness": tuple((largest if self._labels is None else self._labels[largest]).tolist()),
            "parts": tuple(Part(name, float(s[0]), float(p[0])) for name, (s, p) in parts.items()),
            "method": MethodSummary(
                self._method,
                (assumption if exact else f"independent, {assumption}",),
                "exact" if exact else "asymptotic",
            ),
            "data": DataSummary(n_samples=0, n_features=self._size, fit_intercept=False),
            "note_records": self._list_notes(len(pvalues) - 1),
        }

    def _run_tests(self, counts: Indices) -> dict[PartName, tuple[Floats, Floats]]:
        if self._method == "intermediate":
            return {"intermediate": self._scores.run_standalone_intermediate_test(counts)}
        names = _TESTS if self._method == "combined" else (self._method,)
        return {name: _TESTS[name](self._scores, counts) for name in names}

    def _compute_pvalues(self, counts: Indices) -> Floats:
        pvalues = [pvalue for _, pvalue in self._run_tests(counts).values()]
        if self._method != "combined":
            return pvalues[0]
        # Half the level goes to the threshold test. The two sums share the other half.
        threshold, *sums = pvalues
        shared = np.minimum(*sums) * np.where(counts < self._first, 1, 2)
        return np.minimum(2 * np.minimum(threshold, shared), 1.0)

    def _list_notes(self, last: int) -> tuple[Record, ...]:
        if last >= self._size:
            return (CountExceedsScores(self._size),)
        if self._method == "intermediate" and last < self._first:
            return (EmptyIntermediateGrid(self._first),)
        return ()


def _validate_zscores(z: Any) -> Floats:
    try:
        values = np.asanyarray(z)
        if values.dtype.kind not in "fiuO":
            raise TypeError(f"its values have type {values.dtype}")
        values = np.ma.filled(values.astype(float, copy=False), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(f"z must hold real numbers, but {error}.") from error
    if values.shape[1:] not in ((), (1,)) or values.ndim == 0 or values.size == 0:
        raise InputError(f"z must be one non-empty column of z-scores; got shape {values.shape}.")
    values = values.ravel()
    bad = np.flatnonzero(~np.isfinite(values))
    if len(bad):
        raise InputError(
            f"z is missing or infinite at position {bad[0]} ({len(bad)} of {len(values)} values). "
            "Drop the missing ones, and give the infinite ones a large finite value."
        )
    if values.min() >= 0 and values.max() <= 1 and len(np.unique(values[:1000])) >= 30:
        raise InputError(
            "Every value of z lies between 0 and 1, as p-values do. Turn two-sided p-values into "
            "z-scores with scipy.stats.norm.isf(p / 2)."
        )
    return values
