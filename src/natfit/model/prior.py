"""Weight decay, as a Gaussian prior."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from natfit.arrays import Array, like, namespace, to_numpy
from natfit.model.network import Network, join


@dataclass(frozen=True)
class Prior:
    """Zero-mean Gaussians. All the weights that leave one input share a precision.

    `precisions` holds a vector for each layer, with an entry for each input. Zero is a flat prior.
    The weights are independent, but for `pairs` of a linear model's inputs, whose precision matrix
    has `couplings` off its diagonal.
    """

    network: Network
    precisions: list[Array]
    pairs: np.ndarray = field(default_factory=lambda: np.empty((2, 0), np.intp))
    couplings: np.ndarray = field(default_factory=lambda: np.empty(0))

    @classmethod
    def uniform(cls, network: Network, weight_decay: float, template: Array) -> "Prior":
        """One precision for every weight, and none for the biases."""
        xp, precisions = namespace(template), []
        for rows, _ in network.shapes:
            precision = xp.full(rows, weight_decay, dtype=template.dtype, device=template.device)
            precision[-1] = 0
            precisions.append(precision)
        return cls(network, precisions)

    @cached_property
    def diagonal(self) -> Array:
        """Λ: the precision of each weight."""
        xp = namespace(self.precisions[0])
        layers = zip(self.precisions, self.network.shapes, strict=True)
        return join([own if count == 1 else xp.repeat(own, count) for own, (_, count) in layers])

    @cached_property
    def off_diagonal(self) -> Any:
        """Over a linear model's inputs, as a SciPy sparse matrix."""
        from scipy.sparse import csr_array

        half = csr_array((self.couplings, tuple(self.pairs)), (self.network.inputs,) * 2)
        return half + half.T

    def matrix(self) -> Any:
        from scipy.sparse import diags_array

        diagonal = diags_array(to_numpy(self.precisions[0]).astype(np.float64), format="csr")
        return self.off_diagonal + diagonal if len(self.couplings) else diagonal

    def times(self, vector: Array) -> Array:
        """Λ `vector`."""
        product = self.diagonal * vector
        if len(self.couplings):
            columns = to_numpy(vector).reshape(self.network.inputs, -1)
            product += like((self.off_diagonal @ columns).ravel(), vector)
        return product

    def log_det(self, outputs: list[int]) -> float:
        """Over the penalised weights, where each layer's inputs have so many `outputs`."""
        layers = [to_numpy(own).astype(np.float64) for own in self.precisions]
        logs = [np.log(own[own > 0]).sum() for own in layers]
        if len(self.couplings):
            from scipy.sparse.linalg import splu

            kept = np.flatnonzero(layers[0])
            logs[0] = np.log(abs(splu(self.matrix()[kept][:, kept].tocsc()).U.diagonal())).sum()
        return float(np.dot(outputs, logs))

    def penalty(self, weights: Array) -> tuple[Array, Array]:
        """½ wᵀΛw and its gradient."""
        gradient = self.times(weights)
        return 0.5 * (gradient @ weights), gradient


def contrasts(classes: int) -> np.ndarray:
    """Orthonormal columns that span the logits that sum to zero (Helmert's basis).

    The prior is the same in any orthonormal basis, and this one omits softmax's redundant shift.
    """
    rows, steps = np.arange(classes)[:, None], np.arange(1, classes)
    return ((rows < steps) - (rows == steps) * steps) / np.sqrt(steps * (steps + 1))
