"""A likelihood whose shape is learnt from held-out rows, around the mean that a Gaussian gives."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from natfit.distributions import Forecast, RealDistribution
from natfit.distributions.support import Support
from natfit.distributions.transformed import Placement, Transformation, TransformedNormal
from natfit.model.likelihoods.gaussian import Gaussian
from natfit.model.targets import Marginal, Quantity
from natfit.schema import stored

_NEAREST = 0.01  # In softnesses: how close to a bound a mean can come. No outcome is ruled out.
# Beside a bound, a mean that stays put leaves only so much room. A spread of more than a few times
# that room would pile nearly everything on the bound, and narrow the intervals again.
_MOST_ROOMS, _LEAST_WIDENING = 3.0, 2.0


@stored("learned", "domain transformation softness reach of_baseline")
@dataclass(frozen=True)
class Learned(Gaussian):
    """It trains as a Gaussian does, and keeps that mean, except to bend it away from a bound.

    `softness` is the width of that bend at each end. Beyond `reach`, the range of the predictions
    and targets that shaped the `transformation`, the whole distribution moves with the mean.
    """

    domain: Support
    transformation: Transformation = field(repr=False)
    softness: tuple[float, float] = field(repr=False)
    reach: tuple[float, float] = field(repr=False)
    of_baseline: Transformation | None = field(default=None, repr=False)

    name = "learned"

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "values": self.domain.describe()}

    def mean(self, target: Quantity, outputs: np.ndarray) -> np.ndarray:
        return self._bounded(super().mean(target, outputs))

    def _bounded(self, means: np.ndarray) -> np.ndarray:
        low, high = self.domain.low, self.domain.high
        if np.isfinite(low):
            means = low + softened(means - low, self.softness[0])
        if np.isfinite(high):
            means = high - softened(high - means, self.softness[1])
        return np.maximum(means, low + _NEAREST * self.softness[0])

    def distribution(self, target: Quantity, forecast: Forecast) -> RealDistribution:
        noisy = super().distribution(target, replace(forecast, variances=0.0, novelty=0.0))
        whole = super().distribution(target, forecast)
        return self.around(whole.mean, whole.std, whole.std / noisy.std, target.log)

    def around(
        self, centre: np.ndarray, spread: np.ndarray, widening: np.ndarray, log: bool
    ) -> TransformedNormal:
        """From a Gaussian's mean and deviation, which is `widening` times its noise's."""
        means, held = self._bounded(centre), np.clip(centre, *self.reach)
        room = np.minimum(means - self.domain.low, self.domain.high - means)
        noise = spread / widening
        widening = np.minimum(widening, np.maximum(_LEAST_WIDENING, _MOST_ROOMS * room / noise))
        shift, stretch = (0 * held, centre / held) if log else (centre - held, 1 + 0 * held)
        columns = (own[:, None] for own in (centre, noise * widening, shift, stretch, widening))
        return TransformedNormal(means, Placement(*columns), self.transformation, self.domain)

    def baseline(self, target: Quantity, marginal: Marginal, rows: int) -> RealDistribution:
        """Of the same kind as the model's, so that their log losses can be compared."""
        plain, own = target.baseline(marginal, rows), self.of_baseline or self.transformation
        sharp = replace(self, transformation=own, softness=(1e-9 * float(target.scale[0]),) * 2)
        return sharp.around(plain.mean, plain.std, np.ones(rows), log=False)


def softened(distances: np.ndarray, softness: float) -> np.ndarray:
    """Distances from a bound, made positive by a softplus. Those far inside stay as they are."""
    return softness * np.maximum(np.logaddexp(0, distances / softness), _NEAREST)
