"""Trees on every fold, grown side by side and stopped together, and then on all the rows."""

import itertools
import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from natfit.kernels.threads import map_threads
from natfit.optimize.driver import Step, Stop, Stopping, drive
from natfit.predictor import Member
from natfit.predictor.records import TrainingLog
from natfit.predictor.trees import TreeMember
from natfit.training.fitting.crossfit import Candidate, CrossFit, CrossFitted
from natfit.training.members.trees.boosting import TREES_PER_ROUND, Booster, depth_for
from natfit.training.members.trees.crosses import cross_features
from natfit.training.members.trees.levels import (
    Codebook,
    LevelFeature,
    column_features,
    lookups_of,
)
from natfit.training.members.trees.sample import Sample
from natfit.training.preparing.dataset import Dataset
from natfit.training.progress import Progress
from natfit.training.splitting.folds import Fold

# The rate climbs, so that a noisy table stops while the steps are fine, and a clean one gets far.
# More rows bear longer steps. These were checked on the quality benchmark's tables.
_FIRST_RATE, _TOP_RATE, _DOUBLING_ROUNDS, _RATE_ROWS = 0.05, 0.2, 40, 50_000
_MOST_ROUNDS, _PATIENCE = 160, 10
_TRIAL_ROUNDS = (16, 32, 64, 128)  # After which the trees must show that they add to the blend.
_MOST_LEAF_VALUES = 1 << 22  # Over all the folds: 16 MB of a model file.
# A split tries a few features, and serves one output, so trees cannot get round more than these.
_MOST_NUMBERS, _MOST_OUTPUTS = 2048, 100
_CROSSING_TIME = 0.3  # The most that the search for crosses may take of the member's time.
# Two forests on all the rows have about 1% less loss than the folds' five, at half the size. More
# rows bear a few more rounds. On a large table the gain is too small to repay the time.
_REFITS, _MORE_ROUNDS, _MOST_REFITTED = 2, 1.1, 100_000


class Trees(Candidate, name="trees"):
    cost = 1.5
    takes_offsets = True

    @classmethod
    def proposals(cls, dataset: Dataset) -> list[Candidate]:
        numbers, sparse = dataset.statistics.numbers.varies.sum(), len(dataset.statistics.filled)
        suits = numbers + sparse and numbers <= _MOST_NUMBERS and dataset.outputs <= _MOST_OUTPUTS
        return [cls()] if suits else []

    def cross_fit(self, crossfit: CrossFit, progress: Progress, seconds: float) -> CrossFitted:
        start, rng, folds = time.perf_counter(), crossfit.rng, crossfit.folds
        sample = Sample.of(crossfit)
        features = column_features(sample)
        features += cross_features(sample, features, rng, start + _CROSSING_TIME * seconds)
        jobs = zip(map(sample.local, folds), rng.spawn(len(folds)), strict=True)
        boosters = map_threads(lambda job: Booster(sample, features, *job), jobs)
        forest = _Forest(crossfit, sample, features, boosters, [np.empty(0)] * len(folds))
        per_round = len(folds) * TREES_PER_ROUND * sample.base.shape[1] << depth_for(len(sample))
        most = int(np.clip(_MOST_LEAF_VALUES // per_round, 1, _MOST_ROUNDS))
        result = drive(
            forest.rounds(),
            Stopping(most - 1, patience=_PATIENCE, deadline=start + seconds),
            lambda index, _: progress((index + 1) / most, "Growing trees"),
        )
        rounds = result.nit + 1
        by_fold = [forest.member([own], rounds, own.codebooks) for own in boosters]
        refitted = None
        if crossfit.final and len(sample) <= _MOST_REFITTED:
            refitted = forest.refitted(math.ceil(_MORE_ROUNDS * rounds), start + seconds)
        final = refitted or forest.averaged(rounds)
        log = TrainingLog(result.history, result.message, result.nit)
        return CrossFitted(by_fold, [final], result.x, np.concatenate(forest.impartial), log)


@dataclass(frozen=True)
class _Forest:
    """`impartial` has each fold's test outputs from the round that the other folds prefer."""

    crossfit: CrossFit
    sample: Sample
    features: Sequence[LevelFeature]
    boosters: list[Booster]
    impartial: list[np.ndarray]

    def rounds(self) -> Iterator[Step]:
        earns, least = self.crossfit.earns, np.full(len(self.boosters), math.inf)
        weight = self.crossfit.truth[1].sum()
        for count in itertools.count(1):
            each, losses = zip(*map_threads(self._advanced, self.boosters), strict=True)
            for fold, others in enumerate(sum(losses) - np.array(losses)):
                if count == 1 or others <= least[fold]:
                    self.impartial[fold], least[fold] = each[fold], others
            outputs, loss = np.concatenate(each), float(sum(losses) / weight)
            idle = earns is not None and count in _TRIAL_ROUNDS and not earns(outputs)
            yield Step(outputs, loss, validation=loss, stop=Stop.HELD_OUT if idle else None)

    def refitted(self, rounds: int, deadline: float) -> Member | None:
        """Grown afresh on all the rows, unless the time runs out."""
        rows = np.arange(len(self.sample))

        def grown(rng: np.random.Generator) -> Booster:
            booster = Booster(self.sample, self.features, Fold(rows, rows[:0]), rng)
            while len(booster.splits) < rounds and time.perf_counter() < deadline:
                booster.advance(self._rate(booster))
            return booster

        boosters = map_threads(grown, self.crossfit.rng.spawn(_REFITS))
        if any(len(own.splits) < rounds for own in boosters):
            return None
        return self.member(boosters, rounds, boosters[0].codebooks)

    def averaged(self, rounds: int) -> Member:
        """The folds' own codebooks differ by a few rows, whose targets the difference shows."""
        everything = np.ones(len(self.sample), bool)
        codebooks = [own.coded(self.sample, everything)[1] for own in self.features]
        return self.member(self.boosters, rounds, codebooks)

    def _advanced(self, booster: Booster) -> tuple[np.ndarray, float]:
        booster.advance(self._rate(booster))
        return booster.judged()

    def _rate(self, booster: Booster) -> float:
        first = _FIRST_RATE * max(len(self.sample) / _RATE_ROWS, 1) ** 0.25
        return min(first * (1 + len(booster.splits) / _DOUBLING_ROUNDS), _TOP_RATE)

    def member(self, boosters: list[Booster], rounds: int, codebooks: list[Codebook]) -> Member:
        """The mean of some `boosters` after so many rounds, with the features that they use."""
        splits = np.concatenate([own for booster in boosters for own in booster.splits[:rounds]])
        leaves = np.concatenate([own for booster in boosters for own in booster.leaves[:rounds]])
        used, splits[..., 0] = np.unique(splits[..., 0], return_inverse=True)
        direct, base = self.sample.roles.direct, self.crossfit.dataset.target.base
        looked_up = used[used >= len(direct)] - len(direct)
        lookups = lookups_of([(self.features[at].levels, codebooks[at]) for at in looked_up])
        direct, leaves = direct[used[used < len(direct)]], leaves / len(boosters)
        return TreeMember(self.sample.variables, direct, lookups, splits, leaves, base)
