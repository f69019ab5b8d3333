"""A linear model's loss as a function of its parameters: the weights, then the likelihood's."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from natfit.arrays import Array, double, like, namespace, to_numpy
from natfit.data.rows import Batch, Rows
from natfit.model.likelihoods.shared import (
    SharesInformation,
    shared_names,
    shared_parameters,
    with_shared_parameters,
)
from natfit.model.operators import Dense, Operator, Sparse
from natfit.model.prior import contrasts
from natfit.objective.curvature import FullFisher, second_order
from natfit.objective.model import Model, total
from natfit.predictor.unshrunk import as_parameters, as_weights

_JOINT_ENTRIES = 1 << 22  # In a batch's information matrices: some tens of megabytes.


class Quadratic(NamedTuple):
    """The loss around a point, to second order."""

    loss: float
    gradient: np.ndarray
    information: np.ndarray


@dataclass(frozen=True)
class ModelAt:
    """The model at some values of its parameters."""

    model: Model
    weights: Array

    @classmethod
    def at(cls, parameters: np.ndarray, model: Model, template: Array) -> "ModelAt":
        likelihood, count = model.likelihood, len(parameters)
        count -= len(shared_names(likelihood))
        weights = as_weights(parameters[:count], model.network.outputs, likelihood.shift_invariant)
        if len(shared := parameters[count:, 0]):
            model = replace(model, likelihood=with_shared_parameters(likelihood, shared))
        return cls(model, like(weights, template))

    @property
    def parameters(self) -> np.ndarray:
        return self.arranged(self.weights, shared_parameters(self.model.likelihood))

    @property
    def blocks(self) -> int:
        """How many parameters each feature has in one column."""
        return self.model.free_outputs if self.model.likelihood.shift_invariant else 1

    @cached_property
    def shared(self) -> int:
        return len(shared_names(self.model.likelihood))

    def arranged(self, by_weight: Array, by_shared: Any = ()) -> np.ndarray:
        layout = self.model.network.outputs, self.model.likelihood.shift_invariant
        columns = as_parameters(to_numpy(by_weight), *layout)
        return np.append(columns, by_shared)[:, None] if len(by_shared) else columns

    def spread(self, by_feature: np.ndarray, by_shared: float) -> np.ndarray:
        """A number for each parameter, from one for each feature."""
        return np.concatenate([*[by_feature] * self.blocks, np.full(self.shared, by_shared)])

    def batch_rows(self, rows: Rows) -> int:
        return min(
            FullFisher.batch_rows(self.model, rows), _JOINT_ENTRIES // (1 + self.shared) ** 2
        )

    def sums(self, batch: Batch) -> tuple[Array, ...]:
        """Figures that add up over batches, for `quadratic`."""
        if not self.shared:
            return second_order(self.model, self.weights, batch)
        inputs, outputs = batch.inputs, self.model.outputs(self.weights, batch)
        losses, errors = self.model.likelihood.loss(outputs, batch.targets, batch.weights)
        first = total(losses), double(inputs.transposed_product(errors))
        gradients, information = self.joint(outputs, batch)
        own = like(information[:, 0], outputs)
        blocks = double(inputs.grams(own[:, :1])), double(inputs.transposed_product(own[:, 1:]))
        return *first, *blocks, gradients[:, 1:].sum(axis=0), information[:, 1:, 1:].sum(axis=0)

    def quadratic(self, sums: tuple[Array, ...]) -> Quadratic:
        loss, gradient, blocks, *joint = sums
        information = to_numpy(FullFisher.from_sum(self.model, blocks).statistic)
        if not joint:
            return Quadratic(float(loss), self.arranged(gradient), information)
        cross, by_shared, own = map(to_numpy, joint)
        information = np.block([[information, cross], [cross.T, own]])
        return Quadratic(float(loss), self.arranged(gradient, by_shared), information)

    def errors(self, batch: Batch) -> tuple[Array, Array]:
        """Each row's gradient and information in its outputs, or in softmax's contrasts."""
        likelihood, outputs = self.model.likelihood, self.model.outputs(self.weights, batch)
        errors = likelihood.loss(outputs, batch.targets, batch.weights)[1]
        information = likelihood.fisher(outputs, batch.weights).diagonal.mean(1)
        if likelihood.shift_invariant:
            errors = errors @ like(contrasts(errors.shape[1]), errors)
        return errors, information

    def gradients(self, batch: Batch, errors: Array) -> list[Operator]:
        """For each column of the parameters, each row's gradient."""
        parts = [_scaled(batch.inputs, errors[:, own]) for own in range(errors.shape[1])]
        if self.shared:
            by_shared = self.joint(self.model.outputs(self.weights, batch), batch)[0][:, 1:]
            parts.append(Dense(like(by_shared, errors)))
        return [_side_by_side(parts)] if self.blocks + self.shared > 1 else parts

    def joint(self, outputs: Array, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
        weights = None if batch.weights is None else to_numpy(batch.weights)
        outputs, targets = to_numpy(double(outputs)), to_numpy(batch.targets)
        assert isinstance(self.model.likelihood, SharesInformation)
        return self.model.likelihood.joint_derivatives(outputs, targets, weights)


def _scaled(inputs: Operator, factors: Array) -> Operator:
    if isinstance(inputs, Dense):
        return Dense(inputs.values * factors[:, None])
    each = np.repeat(to_numpy(factors), np.diff(inputs.starts))
    return replace(inputs, values=inputs.values * each)


def _side_by_side(parts: list[Operator]) -> Operator:
    from scipy.sparse import csr_array, hstack

    if isinstance(parts[0], Dense):
        return Dense(namespace(parts[0].values).concat([own.values for own in parts], axis=1))
    each = [
        own.csr() if isinstance(own, Sparse) else csr_array(to_numpy(own.values)) for own in parts
    ]
    return Sparse.from_csr(hstack(each, "csr"))
