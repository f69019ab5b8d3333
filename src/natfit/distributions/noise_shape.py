"""The shape of a regression's noise."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from natfit.schema import stored


@stored("noise_shape", "shares spreads")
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

    def cdf(self, z: np.ndarray) -> np.ndarray:
        from scipy.special import ndtr

        return ndtr(z[..., None] / np.array(self.spreads)) @ np.array(self.shares)

    def quantile(self, level: float) -> float:
        """By bisection, between the quantiles of the narrowest Gaussian and of the widest."""
        normal, tail = NormalDist(), min(level, 1 - level)
        low, high = (-normal.inv_cdf(tail) * pick(self.spreads) for pick in (min, max))
        while high - low > 1e-12 * high:
            middle = (low + high) / 2
            parts = zip(self.shares, self.spreads, strict=True)
            beyond = sum(share * math.erfc(middle / (2**0.5 * own)) / 2 for share, own in parts)
            low, high = (middle, high) if beyond > tail else (low, middle)
        return math.copysign(high, level - 0.5)
