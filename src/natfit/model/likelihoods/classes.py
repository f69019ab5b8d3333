"""Likelihoods of classes: a sigmoid for each yes or no, or a softmax over several."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from natfit import kernels
from natfit.arrays import Array, namespace
from natfit.distributions import ClassDistribution, Forecast
from natfit.model.likelihoods.base import Likelihood, Variance
from natfit.model.row_fisher import IndependentFisher, RowFisher, SoftmaxFisher, row_sums, weigh
from natfit.model.targets import Classes
from natfit.schema import stored


class LogitLikelihood(Likelihood):
    """The outputs are logits."""

    name = "cross_entropy"

    @abstractmethod
    def fisher_tangent(self, outputs: Array, direction: Array, vectors: Array) -> Array:
        """How the Fisher product with `vectors` moves as the outputs move along `direction`."""

    @abstractmethod
    def odds_direction(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """The gradient, with respect to each row's outputs, of the log odds of its target."""

    def least_miss(self, targets: np.ndarray) -> float:
        # A row on the wrong side of a boundary costs log 2 at least. Soft labels have no sides.
        return math.log(2) if targets.ndim == 1 or np.isin(targets, (0, 1)).all() else 0.0

    def moderate(self, outputs: np.ndarray, variances: np.ndarray) -> np.ndarray:
        """MacKay's approximation to the mean of a sigmoid of a Gaussian logit."""
        return outputs / np.sqrt(1 + math.pi / 8 * variances)

    def distribution(self, target: Classes, forecast: Forecast) -> ClassDistribution:
        return ClassDistribution(forecast.outputs, target.multilabel)


@stored("bernoulli")
@dataclass(frozen=True)
class Bernoulli(LogitLikelihood):
    """An independent yes or no for each output. Targets are probabilities."""

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        return kernels.binary_cross_entropy(outputs, targets, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        rarer = kernels.sigmoid(-namespace(outputs).abs(outputs))
        return IndependentFisher(weigh(rarer * (1 - rarer), weights))

    def fisher_tangent(self, outputs: Array, direction: Array, vectors: Array) -> Array:
        moved = self.fisher(outputs, None).product(direction)
        return moved * (1 - 2 * kernels.sigmoid(outputs)) * vectors

    def odds_direction(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        return 2 * targets - 1

    def link(self, means: np.ndarray) -> np.ndarray:
        rates = np.clip(means, 1e-9, 1 - 1e-9)
        return np.log(rates / (1 - rates))


@stored("categorical")
@dataclass(frozen=True)
class Categorical(LogitLikelihood):
    """One of k classes. Targets are class indices, or rows of probabilities."""

    shift_invariant = True

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        return kernels.softmax_cross_entropy(outputs, targets, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return SoftmaxFisher.of(kernels.softmax(outputs), weights)

    def fisher_tangent(self, outputs: Array, direction: Array, vectors: Array) -> Array:
        probabilities = kernels.softmax(outputs)
        moved = self.fisher(outputs, None).product(direction)
        centred = vectors - row_sums(probabilities * vectors)
        return moved * centred - probabilities * row_sums(moved * vectors)

    def odds_direction(self, outputs: np.ndarray, targets: np.ndarray) -> np.ndarray:
        own = np.arange(outputs.shape[1]) == targets[:, None]
        return own - kernels.softmax(np.where(own, -np.inf, outputs))

    def link(self, means: np.ndarray) -> np.ndarray:
        return np.log(means + 1e-12)

    def constant_outputs(self, targets: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
        if targets.ndim > 1:
            return super().constant_outputs(targets, weights, count)
        return self.link(np.bincount(targets, weights, count) / weights.sum())

    def output_variances(self, outputs: np.ndarray, variance: Variance) -> np.ndarray:
        """That of the leading class's log odds, which stands for them all."""
        return variance(kernels.leader_direction(outputs))[:, None]

    def odds_variances(
        self, target: Classes, outputs: np.ndarray, variance: Variance
    ) -> np.ndarray:
        each = (np.full(len(outputs), index) for index in range(outputs.shape[1]))
        return np.stack([variance(self.odds_direction(outputs, own)) for own in each], axis=1)


@dataclass(frozen=True)
class SquaredProbabilities(Likelihood):
    """½‖p − t‖² on the probabilities of `base`.

    The gradient of `base` is p − t, and its Fisher matrix is the Jacobian of p.
    """

    base: LogitLikelihood

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        _, errors = self.base.loss(outputs, targets, None)
        return weigh(0.5 * errors * errors, weights), self.fisher(outputs, weights).product(errors)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return self.base.fisher(outputs, weights)

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        _, errors = self.base.loss(outputs, targets, None)
        jacobian = self.base.fisher(outputs, None)
        straight = jacobian.product(jacobian.product(vectors))
        return weigh(straight + self.base.fisher_tangent(outputs, vectors, errors), weights)
