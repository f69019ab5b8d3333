"""Softmax's Fisher matrix as a block for each class, and for each group of alike classes."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from natfit.arrays import Array, like, namespace, to_numpy
from natfit.data.rows import Batch
from natfit.data.shards import add
from natfit.kernels import softmax
from natfit.kernels.threads import map_threads
from natfit.model.prior import Prior
from natfit.model.row_fisher import SoftmaxFisher
from natfit.objective.curvature import Curvature, GramFisher, OfBatch, Preconditioner, identified
from natfit.objective.linalg import inverse, plus_diagonal
from natfit.objective.model import Model
from natfit.objective.sampling import draw, leverages

_LOOSE = 0.9  # A group is worth a block if moving it whole has less than this share of curvature.
_TOWARD_TARGET = 0.35
_THREADED_WIDTH = 100


@dataclass(frozen=True)
class Blocks:
    """For each column of `directions` in the logits, the Fisher matrix along it."""

    directions: Array
    grams: list[Array]
    confusion: Array

    def __add__(self, other: "Blocks") -> "Blocks":
        confusion = self.confusion + other.confusion
        return replace(self, grams=add(self.grams, other.grams), confusion=confusion)


class ClassFisher(GramFisher):
    """A preconditioner that adds up the blocks' inverses.

    Where classes are confused only with each other, moving them all together changes little. The
    classes' own blocks cannot see that, so, as in multigrid, coarser blocks are added that do.
    """

    @classmethod
    def of_batch(
        cls, model: Model, weights: Array, share: float, last: Curvature | None
    ) -> OfBatch:
        directions = np.eye(model.network.outputs)
        if last is not None and last.confusion is not None:
            directions = np.hstack([directions, _groups(to_numpy(last.confusion))])
        return partial(_blocks, model, weights, share, like(directions, weights))

    @property
    def confusion(self) -> Array:
        return self.statistic.confusion

    def preconditioner(self, prior: Prior) -> Preconditioner:
        directions, grams = self.statistic.directions, self.statistic.grams
        xp = namespace(directions)

        def invert(gram: Array) -> Array:
            ridge = prior.precisions[0] + 1e-6 * gram.trace() / len(gram)
            return inverse(plus_diagonal(gram, ridge))

        threaded = xp is np and len(grams[0]) > _THREADED_WIDTH
        inverses = map_threads(invert, grams) if threaded else [*map(invert, grams)]

        def apply(vector: Array) -> Array:
            columns = directions.T @ vector.reshape(-1, len(directions)).T
            solved = [block @ column for block, column in zip(inverses, columns, strict=True)]
            return identified(self.model, xp.stack(solved, axis=1) @ directions.T)

        return apply


def _blocks(model: Model, weights: Array, share: float, directions: Array, batch: Batch) -> Blocks:
    """Each block comes from the rows that are most in doubt along its direction."""
    outputs = model.outputs(weights, batch)
    # A confident mistake has no curvature where it is, but will have on its way to being right.
    misses = model.likelihood.loss(outputs, batch.targets, None)[1]
    fisher = SoftmaxFisher.of(softmax(outputs) - _TOWARD_TARGET * misses, batch.weights)
    doubts, grams = fisher.along(directions), []
    importances = doubts if share >= 1 else leverages(batch.inputs, doubts)
    for doubt, importance in zip(to_numpy(doubts).T, to_numpy(importances).T, strict=True):
        rows, boost = draw(importance, share)
        gram = batch.inputs.take(rows).gram(like(doubt[rows] * boost, doubts))
        grams.append(like(gram, weights))
    return Blocks(directions, grams, fisher.total())


def _groups(confusion: np.ndarray) -> np.ndarray:
    """The unit directions in which the logits move most freely: a spectral clustering."""
    scales = (np.diag(confusion).astype(np.float64) + 1e-30) ** -0.5
    values, vectors = np.linalg.eigh(confusion * scales * scales[:, None])
    # The first is the shift of all the logits.
    loosest = slice(1, min(np.count_nonzero(values < _LOOSE), 2 + round(len(values) ** 0.5)))
    groups = vectors[:, loosest] * scales[:, None]
    groups -= groups.mean(axis=0)
    return groups / (np.linalg.norm(groups, axis=0) + 1e-300)
