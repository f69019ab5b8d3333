"""A linear model's predictions, straight from the user's own numbers.

Making features takes longer than multiplying them. So the scaling is moved into the weights and
their covariance, once. Each method answers None where the rows need features after all: for a gap,
say, or to keep their digits.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from natfit.arrays import double, like, to_numpy
from natfit.kernels import engine_direct
from natfit.model.likelihoods.base import Variance
from natfit.objective.covariance import Covariance, ExactCovariance, FactoredCovariance
from natfit.predictor.chunks import Chunk
from natfit.tables.features import FeatureMap

# From so many rows on, variances are direct too. Below it the time hardly shows, and a row's
# variance stays the same in any batch.
_MANY_ROWS = 10_000
_MOST_WEIGHTS = 256  # In a triangle. A larger one leaves the cache, and is better left to BLAS.
# Single precision errs in a standard deviation by about 1e-7 of what that would be if nothing
# cancelled. Up to this, a typical row's is off by 1e-5 at most, and its probability by less.
_LARGEST_UNCANCELLED = 100.0
# By the bytes in a number: how many standard deviations a column's mean may be from zero. Further
# out, its product would cancel with the intercept, and lose more than an eighth of its digits.
_FARTHEST = {size: float(np.finfo(f"f{size}").eps) ** -0.125 for size in (4, 8)}


@dataclass(frozen=True)
class DirectLinear:
    features: FeatureMap
    matrix: np.ndarray  # The weights, as (features, outputs).
    covariance: Covariance | None

    @np.errstate(invalid="ignore", over="ignore")
    def outputs(self, chunk: Chunk) -> np.ndarray | None:
        if not self._reads(chunk):
            return None
        numbers, sparse = chunk.table.numbers[chunk.span], chunk.table.sparse
        slopes, intercepts = self._line
        outputs = numbers @ slopes.astype(numbers.dtype, copy=False)
        outputs += intercepts.astype(numbers.dtype, copy=False)
        if sparse is not None:
            outputs += sparse.take(chunk.span).product(self.sparse_slopes)
        return outputs if math.isfinite(np.vdot(outputs, outputs)) else None

    def posterior(self, chunk: Chunk) -> tuple[np.ndarray, Variance] | None:
        if len(chunk.table) < _MANY_ROWS or not (self.features.constant and _is_plain(chunk)):
            return None
        if chunk.table.sparse is not None:
            return self._independent_posterior(chunk)
        if self._triangle is None or (outputs := self.outputs(chunk)) is None:
            return None
        return outputs, partial(self._exact_variance, chunk.table.numbers[chunk.span])

    @cached_property
    def sparse_slopes(self) -> np.ndarray:
        """The weights for the table's sparse columns, as they are before scaling."""
        scales = self.features.sparse_scales
        return self.matrix[self.features.numeric_width :][: len(scales)] * scales[:, None]

    def _reads(self, chunk: Chunk) -> bool:
        features, numbers = self.features, chunk.table.numbers
        return (
            features.numeric_width == len(features.sources) == numbers.shape[1]
            and _is_plain(chunk)
            and chunk.template.dtype == numbers.dtype
            and self._farthest <= _FARTHEST[chunk.template.itemsize]
        )

    @cached_property
    def _farthest(self) -> float:
        """The largest of the columns' means, in their standard deviations."""
        return float(abs(self.features.shifts * self.features.scales).max(initial=0))

    @cached_property
    def _line(self) -> tuple[np.ndarray, np.ndarray]:
        features = self.features
        slopes = self.matrix[: len(features.scales)] * features.scales[:, None]
        return slopes, self.matrix[-1:] * features.constant - features.shifts @ slopes

    def _exact_variance(self, numbers: np.ndarray, direction: np.ndarray) -> np.ndarray:
        assert isinstance(self.covariance, ExactCovariance)
        contrasts, out = self.covariance.contrasts, np.empty(len(numbers), numbers.dtype)
        if contrasts is not None:
            direction = direction @ to_numpy(contrasts)
        elif direction.shape[1] > 1:  # The outputs are independent, and alike.
            direction = np.linalg.norm(direction, axis=1, keepdims=True)
        shifts, scales = self.features.shifts, self.features.scales
        engine_direct.projected_lengths(numbers, shifts, scales, direction, self._triangle, out)
        return out

    @cached_property
    def _triangle(self) -> np.ndarray | None:
        """U, where UᵀU is an exact covariance. It takes half the products of a square root."""
        covariance = self.covariance
        if not isinstance(covariance, ExactCovariance) or covariance.prior_variances is not None:
            return None
        root, size = double(to_numpy(covariance.root)), len(covariance.root)
        uncancelled = np.linalg.norm(root) * self.features.width**0.5
        if size > _MOST_WEIGHTS or not uncancelled <= _LARGEST_UNCANCELLED:
            return None
        triangle = np.zeros((size + -size % engine_direct.TILE,) * 2, np.float32)
        upper = np.linalg.qr(root.T, mode="r")
        triangle[: len(upper), :size] = upper
        return triangle

    def _independent_posterior(self, chunk: Chunk) -> tuple[np.ndarray, Variance] | None:
        features, table = self.features, chunk.table
        if self._variances is None or features.dense or table.sparse is None:
            return None
        numbers = np.empty((len(chunk.rows), features.numeric_width), chunk.dtype)
        features.fill(table, chunk.rows, numbers)
        (of_numbers, of_sparse, of_constant), rows = self._variances, table.sparse.take(chunk.span)
        outputs = numbers @ like(self.matrix[: features.numeric_width], numbers)
        outputs += self.matrix[-1]
        spreads = numbers**2 @ of_numbers + of_constant
        parts = (rows.starts, rows.columns, rows.values, self.sparse_slopes, of_sparse)
        engine_direct.add_moments(*parts, outputs, spreads)
        return outputs, lambda direction: np.einsum("ij,ij->i", direction**2, spreads)

    @cached_property
    def _variances(self) -> tuple[np.ndarray, np.ndarray, np.ndarray] | None:
        """If the weights are independent: those for the numbers, sparse columns and constant."""
        if not isinstance(self.covariance, FactoredCovariance):
            return None
        (layer,) = self.covariance.layers
        if layer.input_basis is not None or layer.output_basis is not None:
            return None
        first, scales = self.features.numeric_width, self.features.sparse_scales
        variances = np.broadcast_to(to_numpy(layer.variances), self.matrix.shape)
        return variances[:first], variances[first:-1] * scales[:, None] ** 2, variances[-1]


def _is_plain(chunk: Chunk) -> bool:
    return chunk.table.offsets is None and isinstance(chunk.template, np.ndarray)
