"""Networks of one design, trained side by side on different rows, and stopped together.

One fold's held-out loss is too noisy to stop by. The sum over the folds is not.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.data.blas import serial_blas
from natfit.data.rows import Batch, Rows
from natfit.data.shards import Stacked, add
from natfit.kernels.threads import map_threads
from natfit.model.likelihoods import Likelihood, Parametric
from natfit.model.prior import Prior
from natfit.objective.kronecker import Kronecker
from natfit.objective.model import Model, total
from natfit.optimize.driver import Result, Step, Stop, Stopping, drive
from natfit.optimize.learner import Learner
from natfit.predictor.records import TrainingLog
from natfit.training.fitting.design import NetworkDesign
from natfit.training.fitting.parameters import batch_outcomes, joined, outcomes_of
from natfit.training.progress import Progress
from natfit.training.splitting.folds import Fold

# Calibration will cure overconfidence, so a checkpoint is judged at the best of these.
_TEMPERINGS = (1.0, 0.85, 0.7, 0.55)
# Times in a run that it is asked whether going on is worthwhile. The first is too early to stop at.
_TRIALS = 6
# Multiplications in a forward pass. Smaller steps spend so much of their time in Python that they
# are quicker in turn than in a thread each. From the second figure, BLAS's own threads pay.
_THREADED_STEPS, _THREADED_PRODUCTS = 2e6, 3e7
_THREADED_WIDTH = 100  # Of a layer's inputs, from which revising the prior is mostly LAPACK's time.
# A likelihood's own parameters are refitted between rounds, only well enough to train by.
_REVISION_ROWS, _REVISION_TOL = 4000, 2.0


@dataclass(frozen=True)
class Checkpoint:
    """One network at one time. `losses` are on its held-out rows, at each tempering."""

    weights: Array
    prior: Prior
    factors: Kronecker | None
    outputs: np.ndarray | None
    losses: np.ndarray
    likelihood: Likelihood

    @classmethod
    def of(cls, learner: Learner, weights: Array) -> "Checkpoint":
        factors, losses = learner.curvature.factors, np.zeros(len(_TEMPERINGS))
        return cls(weights, learner.prior, factors, None, losses, learner.model.likelihood)


@dataclass
class Trainee:
    learner: Learner
    rows: Rows
    held_out: Rows | None = None
    # Before the pace has fallen to zero, the weights jitter around a better point: their average.
    averaging: bool = False
    average: Array = None
    # The checkpoint that the other trainees' held-out rows would have chosen, and their loss there.
    impartial: Checkpoint | None = None
    others_loss: float = math.inf

    def train(self, design: NetworkDesign, index: int) -> None:
        """Through round `index` of the design's plan."""
        before = self.learner if index else self.learner.measured(self.rows)
        schedule = design.plan.schedule(index, self.rows.weight)
        learner = self.learner = before.train(self.rows, schedule)
        if learner.optimizer.has_fixed_rate or not self.averaging:
            self.average = learner.weights
        elif self.average is None:
            self.average = learner.average
        else:
            keep = 0.5 * index / (index + 2)
            self.average = keep * self.average + (1 - keep) * learner.average

    def review(self, design: NetworkDesign, index: int) -> Checkpoint:
        """After that round, revise the prior if it is due, and judge the weights."""
        learner = self.learner
        if index < design.plan.rounds - 1 and (index + 1) % design.revision_interval == 0:
            learner.prior = design.revised_prior(learner, self.rows)
        checkpoint = Checkpoint.of(learner, self.average)
        if self.held_out is None:
            return checkpoint
        judged = partial(_judge, learner.model, self.average, design.base)
        outputs, losses = self.held_out.sum(judged, design.model.batch_rows(self.held_out))
        return replace(checkpoint, outputs=outputs.array, losses=losses)


def for_folds(
    design: NetworkDesign, rows: Rows, folds: list[Fold], rng: np.random.Generator
) -> list[Trainee]:
    return [
        Trainee(design.learner(rows.template, rng), rows.subset(fold.train), rows.subset(fold.test))
        for fold in folds
    ]


