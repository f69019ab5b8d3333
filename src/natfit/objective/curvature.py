"""The Fisher matrix of a whole data set, in forms from cheap to exact."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np

from natfit.arrays import Array, double, identity, like, namespace, to_numpy
from natfit.data.rows import Batch, Rows
from natfit.kernels.threads import map_threads, thread_count
from natfit.model.prior import Prior, contrasts
from natfit.model.row_fisher import RowFisher, assemble, row_sums
from natfit.objective.covariance import (
    Covariance,
    ExactCovariance,
    FactoredCovariance,
    LayerCovariance,
)
from natfit.objective.kronecker import Kronecker, layer_moments
from natfit.objective.linalg import inverse, inverse_root, plus_diagonal, root_log_det
from natfit.objective.model import Model
from natfit.objective.sampling import draw, thin

Preconditioner = Callable[[Array], Array]

_GRAM_ENTRIES = 1 << 23  # The most inputs taken at a time, in entries.


@dataclass(frozen=True)
class Curvature(ABC):
    """`statistic` is what `_of_batch` sums to. All forms but Kronecker's are for linear models."""

    model: Model
    statistic: Any
    exact: ClassVar[bool] = False

    @classmethod
    def measure(cls, model: Model, rows: Rows, weights: Array, share: float = 1.0) -> Self:
        """The curvature at `weights`, estimated from about `share` of the rows."""
        return cls(
            model, rows.sum(partial(cls._of_batch, model, weights, share), cls._most(model, rows))
        )

    @classmethod
    def _most(cls, model: Model, rows: Rows) -> int:
        return model.batch_rows(rows)

    @classmethod
    @abstractmethod
    def _of_batch(cls, model: Model, weights: Array, share: float, batch: Batch) -> Any: ...

    def covariance(self, prior: Prior) -> Covariance:
        raise TypeError(f"{type(self).__name__} only preconditions")

    def preconditioner(self, prior: Prior) -> Preconditioner:
        return self.covariance(prior).times


class DiagonalFisher(Curvature):
    @classmethod
    def _of_batch(cls, model: Model, weights: Array, share: float, batch: Batch) -> Array:
        return batch.inputs.squared().transposed_product(_fisher(model, weights, batch).diagonal)

    def covariance(self, prior: Prior) -> Covariance:
        xp, free = namespace(self.statistic), self.model.free_outputs / self.model.network.outputs
        variances = 1 / (self.statistic + prior.precisions[0][:, None] + 1e-12)
        log_det = free * float(xp.sum(xp.log(variances), dtype=xp.float64))
        return FactoredCovariance([LayerCovariance(variances * free)], log_det)

    def preconditioner(self, prior: Prior) -> Preconditioner:
        scales = 1 / (self.statistic + prior.precisions[0][:, None] + 1e-12)
        return lambda vector: _identified(self.model, vector.reshape(scales.shape) * scales)


