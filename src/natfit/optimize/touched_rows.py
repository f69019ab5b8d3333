"""Natural-gradient steps that update only the rows of a sparse first layer that a batch touches.

Between its touches, a row only coasts on its velocity and decays under its prior. Both have closed
forms, so the row is left alone, and catches up when it is next needed.
"""

from dataclasses import replace

import numpy as np

from natfit.data.rows import Batch
from natfit.model.operators import Sparse
from natfit.model.prior import Prior
from natfit.objective.kronecker import FactoredInverse
from natfit.objective.minibatch import MOMENTUM, Minibatch, RunningCurvature
from natfit.objective.model import Model

# Of the first layer's rows. With its catching up, a row costs about four times a plain step's.
_MOST_TOUCHED = 0.2


class TouchedRows:
    """Steps from one measurement of the curvature to the next, on copies of the two vectors."""

    def __init__(
        self,
        model: Model,
        prior: Prior,
        curvature: RunningCurvature,
        weights: np.ndarray,
        velocity: np.ndarray,
    ) -> None:
        assert curvature.inverse is not None
        self.model, self.prior, self.curvature = model, prior, curvature
        self._sides = curvature.inverse.sides
        self._vectors = weights.copy(), velocity.copy()
        self._first = [model.network.split(vector)[0] for vector in self._vectors]
        left, right = self._sides[0]
        # Under the prior alone, a row's parts along these directions each decay at their own rate.
        self._unit_rates, self._directions = np.linalg.eigh(right)
        self._row_rates = left * prior.precisions[0]
        self._updated = np.zeros(model.network.inputs, np.intp)  # The steps that each row has had.
        self._clock, self._pace = [0.0], 0.0  # The sum of the learning rates, after each step.

    @staticmethod
    def pays(model: Model, curvature: RunningCurvature, batch: Batch) -> bool:
        """If few rows are touched, and the curvature treats each by itself and needs no refresh."""
        inputs, inverse = batch.inputs, curvature.inverse
        if (
            not isinstance(inputs, Sparse)
            or inverse is None
            or curvature.steps + 1 >= curvature.due
        ):
            return False
        left, right = inverse.sides[0]
        if not isinstance(left, np.ndarray) or (left.ndim, right.ndim) != (1, 2):
            return False
        return bool(_touched(inputs).mean() < _MOST_TOUCHED)

    def step(
        self, batch: Batch, total: float, radius: float, pace: float, rng: np.random.Generator
    ) -> float:
        """The batch's loss, before the step."""
        inputs = batch.inputs
        assert isinstance(inputs, Sparse)
        touched = _touched(inputs)
        rows, places = np.flatnonzero(touched), np.cumsum(touched, dtype=np.int32) - 1
        batch = replace(
            batch, inputs=replace(inputs, columns=places[inputs.columns], width=len(rows))
        )
        network, size = replace(self.model.network, inputs=len(rows)), self._first[0].size
        weights, velocity = (
            np.concatenate([first.reshape(-1), vector[size:]])
            for first, vector in zip(self._caught_up(rows), self._vectors, strict=True)
        )
        (left, right), *later = self._sides
        inverse = FactoredInverse(network, [(left[rows], right), *later])
        prior = Prior(network, [self.prior.precisions[0][rows], *self.prior.precisions[1:]])
        model, curvature = (
            replace(self.model, network=network),
            replace(self.curvature, inverse=inverse),
        )
        minibatch = Minibatch(model, prior, weights, batch, total, radius, curvature, rng)
        step, velocity = minibatch.capped(inverse(minibatch.gradient), velocity, pace)
        weights -= step
        for first, vector, new in zip(self._first, self._vectors, (weights, velocity), strict=True):
            first[rows] = own = network.split(new)[0]
            vector[size:] = new[own.size :]
        self.curvature.steps, self._pace = curvature.steps, pace
        self._clock.append(self._clock[-1] + pace * float(minibatch.rate) / (1 - MOMENTUM))
        self._updated[rows] = self.steps
        return minibatch.loss

    @property
    def steps(self) -> int:
        return len(self._clock) - 1

    def finish(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and the velocity, with every row up to date."""
        self._caught_up(slice(None))  # A slice is a view, and so is changed in place.
        return self._vectors

    def _caught_up(self, rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        weights, velocity = (first[rows] for first in self._first)
        updated = self._updated[rows]
        fading = MOMENTUM ** (self.steps - updated)
        coasted = self._pace * MOMENTUM * (1 - fading) / (1 - MOMENTUM)
        elapsed = self._clock[-1] - np.array(self._clock)[updated]
        factors = np.array([coasted, elapsed * self._row_rates[rows], fading])
        coasted, decayed, fading = factors.astype(weights.dtype)[:, :, None]
        weights -= coasted * velocity
        parts = weights @ self._directions
        parts *= np.expm1(-decayed * self._unit_rates)
        weights += parts @ self._directions.T
        velocity *= fading
        return weights, velocity


def _touched(inputs: Sparse) -> np.ndarray:
    touched = np.zeros(inputs.width, bool)
    touched[inputs.columns[inputs.starts[0] : inputs.starts[-1]]] = True
    return touched