def _judge(
    model: Model, weights: Array, base: np.ndarray, batch: Batch
) -> tuple[Stacked, np.ndarray]:
    outputs = model.outputs(weights, batch)
    centre = add(like(base, outputs), batch.inputs.offsets)
    tempered = (centre + share * (outputs - centre) for share in _TEMPERINGS)
    losses = [_comparable_loss(model.likelihood, own, batch) for own in tempered]
    return Stacked([to_numpy(outputs)]), np.array(losses)


def _comparable_loss(likelihood: Likelihood, outputs: Array, batch: Batch) -> float:
    """`loss` leaves out a term that changes with the likelihood's own parameters."""
    if isinstance(likelihood, Parametric) and likelihood.reweights:
        return -likelihood.log_likelihood(batch_outcomes(outputs, batch))
    return float(total(likelihood.loss(outputs, batch.targets, batch.weights)[0]))


def _revise_likelihood(design: NetworkDesign, trainees: list[Trainee]) -> None:
    """Refit its own parameters for them all: to their held-out rows, or else to their own."""
    model = trainees[0].learner.model
    if not (isinstance(model.likelihood, Parametric) and model.likelihood.reweights):
        return
    judges = [own for own in trainees if own.held_out] or trainees
    most = _REVISION_ROWS // len(judges)
    outcomes = joined(
        [outcomes_of(model, own.held_out or own.rows, own.average, most) for own in judges]
    )
    likelihood = model.likelihood.fitted(outcomes, _REVISION_TOL)[0]
    for trainee in trainees:
        trainee.learner = design.switched(trainee.learner, likelihood, trainee.rows)


def train(
    design: NetworkDesign,
    trainees: list[Trainee],
    progress: Progress,
    *,
    stop_early: bool,
    deadline: float = math.inf,
    worthwhile: Callable[[list[Checkpoint]], bool] | None = None,
) -> Result:
    """The result's `x` holds a checkpoint for each trainee."""
    rounds = design.plan.rounds
    for trainee in trainees:
        trainee.averaging = stop_early
    patience = math.ceil(rounds / 4) + 1 if stop_early else None

    interval = math.ceil(rounds / _TRIALS)

    def watch(index: int, step: Step) -> None:
        due = (index + 1) % interval == 0 and index + 1 < rounds
        if due and worthwhile is not None and not worthwhile(step.x) and index >= interval:
            step.stop = Stop.HELD_OUT
        progress((index + 1) / rounds, "Training networks" if len(trainees) > 1 else "Training")

    stopping = Stopping(rounds - 1, patience=patience, deadline=deadline)
    large = design.step_products > _THREADED_PRODUCTS
    with nullcontext() if large and len(trainees) == 1 else serial_blas():
        result = drive(_rounds(design, trainees), stopping, watch)
    for record in result.history:
        record["step"] = design.plan.epochs_through(record["step"])
    return replace(result, nit=design.plan.epochs_through(result.nit))


def log_of(result: Result) -> TrainingLog:
    return TrainingLog(result.history, result.message, result.nit)


def _rounds(design: NetworkDesign, trainees: list[Trainee]) -> Iterator[Step]:
    held_out = sum(trainee.held_out.weight for trainee in trainees if trainee.held_out)
    # On a device they take turns, because torch's first linear-algebra call is not thread-safe.
    each: Any = map_threads if isinstance(trainees[0].learner.weights, np.ndarray) else map
    steps_pay = design.step_products > _THREADED_STEPS or len(trainees[0].rows.blocks) > 1
    reviews_pay = steps_pay or design.model.network.inputs > _THREADED_WIDTH
    for index in range(design.plan.rounds):
        if index:
            _revise_likelihood(design, trainees)
        step = partial(Trainee.train, design=design, index=index)
        review = partial(Trainee.review, design=design, index=index)
        list((each if steps_pay else map)(step, trainees))
        checkpoints: list[Checkpoint] = list((each if reviews_pay else map)(review, trainees))
        losses = np.sum([checkpoint.losses for checkpoint in checkpoints], axis=0)
        for trainee, checkpoint in zip(trainees, checkpoints, strict=True):
            others = float(np.min(losses - checkpoint.losses))
            if trainee.impartial is None or others <= trainee.others_loss:
                trainee.impartial, trainee.others_loss = checkpoint, others
        value = trainees[-1].learner.objective(trainees[-1].rows.weight)
        validation = float(losses.min() / held_out) if held_out else None
        yield Step(checkpoints, value, validation=validation)
