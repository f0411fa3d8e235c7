"""The mismatch that the null hypothesis allows, from the panel's size and the mixed model."""

from dataclasses import dataclass

import numpy as np

from howsparse._errors import InputError
from howsparse._records import Record
from howsparse._types import Floats, Indices, Mask
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._mixed_model import (
    DEFAULT_ERROR,
    MIN_NUGGET,
    NUGGET_RATIO,
    MixedModel,
)
from howsparse.methods.summary._notes import ExcessMismatchNote, OutlierNote, SignErrorNote

MISMATCH_CAUSES = (
    "Likely causes are flipped signs, r² in place of r, another order of the features, a wrong "
    "n_samples, or covariates that were projected out of z but not of corr."
)
_MAX_ATTENUATION = 0.3
"""A variant typed in half of the samples loses 1 − √½ of its score. Between public panels and a
real cohort, correlations above 0.9 fell by up to 0.27."""
_FULL_ATTENUATION_ERROR = 0.05
"""The error in r from which all of that attenuation is allowed: that of a panel of 400."""
_MAX_SCALE_ERROR = 0.15
"""A larger estimate from the scale alone reflects attenuated clusters of proxies, which the
interval covers already."""
_MAX_UNDECLARED_ERROR = 0.12
"""That of a panel of 70. Without a declared panel, more points to covariates or to a fault."""
_MAX_NUGGET_ERROR = 0.3
"""At this error in r, the correlations say little about the z-scores."""
_MAX_OUTLIER_RATE, _MIN_GROSS_OUTLIERS = 1 / 3, 10
"""With more outliers, the remaining variants need not be the correct ones."""
_MIN_GROSS_SCALE = 2.0
"""With weak effects, a small excess of variance gives a large and imprecise error in r."""
_UNDECLARED_FACTOR = 1.5
"""A mismatch without a declared panel often comes from covariates. It then lies in a few
directions, and the estimate, which averages over all, understates it."""
_EIGENVALUE_BIAS = 2.0
"""With d dimensions and n samples, the nugget is up to about this multiple of scale · d/n."""
_UPPER_QUANTILE = 1.645
_MIN_SIGN_ERRORS = 2
"""So many reversed signs suggest further ones, among variants without proxies to reveal them."""


@dataclass(frozen=True, eq=False)
class Tolerance:
    """The mismatch that the null hypothesis allows."""

    correlation_error: float
    """The standard deviation of the error in r."""
    attenuation: float
    """The proportion by which the mean of a score may fall short of its prediction."""
    member_scores: Floats
    """Shape (m, p): the scores that a variant may have as a member. The first is as observed.

    The second differs from it for outliers, and serves for the covariates.
    """
    outliers: Indices
    """Variants that may be members, and whose residuals are not tested."""
    allows_sign_errors: bool = False
    notes: tuple[Record, ...] = ()


def estimate_tolerance(locus: Locus, model: MixedModel) -> Tolerance:
    """The error in r is at least the sampling error and the estimate from the locus.

    It is also at least `DEFAULT_ERROR`, unless the locus excludes that with 95% confidence.
    """
    scale_error, nugget_error, upper_limit = _estimate_errors(locus, model)
    sampling_error = locus.sampling_error
    estimate = max(min(scale_error, _MAX_SCALE_ERROR), nugget_error)
    factor = _UNDECLARED_FACTOR if locus.n_reference is None else 1
    error = max(sampling_error, factor * estimate, min(upper_limit, DEFAULT_ERROR))
    attenuation = _MAX_ATTENUATION
    if not len(model.outliers):
        attenuation *= min(error / _FULL_ATTENUATION_ERROR, 1)

    scores, is_reversed = locus.scores, find_reversed_signs(locus, model)
    corrected = scores.copy()
    corrected[model.outliers] = model.expected_scores[model.outliers]
    corrected[is_reversed] = -scores[is_reversed]
    allows_sign_errors = bool(is_reversed.sum() >= _MIN_SIGN_ERRORS)
    options = [scores, corrected, scores / np.sqrt(locus.info), *[-scores] * allows_sign_errors]

    notes: list[Record] = []
    strongest_first = model.outliers[np.argsort(-np.abs(scores - corrected)[model.outliers])]
    if flipped := [locus.names[j] for j in strongest_first if is_reversed[j]]:
        notes.append(SignErrorNote(tuple(flipped), allows_sign_errors))
    if others := [locus.names[j] for j in strongest_first if not is_reversed[j]]:
        notes.append(OutlierNote(tuple(others)))
    is_excess = estimate > 2 * sampling_error and _is_significant(locus, model, sampling_error)
    if is_excess and locus.n_reference is not None:
        notes.append(ExcessMismatchNote(round(locus.n_reference), float(estimate)))
    return Tolerance(
        float(error),
        attenuation,
        np.array(options),
        model.outliers,
        allows_sign_errors,
        tuple(notes),
    )


