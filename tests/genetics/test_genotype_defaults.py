"""What a genotype file adds by default: sex as a covariate, and a background for relatives."""

import numpy as np
import pytest
from scenarios.regions import draw_families, draw_genotypes
from support import assert_rarer_than

from howsparse import sparsity_bound, sparsity_scan
from howsparse.data import read_response
from howsparse.files import read_data
from howsparse.genetics import Genome, measure_long_range_correlation

bed_reader = pytest.importorskip("bed_reader")


def write_genotypes(path, X, chromosome, spacing, **properties):
    positions = spacing * np.arange(1, X.shape[1] + 1)
    properties |= {"chromosome": [chromosome] * X.shape[1], "bp_position": positions}
    bed_reader.to_bed(path, X.astype(float), properties=properties)
    return read_data(path).X


@pytest.mark.parametrize("chromosome", ["X", "23"])
def test_sex_is_a_covariate_for_a_sex_chromosome(tmp_path, chromosome):
    rng, is_male = np.random.default_rng(0), np.arange(200) % 2 == 0
    X = rng.binomial(2, np.where(is_male, 0.7, 0.3)[:, None], (200, 20))
    y, sex = 3 * is_male + rng.standard_normal(200), np.where(is_male, 1, 2)
    sex[0] = 0
    genotypes = write_genotypes(tmp_path / "g.bed", X, chromosome, 100, sex=sex)
    for source in (genotypes, bed_reader.open_bed(tmp_path / "g.bed")):
        bound = sparsity_bound(source, y, noise="robust")
        assert (bound.lower, bound.data.covariates, bound.data.n_samples) == (0, ("sex",), 200)
        assert "sex in the genotype file is a covariate" in str(bound)
    assert sparsity_bound(X, y, noise="robust").lower > 2
    assert read_response(genotypes, y, covariates={"male": is_male}).sample.summary.covariates == (
        "male",
    )
    assert read_response(genotypes, is_male).sample.summary.covariates == ()
    autosome = write_genotypes(tmp_path / "a.bed", X, "1", 100, sex=sex)
    assert read_response(autosome, y).sample.summary.covariates == ()


def test_relatives_get_the_background_by_default(tmp_path):
    rng = np.random.default_rng(0)
    X = draw_families(rng, 12, 15, 1, 100)[0]
    y = 2 * rng.standard_normal(12).repeat(15) + rng.standard_normal(180)
    order = rng.permutation(180)
    genotypes, y = write_genotypes(tmp_path / "g.bed", X[order], "1", 10**6), y[order]
    bound = sparsity_bound(genotypes, y)
    assert bound.lower == 0
    assert "polygenic background" in bound.data.notes[-1]
    assert sparsity_scan(genotypes, y, "chromosome")["1"].lower == 0
    plain = sparsity_bound(genotypes, y, background=False)
    assert (plain.lower > 2, plain.data.notes) == (True, ())


def test_local_ld_of_unrelated_samples_is_no_relatedness():
    def is_flagged(seed):
        rng = np.random.default_rng(seed)
        sample = read_response(draw_genotypes(rng, 100, 200), rng.standard_normal(100)).sample
        genome = Genome(200, positions=np.arange(200) * 30_000)
        return measure_long_range_correlation(sample, genome) is not None

    assert_rarer_than(is_flagged, 0.05)
