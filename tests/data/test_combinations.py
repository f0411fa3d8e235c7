"""Each option, with each method and each storage, gives the result of an array or a reason."""

import json

import dask.array as da
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from bed_reader import open_bed, to_bed
from numpy.testing import assert_allclose
from scipy import sparse

from howsparse import HowsparseError, sparsity_bound, sparsity_test
from howsparse.methods.paper import METHODS

RNG = np.random.default_rng(0)
X = RNG.binomial(2, 0.4, (120, 20)).astype(float)
SIGNAL = X[:, 0] - X[:, 1]
Y = 3 * SIGNAL + RNG.normal(size=120)
INCOMPLETE = np.where(np.arange(X.size).reshape(X.shape) % 997 == 64, np.nan, X)
OPTIONS = {
    "covariates": {"covariates": {"age": RNG.normal(size=120), "site": list("abc") * 40}},
    "no_intercept": {"fit_intercept": False},
    "groups": {"groups": np.arange(120) // 3},
    "weights": {"sample_weight": RNG.uniform(0.5, 2, 120)},
    "drop": {"missing": "drop"},
    "mean": {"missing": "mean"},
    "gaussian": {"noise": "gaussian"},
    "robust": {"noise": "robust"},
    "sigma": {"sigma": 1.0},
    "selector": {"selector": "l0"},
    "n_splits": {"n_splits": 2},
    "binary": {"y": RNG.logistic(size=120) < 3 * SIGNAL},
    "counts": {"y": RNG.poisson(np.exp(SIGNAL))},
}
CLASSES = np.digitize(Y, [-2, 2])
DEFAULT_METHOD_OPTIONS = {
    "two_way": {"groups": {"firm": np.arange(120) // 4, "year": np.arange(120) % 12}},
    "coordinates": {"coordinates": RNG.uniform(size=(120, 2))},
    "n_covariates_removed": {"n_covariates_removed": 5},
    "background": {"background": True},
    "cox": {"y": np.exp(-Y / 3), "event": np.arange(120) % 4 > 0},
    "offset": {**OPTIONS["counts"], "offset": RNG.uniform(size=120)},
    "multinomial": {"y": CLASSES, "model": "multinomial"},
    "ordinal": {"y": CLASSES, "model": "ordinal"},
}
# Every method must take these, so an error on them is a failure.
UNIVERSAL = {"covariates", "weights", "drop", "mean", "gaussian", "sigma"}
NEED_SIGMA = {"threshold", "chi2", "fourier", "intermediate", "independent", "infimum"}
ALL_METHODS = ["witness", *METHODS]


@pytest.fixture(scope="module")
def storages(tmp_path_factory):
    def create_storages(values):
        directory = tmp_path_factory.mktemp("storages")
        np.save(directory / "X.npy", values)
        to_bed(directory / "X.bed", values.copy())
        return [
            pd.DataFrame(values),
            pl.DataFrame(values, orient="row"),
            sparse.csr_array(values),
            np.load(directory / "X.npy", mmap_mode="r"),
            zarr.create_array(directory / "X.zarr", data=values, chunks=(50, 16)),
            open_bed(directory / "X.bed"),
            da.from_array(values, chunks=(-1, 16)),
        ]

    return {False: create_storages(X), True: create_storages(INCOMPLETE)}


def run_analysis(function, features, method, y=Y, **options):
    """The result, shown in every form, or the error message."""
    known = {"sigma": 1.0} if method in NEED_SIGMA else {}
    try:
        result = function(features, y, method=method, **known | options)
    except HowsparseError as error:
        return str(error)
    assert str(result).splitlines()[0] in result.summary()
    assert all(0 <= pvalue <= 1 for pvalue in json.loads(result.to_json())["pvalues"])
    return result


@pytest.mark.parametrize("method", ALL_METHODS)
def test_each_option_with_the_storages_in_rotation(storages, method):
    for index, (name, options) in enumerate(OPTIONS.items(), ALL_METHODS.index(method)):
        is_incomplete = "missing" in options
        stored = storages[is_incomplete][index % len(storages[is_incomplete])]
        expected = run_analysis(
            sparsity_bound, INCOMPLETE if is_incomplete else X, method, **options
        )
        actual = run_analysis(sparsity_bound, stored, method, **options)
        if isinstance(expected, str):
            assert name not in UNIVERSAL
            assert options.get("noise") == "robust" or "method" in expected
            assert actual == expected
        else:
            assert actual.lower == expected.lower, (name, type(stored))


@pytest.mark.parametrize("method", ALL_METHODS)
@pytest.mark.parametrize("shape", [(120, 1), (5, 2), (8, 20)], ids=str)
def test_a_large_k0_is_not_rejected_on_the_smallest_tables(method, shape):
    rng = np.random.default_rng(1)
    features = rng.normal(size=shape)
    y = 3 * features[:, 0] + rng.normal(size=shape[0])
    actual = run_analysis(sparsity_test, features, method, y, k0=1000)
    if isinstance(actual, str):
        assert method != "witness"
        assert "Too few rows" in actual
    else:
        assert actual.pvalue == 1


@pytest.mark.parametrize("name", DEFAULT_METHOD_OPTIONS)
def test_options_of_the_default_method_give_one_result_on_any_storage(storages, name):
    options = DEFAULT_METHOD_OPTIONS[name]
    stored = storages[False][list(DEFAULT_METHOD_OPTIONS).index(name) % len(storages[False])]
    expected = run_analysis(sparsity_test, X, "witness", k0=2, **options)
    actual = run_analysis(sparsity_test, stored, "witness", k0=2, **options)
    # Clear rejections get an upper bound on the p-value, which may depend on the storage.
    assert_allclose(actual.pvalues, expected.pvalues, rtol=0.05, atol=1e-6)
    assert actual.to_dict()["data"] == expected.to_dict()["data"]


@pytest.mark.parametrize("method", METHODS)
def test_the_papers_methods_raise_for_options_of_the_default_method(method):
    for name, options in DEFAULT_METHOD_OPTIONS.items():
        message = run_analysis(sparsity_bound, X, method, **options)
        assert isinstance(message, str), name
        assert "default method" in message
