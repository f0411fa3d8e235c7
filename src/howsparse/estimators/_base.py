"""Base classes of the estimators: input validation, prediction and feature selection."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from howsparse._types import Floats, Mask
from howsparse.solvers import Fit


def _is_float_array_pair(X: Any, y: Any) -> bool:
    """Whether X and y need no conversion, which scikit-learn takes as long as a fit to check."""
    arrays = all(type(data) is np.ndarray and data.dtype == float and data.size for data in (X, y))
    return arrays and X.ndim == 2 and y.shape == X.shape[:1]


class SparseRegressor(SelectorMixin, RegressorMixin, BaseEstimator):
    """A linear model whose ``transform`` keeps the features with non-zero coefficients."""

    @abstractmethod
    def _run_solver(self, X: Any, y: Floats) -> Fit:
        """Run the solver on checked data."""

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array, data frame or sparse matrix of shape (n_samples, n_features)
            In any units: columns are scaled to norm 1 for the fit.
        y : array of shape (n_samples,)
        """
        # The solver detects NaN in its first pass, so the finiteness check is skipped here.
        X, y = validate_data(
            self,
            X,
            y,
            accept_sparse="csc",
            dtype=[np.float64, np.float32],
            ensure_all_finite=False,
            y_numeric=True,
            skip_check_array=_is_float_array_pair(X, y),
        )
        fit = self._run_solver(X, y)
        self.coef_, self.intercept_, self.sigma_ = fit.coef, fit.intercept, fit.sigma
        self.objective_ = fit.objective
        return self

    def predict(self, X: Any) -> Floats:
        """The fitted response for each row of X."""
        check_is_fitted(self, "coef_")
        X = validate_data(self, X, accept_sparse=["csr", "csc"], reset=False)
        return X @ self.coef_ + self.intercept_

    def _get_support_mask(self) -> Mask:
        check_is_fitted(self, "coef_")
        return self.coef_ != 0

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class PenalisedRegressor(SparseRegressor):
    """A model from the working-set loop. Its parameters are its solver's keywords."""

    _solver: Callable[..., Fit]

    def _run_solver(self, X: Any, y: Floats) -> Fit:
        fit = self._solver(X, y, **self.get_params(deep=False))
        self.penalty_, self.converged_ = fit.penalty, fit.converged
        # scikit-learn counts the pass that finds an empty fit optimal as an iteration.
        self.n_iter_ = max(fit.n_iter, 1)
        return fit
