"""A linear model's predictions, straight from the user's own numbers.

Making features takes longer than multiplying them. So the scaling is moved into the weights and
their covariance, once. Each method answers None where the rows need the general route after all:
for a gap, say, or to keep their digits.
"""

import math
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import combinations

import numpy as np

from natfit.arrays import double, to_numpy
from natfit.kernels import engine_direct
from natfit.model.likelihoods.base import Variance
from natfit.objective.covariance import Covariance, ExactCovariance
from natfit.objective.linalg import squared_lengths
from natfit.predictor.chunks import Chunk
from natfit.tables.features import FeatureMap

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
        features, table = self.features, chunk.table
        is_quick = chunk.is_of_many and features.dense and table.offsets is None
        if not is_quick or (covariance := self._whitened) is None:
            return None
        if table.sparse is None and (outputs := self.outputs(chunk)) is not None:
            numbers = table.numbers[chunk.span]
            return outputs, partial(covariance.variance, numbers, features.shifts, features.scales)
        values, zeros = chunk.features(features).values, np.zeros(features.width)
        outputs = values @ self.matrix.astype(values.dtype, copy=False)
        return outputs, partial(covariance.variance, values[:, :-1], zeros, zeros + 1)

    @cached_property
    def sparse_slopes(self) -> np.ndarray:
        """The weights for the table's sparse columns, as they are before scaling."""
        scales = self.features.sparse_scales
        return self.matrix[self.features.numeric_width :][: len(scales)] * scales[:, None]

    def _reads(self, chunk: Chunk) -> bool:
        features, numbers = self.features, chunk.table.numbers
        return (
            features.numeric_width == len(features.sources) == numbers.shape[1]
            and chunk.table.offsets is None
            and isinstance(chunk.template, np.ndarray)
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

    @cached_property
    def _whitened(self) -> "_WhitenedCovariance | None":
        features, covariance = self.features, self.covariance
        if not isinstance(covariance, ExactCovariance) or covariance.prior_variances is not None:
            return None
        uncancelled = np.linalg.norm(to_numpy(covariance.root)) * features.width**0.5
        if not (features.constant and uncancelled <= _LARGEST_UNCANCELLED):
            return None
        return _WhitenedCovariance.of(covariance, *self.matrix.shape)


@dataclass(frozen=True)
class _WhitenedCovariance:
    """An exact covariance, for inputs x that a triangle U has whitened.

    An independent output's variance is ‖Ux‖². A softmax's are quadratic `forms` in Ux, whose terms
    hardly cancel, so single precision serves. Both take half the products of a square root.
    """

    triangle: np.ndarray
    forms: np.ndarray | None

    @classmethod
    def of(cls, covariance: ExactCovariance, width: int, outputs: int) -> "_WhitenedCovariance":
        root = double(to_numpy(covariance.root))
        columns = root.reshape(-1, width, root.shape[1]).swapaxes(1, 2)
        # The zeros keep the triangle square when the root has few columns.
        basis, upper = np.linalg.qr(np.vstack([*columns, np.zeros((width, width))]))
        if covariance.contrasts is None:
            return cls(engine_direct.tiled(upper), None)
        contrasts = double(to_numpy(covariance.contrasts)).reshape(outputs, -1)
        roots = np.tensordot(contrasts, basis[:-width].reshape(columns.shape), 1)
        left, right = np.triu_indices(width)
        differences = (first - second for first, second in combinations(roots, 2))
        forms = np.array([(own.T @ own)[left, right] for own in differences]) * (1 + (left < right))
        return cls(engine_direct.tiled(upper), engine_direct.tiled(forms))

    def variance(
        self, numbers: np.ndarray, shifts: np.ndarray, scales: np.ndarray, direction: np.ndarray
    ) -> np.ndarray:
        inputs = numbers, shifts, scales, self.triangle
        if self.forms is None:
            return engine_direct.squared_lengths(*inputs) * squared_lengths(direction)
        variances = engine_direct.contrast_variances(*inputs, self.forms, direction)
        return np.maximum(variances, 0, dtype=direction.dtype)
