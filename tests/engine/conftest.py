"""Small problems for the engine, each beside the same maths written plainly in torch."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array
from torch.nn import functional

from natfit.arrays import empty_on, like, namespace
from natfit.data.rows import Block, Rows
from natfit.data.shards import InMemory
from natfit.model import likelihoods
from natfit.model.network import Network
from natfit.model.operators import Dense, Sparse
from natfit.model.prior import Prior
from natfit.objective.model import Model
from natfit.objective.objective import Objective

ACTIVATIONS = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "sigmoid": torch.sigmoid,
    "silu": functional.silu,
}
# Each likelihood, and its loss for outputs a and targets t.
LIKELIHOODS = {
    "gaussian": (likelihoods.Gaussian(), lambda a, t: (a - t) ** 2 / 2),
    "log_variance": (likelihoods.LogVariance(), lambda a, t: (a + t / a.exp()) / 2),
    "bernoulli": (likelihoods.Bernoulli(), lambda a, t: functional.softplus(a) - t * a),
    "categorical": (likelihoods.Categorical(), lambda a, t: -t * a.log_softmax(1)),
    "soft_categorical": (likelihoods.Categorical(), lambda a, t: -t * a.log_softmax(1)),
    "squared_sigmoid": (
        likelihoods.SquaredProbabilities(likelihoods.Bernoulli()),
        lambda a, t: (a.sigmoid() - t) ** 2 / 2,
    ),
    "squared_softmax": (
        likelihoods.SquaredProbabilities(likelihoods.Categorical()),
        lambda a, t: (a.softmax(1) - t) ** 2 / 2,
    ),
}


@dataclass
class Case:
    """`inputs` end in the constant 1. `targets` are a matrix, even where the engine has indices."""

    objective: Objective
    likelihood: str
    inputs: np.ndarray
    targets: np.ndarray
    row_weights: np.ndarray
    weights: np.ndarray
    precision: np.ndarray

    def put(self, values):
        return like(values, self.objective.rows.template)

    def outputs(self, weights):
        network, values = self.objective.model.network, torch.tensor(self.inputs[:, :-1])
        for fan_in, fan_out in pairwise([network.inputs - 1, *network.hidden, network.outputs]):
            size = (fan_in + 1) * fan_out
            matrix, weights = weights[:size].reshape(-1, fan_out), weights[size:]
            sums = values @ matrix[:-1] + matrix[-1]
            values = ACTIVATIONS[network.activation](sums)
        return sums

    def loss(self, outputs):
        losses = LIKELIHOODS[self.likelihood][1](outputs, torch.tensor(self.targets))
        return torch.tensor(self.row_weights) @ losses.sum(1)

    def value(self, weights):
        return self.loss(self.outputs(weights)) + torch.tensor(self.precision) @ weights**2 / 2

    def jacobian(self):
        """Of the outputs: (rows, outputs, weights)."""
        return torch.func.jacrev(self.outputs)(torch.tensor(self.weights)).numpy()

    def fisher(self):
        """The expected outer product of the gradient, over labels drawn from the model."""
        outputs, jacobian = self.outputs(torch.tensor(self.weights)), self.jacobian()
        rows, count = outputs.shape
        if self.likelihood == "gaussian":
            chances, errors = np.ones((rows, count)), np.tile(np.eye(count), (rows, 1, 1))
        elif self.likelihood == "bernoulli":
            p = outputs.sigmoid().numpy()
            chances = np.hstack([p, 1 - p])
            errors = np.hstack([p - 1, p])[:, :, None] * np.vstack([np.eye(count)] * 2)
        else:
            chances = outputs.softmax(1).numpy()
            errors = chances[:, None, :] - np.eye(count)
        gradients = (errors @ jacobian).reshape(-1, len(self.weights))
        return (gradients.T * (chances * self.row_weights[:, None]).ravel()) @ gradients


@pytest.fixture
def build(device):
    def build(
        likelihood,
        hidden=(),
        activation="silu",
        *,
        rows=12,
        columns=3,
        outputs=3,
        weighted=True,
        sparse=False,
        blocks=1,
        decay=0.7,
        dtype=np.float64,
        mixing=None,
    ):
        rng, template = np.random.default_rng(0), empty_on(device, dtype)
        numbers = rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) > 0.4 * sparse)
        inputs = np.c_[numbers, np.ones(rows)]
        inputs = inputs if mixing is None else inputs @ mixing
        targets = rng.dirichlet(np.ones(outputs), rows) if outputs > 1 else rng.random((rows, 1))
        given = like(targets, template)
        if likelihood in ("categorical", "squared_softmax"):
            given = namespace(template).asarray(targets.argmax(axis=1))
            targets = np.eye(outputs)[targets.argmax(axis=1)]
        row_weights = rng.uniform(0.2, 2, rows) if weighted else np.ones(rows)
        parts = [
            Block(
                Sparse.from_csr(csr_array(inputs[own].astype(dtype)))
                if sparse
                else Dense(like(inputs[own], template)),
                given[own],
                like(row_weights[own], template) if weighted else None,
            )
            for own in np.array_split(np.arange(rows), blocks)
        ]
        network = Network(columns + 1, outputs, hidden, activation)
        objective = Objective(
            Model(network, LIKELIHOODS[likelihood][0]),
            Rows(InMemory(parts), template),
            Prior.uniform(network, decay, template),
        )
        layers = pairwise([columns, *hidden, outputs])
        precision = np.concatenate([np.repeat([decay] * m + [0], n) for m, n in layers])
        weights = rng.normal(size=network.size) / np.sqrt(columns)
        return Case(objective, likelihood, inputs, targets, row_weights, weights, precision)

    return build


@pytest.fixture(params=LIKELIHOODS)
def likelihood(request):
    return request.param
