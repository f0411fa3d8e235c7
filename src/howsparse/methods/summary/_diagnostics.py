"""Each variant's observed z-score, against the one that correlated variants imply."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from howsparse._types import Floats, Label, Mask
from howsparse.methods.summary._locus import Locus
from howsparse.methods.summary._mixed_model import fit_mixed_model
from howsparse.methods.summary._tolerance import estimate_tolerance, find_reversed_signs

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SummaryDiagnostics:
    """How well z-scores agree with their correlations. Arrays have an entry for each feature."""

    features: tuple[Label, ...]
    z: Floats
    """As given."""
    expected_z: Floats
    """Given the fitted effects and the z-scores of the other features."""
    standardised_residuals: Floats
    is_outlier: Mask
    """Whether the residual is about 5 or more, and no further effect explains it."""
    is_sign_reversed: Mask
    """Whether it is an outlier that the opposite sign would explain."""
    correlation_error: float
    """The standard deviation of the error in r that the test allows."""
    attenuation: float
    """The proportion by which the test allows a z-score to fall short of its prediction."""
    panel_weights: dict[Label, float]
    """The fitted weight of each panel. Empty unless several were given."""

    @property
    def outliers(self) -> tuple[Label, ...]:
        """The outlying features, largest residual first."""
        order = (-abs(self.standardised_residuals)).argsort(kind="stable")
        return tuple(self.features[j] for j in order[self.is_outlier[order]])

    def __repr__(self) -> str:
        from howsparse import report

        return report.format_diagnostics(self)

    def to_frame(self, *, backend: Literal["polars", "pandas"] = "polars") -> Any:
        """A data frame with a row for each feature.

        Its columns are ``feature``, ``z``, ``expected_z``, ``standardised_residual``,
        ``is_outlier`` and ``is_sign_reversed``.
        """
        from howsparse import report

        return report.build_diagnostics_frame(self, backend)

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """Draw observed against expected z-scores, with the outliers labelled. Needs ``report``."""
        from howsparse import report

        return report.plot_diagnostics(self, ax)


def compute_diagnostics(locus: Locus) -> SummaryDiagnostics:
    """The mixed model and the tolerance that the interval test would use."""
    mixed = fit_mixed_model(locus)
    tolerance = estimate_tolerance(locus, mixed)
    return SummaryDiagnostics(
        features=tuple(locus.names),
        z=locus.z,
        expected_z=locus.convert_to_z(mixed.expected_scores),
        standardised_residuals=(locus.scores - mixed.expected_scores) / mixed.deviations,
        is_outlier=np.isin(np.arange(len(locus.z)), mixed.outliers),
        is_sign_reversed=find_reversed_signs(locus, mixed),
        correlation_error=tolerance.correlation_error,
        attenuation=tolerance.attenuation,
        panel_weights=dict(locus.panel_weights),
    )
