"""(F + Λ)⁻¹ in structured form: a preconditioner while fitting, and the posterior afterwards."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeAlias

import numpy as np

from natfit.arrays import Array, double, like, namespace, to_numpy
from natfit.model.network import join
from natfit.model.operators import Dense, Operator, pair_products
from natfit.objective.level_covariance import LevelCovariance
from natfit.objective.linalg import squared_lengths
from natfit.schema import stored

_ROWS_FOR_PAIRS = 256  # With fewer, arranging the covariance by pairs costs more than it saves.


@stored("exact_covariance", "root outputs log_det contrasts prior_variances unidentified")
@dataclass(frozen=True)
class ExactCovariance:
    """One layer's covariance: R Rᵀ, or diag(`prior_variances`) − R Rᵀ when rows are few.

    For softmax it is over (contrast, input) pairs, with `contrasts` as the basis of the outputs.
    Otherwise it is over the inputs, and the same for each of the independent outputs.
    """

    root: Array
    outputs: int
    log_det: float
    contrasts: Array | None = None
    prior_variances: Array | None = None
    unidentified: Array | None = None  # Directions that neither the data nor the prior constrain.

    def times(self, vector: Array) -> Array:
        columns = like(vector, self.root).reshape(-1, self.outputs)
        if self.contrasts is not None:
            columns = (self.contrasts.T @ columns.T).reshape(-1, 1)
        result = self.root @ (self.root.T @ columns)
        if self.prior_variances is not None:
            result = self.prior_variances[:, None] * columns - result
        if self.contrasts is not None:
            result = result.reshape(self.outputs - 1, -1).T @ self.contrasts.T
        return like(result.reshape(-1), vector)

    def input_variances(self) -> list[Array]:
        """For each layer and input, the summed variance of the weights that leave the input."""
        variances = squared_lengths(self.root)
        if self.prior_variances is not None:
            variances = self.prior_variances - variances
        if self.contrasts is None:
            return [variances * self.outputs]
        return [namespace(variances).sum(variances.reshape(self.outputs - 1, -1), axis=0)]

    def solve(self, columns: np.ndarray) -> np.ndarray:
        """Its product with columns that are in its own coordinates."""
        return to_numpy(self.root) @ (to_numpy(self.root).T @ columns)

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The covariance of those inputs' weights, summed over the outputs."""
        blocks = 1 if self.contrasts is None else self.outputs - 1
        roots = to_numpy(self.root).reshape(blocks, -1, self.root.shape[1])
        sums = np.vecdot(roots.take(first, axis=1), roots.take(second, axis=1)).sum(axis=0)
        return sums * (self.outputs if self.contrasts is None else 1)

    def variance(self, inputs: list[Operator], errors: list[Array]) -> Array:
        """For each row, the variance of a number whose gradient is `inputs` ⊗ `errors`."""
        if self._pairs_pay(inputs[0]):
            return self._variance_by_pairs(inputs[0], errors[0])
        if self.prior_variances is None:
            return self.projected_length(self.root, inputs[0], errors[0])
        # A small difference of large numbers, which single precision would lose.
        rows, precise = replace(inputs[0], values=double(inputs[0].values)), double(errors[0])
        free = precise if self.contrasts is None else precise @ like(self.contrasts, precise)
        prior = rows.squared().product(like(self.prior_variances[: rows.shape[1], None], precise))
        left = prior[:, 0] * squared_lengths(free) - self.projected_length(self.root, rows, precise)
        return like(namespace(left).clip(left, min=0), errors[0])

    def entries_per_row(self, dense: bool) -> int:
        """About how many numbers `variance` holds for each row."""
        return self.root.shape[1] if dense or self.prior_variances is not None else 0

    def _pairs_pay(self, inputs: Operator) -> bool:
        rows, width = inputs.shape
        if self.prior_variances is not None or rows < _ROWS_FOR_PAIRS:
            return False
        narrow = self.contrasts is not None and width <= 3 * (self.outputs - 1) ** 2
        return narrow or not isinstance(inputs, Dense)

    @cached_property
    def _by_pairs(self) -> np.ndarray:
        """The covariance of each two inputs' weights, for each pair of contrasts."""
        root, free = to_numpy(self.root), 1 if self.contrasts is None else self.outputs - 1
        full = (root @ root.T).reshape(free, -1, free, len(root) // free).transpose(1, 3, 0, 2)
        first, second = np.triu_indices(free)
        folded = full[..., first, second] + full[..., second, first]
        return np.ascontiguousarray(folded / (1 + (first == second)))

    def _variance_by_pairs(self, inputs: Operator, errors: Array) -> Array:
        """It skips the zeros, and what symmetry repeats. Its terms cancel, so they are doubles."""
        xp, precise = namespace(errors), double(errors)
        if self.contrasts is None:
            pairs = squared_lengths(precise)[:, None]
        else:
            reduced = precise @ like(self.contrasts, precise)
            pairs = pair_products(reduced, reduced, 0)
        forms = like(inputs.forms(self._by_pairs), precise)
        return like(xp.clip(xp.vecdot(forms, pairs), min=0), errors)

    def projected_length(self, basis: Array, inputs: Operator, errors: Array) -> Array:
        """The squared length of `inputs` ⊗ `errors` along the columns of `basis`."""
        basis = like(basis, errors)
        if self.contrasts is None:
            return squared_lengths(inputs.product(basis)) * squared_lengths(errors)
        reduced = errors @ like(self.contrasts, errors)
        parts = enumerate(basis.reshape(self.outputs - 1, inputs.shape[1], -1))
        return squared_lengths(sum(inputs.product(part) * reduced[:, [i]] for i, part in parts))


@stored("layer_covariance", "variances input_basis output_basis")
@dataclass(frozen=True)
class LayerCovariance:
    """Independent `variances` along the Kronecker product of two bases. None is the identity."""

    variances: Array
    input_basis: Array | None = None
    output_basis: Array | None = None

    def times(self, matrix: Array) -> Array:
        left, right = self.input_basis, self.output_basis
        matrix = matrix if left is None else left.T @ matrix
        matrix = (matrix if right is None else matrix @ right) * self.variances
        matrix = matrix if left is None else left @ matrix
        return matrix if right is None else matrix @ right.T

    def input_variances(self) -> Array:
        sums = namespace(self.variances).sum(self.variances, axis=1)
        return sums if self.input_basis is None else self.input_basis**2 @ sums

    def variance(self, inputs: Operator, errors: Array) -> Array:
        variances = like(self.variances, errors)
        if self.input_basis is None:
            spread = inputs.squared().product(variances)
        else:
            spread = inputs.product(like(self.input_basis, errors)) ** 2 @ variances
        if self.output_basis is not None:
            errors = errors @ like(self.output_basis, errors)
        return namespace(errors).vecdot(spread, errors * errors)


@stored("factored_covariance", "layers log_det")
@dataclass(frozen=True)
class FactoredCovariance:
    """Independent layers, each in Kronecker or diagonal form."""

    layers: list[LayerCovariance]
    log_det: float

    def times(self, vector: Array) -> Array:
        results, start = [], 0
        for layer in self.layers:
            rows, columns = layer.variances.shape
            block = vector[start : (start := start + rows * columns)].reshape(rows, columns)
            results.append(layer.times(like(block, layer.variances)))
        return like(join(results), vector)

    def input_variances(self) -> list[Array]:
        return [layer.input_variances() for layer in self.layers]

    def variance(self, inputs: list[Operator], errors: list[Array]) -> Array:
        return sum(map(LayerCovariance.variance, self.layers, inputs, errors))

    def entries_per_row(self, dense: bool) -> int:
        spread = (layer for layer in self.layers if dense or layer.input_basis is not None)
        return sum(len(layer.variances) for layer in spread)


Covariance: TypeAlias = ExactCovariance | FactoredCovariance | LevelCovariance
