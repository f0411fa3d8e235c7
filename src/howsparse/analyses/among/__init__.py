"""Conditional tests: counting within a set of features, with the others as nuisance features."""

from howsparse.analyses.among._conditional import (
    ConditionalTest,
    check_default_method,
    get_conditional_layout,
    start_conditional_test,
)
from howsparse.analyses.among._notes import NuisanceFeaturesNote, SpannedByNuisanceNote
from howsparse.analyses.among._nuisance import (
    MAX_COVARIATES,
    NuisanceModel,
    can_fit_all,
    fix_polygenic_variance,
    list_working_responses,
    select_nuisance_columns,
    select_strong_columns,
)
from howsparse.analyses.among._polygenic import PolygenicEffect, RelationshipMatrix
from howsparse.analyses.among._stepwise import fit_polygenic_covariance

__all__ = [
    "MAX_COVARIATES",
    "ConditionalTest",
    "NuisanceFeaturesNote",
    "NuisanceModel",
    "PolygenicEffect",
    "RelationshipMatrix",
    "SpannedByNuisanceNote",
    "can_fit_all",
    "check_default_method",
    "fit_polygenic_covariance",
    "fix_polygenic_variance",
    "get_conditional_layout",
    "list_working_responses",
    "select_nuisance_columns",
    "select_strong_columns",
    "start_conditional_test",
]
