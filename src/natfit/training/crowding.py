"""The weight decay of a linear classifier that has few rows for each weight that it determines.

The posterior's peak then lies well inside its bulk, so MacKay's update reads too small a ‖w‖² and
asks for too much decay: on word counts, ten times too much. Held-out rows choose λ instead.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from natfit.arrays import Array
from natfit.data.rows import Rows
from natfit.objective.objective import Objective
from natfit.optimize.driver import Stopping
from natfit.optimize.natural_gradient import NaturalGradient
from natfit.optimize.optimizer import descend
from natfit.posterior.laplace import Laplace
from natfit.posterior.mackay import Decay
from natfit.tables.features import FeatureMap
from natfit.training.dataset import Dataset
from natfit.training.splits import Fold

_ROWS_PER_WEIGHT = 10
_ENOUGH_HELD_OUT = 1000
_STRIDE = math.log(3)
_MOST_STRIDES = 20
_MOST_STEPS = 500


def is_plainly_crowded(objective: Objective, features: FeatureMap) -> bool:
    """Sparse features with more weights than rows, even if a GPU holds them as dense ones."""
    wide = features.width * objective.model.free_outputs > objective.rows.weight
    return wide and not features.dense and not objective.model.likelihood.has_noise


def is_crowded(objective: Objective, laplace: Laplace) -> bool:
    """With few enough weights for an exact curvature, the update does little harm."""
    many = not laplace.curvature.exact and not objective.model.likelihood.has_noise
    return many and laplace.determined * _ROWS_PER_WEIGHT > objective.rows.weight


@dataclass
class _Trial:
    """Fits to one fold's training rows, each from the last. None has seen the held-out rows."""

    objective: Objective
    held_out: Rows
    weights: Array
    tol: float

    def loss(self, decay: Decay) -> float:
        objective, model = self.objective, self.objective.model
        objective.prior = decay.prior(model, self.weights)
        stopping = Stopping(_MOST_STEPS, self.tol)
        self.weights = descend(objective, self.weights, NaturalGradient(), stopping).x
        losses = partial(model.loss, self.weights)
        return float(self.held_out.sum(losses, model.batch_rows(self.held_out)))


def held_out_decay(
    dataset: Dataset,
    folds: list[Fold],
    objective: Objective,
    decay: Decay,
    start: Array,
    tol: float,
) -> tuple[Decay, Array]:
    """`decay`, weakened for as long as that lowers the held-out loss, and weights to fit it from.

    `start` must owe nothing to the held-out rows.
    """

    def own(rows: np.ndarray) -> Rows:
        return objective.rows.subset(np.searchsorted(dataset.used, rows))

    def scaled(log_factor: float) -> Decay:
        return replace(decay, values=decay.values * math.exp(log_factor))

    # A loss needs each weight to a few times `tol`, and not all of them together.
    slack = 3 * min(tol, 0.01) * math.sqrt(min(objective.model.network.size, dataset.weight))
    trials = [
        _Trial(objective.on(own(fold.train)), own(fold.test), start, slack)
        for fold in folds[: math.ceil(_ENOUGH_HELD_OUT / len(folds[0].test))]
    ]
    best = _least(lambda log_factor: sum(trial.loss(scaled(log_factor)) for trial in trials))
    objective.passes += sum(trial.objective.passes for trial in trials)
    return scaled(best), trials[0].weights


def _least(loss: Callable[[float], float]) -> float:
    """Stride down from zero until `loss` rises, and take the foot of a parabola."""
    losses = [loss(0.0), loss(-_STRIDE)]
    while len(losses) < 3 or (losses[-1] < losses[-2] and len(losses) <= _MOST_STRIDES):
        losses.append(loss(-_STRIDE * len(losses)))
    above, middle, below = losses[-3:]
    bend = above - 2 * middle + below
    offset = (above - below) / (2 * bend) if bend > 0 else math.copysign(1, above - below)
    return -_STRIDE * (len(losses) - 2 + min(max(offset, -1), 1))
