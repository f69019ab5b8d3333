"""Noise with heavy tails, so that a few wild rows cannot pull the fit."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from natfit.arrays import Array, namespace
from natfit.distributions import Forecast, RealDistribution
from natfit.model.likelihoods.parametric import Limits, RealFamily
from natfit.model.row_fisher import IndependentFisher, RowFisher, weigh
from natfit.model.targets import Quantity
from natfit.schema import stored

_BULK = 5  # In interquartile ranges from the median. Gaussian values never reach it.


@stored("student_t", "degrees_of_freedom scale free")
@dataclass(frozen=True)
class StudentT(RealFamily, name="student_t"):
    """The target is the output plus σ times noise from Student's t distribution.

    Parameters
    ----------
    degrees_of_freedom : float, optional
        ν, above 2 so that the variance is finite. By default it is fitted, from 2.05 to 1,000.
    scale : float, optional
        σ, in the target's units. By default it is fitted.

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> X, y = [[x] for x in range(9)], [0.1, 0.9, 2.1, 2.9, 4.1, 4.9, 6.1, 6.9, 500]
    >>> LinearRegressor(0, loss=StudentT()).fit(X, y).coef_.round(1)
    array([1.])
    """

    degrees_of_freedom: Any = None
    scale: Any = None

    has_noise, noise_parameter = True, "scale"
    limits = {  # noqa: RUF012
        "degrees_of_freedom": Limits(2, math.inf, (2.05, 1000)),
        "scale": Limits(0, math.inf, (1e-12, 1e12)),
    }

    @property
    def noise_variance(self) -> float:
        return self.scale**2

    def first_guesses(self, target: Quantity) -> dict[str, Any]:
        return {"degrees_of_freedom": 4.0, "scale": 0.7}  # The target's variance is 1.

    def rescaled(self, factor: Any) -> Self:
        return self if self.scale is None else replace(self, scale=self.scale * factor.item())

    def bulk(self, y: np.ndarray) -> np.ndarray:
        lower, median, upper = np.quantile(y, [0.25, 0.5, 0.75])
        reach = _BULK * (upper - lower) or math.inf
        return np.clip(y, median - reach, median + reach)

    def constant_outputs(self, targets: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
        """The median, which is near the best whatever the scale."""
        return np.quantile(targets[:, 0], [0.5], weights=weights, method="inverted_cdf")

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        """σ² times the negative log-likelihood: ½ residual² in the limit of many degrees."""
        freedom, residuals = self.degrees_of_freedom, outputs - targets
        squares = residuals * residuals / (freedom * self.noise_variance)
        losses = (freedom + 1) / 2 * self.noise_variance * namespace(outputs).log1p(squares)
        errors = (1 + 1 / freedom) * residuals / (1 + squares)
        return weigh(losses, weights), weigh(errors, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        information = (self.degrees_of_freedom + 1) / (self.degrees_of_freedom + 3)
        return IndependentFisher(weigh(namespace(outputs).full_like(outputs, information), weights))

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        freedom = self.degrees_of_freedom
        shares = 1 / (1 + (outputs - targets) ** 2 / (freedom * self.noise_variance))
        return weigh((1 + 1 / freedom) * shares * (2 * shares - 1) * vectors, weights)

    def residuals(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        # The gradient levels off, and would hide how the scale differs between rows.
        return self.bulk(targets - outputs) * math.sqrt(1 - 2 / self.degrees_of_freedom)

    def encoded(self, forecast: Forecast) -> "ScaledT":
        variance = forecast.dispersion + forecast.variances + forecast.novelty
        location = forecast.outputs.astype(np.float64, copy=False)
        scale = np.broadcast_to(np.sqrt(variance), location.shape)
        return ScaledT(location, scale, self.degrees_of_freedom)

    def distribution(self, target: Quantity, forecast: Forecast) -> "ScaledT":
        own = self.encoded(forecast)
        scale = target.shaped(own.scale * target.scale)
        return ScaledT(target.decode(own.location), scale, own.freedom)


@dataclass(frozen=True)
class ScaledT(RealDistribution):
    location: np.ndarray
    scale: np.ndarray
    freedom: float

    @property
    def mean(self) -> np.ndarray:
        return self.location

    @property
    def std(self) -> np.ndarray:
        return self.scale * math.sqrt(self.freedom / (self.freedom - 2))

    def _log_density(self, y: np.ndarray) -> np.ndarray:
        from scipy.special import poch

        freedom = self.freedom
        peak = math.log(poch(freedom / 2, 0.5) / math.sqrt(freedom * math.pi))
        distances = (y - self.location) / (self.scale * math.sqrt(freedom))
        return peak - np.log(self.scale) - (freedom + 1) / 2 * np.log1p(distances**2)

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        from scipy.special import stdtr

        return stdtr(self.freedom, (y - self.location) / self.scale)

    def _quantile(self, levels: np.ndarray) -> np.ndarray:
        from scipy.special import stdtrit

        return self.location[..., None] + self.scale[..., None] * stdtrit(self.freedom, levels)

    def _sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        noise = rng.standard_t(self.freedom, (*self.location.shape, n))
        return self.location[..., None] + self.scale[..., None] * noise
