"""The whole objective, as one minibatch estimates it."""

from dataclasses import dataclass

import numpy as np

from natfit.arrays import Array, like, namespace
from natfit.data.rows import Batch
from natfit.model.prior import Prior
from natfit.objective.floors import TINY
from natfit.objective.kronecker import FactoredInverse, Kronecker, layer_moments
from natfit.objective.model import Model

# All are round figures.
MOMENTUM = 0.5  # More averages out the minibatches' noise, and lags behind the curvature.
_LARGEST_RATE = 0.5  # With that momentum, a full Newton step.
# The curvature holds only while the weights are about what they were. Without this limit on a step,
# as a share of their length, short runs with one output diverged. It grows as the outputs' root.
_LONGEST_STEP = 0.125

# Measuring the curvature takes time, so the next measurement waits for a multiple of the steps so
# far, up to a limit. The errors of several outputs are sampled, and need more of them to average.
_EXACT_REFRESH, _SAMPLED_REFRESH = (3, 40), (1, 20)
_STEPS_PER_RATE = 5  # The limit for momentum's learning rate.
# A new measurement's weight in a running average. More follows change sooner, and is noisier.
_NEW_FACTOR_SHARE, _NEW_RATE_SHARE = 0.5, 0.2
_STEADY_ROWS = 64  # A smaller batch counts for less in the running factors.

# More damping overfits less, and learns weak directions more slowly. Large networks overfitted on
# images, so damping grows with the number of weights past `_LARGE_NETWORK`.
_DAMPING_SCALE = 30  # Over the root of the number of rows.
_LEAST_DAMPING, _MOST_DAMPING = 0.1, 2
_LARGE_NETWORK, _MOST_SIZE_FACTOR = 60_000, 5


@dataclass
class RunningCurvature:
    """What training remembers of the curvature, from one minibatch to the next."""

    factors: Kronecker | None = None
    inverse: FactoredInverse | None = None
    rate: Array | None = None
    steps: int = 0
    due: int = 0  # The step at which the curvature is next measured.


@dataclass
class Minibatch:
    """One forward and backward pass, scaled up to the `total` weight of all the rows.

    `radius` is how far a step may move a row's prediction, in the Fisher norm.
    """

    model: Model
    prior: Prior
    weights: Array
    batch: Batch
    total: float
    radius: float
    curvature: RunningCurvature
    rng: np.random.Generator

    def __post_init__(self) -> None:
        self.scale = self.total / self.batch.weight()
        self.trace = self.model.network.forward(self.weights, self.batch.inputs)
        self.loss, self.gradient = self.model.backpropagate(self.trace, self.batch)
        self.gradient *= self.scale
        self.gradient += self.prior.diagonal * self.weights
        self.curvature.steps += 1

    def hessian_product(self, direction: Array) -> Array:
        product = self.model.hessian_product(self.trace, self.batch, direction)
        return self.scale * product + self.prior.diagonal * direction

    def precondition(self, vector: Array) -> Array:
        """(F + Λ + damping)⁻¹ `vector`."""
        running = self.curvature
        if running.inverse is None or running.steps >= running.due:
            moments = layer_moments(self.model, self.trace, self.batch, self.rng)
            factors = Kronecker.from_moments(self.model, moments, self.scale)
            if running.factors is not None:
                share = min(len(self.batch) / _STEADY_ROWS, 1) * _NEW_FACTOR_SHARE
                factors = running.factors.toward(factors, share)
            running.factors = factors
            damping = damping_for(self.total, self.model.network.size)
            running.inverse = factors.preconditioner(self.prior, damping)
            # The curvature changes fastest at first.
            growth, most = _EXACT_REFRESH if self.model.network.outputs == 1 else _SAMPLED_REFRESH
            running.due = running.steps + min(growth * running.steps, most)
        return running.inverse(vector)

    def capped(self, direction: Array, velocity: Array, pace: float) -> tuple[Array, Array]:
        """A step along a preconditioned `direction`, and the velocity after it."""
        size = abs(direction @ self.gradient / self.total) ** 0.5
        stretch = (direction @ direction / (self.weights @ self.weights + 1)) ** 0.5
        longest = _LONGEST_STEP * self.model.network.outputs**0.5
        limits = size / self.radius + 1 / _LARGEST_RATE, stretch / longest
        self.rate = 1 / namespace(direction).maximum(*limits)
        direction *= self.rate
        direction += MOMENTUM * velocity
        return pace * direction, direction

    def steady_rate(self, velocity: Array) -> Array:
        """A learning rate at which `velocity` moves a row's prediction by about the radius."""
        running = self.curvature
        if running.rate is None or running.steps >= running.due:
            form = self.scale * self.model.fisher_form(self.trace, self.batch, velocity)
            form = like(form, velocity) + velocity @ (self.prior.diagonal * velocity) + TINY
            rate = self.radius * namespace(velocity).sqrt(self.total / form)
            if running.rate is not None:
                rate = running.rate ** (1 - _NEW_RATE_SHARE) * rate**_NEW_RATE_SHARE
            running.rate = rate
            running.due = running.steps + min(running.steps, _STEPS_PER_RATE)
        return running.rate


def damping_for(rows: float, weights: int) -> float:
    """Damping follows the sampling noise, 1/√rows: weaker directions would fit only that."""
    size_factor = min(max(weights / _LARGE_NETWORK, 1), _MOST_SIZE_FACTOR)
    return min(max(_DAMPING_SCALE / rows**0.5, _LEAST_DAMPING) * size_factor, _MOST_DAMPING)
