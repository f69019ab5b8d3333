"""Distributions of a number, and their scores."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from natfit.arrays import to_numpy
from natfit.distributions.base import Distribution, Scores, tails, weighted_mean

# The CRPS is an integral over quantile levels. These crowd toward the ends, where a long tail's
# pinball loss changes fastest, and come within about 0.1% of the closed forms on average.
_ANGLES = (np.arange(40) + 0.5) * np.pi / 40
_CRPS_LEVELS, _CRPS_WEIGHTS = (1 - np.cos(_ANGLES)) / 2, np.sin(_ANGLES) / np.sin(_ANGLES).sum()
_SCORED_LEVEL = 0.9  # Of the intervals whose coverage is a score.


class RealDistribution(Distribution):
    """The predicted distribution of a number, for each row. `predict_distribution` returns one.

    `mean` and `std` have the shape (rows,), or (rows, targets) if there are several targets. Where
    a method takes `y`, that is one number, or one for each row.
    """

    # A subclass writes the abstract members, whose arguments are already checked. If single values
    # have a probability of their own, it writes `_atom` too.

    @property
    @abstractmethod
    def mean(self) -> np.ndarray:
        """The mean, as `predict` gives it."""

    @property
    @abstractmethod
    def std(self) -> np.ndarray:
        """The standard deviation of a new observation."""

    @abstractmethod
    def _quantile(self, levels: np.ndarray) -> np.ndarray:
        """The least values whose CDFs reach `levels`, which are a vector.

        Unless the subclass writes `_sample`, they may also be a vector for each row.
        """

    @abstractmethod
    def _cdf(self, y: np.ndarray) -> np.ndarray: ...

    @abstractmethod
    def _log_density(self, y: np.ndarray) -> np.ndarray: ...

    def _atom(self, y: np.ndarray) -> np.ndarray:
        """The probability of exactly `y`. Where it is not zero, `_log_density` is its logarithm."""
        return np.zeros(y.shape)

    def _sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        levels = rng.uniform(np.finfo(float).tiny, 1, (*self.mean.shape, n))
        return self._quantile(levels)

    def __len__(self) -> int:
        return len(self.mean)

    def quantile(self, levels: Any) -> np.ndarray:
        """The quantiles at `levels`, along a new last axis."""
        levels = np.atleast_1d(np.asarray(levels, np.float64))
        if levels.ndim != 1 or not len(levels) or not ((levels > 0) & (levels < 1)).all():
            raise ValueError(f"levels must be a list of numbers between 0 and 1, not {levels}")
        return self._quantile(levels)

    def interval(self, level: float = 0.9) -> np.ndarray:
        """The central interval, with the lower and upper ends along the last axis."""
        return self.quantile(tails(level))

    def cdf(self, y: Any) -> np.ndarray:
        """The probability of a value no greater than `y`."""
        return self._cdf(self._matched(y))

    def log_density(self, y: Any) -> np.ndarray:
        """The log of the density at `y`, or of the probability of a value such as a count."""
        logs = self._log_density(self._matched(y))
        return logs if logs.ndim == 1 else logs.sum(axis=1)

    def sample(self, n: int = 1, random_state: Any = None) -> np.ndarray:
        """`n` independent draws for each row, along a new last axis."""
        if not isinstance(n, Integral) or n < 0:
            raise ValueError(f"n must be a whole number of draws, not {n!r}")
        return self._sample(n, np.random.default_rng(random_state))

    def crps(self, y: Any) -> np.ndarray:
        """The continuous ranked probability score: twice the mean pinball loss over all levels.

        It is in the target's units, and is the absolute error of a prediction with no spread.
        """
        errors = self._matched(y)[..., None] - self._quantile(_CRPS_LEVELS)
        return 2 * (errors * (_CRPS_LEVELS - (errors < 0))) @ _CRPS_WEIGHTS

    def pit(self, y: Any, random_state: Any = None) -> np.ndarray:
        """The probability integral transform, which is uniform if `y` comes from the distribution.

        It is the CDF at `y` or, where the CDF jumps there, a point drawn from within the jump.
        """
        y = self._matched(y)
        within = np.random.default_rng(random_state).random(y.shape)
        return np.clip(self._cdf(y) - within * self._atom(y), 0, 1)

    def covers(self, truth: np.ndarray, level: float) -> np.ndarray:
        """Whether each true value lies in its central interval."""
        ends = self.interval(level)
        return (ends[..., 0] <= truth) & (truth <= ends[..., 1])

    def followed_by(self, others: Sequence[Any]) -> "RealDistribution":
        return _Concatenated([self, *others]) if others else self

    def scores(self, truth: np.ndarray, weights: np.ndarray, baseline: bool = False) -> Scores:
        if truth.ndim > 1:
            return {"loss": self.loss(truth, weights)}
        error = weighted_mean((self.mean - truth) ** 2, weights)
        variance = weighted_mean((truth - weighted_mean(truth, weights)) ** 2, weights)
        return {
            "loss": self.loss(truth, weights),
            "crps": weighted_mean(self.crps(truth), weights),
            "rmse": error**0.5,
            "r2": 1 - error / (variance or np.nan),
            "coverage": weighted_mean(self.covers(truth, _SCORED_LEVEL), weights),
        }

    def _matched(self, y: Any) -> np.ndarray:
        """`y` in the shape of the means. One number stands for every row."""
        y, shape = to_numpy(y).astype(np.float64, copy=False), self.mean.shape
        if y.ndim and y.size != np.prod(shape):
            raise ValueError(f"y has shape {y.shape}, but the predictions {shape}")
        y = y.reshape(shape) if y.ndim else np.full(shape, y)
        if np.isnan(y).any():
            raise ValueError(f"y is missing (NaN) in row {np.argwhere(np.isnan(y))[0, 0]}")
        return y


@dataclass(frozen=True)
class _Concatenated(RealDistribution):
    """The rows of several models end to end. Each fold's model has parameters of its own."""

    parts: list[RealDistribution]

    @property
    def mean(self) -> np.ndarray:
        return np.concatenate([part.mean for part in self.parts])

    @property
    def std(self) -> np.ndarray:
        return np.concatenate([part.std for part in self.parts])

    def _quantile(self, levels: np.ndarray) -> np.ndarray:
        return np.concatenate([part._quantile(levels) for part in self.parts])

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        return np.concatenate([part._cdf(own) for part, own in self._beside(y)])

    def _log_density(self, y: np.ndarray) -> np.ndarray:
        return np.concatenate([part._log_density(own) for part, own in self._beside(y)])

    def _atom(self, y: np.ndarray) -> np.ndarray:
        return np.concatenate([part._atom(own) for part, own in self._beside(y)])

    def _sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        return np.concatenate([part._sample(n, rng) for part in self.parts])

    def _beside(self, values: np.ndarray) -> list[tuple[RealDistribution, np.ndarray]]:
        ends = np.cumsum([len(part) for part in self.parts])
        return list(zip(self.parts, np.split(values, ends[:-1]), strict=True))
