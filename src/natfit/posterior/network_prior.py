"""MacKay's updates for a network, made between epochs from the curvature that training keeps."""

from dataclasses import dataclass

import numpy as np

from natfit.arrays import Array, like, to_numpy
from natfit.model.prior import Prior
from natfit.objective.floors import TINY
from natfit.objective.kronecker import Kronecker

_RANGE = (1e-8, 1e7)  # Of λ. Wide round figures, which keep it from reaching zero or infinity.


@dataclass(frozen=True)
class Shrinkage:
    """How a network's weight decay follows the update λ ← γ / (β‖w‖²).

    With `grouped`, the weights that leave each column of X have their own λ, and so has each later
    layer. `strength` multiplies the update, because Kronecker factors overcount γ. `contrast` above
    1 pushes the columns' λ further apart, so that weak columns fade sooner. λ begins at `first`,
    and changes by at most a factor of `reach` at a time, since the weights are still on their way.
    """

    grouped: bool = True
    strength: float = 1.0
    contrast: float = 1.0
    first: float = 0.5
    reach: float = 3.0

    def revised(
        self,
        prior: Prior,
        weights: Array,
        factors: Kronecker,
        noise: float,
        columns: np.ndarray,
        loss_scale: float = 1.0,
    ) -> Prior:
        """The prior after one update. `columns` gives each input's column of X."""
        model, counts = factors.model, np.concatenate(factors.determined(prior))
        layers = model.network.split(weights)
        old = np.concatenate([to_numpy(precision) for precision in prior.precisions])
        sizes, penalised = [len(matrix) for matrix in layers], old > 0
        squares = np.concatenate([to_numpy((matrix * matrix).sum(axis=1)) for matrix in layers])
        squares = squares * penalised / noise
        layer = np.repeat(np.arange(len(sizes)), sizes) * self.grouped
        groups = np.append(columns, columns.max() + layer[sizes[0] :]) * self.grouped

        def update(labels: np.ndarray) -> np.ndarray:
            count, square = (np.bincount(labels, own) + TINY for own in (counts, squares))
            return (count / square)[labels]

        new = self.strength * update(layer) * (update(groups) / update(layer)) ** self.contrast
        new = np.clip(new, old / self.reach, old * self.reach)
        new = np.clip(new, *np.multiply(_RANGE, loss_scale).tolist()) * penalised
        by_layer = np.split(new, np.cumsum(sizes)[:-1])
        return Prior(model.network, [like(own, weights) for own in by_layer])


# Stronger shrinkage overfits less, and underfits sooner. The figures are round ones.
SHRINKAGES = {
    "evidence": Shrinkage(grouped=False),
    "relevance": Shrinkage(),
    "auto": Shrinkage(strength=0.5, first=0.2),
}


def proper(prior: Prior) -> Prior:
    """A prior for the posterior, which gives each hidden bias its layer's smallest precision.

    The bias of a unit that no row uses has no curvature, and a flat prior would give it no bounds.
    """
    precisions = [to_numpy(precision).copy() for precision in prior.precisions]
    for precision in precisions[:-1]:
        precision[-1] = precision[:-1].min(initial=1)
    return Prior(prior.network, [like(own, prior.precisions[0]) for own in precisions])


def typical(prior: Prior, weights: Array) -> float:
    """The one λ that would put the same penalty on these weights."""
    penalised = weights * (prior.diagonal > 0)
    return 2 * float(prior.penalty(weights)[0]) / (float(penalised @ penalised) + TINY)
