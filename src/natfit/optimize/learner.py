"""Training on minibatches, an epoch at a time."""

import math
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np

from natfit.arrays import Array, namespace
from natfit.data.rows import Batch, Block, Rows
from natfit.model.prior import Prior
from natfit.objective.minibatch import Minibatch, RunningCurvature
from natfit.objective.model import Model
from natfit.optimize.momentum import DIVERGENCE, diverged
from natfit.optimize.natural_gradient import NaturalGradient
from natfit.optimize.optimizer import Optimizer
from natfit.optimize.touched_rows import TouchedRows

# All are round figures.
_SAMPLE_ROWS = 512  # More give a better loss to judge the next epochs against, and take longer.
# Epochs are undone if the objective rises by more than this share of it plus so many standard
# errors. Tighter limits catch a divergence sooner, and undo more epochs that were only unlucky.
_ALLOWED_RISE, _ALLOWED_ERRORS = 0.05, 4
_RELAXATION = 1.1  # The loss to beat may have been lucky, so each undoing raises it by this factor.


@dataclass(frozen=True)
class Schedule:
    """The pace falls in a straight line from `start` to `end` over one call of `Learner.train`."""

    batch_size: int
    total: float  # The weight of all the rows that the objective sums over.
    radius: float
    start: float = 1.0
    end: float = 1.0
    epochs: int = 1


@dataclass
class Learner:
    """Everything that training carries from one epoch to the next. It is sent to the rows."""

    model: Model
    optimizer: Optimizer
    prior: Prior
    weights: Array
    rng: np.random.Generator
    loss_scale: float = 1.0  # The unit of the losses, and so of a step's squared radius.
    velocity: Array = None
    average: Array = None  # Of the weights over the last call of `train`.
    curvature: RunningCurvature = field(default_factory=RunningCurvature)
    backoff: float = 1.0  # A factor on the pace, halved whenever epochs are undone.
    loss: float = math.inf  # Per unit of weight, over the last call of `train`.
    _losses: list[tuple[Array, Array]] = field(default_factory=list)
    _rows_seen: int = 0

    def objective(self, total: float) -> float:
        return total * self.loss + float(self.prior.penalty(self.weights)[0])

    def measured(self, rows: Rows) -> "Learner":
        """A copy that knows its loss on a sample of `rows`, to judge the next epochs against."""
        stride = rows.count // _SAMPLE_ROWS + 1
        some = rows.subset(np.arange(0, rows.count, stride)) if stride > 1 else rows
        loss = some.sum(partial(self.model.loss, self.weights), _SAMPLE_ROWS)
        return replace(self, loss=float(loss) / some.weight)

    def train(self, rows: Rows, schedule: Schedule) -> "Learner":
        """The learner after the schedule's epochs. If they do harm, it is back where it was."""
        zeros = partial(namespace(self.weights).zeros_like, self.weights)
        velocity = zeros() if self.velocity is None else self.velocity
        after = replace(self, velocity=velocity, average=zeros(), _losses=[], _rows_seen=0)
        visit = partial(_visit, schedule, schedule.epochs * rows.count)
        try:
            after = rows.sweep(visit, after, after.rng, schedule.epochs)
            standard_error = after._summarise()
        except FloatingPointError:
            after.loss = standard_error = math.nan
        with np.errstate(over="ignore", invalid="ignore"):
            before, now = self.objective(schedule.total), after.objective(schedule.total)
        if self.optimizer.has_fixed_rate:
            if not now < DIVERGENCE * before:
                raise diverged(self.optimizer)
            return after
        noise = _ALLOWED_ERRORS * standard_error * schedule.total
        if now < before + _ALLOWED_RISE * abs(before) + noise:
            return after
        return replace(
            self,
            rng=after.rng,
            velocity=None,
            average=self.weights if self.average is None else self.average,
            curvature=RunningCurvature(),
            backoff=self.backoff / 2,
            loss=self.loss * _RELAXATION,
        )

    def _summarise(self) -> float:
        """Finish the means over the minibatches, and return the standard error of the loss."""
        losses, weights = np.array([[float(value) for value in pair] for pair in self._losses]).T
        self.average /= len(losses)
        self.loss = float(losses.sum() / weights.sum())
        with np.errstate(invalid="ignore", over="ignore"):
            # Differences between neighbours leave out the trend, and their median ignores spikes.
            jumps = np.sort(abs(np.diff(losses / weights)))
        return float(jumps[len(jumps) // 2] / math.sqrt(len(losses))) if len(jumps) else 0.0


def _visit(schedule: Schedule, rows_in_all: int, learner: Learner, block: Block) -> Learner:
    total, radius = float(schedule.total), float(schedule.radius) * math.sqrt(learner.loss_scale)
    natural, lazy = type(learner.optimizer) is NaturalGradient, None
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        for batch in block.minibatches(schedule.batch_size, learner.rng):
            done = learner._rows_seen / rows_in_all
            pace = float(
                learner.backoff * (schedule.start + done * (schedule.end - schedule.start))
            )
            if natural and TouchedRows.pays(learner.model, learner.curvature, batch):
                lazy = lazy or TouchedRows(
                    learner.model,
                    learner.prior,
                    learner.curvature,
                    learner.weights,
                    learner.velocity,
                )
                loss = lazy.step(batch, total, radius, pace, learner.rng)
            else:
                _catch_up(learner, lazy)
                loss, lazy = _step(learner, batch, total, radius, pace), None
            learner._losses.append((loss, batch.weight()))
            learner._rows_seen += len(batch)
        _catch_up(learner, lazy)
    return learner


def _step(learner: Learner, batch: Batch, total: float, radius: float, pace: float) -> Array:
    """The batch's loss, before the step."""
    model, prior, weights = learner.model, learner.prior, learner.weights
    minibatch = Minibatch(
        model, prior, weights, batch, total, radius, learner.curvature, learner.rng
    )
    step, learner.velocity = learner.optimizer.move(minibatch, learner.velocity, pace)
    learner.weights = weights - step
    learner.average += learner.weights
    return minibatch.loss


def _catch_up(learner: Learner, lazy: TouchedRows | None) -> None:
    """In the average, the last of the `lazy` steps stands for them all."""
    if lazy is not None:
        learner.weights, learner.velocity = lazy.finish()
        learner.average += lazy.steps * learner.weights
