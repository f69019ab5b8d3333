"""Counts that vary more than Poisson's do, and the distribution of both."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.arrays import Array, namespace
from natfit.distributions import RealDistribution
from natfit.distributions.base import weighted_mean
from natfit.model.likelihoods.log_link import LogLink, stirling_error, times_log_ratio
from natfit.model.likelihoods.parametric import Limits, Outcomes
from natfit.model.row_fisher import IndependentFisher, RowFisher, weigh
from natfit.model.targets import Quantity
from natfit.schema import stored

_POISSON_THETA = 1e100  # So large that the negative binomial's formulas give Poisson's digits.
_LARGEST_COUNT = 2.0**52  # Beyond it, floating point cannot tell neighbouring counts apart.
# Rows whose highest quantile is below this get theirs by adding up the probabilities, each of
# which costs about a hundredth of a CDF. The limit also keeps the first from underflowing.
_MOST_SUMMED = 200


@stored("negative_binomial", "theta free")
@dataclass(frozen=True)
class NegativeBinomial(LogLink, name="negative_binomial"):
    """Counts with mean μ = exp(output) and variance μ + μ²/θ.

    Parameters
    ----------
    theta : float, optional
        θ, as in R's `glm.nb`. It is 1/alpha in statsmodels. By default it is fitted.

    Examples
    --------
    >>> from natfit import LinearRegressor
    >>> model = LinearRegressor(loss=NegativeBinomial(theta=2)).fit([[0], [1], [2]], [1, 0, 7])
    >>> model.likelihood_
    NegativeBinomial(theta=2)
    """

    theta: Any = None

    support = "a whole number, zero or more"
    limits = {"theta": Limits(0, math.inf, (1e-4, 1e12))}  # noqa: RUF012

    def first_guesses(self, target: Quantity) -> dict[str, Any]:
        return {"theta": 1.0}

    def refuses(self, y: np.ndarray) -> np.ndarray:
        return (y < 0) | (y != np.floor(y))

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        means = self.inverse_link(outputs)
        errors = (means - targets) / (1 + means / self.theta)
        return weigh(_half_deviance(targets, means, self.theta), weights), weigh(errors, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        means = self.inverse_link(outputs)
        return IndependentFisher(weigh(means / (1 + means / self.theta), weights))

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        factors = (self.theta + targets) / (self.theta + self.inverse_link(outputs))
        return self.fisher(outputs, weights).product(factors * vectors)

    def saturated(self, outcomes: Outcomes) -> float:
        return saturated_counts(outcomes, self.theta)

    def around(self, mean: np.ndarray, dispersion: np.ndarray, doubt: np.ndarray) -> "Counts":
        return Counts(mean, doubt + (1 + doubt) / self.theta)


def saturated_counts(outcomes: Outcomes, theta: float = _POISSON_THETA) -> float:
    counts, weights = outcomes.remembered("counts", _tallied)
    return float(weights @ _log_peak(counts, theta))


def _tallied(outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """The targets and their weights. Small whole numbers, which repeat, come once each."""
    counts = outcomes.targets[:, 0]
    if counts.max() >= len(counts) or ((whole := counts.astype(np.intp)) != counts).any():
        return counts, outcomes.weights
    weights = np.bincount(whole, outcomes.weights)
    return np.arange(len(weights), dtype=np.float64), weights


def _log_peak(counts: np.ndarray, theta: Any) -> np.ndarray:
    """The log probability of each count, if that is its mean."""
    some = np.where(counts > 0, counts, 1)
    errors = stirling_error(some + theta) - stirling_error(theta) - stirling_error(some)
    return (counts > 0) * (errors - np.log(2 * math.pi * some * (1 + some / theta)) / 2)


def _half_deviance(targets: Array, means: Array, theta: Any) -> Array:
    xp = namespace(means)
    # log((θ + t)/(θ + μ)), from the smaller of the two so that it keeps its digits.
    gaps = targets - means
    logs = xp.sign(gaps) * xp.log1p(xp.abs(gaps) / (theta + xp.minimum(targets, means)))
    return times_log_ratio(targets, means) - (targets + theta) * logs


@dataclass(frozen=True)
class Counts(RealDistribution):
    """Negative binomial, with variance μ + `overdispersion`·μ². At zero it is Poisson."""

    location: np.ndarray
    overdispersion: np.ndarray

    @property
    def mean(self) -> np.ndarray:
        return self.location

    @property
    def std(self) -> np.ndarray:
        return np.sqrt(self.mean * (1 + self.overdispersion * self.mean))

    @property
    def _theta(self) -> np.ndarray:
        return 1 / np.maximum(self.overdispersion, 1 / _POISSON_THETA)

    def loss(self, truth: np.ndarray, weights: np.ndarray) -> float:
        """A Poisson model may be fitted to rates, which are scored between the whole numbers."""
        return -weighted_mean(self._continued(truth).reshape(len(truth)), weights)

    def _log_density(self, y: np.ndarray) -> np.ndarray:
        return np.where(y == np.floor(y), self._continued(y), -np.inf)

    def _continued(self, y: np.ndarray) -> np.ndarray:
        """The log probability, with the gamma function for the factorials."""
        possible, theta = (y >= 0) & (y < np.inf), self._theta
        y = np.where(possible, y, 0)
        return np.where(
            possible, _log_peak(y, theta) - _half_deviance(y, self.mean, theta), -np.inf
        )

    def _atom(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self._log_density(y))

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        below = _at_most(np.floor(np.clip(y, 0, _LARGEST_COUNT**2)), self.mean, self._theta)
        return np.where(y < 0, 0, below)

    def _quantile(self, levels: np.ndarray) -> np.ndarray:
        mean, theta = self.mean.ravel(), self._theta.ravel()
        small = _guess(levels.max(), mean, theta) + mean < _MOST_SUMMED
        quantiles = np.empty((len(mean), len(levels)))
        quantiles[small] = _summed(levels, mean[small], theta[small])
        rows, columns = np.nonzero(~small[:, None] | np.isnan(quantiles))
        quantiles[rows, columns] = _searched(levels[columns], mean[rows], theta[rows])
        return quantiles.reshape(*self.mean.shape, len(levels))

    def _sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        theta, size = self._theta[..., None], (*self.mean.shape, n)
        rates = self.mean[..., None] * rng.gamma(theta, 1 / theta, size)
        return np.where(rates < _LARGEST_COUNT, rng.poisson(np.fmin(rates, _LARGEST_COUNT)), rates)


def _at_most(counts: np.ndarray, mean: np.ndarray, theta: np.ndarray) -> np.ndarray:
    from scipy.special import betainc, betaincc, gammaincc

    below = np.empty(counts.shape)
    own = poisson = (mean + counts) ** 2 < 1e-16 * theta
    below[own] = gammaincc(counts[own] + 1, mean[own])
    # The first form is quicker, but its argument rounds to 1 where θ dwarfs the mean.
    own = plain = ~poisson & (theta < 1e4 * mean)
    below[own] = betainc(theta[own], counts[own] + 1, 1 / (1 + mean[own] / theta[own]))
    own = ~poisson & ~plain
    below[own] = betaincc(counts[own] + 1, theta[own], 1 / (1 + theta[own] / mean[own]))
    return below


def _guess(levels: Any, mean: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """Wilson and Hilferty's quantile of a gamma distribution with the same two moments."""
    from scipy.special import ndtri

    spread = (1 / mean + 1 / theta) / 9
    return np.floor(mean * np.maximum(1 - spread + ndtri(levels) * np.sqrt(spread), 0) ** 3)


