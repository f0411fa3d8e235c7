"""Null distributions of the errors: Gaussian simulation and the wild (cluster) bootstrap."""

from howsparse.covariance.bootstrap._clusters import (
    MIN_ONE_MINUS_LEVERAGE,
    Clusters,
    GroupClusters,
    ScoreVariances,
    build_clusters,
)
from howsparse.covariance.bootstrap._distributions import (
    MIN_GROUPS,
    ErrorDistribution,
    FittedErrors,
    WildBootstrap,
    build_error_distribution,
)
from howsparse.covariance.bootstrap._replicates import (
    BATCH_SIZE,
    Batch,
    Replicates,
    build_shifts,
    mix_row,
)
from howsparse.covariance.bootstrap._robust import (
    bound_log_beta_tail,
    compute_huber_residuals,
    compute_huber_weights,
    compute_skewness_kurtosis,
    estimate_entropy_scale,
    estimate_robust_scale,
    measure_non_normality,
)

__all__ = [
    "BATCH_SIZE",
    "MIN_GROUPS",
    "MIN_ONE_MINUS_LEVERAGE",
    "Batch",
    "Clusters",
    "ErrorDistribution",
    "FittedErrors",
    "GroupClusters",
    "Replicates",
    "ScoreVariances",
    "WildBootstrap",
    "bound_log_beta_tail",
    "build_clusters",
    "build_error_distribution",
    "build_shifts",
    "compute_huber_residuals",
    "compute_huber_weights",
    "compute_skewness_kurtosis",
    "estimate_entropy_scale",
    "estimate_robust_scale",
    "measure_non_normality",
    "mix_row",
]
