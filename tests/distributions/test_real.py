"""What every distribution of a number gets from its quantiles and its CDF."""

from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

from natfit.distributions import Forecast, NoiseShape, NormalMixture, RealDistribution


@dataclass(frozen=True)
class Geometric(RealDistribution):
    chances: np.ndarray

    @property
    def mean(self):
        return stats.geom.mean(self.chances)

    @property
    def std(self):
        return stats.geom.std(self.chances)

    def _quantile(self, levels):
        return stats.geom.ppf(levels, self.chances[:, None])

    def _cdf(self, y):
        return stats.geom.cdf(y, self.chances)

    def _log_density(self, y):
        return stats.geom.logpmf(y, self.chances)

    def _atom(self, y):
        return np.exp(self._log_density(y))


ROWS = np.random.default_rng(0).uniform(0.2, 0.8, 5000)
HEAVY = NoiseShape((0.9, 0.1), (0.5**0.5, 5.5**0.5))
CASES = {
    "heavy": NormalMixture(ROWS, ROWS, HEAVY),
    "log": NormalMixture(ROWS, ROWS, log=True),
    "discrete": Geometric(ROWS),
    "joined": Geometric(ROWS[:2000]).followed_by([NormalMixture(ROWS[2000:], ROWS[2000:])]),
}


@pytest.mark.parametrize("name", CASES)
def test_the_pit_of_a_sample_is_uniform(name):
    draws = CASES[name].sample(2, random_state=1)
    assert draws.shape == (len(ROWS), 2)
    assert stats.kstest(CASES[name].pit(draws[:, 0], 2), "uniform").pvalue > 0.01
    np.testing.assert_array_equal(draws, CASES[name].sample(2, random_state=1))


@pytest.mark.parametrize("name", CASES)
def test_crps_matches_its_form_in_expected_distances(name):
    y, first, second = np.split(CASES[name].sample(201, random_state=1), [1, 101], axis=1)
    expected = abs(first - y).mean() - abs(first - second).mean() / 2
    assert CASES[name].crps(y[:, 0]).mean() == pytest.approx(expected, rel=0.01)


def test_crps_matches_the_gaussian_closed_form():
    z = np.linspace(-3, 3, 61)
    exact = z * (2 * stats.norm.cdf(z) - 1) + 2 * stats.norm.pdf(z) - np.pi**-0.5
    found = NormalMixture(0 * z + 5, 0 * z + 2).crps(5 + 2 * z)
    np.testing.assert_allclose(found, 2 * exact, rtol=0.003)


@pytest.mark.parametrize("n", [-1, 2.5, None])
def test_a_bad_number_of_draws_is_refused(n):
    with pytest.raises(ValueError, match="whole number of draws"):
        CASES["log"].sample(n)


def test_forecasts_join_when_only_some_have_a_variance_for_each_row():
    usual, novel = Forecast(np.zeros((2, 1))), Forecast(np.zeros((1, 1)), novelty=np.ones((1, 1)))
    assert Forecast.concatenate([usual, novel, usual]).novelty.ravel().tolist() == [0, 0, 1, 0, 0]
