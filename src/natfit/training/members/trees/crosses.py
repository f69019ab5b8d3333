"""Finding the combinations of columns whose means tell what a few quick trees have missed."""

import itertools
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from natfit.kernels.threads import map_threads
from natfit.training.members.trees.boosting import Booster
from natfit.training.members.trees.levels import (
    MOST_CROSSED,
    Grouping,
    LevelFeature,
    Mean,
    effects,
    leading_outputs,
    terms_of,
)
from natfit.training.members.trees.sample import Sample
from natfit.training.splitting.folds import Fold

_FEWEST_ROWS = 2000  # With fewer, a cross's cells are too empty to repay the search.
_PILOT_ROUNDS, _PILOT_RATE = 8, 0.25  # Enough for the effects that trees find unaided.
_MOST_CROSSES = 12  # Each takes a turn among the candidates for a split, and a table in the file.
_MOST_WORK = 3e7  # Rows read in each stage of the search, to bound its time.
_EXTENDED = 4  # The best pairs, which are each tried with a third variable.
# In standard errors. The search sees all the rows, so chance alone must hardly ever pass.
_LEAST_EVIDENCE = 3.5


def cross_features(
    sample: Sample, features: Sequence[LevelFeature], rng: np.random.Generator, deadline: float
) -> list[LevelFeature]:
    """Means for crosses, to go beside the columns' own `features`."""
    if len(sample) < _FEWEST_ROWS or len(sample.roles.crossable) < 2:
        return []
    rows = np.arange(len(sample))
    pilot = Booster(sample, features, Fold(rows, rows[:0]), rng)
    for _ in range(_PILOT_ROUNDS):
        if time.perf_counter() > deadline:
            return []
        pilot.advance(_PILOT_RATE)
    derivatives = sample.derivatives(pilot.outputs, sample.targets, sample.weights)
    residuals = {output: terms_of(derivatives, output) for output in leading_outputs(sample)}
    search, variables = _Search(sample, residuals, deadline), _by_use(sample, features, pilot.uses)
    found = search.tried({a, b} for at, b in enumerate(variables) for a in variables[:at])
    pairs = list(dict.fromkeys(own.levels.variables for own in found))[:_EXTENDED]
    triples = ({*pair, third} for third in variables for pair in pairs)
    found += search.tried(own for own in triples if len(own) == MOST_CROSSED)
    return search.chosen(found)


def _by_use(sample: Sample, features: Sequence[LevelFeature], uses: np.ndarray) -> list[int]:
    """The crossable variables, with those of the columns that were split most often first."""
    roles, sources = sample.roles, sample.variables.sources
    # A number's several variables all count for the first of them.
    first = np.arange(len(sample.variables.sizes))
    first[: len(sources)] = np.searchsorted(sources, sources)
    split = first[[*roles.direct, *(own.levels.variables[0] for own in features)]]
    totals = np.bincount(split, uses, len(first))[first[roles.crossable]]
    return roles.crossable[np.argsort(-totals, kind="stable")].tolist()


@dataclass(frozen=True)
class _Cross:
    levels: Grouping
    output: int
    evidence: float


@dataclass(frozen=True)
class _Search:
    """`residuals` has the rows' terms for each output, at the quick trees' predictions."""

    sample: Sample
    residuals: dict[int, np.ndarray]
    deadline: float

    def tried(self, crosses: Iterable[set[int]]) -> list[_Cross]:
        """The best of as many of the first `crosses` as are affordable."""
        most = int(_MOST_WORK / len(self.sample) / (1 + len(self.residuals)))
        distinct = dict.fromkeys(tuple(sorted(own)) for own in itertools.islice(crosses, most))
        return _best(itertools.chain(*map_threads(self._promising, distinct)))

    def chosen(self, crosses: list[_Cross]) -> list[LevelFeature]:
        """What each one explains leaves the residuals, so that one much like it is passed over."""
        sample, means = self.sample, list[LevelFeature]()
        for cross in _best(crosses):
            levels, terms = cross.levels, self.residuals[cross.output]
            if len(means) < _MOST_CROSSES and levels.evidence(sample, terms) > _LEAST_EVIDENCE:
                steps = effects(levels.sums(sample, terms)[1], sample.information)
                terms[:, 0] += terms[:, 1] * steps[levels.of_rows]
                # The residuals carry a trace of every row's target, so the mean is of the targets.
                means.append(Mean.of(sample, levels, terms_of(sample.at_base, cross.output)))
        return means

    def _promising(self, variables: tuple[int, ...]) -> list[_Cross]:
        if time.perf_counter() > self.deadline:
            return []
        levels = Grouping.of(self.sample.bins, variables)
        each = (
            _Cross(levels, at, levels.evidence(self.sample, own))
            for at, own in self.residuals.items()
        )
        return [own for own in each if own.evidence > _LEAST_EVIDENCE]


def _best(crosses: Iterable[_Cross]) -> list[_Cross]:
    return sorted(crosses, key=lambda own: -own.evidence)[: 8 * _MOST_CROSSES]
