"""The component tests, assumptions and required options of each method."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Literal

from howsparse.methods.paper import _independent, _ols, _printed, _residuals, _selected
from howsparse.methods.paper._analysis import CountTest, Split
from howsparse.results import PartName

Tests = Mapping[PartName, Callable[[Split], CountTest]]


class Assumption(Enum):
    """An assumption of a method. Its value is its clause in `MethodSummary.assumptions`."""

    INDEPENDENT = "features that are independent of each other"
    SEARCH = "that the search found the features that fit best"
    SPARSE_INVERSE = "a sparse inverse covariance of the features"


@dataclass(frozen=True)
class MethodSpecification:
    """One method: the Bonferroni union of its component tests."""

    tests: Tests
    assumptions: tuple[Assumption, ...] = ()
    """In addition to Gaussian errors and a known sigma."""
    calibration: Literal["exact", "asymptotic"] = "asymptotic"
    sigma: Literal["needed", "used", "unused"] = "unused"
    printed: Tests = field(default_factory=dict)
    """The decision rules as printed. Empty for methods without sample splitting."""


SPECIFICATIONS = {
    "threshold": MethodSpecification(
        {"threshold": _independent.build_threshold_test},
        (Assumption.INDEPENDENT,),
        "exact",
        printed={"threshold": _printed.build_threshold_rule},
    ),
    "chi2": MethodSpecification(
        {"chi2": _residuals.build_chi2_test},
        (Assumption.SEARCH,),
        sigma="needed",
        printed={"chi2": _printed.build_chi2_rule},
    ),
    "fourier": MethodSpecification(
        {"fourier": _independent.build_fourier_test},
        (Assumption.INDEPENDENT,),
        printed={"fourier": _printed.build_fourier_rule},
    ),
    "intermediate": MethodSpecification(
        {"intermediate": _independent.build_standalone_intermediate_test},
        (Assumption.INDEPENDENT,),
        printed={"intermediate": _printed.build_intermediate_rule},
    ),
    "independent": MethodSpecification(
        {
            "threshold": _independent.build_threshold_test,
            "chi2": _residuals.build_chi2_test,
            "fourier": _independent.build_fourier_test,
            "intermediate": _independent.build_intermediate_test,
        },
        (Assumption.INDEPENDENT, Assumption.SEARCH),
        sigma="needed",
        printed={
            "threshold": _printed.build_threshold_rule,
            "chi2": _printed.build_chi2_rule,
            "fourier": _printed.build_fourier_rule,
            "intermediate": _printed.build_intermediate_rule,
            "distance": _printed.build_distance_rule,
        },
    ),
    "infimum": MethodSpecification(
        {"infimum": _residuals.build_infimum_test}, (Assumption.SEARCH,), "exact", "needed"
    ),
    "ustat": MethodSpecification(
        {"ustat": _residuals.build_ustat_test},
        (Assumption.SEARCH,),
        printed={"ustat": _printed.build_ustat_rule},
    ),
    "refit": MethodSpecification(
        {"refit": _selected.build_refit_test},
        (Assumption.SEARCH,),
        printed={"refit": _printed.build_refit_rule},
    ),
    "general": MethodSpecification(
        {"refit": _selected.build_refit_test, "ustat": _residuals.build_ustat_test},
        (Assumption.SEARCH,),
        printed={"refit": _printed.build_refit_rule, "ustat": _printed.build_ustat_rule},
    ),
    "ols": MethodSpecification({"ols": _ols.build_ols_test}, calibration="exact", sigma="used"),
    "debiased": MethodSpecification(
        {"debiased": _selected.build_debiased_test}, (Assumption.SPARSE_INVERSE, Assumption.SEARCH)
    ),
}
