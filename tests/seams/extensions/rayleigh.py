"""A likelihood from outside the package: the length of a Gaussian vector in the plane."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from natfit.arrays import namespace
from natfit.distributions import RealDistribution
from natfit.model.likelihoods import Likelihood
from natfit.model.row_fisher import IndependentFisher, weigh
from natfit.model.targets import Quantity
from natfit.schema import stored


@stored("rayleigh")
@dataclass(frozen=True)
class Rayleigh(Likelihood, name="rayleigh"):
    """The output is the logarithm of the mean."""

    support = "above zero"

    def loss(self, outputs, targets, weights):
        ratios = math.pi / 4 * targets**2 * namespace(outputs).exp(-2 * outputs)
        return weigh(2 * outputs + ratios, weights), weigh(2 - 2 * ratios, weights)

    def fisher(self, outputs, weights):
        return IndependentFisher(weigh(namespace(outputs).full_like(outputs, 4), weights))

    def refuses(self, y):
        return y <= 0

    def quantity(self, mean, scale):
        return Quantity(0 * mean, np.ones(len(mean)), self.link(mean))

    def link(self, means):
        return np.log(means)

    def inverse_link(self, outputs):
        return np.exp(outputs)

    def distribution(self, target, forecast):
        return RayleighDistribution(
            target.shaped(np.exp(forecast.outputs)) / math.sqrt(math.pi / 2)
        )


@dataclass(frozen=True)
class RayleighDistribution(RealDistribution):
    scale: np.ndarray

    @property
    def mean(self):
        return stats.rayleigh.mean(scale=self.scale)

    @property
    def std(self):
        return stats.rayleigh.std(scale=self.scale)

    def _quantile(self, levels):
        return stats.rayleigh.ppf(levels, scale=self.scale[..., None])

    def _cdf(self, y):
        return stats.rayleigh.cdf(y, scale=self.scale)

    def _log_density(self, y):
        return stats.rayleigh.logpdf(y, scale=self.scale)
