"""What a method receives and returns."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import get_args

import numpy as np

from howsparse._checks import check_choice, check_count, check_flag, resolve_seed
from howsparse._errors import InfeasibleError, InputError
from howsparse._random import spawn_stream
from howsparse._records import Record
from howsparse._types import Indices, Seed
from howsparse.covariance import ErrorModel, Noise, resolve_error_model
from howsparse.data import AS_GIVEN, Layout, Problem
from howsparse.models import Model
from howsparse.results import MethodName, MethodSummary, Part, WitnessFit


@dataclass(frozen=True)
class Settings:
    """The caller's options. None is the value of an option that was omitted."""

    method: MethodName
    seed: int
    error_model: ErrorModel
    selector: str | None = None
    n_splits: int | None = None
    constants: Mapping[str, float] | None = None
    model: Model | None = None
    background: bool | None = None
    """The keyword as given. ``error_model`` holds its effect; None leaves a default to the data."""

    @property
    def layout(self) -> Layout:
        """The paper's methods take X as it is, and a linear model counts its own coefficients."""
        if self.method != "witness":
            return AS_GIVEN
        return Layout(absorb=True, add_references=self.model != "linear", model=self.model)

    def list_model_keywords(self) -> tuple[tuple[str, object], ...]:
        """The keywords that determine the null model of the default test, with their values."""
        errors = self.error_model
        given = {"sigma": errors.sigma, "model": self.model, "background": self.background}
        # No value of a keyword turns the detection off and keeps the declared dependence.
        noise = [("noise", errors.noise)] if errors.is_detection_enabled else []
        return (*noise, *((name, value) for name, value in given.items() if value is not None))

    def spawn_stream(self, *key: int) -> np.random.Generator:
        """The random stream of one purpose, independent of all other uses of randomness."""
        return spawn_stream(self.seed, *key)


@dataclass(frozen=True)
class CountResult:
    """The evidence against "at most k", for one k."""

    pvalue: float
    statistic: float = float("nan")
    support: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    """The design's columns in the null model with the largest p-value."""
    parts: tuple[Part, ...] = ()
    certified: bool = False
    notes: tuple[Record, ...] = ()
    nonlinear_terms: tuple[Record, ...] = ()
    dependence_terms: tuple[Record, ...] = ()
    decided_by_dependence: bool = False
    """Whether the count would be rejected without the dependence that was detected."""


@dataclass(frozen=True)
class Procedure:
    """A method, set up on one problem."""

    summary: MethodSummary
    test_count: Callable[[int], CountResult]
    """Is called with k = 0, 1, 2, ... in order, and depends on neither k0 nor the level."""
    describe: Callable[[Indices], WitnessFit | None] | None = None
    """Fits the final witness."""
    transformed_problem: Problem | None = None
    """The problem that the default test uses: after the GLS transform of declared dependence."""


Method = Callable[[Problem, Settings], Procedure]


def make_settings(
    method: MethodName = "witness",
    noise: Noise | None = None,
    sigma: float | None = None,
    selector: str | None = None,
    n_splits: int | None = None,
    constants: Mapping[str, float] | None = None,
    rng: Seed = None,
    model: Model | None = None,
    background: bool | None = None,
) -> Settings:
    """Validate the options of the method."""
    check_choice("method", method, get_args(MethodName))
    background = None if background is None else check_flag("background", background)
    if model is not None:
        check_choice("model", model, get_args(Model))
    if method != "witness" and (background or model not in (None, "linear")):
        keyword = "background" if background else f"model={model!r}"
        raise InfeasibleError(
            f"method={method!r} assumes a linear model with independent Gaussian errors, so it "
            f"cannot honour {keyword}. Use the default method."
        )
    error_model = resolve_error_model(noise, sigma, bool(background))
    if error_model.is_gaussian and model not in (None, "linear"):
        raise InputError(f"model={model!r} has no Gaussian errors. Omit noise and sigma.")
    n_splits = None if n_splits is None else check_count("n_splits", n_splits, 1)
    seed = resolve_seed(rng)
    return Settings(method, seed, error_model, selector, n_splits, constants, model, background)
