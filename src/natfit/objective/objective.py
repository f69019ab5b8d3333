"""The sum of the losses plus the prior, as a function of the weights."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from natfit.arrays import Array, namespace
from natfit.data.rows import Batch, Rows
from natfit.model.prior import Prior
from natfit.objective import costs
from natfit.objective.curvature import Curvature, OfBatch, Preconditioner
from natfit.objective.model import Model
from natfit.objective.upkeep import Upkeep


class Objective:
    """What the full-batch optimisers minimise. `prior` may be changed between runs.

    `extremes` holds each input's largest square, if it is known.
    """

    def __init__(self, model: Model, rows: Rows, prior: Prior, extremes: Array = 0.0) -> None:
        self.model, self.rows, self.prior = model, rows, prior
        self.passes = 0
        self.rounding = float(namespace(rows.template).finfo(rows.template.dtype).eps)
        self._most = model.batch_rows(rows)
        self._pass_cost = costs.pass_cost(model, rows)
        choices = costs.preconditioners(model, rows, not prior.precisions[0].any())
        dear, quadratic = rows.blocks.dearness > 1, model.likelihood.has_noise
        self.upkeep = Upkeep(choices, self._pass_cost, extremes, dear, quadratic)
        self._in_passing: tuple[Array, Curvature] | None = None

    @property
    def memory(self) -> int:
        """How many past steps are worth keeping, at the cost of reading them in every step."""
        return int(np.clip(self._pass_cost / (400 * self.model.network.size), 4, 50))

    def on(self, rows: Rows) -> "Objective":
        """The same model and prior, on other rows."""
        return Objective(self.model, rows, self.prior, self.upkeep.extremes)

    def sum(self, function: Callable[[Batch], Array], most: int | None = None) -> Array:
        self.passes += 1
        return self.rows.sum(function, most or self._most)

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        of_batch = partial(self.model.loss_and_gradient, weights)
        # Where a pass is dear, the curvature comes with it, unless the last one went unused.
        riding = self.upkeep.dear and self._in_passing is None
        if riding and (choice := self.upkeep.due(self.passes + 1)):
            form, model = choice.form, self.model
            measure = form.of_batch(model, weights, choice.share, self.upkeep.curvature)
            both = partial(_both, of_batch, measure)
            (loss, gradient), total = self.sum(both, form.batch_rows(model, self.rows))
            self._in_passing = weights, form.from_sum(model, total)
        else:
            loss, gradient = self.sum(of_batch)
        penalty, pull = self.prior.penalty(weights)
        pull += gradient
        value = float(loss) + float(penalty)
        self.upkeep.observe(value)
        return value, pull

    def hessian_product(self, weights: Array, direction: Array) -> Array:
        product = self.sum(partial(_product, Model.hessian_product, self.model, weights, direction))
        return product + self.prior.diagonal * direction

    def fisher_product(self, weights: Array, direction: Array) -> Array:
        product = self.sum(partial(_product, Model.fisher_product, self.model, weights, direction))
        return product + self.prior.diagonal * direction

    def distance(self, value: float, gradient: Array, gap: float) -> float:
        """How many standard errors away the optimum is, if it is lower by `gap`."""
        noise = 1.0
        if self.model.likelihood.has_noise:
            noise = 2 * value / (self.rows.weight * self.model.network.outputs) + self.rounding**2
        return (2 * max(gap, 0) / noise) ** 0.5

    def measure(self, form: type[Curvature], weights: Array, share: float = 1.0) -> Curvature:
        self.passes += 1
        return form.measure(self.model, self.rows, weights, share, self.upkeep.curvature)

    def curvature_near(self, value: float, tol: float) -> Curvature | None:
        """The preconditioner's, if it is exact at a point within `tol` of the one with `value`."""
        gap = abs(self.upkeep.exact_at - value)
        near = gap <= (math.inf if self.upkeep.quadratic else tol**2 / 2)
        return self.upkeep.curvature if near else None

    def use_newton(self, form: type[Curvature]) -> None:
        """From now on, measure `form` on every row at every step, and leave it undamped."""
        self.upkeep.insist_on(form)

    def preconditioner(self, weights: Array) -> Preconditioner:
        """An approximate (F + Λ)⁻¹."""
        (measured_at, curvature), self._in_passing = self._in_passing or (None, None), None
        if choice := self.upkeep.due(self.passes):
            if curvature is None or measured_at is not weights:
                curvature = self.measure(choice.form, weights, choice.share)
            self.upkeep.renew(curvature, self.passes)
        return self.upkeep.inverse(self.prior)


def _both(first: OfBatch, second: OfBatch, batch: Batch) -> tuple[Any, Any]:
    return first(batch), second(batch)


def _product(
    multiply: Callable[..., Array], model: Model, weights: Array, direction: Array, batch: Batch
) -> Array:
    return multiply(model, model.network.forward(weights, batch.inputs), batch, direction)
