import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from howsparse import ConvergenceWarning, InputError
from howsparse.estimators import (
    BestSubset,
    IteratedSqrtLasso,
    MCPRegression,
    SCADRegression,
    SqrtLasso,
)

CLASSES = [SqrtLasso, MCPRegression, SCADRegression, BestSubset, IteratedSqrtLasso]
EVERY_CLASS = pytest.mark.parametrize("estimator", CLASSES)
TRUE_NAMES = ["gene0", "gene1", "gene2"]


@pytest.fixture
def table():
    rng = np.random.default_rng(1)
    X = pd.DataFrame(rng.normal(5, 2, (120, 150))).add_prefix("gene")
    return X, X[TRUE_NAMES] @ [2, -2, 1] + 10 + rng.standard_normal(120)


# Some checks fit pure noise, from which nothing should be selected.
@pytest.mark.filterwarnings("ignore:No features were selected")
@parametrize_with_checks([estimator() for estimator in CLASSES])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@EVERY_CLASS
def test_it_predicts_at_the_end_of_a_pipeline(estimator, table):
    X, y = table
    pipeline = make_pipeline(StandardScaler(), estimator()).fit(X[:80], y[:80])
    assert pipeline.score(X[80:], y[80:]) > 0.9
    np.testing.assert_allclose(pipeline.predict(X), estimator().fit(X[:80], y[:80]).predict(X))


@EVERY_CLASS
@pytest.mark.parametrize("wrap", [lambda model: model, SelectFromModel])
def test_it_selects_features_by_name_inside_a_pipeline(estimator, wrap, table):
    X, y = table
    pipeline = make_pipeline(wrap(estimator()), LinearRegression()).set_output(transform="pandas")
    pipeline.fit(X, y)
    assert pipeline[0].get_feature_names_out().tolist() == TRUE_NAMES
    pd.testing.assert_frame_equal(pipeline[0].transform(X), X[TRUE_NAMES])
    np.testing.assert_allclose(pipeline[-1].coef_, [2, -2, 1], atol=0.15)


def test_a_grid_search_tunes_the_size(table):
    search = GridSearchCV(BestSubset(), {"n_nonzero": [1, 3, 12]}, cv=3).fit(*table)
    assert search.best_params_ == {"n_nonzero": 3}


@EVERY_CLASS
def test_sparse_input_is_never_made_dense(estimator):
    rng = np.random.default_rng(0)
    cells = rng.integers(10_000, size=(2, 200_000))
    X = sparse.csr_array((np.ones(200_000), tuple(cells)), shape=(10_000, 10_000))
    y = X[:, :3] @ np.full(3, 5.0) + rng.standard_normal(10_000)
    estimator().fit(X[:500, :50], y[:500])
    tracemalloc.start()
    model = estimator().fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert model.get_support()[:3].all()
    assert peak < 8 * 10_000**2 / 20


def test_stopping_early_is_recorded(table):
    with pytest.warns(ConvergenceWarning):
        model = MCPRegression(0.1, max_iter=1).fit(*table)
    assert (model.converged_, model.n_iter_, model.penalty_) == (False, 1, 0.1)


def test_bad_parameters_are_named_at_fit(table):
    with pytest.raises(InputError, match=r"n_nonzero must be an integer .* got 2\.5"):
        BestSubset(2.5).fit(*table)


def test_missing_scikit_learn_error_names_the_extra():
    code = "import sys; sys.modules['sklearn'] = None; import howsparse.estimators"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install ".[estimators]"' in result.stderr
