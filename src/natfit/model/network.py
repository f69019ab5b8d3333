"""A feed-forward network and its Jacobian products, derived by hand."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from natfit.arrays import Array, namespace
from natfit.model.activations import ACTIVATIONS
from natfit.model.operators import Dense, Operator
from natfit.schema import stored


@dataclass(slots=True)
class Trace:
    """What a forward pass leaves for the derivatives, layer by layer."""

    matrices: list[Array]
    inputs: list[Operator]
    sums: list[Array] = field(default_factory=list)
    slopes: list[Array] = field(default_factory=list)

    @property
    def outputs(self) -> Array:
        return self.sums[-1]


@stored("network", "inputs outputs hidden activation")
@dataclass(frozen=True)
class Network:
    """Affine layers with an activation between each two. A linear model has no hidden layer.

    The weights are one flat vector. A layer is a matrix with a row for each input. Its last input
    is the constant 1, so its last row is the bias.
    """

    inputs: int
    outputs: int
    hidden: tuple[int, ...] = ()
    activation: str = "silu"

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        rows = [self.inputs, *(units + 1 for units in self.hidden)]
        return list(zip(rows, [*self.hidden, self.outputs], strict=True))

    @cached_property
    def _spans(self) -> list[slice]:
        ends = accumulate((rows * columns for rows, columns in self.shapes), initial=0)
        return [slice(*span) for span in pairwise(ends)]

    @property
    def size(self) -> int:
        return self._spans[-1].stop

    def split(self, weights: Array) -> list[Array]:
        """Each layer's matrix, as a view of the flat vector."""
        return [
            weights[s].reshape(shape) for s, shape in zip(self._spans, self.shapes, strict=True)
        ]

    def forward(self, weights: Array, inputs: Operator) -> Trace:
        trace = Trace(self.split(weights), [inputs])
        trace.sums.append(inputs.product(trace.matrices[0]))
        for matrix in trace.matrices[1:]:
            values, slopes = ACTIVATIONS[self.activation].forward(trace.sums[-1])
            trace.inputs.append(Dense(values))
            trace.slopes.append(slopes)
            trace.sums.append(values @ matrix)
        if inputs.offsets is not None:
            trace.sums[-1] += inputs.offsets
        return trace

    def backward(self, trace: Trace, output_errors: Array) -> list[Array]:
        """Carry a derivative with respect to the outputs back to each layer's sums."""
        errors = [output_errors]
        for layer in reversed(range(len(self.hidden))):
            matrix = trace.matrices[layer + 1][:-1].T
            # NumPy's matrix product of a column and a row is five times slower than this.
            carried = errors[0] * matrix if len(matrix) == 1 else errors[0] @ matrix
            carried *= trace.slopes[layer]
            errors.insert(0, carried)
        return errors

    def gradient(self, trace: Trace, output_errors: Array) -> Array:
        """Jᵀe, where J is the Jacobian of the outputs with respect to the weights."""
        errors = self.backward(trace, output_errors)
        return join([x.transposed_product(e) for x, e in zip(trace.inputs, errors, strict=True)])

    def tangents(self, trace: Trace, direction: Array) -> list[Array]:
        """How each layer's sums move as the weights move along `direction`. The last is Jv."""
        moves = self.split(direction)
        tangents = [trace.inputs[0].product(moves[0])]
        for layer in range(1, len(moves)):
            inherited = (tangents[-1] * trace.slopes[layer - 1]) @ trace.matrices[layer][:-1]
            tangents.append(trace.inputs[layer].product(moves[layer]) + inherited)
        return tangents

    def gradient_tangent(
        self, trace: Trace, direction: Array, tangents: list[Array], errors: Array, moved: Array
    ) -> Array:
        """How `gradient` moves along `direction`, given how its output errors have `moved`.

        This is the product rule applied to each line of backprop: the exact Hessian product.
        """
        moves, blocks = self.split(direction), []
        for below in reversed(range(len(self.hidden))):
            matrix, slopes = trace.matrices[below + 1][:-1], trace.slopes[below]
            block = trace.inputs[below + 1].transposed_product(moved)
            block[:-1] += (tangents[below] * slopes).T @ errors
            blocks.append(block)
            carried = errors @ matrix.T
            bends = ACTIVATIONS[self.activation].bend(trace.sums[below])
            moved = (moved @ matrix.T + errors @ moves[below + 1][:-1].T) * slopes
            moved += carried * bends * tangents[below]
            errors = carried * slopes
        blocks.append(trace.inputs[0].transposed_product(moved))
        return join(blocks[::-1])

    def initial_weights(self, rng: np.random.Generator, input_energy: float) -> np.ndarray:
        """Random weights that give each layer sums of about unit size.

        `input_energy` is the mean squared length of a row of inputs.
        """
        weights = np.zeros(self.size, np.float32)
        for layer, matrix in enumerate(self.split(weights)):
            rng.standard_normal(dtype=np.float32, out=matrix)
            matrix /= np.sqrt(
                input_energy if layer == 0 else len(matrix) / (1 + (layer < len(self.hidden)))
            )
        return weights


def join(matrices: list[Array]) -> Array:
    """The flat vector that `Network.split` would cut into `matrices`."""
    flat = [matrix.reshape(-1) for matrix in matrices]
    return flat[0] if len(flat) == 1 else namespace(flat[0]).concat(flat)
