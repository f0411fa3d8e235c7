"""The distribution of a simulated response that is not linear in its features."""

import math
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any, NamedTuple, get_args

import numpy as np
from numpy.random import Generator

from howsparse._checks import check_choice, check_count
from howsparse._errors import InputError
from howsparse._types import Floats, Mask
from howsparse.models import Model
from howsparse.simulation._response import check_numbers

RESPONSE_OPTIONS = ("model", "classes", "censoring", "offset")

_DEFAULT_CLASS_COUNT = 3
_DEFAULT_CENSORING = 0.3
_MAX_LOG_MEAN = 25.0  # Counts up to this are exact in float64, and their quantiles are computable.
_APPLICABLE_MODELS = {
    "classes": ("logistic", "multinomial", "ordinal"),
    "censoring": ("cox",),
    "offset": ("poisson",),
}


class SampledResponse(NamedTuple):
    """A response as numbers. Classes are coded 0 .. K−1."""

    values: Floats
    event: Mask | None = None


@dataclass(frozen=True, eq=False)
class ResponseModel:
    """A likelihood family, with the parameters that the linear predictor does not determine."""

    name: Model
    proportions: Floats
    """The probability of each class where the linear predictor is at its mean."""
    censoring: float
    """The expected proportion of censored rows."""
    offset: Floats
    """The log mean count where the linear predictor is at its mean: a scalar, or one per row."""

    @property
    def noise_scale(self) -> float:
        """The σ of the linear model that has the same information where there are no effects."""
        information: dict[str, Any] = {
            "logistic": np.mean(self.proportions * (1 - self.proportions)),
            "multinomial": np.mean(self.proportions * (1 - self.proportions)),
            "ordinal": (1 - np.sum(self.proportions**3)) / 3,
            "cox": 1 - self.censoring,
            "poisson": np.mean(np.exp(self.offset)),
        }
        return float(information[self.name]) ** -0.5

    @property
    def row_offsets(self) -> Floats | None:
        """The offset that a test needs, which a constant one is not."""
        return self.offset if self.offset.ndim else None

    def assign_predictors(self, coef: Floats) -> Floats:
        """Return ``coef`` with a column for each linear predictor.

        With unordered classes, the non-zero coefficients go to the classes in turn.
        """
        count = len(self.proportions) if self.name == "multinomial" else 1
        support, assigned = np.flatnonzero(coef), np.zeros((len(coef), count))
        assigned[support, np.arange(len(support)) % count] = coef[support]
        return assigned

    def sample_response(self, predictors: Floats, noise: Floats, rng: Generator) -> SampledResponse:
        """Sample by inverse transform of the standard normal ``noise``.

        Dependent noise then acts as a Gaussian copula, under which each row keeps its distribution.
        """
        from scipy.special import expit, logit, ndtr, softmax

        predictors, uniform = predictors - predictors.mean(axis=0), ndtr(noise)
        if self.name == "multinomial":
            cumulative = softmax(predictors + np.log(self.proportions), axis=1).cumsum(axis=1)
        elif self.name in ("logistic", "ordinal"):
            cumulative = expit(logit(self.proportions.cumsum().clip(0, 1)) - predictors)
        elif self.name == "poisson":
            return SampledResponse(self._sample_counts(predictors[:, 0], uniform))
        else:
            return self._sample_times(predictors[:, 0], uniform, rng)
        return SampledResponse(np.sum(uniform[:, None] > cumulative[:, :-1], axis=1, dtype=float))

    def label_values(self, values: Floats) -> Any:
        """Return sampled values in the type from which a test infers this model."""
        if self.name not in ("multinomial", "ordinal"):
            return values
        prefix = "class" if self.name == "multinomial" else "level"
        levels = np.array([f"{prefix} {code}" for code in range(len(self.proportions))])
        if self.name == "multinomial":
            return levels[values.astype(int)]
        import polars

        return polars.Series(levels[values.astype(int)], dtype=polars.Enum(levels.tolist()))

    def _sample_counts(self, predictor: Floats, uniform: Floats) -> Floats:
        from scipy.stats import poisson

        if self.offset.ndim and len(self.offset) != len(predictor):
            raise InputError(
                f"offset has {len(self.offset):,} entries, but {len(predictor):,} rows are "
                "simulated. For other numbers of rows, pass one number, the log of the mean count."
            )
        return poisson.ppf(uniform, np.exp(np.minimum(predictor + self.offset, _MAX_LOG_MEAN)))

    def _sample_times(self, predictor: Floats, uniform: Floats, rng: Generator) -> SampledResponse:
        """Exponential event times, and independent exponential censoring times."""
        from scipy.optimize import brentq
        from scipy.special import expit, logit

        times = -np.log(uniform) * np.exp(-predictor.clip(-_MAX_LOG_MEAN, _MAX_LOG_MEAN))
        if not self.censoring:
            return SampledResponse(times, np.ones(len(times), bool))
        centre, width = logit(self.censoring), np.abs(predictor).max() + 1
        log_rate = brentq(
            lambda x: expit(x - predictor).mean() - self.censoring, centre - width, centre + width
        )
        limits = rng.exponential(size=len(times)) * math.exp(-log_rate)
        return SampledResponse(np.minimum(times, limits), times <= limits)


def build_response_model(
    model: Any = None, classes: Any = None, censoring: Any = None, offset: Any = None
) -> ResponseModel | None:
    """Validate the options on the response that ``simulate`` documents. None means linear."""
    model = "linear" if model is None else model
    check_choice("model", model, get_args(Model))
    for name, value in (("classes", classes), ("censoring", censoring), ("offset", offset)):
        if value is not None and model not in _APPLICABLE_MODELS[name]:
            models = " or ".join(map(repr, _APPLICABLE_MODELS[name]))
            raise InputError(f"{name} needs a simulated model of {models}; got model={model!r}.")
    if model == "linear":
        return None
    censoring = _DEFAULT_CENSORING if censoring is None else censoring
    if not (isinstance(censoring, Real) and 0 <= float(censoring) < 1):
        raise InputError(f"censoring must be at least 0 and below 1; got {censoring!r}.")
    offsets = check_numbers("offset", np.atleast_1d(0.0 if offset is None else offset), 1)
    offsets = offsets.reshape(np.shape(offset))
    return ResponseModel(model, _read_proportions(classes, model), float(censoring), offsets)


def _read_proportions(classes: Any, model: str) -> Floats:
    if classes is None:
        classes = 2 if model == "logistic" else _DEFAULT_CLASS_COUNT
    if isinstance(classes, Integral):
        classes = np.ones(check_count("classes", classes, 2))
    sizes = check_numbers("classes", classes, 1)
    if len(sizes) < 2 or sizes.min() <= 0 or (model == "logistic" and len(sizes) > 2):
        count = "2" if model == "logistic" else "at least 2"
        raise InputError(
            f"With model={model!r}, classes must be a count of {count}, or that many positive "
            f"proportions; got {classes!r}."
        )
    return sizes / sizes.sum()
