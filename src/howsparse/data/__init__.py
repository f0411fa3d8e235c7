"""Validation and alignment of the caller's arguments, from which a `Problem` is built."""

from howsparse.data._align import JoinedRows, RowLabels, align_labels
from howsparse.data._analysis_sample import AnalysisSample, Response
from howsparse.data._arguments import read_column
from howsparse.data._cluster_candidates import has_repeated_values
from howsparse.data._column_map import ColumnMap
from howsparse.data._covariates import GroupCodeCovariate, TrendCovariate
from howsparse.data._entries import (
    MISSING_LABELS,
    check_sentinels,
    check_spellings,
    holds_categories,
    holds_option_lists,
    normalise_labels,
    normalise_text,
)
from howsparse.data._features import ExcludedColumns, group_by_role
from howsparse.data._groupings import Grouping
from howsparse.data._kinship import estimate_spectral_bounds
from howsparse.data._notes import (
    AddedReferenceLevels,
    BinaryCoding,
    DroppedRows,
    DuplicateRows,
    ImputedCovariates,
    ImputedFeatures,
    IncompleteRows,
    InfluentialRows,
    MissingCodeRows,
    MissingValueRows,
    ZeroWeightRows,
)
from howsparse.data._options import AS_GIVEN, DataOptions, Layout, Missing
from howsparse.data._prepare import (
    Responses,
    prepare_problem,
    prepare_problems,
    read_response,
    read_responses,
)
from howsparse.data._preprocessing import ResidualisedData, detect_removed_directions
from howsparse.data._problem import DataSummary, Problem
from howsparse.data._response import encode_glm_response, infer_glm_family
from howsparse.data._response_notes import (
    CensoredResponse,
    ClassResponse,
    OffsetScale,
    PossibleClassCodes,
)
from howsparse.data._response_outcome import Outcome, compute_midranks
from howsparse.data._schema import (
    Role,
    has_fractions,
    holds_unique_labels,
    infer_schema,
    is_id_name,
    is_label_name,
)
from howsparse.data._selection import ColumnSelector
from howsparse.data._sex import SexCovariate
from howsparse.data._time import parse_dates, rank_dates

__all__ = [
    "AS_GIVEN",
    "MISSING_LABELS",
    "AddedReferenceLevels",
    "AnalysisSample",
    "BinaryCoding",
    "CensoredResponse",
    "ClassResponse",
    "ColumnMap",
    "ColumnSelector",
    "DataOptions",
    "DataSummary",
    "DroppedRows",
    "DuplicateRows",
    "ExcludedColumns",
    "GroupCodeCovariate",
    "Grouping",
    "ImputedCovariates",
    "ImputedFeatures",
    "IncompleteRows",
    "InfluentialRows",
    "JoinedRows",
    "Layout",
    "Missing",
    "MissingCodeRows",
    "MissingValueRows",
    "OffsetScale",
    "Outcome",
    "PossibleClassCodes",
    "Problem",
    "ResidualisedData",
    "Response",
    "Responses",
    "Role",
    "RowLabels",
    "SexCovariate",
    "TrendCovariate",
    "ZeroWeightRows",
    "align_labels",
    "check_sentinels",
    "check_spellings",
    "compute_midranks",
    "detect_removed_directions",
    "encode_glm_response",
    "estimate_spectral_bounds",
    "group_by_role",
    "has_fractions",
    "has_repeated_values",
    "holds_categories",
    "holds_option_lists",
    "holds_unique_labels",
    "infer_glm_family",
    "infer_schema",
    "is_id_name",
    "is_label_name",
    "normalise_labels",
    "normalise_text",
    "parse_dates",
    "prepare_problem",
    "prepare_problems",
    "rank_dates",
    "read_column",
    "read_response",
    "read_responses",
]
