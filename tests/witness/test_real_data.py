import numpy as np
from support import assert_holds_level, shared_data

from howsparse import sparsity_bound, sparsity_bound_many


def load_data(name):
    return np.load(shared_data(f"{name}.npz"))


def test_fine_mapping_counts_the_true_effects():
    data = load_data("N3finemapping")
    bounds = sparsity_bound_many(data["X"], {name: data[name] for name in ("y", "y2")})
    assert bounds["y"].lower == 3
    assert bounds["y2"].lower in (2, 3)


def test_riboflavin_needs_several_genes_and_none_once_shuffled():
    data, rng = load_data("riboflavin"), np.random.default_rng(0)
    assert sparsity_bound(data["X"], data["y"]).lower >= 2

    def simulate_rejections(seed):
        shuffled = np.column_stack([rng.permutation(data["y"]) for _ in range(20)])
        return [bound.lower > 0 for bound in sparsity_bound_many(data["X"], shuffled).values()]

    assert_holds_level(simulate_rejections)


def test_body_mass_of_mice_is_polygenic_unless_relatedness_explains_it():
    data = load_data("mice_bmi")
    X, y, covariates = data["X"][:, ::16], data["y"], {"sex": data["sex_male"]}
    assert sparsity_bound(X, y, covariates=covariates, noise="robust").lower >= 2
    bound = sparsity_bound(X, y, covariates=covariates)
    assert "rows with similar features" in " ".join(bound.dependence)
    assert bound.data.covariates == ("sex",)
