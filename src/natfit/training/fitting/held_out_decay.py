"""The weight decay of a linear classifier that has few rows for each weight that it determines.

The posterior's peak then lies well inside its bulk, so MacKay's update reads too small a ‖w‖² and
asks for too much decay: on word counts, ten times too much. Held-out rows choose λ instead.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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
from natfit.training.preparing.dataset import Dataset
from natfit.training.splitting.folds import Fold

_ROWS_PER_WEIGHT = 10  # The rule of thumb for logistic regression. With more, the evidence serves.
_ENOUGH_HELD_OUT = 1000  # Rows. Further folds are fitted only until there are so many.
_STRIDE = math.log(3)  # In log λ. The loss is near a parabola over this span.
_MOST_STRIDES = 20
# A group's own λ matters only when it is far from the shared one. Following gains of less than this
# share of the loss fitted the held-out rows' noise.
_GROUP_STRIDE, _CLEAR_GAIN = math.log(6), 0.01
_SLACK, _LOOSEST_TOL = 3, 0.01  # A loss needs each weight only to a few times the tolerance.
_MOST_STEPS = 500  # In one fit, which only has to rank one λ against the next.


def has_more_weights_than_rows(objective: Objective, features: FeatureMap) -> bool:
    """Sparse features with more weights than rows, even if a GPU holds them as dense ones."""
    wide = features.width * objective.model.free_outputs > objective.rows.weight
    return wide and not features.dense and not objective.model.likelihood.has_noise


def has_few_rows_per_weight(objective: Objective, laplace: Laplace) -> bool:
    """With few enough weights for an exact curvature, the update does little harm."""
    many = not laplace.curvature.exact and not objective.model.likelihood.has_noise
    return many and laplace.determined * _ROWS_PER_WEIGHT > objective.rows.weight


@dataclass
class FoldFit:
    """Fits to one fold's training rows, each from the last. None has seen the held-out rows."""

    fold: Fold
    objective: Objective
    held_out: Rows
    weights: Array
    tol: float

    def fit(self, decay: Decay) -> Array:
        objective = self.objective
        objective.prior = decay.prior(objective.model, self.weights)
        stopping = Stopping(_MOST_STEPS, self.tol)
        self.weights = descend(objective, self.weights, NaturalGradient(), stopping).x
        return self.weights

    def loss(self, decay: Decay) -> float:
        model = self.objective.model
        losses = partial(model.loss, self.fit(decay))
        return float(self.held_out.sum(losses, model.batch_rows(self.held_out)))


def fold_fits(
    dataset: Dataset, folds: list[Fold], objective: Objective, start: Array, tol: float
) -> list[FoldFit]:
    """For as many of the `folds` as are needed. `start` must owe nothing to their test rows."""
    if not folds:
        return []

    def own(rows: np.ndarray) -> Rows:
        return objective.rows.subset(np.searchsorted(dataset.used, rows))

    weights = min(objective.model.network.size, dataset.weight)
    slack = _SLACK * min(tol, _LOOSEST_TOL) * math.sqrt(weights)
    return [
        FoldFit(fold, objective.on(own(fold.train)), own(fold.test), start, slack)
        for fold in folds[: math.ceil(_ENOUGH_HELD_OUT / len(folds[0].test))]
    ]


def held_out_decay(fits: list[FoldFit], decay: Decay) -> Decay:
    """`decay`, weakened for as long as that lowers the held-out loss."""
    return _scaled(decay, _least(lambda log_factor: _loss(fits, _scaled(decay, log_factor))))


def held_out_groups(fits: list[FoldFit], decay: Decay) -> Decay:
    """`decay`, with each group's λ moved up or down for as long as that clearly lowers the loss."""
    least = _loss(fits, decay)
    for group in np.eye(len(decay.values)):
        for stride in (-_GROUP_STRIDE * group, _GROUP_STRIDE * group):
            before = decay
            while (loss := _loss(fits, _scaled(decay, stride))) < least - _CLEAR_GAIN * abs(least):
                decay, least = _scaled(decay, stride), loss
            if decay is not before:
                break
    return decay


def _scaled(decay: Decay, log_factors: Any) -> Decay:
    return replace(decay, values=decay.values * np.exp(log_factors))


def _loss(fits: list[FoldFit], decay: Decay) -> float:
    return sum(fit.loss(decay) for fit in fits)


def _least(loss: Callable[[float], float]) -> float:
    """Stride down from zero until `loss` rises, and take the foot of a parabola."""
    losses = [loss(0.0), loss(-_STRIDE)]
    while len(losses) < 3 or (losses[-1] < losses[-2] and len(losses) <= _MOST_STRIDES):
        losses.append(loss(-_STRIDE * len(losses)))
    above, middle, below = losses[-3:]
    bend = above - 2 * middle + below
    offset = (above - below) / (2 * bend) if bend > 0 else math.copysign(1, above - below)
    return -_STRIDE * (len(losses) - 2 + min(max(offset, -1), 1))
