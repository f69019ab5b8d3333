"""Training a network on rows that arrive a few at a time."""

import time
from dataclasses import dataclass, replace

import numpy as np

from natfit.arrays import empty_on
from natfit.data.blas import serial_blas
from natfit.data.rows import Rows
from natfit.data.shards import Shards, add
from natfit.model.likelihoods import Outcomes, Parametric
from natfit.model.targets import Quantity
from natfit.objective.covariance import FactoredCovariance
from natfit.objective.objective import Objective
from natfit.optimize.driver import HistoryRecord
from natfit.optimize.learner import Learner, Schedule
from natfit.posterior.evidence import output_losses
from natfit.predictor import Calibrator, NetworkMember, Predictor
from natfit.predictor.calibrator import Noise
from natfit.predictor.novelty import Ignorance, Novelty
from natfit.predictor.records import TrainingLog
from natfit.tables.learning import learn_encoding
from natfit.tables.statistics import Moments
from natfit.training.calibrating.novelty import ignorance_of, ranges_of
from natfit.training.fitting.design import EpochPlan, NetworkDesign, radius_for
from natfit.training.fitting.lockstep import Checkpoint
from natfit.training.fitting.parameters import joined, outcomes_of
from natfit.training.fitting.privacy import without_few_rows
from natfit.training.models.network import Posterior, finished, spec_of
from natfit.training.preparing.dataset import Dataset
from natfit.training.preparing.examples import Examples
from natfit.training.preparing.offsets import with_offsets
from natfit.training.settings import Settings

_STEPS_PER_REVISION = 50  # Of the prior. The weights need about so many to follow a change in it.
_GROWTH = 2  # In the rows, before the ignorance is measured again, which costs more than a step.
_IGNORANCE_MEMORY = 20  # Rows. A smaller batch says too little to replace the last measurement.
_NOISE_MEMORY = 300  # Rows. More would steady the noise, but lag behind a network that improves.
# A likelihood's own parameters follow the latest rows: at most so many, and at least so many unless
# they are all that there has been. They are refitted when this share of those rows is new.
_MOST_RECENT_ROWS, _FEWEST_RECENT_ROWS, _NEW_SHARE = 4000, 200, 0.1


def open_ended(dataset: Dataset, examples: Shards[Examples], settings: Settings) -> Dataset:
    """With room for what later rows may bring, such as a spread in a target that has none yet."""
    weighted, target = examples.map(lambda part: (part.X, part.weights)), dataset.target
    encoding = learn_encoding(weighted, settings.categorical, settings.text, open_ended=True)
    if isinstance(target, Quantity):
        varied = target.scale > 2e-9 * abs(target.shift) + 1e-29
        guess = np.maximum(abs(target.shift) / 10, 1)
        target = replace(target, scale=np.where(varied, target.scale, guess))
    encoding = with_offsets(encoding, settings, target, dataset.likelihood)
    return Dataset.encode(examples, encoding, target, dataset.likelihood, dataset.weighting)


