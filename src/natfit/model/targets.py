"""What a model's outputs stand for: the passage between the user's y and a likelihood's targets."""

from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

import numpy as np

from natfit.distributions import ClassDistribution, NormalMixture
from natfit.schema import stored


@stored("marginal", "mean std likelihood")
@dataclass(frozen=True)
class Marginal:
    """The target's distribution over some rows, whatever X. For classes, `mean` is their shares.

    For a named family, `likelihood` has the parameters that suit the constant output `mean`.
    """

    mean: np.ndarray
    std: np.ndarray | None = None
    likelihood: Any = None


@stored("classes", "labels base multilabel order")
@dataclass(frozen=True)
class Classes:
    """A likelihood's targets are class indices for softmax, and otherwise rows of probabilities.

    `base` holds the outputs that knowing nothing about X would give. `order` has the labels as the
    type of y ordered them, if it did.
    """

    labels: np.ndarray
    base: np.ndarray
    multilabel: bool = False
    order: tuple[Any, ...] | None = None

    task: ClassVar[str] = "classify"
    shift: ClassVar[float] = 0.0
    scale: ClassVar[float] = 1.0
    log: ClassVar[bool] = False

    @property
    def is_single(self) -> bool:
        """Whether each row has one target."""
        return not self.multilabel

    def encode(self, truth: np.ndarray) -> np.ndarray:
        """The inverse of `decode`."""
        if self.multilabel or len(self.labels) > 2:
            return truth
        return truth.reshape(len(truth), -1)[:, -1:].astype(np.float64)

    def decode(self, targets: np.ndarray) -> np.ndarray:
        """Class indices or, for soft labels and several labels, a column for each of `labels`."""
        if targets.ndim == 1 or self.multilabel or targets.shape[1] > 1:
            return targets
        if np.isin(targets, (0, 1)).all():
            return targets[:, 0].astype(np.intp)
        return np.hstack([1 - targets, targets])

    def strata(self, targets: np.ndarray) -> np.ndarray | None:
        """Each row's likeliest class, for a split to spread evenly."""
        if self.multilabel:
            return None
        truth = self.decode(targets)
        return truth if truth.ndim == 1 else truth.argmax(axis=1)

    def marginal(self, truth: np.ndarray, weights: np.ndarray) -> Marginal:
        if truth.ndim == 1:
            return Marginal(np.bincount(truth, weights, len(self.labels)) / weights.sum())
        return Marginal(np.average(truth, 0, weights))

    def baseline(self, marginal: Marginal, rows: int) -> ClassDistribution:
        shares = np.clip(marginal.mean, 1e-12, 1 - 1e-12)
        logits = np.log(shares / (1 - shares) if self.multilabel else shares)
        return ClassDistribution(np.tile(logits, (rows, 1)), self.multilabel)


@stored("quantity", "shift scale base flat log")
@dataclass(frozen=True)
class Quantity:
    """A likelihood's targets are (y − shift) / scale, with log y for y if `log`.

    `base` holds the outputs that knowing nothing about X would give. `flat` says that y was 1-D.
    """

    shift: np.ndarray
    scale: np.ndarray
    base: np.ndarray
    flat: bool = True
    log: bool = False

    task: ClassVar[str] = "regress"
    labels: ClassVar[None] = None

    @property
    def is_single(self) -> bool:
        return self.flat

    def shaped(self, values: Any) -> np.ndarray:
        """A matrix with a column for each target, in the shape that y had."""
        return values[:, 0] if self.flat else values

    def encode(self, truth: np.ndarray) -> np.ndarray:
        values = truth.reshape(len(truth), -1)
        return ((np.log(values) if self.log else values) - self.shift) / self.scale

    def decode(self, targets: np.ndarray) -> np.ndarray:
        values = self.shaped(targets * self.scale + self.shift)
        return np.exp(values) if self.log else values

    def strata(self, targets: np.ndarray) -> None:
        return None

    def marginal(self, truth: np.ndarray, weights: np.ndarray) -> Marginal:
        values = truth.reshape(len(truth), -1)
        mean = np.average(values, 0, weights)
        # A constant target has no spread, but its errors must still be divided by something.
        least = 1e-12 * self.scale
        return Marginal(mean, np.sqrt(np.average((values - mean) ** 2, 0, weights)) + least)

    def baseline(self, marginal: Marginal, rows: int) -> NormalMixture:
        assert marginal.std is not None
        mean, std = (self.shaped(np.tile(own, (rows, 1))) for own in (marginal.mean, marginal.std))
        return NormalMixture(mean, std)


Target: TypeAlias = Classes | Quantity
