"""The coordinates that a metric starts from: one for each number, gap flag and common level."""

from dataclasses import dataclass

import numpy as np

from natfit.predictor.gaussian_process import chosen_columns
from natfit.tables.features import FeatureMap
from natfit.tables.table import Table
from natfit.training.preparing.dataset import Dataset

_CLIP = 3.0  # In standard deviations. An outlier must not be far from everything.
_BINS = 8  # Ramps for each number. More can follow sharper thresholds, and are slower to learn.
_MOST_RAMPS = 512  # Over all the columns, since each is a parameter of the metric.
_MOST_LEVELS = 256  # The commonest. Distances in rarer ones would tell little, and cost as much.
_FEWEST_ROWS = 5  # That a level must have.
# First lengths. A number counts half by its value and half by its rank, which its ramps sum to, and
# two levels are about as far apart as two typical values of a number.
_VALUE, _RANK, _LEVEL = 0.5, 1.7, 0.7


@dataclass(frozen=True)
class Coordinates:
    """Each coordinate is a weighted sum of some features, so the weights can warp its column.

    `inputs` numbers the features that take part, and the other arrays have an entry for each.
    """

    features: FeatureMap
    inputs: np.ndarray
    axes: np.ndarray  # The coordinate that it adds to.
    columns: np.ndarray  # Its column of X, counting only those that take part.
    lengths: np.ndarray  # Its first weight.

    @classmethod
    def of(cls, dataset: Dataset) -> "Coordinates":
        features = FeatureMap.standard(dataset.statistics, dataset.weight)
        features = features.robust(dataset.ordered_sample, _CLIP)
        numbers = len(features.sources)
        if (bins := min(_BINS, _MOST_RAMPS // max(numbers, 1))) > 2:
            features = features.binned(dataset.ordered_sample, bins)
        filled = dataset.statistics.filled
        common = np.argsort(-filled, kind="stable")[:_MOST_LEVELS]
        levels = features.numeric_width + np.sort(common[filled[common] >= _FEWEST_ROWS])
        inputs = np.append(np.arange(features.numeric_width), levels)

        axes, lengths = np.arange(len(inputs)), np.full(len(inputs), _LEVEL)
        ramps = np.flatnonzero(features.ramp_shapes[1])  # The others are gap flags.
        owners = np.searchsorted(features.sources, features.ramp_sources[ramps])
        axes[numbers + ramps] = owners
        lengths[:numbers], lengths[numbers + ramps] = _VALUE, _RANK / np.bincount(owners)[owners]
        columns = features.columns(dataset.encoding)[inputs]
        return cls(features, inputs, _renumbered(axes), _renumbered(columns), lengths)

    @property
    def count(self) -> int:
        return int(self.axes.max(initial=-1)) + 1

    def values(self, table: Table) -> np.ndarray:
        """The `inputs` of each row."""
        features = self.features(table, np.arange(len(table)), np.float32)
        return np.ascontiguousarray(chosen_columns(features, self.inputs))

    def summing(self, lengths: np.ndarray) -> np.ndarray:
        """The matrix that takes the inputs to the coordinates, with these weights."""
        matrix = np.zeros((len(self.inputs), self.count), np.float32)
        matrix[np.arange(len(matrix)), self.axes] = lengths
        return matrix


def _renumbered(labels: np.ndarray) -> np.ndarray:
    return np.unique(labels, return_inverse=True)[1]