def build_default_tolerance(locus: Locus) -> Tolerance:
    """The tolerance for a real panel, where the mismatch is not estimated."""
    error = max(locus.sampling_error, DEFAULT_ERROR)
    return Tolerance(error, _MAX_ATTENUATION, np.tile(locus.scores, (2, 1)), np.empty(0, np.intp))


def check_mismatch(locus: Locus, model: MixedModel) -> None:
    """Raise `InputError` where the mismatch is too large for any count to be trusted."""
    scale_error, nugget_error, _ = _estimate_errors(locus, model)
    is_gross = nugget_error > _MAX_NUGGET_ERROR and model.nugget > 1
    advice = ""
    if locus.n_reference is None:
        noise_variance = float(locus.compute_noise_variance(model.explained))
        is_gross |= (
            scale_error > _MAX_UNDECLARED_ERROR and model.scale > _MIN_GROSS_SCALE * noise_variance
        )
        advice = " If corr comes from a reference panel, give its size as n_reference."
    if len(model.outliers) > max(_MAX_OUTLIER_RATE * len(locus.z), _MIN_GROSS_OUTLIERS):
        raise InputError(
            f"corr and z do not match: {len(model.outliers):,} of the {len(locus.z):,} z-scores "
            f"contradict those of correlated features. {MISMATCH_CAUSES}{advice}"
        )
    if is_gross:
        raise InputError(
            "corr and z do not match: they imply errors in r of about "
            f"{min(max(scale_error, nugget_error), 1):.2f}. {MISMATCH_CAUSES}{advice}"
        )


def find_reversed_signs(locus: Locus, model: MixedModel) -> Mask:
    """A mask of the outliers that the opposite sign would bring close to their expected score."""
    scores, expected = locus.scores[model.outliers], model.expected_scores[model.outliers]
    is_reversed = np.zeros(len(locus.z), bool)
    is_reversed[model.outliers] = np.abs(scores + expected) < np.abs(scores - expected) / 4
    return is_reversed


def _compute_explained(locus: Locus, model: MixedModel) -> float:
    """The χ² to which the excess variance is attributed."""
    marginal, explained = locus.scores**2 / (1 + locus.missing_variance), model.explained
    if locus.n_reference is None:
        # Covariates that were projected out of z alone are fitted by effects that cancel.
        explained = min(explained, float(marginal[model.support].sum()))
    # A large mismatch hides effects from the mixed model.
    return max(explained, float(marginal.max()), 1)


def _compute_expected_nugget(locus: Locus, model: MixedModel) -> float:
    """The nugget that sampling gives: a panel's small eigenvalues are biased towards zero."""
    if locus.n_reference is None:
        return MIN_NUGGET
    scale = 1 + model.explained / locus.n_reference
    return MIN_NUGGET + scale * min(_EIGENVALUE_BIAS * model.effective_rank / locus.n_reference, 1)


def _estimate_errors(locus: Locus, model: MixedModel) -> tuple[float, float, float]:
    """The error in r implied by the scale, by the nugget, and by the scale's upper limit."""
    explained = _compute_explained(locus, model)
    noise_variance = float(locus.compute_noise_variance(explained))
    upper_scale = model.scale * (1 + _UPPER_QUANTILE * np.sqrt(2 / max(model.scale_df, 1)))
    nugget = (model.nugget - _compute_expected_nugget(locus, model)) / NUGGET_RATIO
    excess = np.array([model.scale - noise_variance, nugget, upper_scale - noise_variance])
    return tuple(np.sqrt(excess.clip(0) / explained).tolist())


def _is_significant(locus: Locus, model: MixedModel, sampling_error: float) -> bool:
    """Whether a variance component is well above what the sampling error gives."""
    explained = _compute_explained(locus, model)
    expected = float(locus.compute_noise_variance(explained)) + sampling_error**2 * explained
    excess_nugget = model.nugget - _compute_expected_nugget(locus, model)
    is_scale_large = model.scale > expected * (1 + 3 * np.sqrt(2 / max(model.scale_df, 1)))
    return bool(is_scale_large or excess_nugget > NUGGET_RATIO * expected)
