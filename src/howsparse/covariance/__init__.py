"""The covariance of the errors: its declaration, detection, estimation and GLS transform."""

from howsparse.covariance._covariance import Covariance
from howsparse.covariance._declared import fit_declared_dependence
from howsparse.covariance._detection import detect_dependence
from howsparse.covariance._error_model import (
    GAUSSIAN_ERRORS,
    ErrorModel,
    Noise,
    resolve_error_model,
)
from howsparse.covariance._estimation import Dependence
from howsparse.covariance._order import infer_row_order, is_nested
from howsparse.covariance._predetermined import has_lag_of_y, has_predetermined_terms
from howsparse.covariance._pseudoreplicates import (
    average_clusters,
    find_pseudoreplicates,
    is_constant_within,
)
from howsparse.covariance._random_effects import DecomposedKinship, RandomEffect
from howsparse.covariance._serial import is_ordered, is_serial_within
from howsparse.covariance._sketch import compute_row_sketch
from howsparse.covariance._terms import (
    AutoregressionTerm,
    DependenceTerm,
    EffectSource,
    PredeterminedRegressorsTerm,
    PseudoreplicationTerm,
    RandomEffectTerm,
    VarianceWeighting,
    WithinFixedEffectsTerm,
)

__all__ = [
    "GAUSSIAN_ERRORS",
    "AutoregressionTerm",
    "Covariance",
    "DecomposedKinship",
    "Dependence",
    "DependenceTerm",
    "EffectSource",
    "ErrorModel",
    "Noise",
    "PredeterminedRegressorsTerm",
    "PseudoreplicationTerm",
    "RandomEffect",
    "RandomEffectTerm",
    "VarianceWeighting",
    "WithinFixedEffectsTerm",
    "average_clusters",
    "compute_row_sketch",
    "detect_dependence",
    "find_pseudoreplicates",
    "fit_declared_dependence",
    "has_lag_of_y",
    "has_predetermined_terms",
    "infer_row_order",
    "is_constant_within",
    "is_nested",
    "is_ordered",
    "is_serial_within",
    "resolve_error_model",
]