class _GramFisher(Curvature):
    """Forms built from Gram matrices, which want large batches."""

    @classmethod
    def _most(cls, model: Model, rows: Rows) -> int:
        network = model.network
        enough = max(min(4 * model.batch_rows(rows), 16_384), 16 * rows.width)
        per_row = rows.entries_per_row + 3 * (sum(network.hidden) + network.outputs)
        per_row += network.outputs**2 * cls.exact
        spread = max(math.ceil(rows.count / thread_count()), 1 + (1 << 24) // network.size**2)
        return min(enough, spread, int(_GRAM_ENTRIES / per_row) + 256)


class KroneckerFisher(_GramFisher):
    @classmethod
    def _of_batch(cls, model: Model, weights: Array, share: float, batch: Batch) -> Any:
        batch = thin(batch, partial(_fisher, model, weights), share, weights)
        trace = model.network.forward(weights, batch.inputs)
        rng = np.random.default_rng(batch.position)
        return layer_moments(model, trace, batch, rng)

    def covariance(self, prior: Prior) -> Covariance:
        return Kronecker.from_moments(self.model, self.statistic).covariance(prior)

    def preconditioner(self, prior: Prior) -> Preconditioner:
        model, factors = self.model, Kronecker.from_moments(self.model, self.statistic)
        if model.network.hidden:
            return factors.preconditioner(prior, 1e-2)
        apply = factors.preconditioner(prior, 1e-6)
        return lambda vector: _identified(model, apply(vector).reshape(model.network.shapes[0]))


class ClassFisher(_GramFisher):
    """A block for each class, from the rows where that class is in doubt."""

    @classmethod
    def _of_batch(cls, model: Model, weights: Array, share: float, batch: Batch) -> list[Array]:
        doubts, blocks = _fisher(model, weights, batch).diagonal, []
        for doubt in to_numpy(doubts).T:
            rows, boost = draw(doubt, share)
            blocks.append(batch.inputs.take(rows).gram(like(doubt[rows] * boost, doubts)))
        return blocks

    def preconditioner(self, prior: Prior) -> Preconditioner:
        xp = namespace(self.statistic[0])

        def invert(block: Array) -> Array:
            ridge = prior.precisions[0] + 1e-6 * block.trace() / len(block)
            return inverse(plus_diagonal(block, ridge))

        threaded = xp is np and len(self.statistic[0]) > 100
        inverses = (
            map_threads(invert, self.statistic) if threaded else [*map(invert, self.statistic)]
        )

        def apply(vector: Array) -> Array:
            columns = xp.stack(list(vector.reshape(-1, len(inverses)).T))
            solved = [block @ column for block, column in zip(inverses, columns, strict=True)]
            return _identified(self.model, xp.stack(solved, axis=1))

        return apply


class FullFisher(_GramFisher):
    exact = True

    @classmethod
    def measure(cls, model: Model, rows: Rows, weights: Array, share: float = 1.0) -> Self:
        blocks = super().measure(model, rows, weights, share).statistic
        if (basis := _contrasts(model, blocks)) is None:
            return cls(model, blocks[0])
        return cls(model, assemble(blocks, basis))

    @classmethod
    def _of_batch(cls, model: Model, weights: Array, share: float, batch: Batch) -> Array:
        batch = thin(batch, partial(_fisher, model, weights), share, weights)
        return double(_fisher(model, weights, batch).through(batch.inputs))

    def covariance(self, prior: Prior) -> Covariance:
        xp, model = namespace(self.statistic), self.model
        precision, copies = _stacked_precision(model, prior)
        basis = _contrasts(model, self.statistic)
        if xp.any(precision > 0):
            root = inverse_root(plus_diagonal(self.statistic, precision))
            return ExactCovariance(root, model.network.outputs, copies * root_log_det(root), basis)
        # With no prior, collinear columns leave directions that nothing determines.
        values, vectors = xp.linalg.eigh(self.statistic)
        known = values > values[-1] * len(values) * 1e-15
        root = vectors[:, known] / xp.sqrt(values[known])
        unknown = None if xp.all(known) else vectors[:, ~known]
        return ExactCovariance(root, model.network.outputs, math.nan, basis, None, unknown)


class DualFisher(Curvature):
    """F = SᵀS, with a row of S for each row and class: exact, and small when rows are few."""

    exact = True

    @classmethod
    def measure(cls, model: Model, rows: Rows, weights: Array, share: float = 1.0) -> Self:
        return cls(model, rows.concat(partial(cls._of_batch, model, weights, 1.0), rows.count))

    @classmethod
    def _of_batch(cls, model: Model, weights: Array, share: float, batch: Batch) -> Array:
        fisher = _fisher(model, weights, batch)
        inputs = double(like(batch.inputs.array(), weights))
        xp, basis = namespace(inputs), _contrasts(model, inputs)
        if basis is None:
            return inputs * xp.sqrt(fisher.diagonal[:, :1])
        units = identity(len(basis), weights)
        roots = double(xp.stack([fisher.root_product(unit) for unit in units])) @ basis
        return (roots[..., None] * inputs[:, None, :]).reshape(len(basis) * len(batch), -1)

    def covariance(self, prior: Prior) -> Covariance:
        rows, model = self.statistic, self.model
        xp, (precision, copies) = namespace(rows), _stacked_precision(model, prior)
        # Woodbury's identity needs a finite variance, so the intercept's prior is only very wide.
        wide = 1e-7 * xp.max(xp.sum(rows * rows, axis=0) * (precision == 0)) + 1e-30
        variances = 1 / xp.where(precision > 0, precision, wide)
        scaled = rows * variances
        root = inverse_root(plus_diagonal(scaled @ rows.T, 1.0))
        log_det = copies * (root_log_det(root) + float(xp.sum(xp.log(variances))))
        basis = _contrasts(model, rows)
        return ExactCovariance(scaled.T @ root, model.network.outputs, log_det, basis, variances)


def _fisher(model: Model, weights: Array, batch: Batch) -> RowFisher:
    return model.likelihood.fisher(model.outputs(weights, batch), batch.weights)


def _contrasts(model: Model, template: Array) -> Array | None:
    redundant = model.likelihood.shift_invariant
    return like(contrasts(model.network.outputs), template) if redundant else None


def _stacked_precision(model: Model, prior: Prior) -> tuple[Array, int]:
    """Λ in the exact forms' coordinates, and how many independent outputs share the matrix."""
    precision = double(prior.precisions[0])
    if model.likelihood.shift_invariant:
        return namespace(precision).tile(precision, (model.free_outputs,)), 1
    return precision, model.network.outputs


def _identified(model: Model, matrix: Array) -> Array:
    """The flattened step, without its part along softmax's redundant direction."""
    if model.likelihood.shift_invariant:
        matrix -= row_sums(matrix) / matrix.shape[1]
    return matrix.reshape(-1)
