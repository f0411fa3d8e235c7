"""Validation of each method's options, and the summary of its assumptions."""

from collections.abc import Iterable, Mapping

import numpy as np

from howsparse._checks import check_choice, check_positive, check_probability
from howsparse._errors import InfeasibleError, InputError
from howsparse._wording import format_count
from howsparse.data import Problem
from howsparse.methods.paper._analysis import Analysis
from howsparse.methods.paper._catalogue import SPECIFICATIONS, Assumption, MethodSpecification
from howsparse.methods.paper._fitting import SELECTORS
from howsparse.methods.paper._printed import DEFAULT_CONSTANTS
from howsparse.results import MethodSummary

_REQUIRED_CONSTANT = {
    "threshold": "c_t",
    "chi2": "c_chi",
    "fourier": "c_t",
    "intermediate": "c_t",
    "ustat": "c_u",
    "refit": "c_star",
}
_SELECTOR_CONSTANT = {"mcp": "c_eta", "scad": "c_eta", "l0": "c_0", "iterated": "c_sl"}


def check_options(analysis: Analysis, specification: MethodSpecification) -> None:
    """Raise for options that the method does not support."""
    settings = analysis.settings
    method = f"method={settings.method!r}"
    if settings.error_model.noise == "robust":
        raise InfeasibleError(
            f"{method} assumes Gaussian errors of one variance, so it cannot honour "
            "noise='robust'. Leave noise out, or use the default method."
        )
    _check_model(analysis.problem, method)
    if settings.selector is not None:
        check_choice("selector", settings.selector, SELECTORS)
        if "refit" not in specification.tests:
            supported = (name for name, other in SPECIFICATIONS.items() if "refit" in other.tests)
            raise InfeasibleError(f"{method} takes no selector; only {_join_names(supported)} do.")
    if not specification.printed and (settings.n_splits or 1) > 1:
        raise InfeasibleError(f"{method} splits no rows. Leave n_splits out.")
    if specification.sigma == "needed" and settings.error_model.sigma is None:
        raise InfeasibleError(
            f"{method} needs sigma, the known standard deviation of the noise. "
            'Pass it, or use "general" or the default method, which need none.'
        )
    if settings.constants is not None:
        _check_constants(analysis, specification, settings.constants)


def _check_model(problem: Problem, method: str) -> None:
    """Raise unless the rows are independent and each feature has one column."""
    if problem.outcome is not None:
        raise InfeasibleError(
            f"{method} assumes a linear model with Gaussian errors, so it cannot fit classes, "
            "censored times, or a GLM with an offset. Use the default method."
        )
    if problem.n_covariates_removed:
        raise InfeasibleError(
            f"{method} assumes independent rows, which regressing covariates out destroys, so it "
            "cannot honour n_covariates_removed. Pass the covariates, or use the default method."
        )
    for name in ("groups", "time", "kinship", "coordinates"):
        if getattr(problem, name) is not None:
            raise InfeasibleError(
                f"{method} assumes independent rows, so it cannot honour {name}. "
                "Use the default method."
            )
    widths = np.bincount(problem.design.variables)
    if widths.max() > 1:
        label = problem.variable_labels[int(widths.argmax())]
        raise InfeasibleError(
            f"{method} counts single columns, and {label!r} is one feature of {widths.max()} "
            "columns. Use the default method, or give its columns as numeric features of their own."
        )


def check_missing_values(problem: Problem, method: str, missing: str | None) -> None:
    """Raise if one of the paper's methods would run on imputed values without ``missing`` set."""
    counts = problem.design.missing_counts
    if method in SPECIFICATIONS and missing is None and counts.any():
        raise InfeasibleError(
            f"X has {format_count(int(counts.sum()), 'missing value')}, the first in column "
            f"{problem.labels[np.flatnonzero(counts)[0]]!r}, and method={method!r} would count "
            'imputation errors as further features. Pass missing="drop" to leave out '
            'those rows or missing="mean" to impute them anyway, or use the default method.'
        )


def _check_constants(
    analysis: Analysis, specification: MethodSpecification, constants: object
) -> None:
    method = f"method={analysis.settings.method!r}"
    if not specification.printed:
        raise InfeasibleError(f"The paper prints no rule for {method}. Leave constants out.")
    if not isinstance(constants, Mapping):
        raise InputError(f"constants must map names to numbers; got {constants!r}.")
    needed = {_REQUIRED_CONSTANT[name] for name in specification.tests}
    known = needed | {"delta"}
    if set(specification.tests) != {"refit"}:
        known |= {"alpha", "penalty"}
    if "intermediate" in specification.tests:
        known.add("l0")
    if "refit" in specification.tests:
        known.add(_SELECTOR_CONSTANT[analysis.selector])
    for name, value in constants.items():
        if name not in known:
            raise InputError(
                f"{method} has no constant {name!r}. It has {_join_names(sorted(known))}."
            )
        check = check_probability if name in DEFAULT_CONSTANTS else check_positive
        check(f"constants[{name!r}]", value)
    if missing := needed - set(constants):
        raise InputError(
            f"The printed rule of {method} needs a value for {_join_names(sorted(missing))} in "
            "constants, since the paper gives none. Leave constants out for a calibrated p-value."
        )


def _join_names(names: Iterable[str]) -> str:
    *first, last = map(repr, names)
    return f"{', '.join(first)} and {last}" if first else last


def compute_claimed_level(
    specification: MethodSpecification, constants: Mapping[str, float]
) -> float:
    """Return the level that the paper proves for a printed rule with large enough constants."""
    values = {**DEFAULT_CONSTANTS, **constants}
    # Each test on the square-root Lasso spends α, and they share its failure probability δ.
    on_lasso = len(specification.tests) - ("refit" in specification.tests)
    deltas = (on_lasso > 0) + ("refit" in specification.tests)
    return min(round(on_lasso * values["alpha"] + deltas * values["delta"], 15), 1.0)


def summarise_method(analysis: Analysis, specification: MethodSpecification) -> MethodSummary:
    """Return the method's assumptions and effective settings."""
    settings, printed = analysis.settings, analysis.settings.constants is not None
    # The printed rules use no best-subset search.
    applicable = [a for a in specification.assumptions if not printed or a is not Assumption.SEARCH]
    assumptions = ["independent Gaussian errors of one variance", *(a.value for a in applicable)]
    chosen: dict[str, object] = {"noise": "gaussian"}
    if uses_sigma(analysis, specification):
        assumptions.insert(
            1, f"that the noise has standard deviation {settings.error_model.sigma:g}"
        )
        chosen["sigma"] = settings.error_model.sigma
    if "refit" in specification.tests:
        chosen["selector"] = analysis.selector
    if specification.printed:
        chosen["n_splits"] = settings.n_splits or 1
    if settings.constants is not None:
        assumptions.append("that the constants given are large enough for the paper's theorems")
        chosen["constants"] = {name: float(value) for name, value in settings.constants.items()}
    # The OLS test is exact with t statistics, and approximate with their sum of squares.
    approximate = printed or (specification.sigma == "used" and "sigma" in chosen)
    calibration = "asymptotic" if approximate else specification.calibration
    return MethodSummary(
        settings.method, tuple(assumptions), calibration, tuple(chosen.items()), settings.seed
    )


def uses_sigma(analysis: Analysis, specification: MethodSpecification) -> bool:
    """Whether ``sigma`` was given and affects the result. The printed t, f and i use it."""
    in_rule = (
        analysis.settings.constants is not None
        and Assumption.INDEPENDENT in specification.assumptions
    )
    return analysis.settings.error_model.sigma is not None and (
        specification.sigma != "unused" or in_rule
    )
