"""The posterior covariance of a model with random effects, in a form whose size is that of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from natfit.arrays import Array, double, like, to_numpy
from natfit.model.operators import Dense, Operator
from natfit.objective.linalg import inverse_root, squared_lengths
from natfit.schema import stored


@stored("level_covariance", "root variances pairs couplings outputs log_det")
@dataclass(frozen=True)
class LevelCovariance:
    """R Rᵀ, plus what is left of the levels' effects once the other weights are known.

    That rest is `variances`, and the `couplings` of `pairs` of effects within a level. It is exact
    but for the covariance that remains between two levels, which it leaves out.
    """

    root: np.ndarray
    variances: np.ndarray
    pairs: np.ndarray
    couplings: np.ndarray
    outputs: int
    log_det: float

    @classmethod
    def of(cls, whole: Any, random: np.ndarray, pairs: np.ndarray) -> "LevelCovariance":
        """From a covariance that can be solved with. `random` is a mask of the levels' effects."""
        root, every = explained_root(whole.solve, random), np.arange(len(random))
        variances, couplings = (
            whole.between(first, second) / whole.outputs - np.vecdot(root[first], root[second])
            for first, second in ((every, every), pairs)
        )
        variances = np.maximum(variances, 0) * random
        return cls(root, variances, pairs, couplings, whole.outputs, whole.log_det)

    def apart(self, features: np.ndarray) -> "LevelCovariance":
        """With those features, a mask, independent of the other weights, and as uncertain."""
        if not features.any():
            return self
        own, first, second = self.root * features[:, None], *self.pairs
        # The root's own rotation would keep a trace of the rows taken out.
        basis, lengths, _ = np.linalg.svd(self.root - own, full_matrices=False)
        return replace(
            self,
            root=basis * lengths,
            variances=self.variances + squared_lengths(own),
            couplings=self.couplings + np.vecdot(own[first], own[second]),
        )

    def input_variances(self) -> list[Array]:
        return [self.outputs * (squared_lengths(self.root) + self.variances)]

    def between(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The covariance of those inputs' weights, summed over the outputs."""
        shared = np.vecdot(self.root[first], self.root[second])
        return self.outputs * (shared + self._rest()[first, second])

    def variance(self, inputs: list[Operator], errors: list[Array]) -> Array:
        rows = replace(inputs[0], values=double(to_numpy(inputs[0].values)))
        total = squared_lengths(rows.product(self.root))
        if len(self.couplings):
            matrix = rows.values if isinstance(rows, Dense) else rows.csr()
            total += (matrix * (matrix @ self._rest())).sum(axis=1)
        else:
            total += rows.squared().product(self.variances[:, None])[:, 0]
        return like(np.maximum(total, 0), errors[0]) * squared_lengths(errors[0])

    def entries_per_row(self, dense: bool) -> int:
        return self.root.shape[1]

    def _rest(self) -> Any:
        from scipy.sparse import csr_array, diags_array

        size = len(self.variances)
        half = csr_array((self.couplings, tuple(self.pairs)), (size, size))
        return (half + half.T + diags_array(self.variances)).tocsr()


def explained_root(solve: Callable[[np.ndarray], np.ndarray], random: np.ndarray) -> np.ndarray:
    """R, where R Rᵀ is the part of a covariance that the weights outside `random` explain."""
    fixed = np.flatnonzero(~random)
    if not len(fixed):
        return np.zeros((len(random), 0))
    columns = solve((np.arange(len(random))[:, None] == fixed).astype(float))
    return columns @ inverse_root((columns[fixed] + columns[fixed].T) / 2)
