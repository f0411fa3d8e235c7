"""A keyword that an entry cannot take is refused with the reason."""

import numpy as np
import pytest
from scipy import sparse

import howsparse

ROWS = (np.eye(5), np.arange(5))
SUMMARIES = (np.eye(2), [9.0, 0.5], 500)


@pytest.mark.parametrize(
    ("entry", "arguments", "keyword", "message"),
    [
        ("bound_from_summary", SUMMARIES, "covariates", "needs the rows"),
        ("curve_from_summary", SUMMARIES, "feature_groups", "needs the rows"),
        ("bound_from_summary", SUMMARIES, "n_ref", "Did you mean 'n_reference'"),
        ("test_from_zscores", ([1.0, 3.0], 0), "sigma", "is for rows of data"),
        ("bound", ROWS, "random_state", "Did you mean 'rng'"),
        ("test", (*ROWS, 0), "alpha", "A test gives a p-value"),
    ],
)
def test_a_foreign_keyword_gets_advice(entry, arguments, keyword, message):
    with pytest.raises(TypeError, match=f"argument '{keyword}'.*{message}"):
        getattr(howsparse, f"sparsity_{entry}")(*arguments, **{keyword: 1})


def test_progress_must_be_callable():
    with pytest.raises(howsparse.InputError, match="progress must be a function"):
        howsparse.sparsity_bound(*ROWS, progress=True)


def test_correlations_may_be_sparse():
    corr, *rest = SUMMARIES
    dense = howsparse.sparsity_bound_from_summary(corr, *rest)
    assert (
        howsparse.sparsity_bound_from_summary(sparse.csr_array(corr), *rest).to_dict()
        == dense.to_dict()
    )
