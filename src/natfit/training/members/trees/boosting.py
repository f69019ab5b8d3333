"""Boosting symmetric trees by natural gradient, on one fold."""

import math
from collections.abc import Sequence

import numpy as np

from natfit.kernels import engine_trees
from natfit.training.members.trees.levels import FEWEST_ROWS, Codebook, LevelFeature
from natfit.training.members.trees.sample import Sample
from natfit.training.splitting.folds import Fold

TREES_PER_ROUND = 5  # They share one call of the likelihood, and follow its quadratic model.
_LONGEST_STEP = 3.0  # In the outputs' units, before the rate. The quadratic model fails beyond it.

# These trade time for loss, and were chosen on the quality benchmark's tables. Near these values
# the loss is flat: halving or doubling a share or the penalty moved its mean by under 1%.
_PENALTY_ROWS = 6  # A node is drawn toward its parent, as if by so many more rows.
_ROW_SHARE, _MOST_ROWS = 0.5, 50_000  # To choose a tree's splits on. Its leaves use every row.
_FEATURE_SHARE, _FEWEST_FEATURES, _MOST_FEATURES = 0.4, 3, 24  # To try for each split.
_CELL_BITS = 5  # A histogram has 32 cells, at a random offset, so every edge gets its turn.
_SHALLOWEST, _DEEPEST, _ROWS_PER_LEAF = 6, 8, 500


def depth_for(rows: int) -> int:
    return int(np.clip(math.log2(rows / _ROWS_PER_LEAF), _SHALLOWEST, _DEEPEST))


class Booster:
    """One fold's trees so far. Its arrays have the training rows first, and then the test rows.

    Its features are the sample's direct variables, and then the level `features`.
    """

    def __init__(
        self, sample: Sample, features: Sequence[LevelFeature], fold: Fold, rng: np.random.Generator
    ) -> None:
        self.splits: list[np.ndarray] = []  # An array for each round.
        self.leaves: list[np.ndarray] = []
        self.codebooks: list[Codebook] = []
        self._sample, self._rng, self._count = sample, rng, len(fold.train)
        rows, direct = np.append(fold.train, fold.test), sample.roles.direct
        self._codes = np.empty((len(direct) + len(features), len(rows)), np.uint8)
        for codes, variable in zip(self._codes, direct, strict=False):
            codes[:] = sample.bins[variable, rows]
        seen = np.zeros(len(sample), bool)
        seen[fold.train] = True
        for codes, feature in zip(self._codes[len(direct) :], features, strict=True):
            by_row, codebook = feature.coded(sample, seen)
            codes[: self._count] = by_row[fold.train]
            codes[self._count :] = codebook.codes[feature.levels.of_rows[fold.test]]
            self.codebooks.append(codebook)
        sizes = np.array([*sample.variables.sizes[direct], *(own.size for own in features)])
        ordered = np.array([True] * len(direct) + [own.ordered for own in features])
        shifts = np.maximum(np.ceil(np.log2(sizes)) - _CELL_BITS, 0) * ordered
        self._shapes = np.stack([sizes, shifts, ordered], axis=1).astype(np.int64)
        self._targets, self._weights = sample.targets[rows], sample.weights[rows]
        self._outputs = np.ascontiguousarray(sample.base[rows].T)
        self._lots = rng.random(2 * self._count, np.float32)
        self.uses = np.zeros(len(sizes))  # How many splits each feature has made.

    @property
    def outputs(self) -> np.ndarray:
        """For the training rows."""
        return np.ascontiguousarray(self._outputs[:, : self._count].T)

    def judged(self) -> tuple[np.ndarray, float]:
        """The test rows' outputs, and their loss."""
        test = slice(self._count, None)
        outputs = self._outputs[:, test].T.copy()
        losses = self._sample.likelihood.loss(outputs, self._targets[test], self._weights[test])[0]
        return outputs, float(losses.sum(dtype=float))

    def advance(self, rate: float) -> None:
        """Grow one round of trees, each of which takes `rate` times its Newton step."""
        sample, count = self._sample, self._count
        derivatives = sample.derivatives(self.outputs, self._targets[:count], self._weights[:count])
        gradient, fisher = (np.array(own.T, np.float32, order="C") for own in derivatives)
        starts = self._rng.integers(count + 1, size=TREES_PER_ROUND)
        plan = self._candidates(), self._served(gradient), starts, self._lots
        share = min(_ROW_SHARE, _MOST_ROWS / len(sample))
        rules = rate, share, _PENALTY_ROWS * sample.information, _LONGEST_STEP, FEWEST_ROWS
        splits, leaves = engine_trees.grow(
            self._codes, self._shapes, self._outputs, gradient, fisher, plan, rules
        )
        self.uses += np.bincount(splits[..., 0].ravel(), minlength=len(self.uses))
        self.splits.append(splits)
        self.leaves.append(leaves)

    def _candidates(self) -> np.ndarray:
        """For each split, some features to try. Those that have been of use are likelier."""
        count, depth = len(self.uses), depth_for(len(self._sample))
        tried = max(math.ceil(_FEATURE_SHARE * count), _FEWEST_FEATURES)
        tried = min(tried, count, _MOST_FEATURES)
        waits = self._rng.standard_exponential((TREES_PER_ROUND, depth, count))
        first = np.argpartition(waits / np.sqrt(self.uses + 2), tried - 1)[..., :tried]
        return np.stack([first, self._rng.integers(256, size=first.shape)], axis=-1)

    def _served(self, gradient: np.ndarray) -> np.ndarray:
        """For each tree, the output that chooses its splits: more often one with more to learn."""
        if len(gradient) == 1:
            return np.zeros(TREES_PER_ROUND, np.int64)
        ends = np.cumsum(np.abs(gradient).sum(axis=1), dtype=float)
        marks = (self._rng.random() + np.arange(TREES_PER_ROUND)) / TREES_PER_ROUND
        return np.searchsorted(ends[:-1], marks * ends[-1])
