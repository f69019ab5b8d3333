"""Gaussian and log-normal distributions, with tails as heavy as the noise's shape says."""

from dataclasses import dataclass, field

import numpy as np

from natfit.distributions.noise_shape import NoiseShape
from natfit.distributions.real import RealDistribution


@dataclass(frozen=True)
class NormalMixture(RealDistribution):
    """The target, or its logarithm if `log`, is `location` plus `spread` times the noise."""

    location: np.ndarray
    spread: np.ndarray
    shape: NoiseShape = field(default_factory=NoiseShape)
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

    def _quantile(self, levels: np.ndarray) -> np.ndarray:
        noise = np.array([self.shape.quantile(level) for level in levels.tolist()])
        return self._values(noise)

    def _sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        size = (*self.location.shape, n)
        return self._values(
            rng.normal(0, rng.choice(self.shape.spreads, size, p=self.shape.shares))
        )

    def _values(self, noise: np.ndarray) -> np.ndarray:
        values = self.location[..., None] + self.spread[..., None] * noise
        return np.exp(values) if self.log else values

    def _cdf(self, y: np.ndarray) -> np.ndarray:
        below = self.shape.cdf((self._transformed(y) - self.location) / self.spread)
        return np.where(y <= 0, 0, below) if self.log else below

    def _log_density(self, y: np.ndarray) -> np.ndarray:
        values = self._transformed(y)
        logs = self.shape.log_density((values - self.location) / self.spread) - np.log(self.spread)
        return np.where(y <= 0, -np.inf, logs - values) if self.log else logs

    def _transformed(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.where(y <= 0, 1, y)) if self.log else y
