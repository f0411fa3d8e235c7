"""The keywords that describe the data, declared once for every function that takes them."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from howsparse._checks import check_choice, check_count, check_flag

Missing = Literal["error", "drop", "mean"]


class DataOptions(TypedDict, total=False):
    """The keywords of `prepare_problem`. `Options` documents them."""

    covariates: Any
    fit_intercept: bool
    groups: Any
    sample_weight: Any
    missing: Missing | None
    time: Any
    kinship: Any
    coordinates: Any
    n_covariates_removed: int | None
    feature_groups: Any
    event: Any
    offset: Any


class Layout(NamedTuple):
    """The transformations of the caller's columns that a method supports."""

    absorb: bool = False
    """Whether a covariate with over 100 levels is absorbed as fixed effects, and not expanded into
    indicators. With ``kinship`` or ``coordinates`` none is."""
    recode: bool = True
    """Whether a frame's categorical columns become indicators, and IDs, text and dates drop out."""
    add_references: bool = True
    """Whether the omitted reference level of mutually exclusive indicators is added."""
    model: str | None = None
    """The keyword ``model``, which determines how the response is encoded."""


AS_GIVEN = Layout(recode=False, add_references=False)


def check_options(options: Mapping[str, Any]) -> None:
    """Validate the keywords as far as that needs no data."""
    known = DataOptions.__annotations__
    for keyword in options.keys() - known:
        raise TypeError(f"{keyword!r} is not among the data keywords: {', '.join(known)}.")
    if options.get("missing") is not None:
        check_choice("missing", options["missing"], get_args(Missing))
    check_flag("fit_intercept", options.get("fit_intercept", True))
    if options.get("n_covariates_removed") is not None:
        check_count("n_covariates_removed", options["n_covariates_removed"])
