import numpy as np
import pandas as pd
import pytest
from support import assert_holds_level, shared_data

from howsparse import (
    InputError,
    simulate,
    sparsity_bound,
    sparsity_bound_from_summary,
    sparsity_test_from_summary,
)


def compute_summaries(X, y):
    everything = np.corrcoef(np.column_stack([X, y]).T)
    r = everything[-1, :-1]
    return everything[:-1, :-1], r * np.sqrt((len(y) - 2) / (1 - r**2)), len(y)


def simulate_linked(n, p, seed=1, effects=(15, 12, 9)):
    data = simulate(n, p, effects=effects, design="autoregressive", correlation=0.95, rng=seed)
    return data.X, data.y


@pytest.mark.parametrize(("n", "p"), [(2000, 80), (100, 300), (83, 80), (500, 1)])
def test_summaries_give_the_gaussian_answer_of_the_rows(n, p):
    X, y = simulate_linked(n, p, effects=(15, 12, 9)[:p])
    rows = sparsity_bound(X, y, noise="gaussian")
    summary = sparsity_bound_from_summary(*compute_summaries(X, y))
    assert (summary.lower, summary.witness) == (rows.lower, rows.witness)
    np.testing.assert_allclose(summary.pvalues, rows.pvalues, rtol=0.25, atol=0.005)
    assert summary.data.n_samples == n
    assert summary.fit.residuals is None


def test_the_level_holds():
    assert_holds_level(
        lambda seed: (
            sparsity_test_from_summary(
                *compute_summaries(*simulate_linked(400, 70, seed)), 3
            ).pvalue
            <= 0.05
        )
    )


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_fine_mapping_summaries_give_three(dtype):
    data = np.load(shared_data("N3finemapping.npz"))
    corr, z, n = compute_summaries(data["X"], data["y"])
    assert sparsity_bound_from_summary(corr.astype(dtype), z.astype(dtype), n).lower == 3


def test_labelled_summaries_are_joined_by_name():
    corr, z, n = compute_summaries(*simulate_linked(500, 20))
    names = [f"rs{j}" for j in range(20)]
    labelled = sparsity_bound_from_summary(
        pd.DataFrame(corr, names, names), pd.Series(z, names)[::-1], n
    )
    sizes = pd.Series(np.linspace(100, 500, 20), names)
    aligned, shuffled = (
        sparsity_bound_from_summary(
            pd.DataFrame(corr, names, names), pd.Series(z, names)[::-1], each
        )
        for each in (sizes.to_numpy()[::-1], sizes)
    )
    assert aligned.to_dict() == shuffled.to_dict()
    assert labelled.witness == tuple(
        names[j] for j in sparsity_bound_from_summary(corr, z, n).witness
    )


@pytest.mark.parametrize(("n", "p"), [(100, 300), (20_000, 150)])
def test_a_flipped_sign_is_named_and_not_counted(n, p):
    corr, z, n = compute_summaries(*simulate_linked(n, p))
    strongest = np.abs(z).argmax()
    z[strongest] *= -1
    bound = sparsity_bound_from_summary(corr, z, n)
    assert 1 <= bound.lower <= 3
    assert f"flipped for {strongest}," in bound.data.notes[0]


@pytest.mark.parametrize(("n", "p"), [(100, 300), (20_000, 150)])
@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda corr, z, n: (corr**2, z, n), "r²"),
        (lambda corr, z, n: (corr.round(1), z, n), "rounded"),
        (lambda corr, z, n: (2 * corr, z, n), "ones on its diagonal"),
        (lambda corr, z, n: (np.triu(corr), z, n), "not symmetric"),
        (lambda corr, z, n: (corr, z[1:], n), "shapes"),
        (lambda corr, z, n: (corr, np.r_[np.nan, z[1:]], n), r"z\[0\] is missing"),
        (lambda corr, z, n: (corr, z, 50), "n_samples"),
    ],
)
def test_mismatched_summaries_raise_with_the_likely_cause(n, p, corrupt, cause):
    with pytest.raises(InputError, match=cause):
        sparsity_bound_from_summary(*corrupt(*compute_summaries(*simulate_linked(n, p))))
