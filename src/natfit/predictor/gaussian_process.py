"""A Gaussian process's mean as a member: a weighted sum of a row's likeness to some centres."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit import kernels
from natfit.arrays import Array, like, namespace, to_numpy
from natfit.model.operators import Dense, Operator
from natfit.predictor.chunks import Chunk
from natfit.predictor.member import Member
from natfit.schema import stored
from natfit.tables.encoding import Encoding
from natfit.tables.features import FeatureMap

# Added to squared distances. It rounds off the kernel's peak, whose slope would magnify rounding
# errors without bound, and is a hundredth of the length scale wide. Saved models depend on it.
BLUR = 1e-4


def squared_distances(points: Array, centres: Array) -> Array:
    """From each point to each centre, plus `BLUR`."""
    xp = namespace(points)
    lengths, ones = xp.vecdot(points, points)[:, None], xp.ones_like(points[:, :1])
    own = xp.vecdot(centres, centres)[:, None] + BLUR
    # One product sums all three terms, and saves two passes over the result.
    squares = (
        xp.concat([points, lengths, ones], axis=1)
        @ xp.concat([-2 * centres, xp.ones_like(own), own], axis=1).T
    )
    return xp.abs(squares, out=squares)  # Rounding can take the square of a far row below zero.


def covariances(points: Array, centres: Array, power: float) -> Array:
    """exp(−distance ** power). A power of 1 gives Laplace's kernel, and 2 the Gaussian."""
    return kernels.powered_exponential(squared_distances(points, centres), power)


def chosen_columns(features: Operator, inputs: np.ndarray) -> Array:
    """`inputs` ascend. Usually they are all but the constant, and need no copy."""
    if isinstance(features, Dense):
        return features.values[:, slice(len(inputs)) if inputs[-1] < len(inputs) else inputs]
    return features.csr()[:, inputs].toarray()


@stored("gaussian_process", "features inputs projection power centres weights base holds_rows")
@dataclass(frozen=True)
class GaussianProcessMember(Member):
    """`projection` takes the features numbered `inputs` to the space in which `centres` lie."""

    features: FeatureMap
    inputs: np.ndarray
    projection: np.ndarray
    power: float
    centres: np.ndarray
    weights: np.ndarray  # A row for each centre, and a column for each output.
    base: np.ndarray  # The outputs far from every centre.
    holds_rows: bool = False

    single_precision = True

    def outputs(self, chunk: Chunk) -> np.ndarray:
        inputs = like(chosen_columns(chunk.features(self.features), self.inputs), chunk.template)
        points = inputs @ like(self.projection, inputs)
        likeness = covariances(points, like(self.centres, inputs), self.power)
        return to_numpy(likeness @ like(self.weights, inputs) + like(self.base, inputs))

    def entries_per_row(self, with_posterior: bool) -> int:
        return len(self.centres) + 2 * len(self.inputs)

    def describe(self) -> dict[str, Any]:
        return {"kind": "kernel", "centres": len(self.centres), "power": self.power}

    def fits(self, encoding: Encoding) -> bool:
        return self.features.fits(len(encoding.number_columns()), len(encoding.sparse_columns()))
