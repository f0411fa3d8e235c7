"""Sparse regressions for scikit-learn. Each one predicts, and also selects features."""

from howsparse._errors import import_extra

import_extra("sklearn", "estimators")

from howsparse.estimators._models import (  # noqa: E402
    BestSubset,
    IteratedSqrtLasso,
    MCPRegression,
    SCADRegression,
    SqrtLasso,
)

__all__ = ["BestSubset", "IteratedSqrtLasso", "MCPRegression", "SCADRegression", "SqrtLasso"]
