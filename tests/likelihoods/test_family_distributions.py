"""Each family's distribution against SciPy and mpmath, in the far tails too."""

import mpmath
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from natfit import Gamma, NegativeBinomial, Poisson, StudentT, Tweedie
from natfit.distributions import Forecast
from natfit.model.targets import Quantity

PLAIN = Quantity(np.zeros(1), np.ones(1), np.zeros(1))
MEANS = np.array([1e-3, 0.3, 2.0, 40.0, 150.0, 3e3, 1e5])
LEVELS = np.array([1e-9, 0.01, 0.5, 0.2, 0.95, 1 - 1e-7])
FAMILIES = [
    Poisson(),
    NegativeBinomial(0.7),
    Gamma(0.4),
    Tweedie(1.5, 2.0),
    Tweedie(1.1, 0.5),
    Tweedie(1.9, 3.0),
    StudentT(3.5, 2.0),
]


def at(family, means, **doubt):
    outputs = family.link(np.asarray(means, float))[:, None]
    return family.distribution(PLAIN, Forecast(outputs, dispersion=family.noise_variance, **doubt))


def nbinom(theta):
    return NegativeBinomial(theta), stats.nbinom(theta, theta / (theta + MEANS))


@pytest.mark.parametrize(
    ("family", "known"),
    [
        (Poisson(), stats.poisson(MEANS)),
        *map(nbinom, (0.05, 1.3, 500.0)),
        *((Gamma(own), stats.gamma(1 / own, scale=MEANS * own)) for own in (1e-4, 0.5, 6.0)),
        *((StudentT(own, 0.3), stats.t(own, MEANS, 0.3)) for own in (2.05, 900.0)),
    ],
)
def test_against_scipy(family, known):
    own = at(family, MEANS)
    assert_allclose(own.mean, known.mean(), rtol=1e-9)
    assert_allclose(own.std, known.std(), rtol=1e-9)
    assert_allclose(own.quantile(LEVELS), known.ppf(LEVELS[:, None]).T, rtol=1e-9)
    log_density = known.logpmf if isinstance(known.dist, stats.rv_discrete) else known.logpdf
    for y in (*own.quantile(LEVELS).T, np.ceil(50 * MEANS + 50), -np.ones(len(MEANS))):
        assert_allclose(own.log_density(y), log_density(y), rtol=1e-7, atol=1e-9)
        assert_allclose(own.cdf(y), known.cdf(y), rtol=1e-7)


@pytest.mark.parametrize("theta", [1e5, 1e12])
def test_counts_keep_their_digits_near_poisson(theta):
    with mpmath.workdps(40):
        size, chance = mpmath.mpf(theta), 3 / (mpmath.mpf(theta) + 3)
        masses = [
            mpmath.binomial(k + size - 1, k) * (1 - chance) ** size * chance**k for k in range(60)
        ]
        logs = [float(mpmath.log(mass)) for mass in masses]
    own, counts = at(NegativeBinomial(theta), np.full(60, 3)), np.arange(60)
    assert_allclose(own.log_density(counts), logs, rtol=1e-12)
    assert_allclose(own.cdf(counts), np.exp(logs).cumsum(), rtol=1e-11)
    assert own.log_density(2.5).max() == -np.inf


def tweedie_series(power, dispersion, mean, y):
    """The log density and the CDF, straight from the definition."""
    with mpmath.workdps(30):
        p, y = mpmath.mpf(power), mpmath.mpf(y)
        rate, shape = mean ** (2 - p) / (dispersion * (2 - p)), (2 - p) / (p - 1)
        x = y / (dispersion * (p - 1) * mean ** (p - 1))
        density, below = 0, mpmath.exp(-rate)
        for parts in range(1, int(2 * max(rate, y ** (2 - p) / (dispersion * (2 - p)))) + 50):
            chance = mpmath.exp(-rate) * rate**parts / mpmath.factorial(parts)
            density += chance * x ** (parts * shape) * mpmath.exp(-x) / mpmath.gamma(parts * shape)
            below += chance * mpmath.gammainc(parts * shape, 0, x, regularized=True)
        return float(mpmath.log(density / y)), float(below)


@pytest.mark.parametrize(
    ("power", "dispersion"), [(1.5, 40.0), (1.5, 0.04), (1.05, 1.0), (1.3, 0.1), (1.95, 2.0)]
)
def test_tweedie_against_its_series(power, dispersion):
    y = np.array([1e-6, 0.2, 1.9, 3.0, 25.0])
    own = at(Tweedie(power, dispersion), np.full(5, 2.0))
    logs, below = np.array([tweedie_series(power, dispersion, 2.0, value) for value in y]).T
    assert_allclose(own.log_density(y), logs, rtol=1e-9)
    assert_allclose(own.cdf(y), below, rtol=1e-9)
    assert_allclose(own.log_density(0), -(2 ** (2 - power)) / (dispersion * (2 - power)))
    assert_allclose(own.std**2, dispersion * 2**power)


@pytest.mark.parametrize("power", [1.05, 1.5, 1.95])
def test_tweedie_quantiles_invert_its_cdf_for_few_rows_and_for_many(power):
    means, levels = np.geomspace(0.01, 100, 6000), np.array([0.02, 0.5, 0.99])
    many, few = (at(Tweedie(power, 3.0), means[::step]) for step in (1, 300))
    quantiles = few.quantile(levels)
    for level, y in zip(levels, quantiles.T, strict=True):
        assert_allclose(few.cdf(y), np.maximum(level, few.cdf(0)), rtol=1e-8)
    assert_allclose(many.quantile(levels)[::300], quantiles, rtol=1e-4)
    assert_allclose(many.log_density(means)[::300], few.log_density(means[::300]), atol=1e-7)


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_samples_follow_the_cdf(family):
    own = at(family, np.repeat(MEANS[1:6], 1000), variances=0.05)
    draws = own.sample(1, random_state=0)[:, 0]
    assert_array_equal(own.sample(1, random_state=0)[:, 0], draws)
    assert stats.kstest(own.pit(draws, random_state=1), "uniform").pvalue > 0.001


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
@pytest.mark.parametrize("doubt", ["variances", "novelty"])
def test_doubt_widens_and_leaves_the_mean(family, doubt):
    sure, unsure = at(family, [30.0]), at(family, [30.0], **{doubt: np.full((1, 1), 0.2)})
    assert unsure.mean == sure.mean
    assert unsure.std > sure.std
    assert unsure.quantile(0.99) > sure.quantile(0.99)


@pytest.mark.parametrize("family", FAMILIES, ids=repr)
def test_wild_outputs_give_finite_answers(family):
    outputs = np.array([[-1e9], [1e9], [1e9], [0]], np.float32)
    novelty = np.array([[0], [0], [1e12], [1e12]])
    own = family.distribution(PLAIN, Forecast(outputs, 0.0, family.noise_variance, novelty))
    assert np.isfinite([own.mean, own.std, *own.interval().T, own.sample()[:, 0]]).all()
