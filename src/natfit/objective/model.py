"""A network and a likelihood, on one batch. Everything here is a sum over the batch's rows."""

from dataclasses import dataclass

import numpy as np

from natfit.arrays import Array, like, namespace
from natfit.data.rows import Batch, Rows
from natfit.model.likelihoods import Likelihood
from natfit.model.network import Network, Trace
from natfit.model.row_fisher import RowFisher

# A batch whose inputs and activations fit in cache is read from memory once, for the forward and
# the backward pass. A larger one has less of Python's overhead. All three are round figures.
_CACHED_ENTRIES = 1 << 19
_ENTRIES_PER_WEIGHT = 4  # Each batch writes a whole gradient, which must be small beside its work.
FEWEST_BATCH_ROWS = 256


@dataclass(frozen=True, eq=False)
class LevelStructure:
    """Which of a linear model's inputs are the effects of the levels of large groups."""

    eliminated: np.ndarray  # Those of the largest group, with a row for each level.
    random: np.ndarray  # A mask of those of them all.


@dataclass(frozen=True)
class Model:
    network: Network
    likelihood: Likelihood
    levels: LevelStructure | None = None
    has_term_priors: bool = False  # They rule out the forms of curvature that need a plain prior.

    @property
    def free_outputs(self) -> int:
        """The outputs that data can determine: softmax has one to spare."""
        return self.network.outputs - self.likelihood.shift_invariant

    def batch_rows(self, rows: Rows) -> int:
        """How many rows to take at a time in a pass."""
        entries = max(_CACHED_ENTRIES, _ENTRIES_PER_WEIGHT * self.network.size)
        return int(entries / self.entries_per_row(rows)) + FEWEST_BATCH_ROWS

    def entries_per_row(self, rows: Rows) -> float:
        """The numbers that a pass holds for a row: its inputs, and three for each unit."""
        return rows.entries_per_row + 3 * (sum(self.network.hidden) + self.network.outputs)

    def outputs(self, weights: Array, batch: Batch) -> Array:
        return self.network.forward(weights, batch.inputs).outputs

    def fisher(self, weights: Array, batch: Batch) -> RowFisher:
        return self.likelihood.fisher(self.outputs(weights, batch), batch.weights)

    def loss(self, weights: Array, batch: Batch) -> Array:
        outputs = self.outputs(weights, batch)
        return total(self.likelihood.loss(outputs, batch.targets, batch.weights)[0])

    def loss_and_gradient(self, weights: Array, batch: Batch) -> tuple[Array, Array]:
        return self.backpropagate(self.network.forward(weights, batch.inputs), batch)

    def backpropagate(self, trace: Trace, batch: Batch) -> tuple[Array, Array]:
        losses, errors = self.likelihood.loss(trace.outputs, batch.targets, batch.weights)
        return total(losses), self.network.gradient(trace, errors)

    def hessian_product(self, trace: Trace, batch: Batch, direction: Array) -> Array:
        network, rows = self.network, (trace.outputs, batch.targets, batch.weights)
        tangents = network.tangents(trace, direction)
        moved = self.likelihood.hessian_product(*rows, tangents[-1])
        errors = self.likelihood.loss(*rows)[1] if network.hidden else None
        return network.gradient_tangent(trace, direction, tangents, errors, moved)

    def fisher_product(self, trace: Trace, batch: Batch, direction: Array) -> Array:
        change = self.network.tangents(trace, direction)[-1]
        fisher = self.likelihood.fisher(trace.outputs, batch.weights)
        return self.network.gradient(trace, fisher.product(change))

    def fisher_form(self, trace: Trace, batch: Batch, direction: Array) -> Array:
        """vᵀFv: twice the KL divergence that a small step v puts between the predictions."""
        change = self.network.tangents(trace, direction)[-1]
        return total(change * self.likelihood.fisher(trace.outputs, batch.weights).product(change))

    def sampled_errors(self, trace: Trace, batch: Batch, rng: np.random.Generator) -> Array:
        """Output errors with the covariance that they would have under the model's own labels."""
        signs = rng.integers(2, size=trace.outputs.shape, dtype=np.int8) * 2 - 1
        fisher = self.likelihood.fisher(trace.outputs, batch.weights)
        return fisher.root_product(like(signs, trace.outputs))


def total(values: Array) -> Array:
    return values.sum(dtype=namespace(values).float64)
