"""Weight decay, as a Gaussian prior."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from natfit.arrays import Array, namespace
from natfit.model.network import Network, join


@dataclass(frozen=True)
class Prior:
    """Independent zero-mean Gaussians. All the weights that leave one input share a precision.

    `precisions` holds a vector for each layer, with an entry for each input. Zero is a flat prior.
    """

    network: Network
    precisions: list[Array]

    @classmethod
    def uniform(cls, network: Network, weight_decay: float, like: Array) -> "Prior":
        """One precision for every weight, and none for the biases."""
        xp, precisions = namespace(like), []
        for rows, _ in network.shapes:
            precision = xp.full(rows, weight_decay, dtype=like.dtype, device=like.device)
            precision[-1] = 0
            precisions.append(precision)
        return cls(network, precisions)

    @cached_property
    def diagonal(self) -> Array:
        """Λ: the precision of each weight."""
        xp = namespace(self.precisions[0])
        layers = zip(self.precisions, self.network.shapes, strict=True)
        return join([xp.broadcast_to(rows[:, None], shape) for rows, shape in layers])

    def penalty(self, weights: Array) -> tuple[Array, Array]:
        """½ wᵀΛw and its gradient."""
        gradient = self.diagonal * weights
        return 0.5 * (gradient @ weights), gradient


def contrasts(classes: int) -> np.ndarray:
    """Orthonormal columns that span the logits that sum to zero (Helmert's basis).

    The prior is the same in any orthonormal basis, and this one omits softmax's redundant shift.
    """
    steps = np.arange(1, classes)
    basis = np.triu(np.ones((classes, classes - 1)))
    basis[steps, steps - 1] = -steps
    return basis / np.sqrt(steps * (steps + 1))
