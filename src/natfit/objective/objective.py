"""The sum of the losses plus the prior, as a function of the weights."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from natfit.arrays import Array, like, namespace
from natfit.data.rows import Batch, Rows
from natfit.model.likelihoods import Parametric
from natfit.model.prior import Prior
from natfit.objective import costs
from natfit.objective.curvature import Curvature, FullFisher, OfBatch, Preconditioner, second_order
from natfit.objective.model import Model
from natfit.objective.preconditioning import PreconditionerCache

# L-BFGS converges in fewer passes with more past steps, and reads them all in every step. These
# round figures keep that reading small beside a pass.
_COST_PER_REMEMBERED_WEIGHT = 400
_LEAST_MEMORY, _MOST_MEMORY = 4, 50


class Objective:
    """What the full-batch optimisers minimise. `prior` may be changed between runs.

    `max_squares` holds each input's largest square, if it is known.
    """

    def __init__(self, model: Model, rows: Rows, prior: Prior, max_squares: Array = 0.0) -> None:
        self.model, self.rows, self.prior = model, rows, prior
        self.passes = 0
        self.rounding = float(namespace(rows.template).finfo(rows.template.dtype).eps)
        self._batch_rows = model.batch_rows(rows)
        self._pass_cost = costs.pass_cost(model, rows)
        choices = costs.preconditioners(model, rows, not prior.precisions[0].any())
        self.cache = PreconditionerCache(
            choices,
            self._pass_cost,
            max_squares,
            high_overhead=rows.blocks.overhead > 1,
            quadratic=model.likelihood.constant_curvature,
        )
        self._prefetched: tuple[Array, Curvature] | None = None
        self._latest: tuple[Array, float, Array] | None = None  # Weights, loss and gradient.
        self._measured: tuple[Array, Curvature] | None = None  # The latest on all the rows.

    @property
    def memory(self) -> int:
        """How many past steps are worth keeping, at the cost of reading them in every step."""
        cost = _COST_PER_REMEMBERED_WEIGHT * self.model.network.size
        return int(min(max(self._pass_cost / cost, _LEAST_MEMORY), _MOST_MEMORY))

    def on(self, rows: Rows) -> "Objective":
        """The same model and prior, on other rows."""
        return Objective(self.model, rows, self.prior, self.cache.max_squares)

    def use_likelihood(self, likelihood: Parametric) -> None:
        """Go on with other values of the likelihood's own parameters."""
        self.model = replace(self.model, likelihood=likelihood)
        if likelihood.reweights:
            self.cache.exact_at, self._latest, self._measured = math.nan, None, None

    def sum(self, function: Callable[[Batch], Array], batch_rows: int | None = None) -> Array:
        self.passes += 1
        return self.rows.sum(function, batch_rows or self._batch_rows)

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        loss, gradient = self.loss_and_gradient(weights, prefetch=self.cache.high_overhead)
        penalty, total_gradient = self.prior.penalty(weights)
        total_gradient += gradient
        value = loss + float(penalty)
        self.cache.observe(value)
        return value, total_gradient

    def loss_and_gradient(self, weights: Array, prefetch: bool = False) -> tuple[float, Array]:
        """Without the prior. Asking again about the latest weights takes no pass."""
        if self._latest is not None and self._latest[0] is weights:
            return self._latest[1:]
        of_batch = partial(self.model.loss_and_gradient, weights)
        # Where a pass has a high overhead, the curvature is measured in the gradient's pass. If the
        # last one went unused, a line search is under way, and this one might be wasted too.
        if prefetch and self._prefetched is None and (choice := self.cache.due(self.passes + 1)):
            form, model = choice.form, self.model
            measure = form.of_batch(model, weights, choice.share, self.cache.curvature)
            both = partial(_both, of_batch, measure)
            (loss, gradient), total = self.sum(both, form.batch_rows(model, self.rows))
            self._prefetched = weights, form.from_sum(model, total)
        else:
            loss, gradient = self.sum(of_batch)
        self._latest = weights, float(loss), gradient
        return float(loss), gradient

    def known_loss(self, weights: Array) -> float | None:
        return self._latest[1] if self._latest is not None and self._latest[0] is weights else None

    def hessian_product(self, weights: Array, direction: Array) -> Array:
        product = self.sum(partial(_product, Model.hessian_product, self.model, weights, direction))
        return product + self.prior.times(direction)

    def fisher_product(self, weights: Array, direction: Array) -> Array:
        product = self.sum(partial(_product, Model.fisher_product, self.model, weights, direction))
        return product + self.prior.times(direction)

    def distance(self, value: float, gradient: Array, gap: float) -> float:
        """How many standard errors away the optimum is, if it is lower by `gap`."""
        likelihood, freedom = self.model.likelihood, self.rows.weight * self.model.network.outputs
        noise = float(likelihood.implied_dispersion(value, freedom)) if likelihood.has_noise else 1
        return (2 * max(gap, 0) / (noise + self.rounding**2)) ** 0.5

    def measure(self, form: type[Curvature], weights: Array, share: float = 1.0) -> Curvature:
        """An exact form takes no pass if it is the latest, and the weights cannot have moved it."""
        at, latest = self._measured or (None, None)
        if isinstance(latest, form) and (at is weights or self.cache.quadratic):
            return latest
        self.passes += 1
        curvature = form.measure(self.model, self.rows, weights, share, self.cache.curvature)
        if form.exact and share == 1:
            self._measured = weights, curvature
        return curvature

    def expansion(self, weights: Array) -> tuple[float, Array, Curvature]:
        """A linear model's loss, gradient and whole Fisher matrix, without the prior, in a pass."""
        if self.cache.quadratic:
            return *self.loss_and_gradient(weights), self.measure(FullFisher, weights)
        sums = self.sum(partial(second_order, self.model, weights), self._gram_rows)
        self._latest = weights, float(sums[0]), like(sums[1], weights)
        self._measured = weights, FullFisher.from_sum(self.model, sums[2])
        return *self._latest[1:], self._measured[1]

    @cached_property
    def _gram_rows(self) -> int:
        return FullFisher.batch_rows(self.model, self.rows)

    def curvature_near(self, value: float, tol: float) -> Curvature | None:
        """The cached curvature, if it was measured exactly within `tol` of the point of `value`."""
        gap = abs(self.cache.exact_at - value)
        near = gap <= (math.inf if self.cache.quadratic else tol**2 / 2)
        return self.cache.curvature if near else None

    def use_newton(self, form: type[Curvature]) -> None:
        """From now on, measure `form` on every row at every step, and leave it undamped."""
        self.cache.use_newton(form)

    def preconditioner(self, weights: Array) -> Preconditioner:
        """An approximate (F + Λ)⁻¹."""
        (measured_at, curvature), self._prefetched = self._prefetched or (None, None), None
        if choice := self.cache.due(self.passes):
            if curvature is None or measured_at is not weights:
                curvature = self.measure(choice.form, weights, choice.share)
            self.cache.refresh(curvature, self.passes)
        return self.cache.inverse(self.prior)


def _both(first: OfBatch, second: OfBatch, batch: Batch) -> tuple[Any, Any]:
    return first(batch), second(batch)


def _product(
    multiply: Callable[..., Array], model: Model, weights: Array, direction: Array, batch: Batch
) -> Array:
    return multiply(model, model.network.forward(weights, batch.inputs), batch, direction)
