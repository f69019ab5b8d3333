"""Amounts that are often exactly zero: the sum of a Poisson number of gamma-distributed parts."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from natfit.arrays import Array
from natfit.distributions import RealDistribution
from natfit.model.likelihoods.log_link import Dispersed, power_of_mean, stirling_error
from natfit.model.likelihoods.parametric import Limits, Outcomes
from natfit.model.row_fisher import IndependentFisher, RowFisher, weigh
from natfit.model.targets import Quantity
from natfit.schema import stored

# A series runs over the number of parts, for this many deviations each side of its largest term,
# and a few terms more. Where the terms form a wide bell, one or two in each deviation give its sum.
_REACH, _SPARE_TERMS = 8.5, 6
_TERMS_PER_DEVIATION = 1.2
_ROWS_AT_ONCE = 4096
# Many rows share a cubic spline. These distances between its knots, in logarithms and at a power
# of 1.5, left errors under 1e-8 in log densities and 1e-5 in quantiles. Closer ones take longer.
_DENSITY_SPACING, _QUANTILE_SPACING = 0.03, 0.1
# So many targets are summed over one by one. For more, a bin this wide is as good, to about 1e-8.
_MOST_UNCONDENSED, _CONDENSED_SPACING = 500, 0.1
_MOST_STEPS, _QUANTILE_TOL = 100, 1e-10
_SMALLEST_LOG = -700.0
_LARGEST_RATE = 1e15  # NumPy draws no larger counts.


@stored("tweedie", "power dispersion free")
@dataclass(frozen=True)
class Tweedie(Dispersed, name="tweedie"):
    """Amounts of zero or more, with mean μ = exp(output) and variance φμᵖ.

    Parameters
    ----------
    power : float, optional
        p, between 1 (Poisson's) and 2 (gamma's). By default it is fitted, from 1.05 to 1.95.
    dispersion : float, optional
        φ. By default it is fitted.

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor(0, loss=Tweedie(power=1.5))
    >>> model.fit([[0], [0], [1], [1]], [0, 4, 50, 70]).predict([[0], [1]]).round(6)
    array([ 2., 60.])
    """

    power: Any = None
    dispersion: float | None = None

    # Nearer to 1 the density has a spike at each multiple of φ, which would fit rounding.
    limits = {"power": Limits(1, 2, (1.05, 1.95)), **Dispersed.limits}  # noqa: RUF012

    def first_guesses(self, target: Quantity) -> dict[str, Any]:
        return {"power": 1.5, **super().first_guesses(target)}

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        below, above = self.power - 1, 2 - self.power
        pull, push = targets * power_of_mean(outputs, -below), power_of_mean(outputs, above)
        losses = pull / below + push / above - targets**above / (below * above)
        return weigh(losses, weights), weigh(push - pull, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(power_of_mean(outputs, 2 - self.power), weights))

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        below, above = self.power - 1, 2 - self.power
        pull, push = targets * power_of_mean(outputs, -below), power_of_mean(outputs, above)
        return weigh((below * pull + above * push) * vectors, weights)

    def fitted(self, outcomes: Outcomes, tol: float) -> tuple[Self, float]:
        """In units of the mean. In others, a small change of power moves φ a long way."""
        if not outcomes.targets.any():  # Zeros alone say nothing of either parameter.
            return replace(self, dispersion=self.noise_variance), 0.0
        if len(self.free) < 2:
            return super().fitted(outcomes, tol)
        centre = math.log(outcomes.targets.mean())
        outputs, targets = outcomes.outputs - centre, outcomes.targets * math.exp(-centre)
        scaled = replace(outcomes, outputs=outputs, targets=targets)
        fitted, moved = Dispersed.fitted(self.rescaled(np.exp(-centre)), scaled, tol)
        return fitted.rescaled(np.exp(centre)), moved

    def rescaled(self, factor: Any) -> Self:
        change = factor.item() ** (2 - (self.power or 2))
        return replace(self, dispersion=self.dispersion and self.dispersion * change)

    def saturated(self, outcomes: Outcomes) -> float:
        above, shape = 2 - self.power, (2 - self.power) / (self.power - 1)
        # In whole halvings, so that neighbouring powers share their points.
        spacing = _CONDENSED_SPACING / 2 ** max(round(math.log2(shape)), 0)
        logs, weights = outcomes.remembered(spacing, partial(_condensed_logs, spacing))
        log_rates = above * logs - math.log(above * self.noise_variance)
        return float(weights @ (_log_peak(shape, log_rates) - logs))

    def around(
        self, mean: np.ndarray, dispersion: np.ndarray, doubt: np.ndarray
    ) -> "CompoundPoisson":
        relative_variance = dispersion * mean ** (self.power - 2) + doubt
        return CompoundPoisson(mean, 1 / ((2 - self.power) * relative_variance), self.power)


@dataclass(frozen=True)
class CompoundPoisson(RealDistribution):
    """The Tweedie distribution. `rate` is the mean number of parts."""

    location: np.ndarray
    rate: np.ndarray
    power: float

    @property
    def mean(self) -> np.ndarray:
        return self.location

    @property
    def std(self) -> np.ndarray:
        return self.mean / np.sqrt((2 - self.power) * self.rate)

    @property
    def _shape(self) -> float:
        """That of each part's gamma distribution."""
        return (2 - self.power) / (self.power - 1)

    def _atom(self, y: np.ndarray) -> np.ndarray:
        return np.exp(-self.rate) * (y == 0)

    def _log_density(self, y: np.ndarray) -> np.ndarray:
        logs, some = np.where(y == 0, -self.rate, -np.inf), (y > 0) & (y < np.inf)
        ratios = np.log(y[some]) - np.log(self.mean[some])
        logs[some] = _log_density_of_log(self._shape, self.rate[some], ratios) - np.log(y[some])
        return logs

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        below, some = np.where(y > 0, 1, self._atom(y)), (y > 0) & (y < np.inf)
        rate, ratios = self.rate[some], np.log(y[some]) - np.log(self.mean[some])
        below[some] = np.minimum(np.exp(-rate) + _positive_mass(self._shape, rate, ratios), 1)
        return below

    def _quantile(self, levels: np.ndarray) -> np.ndarray:
        quantiles, shape = np.zeros((*self.mean.shape, len(levels))), self._shape
        for index, level in enumerate(levels.tolist()):
            # The quantile leaves zero where the rate passes −log(level), and is smooth from there.
            excess = self.rate + math.log(level)
            some, exact = excess > 0, partial(_log_quantile, shape, level)
            logs = _splined(exact, np.log(excess[some]), _QUANTILE_SPACING / max(shape, 1))
            quantiles[some, index] = self.mean[some] * np.exp(logs)
        return quantiles

    def _sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        rate = np.minimum(self.rate, _LARGEST_RATE)[..., None]
        parts = rng.poisson(rate, (*self.mean.shape, n))
        return self.mean[..., None] / (rate * self._shape) * rng.gamma(parts * self._shape)


