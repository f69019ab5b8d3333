"""What the families of counts and amounts share: the output is the logarithm of the mean."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from natfit.arrays import Array, namespace
from natfit.distributions import Distribution, Forecast
from natfit.model.likelihoods.base import Likelihood
from natfit.model.likelihoods.parametric import Limits, Outcomes, RealFamily
from natfit.model.targets import Quantity

# Means stay within e to this power, either way, so that a count times one is finite even in single
# precision, and so is a square in double.
_WIDEST_OUTPUT = 60.0
# The most that doubt about the mean adds to the squared coefficient of variation. With much more,
# a far tail would carry the mean alone, and the upper quantiles would fall again.
_MOST_DOUBT = 5.0
# For exact fits. The first is a floor on the dispersion while the weights converge, and the second
# the share of the information below which a deviance is only rounding.
_LEAST_ROUGH, _ROUNDING = 1e-8, 1e-13


@dataclass(frozen=True)
class LogLink(RealFamily):
    """The loss is half the deviance, which is zero where the mean equals the target."""

    support = "zero or more"
    no_maximum = "y is zero in all the rows of some level or range of X"

    @abstractmethod
    def around(self, mean: np.ndarray, dispersion: np.ndarray, doubt: np.ndarray) -> Any:
        """The distribution with this mean, whose variance has gained `doubt` times its square."""

    @abstractmethod
    def saturated(self, outcomes: Outcomes) -> float:
        """The log-likelihood that the rows would have if each mean equalled its target."""

    def log_likelihood(self, outcomes: Outcomes) -> float:
        if np.ndim(outcomes.variances) or np.ndim(outcomes.factors):
            return super().log_likelihood(outcomes)
        return self.saturated(outcomes) - self._total_loss(outcomes) / self.noise_variance

    def _total_loss(self, outcomes: Outcomes) -> float:
        return (outcomes.weights @ self.loss(outcomes.outputs, outcomes.targets, None)[0]).item()

    def refuses(self, y: np.ndarray) -> np.ndarray:
        return y < 0

    def quantity(self, mean: np.ndarray, scale: np.ndarray) -> Quantity:
        return Quantity(np.zeros(1), np.ones(1), np.log(np.where(mean > 0, mean, 1)))

    def link(self, means: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(means, math.exp(-_WIDEST_OUTPUT)))

    def inverse_link(self, outputs: Array) -> Array:
        xp = namespace(outputs)
        return xp.exp(xp.clip(outputs, -_WIDEST_OUTPUT, _WIDEST_OUTPUT))

    def information(self, base: np.ndarray) -> float:
        return self.fisher(base[None], None).diagonal.item()

    def null_variance(self, base: np.ndarray, truth: Callable[[], Any]) -> float:
        outputs, targets, weights = truth()
        losses = self.loss(outputs, targets, weights)[0]
        # One imagined row, whose log mean is off by a third, keeps it above zero.
        return float((2 * losses.sum() / self.information(base) + 1 / 9) / (weights.sum() + 1))

    def encoded(self, forecast: Forecast) -> Any:
        return self._shaped_as(forecast, lambda values: values)

    def distribution(self, target: Quantity, forecast: Forecast) -> Distribution:
        return self._shaped_as(forecast, target.shaped)

    def _shaped_as(self, forecast: Forecast, shaped: Callable[[np.ndarray], np.ndarray]) -> Any:
        mean = self.inverse_link(forecast.outputs.astype(np.float64, copy=False))
        variance = np.fmin(forecast.variances + forecast.novelty, math.log1p(_MOST_DOUBT))
        arrays = np.broadcast_arrays(mean, forecast.dispersion, np.expm1(variance, dtype=float))
        return self.around(*map(shaped, arrays))


@dataclass(frozen=True)
class Dispersed(LogLink):
    """The variance is φ times a power of the mean, so that the best weights do not depend on φ."""

    has_noise = robust_variance = True
    noise_parameter = "dispersion"
    if TYPE_CHECKING:  # A field of one subclass, and a constant of the other.
        power: Any = None
    limits = {"dispersion": Limits(0, math.inf, (1e-30, 1e30))}  # noqa: RUF012

    @property
    def noise_variance(self) -> float:
        return self.values["dispersion"] or 1.0

    @property
    def reweights(self) -> bool:
        return bool(set(self.free) - {"dispersion"})

    def first_guesses(self, target: Quantity) -> dict[str, Any]:
        return {"dispersion": None}  # Until it is fitted, the deviance gives a rough one.

    def implied_dispersion(self, losses: Any, freedom: float) -> Any:
        if self.values["dispersion"] is None:
            return np.maximum(Likelihood.implied_dispersion(self, losses, freedom), _LEAST_ROUGH)
        return super().implied_dispersion(losses, freedom)

    def fitted(self, outcomes: Outcomes, tol: float) -> tuple[Self, float]:
        if self.values["dispersion"] is not None:
            return super().fitted(outcomes, tol)
        rough = self.implied_dispersion(self._total_loss(outcomes), outcomes.weights.sum())
        values: dict[str, Any] = {"dispersion": float(rough)}
        return replace(self, **values).fitted(outcomes, tol)

    def log_information(self, outcomes: Outcomes) -> float:
        weight, total = outcomes.remembered(
            "sums", lambda own: (own.weights.sum(), (own.weights @ own.outputs).item())
        )
        return (2 - self.power) * total - weight * math.log(self.noise_variance)

    def _total_loss(self, outcomes: Outcomes) -> float:
        def total(own: Outcomes) -> float:
            losses = LogLink._total_loss(self, own)
            return max(losses, _ROUNDING * len(own.weights) * self.information(own.outputs[0]))

        return outcomes.remembered(("loss", self.power), total)


def has_log_link(likelihood: Likelihood) -> bool:
    return bool(likelihood.inverse_link(np.zeros(1)) == 1)


def power_of_mean(outputs: Array, power: float) -> Array:
    """It may come as near to zero as the precision allows, as it does where all of y is zero."""
    xp = namespace(outputs)
    least = 0.9 * math.log(xp.finfo(outputs.dtype).tiny)
    return xp.exp(xp.clip(power * outputs, least, _WIDEST_OUTPUT))


def times_log_ratio(targets: Array, means: Array) -> Array:
    """t·log(t/μ), which is zero at t = 0."""
    return targets * namespace(means).log(targets / means + (targets == 0))


def stirling_error(x: Any) -> np.ndarray:
    """log x! less Stirling's formula. With it a log density has no large terms that cancel."""
    from scipy.special import gammaln

    # From 30 on, four terms of the series are exact to rounding.
    small, large = np.minimum(x, 30.0), np.maximum(x, 30.0)
    direct = gammaln(small + 1) - (small + 0.5) * np.log(small) + small - math.log(2 * math.pi) / 2
    u = large**-2.0
    return np.where(x < 30, direct, (1 / 12 - u * (1 / 360 - u * (1 / 1260 - u / 1680))) / large)
