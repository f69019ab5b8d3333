"""Training a network on rows that arrive a few at a time."""

import time
from dataclasses import dataclass, replace

import numpy as np

from natfit.arrays import empty_on
from natfit.data.rows import Rows
from natfit.data.shards import Shards, add
from natfit.objective.objective import Objective
from natfit.optimize.learner import Learner, Schedule
from natfit.posterior.evidence import output_losses
from natfit.predictor import Predictor
from natfit.predictor.member import Member
from natfit.predictor.targets import Noise, Quantity, Territory
from natfit.tables.encoding import learn_encoding
from natfit.tables.statistics import Moments
from natfit.training import networks
from natfit.training.dataset import Dataset
from natfit.training.design import Design, Plan, radius_for
from natfit.training.examples import Examples
from natfit.training.lockstep import Checkpoint
from natfit.training.settings import Settings

_STEPS_PER_REVISION = 50
_NOISE_MEMORY = 300  # Rows.


def open_ended(dataset: Dataset, examples: Shards[Examples], settings: Settings) -> Dataset:
    """With room for what later rows may bring, such as a spread in a target that has none yet."""
    weighted, target = examples.map(lambda part: (part.X, part.weights)), dataset.target
    encoding = learn_encoding(weighted, settings.categorical, open_ended=True)
    if isinstance(target, Quantity):
        varied = target.scale > 2e-9 * abs(target.shift) + 1e-29
        guess = np.maximum(abs(target.shift) / 10, 1)
        target = replace(target, scale=np.where(varied, target.scale, guess))
    return Dataset.encode(examples, encoding, target, dataset.weighting)


@dataclass
class Stream:
    """What one call leaves for the next. The objective sums over all the rows that have come."""

    design: Design
    learner: Learner
    start: Predictor | None  # The network that was there before the stream.
    history: list[dict[str, float]]
    weight: float
    noise: Noise | None
    revised_at: int = 0
    moments: Moments | None = None

    @classmethod
    def begin(cls, dataset: Dataset, settings: Settings, start: Predictor | None) -> "Stream":
        design = networks.design_for(dataset, settings, start, open_ended=True)
        learner = design.learner(empty_on(settings.device, np.float32), settings.rng())
        if start is None:
            return cls(design, learner, None, [], 0, None)
        rows = start.notes["rows"]
        history = [{"rows": rows, **record} for record in start.notes["history"]]
        return cls(design, learner, start, history, rows, start.noise)

    def learn(self, dataset: Dataset, settings: Settings) -> Predictor:
        began = time.perf_counter()
        # This also finds an infinite value, before any step.
        self.moments = add(self.moments, dataset.statistics.numbers)
        rows = dataset.rows(self.design.features, self.learner.weights[:0])
        self.weight += rows.weight
        self._train(rows, settings)
        checkpoint = Checkpoint.of(self.learner, self.learner.weights)
        predictor = networks.finished(dataset, self.design, settings, rows, checkpoint)
        predictor.members = [self._calibrated(predictor.members[0])]
        if predictor.noise is not None:
            predictor.noise = self.noise = self._running_noise(rows)
            predictor.territory = self._territory()
            predictor.unseen = self.start.unseen if self.start else None
        self._record(time.perf_counter() - began)
        predictor.notes.update(history=self.history, stop="ready for more rows")
        predictor.notes.update(steps=self.history[-1]["step"], rows=self.weight)
        return predictor

    def _train(self, rows: Rows, settings: Settings) -> None:
        optimizer, learner = self.design.optimizer, self.learner
        size = Plan.of(rows.count, optimizer, networks.recipe_of(settings)).batch_size
        # The run has no known end, so each call is paced as if it were the middle.
        steps = 2 * learner.curvature.steps + 100
        radius = radius_for(optimizer, steps, min(rows.count, size), self.weight)
        learner = learner.measured(rows).train(rows, Schedule(size, self.weight, radius, 0.5, 0.5))
        if learner.curvature.steps >= self.revised_at + _STEPS_PER_REVISION:
            learner.prior = self.design.revised_prior(learner, rows)
            self.revised_at = learner.curvature.steps
        self.learner = learner

    def _record(self, seconds: float) -> None:
        last = self.history[-1] if self.history else {"step": 0}
        clock = {"step": last["step"] + 1, "seconds": last.get("seconds", 0) + seconds}
        objective = self.learner.objective(self.weight)
        self.history.append({**clock, "objective": objective, "rows": self.weight})

    def _calibrated(self, member: Member) -> Member:
        """With the first fit's calibration and posterior, until other rows outnumber its own."""
        if self.start is None:
            return member
        (first,), kept = self.start.members, self.start.notes["rows"] / self.weight
        share = member.share + kept * (first.share - member.share)
        moderation = member.moderation + kept * (first.moderation - member.moderation)
        if member.covariance is None:
            return replace(member, share=share)
        covariance = first.covariance if first.covariance and kept > 0.5 else member.covariance
        return replace(member, share=share, moderation=moderation, covariance=covariance)

    def _running_noise(self, rows: Rows) -> Noise:
        """From each minibatch's loss before its step, which for new rows is a held-out loss."""
        learner, shares = self.learner, np.ones(1)
        if learner.model.network.outputs > 1:
            shares = output_losses(Objective(learner.model, rows, learner.prior), learner.weights)
        variance = 2 * learner.loss * shares / (shares.sum() + 1e-30) + 1e-30
        if self.noise is None:
            return Noise(variance)
        earlier = min(self.weight - rows.weight, _NOISE_MEMORY)
        variance = np.average([self.noise.variance, variance], 0, [earlier, rows.weight])
        return replace(self.noise, variance=variance)

    def _territory(self) -> Territory:
        assert self.moments is not None
        if self.start is None or (first := self.start.territory) is None:
            return Territory(*self.moments.box)
        low, high = np.fmin(first.low, self.moments.low), np.fmax(first.high, self.moments.high)
        return Territory(low, high, first.scales)
