"""Gaussian noise around a real target, and the likelihood of that noise's variance."""

import math
from dataclasses import dataclass

import numpy as np

from natfit.arrays import Array, namespace
from natfit.distributions import Forecast, NormalMixture, RealDistribution
from natfit.model.likelihoods.base import Likelihood
from natfit.model.row_fisher import IndependentFisher, RowFisher, weigh
from natfit.model.targets import Quantity
from natfit.schema import stored

# In log units. Beyond a factor of e³ for each deviation, a log-normal's moments say nothing useful.
_WIDEST_LOG_SPREAD = 3.0


@stored("gaussian")
@dataclass(frozen=True)
class Gaussian(Likelihood):
    """Real targets: ½(z − t)²."""

    name = "squared_error"
    has_noise = constant_curvature = True
    constant = math.log(2 * math.pi) / 2

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        residuals = outputs - targets
        gradient = weigh(residuals, weights)
        return 0.5 * residuals * gradient, gradient

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(namespace(outputs).ones_like(outputs), weights))

    def distribution(self, target: Quantity, forecast: Forecast) -> RealDistribution:
        shape, variance = forecast.shape, forecast.dispersion + forecast.variances
        location = forecast.outputs * target.scale + target.shift
        spread = np.sqrt(variance + forecast.novelty + np.zeros_like(location)) * target.scale
        if target.log:
            # A row's novelty widens its distribution, but must not raise its mean.
            widest = _WIDEST_LOG_SPREAD / max(shape.spreads)
            familiar = np.minimum(np.sqrt(variance) * target.scale, widest)
            spread = np.minimum(spread, widest)
            location += shape.log_mean_exp(familiar) - shape.log_mean_exp(spread)
        return NormalMixture(target.shaped(location), target.shaped(spread), shape, target.log)


class LogVariance(Likelihood):
    """Squared residuals t, of a zero-mean Gaussian whose log variance is the output a.

    The loss is ½(a + t·exp(−a)).
    """

    constant = Gaussian.constant

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        ratios = targets * namespace(outputs).exp(-outputs)
        return weigh(0.5 * (outputs + ratios), weights), weigh(0.5 * (1 - ratios), weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(namespace(outputs).full_like(outputs, 0.5), weights))

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        return weigh(0.5 * targets * namespace(outputs).exp(-outputs) * vectors, weights)