@dataclass
class Stream:
    """What one call leaves for the next. The objective sums over all the rows that have come."""

    design: NetworkDesign
    learner: Learner
    start: Predictor | None  # The network that was there before the stream.
    history: list[HistoryRecord]
    weight: float
    noise: Noise | None
    revised_at: int = 0
    moments: Moments | None = None
    ignorance: Ignorance | None = None
    measured_at: float = 0.0  # The weight that had come when the ignorance was measured.
    recent: Outcomes | None = None
    refitted_at: float = 0.0  # The weight so far, when the likelihood's parameters last moved.
    posterior: tuple[Checkpoint, Posterior] | None = None

    @classmethod
    def begin(cls, dataset: Dataset, settings: Settings, start: Predictor | None) -> "Stream":
        design = NetworkDesign.of(
            dataset,
            replace(spec_of(settings), open_ended=True),
            start.only_member if start else None,
        )
        learner = design.learner(empty_on(settings.device, np.float32), settings.rng())
        if start is None:
            return cls(design, learner, None, [], 0, None)
        weight = start.log.weight or 0.0
        history: list[HistoryRecord] = [{"rows": weight, **own} for own in start.log.history]
        return cls(design, learner, start, history, weight, start.calibrator.noise)

    @serial_blas()
    def learn(self, dataset: Dataset, settings: Settings) -> Predictor:
        began = time.perf_counter()
        # This also finds an infinite value, before any step.
        self.moments = add(self.moments, dataset.statistics.numbers)
        rows = dataset.rows(self.design.features, self.learner.weights[:0])
        self.weight += rows.weight
        self._train(rows, settings)
        if isinstance(likelihood := self.learner.model.likelihood, Parametric) and likelihood.free:
            self._refit(likelihood, rows)
        dataset = dataset.with_likelihood(self.learner.model.likelihood)
        checkpoint = Checkpoint.of(self.learner, self.learner.weights)
        checkpoint = replace(checkpoint, likelihood=checkpoint.likelihood.fixed())
        _, member, calibrator = finished(
            dataset, self.design, settings, rows, checkpoint, self._posterior_at
        )
        if isinstance(member.covariance, FactoredCovariance):
            member = replace(member, covariance=without_few_rows(member.covariance, self.weight))
        member, calibrator = self._with_first_fit(member, calibrator)
        if calibrator.noise is not None:
            self.noise = self._running_noise(rows)
            calibrator = replace(calibrator, noise=self.noise)
        self._record(time.perf_counter() - began)
        steps = self.history[-1]["step"]
        log = TrainingLog(self.history, "ready for more rows", steps, weight=self.weight)
        predictor = replace(dataset.predictor([member], calibrator), log=log)
        return predictor.calibrated(novelty=self._novelty(predictor, dataset))

    def _train(self, rows: Rows, settings: Settings) -> None:
        optimizer, learner = self.design.optimizer, self.learner
        size = EpochPlan.of(rows.count, optimizer, spec_of(settings)).batch_size
        # The run has no known end, so each call is paced as if it were the middle.
        steps = 2 * learner.curvature.steps + 100
        radius = radius_for(optimizer, steps, min(rows.count, size), self.weight)
        learner = learner.measured(rows).train(rows, Schedule(size, self.weight, radius, 0.5, 0.5))
        if learner.curvature.steps >= self.revised_at + _STEPS_PER_REVISION:
            learner.prior = self.design.revised_prior(learner, rows)
            self.revised_at = learner.curvature.steps
        self.learner = learner

    def _posterior_at(self, design: NetworkDesign, rows: Rows, point: Checkpoint) -> Posterior:
        """It follows from the curvature and the prior, which most calls leave as they were."""
        if self.posterior is not None and point.factors is not None:
            last, posterior = self.posterior
            if last.factors is point.factors and last.prior is point.prior:
                return posterior
        self.posterior = point, Posterior.at(design, rows, point)
        return self.posterior[1]

    def _refit(self, likelihood: Parametric, rows: Rows) -> None:
        latest = outcomes_of(self.learner.model, rows, self.learner.weights, _MOST_RECENT_ROWS)
        self.recent = joined([self.recent, latest] if self.recent else [latest], _MOST_RECENT_ROWS)
        weight = self.recent.weights.sum()
        enough = self.start is None or weight >= min(_FEWEST_RECENT_ROWS, self.weight / 2)
        if enough and self.weight - self.refitted_at >= _NEW_SHARE * weight:
            likelihood = likelihood.fitted(self.recent, 1.0)[0]
            self.learner = self.design.switched(self.learner, likelihood, rows)
            self.refitted_at = self.weight

    def _record(self, seconds: float) -> None:
        step = self.history[-1]["step"] + 1 if self.history else 1
        seconds += self.history[-1].get("seconds", 0) if self.history else 0
        objective = self.learner.objective(self.weight)
        self.history.append(
            {"step": step, "seconds": seconds, "objective": objective, "rows": self.weight}
        )

    def _with_first_fit(
        self, member: NetworkMember, own: Calibrator
    ) -> tuple[NetworkMember, Calibrator]:
        """With the first fit's calibration and posterior, until other rows outnumber its own."""
        if self.start is None:
            return member, own
        first, kept = self.start.calibrator, (self.start.log.weight or 0.0) / self.weight
        own = replace(own, shares=(1 + kept * (first.shares[0] - 1),))
        if member.covariance is None:
            return member, own
        if kept > 0.5:
            member = replace(
                member, covariance=self.start.only_member.covariance or member.covariance
            )
        moderation = own.moderation + kept * (first.moderation - own.moderation)
        return member, replace(own, moderation=moderation)

    def _running_noise(self, rows: Rows) -> Noise:
        """From each minibatch's loss before its step, which for new rows is a held-out loss."""
        learner, shares = self.learner, np.ones(1)
        if learner.model.network.outputs > 1:
            shares = output_losses(Objective(learner.model, rows, learner.prior), learner.weights)
        variance = learner.model.likelihood.implied_dispersion(
            learner.loss * shares / (shares.sum() + 1e-30), 1
        )
        if self.noise is None or isinstance(learner.model.likelihood, Parametric):
            return Noise(variance)
        earlier = min(self.weight - rows.weight, _NOISE_MEMORY)
        variance = np.average([self.noise.variance, variance], 0, [earlier, rows.weight])
        return replace(self.noise, variance=variance)

    def _novelty(self, predictor: Predictor, dataset: Dataset) -> Novelty:
        """A stream's last date keeps moving, so it has no drift."""
        assert self.moments is not None
        first = self.start.calibrator.novelty if self.start else Novelty()
        ranges = ranges_of(predictor, self.moments, bends=True)
        ranges = first.ranges.including(ranges) if first.ranges else ranges
        self.ignorance = self.ignorance or first.ignorance
        if self.weight >= _GROWTH * self.measured_at:
            # A level that these rows lack may have come before, so all count as known.
            own = ignorance_of(predictor, dataset, ranges.typical, np.True_)
            share = len(dataset.used) / (len(dataset.used) + _IGNORANCE_MEMORY)
            self.ignorance = own and own.mixed_with(self.ignorance, share)
            self.measured_at = self.weight
        return Novelty(ranges, self.ignorance)
