"""The five estimators."""

from typing import Any

from howsparse import solvers
from howsparse._solver_defaults import MAX_ITER, TOLERANCE
from howsparse._types import Floats
from howsparse.estimators._base import PenalisedRegressor, SparseRegressor


class SqrtLasso(PenalisedRegressor):
    """The square-root Lasso, whose penalty does not depend on the noise level.

    It minimises ‖y − Tb‖₂ + λ‖b‖₁, where T is X with columns of norm 1. Where there is an
    intercept, y and the columns are centred first.

    Parameters
    ----------
    penalty : float, optional
        λ. From 1 upward the fit is empty. The default is √(2·log p / n).
    fit_intercept : bool
    tol : float
        The optimality conditions must hold to this fraction of the penalty's slope at zero.
    max_iter : int
        The maximum number of iterations, each at most one pass over X. Reaching it issues a
        `howsparse.ConvergenceWarning`.

    Attributes
    ----------
    coef_ : array of shape (n_features,)
        In the units of X and y.
    intercept_ : float
    sigma_ : float
        √(RSS/n). Shrinkage makes it larger than the true noise level.
    penalty_, objective_ : float
        The penalty used, and the value reached.
    converged_ : bool
        Whether the optimality conditions were found to hold on every column.
    n_iter_ : int

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> X, y, coef = make_regression(100, 300, n_informative=3, noise=5, coef=True, random_state=0)
    >>> SqrtLasso().fit(X, y).get_support(indices=True), coef.nonzero()[0]
    (array([218, 234, 269]), array([218, 234, 269]))
    """

    _solver = staticmethod(solvers.sqrt_lasso)

    def __init__(
        self,
        penalty: float | None = None,
        *,
        fit_intercept: bool = True,
        tol: float = TOLERANCE,
        max_iter: int = MAX_ITER,
    ) -> None:
        self.penalty, self.fit_intercept = penalty, fit_intercept
        self.tol, self.max_iter = tol, max_iter


class MCPRegression(PenalisedRegressor):
    """Least squares with the minimax concave penalty, which leaves large effects unshrunk.

    It finds a stationary point of ``½‖y − Tb‖² + ΣP(|bⱼ|)``, with P′(t) = (ν − t/a)₊, where T is X
    with columns of norm 1. The attributes are those of `SqrtLasso`.

    Parameters
    ----------
    penalty : float, optional
        ν, in the units of y. The default is σ̂·√(2·log p), with σ̂ from the best least-squares refit
        along a short path of penalties. Giving ν skips that path, and is several times faster.
    concavity : float
        a, above 1. A large value gives the Lasso, and one near 1 hard thresholding.
    fit_intercept, tol, max_iter
        As for `SqrtLasso`.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> X, y = make_regression(100, 300, n_informative=3, noise=5, random_state=0)
    >>> MCPRegression().fit_transform(X, y).shape
    (100, 3)
    """

    _solver = staticmethod(solvers.mcp)

    def __init__(
        self,
        penalty: float | None = None,
        *,
        concavity: float = 3.0,
        fit_intercept: bool = True,
        tol: float = TOLERANCE,
        max_iter: int = MAX_ITER,
    ) -> None:
        self.penalty, self.concavity, self.fit_intercept = penalty, concavity, fit_intercept
        self.tol, self.max_iter = tol, max_iter


class SCADRegression(PenalisedRegressor):
    """Least squares with the smoothly clipped absolute deviation penalty.

    This is `MCPRegression` with P′(t) = min(ν, (aν − t)₊/(a − 1)). It has the same parameters
    and attributes, but the concavity a must be above 2.

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> X, y = make_regression(100, 300, n_informative=3, noise=5, random_state=0)
    >>> round(SCADRegression().fit(X, y).sigma_)
    5
    """

    _solver = staticmethod(solvers.scad)

    def __init__(
        self,
        penalty: float | None = None,
        *,
        concavity: float = 3.7,
        fit_intercept: bool = True,
        tol: float = TOLERANCE,
        max_iter: int = MAX_ITER,
    ) -> None:
        self.penalty, self.concavity, self.fit_intercept = penalty, concavity, fit_intercept
        self.tol, self.max_iter = tol, max_iter


class IteratedSqrtLasso(PenalisedRegressor):
    """Least squares on the features that a thresholded square-root Lasso selects.

    Step after step it adds features, with the earlier ones projected out.
    `howsparse.solvers.iterated_sqrt_lasso` has the details. The attributes are those of
    `SqrtLasso`, but ``objective_`` is the RSS and ``sigma_`` allows for the features fitted.

    Parameters
    ----------
    penalty : float, optional
        λ at each step. The default is √(log p / m), where m degrees of freedom are left.
    threshold_constant : float
        A feature joins once its coefficient is (4/3)·√(3·constant·log p) standard errors.
    n_blocks : int, optional
        The maximum number of steps; by default ⌊log₂ n⌋ + 1. One gives the thresholded
        square-root Lasso.
    split_rows : bool
        Whether each step gets its own block of rows, as in Algorithm 1 of Carpentier and
        Verzelen. The default gives every step all the rows, which finds much smaller effects.
    fit_intercept : bool

    Examples
    --------
    >>> from sklearn.datasets import make_regression
    >>> X, y = make_regression(100, 300, n_informative=3, noise=5, random_state=0)
    >>> IteratedSqrtLasso().fit_transform(X, y).shape
    (100, 3)
    """

    _solver = staticmethod(solvers.iterated_sqrt_lasso)

    def __init__(
        self,
        penalty: float | None = None,
        *,
        threshold_constant: float = 0.25,
        n_blocks: int | None = None,
        split_rows: bool = False,
        fit_intercept: bool = True,
    ) -> None:
        self.penalty, self.threshold_constant = penalty, threshold_constant
        self.n_blocks, self.split_rows, self.fit_intercept = n_blocks, split_rows, fit_intercept


class BestSubset(SparseRegressor):
    """Least squares on the set of features of a given size that fits best.

    Small problems are solved by exhaustive search, and larger ones by a local search.

    Parameters
    ----------
    n_nonzero : int, optional
        The number of features to select. Fewer are kept if they fit y exactly, or if X has no more
        independent columns. By default, the extended Bayesian information criterion chooses.
    fit_intercept : bool

    Attributes
    ----------
    coef_ : array of shape (n_features,)
        In the units of X and y.
    intercept_ : float
    sigma_, objective_ : float
        The estimated noise level, and the RSS.
    exact_ : bool
        Whether the search was exhaustive, so that no better set exists.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> model = BestSubset(n_nonzero=3).fit(*load_diabetes(return_X_y=True))
    >>> model.get_support(indices=True), model.exact_
    (array([2, 3, 8]), True)
    """

    def __init__(self, n_nonzero: int | None = None, *, fit_intercept: bool = True) -> None:
        self.n_nonzero, self.fit_intercept = n_nonzero, fit_intercept

    def _run_solver(self, X: Any, y: Floats) -> solvers.Fit:
        fit = solvers.best_subset(X, y, self.n_nonzero, fit_intercept=self.fit_intercept)
        self.exact_ = fit.exact
        return fit
