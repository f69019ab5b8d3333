"""The whole objective, as one minibatch estimates it."""

from dataclasses import dataclass

import numpy as np

from natfit.arrays import Array, like, namespace
from natfit.data.rows import Batch
from natfit.model.prior import Prior
from natfit.objective.kronecker import FactoredInverse, Kronecker, layer_moments
from natfit.objective.model import Model

TUNE = dict(
    pr=1,
    at=0.01,
    am=0.3,
    gt=0,
    gm=0.3,
    clear=0,
    flat=0.9,
    damping=0.1,
    radius=0.1,
    rate=1.0,
    momentum=0.5,
    refresh=20,
    by_curvature=True,
    ema=0.5,
    widest=2048,
    sgd=1.0,
)


@dataclass
class RunningCurvature:
    """What training remembers of the curvature, from one minibatch to the next."""

    factors: Kronecker | None = None
    inverse: FactoredInverse | None = None
    rate: Array | None = None
    steps: int = 0
    due: int = 0


class Minibatch:
    """One forward and backward pass, scaled up to the `total` weight of all the rows."""

    def __init__(
        self,
        model: Model,
        prior: Prior,
        weights: Array,
        batch: Batch,
        total: float,
        curvature: RunningCurvature,
        rng: np.random.Generator,
    ) -> None:
        self.model, self.prior, self.batch, self.total = model, prior, batch, total
        self.curvature, self.rng = curvature, rng
        self.scale = total / batch.weight()
        self.trace = model.network.forward(weights, batch.inputs)
        self.loss, self.gradient = model.backpropagate(self.trace, batch)
        self.gradient *= self.scale
        self.gradient += prior.diagonal * weights
        curvature.steps += 1

    def hessian_product(self, direction: Array) -> Array:
        product = self.model.hessian_product(self.trace, self.batch, direction)
        return self.scale * product + self.prior.diagonal * direction

    def precondition(self, vector: Array) -> Array:
        """(F + Λ + damping)⁻¹ `vector`."""
        running = self.curvature
        if running.inverse is None or running.steps >= running.due:
            moments = layer_moments(
                self.model,
                self.trace,
                self.batch,
                self.rng,
                by_curvature=TUNE["by_curvature"],
                widest=TUNE["widest"],
            )
            fresh = Kronecker.from_moments(self.model, moments, self.scale)
            running.factors = (
                fresh if running.factors is None else running.factors.toward(fresh, TUNE["ema"])
            )
            running.inverse = running.factors.preconditioner(self.prior, TUNE["damping"])
            # The curvature changes fastest at first.
            running.due = running.steps + min(running.steps, TUNE["refresh"])
        return running.inverse(vector)

    def capped(self, direction: Array, velocity: Array, pace: float) -> tuple[Array, Array]:
        """A step along a preconditioned `direction`, and the velocity after it."""
        size = abs(direction @ self.gradient / self.total) ** 0.5
        direction *= TUNE["rate"] * TUNE["radius"] / (TUNE["rate"] * size + TUNE["radius"])
        direction += TUNE["momentum"] * velocity
        return pace * direction, direction

    def steady_rate(self, velocity: Array, radius: float) -> Array:
        """A learning rate at which `velocity` moves a row's prediction by about `radius`."""
        running = self.curvature
        if running.rate is None or running.steps >= running.due:
            form = self.scale * self.model.fisher_form(self.trace, self.batch, velocity)
            form = like(form, velocity) + velocity @ (self.prior.diagonal * velocity) + 1e-30
            rate = TUNE["sgd"] * radius * namespace(velocity).sqrt(self.total / form)
            running.rate = rate if running.rate is None else running.rate**0.8 * rate**0.2
            running.due = running.steps + min(running.steps, 5)
        return running.rate
