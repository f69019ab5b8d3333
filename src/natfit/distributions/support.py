"""The values that a target can take."""

import math
from dataclasses import dataclass

import numpy as np

from natfit.schema import stored

_SPECK = 1e-12  # Of the largest value: more than standardising and restoring a target can move it.


@stored("support", "low high whole atoms half_width")
@dataclass(frozen=True)
class Support:
    """Values from `low` to `high`, which may all be `whole`, or have `atoms` among them.

    A continuous latent value becomes an observed one by being clipped to the bounds, and moved to
    any whole number or atom that lies within `half_width` of it.
    """

    low: float = -math.inf
    high: float = math.inf
    whole: bool = False
    atoms: tuple[float, ...] = ()  # Values that many rows share. A bound can be one.
    half_width: float = 0.0

    def observed(self, latent: np.ndarray) -> np.ndarray:
        values = np.ceil(latent - 0.5) + 0.0 if self.whole else latent
        for atom in self.atoms:
            values = np.where(abs(values - atom) <= self.half_width, atom, values)
        return np.clip(values, self.low, self.high)

    def cell(self, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest latent values that are observed as `y`."""
        y = np.round(y) if self.whole else y
        half = self.half_width * (self.whole or np.isin(y, self.atoms))
        least = np.where(y <= self.low, -np.inf, y - half)
        return least, np.where(y >= self.high, np.inf, y + half)

    def exact(self, y: np.ndarray) -> np.ndarray:
        """Targets as they were, before arithmetic moved them a speck off their atoms."""
        speck = _SPECK * abs(y).max(initial=0)
        for atom in (self.low, *self.atoms):
            y = np.where(abs(y - atom) <= speck, atom, y)
        return np.clip(np.round(y) + 0.0 if self.whole else y, self.low, self.high)

    def describe(self) -> str:
        """Such as "whole numbers from 0 to 10"."""
        words = "whole numbers" if self.whole else "numbers"
        if math.isfinite(self.low):
            words += f" from {self.low:g}" + (" up" if math.isinf(self.high) else "")
        if math.isfinite(self.high):
            words += f" {'to' if math.isfinite(self.low) else 'up to'} {self.high:g}"
        if self.atoms and not self.whole:
            words += ", with many at exactly " + ", ".join(f"{atom:g}" for atom in self.atoms)
        return words
