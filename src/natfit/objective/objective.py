"""The sum of the losses plus the prior, as a function of the weights."""

from collections.abc import Callable
from functools import partial

import numpy as np

from natfit.arrays import Array, namespace
from natfit.data.rows import Batch, Rows
from natfit.model.prior import Prior
from natfit.objective import costs
from natfit.objective.curvature import Curvature, Preconditioner
from natfit.objective.model import Model

_FIRST_ALLOWANCE = 4  # Passes' worth of work that the first preconditioner may cost.
_GROWTH = 1.8  # The curvature settles as the weights do, so it is measured ever less often.


class Objective:
    """What the full-batch optimisers minimise. `prior` may be changed between runs."""

    def __init__(self, model: Model, rows: Rows, prior: Prior) -> None:
        self.model, self.rows, self.prior = model, rows, prior
        self.passes = 0
        self.rounding = float(namespace(rows.template).finfo(rows.template.dtype).eps)
        self._most = model.batch_rows(rows)
        self._pass_cost = costs.pass_cost(model, rows)
        self._choices = costs.preconditioners(model, rows, not prior.precisions[0].any())
        self._curvature: Curvature | None = None
        self._inverse: tuple[Prior, Preconditioner] | None = None
        self._next_refresh, self._growth = 0.0, _GROWTH

    @property
    def memory(self) -> int:
        """How many past steps are worth keeping, at the cost of reading them in every step."""
        return int(np.clip(self._pass_cost / (400 * self.model.network.size), 4, 50))

    def sum(self, function: Callable[[Batch], Array]) -> Array:
        self.passes += 1
        return self.rows.sum(function, self._most)

    def evaluate(self, weights: Array) -> tuple[float, Array]:
        loss, gradient = self.sum(partial(self.model.loss_and_gradient, weights))
        penalty, pull = self.prior.penalty(weights)
        pull += gradient
        return float(loss) + float(penalty), pull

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
        return form.measure(self.model, self.rows, weights, share)

    def adopt(self, curvature: Curvature, preconditioner: Preconditioner | None = None) -> None:
        """Precondition with a curvature that was measured for another purpose."""
        self._curvature = curvature
        self._inverse = None if preconditioner is None else (self.prior, preconditioner)
        self._choices = self._choices[-1:]
        self._next_refresh = self.passes + max(8, self._choices[0].cost / self._pass_cost)

    def insist_on(self, form: type[Curvature]) -> None:
        """Measure `form` on every row at every step, whatever it costs."""
        self._choices, self._next_refresh, self._growth = [costs.Choice(form, 1.0, 0)], 0, 0

    def preconditioner(self, weights: Array) -> Preconditioner:
        """An approximate (F + Λ)⁻¹, whose cost so far is about that of the passes so far.

        An easy problem ends before it has paid for a good form, and a hard one soon earns it.
        """
        if self.passes >= self._next_refresh:
            allowance = (self.passes + _FIRST_ALLOWANCE) * self._pass_cost
            while any(choice.cost <= allowance for choice in self._choices[1:]):
                del self._choices[0]
            choice = self._choices[0]
            self._curvature, self._inverse = self.measure(choice.form, weights, choice.share), None
            repaid = self.passes + choice.cost / self._pass_cost / 2
            self._next_refresh = max(self._growth * self.passes + 1, repaid)
        if self._inverse is None or self._inverse[0] is not self.prior:
            assert self._curvature is not None
            self._inverse = self.prior, self._curvature.preconditioner(self.prior)
        return self._inverse[1]


def _product(
    multiply: Callable[..., Array], model: Model, weights: Array, direction: Array, batch: Batch
) -> Array:
    return multiply(model, model.network.forward(weights, batch.inputs), batch, direction)
