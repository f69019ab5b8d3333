"""The Fisher matrix of a whole data set, in forms from cheap to exact."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from natfit.arrays import Array, double, identity, like, namespace
from natfit.data.rows import Batch, Rows
from natfit.data.shards import Stacked
from natfit.kernels.threads import thread_count
from natfit.model.prior import Prior, contrasts
from natfit.model.row_fisher import assemble, row_sums
from natfit.objective.covariance import (
    Covariance,
    ExactCovariance,
    FactoredCovariance,
    LayerCovariance,
)
from natfit.objective.floors import LEAST_CURVATURE, TINY
from natfit.objective.kronecker import Kronecker, layer_moments
from natfit.objective.linalg import inverse_root, plus_diagonal, root_log_det
from natfit.objective.model import FEWEST_BATCH_ROWS, Model
from natfit.objective.sampling import thin

Preconditioner = Callable[[Array], Array]
OfBatch = Callable[[Batch], Any]

# Each batch writes whole Gram matrices, so larger batches waste less, and take more memory. All
# are round figures.
_GRAM_BATCH_FACTOR, _GRAM_BATCH_ROWS = 4, 16_384  # Times a pass's batch, up to so many rows.
_GRAM_ROWS_PER_INPUT = 16
_GRAM_ENTRIES = 1 << 23  # The most numbers held at a time.
_LEAST_THREAD_WORK = 1 << 24  # In multiplications: less is not worth a thread.

# As shares of a factor's typical eigenvalue. More damping gives safer and shorter steps. A linear
# model's loss is convex and needs next to none. Both are round figures.
_NETWORK_DAMPING, _LINEAR_DAMPING = 1e-2, 1e-6

# Rounding floors, relative to the largest curvature.
_RANK_TOL = 1e-15  # For each row of the matrix. A smaller eigenvalue counts as zero.
_NEARLY_FLAT = 1e-7  # A smaller precision would lose the digits of Woodbury's difference.


@dataclass(frozen=True)
class Curvature(ABC):
    """A form of the Fisher matrix, held as a sum over batches. Only Kronecker's suits networks."""

    model: Model
    statistic: Any
    exact: ClassVar[bool] = False

    @classmethod
    def measure(
        cls,
        model: Model,
        rows: Rows,
        weights: Array,
        share: float = 1.0,
        last: "Curvature | None" = None,
    ) -> Self:
        """The curvature at `weights`, from about `share` of the rows. `last` is an earlier one."""
        of_batch = cls.of_batch(model, weights, share, last)
        return cls.from_sum(model, rows.sum(of_batch, cls.batch_rows(model, rows)))

    @classmethod
    @abstractmethod
    def of_batch(
        cls, model: Model, weights: Array, share: float, last: "Curvature | None"
    ) -> OfBatch: ...

    @classmethod
    def batch_rows(cls, model: Model, rows: Rows) -> int:
        return model.batch_rows(rows)

    @classmethod
    def from_sum(cls, model: Model, total: Any) -> Self:
        return cls(model, total)

    @property
    def confusion(self) -> Array | None:
        """The Fisher matrix of the outputs, summed over the rows, if this form knows it."""
        return None

    def covariance(self, prior: Prior) -> Covariance:
        raise TypeError(f"{type(self).__name__} only preconditions")

    def preconditioner(self, prior: Prior) -> Preconditioner:
        covariance: Any = self.covariance(prior)  # Only a saved form lacks `times`.
        return covariance.times


class DiagonalFisher(Curvature):
    @classmethod
    def of_batch(cls, model: Model, weights: Array, share: float, last: Any) -> OfBatch:
        return partial(_diagonal, model, weights)

    def covariance(self, prior: Prior) -> Covariance:
        xp, free = namespace(self.statistic), self.model.free_outputs / self.model.network.outputs
        variances = 1 / (self.statistic + prior.precisions[0][:, None] + LEAST_CURVATURE)
        log_det = free * float(xp.sum(xp.log(variances), dtype=xp.float64))
        return FactoredCovariance([LayerCovariance(variances * free)], log_det)

    def preconditioner(self, prior: Prior) -> Preconditioner:
        scales = 1 / (self.statistic + prior.precisions[0][:, None] + LEAST_CURVATURE)
        return lambda vector: without_shift(self.model, vector.reshape(scales.shape) * scales)


class GramFisher(Curvature):
    """Forms built from Gram matrices, which want large batches."""

    @classmethod
    def batch_rows(cls, model: Model, rows: Rows) -> int:
        enough = min(_GRAM_BATCH_FACTOR * model.batch_rows(rows), _GRAM_BATCH_ROWS)
        enough = max(enough, _GRAM_ROWS_PER_INPUT * rows.width)
        worth_a_thread = 1 + _LEAST_THREAD_WORK // model.network.size**2
        threads = thread_count() if rows.count > worth_a_thread else 1
        per_thread = max(math.ceil(rows.count / threads), worth_a_thread)
        per_row = model.entries_per_row(rows) + model.network.outputs**2 * cls.exact
        return min(enough, per_thread, int(_GRAM_ENTRIES / per_row) + FEWEST_BATCH_ROWS)


class KroneckerFisher(GramFisher):
    @classmethod
    def of_batch(cls, model: Model, weights: Array, share: float, last: Any) -> OfBatch:
        return partial(_factors, model, weights, share)

    @property
    def confusion(self) -> Array | None:
        errors = self.statistic[-1][1]
        return errors if errors.ndim == 2 else None

    def covariance(self, prior: Prior) -> Covariance:
        return Kronecker.from_moments(self.model, self.statistic).covariance(prior)

    def preconditioner(self, prior: Prior) -> Preconditioner:
        model, factors = self.model, Kronecker.from_moments(self.model, self.statistic)
        if model.network.hidden:
            return factors.preconditioner(prior, _NETWORK_DAMPING)
        apply = factors.preconditioner(prior, _LINEAR_DAMPING)
        return lambda vector: without_shift(model, apply(vector).reshape(model.network.shapes[0]))


