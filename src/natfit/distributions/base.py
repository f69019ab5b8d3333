"""What every predictive distribution can do, and the forecast that a likelihood makes one from."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from natfit.distributions.noise_shape import NoiseShape

Scores: TypeAlias = dict[str, float]  # A score that the rows leave undefined is NaN.


@dataclass(frozen=True)
class Forecast:
    """What a calibrated model says about some rows, on the scale of its raw outputs.

    Each variance has a row for each row of `outputs`, or is one number for them all.
    """

    outputs: np.ndarray
    variances: Any = 0.0  # The uncertainty about the outputs themselves.
    dispersion: Any = 1.0  # The noise around them. For a Gaussian, its variance.
    novelty: Any = 0.0  # The variance that is added for an unfamiliar row.
    shape: NoiseShape = field(default_factory=NoiseShape)

    @staticmethod
    def concatenate(parts: Sequence["Forecast"]) -> "Forecast":
        if len(parts) == 1:
            return parts[0]
        joined: dict[str, Any] = {}
        for name in vars(parts[0]):
            # One part may have a value for each row where another has one for them all.
            values = [getattr(part, name) for part in parts]
            if width := max((own.shape[1] for own in values if np.ndim(own) == 2), default=0):
                shapes = ((len(part.outputs), width) for part in parts)
                joined[name] = np.concatenate(list(map(np.broadcast_to, values, shapes)))
        return replace(parts[0], **joined)


class Distribution(ABC):
    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def log_density(self, y: Any) -> np.ndarray:
        """For each row, the log of the density at `y`, or of its probability if it is discrete."""

    @abstractmethod
    def scores(self, truth: np.ndarray, weights: np.ndarray, baseline: bool = False) -> Scores:
        """Weighted scores. A `baseline` knows nothing of X, so it cannot rank the rows."""

    @abstractmethod
    def followed_by(self, others: Sequence[Any]) -> "Distribution":
        """These rows, and then those of `others`."""

    def loss(self, truth: np.ndarray, weights: np.ndarray) -> float:
        """The mean negative log density, in nats."""
        return -weighted_mean(self.log_density(truth), weights)


def weighted_mean(values: np.ndarray, weights: np.ndarray) -> float:
    """A row of weight zero takes no part, even if its value is infinite."""
    counts = weights > 0
    return float(np.average(values[counts], weights=weights[counts]))


def tails(level: float) -> list[float]:
    """The quantile levels at the ends of the central interval that holds `level` of the mass."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}")
    return [(1 - level) / 2, (1 + level) / 2]
