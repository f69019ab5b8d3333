"""The kinds of network that the Auto models blend. Each is good where the others are weak."""

import math
import time
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from natfit.arrays import empty_on, to_numpy
from natfit.posterior.network_prior import Shrinkage
from natfit.predictor import Member, NetworkMember
from natfit.training.fitting import lockstep
from natfit.training.fitting.crossfit import Candidate, CrossFit, CrossFitted
from natfit.training.fitting.design import NetworkDesign, NetworkSpec
from natfit.training.fitting.lockstep import Checkpoint, Trainee
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress

# The settings below were chosen by held-out loss and time on the quality benchmark's tables.
# For smooth functions of many columns at once, and for trends that go on past the data.
SMOOTH = NetworkSpec((128, 128), weight_decay=Shrinkage(strength=0.4, first=0.3), step_scale=1.3)
# For thresholds and sharp interactions. As a tree does, it levels off outside the bulk of the data.
SHARP = NetworkSpec(
    (64, 64),
    "relu",
    Shrinkage(strength=0.4, contrast=1.3, first=2, reach=10),
    bins=24,
    clip=0.5,
    step_scale=1.8,
)

_MOST_RAMPS = 400  # Over all the columns. Each is an input, so they set the first layer's cost.
# With thousands of inputs the first layer is nearly all of the cost, so a network is narrowed to
# keep it to so many weights, but never below so many units.
_MOST_FIRST_WEIGHTS, _FEWEST_UNITS = 1 << 18, 16
# Below so many rows, a narrower smooth network, fewer revisions of the sharp one's prior, and this
# share of the steps halve the time, and leave the blend's loss as it was.
_FEW_ROWS, _FEW_STEPS = 1500, 0.7


@dataclass(frozen=True)
class Networks(Candidate, name="networks"):
    spec: NetworkSpec

    cost = 3.0
    auditions = takes_offsets = True

    @classmethod
    def proposals(cls, dataset: Dataset) -> list[Candidate]:
        statistics = dataset.statistics
        numbers = int(statistics.numbers.varies.sum())
        units = max(_MOST_FIRST_WEIGHTS // (numbers + len(statistics.filled) + 1), _FEWEST_UNITS)
        room = min(_MOST_RAMPS // max(numbers, 1), round(math.sqrt(len(dataset.used))))
        room = room if room >= 3 else 0
        specs = SHARP, SMOOTH
        if len(dataset.used) < _FEW_ROWS:
            specs = (
                replace(SHARP, effort=_FEW_STEPS, revision_interval=2),
                replace(SMOOTH, effort=_FEW_STEPS, hidden=(64, 64)),
            )
        return [cls(_narrowed(own, units, room)) for own in specs]

    def cross_fit(self, crossfit: CrossFit, progress: Progress, seconds: float) -> CrossFitted:
        dataset, template = crossfit.dataset, empty_on(crossfit.settings.device, np.float32)
        design = NetworkDesign.of(dataset, self.spec)
        rows = dataset.all_rows(design.features, template)
        trainees = lockstep.for_folds(design, rows, crossfit.folds, crossfit.rng)
        if self.spec.all_rows and crossfit.final:
            learner = design.learner(template, crossfit.rng)
            trainees.append(Trainee(learner, rows.subset(dataset.used)))
        deadline = time.perf_counter() + seconds

        def worthwhile(checkpoints: list[Checkpoint]) -> bool:
            return crossfit.earns is None or crossfit.earns(_outputs(checkpoints))

        result = lockstep.train(
            design, trainees, progress, stop_early=True, deadline=deadline, worthwhile=worthwhile
        )
        members: list[Member] = [
            NetworkMember(design.features, design.model.network, to_numpy(point.weights))
            for point in result.x
        ]
        chosen, impartial = _outputs(result.x), _outputs(own.impartial for own in trainees)
        by_fold = members[: len(crossfit.folds)]
        return CrossFitted(by_fold, members, chosen, impartial, lockstep.log_of(result))


def _narrowed(spec: NetworkSpec, units: int, bins: int) -> NetworkSpec:
    first, *later = spec.hidden
    return replace(spec, hidden=(min(first, units), *later), bins=min(spec.bins, bins))


def _outputs(checkpoints: Iterable[Checkpoint | None]) -> np.ndarray:
    return np.concatenate([own.outputs for own in checkpoints if own and own.outputs is not None])
