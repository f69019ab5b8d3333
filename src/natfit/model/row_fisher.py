"""Each row's Fisher matrix with respect to the model's outputs, never formed in full."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from natfit.arrays import Array, identity, namespace
from natfit.model.operators import Operator, pair_products


@dataclass(slots=True)
class IndependentFisher:
    """Outputs that do not interact: each row's matrix is diagonal."""

    diagonal: Array

    def product(self, vectors: Array) -> Array:
        return self.diagonal * vectors

    def root_product(self, noise: Array) -> Array:
        """Turn white noise into errors whose covariance is the Fisher matrix."""
        return namespace(noise).sqrt(self.diagonal) * noise

    def total(self) -> Array:
        """The sum of the rows' matrices."""
        sums = namespace(self.diagonal).sum(self.diagonal, axis=0)
        return sums * identity(len(sums), sums)

    def through(self, inputs: Operator) -> Array:
        """A linear layer's Fisher matrix, as the blocks that `assemble` takes."""
        # Linear models have one output, or Gaussian outputs, whose blocks are all equal.
        return inputs.grams(self.diagonal[:, :1])


@dataclass(slots=True)
class SoftmaxFisher:
    """diag(p) − ppᵀ for each row, times the row's weight."""

    probabilities: Array
    weighted: Array

    @classmethod
    def of(cls, probabilities: Array, weights: Array | None) -> "SoftmaxFisher":
        # The floor keeps products of two probabilities clear of slow subnormal numbers.
        floored = probabilities + namespace(probabilities).finfo(probabilities.dtype).eps ** 2
        return cls(floored, weigh(floored, weights))

    @property
    def diagonal(self) -> Array:
        return self.weighted * (1 - self.probabilities)

    def along(self, directions: Array) -> Array:
        """For each row, uᵀFu for each column u of `directions`."""
        means = (self.weighted @ directions) * (self.probabilities @ directions)
        return namespace(means).clip(self.weighted @ (directions * directions) - means, min=0)

    def product(self, vectors: Array) -> Array:
        return self.weighted * (vectors - row_sums(self.probabilities * vectors))

    def root_product(self, noise: Array) -> Array:
        scaled = namespace(noise).sqrt(self.weighted) * noise
        return scaled - self.probabilities * row_sums(scaled)

    def total(self) -> Array:
        pairs = self.weighted.T @ self.probabilities
        diagonal = identity(len(pairs), pairs)
        pairs = pairs * (1 - diagonal)
        return diagonal * namespace(pairs).sum(pairs, axis=0) - pairs

    def through(self, inputs: Operator) -> Array:
        # diag(p) − ppᵀ is the sum over pairs of classes of pᵢpⱼ(eᵢ − eⱼ)(eᵢ − eⱼ)ᵀ. Every term is
        # positive, so nothing cancels where the model is sure.
        return inputs.grams(pair_products(self.weighted, self.probabilities, 1))


RowFisher: TypeAlias = IndependentFisher | SoftmaxFisher


def assemble(blocks: Array, basis: Array) -> Array:
    """Softmax's Fisher matrix over (column of `basis`, input), from the pairs' blocks."""
    xp, width, (classes, free) = namespace(blocks), blocks.shape[1], basis.shape
    first, second = np.triu_indices(classes, 1)
    full = xp.zeros((classes, classes, width**2), dtype=blocks.dtype, device=blocks.device)
    full[first, second] = full[second, first] = -blocks.reshape(len(blocks), -1)
    full[np.arange(classes), np.arange(classes)] = -xp.sum(full, axis=1)
    reduced = (basis.T @ (basis.T @ full).reshape(classes, -1)).reshape(free, free, width, width)
    return xp.permute_dims(reduced, (0, 2, 1, 3)).reshape(free * width, -1)


def weigh(values: Array, weights: Array | None) -> Array:
    return values if weights is None else values * weights[:, None]


def row_sums(matrix: Array) -> Array:
    """Each row's sum, as a column."""
    # On short rows a matrix product is several times faster than a reduction.
    ones = namespace(matrix).ones((matrix.shape[1], 1), dtype=matrix.dtype, device=matrix.device)
    return matrix @ ones
