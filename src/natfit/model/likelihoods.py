"""Likelihoods on a model's raw outputs. Nothing else knows about softmax or Gaussians."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from natfit import kernels
from natfit.arrays import Array, namespace
from natfit.model.row_fisher import IndependentFisher, RowFisher, SoftmaxFisher, row_sums, weigh


class Likelihood(ABC):
    """Outputs are (rows, k). `weights` is one number per row, or None for ones.

    A subclass registers under `name`, for a network's `loss=`.
    """

    # Whether adding one number to all of a row's outputs changes nothing.
    shift_invariant = False
    # Whether the loss is taken at unit noise, and the true noise estimated from the fit.
    has_noise = False
    # The part of each output's negative log-likelihood that `loss` leaves out.
    constant = 0.0

    def __init_subclass__(cls, name: str | None = None) -> None:
        if name is not None:
            LOSSES[name] = lambda usual: cls()

    @abstractmethod
    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        """Weighted losses, to be summed, and their gradient with respect to the outputs."""

    @abstractmethod
    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        """The covariance of the gradient when targets are drawn from the model."""

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        # With an exponential family's natural parameters as outputs, Hessian and Fisher agree.
        return self.fisher(outputs, weights).product(vectors)


class Gaussian(Likelihood):
    """Real targets: ½(z − t)²."""

    has_noise = True
    constant = math.log(2 * math.pi) / 2

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        residuals = outputs - targets
        gradient = weigh(residuals, weights)
        return 0.5 * residuals * gradient, gradient

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(namespace(outputs).ones_like(outputs), weights))


class LogVariance(Likelihood):
    """Squared residuals t, of a zero-mean Gaussian whose log variance is the output a.

    The loss is ½(a + t·exp(−a)).
    """

    constant = Gaussian.constant

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        ratios = targets * namespace(outputs).exp(-outputs)
        return weigh(0.5 * (outputs + ratios), weights), weigh(0.5 * (1 - ratios), weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return IndependentFisher(weigh(namespace(outputs).full_like(outputs, 0.5), weights))

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        return weigh(0.5 * targets * namespace(outputs).exp(-outputs) * vectors, weights)


class Bernoulli(Likelihood):
    """An independent yes or no for each output. Targets are probabilities."""

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        return kernels.binary_cross_entropy(outputs, targets, weights)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        rarer = kernels.sigmoid(-namespace(outputs).abs(outputs))
        return IndependentFisher(weigh(rarer * (1 - rarer), weights))

    def fisher_tangent(self, outputs: Array, direction: Array, vectors: Array) -> Array:
        """How the Fisher product with `vectors` moves as the outputs move along `direction`."""
        moved = self.fisher(outputs, None).product(direction)
        return moved * (1 - 2 * kernels.sigmoid(outputs)) * vectors


class Categorical(Likelihood):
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


@dataclass(frozen=True)
class SquaredProbabilities(Likelihood):
    """½‖p − t‖² on the probabilities of `base`.

    The gradient of `base` is p − t, and its Fisher matrix is the Jacobian of p.
    """

    base: Bernoulli | Categorical

    def loss(self, outputs: Array, targets: Array, weights: Array | None) -> tuple[Array, Array]:
        _, misses = self.base.loss(outputs, targets, None)
        return weigh(0.5 * misses * misses, weights), self.fisher(outputs, weights).product(misses)

    def fisher(self, outputs: Array, weights: Array | None) -> RowFisher:
        return self.base.fisher(outputs, weights)

    def hessian_product(
        self, outputs: Array, targets: Array, weights: Array | None, vectors: Array
    ) -> Array:
        _, misses = self.base.loss(outputs, targets, None)
        jacobian = self.base.fisher(outputs, None)
        straight = jacobian.product(jacobian.product(vectors))
        return weigh(straight + self.base.fisher_tangent(outputs, vectors, misses), weights)


def _squared_error(usual: Likelihood) -> Likelihood:
    return SquaredProbabilities(usual) if isinstance(usual, Bernoulli | Categorical) else usual


def _cross_entropy(usual: Likelihood) -> Likelihood:
    if usual.has_noise:
        raise ValueError("loss='cross_entropy' is for classes, but y is a quantity")
    return usual


# What a network's `loss=` can name. Each is given the usual likelihood for the target.
LOSSES: dict[str, Callable[[Likelihood], Likelihood]] = {
    "cross_entropy": _cross_entropy,
    "squared_error": _squared_error,
}
