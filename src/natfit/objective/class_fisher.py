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
from natfit.objective.curvature import Curvature, GramFisher, OfBatch, Preconditioner, without_shift
from natfit.objective.floors import TINY, TINY_DOUBLE
from natfit.objective.linalg import inverse, plus_diagonal
from natfit.objective.model import Model
from natfit.objective.sampling import draw, leverages

# All are round figures, which change how long a fit takes and not its optimum.
# A group gets a block if moving its classes together has less than this share of their separate
# curvatures. More blocks save passes, and each costs a Gram matrix.
_GROUP_CURVATURE = 0.9
# A confident mistake has no curvature where it is, but will have on its way to being right. So the
# probabilities are moved this share of the way to the target. More would shorten every step.
_TOWARD_TARGET = 0.35
_DAMPING = 1e-6  # Times a block's mean eigenvalue. It keeps the block positive definite.
_THREADED_WIDTH = 100  # Narrower blocks are inverted too quickly to repay threads.


@dataclass(frozen=True)
class ClassGrams:
    """For each column of `directions` in the logits, the Fisher matrix along it."""

    directions: Array
    grams: list[Array]
    confusion: Array

    def __add__(self, other: "ClassGrams") -> "ClassGrams":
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
            ridge = prior.precisions[0] + _DAMPING * gram.trace() / len(gram)
            return inverse(plus_diagonal(gram, ridge))

        threaded = xp is np and len(grams[0]) > _THREADED_WIDTH
        inverses = map_threads(invert, grams) if threaded else [*map(invert, grams)]

        def apply(vector: Array) -> Array:
            columns = directions.T @ vector.reshape(-1, len(directions)).T
            solved = [block @ column for block, column in zip(inverses, columns, strict=True)]
            return without_shift(self.model, xp.stack(solved, axis=1) @ directions.T)

        return apply


def _blocks(
    model: Model, weights: Array, share: float, directions: Array, batch: Batch
) -> ClassGrams:
    """Each block comes from the rows that have the most curvature along its direction."""
    outputs = model.outputs(weights, batch)
    errors = model.likelihood.loss(outputs, batch.targets, None)[1]
    fisher = SoftmaxFisher.of(softmax(outputs) - _TOWARD_TARGET * errors, batch.weights)
    curvatures, grams = fisher.along(directions), []
    importances = curvatures if share >= 1 else leverages(batch.inputs, curvatures)
    for curvature, importance in zip(to_numpy(curvatures).T, to_numpy(importances).T, strict=True):
        rows, factors = draw(importance, share)
        gram = batch.inputs.take(rows).gram(like(curvature[rows] * factors, curvatures))
        grams.append(like(gram, weights))
    return ClassGrams(directions, grams, fisher.total())


def _groups(confusion: np.ndarray) -> np.ndarray:
    """The unit directions in which the logits move most freely: a spectral clustering."""
    scales = (np.diag(confusion).astype(np.float64) + TINY) ** -0.5
    values, vectors = np.linalg.eigh(confusion * scales * scales[:, None])
    # About √classes groups at most, so that they cost little beside the classes' own blocks.
    count = min(np.count_nonzero(values < _GROUP_CURVATURE), 2 + round(len(values) ** 0.5))
    # The first eigenvector shifts all the logits together, which changes nothing.
    groups = vectors[:, 1:count] * scales[:, None]
    groups -= groups.mean(axis=0)
    return groups / (np.linalg.norm(groups, axis=0) + TINY_DOUBLE)
