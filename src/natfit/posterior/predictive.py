"""Predictive distributions, a row for each row of X."""

import math
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from natfit import kernels


def moderate(logits: np.ndarray, variances: np.ndarray) -> np.ndarray:
    """MacKay's approximation to the mean of a sigmoid of a Gaussian logit."""
    return logits / np.sqrt(1 + math.pi / 8 * variances)


def odds_direction(logits: np.ndarray, classes: np.ndarray) -> np.ndarray:
    """The gradient, with respect to each row's logits, of the log odds of that row's class."""
    own = np.arange(logits.shape[1]) == classes[:, None]
    return own - kernels.softmax(np.where(own, -np.inf, logits))


@dataclass(frozen=True)
class ClassPredictive:
    """`logits` has one column for two classes, and one for each label if `multilabel`."""

    logits: np.ndarray
    multilabel: bool = False

    def _per_class(self) -> np.ndarray:
        if self.logits.shape[1] > 1:
            return self.logits
        return np.concatenate([np.zeros_like(self.logits), self.logits], axis=1)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return probabilities(self.logits, self.multilabel)

    @cached_property
    def log_probabilities(self) -> np.ndarray:
        if self.multilabel:
            return -np.logaddexp(0, -self.logits)
        return kernels.log_softmax(self._per_class())

    def log_density(self, classes: np.ndarray) -> np.ndarray:
        """The log probability of each row's class, given by its index."""
        return self.log_probabilities[np.arange(len(classes)), classes]


def probabilities(logits: np.ndarray, multilabel: bool = False) -> np.ndarray:
    if logits.shape[1] > 1 and not multilabel:
        return kernels.softmax(logits)
    # Each class from its own logit, since 1 − p would lose a tiny tail.
    return kernels.sigmoid(logits if multilabel else _both_signs(logits))


def _both_signs(logits: np.ndarray) -> np.ndarray:
    both = np.empty((len(logits), 2), logits.dtype)
    both[:, 0], both[:, 1] = -logits[:, 0], logits[:, 0]
    return both


@dataclass(frozen=True)
class NoiseShape:
    """Noise of unit variance: a mixture of zero-mean Gaussians, which can have heavy tails."""

    shares: tuple[float, ...] = (1.0,)
    spreads: tuple[float, ...] = (1.0,)

    def log_density(self, z: np.ndarray) -> np.ndarray:
        spreads = np.array(self.spreads)
        terms = np.log(self.shares / spreads) - 0.5 * (z[..., None] / spreads) ** 2
        return np.logaddexp.reduce(terms, axis=-1) - 0.5 * math.log(2 * math.pi)

    def log_mean_exp(self, scale: np.ndarray) -> np.ndarray:
        """log E[exp(scale · noise)]."""
        terms = np.log(self.shares) + 0.5 * (scale[..., None] * np.array(self.spreads)) ** 2
        return np.logaddexp.reduce(terms, axis=-1)

    def reach(self, level: float) -> float:
        """The z for which [−z, z] holds `level` of the mass."""
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, not {level!r}")
        normal, tail = NormalDist(), (1 - level) / 2
        low, high = (-normal.inv_cdf(tail) * f(self.spreads) for f in (min, max))
        while high - low > 1e-12 * high:
            middle = (low + high) / 2
            parts = zip(self.shares, self.spreads, strict=True)
            beyond = sum(share * normal.cdf(-middle / spread) for share, spread in parts)
            low, high = (middle, high) if beyond > tail else (low, middle)
        return high


@dataclass(frozen=True)
class RealPredictive:
    """The target, or its logarithm if `log`, is `location` plus `spread` times the noise."""

    location: np.ndarray
    spread: np.ndarray
    shape: NoiseShape = NoiseShape()
    log: bool = False

    @property
    def mean(self) -> np.ndarray:
        if not self.log:
            return self.location
        return np.exp(self.location + self.shape.log_mean_exp(self.spread))

    @property
    def std(self) -> np.ndarray:
        if not self.log:
            return self.spread
        excess = self.shape.log_mean_exp(2 * self.spread) - 2 * self.shape.log_mean_exp(self.spread)
        return self.mean * np.sqrt(np.expm1(excess))

    def interval(self, level: float = 0.9) -> np.ndarray:
        """The central interval, with the lower and upper ends along the last axis."""
        reach = self.shape.reach(level) * self.spread
        ends = np.stack([self.location - reach, self.location + reach], axis=-1)
        return np.exp(ends) if self.log else ends

    def log_density(self, y: np.ndarray) -> np.ndarray:
        """One figure for each row, in the target's own units."""
        y = np.asarray(y, np.float64)
        if y.size != self.location.size:
            raise ValueError(f"y has shape {y.shape}, but the predictions {self.location.shape}")
        if np.isnan(y).any():
            raise ValueError(f"y is missing (NaN) in row {np.argwhere(np.isnan(y))[0, 0]}")
        y = y.reshape(self.location.shape)
        values = np.log(np.where(y <= 0, 1, y)) if self.log else y
        logs = self.shape.log_density((values - self.location) / self.spread) - np.log(self.spread)
        if self.log:
            logs = np.where(y <= 0, -np.inf, logs - values)
        return logs if logs.ndim == 1 else logs.sum(axis=1)