def _summed(levels: np.ndarray, mean: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """For each row and level, by adding up probabilities. NaN where that would take too long."""
    order = np.argsort(levels)
    ordered, rows = levels[order], np.arange(len(mean))
    # For each row, how many counts have a CDF that reaches just so many of the levels.
    tally = np.zeros((len(mean), len(levels) + 1))
    total = mass = np.exp(-theta * np.log1p(mean / theta))
    for count in range(1, 2 * _MOST_SUMMED):
        going = total < ordered[-1]
        rows, mean, theta, mass, total = (own[going] for own in (rows, mean, theta, mass, total))
        if not len(rows):
            break
        tally[rows, np.searchsorted(ordered, total, "right")] += 1
        mass = mass * (mean / count * (theta + count - 1) / (theta + mean))
        total = total + mass
    tally[rows] = np.nan
    return tally.cumsum(axis=1)[:, np.argsort(order)]


def _searched(levels: np.ndarray, mean: np.ndarray, theta: np.ndarray) -> np.ndarray:
    """For each entry, by strides that double until the level is passed, and then by bisection."""
    low, high = np.full(len(mean), -1.0), np.full(len(mean), np.inf)
    trial, todo = _guess(levels, mean, theta), np.arange(len(mean))
    stride = 1 + np.floor(trial / _LARGEST_COUNT * 4)
    while len(todo):
        enough = _at_most(trial, mean[todo], theta[todo]) >= levels[todo]
        high[todo[enough]], low[todo[~enough]] = trial[enough], trial[~enough]
        left, right = low[todo], high[todo]
        middle = np.floor((left + right) / 2)
        trial = np.where(enough, np.fmax(right - stride, middle), np.fmin(left + stride, middle))
        going = (left < trial) & (trial < right)
        todo, trial, stride = todo[going], trial[going], 2 * stride[going]
    return high
