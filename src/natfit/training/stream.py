"""Training a network on rows that arrive a few at a time."""

from dataclasses import dataclass

import numpy as np

from natfit.arrays import empty_on
from natfit.optimize.learner import Learner, Schedule
from natfit.predictor import Predictor
from natfit.predictor.targets import Noise, Territory
from natfit.training import networks
from natfit.training.dataset import Dataset
from natfit.training.design import Design, Plan, radius_for
from natfit.training.lockstep import Checkpoint
from natfit.training.settings import Settings

_STEPS_PER_REVISION = 50
_NOISE_MEMORY = 300  # Rows.


@dataclass
class Stream:
    """What one call leaves for the next. The objective sums over all the rows that have come."""

    design: Design
    learner: Learner
    history: list[dict[str, float]]
    weight: float = 0
    revised_at: int = 0
    territory: Territory | None = None
    noise: float = 1.0
    noise_weight: float = 0

    @classmethod
    def begin(cls, dataset: Dataset, settings: Settings, start: Predictor | None) -> "Stream":
        design = networks.design_for(dataset, settings, start, open_ended=True)
        learner = design.learner(empty_on(settings.device, np.float32), settings.rng())
        return cls(design, learner, [], start.notes["rows"] if start else 0)

    def learn(self, dataset: Dataset, settings: Settings) -> Predictor:
        design, learner = self.design, self.learner
        territory = dataset.territory()  # This also finds an infinite value, before any step.
        rows = dataset.rows(design.features, learner.weights[:0])
        self.weight += rows.weight
        size = Plan.of(rows.count, design.optimizer, networks.recipe_of(settings)).batch_size
        # The run has no known end, so each call is paced as if it were the middle.
        radius = radius_for(
            design.optimizer, 2 * learner.curvature.steps + 100, min(rows.count, size), self.weight
        )
        learner = learner.measured(rows).train(rows, Schedule(size, self.weight, radius, 0.5, 0.5))
        if learner.curvature.steps >= self.revised_at + _STEPS_PER_REVISION:
            learner.prior = design.revised_prior(learner, rows)
            self.revised_at = learner.curvature.steps
        self.learner = learner
        self.history.append(
            {"step": len(self.history) + 1, "objective": learner.objective(self.weight)}
        )
        checkpoint = Checkpoint.of(learner, learner.weights)
        predictor = networks.finished(dataset, design, settings, rows, checkpoint)
        if predictor.noise is not None:
            predictor.noise = self._running_noise(rows.weight)
            predictor.territory = self._widened(territory)
        predictor.notes.update(
            history=self.history,
            stop="ready for more rows",
            steps=len(self.history),
            rows=self.weight,
        )
        return predictor

    def _running_noise(self, weight: float) -> Noise:
        """From each minibatch's loss before its step, which for new rows is a held-out loss."""
        outputs = self.design.model.network.outputs
        self.noise_weight = min(self.noise_weight, _NOISE_MEMORY) + weight
        self.noise += (2 * self.learner.loss / outputs - self.noise) * weight / self.noise_weight
        return Noise(np.full(outputs, self.noise + 1e-30))

    def _widened(self, territory: Territory) -> Territory:
        if (old := self.territory) is not None:
            low, high = np.minimum(old.low, territory.low), np.maximum(old.high, territory.high)
            territory = Territory(low, high, np.where(old.scales > 0, old.scales, territory.scales))
        self.territory = territory
        return territory
