"""A learnt shape's parts agree with each other, and with SciPy where it is a known one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from natfit.distributions import Forecast
from natfit.distributions.support import Support
from natfit.distributions.transformed import BrokenLine, Transformation
from natfit.model.likelihoods import Learned
from natfit.model.targets import Quantity

STRAIGHT = Transformation(BrokenLine(np.array([-1.0, 1]), np.array([-1.0, 1])))
SKEWED = Transformation(
    BrokenLine(np.array([-2.0, -0.5, 0, 1, 5]), np.array([-2, -0.3, 0.1, 0.6, 1.9])),
    BrokenLine(np.array([-1, 0.5, 2 - 1e-7, 2 + 1e-7, 9]), np.array([0, 0.5, 0.7, 1.2, 1.6])),
)
SUPPORTS = {
    "free": Support(),
    "zeros": Support(0.0, atoms=(0.0, 2.0), half_width=1e-7),
    "counts": Support(0.0, whole=True, half_width=0.5),
    "score": Support(0.0, 10.0, whole=True, half_width=0.5),
}
CENTRES, SPREADS = np.array([-0.2, 0.4, 3, 9.5, 40]), np.array([0.5, 1, 0.05, 2, 25])


def learned(support, transformation=SKEWED):
    return Learned(support, transformation, (0.2, 0.2), (-1.0, 10.0))


def distribution(support, transformation=SKEWED):
    return learned(support, transformation).around(CENTRES, SPREADS, np.ones(5), log=False)


def test_a_straight_line_is_a_gaussian_into_the_far_tails():
    found, expected = distribution(Support(), STRAIGHT), stats.norm(CENTRES, SPREADS)
    y = CENTRES + SPREADS * [-30, -1, 0.3, 4, 60]
    assert_allclose(found.cdf(y), expected.cdf(y), 1e-7)
    assert_allclose(found.log_density(y), expected.logpdf(y), 1e-7)
    assert_allclose(found.quantile([1e-12, 0.3]).T, expected.ppf([[1e-12], [0.3]]), 1e-7)
    assert_allclose(found.std, SPREADS)


@pytest.mark.parametrize("name", SUPPORTS)
def test_the_quantiles_have_the_stated_moments(name):
    found, scores = distribution(SUPPORTS[name]), np.linspace(-6, 6, 20_001)
    values, weights = found.quantile(stats.norm.cdf(scores)), stats.norm.pdf(scores)
    assert (np.diff(values) >= 0).all()
    assert SUPPORTS[name].low <= values.min() and values.max() <= SUPPORTS[name].high
    errors = (values - found.mean[:, None]) / (found.std[:, None] + 1e-4)
    assert_allclose(np.average(errors, 1, weights), 0, atol=0.003)
    assert_allclose(np.average(errors**2, 1, weights)[found.std > 0.01], 1, atol=0.02)


@pytest.mark.parametrize("name", SUPPORTS)
def test_samples_follow_the_cdf(name):
    rng = np.random.default_rng(0)
    centres, spreads = rng.uniform(-1, 12, 6000), rng.uniform(0.1, 3, 6000)
    found = learned(SUPPORTS[name]).around(centres, spreads, np.full(6000, 1.5), log=False)
    draws = found.sample(1, rng)[:, 0]
    assert stats.kstest(found.pit(draws, rng), "uniform").pvalue > 0.01
    assert (found.cdf(found.quantile(0.4)) >= 0.4 - 1e-9).all()


def test_the_density_is_the_slope_of_the_cdf_and_an_atom_its_jump():
    found, y = distribution(SUPPORTS["zeros"]), np.array([0.35, 1.1, 3.01, 7.3, 55])
    slopes = (found.cdf(y + 1e-6) - found.cdf(y - 1e-6)) / 2e-6
    assert_allclose(np.exp(found.log_density(y)), slopes, 1e-4)
    for atom in (0, 2):
        jumps = found.cdf(atom) - found.cdf(atom - 1e-6)
        assert_allclose(np.exp(found.log_density(atom)), jumps, atol=1e-5)
    assert_array_equal(found.log_density(-1e-9), -np.inf)


def test_the_probabilities_of_whole_numbers_add_up_to_the_cdf():
    found = distribution(SUPPORTS["score"])
    sums = np.cumsum([np.exp(found.log_density(k)) for k in range(11)], axis=0)
    assert_allclose(sums, [found.cdf(k + 0.9) for k in range(11)], atol=1e-12)
    assert_allclose(sums[-1], 1)


@pytest.mark.parametrize("name", ["variances", "novelty"])
@pytest.mark.parametrize("log", [False, True])
def test_doubt_widens_it_and_leaves_the_mean(name, log):
    target = Quantity(np.zeros(1), np.ones(1), np.zeros(1), log=log)
    own, outputs = learned(SUPPORTS["zeros"]), np.array([[1.0], [2.0]])
    usual = own.distribution(target, Forecast(outputs, dispersion=0.1))
    wider = own.distribution(target, Forecast(outputs, dispersion=0.1, **{name: 0.5}))
    assert (np.diff(wider.interval()) > 1.8 * np.diff(usual.interval())).all()
    if name == "novelty" or not log:
        assert_allclose(wider.mean, usual.mean)


@pytest.mark.parametrize("log", [False, True])
def test_beyond_its_reach_it_moves_with_the_mean(log):
    centres = np.array([10.0, 1000])
    spreads = centres / 10 if log else np.ones(2)
    near, far = learned(Support()).around(centres, spreads, np.ones(2), log).quantile([0.1, 0.9])
    assert_allclose(far, near * 100 if log else near + 990, 1e-6)
