import numpy as np
import pytest

from howsparse import InputError
from howsparse.simulation import EqualEnergy, MatchedMoments, Unidentifiable, simulate


@pytest.mark.parametrize(("alternative", "count"), [(False, 5), (True, 8)])
def test_equal_energy_is_the_same_under_both_hypotheses(alternative, count):
    data = simulate(100, 400, coef=EqualEnergy(5, 3, alternative=alternative, scale=2))
    energy = 0.05 * np.log(1 + 20 / 5) / 2
    assert len(data.support) == count
    np.testing.assert_allclose(np.abs(data.coef[data.support]), 2 * np.sqrt(energy / count))


def test_equal_energy_is_huge_in_very_high_dimension():
    expected = (1e8 / (2 * np.e * 10)) ** (10 / 20) * 40 ** (-2 / 20) - 1
    assert EqualEnergy(10, 5).compute_energy(20, 10**8) == pytest.approx(expected)


def test_matched_measures_share_their_moments_but_not_their_mass():
    p = 1000
    null, other = (
        MatchedMoments(100, 50, alternative=side).compute_measure(p) for side in (False, True)
    )
    assert p * null[1].sum() == pytest.approx(75)
    assert p * other[1].sum() == pytest.approx(125)
    for power in range(2, 29, 2):
        assert null[0] ** power @ null[1] == pytest.approx(other[0] ** power @ other[1], rel=1e-9)


def test_smallest_matched_magnitude_has_its_reference_value():
    # k0 = 4 and n_extra = 2 give the mass ratio 0.6, and p = 2 gives degree 4.
    assert MatchedMoments(4, 2).compute_measure(2)[0].min() == pytest.approx(0.474497867808)


@pytest.mark.parametrize(("alternative", "counts"), [(False, range(21)), (True, range(21, 25))])
def test_matched_draws_stay_within_their_hypothesis(alternative, counts):
    prior = MatchedMoments(20, 4, alternative=alternative)
    draws = np.array([simulate(30, 100, coef=prior, rng=seed).coef for seed in range(50)])
    assert set(np.count_nonzero(draws, axis=1)) <= set(counts)
    largest = np.sqrt(np.log(100) / 30) / (10 * np.e)
    assert 0.9 * largest < np.abs(draws).max() <= largest * (1 + 1e-12)


def test_unidentifiable_effect_is_fitted_exactly_without_its_column():
    data = simulate(15, 16, coef=Unidentifiable(0.01), sigma=1e-12)
    assert data.coef[-1] == 0.01
    np.testing.assert_allclose(np.linalg.solve(data.X[:, :15], data.y), data.coef[:15], atol=0.3)


def test_priors_validate_their_sizes():
    with pytest.raises(InputError, match="n_extra must be at most k0 = 3"):
        EqualEnergy(3, 4)
    with pytest.raises(InputError, match=r"at least k0 \+ n_extra = 12"):
        simulate(20, 10, coef=MatchedMoments(8, 4))
    with pytest.raises(InputError, match=r"n_samples \+ 1 = 21"):
        simulate(20, 10, coef=Unidentifiable())