def _log_density_of_log(shape: float, rate: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """The log density of log(y/μ), at `ratios`: its peak over all means, less the deviance."""
    share = shape / (1 + shape)  # 2 − p.
    half_deviance = rate * (shape * np.expm1(ratios) - (1 + shape) * np.expm1(share * ratios))
    return _log_peak(shape, np.log(rate) + share * ratios) - half_deviance


def _log_peak(shape: float, log_rates: np.ndarray) -> np.ndarray:
    """The log density of log y where y is the mean, at these logarithms of the rate."""

    def series(logs: np.ndarray) -> np.ndarray:
        rates = np.exp(logs)
        parts, stride = _parts(rates, np.sqrt(rates / (1 + shape)), 1)
        terms = (1 + shape) * _divergence(parts, rates[:, None])
        terms += _tabulated(lambda own: stirling_error(own) + stirling_error(own * shape), parts)
        least = terms.min(axis=1)
        sums = np.exp(least[:, None] - terms).sum(axis=1)
        return np.log(sums * stride * math.sqrt(shape) / (2 * math.pi)) - least

    return _splined(series, log_rates, _DENSITY_SPACING / max(shape, 1))


def _positive_mass(shape: float, rate: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    """P(0 < Y ≤ y), where `ratios` is log(y/μ)."""
    from scipy.special import gammainc

    mass = np.empty(len(rate))
    for start in range(0, len(rate), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        centre = rate[rows] * np.exp(np.minimum(ratios[rows], 0) * shape / (1 + shape))
        parts, stride = _parts(centre, np.sqrt(centre), math.sqrt(1 + shape))
        logs = _divergence(parts, rate[rows, None]) + _tabulated(stirling_error, parts)
        chances = np.exp(-logs) / np.sqrt(2 * math.pi * parts)
        limits = shape * rate[rows] * np.exp(ratios[rows])
        mass[rows] = stride * np.vecdot(chances, gammainc(parts * shape, limits[:, None]))
    return mass


def _log_quantile(shape: float, level: float, log_excess: np.ndarray) -> np.ndarray:
    """log(quantile/μ) at a rate of exp(`log_excess`) − log(level), by a guarded Newton's method."""
    excess = np.exp(log_excess)
    rate, wanted = excess - math.log(level), -level * np.expm1(-excess)
    # By Markov's inequality the quantile is at most μ/(1 − level).
    low, high = np.full(len(rate), _SMALLEST_LOG), np.full(len(rate), -math.log1p(-level))
    logs, todo = np.zeros(len(rate)), np.arange(len(rate))
    for _ in range(_MOST_STEPS):
        now, own = logs[todo], rate[todo]
        mass = _positive_mass(shape, own, now)
        enough = mass >= wanted[todo]
        high[todo[enough]], low[todo[~enough]] = now[enough], now[~enough]
        with np.errstate(all="ignore"):
            slope = np.exp(_log_density_of_log(shape, own, now)) / mass
            trial = now + np.log(wanted[todo] / mass) / slope
        inside = (low[todo] <= trial) & (trial <= high[todo])
        logs[todo] = np.where(inside, trial, (low[todo] + high[todo]) / 2)
        if not len(todo := todo[abs(logs[todo] - now) > _QUANTILE_TOL]):
            break
    return logs


def _parts(
    centre: np.ndarray, deviation: np.ndarray, sharpness: float
) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the numbers of parts to sum over, and how many each stands for.

    The terms have a bell of this `deviation`, with features that are `sharpness` times as narrow.
    """
    stride = np.maximum(np.floor(deviation / (sharpness * _TERMS_PER_DEVIATION)), 1)
    stride[centre < _REACH * deviation] = 1  # A bell that is cut off at one part is not smooth.
    reach = math.ceil((_REACH * deviation / stride).max(initial=0)) + _SPARE_TERMS
    first = np.maximum(np.round(centre) - reach * stride, 1)
    count = int(((centre - first) / stride).max(initial=0)) + reach + 2
    return first[:, None] + stride[:, None] * np.arange(count), stride


def _divergence(parts: np.ndarray, rates: np.ndarray) -> np.ndarray:
    """j·log(j/λ) − j + λ."""
    gaps = parts - rates
    return parts * np.sign(gaps) * np.log1p(abs(gaps) / np.minimum(parts, rates)) - gaps


def _tabulated(function: Callable[[np.ndarray], np.ndarray], parts: np.ndarray) -> np.ndarray:
    """`function(parts)`, computed once for each whole number if they repeat."""
    if not 0 < (most := parts.max(initial=0)) < parts.size:
        return function(parts)
    return function(np.arange(1, most + 1))[parts.astype(np.intp) - 1]


def _condensed_logs(spacing: float, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the targets above zero, and their weights.

    Where there are many, two points with the same mean and variance stand for each `spacing`.
    """
    some = np.flatnonzero((outcomes.targets[:, 0] > 0) & (outcomes.weights > 0))
    logs, weights = np.log(outcomes.targets[some, 0]), outcomes.weights[some]
    if len(logs) <= _MOST_UNCONDENSED:
        return logs, weights
    within, bins = np.modf((logs - (lowest := logs.min())) / spacing)
    sums = [np.bincount(bins.astype(np.intp), weights * own) for own in (1, within, within**2)]
    total, first, second = (own[sums[0] > 0] for own in sums)
    middles = np.flatnonzero(sums[0]) + first / total
    spreads = np.sqrt(np.maximum(second / total - (first / total) ** 2, 0))
    return lowest + spacing * np.append(middles - spreads, middles + spreads), np.tile(total / 2, 2)


def _splined(exact: Callable[[np.ndarray], np.ndarray], x: np.ndarray, spacing: float) -> Any:
    """`exact(x)`, from a spline with knots `spacing` apart if there are far fewer of them."""
    count = int(np.ptp(x) / spacing) + 8 if len(x) else 0
    if 2 * count >= len(x):
        return exact(x)
    from scipy.interpolate import CubicSpline

    knots = x.min() + spacing * (np.arange(count) - 3)
    return CubicSpline(knots, exact(knots))(x)
