"""What the caller's keywords declare about the errors."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from howsparse._checks import check_choice, check_positive
from howsparse._errors import InputError

Noise = Literal["robust", "gaussian"]


@dataclass(frozen=True)
class ErrorModel:
    """The assumptions on the errors. The default makes none that the data can contradict."""

    is_independent: bool = False
    """Whether the rows are declared independent, so that no dependence is detected."""
    is_gaussian: bool = False
    """Whether the errors are declared normal and homoskedastic."""
    sigma: float | None = None
    """Their standard deviation, where it is known."""
    has_background: bool = False
    """Whether they include a random effect of all features, with covariance XXᵀ."""
    is_detection_enabled: bool = True
    """False keeps the declared dependence, and detects no other."""
    may_detect_background: bool = True
    """False where X is a genomic region: rows that are similar in it only share a haplotype."""

    @property
    def detects_dependence(self) -> bool:
        """Whether undeclared dependence is detected and allowed for."""
        return self.is_detection_enabled and not self.is_independent

    @property
    def noise(self) -> Noise | None:
        """The value of the keyword ``noise`` that declares this model."""
        if self.is_gaussian:
            return "gaussian"
        return "robust" if self.is_independent else None


GAUSSIAN_ERRORS = ErrorModel(is_independent=True, is_gaussian=True)


def resolve_error_model(
    noise: Noise | None = None, sigma: float | None = None, background: bool = False
) -> ErrorModel:
    """Validate ``noise``, ``sigma`` and ``background``, and decide what they imply."""
    if not isinstance(background, bool | np.bool_):
        raise InputError(f"background must be True or False; got {background!r}.")
    if background and (sigma is not None or noise == "gaussian"):
        raise InputError(
            "background=True adds a random effect with an estimated variance, but "
            "noise='gaussian' and sigma declare a known error distribution. Omit those two."
        )
    if noise is not None:
        check_choice("noise", noise, get_args(Noise))
    if sigma is None:
        return ErrorModel(
            is_independent=noise is not None,
            is_gaussian=noise == "gaussian",
            has_background=bool(background),
        )
    sigma = check_positive("sigma", sigma)
    if noise == "robust":
        raise InputError(
            "sigma declares Gaussian errors with a known standard deviation, which contradicts "
            "noise='robust'. Omit one of them."
        )
    return ErrorModel(is_independent=True, is_gaussian=True, sigma=sigma)