class FullFisher(GramFisher):
    exact = True

    @classmethod
    def of_batch(cls, model: Model, weights: Array, share: float, last: Any) -> OfBatch:
        return partial(_pair_blocks, model, weights, share)

    @classmethod
    def from_sum(cls, model: Model, total: Array) -> Self:
        basis = _contrasts(model, total)
        return cls(model, total[0] if basis is None else assemble(total, basis))

    def covariance(self, prior: Prior) -> Covariance:
        xp, model = namespace(self.statistic), self.model
        precision, copies = _stacked_precision(model, prior)
        basis = _contrasts(model, self.statistic)
        if precision.any():
            matrix = plus_diagonal(self.statistic, precision)
            if len(prior.couplings):
                blocks = np.eye(len(matrix) // model.network.inputs)
                matrix += like(np.kron(blocks, prior.off_diagonal.toarray()), matrix)
            root = inverse_root(matrix)
            return ExactCovariance(root, model.network.outputs, copies * root_log_det(root), basis)
        # With no prior, collinear columns leave directions that nothing determines.
        values, vectors = xp.linalg.eigh(self.statistic)
        known = values > values[-1] * len(values) * _RANK_TOL
        root = vectors[:, known] / xp.sqrt(values[known])
        unknown = None if xp.all(known) else vectors[:, ~known]
        log_det = -copies * float(xp.sum(xp.log(values[known])))
        return ExactCovariance(root, model.network.outputs, log_det, basis, None, unknown)


class DualFisher(Curvature):
    """F = SᵀS, with a row of S for each row and class: exact, and small when rows are few."""

    exact = True

    @classmethod
    def of_batch(cls, model: Model, weights: Array, share: float, last: Any) -> OfBatch:
        return partial(_root_rows, model, weights)

    @classmethod
    def from_sum(cls, model: Model, total: Stacked) -> Self:
        return cls(model, total.array)

    def covariance(self, prior: Prior) -> Covariance:
        rows, model = self.statistic, self.model
        xp, (precision, copies) = namespace(rows), _stacked_precision(model, prior)
        # Woodbury's identity needs a finite variance, so the intercept's prior is only very wide.
        nearly_flat = _NEARLY_FLAT * xp.max(xp.sum(rows * rows, axis=0) * (precision == 0)) + TINY
        variances = 1 / xp.where(precision > 0, precision, nearly_flat)
        scaled = rows * variances
        root = inverse_root(plus_diagonal(scaled @ rows.T, 1.0))
        log_det = copies * (root_log_det(root) + float(xp.sum(xp.log(variances))))
        basis = _contrasts(model, rows)
        return ExactCovariance(scaled.T @ root, model.network.outputs, log_det, basis, variances)


def _diagonal(model: Model, weights: Array, batch: Batch) -> Array:
    return batch.inputs.squared().transposed_product(model.fisher(weights, batch).diagonal)


def _factors(model: Model, weights: Array, share: float, batch: Batch) -> Any:
    batch = thin(model, weights, batch, share)
    trace = model.network.forward(weights, batch.inputs)
    return layer_moments(model, trace, batch, np.random.default_rng(batch.position))


def _pair_blocks(model: Model, weights: Array, share: float, batch: Batch) -> Array:
    batch = thin(model, weights, batch, share)
    return double(model.fisher(weights, batch).through(batch.inputs))


def second_order(model: Model, weights: Array, batch: Batch) -> tuple[Array, Array, Array]:
    """A linear model's loss, gradient and `FullFisher` sums, from one product for its outputs."""
    trace = model.network.forward(weights, batch.inputs)
    fisher = model.likelihood.fisher(trace.outputs, batch.weights)
    loss, gradient = model.backpropagate(trace, batch)
    return loss, double(gradient), double(fisher.through(batch.inputs))


def _root_rows(model: Model, weights: Array, batch: Batch) -> Stacked:
    fisher = model.fisher(weights, batch)
    inputs = double(like(batch.inputs.array(), weights))
    xp, basis = namespace(inputs), _contrasts(model, inputs)
    if basis is None:
        return Stacked([inputs * xp.sqrt(fisher.diagonal[:, :1])])
    units = identity(len(basis), weights)
    roots = double(xp.stack([fisher.root_product(unit) for unit in units])) @ basis
    return Stacked([(roots[..., None] * inputs[:, None, :]).reshape(len(basis) * len(batch), -1)])


def _contrasts(model: Model, template: Array) -> Array | None:
    redundant = model.likelihood.shift_invariant
    return like(contrasts(model.network.outputs), template) if redundant else None


def _stacked_precision(model: Model, prior: Prior) -> tuple[Array, int]:
    """Λ in the exact forms' coordinates, and how many independent outputs share the matrix."""
    precision = double(prior.precisions[0])
    if model.likelihood.shift_invariant:
        return namespace(precision).tile(precision, (model.free_outputs,)), 1
    return precision, model.network.outputs


def without_shift(model: Model, matrix: Array) -> Array:
    """The flattened step, without its part along softmax's redundant direction."""
    if model.likelihood.shift_invariant:
        matrix -= row_sums(matrix) / matrix.shape[1]
    return matrix.reshape(-1)
