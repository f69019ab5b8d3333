"""What a model's outputs stand for."""

from dataclasses import dataclass, field

import numpy as np

from natfit.model.operators import Sparse
from natfit.posterior.predictive import NoiseShape
from natfit.predictor.member import Member


@dataclass(frozen=True)
class Classes:
    """`base` holds the logits that knowing nothing about X would give."""

    labels: np.ndarray
    base: np.ndarray
    multilabel: bool = False


@dataclass(frozen=True)
class Quantity:
    """Outputs are (y − shift) / scale, with log y for y if `log`. `flat` says that y was 1-D."""

    shift: np.ndarray
    scale: np.ndarray
    flat: bool = True
    log: bool = False

    @property
    def base(self) -> np.ndarray:
        return np.zeros(len(self.shift))

    def restore(self, outputs: np.ndarray, shifted: bool = True) -> np.ndarray:
        values = outputs * self.scale + (self.shift if shifted else 0)
        return values[:, 0] if self.flat else values


@dataclass(frozen=True)
class Noise:
    """What a regression cannot explain, on the scale of its outputs.

    The logarithm of a factor on `variance` is what `members` predict, plus a `trend` in the
    predicted mean, given as knots. The variance is at least `dissent` times that between the
    members of the blend.
    """

    variance: np.ndarray
    shape: NoiseShape = field(default_factory=NoiseShape)
    members: list[Member] = field(default_factory=list)
    trend: np.ndarray | None = None
    dissent: float = 1.0

    def trend_at(self, mean: np.ndarray) -> np.ndarray | float:
        return 0.0 if self.trend is None else np.interp(mean, *self.trend)


@dataclass(frozen=True)
class Territory:
    """The box that holds the training rows, and its columns' inverse standard deviations.

    A network is free to bend beyond it, and no training row says how. Its posterior misses this,
    because a bend out there would need units that it does not have.
    """

    low: np.ndarray
    high: np.ndarray
    scales: np.ndarray

    def novelty(self, numbers: np.ndarray) -> np.ndarray:
        """The variance to add for each row, as a multiple of the noise."""
        beyond = np.fmax(np.fmax(self.low - numbers, numbers - self.high), 0) * self.scales
        return (np.minimum(beyond, 1e6) ** 2).sum(axis=1, keepdims=True) / 4


@dataclass(frozen=True)
class Unseen:
    """For each text column and output, the variance that a level new to the model adds."""

    columns: np.ndarray  # For each level, which of the text columns it belongs to.
    variances: np.ndarray

    def variance(self, levels: Sparse) -> np.ndarray:
        known = levels.product(self.variances[self.columns])
        return np.maximum(self.variances.sum(axis=0) - known, 0)
