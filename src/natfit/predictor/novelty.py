"""The uncertainty that is added for rows unlike those in training."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from natfit.model.operators import Sparse
from natfit.predictor.chunks import Chunk
from natfit.schema import stored

# So many standard deviations beyond the training range, the predictive variance has doubled.
_DOUBLING_DISTANCE = 2
_FARTHEST = 1e6  # In standard deviations. It only keeps the square finite.


@stored("training_ranges", "low high scales")
@dataclass(frozen=True)
class TrainingRanges:
    """The box that holds the training rows, and its columns' inverse standard deviations.

    A network is free to bend beyond it, and no training row says how. Its posterior misses this,
    because a bend out there would need units that it does not have.
    """

    low: np.ndarray
    high: np.ndarray
    scales: np.ndarray

    def excess(self, numbers: np.ndarray) -> np.ndarray:
        """The variance to add for each row, as a multiple of the usual."""
        beyond = np.fmax(np.fmax(self.low - numbers, numbers - self.high), 0) * self.scales
        return ((np.minimum(beyond, _FARTHEST) / _DOUBLING_DISTANCE) ** 2).sum(1, keepdims=True)


@stored("new_levels", "columns variances")
@dataclass(frozen=True)
class NewLevels:
    """For each text column and output, the variance that a level new to the model adds."""

    columns: np.ndarray  # For each level, which of the text columns it belongs to.
    variances: np.ndarray

    def variance(self, levels: Sparse) -> np.ndarray:
        known = levels.product(self.variances[self.columns])
        return np.maximum(self.variances.sum(axis=0) - known, 0)


@stored("novelty", "ranges levels")
@dataclass(frozen=True)
class Novelty:
    ranges: TrainingRanges | None = None
    levels: NewLevels | None = None

    def variances(self, chunk: Chunk, usual: np.ndarray) -> Any:
        """The variance to add to the outputs, whose predictive variance is otherwise `usual`."""
        added, table = np.zeros_like(usual), chunk.table
        if self.ranges is not None:
            added += self.ranges.excess(table.numbers[chunk.rows]) * usual
        if self.levels is not None and table.sparse is not None:
            added += self.levels.variance(table.sparse.take(chunk.rows))
        return added

    def fits(self, levels: int, outputs: int) -> bool:
        own = self.levels
        return own is None or own.variances[own.columns].shape == (levels, outputs)
