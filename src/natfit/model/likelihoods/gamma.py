"""Positive amounts whose spread is in proportion to their mean."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.arrays import Array, namespace
from natfit.distributions import RealDistribution
from natfit.model.likelihoods.log_link import Dispersed, power_of_mean, stirling_error
from natfit.model.likelihoods.parametric import Outcomes
from natfit.model.row_fisher import IndependentFisher, RowFisher, weigh
from natfit.schema import stored


@stored("gamma", "dispersion free")
@dataclass(frozen=True)
class Gamma(Dispersed, name="gamma"):
    """Amounts above zero, with mean μ = exp(output) and variance φμ².

    Parameters
    ----------
    dispersion : float, optional
        φ, the squared coefficient of variation, and the inverse of the shape. By default it is
        fitted.

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor(0, loss=Gamma()).fit([[0], [0], [1], [1]], [1, 3, 50, 70])
    >>> model.predict([[0], [1]]).round(6)
    array([ 2., 60.])
    """

    dispersion: float | None = None

    power = 2
    support = "above zero (loss='tweedie' takes zeros too)"

    def refuses(self, y: np.ndarray) -> np.ndarray:
        return y <= 0

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        ratios = targets * power_of_mean(outputs, -1)
        errors = 1 - ratios
        return weigh(-errors - namespace(outputs).log(ratios), weights), weigh(errors, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(namespace(outputs).ones_like(outputs), weights))

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        return weigh(targets * power_of_mean(outputs, -1) * vectors, weights)

    def saturated(self, outcomes: Outcomes) -> float:
        weight, logs = outcomes.remembered(
            "logs", lambda own: (own.weights.sum(), (own.weights @ np.log(own.targets)).item())
        )
        return float(weight * _log_peak(1 / self.noise_variance)) - logs

    def around(
        self, mean: np.ndarray, dispersion: np.ndarray, doubt: np.ndarray
    ) -> "GammaDistribution":
        return GammaDistribution(mean, 1 / (dispersion + (1 + dispersion) * doubt))


def _log_peak(shape: Any) -> np.ndarray:
    """The log density of log y where y is the mean."""
    return np.log(shape / (2 * math.pi)) / 2 - stirling_error(shape)


@dataclass(frozen=True)
class GammaDistribution(RealDistribution):
    location: np.ndarray
    shape: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.location

    @property
    def std(self) -> np.ndarray:
        return self.mean / np.sqrt(self.shape)

    def _log_density(self, y: np.ndarray) -> np.ndarray:
        possible = (y > 0) & (y < np.inf)
        y = np.where(possible, y, 1)
        peak, ratios = _log_peak(self.shape) - np.log(y), y / self.mean
        return np.where(possible, peak - self.shape * (ratios - 1 - np.log(ratios)), -np.inf)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        from scipy.special import gammainc

        return gammainc(self.shape, np.maximum(y, 0) / self.mean * self.shape)

    def _quantile(self, levels: np.ndarray) -> np.ndarray:
        from scipy.special import gammaincinv

        return (self.mean / self.shape)[..., None] * gammaincinv(self.shape[..., None], levels)

    def _sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        scale = self.mean / self.shape
        return rng.gamma(self.shape[..., None], scale[..., None], (*scale.shape, n))
